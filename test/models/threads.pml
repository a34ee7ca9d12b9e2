/* Several threads that wait on one device: framework/device/wait.c over components/shm/sleep.c. One sleeps on the
 * descriptors and the others on a futex, and any of them may drain a doorbell that was meant for another.
 *
 * Each waiter's condition comes true in one of three ways: by a message, by a peer's store to mapped memory and
 * shm_notify, or by another thread's store and cp_wake. One more thread calls cp_progress once, at any time.
 *
 * Checked: every wait whose condition comes true ends, even if no other does, although no sleep here has a timeout.
 *
 * Assumed: memory is sequentially consistent, which sleep.pml earns for the sleep word, and the lock's holder lets go
 * between any two polls.
 *
 * The names under #ifdef each break the protocol, to show that the check can fail. */
#ifndef WAITERS
#define WAITERS 2
#endif

bool locked;
bool has_poller, sleepers, wake_fd;
byte followers, wake_epoch;
bool on_futex[WAITERS];

bool armed, asleep, doorbell;
byte in_ring, ready, ended; /* A bit for each waiter. */

#define IS_READY (ready >> _pid & 1)

inline acquire()
{
    d_step { !locked -> locked = true }
}

inline wake_sleepers()
{
    if
    :: d_step { sleepers -> sleepers = false }
        wake_epoch++;
        wake_fd = true;
        d_step { for (k : 0 .. WAITERS - 1) { on_futex[k] = false }; k = 0 }
    :: !sleepers
    fi
}

/* cp_device_poll, with shm_progress. */
inline poll()
{
    d_step { work = in_ring != 0; ready = ready | in_ring; in_ring = 0 }
    if
    :: armed ->
        d_step { asleep = asleep && !work; armed = false }
#ifdef A_DOORBELL_IS_NO_WORK
        doorbell = false
#else
        d_step { work = work || doorbell; doorbell = false }
#endif
    :: else
    fi;
    if
    :: work -> wake_sleepers()
    :: else
    fi
}

inline poll_descriptors()
{
    d_step { has_poller = true; locked = false }
end_in_ppoll:
    atomic { wake_fd || doorbell -> woken = wake_fd; rung = doorbell }
    d_step { wake_fd = wake_fd && !woken; woken = false }
    acquire();
    has_poller = false;
    if
    :: followers > 0 && rung -> wake_sleepers()
    :: else
    fi;
    rung = false
}

inline follow()
{
    d_step { followers++; locked = false }
#ifdef IGNORE_THE_EPOCH
    on_futex[_pid] = true;
#else
    on_futex[_pid] = wake_epoch == epoch;
#endif
end_on_the_futex:
    !on_futex[_pid];
    acquire();
    followers--
}

inline sleep_once()
{
    d_step { armed = true; asleep = true }
    if
    :: in_ring != 0
    :: else ->
        epoch = wake_epoch;
        sleepers = true;
        if
#ifndef NO_LAST_LOOK
        :: IS_READY
#endif
        :: else ->
            if
            :: has_poller -> follow()
            :: else -> poll_descriptors()
            fi
        fi;
        epoch = 0
    fi
}

active [WAITERS] proctype waiter()
{
    byte epoch, k;
    bool work, woken, rung;
    acquire();
    do
    :: IS_READY -> break
    :: else ->
        locked = false;
        acquire();
        poll();
        if
        :: work -> work = false
        :: else -> sleep_once()
        fi
    od;
#ifndef LEAVE_WITHOUT_ROUSING
    wake_sleepers();
#endif
    atomic { locked = false; ended = ended | 1 << _pid }
}

inline shm_wake()
{
    if
    :: d_step { asleep -> asleep = false }; doorbell = true
    :: !asleep
    fi
}

active [WAITERS] proctype cause()
{
    byte k, mine = 1 << (_pid - WAITERS);
    if
    :: true
    :: in_ring = in_ring | mine; shm_wake()
    :: ready = ready | mine; shm_wake()
    :: ready = ready | mine; wake_sleepers()
    fi
}

active proctype progress()
{
    byte k;
    bool work;
    if
    :: true
    :: true -> acquire(); poll(); wake_sleepers(); locked = false
    fi
}

active proctype judge()
{
    timeout -> assert(ended == (ready | in_ring))
}

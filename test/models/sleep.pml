/* Sleeping and waking between ranks: components/shm/sleep.c, shm_progress, and one thread's loop in cp_device_wait.
 * Senders send FRAMES frames to each receiver in turn, through queues that hold CAPACITY, and sleep for want of room.
 * Receivers sleep for want of frames.
 *
 * Checked: every frame is consumed, although a long sleep here ends only by a doorbell. With FAULTS, a store may stay
 * invisible for any time and a doorbell may be refused or lost; every frame is then still consumed, but only because a
 * long sleep ends at the next health check.
 *
 * Assumed:
 * - Total store order. Each rank has a first-in, first-out store buffer, which an exchange or a fence empties.
 * - Without FAULTS, the stores that are buffered when a rank reads the clock are visible FIRST_SLEEP later.
 * - Ring and lane are alike here: a plain store publishes a frame, and another makes room. So is shm_notify.
 * - Any sleep may be cut short, and a rank may poll any number of times without sleeping.
 *
 * models.sh checks one sender with one receiver. A third rank has over ten million states.
 *
 * The other names under #ifdef each break the protocol, to show that the checks can fail. */
#ifndef SENDERS
#define SENDERS 1
#endif
#ifndef RECEIVERS
#define RECEIVERS 1
#endif
#ifndef FRAMES
#define FRAMES 3
#endif
#define CAPACITY 1
#define RANKS (SENDERS + RECEIVERS)
#define PAIRS (SENDERS * RECEIVERS)

#define AWAKE 0
#define ASLEEP 1
#define ASLEEP_FOR_ROOM 2

/* Addresses. The senders are the first ranks. */
#define pair(sender, receiver) ((sender) * RECEIVERS + (receiver) - SENDERS)
#define SLEEP(rank) (rank)
#define PUBLISHED(sender, receiver) (RANKS + pair(sender, receiver))
#define CONSUMED(sender, receiver) (RANKS + PAIRS + pair(sender, receiver))

byte memory[RANKS + 2 * PAIRS];
bool room_wanted[RANKS]; /* Never written by a plain store. */
bool doorbell[RANKS];    /* The socket is readable. */
chan buffer[RANKS] = [2] of { byte, byte };

/* For each rank and each buffer, how many of its stores are older than that rank's asleep_since. */
byte older[RANKS * RANKS];
byte all_older[RANKS];

#ifdef FAULTS
#define MAY_HAVE_AGED true
#else
#define MAY_HAVE_AGED (all_older[me] == 0)
#endif

#define IS_DRAINED (len(buffer[me]) == 0)

inline note_asleep_since()
{
    aged = false;
    all_older[me] = 0;
    for (k : 0 .. RANKS - 1) {
        older[me * RANKS + k] = len(buffer[k]);
        all_older[me] = all_older[me] + len(buffer[k])
    }
    k = 0
}

inline ring_doorbell(member)
{
    d_step { IS_DRAINED -> state = memory[SLEEP(member)]; memory[SLEEP(member)] = AWAKE }
    atomic {
        if
        :: state == AWAKE
        :: state != AWAKE -> doorbell[member] = true
#ifdef FAULTS
        :: state != AWAKE /* The sender dies, or the kernel has no room and the word is put back. */
        :: state != AWAKE && memory[SLEEP(member)] == AWAKE -> memory[SLEEP(member)] = state
#endif
        fi;
        state = 0
    }
}

inline made_room()
{
    if
    :: room_wanted[me] ->
#ifndef CLEAR_THE_REQUEST_LAST
        d_step { IS_DRAINED -> room_wanted[me] = false }
#endif
        for (other : 0 .. SENDERS - 1) {
            if
            :: memory[SLEEP(other)] == ASLEEP_FOR_ROOM -> ring_doorbell(other)
            :: else
            fi
        }
#ifdef CLEAR_THE_REQUEST_LAST
        atomic { IS_DRAINED -> room_wanted[me] = false }
#endif
        other = 0
    :: else
    fi
}

inline disarm(found_work)
{
    if
    :: armed ->
        if
        :: found_work -> buffer[me] ! SLEEP(me), AWAKE
        :: else
        fi;
        d_step { armed = false; doorbell[me] = false }
    :: else
    fi
}

/* shm_arm, up to its look for work. */
inline arm(new_state)
{
#ifdef READ_THE_CLOCK_FIRST
    atomic {
        if
        :: memory[SLEEP(me)] != new_state || newly_blocked -> note_asleep_since()
        :: else
        fi
    }
#endif
    d_step {
        IS_DRAINED ->
        armed = true;
        anew = memory[SLEEP(me)] != new_state || newly_blocked;
        memory[SLEEP(me)] = new_state;
        newly_blocked = false
    }
    if
    :: new_state == ASLEEP_FOR_ROOM -> room_wanted[target] = true
    :: else
    fi;
    atomic {
        if
#ifdef READ_THE_CLOCK_FIRST
        :: anew -> aged = false
#else
        :: anew -> note_asleep_since()
#endif
        :: !anew && MAY_HAVE_AGED -> aged = true
        :: !anew
        fi;
        anew = false
    }
}

#ifdef NO_FIRST_SLEEP
#define IS_LONG true
#else
#define IS_LONG aged
#endif

inline sleep()
{
#ifdef DRAIN_AFTER_LOOKING
    doorbell[me] = false;
#endif
    if
    :: true /* Cut short. */
    :: true ->
        if
        :: doorbell[me]
        :: d_step { !IS_LONG && MAY_HAVE_AGED -> aged = true }
#if defined FAULTS && !defined NO_HEALTH_CHECK
        :: timeout
#endif
        fi
    fi
}

#define LOCALS byte me = _pid, state, other, target, k; bool armed, anew, aged, newly_blocked

#define HAS_ROOM (sent / RECEIVERS - memory[CONSUMED(me, target)] < CAPACITY)

active [SENDERS] proctype sender()
{
    LOCALS;
    byte sent;
    bool blocked;
    do
    :: sent == FRAMES * RECEIVERS -> break
    :: d_step { sent < FRAMES * RECEIVERS -> target = SENDERS + sent % RECEIVERS }
       if
       :: d_step { HAS_ROOM -> blocked = false }
           buffer[me] ! PUBLISHED(me, target), sent / RECEIVERS + 1;
           if
           :: memory[SLEEP(target)] != AWAKE -> ring_doorbell(target)
           :: else
           fi;
           sent++
       :: d_step { !HAS_ROOM -> newly_blocked = newly_blocked || !blocked; blocked = true }
           disarm(false);
           if
           :: true
           :: true ->
               arm(ASLEEP_FOR_ROOM);
               if
               :: HAS_ROOM
               :: else -> sleep()
               fi
           fi
       fi
    od
}

active [RECEIVERS] proctype receiver()
{
    LOCALS;
    byte taken[SENDERS], total, source;
    bool work;
    do
    :: total == FRAMES * SENDERS -> break
    :: else ->
        for (source : 0 .. SENDERS - 1) {
            if
            :: d_step { memory[PUBLISHED(source, me)] > taken[source] -> taken[source]++; total++; work = true }
                buffer[me] ! CONSUMED(source, me), taken[source];
                made_room()
            :: memory[PUBLISHED(source, me)] == taken[source]
            fi
        }
        disarm(work);
        if
        :: work = false
        :: !work ->
            arm(ASLEEP);
#ifndef NO_LAST_LOOK
            for (source : 0 .. SENDERS - 1) {
                work = work || memory[PUBLISHED(source, me)] > taken[source]
            }
#endif
            if
            :: work -> work = false
            :: else -> sleep()
            fi
        fi
    od
}

active [RANKS] proctype store_buffer()
{
    byte me = _pid - RANKS, address, value, k;
end:
    do
    :: d_step {
           buffer[me] ? address, value;
           memory[address] = value;
           for (k : 0 .. RANKS - 1) {
               if
               :: older[k * RANKS + me] > 0 -> older[k * RANKS + me]--; all_older[k]--
               :: else
               fi
           }
           address = 0; value = 0; k = 0
       }
    od
}

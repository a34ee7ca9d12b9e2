#include "util/lock.h"

#include "util/clock.h"

#include <sched.h>
#include <stdint.h>

enum { SPINS = 200, YIELDS = 200 };

thread_local cp_thread cp_this_thread;

static bool is_free(cp_lock *lock)
{
    return !atomic_load_explicit(&lock->holder, memory_order_relaxed);
}

static bool contend(cp_lock *lock, uint64_t attempts)
{
    if (cp_lock_try(lock))
        return true;
    bool taken = false;
    atomic_fetch_add_explicit(&lock->contenders, 1, memory_order_relaxed);
    for (uint64_t attempt = 0; attempt < attempts && !taken; attempt++) {
        if (attempt >= SPINS + YIELDS) {
            const struct timespec nap = cp_timespec(50 * CP_MICROSECOND);
            nanosleep(&nap, nullptr);
        } else if (attempt >= SPINS) {
            sched_yield();
        }
        taken = is_free(lock) && cp_lock_try(lock);
    }
    atomic_fetch_sub_explicit(&lock->contenders, 1, memory_order_relaxed);
    return taken;
}

void cp_lock_acquire(cp_lock *lock)
{
    contend(lock, UINT64_MAX);
}

bool cp_lock_acquire_briefly(cp_lock *lock)
{
    return contend(lock, SPINS + 2);
}

void cp_lock_step_aside(cp_lock *lock)
{
    cp_lock_release(lock);
    int spins = 0;
    while (spins < SPINS && is_free(lock) && cp_lock_is_wanted(lock))
        spins++;
    if (spins == SPINS)
        sched_yield();
    cp_lock_acquire(lock);
}

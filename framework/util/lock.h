/* A lock that is cheap to release and knows its holder, and the state of the calling thread. */
#ifndef CP_UTIL_LOCK_H
#define CP_UTIL_LOCK_H

#include <stdatomic.h>
#include <stddef.h>

typedef struct cp_thread {
    const void *dispatching; /* The device whose handlers and callbacks this thread is running, or NULL. */
    bool is_background;      /* A progress thread of the library's. */
} cp_thread;

/* Initial-exec, because the general model costs a call on every post. */
extern thread_local cp_thread cp_this_thread __attribute__((tls_model("initial-exec")));

/* Zeroed means free. */
typedef struct cp_lock {
    _Atomic(cp_thread *) holder;
    atomic_uint contenders;
} cp_lock;

static inline bool cp_lock_try(cp_lock *lock)
{
    cp_thread *nobody = nullptr;
    return atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, &cp_this_thread, memory_order_acquire,
                                                   memory_order_relaxed);
}

static inline void cp_lock_release(cp_lock *lock)
{
    atomic_store_explicit(&lock->holder, nullptr, memory_order_release);
}

static inline bool cp_lock_is_mine(cp_lock *lock)
{
    return atomic_load_explicit(&lock->holder, memory_order_relaxed) == &cp_this_thread;
}

static inline bool cp_lock_is_wanted(cp_lock *lock)
{
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed) != 0;
}

/* Spins, then yields, then naps until the lock is taken. */
void cp_lock_acquire(cp_lock *lock);

/* The same for a bounded time, for a caller that holds another lock. Returns whether it was taken. */
bool cp_lock_acquire_briefly(cp_lock *lock);

/* Lets a waiting thread have the lock, and takes it back. */
void cp_lock_step_aside(cp_lock *lock);

#endif

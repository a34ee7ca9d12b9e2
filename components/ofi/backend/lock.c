/* The lock of ofi_lock_mode. The core already keeps the calls on one device apart; this one spans devices. */
#include "ofi.h"

#include <pthread.h>

/* Recursive, because opening and closing hold it throughout. */
static pthread_mutex_t process_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void ofi_lock_process(void)
{
    pthread_mutex_lock(&process_lock);
}

void ofi_unlock_process(void)
{
    pthread_mutex_unlock(&process_lock);
}

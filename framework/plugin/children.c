#include "plugin/children.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* Linux has no close-on-fork, and a list of descriptors would go stale, as libraries close theirs unannounced. So the
 * socket itself is marked, by its signal for O_ASYNC. That mode is off, and no program would choose this signal. */
enum { MARK = SIGCONT };

static atomic_int highest = -1;

static void close_marked(void)
{
    const int error = errno;
    for (int descriptor = highest; descriptor >= 0; descriptor--)
        if (fcntl(descriptor, F_GETSIG) == MARK)
            close(descriptor);
    errno = error;
}

static void follow_forks(void)
{
    pthread_atfork(nullptr, nullptr, close_marked);
}

void cp_keep_from_children(int socket)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, follow_forks);
    for (int known = highest; known < socket && !atomic_compare_exchange_weak(&highest, &known, socket);)
        continue;
    fcntl(socket, F_SETSIG, MARK);
}

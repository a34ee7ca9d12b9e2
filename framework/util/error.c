#include "util/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A thread's text is on the heap. cp_this_thread puts all our thread-local data in the static block, where dlopen has
 * under 2 KiB to give to all libraries together. */
static thread_local bool has_failed;
static pthread_key_t text_key;
static bool has_key;

__attribute__((constructor)) static void make_key(void)
{
    has_key = pthread_key_create(&text_key, free) == 0;
}

__attribute__((destructor)) static void delete_key(void)
{
    if (!has_key)
        return;
    has_key = false;
    free(pthread_getspecific(text_key));
    pthread_key_delete(text_key);
}

static char *own_text(void)
{
    return has_key ? pthread_getspecific(text_key) : nullptr;
}

static void record(const char *cause)
{
    char *text = own_text();
    has_failed = true;
    if (!text && has_key && (text = malloc(CP_ERROR_MAX)) && pthread_setspecific(text_key, text) != 0) {
        free(text);
        return;
    }
    if (text)
        memcpy(text, cause, strlen(cause) + 1);
}

cp_status cp_fail(cp_status status, const char *format, ...)
{
    const int saved_errno = errno;
    char text[CP_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    record(text);
    errno = saved_errno;
    return status;
}

void cp_outcome_keep(cp_outcome *first, cp_status status)
{
    first->status = status;
    snprintf(first->cause, sizeof first->cause, "%s", cp_last_error());
}

const char *cp_last_error(void)
{
    const char *text = own_text();
    if (text)
        return text;
    return has_failed ? "out of memory for an error's text" : "";
}

const char *cp_status_text(cp_status status)
{
    switch (status) {
    case CP_OK:
        return "done";
    case CP_POSTED:
        return "posted";
    case CP_ABANDONED:
        return "lock abandoned by a failed rank";
    case CP_ERR_STALE:
        return "memory no longer exposed";
    case CP_ERR_TRUNCATED:
        return "message longer than its buffer";
    case CP_RETRY:
        return "try again";
    case CP_ERR_ARGUMENT:
        return "invalid argument";
    case CP_ERR_PARAMETER:
        return "invalid parameter";
    case CP_ERR_MEMORY:
        return "out of memory";
    case CP_ERR_SYSTEM:
        return "system error";
    case CP_ERR_BOOTSTRAP:
        return "bootstrap failed";
    case CP_ERR_UNREACHABLE:
        return "rank unreachable";
    case CP_ERR_PEER:
        return "peer failed";
    case CP_ERR_TIMEOUT:
        return "timed out";
    case CP_ERR_STATE:
        return "not allowed in this state";
    case CP_ERR_UNSUPPORTED:
        return "not supported";
    case CP_ERR_UNDELIVERED:
        return "message not delivered";
    case CP_ERR_CANCELLED:
        return "cancelled";
    }
    return "unknown status";
}

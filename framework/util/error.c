#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[CP_ERROR_MAX];

cp_status cp_fail(cp_status status, const char *format, ...)
{
    const int saved_errno = errno;
    char text[CP_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    errno = saved_errno;
    return status;
}

void cp_outcome_keep(cp_outcome *first, cp_status status)
{
    first->status = status;
    memcpy(first->cause, last_error, strlen(last_error) + 1);
}

const char *cp_last_error(void)
{
    return last_error;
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

/* Counting a frame's messages for a component that adapts to its traffic, so that no other pays for the count. */
#include "message/internal.h"

static bool is_pregranted(cp_record record, const char *body)
{
    cp_announcement announcement;
    if (cp_record_kind_of(record) != CP_RECORD_FIRST || cp_record_header_size(record) < sizeof announcement)
        return false;
    memcpy(&announcement, body, sizeof announcement);
    return announcement.token & CP_TOKEN_PREGRANTED;
}

static void count(cp_census *census, cp_record record, const char *body)
{
    switch (cp_record_kind_of(record)) {
    case CP_RECORD_MESSAGE:
    case CP_RECORD_FIRST:
    case CP_RECORD_ANNOUNCE:
        if (is_pregranted(record, body))
            census->pregranted++;
        else if (!cp_is_counted(record))
            census->others++;
        else if (cp_record_kind_of(record) == CP_RECORD_ANNOUNCE)
            census->announced++;
        else
            census->unannounced++;
        break;
    case CP_RECORD_FRAGMENT:
    case CP_RECORD_GRANT:
    case CP_RECORD_DATA:
    case CP_RECORD_FINISH:
    case CP_RECORD_CREDIT:
        break;
    default:
        census->others++;
    }
}

cp_census cp_message_census(const void *frame, size_t size)
{
    cp_census census = {};
    for (size_t at = sizeof(cp_envelope); at + sizeof(cp_record) <= size;) {
        const char *start = (const char *)frame + at;
        const cp_record record = cp_record_read(start);
        at += cp_record_span(record);
        if (at <= size)
            count(&census, record, start + sizeof record);
    }
    return census;
}

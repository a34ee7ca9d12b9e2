/* One-sided operations as records.
 *
 * ACCESS records of one origin travel in one flow, and the target executes each on arrival. Its ANSWER records
 * therefore come back in the order asked, and need no token. The bytes of an answer are charged to the origin's credit,
 * which bounds what the target may have to queue. */
#ifndef CP_RMA_WIRE_H
#define CP_RMA_WIRE_H

#include "channel/channel.h"

#include <commparams/rma.h>

/* The id of an ACCESS record: one of these, then flags, then a cp_type and a cp_op. */
typedef enum cp_access_kind {
    CP_ACCESS_PUT = CP_PUT,
    CP_ACCESS_GET = CP_GET,
    CP_ACCESS_ACCUMULATE = CP_ACCUMULATE,
    CP_ACCESS_COMPARE_SWAP = CP_COMPARE_SWAP,
    CP_ACCESS_LARGE_GET, /* Answered by a message. */
    CP_ACCESS_FLUSH,     /* The header is a count, which the answer repeats. */
    CP_ACCESS_BLOCKS     /* A put of several blocks, packed; with CP_ACCESS_FETCH, a get. */
} cp_access_kind;

enum {
    CP_ACCESS_KIND_MASK = 7,
    CP_ACCESS_FETCH = 1 << 3,  /* Answer with the bytes that were there. */
    CP_ACCESS_REPORT = 1 << 4, /* Answer with nothing. */
    CP_ACCESS_TYPE_SHIFT = 8,
    CP_ACCESS_OP_SHIFT = 12,
    CP_ACCESS_FETCH_ADD =
        CP_ACCESS_ACCUMULATE | CP_ACCESS_FETCH | CP_UINT64 << CP_ACCESS_TYPE_SHIFT | CP_SUM << CP_ACCESS_OP_SHIFT
};

/* A record carries this up to `offset`, up to `extra`, or whole. */
typedef struct cp_access_header {
    uint64_t region, offset;
    uint64_t extra; /* The bits to compare with; or, with no payload, the bytes to fetch. */
    struct {
        uint64_t region, offset, value, op;
    } signal;
} cp_access_header;

#define CP_ACCESS_SHORT offsetof(cp_access_header, extra)
#define CP_ACCESS_MEDIUM offsetof(cp_access_header, signal)

typedef struct cp_blocks_header {
    uint64_t region, offset, stride;
    uint32_t size, count;
} cp_blocks_header;

/* The most that one record fetches atomically or in blocks, since the target needs a buffer for it. */
enum { CP_BUFFERED_FETCH_MAX = 4096 };

/* The id of an ANSWER record. A refusal's header is the number of bytes that it stands for. */
enum { CP_ANSWER_REFUSED = 1 << 0, CP_ANSWER_FLUSHED = 1 << 1 };

static inline cp_record cp_access_record(unsigned id)
{
    return cp_record_make(CP_RECORD_ACCESS, CP_LANE_ONE_SIDED, id);
}

#endif

/* The wire format. A frame is a run of records, after an envelope on links that need one. All ranks have one byte
 * order. A record is a 64-bit head, a header and a payload, each padded to 8 bytes. */
#ifndef CP_CHANNEL_RECORD_H
#define CP_CHANNEL_RECORD_H

#include "util/base.h"

#include <stdint.h>

typedef enum cp_record_kind {
    CP_RECORD_MESSAGE, /* A whole message. */
    CP_RECORD_FIRST,   /* The start of a message whose fragments follow. */
    CP_RECORD_FRAGMENT,
    CP_RECORD_ANNOUNCE, /* A message whose payload waits for a grant. */
    CP_RECORD_GRANT,
    CP_RECORD_DATA,   /* Part of a granted payload. */
    CP_RECORD_FINISH, /* The receiver needs a payload no more. */
    CP_RECORD_CREDIT,
    CP_RECORD_FAREWELL,
    CP_RECORD_BARRIER,
    CP_RECORD_ACCESS, /* A one-sided operation, or part of one. */
    CP_RECORD_ANSWER,
    CP_RECORD_LOCK,
    CP_RECORD_MARK, /* About the next message of its order, or the receipt for one. */
    CP_RECORD_TAG,
    CP_RECORD_LOSS, /* One rank has given another up. */
    CP_RECORD_KINDS = 16
} cp_record_kind;

/* Each lane has its own credit, and a higher one leaves the backlog first. */
typedef enum cp_lane {
    CP_LANE_GRANTED, /* Data that the receiver asked for. Needs no credit, and queues at its message's priority. */
    CP_LANE_ONE_SIDED,
    CP_LANE_USER,                        /* Priority 0. The others follow. */
    CP_LANE_PROGRESS = CP_LANE_USER + 3, /* For alloc_progress_endpoint, and the fourth priority. */
    CP_LANE_COLLECTIVE = CP_LANE_USER + 4,
    CP_LANE_EXPRESS, /* Replies and control. Needs no credit. */
    CP_LANES
} cp_lane;

/* Bits, lowest first: payload size 17, kind 4, lane 3, header size 8, id 16, target endpoint 8, source endpoint 8. */
typedef uint64_t cp_record;

/* Room that a frame keeps for the envelope, one head and the largest header. */
#define CP_RECORD_OVERHEAD 256

/* What it costs a receiver to keep a record, beyond the record's bytes. Senders spend the credit that they have even
 * past held_max, so this is near what a kept or unmatched message takes. */
#define CP_RECORD_CHARGE 128

static inline cp_record cp_record_make(cp_record_kind kind, unsigned lane, unsigned id)
{
    return (cp_record)kind << 17 | (cp_record)lane << 21 | (cp_record)id << 32;
}

static inline cp_record cp_record_between(cp_record record, unsigned source, unsigned target)
{
    return record | (cp_record)target << 48 | (cp_record)source << 56;
}

static inline cp_record cp_record_sized(cp_record record, size_t header_size, size_t size)
{
    return record | (cp_record)header_size << 24 | size;
}

static inline cp_record cp_record_as(cp_record record, cp_record_kind kind)
{
    return (record & ~((cp_record)15 << 17)) | (cp_record)kind << 17;
}

static inline cp_record cp_record_with_id(cp_record record, unsigned id)
{
    return (record & ~((cp_record)0xffff << 32)) | (cp_record)id << 32;
}

static inline size_t cp_record_size(cp_record record)
{
    return record & 0x1ffff;
}

static inline cp_record_kind cp_record_kind_of(cp_record record)
{
    return (cp_record_kind)(record >> 17 & 15);
}

static inline unsigned cp_record_lane(cp_record record)
{
    return record >> 21 & 7;
}

static inline size_t cp_record_header_size(cp_record record)
{
    return record >> 24 & 0xff;
}

static inline unsigned cp_record_id(cp_record record)
{
    return record >> 32 & 0xffff;
}

static inline unsigned cp_record_target(cp_record record)
{
    return record >> 48 & 0xff;
}

static inline unsigned cp_record_source(cp_record record)
{
    return (unsigned)(record >> 56);
}

/* Where the payload starts, counted from the end of the head. */
static inline size_t cp_record_payload_offset(cp_record record)
{
    return cp_align8(cp_record_header_size(record));
}

static inline size_t cp_record_span(cp_record record)
{
    return sizeof record + cp_record_payload_offset(record) + cp_align8(cp_record_size(record));
}

static inline cp_record cp_record_read(const char *at)
{
    cp_record record;
    memcpy(&record, at, sizeof record);
    return record;
}

/* Padding is zeroed, so that no stale byte leaves the process. */
CP_HOT_INLINE void cp_record_write_part(char *at, const void *part, size_t size)
{
    if (size % 8)
        memset(at + (size & ~(size_t)7), 0, 8);
    cp_copy(at, part, size);
}

CP_HOT_INLINE void cp_record_write(char *at, cp_record record, const void *header, size_t header_size,
                                   const void *payload, size_t size)
{
    memcpy(at, &record, sizeof record);
    cp_record_write_part(at + sizeof record, header, header_size);
    cp_record_write_part(at + sizeof record + cp_align8(header_size), payload, size);
}

/* For a payload that the caller writes, at the place returned. */
CP_HOT_INLINE char *cp_record_begin(char *at, cp_record record, const void *header, size_t header_size)
{
    /* The last word first, which zeroes the padding. */
    memset(at + cp_record_span(record) - 8, 0, 8);
    cp_record_write(at, record, header, header_size, nullptr, 0);
    return at + sizeof record + cp_record_payload_offset(record);
}

/* A CREDIT record for the lane that needs none says nothing, and only takes up room. */
static inline cp_record cp_filler(size_t span)
{
    return cp_record_sized(cp_record_make(CP_RECORD_CREDIT, CP_LANE_EXPRESS, CP_LANE_EXPRESS), 0,
                           span - sizeof(cp_record));
}

typedef struct cp_envelope {
    uint32_t checksum; /* CRC32C of the rest of the frame. */
    uint32_t source;
    uint32_t sequence;
    uint32_t size; /* Of the whole frame. */
} cp_envelope;

#endif

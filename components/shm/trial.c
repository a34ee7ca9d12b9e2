/* Choosing between the two ways of a large payload by timing them. Staging wins while two ranks share a cache and loses
 * while they do not, and a scheduler or hypervisor may change that at any time. */
#include "shm.h"

#include <stdlib.h>

enum {
    SMALLEST_CLASS_BITS = 15,
    CLASSES = 11, /* One for each power of two. */
    /* The slower way is tried again after this many times its own duration, so trials take under 2% of the time. */
    REST = 256,
    /* The first payloads after a change of way find their cache lines where the other way left them. */
    TRIAL_LENGTH = 4
};

typedef struct way_record {
    float recent[TRIAL_LENGTH]; /* Nanoseconds a byte, or 0. */
    float cost;                 /* The least of them. */
    unsigned count;
    int64_t due;
} way_record;

typedef struct shm_trial {
    way_record ways[2]; /* By whether it is staged. */
    unsigned trial_left;
    bool tries_staged;
} shm_trial;

static shm_trial *trial_for(const shm_link *link, size_t size)
{
    return &link->trials[shm_min((size_t)(63 - __builtin_clzll(size >> SMALLEST_CLASS_BITS | 1)), CLASSES - 1)];
}

bool shm_trial_choose(shm_link *link, size_t size, int64_t now)
{
    if (!link->trials)
        link->trials = calloc(CLASSES, sizeof *link->trials);
    if (!link->trials)
        return false;
    shm_trial *trial = trial_for(link, size);
    const bool staged_leads = trial->ways[true].cost < trial->ways[false].cost;
    if (!trial->trial_left && now >= trial->ways[!staged_leads].due) {
        trial->trial_left = TRIAL_LENGTH;
        trial->tries_staged = !staged_leads;
    }
    if (!trial->trial_left)
        return staged_leads;
    trial->trial_left--;
    return trial->tries_staged;
}

void shm_trial_record(shm_link *link, size_t size, bool staged, int64_t began, int64_t now)
{
    if (!link->trials)
        return;
    way_record *way = &trial_for(link, size)->ways[staged];
    way->cost = way->recent[way->count++ % TRIAL_LENGTH] = (float)(now - began) / (float)size;
    for (size_t i = 0; i < TRIAL_LENGTH; i++)
        if (way->recent[i] > 0 && way->recent[i] < way->cost)
            way->cost = way->recent[i];
    /* A way's first trials meet cold buffers, and so are repeated sooner. */
    const size_t rest = way->count < REST ? shm_min((size_t)way->count * way->count / 2, REST) : REST;
    if (way->count >= TRIAL_LENGTH)
        way->due = now + (int64_t)((float)rest * way->cost * (float)size);
}

/* A put and a get of 2^32 + 1 bytes, and operations at offsets past 4 GiB. The last rank is the target, so a job of
 * one rank takes the way of mapped memory. */
#include "../exposed.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GIB (KIB * MIB)
#define HUGE_SIZE (4 * GIB + 1)
#define CHUNK MIB
#define ROOM (4 * GIB + CHUNK)
#define FAR (4 * GIB + 64)

enum { OWN_EVERY = 128 };

static bool is_own(size_t at)
{
    return at / CHUNK % OWN_EVERY == 0 || at + 2 * CHUNK >= ROOM;
}

static const unsigned char *content(size_t at)
{
    return sample_bytes(is_own(at) ? 1 + at / CHUNK : 0);
}

/* Costs next to no memory: all but the chunks that are their own are views of the same one. */
static unsigned char *map_cheaply(void)
{
    unsigned char *base =
        mmap(nullptr, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const int common = memfd_create("common", MFD_CLOEXEC);
    CHECK(base != MAP_FAILED && common >= 0 && ftruncate(common, CHUNK) == 0);
    for (size_t at = 0; at < ROOM; at += CHUNK)
        CHECK(is_own(at) || mmap(base + at, CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
                                 common, 0) != MAP_FAILED);
    close(common);
    return base;
}

/* The chunks that are their own, and one view of the common one. */
static bool is_distinct(size_t at)
{
    return is_own(at) || at == CHUNK;
}

static void check_content(const unsigned char *base)
{
    for (size_t at = 0; at < 4 * GIB; at += CHUNK)
        if (is_distinct(at))
            CHECK_BYTES(base + at, content(at), CHUNK);
    CHECK_EQUAL(base[4 * GIB], *content(4 * GIB));
    CHECK_EQUAL(base[HUGE_SIZE], 0);
}

static void put_and_get_it_all(cp_remote *remote, unsigned char *buffer)
{
    for (size_t at = 0; at < ROOM; at += CHUNK)
        if (is_distinct(at))
            memcpy(buffer + at, content(at), CHUNK);
    CHECK_OK(cp_put(remote, 0, buffer, HUGE_SIZE, 0));
    CHECK_STATUS(cp_rma_flush(here.device, here.previous), CP_OK);
    for (size_t at = 0; at < ROOM; at += CHUNK)
        if (is_distinct(at))
            memset(buffer + at, 0, CHUNK);
    CHECK_OK(cp_get(remote, 0, buffer, HUGE_SIZE, 0));
    CHECK_STATUS(cp_rma_flush(here.device, here.previous), CP_OK);
    check_content(buffer);
}

static void reach_far(cp_remote *remote, unsigned char *buffer)
{
    const size_t large = 600 * KIB;
    const uint64_t five = 5;
    uint64_t old[2];
    CHECK_OK(cp_put(remote, FAR, &five, sizeof five, 0));
    CHECK_OK(cp_put(remote, FAR + sizeof five, sample_bytes(0), large, 0));
    CHECK_STATUS(cp_rma_flush(here.device, here.previous), CP_OK);
    CHECK_OK(cp_fetch_op(remote, FAR, &five, old, CP_UINT64, CP_SUM, 0));
    CHECK_OK(cp_get(remote, FAR + sizeof five, buffer, large, 0));
    CHECK_STATUS(cp_rma_flush(here.device, here.previous), CP_OK);
    CHECK_EQUAL(old[0], 5);
    CHECK_BYTES(buffer, sample_bytes(0), large);
    const cp_rma both_ends = {CP_STRUCT(cp_rma),   .kind = CP_GET, .remote = remote,    .result = old,
                              .size = sizeof *old, .blocks = 2,    .remote_stride = FAR};
    CHECK_OK(cp_rma_post(&both_ends));
    CHECK_STATUS(cp_rma_flush(here.device, here.previous), CP_OK);
    CHECK_BYTES(&old[0], content(0), sizeof *old);
    CHECK_EQUAL(old[1], 10);
}

static void past_four_gibibytes(void)
{
    open_device(nullptr);
    cp_region *region;
    CHECK_OK(cp_region_register(here.device, here.rank == here.ranks - 1 ? map_cheaply() : nullptr,
                                here.rank == here.ranks - 1 ? ROOM : 0, nullptr, &region));
    exposed memory = expose_region(region);
    if (here.rank == 0) {
        unsigned char *buffer = map_cheaply();
        put_and_get_it_all(memory.of[here.previous], buffer);
        reach_far(memory.of[here.previous], buffer);
    }
    flush_and_meet();
    if (memory.base) {
        check_content(memory.base);
        CHECK_BYTES(memory.base + FAR, &(uint64_t){10}, sizeof(uint64_t));
    }
    conceal(&memory);
    close_device();
}

int main(void)
{
    fixture_join(1);
    TAP_CASE(past_four_gibibytes);
    return fixture_leave();
}

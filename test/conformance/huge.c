/* One message past 4 GiB, where a 32-bit size or offset would wrap. */
#include "fixture.h"

#include <sys/mman.h>
#include <sys/param.h>

enum { HUGE_MESSAGE };

#define HUGE_SIZE (4096 * MIB + 3 * MIB + 5)
#define MARK_SIZE (4 * KIB)
#define MARK_DISTANCE MIB

static uint64_t handled;

static void *place(const cp_message *message, void *buffer)
{
    CHECK_EQUAL(message->size, HUGE_SIZE);
    return buffer;
}

static void on_huge(const cp_message *message, void *buffer)
{
    static const unsigned char zeros[MARK_DISTANCE];
    CHECK_EQUAL(message->size, HUGE_SIZE);
    CHECK(message->payload == buffer);
    for (size_t offset = 0; offset < HUGE_SIZE; offset += MARK_DISTANCE) {
        const unsigned char *piece = (const unsigned char *)buffer + offset;
        const size_t length = MIN(MARK_DISTANCE, HUGE_SIZE - offset);
        const size_t marked = MIN(MARK_SIZE, length);
        CHECK_BYTES(piece, sample_bytes(offset / MARK_DISTANCE), marked);
        CHECK_BYTES(piece + marked, zeros, length - marked);
    }
    count_message(message, &handled);
}

static void past_four_gibibytes(void)
{
    open_device(nullptr);
    /* The sender writes only marks, so that its buffer costs next to no memory. */
    unsigned char *buffer = mmap(nullptr, HUGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    if (here.rank == 0) {
        for (size_t offset = 0; offset < HUGE_SIZE; offset += MARK_DISTANCE)
            for (size_t byte = 0; byte < MIN(MARK_SIZE, HUGE_SIZE - offset); byte++)
                buffer[offset + byte] = sample_bytes(offset / MARK_DISTANCE)[byte];
        CHECK_STATUS(cp_am_send(here.endpoint, 1, HUGE_MESSAGE, buffer, HUGE_SIZE, 0), CP_OK);
    } else {
        madvise(buffer, HUGE_SIZE, MADV_HUGEPAGE);
        CHECK_OK(cp_am_register_placed(here.endpoint, HUGE_MESSAGE, place, on_huge, buffer));
    }
    close_device();
    CHECK_EQUAL(handled, here.rank == 1);
    munmap(buffer, HUGE_SIZE);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(past_four_gibibytes);
    return fixture_leave();
}

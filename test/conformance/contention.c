/* How threads give way on a shared device, and that those with a device each never meet. On shm, with two ranks. */
#include "fixture.h"

#include <commparams/tag.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { DATA, DEVICES = 4, LINE = 128 /* Processors fetch them in pairs. */, LINES_MAX = 1 << 18, WARM_UP = 600 };

typedef struct contest {
    unsigned backoffs;
    atomic_uint returns;
    pthread_t rival;
} contest;

static void *progress_repeatedly(void *arg)
{
    contest *state = arg;
    for (unsigned call = 0; call <= state->backoffs; call++) {
        CHECK_COMPARE(cp_progress(here.device), >=, 0);
        state->returns++;
    }
    return nullptr;
}

/* A condition runs with the device held. */
static bool hold_against_rival(void *arg)
{
    contest *state = arg;
    CHECK_EQUAL(pthread_create(&state->rival, nullptr, progress_repeatedly, state), 0);
    for (const int64_t began = now();
         statistic("progress_tries") <= state->backoffs * parameter("shm_consumer_cas_attempts");
         pause_for(MILLISECOND))
        CHECK_THAT(now() - began < PATIENCE / 4, "progress tried %ju times", (uintmax_t)statistic("progress_tries"));
    pause_for(5 * MILLISECOND);
    CHECK_EQUAL(state->returns, state->backoffs);
    return true;
}

static void check_giving_way(const char *const *settings, unsigned backoffs, unsigned attempts)
{
    open_device(settings);
    contest state = {.backoffs = backoffs};
    CHECK_OK(cp_wait_until(here.device, hold_against_rival, &state, 0));
    CHECK_EQUAL(pthread_join(state.rival, nullptr), 0);
    CHECK_EQUAL(statistic("progress_backoffs"), backoffs);
    CHECK_EQUAL(statistic("progress_tries"), (backoffs + 1) * attempts);
    close_device();
}

static void progress_steps_aside_prog_boff_max_times(void)
{
    check_giving_way(SETTINGS("prog_boff_max=0", "shm_consumer_cas_attempts=1"), 0, 1);
    check_giving_way(SETTINGS("prog_boff_max=9", "shm_consumer_cas_attempts=1"), 9, 1);
}

static void progress_tries_shm_consumer_cas_attempts_times(void)
{
    check_giving_way(SETTINGS("prog_boff_max=2", "shm_consumer_cas_attempts=50"), 2, 50);
}

typedef struct private_device {
    cp_device *device;
    cp_completion *counter;
    uint64_t awaited;
} private_device;

static void on_data(const cp_message *, void *counter)
{
    CHECK_OK(cp_counter_add(counter, 1));
}

/* One receive is always posted ahead, so no message is unexpected, and after a while nothing is allocated. */
static void post_receive(const private_device *own)
{
    CHECK_OK(cp_tag_post_receive(cp_device_endpoint(own->device, 0), here.next, 0, nullptr, 0, own->counter, nullptr));
}

static void *exchange(void *arg)
{
    private_device *own = arg;
    cp_endpoint *endpoint = cp_device_endpoint(own->device, 0);
    post_receive(own);
    CHECK_OK(cp_am_send(endpoint, here.next, DATA, sample_bytes(0), 8, CP_MORE));
    CHECK_OK(cp_tag_send(endpoint, here.next, 0, nullptr, 0, 0));
    own->awaited += 2;
    CHECK_OK(cp_counter_wait(own->counter, own->awaited, PATIENCE));
    return nullptr;
}

/* One thread makes everything, a step at a time for all devices, so that their objects are neighbours on the heap. */
static void open_private_devices(private_device devices[DEVICES])
{
    for (size_t index = 0; index < DEVICES; index++)
        devices[index] = (private_device){.device = open_checked_device(here.job, 0, SETTINGS("wait_spin=0"))};
    for (size_t index = 0; index < DEVICES; index++)
        CHECK_OK(cp_counter_create(devices[index].device, &devices[index].counter));
    for (private_device *own = devices; own < devices + DEVICES; own++) {
        CHECK_OK(cp_am_register(cp_device_endpoint(own->device, 0), DATA, on_data, own->counter));
        post_receive(own);
    }
    meet_aside();
    for (size_t round = 0; round < (size_t)WARM_UP * DEVICES; round++)
        exchange(&devices[round % DEVICES]);
}

static void close_private_devices(const private_device devices[DEVICES])
{
    for (size_t index = 0; index < DEVICES; index++)
        CHECK_OK(cp_device_close(devices[index].device));
}

static bool hold_while_another_works(void *other)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, nullptr, exchange, other), 0);
    CHECK_EQUAL(pthread_join(thread, nullptr), 0);
    return true;
}

static void private_devices_share_no_lock(void)
{
    private_device devices[DEVICES];
    open_private_devices(devices);
    for (size_t index = 1; index < DEVICES; index++)
        CHECK_OK(cp_wait_until(devices[0].device, hold_while_another_works, &devices[index], 0));
    close_private_devices(devices);
}

typedef struct line {
    unsigned char *address;
    unsigned char bytes[LINE];
} line;

/* The heap and the libraries' variables. All else that a device has is pages of its own. */
static size_t list_lines(line *lines)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    size_t count = 0;
    for (char text[4096]; fgets(text, sizeof text, maps);) {
        void *first;
        void *end;
        const char *name = strrchr(text, '/');
        CHECK_EQUAL(sscanf(text, "%p-%p", &first, &end), 2);
        if (!strstr(text, " rw-p ") || !(name ? strstr(name, "commparams") : strstr(text, "[heap]")))
            continue;
        for (unsigned char *address = first; address < (unsigned char *)end; address += LINE) {
            CHECK_COMPARE(count, <, LINES_MAX);
            lines[count++].address = address;
        }
    }
    fclose(maps);
    return count;
}

/* Leaves the lines that the device's work changes, and returns how many they are. */
static size_t find_written_lines(private_device *own, line *lines)
{
    const size_t count = list_lines(lines);
    for (size_t index = 0; index < count; index++)
        memcpy(lines[index].bytes, lines[index].address, LINE);
    exchange(own);
    size_t written = 0;
    for (size_t index = 0; index < count; index++)
        if (memcmp(lines[index].bytes, lines[index].address, LINE) != 0)
            lines[written++].address = lines[index].address;
    return written;
}

/* The lines that one device writes are filled with rubbish while the others work, so reading them shows too. */
static void private_devices_share_no_cache_line(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    tap_skip("a sanitizer has a heap of its own");
#endif
    line *lines = mmap(nullptr, LINES_MAX * sizeof *lines, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(lines != MAP_FAILED);
    unsigned char rubbish[LINE];
    memset(rubbish, 0xa5, LINE);
    private_device devices[DEVICES];
    open_private_devices(devices);
    for (size_t writer = 0; writer < DEVICES; writer++) {
        const size_t count = find_written_lines(&devices[writer], lines);
        CHECK_COMPARE(count, >, 0);
        for (size_t index = 0; index < count; index++) {
            memcpy(lines[index].bytes, lines[index].address, LINE);
            memcpy(lines[index].address, rubbish, LINE);
        }
        for (size_t other = 1; other < DEVICES; other++)
            exchange(&devices[(writer + other) % DEVICES]);
        for (size_t index = 0; index < count; index++) {
            CHECK_BYTES(lines[index].address, rubbish, LINE);
            memcpy(lines[index].address, lines[index].bytes, LINE);
        }
    }
    close_private_devices(devices);
    munmap(lines, LINES_MAX * sizeof *lines);
}

int main(void)
{
    fixture_join(2);
    TAP_CASE(progress_steps_aside_prog_boff_max_times);
    TAP_CASE(progress_tries_shm_consumer_cas_attempts_times);
    TAP_CASE(private_devices_share_no_lock);
    TAP_CASE(private_devices_share_no_cache_line);
    return fixture_leave();
}

/* Windows. Opening a device on a network is slow, so the cases share three: a default one, a single-threaded one whose
 * operations travel the other way that the job has, and one with a progress thread. */
#include "common.h"

static void begin_round(const char *setting, unsigned flags)
{
    round_name = setting;
    here.device_flags = flags;
    open_device(SETTINGS(setting));
}

static void cases_of_every_mode(void)
{
    flavor_cases();
    operation_cases();
    active_cases();
    lock_cases();
    model_cases();
}

static void a_small_put_goes_the_way_that_was_set(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, RANKS_MAX * WORD);
    CHECK_OK(cp_window_lock_all(window.handle, 0));
    for (int rank = 0; rank < here.ranks; rank++) {
        const uint64_t native = statistic("rma_native");
        const uint64_t emulated = statistic("rma_emulated");
        write_word(&window, rank, (size_t)here.rank, 1);
        CHECK_EQUAL(statistic("rma_native") - native, !is_emulated() && !maps(rank));
        CHECK_EQUAL(statistic("rma_emulated") - emulated, is_emulated());
    }
    CHECK_OK(cp_window_unlock_all(window.handle));
    close_window(&window);
}

/* Ends the round. */
static void closing_the_device_abandons_locks_and_frees_windows(void)
{
    const test_window window = open_window(CP_WINDOW_ALLOCATE, WORD);
    if (here.rank == 0) {
        CHECK_OK(cp_window_lock(window.handle, 1, CP_LOCK_EXCLUSIVE, 0));
        CHECK_OK(cp_window_put(window.handle, 1, 0, "written", WORD));
    }
    barrier();
    if (here.rank == 2) {
        CHECK_STATUS(cp_window_lock(window.handle, 1, CP_LOCK_EXCLUSIVE, 0), CP_ABANDONED);
        const uint64_t word = read_word(&window, 1, 0);
        CHECK_BYTES(&word, "written", WORD);
    }
    close_device();
}

int main(void)
{
    fixture_join(4);
    open_board();

    begin_round("rma_mode=auto", 0);
    cases_of_every_mode();
    property_cases();
    thread_cases();
    cases_without_progress();
    WINDOW_CASE(closing_the_device_abandons_locks_and_frees_windows);

    begin_round(any_pair_uses("ucx") || any_pair_uses("ofi") ? "rma_mode=native" : "rma_mode=emulated",
                CP_DEVICE_SINGLE_THREADED);
    cases_of_every_mode();
    WINDOW_CASE(a_small_put_goes_the_way_that_was_set);
    WINDOW_CASE(closing_the_device_abandons_locks_and_frees_windows);

    begin_round("progress_thread=true", 0);
    cases_with_progress_thread();
    thread_cases();
    return fixture_leave();
}

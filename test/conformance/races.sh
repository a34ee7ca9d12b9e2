#!/bin/bash
# The part of the suite that `./dev races` runs under ThreadSanitizer, whose first report ends a rank.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

[[ $TEST_CC == *-fsanitize=thread* ]] || skip "this build has no ThreadSanitizer"
export TSAN_OPTIONS="halt_on_error=1 atexit_sleep_ms=0 ${TSAN_OPTIONS:-}"

for component in shm mocknet; do
    define $component $component COMMPARAMS_COMPONENTS=$component "$with_mocknet"
    for program in threads waiting sizes batching tuning arguments short_ways; do
        tap_case passes $component $program 2
    done
    tap_case passes $component windows 4
    define $component+thread $component COMMPARAMS_COMPONENTS=$component "$with_mocknet" COMMPARAMS_PROGRESS_THREAD=true
    tap_case passes $component+thread order 3
    for program in tags composing replies completions late backlog flood collectives reductions closing one_sided; do
        tap_case passes $component $program 3
    done
    tap_case survives $component with_tags_pending 3
done
tap_case passes shm contention 2
tap_case passes shm collectives 3 board
# Its long exchange has one thread.
tap_case passes_in_part shm host_loop 2 another_thread
tap_done

#!/bin/bash
# Three senders flood a rank that takes nothing. No rank's memory passes 64 MiB, and nothing is lost.
# test-timeout: 400
. "$TEST_SOURCE_DIR/test/bounds/common.sh"

for component in "${components[@]}"; do
    # A sanitizer's build cannot show the bound, only that every way of stalling is sound.
    if is_sanitized && ! is_thorough; then
        for stall in keeps never_matches; do tap_case holds "$component" 4 flood $stall mixed 9000; done
        continue
    fi
    for stall in keeps never_matches sleeps; do
        tap_case holds "$component" 4 flood $stall small "$(sized 600000 10000000)"
    done
    if is_thorough || [[ $component == shm ]]; then
        tap_case holds "$component" 4 flood has_no_handler small "$(sized 600000 10000000)"
        for stall in keeps never_matches sleeps has_no_handler; do
            tap_case holds "$component" 4 flood $stall mixed "$(sized 15000 60000)"
            tap_case holds "$component" 4 flood $stall large "$(sized 300 900)"
        done
    fi
done
tap_done

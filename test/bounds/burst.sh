#!/bin/bash
# A burst followed at once by close never hangs, and every message is handled.
# test-timeout: 300
. "$TEST_SOURCE_DIR/test/bounds/common.sh"

for component in "${components[@]}"; do
    runs=40
    [[ $component != @(ucx|ofi) ]] || runs=10 # They take longer to start.
    tap_case holds "$component" 4 burst "$(sized $runs 2000)"
done
tap_done

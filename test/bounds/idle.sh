#!/bin/bash
# A blocked rank uses under 1% of a core, whatever it is blocked in.
. "$TEST_SOURCE_DIR/test/bounds/common.sh"

! is_sanitized || skip "a sanitizer's own work would count"
for component in "${components[@]}"; do
    tap_case holds "$component" 3 idle "$(sized 150 2000)"
done
tap_done

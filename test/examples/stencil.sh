#!/bin/bash
# stencil computes the right plate on any number of ranks. The conformance suite runs it on each component.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

declare -r stencil=$TEST_LIBEXECDIR/commparams/stencil

# A plate with four hot edges ends up hot throughout, and each edge gives a quarter of that.
the_plate_settles_at_a_quarter_of_the_heat() {
    check_matches "$(commparams_run -n 2 "$stencil" 8 600)" '^mean 25\.0000 checksum [0-9a-f]{16}$'
}

any_number_of_ranks_gives_the_same_bits() {
    local ranks
    for ranks in 2 3 7; do
        check_equal "$(commparams_run -n "$ranks" "$stencil" 7 21)" "$("$stencil" 7 21)"
    done
    check test "$("$stencil" 7 21)" != "$("$stencil" 7 22)"
}

a_wrong_command_is_explained() {
    run "$stencil" 12x
    check_status 2
    check_contains "$stderr" "'12x'"
    run commparams_run -n 3 "$stencil" 2
    check_status 2
    check_contains "$stderr" 'at least 3'
}

tap_case the_plate_settles_at_a_quarter_of_the_heat
tap_case any_number_of_ranks_gives_the_same_bits
tap_case a_wrong_command_is_explained
tap_done

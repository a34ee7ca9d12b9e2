#!/bin/bash
# Each rank of hello is greeted by the one before it.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

declare -r hello=$TEST_LIBEXECDIR/commparams/hello

greets_itself_without_a_launcher() {
    check_equal "$("$hello")" 'rank 0 got "hello" from rank 0'
}

greets_around_a_ring() {
    commparams_run -n 3 "$hello" | sort >greetings
    check_equal "$(<greetings)" "$(printf 'rank %d got "hello" from rank %d\n' 0 2 1 0 2 1)"
}

components_may_be_named_in_capitals() {
    check commparams_run -n 2 --param components=SHM "$hello"
    run commparams_run -n 2 --param components=^Shm,UCX,Ofi,VMI_compat "$hello"
    check_status 1
}

tap_case greets_itself_without_a_launcher
tap_case greets_around_a_ring
tap_case components_may_be_named_in_capitals
tap_done

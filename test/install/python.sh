#!/bin/bash
# The installed Python example, which loads the library with RTLD_LOCAL.
. "$TEST_SOURCE_DIR/test/install/common.sh"

[[ $TEST_CC != *-fsanitize* ]] || skip 'Python cannot load a library that was built with a sanitizer'
require python3
declare -ra ring=("$(python3 -c 'import sys; print(sys.executable)')" "$TEST_PREFIX/share/doc/commparams/examples/ring.py")

# ranks_exchange_messages_over COMPONENT [SETTING...]
ranks_exchange_messages_over() {
    local -a settings=("components=$1" "${@:2}")
    [[ -e $TEST_LIBDIR/commparams/commparams_$1.so ]] || skip "this build has no $1"
    unset "${!UCX_@}" "${!FI_@}"
    run commparams_run -n 3 "${settings[@]/#/--param=}" "${ring[@]}"
    check_status 0
    check_equal "$(sort <<<"$stdout")" 'rank 0 got "HELLO, SAYS 0" from rank 1
rank 1 got "HELLO, SAYS 1" from rank 2
rank 2 got "HELLO, SAYS 2" from rank 0'
    check_equal "$stderr" ''
}

library_named_by_its_path_finds_its_components() {
    run commparams_run -n 2 env -u LD_LIBRARY_PATH -u COMMPARAMS_COMPONENT_PATH "${ring[@]}" \
        "$TEST_LIBDIR/libcommparams.so.0"
    check_status 0
    check_contains "$stdout" 'rank 1 got "HELLO, SAYS 1" from rank 0'
}

error_names_its_cause() {
    COMMPARAMS_PEER_TIMEOUT=soon run "${ring[@]}"
    check_status 1
    check_matches "$stderr" 'ring.py: .*peer_timeout'
}

tap_case ranks_exchange_messages_over shm
tap_case ranks_exchange_messages_over ucx ucx_tls_host=tcp ucx_host_nics=lo
tap_case ranks_exchange_messages_over ofi ofi_provider=tcp
tap_case library_named_by_its_path_finds_its_components
tap_case error_names_its_cause
tap_done

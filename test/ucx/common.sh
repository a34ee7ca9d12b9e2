# shellcheck shell=bash
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

[[ -e $TEST_LIBDIR/commparams/commparams_ucx.so ]] || skip "this build has no UCX"
unset "${!UCX_@}"
# Naming the interface saves each device a second start of UCX.
declare -ra over_tcp=(ucx ucx:tcp/lo COMMPARAMS_COMPONENTS=ucx COMMPARAMS_UCX_TLS_HOST=tcp COMMPARAMS_UCX_HOST_NICS=lo)
define "${over_tcp[@]}"

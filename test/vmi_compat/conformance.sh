#!/bin/bash
# The conformance suite on vmi_compat, alone and beside shm. The jobs lie in one network namespace, so the component
# keeps to loopback.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

conform vmi_alone vmi_compat COMMPARAMS_COMPONENTS=vmi_compat

declare -ra mixed=(vmi_mixed 'vmi_compat,shm' 'COMMPARAMS_COMPONENTS=shm,vmi_compat' LAUNCHER=rank_zero_apart)
if [[ -n ${TEST_THOROUGH:-} || $TEST_CC != *-fsanitize* ]]; then
    conform "${mixed[@]}"
else
    define "${mixed[@]}"
    for program in order one_sided collectives; do tap_case passes vmi_mixed $program 3; done
    tap_case survives vmi_mixed in_collectives 6
fi

# Peers are promoted and demoted all the time, with small rings.
define vmi_restless vmi_compat COMMPARAMS_COMPONENTS=vmi_compat CMI_VMI_EAGER_INTERVAL=8 CMI_VMI_EAGER_THRESHOLD=3 \
    CMI_VMI_EAGER_SHORT_SLOTS=2 CMI_VMI_EAGER_LONG_BUFFERS=2 CMI_VMI_MEDIUM_MESSAGE_BOUNDARY=16384
tap_case passes vmi_restless order 3
tap_case passes vmi_restless flood 4
tap_done

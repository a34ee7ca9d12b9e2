#!/bin/bash
# What an untouched peer costs in a job of 10,000 ranks, of which one is real.
. "$TEST_SOURCE_DIR/test/containers/common.sh"

! is_sanitized || skip 'a sanitizer has a heap of its own'
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0

# A job of several hosts does not listen on loopback. This interface leads nowhere.
{ ip link add outward up type veth peer nowhere && ip link set nowhere up && ip address add 192.0.2.1/24 dev outward; } ||
    skip 'veth pairs cannot be made here'
eventually grep -qx up /sys/class/net/outward/operstate

# untouched_peer_is_cheap COMPONENT RANKS_A_HOST
untouched_peer_is_cheap() {
    local -ri few=100 many=10000
    local -a small large
    export ROUTE=$1 COMMPARAMS_COMPONENTS=shm,$1
    "$programs/crowd" "$few" "$2" >figures
    read -ra small <figures
    "$programs/crowd" "$many" "$2" >figures
    read -ra large <figures
    local -ri peers=$((many - few))
    local -ri job=$((large[0] - small[0])) device=$((large[1] - small[1])) requests=$((large[3] - small[3]))
    echo "# $peers more peers: $job bytes a job, $device a device, $requests requests, $((large[4] - small[4])) ms"
    check test "$device" -le $((16 * peers))
    check_equal "${large[2]}" "${small[2]}"
    # A job keeps each rank's place, and each host.
    check test "$job" -le $((4 * peers + 32 * (peers / $2 + 1) + 8192))
    # Rank 0 fetches one record a rank for each exchange, and no address.
    check test "$requests" -le $((6 * peers))
}

for component in "${networks[@]}"; do tap_case untouched_peer_is_cheap "$component" 2; done
tap_case untouched_peer_is_cheap vmi_compat 1
tap_case untouched_peer_is_cheap vmi_compat 64
tap_done

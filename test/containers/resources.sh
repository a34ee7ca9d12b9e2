#!/bin/bash
# Resources that run out while a job starts, and that many jobs in turn must give back.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/containers/common.sh"

export GLIBC_TUNABLES=glibc.malloc.tcache_count=0

# lifetime COMPONENT CYCLES
lifetime() {
    use "$1"
    commparams_run -n 2 "$programs/lifetime" "$2"
}

# starved COMPONENT RANKS ARGUMENT...: as starved.c describes.
starved() {
    use "$1"
    commparams_run -n "$2" "$programs/starved" "${@:3}"
}

# A rank that cannot even reach the launcher tells the others by exiting.
first_init() {
    local -i call=0
    until [[ $stdout == *'failed nothing'* ]]; do
        run commparams_run -n 2 "$programs/starved" first 1 "$call"
        check_status 0
        check_matches "$(grep -v ^failed <<<"$stdout")" $'^(error\nerror|joined\njoined)$'
        call+=1
    done
    check test "$call" -gt 10
}

declare -i cycles=100 network_cycles=5 all=1000 some=25
! is_thorough || network_cycles=100
tap_case lifetime default $cycles
tap_case lifetime vmi_compat $cycles
for component in "${networks[@]:1}"; do tap_case lifetime "$component" $network_cycles; done

tap_case first_init
for what in allocations exhaustion calls; do
    tap_case starved default 2 init $what 1 $all
    tap_case starved shm 2 device $what 0 $all
    tap_case starved shm 2 device $what 1 $all
done
for stage in init device; do
    tap_case starved shm 1 $stage allocations 0 $all
    tap_case starved shm 1 $stage exhaustion 0 $all
    # With more than four ranks, rank 0 collects the records for all.
    tap_case starved shm 5 $stage allocations 0 $all
    tap_case starved shm 5 $stage exhaustion 3 $all
    tap_case starved shm 2 $stage exhaustion 1 $all allgather
done
for component in "${networks[@]}"; do
    tap_case starved "$component" 2 device allocations 1 $some
    tap_case starved "$component" 2 device calls 1 $all
done
tap_done

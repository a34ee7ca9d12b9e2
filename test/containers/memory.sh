#!/bin/bash
# An allocation that cannot be met is an error on every rank, and the job goes on. The kernel's figures are made up, so
# that nothing really runs short.
# shellcheck disable=SC2016 # The ranks' shells expand what is in single quotes.
. "$TEST_SOURCE_DIR/test/containers/common.sh"

declare -ri mib=$((1 << 20))

# figures AVAILABLE_MIB SWAP_MIB MEMBERSHIP
figures() {
    printf 'MemTotal: 1 kB\nMemAvailable:   %d kB\nSwapFree:  %d kB\n' $(($1 << 10)) $(($2 << 10)) >meminfo
    printf '3:cpu:/elsewhere\n%s\n' "$3" >membership
    mkdir -p cgroup
}

# group FOLDER FILE=CONTENT...
group() {
    local pair
    mkdir -p "cgroup/$1"
    for pair in "${@:2}"; do printf '%b\n' "${pair#*=}" >"cgroup/$1/${pair%%=*}"; done
}

declare -ra deceived=(unshare --mount sh -ec 'mount --bind meminfo /proc/meminfo; mount --bind cgroup /sys/fs/cgroup
    mount --bind membership /proc/$$/cgroup; exec "$@"' -)

# refuses_between FITTING_MIB EXCESSIVE_MIB JUDGE: rank 1 alone asks for these.
refuses_between() {
    run commparams_run -n 2 "${deceived[@]}" "$programs/tenant" open "window=1,$2" talk=1 "window=1,$1" close
    check_status 0
    check_matches "$stdout" "1 window=1,$2: out of memory: cannot allocate [0-9]+ bytes, as $3 has room for"
    check_contains "$stdout" "0 window=1,$2: out of memory: rank 1 cannot make its part of the window"
    check_equal "$(grep -c "window=1,$1: done" <<<"$stdout")" 2
}

# In each case there are 40 MiB, of which 16 stay free for what two ranks may be taking.
declare -r in_cgroup="this process's cgroup"

# host_is_short COMPONENT
host_is_short() {
    use "$1"
    figures 30 10 0::/
    refuses_between 20 28 'this host'
}

limit_of_an_ancestor_counts_and_cache_is_free() {
    figures 9000 0 0::/job/step/task
    group job memory.max=$((100 * mib)) memory.current=$((90 * mib)) \
        "memory.stat=anon 1\ninactive_file $((20 * mib))\nactive_file $((10 * mib))"
    group job/step memory.max=$((900 * mib)) memory.current=$((90 * mib))
    group job/step/task memory.max=max memory.current=$((90 * mib))
    refuses_between 20 28 "$in_cgroup"
}

swap_counts_as_far_as_the_cgroup_allows() {
    figures 9000 500 0::/
    group . memory.max=$((30 * mib)) memory.current=$((10 * mib)) memory.swap.max=$((25 * mib)) memory.swap.current=$((5 * mib))
    refuses_between 20 28 "$in_cgroup"
}

version_1_mounted_from_the_containers_own_group() {
    figures 9000 500 $'4:memory:/engine/container\n0::/'
    group memory memory.limit_in_bytes=$((30 * mib)) memory.usage_in_bytes=$((20 * mib)) \
        memory.memsw.limit_in_bytes=$((50 * mib)) memory.memsw.usage_in_bytes=$((20 * mib)) \
        "memory.stat=inactive_file $((500 * mib))\ntotal_inactive_file $((10 * mib))"
    refuses_between 20 28 "$in_cgroup"
}

# check_can_be_turned_off COMPONENT
check_can_be_turned_off() {
    use "$1"
    figures 1 0 0::/
    run commparams_run -n 2 --param alloc_check=false "${deceived[@]}" "$programs/tenant" open window=4 window=$((1 << 30)) close
    check_status 0
    check_equal "$(grep -c 'window=4: done' <<<"$stdout")" 2
    check_equal "$(grep -c ': out of memory' <<<"$stdout")" 2
}

# address_space_is_short COMPONENT
address_space_is_short() {
    ! is_sanitized || skip 'a sanitizer needs more address space'
    use "$1"
    ulimit -v $((1 << 20))
    run commparams_run -n 2 "$programs/tenant" open window=1,1024 talk=1 window=1 close
    check_status 0
    check_equal "$(grep -c ': out of memory' <<<"$stdout")" 2
    check_equal "$(grep -c ': done' <<<"$stdout")" 2
}

others_allocate_meanwhile() {
    figures 0 0 0::/
    TEST_CASE='' "${deceived[@]}" "$programs/room" meminfo
}

for component in "${components[@]}"; do tap_case host_is_short "$component"; done
tap_case limit_of_an_ancestor_counts_and_cache_is_free
tap_case swap_counts_as_far_as_the_cgroup_allows
tap_case version_1_mounted_from_the_containers_own_group
for component in default vmi_compat; do
    tap_case check_can_be_turned_off $component
    tap_case address_space_is_short $component
done
tap_case others_allocate_meanwhile
tap_done

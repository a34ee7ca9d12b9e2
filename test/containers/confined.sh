#!/bin/bash
# Jobs in what containers impose. ../conformance/shm_denied.c has shm under seccomp.
# shellcheck disable=SC2016 # The ranks' shells expand what is in single quotes.
. "$TEST_SOURCE_DIR/test/containers/common.sh"

! is_sanitized || skip 'a sanitizer adds nothing to this'
declare -ra visit=(open talk=2 window=1 report close)

# with_dev_shm COMPONENT MOUNT_OPTIONS FILLING_IN_KIB
with_dev_shm() {
    use "$1"
    run unshare --mount bash -ec 'mount -t tmpfs -o "$0" tmpfs /dev/shm
        (($1 == 0)) || { fallocate -l "$1K" /dev/shm/filling && (($(stat -f -c %a /dev/shm) == 0)); }
        exec "${@:2}"' "$2" "$3" commparams_run -n 2 "$programs/tenant" open talk=2 window=80,1 close
    check_status 0
    check_equal "$(grep -c 'window=80,1: done' <<<"$stdout")" 2
    check_equal "$stderr" ''
}

# under_seccomp COMPONENT: rank 0 is denied the calls from the start, and no rank makes them once the device is open.
under_seccomp() {
    use "$1"
    commparams_run -n 2 bash -c '((PMI_RANK == 0)) || shift; exec "$0" "$@"' "$programs/tenant" \
        deny open forbid talk=2 window=1 close >/dev/null
}

the_filter_bites() {
    use default
    ulimit -c 0
    run commparams_run -n 2 "$programs/tenant" "${visit[@]}"
    [[ $(grep -c 'copied 0$' <<<"$stdout") != 2 ]] || skip 'this system denies the calls already'
    run commparams_run -n 2 "$programs/tenant" forbid "${visit[@]}"
    check_status $((128 + 31))
    COMMPARAMS_SHM_CROSS_MEMORY=false under_seccomp default
}

# apart COMPONENT UNSHARE_OPTION...: each rank in namespaces of its own.
apart() {
    use "$1"
    unshare "${@:2}" true || skip 'these namespaces cannot be made here'
    run commparams_run -n 2 unshare "${@:2}" "$programs/tenant" "${visit[@]}"
    check_status 0
    check_equal "$stderr" ''
    [[ $* != *--pid* ]] || check_equal "$(grep -c 'is process 1 of user [0-9]*, and copied 0$' <<<"$stdout")" 2
}

# Rank 0 can name rank 1's process, and rank 1 cannot name rank 0's.
nested_pid_namespaces() {
    use default
    run commparams_run -n 2 bash -c '((PMI_RANK == 0)) || set -- unshare --pid --fork "$@"; exec "$@"' - \
        "$programs/tenant" "${visit[@]}"
    check_status 0
    check_contains "$stdout" '1 is process 1 of user 0, and copied 0'
}

# without_proc COMPONENT
without_proc() {
    use "$1"
    commparams_run -n 2 unshare --mount sh -ec 'mount -t tmpfs tmpfs /proc; exec "$@"' - "$programs/tenant" "${visit[@]}" >/dev/null
}

# unprivileged COMPONENT
unprivileged() {
    admit_other_users
    use "$1"
    run "${as_nobody[@]}" commparams_run -n 2 "$programs/tenant" "${visit[@]}"
    check_status 0
    check_equal "$(grep -c 'of user 65534' <<<"$stdout")" 2
    check_equal "$stderr" ''
}

# Two containers with a network each, as a container engine makes them by default.
separate_networks_fall_back() {
    ip link add one type veth peer two || skip 'veth pairs cannot be made here'
    run commparams_run -n 2 bash -ec 'export link=${0:PMI_RANK*3:3}
        exec unshare --net --mount bash -ec "mount -t sysfs sysfs /sys
            nsenter --net=/proc/1/ns/net ip link set \$link netns \$\$
            ip address add 192.0.2.$((PMI_RANK + 1))/24 dev \$link
            ip link set \$link up
            until [[ \$(</sys/class/net/\$link/operstate) == up ]]; do sleep 0.01; done
            exec \"\$@\"" - "$@"' onetwo "$programs/tenant" "${visit[@]}"
    check_status 0
    check_contains "$stdout" '0>1 uses vmi_compat'
    check_contains "$stdout" '0>1 rejects shm: it reaches neighbours only, and the ranks are in different network namespaces'
    check_contains "$stderr" 'ranks 0 and 1 are on one host but use vmi_compat, which is slower than shm'
}

for component in "${components[@]}"; do
    tap_case with_dev_shm "$component" size=64m 0
    tap_case with_dev_shm "$component" size=64k 64
    tap_case apart "$component" --user --map-root-user --pid --fork --mount --mount-proc --ipc --uts
    tap_case unprivileged "$component"
done
for component in "${networks[@]}"; do tap_case under_seccomp "$component"; done
tap_case the_filter_bites
tap_case with_dev_shm default ro 0
tap_case apart default --pid --fork
tap_case apart default --user
tap_case apart default --ipc --mount
tap_case nested_pid_namespaces
tap_case without_proc default
tap_case without_proc vmi_compat
tap_case separate_networks_fall_back
tap_done

#!/bin/bash
# What is particular to ofi: its parameters, its manners, and where it listens.
# test-timeout: 300
# shellcheck disable=SC2016 # Each rank's shell expands the commands.
. "$TEST_SOURCE_DIR/test/ofi/common.sh"

declare -r guest=$TEST_BUILD_DIR/test/ofi/guest
define tcp ofi:tcp COMMPARAMS_COMPONENTS=ofi COMMPARAMS_OFI_PROVIDER=tcp
define shm ofi:shm COMMPARAMS_COMPONENTS=ofi COMMPARAMS_OFI_PROVIDER=shm
define unnamed 'ofi:tcp' COMMPARAMS_COMPONENTS=ofi
define default shm

settings_reach_the_provider() {
    launch tcp -n 2 "$TEST_BUILD_DIR/test/ofi/settings"
}

window_table_meets_the_demands_of_rdma() {
    "$TEST_BUILD_DIR/test/ofi/demanding" ofi ofi_provider=tcp
}

the_process_is_left_as_it_was() {
    run launch "$1" -n 2 "$guest" "$2"
    check_status 0
    check_equal "$stdout$stderr" ''
}

a_setting_that_matches_nothing_is_named() {
    run launch tcp -n 2 --param "$1=absent" "$guest" loaded
    check test "$status" != 0
    check_contains "$stdout$stderr" "$1=\"absent\""
}

shm_keeps_no_file_while_it_runs() {
    launch shm -n 3 "$guest" loaded 'grep /dev/shm/commparams /proc/$PPID/maps >>mappings'
    check test -s mappings
    check_equal "$(sed '/(deleted)$/d' mappings)" ''
}

shm_leaves_no_file_behind() {
    unshare --mount mount -t tmpfs none /dev/shm || skip "a mount namespace cannot be made"
    run env COMMPARAMS_COMPONENTS=ofi COMMPARAMS_OFI_PROVIDER=shm unshare --mount sh -ec \
        'mount -t tmpfs none /dev/shm; commparams_run -n 3 "$1" loaded; ls -A /dev/shm' sh "$guest"
    check_status 0
    check_equal "$stdout" ''
}

# in_own_network COMMAND...: with loopback, and a pair of interfaces that lead nowhere else.
in_own_network() {
    unshare --net ip link add near type veth peer name far || skip "a network namespace cannot be made"
    unshare --net sh -ec 'ip link set lo up; ip link add near type veth peer name far
        ip address add 10.77.0.1/24 dev near; ip link set near up; ip link set far up; exec "$@"' sh "$@"
}

one_host_listens_on_loopback_only() {
    COMMPARAMS_COMPONENTS=ofi in_own_network commparams_run -n 2 "$guest" loaded \
        'ss --no-header --listening --numeric --tcp --udp >>listeners'
    check grep -q 127.0.0.1: listeners
    check_equal "$(sed /127.0.0.1:/d listeners)" ''
}

# on_two_hosts COMMAND: rank 1 moves to a network namespace of its own, and takes one of the interfaces along.
on_two_hosts() {
    cat >rank <<'END'
running() { until ip link show "$1" | grep -q 'state UP'; do sleep 0.02; done; }
case $PMI_RANK,${moved:-} in
0,) running near ;;
1,) moved=yes exec unshare --net sh -e "$0" "$@" ;;
*)
    nsenter --target "$PPID" --net ip link set far netns $$
    ip address add 10.77.0.2/24 dev far
    ip link set lo up
    ip link set far up
    running far
    ;;
esac
exec "$@"
END
    export COMMPARAMS_COMPONENTS=ofi COMMPARAMS_PEER_TIMEOUT=1s
    run in_own_network commparams_run -n 2 --keep-going sh -e rank "$guest" loaded "$1"
}

a_rank_killed_on_another_host_is_noticed() {
    # Its interfaces go with it, and rank 0 then sends with no route.
    on_two_hosts '[ $PMI_RANK = 0 ] || kill -KILL $PPID; while ip link show near >/dev/null 2>&1; do sleep 0.02; done'
    check_matches "$stderr" 'rank 0 .* exited with status 3'
    check_contains "$stderr" 'rank 1 failed: '
}

tap_case settings_reach_the_provider
tap_case window_table_meets_the_demands_of_rdma
for name in tcp shm unnamed; do
    tap_case the_process_is_left_as_it_was $name loaded
done
tap_case the_process_is_left_as_it_was default unloaded
tap_case a_setting_that_matches_nothing_is_named ofi_provider
tap_case a_setting_that_matches_nothing_is_named ofi_domain
tap_case shm_keeps_no_file_while_it_runs
tap_case shm_leaves_no_file_behind
tap_case one_host_listens_on_loopback_only
tap_case a_rank_killed_on_another_host_is_noticed
tap_done

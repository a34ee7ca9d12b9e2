#!/bin/bash
# vmi_compat between hosts: interfaces, ports, failures to connect, and clusters with real delay.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"
. "$TEST_SOURCE_DIR/test/hosts/rig.sh"

require hydra
add_hosts 3
export COMMPARAMS_COMPONENTS=shm,vmi_compat

# Every host has a container bridge with one address, an IPv6 address, and one on a network that loses everything.
for number in 1 2 3; do
    on host$number ip -batch - <<END
link add docker0 up type veth peer container
link add lost0 up type veth peer nowhere
link set container up
link set nowhere up
address add 198.51.100.1/24 dev docker0
address add 203.0.113.$number/24 dev lost0
address add 2001:db8::$number/64 dev eth0 nodad
END
done
are_up() {
    [[ $(on "$1" cat /sys/class/net/{docker0,lost0}/operstate) == up$'\n'up ]]
}
for host in "${hosts[@]}"; do eventually are_up "$host"; done

# facts RANKS FILTER [NAME=VALUE...]: of each of rank 0's peers.
facts() {
    local setting
    local -a settings=()
    for setting in "${@:3}"; do settings+=(--param "$setting"); done
    hydra -n "$1" commparams_info --peers --json "${settings[@]}" |
        jq -r "[.peers[] | select(.facts) | .facts | $2] | join(\" \")"
}

it_works_untuned() {
    check_matches "$(facts 3 .address)" '^192.0.2.2:[0-9]+ 192.0.2.3:[0-9]+$'
    wordcount_agrees_with_one_rank hydra
}

a_dead_address_only_delays_the_next() {
    on host1 ip route add 192.0.2.2/32 dev lost0
    on host2 ip route add 192.0.2.1/32 dev lost0
    run facts 2 .address
    on host1 ip route delete 192.0.2.2/32
    on host2 ip route delete 192.0.2.1/32
    check_contains "$stdout" '[2001:db8::2]:'
}

interfaces_are_chosen_by_name_or_subnet() {
    check_contains "$(facts 2 .address vmi_interfaces=2001:db8::/33)" '[2001:db8::2]:'
    check_contains "$(facts 2 .address vmi_interfaces=^192.0.2.0/25,lost0)" '[2001:db8::2]:'
    check_contains "$(hydra -n 2 commparams_info --peers --param 'vmi_interfaces=e*')" 'vmi_compat over tcp on eth0, '
    run hydra -n 2 commparams_info --peers --param vmi_interfaces=ib0
    check_contains "$stderr" "no interface that is up fits vmi_interfaces='ib0'"
    run hydra -n 2 commparams_info --peers --param vmi_interfaces=lo
    check_contains "$stderr" 'vmi_compat: it reaches neighbours only'
}

a_failure_lists_the_addresses_and_ports_tried() {
    local -i began=$SECONDS
    run hydra -n 2 commparams_info --peers --param vmi_interfaces=docker0,lost0 --param vmi_port_range=7000-7000 \
        --param vmi_connection_timeout=50ms
    check test "$status" != 0
    check_matches "$stderr" 'at 203.0.113.[12]:7000 \(no answer in time\), 198.51.100.1:7000 \(this host.s own address\)'
    check test $((SECONDS - began)) -lt 15
}

a_port_range_serves_as_many_ranks_as_it_has_ports() {
    check_equal "$(facts 6 .state vmi_port_range=7000-7001)" 'connected connected connected connected'
    run hydra -n 6 commparams_info --peers --param vmi_port_range=7002
    check_contains "$stderr" 'within vmi_port_range: Address already in use'
}

promotion_shows_in_peers_and_takes_vmi_variables() {
    CMI_VMI_EAGER_INTERVAL=1 CMI_VMI_EAGER_THRESHOLD=0 CMI_VMI_EAGER_SHORT_SLOTS=20 CMI_VMI_CLUSTER=4 \
        run hydra -n 2 commparams_info --peers
    local fact
    for fact in rank=1 state=connected cluster=4 promoted=1 short_in_count=20 long_in_available=3; do
        check_contains "$stdout" "$fact"
    done
}

# delay HOST MILLISECONDS: in each direction, for the rest of the test.
delay() {
    ip -batch - <<END
tuntap add near mode tap
tuntap add far mode tap
link add detour up type bridge
link set near up master detour
link set far up master switch
link set to-$1 master detour
END
    vde_switch --daemon --hub --tap near --sock "$RIG_FOLDER/hub" </dev/null &>"$RIG_FOLDER/hub.log"
    # shellcheck disable=SC2016 # That shell expands it.
    setsid -f sh -c 'sleep infinity | wirefilter -v "$0":tap://far -d "$1"' "$RIG_FOLDER/hub" "$2" \
        </dev/null &>"$RIG_FOLDER/wire.log"
    eventually grep -qx 3 /sys/class/net/near/brport/state
    eventually grep -qx 3 /sys/class/net/far/brport/state
}

probing_finds_the_distant_host() {
    type vde_switch wirefilter &>/dev/null || skip 'vde_switch and wirefilter are not installed'
    [[ -w /dev/net/tun ]] || skip 'tap devices cannot be made here'
    export COMMPARAMS_VMI_INTERFACES=192.0.2.0/24 COMMPARAMS_VMI_PROBE_CLUSTERS=true CMI_VMI_WAN_LATENCY=3000
    delay host3 4
    hydra -n 6 commparams_info --peers --json --param vmi_eager_interval=1 --param vmi_eager_threshold=0 >found
    check_equal "$(jq -c '[.peers[].facts.cluster | numbers]' found)" '[0,1,0,1]'
    check jq -e '.peers[0].score > .peers[1].score and .peers[1].facts.short_in_count == 0' found
    check jq -e '.peers[1].facts.latency_vector | split(",") | map(tonumber) |
        length == 3 and .[0] >= 3500000 and .[1] >= 3500000 and .[2] == 0' found
    check_equal "$(facts 3 .cluster vmi_wan_latency=1s)" '0 0'
}

tap_case it_works_untuned
tap_case a_dead_address_only_delays_the_next
tap_case interfaces_are_chosen_by_name_or_subnet
tap_case a_failure_lists_the_addresses_and_ports_tried
tap_case a_port_range_serves_as_many_ranks_as_it_has_ports
tap_case promotion_shows_in_peers_and_takes_vmi_variables
tap_case probing_finds_the_distant_host
tap_done

#!/bin/bash
# The MPI twin, on Debian's MPICH, and the script that sets it beside commparams. No measured figure is judged here.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

[[ $TEST_CC != *-fsanitize* ]] || skip 'a sanitizer adds nothing here'
command -v python3 >/dev/null || skip 'there is no python3'
declare -r sources=$TEST_SOURCE_DIR/utils/bench
declare -ra isolated=(unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh)

need_mpich() {
    mpicc.mpich -E -x c - <<<'#include <mpi.h>' &>/dev/null || skip "MPICH's headers are missing"
    "${isolated[@]}" true || skip 'a network namespace cannot be made here'
}

the_twin_runs_every_curve_that_is_asked_of_it() {
    need_mpich
    MPICH_CC=${TEST_CC%% -*} mpicc.mpich -std=gnu23 -pthread "$sources/mpi/twin.c" "$sources"/sweep/*.c -ljansson -o twin
    run "${isolated[@]}" mpiexec.mpich -hosts 127.0.0.1 -n 2 ./twin --time 0 --samples 1 --sizes 200u --format json
    check_status 0
    check_equal "$(jq -c '[.curves[].name] | sort' <<<"$stdout")" \
        "$(commparams_bench --list --format json | jq -c 'map(.twin // empty) | unique')"
}

the_script_measures_both_sides() {
    need_mpich
    run "$sources/compare.py" --peer rival=mpich --rounds 2 --time 0 --samples 1 --sizes 8,9u --save saved tag_latency
    check_matches "$status" '^[03]$'
    check_matches "$stdout" ' 9u( +[0-9.]+x?){4} +rival'
    check_equal "$(jq -r '.[] | select(.size == 8) | .who' saved | paste -sd' ')" 'commparams rival rival commparams'
}

# make_up WHO:CURVE:SIZE:NANOSECONDS...: writes made_up.json.
make_up() {
    jq -n '$ARGS.positional | map(split(":") | {who: .[0], curve: .[1], twin: (.[1] | ltrimstr("am_")), aligned: true,
        size: (.[2] | tonumber), median_ns: (.[3] | tonumber), best_ns: (.[3] | tonumber)})' --args "$@" >made_up.json
}

losses_are_against_the_best_peer_of_each_point() {
    make_up commparams:am_latency:{8:100,64:400,512:1000} one:latency:{8:300,64:200,512:990} two:latency:{8:150,64:900}
    run "$sources/compare.py" --read made_up.json
    check_status 3
    check_matches "$stdout" ' 8 +100.0 +150.0 +1.50x +1.50x +two'
    check_equal "$(tail -n 1 <<<"$stdout")" 'am_latency: 64 (0.50x)'
}

the_plot_names_every_line() {
    command -v gnuplot >/dev/null || skip 'there is no gnuplot'
    make_up commparams:am_{latency,bandwidth}:{8:100,4096:400} rival:{latency,bandwidth}:{8:200,4096:900}
    run "$sources/compare.py" --read made_up.json --plot plot.svg
    check_status 0
    check_contains "$(<plot.svg)" '</svg>'
    check_equal "$(grep -oE '<text>(commparams \w+|rival)' plot.svg | cut -d'>' -f2 | paste -sd,)" \
        'commparams am_latency,rival,commparams am_bandwidth,rival'
}

a_missing_peer_is_named() {
    run "$sources/compare.py" --peer rival=./absent am_latency
    check_status 1
    check_contains "$stderr" 'cannot run ./absent/bin/mpicc'
}

tap_case the_twin_runs_every_curve_that_is_asked_of_it
tap_case the_script_measures_both_sides
tap_case losses_are_against_the_best_peer_of_each_point
tap_case the_plot_names_every_line
tap_case a_missing_peer_is_named
tap_done

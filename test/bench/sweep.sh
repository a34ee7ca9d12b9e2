#!/bin/bash
# The sweeps of commparams_bench: curves, sizes, formats, the check and --tune. No measured figure is judged here.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

declare -ra briefly=(--time 0 --samples 1)

# run_sweep RANKS ARGUMENT...
run_sweep() {
    run commparams_run -n "$1" commparams_bench --sweep "${briefly[@]}" "${@:2}"
}

# sizes_of CURVE: from the CSV that the last run printed.
sizes_of() {
    awk -F, -v curve="$1" '$1 == curve { print $3 ($4 == "true" ? "" : "u") }' <<<"$stdout" | paste -sd' '
}

# every_curve_runs_and_verifies RANKS COMPONENT
every_curve_runs_and_verifies() {
    run_sweep "$1" --commparams "components=$2" --sizes 0,1,200u,8193,300001u --format json
    check_status 0
    check_equal "$stderr" ''
    check_contains "$(jq -r .route <<<"$stdout")" "over $2"
    check_equal "$(jq -c '[.curves[].name]' <<<"$stdout")" \
        "$(commparams_bench --list --format json | jq -c "map(select(.any_ranks or $1 == 2).name)")"
    check_equal "$(jq '[.curves[].points[] | .best_ns > 0 and .best_ns <= .median_ns] | all' <<<"$stdout")" true
}

# wrong_data_is_noticed CURVE BYTE
wrong_data_is_noticed() {
    run commparams_run -n 2 env LD_PRELOAD="$TEST_BUILD_DIR/test/bench/.libs/lossy.so" \
        commparams_bench --sweep "${briefly[@]}" --sizes 4K "$1"
    check_status 1
    check_contains "$stderr" "$1 at 4096 bytes: byte $2 of rank"
}

default_sizes_surround_each_power_of_two() {
    run_sweep 2 --format csv --samples 2 alloc_put_latency
    check_status 0
    check_equal "$(head -n 1 <<<"$stdout")" curve,ranks,bytes,aligned,median_ns,best_ns,median_gb_s,best_gb_s
    check_equal "$(tail -n +2 <<<"$stdout" | grep -cvE '^\w+,2,[0-9]+,(true|false)(,[0-9.e+-]+){4}$' || true)" 0
    check_matches "$(sizes_of alloc_put_latency)" '^0 1 2 3 4 5 7 8 9 13u .* 8191 8192 8193 12289u .* 33554432 67108864$'
}

sizes_suit_the_curve_and_the_memory() {
    run_sweep 2 --format csv --sizes 1k-1100,130u,1KiB am_latency allreduce am_strided_latency barrier
    check_equal "$(sizes_of am_latency)" '130u 1024 1025'
    check_equal "$(sizes_of allreduce)" '128 1024 1032'
    check_equal "$(sizes_of am_strided_latency)" '128u 1024 1088'
    check_equal "$(sizes_of barrier)" 0
    run_sweep 4 --format csv --sizes 1K,2K,4K,8K --memory 32K broadcast allgather
    check_equal "$(sizes_of broadcast)" '1024 2048 4096'
    check_equal "$(sizes_of allgather)" 1024
    run_sweep 2 --sizes 1M --memory 1M broadcast
    check_status 2
    check_contains "$stderr" 'broadcast is left out'
}

saved_results_print_as_they_were_measured() {
    run_sweep 2 --format json --sizes 8,100u 'tag_*latency'
    echo "$stdout" >saved.json
    check_equal "$(commparams_bench --read saved.json --format json)" "$stdout"
    run commparams_bench --read saved.json tag_latency
    check_matches "$stdout" $'2 ranks; rank 0 reaches rank 1 over shm.*\ntag_latency\n.* 100u( +[0-9.]+){4}$'
    check_lacks "$stdout" tag_alloc_latency
}

suites_print_as_csv_and_json() {
    check_matches "$(commparams_run -n 2 commparams_bench --format csv init)" \
        $'^row,ranks,value,unit\ninit,2,[0-9.e+]+,ns$'
    check_equal "$(commparams_run -n 2 commparams_bench --format json init |
        jq -c '[.ranks, (.rows[] | .name, .value > 0, .unit)]')" '[2,"init",true,"ns"]'
}

# make_up SIZE[u]:MEDIAN[:BEST]...: writes made_up.json.
make_up() {
    jq -n '{library: "x", route: "", ranks: 2, curves: [{name: "made_up", points: $ARGS.positional | map(split(":") |
        {bytes: (.[0] | rtrimstr("u") | tonumber), aligned: (.[0] | endswith("u") | not),
         median_ns: (.[1] | tonumber), best_ns: (.[-1] | tonumber)})}]}' --args "$@" >made_up.json
}

the_check_finds_a_cliff_and_an_inversion() {
    make_up 0:100 1024:200 4096:400 4097:800 8192:600 16384:1000
    run commparams_bench --read made_up.json --check
    check_status 3
    check_equal "$(tail -n 3 <<<"$stdout")" '2 findings
made_up: throughput drops by 50% from 4096 to 4097 bytes (400.0 to 800.0 ns)
made_up: time falls by 25% from 4097 to 8192 bytes (800.0 to 600.0 ns)'
    run commparams_bench --read made_up.json --check --noise 30 --format json
    check_equal "$(jq -c '[.findings[] | .kind, .smaller.bytes, .larger.bytes]' <<<"$stdout")" '["drop",4096,4097]'
}

the_check_passes_over_noise_and_alignment() {
    make_up 7:5 8:4 1023:900:200 1024:200 1025:190 1537u:700 2048:300 2049:370
    run commparams_bench --read made_up.json --check
    check_status 0
    check_contains "$stdout" '0 findings'
}

progress_shows_only_on_a_terminal() {
    run script -qec "commparams_run -n 2 commparams_bench --sweep ${briefly[*]} --sizes 8 barrier broadcast" /dev/null
    check_contains "$stdout" '[2/2] broadcast'
    run_sweep 2 --sizes 8 barrier broadcast
    check_lacks "$stdout$stderr" '[2/2]'
}

# tuning_writes_a_parameter_file COMPONENT PARAMETER
tuning_writes_a_parameter_file() {
    echo '# Written by commparams_bench --tune, which may replace this file.' >tuned.conf
    chmod 640 tuned.conf
    ln tuned.conf earlier
    run commparams_run -n 2 --param "components=$1" --param eager_max=32K commparams_bench --tune "${briefly[@]}" tuned.conf
    check_status 0
    check_equal "$(<tuned.conf)" "$stdout"
    check_equal "$(grep -o '^\w\+' tuned.conf | paste -sd' ')" "$2 rendezvous_min eager_max"
    check_equal "$(commparams_info --check tuned.conf)" 'no problems'
    check test "$(commparams_info --param-file tuned.conf --get eager_max)" -ge 32768
    # The earlier file was replaced and never written to, and no draft is left.
    check_equal "$(wc -l <earlier) $(stat -c %a tuned.conf) $(echo *)" '1 640 earlier tuned.conf'
}

tuning_spares_other_files() {
    echo 'strict = true' >mine.conf
    run commparams_run -n 2 commparams_bench --tune mine.conf
    check_status 1
    check_contains "$stderr" 'mine.conf is not a file from an earlier --tune'
    check_equal "$(<mine.conf)" 'strict = true'
    run commparams_run -n 2 commparams_bench --tune missing/tuned.conf
    check_status 1
    check_contains "$stderr" 'cannot write missing/tuned.conf: No such file'
}

# refused STATUS TEXT ARGUMENT...
refused() {
    run commparams_bench "${@:3}"
    check_status "$1"
    check_contains "$stderr" "$2"
}

wrong_commands_are_explained() {
    local size
    for size in '' -1 8x 4K-1K 2G 1-8u 99999999999999999999; do
        refused 2 "--sizes takes sizes up to 1G such as 8, 4K or 100u, and ranges such as 1K-1M, not '$size'" \
            --sweep --sizes "8,$size"
    done
    refused 2 "--time takes a number from 0 to 60000, not 'nan'" --sweep --time nan
    refused 2 "--samples takes a whole number from 1 to 1000, not '1.5'" --sweep --samples 1.5
    refused 2 "--memory takes a size such as 512M, not '1X'" --sweep --memory 1X
    refused 2 "--format takes table, csv or json, not 'xml'" --format xml
    refused 2 "no curve 'am_latncy'" --sweep am_latncy
    refused 2 'curves need --sweep' am_latency
    refused 2 '--check needs --sweep' msg --check
    refused 2 '--brief is a format of its own' --sweep --brief
    refused 2 '--sizes does not go with --tune' --tune --sizes 8
    refused 2 '--tune does not go with --sweep' --tune --sweep
    refused 2 "not also 'b'" --tune a b
    refused 2 '--tune needs 2 ranks, not 1' --tune
    refused 2 'at least 2 ranks' --sweep
    refused 1 'cannot read results from absent.json' --read absent.json
    make_up 8:10 4:10
    refused 1 'do not rise' --read made_up.json
    run_sweep 3 barrier am_latency
    check_status 2
    check_equal "$(grep -c "'am_latency' needs 2 ranks, not 3" <<<"$stderr")" 1
}

tap_case every_curve_runs_and_verifies 2 shm
tap_case every_curve_runs_and_verifies 3 shm
tap_case saved_results_print_as_they_were_measured
tap_case the_check_finds_a_cliff_and_an_inversion
tap_case tuning_spares_other_files
if [[ $TEST_CC != *-fsanitize* ]]; then
    tap_case every_curve_runs_and_verifies 2 vmi_compat
    tap_case wrong_data_is_noticed tag_latency 4095
    tap_case wrong_data_is_noticed am_bandwidth 4095
    tap_case wrong_data_is_noticed am_strided_latency 63
    tap_case wrong_data_is_noticed broadcast 4095
    tap_case wrong_data_is_noticed alloc_get_latency 4095
    tap_case wrong_data_is_noticed create_put_latency 4096
    tap_case wrong_data_is_noticed alloc_accumulate_bandwidth 4088
    tap_case default_sizes_surround_each_power_of_two
    tap_case sizes_suit_the_curve_and_the_memory
    tap_case suites_print_as_csv_and_json
    tap_case the_check_passes_over_noise_and_alignment
    tap_case progress_shows_only_on_a_terminal
    tap_case tuning_writes_a_parameter_file shm shm_staging
    tap_case wrong_commands_are_explained
fi
tap_done

# shellcheck shell=bash
# The conformance suite: what every component must do. A component joins it with one line in components.sh:
#
#     conform NAME ROUTES [VARIABLE=VALUE...]
#
# NAME labels the cases, so that TEST_CASE=NAME runs them alone. ROUTES is the component that must join every two
# ranks, as COMPONENT or COMPONENT:DETAIL. For a mixed job it is a comma-separated list: the first must be in use on two
# ranks, the first two on three, and so on. The variables are exported, and one of them is the suite's own: LAUNCHER, a
# command or function that takes `-n RANKS [--keep-going] PROGRAM...` in place of commparams_run.
#
# One program runs alone as:  ./run-test -n 2 test/conformance/sizes
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

declare -r programs=$TEST_BUILD_DIR/test/conformance
# shellcheck disable=SC2034 # For the scripts that read this one.
declare -r with_mocknet=COMMPARAMS_COMPONENT_PATH=$programs/.libs:$COMMPARAMS_COMPONENT_PATH
declare -A variables_of=()

# define NAME ROUTES [VARIABLE=VALUE...]: names an environment for the cases below to run in.
define() {
    variables_of[$1]=$(printf '%s\n' "CONFORMANCE_ROUTES=$2" "${@:3}")
}

# launch NAME LAUNCHER_ARGUMENT...
launch() (
    local -a variables
    mapfile -t variables <<<"${variables_of[$1]}"
    export "${variables[@]}"
    unset TEST_CASE
    "${LAUNCHER:-commparams_run}" "${@:2}"
)

# A LAUNCHER under which rank 0 does without shm, as if it were on a host of its own.
rank_zero_apart() {
    local -a options=("${@:1:2}")
    [[ $3 != --keep-going ]] || options+=("$3")
    # shellcheck disable=SC2016 # Each rank's shell expands these.
    commparams_run "${options[@]}" sh -c '[ "$PMI_RANK" != 0 ] || export COMMPARAMS_SHM_ENABLE=false; exec "$@"' \
        sh "${@:${#options[@]}+1}"
}

# passes NAME PROGRAM RANKS [ARGUMENT...]
passes() {
    launch "$1" -n "$3" "$programs/$2" "${@:4}"
}

# passes_in_part NAME PROGRAM RANKS TEXT: only the cases whose name contains the text.
passes_in_part() {
    run launch "$1" -n "$3" env "TEST_CASE=$4" "$programs/$2"
    check_status 0
    check_contains "$stdout" 'ok 1 '
}

# passes_on_two_cores NAME PROGRAM RANKS
passes_on_two_cores() {
    local cores
    cores=$(taskset --cpu-list --pid "$BASHPID" | sed 's/.*: //' | tr , '\n' |
        while IFS=- read -r first last; do seq "$first" "${last:-$first}"; done | sed -n 1,2p | paste -sd,)
    taskset --cpu-list --pid "$cores" "$BASHPID" >/dev/null
    passes "$@"
}

# passes_but_for_one NAME PROGRAM RANKS [ARGUMENT...]: one rank is killed.
passes_but_for_one() {
    run launch "$1" -n "$3" --keep-going "$programs/$2" "${@:4}"
    check_equal "$(grep -c survived <<<"$stdout")" $(($3 - 1))
    check_status $((128 + 9))
    check_lacks "$stderr" Sanitizer
}

# survives NAME SCENE RANKS
survives() {
    passes_but_for_one "$1" failure "$3" "$2"
}

# carries_past_4_gib NAME
carries_past_4_gib() {
    [[ $TEST_CC != *-fsanitize* ]] || skip "too slow under a sanitizer"
    local -i needed=$((6 << 30)) available
    available=$(($(sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' /proc/meminfo) << 10))
    local limit
    for limit in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
        if [[ -r $limit && $(<"$limit") != max ]] && (($(<"$limit") < available)); then available=$(<"$limit"); fi
    done
    ((available >= needed)) || skip "it needs $((needed >> 20)) MiB of memory, and $((available >> 20)) are available"
    passes "$1" huge 2
}

# accesses_past_4_gib NAME RANKS
accesses_past_4_gib() {
    [[ $TEST_CC != *-fsanitize* ]] || skip "too slow under a sanitizer"
    passes "$1" one_sided_huge "$2"
}

# windows_outlive_a_rank NAME
windows_outlive_a_rank() {
    passes_but_for_one "$1" window_failure 4
}

# stencil_on_windows_agrees_with_one_rank NAME
stencil_on_windows_agrees_with_one_rank() {
    local -ra stencil=("$TEST_LIBEXECDIR/commparams/stencil" 22 41)
    run launch "$1" -n 3 "${stencil[@]}"
    check_status 0
    check_equal "$stdout" "$("${stencil[@]}")"
}

# windows_conform NAME
windows_conform() {
    tap_case passes "$1" windows 4
    tap_case windows_outlive_a_rank "$1"
    tap_case stencil_on_windows_agrees_with_one_rank "$1"
}

conform() {
    local name=$1 program ranks scene
    define "$@"
    windows_conform "$name"
    for program in sizes batching hosting tuning arguments late replies completions threads waiting process flood; do
        tap_case passes "$name" $program 2
    done
    for program in order backlog closing composing tags one_sided; do
        tap_case passes "$name" $program 3
    done
    tap_case passes "$name" collectives 3
    tap_case passes "$name" reductions 3
    for scene in sleeping spinning blocked_on_backlog blocked_on_rendezvous with_posts_pending while_sending_to_us \
        beside_a_stalled_rank in_one_sided_operations; do
        tap_case survives "$name" $scene 3
    done
    tap_case survives "$name" in_mid_transfer 2
    # What follows runs the same code of a component on more ranks. To save time, a sanitizer sees it on two components.
    [[ $TEST_CC != *-fsanitize* || $name == shm || $name == mocknet ]] || return 0
    tap_case passes "$name" stalls 2
    tap_case passes "$name" slow_launcher 4
    tap_case passes_but_for_one "$name" tags 2 killed
    for program in flood closing waiting; do
        tap_case passes_on_two_cores "$name" $program 8
    done
    for ranks in 2 5 8 9; do # The last is one above the default barrier_radix.
        tap_case passes "$name" collectives $ranks
        tap_case passes "$name" reductions $ranks
    done
    tap_case survives "$name" while_others_are_in_a_barrier 4
    for scene in in_collectives before_any_contact in_close; do
        tap_case survives "$name" $scene 2
        tap_case survives "$name" $scene 6
    done
}

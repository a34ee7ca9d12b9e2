#!/bin/bash
# Nothing is left in /dev/shm, the temporary folder or System V's tables, whenever all of a job is killed.
# shellcheck disable=SC2016 # The namespace's first process expands what is in single quotes.
. "$TEST_SOURCE_DIR/test/containers/common.sh"

! is_sanitized || skip 'a sanitizer adds nothing to this'
declare -ra job=(commparams_run -n 3 "$programs/tenant" open say=opened talk=4 window=2 close say=closed)

# The whole listing with its times, so that a file shows even if it was removed again.
traces() {
    find /dev/shm "$PWD/tmp" -printf '%p %T@\n'
    ipcs --all
}

microseconds() {
    echo "${EPOCHREALTIME/./}"
}

# killed_after MICROSECONDS: when a PID namespace's first process exits, the kernel sends SIGKILL to all the others.
killed_after() {
    unshare --pid --fork --mount-proc bash -c '"${@:1}" & sleep "$0"' "$(printf %d.%06d $(($1 / 1000000)) $(($1 % 1000000)))" "${job[@]}"
}

# leaves_nothing COMPONENT KILLS
leaves_nothing() {
    use "$1"
    mkdir tmp
    export TMPDIR=$PWD/tmp
    local -r before=$(traces)
    local -i first_id start lifetime kill in_init=0 in_traffic=0
    first_id=$(ipcmk -M 1 | tr -dc 0-9) && ipcrm -m "$first_id"

    start=$(microseconds)
    run "${job[@]}"
    lifetime=$(($(microseconds) - start))
    check_status 0

    RANDOM=${TEST_SEED:-1}
    for ((kill = 0; kill < $2; kill++)); do
        # Early moments are likelier, since init makes the most.
        run killed_after $((lifetime * (RANDOM * RANDOM / 32768 + RANDOM / 4) / 32768))
        check_equal "$(traces)" "$before"
        [[ $stdout == *opened* ]] || in_init+=1
        [[ $stdout != *opened* || $stdout == *closed* ]] || in_traffic+=1
    done
    echo "# $1: of $2 kills within $lifetime us, $in_init came before the device was open, $in_traffic before it closed"
    # Segments are numbered in turn, so none was made meanwhile.
    local -ri next_id=$(ipcmk -M 1 | tr -dc 0-9)
    ipcrm -m "$next_id"
    check_equal "$next_id" $((first_id + 1))
}

declare -i few=4 many=20
! is_thorough || few=100 many=100
tap_case leaves_nothing default $many
tap_case leaves_nothing shm $few
for component in "${networks[@]}"; do tap_case leaves_nothing "$component" $few; done
tap_done

# shellcheck shell=bash
# Helpers for tests whose ranks are bash functions.

# rank_command FUNCTION: sets $ranks to a command that runs the function, with the helpers below.
rank_command() {
    export -f "${1?}" announce exist idle wait_for
    # shellcheck disable=SC2034 # For the caller.
    ranks=(bash -c "$1")
}

# announce NAME [PID]: records a process, by default this one, in NAME.pid.
announce() {
    echo "${2:-$$}" >"$1.new"
    mv "$1.new" "$1.pid"
}

# Waits for as long as the launcher lives, such that traps run. A child would keep the job from ending: one that is
# forked just as the job is signalled is missed, and one in the background ignores SIGINT.
idle() {
    while read -r -t 0.05 -u "$PMI_FD" || (($? > 128)); do :; done
}

# exist FILE...
exist() {
    ls "$@" &>/dev/null
}

# wait_for FILE...
wait_for() {
    until exist "$@"; do sleep 0.01; done
}

# has_state PID LETTERS: as ps shows it, with X for a process that does not exist.
has_state() {
    local state
    state=$(ps -o state= -p "$1") || state=X
    [[ $2 == *$state* ]]
}

# Whether every announced process has ended.
all_ended() {
    local file
    for file in *.pid; do
        [[ -f $file ]] && has_state "$(<"$file")" XZ || return
    done
}

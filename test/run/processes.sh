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

# Waits for ever, such that traps run. A long sleep would keep the job from ending if it were forked just as the job is
# signalled, and the timeout of `read` can abort a trap half way.
idle() {
    while :; do sleep 0.05 || true; done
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

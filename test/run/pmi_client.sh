#!/bin/bash
# A rank that speaks PMI-1 by hand. Its arguments are the function to run, and that function's arguments.
set -eu
declare reply='' store=''

tell() {
    echo "$*" >&"$PMI_FD"
}

ask() {
    tell "$@"
    read -r reply <&"$PMI_FD"
}

show() {
    ask "$@"
    echo "$reply"
}

# expect REPLY REQUEST...
expect() {
    ask "${@:2}"
    [[ $reply == "$1" ]] || {
        echo "rank $PMI_RANK: '${*:2}' gave '$reply', not '$1'" >&2
        exit 1
    }
}

start() {
    expect 'cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0' cmd=init pmi_version=1 pmi_subversion=1
    ask cmd=get_my_kvsname
    store=kvsname=${reply#*kvsname=}
}

transcript() {
    ((PMI_RANK == 0)) || exec >/dev/null
    show cmd=get_maxes
    show cmd=get_appnum
    show cmd=put "$store" "key=short$PMI_RANK" "value=a=b,$PMI_RANK"
    show cmd=put "$store" "key=$(printf %063d "$PMI_RANK")" "value=$(printf %0900d "$PMI_RANK")"
    show cmd=barrier_in
    show cmd=get "$store" key=short1
    show cmd=get key="$(printf %063d 1)" "$store"
    show cmd=get "$store" key=absent
    show cmd=finalize
}

# exchange ROUNDS: in each round, every rank reads what another has put.
exchange() {
    local -i round peer
    for ((round = 1; round <= $1; round++)); do
        expect 'cmd=put_result rc=0 msg=success' cmd=put "$store" "key=$round.$PMI_RANK" "value=$PMI_RANK.$round"
        expect cmd=barrier_out cmd=barrier_in
        peer=$(((PMI_RANK + round) % PMI_SIZE))
        expect "cmd=get_result rc=0 msg=success value=$peer.$round" cmd=get "$store" "key=$round.$peer"
    done
    expect cmd=finalize_ack cmd=finalize
    echo finished
}

limits() {
    local longest
    longest=$(printf %01023d 7)
    expect 'cmd=put_result rc=0 msg=success' cmd=put "$store" key=k "value=$longest"
    expect 'cmd=put_result rc=-1 msg=value_too_long' cmd=put "$store" key=k "value=8$longest"
    expect "cmd=get_result rc=0 msg=success value=$longest" cmd=get "$store" key=k
    expect 'cmd=put_result rc=-1 msg=key_too_long' cmd=put "$store" "key=${longest:0:64}" value=v
    expect 'cmd=put_result rc=-1 msg=no_value' cmd=put "$store" key=k
    expect 'cmd=put_result rc=-1 msg=unknown_kvsname' cmd=put kvsname=other key=k value=v
    expect 'cmd=get_result rc=-1 msg=no_key value=unknown' cmd=get "$store"
    expect 'cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1' cmd=init pmi_version=2 pmi_subversion=0
}

split_and_joined_lines() {
    printf 'cmd=get_appnum\ncmd=get_univ' >&"$PMI_FD"
    read -r reply <&"$PMI_FD"
    echo "$reply"
    show erse_size
}

# desert HOW DELAY: rank 1 leaves after one barrier. The delay decides whether the others are in the next by then.
desert() {
    expect cmd=barrier_out cmd=barrier_in
    if ((PMI_RANK != 1)); then
        show cmd=barrier_in
        show cmd=barrier_in
        touch "released.$PMI_RANK"
        return
    fi
    sleep "$2"
    case $1 in
    exit) exit 0 ;;
    crash) kill -KILL $$ ;;
    finalize) ask cmd=finalize ;;
    close) exec {PMI_FD}>&- ;;
    esac
    until [[ -e released.0 && -e released.2 ]]; do sleep 0.01; done
}

# abort CODE: rank 1 aborts and at once exits with success, while the others wait.
abort() {
    ((PMI_RANK == 1)) || exec sleep 100
    tell cmd=abort "exitcode=$1"
}

# misbehave HOW
misbehave() {
    ((PMI_RANK == 0)) || exec sleep 100
    trap '' PIPE
    case $1 in
    unknown) tell cmd=spawn$'\033' ;;
    long) printf %05000d 0 >&"$PMI_FD" ;;
    twice) tell $'cmd=barrier_in\ncmd=barrier_in' ;;
    deaf) while tell cmd=get_maxes; do :; done ;;
    esac 2>/dev/null || true
    exec sleep 100
}

start
"$@"

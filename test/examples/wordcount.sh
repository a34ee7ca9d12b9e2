#!/bin/bash
# wordcount agrees with coreutils, on any number of ranks and under either launcher.
# test-timeout: 300
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

declare -r wordcount=$TEST_LIBEXECDIR/commparams/wordcount
declare -r corpus=$TMPDIR/corpus awkward=$TMPDIR/awkward
declare -ri corpus_bytes=100000000

# ours RANKS COMMAND...
ours() {
    commparams_run -n "$@"
}

# hydra RANKS COMMAND...: Hydra listens on every interface, so it gets a network that holds only loopback.
hydra() {
    unshare --map-root-user --net sh -c 'ip link set lo up && exec mpiexec.mpich -hosts 127.0.0.1 -n "$@"' sh "$@"
}

require() {
    [[ $1 == hydra ]] || return 0
    command -v mpiexec.mpich >/dev/null || skip "mpiexec.mpich is not installed"
    unshare --map-root-user --net ip link set lo up || skip "a network namespace cannot be made"
}

# Prints sorted `COUNT WORD` lines for the standard input.
reference() {
    tr -s '[:space:]' '\n' | sed '/^$/d' | sort --buffer-size=512M | uniq --count | sed 's/^ *//' | sort
}

# reference_of FILE...: the end of a file ends a word.
reference_of() {
    sed --separate '$a\ ' "$@" | reference
}

# check_counts EXPECTED LAUNCHER RANKS FILE...
check_counts() {
    require "$2"
    "$2" "$3" "$wordcount" "${@:4}" | sort >counted
    check cmp counted "$1"
}

# Many of the system's headers, and then one large file of them, repeated as often as it takes. Hydra crashes on a
# command line of more than 1000 words.
make_corpus() {
    mkdir "$corpus"
    find /usr/include -type f -name '*.h' -readable | sort | sed -n 1,900p >"$corpus/list"
    mapfile -t headers <"$corpus/list"
    find /usr/include -type f -name '*.h' -readable -exec cat {} + 2>/dev/null | head -c $corpus_bytes >"$corpus/large"
    while (($(stat --format=%s "$corpus/large") < corpus_bytes)); do
        cat "${headers[@]}" >>"$corpus/large"
    done
    reference_of "${headers[@]}" "$corpus/large" >"$corpus/expected"
}

make_awkward_files() {
    mkdir "$awkward"
    cd "$awkward" || exit
    : >0-empty.in
    printf 'no final newline' >1-unended.in
    printf 'newline starts a new word\n' >2-joined.in
    printf 'caf\xe9 \xff\xfe \xc3 \x85 \xa0 a\0b a\0c a\0b \0 %%s\tt\vv\ff\rr\r\n' >3-bytes.in
    printf ' \n\t\n  ' >4-blank.in
    head -c 1000000 /dev/zero | tr '\0' w >long
    { cat long && echo && cat long && printf 'x ' && cat long; } >5-long.in
    : >'6 empty, with a space.in'
    reference_of ./*.in >expected
}

real_text() {
    check_counts "$corpus/expected" "$1" "$2" "${headers[@]}" "$corpus/large"
}

awkward_files() {
    check_counts "$awkward/expected" "$1" "$2" "$awkward"/*.in
}

only_empty_files() {
    touch empty
    check_counts empty "$1" "$2" empty empty /dev/null
}

unreadable_files_are_named() {
    require "$1"
    mkdir folder
    echo word >present
    run "$1" "$2" "$wordcount" present absent folder
    check_status 1
    check_contains "$stderr" 'absent: No such file or directory'
    check_contains "$stderr" 'folder: Is a directory'
    check_lacks "$stdout" '1 word'
}

shares_may_begin_at_any_byte() {
    local text='a bb  ccc a dddd bb'
    for ((length = 1; length <= ${#text}; length++)); do
        printf %s "${text:0:length}" >text
        reference_of text >expected
        check_counts expected ours 5 text
    done
}

files_without_a_size_are_read_whole() {
    mkfifo pipe
    cat "$awkward/5-long.in" >pipe &
    reference_of "$awkward/5-long.in" /proc/version "$awkward/3-bytes.in" >expected
    check_counts expected ours 3 pipe /proc/version - <"$awkward/3-bytes.in"
}

no_launcher_is_needed() {
    run "$wordcount" --commparams eager_max=64 /dev/stdin <<<'twice twice'
    check_status 0
    check_equal "$stdout" '2 twice'
}

a_full_disk_is_an_error() {
    run bash -c '"$@" >/dev/full' bash "$wordcount" "$awkward/1-unended.in"
    check_status 1
    check_contains "$stderr" 'standard output: No space left on device'
}

usage_is_printed_once() {
    run ours 2 "$wordcount"
    check_status 2
    check_equal "$(grep -c Usage <<<"$stderr")" 1
}

declare -a headers
make_corpus
(make_awkward_files)
for launcher in ours hydra; do
    for ranks in 1 2 8; do
        for behaviour in real_text awkward_files only_empty_files unreadable_files_are_named; do
            tap_case $behaviour $launcher $ranks
        done
    done
done
tap_case shares_may_begin_at_any_byte
tap_case files_without_a_size_are_read_whole
tap_case no_launcher_is_needed
tap_case a_full_disk_is_an_error
tap_case usage_is_printed_once
tap_done

# shellcheck shell=bash
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

# The exported symbols of a library, as NAME@@VERSION. Names that begin with two underscores are the sanitizers'.
exported_by() {
    nm --dynamic --defined-only "$1" | awk '$2 != "A" && $3 !~ /^__/ { print $3 }' | sort
}

exported_calls() {
    exported_by "$TEST_LIBDIR/libcommparams.so" | sed 's/@.*//' | sort
}

# check_none FILE PROBLEM: the file lists what has that problem.
check_none() {
    [[ ! -s $1 ]] || fail "$2: $(paste -sd ' ' "$1")"
}

# require PROGRAM...
require() {
    local program
    for program; do command -v "$program" >/dev/null || skip "$program is not installed"; done
}

#!/bin/bash
# The programs that the manual shows are built from its own text, and print what it says.
#
# A ```c block whose first line is /* FILE */ is that file. In a ```console block, a line that starts with "$ " is a
# command, and the other lines are its standard output and error.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

export PKG_CONFIG_PATH=$TEST_LIBDIR/pkgconfig PKG_CONFIG_SYSROOT_DIR=$TEST_BUILD_DIR/stage

# What a page's commands find as the compiler.
cc() {
    local -a compiler
    read -ra compiler <<<"$TEST_CC"
    command "${compiler[@]}" -O0 -Wall -Wextra -Wshadow -Wno-unused-parameter -Werror "$@"
}
export -f cc

# extract PAGE: writes its files, and all its console blocks as `shown`.
extract() {
    awk '/^```/ { kind = substr($0, 4); first = 1; file = kind == "console" ? "shown" : ""; next }
        first && kind == "c" && /^\/\* [a-z_]+\.[ch] \*\/$/ { file = $2 }
        { first = 0 }
        file { print >file }' "$TEST_SOURCE_DIR/$1"
}

# replay TRANSCRIPT: runs its commands, and compares the result with it.
replay() {
    local line
    # The launcher may hear of a death only after the survivors have ended.
    local -r steady='s/\(pid [0-9]+\)/(pid N)/; s/; the other ranks go on$//'
    check grep -q '^\$ .*commparams_run' "$1"
    while IFS= read -r line; do
        printf '%s\n' "$line"
        bash -c "${line#$ }" 2>&1 </dev/null || echo "exit status $?"
    done < <(grep '^\$ ' "$1") >happened
    check diff -u <(sed -E "$steady" "$1") <(sed -E "$steady" happened)
}

page_does_what_it_shows() {
    local program
    extract "$1"
    for program in *.c; do
        check grep -qF "\$ cc $program " shown
    done
    replay shown
    grep -v '^\$ cc ' shown >built
    COMMPARAMS_COMPONENTS=vmi_compat replay built
}

tap_case page_does_what_it_shows README.md
tap_case page_does_what_it_shows docs/tutorial.md
tap_done

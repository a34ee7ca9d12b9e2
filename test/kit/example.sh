#!/bin/bash
# The example component builds against the installed headers alone, and passes the installed conformance suite.
# test-timeout: 600
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

declare -r example=$TEST_PREFIX/share/doc/commparams/examples/component.c

example_is_short() {
    check test "$(wc -l <"$example")" -le 250
}

# example_passes PART_OF_THE_NAMES_OF_CASES...
example_passes() {
    local -a command
    local part
    export PKG_CONFIG_PATH=$TEST_LIBDIR/pkgconfig PKG_CONFIG_SYSROOT_DIR=$TEST_BUILD_DIR/stage
    read -ra command <<<"$TEST_CC -std=gnu23 -Wall -Wextra -Werror -shared -fPIC -D_GNU_SOURCE $(pkg-config --cflags commparams)"
    check "${command[@]}" "$example" -o commparams_minimal.so
    bash "$TEST_SOURCE_DIR/test/kit/install.sh" "$TEST_SOURCE_DIR" kit "$TEST_PREFIX/bin" "$TEST_LIBDIR" "$TEST_LIBEXECDIR"
    # The programs as they are already built. test/package/package.sh has them linked and installed for real.
    find "$TEST_BUILD_DIR/test/conformance" -maxdepth 1 -type f -perm -u+x -exec ln -st kit/test/conformance {} +
    for part; do
        run env --ignore-environment PATH=/usr/bin:/bin TEST_CASE="$part" kit/run minimal .
        check_contains "$stdout" 'ok 1 '
        check_status 0
    done
}

tap_case example_is_short
if [[ -n ${TEST_THOROUGH:-} ]]; then
    tap_case example_passes ''
else
    tap_case example_passes sizes backlog stencil 'survives minimal sleeping' 'survives minimal before_any_contact'
fi
tap_done

#!/bin/bash
# The installed library, as another project's build sees it.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

# Names that begin with two underscores are the sanitizers'.
exported_by() {
    nm --dynamic --defined-only "$1" | awk '$2 != "A" && $3 !~ /^__/ { sub(/@.*/, "", $3); print $3 }' | sort
}

exports_are_exactly_what_the_headers_declare() {
    find "$TEST_SOURCE_DIR/framework/include" -name '*.h' -exec cat {} + |
        sed -nE 's/^CP_API [^(]*\b(cp_[a-z0-9_]+)\(.*/\1/p' | sort -u >declared
    exported_by "$TEST_LIBDIR/libcommparams.so" >exported
    check test -s declared
    check diff declared exported
}

pkg_config_is_enough_to_build_a_program() {
    local -a command
    cat >program.c <<'END'
#include <commparams.h>
#include <stdio.h>
int main(void)
{
    return puts(cp_status_text(CP_ERR_TIMEOUT)) < 0;
}
END
    export PKG_CONFIG_PATH=$TEST_LIBDIR/pkgconfig PKG_CONFIG_SYSROOT_DIR=$TEST_BUILD_DIR/stage
    read -ra command <<<"$TEST_CC program.c -o program $(pkg-config --cflags --libs commparams)"
    check "${command[@]}"
    check_matches "$(./program)" '[Tt]ime'
    check_equal "commparams_run $(pkg-config --modversion commparams)" "$(commparams_run --version)"
}

tap_case exports_are_exactly_what_the_headers_declare
tap_case pkg_config_is_enough_to_build_a_program
tap_done

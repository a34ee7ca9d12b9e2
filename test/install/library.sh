#!/bin/bash
# The installed library, as another project's build sees it.
. "$TEST_SOURCE_DIR/test/install/common.sh"

declare -r library=$TEST_LIBDIR/libcommparams.so

exports_are_exactly_what_the_headers_declare() {
    find "$TEST_SOURCE_DIR/framework/include" -name '*.h' -exec cat {} + |
        sed -nE 's/^CP_API [^(]*\b(cp_[a-z0-9_]+)\(.*/\1/p' | sort -u >declared
    exported_calls >exported
    check test -s declared
    comm -23 declared exported >missing
    check_none missing 'declared with CP_API, but not defined, or hidden by commparams.map'
    comm -13 declared exported >extra
    check_none extra 'exported, but in no public header'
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

library_has_its_soname_and_every_symbol_a_version() {
    local release
    check_contains "$(readelf --dynamic "$library")" 'soname: [libcommparams.so.0]'
    exported_by "$library" >exported
    sed -E '/^cp_[a-z0-9_]+@@COMMPARAMS_[0-9.]+$/d' exported >unversioned
    check_none unversioned 'commparams.map gives no version to'
    [[ $(sed -n 's/@@COMMPARAMS_0\.1$//p' exported | sort | cksum) == '1739574612 2650' ]] ||
        fail 'the calls with the version COMMPARAMS_0.1 are no longer those of that release'
    release=$(commparams_run --version | grep -oP ' \K\d+\.\d+')
    [[ $(grep -oP '^COMMPARAMS_\S+' "$TEST_SOURCE_DIR/commparams.map" | tail -n 1) == "COMMPARAMS_$release" ]] ||
        fail "commparams.map must end with the version COMMPARAMS_$release, which gathers the new calls"
}

# The first release had the same soname and no versions. Its stand-in here serves only to link.
program_linked_without_versions_still_runs() {
    local -a compiler
    read -ra compiler <<<"$TEST_CC"
    exported_calls | sed 's/.*/void &(void) {}/' >unversioned.c
    "${compiler[@]}" -shared -fPIC -Wl,-soname,libcommparams.so.0 unversioned.c -o libcommparams.so
    "${compiler[@]}" -I"$TEST_PREFIX/include" "$TEST_SOURCE_DIR/examples/hello.c" -L. -lcommparams -o hello
    check_lacks "$(readelf --version-info hello)" COMMPARAMS
    run commparams_run -n 2 ./hello
    check_status 0
    check_contains "$stdout" 'rank 0 got "hello" from rank 1'
    check_equal "$stderr" ''
}

tap_case library_has_its_soname_and_every_symbol_a_version
tap_case program_linked_without_versions_still_runs
tap_case exports_are_exactly_what_the_headers_declare
tap_case pkg_config_is_enough_to_build_a_program
tap_done

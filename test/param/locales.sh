#!/bin/bash
# Runs the tests of values and files in a locale that has a decimal comma, and in which I is not the capital of i.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

mkdir "$TMPDIR/locales"
localedef -i tr_TR -f ISO-8859-9 "$TMPDIR/locales/tr_TR" || skip 'localedef cannot make tr_TR (Debian: locales)'

passes_in_turkish() {
    local -ra turkish=(env -u TEST_CASE LOCPATH="$TMPDIR/locales" LC_ALL=tr_TR TMPDIR="$PWD")
    check_equal "$("${turkish[@]}" locale decimal_point)" ,
    check "${turkish[@]}" "$TEST_BUILD_DIR/test/param/$1"
}

tap_case passes_in_turkish values
tap_case passes_in_turkish files
tap_done

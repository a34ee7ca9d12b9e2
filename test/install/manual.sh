#!/bin/bash
# The installed man pages render cleanly, and leave nothing out.
. "$TEST_SOURCE_DIR/test/install/common.sh"

[[ $TEST_CC != *-fsanitize* ]] || skip 'a sanitizer adds nothing to this'
require groff mandoc
declare -r manual=$TEST_PREFIX/share/man

# render PAGE: as plain text, with each paragraph on one line.
render() {
    env -C "$manual" groff -man -Tascii -P-cbou -rLL=3000n "$1"
}

# The letters and digits of a text, so that markup and line breaks make no difference.
letters() {
    tr -cd '[:alnum:]'
}

# check_covers PAGE: each line of the input is in the page.
check_covers() {
    local text line
    local -i count=0
    text=$(render "$1" | letters)
    while read -r line; do
        [[ $text == *"$line"* ]] || fail "$1 lacks: $line"
        count+=1
    done < <(tr -cd '[:alnum:]\n' | grep .)
    check test "$count" -gt 5
}

pages_render_without_warnings() {
    local page
    local -a pages=("$manual"/man?/commparams*)
    check mandoc -T lint -W warning "${pages[@]}"
    for page in "${pages[@]}"; do
        check_equal "$(groff -man -Tutf8 -ww -z "$page" 2>&1)" ''
    done
}

every_exported_call_leads_to_its_declaration() {
    local call page
    local -A text_of=()
    comm -23 <(exported_calls) <(find "$manual/man3" -name 'cp_*.3' -printf '%f\n' | sed 's/\.3$//' | sort) >missing
    check_none missing 'man/api.awk has found no line with CP_API and the name of'
    for call in $(exported_calls); do
        read -r _ page <"$manual/man3/$call.3"
        [[ -n ${text_of[$page]:-} ]] || text_of[$page]=$(render "man3/$call.3")
        [[ ${text_of[$page]} == *[\ *]$call\(* ]] || fail "$page does not declare $call"
    done
}

every_line_of_every_header_is_in_its_page() {
    local header name
    for header in "$TEST_PREFIX"/include/commparams{.h,/*.h}; do
        name=${header#"$TEST_PREFIX/include/"}
        name=${name%.h}
        sed -E '1s/commparams: .//; /^#(if|else|endif|include|define (COMMPARAMS_|CP_API))|^extern "C"/d; s/^CP_API//' "$header" |
            check_covers "man3/${name/\//-}.3"
    done
}

# page_has_all_of_the_help_and_every_option TOOL SOURCE_FOLDER
page_has_all_of_the_help_and_every_option() {
    local option text
    "$1" --help | sed -E 's/^[Uu]sage:|^Exit status:|^[A-Z][a-z ]*:?$//' | check_covers "man1/$1.1"
    text=$(render "man1/$1.1")
    grep -ohP '\{"\K[a-z-]{3,}(?=", (no|required|optional)_argument)' "$TEST_SOURCE_DIR/$2"/*.c >options
    while read -r option; do
        [[ $text == *--"$option"[^a-z-]* ]] || fail "the page lacks --$option"
    done <options
}

file_page_has_the_syntax_and_every_parameter() {
    require jq
    commparams_info --all --json | jq -r '.parameters[] | .name + .help' | check_covers man5/commparams.conf.5
    render man5/commparams.conf.5 >page
    check grep -qF '[host gpu* login[0-9]]' page
    check grep -qF '\xHH' page
}

tap_case pages_render_without_warnings
tap_case every_exported_call_leads_to_its_declaration
tap_case every_line_of_every_header_is_in_its_page
tap_case page_has_all_of_the_help_and_every_option commparams_run utils/run
tap_case page_has_all_of_the_help_and_every_option commparams_info utils/info
tap_case page_has_all_of_the_help_and_every_option commparams_bench utils/bench
tap_case file_page_has_the_syntax_and_every_parameter
tap_done

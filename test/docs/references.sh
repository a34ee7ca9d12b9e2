#!/bin/bash
# Whatever the manual refers to exists: pages, headings, names, parameters and messages.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"

[[ $TEST_CC != *-fsanitize* ]] || skip 'it runs none of our code'

declare -r top=$TEST_SOURCE_DIR
mapfile -t pages < <(cd "$top" && printf '%s\n' README.md docs/*.md)

# mentions PERL_EXPRESSION: "PAGE TEXT" for each match in the manual.
mentions() {
    env -C "$top" grep -oP -- "$1" "${pages[@]}" | sed 's/:/ /' | sort -u
}

# in_sources FOLDERS COMMAND...: runs the command on their C files.
in_sources() {
    local -a folders
    read -ra folders <<<"$1"
    env -C "$top" find "${folders[@]}" -name '*.[ch]' -exec "${@:2}" {} +
}

# check_known FILE: each mention on standard input is a line of the file. One that ends in _ is the start of a line.
check_known() {
    awk 'NR == FNR { known[$0]; next }
        { checked++ }
        $2 in known { next }
        $2 ~ /_$/ { for (name in known) if (index(name, $2) == 1) next }
        { print }
        END { if (!checked) print "nothing was found to check" }' "$1" - >unknown
    [[ ! -s unknown ]] || fail "not among the $1:"$'\n'"$(<unknown)"
}

anchors_of() {
    awk '/^```/ { code = !code }
        !code && sub(/^#+ /, "") { gsub(/[^-_ A-Za-z0-9]/, ""); gsub(/ /, "-"); print tolower($0) }' "$1"
}

links_resolve() {
    local page link file
    mentions '\]\(\K(?!https?:)[^) ]+(?=\))' >links
    while read -r page link; do
        file=$top/$page
        [[ $link == '#'* ]] || file=${file%/*}/${link%%#*}
        [[ -e $file ]] && { [[ $link != *'#'* ]] || grep -qxF -- "${link#*#}" <(anchors_of "$file"); } ||
            echo "$page $link"
    done <links >broken
    [[ ! -s broken ]] || fail "these links lead nowhere:"$'\n'"$(<broken)"
}

the_readme_lists_every_page() {
    grep '^|' "$top/README.md" | grep -oP '\(\Kdocs/[^)#]+' >listed_pages
    printf 'README.md %s\n' "${pages[@]:1}" | check_known listed_pages
}

api_names_are_in_the_headers() {
    in_sources framework/include grep -ohP '\b(cp|CP)_\w+' >public_names
    in_sources 'framework utils' grep -ohP '"\Kcp_\w+(?=")' >>public_names # Threads and processes.
    mentions '\b(cp|CP)_\w+' | check_known public_names
}

# The reference has the parameters of components that were not built too, and another test keeps it current.
settings_name_parameters() {
    grep -oP '^\| `\K\w+|Also called \K\w+' "$top/docs/parameters.md" >parameters
    printf '%s\n' files command_line root name >>parameters
    mentions '(--param |--commparams )\K\w+(?==)|`\K[a-z]+_\w+(?==)|\bCOMMPARAMS_\K\w+' |
        awk '{ print $1, tolower($2) }' | check_known parameters
}

# This finds a parameter or field that has been renamed. Counters, benchmark rows and other libraries' calls are defined
# by the first cell of a table, and any other foreign word is listed here.
quoted_words_are_defined() {
    local -r word='[a-z][a-z0-9]*_[a-z0-9_]+'
    {
        in_sources 'framework components utils examples' grep -ohP "\b$word"
        awk -F'|' '!/^\|/ { heading = "" } /^\|/ && !heading { heading = $2 }
            heading && (FILENAME ~ /parameters/ || heading !~ /^ (parameter|name) $/) { print $2 }' "$top"/docs/*.md |
            grep -oP "\b$word"
        printf '%s\n' ofi_provder strategy_medium_prep ucx_perftest ucp_tag_msg_recv_nbx ucp_worker_fence
    } >defined_words
    mentions "\`\K$word(?=\*?\`)" | check_known defined_words
}

# The first cell of each row in a table of messages has their texts, with ... for a conversion.
quoted_messages_are_in_the_sources() {
    local message
    local -r drop_comments='s:/\*([^*]|\*+[^*/])*\*+/::g'
    local -r join_literals='s/" *PRI([diux])[0-9]+/\1"/g; s/"\s*"//g; s/\\"/"/g'
    local -r blank_conversions='s/%[.*0-9]*(z|j|l+)?[dgmsux]/.../g'
    in_sources 'framework components utils' sed -zE "$drop_comments; $join_literals; $blank_conversions" >texts
    awk -F'|' '/^\| message / { inside = 1 } !/^\|/ { inside = 0 }
        inside { for (i = split($2, parts, "`") - 1; i > 0; i -= 2) print parts[i] }' \
        "$top/docs/troubleshooting.md" >messages
    check test "$(wc -l <messages)" -gt 50
    while IFS= read -r message; do
        grep -qaF -- "$message" texts || echo "$message"
    done <messages >gone
    [[ ! -s gone ]] || fail "docs/troubleshooting.md quotes messages that no source has:"$'\n'"$(<gone)"
}

tap_case links_resolve
tap_case the_readme_lists_every_page
tap_case api_names_are_in_the_headers
tap_case settings_name_parameters
tap_case quoted_words_are_defined
tap_case quoted_messages_are_in_the_sources
tap_done

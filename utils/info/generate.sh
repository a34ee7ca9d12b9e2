#!/bin/bash
# Writes the files that are made from the parameter tables, using the commparams_info in PATH.
# A component that was not built keeps the section that it has.
#
# usage: generate.sh SOURCE_FOLDER OUTPUT_FOLDER
set -eu -o pipefail
export LC_ALL=C

declare -r source_folder=$1 output_folder=$2
declare tables
tables=$(commparams_info --json --param components=)

# generate FILE KIND HEADING_START HEADING_END: KIND names two functions of generate.jq.
generate() {
    local -r old=$source_folder/$1 new=$output_folder/$1
    local text
    text=$(jq -r -L "$source_folder/utils/info" --rawfile old "$old" --arg before "$3" --arg after "$4" \
        "include \"generate\"; document($2_preface; $2_section; \$old; \$before; \$after)" <<<"$tables")
    mkdir -p "${new%/*}"
    [[ -f $new && $(<"$new") == "$text" ]] || printf '%s\n' "$text" >"$new"
}

generate docs/parameters.md reference '## ' ''
generate docs/commparams.conf sample '# ==== ' ' ===='
generate framework/param/shipped_names.inc names '/* == ' ' == */'

# shellcheck shell=bash
# Each parameter's smallest and largest legal value, and the programs that must pass with them.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

# Prints NAME OWNER SMALLEST LARGEST for each parameter. Left out are texts, which have no ends; those that choose a
# component or the launcher, and so would undo the job; and timeouts, which a busy machine exceeds at their smallest.
list_bounds() {
    commparams_info --all --json | jq -r '
        .parameters[]
        | select(.type != "string" and .type != "paths")
        | select(.name | test("^bootstrap$|_enable$|_priority$|_timeout$") | not)
        | [.name, .owner] + (if .type == "boolean" then ["false", "true"]
                             elif .type == "enum" then [.choices[0], .choices[-1]]
                             elif .type == "flags" then ["none", "all"]
                             else [.min // "0", .max // "inf"] end)
        | join(" ")'
}

# main_programs_pass NAME ROUTES [VARIABLE=VALUE...]
main_programs_pass() {
    local program
    define "$@"
    tap_case passes "$1" sizes 2
    for program in order tags flood reductions; do
        tap_case passes "$1" $program 3
    done
    # Those on a shared device, since a device with the largest ring is slow to open.
    tap_case passes_in_part "$1" threads 3 endpoint
    # Its other cases show which strategies the default values choose.
    tap_case passes_in_part "$1" composing 3 random_mix
}

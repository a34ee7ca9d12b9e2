#!/bin/bash
# The suite's main programs, and more, with one parameter at a time at each of its ends. `./dev soak` runs this.
# usage: soak.sh [PARAMETER...]
. "$TEST_SOURCE_DIR/test/conformance/bounds.sh"

unset "${!UCX_@}" "${!FI_@}"

# soak NAME OWNER VALUE: on the component that owns the parameter, and one of the core's on shm and mocknet.
soak() {
    local -r setting=COMMPARAMS_${1^^}=$3
    local component program
    # The ordinary suite has run with that value.
    [[ $(commparams_info --param "$1=$3" --get "$1") != "$(commparams_info --get "$1")" ]] || return 0
    for component in ${2/#core/shm mocknet}; do
        main_programs_pass "$component:$1=$3" "$component" "COMMPARAMS_COMPONENTS=$component" "$with_mocknet" \
            COMMPARAMS_UCX_TLS_HOST=tcp COMMPARAMS_UCX_HOST_NICS=lo COMMPARAMS_OFI_PROVIDER=tcp "$setting"
        for program in threads replies completions late closing collectives; do
            tap_case passes "$component:$1=$3" $program 3
        done
    done
}

bounds=$(list_bounds)
for name; do
    grep -q "^$name " <<<"$bounds" || {
        echo "Bail out! $name is no parameter with a smallest and a largest value to try"
        exit 2
    }
done
while read -r -u 3 name owner least most; do
    (($# == 0)) || [[ " $* " == *" $name "* ]] || continue
    soak "$name" "$owner" "$least"
    soak "$name" "$owner" "$most"
done 3<<<"$bounds"
tap_done

#!/bin/bash
# The suite's main programs with all parameters at their smallest together, and at their largest together.
. "$TEST_SOURCE_DIR/test/conformance/bounds.sh"

[[ $TEST_CC != *-fsanitize* ]] || skip "too slow under a sanitizer"

declare -a smallest=() largest=()
while read -r name _ least most; do
    smallest+=("COMMPARAMS_${name^^}=$least")
    largest+=("COMMPARAMS_${name^^}=$most")
done < <(list_bounds)

tap_case check_contains "${smallest[*]} ${largest[*]}" COMMPARAMS_EAGER_MAX=64K
for component in shm mocknet; do
    main_programs_pass ${component}_smallest $component COMMPARAMS_COMPONENTS=$component "$with_mocknet" "${smallest[@]}"
    main_programs_pass ${component}_largest $component COMMPARAMS_COMPONENTS=$component "$with_mocknet" "${largest[@]}"
done
tap_done

#!/bin/bash
# Each installed header compiles alone, in both languages, and the size of every structure in it is under test.
. "$TEST_SOURCE_DIR/test/install/common.sh"

[[ $TEST_CC != *-fsanitize* ]] || skip 'a sanitizer adds nothing to this'
declare -r include=$TEST_PREFIX/include

every_public_header_is_installed() {
    comm -23 <(find "$TEST_SOURCE_DIR/framework/include" -name '*.h' -printf '%P\n' | sort) \
        <(find "$include" -type f -printf '%P\n' | sort) >missing
    check_none missing 'Makefile.am does not install'
}

# headers_compile_alone COMPILER STANDARD
headers_compile_alone() {
    local header language=c
    local -a flags=(-Wall -Wextra -pedantic -Wshadow -Wconversion -Wsign-conversion -Wcast-qual -Wundef -Wredundant-decls)
    require "$1"
    [[ $2 != c++* ]] || language=c++
    case $1 in
    gcc) flags+=(-Wstrict-prototypes -Wc++-compat) ;;
    g++) flags+=(-Wold-style-cast -Wzero-as-null-pointer-constant -Weffc++) ;;
    clang*) flags=(-Weverything -Wno-padded -Wno-pre-c23-compat -Wno-c++98-compat-pedantic) ;;
    esac
    while read -r header; do
        printf '#include <%s>\n' "$header" "$header" >"${header//\//_}.source"
    done < <(find "$include" -type f -printf '%P\n')
    check "$1" -x "$language" "-std=$2" "${flags[@]}" -Werror -fsyntax-only -I"$include" ./*.source
}

every_structure_has_a_rule_for_growing() {
    local name
    local -a names
    mapfile -t names < <(find "$include" -type f -exec cat {} + |
        sed -nE 's/^(typedef )?struct (cp_[a-z_]+) \{.*/\2/p')
    check test ${#names[@]} -gt 20
    for name in "${names[@]}"; do
        grep -qE "^(GROWS|FIXED|LENT)\($name," "$TEST_SOURCE_DIR/test/install/structures.c" || echo "$name"
    done >missing
    check_none missing 'test/install/structures.c does not pin the layout of'
}

tap_case every_public_header_is_installed
for standard in c99 c23; do
    tap_case headers_compile_alone gcc $standard
    tap_case headers_compile_alone clang-22 $standard
done
for standard in c++17 c++23; do
    tap_case headers_compile_alone g++ $standard
    tap_case headers_compile_alone clang++-22 $standard
done
tap_case every_structure_has_a_rule_for_growing
tap_done

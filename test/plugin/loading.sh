#!/bin/bash
# Finding, loading, refusing and probing plugins.
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/plugin/mocks.sh"

use_usual_mocks
mocks=$COMMPARAMS_COMPONENT_PATH

inspect() {
    run "$TEST_BUILD_DIR/test/plugin/inspector" "$@"
    check_status 0
}

break_with_wrong_abi() { build_mock . broken -DABI=99; }
break_with_empty_file() { : >commparams_broken.so; }
break_with_pipe() { mkfifo commparams_broken.so; }
break_with_dangling_link() { ln -s nowhere commparams_broken.so; }
break_with_missing_function() { build_mock . broken -DCALLS=no_such_function; }
break_with_missing_descriptor() { compile ./commparams_broken.so -x c /dev/null; }
break_with_missing_entry() { build_mock . broken -DSEND=NULL; }
break_with_another_name() { cp "$mocks/commparams_slow.so" commparams_broken.so; }
break_with_bad_score() { build_mock . broken -DMAX_SCORE=101; }
break_with_bad_parameter() { build_mock . broken -DDEFAULT_FORMAT='"many"'; }
break_with_missing_dependency() {
    compile ./libgone.so -x c /dev/null
    build_mock . broken -L. -Wl,--no-as-needed -lgone
    rm libgone.so
}

# broken_plugin_is_skipped_unless_named WAY MESSAGE
broken_plugin_is_skipped_unless_named() {
    "break_with_$1"
    COMMPARAMS_COMPONENT_PATH=$PWD:$mocks
    inspect
    check_lacks "$stdout" refused
    check_contains "$(grep '^broken is broken' <<<"$stdout")" "$2"

    report 2
    check_contains "$stdout" '0>1 uses'
    check_count "$stderr" 'warning: skipping the component broken' 1
    check_contains "$stderr" "$2"

    report 2 1:components=broken,near
    check_count "$(grep 'fails in init' <<<"$stdout")" "$2" 2

    report 2 'all:components=^broken'
    check_equal "$stderr" ''
}

plugin_of_the_first_abi_is_used() {
    build_mock . early -DABI=1
    COMMPARAMS_COMPONENT_PATH=$PWD
    report 2 all:components=early
    check_contains "$stdout" '0>1 uses early'
}

lists_include_and_exclude() {
    COMMPARAMS_COMPONENTS=near,slow inspect
    check_contains "$stdout" "near is available, $mocks/commparams_near.so [A mock.]"
    check_contains "$stdout" 'fast is excluded'
    check_contains "$stdout" 'slow is available'
    COMMPARAMS_COMPONENTS='^near, slow,absent' inspect
    check_lacks "$stdout" refused
    check_contains "$stdout" 'near is excluded'
    check_contains "$stdout" 'fast is available'
    check_contains "$stdout" 'slow is excluded'
    COMMPARAMS_SLOW_ENABLE=no inspect slow
    check_contains "$stdout" 'slow is disabled'
    check_contains "$stdout" 'slow fails: the component slow is not available'
}

excluded_plugin_is_not_loaded() {
    build_mock . noisy -DBACKEND
    COMMPARAMS_COMPONENT_PATH=$PWD inspect
    check_contains "$stderr" 'noisy loads'
    COMMPARAMS_COMPONENT_PATH=$PWD COMMPARAMS_COMPONENTS=^noisy inspect
    check_equal "$stderr" ''
}

every_mistake_in_the_list_is_named() {
    COMMPARAMS_COMPONENTS='naer,^fast,../slow,self' inspect
    check_contains "$stdout" 'refused: environment variable COMMPARAMS_COMPONENTS: components asks for naer'
    check_count "$stdout" 'error: ' 3
    check_contains "$stdout" "no commparams_naer.so in $mocks:"
    check_contains "$stdout" 'naer is missing'
    check_contains "$stdout" '^ negates the whole list'
    check_contains "$stdout" '"../slow" in components is no component'
}

first_folder_wins_and_the_working_one_is_not_searched() {
    build_mock first slow -DMAX_SCORE=7
    build_mock . stray
    : >first/commparams_Odd.so
    : >first/commparams_other.la
    COMMPARAMS_COMPONENT_PATH=:first::nowhere:$mocks: inspect slow
    check_contains "$stdout" "slow is available, $PWD/first/commparams_slow.so"
    check_contains "$stdout" 'slow scores 7 '
    check_contains "$stdout" 'warning: cannot search nowhere'
    check_contains "$stdout" 'first/commparams_Odd.so: a component'
    check_lacks "$stdout" stray
    check_lacks "$stdout" other
}

moved_library_finds_its_plugins() {
    mkdir -p moved/commparams
    cp -P "$TEST_LIBDIR"/libcommparams.so* moved
    cp "$mocks/commparams_slow.so" moved/commparams
    unset COMMPARAMS_COMPONENT_PATH
    LD_PRELOAD=$PWD/moved/libcommparams.so ASAN_OPTIONS=verify_asan_link_order=0 \
        "$TEST_BUILD_DIR/test/plugin/inspector" >listing
    check_contains "$(<listing)" "slow is available, $PWD/moved/commparams/commparams_slow.so"
}

describing_loads_no_backend() {
    inspect
    check_equal "$stderr" ''
}

# The inspector compares signals, stack, affinity, environment and the descriptors that survive exec.
backend_leaves_the_process_as_it_was() {
    MOCK_CHANGED=mine MOCK_REMOVED=mine inspect fast fast
    check_count "$stdout" 'fast scores 80 on net over nothing' 2
    check_count "$stderr" 'fast loads with MOCK_QUIET=yes' 1
    check_count "$stderr" 'fast opens with MOCK_QUIET=yes' 2
    MOCK_QUIET=no COMMPARAMS_FAST_RESULT=4 inspect fast
    check_contains "$stderr" 'fast loads with MOCK_QUIET=no'
    check_contains "$stdout" 'fast fails: told to fail'
}

broken_backend_is_explained() {
    build_mock_with_backend . lame -DSEND=NULL
    build_mock . lonely -DTHIN
    COMMPARAMS_COMPONENT_PATH=$PWD inspect lame lonely
    check_contains "$stdout" "lame fails: $PWD/backends/commparams_lame.so: the required entry \`send\` is missing"
    check_contains "$stdout" "lonely fails: $PWD/backends/commparams_lonely.so: No such file"
}

probe_uses_and_corrects_parameters() {
    COMMPARAMS_SLOW_ADDRESS_SIZE=8K COMMPARAMS_NEAR_SCORE=101 inspect slow near
    check_contains "$stdout" 'slow needs 81920 bytes among 10'
    check_contains "$stdout" 'address of 4096'
    check_contains "$stdout" 'near fails: it reports the score 101'
}

priority_moves_the_score() {
    export COMMPARAMS_SLOW_SCORE=30
    COMMPARAMS_SLOW_PRIORITY=140 inspect slow
    check_contains "$stdout" 'slow scores 130 '
    COMMPARAMS_SLOW_PRIORITY=20 inspect slow
    check_contains "$stdout" 'slow scores 15 '
}

# object TYPE INDEX PROCESSORS NODES
object() {
    echo "<object type='$1' os_index='$2' cpuset='$3' complete_cpuset='$3' nodeset='$4' complete_nodeset='$4'" | tr \' \"
}

# die INDEX PROCESSOR MASK INTERFACE
die() {
    echo "$(object Die "$1" "$3" 0x1)>$(object PU "$2" "$3" 0x1)/>"
    echo "<object type=\"OSDev\" name=\"$4\" osdev_type=\"2\"/></object>"
}

# The rank is on processor 0. Package 0 has dies with eth0 (its own) and eth1, and package 1 has eth2.
distance_to_the_interface_lowers_the_score() {
    taskset -c 0 true || skip 'processor 0 is not available'
    cat >machine.xml <<END
<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
$(object Machine 0 0x7 0x1)>
$(object NUMANode 0 0x7 0x1)/>
$(object Package 0 0x3 0x1)>$(die 0 0 0x1 eth0)$(die 1 1 0x2 eth1)</object>
$(object Package 1 0x4 0x1)>$(die 2 2 0x4 eth2)</object>
</object>
</topology>
END
    export HWLOC_XMLFILE=$PWD/machine.xml
    local expected
    for expected in eth0=40 eth1=35 eth2=30 eth2:1=30 eth=40 lo=40; do
        COMMPARAMS_SLOW_NIC=${expected%=*} run taskset -c 0 "$TEST_BUILD_DIR/test/plugin/inspector" slow
        check_contains "$stdout" "slow scores ${expected#*=} "
    done
    run env -u HWLOC_XMLFILE commparams_run -n 2 env "HWLOC_XMLFILE=$HWLOC_XMLFILE" taskset -c 0 \
        "$TEST_BUILD_DIR/test/select/reporter" all:components=fast,slow all:fast_score=35 1:fast_nic=eth1 0:slow_nic=eth2 \
        0:fast_priority=81 1:fast_priority=81
    check_contains "$stdout" '1>0 uses fast, score 31'
}

topology_is_loaded_only_for_an_interface() {
    export HWLOC_COMPONENTS_VERBOSE=1
    inspect slow near
    check_equal "$stderr" ''
    COMMPARAMS_SLOW_NIC=lo inspect slow
    check_contains "$stderr" 'discovery component'
}

tap_case plugin_of_the_first_abi_is_used
tap_case broken_plugin_is_skipped_unless_named wrong_abi 'plugin ABI 99'
tap_case broken_plugin_is_skipped_unless_named empty_file 'file too short'
tap_case broken_plugin_is_skipped_unless_named pipe 'not a regular file'
tap_case broken_plugin_is_skipped_unless_named dangling_link 'No such file'
tap_case broken_plugin_is_skipped_unless_named missing_dependency 'libgone.so: cannot open shared object file'
tap_case broken_plugin_is_skipped_unless_named missing_function 'undefined symbol: no_such_function'
tap_case broken_plugin_is_skipped_unless_named missing_descriptor 'does not export cp_component_descriptor'
tap_case broken_plugin_is_skipped_unless_named missing_entry "entry \`send\` is missing"
tap_case broken_plugin_is_skipped_unless_named another_name 'calls itself "slow"'
tap_case broken_plugin_is_skipped_unless_named bad_score 'max_score is 101'
tap_case broken_plugin_is_skipped_unless_named bad_parameter broken_format
tap_case lists_include_and_exclude
tap_case excluded_plugin_is_not_loaded
tap_case every_mistake_in_the_list_is_named
tap_case first_folder_wins_and_the_working_one_is_not_searched
tap_case moved_library_finds_its_plugins
tap_case describing_loads_no_backend
tap_case backend_leaves_the_process_as_it_was
tap_case broken_backend_is_explained
tap_case probe_uses_and_corrects_parameters
tap_case priority_moves_the_score
tap_case distance_to_the_interface_lowers_the_score
tap_case topology_is_loaded_only_for_an_interface
tap_done

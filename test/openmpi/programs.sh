#!/bin/bash
# Debian's own MPI programs, unchanged, on the BTL.
# test-timeout: 400
. "$TEST_SOURCE_DIR/test/harness/tap.sh"
. "$TEST_SOURCE_DIR/test/openmpi/common.sh"
isolate

# hpcc_succeeds COMPONENT ROWS COLUMNS
hpcc_succeeds() {
    command -v hpcc >/dev/null || skip 'hpcc is not installed'
    # hpcc reads the first word of each line: one problem of order 256 in blocks of 32, on one grid.
    printf '%s\n' title title HPL.out 8 1 256 1 32 0 1 "$2" "$3" 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
        PTRANS 0 1200 0 40 >hpccinf.txt
    over "$1" -n $(($2 * $3)) hpcc
    check_status 0
    check grep -qx Success=1 hpccoutf.txt
    check grep -qx "CommWorldProcs=$(($2 * $3))" hpccoutf.txt
    check_lacks "$(<hpccoutf.txt)" FAILED
}

# netpipe_finds_its_data_intact COMPONENT
netpipe_finds_its_data_intact() {
    command -v NPopenmpi >/dev/null || skip 'netpipe-openmpi is not installed'
    over "$1" -n 2 NPopenmpi -i -n 5 -u $((4 << 20))
    check_status 0
    check_lacks "$stdout$stderr" failed
    check_matches "$stderr" ' 3145729 bytes +5 times --> +Integrity check passed'
}

for component in shm vmi_compat; do
    tap_case hpcc_succeeds $component 1 2
    tap_case hpcc_succeeds $component 2 2
    tap_case netpipe_finds_its_data_intact $component
done
tap_done

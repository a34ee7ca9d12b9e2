#!/bin/bash
# Runs the installed conformance suite on one component, and reports in the Test Anything Protocol.
set -u
if (($# < 1 || $# > 2)) || [[ $1 == -* ]]; then
    echo "usage: $0 COMPONENT [FOLDER_OF_ITS_MODULE]" >&2
    exit 2
fi

TEST_SOURCE_DIR=$(dirname "$(realpath "$0")")
{ read -r bindir && read -r libdir && read -r TEST_LIBEXECDIR; } <"$TEST_SOURCE_DIR/folders"
bindir=$TEST_SOURCE_DIR/$bindir libdir=$TEST_SOURCE_DIR/$libdir TEST_LIBEXECDIR=$TEST_SOURCE_DIR/$TEST_LIBEXECDIR
export TEST_SOURCE_DIR TEST_LIBEXECDIR TEST_BUILD_DIR=$TEST_SOURCE_DIR TEST_CC=${TEST_CC:-}
export PATH=$PATH:$bindir LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libdir
COMMPARAMS_COMPONENT_PATH=${COMMPARAMS_COMPONENT_PATH:-}
if (($# == 2)); then COMMPARAMS_COMPONENT_PATH=$(realpath -e "$2") || exit 2; fi
export COMMPARAMS_COMPONENT_PATH

. "$TEST_SOURCE_DIR/test/conformance/suite.sh"
conform "$1" "$1" "COMMPARAMS_COMPONENTS=$1"
tap_done

#!/bin/bash
# Copies the built conformance suite into a folder, where `run` starts it.
#
# usage: install.sh SOURCE_FOLDER BUILD_FOLDER DESTINATION BINDIR LIBDIR LIBEXECDIR
set -eu
declare -r source=$1 build=$2 destination=$3

install -D -m 644 -t "$destination/test/harness" "$source/test/harness/tap.sh"
install -D -m 644 -t "$destination/test/conformance" "$source/test/conformance/suite.sh"
find "$build/test/conformance" -maxdepth 1 -type f -perm -u+x ! -name '*.*' \
    -exec install -t "$destination/test/conformance" {} +
install "$source/test/kit/conform.sh" "$destination/run"
printf '%s\n' "${@:4:3}" >"$destination/folders"

#!/bin/bash
# Installs the scripts of the conformance suite into a folder, where `run` starts it. Its programs belong in
# test/conformance under that folder.
#
# usage: install.sh SOURCE_FOLDER DESTINATION BINDIR LIBDIR LIBEXECDIR
set -eu
declare -r source=$1 destination=$2

install -D -m 644 -t "$destination/test/harness" "$source/test/harness/tap.sh"
install -D -m 644 -t "$destination/test/conformance" "$source/test/conformance/suite.sh"
install "$source/test/kit/conform.sh" "$destination/run"
# Relative, so that the installation can be moved.
realpath -m --relative-to="$destination" "${@:3:3}" | install -m 644 /dev/stdin "$destination/folders"

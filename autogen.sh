#!/bin/sh
# Generates configure and Makefile.in in a fresh clone. A release tarball already has them.
set -eu
cd "$(dirname "$0")"
exec autoreconf --install

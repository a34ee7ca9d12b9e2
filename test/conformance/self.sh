#!/bin/bash
# A job of one rank, whose messages all go to itself, keeps the same rules.
. "$TEST_SOURCE_DIR/test/conformance/suite.sh"

define self self
for program in late replies completions flood closing collectives reductions threads waiting process one_sided; do
    tap_case passes self $program 1
done
tap_done

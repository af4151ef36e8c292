#!/usr/bin/env bash
# An outage ends when its cause does. Under steady load from callers that give up after a second,
# 95% of the calls succeed from 3 seconds after a fault's end, plus the breaker's cool-down.
#
# check-recovery.sh [PATTERN] runs the scenarios whose row matches, as in '20 KB.*stall'.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

build --bin watertight
ulimit -Sn "$(ulimit -Hn)"

# An origin that stops listening must get its port back, so the ports are not ephemeral ones.
ports=("$(free_port)" "$(free_port)" "$(free_port)" "$(free_port)" "$(free_port)")
WATERTIGHT_BIN=$bin/watertight TMPDIR=$tmp timeout 300 node scripts/recovery/main.js "${1:-}" "${ports[@]}" ||
  fail "not every scenario passed"

#!/usr/bin/env bash
# Chromium watches real sidecars' dashboards through each kind of trouble. It all runs in a network
# namespace of its own, where no DNS server answers. Needs root, or unprivileged user namespaces.
#
#   check-dashboard.sh [PATTERN]    only the scenarios whose names match PATTERN

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

need chromium
need curl
need redis-server
need_node_modules
build --bin watertight
make_certificates

CHROMIUM=$(command -v chromium) WATERTIGHT_BIN=$bin/watertight TMPDIR=$tmp \
  in_new_network sh -c 'ip link set lo up && exec node scripts/dashboard/main.js "$@"' sh "$@"

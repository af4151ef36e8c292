#!/usr/bin/env bash
# Chromium watches real sidecars' dashboards through each kind of trouble. It all runs in a network
# namespace of its own, where no DNS server answers. Needs root, or unprivileged user namespaces.
#
#   check-dashboard.sh [PATTERN]    only the scenarios whose names match PATTERN

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

need chromium
need curl
need ip iproute2
need redis-server
need unshare util-linux
need_node_modules
build --bin watertight
make_certificates

unshare=(unshare --net)
[ "$EUID" -eq 0 ] || unshare+=(--map-root-user)
CHROMIUM=$(command -v chromium) WATERTIGHT_BIN=$bin/watertight TMPDIR=$tmp \
  "${unshare[@]}" sh -c 'ip link set lo up && exec node scripts/dashboard/main.js "$@"' sh "$@"

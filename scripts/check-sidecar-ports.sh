#!/usr/bin/env bash
# With 200 ephemeral ports, Node's requests through the sidecar never run out of them, where the
# same requests without it do. Needs root, or unprivileged user namespaces.
# shellcheck source=scripts/sidecar/common.sh
source "$(dirname "$0")/sidecar/common.sh"

if [ "${1:-}" != --in-namespace ]; then
  in_new_network scripts/check-sidecar-ports.sh --in-namespace
  exit
fi

[ -z "$(ip -oneline link show up)" ] || fail "this is not a new network namespace"
ip link set lo up
echo 40000 40199 >/proc/sys/net/ipv4/ip_local_port_range
echo 0 >/proc/sys/net/ipv4/tcp_tw_reuse

# Runs churn.js against a new sidecar and a new origin, whose section has KEYS too.
churn() {
  local ending=$1 count=$2 keys=$3
  start_origins
  echo "$keys" >>"$tmp/watertight.toml"
  start_sidecar
  node scripts/sidecar/churn.js "$ending" "$count" >"$tmp/endings"
  say "$ending: $(cat "$tmp/endings")"
  expect "$ending: sockets that the origin accepted" "$(get "$control/counts" | jq .sockets)" -ge $((count / 10))
  expect "$ending: the sidecar's failed dials" "$(gauge "$reports" 'counters.failures.connect // 0')" -eq 0
  expect "$ending: ports towards the origin in TIME_WAIT" "$(time_wait "$reports")" -eq 0
  kill "$sidecar_pid"
  wait "$sidecar_pid"
}

time_wait() { ss -Htn state time-wait "dport = :${1##*:}" | wc -l; }
ended() { jq ".$1 // 0" "$tmp/endings"; }

churn timeout 20000 'read_timeout = "10ms"'
expect "timeout: requests that got their 504" "$(ended timeout)" -eq 20000
churn close 2000 ''
expect "close: requests that were answered" "$(ended ok)" -eq 2000
churn cancel 3000 ''
expect "cancel: requests that ended as their caller chose" "$(ended TimeoutError)" -eq 3000

node scripts/sidecar/churn.js cancel 2000 "$reports" >"$tmp/endings"
expect "without the sidecar: EADDRNOTAVAIL" "$(ended EADDRNOTAVAIL)" -gt 0

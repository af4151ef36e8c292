#!/usr/bin/env bash
# With 1,024 open files, 5,000 callers of a stalled origin cost a healthy origin's callers nothing.
# Reloads and a drain under load lose no request.
# shellcheck source=scripts/sidecar/common.sh
source "$(dirname "$0")/sidecar/common.sh"

need prlimit util-linux
ulimit -Sn "$(ulimit -Hn)"
start_origins

count() { jq ".$1" "$tmp/counts"; }

# No body, the largest that is kept whole, and one that is left with its caller.
for bytes in 0 16384 50000; do
  start_sidecar prlimit --nofile=1024:1024
  timeout 60 node scripts/sidecar/pile.js 5000 "$bytes" >"$tmp/counts"
  expect "$bytes bytes: healthy calls" "$(count healthy)" -ge 500
  expect "$bytes bytes: healthy calls that failed" "$(count healthyErrors)" -eq 0
  expect "$bytes bytes: callers shed with a whole 503" "$(count shed)" -ge 3976
  expect "$bytes bytes: callers cut off without one" "$(count cutOff)" -eq 0
  expect "$bytes bytes: peak memory, kB" "$(awk '/VmHWM/ { print $2 }' "/proc/$sidecar_pid/status")" -lt 64000
  kill -KILL "$sidecar_pid"
  wait "$sidecar_pid" 2>/dev/null || true
done

posts() { get "$control/counts" | jq .posts; }
has_passed() { [ "$(posts)" -gt "$1" ]; }
has_limit() { [ "$(gauge "$users" limits.connections)" -eq "$1" ]; }

start_sidecar
background node scripts/sidecar/load.js >"$tmp/counts"
load_pid=$!
for connections in 2 40 1 16 64 4 24 3 48 8; do
  wait_until "more load" has_passed $(($(posts) + 200))
  sed -i "/name = \"users\"/{n;s/.*/connections = $connections/}" "$tmp/watertight.toml"
  kill -HUP "$sidecar_pid"
  wait_until "a reload" has_limit "$connections"
done
kill -TERM "$sidecar_pid"
wait "$sidecar_pid" || fail "the sidecar did not drain: $(cat "$tmp/sidecar.log")"
wait "$load_pid"
expect "reloads and a drain: requests lost" "$(count lost)" -eq 0
expect "reloads and a drain: requests that the origin saw" "$(posts)" -eq "$(count answered)"
expect "reloads and a drain: distinct ones" "$(get "$control/counts" | jq .bodies)" -eq "$(posts)"

#!/usr/bin/env bash
# When every packet on a pooled connection vanishes, its request fails after TCP_USER_TIMEOUT (30 s)
# and not after read_timeout (300 s). Needs root, or unprivileged user namespaces.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

if [ "${1:-}" != --in-namespace ]; then
  need curl
  need python3
  build --bin watertight
  in_new_network scripts/check-packet-loss.sh --in-namespace
  exit
fi

[ -z "$(ip -oneline link show up)" ] || fail "this is not a new network namespace"
export no_proxy='*' NO_PROXY='*'

# While the origin's address has a local route, its packets arrive. Without that route they leave
# by a link on whose other end nothing listens.
ip -batch - <<'NETWORK'
link set lo up
link add name near type veth peer name far
link set near up
link set far up
address add 192.0.2.2/24 dev near
neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev near
route add local 192.0.2.1 dev lo src 192.0.2.2
NETWORK

printf '[origins."http://192.0.2.1:8080"]\nname = "api"\n' >"$tmp/watertight.toml"
background python3 -m http.server --protocol HTTP/1.1 --directory "$tmp" 8080 >/dev/null 2>&1
background "$bin/watertight" serve --config "$tmp/watertight.toml" >/dev/null 2>&1
wait_for_port 8080
wait_for_port 7480

call() { curl --silent --max-time 60 --output "$tmp/body" --write-out '%{http_code}' "$@" http://127.0.0.1:7480/api/ || true; }
connections() { ss -Htn state established dst 192.0.2.1:8080 | wc -l; }

expect "the status while packets arrive" "$(call)" -eq 200
expect "pooled connections" "$(connections)" -eq 1

ip route delete local 192.0.2.1 dev lo
began=$SECONDS
expect "the status once they vanish" "$(call --request POST)" -eq 502
expect "seconds until it came, at least" $((SECONDS - began)) -ge 29
expect "seconds until it came, at most" $((SECONDS - began)) -le 40
expect "pooled connections" "$(connections)" -eq 0

#!/usr/bin/env bash
# The reference experiment holds through the sidecar for curl, Python's requests and Node, and real
# clients reach an HTTPS origin by base URL and by CONNECT.
# shellcheck source=scripts/sidecar/common.sh
source "$(dirname "$0")/sidecar/common.sh"

need_python_packages
start_origins
start_sidecar

proxied() { no_proxy='' NO_PROXY='' http_proxy=$WATERTIGHT_URL HTTP_PROXY=$WATERTIGHT_URL "$@"; }

has_piled_up() { [ "$(gauge "$reports" running)/$(gauge "$reports" queued)" = 32/68 ]; }

# The client sends 100 requests to `reports`, which holds them. At a line on its input it calls
# `users` and prints the answer. In the end it prints how many of the 100 succeeded.
experiment() {
  local name=$1 line answers
  get "$control/reset" >/dev/null
  coproc client { "${@:2}"; }
  exec {answers}<&"${client[0]}"
  wait_until "$name: 32 running and 68 queued" has_piled_up
  echo >&"${client[1]}"
  read -r -t 30 line <&"$answers" || fail "$name: the healthy origin did not answer"
  expect "$name: the healthy origin's answer, during the stall" "$line" = ok
  expect "$name: still queued" "$(gauge "$reports" queued)" -eq 68
  get "$control/release" >/dev/null
  read -r -t 30 line <&"$answers" || fail "$name: the burst did not end"
  expect "$name: answers to the burst" "$line" -eq 100
  expect "$name: most requests at the stalled origin" "$(get "$control/counts" | jq .mostHeld)" -eq 32
  wait "$!" || fail "$name failed"
}

with_curl() {
  get --no-progress-meter --parallel --parallel-immediate --parallel-max 100 "$2/hold?[1-100]" >"$tmp/burst" &
  read -r
  get "$1/" && echo
  wait "$!"
  grep -o ok "$tmp/burst" | wc -l
}

experiment "curl, proxy" proxied with_curl "$users" "$reports"
experiment "curl, base URL" with_curl "$WATERTIGHT_URL/users" "$WATERTIGHT_URL/reports"
experiment "requests, proxy" proxied "$venv/python" scripts/sidecar/experiment.py "$users" "$reports"
experiment "undici, ProxyAgent" node scripts/sidecar/experiment.js proxy "$users" "$reports"
experiment "undici, base URL" node scripts/sidecar/experiment.js base

port=$(free_port)
start_nginx "$port" <<<"server { listen 127.0.0.1:$port ssl; return 200 secure; }"
printf '[origins."https://localhost:%s"]\nname = "tls"\ntls = { ca_file = "%s" }\n' \
  "$port" "$tmp/ca.pem" >"$tmp/tls.toml"

# NO_PROXY holds localhost here, which `run` must take out.
expect_through_run() {
  local body
  body=$("$bin/watertight" run --config "$tmp/tls.toml" -- "${@:2}" 2>"$tmp/run.log") ||
    fail "$1: $(cat "$tmp/run.log")"
  grep -q "no traffic" "$tmp/run.log" && fail "$1 went around the sidecar"
  expect "run: $1" "$body" = secure
}

export SECURE=https://localhost:$port/
export CURL_CA_BUNDLE=$tmp/ca.pem REQUESTS_CA_BUNDLE=$tmp/ca.pem NODE_EXTRA_CA_CERTS=$tmp/ca.pem
python=("$venv/python" -c 'import os, requests, sys; print(requests.get(os.path.expandvars(sys.argv[1])).text)')
# shellcheck disable=SC2016
{
  expect_through_run "curl, CONNECT" curl -sS "$SECURE"
  expect_through_run "curl, base URL" sh -c 'curl -sS "$WATERTIGHT_URL/tls/"'
  expect_through_run "requests, CONNECT" "${python[@]}" "$SECURE"
  expect_through_run "requests, base URL" "${python[@]}" '$WATERTIGHT_URL/tls/'
}
expect_through_run "undici, CONNECT" node --no-warnings --input-type=module --eval '
  import { EnvHttpProxyAgent, fetch } from "undici";
  const answer = await fetch(process.env.SECURE, { dispatcher: new EnvHttpProxyAgent() });
  console.log(await answer.text());'

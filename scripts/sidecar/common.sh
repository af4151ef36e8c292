# shellcheck shell=bash
# What the sidecar's checks share, beside lib.sh:
#
#   start_origins                  the reference setup on free ports, in $tmp/watertight.toml; sets
#                                  $users and $reports, and $control (see origins.js)
#   start_sidecar [WRAPPER...]     serve that file; sets $sidecar_pid, $admin and $WATERTIGHT_URL
#   gauge ORIGIN NAME              print one of an origin's stats
#   get URL                        print a body, or fail

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

need curl
need jq
need_node_modules
build --bin watertight

get() { curl --silent --show-error --fail --max-time 30 "$@"; }

gauge() { get "$admin/stats" | jq --arg origin "$1" ".origins[\$origin].$2"; }

# shellcheck disable=SC2034
start_origins() {
  local ports=("$(free_port)" "$(free_port)" "$(free_port)" "$(free_port)" "$(free_port)")
  background node scripts/sidecar/origins.js "${ports[@]}"
  wait_for_port "${ports[4]}"
  users=http://localhost:${ports[0]}
  reports=http://localhost:${ports[3]}
  control=http://localhost:${ports[4]}
  sed -e "s/:4001/:${ports[0]}/; s/:4002/:${ports[1]}/; s/:4003/:${ports[2]}/; s/:4596/:${ports[3]}/" \
    examples/reference.toml >"$tmp/watertight.toml"
}

# shellcheck disable=SC2034,SC2120
start_sidecar() {
  local log=$tmp/sidecar.log
  : >"$log"
  background "$@" "$bin/watertight" serve --config "$tmp/watertight.toml" \
    --listen "127.0.0.1:$(free_port)" --admin "127.0.0.1:$(free_port)" 2>"$log"
  sidecar_pid=$!
  wait_until "the sidecar" grep -q "dashboard on" "$log"
  admin=$(sed -n 's/.*dashboard on //p' "$log")
  WATERTIGHT_URL=$(sed -n 's/.*listening on http/http/p' "$log")
  export WATERTIGHT_URL
}

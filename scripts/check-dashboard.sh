#!/usr/bin/env bash
# Chromium watches a real sidecar's dashboard while an origin stalls, and promtool reads its metrics.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

need chromium
need_node_modules
build -p watertight-cli

# Installing Debian's prometheus would start its server, so only unpack promtool from it.
PATH=$PATH:$root/target/prometheus/usr/bin
if ! command -v promtool >/dev/null; then
  download() { (cd "$tmp" && apt-get download -qq prometheus); }
  download || { apt-get update -qq && download; }
  dpkg-deb --fsys-tarfile "$tmp"/prometheus_*.deb |
    tar -x --one-top-level=target/prometheus ./usr/bin/promtool
fi

CHROMIUM=$(command -v chromium) node scripts/dashboard.js "$bin/watertight" "$(free_port)" "$(free_port)" "$tmp"

promtool check metrics <"$tmp/metrics.txt" || fail "promtool does not accept the metrics"
say "ok: promtool accepts $(grep -vc '^#' "$tmp/metrics.txt") samples"

while read -r name; do
  grep -qF "\`$name\`" docs/monitoring.md || fail "docs/monitoring.md leaves out the metric $name"
done < <(sed -n 's/^# TYPE watertight_\([a-z_]*\) .*/\1/p' "$tmp/metrics.txt")
say "ok: every metric is documented"

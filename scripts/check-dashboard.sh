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

# One font, and a wide one, so that what fits does not depend on the machine.
fonts=/usr/share/fonts/truetype/dejavu
[ -e "$fonts/DejaVuSans.ttf" ] || install_package fonts-dejavu-core
cat >"$tmp/fonts.conf" <<XML
<fontconfig>
  <dir>$fonts</dir>
  <cachedir>$tmp/font-cache</cachedir>
  <alias><family>sans-serif</family><prefer><family>DejaVu Sans</family></prefer></alias>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
</fontconfig>
XML

CHROMIUM=$(command -v chromium) FONTCONFIG_FILE=$tmp/fonts.conf WATERTIGHT_BIN=$bin/watertight TMPDIR=$tmp \
  in_new_network sh -c 'ip link set lo up && exec node scripts/dashboard/main.js "$@"' sh "$@"

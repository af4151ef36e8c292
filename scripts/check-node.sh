#!/usr/bin/env bash
# The npm package installs into an empty project with no Rust on the PATH, and there its example runs,
# its types fit the SDKs', and its tests pass against HTTPS mocks.
#
# Usage: check-node.sh [PACKAGE.tgz]. Without one, it packs a debug build.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

need openssl
need_node_modules
node_modules/.bin/eslint --max-warnings 0 packages/node packages/mocks
node_modules/.bin/tsc --project tsconfig.json

if [ $# -eq 0 ]; then
  build --bin watertight
  # Without its symbols, it packs in a fraction of the time.
  strip -o "$tmp/watertight" "$bin/watertight"
  package=$(packages/node/pack.sh "$tmp/watertight" "$tmp")
else
  package=$(cd "$OLDPWD" && realpath "$1")
fi

mkdir "$tmp/path" "$tmp/project"
for program in node npm openssl sh; do ln -s "$(command -v "$program")" "$tmp/path"; done
as_user() {
  env -u WATERTIGHT_URL PATH="$tmp/path" WATERTIGHT_RUNTIME_DIR="$tmp/run" MOCKS="$root/packages/mocks/main.js" \
    AWS_EC2_METADATA_DISABLED=true "$@"
}
quietly=(--ignore-scripts --loglevel=error --no-audit --no-fund --prefer-offline)

cd "$tmp/project"
echo '{ "type": "module" }' >package.json
as_user npm install "${quietly[@]}" "$package"
cp "$root/packages/node/example.js" .
as_user node example.js | tee example.log
expect "the example's limit" "$(grep -c 'never had more than 10 calls' example.log)" -eq 1

cp "$root"/packages/node/test/*.* .
as_user npm install "${quietly[@]}" "$package"
"$root/node_modules/.bin/tsc" --noEmit --strict --skipLibCheck --module nodenext --lib es2023 --types node types.ts
say "ok: types"
as_user node --test --test-reporter=spec --test-timeout=180000 ./*.test.js

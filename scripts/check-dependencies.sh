#!/usr/bin/env bash
# The dependencies have acceptable licences, none is banned or unused, and the published crates build
# with the oldest Rust that they declare.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
tools=$root/target/tools
old_rust=$root/target/rust-$oldest

# conda-forge has these ready built, which saves a quarter of an hour.
if command -v micromamba >/dev/null; then
  [ -d "$tools" ] || micromamba create -qy -p "$tools" -c conda-forge cargo-deny cargo-machete
  [ -d "$old_rust" ] || micromamba create -qy -p "$old_rust" -c conda-forge "rust=$oldest"
  old_cargo=(env "RUSTC=$old_rust/bin/rustc" "$old_rust/bin/cargo")
else
  cargo install --quiet --locked --root "$tools" cargo-deny cargo-machete
  rustup toolchain install --profile minimal "$oldest"
  old_cargo=(cargo "+$oldest")
fi

"$tools/bin/cargo-deny" --log-level error check licenses bans
"$tools/bin/cargo-machete" crates bench compat
"${old_cargo[@]}" check --quiet --locked --target-dir "$old_rust-target" --all-features \
  -p watertight -p watertight-cli
say "ok: builds with $("${old_cargo[@]}" --version)"

//! The `demo` and `check` commands, run as a user runs them.

mod acts;
mod check;
mod serve;

use std::process::{Command, Output};

/// Runs the binary with a proxy in its environment, which nothing here may use.
fn watertight(args: &[&str]) -> Output {
    let proxy = testkit::ClosedPort::new();
    Command::new(env!("CARGO_BIN_EXE_watertight"))
        .args(args)
        .env("http_proxy", proxy.origin())
        .env_remove("no_proxy")
        .env_remove("NO_PROXY")
        .env_remove("CLICOLOR_FORCE")
        .output()
        .unwrap()
}

fn stdout_of(args: &[&str]) -> String {
    let output = watertight(args);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
    String::from_utf8(output.stdout).unwrap()
}

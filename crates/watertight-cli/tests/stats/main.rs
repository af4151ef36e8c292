//! `watertight stats`, against servers that stand in for the admin address.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use testkit::{ClosedPort, Reply, Server};

fn snapshot(queued: usize) -> Reply {
    let origin = json!({ "name": "reports", "running": 32, "queued": queued });
    Reply::ok(json!({ "origins": { "http://localhost:4596": origin } }).to_string())
}

fn stats(admin: &str, options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_watertight"));
    command.args(["stats", "--admin", admin]).args(options);
    command
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(admin: &str) -> String {
    let output = stats(admin, &[]).output().unwrap();
    assert!(
        !output.status.success() && output.stdout.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stderr).unwrap()
}

fn queued(line: &str) -> Value {
    serde_json::from_str::<Value>(line).unwrap()["origins"]["http://localhost:4596"]["queued"]
        .take()
}

#[test]
fn address_or_url_gives_the_table() {
    let server = Server::always(snapshot(68));
    for admin in [server.addr().to_string(), server.origin(), server.url("/")] {
        let table = printed(&mut stats(&admin, &[]));
        let row = table.lines().find(|row| row.contains("(reports)")).unwrap();
        assert!(row.contains(" 32 ") && row.contains(" 68 "), "{table}");
    }
    assert_eq!(server.paths(), ["/stats"; 3]);
}

#[test]
fn proxy_variables_are_ignored() {
    let (server, proxy) = (Server::always(snapshot(68)), Server::always(snapshot(0)));
    let mut command = stats(&server.origin(), &["--json"]);
    command.env_clear().env("http_proxy", proxy.origin());
    assert_eq!(queued(&printed(&mut command)), 68);
}

#[test]
fn missing_sidecar_is_named_with_the_fix() {
    let closed = ClosedPort::new();
    let message = complaint(&closed.origin());
    assert!(
        message.contains(&closed.origin()) && message.contains("watertight serve"),
        "{message}"
    );
}

#[test]
fn another_server_is_not_taken_for_a_sidecar() {
    for (reply, cause) in [
        (Reply::status(404), "answered 404"),
        (Reply::ok("<html>"), "Watertight's stats"),
        (Reply::ok(r#"{"uptime": 3}"#), "Watertight's stats"),
    ] {
        let message = complaint(&Server::always(reply).origin());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn watch_outlives_a_failure_and_ends_quietly_with_its_reader() {
    let mut replies = [snapshot(1), Reply::status(503)].into_iter();
    let server = Server::start(move |_| replies.next().unwrap_or_else(|| snapshot(2)));
    let mut command = stats(&server.origin(), &["--watch", "--json"]);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let seen: Vec<_> = lines.take(2).map(|line| queued(&line.unwrap())).collect();
    let output = child.wait_with_output().unwrap();
    assert_eq!(seen, [1, 2]);
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("503"));
}

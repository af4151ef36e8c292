//! Limits for the whole process. They cannot be undone, so each test runs this binary again.
#![cfg(all(feature = "rustls", feature = "http2"))]

mod connections;
mod limits;
mod runtimes;
mod variable;

use std::process::Command;
use std::{env, thread};

use testkit::{Server, within};
use watertight::{Client, Config, OriginConfig};

/// Runs the calling test's `body` in a process of its own, with no variables.
fn alone(body: impl Future<Output = ()>) {
    alone_with(&[], body);
}

fn alone_with(variables: &[(&str, &str)], body: impl Future<Output = ()>) {
    if env::var_os("IS_CHILD").is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(body);
    }
    let output = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact"])
        .env_clear()
        .envs(variables.iter().copied())
        .env("IS_CHILD", "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    // A test binary succeeds when its filter matches no test, so its exit status proves nothing.
    assert!(report.contains("test result: ok. 1 passed"), "{report}");
}

fn connections(sockets: usize) -> OriginConfig {
    OriginConfig::new().connections(sockets)
}

fn install(server: &Server, limits: OriginConfig) {
    watertight::install(Config::new().origin(server.origin(), limits)).unwrap();
}

async fn get(client: &Client, url: &str) -> watertight::Result<String> {
    within(url, async { client.get(url).send().await?.text().await }).await
}

/// Starts a GET that runs by itself.
fn start(client: &Client, url: String) -> tokio::task::JoinHandle<watertight::Result<String>> {
    let client = client.clone();
    tokio::spawn(async move { get(&client, &url).await })
}

/// Waits until so many requests to the server wait in the process's queue.
async fn until_queued(server: &Server, count: usize) {
    let (client, origin) = (Client::new(), server.origin());
    let queued = || client.stats().origins[&origin].queued;
    testkit::until_eq("the queue", count, queued).await;
}

/// The connection that each request so far came on.
fn connections_used(server: &Server) -> Vec<usize> {
    server.requests().iter().map(|it| it.connection).collect()
}

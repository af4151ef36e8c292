//! The walls inside one origin: routes, tenants, priorities, quotas and deadlines.

mod deadlines;
mod priorities;
mod quotas;
mod reconfigure;
mod route_limits;
mod route_settings;
mod tenants;

use testkit::{Gate, Server, until_eq};
use watertight::{Client, RequestBuilder};

use crate::support::*;

/// An origin that holds every answer until the test lets it go, and a client of it.
struct Scene {
    gate: Gate,
    server: Server,
    client: Client,
    calls: Vec<Call>,
}

impl Scene {
    /// `keys` are those of the origin's section, in TOML.
    fn new(keys: &str) -> Self {
        let gate = Gate::new();
        let server = Server::start(echo_after(&gate));
        Self {
            client: client_with(config(&server, keys)),
            gate,
            server,
            calls: Vec::new(),
        }
    }

    /// A scene whose origin answers at once.
    fn open(keys: &str) -> Self {
        let scene = Self::new(keys);
        scene.gate.open();
        scene
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.server.url(path))
    }

    /// A request of the tenant `name`, for the path `/name`.
    fn of(&self, name: &str) -> RequestBuilder {
        self.get(&format!("/{name}")).tenant(name)
    }

    /// Starts `count` calls, and returns once all have reached the client's queue or beyond.
    async fn start(&mut self, count: usize, request: RequestBuilder) {
        let arrived = || stats(&self.client, &self.server).counters.requests;
        let expected = arrived() + count as u64;
        let calls = (0..count).map(|_| start(request.try_clone().unwrap()));
        let calls: Vec<_> = calls.collect();
        until_eq("the calls to arrive", expected, arrived).await;
        self.calls.extend(calls);
    }

    /// Waits until the origin has seen `hits` requests, and the client holds back `queued`.
    async fn until_settled(&self, hits: usize, queued: usize) {
        let load = || (self.server.hits(), stats(&self.client, &self.server).queued);
        until_eq("(hits, queued)", (hits, queued), load).await;
    }

    /// Lets the oldest answer go, `times` times, each once the freed slot has a new request.
    async fn turn_over(&self, times: usize) {
        for _ in 0..times {
            let hits = self.server.hits();
            self.gate.release(1);
            self.server.until_hits(hits + 1).await;
        }
    }

    /// How many requests for `path` the origin has seen.
    fn seen(&self, path: &str) -> usize {
        self.server.paths().iter().filter(|it| *it == path).count()
    }

    fn reconfigure(&self, keys: &str) {
        self.client.reconfigure(config(&self.server, keys)).unwrap();
    }

    /// Lets every answer go, and returns the errors of the calls that failed.
    async fn finish(&mut self) -> Vec<watertight::Error> {
        self.gate.open();
        let mut errors = Vec::new();
        for call in self.calls.drain(..) {
            errors.extend(finish(call).await.err());
        }
        errors
    }

    async fn assert_all_answered(&mut self) {
        let errors = self.finish().await;
        assert!(errors.is_empty(), "{errors:?}");
    }
}

//! Shorthand that the tests share, and the check that ends them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use testkit::{Gate, PATIENCE, Reply, Request, Server, until_eq, within};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinHandle;
use watertight::stats::OriginStats;
use watertight::{Client, ClientBuilder, Config, Error, OriginConfig, RequestBuilder, Result};

/// Well past what the client reads ahead.
pub(crate) const LARGE: usize = 4 << 20;

/// A call that runs in a task of its own, and ends in the body of a successful response.
pub(crate) type Call = JoinHandle<Result<String>>;

pub(crate) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub(crate) fn slots(connections: usize) -> OriginConfig {
    OriginConfig::new().connections(connections)
}

/// A builder that no proxy in the environment can divert.
pub(crate) fn builder() -> ClientBuilder {
    Client::builder().no_proxy()
}

/// A configuration whose one section is the server's, with these `keys` in TOML.
pub(crate) fn config(server: &Server, keys: &str) -> Config {
    Config::from_toml(&format!("[origins.'{}']\n{keys}", server.origin())).unwrap()
}

pub(crate) fn client_with(config: Config) -> Client {
    builder().config(config).build().unwrap()
}

pub(crate) fn client_for(server: &Server, config: OriginConfig) -> Client {
    client_with(Config::new().origin(server.origin(), config))
}

/// Tests that open hundreds of files take turns, so that the process stays under a limit of 1,024.
pub(crate) async fn heavy_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}

/// A handler that echoes each request once `gate` lets it through.
pub(crate) fn echo_after(gate: &Gate) -> impl FnMut(&Request) -> Reply + Send + use<> {
    let gate = gate.clone();
    move |request| Reply::echo(request).after(&gate)
}

/// `length` bytes of text that no other `mark` gives.
pub(crate) fn filled(mark: &str, length: usize) -> Bytes {
    let unit = format!("{mark};");
    Bytes::from(unit.repeat(length / unit.len() + 1)).slice(..length)
}

pub(crate) async fn fetch(request: RequestBuilder) -> Result<String> {
    let response = request.send().await?.error_for_status()?;
    Ok(String::from_utf8_lossy(&response.bytes().await?).into_owned())
}

#[track_caller]
pub(crate) fn answer(request: RequestBuilder) -> impl Future<Output = String> {
    let outcome = within("an answer", fetch(request));
    async { outcome.await.expect("the call should succeed") }
}

#[track_caller]
pub(crate) fn failure(request: RequestBuilder) -> impl Future<Output = Error> {
    let outcome = within("a failure", fetch(request));
    async { outcome.await.expect_err("the call should fail") }
}

pub(crate) fn start(request: RequestBuilder) -> Call {
    tokio::spawn(fetch(request))
}

#[track_caller]
pub(crate) fn finish(call: Call) -> impl Future<Output = Result<String>> {
    let outcome = within("a call to end", call);
    async { outcome.await.unwrap() }
}

/// Drops the call's future, and returns once that is done.
pub(crate) async fn cancel(call: Call) {
    call.abort();
    assert!(call.await.unwrap_err().is_cancelled());
}

/// Calls that run side by side, each to a path of its own: `/0`, `/1` and so on.
pub(crate) struct Burst(Vec<(String, Call)>);

impl Burst {
    pub(crate) fn get(client: &Client, origin: &impl Named, numbers: Range<usize>) -> Self {
        Self::of(origin, numbers, |url| client.get(url))
    }

    pub(crate) fn post(client: &Client, origin: &impl Named, numbers: Range<usize>) -> Self {
        Self::of(origin, numbers, |url| client.post(url))
    }

    pub(crate) fn of(
        origin: &impl Named,
        numbers: Range<usize>,
        request: impl Fn(String) -> RequestBuilder,
    ) -> Self {
        let origin = origin.name();
        let call = |number| {
            (
                format!("/{number}"),
                start(request(format!("{origin}/{number}"))),
            )
        };
        Self(numbers.map(call).collect())
    }

    pub(crate) fn finished(&self) -> usize {
        self.0.iter().filter(|(_, call)| call.is_finished()).count()
    }

    pub(crate) async fn outcomes(self) -> Vec<(String, Result<String>)> {
        let mut outcomes = Vec::new();
        for (path, call) in self.0 {
            outcomes.push((path, finish(call).await));
        }
        outcomes
    }

    pub(crate) async fn errors(self) -> Vec<Error> {
        let outcomes = self.outcomes().await.into_iter();
        outcomes.filter_map(|(_, outcome)| outcome.err()).collect()
    }

    /// Every call succeeds, with its own path as the body.
    pub(crate) async fn assert_echoed(self) {
        for (path, outcome) in self.outcomes().await {
            assert_eq!(outcome.unwrap(), path);
        }
    }

    pub(crate) async fn cancel(self) {
        self.0.iter().for_each(|(_, call)| call.abort());
        for (_, call) in self.0 {
            let _ = call.await;
        }
    }
}

/// A server, or the spelling of an origin.
pub(crate) trait Named {
    fn name(&self) -> String;
}

impl Named for Server {
    fn name(&self) -> String {
        self.origin()
    }
}

impl Named for &str {
    fn name(&self) -> String {
        self.to_string()
    }
}

impl Named for String {
    fn name(&self) -> String {
        self.clone()
    }
}

pub(crate) fn stats(client: &Client, origin: &impl Named) -> OriginStats {
    let mut origins = client.stats().origins;
    origins.remove(&origin.name()).unwrap_or_default()
}

/// Waits until exactly so many requests are running, and so many queued.
#[track_caller]
pub(crate) fn until_load(
    client: &Client,
    origin: &impl Named,
    running: usize,
    queued: usize,
) -> impl Future<Output = ()> {
    until_eq("(running, queued)", (running, queued), move || {
        let stats = stats(client, origin);
        (stats.running, stats.queued)
    })
}

/// Nothing is running or queued, the stats agree with the origin's own count of sockets, `slots`
/// requests can run at once, and the origin never saw more sockets than the cap.
pub(crate) async fn assert_sound(client: &Client, server: &Server, slots: usize) {
    assert_sound_as(client, server, server, slots).await;
}

/// [`assert_sound`], for a server that the client knows by another name.
pub(crate) async fn assert_sound_as(
    client: &Client,
    origin: &impl Named,
    server: &Server,
    slots: usize,
) {
    until_at_rest(client, origin, server).await;
    assert_all_slots_work(client, origin, server, slots).await;
    until_at_rest(client, origin, server).await;

    let limits = stats(client, origin).limits;
    let (peak, cap) = (server.sockets().peak(), limits.connections + limits.borrow);
    assert!(peak <= cap, "the origin saw {peak} sockets, above {cap}");
}

/// [`assert_sound`], for a server that stands in for any number of origins.
pub(crate) async fn assert_sound_in_total(
    client: &Client,
    origin: &impl Named,
    server: &Server,
    slots: usize,
) {
    until_eq("(requests, sockets unknown to the origin)", (0, 0), || {
        let stats = client.stats();
        let requests: usize = stats.origins.values().map(|origin| origin.size).sum();
        let unknown = stats.total.sockets.abs_diff(server.sockets().open());
        (requests + stats.total.spare_busy, unknown)
    })
    .await;
    assert_all_slots_work(client, origin, server, slots).await;

    let (peak, cap) = (server.sockets().peak(), client.stats().total.limit);
    assert!(peak <= cap, "the origin saw {peak} sockets, above {cap}");
}

async fn until_at_rest(client: &Client, origin: &impl Named, server: &Server) {
    until_eq("the pool to come to rest", Vec::new(), || {
        let stats = stats(client, origin);
        let open = server.sockets().open();
        let mut amiss = vec![
            ("running", stats.running),
            ("queued", stats.queued),
            ("size", stats.size),
            ("connecting", stats.connecting),
            ("closing", stats.closing),
            ("borrowed", stats.borrowed),
            ("lent", stats.lent),
            ("unread", stats.unread),
            ("backing_off", stats.backing_off),
            ("connected, not free", stats.connected.abs_diff(stats.free)),
            ("connected, not open", stats.connected.saturating_sub(open)),
            ("open, not connected", open.saturating_sub(stats.connected)),
        ];
        amiss.retain(|&(_, count)| count != 0);
        amiss
    })
    .await;
}

/// POSTs, because a GET could hide a lost slot by running on a loan.
pub(crate) async fn assert_all_slots_work(
    client: &Client,
    origin: &impl Named,
    server: &Server,
    slots: usize,
) {
    let (gate, arrived) = (Gate::new(), Arc::new(AtomicUsize::new(0)));
    let (mut echo, count) = (echo_after(&gate), arrived.clone());
    server.set_handler(move |request| {
        // A request that the test abandoned may still be on its way.
        count.fetch_add(request.header("x-check").is_some().into(), SeqCst);
        echo(request)
    });
    let burst = Burst::of(origin, 0..slots, |url| {
        client.post(url).header("x-check", "1").timeout(PATIENCE)
    });
    until_eq("every slot to be in use", slots, || arrived.load(SeqCst)).await;
    gate.open();
    burst.assert_echoed().await;
}

//! Every fault at once, on several threads. The seeds fix what each caller does, though not how
//! the callers interleave.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use testkit::{Authority, Reply, Request, Server, Sockets, within};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use watertight::{BreakerConfig, Client, Config, Method, Protocol, Rate, RetryConfig};

use crate::support::*;

/// The rest of a path is unique to its call.
const FAULTS: [&str; 12] = [
    "fine", "fine", "fine", "fine", "slow", "drip", "large", "last", "close", "reset", "cut",
    "never",
];

fn body_of(path: &str) -> bytes::Bytes {
    filled(
        path,
        if path.starts_with("/large") {
            300_000
        } else {
            200
        },
    )
}

fn misbehave(request: &Request) -> Reply {
    let body = body_of(request.path());
    match request.path().split('/').nth(1).unwrap() {
        "slow" => Reply::ok(body).delay(ms(3)),
        "drip" => Reply::ok(body.slice(..100))
            .pause(ms(2))
            .chunk(body.slice(100..)),
        "last" if request.version == http::Version::HTTP_11 => {
            Reply::ok(body).header("connection", "close").then_close()
        }
        "close" => Reply::close(),
        "reset" => Reply::reset(),
        "cut" => Reply::ok(body.slice(..100)).pause(ms(1)).then_reset(),
        "never" => Reply::never(),
        _ => Reply::ok(body),
    }
}

#[derive(Default)]
struct Tally {
    answered: usize,
    failed: usize,
    cancelled: usize,
    /// Paths whose errors said that they were not sent.
    unsent: Vec<String>,
}

async fn call_at_random(client: Client, origins: Vec<String>, seed: u64) -> Tally {
    let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::default());
    for number in 0..150 {
        let fault = rng.choice(FAULTS).unwrap();
        let path = format!("/{fault}/{seed}/{number}");
        let method = rng.choice([Method::GET, Method::POST]).unwrap();
        let mut request =
            client.request(method, format!("{}{path}", rng.choice(&origins).unwrap()));
        let (short, mut patience) = (
            Duration::from_micros(rng.u64(..8_000)),
            testkit::PATIENCE * 2,
        );
        match rng.u8(..6) {
            0 => request = request.timeout(short),
            1 => patience = short,
            _ if fault == "never" => patience = short * 2,
            _ => {}
        }
        match within("a call to end", timeout(patience, fetch(request))).await {
            Ok(Ok(body)) => {
                assert!(body == body_of(&path), "{path} got {body:.40}");
                tally.answered += 1;
            }
            Ok(Err(error)) => {
                tally
                    .unsent
                    .extend((!error.may_have_been_sent()).then_some(path));
                tally.failed += 1;
            }
            Err(_) => tally.cancelled += 1,
        }
    }
    tally
}

fn assert_no_post_twice(server: &Server) {
    let mut paths = HashSet::new();
    for post in server
        .requests()
        .iter()
        .filter(|r| r.method == Method::POST)
    {
        assert!(
            paths.insert(post.path().to_owned()),
            "{} came twice",
            post.uri
        );
    }
    assert!(!paths.is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn random_cancellations_and_faults_leak_nothing_and_cross_no_response() {
    let (authority, all) = (Authority::new(), Sockets::new());
    let server = || Server::builder().count_in(&all);
    let servers = [
        server(),
        server().tls(&authority),
        server().max_streams(3),
        server(),
    ]
    .map(|server| server.start(misbehave));
    let [borrower, tls, http2, unreserved] = &servers;
    let config = Config::new()
        .total_connections(10)
        .origin(borrower.origin(), slots(2).borrow(3))
        .origin(tls.origin(), slots(3).ca_file(authority.ca_file()))
        .origin(
            http2.origin(),
            slots(2).in_flight(5).protocol(Protocol::Http2),
        );
    let client = client_with(config);

    let origins: Vec<_> = servers.iter().map(Server::origin).collect();
    let callers = (0..16).map(|seed| call_at_random(client.clone(), origins.clone(), seed));
    let tallies = callers.collect::<JoinSet<_>>().join_all().await;

    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    assert!(total(|t| t.answered) > 500 && total(|t| t.failed) > 100);
    assert!(total(|t| t.cancelled) > 100);
    let seen: HashSet<_> = servers.iter().flat_map(Server::paths).collect();
    for path in tallies.iter().flat_map(|tally| &tally.unsent) {
        assert!(
            !seen.contains(path),
            "{path} arrived, yet its error denied it"
        );
    }
    for (server, slots) in [(borrower, 2), (tls, 3), (http2, 5), (unreserved, 2)] {
        assert_no_post_twice(server);
        assert_sound(&client, server, slots).await;
    }
    assert!(all.peak() <= 10, "{} sockets", all.peak());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_flapping_origin_under_a_changing_config_costs_a_healthy_one_nothing() {
    let healthy = Arc::new(Server::start(Reply::echo));
    let flapping = Arc::new(Server::start(|request| match request.index % 60 {
        40..50 => Reply::status(503),
        50.. => Reply::reset(),
        _ => Reply::echo(request),
    }));
    let config = |rng: &mut Rng| {
        let mut limits = || {
            slots(rng.usize(1..=6))
                .rate(Rate::per_second(rng.u32(500..3_000)))
                .retry(RetryConfig::new().attempts(rng.u32(1..=4)).backoff(ms(1)))
                .breaker(
                    BreakerConfig::new()
                        .failures(rng.u32(2..=5))
                        .cool_down(ms(5)),
                )
        };
        let config = Config::new().origin(healthy.origin(), limits());
        config.origin(flapping.origin(), limits())
    };
    let mut rng = Rng::with_seed(7);
    let client = client_with(config(&mut rng));

    let mut callers = JoinSet::new();
    for seed in 0..16 {
        let must_succeed = seed % 2 == 0;
        let origin = if must_succeed { &healthy } else { &flapping }.origin();
        let (client, flapping) = (client.clone(), flapping.clone());
        callers.spawn(async move {
            let mut answers = 0;
            for number in (0..).take_while(|_| flapping.hits() < 300) {
                let path = format!("/{seed}/{number}");
                let method = [Method::GET, Method::POST][number % 2].clone();
                let call = fetch(client.request(method, format!("{origin}{path}")));
                match within("a call to end", call).await {
                    Ok(body) => assert_eq!(body, path),
                    Err(error) => assert!(!must_succeed, "{error:?}"),
                }
                answers += usize::from(must_succeed);
                sleep(ms(2)).await;
            }
            answers
        });
    }
    let answers = tokio::select! {
        answers = within("the callers", callers.join_all()) => answers,
        never = async {
            loop {
                client.reconfigure(config(&mut rng)).unwrap();
                sleep(ms(10)).await;
            }
        } => never,
    };

    assert_eq!(healthy.hits(), answers.iter().sum::<usize>());
    let counters = stats(&client, &*flapping).counters;
    assert!(
        counters.breaker_opened > 0 && counters.retries > 0,
        "{counters:?}"
    );
    let calm = Config::new().origin(healthy.origin(), slots(6));
    client
        .reconfigure(calm.origin(flapping.origin(), slots(6)))
        .unwrap();
    for server in [&healthy, &flapping] {
        assert_no_post_twice(server);
        assert_sound(&client, server, 6).await;
    }
}

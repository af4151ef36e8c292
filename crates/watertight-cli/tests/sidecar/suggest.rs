//! `watertight suggest`: what it prints passes `check`, and carries the traffic that it came from.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use testkit::{ClosedPort, Gate, Reply, Server, until};
use tokio::time::sleep;

use crate::process::{ANY_PORT, Sidecar, file, section, watertight};

/// What `suggest` prints, which must pass `check`.
fn suggest(admin: SocketAddr) -> String {
    let mut command = watertight();
    let output = command
        .args(["suggest", "--admin", &admin.to_string()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    println!("{text}");
    let config = file(&text);
    let checked = watertight()
        .arg("check")
        .arg(config.path())
        .output()
        .unwrap();
    assert!(checked.status.success(), "{checked:?}");
    text
}

/// The comments of `text`, as one line.
fn prose(text: &str) -> String {
    text.replace("\n# ", " ")
}

fn slow(millis: u64) -> Reply {
    Reply::ok("").delay(Duration::from_millis(millis))
}

/// Sends all of `targets` at once, and returns how many got no 200.
async fn burst(sidecar: &Sidecar, targets: &[String]) -> usize {
    let answers = join_all(targets.iter().map(|target| sidecar.get(target))).await;
    answers.iter().filter(|answer| answer.status != 200).count()
}

/// Sends `targets` at once under `config`, and again under what is then suggested, which must
/// refuse none. Returns how many were refused at first, the suggestion, and its sidecar.
async fn round_trip(config: &str, targets: &[String]) -> (usize, String, Sidecar) {
    let first = Sidecar::start(config).await;
    let refused = burst(&first, targets).await;
    let text = suggest(first.admin);
    let second = Sidecar::start(&text).await;
    assert_eq!(burst(&second, targets).await, 0);
    (refused, text, second)
}

#[tokio::test]
async fn a_pool_that_is_too_large_shrinks_to_its_peak_and_some_more_and_the_sidecar_can_reload_it()
{
    let gate = Gate::new();
    let (origin, idle) = (
        Server::always(Reply::ok("").after(&gate)),
        ClosedPort::new(),
    );
    let config = section("api", &origin, "connections = 200\nqueue = 0")
        + &format!("[origins.'{}']\nconnections = 7\nborrow = 3", idle.origin());
    let sidecar = Sidecar::start(&config).await;
    let targets = vec!["/api/".to_owned(); 12];
    let (refused, ()) = tokio::join!(burst(&sidecar, &targets), async {
        origin.until_hits(12).await;
        gate.open();
    });
    assert_eq!(refused, 0);

    let text = suggest(sidecar.admin);
    assert!(prose(&text).contains("the most in use at once was 12"));
    assert!(sidecar.reload(&text).await.contains("reloaded"));
    assert_eq!(sidecar.stats_of(&origin.origin()).limits.reserved, 18);
    let unchanged = sidecar.stats_of(&idle.origin()).limits;
    assert_eq!((unchanged.reserved, unchanged.borrow), (7, 3));
    assert_eq!(burst(&sidecar, &targets).await, 0);
}

#[tokio::test]
async fn a_burst_that_any_limit_refused_is_carried() {
    let origin = Server::always(slow(200));
    let targets = vec!["/api/".to_owned(); 60];
    let configs = [
        section("api", &origin, "connections = 2\nqueue = 0"),
        section("api", &origin, "connections = 1\nqueue_timeout = '50ms'"),
        section("api", &origin, "quota = '3/h'"),
        "total_connections = 1\n".to_owned()
            + &section("api", &origin, "queue = 0")
            + "[origins.'http://a']\nconnections = 1",
    ];
    for (config, kind) in
        configs
            .iter()
            .zip(["queue_full", "queue_timeout", "rate_limited", "no_capacity"])
    {
        let (refused, text, second) = round_trip(config, &targets).await;
        assert!(refused > 0 && prose(&text).contains(&format!("{refused} `{kind}`")));
        assert_eq!(
            prose(&text).contains("Copy that: `rate` or a quota"),
            kind == "rate_limited"
        );
        assert!(second.stats_of(&origin.origin()).limits.reserved > 2);
    }
}

#[tokio::test]
async fn steady_traffic_to_a_slow_origin_gets_the_slots_that_its_rate_needs() {
    // The body is what is slow: 20 requests a second, of 1.5 s each, keep 30 slots busy.
    let origin = Server::always(
        Reply::status(200)
            .chunk("a")
            .pause(Duration::from_millis(1_500))
            .chunk("b"),
    );
    let steady = async |sidecar: &Sidecar| {
        let calls = (0..60).map(async |n| {
            sleep(Duration::from_millis(50) * n).await;
            sidecar.get("/api/").await.status
        });
        join_all(calls)
            .await
            .iter()
            .filter(|it| **it != 200)
            .count()
    };
    let first = Sidecar::start(&section("api", &origin, "connections = 2\nqueue = 2")).await;
    assert!(steady(&first).await > 30);

    let second = Sidecar::start(&suggest(first.admin)).await;
    assert_eq!(steady(&second).await, 0);
    let slots = second.stats_of(&origin.origin()).limits.reserved;
    assert!((30..=90).contains(&slots), "{slots}");
}

#[tokio::test]
async fn of_many_origins_without_a_section_only_the_busy_one_gets_a_reservation() {
    let (origin, busy) = (Server::always(slow(300)), Server::always(slow(300)));
    // One server stands in for every host, as their proxy.
    let proxy = format!("proxy = '{}'\n", origin.origin());
    let hosts = (0..50).map(|n| format!("http://host-{n}.test/"));
    let mut targets: Vec<_> = hosts.cycle().take(150).collect();
    targets.extend(vec![busy.url("/"); 40]);
    let first = Sidecar::start(&format!(
        "total_connections = 8\n[defaults]\nconnections = 1\nqueue = 1\n{proxy}"
    ))
    .await;
    assert!(burst(&first, &targets).await > 50);

    let text = suggest(first.admin);
    assert_eq!(text.matches("\n[origins.").count(), 1);
    let second =
        Sidecar::start(&text.replace("\n[defaults]\n", &format!("\n[defaults]\n{proxy}"))).await;
    assert_eq!(burst(&second, &targets).await, 0);
    assert!(second.stats_of(&busy.origin()).limits.reserved > 1);
}

#[tokio::test]
async fn each_of_a_few_origins_without_a_section_gets_one() {
    let origins = [Server::always(slow(0)), Server::always(slow(50))];
    let targets: Vec<_> = origins
        .iter()
        .cycle()
        .take(200)
        .map(|it| it.url("/"))
        .collect();
    let (_, _, second) = round_trip("", &targets).await;
    for origin in &origins {
        assert!(second.stats_of(&origin.origin()).limits.reserved > 0);
    }
}

#[tokio::test]
async fn a_route_is_sized_in_comments_that_work_once_its_paths_are_added() {
    let origin = Server::always(slow(200));
    let route = "routes.'re.ports' = { paths = '/r', in_flight = 1, queue = 0 }";
    let targets = [vec!["/api/r".to_owned(); 30], vec!["/api/".to_owned(); 5]].concat();
    let (refused, text, _) = round_trip(&section("api", &origin, route), &targets).await;
    assert!(refused > 0 && prose(&text).contains("the paths of routes"));

    let finished = Sidecar::start(&(text.replace("\n#   ", "\n") + "paths = '/r'")).await;
    assert_eq!(burst(&finished, &targets).await, 0);
    let route = &finished.stats_of(&origin.origin()).routes["re.ports"];
    assert!(route.counters.requests == 30 && route.limits.in_flight > Some(1));
}

#[tokio::test]
async fn an_http2_origin_is_sized_by_requests_and_keeps_its_protocol_and_its_port() {
    let origin = Server::builder().http2().always(slow(200));
    let keys = format!("protocol = 'http2'\nin_flight = 4\nqueue = 0\nlisten = '{ANY_PORT}'");
    let targets = vec!["/api/".to_owned(); 60];
    let first = Sidecar::start(&section("api", &origin, &keys)).await;
    let port = first.process.address_after(" is at").await;
    assert!(burst(&first, &targets).await > 0);

    let text = suggest(first.admin);
    assert!(text.contains(&format!("listen = \"{port}\"")));
    let second = Sidecar::start(&text.replace(&port.to_string(), ANY_PORT)).await;
    assert_eq!(burst(&second, &targets).await, 0);
    let limits = second.stats_of(&origin.origin()).limits;
    assert!(limits.in_flight > 4 && limits.connections < limits.in_flight);
}

#[tokio::test]
async fn tunnels_that_were_refused_each_get_a_slot() {
    let origin = Server::always(Reply::ok(""));
    let open_all = async |sidecar: &Sidecar| {
        let tunnels = join_all((0..20).map(async |_| {
            let mut caller = sidecar.caller().await;
            (caller.connect(origin.addr()).await.status, caller)
        }));
        tunnels
            .await
            .iter()
            .filter(|(status, _)| *status == 200)
            .count()
    };
    let first = Sidecar::start("defaults = { connections = 2, queue = 0 }").await;
    assert_eq!(open_all(&first).await, 2);
    let tunnels = format!("https://{}", origin.addr());
    until("the tunnels to close", || {
        first.stats_of(&tunnels).running == 0
    })
    .await;
    let second = Sidecar::start(&suggest(first.admin)).await;
    assert_eq!(open_all(&second).await, 20);
}

#[tokio::test]
async fn an_origin_that_asks_for_less_gets_no_more_slots() {
    let origin = Server::always(Reply::status(429).delay(Duration::from_millis(200)));
    let first = Sidecar::start(&section("api", &origin, "connections = 2\nqueue = 0")).await;
    burst(&first, &vec!["/api/".to_owned(); 40]).await;
    let text = suggest(first.admin);
    assert!(text.contains("\nconnections = 2\n") && text.contains("follow_limits = true"));
}

#[tokio::test]
async fn with_no_traffic_it_says_so_and_sizes_nothing() {
    let sidecar = Sidecar::start("").await;
    let text = suggest(sidecar.admin);
    assert!(text.contains("no traffic") && !text.contains(" = "));
    assert!(sidecar.reload(&text).await.contains("reloaded"));
}

#[tokio::test]
async fn hosts_with_odd_names_stay_text() {
    let proxy = Server::always(Reply::ok(""));
    let sidecar = Sidecar::start(&format!("defaults.proxy = '{}'", proxy.origin())).await;
    for host in ["a'b", "$x", "*.test", "a*b", "[::1]:1", "a=b,c"] {
        sidecar.get(&format!("http://{host}/")).await.assert_ok("");
    }
    let second = Sidecar::start(&suggest(sidecar.admin)).await;
    let sections: Vec<_> = second.stats().origins.into_keys().collect();
    assert_eq!(
        sections,
        ["http://$x", "http://[::1]:1", "http://a'b", "http://a=b,c"]
    );
}

/// An admin address that has these origins, and no history.
fn admin_with(origins: Value) -> Server {
    let stats = json!({ "origins": origins }).to_string();
    Server::start(move |request| match request.path() {
        "/stats" => Reply::ok(stats.clone()),
        _ => Reply::status(404),
    })
}

#[tokio::test]
async fn no_name_or_figure_in_the_stats_adds_a_key_or_overflows() {
    let odd = "x\"]\n[sidecar]\rtoken = 'a'\u{1b}\u{7f}${HOME}\\";
    let counters = json!({ "requests": u64::MAX, "refusals": { odd: u64::MAX, "queue_full": 1 } });
    let admin = admin_with(json!({ "http://$a": {
        "limits": { "connections": 1, "in_flight": 1 },
        "peak": { "running": 1, "sockets": 1, "queued": 1 },
        "counters": counters,
        "latency": { "count": 1, "sum_seconds": 1e15, "buckets": [] },
        "routes": { odd: { "counters": counters, "limits": { "in_flight": 1, "queue": 1 } } },
    }}));
    let text = suggest(admin.addr());
    assert!(!text.contains("\n[sidecar]") && !text.contains(|c: char| c.is_control() && c != '\n'));
    let second = Sidecar::start(&text).await;
    assert_eq!(second.stats_of("http://$a").limits.reserved, 1_024);
    assert!(text.contains(r#"."x\"]\u000a[sidecar]\u000dtoken = 'a'\u001b\u007f$${HOME}\\"]"#));
}

#[test]
fn a_backlog_that_outlasts_the_default_queue_timeout_gets_a_longer_one() {
    let admin = admin_with(json!({ "http://a": {
        "limits": { "connections": 8, "in_flight": 8, "queue": 10_000 },
        "peak": { "running": 8, "sockets": 8, "queued": 10_000 },
        "counters": { "requests": 51_208, "refusals": { "queue_full": 41_200 } },
        "latency": { "count": 10, "sum_seconds": 20.0, "buckets": [] },
    }}));
    let text = suggest(admin.addr());
    for line in [
        "connections = 1024",
        "queue = 76812",
        "queue_timeout = \"201s\"",
    ] {
        assert!(text.lines().any(|it| it == line), "{line}");
    }
    assert!(prose(&text).contains("they count as one burst"));
}

#[test]
fn a_slow_route_that_was_mostly_refused_counts_in_full_towards_its_origins_slots() {
    let took = |count, sum| json!({ "count": count, "sum_seconds": sum, "buckets": [] });
    let refusals = json!({ "queue_full": 99 });
    let admin = admin_with(json!({ "http://a": {
        "limits": { "connections": 4, "in_flight": 4 },
        "peak": { "running": 4, "sockets": 4 },
        "counters": { "requests": 200, "refusals": refusals },
        "duration": took(101, 2.0),
        "routes": { "slow": { "counters": { "requests": 100, "refusals": refusals }, "duration": took(1, 1.0) } },
    }}));
    assert!(prose(&suggest(admin.addr())).contains("200 requests, of 505 ms on average"));
}

#[test]
fn one_dead_host_among_many_does_not_decide_the_defaults() {
    let host = |n| {
        let verdicts = if n == 0 {
            json!({ "failed": 1 })
        } else {
            json!({ "succeeded": 1 })
        };
        let stats = json!({
            "limits": { "connections": 64, "in_flight": 64 },
            "peak": { "running": 1, "sockets": 1 },
            "counters": { "requests": 1, "verdicts": verdicts },
        });
        (format!("http://host-{n}"), stats)
    };
    let text = suggest(admin_with((0..5_000).map(host).collect()).addr());
    assert!(text.contains("\nconnections = 2\n") && !text.contains("[origins."));
}

#[test]
fn without_a_sidecar_it_prints_nothing_and_says_what_to_do() {
    let closed = ClosedPort::new();
    let output = watertight()
        .args(["suggest", "--admin", &closed.origin()])
        .output()
        .unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("--admin")
    );
}

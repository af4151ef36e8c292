//! What the sidecar says of itself: drains, reloads and its own refusals, and what the access log
//! says of each call.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::{Gate, Reply, Server, until, until_eq};

use crate::process::{Sidecar, section};

const JSON_LOG: &str = "[sidecar]\naccess_log = 'json'\n";

impl Sidecar {
    /// The reason of each trouble of this kind.
    fn troubles(&self, kind: &str) -> Vec<String> {
        let stats = self.admin_json("/stats");
        let troubles = stats["sidecar"]["troubles"].as_array().unwrap().iter();
        let reason = |it: &Value| it["reason"].as_str().unwrap().to_owned();
        troubles
            .filter(|it| it["kind"] == kind)
            .map(reason)
            .collect()
    }

    fn has_metric(&self, line: &str) -> bool {
        self.admin_page("/metrics").1.lines().any(|it| it == line)
    }

    /// The access log's line for `path`.
    async fn logged(&self, path: &str) -> Value {
        let find = || {
            let log = self.process.stdout();
            let mut lines = log
                .lines()
                .map(|it| serde_json::from_str::<Value>(it).unwrap());
            lines.find(|it| it["path"] == path)
        };
        until(path, || find().is_some()).await;
        find().unwrap()
    }
}

#[tokio::test]
async fn drain_fails_ready_and_is_shown_and_what_it_cuts_is_logged_as_cut() {
    let origin = Server::start(|request| match request.path() {
        "/stream" => Reply::status(200).endless("x", Duration::from_millis(20)),
        _ => Reply::never(),
    });
    let config = format!("{JSON_LOG}drain_timeout = '1m'\n") + &section("api", &origin, "");
    let mut sidecar = Sidecar::start(&config).await;
    assert_eq!(sidecar.admin_page("/ready").0, 200);
    let (mut streaming, _waiting) = (
        sidecar.ask("/api/stream").await,
        sidecar.ask("/api/hung").await,
    );
    streaming.head().await;
    origin.until_hits(2).await;
    let own = &sidecar.admin_json("/stats")["sidecar"];
    assert_eq!(
        (&own["callers"], &own["draining"]),
        (&json!(2), &json!(false))
    );
    assert_eq!(own["addresses"]["listen"], sidecar.address.to_string());

    sidecar.process.signal(Signal::TERM);
    until_eq("/ready", 503, || sidecar.admin_page("/ready").0).await;
    assert_eq!(sidecar.admin_page("/health").0, 200);
    assert_eq!(sidecar.troubles("draining").len(), 1);
    assert!(sidecar.has_metric("watertight_draining 1"));

    sidecar.process.signal(Signal::INT);
    sidecar.process.exit().await;
    for (path, status) in [("/api/stream", json!(200)), ("/api/hung", Value::Null)] {
        let line = sidecar.logged(path).await;
        assert_eq!((&line["status"], &line["error"]), (&status, &json!("cut")));
    }
}

#[tokio::test]
async fn stream_that_outlasts_the_drain_is_logged_as_cut_and_one_whose_caller_left_as_that() {
    let origin = Server::always(Reply::status(200).endless("x", Duration::from_millis(20)));
    let config = format!("{JSON_LOG}drain_timeout = '50ms'\n") + &section("api", &origin, "");
    let mut sidecar = Sidecar::start(&config).await;
    sidecar.ask("/api/left").await.head().await;
    assert_eq!(sidecar.logged("/api/left").await["error"], "caller_left");

    let mut streaming = sidecar.ask("/api/stays").await;
    streaming.head().await;
    sidecar.process.signal(Signal::TERM);
    sidecar.process.exit().await;
    assert_eq!(sidecar.logged("/api/stays").await["error"], "cut");
}

#[tokio::test]
async fn whole_answer_of_any_framing_is_logged_with_no_error() {
    let origin = Server::start(|request| match request.path() {
        "/chunks" => Reply::status(200)
            .chunk("a")
            .pause(Duration::from_millis(20))
            .chunk("b"),
        "/trailers" => Reply::status(200).chunk("a").trailer("sum", "1"),
        "/empty" => Reply::status(204),
        "/cached" => Reply::status(304).header("content-length", "9"),
        "/large" => Reply::ok(vec![0; 3_000_000]),
        _ => Reply::ok("small"),
    });
    let sidecar = Sidecar::start(&(JSON_LOG.to_owned() + &section("api", &origin, ""))).await;
    for path in [
        "/api/chunks",
        "/api/trailers",
        "/api/empty",
        "/api/large",
        "/api/small",
    ] {
        sidecar.get(path).await;
        assert_eq!(sidecar.logged(path).await["error"], Value::Null, "{path}");
    }
    for request in ["HEAD /api/head", "GET /api/cached"] {
        let mut caller = sidecar.caller().await;
        caller.ask(request, &[], "").await;
        caller.head().await;
        let (_, path) = request.split_once(' ').unwrap();
        assert_eq!(sidecar.logged(path).await["error"], Value::Null, "{path}");
    }
}

#[tokio::test]
async fn access_log_has_attempts_queue_time_route_and_trace() {
    let gate = Gate::new();
    let (held, mut failures) = (gate.clone(), 2);
    let origin = Server::start(move |request| match request.path() {
        "/held" => Reply::ok("").after(&held),
        "/flaky" if failures > 0 => {
            failures -= 1;
            Reply::status(503)
        }
        _ => Reply::ok(""),
    });
    let keys = "connections = 1\nretry = true\nroutes.odd.paths = ['/flaky']";
    let sidecar = Sidecar::start(&(JSON_LOG.to_owned() + &section("api", &origin, keys))).await;
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let traced = format!("traceparent: 00-{trace}-00f067aa0ba902b7-01");
    sidecar
        .caller()
        .await
        .call("GET /api/flaky", &[&traced], "")
        .await;
    let line = sidecar.logged("/api/flaky").await;
    let fields = ["attempts", "route", "trace_id"].map(|name| line[name].clone());
    assert_eq!(fields, [json!(3), json!("odd"), json!(trace)]);

    let _holder = sidecar.ask("/api/held").await;
    origin.until_hits(4).await;
    let mut patient = sidecar.ask("/api/patient").await;
    sidecar.until_queued(&origin, 1).await;
    let headers = [
        "watertight-timeout: 200ms",
        "traceparent: 00-\"not an id\"-01",
    ];
    sidecar
        .caller()
        .await
        .call("GET /api/late", &headers, "")
        .await;
    gate.open();
    patient.answer().await;
    for path in ["/api/late", "/api/patient"] {
        let line = sidecar.logged(path).await;
        assert!(line["queue_ms"].as_f64().unwrap() >= 150.0, "{line}");
        let fields = ["attempts", "route", "trace_id"].map(|name| line[name].clone());
        assert_eq!(fields, [json!(1), Value::Null, Value::Null]);
    }
}

#[tokio::test]
async fn rejected_reload_is_shown_until_one_is_accepted() {
    let sidecar = Sidecar::start("[origins]").await;
    sidecar
        .reload("[sidecar]\ntoken = 'hunter2hunter2hunter2'\nthreds = 2")
        .await;
    let troubles = sidecar.troubles("reload_rejected");
    assert!(
        troubles[0].contains("threds") && !troubles[0].contains("hunter2"),
        "{troubles:?}"
    );
    assert!(sidecar.has_metric("watertight_reload_failed 1"));

    sidecar.reload("[origins]").await;
    assert_eq!(
        sidecar.admin_json("/stats")["sidecar"]["troubles"],
        json!([])
    );
    let history = sidecar.admin_json("/history");
    let kinds = Vec::from_iter(
        history["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["kind"]),
    );
    assert_eq!(kinds, ["start", "reload_rejected", "reload"]);
}

#[tokio::test]
async fn calls_to_a_removed_name_are_shown_and_a_callers_own_path_is_not() {
    let origin = Server::always(Reply::ok(""));
    let sidecar = Sidecar::start(&section("billing", &origin, "")).await;
    assert!(sidecar.has_metric(r#"watertight_own_refusals_total{kind="unknown_name"} 0"#));
    assert_eq!(sidecar.get("/secret-path").await.status, 404);
    assert!(!sidecar.troubles("own_refusals")[0].contains("secret-path"));

    sidecar.reload("[origins]").await;
    assert_eq!(sidecar.get("/Billing/invoices").await.status, 404);
    assert!(sidecar.troubles("own_refusals")[0].contains("removed the name `billing`"));
    assert!(sidecar.has_metric(r#"watertight_own_refusals_total{kind="unknown_name"} 2"#));
}

#[tokio::test]
async fn counters_have_their_series_before_their_first_count() {
    let origin = Server::always(Reply::ok(""));
    let sidecar = Sidecar::start(&section("api", &origin, "routes.r.paths = ['/']")).await;
    let labels = format!(r#"origin="{}",name="api""#, origin.origin());
    for (metric, label) in [
        ("refusals", r#"kind="queue_full""#),
        ("failures", r#"kind="tls""#),
        ("answers", r#"class="429""#),
        ("route_refusals", r#"route="r",kind="circuit_open""#),
    ] {
        assert!(
            sidecar.has_metric(&format!("watertight_{metric}_total{{{labels},{label}}} 0")),
            "{metric}"
        );
    }
}

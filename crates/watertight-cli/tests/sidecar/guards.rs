//! Who may use the sidecar, and what it writes down.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::Value;
use testkit::{Reply, Server};

use crate::process::{ANY_PORT, Process, Sidecar, file, section, watertight};

#[tokio::test]
async fn it_will_not_start_as_an_open_proxy() {
    let own_port = "[origins.\"http://127.0.0.1:1\"]\nlisten = \"0.0.0.0:0\"";
    for (listen, config) in [("0.0.0.0:0", ""), (ANY_PORT, own_port)] {
        let config = file(config);
        let arguments = ["serve", "--listen", listen, "--admin", ANY_PORT, "--config"];
        let mut process = Process::spawn(watertight().args(arguments).arg(config.path()));
        assert_eq!(process.exit().await.code(), Some(1));
        assert!(
            process
                .stderr()
                .contains("set `token` or `configured_origins_only = true`")
        );
    }
}

#[tokio::test]
async fn a_bad_setting_is_named_and_a_token_is_not_shown() {
    for setting in [
        "token = \"top secret\"",
        "threads = 0",
        "max_callers = 1",
        "head_timeout = \"0s\"",
        "access_log = true",
    ] {
        let config = file(&format!("[sidecar]\n{setting}"));
        let mut process = Process::spawn(watertight().arg("check").arg(config.path()));
        assert!(!process.exit().await.success());
        let (said, key) = (process.stderr(), setting.split(' ').next().unwrap());
        assert!(
            said.contains(&format!("sidecar.{key}")) && !said.contains("secret"),
            "{said}"
        );
    }
    let config = watertight::Config::from_toml("[sidecar]\ntoken = \"secret\"").unwrap();
    assert!(!format!("{config:?}").contains("secret"));
}

#[tokio::test]
async fn a_token_is_needed_at_every_door_and_goes_no_further() {
    let origin = Server::always(Reply::ok("in"));
    let sidecar = Sidecar::start_with(&section("api", &origin, ""), |command| {
        command
            .args(["--listen", ANY_PORT])
            .env("WATERTIGHT_TOKEN", "open:sesame\n")
    })
    .await;
    let basic = |pair| {
        format!(
            "proxy-authorization: Basic {}",
            BASE64_STANDARD.encode(pair)
        )
    };
    let (proxied, connect) = (
        format!("GET {}", origin.url("/")),
        format!("CONNECT {}", origin.addr()),
    );

    for wrong in [
        "x-none: 1",
        "watertight-token: open",
        "proxy-authorization: Bearer open",
        &basic("open:sesame"),
    ] {
        for (request, status) in [("GET /api/", 403), (&proxied, 407), (&connect, 407)] {
            let answer = sidecar.caller().await.call(request, &[wrong], "").await;
            answer.assert_problem(status, "token");
            assert_eq!(answer.header("proxy-authenticate").is_some(), status == 407);
        }
    }
    assert_eq!(origin.hits(), 0);

    for right in [
        "proxy-authorization: bearer open:sesame",
        "Watertight-Token: open:sesame",
        &basic("anyone:open:sesame"),
    ] {
        let mut caller = sidecar.caller().await;
        caller.call("GET /api/", &[right], "").await.assert_ok("in");
        caller.call(&proxied, &[right], "").await.assert_ok("in");
        caller.call(&connect, &[right], "").await.assert_ok("");
        caller.get("/").await.assert_ok("in");
    }
    assert!(
        origin
            .requests()
            .iter()
            .all(|it| !format!("{:?}", it.headers).contains("sesame")
                && it.header("proxy-authorization").is_none())
    );
}

#[tokio::test]
async fn configured_origins_only_refuses_the_others() {
    let (origin, other) = (
        Server::always(Reply::ok("in")),
        Server::always(Reply::ok("")),
    );
    let config =
        "[sidecar]\nconfigured_origins_only = true\n".to_owned() + &section("api", &origin, "");
    let sidecar = Sidecar::start(&config).await;
    let mut caller = sidecar.caller().await;
    caller.get(&origin.url("/")).await.assert_ok("in");
    caller
        .get(&other.url("/"))
        .await
        .assert_problem(403, "not_configured");
    caller
        .connect(other.addr())
        .await
        .assert_problem(403, "not_configured");
    assert_eq!(other.sockets().accepted(), 0);
}

/// The access log of an answered request, a refused one and an abandoned one.
async fn access_log(format: &str) -> (String, Vec<String>) {
    let origin = Server::start(|request| match request.path() {
        "/never" => Reply::never(),
        _ => Reply::ok("hello"),
    });
    let config = format!("[sidecar]\naccess_log = \"{format}\"\n") + &section("api", &origin, "");
    let mut sidecar = Sidecar::start(&config).await;
    let mut caller = sidecar.caller().await;
    let credentials = ["authorization: Bearer secret", "cookie: secret"];
    caller
        .call("GET /api/a\"b?key=secret", &credentials, "")
        .await
        .assert_ok("hello");
    caller
        .get(&format!("http://me:secret@{}/?secret", origin.addr()))
        .await;
    caller.ask("GET /api/never", &[], "").await;
    origin.until_hits(2).await;
    drop(caller);

    sidecar.process.signal(Signal::TERM);
    sidecar.process.exit().await;
    let log = sidecar.process.stdout();
    assert!(
        !(sidecar.process.stderr() + &log).contains("secret"),
        "{log}"
    );
    (origin.origin(), log.lines().map(str::to_owned).collect())
}

#[tokio::test]
async fn the_text_log_has_a_line_for_each_request_and_no_secret() {
    let (origin, lines) = access_log("text").await;
    assert_eq!(lines.len(), 3);
    assert!(
        lines[0].contains(&format!(r#" GET {origin} "/api/a\"b" 200 5 "#)),
        "{lines:?}"
    );
    let field = |line: usize, place: usize| lines[line].split(' ').nth(place).unwrap();
    assert_eq!(
        [0, 1, 2].map(|line| field(line, 8)),
        ["-", "bad_target", "caller_left"]
    );
    assert_eq!([0, 1, 2].map(|line| field(line, 9)), ["1", "0", "1"]);
}

#[tokio::test]
async fn the_json_log_has_an_object_for_each_request_and_no_secret() {
    let (origin, lines) = access_log("json").await;
    let lines: Vec<Value> = lines
        .iter()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    assert_eq!(lines[0]["origin"], origin);
    assert_eq!(lines[0]["path"], "/api/a\"b");
    assert_eq!(lines[0]["bytes"], 5);
    let statuses: Vec<_> = lines.iter().map(|it| it["status"].as_u64()).collect();
    assert_eq!(statuses, [Some(200), Some(400), None]);
}

#[tokio::test]
async fn a_web_page_that_points_its_name_at_loopback_is_refused() {
    let origin = Server::always(Reply::ok("in"));
    let sidecar = Sidecar::start(&section("api", &origin, "")).await;
    let port = sidecar.address.port();
    let mut caller = sidecar.caller().await;

    caller
        .send(format!(
            "GET /api/ HTTP/1.1\r\nhost: localhost:{port}\r\n\r\n"
        ))
        .await;
    caller.answer().await.assert_ok("in");
    caller
        .send(format!(
            "GET /api/ HTTP/1.1\r\nhost: page.test:{port}\r\n\r\n"
        ))
        .await;
    caller.answer().await.assert_problem(403, "foreign_host");
    assert_eq!(origin.requests().len(), 1);
}

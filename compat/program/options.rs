//! The options that change what goes on the wire, or how often.

use std::time::Duration;

use futures_util::future::{pending, select};
use reqwest::tls::{TlsInfo, Version};
use reqwest::{Certificate, Client, StatusCode, retry};
use testkit::{Authority, Reply, Server};
use tower::timeout::TimeoutLayer;

use crate::{Outcome, show};

pub(crate) async fn run() -> Outcome {
    let server = Server::start(|request| match request.path() {
        "/folded" => Reply::raw("HTTP/1.1 200 OK\r\na: 1\r\n 2\r\ncontent-length: 0\r\n\r\n"),
        "/old" => Reply::raw("no status line").then_close(),
        "/reason" => Reply::raw("HTTP/1.1 404 No Such Widget\r\ncontent-length: 0\r\n\r\n"),
        _ => Reply::status(503).header("a", "1").header("b", "2"),
    });
    let builder = || Client::builder().no_proxy();
    let folds = |on| builder().http1_allow_obsolete_multiline_headers_in_responses(on);
    let policy = || {
        retry::for_host("127.0.0.1").classify_fn(|attempt| match attempt.status() {
            Some(StatusCode::SERVICE_UNAVAILABLE) => attempt.retryable(),
            _ => attempt.success(),
        })
    };
    for (name, builder, path) in [
        ("folds allowed", folds(true), "/folded"),
        ("folds refused", folds(false), "/folded"),
        ("HTTP/0.9", builder().http09_responses(), "/old"),
        ("http1_max_headers", builder().http1_max_headers(1), "/"),
        ("retry", builder().retry(policy()), "/"),
        (
            "retry count",
            builder().retry(policy().max_retries_per_request(4)),
            "/",
        ),
        ("retry never", builder().retry(retry::never()), "/"),
        (
            "connector layer",
            builder().connector_layer(TimeoutLayer::new(Duration::from_secs(20))),
            "/",
        ),
    ] {
        let before = server.hits();
        let result = builder.build()?.get(server.url(path)).send().await;
        let result = result
            .map(|it| (it.status(), it.version()))
            .map_err(|it| it.is_request());
        show(name, (result, server.hits() - before));
    }

    let response = builder().build()?.get(server.url("/reason")).send().await?;
    let error = response.error_for_status().err().ok_or("it succeeded")?;
    show(
        "reason phrase",
        error.to_string().contains("404 No Such Widget"),
    );

    // `select` takes only futures that are `Unpin`.
    let call = builder().build()?.get(server.url("/")).send();
    let (response, _) = select(call, pending()).await.factor_first();
    show("send() needs no pinning", response?.status());

    let authority = Authority::new();
    let secure = Server::builder().tls(&authority).always(Reply::ok(""));
    let client = builder().tls_certs_only([Certificate::from_der(&authority.der())?]);
    let client = client
        .tls_version_max(Version::TLS_1_2)
        .tls_info(true)
        .build()?;
    let response = client.get(secure.url("/")).send().await?;
    let info = response.extensions().get::<TlsInfo>().ok_or("no TlsInfo")?;
    let is_capped = info.version() == Some(Version::TLS_1_2);
    show("tls_info", (info.peer_certificate().is_some(), is_capped));

    let request = http::Request::get(server.url("/"))
        .extension(7_u8)
        .body("")?;
    let request = http::Request::<reqwest::Body>::try_from(reqwest::Request::try_from(request)?)?;
    show("request extensions", request.extensions().get::<u8>());
    Ok(())
}

//! How failures are told apart.

use std::time::Duration;

use reqwest::{Client, Error, RequestBuilder};

use crate::{Httpbin, Outcome, show};

const SHORT: Duration = Duration::from_millis(200);

pub(crate) async fn run(httpbin: &Httpbin) -> Outcome {
    let client = &httpbin.client;
    let hasty = Client::builder().timeout(SHORT).build()?;
    let impatient = Client::builder().read_timeout(SHORT).build()?;
    let secure = Client::builder().https_only(true).build()?;
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let slow = httpbin.url("/delay/5");

    for (name, request) in [
        ("relative URL", client.get("/path")),
        ("foreign scheme", client.get("ftp://localhost/")),
        ("bad header", httpbin.get("/").header("x", "a\nb")),
        ("bad query", httpbin.get("/").query(&1)),
        ("https_only", secure.get(httpbin.url("/"))),
        ("refused", client.get(format!("http://{closed_port}/"))),
        ("client error", httpbin.get("/status/404")),
        ("server error", httpbin.get("/status/503")),
        ("too many redirects", httpbin.get("/redirect/11")),
        ("request timeout", client.get(&slow).timeout(SHORT)),
        ("client timeout", hasty.get(&slow)),
        ("read timeout", impatient.get(&slow)),
        ("not JSON", httpbin.get("/html")),
    ] {
        show(name, classes(&fail(request).await?));
    }

    let dripping = httpbin
        .get("/drip?duration=9&numbytes=3&delay=0")
        .timeout(SHORT * 10);
    show("timeout in the body", fail(dripping).await?.is_timeout());
    let patient = hasty.get(httpbin.url("/delay/0.4")).timeout(SHORT * 100);
    show("a request's timeout wins", patient.send().await?.status());

    let error = fail(httpbin.get("/status/500")).await?;
    show(
        "status and url",
        (error.status(), error.url().map(|url| url.path())),
    );
    show("without_url", error.without_url().url());
    let response = httpbin.get("/status/418").send().await?;
    show(
        "error_for_status_ref",
        (
            response.error_for_status_ref().is_err(),
            response.text().await?.len(),
        ),
    );
    let error = Client::builder().user_agent("a\nb").build().err();
    show("bad client", classes(&error.ok_or("it was built")?));
    Ok(())
}

async fn fail(request: RequestBuilder) -> Outcome<Error> {
    let call = async {
        request
            .send()
            .await?
            .error_for_status()?
            .json::<serde_json::Value>()
            .await
    };
    Ok(call
        .await
        .err()
        .ok_or("a call that should fail succeeded")?)
}

fn classes(error: &Error) -> Vec<&'static str> {
    let tests = [
        ("builder", error.is_builder()),
        ("request", error.is_request()),
        ("connect", error.is_connect()),
        ("timeout", error.is_timeout()),
        ("redirect", error.is_redirect()),
        ("status", error.is_status()),
        ("body", error.is_body()),
        ("decode", error.is_decode()),
    ];
    tests
        .iter()
        .filter(|test| test.1)
        .map(|test| test.0)
        .collect()
}

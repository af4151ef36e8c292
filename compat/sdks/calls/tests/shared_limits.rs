//! Three SDKs, each with clients of its own, under one `connections = 2`.

use async_openai::config::OpenAIConfig;
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;
use testkit::{Gate, Reply, Request, Server, until_eq, within};
use tokio::task::JoinSet;

/// Each SDK makes this many clients, and one call with each.
const CLIENTS: usize = 4;

fn answer(request: &Request) -> Reply {
    match request.path() {
        "/v1/models" => Reply::ok(
            r#"{"object":"list","data":[{"id":"model","object":"model","created":1,"owned_by":"mock"}]}"#,
        ),
        "/bucket/key" => Reply::ok("object")
            .header("etag", "\"1\"")
            .header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT"),
        _ => Reply::ok("page"),
    }
}

async fn openai(origin: String) -> String {
    let config = OpenAIConfig::new().with_api_key("key");
    let client = async_openai::Client::with_config(config.with_api_base(origin + "/v1"));
    client.models().list().await.unwrap().data.remove(0).id
}

async fn s3(origin: String) -> String {
    // With keys given, it asks no metadata service for any.
    let store = AmazonS3Builder::new()
        .with_endpoint(origin)
        .with_allow_http(true)
        .with_region("mock")
        .with_bucket_name("bucket")
        .with_access_key_id("id")
        .with_secret_access_key("secret");
    let object = store.build().unwrap().get(&"key".into()).await.unwrap();
    String::from_utf8(object.bytes().await.unwrap().into()).unwrap()
}

async fn middleware(origin: String) -> String {
    let policy = reqwest_retry::policies::ExponentialBackoff::builder().build_with_max_retries(3);
    let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
        .with(reqwest_retry::RetryTransientMiddleware::new_with_policy(
            policy,
        ))
        .build();
    let response = client.get(origin + "/page").send().await.unwrap();
    response.text().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn two_connections_hold_across_the_clients_of_three_sdks() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| answer(request).after(&held));
    let origin = server.origin();
    let limits = format!("[origins.\"{origin}\"]\nconnections = 2");
    reqwest::install(reqwest::Config::from_toml(&limits).unwrap()).unwrap();

    let mut calls = JoinSet::new();
    for _ in 0..CLIENTS {
        calls.spawn(openai(origin.clone()));
        calls.spawn(s3(origin.clone()));
        calls.spawn(middleware(origin.clone()));
    }
    let observer = reqwest::Client::new();
    let queued = || observer.stats().origins[&origin].queued;
    until_eq("the queue", 3 * CLIENTS - 2, queued).await;
    server.until_hits(2).await;
    gate.open();

    let mut answers = within("the calls", calls.join_all()).await;
    answers.sort();
    let expected = ["model", "object", "page"].map(|it| [it; CLIENTS]);
    assert_eq!(answers, expected.concat());
    assert_eq!((server.hits(), server.sockets().peak()), (3 * CLIENTS, 2));
}

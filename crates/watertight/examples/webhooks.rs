//! A webhook sender: many origins that are unknown in advance, and some of them broken.
//!
//! ```text
//! cargo run -p watertight --example webhooks
//! ```
//!
//! It starts four customers' endpoints on loopback, sends each of them twenty events and prints
//! what became of them.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use futures_util::future::join_all;
use tokio::net::TcpListener;
use watertight::redirect::Policy;
use watertight::{BreakerConfig, Client, OriginConfig, RetryConfig};

/// These apply to each customer separately, so one who stalls holds four sockets and no more.
fn limits() -> OriginConfig {
    OriginConfig::new()
        .connections(4)
        .queue(1_000)
        .timeout(Duration::from_secs(5))
        // Customers choose the URLs, so they must not reach our own network.
        .public_only(true)
        .retry(RetryConfig::new().trust_idempotency_key(true))
        .breaker(BreakerConfig::new().stall(Duration::from_secs(1)))
}

async fn deliver(client: &Client, url: &str, event: u32) -> String {
    let result = client
        .post(url)
        .header("idempotency-key", format!("event-{event}"))
        .header("content-type", "application/json")
        .body(format!(r#"{{"event": {event}}}"#))
        .send()
        .await;
    match result {
        Ok(response) if !response.status().is_success() => format!("got {}", response.status()),
        Ok(response) if response.attempts() > 1 => "delivered by a retry".to_owned(),
        Ok(_) => "delivered".to_owned(),
        Err(error) if error.may_have_been_sent() => format!("perhaps sent ({})", error.kind()),
        Err(error) => format!("never sent ({})", error.kind()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let customers = [
        ("healthy", start(Router::new().fallback(healthy)).await?),
        ("flaky", start(Router::new().fallback(flaky)).await?),
        ("stalled", start(Router::new().fallback(stalled)).await?),
        ("private", start(Router::new().fallback(healthy)).await?),
    ];

    let mut builder = Client::builder()
        .no_proxy()
        .total_connections(256)
        .defaults(limits())
        .redirect(Policy::none());
    // Only because this example runs on loopback. The last customer shows the rule at work.
    for (_, url) in &customers[..3] {
        builder = builder.origin(url, OriginConfig::new().public_only(false));
    }
    let client = builder.build()?;

    let started = Instant::now();
    let serve = async |(name, url): &(&str, String)| {
        let mut outcomes = BTreeMap::<_, u32>::new();
        for outcome in join_all((0..20).map(|event| deliver(&client, url, event))).await {
            *outcomes.entry(outcome).or_default() += 1;
        }
        println!("{name}, after {:.1?}: {outcomes:?}", started.elapsed());
    };
    join_all(customers.iter().map(serve)).await;
    println!("\n{}", client.stats());
    Ok(())
}

async fn healthy() -> StatusCode {
    StatusCode::NO_CONTENT
}

async fn flaky() -> StatusCode {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    match CALLS.fetch_add(1, Ordering::Relaxed) % 5 {
        0 => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::NO_CONTENT,
    }
}

async fn stalled() -> StatusCode {
    std::future::pending().await
}

async fn start(routes: Router) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

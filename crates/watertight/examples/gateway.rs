//! Several APIs behind one axum service. One of them stalls, and the others do not notice.
//!
//! ```text
//! cargo run -p watertight --example gateway
//! ```
//!
//! It starts the service and its APIs on loopback, sends a burst and prints what happened. With
//! `-- --serve` it then keeps running, so that you can call `/api/NAME` and `/stats` yourself.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, serve};
use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::time::sleep;
use watertight::{Client, OriginConfig};

struct Gateway {
    client: Client,
    apis: HashMap<&'static str, String>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let apis = HashMap::from([
        ("users", start_api(Duration::ZERO).await?),
        ("orders", start_api(Duration::ZERO).await?),
        ("reports", start_api(Duration::from_secs(3_600)).await?),
    ]);

    // Each API has slots that the others cannot take. The slow one also has a short queue and a
    // deadline, so its callers are turned away quickly.
    let reports = OriginConfig::new()
        .connections(4)
        .queue(16)
        .timeout(Duration::from_secs(2));
    let client = Client::builder()
        .no_proxy()
        .origin(&apis["users"], OriginConfig::new().connections(16))
        .origin(&apis["orders"], OriginConfig::new().connections(8))
        .origin(&apis["reports"], reports)
        .build()?;

    let routes = Router::new()
        .route("/api/{name}", get(relay))
        .route("/stats", get(stats))
        .with_state(Arc::new(Gateway { client, apis }));
    let address = start(routes).await?;

    send_a_burst(&address).await?;
    if std::env::args().any(|argument| argument == "--serve") {
        println!("serving on {address}");
        std::future::pending::<()>().await;
    }
    Ok(())
}

async fn relay(
    State(gateway): State<Arc<Gateway>>,
    Path(name): Path<String>,
) -> Result<String, (StatusCode, String)> {
    let unknown = || (StatusCode::NOT_FOUND, "no such API\n".to_owned());
    let api = gateway.apis.get(name.as_str()).ok_or_else(unknown)?;
    let response = gateway.client.get(api).send().await.map_err(explain)?;
    let response = response.error_for_status().map_err(explain)?;
    response.text().await.map_err(explain)
}

/// Our own limits are a 503. The API's slowness is a 504, and its other failures are a 502.
fn explain(error: watertight::Error) -> (StatusCode, String) {
    let status = if error.kind().is_refusal() {
        StatusCode::SERVICE_UNAVAILABLE
    } else if error.is_timeout() {
        StatusCode::GATEWAY_TIMEOUT
    } else {
        StatusCode::BAD_GATEWAY
    };
    (status, format!("{}\n", error.kind()))
}

async fn stats(State(gateway): State<Arc<Gateway>>) -> String {
    gateway.client.stats().to_string()
}

/// Plays the service's callers: fifty for the stalled API, and meanwhile one for each of the rest.
async fn send_a_burst(address: &str) -> Result<(), Box<dyn Error>> {
    let callers = Client::builder().no_proxy().build()?;
    let call = |path: &str| callers.get(format!("{address}{path}")).send();
    let burst = tokio::spawn(join_all((0..50).map(|_| call("/api/reports"))));
    sleep(Duration::from_millis(500)).await;

    for path in ["/api/users", "/api/orders"] {
        let started = Instant::now();
        let status = call(path).await?.status();
        println!("{path}: {status} in {:.1?}", started.elapsed());
    }
    println!("\n{}\n", call("/stats").await?.text().await?);

    let mut statuses = BTreeMap::<_, u32>::new();
    for response in burst.await? {
        *statuses.entry(response?.status()).or_default() += 1;
    }
    for (status, count) in statuses {
        println!("/api/reports: {count} x {status}");
    }
    Ok(())
}

async fn start_api(delay: Duration) -> std::io::Result<String> {
    start(Router::new().fallback(async move || {
        sleep(delay).await;
        "hello\n"
    }))
    .await
}

async fn start(routes: Router) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = format!("http://{}", listener.local_addr()?);
    tokio::spawn(serve(listener, routes).into_future());
    Ok(address)
}

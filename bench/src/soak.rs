//! Faults and cancellations for minutes on end. The driver watches memory and descriptors.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::{sleep, timeout};
use watertight::{BreakerConfig, Client, OriginConfig, RetryConfig};

use crate::callers;

const CALLERS: usize = 200;
/// Origins without a section, called now and then, so that entries and idle sockets come and go.
const STRANGERS: usize = 2_000;
/// Half of all calls get a plain answer.
const PATHS: [&str; 12] = [
    "/ok",
    "/ok",
    "/ok",
    "/ok",
    "/ok",
    "/ok",
    "/slow",
    "/large",
    "/stall",
    "/close",
    "/reset",
    "/unavailable",
];

/// One soak.
#[derive(clap::Args)]
pub struct Args {
    /// The four origins of `load origins`
    #[arg(required = true, num_args = 4)]
    origins: Vec<watertight::Origin>,
    #[arg(long)]
    seconds: f64,
}

/// Prints how the calls ended, and fails if any slot is still held afterwards.
pub async fn run(args: Args) -> Result<()> {
    let client = client(&args.origins)?;
    let end = Instant::now() + Duration::from_secs_f64(args.seconds);
    let origins = Arc::new(args.origins);
    let tallies = callers(CALLERS, |seed| {
        let (client, origins) = (client.clone(), origins.clone());
        let mut random = fastrand::Rng::with_seed(seed as u64);
        async move {
            let [mut answered, mut failed, mut cancelled] = [0_u64; 3];
            while Instant::now() < end {
                let origin = match origins.get(random.usize(..=origins.len())) {
                    Some(origin) => origin.to_string(),
                    None => format!(
                        "http://{}:{}",
                        stranger(random.usize(..STRANGERS)),
                        origins[0].port()
                    ),
                };
                let url = origin + PATHS[random.usize(..PATHS.len())];
                let patience = Duration::from_millis(random.u64(..400));
                match timeout(patience, call(&client, &url, random.u8(..8))).await {
                    Ok(Ok(())) => answered += 1,
                    Ok(Err(_)) => failed += 1,
                    Err(_) => cancelled += 1,
                }
                // A refusal comes without a wait, and would let this caller starve the rest.
                tokio::task::yield_now().await;
            }
            Ok([answered, failed, cancelled])
        }
    });
    let tallies = tallies.await?;
    sleep(Duration::from_secs(1)).await;
    let stats = client.stats();
    ensure!(
        stats.origins.values().all(|origin| origin.size == 0),
        "slots leaked:\n{stats}"
    );

    let sum = |column: usize| tallies.iter().map(|tally| tally[column]).sum::<u64>();
    println!(
        "{}",
        json!({ "answered": sum(0), "failed": sum(1), "cancelled": sum(2) })
    );
    Ok(())
}

fn client(origins: &[watertight::Origin]) -> Result<Client> {
    let brief = Duration::from_millis(200);
    let defaults = OriginConfig::new()
        .queue(64)
        .queue_timeout(brief)
        .read_timeout(brief)
        .idle_timeout(Duration::from_secs(2));
    let breaker = BreakerConfig::new().failures(4).cool_down(brief);
    let sections = [
        OriginConfig::new().connections(16).borrow(56),
        OriginConfig::new().connections(8).retry(RetryConfig::new()),
        OriginConfig::new().connections(16).breaker(breaker),
        OriginConfig::new().connections(32),
    ];
    let mut builder = Client::builder()
        .no_proxy()
        .total_connections(104)
        .defaults(defaults);
    for (origin, section) in origins.iter().zip(sections) {
        builder = builder.origin(origin.as_str(), section);
    }
    for n in 0..STRANGERS {
        builder = builder.resolve(
            &stranger(n),
            SocketAddr::from((Ipv4Addr::LOCALHOST, origins[0].port())),
        );
    }
    Ok(builder.build()?)
}

fn stranger(n: usize) -> String {
    format!("stranger-{n}.test")
}

/// One call in eight is a POST, and another drops its response unread.
async fn call(client: &Client, url: &str, manner: u8) -> watertight::Result<()> {
    match manner {
        0 => client
            .post(url)
            .body("soak")
            .send()
            .await?
            .bytes()
            .await
            .map(drop),
        1 => client.get(url).send().await.map(drop),
        _ => client.get(url).send().await?.bytes().await.map(drop),
    }
}

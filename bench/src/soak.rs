//! Faults and cancellations for minutes on end. The driver watches memory and descriptors.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::{sleep, timeout};
use watertight::{Client, Config};

use crate::callers;

const CALLERS: usize = 200;
/// Origins without a section, called now and then, so that entries and idle sockets come and go.
const STRANGERS: usize = 2_000;
const TENANTS: usize = 5_000;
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
    /// The URL of the fleet's store
    #[arg(long)]
    store: String,
}

/// Prints how the calls ended, and fails if any slot is still held afterwards.
pub async fn run(args: Args) -> Result<()> {
    let client = client(&args.origins, &args.store)?;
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
                // The first origin has no tenants, since those would keep it from taking loans.
                let tenant = (origin != origins[0].as_str()).then(|| random.usize(..TENANTS));
                let url = origin + PATHS[random.usize(..PATHS.len())];
                let patience = Duration::from_millis(random.u64(..400));
                match timeout(patience, call(&client, &url, tenant, random.u8(..8))).await {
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

fn client(origins: &[watertight::Origin], store: &str) -> Result<Client> {
    let [first, second, third, fourth] = [0, 1, 2, 3].map(|index| &origins[index]);
    let config = Config::from_toml(&format!(
        r#"
        total_connections = 104
        fleet.url = "{store}"

        [defaults]
        queue = 64
        queue_timeout = "200ms"
        read_timeout = "200ms"
        idle_timeout = "2s"

        [origins."{first}"]
        connections = 16
        borrow = 56

        [origins."{second}"]
        connections = 8
        retry = true
        routes.stall = {{ paths = "/stall", in_flight = 2, breaker = true }}
        routes.large = {{ paths = "/large", priority = "low" }}
        tenants = {{ in_flight = 2, quota = "5/2s" }}

        [origins."{third}"]
        connections = 16
        breaker = {{ failures = 4, cool_down = "200ms" }}
        follow_limits = true
        adaptive = true

        [origins."{fourth}"]
        connections = 32
        fleet = {{ rate = "2000/s", quota = "5000/3s", in_flight = 30 }}
        "#
    ))?;
    let mut builder = Client::builder().no_proxy().config(config);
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
async fn call(
    client: &Client,
    url: &str,
    tenant: Option<usize>,
    manner: u8,
) -> watertight::Result<()> {
    let mut request = match manner {
        0 => client.post(url).body("soak"),
        _ => client.get(url),
    };
    if let Some(tenant) = tenant {
        request = request.tenant(tenant.to_string());
    }
    let response = request.send().await?;
    match manner {
        1 => Ok(()),
        _ => response.bytes().await.map(drop),
    }
}

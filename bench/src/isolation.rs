//! A healthy origin's latency while another origin is in trouble.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use watertight::{Client, ErrorKind, OriginConfig};

use crate::peer::{Kind, Peer, Setup, origin_of};
use crate::{another_round, callers};

const HEALTHY_CALLERS: usize = 8;
const HEALTHY_SLOTS: usize = 16;
const SICK_SLOTS: usize = 32;

/// A round of requests to the healthy origin for each line on stdin.
#[derive(clap::Args)]
pub struct Args {
    healthy_url: String,
    /// A URL that never answers
    sick_url: String,
    #[arg(long, default_value = "watertight")]
    peer: Kind,
    #[arg(long)]
    requests: usize,
    /// Requests to leave waiting, behind those that fill the sick origin's slots
    #[arg(long)]
    queued: Option<usize>,
    /// Watertight only: another thread is refused as fast as it can ask, by this client or by one of its own
    #[arg(long, requires = "queued", conflicts_with = "peer")]
    refused_by: Option<Refuser>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Refuser {
    Same,
    Other,
}

/// Prints each round's p99, or no figure if the healthy origin is not served at all.
pub async fn run(args: Args) -> Result<()> {
    let peer = troubled(&args).await?;
    let refuser = match args.refused_by {
        Some(Refuser::Same) => peer.watertight().cloned(),
        Some(Refuser::Other) => troubled(&args).await?.watertight().cloned(),
        None => None,
    };
    while another_round().await? {
        let Ok(first) = timeout(Duration::from_secs(1), peer.get(&args.healthy_url)).await else {
            println!("{{}}");
            continue;
        };
        first?;
        let stop = Arc::new(AtomicBool::new(false));
        let started = Instant::now();
        let storm = refuser
            .clone()
            .map(|client| storm(client, args.sick_url.clone(), stop.clone()));
        let p99 = p99(&peer, &args).await;
        stop.store(true, Relaxed);
        let refusals = match storm {
            Some(storm) => storm.await??,
            None => 0,
        };
        let figures = json!({
            "p99_us": p99?.as_secs_f64() * 1e6,
            "refusals_per_second": refusals as f64 / started.elapsed().as_secs_f64(),
        });
        println!("{figures}");
    }
    Ok(())
}

/// A client whose calls to the sick origin have piled up.
async fn troubled(args: &Args) -> Result<Arc<Peer>> {
    let (healthy, sick) = (origin_of(&args.healthy_url), origin_of(&args.sick_url));
    let queued = args.queued.unwrap_or(0);
    let mut setup = Setup::reserving(&[(healthy, HEALTHY_SLOTS), (sick, SICK_SLOTS)]);
    let patient = OriginConfig::new().queue_timeout(Duration::from_secs(3600));
    setup.config = setup.config.defaults(patient.queue(queued));
    let peer = Arc::new(Peer::new(args.peer, setup)?);
    if args.queued.is_none() {
        return Ok(peer);
    }
    for _ in 0..SICK_SLOTS + queued {
        let (peer, url) = (peer.clone(), args.sick_url.clone());
        tokio::spawn(async move { peer.get(&url).await });
    }
    // Tasks start in order, so once this one has run, all the others are waiting.
    tokio::spawn(sleep(Duration::from_millis(200))).await?;
    if let Some(client) = peer.watertight() {
        let waiting = client.stats().origins[sick].queued;
        ensure!(
            waiting == queued,
            "{waiting} requests are queued, not {queued}"
        );
    }
    Ok(peer)
}

async fn p99(peer: &Arc<Peer>, args: &Args) -> Result<Duration> {
    let share = args.requests / HEALTHY_CALLERS;
    let latencies = callers(HEALTHY_CALLERS, |_| {
        let (peer, url) = (peer.clone(), args.healthy_url.clone());
        async move {
            let mut latencies = Vec::with_capacity(share);
            for _ in 0..share {
                let started = Instant::now();
                peer.get(&url).await?;
                latencies.push(started.elapsed());
            }
            Ok(latencies)
        }
    });
    let mut latencies = latencies.await?.concat();
    latencies.sort();
    let p99 = latencies.get(latencies.len() * 99 / 100);
    p99.copied().context("too few requests")
}

/// Asks a full origin again and again from a thread of its own, and counts the refusals.
fn storm(client: Client, url: String, stop: Arc<AtomicBool>) -> JoinHandle<Result<u64>> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || {
        runtime.block_on(async {
            let mut refusals = 0;
            while !stop.load(Relaxed) {
                let kind = client
                    .get(&url)
                    .send()
                    .await
                    .err()
                    .map(|error| error.kind());
                ensure!(
                    kind == Some(ErrorKind::QueueFull),
                    "not refused, but {kind:?}"
                );
                refusals += 1;
            }
            Ok(refusals)
        })
    })
}

//! Four origins share 72 sockets. The first surges and then stalls, and the fourth comes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use watertight::{Config, OriginConfig};

use crate::callers;
use crate::peer::{Kind, Peer, Setup};

const SLOTS: [usize; 4] = [16, 8, 16, 32];
const SURGING_CALLERS: usize = 200;
const STEADY_CALLERS: usize = 5;
const SETTLE: Duration = Duration::from_millis(400);

/// One run of the story.
#[derive(clap::Args)]
pub struct Args {
    /// The four origins of `load origins`
    #[arg(required = true, num_args = 4)]
    origins: Vec<String>,
    #[arg(long, default_value = "watertight")]
    peer: Kind,
    /// The first origin's `borrow`
    #[arg(long, default_value_t = 0)]
    borrow: usize,
    /// For how long the surge is measured
    #[arg(long)]
    seconds: f64,
}

/// What the callers share.
#[derive(Default)]
struct Story {
    stalled: AtomicBool,
    surge_answers: AtomicUsize,
}

/// Prints the rate of the surge, and the slowest of the owner's calls if they are served at all.
pub async fn run(args: Args) -> Result<()> {
    let peer = Arc::new(Peer::new(args.peer, setup(&args))?);
    let story = Arc::new(Story::default());
    let (first, fourth) = (&args.origins[0], &args.origins[3]);

    let mut background = JoinSet::new();
    for _ in 0..STEADY_CALLERS {
        background.spawn(steady(peer.clone(), fourth.clone(), story.clone()));
    }
    for _ in 0..SURGING_CALLERS {
        background.spawn(surging(peer.clone(), first.clone(), story.clone()));
    }
    sleep(SETTLE).await;
    let (started, before) = (Instant::now(), story.surge_answers.load(Relaxed));
    sleep(Duration::from_secs_f64(args.seconds)).await;
    let answers = story.surge_answers.load(Relaxed) - before;
    let mut figures = json!({ "per_second": answers as f64 / started.elapsed().as_secs_f64() });

    story.stalled.store(true, Relaxed);
    sleep(SETTLE).await;
    let started = Instant::now();
    let posts = callers(SLOTS[3], |_| {
        let (peer, url) = (peer.clone(), format!("{fourth}/slow"));
        async move { peer.call(Method::POST, &url).await }
    });
    if let Ok(answers) = timeout(Duration::from_secs(1), posts).await {
        answers?;
        figures["owner_ms"] = json!(started.elapsed().as_secs_f64() * 1e3);
    }
    while let Some(ended) = background.try_join_next() {
        ended??;
    }
    if let Some(client) = peer.watertight() {
        let total = client.stats().total;
        ensure!(
            total.peak_sockets <= total.limit,
            "{} sockets at once",
            total.peak_sockets
        );
    }
    println!("{figures}");
    Ok(())
}

fn setup(args: &Args) -> Setup<'_> {
    let slots: Vec<_> = args.origins.iter().map(String::as_str).zip(SLOTS).collect();
    let mut config = Config::new().total_connections(SLOTS.iter().sum());
    for (&(origin, slots), borrow) in slots.iter().zip([args.borrow, 0, 0, 0]) {
        config = config.origin(
            origin,
            OriginConfig::new().connections(slots).borrow(borrow),
        );
    }
    Setup {
        slots,
        config,
        ca_file: None,
    }
}

async fn surging(peer: Arc<Peer>, origin: String, story: Arc<Story>) -> Result<()> {
    while !story.stalled.load(Relaxed) {
        peer.get(&format!("{origin}/slow")).await?;
        story.surge_answers.fetch_add(1, Relaxed);
    }
    peer.get(&format!("{origin}/stall")).await.map(drop)
}

async fn steady(peer: Arc<Peer>, origin: String, story: Arc<Story>) -> Result<()> {
    while !story.stalled.load(Relaxed) {
        peer.get(&format!("{origin}/slow")).await?;
    }
    Ok(())
}

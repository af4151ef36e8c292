//! The rate that eager callers get from an origin with `rate`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use watertight::{Client, OriginConfig, Rate};

use crate::callers;
use crate::peer::Peer;

const CALLERS: usize = 64;

/// One run at one rate.
#[derive(clap::Args)]
pub struct Args {
    url: String,
    #[arg(long)]
    per_second: u32,
    #[arg(long)]
    seconds: f64,
}

/// Prints the rate at which answers came, and the most that came within any one second.
pub async fn run(args: Args) -> Result<()> {
    let limited = OriginConfig::new().rate(Rate::per_second(args.per_second));
    let peer = Arc::new(Peer::from(
        Client::builder().no_proxy().defaults(limited).build()?,
    ));
    let end = Instant::now() + Duration::from_secs_f64(args.seconds);
    let answers = callers(CALLERS, |_| {
        let (peer, url) = (peer.clone(), args.url.clone());
        async move {
            let mut answers = Vec::new();
            while let Ok(answer) = timeout_at(end, peer.get(&url)).await {
                answer?;
                answers.push(Instant::now());
            }
            Ok(answers)
        }
    });
    let mut answers = answers.await?.concat();
    answers.sort();
    let [first, .., last] = answers[..] else {
        bail!("fewer than two answers");
    };
    let in_second_from = |(index, &start): (usize, &Instant)| {
        answers[index..].partition_point(|&at| at < start + Duration::from_secs(1))
    };
    let figures = json!({
        "per_second": (answers.len() - 1) as f64 / (last - first).as_secs_f64(),
        "busiest_second": answers.iter().enumerate().map(in_second_from).max(),
    });
    println!("{figures}");
    Ok(())
}

//! Counts what a client allocates. Counting costs time, which is why `load` is another binary.

use std::alloc::System;

use anyhow::{Result, ensure};
use bench::fetch::{self, Load};
use bench::peer::{DEFAULT_SLOTS, origin_of};
use clap::Parser;
use futures_util::FutureExt;
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use watertight::{Client, OriginConfig};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[derive(Parser)]
enum Measure {
    /// Allocations per request, on warm connections
    Fetch(fetch::Args),
    /// Bytes that Watertight holds for each request in a queue
    Waiters {
        /// A URL that never answers
        url: String,
        #[arg(long)]
        waiters: usize,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let figures = match Measure::parse() {
        Measure::Fetch(args) => per_request(&args).await?,
        Measure::Waiters { url, waiters } => per_waiter(&url, waiters).await?,
    };
    println!("{figures}");
    Ok(())
}

async fn per_request(args: &fetch::Args) -> Result<Value> {
    let load = Load::new(args).await?;
    load.round().await?;
    let region = Region::new(HEAP);
    load.round().await?;
    let change = region.change();
    Ok(json!({
        "allocations": (change.allocations + change.reallocations) as f64 / args.requests as f64,
        "bytes": change.bytes_allocated as f64 / args.requests as f64,
    }))
}

async fn per_waiter(url: &str, waiters: usize) -> Result<Value> {
    let roomy = OriginConfig::new().queue(waiters);
    let client = Client::builder().no_proxy().defaults(roomy).build()?;
    for _ in 0..DEFAULT_SLOTS {
        tokio::spawn(client.get(url).send());
    }
    let pool = || {
        client
            .stats()
            .origins
            .remove(origin_of(url))
            .unwrap_or_default()
    };
    while pool().running < DEFAULT_SLOTS {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }

    let mut futures = Vec::with_capacity(waiters);
    let region = Region::new(HEAP);
    let held = || {
        let change = region.change();
        (change.bytes_allocated as f64 - change.bytes_deallocated as f64) / waiters as f64
    };
    let mut requests = Vec::with_capacity(waiters);
    for _ in 0..waiters {
        requests.push(client.get(url).build()?);
    }
    let request_bytes = held();
    for request in requests {
        let mut future = Box::pin(client.execute(request));
        ensure!(
            future.as_mut().now_or_never().is_none(),
            "a request did not wait"
        );
        futures.push(future);
        tokio::task::yield_now().await;
    }
    let waiter_bytes = held();
    ensure!(pool().queued == waiters, "not every request is queued");
    Ok(json!({ "request_bytes": request_bytes, "further_bytes": waiter_bytes - request_bytes }))
}

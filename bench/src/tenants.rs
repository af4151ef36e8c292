//! What a request costs under a configuration, and as its origin's tenants grow in number.

use anyhow::Result;
use cpu_time::ProcessTime;
use serde_json::json;
use watertight::{Client, Config};

use crate::{another_round, callers};

/// A round of requests for each line on stdin. The tenants take turns, from round to round.
#[derive(clap::Args)]
pub struct Args {
    url: String,
    /// With none, requests name no tenant
    #[arg(long)]
    tenants: usize,
    #[arg(long)]
    callers: usize,
    /// Requests in a round
    #[arg(long)]
    requests: usize,
    /// The configuration, as TOML
    #[arg(long)]
    toml: String,
}

/// Prints the CPU time per request of each round.
pub async fn run(args: Args) -> Result<()> {
    let config = Config::from_toml(&args.toml)?;
    let client = Client::builder().no_proxy().config(config).build()?;
    let mut sent = 0;
    println!("{{}}");
    while another_round().await? {
        let cpu_before = ProcessTime::try_now()?;
        callers(args.callers, |caller| {
            let (client, url) = (client.clone(), args.url.clone());
            let share = (sent + caller..sent + args.requests).step_by(args.callers);
            async move {
                for number in share {
                    let mut request = client.get(&url);
                    if let Some(tenant) = number.checked_rem(args.tenants) {
                        request = request.tenant(format!("customer-{tenant:08}"));
                    }
                    request.send().await?.bytes().await?;
                }
                Ok(())
            }
        })
        .await?;
        sent += args.requests;
        let cpu_us = cpu_before.try_elapsed()?.as_secs_f64() * 1e6 / args.requests as f64;
        println!("{}", json!({ "cpu_us": cpu_us }));
    }
    Ok(())
}

//! `watertight suggest`: a configuration that is sized from what a running sidecar has seen.
//!
//! The stats and the [`history`] give each origin's [`demand`]. [`sizing`] turns that into numbers,
//! [`report`] and [`section`] decide what to say, and [`document`] writes it as TOML.

mod demand;
mod document;
mod history;
mod report;
mod section;
mod sizing;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use watertight::{Config, Origin};

use crate::stats;

#[derive(clap::Args)]
pub(crate) struct SuggestArgs {
    /// The sidecar's admin address
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7481", value_parser = stats::admin_origin)]
    admin: Origin,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(args: &SuggestArgs) -> Result<ExitCode> {
    let client = stats::admin_client(Duration::from_secs(30))?;
    let stats = stats::fetch(&client, &args.admin).await?;
    let origins = stats.pools.origins.iter();
    let held_up = origins.filter(|(_, origin)| demand::was_held_up(origin));
    let held_up: Vec<_> = held_up.map(|(origin, _)| origin.as_str()).collect();
    let history = history::fetch(&client, &args.admin, &held_up).await?;

    let text = report::write(&stats, &history);
    let _ = Config::from_toml(&text).context("these stats give no valid configuration")?;
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

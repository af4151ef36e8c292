//! Fetches a list of URLs all at once, and prints the stats.
//!
//! ```sh
//! cargo run -p watertight --example fan_out -- watertight.toml urls.txt
//! ```
//!
//! There is no semaphore here: each origin's pool decides how many of its requests run.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use futures_util::future::join_all;
use watertight::{Client, Config};

#[tokio::main]
async fn main() -> ExitCode {
    run().await.unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::from(2)
    })
}

async fn run() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [config, list] = &arguments[..] else {
        return Err("usage: fan_out CONFIG.toml URLS.txt (one URL on each line)".into());
    };
    let client = Client::from_config(Config::from_file(config)?)?;
    let list = fs::read_to_string(list).map_err(|error| format!("{list}: {error}"))?;
    let lines = list.trim_start_matches('\u{feff}').lines().map(str::trim);
    let urls = lines.filter(|line| !line.is_empty());

    let start = Instant::now();
    let results = join_all(urls.map(|url| fetch(&client, url))).await;

    let (mut fetched, mut bytes) = (0, 0);
    let mut failures = BTreeMap::<String, usize>::new();
    for result in &results {
        match result {
            Ok(length) => (fetched, bytes) = (fetched + 1, bytes + length),
            Err(error) => *failures.entry(error.to_string()).or_default() += 1,
        }
    }
    println!("{}", client.stats());
    println!(
        "fetched {fetched} of {} URLs, {bytes} bytes, in {:.1?}",
        results.len(),
        start.elapsed()
    );
    for (message, count) in &failures {
        eprintln!("{count} failed: {message}");
    }
    Ok(u8::from(!failures.is_empty()).into())
}

/// Returns the length of the body, which is never held whole.
async fn fetch(client: &Client, url: &str) -> watertight::Result<usize> {
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut length = 0;
    while let Some(chunk) = response.chunk().await? {
        length += chunk.len();
    }
    Ok(length)
}

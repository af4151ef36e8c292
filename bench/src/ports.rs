//! Requests that each end their connection. The driver counts what they leave in TIME_WAIT.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::timeout;

use crate::peer::{Kind, Peer, Setup, origin_of};
use crate::{another_round, callers};

const SLOTS: usize = 32;

/// One run of requests.
#[derive(clap::Args)]
pub struct Args {
    url: String,
    #[arg(long, default_value = "watertight")]
    peer: Kind,
    #[arg(long)]
    requests: usize,
    /// Give each request up after this many milliseconds
    #[arg(long)]
    patience: u64,
}

/// Prints how many requests were answered. The others were given up.
pub async fn run(args: Args) -> Result<()> {
    let setup = Setup::reserving(&[(origin_of(&args.url), SLOTS)]);
    let peer = Arc::new(Peer::new(args.peer, setup)?);
    let answered = callers(SLOTS, |caller| {
        let (peer, url) = (peer.clone(), args.url.clone());
        async move {
            let mut answered = 0;
            for _ in (caller..args.requests).step_by(SLOTS) {
                if let Ok(answer) =
                    timeout(Duration::from_millis(args.patience), peer.get(&url)).await
                {
                    answer?;
                    answered += 1;
                }
            }
            Ok(answered)
        }
    });
    println!(
        "{}",
        json!({ "answered": answered.await?.iter().sum::<usize>() })
    );
    // Leaving would close the idle connections, and they would be counted too.
    another_round().await?;
    Ok(())
}

//! The plain case: callers that each send a GET, read its body and send the next.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use serde_json::json;
use watertight::{Client, Config, OriginConfig, Url};

use crate::peer::{DEFAULT_SLOTS, Kind, Peer, Setup, origin_of};
use crate::{another_round, callers};

/// With `--origins`, how many of them take the traffic.
const BUSY_ORIGINS: usize = 10;

/// A round of requests.
#[derive(clap::Args)]
pub struct Args {
    /// What to fetch
    pub url: String,
    /// The client
    #[arg(long, default_value = "watertight")]
    pub peer: Kind,
    /// Requests in a round
    #[arg(long, default_value_t = 10_000)]
    pub requests: usize,
    /// Tasks that share the requests
    #[arg(long, default_value_t = 32)]
    callers: usize,
    /// The authority behind an https URL
    #[arg(long)]
    ca_file: Option<PathBuf>,
    /// Watertight only: know this many names for the server, and keep ten of them busy
    #[arg(long, conflicts_with_all = ["peer", "ca_file"])]
    origins: Option<usize>,
    /// Run a round for each line on stdin, and not just one
    #[arg(long)]
    rounds: bool,
}

/// A client, and the work for it.
pub struct Load {
    peer: Arc<Peer>,
    urls: Vec<String>,
    requests: usize,
    callers: usize,
}

/// Prints the CPU time and the rate of each round.
pub async fn run(args: Args) -> Result<()> {
    let load = Load::new(&args).await?;
    if !args.rounds {
        return load.timed_round().await;
    }
    while another_round().await? {
        load.timed_round().await?;
    }
    Ok(())
}

impl Load {
    /// Builds the client. Watertight keeps its defaults, unless the callers outnumber its queue.
    pub async fn new(args: &Args) -> Result<Self> {
        let (peer, urls) = match args.origins {
            Some(count) => crowded(&args.url, count).await?,
            None => {
                let mut defaults = OriginConfig::new().queue(args.callers.max(10_000));
                if let Some(path) = &args.ca_file {
                    defaults = defaults.ca_file(path);
                }
                let setup = Setup {
                    slots: vec![(origin_of(&args.url), DEFAULT_SLOTS)],
                    config: Config::new().defaults(defaults),
                    ca_file: args.ca_file.as_deref(),
                };
                (Peer::new(args.peer, setup)?, vec![args.url.clone()])
            }
        };
        Ok(Self {
            peer: Arc::new(peer),
            urls,
            requests: args.requests,
            callers: args.callers,
        })
    }

    /// Sends the requests, and returns how many bytes of body came back.
    pub async fn round(&self) -> Result<usize> {
        let received = callers(self.callers, |caller| {
            let peer = self.peer.clone();
            let url = self.urls[caller % self.urls.len()].clone();
            let share = (caller..self.requests).step_by(self.callers);
            async move {
                let mut received = 0;
                for _ in share {
                    received += peer.get(&url).await?.len();
                }
                Ok(received)
            }
        });
        Ok(received.await?.into_iter().sum())
    }

    async fn timed_round(&self) -> Result<()> {
        let (started, cpu_before) = (Instant::now(), ProcessTime::try_now()?);
        let received = self.round().await?;
        let (elapsed, cpu) = (started.elapsed(), cpu_before.try_elapsed()?);
        let requests = self.requests as f64;
        let figures = json!({
            "cpu_us": cpu.as_secs_f64() * 1e6 / requests,
            "per_second": requests / elapsed.as_secs_f64(),
            "body_bytes": received as f64 / requests,
        });
        println!("{figures}");
        Ok(())
    }
}

/// A client that has called `count` origins and kept no socket to any, and the URLs to keep busy.
async fn crowded(url: &str, count: usize) -> Result<(Peer, Vec<String>)> {
    let url = Url::parse(url)?;
    let port = url.port().context("the URL needs a port")?;
    let mut builder = Client::builder().no_proxy();
    let mut urls = Vec::new();
    for host in (0..count).map(|n| format!("origin-{n:05}.test")) {
        // A section keeps the origin's entry from expiring; an empty one reserves nothing.
        builder = builder
            .resolve(&host, SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
            .origin(format!("http://{host}:{port}"), OriginConfig::new());
        urls.push(format!("http://{host}:{port}{}", url.path()));
    }
    let client = builder.build()?;
    for url in &urls {
        client
            .get(url)
            .header("connection", "close")
            .send()
            .await?
            .bytes()
            .await?;
    }
    ensure!(
        client.stats().origins.len() == count,
        "the client forgot origins"
    );
    urls.truncate(BUSY_ORIGINS);
    Ok((client.into(), urls))
}

//! Requests that each cost a connection, which is what uses up ephemeral ports.

use std::error::Error;
use std::net::Ipv4Addr;
use std::process::Command;
use std::time::Duration;
use std::{io, iter};

use clap::ValueEnum;
use futures_util::{StreamExt, future, stream};
use testkit::{ClosedPort, Reply, Server};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use watertight::OriginConfig;

use crate::{Library, Result};

const SLOTS: usize = 32;
const PATIENCE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Ending {
    /// The request's own timeout passes.
    Timeout,
    /// The caller drops the future.
    Cancel,
    /// The origin says `Connection: close`, and leaves the closing to the client.
    Close,
}

pub(crate) async fn run(library: Library, ending: Ending, port: u16, count: usize) -> Result {
    let server = Server::builder()
        .on(ClosedPort::at((Ipv4Addr::LOCALHOST, port).into())?)
        .start(|request| match request.path() {
            "/stall" => Reply::never(),
            "/close" => Reply::ok("bye").header("connection", "close"),
            _ => Reply::ok("fine"),
        });
    let client = Capped::new(library, &server)?;

    let (client, server) = (&client, &server);
    let request = |number| async move {
        // An origin that never answers has its dials paced, and too few would be made to prove
        // anything. So this one answers now and then.
        if number % 8 == 0 {
            client.get(&server.url("/"), None).await?;
        }
        let stall = server.url("/stall");
        match ending {
            Ending::Timeout => client.get(&stall, Some(PATIENCE)).await,
            Ending::Cancel => timeout(PATIENCE, client.get(&stall, None))
                .await
                .unwrap_or(Ok(())),
            Ending::Close => client.get(&server.url("/close"), None).await,
        }
    };
    let errors = stream::iter(0..count).map(request).buffer_unordered(SLOTS);
    let errors: Vec<_> = errors
        .filter_map(|it| future::ready(it.err()))
        .collect()
        .await;

    let (out_of_ports, others): (Vec<_>, Vec<_>) =
        errors.into_iter().partition(|it| is_out_of_ports(&**it));
    if let Some(error) = others.into_iter().next() {
        return Err(error);
    }
    // Counted while the client lives: its idle connections close with a FIN when the program ends.
    let (accepted, time_wait) = (server.sockets().accepted(), in_time_wait(port)?);
    println!("{accepted} {} {time_wait}", out_of_ports.len());
    Ok(())
}

enum Capped {
    Watertight(watertight::Client),
    Reqwest(reqwest::Client, Semaphore),
}

impl Capped {
    fn new(library: Library, server: &Server) -> Result<Self> {
        Ok(match library {
            Library::Watertight => {
                let builder = watertight::Client::builder().no_proxy();
                let pool = OriginConfig::new().connections(SLOTS);
                Self::Watertight(builder.origin(server.origin(), pool).build()?)
            }
            Library::Reqwest => Self::Reqwest(
                reqwest::Client::builder().no_proxy().build()?,
                Semaphore::new(SLOTS),
            ),
        })
    }

    /// Running into `limit` counts as success.
    async fn get(&self, url: &str, limit: Option<Duration>) -> Result {
        macro_rules! get {
            ($client:expr) => {{
                let mut request = $client.get(url);
                if let Some(limit) = limit {
                    request = request.timeout(limit);
                }
                match async { request.send().await?.bytes().await }.await {
                    Err(error) if !(limit.is_some() && error.is_timeout()) => Err(error.into()),
                    _ => Ok(()),
                }
            }};
        }
        match self {
            Self::Watertight(client) => get!(client),
            Self::Reqwest(client, semaphore) => {
                let _permit = semaphore.acquire().await?;
                get!(client)
            }
        }
    }
}

fn in_time_wait(port: u16) -> Result<usize> {
    let filter = format!("dport = :{port}");
    let ss = Command::new("ss")
        .args(["-Htn", "state", "time-wait", &filter])
        .output()?;
    if !ss.status.success() {
        return Err(String::from_utf8_lossy(&ss.stderr).into());
    }
    Ok(String::from_utf8(ss.stdout)?.lines().count())
}

fn is_out_of_ports(error: &(dyn Error + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|error| error.kind() == io::ErrorKind::AddrNotAvailable)
}

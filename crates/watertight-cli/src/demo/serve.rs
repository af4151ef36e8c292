//! `watertight demo --serve`: a sidecar with traffic through it and trouble behind it, so that its
//! dashboard has something to show.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use tokio::time::{MissedTickBehavior, interval};
use watertight::{BreakerConfig, Client, Config, OriginConfig, RetryConfig, RouteConfig};

use super::api::{Api, REFERENCE, reference_config, reference_origins};
use super::client::DemoClient;
use super::origin::MockBehaviour::{self, Down, Flaky, Healthy, Stalled};
use super::origin::MockOrigin;
use super::screen::Screen;
use crate::sidecar::{Sidecar, SidecarSettings, StartOptions};

const ANSWER_MILLIS: [u64; 4] = [80, 300, 150, 700];
const USUAL_RATES: [u32; 4] = [50, 10, 30, 20];
/// With the rates, this bounds the open calls, and so the descriptors.
const DEADLINE: Duration = Duration::from_secs(8);
/// Each of these makes one export from `users` after another, through every scene.
const TENANTS: [&str; 3] = ["acme", "acme", "globex"];

/// Each array is in the order of [`REFERENCE`].
struct Scene {
    story: &'static str,
    seconds: u32,
    health: [MockBehaviour; 4],
    calls_per_second: [u32; 4],
}

const CALM: Scene = Scene {
    story: "All four APIs are healthy.",
    seconds: 6,
    health: [Healthy; 4],
    calls_per_second: USUAL_RATES,
};

const SCENES: [Scene; 6] = [
    CALM,
    Scene {
        story: "`reports` stalls. Its pool and its queue fill, and the others carry on.",
        seconds: 15,
        health: [Healthy, Healthy, Healthy, Stalled],
        ..CALM
    },
    CALM,
    Scene {
        story: "`search` gets a surge, and borrows slots.",
        seconds: 10,
        calls_per_second: [50, 10, 200, 20],
        ..CALM
    },
    Scene {
        story: "`payments` turns flaky, and retries hide it.",
        seconds: 6,
        health: [Healthy, Flaky, Healthy, Healthy],
        ..CALM
    },
    Scene {
        story: "`payments` goes down, and its breaker opens.",
        seconds: 10,
        health: [Healthy, Down, Healthy, Healthy],
        ..CALM
    },
];

/// Plays the scenes over and over, until the process is stopped.
pub(super) async fn run(screen: &Screen, options: StartOptions) -> anyhow::Result<Infallible> {
    let origins = reference_origins(ANSWER_MILLIS.map(Duration::from_millis)).await?;
    let sidecar = Sidecar::start(config(&origins), SidecarSettings::default(), options)?;
    let address = sidecar.address().context("no port is open")?;
    let caller = DemoClient::unlimited();
    let through_sidecar = |(origin, (name, _))| {
        let url = format!("http://{address}/{name}/");
        Api::at(url, name, origin, caller.clone())
    };
    let apis = origins.into_iter().zip(REFERENCE).map(through_sidecar);
    let apis: Vec<_> = apis.collect();

    let exporter = Client::builder().no_proxy().build()?;
    for tenant in TENANTS {
        let url = format!("http://{address}/users/export");
        tokio::spawn(keep_calling(exporter.clone(), url, tenant));
    }

    sidecar.announce();
    screen.say("Open the dashboard in a browser. Ctrl-C stops the demo.\n")?;
    loop {
        for scene in &SCENES {
            scene.play(screen, &apis).await?;
        }
    }
}

async fn keep_calling(client: Client, url: String, tenant: &str) {
    let mut ticks = interval(Duration::from_millis(ANSWER_MILLIS[0]));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let call = client.get(&url).header("watertight-tenant", tenant);
        // How it went is for the dashboard to show.
        _ = call.send().await;
    }
}

fn config(origins: &[MockOrigin; 4]) -> Config {
    let [users, payments, search, _] = origins;
    let exports = RouteConfig::new().paths(["/export"]).in_flight(4);
    let guarded = OriginConfig::new()
        .retry(RetryConfig::new())
        .breaker(BreakerConfig::new().cool_down(Duration::from_secs(2)));
    reference_config(origins)
        .total_connections(72)
        .defaults(OriginConfig::new().queue_timeout(Duration::from_secs(5)))
        .origin(users.url(), OriginConfig::new().route("exports", exports))
        .origin(payments.url(), guarded)
        .origin(search.url(), OriginConfig::new().borrow(24))
}

impl Scene {
    async fn play(&self, screen: &Screen, apis: &[Arc<Api>]) -> io::Result<()> {
        screen.say(self.story)?;
        let parts = apis.iter().zip(self.health).zip(self.calls_per_second);
        join_all(parts.map(|((api, health), rate)| async move {
            api.origin.set(health);
            let (count, gap) = (rate * self.seconds, Duration::from_secs(1) / rate);
            // The last calls run on into the next scene.
            api.steady(count as usize, gap, DEADLINE).await.detach_all();
        }))
        .await;
        Ok(())
    }
}

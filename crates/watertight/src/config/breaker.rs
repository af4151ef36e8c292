//! The keys of `breaker`.

use std::time::Duration;

use super::BreakerSettings;
use super::limits::{at_least_one, not_zero, off_or_not_zero, share};
use super::mistake::{Checked, Mistake};

/// When to stop calling an origin, and for how long.
///
/// Any one of `failures`, `failure_rate` and `stall` opens the breaker. A failure is a 5xx answer,
/// a transport error or a timeout. An open breaker fails new and queued requests at once. After
/// `cool_down` one request goes as a probe, and its response head decides.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BreakerConfig {
    pub(super) failures: Option<Option<u32>>,
    pub(super) failure_rate: Option<Option<f64>>,
    pub(super) window: Option<Duration>,
    pub(super) min_requests: Option<u32>,
    pub(super) stall: Option<Option<Duration>>,
    pub(super) cool_down: Option<Duration>,
}

impl BreakerConfig {
    /// A breaker with every default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens after this many failures in a row. The default is 5.
    pub fn failures(mut self, failures: impl Into<Option<u32>>) -> Self {
        self.failures = Some(failures.into());
        self
    }

    /// Opens when this share of the results within `window` are failures: above 0, up to 1. It is
    /// off by default.
    pub fn failure_rate(mut self, share: impl Into<Option<f64>>) -> Self {
        self.failure_rate = Some(share.into());
        self
    }

    /// Sets how far back `failure_rate` looks. The default is 10 seconds.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = Some(window);
        self
    }

    /// Sets how many results `window` must hold before `failure_rate` applies. The default is 20.
    pub fn min_requests(mut self, results: u32) -> Self {
        self.min_requests = Some(results);
        self
    }

    /// Opens when requests are waiting on the origin, and it has sent no byte on any of them for
    /// this long. The default is 30 seconds.
    pub fn stall(mut self, silence: impl Into<Option<Duration>>) -> Self {
        self.stall = Some(silence.into());
        self
    }

    /// Sets how long the breaker stays open before a probe. The default is 5 seconds.
    pub fn cool_down(mut self, wait: Duration) -> Self {
        self.cool_down = Some(wait);
        self
    }

    /// These keys, and `base`'s where these are unset.
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            failures: self.failures.or(base.failures),
            failure_rate: self.failure_rate.or(base.failure_rate),
            window: self.window.or(base.window),
            min_requests: self.min_requests.or(base.min_requests),
            stall: self.stall.or(base.stall),
            cool_down: self.cool_down.or(base.cool_down),
        }
    }

    pub(super) fn resolve(self) -> Checked<BreakerSettings> {
        let default = BreakerSettings::default();
        let failures = self.failures.unwrap_or(default.failures);
        let failure_rate = self.failure_rate.unwrap_or(default.failure_rate);
        let stall = self.stall.unwrap_or(default.stall);
        let min_requests = self.min_requests.unwrap_or(default.min_requests);

        if failures.is_none() && failure_rate.is_none() && stall.is_none() {
            return Err(Mistake::new(
                "can never open; set `failures`, `failure_rate` or `stall`, or switch it off",
            ));
        }
        if failure_rate == Some(0.0) {
            let message = "cannot be zero; to switch it off, set it to false (`None` in Rust)";
            return Err(Mistake::at("failure_rate", message));
        }
        Ok(BreakerSettings {
            failures: failures.map(|n| at_least_one("failures", n)).transpose()?,
            failure_rate: failure_rate.map(|r| share("failure_rate", r)).transpose()?,
            window: not_zero("window", self.window.unwrap_or(default.window))?,
            min_requests: at_least_one("min_requests", min_requests)?,
            stall: off_or_not_zero("stall", stall)?,
            cool_down: not_zero("cool_down", self.cool_down.unwrap_or(default.cool_down))?,
        })
    }
}

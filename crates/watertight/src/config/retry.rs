//! The keys of `retry`.

use std::time::Duration;

use http::StatusCode;

use super::limits::{at_least_one, share};
use super::mistake::{Checked, Mistake};
use super::{LONGEST, RetrySettings};

/// When and how often a failed request is tried again.
///
/// A request is tried again if it was never sent, or if it is idempotent and met a transport
/// failure or one of the `statuses`. The client's own refusals are never retried. A call holds no
/// slot between attempts, and when they run out the caller gets the origin's last answer.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RetryConfig {
    pub(super) attempts: Option<u32>,
    pub(super) backoff: Option<Duration>,
    pub(super) max_backoff: Option<Duration>,
    pub(super) max_retry_after: Option<Duration>,
    pub(super) budget: Option<f64>,
    pub(super) budget_floor: Option<u32>,
    pub(super) statuses: Option<Vec<u16>>,
    pub(super) any_method_on: Option<Vec<u16>>,
    pub(super) trust_idempotency_key: Option<bool>,
}

impl RetryConfig {
    /// Retries with every default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the attempts, the first included. The default is 3.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = Some(attempts);
        self
    }

    /// Sets the wait before the first retry, before jitter. It doubles with each retry. The
    /// default is 100 ms.
    pub fn backoff(mut self, wait: Duration) -> Self {
        self.backoff = Some(wait);
        self
    }

    /// Caps the doubled wait. The default is 10 seconds, or `backoff` if that is longer.
    pub fn max_backoff(mut self, wait: Duration) -> Self {
        self.max_backoff = Some(wait);
        self
    }

    /// Sets the longest `Retry-After` to wait for. An answer that asks for more goes to the caller
    /// at once. The default is 30 seconds.
    pub fn max_retry_after(mut self, wait: Duration) -> Self {
        self.max_retry_after = Some(wait);
        self
    }

    /// Caps retries at a share of the origin's recent requests, from 0 to 1. The default is 0.2.
    pub fn budget(mut self, share: f64) -> Self {
        self.budget = Some(share);
        self
    }

    /// Allows this many retries on top of `budget`, so that a quiet origin gets some. The default
    /// is 10.
    pub fn budget_floor(mut self, retries: u32) -> Self {
        self.budget_floor = Some(retries);
        self
    }

    /// Sets the statuses on which an idempotent request is tried again, as numbers or
    /// [`StatusCode`]s. The default is 429, 502, 503 and 504.
    // With `Into<u16>` alone, a bare number could be a `u8` too, and would not compile.
    pub fn statuses<S>(mut self, statuses: impl IntoIterator<Item = S>) -> Self
    where
        S: Into<u16> + PartialEq<StatusCode>,
    {
        self.statuses = Some(statuses.into_iter().map(Into::into).collect());
        self
    }

    /// Declares that the origin has not acted on a request that it answers with one of these
    /// statuses, so that even a POST is tried again. The default is none.
    pub fn any_method_on<S>(mut self, statuses: impl IntoIterator<Item = S>) -> Self
    where
        S: Into<u16> + PartialEq<StatusCode>,
    {
        self.any_method_on = Some(statuses.into_iter().map(Into::into).collect());
        self
    }

    /// Declares that the origin honours the `Idempotency-Key` header, so that a request with one
    /// counts as idempotent. It is off by default.
    pub fn trust_idempotency_key(mut self, trust: bool) -> Self {
        self.trust_idempotency_key = Some(trust);
        self
    }

    /// These keys, and `base`'s where these are unset.
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            attempts: self.attempts.or(base.attempts),
            backoff: self.backoff.or(base.backoff),
            max_backoff: self.max_backoff.or(base.max_backoff),
            max_retry_after: self.max_retry_after.or(base.max_retry_after),
            budget: self.budget.or(base.budget),
            budget_floor: self.budget_floor.or(base.budget_floor),
            statuses: self.statuses.or(base.statuses),
            any_method_on: self.any_method_on.or(base.any_method_on),
            trust_idempotency_key: self.trust_idempotency_key.or(base.trust_idempotency_key),
        }
    }

    pub(super) fn resolve(self) -> Checked<RetrySettings> {
        let default = RetrySettings::default();
        let backoff = self.backoff.unwrap_or(default.backoff).min(LONGEST);
        let max_backoff = self.max_backoff.unwrap_or(default.max_backoff.max(backoff));
        let max_retry_after = self.max_retry_after.unwrap_or(default.max_retry_after);
        Ok(RetrySettings {
            attempts: at_least_one("attempts", self.attempts.unwrap_or(default.attempts))?,
            backoff,
            max_backoff: max_backoff.min(LONGEST),
            max_retry_after: max_retry_after.min(LONGEST),
            budget: share("budget", self.budget.unwrap_or(default.budget))?,
            budget_floor: self.budget_floor.unwrap_or(default.budget_floor),
            statuses: failures("statuses", self.statuses)?.unwrap_or(default.statuses),
            any_method_on: failures("any_method_on", self.any_method_on)?
                .unwrap_or(default.any_method_on),
            trust_idempotency_key: self
                .trust_idempotency_key
                .unwrap_or(default.trust_idempotency_key),
        })
    }
}

fn failures(key: &str, numbers: Option<Vec<u16>>) -> Checked<Option<Vec<StatusCode>>> {
    let failure = |number| {
        StatusCode::from_u16(number)
            .ok()
            .filter(|status| status.is_client_error() || status.is_server_error())
            .ok_or_else(|| {
                let message = format!("{number} is not a failure; list statuses from 400 to 599");
                Mistake::at(key, message)
            })
    };
    numbers
        .map(|numbers| numbers.into_iter().map(failure).collect())
        .transpose()
}

//! The ranges that values must lie in.
//!
//! A count or a duration too large to be reached means "no limit", as `usize::MAX` and
//! `Duration::MAX` do, so it is clamped rather than refused.

use std::time::Duration;

use super::LONGEST;
use super::mistake::{Checked, Mistake};

/// No count is larger than this, so a sum of a few cannot overflow.
pub(super) const MOST: usize = 100_000_000;

pub(super) fn at_least_one<T: Default + PartialEq>(key: &str, count: T) -> Checked<T> {
    if count == T::default() {
        return Err(Mistake::at(key, "must be at least 1"));
    }
    Ok(count)
}

pub(super) fn not_zero(key: &str, duration: Duration) -> Checked<Duration> {
    not_zero_or(key, duration, "give it a duration such as \"5s\"")
}

pub(super) fn not_zero_or(key: &str, duration: Duration, fix: &str) -> Checked<Duration> {
    if duration.is_zero() {
        return Err(Mistake::at(key, format_args!("cannot be zero; {fix}")));
    }
    Ok(duration.min(LONGEST))
}

pub(super) fn off_or_not_zero(key: &str, duration: Option<Duration>) -> Checked<Option<Duration>> {
    let fix = "for no limit, set it to false (`None` in Rust)";
    duration
        .map(|duration| not_zero_or(key, duration, fix))
        .transpose()
}

pub(super) fn share(key: &str, share: f64) -> Checked<f64> {
    if !(0.0..=1.0).contains(&share) {
        return Err(Mistake::at(key, "must be from 0 to 1, such as 0.2 for 20%"));
    }
    Ok(share)
}

//! The metrics that have one more label, such as `kind`. Every value of that label has its series
//! from the start: Prometheus sees no rise in a counter that is born above zero.

use std::collections::BTreeMap;

use watertight::ErrorKind;
use watertight::stats::{Counters, HealthState};

/// Each value of a label, with its count.
pub(super) type Counts = Vec<(&'static str, u64)>;

/// The kinds of error that an attempt can end with, other than refusals.
const FAILURES: [ErrorKind; 7] = {
    use ErrorKind::{Body, Builder, Connect, Dns, Timeout, Tls, Transport};
    [Dns, Connect, Tls, Timeout, Transport, Body, Builder]
};

pub(super) fn failures(counters: &Counters) -> Counts {
    by_kind(&counters.failures, |kind| FAILURES.contains(&kind))
}

pub(super) fn refusals(counters: &Counters) -> Counts {
    by_kind(&counters.refusals, ErrorKind::is_refusal)
}

fn by_kind(counts: &BTreeMap<String, u64>, is_expected: impl Fn(ErrorKind) -> bool) -> Counts {
    let count = |&kind: &ErrorKind| {
        let count = counts.get(kind.as_str()).copied();
        Some((kind.as_str(), count.or(is_expected(kind).then_some(0))?))
    };
    ErrorKind::ALL.iter().filter_map(count).collect()
}

pub(super) fn verdicts(Counters { verdicts, .. }: &Counters) -> Counts {
    vec![
        ("succeeded", verdicts.succeeded),
        ("failed", verdicts.failed),
        ("slow_down", verdicts.slow_down),
        ("gave_up", verdicts.gave_up),
        ("ours", verdicts.ours),
    ]
}

pub(super) fn answers(Counters { answers, .. }: &Counters) -> Counts {
    vec![
        ("1xx", answers.informational),
        ("2xx", answers.success),
        ("3xx", answers.redirection),
        ("4xx", answers.client_error),
        ("429", answers.too_many_requests),
        ("5xx", answers.server_error),
    ]
}

/// One for `state`, and zero for every other.
pub(super) fn health(state: HealthState) -> Counts {
    let all = HealthState::ALL.iter();
    all.map(|&it| (it.as_str(), (it == state).into())).collect()
}

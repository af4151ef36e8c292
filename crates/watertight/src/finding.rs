//! Each thing that the ledger can find when it looks at a level's health: the state that it means,
//! its words, and the setting that bears on it. `ledger/diagnosis/` decides which applies.

use std::error::Error as StdError;
use std::fmt;
use std::iter::successors;
use std::time::Duration;

use http::StatusCode;

use crate::error::{Error, ErrorKind};
use crate::refusal::{Level, Obstacle, Refusal};
use crate::stats::HealthState;

/// The longest account of a failed dial that a reason quotes, in characters.
const LONGEST_DETAIL: usize = 300;

/// What stands out most about an origin or a route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finding {
    Unused,
    Idle,
    /// Calls are under way, and none has ended yet.
    FirstCalls,
    Sound,
    Tunnels,
    /// So few calls have heard nothing, for at least this long, that they may be long polls.
    Undecided(usize, Duration),
    /// So many requests wait for a slot.
    Waiting(usize, Obstacle),
    /// So many requests are held back by the limit with this key.
    Held(usize, &'static str),
    Refusing(Refusal),
    /// Calls are refused as `public_only` says, or because the process lacks something of its own.
    CannotDial(ErrorKind),
    /// The API admits nothing for this long.
    Paused(Duration),
    /// So many attempts in a row went badly, the last with this symptom.
    InARow(u32, Symptom),
    /// Of the latest so many attempts (the second number), so many went badly.
    Unsteady(u32, u32, Symptom),
    /// So many calls have heard nothing for at least this long, and whether most had begun to get
    /// their answer.
    Silent(usize, Duration, bool),
    /// The callers of so many calls in a row left before they had their answer.
    Abandoned(u32),
    /// Why the breaker opened, and how far away its next probe is.
    BreakerOpen(Symptom, Duration),
}

/// How an attempt went badly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Symptom {
    Status(StatusCode),
    /// A `grpc-status` told of the trouble.
    Grpc,
    /// No connection could be made.
    Dial(ErrorKind),
    /// The connection broke, and whether that was after the response's head.
    Broken(bool),
    #[default]
    Silence,
    /// The API said that its limit was reached, by this status.
    SlowDown(StatusCode),
}

impl Finding {
    pub(crate) fn state(self) -> HealthState {
        match self {
            Self::Unused | Self::Idle => HealthState::Idle,
            Self::FirstCalls | Self::Sound => HealthState::Healthy,
            Self::Tunnels | Self::Undecided(..) => HealthState::Unknown,
            Self::Held(_, "follow_limits")
            | Self::Paused(_)
            | Self::Refusing(Refusal::ApiLimitSpent(..))
            | Self::InARow(_, Symptom::SlowDown(_))
            | Self::Unsteady(.., Symptom::SlowDown(_)) => HealthState::RateLimited,
            Self::Refusing(Refusal::CircuitOpen(..)) | Self::Held(..) => HealthState::Throttled,
            Self::Refusing(why) if why.kind() == ErrorKind::RateLimited => HealthState::Throttled,
            Self::Waiting(..) | Self::Refusing(_) => HealthState::Queueing,
            Self::InARow(_, Symptom::Silence) | Self::Silent(..) | Self::Abandoned(_) => {
                HealthState::Stalled
            }
            Self::InARow(..) | Self::Unsteady(..) | Self::CannotDial(_) => HealthState::Failing,
            Self::BreakerOpen(..) => HealthState::BreakerOpen,
        }
    }

    /// The finding in words. `dial_error` is the origin's latest failure to connect.
    pub(crate) fn reason(self, dial_error: Option<&Error>) -> String {
        let cause = |symptom: Symptom| symptom.cause(dial_error);
        match self {
            Self::Unused => "No call has been made yet.".into(),
            Self::Idle => "No call has been made lately.".into(),
            Self::FirstCalls => "The first calls are under way.".into(),
            Self::Sound => "Calls succeed.".into(),
            Self::Tunnels => {
                "The traffic is in tunnels, so whether its calls succeed cannot be seen.".into()
            }
            Self::Undecided(count, time) => format!("{} unanswered after {}. That may be a long poll or a stall.", Calls(count), Span(time)),
            Self::Waiting(count, obstacle) => {
                format!("{} waiting for a slot: {}.", Calls(count), held_by(obstacle))
            }
            Self::Held(count, "follow_limits") => {
                format!("{} held back to what the API allows.", Calls(count))
            }
            Self::Held(count, key) => format!("{} held back by `{key}`.", Calls(count)),
            Self::Refusing(why) => format!("Calls are being refused: {}.", refused_by(why).0),
            Self::CannotDial(ErrorKind::AddressDenied) => {
                "Calls are being refused: `public_only` forbids the origin's address.".into()
            }
            Self::CannotDial(_) => {
                "Calls fail on our side: the process is short of descriptors, ports or turns at DNS."
                    .into()
            }
            Self::Paused(left) => format!("The API admits no calls for another {}.", Span(left)),
            Self::InARow(1, symptom) => format!("The last call failed: {}.", cause(symptom)),
            Self::InARow(count, symptom) => {
                format!("The last {count} calls failed: {}.", cause(symptom))
            }
            Self::Unsteady(bad, all, symptom) => {
                format!("{bad} of the last {all} calls failed: {}.", cause(symptom))
            }
            Self::Silent(count, time, false) => {
                format!("{} unanswered after {}.", Calls(count), Span(time))
            }
            Self::Silent(count, time, true) => format!(
                "{} stuck in the middle of the answer, with nothing more for {}.",
                Calls(count),
                Span(time)
            ),
            Self::Abandoned(count) => {
                format!("The last {count} calls had no whole answer when their callers gave up.")
            }
            Self::BreakerOpen(symptom, wait) => {
                let probe = match wait.is_zero() {
                    true => "Only a probe may go now, and it must succeed first".to_owned(),
                    false => format!("The next probe may go in {}", Span(wait)),
                };
                format!("The breaker is open because {}. {probe}.", cause(symptom))
            }
        }
    }

    pub(crate) fn setting(self) -> Option<&'static str> {
        Some(match self {
            Self::Unused | Self::Idle | Self::FirstCalls | Self::Sound | Self::Tunnels => None?,
            Self::Waiting(_, obstacle) => key_of(obstacle),
            Self::Held(_, key) => key,
            Self::Refusing(why) => refused_by(why).1,
            Self::CannotDial(ErrorKind::AddressDenied) => "public_only",
            Self::CannotDial(_) => "total_connections",
            Self::Paused(_) => "follow_limits",
            Self::InARow(_, symptom) | Self::Unsteady(.., symptom) => symptom.setting()?,
            Self::Undecided(..) | Self::Silent(..) | Self::Abandoned(_) => "read_timeout",
            Self::BreakerOpen(..) => "breaker",
        })
    }
}

impl Symptom {
    fn cause(self, dial_error: Option<&Error>) -> String {
        match self {
            Self::Status(status) | Self::SlowDown(status) if !status.is_success() => {
                let name = status.canonical_reason().unwrap_or_default();
                let answer = format!("the API answered {} {name}", status.as_u16());
                answer.trim_end().to_owned()
            }
            Self::SlowDown(_) => "the API said that its limit is reached".into(),
            Self::Status(_) | Self::Grpc => "the API answered with a gRPC error".into(),
            Self::Broken(false) => "the connection broke before an answer came".into(),
            Self::Broken(true) => "the connection broke in the middle of the answer".into(),
            Self::Silence => "the API did not answer in time".into(),
            Self::Dial(kind) => {
                let summary = match kind {
                    ErrorKind::Dns => "the host name did not resolve",
                    ErrorKind::Tls => "the TLS handshake failed",
                    ErrorKind::Timeout => "no connection could be made in time",
                    _ => "no connection could be made",
                };
                let error = dial_error.filter(|it| it.kind() == kind);
                let root = successors(error.and_then(Error::source), |it| (*it).source()).last();
                match root.map(ToString::to_string) {
                    Some(detail) => format!("{summary} ({detail:.LONGEST_DETAIL$})"),
                    None => summary.into(),
                }
            }
        }
    }

    fn setting(self) -> Option<&'static str> {
        match self {
            Self::SlowDown(_) => Some("follow_limits"),
            Self::Silence => Some("timeout"),
            Self::Dial(ErrorKind::Dns) => Some("resolve"),
            Self::Dial(ErrorKind::Tls) => Some("tls"),
            Self::Dial(ErrorKind::Timeout) => Some("connect_timeout"),
            Self::Status(status) if status.is_client_error() => None,
            Self::Status(_) | Self::Grpc | Self::Dial(_) | Self::Broken(_) => Some("breaker"),
        }
    }
}

fn held_by(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::Slots => "the origin's slots are all busy".into(),
        Obstacle::InFlight(Level::Tenant) => "a tenant is at its `in_flight`".into(),
        Obstacle::InFlight(level) => format!("the {level} is at its `in_flight`"),
        Obstacle::UnreadResponses(_) => {
            "responses that their callers do not read hold the slots".into()
        }
        Obstacle::Total => "the slots that origins share are busy".into(),
        Obstacle::DialPace => "new connections are being paced".into(),
        Obstacle::Dials => "no connection could be made".into(),
    }
}

fn key_of(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Slots | Obstacle::UnreadResponses(_) => "connections",
        Obstacle::InFlight(Level::Tenant) => "tenants.in_flight",
        Obstacle::InFlight(_) => "in_flight",
        Obstacle::Total => "total_connections",
        Obstacle::DialPace => "connect_rate",
        Obstacle::Dials => "connect_timeout",
    }
}

/// Why calls are refused, and the key that bears on it.
fn refused_by(why: Refusal) -> (String, &'static str) {
    let whose = |level| match level {
        Level::Tenant => "a tenant's".to_owned(),
        _ => format!("the {level}'s"),
    };
    match why {
        Refusal::QueueFull(level) => (format!("{} queue is full", whose(level)), "queue"),
        Refusal::QueueTimeout(obstacle) => (
            format!("they wait too long for a slot, as {}", held_by(obstacle)),
            key_of(obstacle),
        ),
        Refusal::RateLimited(level, _) => (
            format!("more come than {} limits allow", whose(level)),
            "rate",
        ),
        Refusal::QuotaSpent(level, _) => (format!("{} quota is used up", whose(level)), "quota"),
        Refusal::CostTooHigh(level) => (
            format!("they cost more than {} whole quota", whose(level)),
            "cost_quota",
        ),
        Refusal::ApiLimitSpent(..) => ("the API's own limit is used up".into(), "follow_limits"),
        Refusal::StoreDown(_) => ("the fleet's store is out of reach".into(), "when_down"),
        Refusal::CircuitOpen(level, _) => (format!("{} breaker is open", whose(level)), "breaker"),
        Refusal::TooLate => ("their time runs out in the queue".into(), "connections"),
        Refusal::NoSpare => (
            "other origins have reserved every slot".into(),
            "total_connections",
        ),
        Refusal::TooManyTenants => ("there are too many tenants".into(), "tenants"),
        Refusal::TooManyOrigins | Refusal::Shed | Refusal::DialFailed(_) => {
            ("the process has no room for more to wait".into(), "queue")
        }
    }
}

/// A number of calls as the subject of a sentence, with its verb.
struct Calls(usize);

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            1 => f.write_str("1 call is"),
            count => write!(f, "{count} calls are"),
        }
    }
}

/// A duration to the nearest second, and at least one.
struct Span(Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = (self.0.as_secs_f64().round() as u64).max(1);
        humantime::format_duration(Duration::from_secs(seconds)).fmt(f)
    }
}

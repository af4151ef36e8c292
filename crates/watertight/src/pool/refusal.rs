//! Puts the ledger's refusals into words that name the setting to change.

use humantime::format_duration;

use crate::config::Settings;
use crate::error::{Error, ErrorKind};
use crate::ledger::{Obstacle, Refusal};

pub(super) fn explain(refusal: Refusal, settings: &Settings) -> Error {
    let kind = refusal.kind();
    match refusal {
        Refusal::QueueFull => Error::new(
            kind,
            "every slot is taken and the queue is full; raise `connections` or `queue`",
        ),
        Refusal::QueueTimeout(obstacle) => {
            let limit = format_duration(settings.queue_timeout);
            let cause = explain_obstacle(obstacle);
            Error::new(
                kind,
                format!("no slot came within `queue_timeout` ({limit}): {cause}"),
            )
        }
        Refusal::RateLimited { retry_after } => Error::new(
            kind,
            "more requests came than `rate` lets through; raise `rate`, `queue` or `queue_timeout`",
        )
        .with_retry_after(retry_after),
        Refusal::CircuitOpen { retry_after } => {
            let seconds = retry_after.as_secs_f64();
            let message =
                format!("the `breaker` is open after failures; try again in {seconds:.1}s");
            Error::new(kind, message).with_retry_after(retry_after)
        }
        Refusal::NoSpare => Error::new(
            kind,
            "reservations take all of `total_connections`; raise it, or give this origin a section \
             with `connections`",
        ),
        Refusal::Shed => Error::new(kind, "shed from the longest queue to free resources"),
        Refusal::DialFailed(_) => Error::new(kind, "could not connect").in_dial(),
    }
}

fn explain_obstacle(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::Slots => "the origin's slots stayed busy; raise `connections`".into(),
        Obstacle::UnreadResponses(count) => {
            format!("unread responses hold the slots ({count} of them); read or drop them")
        }
        Obstacle::Total => "the client's slots stayed busy; raise `total_connections`".into(),
        Obstacle::Dials => "no connection could be made".into(),
        Obstacle::DialPace => {
            "dials are paced, by `connect_rate` or because the origin has stopped answering".into()
        }
    }
}

pub(super) fn deadline_passed() -> Error {
    Error::new(
        ErrorKind::Timeout,
        "the call took longer than its `timeout`",
    )
}

pub(super) fn dial_panicked() -> Error {
    let message = "the dial panicked: in a callback, or on a runtime without time and I/O drivers";
    Error::new(ErrorKind::Connect, message)
}

pub(super) fn runtime_gone() -> Error {
    let message =
        "the task of the connection ended early: its runtime shut down, or a body panicked";
    Error::new(ErrorKind::Transport, message)
}

//! Rules that are policy and not promise, which the simulation therefore does not check.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::settle::MAX_UNUSED_ACCOUNTS;
use super::*;
use crate::config::{Pace, Plan, Protocol, RetrySettings, Settings};

/// A ledger whose dials and closes succeed at once.
pub(super) struct Rig {
    pub(super) ledger: Ledger,
    /// Oldest first.
    pub(super) sent: VecDeque<(OriginId, RequestId, SocketId)>,
}

impl Rig {
    pub(super) fn new(
        total_connections: usize,
        reservations: &[Settings],
    ) -> (Self, Vec<OriginId>) {
        let name = |index| format!("http://origin{index}.test").parse().unwrap();
        let sections = reservations.iter().cloned().map(Arc::new).enumerate();
        let plan = Plan {
            fleet: None,
            wildcards: Default::default(),
            total_connections,
            defaults: Arc::default(),
            origins: sections
                .map(|(index, section)| (name(index), section))
                .collect(),
        };
        let mut rig = Self {
            ledger: Ledger::new(&plan),
            sent: VecDeque::new(),
        };
        let origins = reservations
            .iter()
            .map(|settings| rig.open(settings.clone()))
            .collect();
        (rig, origins)
    }

    fn open(&mut self, settings: Settings) -> OriginId {
        self.ledger.open_account(AccountSettings {
            configured: settings.reserved > 0,
            settings: Arc::new(settings),
            protocol: Protocol::Http1,
        })
    }

    pub(super) fn arrive(&mut self, origin: OriginId, count: usize) {
        for _ in 0..count {
            self.ledger.arrive(origin, Arrival::new(Need::Lendable));
            self.carry_out();
        }
    }

    /// Ends the origin's oldest request.
    pub(super) fn end(&mut self, origin: OriginId, outcome: Outcome) {
        let oldest = self.sent.iter().position(|sent| sent.0 == origin).unwrap();
        let (_, request, socket) = self.sent.remove(oldest).unwrap();
        if outcome == Outcome::Complete {
            let answer = Some(StatusClass::Sound.into());
            self.ledger
                .finish(request, socket, answer, outcome, Reuse::Yes(None));
        } else {
            self.ledger
                .finish(request, socket, None, outcome, Reuse::No);
            self.ledger.closed(socket);
        }
        self.carry_out();
    }

    pub(super) fn wait(&mut self, millis: u64) {
        self.ledger
            .advance(self.ledger.now + Duration::from_millis(millis));
        while self.ledger.tick() {}
        self.carry_out();
    }

    fn in_flight(&self, origin: OriginId) -> usize {
        self.sent.iter().filter(|sent| sent.0 == origin).count()
    }

    pub(super) fn carry_out(&mut self) {
        while !self.ledger.decisions.is_empty() {
            match self.ledger.decisions.remove(0) {
                Decision::Dial { socket, .. } => self.ledger.connected(socket, false),
                Decision::Close { socket, .. } => {
                    self.sent.retain(|sent| sent.2 != socket);
                    self.ledger.closed(socket);
                }
                Decision::Send {
                    origin,
                    request,
                    socket,
                    ..
                } => self.sent.push_back((origin, request, socket)),
                _ => {}
            }
        }
    }
}

pub(super) fn reserving(connections: usize, borrow: usize) -> Settings {
    Settings {
        reserved: connections,
        connections,
        borrow,
        ..Settings::default()
    }
}

#[test]
fn crowded_spare_is_earned_by_answers_and_lost_by_a_timeout() {
    let (mut rig, _) = Rig::new(40, &[]);
    let (stalled, healthy) = (rig.open(Settings::default()), rig.open(Settings::default()));
    rig.arrive(stalled, 60);
    rig.arrive(healthy, 60);
    assert_eq!((rig.in_flight(stalled), rig.in_flight(healthy)), (20, 2));

    for _ in 0..5 {
        rig.end(healthy, Outcome::Complete);
    }
    assert_eq!((rig.in_flight(stalled), rig.in_flight(healthy)), (20, 7));

    rig.end(healthy, Outcome::Expired);
    assert_eq!(rig.in_flight(healthy), 6);
}

#[test]
fn credit_is_not_banked() {
    let (mut rig, _) = Rig::new(40, &[]);
    let (early, crowd) = (rig.open(Settings::default()), rig.open(Settings::default()));
    rig.arrive(early, 15);
    for &(_, request, _) in &rig.sent {
        rig.ledger.answered(request, StatusClass::Sound.into());
    }
    for (_, request, socket) in std::mem::take(&mut rig.sent) {
        rig.ledger
            .finish(request, socket, None, Outcome::Complete, Reuse::Yes(None));
    }
    rig.arrive(crowd, 20);
    rig.arrive(early, 15);
    assert_eq!(rig.in_flight(early), 2);
}

#[test]
fn freed_slot_goes_to_the_origin_that_holds_fewest() {
    let (mut rig, _) = Rig::new(4, &[]);
    let [first, second, late] = [(); 3].map(|()| rig.open(Settings::default()));
    for origin in [first, second, late] {
        rig.arrive(origin, 10);
    }
    rig.end(first, Outcome::Complete);
    assert_eq!(
        [first, second, late].map(|origin| rig.in_flight(origin)),
        [1, 2, 1]
    );
}

#[test]
fn slots_are_lent_only_once_they_have_cooled() {
    let (mut rig, origins) = Rig::new(9, &[reserving(1, 8), reserving(8, 0)]);
    let (borrower, owner) = (origins[0], origins[1]);
    rig.arrive(owner, 3);
    for _ in 0..3 {
        rig.end(owner, Outcome::Complete);
    }
    rig.arrive(borrower, 20);
    rig.wait(700);
    assert_eq!(rig.in_flight(borrower), 1 + 5);

    rig.wait(100);
    rig.wait(800);
    assert_eq!(rig.in_flight(borrower), 1 + 8);
}

#[test]
fn unused_accounts_are_bounded_and_expire_but_not_before_their_rate_refills() {
    let (mut rig, _) = Rig::new(1, &[]);
    let rate = Pace {
        interval: Duration::from_secs(3_600),
        burst: 1,
    };
    let limited = rig.open(Settings {
        rate: Some(rate),
        ..Settings::default()
    });
    rig.arrive(limited, 1);
    rig.end(limited, Outcome::Complete);
    for _ in 0..2 * MAX_UNUSED_ACCOUNTS {
        let origin = rig.open(Settings::default());
        rig.arrive(origin, 1);
        rig.end(origin, Outcome::Complete);
    }
    assert_eq!(rig.ledger.accounts.len(), MAX_UNUSED_ACCOUNTS + 1);

    rig.wait(61_000);
    rig.wait(61_000);
    assert_eq!(rig.ledger.accounts.keys().collect::<Vec<_>>(), [limited]);
    rig.wait(3_600_000);
    assert!(rig.ledger.accounts.is_empty());
}

#[test]
fn requests_behind_failing_http2_dials_do_not_wait_past_the_queue_timeout() {
    let (mut rig, _) = Rig::new(200, &[]);
    let ledger = &mut rig.ledger;
    let origin = ledger.open_account(AccountSettings {
        settings: Arc::default(),
        configured: false,
        protocol: Protocol::Http2,
    });
    let dial = |ledger: &mut Ledger| {
        ledger.decisions().find_map(|decision| match decision {
            Decision::Dial { socket, .. } => Some(socket),
            _ => None,
        })
    };
    ledger.arrive(origin, Arrival::new(Need::Pooled));
    let draining = dial(ledger).unwrap();
    ledger.connected(draining, true);
    ledger.stream_limit(draining, 100);
    ledger.retire(draining);
    for _ in 0..50 {
        ledger.arrive(origin, Arrival::new(Need::Pooled));
    }

    for _ in 0..6 {
        let doomed = dial(ledger).unwrap();
        ledger.advance(ledger.now + Duration::from_secs(10));
        ledger.dial_failed(doomed, crate::ErrorKind::Timeout);
        ledger.closed(doomed);
        while ledger.tick() {}
    }
    assert_eq!(ledger.requests.len(), 1);
}

#[test]
fn retry_budget_comes_back_as_its_window_passes() {
    let settings = Settings {
        retry: Some(RetrySettings::default()),
        ..reserving(1, 0)
    };
    let (mut rig, origins) = Rig::new(1, &[settings]);
    let granted = |rig: &mut Rig| {
        (0..100)
            .filter(|_| rig.ledger.back_off(origins[0], None))
            .count()
    };
    rig.arrive(origins[0], 50);
    assert_eq!(granted(&mut rig), 10 + 10);
    rig.wait(5_000);
    assert_eq!(granted(&mut rig), 0);
    rig.wait(6_000);
    assert_eq!(granted(&mut rig), 10);
}

//! Drives the ledger through seeded random events, and checks the promises after each.
//!
//! The world keeps its own record of sockets and requests, built from nothing but the ledger's
//! decisions. `promises` holds the ledger to that record, and `audit` holds it to its own books.

mod audit;
mod events;
mod plans;
mod promises;

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Decision, Ledger, Need, OriginId, RequestId, SocketId, Time};
use crate::config::Plan;
use crate::origin::Origin;

const EVENTS_PER_SEED: usize = 1_000;
const SEEDS_PER_TEST: u64 = 250;

#[test]
fn promises_hold_for_strict_pools() {
    let seen = simulate(0, Features::default());
    seen.require(&[
        "sent",
        "queue_full",
        "queue_timeout",
        "connect",
        "no_capacity",
        "forgotten",
        "earned",
    ]);
}

#[test]
fn promises_hold_with_loans() {
    let features = Features {
        loans: true,
        ..Features::default()
    };
    simulate(1, features).require(&["loan", "loan completed", "revealed", "recalled"]);
}

#[test]
fn promises_hold_with_rates_and_breakers() {
    let features = Features {
        policies: true,
        ..Features::default()
    };
    simulate(2, features).require(&["rate_limited", "circuit_open", "probe", "breaker closed"]);
}

#[test]
fn promises_hold_with_everything_and_a_changing_plan() {
    let features = Features {
        loans: true,
        policies: true,
        changes: true,
    };
    simulate(3, features).require(&["reconfigured", "loan", "stream", "circuit_open"]);
}

#[derive(Clone, Copy, Default)]
struct Features {
    loans: bool,
    policies: bool,
    changes: bool,
}

/// How often each thing happened. A simulation that never gets somewhere proves nothing about it.
#[derive(Debug, Default)]
struct Seen(BTreeMap<&'static str, usize>);

impl Seen {
    fn note(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    fn require(&self, all: &[&str]) {
        for what in all {
            assert!(
                self.0.get(what) >= Some(&20),
                "too few of {what:?} in {self:?}"
            );
        }
    }
}

fn simulate(test: u64, features: Features) -> Seen {
    let mut seen = Seen::default();
    for seed in test * SEEDS_PER_TEST..(test + 1) * SEEDS_PER_TEST {
        let mut world = World::new(seed, features, seen);
        for _ in 0..EVENTS_PER_SEED {
            world.random_event();
        }
        world.drain();
        seen = std::mem::take(&mut world.seen);
    }
    seen
}

struct World {
    seed: u64,
    rng: Rng,
    features: Features,
    seen: Seen,
    events: usize,
    /// The decisions so far, by event, to print on a failure.
    log: Vec<(usize, Decision)>,
    now: Time,
    plan: Plan,
    /// Whether the plan has changed, so that sockets from before may exceed its caps.
    changed: bool,
    /// The peer at which a request has just arrived, if that is the latest event.
    arrival_at: Option<usize>,
    ledger: Ledger,
    peers: Vec<Peer>,
    sockets: BTreeMap<SocketId, Socket>,
    requests: BTreeMap<RequestId, Request>,
}

struct Peer {
    origin: Origin,
    account: Option<OriginId>,
    /// How eager its callers are.
    demand: u32,
    http2: bool,
    /// It neither answers nor closes.
    stalled: bool,
    /// When requests were sent and dials began, under the present plan.
    sends: Vec<Time>,
    dials: Vec<Time>,
    /// When its breaker opened, unless it has closed since.
    opened: Option<Time>,
    /// The slots of the spare that it held after the previous event.
    held: usize,
    /// The most that its answers can have earned it.
    credit: usize,
}

struct Socket {
    peer: usize,
    need: Need,
    state: SocketState,
    /// `Some` for HTTP/2: the limit that the ledger has been told.
    streams: Option<usize>,
    settled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum SocketState {
    Dialling,
    Open,
    Closing,
}

struct Request {
    peer: usize,
    need: Need,
    /// Counts events, so it orders arrivals.
    order: usize,
    arrived: Time,
    socket: Option<SocketId>,
    on_loan: bool,
    was_recalled: bool,
    answered: bool,
    is_probe: bool,
}

impl World {
    fn new(seed: u64, features: Features, seen: Seen) -> Self {
        let mut rng = Rng::with_seed(seed);
        let peers: Vec<_> = (0..rng.usize(2..=5))
            .map(|index| Peer {
                origin: format!("https://origin{index}.test").parse().unwrap(),
                account: None,
                demand: if index == 0 { 8 } else { rng.u32(0..4).pow(2) },
                http2: index > 0 && rng.u8(..4) == 0,
                stalled: false,
                sends: Vec::new(),
                dials: Vec::new(),
                opened: None,
                held: 0,
                credit: 2,
            })
            .collect();
        let plan = plans::random(&mut rng, &peers, features);
        let mut world = Self {
            seed,
            rng,
            features,
            seen,
            events: 0,
            log: Vec::new(),
            now: Time::ZERO,
            ledger: Ledger::new(&plan),
            plan,
            changed: false,
            arrival_at: None,
            peers,
            sockets: BTreeMap::new(),
            requests: BTreeMap::new(),
        };
        world.open_configured();
        world
    }

    /// Takes in what the last event decided, and checks everything.
    fn after_event(&mut self) {
        self.events += 1;
        loop {
            for decision in self.ledger.decisions().collect::<Vec<_>>() {
                self.log.push((self.events, decision));
                self.check_decision(decision);
                self.apply(decision);
            }
            if !self.ledger.tick() {
                break;
            }
        }
        self.arrival_at = None;
        self.check_state();
        self.check_growth();
        audit::books(&self.ledger);
        audit::nothing_is_left_undone(&mut self.ledger);
    }

    fn apply(&mut self, decision: Decision) {
        match decision {
            Decision::Dial {
                socket,
                origin,
                need,
                ..
            } => {
                let peer = self.peer_of(origin);
                self.peers[peer].dials.push(self.now);
                let new = Socket {
                    peer,
                    need,
                    state: SocketState::Dialling,
                    streams: None,
                    settled: false,
                };
                self.sockets.insert(socket, new);
            }
            Decision::Send {
                request,
                socket,
                on_loan,
                ..
            } => {
                let shared = self.on(socket).next().is_some();
                let request = self.requests.get_mut(&request).unwrap();
                let peer = &mut self.peers[request.peer];
                peer.sends.push(self.now);
                request.socket = Some(socket);
                request.on_loan = on_loan;
                request.is_probe = peer.opened.is_some();
                self.seen.note(match () {
                    () if on_loan => "loan",
                    () if shared => "stream",
                    () if request.is_probe => "probe",
                    () => "sent",
                });
            }
            Decision::Reveal { socket } => {
                let id = self.on(socket).next().unwrap();
                self.requests.get_mut(&id).unwrap().on_loan = false;
                self.seen.note("revealed");
            }
            Decision::Close { socket, .. } => {
                if let Some(socket) = self.sockets.get_mut(&socket) {
                    socket.state = SocketState::Closing;
                }
                for id in self.on(socket).collect::<Vec<_>>() {
                    let request = self.requests.get_mut(&id).unwrap();
                    (request.socket, request.on_loan, request.was_recalled) = (None, false, true);
                    self.seen.note("recalled");
                }
            }
            Decision::Fail { request, why } => {
                self.requests.remove(&request);
                self.seen.note(why.kind().as_str());
            }
            Decision::Throttled { .. } => {}
            Decision::Breaker { origin, open } => {
                let peer = self.peer_of(origin);
                self.peers[peer].opened = open.then_some(self.now);
                let requests = self.requests.values_mut().filter(|r| r.peer == peer);
                requests.for_each(|request| request.is_probe = false);
                self.seen.note(if open {
                    "breaker opened"
                } else {
                    "breaker closed"
                });
            }
            Decision::Forget { origin } => {
                let peer = self.peer_of(origin);
                (self.peers[peer].account, self.peers[peer].opened) = (None, None);
                self.seen.note("forgotten");
            }
        }
    }

    fn note_answer(&mut self, peer: usize) {
        self.peers[peer].credit = 2.max(self.peers[peer].held + 1);
    }

    fn peer_of(&self, origin: OriginId) -> usize {
        let mut accounts = self.peers.iter().map(|peer| peer.account);
        accounts
            .position(|account| account == Some(origin))
            .unwrap()
    }

    /// The requests on a socket.
    fn on(&self, socket: SocketId) -> impl Iterator<Item = RequestId> {
        let requests = self.requests.iter();
        requests.filter_map(move |(&id, request)| (request.socket == Some(socket)).then_some(id))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, event {}, {:?}", self.seed, self.events, self.now);
            for (event, decision) in &self.log[self.log.len().saturating_sub(6)..] {
                eprintln!("{event}: {decision:?}");
            }
        }
    }
}

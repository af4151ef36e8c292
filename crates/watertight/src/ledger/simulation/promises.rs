//! The promises, as checks on what the world has seen.

use std::time::Duration;

use super::{Request, SocketState, World};
use crate::config::{Pace, Settings};
use crate::ledger::requests::Place;
use crate::ledger::{Decision, Need, Refusal, RequestId, SocketId, Time};

impl World {
    /// Before the decision takes effect.
    pub(super) fn check_decision(&self, decision: Decision) {
        match decision {
            Decision::Dial { origin, .. } => {
                let peer = self.peer_of(origin);
                let settings = self.settings(peer);
                let own = self.sockets.values().filter(|socket| socket.peer == peer);
                assert!(
                    own.count() < settings.ceiling(),
                    "the origin's cap is broken"
                );
                assert!(
                    self.sockets.len() < self.plan.total_connections,
                    "the total is broken"
                );
                self.check_pace(settings.connect_rate, &self.peers[peer].dials);
            }
            Decision::Send {
                request,
                socket,
                on_loan,
                ..
            } => self.check_send(&self.requests[&request], socket, on_loan),
            Decision::Close { socket, gently } => {
                for id in self.on(socket) {
                    assert!(
                        self.requests[&id].on_loan,
                        "a running request lost its socket"
                    );
                    assert!(!gently, "a recall must free the port at once");
                }
                self.check_cost_to_owner(socket);
            }
            Decision::Fail { request, why } => {
                let request = &self.requests[&request];
                assert!(request.socket.is_none(), "a running request was refused");
                if let Refusal::QueueTimeout(_) = why {
                    let limit = self.settings(request.peer).queue_timeout;
                    assert!(self.now >= request.arrived + limit, "timed out early");
                }
            }
            Decision::Forget { origin } => {
                let peer = self.peer_of(origin);
                assert!(self.sockets.values().all(|socket| socket.peer != peer));
                assert!(self.requests.values().all(|request| request.peer != peer));
            }
            Decision::Reveal { .. } | Decision::Throttled { .. } | Decision::Breaker { .. } => {}
        }
    }

    fn check_send(&self, request: &Request, id: SocketId, on_loan: bool) {
        let (socket, peer) = (&self.sockets[&id], &self.peers[request.peer]);
        let settings = self.settings(request.peer);
        let siblings = || {
            self.requests
                .values()
                .filter(|other| other.peer == request.peer)
        };

        assert!(request.socket.is_none(), "sent twice");
        assert_eq!(socket.peer, request.peer, "sent to another origin");
        assert!(
            self.on(id).count() < socket.streams.unwrap_or(1),
            "a hidden queue"
        );
        let exclusive = request.need == Need::Exclusive;
        assert_eq!(socket.need == Need::Exclusive, exclusive);
        assert!(socket.state == SocketState::Open || exclusive);
        let in_flight = siblings().filter(|other| other.socket.is_some()).count();
        assert!(in_flight < settings.in_flight, "`in_flight` is broken");
        self.check_pace(settings.rate, &peer.sends);

        if let (Some(opened), Some(breaker)) = (peer.opened, settings.breaker) {
            assert!(
                self.changed || self.now >= opened + breaker.cool_down,
                "sent while open"
            );
            assert!(
                !siblings().any(|other| other.is_probe && other.socket.is_some()),
                "two probes"
            );
            assert!(!on_loan, "a loan despite the breaker");
        }
        if on_loan {
            assert_eq!(
                request.need,
                Need::Lendable,
                "a loan that cannot be taken back"
            );
            assert!(!request.was_recalled, "lent to again after a recall");
            assert!(socket.streams.is_none(), "a loan over HTTP/2");
            assert!(settings.borrow > 0 && settings.rate.or(settings.connect_rate).is_none());
        } else if !exclusive {
            // This covers a recalled request too: it must still be ahead of all that came later.
            let waits = |other: &&Request| other.socket.is_none() && other.need != Need::Exclusive;
            let first = siblings().filter(waits).map(|other| other.order).min();
            assert_eq!(first, Some(request.order), "served out of order");
        }
    }

    /// Another origin's request may cost an owner one reserved connection, and only for a loan that
    /// none of the owner's empty slots could have been.
    fn check_cost_to_owner(&self, id: SocketId) {
        let Some(cause) = self.arrival_at.filter(|_| !self.changed) else {
            return;
        };
        let (owner, socket) = (self.sockets[&id].peer, &self.ledger.sockets[id]);
        let account = &self.ledger.accounts[socket.origin];
        let reserved = account.settings.reserved;
        let own_doing = owner == cause || socket.expires() < self.now;
        if own_doing || socket.lender.is_some() || account.own.live() >= reserved {
            return;
        }
        assert!(self.ledger.lending, "a reserved connection was taken");
        assert_eq!(
            account.own.closing, 1,
            "one loan cost more than one connection"
        );
        assert!(
            account.charged() >= reserved,
            "an empty slot could have been lent"
        );
    }

    /// No stretch that ends now may hold more events than the pace allows, with 10 ms of grace.
    fn check_pace(&self, pace: Option<Pace>, earlier: &[Time]) {
        let Some(pace) = pace else { return };
        for (count, &at) in (1u32..).zip(earlier.iter().rev().take(12)) {
            let least = pace.interval * (count + 1).saturating_sub(pace.burst);
            assert!(
                self.now - at + Duration::from_millis(10) >= least,
                "a rate is exceeded"
            );
        }
    }

    pub(super) fn check_arrival(&self, id: RequestId) {
        if let Some(request) = self
            .ledger
            .requests
            .get(id)
            .filter(|r| r.place == Place::Queue)
        {
            let account = &self.ledger.accounts[request.origin];
            assert!(
                account.queue.len() <= account.settings.queue,
                "the queue is too long"
            );
        }
    }

    pub(super) fn check_state(&self) {
        assert_eq!(
            self.ledger.sockets.len(),
            self.sockets.len(),
            "a socket is lost"
        );
        assert_eq!(
            self.ledger.requests.len(),
            self.requests.len(),
            "a request is lost"
        );
        for peer in 0..self.peers.len() {
            let Some(origin) = self.peers[peer].account else {
                continue;
            };
            let account = &self.ledger.accounts[origin];
            if let Some((_, id)) = account.queue.first_key_value() {
                let expires = self.requests[id].arrived + account.settings.queue_timeout;
                assert!(expires > self.now, "queued past `queue_timeout`");
                assert!(
                    self.ledger.next_tick() <= expires,
                    "no alarm for `queue_timeout`"
                );
            }
            if let Some((_, &id)) = account.admitted.first_key_value() {
                let waited = self.now - self.ledger.requests[id].granted;
                let limit = account
                    .settings
                    .queue_timeout
                    .max(2 * account.settings.connect_timeout);
                assert!(waited < limit, "a slot is a hidden queue");
            }
            self.check_isolation(peer);
            if account.owes_dial() && account.no_dial_until(self.now).is_none() {
                let mut states = self.sockets.values().map(|socket| socket.state);
                let closing = states.any(|state| state == SocketState::Closing);
                assert!(closing, "a request with a slot waits for more than a close");
            }
        }
    }

    /// While half of the spare is busy, an origin grows only as far as it has earned.
    pub(super) fn check_growth(&mut self) {
        let mut steps = Vec::new();
        for peer in &mut self.peers {
            let account = peer.account.map(|origin| &self.ledger.accounts[origin]);
            let after = account.map_or(0, |account| account.held_on_spare());
            steps.push((std::mem::replace(&mut peer.held, after), after, peer.credit));
        }
        let busy_throughout: usize = steps.iter().map(|&(from, to, _)| from.min(to)).sum();
        if self.changed || 2 * busy_throughout < self.ledger.spare {
            return;
        }
        for (before, after, credit) in steps {
            if after > before.max(2) {
                assert!(after <= credit, "grew without earning it");
                self.seen.note("earned");
            }
        }
    }

    /// With room in its reservation, an origin waits only for limits and sockets of its own, or for
    /// a loan that has been recalled already.
    fn check_isolation(&self, peer: usize) {
        let account = &self.ledger.accounts[self.peers[peer].account.unwrap()];
        let settings = &account.settings;
        let usage = self.ledger.usage;
        let in_transition = usage.spare_sockets > self.ledger.spare && self.changed;
        let holds_itself_back = settings.rate.is_some()
            || account.dials_are_paced()
            || account.in_flight() >= settings.in_flight;
        if in_transition || holds_itself_back {
            return;
        }
        let state = |id: &SocketId| self.sockets[id].state;
        let out = account
            .lent
            .iter()
            .filter(|id| state(id) != SocketState::Closing)
            .count();
        if out > 0 {
            assert!(
                account.held() + out <= settings.reserved,
                "a needed slot is still on loan"
            );
        }
        if !account.queue.is_empty() {
            assert!(
                account.held() >= settings.reserved,
                "queued with reserved slots free"
            );
        }
        if account.owes_dial() && account.footprint() <= settings.reserved {
            let own_closing = account.own.closing + account.loans.closing > 0;
            assert!(
                own_closing || out < account.lent.len(),
                "waits for another origin"
            );
        }
    }

    fn settings(&self, peer: usize) -> &Settings {
        self.plan.settings(self.peers[peer].origin.as_str())
    }
}

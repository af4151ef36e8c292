//! Who gets a slot.

use std::time::Duration;

use super::account::Account;
use super::requests::Place;
use super::{Ledger, Need, OriginId, RequestId, SocketId, Time};

/// How much lateness of a timer a rate makes up for. Timers tick once a millisecond at best, so
/// without this a rate near that would deliver only half.
const TIMER_LATENESS: Duration = Duration::from_millis(10);

/// Why the first request in a queue has no slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Blocked {
    /// The queue is empty.
    Nobody,
    /// The origin is at one of its own limits.
    Full,
    /// It has a reservation, but after a live change others still hold those slots. It needs the
    /// total to hold with `room` to spare.
    Total { room: usize },
    /// It needs a slot of the spare, and none is free, it has not earned one, or it is not next.
    Spare,
    /// It has a slot that it could use, but after a live change too much of the spare is held.
    Overdrawn,
    /// `rate` has no token until then.
    Rate(Time),
    /// No dial may start until then.
    DialPace(Time),
}

impl Ledger {
    /// With nobody ahead of it, a request that can have a slot never enters the queue.
    pub(super) fn admit_newcomer(&mut self, origin: OriginId, id: RequestId) {
        let account = &self.accounts[origin];
        let first = account.queue.is_empty() && account.admitted.is_empty();
        if !first || self.grant_slot(origin, id).is_err() {
            self.enter(id, Place::Queue);
            self.admit(origin);
        }
    }

    /// Gives ready connections to the admitted requests, and then slots to the queue, in order.
    pub(super) fn admit(&mut self, origin: OriginId) {
        while let Some((_, &id)) = self.accounts[origin].admitted.first_key_value() {
            let Some(socket) = self.ready_socket(origin) else {
                break;
            };
            if self.accounts[origin].rate.empty_until(self.now).is_some() {
                // Dials ended closer together than they began. Waiting for a token is queueing.
                self.return_slots_to_queue(origin);
                break;
            }
            self.take_token(origin);
            self.send(id, socket);
        }
        if self.accounts[origin].owes_dial() {
            self.provide_sockets(origin);
        }
        let blocked = loop {
            let Some((_, &id)) = self.accounts[origin].queue.first_key_value() else {
                break Blocked::Nobody;
            };
            if let Err(blocked) = self.grant_slot(origin, id) {
                break blocked;
            }
        };
        self.accounts[origin].blocked = blocked;
    }

    fn grant_slot(&mut self, origin: OriginId, id: RequestId) -> Result<(), Blocked> {
        let request = &self.requests[id];
        let on_loan = request.socket.is_some();
        let pooled = !on_loan && request.need != Need::Exclusive;

        let account = &self.accounts[origin];
        if !on_loan && account.in_flight() >= account.settings.in_flight {
            return Err(Blocked::Full);
        }
        if let Some(until) = account.rate.empty_until(self.now) {
            return Err(Blocked::Rate(until));
        }

        let ready = pooled.then(|| self.ready_socket(origin)).flatten();
        let account = &self.accounts[origin];
        // A stream on a busy connection, or a dial that nobody waits for, has its slot already.
        let grows = match ready {
            Some(socket) => self.sockets[socket].requests.is_empty(),
            None => !pooled || account.admitted.len() >= account.own.dialling,
        };
        self.check_slots(origin, grows, ready.is_some())?;

        if let Some(socket) = ready {
            self.take_token(origin);
            self.send(id, socket);
            return Ok(());
        }
        if !on_loan {
            if grows {
                self.check_dial_pace(origin)?;
            }
            self.requests[id].granted = self.now;
        }
        let place = if pooled {
            Place::Admitted
        } else {
            Place::Placing
        };
        self.relocate(id, place);
        self.provide_sockets(origin);
        Ok(())
    }

    /// Whether the origin may go on using the slots that it holds and, if it `grows`, one more.
    /// `reuses` says that a connection is ready.
    fn check_slots(&mut self, origin: OriginId, grows: bool, reuses: bool) -> Result<(), Blocked> {
        self.recount(origin);
        let account = &self.accounts[origin];
        let wanted = account.held() + usize::from(grows);
        if wanted > account.settings.ceiling() {
            return Err(Blocked::Full);
        }
        let (reserved, usage) = (account.settings.reserved, self.usage);
        let (allowed, otherwise) = match (wanted > reserved, grows) {
            (true, true) => (self.may_grow_on_spare(origin, account), Blocked::Spare),
            (true, false) => (usage.spare_held <= self.spare, Blocked::Overdrawn),
            // A reservation has its room, except while the total comes down after a live change.
            _ if reuses => return Ok(()),
            _ => {
                // If its reservation is full of sockets, closing an idle one makes the room.
                let room = usize::from(grows && account.footprint() < reserved);
                (
                    usage.footprint + room <= self.total,
                    Blocked::Total { room },
                )
            }
        };
        if allowed { Ok(()) } else { Err(otherwise) }
    }

    /// Slots held are rate times latency, so left alone the sickest origin would take the most.
    /// Once the spare is crowded, an origin grows only as fast as it answers.
    fn may_grow_on_spare(&self, origin: OriginId, account: &Account) -> bool {
        self.usage.spare_held < self.spare
            && (!self.spare_is_crowded() || account.held_on_spare() < account.earned)
            && !self.must_yield_spare(origin, account)
    }

    pub(super) fn spare_is_crowded(&self) -> bool {
        self.usage.spare_held * 2 >= self.spare
    }

    /// Waiting for leave to dial is queueing too, so it happens before the slot is granted.
    fn check_dial_pace(&mut self, origin: OriginId) -> Result<(), Blocked> {
        let account = &mut self.accounts[origin];
        if let Some(until) = account.no_dial_until(self.now) {
            return Err(Blocked::DialPace(until));
        }
        let undialled = account.owes_dial() || account.admitted.len() > account.own.dialling;
        if account.dials_are_paced() && undialled {
            return Err(Blocked::Full);
        }
        if let Some(until) = account.rate_of_dials.empty_until(self.now) {
            return Err(Blocked::Rate(until));
        }
        let at = account.token_time(self.now);
        account.rate_of_dials.take(at);
        Ok(())
    }

    pub(super) fn take_token(&mut self, origin: OriginId) {
        let account = &mut self.accounts[origin];
        let at = account.token_time(self.now);
        account.rate.take(at);
    }

    /// The connection that the next request should use: a busy one with a free stream, or else the
    /// most recently used. Timers can be late, so ages are checked here as well.
    fn ready_socket(&mut self, origin: OriginId) -> Option<SocketId> {
        loop {
            let own = &self.accounts[origin].own;
            let id = *own.roomy.last().or(own.idle.back())?;
            if self.now <= self.sockets[id].expires() {
                return Some(id);
            }
            self.stop_using(id);
        }
    }
}

impl Account {
    /// When a token taken now counts as taken. Only a queue that was waiting for this very token
    /// is owed the timer's lateness, so a stall saves up nothing.
    pub(super) fn token_time(&self, now: Time) -> Time {
        match self.blocked {
            Blocked::Rate(due) | Blocked::DialPace(due) => {
                due.clamp(now.saturating_sub(TIMER_LATENESS), now)
            }
            _ => now,
        }
    }
}

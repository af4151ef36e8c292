//! Moves requests between their account's lines, and on and off sockets.
//!
//! Every change to a request is wrapped in `leave` and `enter`, which keep the counts right.

use super::requests::Place;
use super::sockets::Phase;
use super::{Awaiting, Decision, Ledger, NEVER, Need, OriginId, RequestId, Reuse, SocketId};

impl Ledger {
    pub(super) fn enter(&mut self, id: RequestId, place: Place) {
        let request = &mut self.requests[id];
        let account = &mut self.accounts[request.origin];
        request.place = place;
        let line = match place {
            Place::Door => return,
            Place::Queue => &mut account.queue,
            Place::Admitted => &mut account.admitted,
            Place::Placing => &mut account.placing,
            Place::Running => {
                account.running += 1;
                match request.awaiting {
                    Awaiting::Origin => account.breaker.listen(request.epoch, self.now),
                    Awaiting::Reader => account.unread += 1,
                    Awaiting::Writer => {}
                }
                return;
            }
        };
        line.insert(request.ticket, id);
        if request.socket.is_some() {
            account.on_loan += 1;
        } else if place == Place::Queue && request.need == Need::Lendable {
            account.lendable.insert(request.ticket, id);
        }
    }

    pub(super) fn leave(&mut self, id: RequestId) {
        let request = &self.requests[id];
        let account = &mut self.accounts[request.origin];
        let line = match request.place {
            Place::Door => return,
            Place::Queue => &mut account.queue,
            Place::Admitted => &mut account.admitted,
            Place::Placing => &mut account.placing,
            Place::Running => {
                account.running -= 1;
                match request.awaiting {
                    Awaiting::Origin => account.breaker.stop_listening(request.epoch, self.now),
                    Awaiting::Reader => account.unread -= 1,
                    Awaiting::Writer => {}
                }
                return;
            }
        };
        line.remove(&request.ticket);
        if request.socket.is_some() {
            account.on_loan -= 1;
        } else if request.need == Need::Lendable {
            account.lendable.remove(&request.ticket);
        }
    }

    pub(super) fn relocate(&mut self, id: RequestId, place: Place) {
        self.leave(id);
        self.enter(id, place);
    }

    /// Sends a waiting request on `socket`. If that is a loan, the request stays in the queue.
    pub(super) fn send(&mut self, id: RequestId, socket: SocketId) {
        self.leave(id);
        self.change(socket, |socket| socket.requests.push(id));
        let on_loan = self.sockets[socket].lender.is_some();
        let request = &mut self.requests[id];
        if matches!(request.place, Place::Door | Place::Queue) {
            request.granted = self.now;
        }
        request.socket = Some(socket);
        request.sent = self.now;
        self.decisions.push(Decision::Send {
            request: id,
            socket,
            origin: request.origin,
            on_loan,
            queue_wait: request.granted - request.arrived,
        });
        if on_loan {
            self.enter(id, Place::Queue);
        } else {
            self.enter_running(id);
        }
    }

    /// A request that was on loan goes on as an ordinary one.
    pub(super) fn start_running(&mut self, id: RequestId) {
        self.leave(id);
        self.enter_running(id);
    }

    fn enter_running(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        let account = &mut self.accounts[request.origin];
        request.epoch = account.breaker.epoch();
        (account.history.queue_wait).record(request.granted - request.arrived);
        self.enter(id, Place::Running);
    }

    /// Takes a request, which has left its line, off its socket.
    pub(super) fn release(&mut self, id: RequestId, reuse: Reuse) {
        let request = &mut self.requests[id];
        let Some(socket_id) = request.socket.take() else {
            return;
        };
        let now = self.now;
        let idle_timeout = self.accounts[request.origin].settings.idle_timeout;
        self.change(socket_id, |socket| {
            if let Some(index) = socket.requests.iter().position(|&other| other == id) {
                socket.requests.swap_remove(index);
            }
            match reuse {
                Reuse::Yes(hint) => {
                    let patience = idle_timeout.unwrap_or(NEVER).min(hint.unwrap_or(NEVER));
                    socket.idle_since = now;
                    socket.idle_until = now.saturating_add(patience);
                }
                Reuse::No => socket.phase = Phase::Closing,
            }
        });
        let socket = &self.sockets[socket_id];
        if socket.retired || now > socket.too_old_at {
            self.stop_using(socket_id);
        }
    }

    /// Takes back the slots of requests that have not started on them.
    pub(super) fn return_slots_to_queue(&mut self, origin: OriginId) {
        let account = &self.accounts[origin];
        let waiting = account.admitted.values().chain(account.placing.values());
        for id in waiting.copied().collect::<Vec<_>>() {
            self.relocate(id, Place::Queue);
        }
    }
}

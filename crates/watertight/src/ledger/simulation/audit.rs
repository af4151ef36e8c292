//! Recounts what the ledger keeps up to date step by step.

use crate::ledger::Ledger;
use crate::ledger::rankings::Usage;
use crate::ledger::requests::Place;
use crate::ledger::sockets::Phase;

pub(super) fn books(ledger: &Ledger) {
    let mut sum = Usage::default();
    let (mut requests, mut running, mut busy, mut closing, mut lent) = (0, 0, 0, 0, 0);
    for account in ledger.accounts.values() {
        let usage = account.usage();
        sum.sockets += usage.sockets;
        sum.footprint += usage.footprint;
        sum.spare_sockets += usage.spare_sockets;
        sum.spare_footprint += usage.spare_footprint;
        sum.spare_held += usage.spare_held;
        requests += account.queue.len() + account.admitted.len() + account.placing.len();
        running += account.running;
        busy += account.own.busy + account.loans.busy;
        closing += account.own.closing + account.loans.closing;
        lent += account.lent.len();
        assert_eq!(account.borrowed.len(), account.loans.len());
    }
    assert_eq!(sum, ledger.usage);
    assert_eq!(sum.sockets, ledger.sockets.len());
    assert_eq!(requests + running, ledger.requests.len());

    for socket in ledger.sockets.values() {
        lent -= usize::from(socket.lender.is_some());
        match socket.phase {
            Phase::Closing => closing -= 1,
            _ => busy -= usize::from(!socket.requests.is_empty()),
        }
        for &request in &socket.requests {
            let is_running = ledger.requests[request].place == Place::Running;
            assert_eq!(
                is_running,
                socket.lender.is_none(),
                "a loan cannot be recalled"
            );
            running -= usize::from(is_running);
        }
    }
    assert_eq!((running, busy, closing, lent), (0, 0, 0, 0));
}

/// A missed wake-up shows as work that serving an origin once more would find.
pub(super) fn nothing_is_left_undone(ledger: &mut Ledger) {
    let waiting = ledger
        .accounts
        .iter()
        .filter(|(_, a)| !a.queue.is_empty() || a.owes_dial());
    for origin in waiting.map(|(origin, _)| origin).collect::<Vec<_>>() {
        let queued = ledger.accounts[origin].queue.len();
        ledger.settle(origin);
        assert_eq!(ledger.decisions, [], "left undone");
        assert_eq!(
            ledger.accounts[origin].queue.len(),
            queued,
            "a free slot was not granted"
        );
    }
}

pub(super) fn is_empty(ledger: &Ledger) {
    assert_eq!(ledger.usage, Usage::default());
    for account in ledger.accounts.values() {
        assert_eq!(
            account.in_flight() + account.unread + account.lendable.len(),
            0
        );
    }
}

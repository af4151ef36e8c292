//! Carries out the ledger's decisions: owns the connections and wakes the callers.
//!
//! A caller leaves its request in an [`exchange`] and waits there. The task of whichever connection
//! the ledger picks takes the request out, sends it, and puts the response in. So a slot never
//! depends on its caller being polled: when one request ends, its connection starts on the next.
//!
//! Locks are taken in the order pool, then exchange or mailbox. Under the pool's lock nothing is
//! woken, logged or called back, and nothing of the caller's is dropped.

mod address;
mod alarm;
mod call;
mod connection;
mod exchange;
mod expect;
mod fleet;
mod guard;
mod http1;
#[cfg(feature = "http2")]
mod http2;
#[cfg(feature = "http2")]
mod liveness;
mod mailbox;
mod report;
mod response;
mod sign_in;
mod state;
mod transfer;
mod tunnel;
mod waiter;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::call::{Call, Deadline, LastAttempt, Target};
use self::fleet::FleetLink;
pub(crate) use self::fleet::FleetOptions;
pub(crate) use self::response::{Reply, ResponseBody, ResponseHead};
use self::state::PoolInner;
pub use self::tunnel::Tunnel;
pub(crate) use self::tunnel::forward_io;
use crate::config::Plan;
use crate::error::Result;
use crate::ledger::OriginId;
use crate::origin::Origin;
use crate::transport::ConnectorOptions;

/// The pools of one client. Once it is dropped, each connection closes as it falls idle.
pub(crate) struct Pool(Arc<PoolInner>);

impl Pool {
    pub(crate) fn new(plan: Plan, options: ConnectorOptions, fleet: FleetOptions) -> Result<Self> {
        let fleet = FleetLink::new(fleet);
        let tie = fleet.prepare(&plan)?;
        let pool = Arc::new(PoolInner::new(plan, options, fleet)?);
        pool.fleet.commit(&pool, tie);
        Ok(Self(pool))
    }

    /// Makes one attempt, up to its response head. The request joins its queue here, not when the
    /// future is first polled.
    ///
    /// Within the attempt, the request is sent again if its connection turns out to be closed and
    /// sending again is safe.
    pub(crate) fn send(&self, call: Box<Call>) -> impl Future<Output = LastAttempt> + Unpin {
        waiter::send(&self.0, call)
    }

    pub(crate) async fn tunnel(&self, origin: &Origin) -> Result<Tunnel> {
        waiter::open_tunnel(&self.0, origin).await.map(Tunnel)
    }

    /// Asks the origin's retry budget for one retry. Hold the result until the retry is sent.
    pub(crate) fn back_off(&self, origin: &Origin, route: Option<&str>) -> Option<Backoff> {
        let granted = self.0.update(|state| {
            let origin = state.account(origin).ok()?;
            state.ledger.back_off(origin, route).then_some(origin)
        });
        granted.map(|origin| Backoff(self.0.clone(), origin))
    }

    /// Fails the newest request of the longest queue, and returns whether there was one.
    pub(crate) fn shed(&self) -> bool {
        self.0.update(|state| state.ledger.shed())
    }

    pub(crate) fn reconfigure(&self, plan: Plan) -> Result<()> {
        let tls = self.0.connector.prepare(&plan)?;
        let tie = self.0.fleet.prepare(&plan)?;
        self.0.update(|state| state.reconfigure(plan, tls));
        self.0.fleet.commit(&self.0, tie);
        Ok(())
    }

    /// Gives the fleet its shares back, and blocks for at most `limit` until the store has them.
    pub(crate) fn leave_fleet(&self, limit: Duration) {
        self.0.update(|state| state.ledger.leave_fleet());
        self.0.fleet.wait_until_left(limit);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.update(|state| {
            state.ledger.shut_down();
            state.alarm.stop();
        });
    }
}

/// A call that waits for its next attempt.
pub(crate) struct Backoff(Arc<PoolInner>, OriginId);

impl Drop for Backoff {
    fn drop(&mut self) {
        self.0.update(|state| state.ledger.backed_off(self.1));
    }
}

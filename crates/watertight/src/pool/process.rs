//! The pools that all clients of a process share.
//!
//! They have one ledger, and a connector for each way in which the clients connect. Their tasks run
//! on the library's own runtime: a caller's may be dropped or left undriven while it has a
//! connection that another client uses, or whose slot another waits for.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::fleet::FleetOptions;
use super::shared_connector::{ConnectionTerms, SharedConnector};
use super::{Pool, Role};
use crate::background;
use crate::config::Plan;
use crate::error::Result;
use crate::ledger::ConnectorId;
use crate::transport::ConnectorOptions;

pub(crate) struct ProcessPool {
    pool: Pool,
    plan: Plan,
    /// The connectors that a client or a socket had when the latest client joined.
    connectors: Vec<Weak<SharedConnector>>,
    latest_id: ConnectorId,
}

/// What a client of the process's pools keeps of its own.
pub(super) struct ClientProfile {
    pub(super) connector: Arc<SharedConnector>,
    pub(super) timeouts: CallTimeouts,
}

/// The limits that replace those of every origin and route, for one client's calls.
pub(crate) struct CallTimeouts {
    pub(crate) timeout: Option<Duration>,
    pub(crate) read_timeout: Option<Duration>,
}

impl ProcessPool {
    pub(crate) fn new(plan: Plan) -> Result<Self> {
        let (options, fleet) = (ConnectorOptions::default(), FleetOptions::default());
        Ok(Self {
            pool: Pool::start(plan.clone(), options, fleet, Some(background::handle()?))?,
            plan,
            connectors: Vec::new(),
            latest_id: ConnectorId::default(),
        })
    }

    /// The handle for one more client.
    pub(crate) fn join(&mut self, terms: ConnectionTerms, timeouts: CallTimeouts) -> Result<Pool> {
        self.connectors.retain(|it| it.strong_count() > 0);
        let known = self.live_connectors().find(|it| it.serves(&terms));
        let connector = match known {
            Some(connector) => connector,
            None => {
                self.latest_id.0 += 1;
                let new = Arc::new(SharedConnector::new(self.latest_id, terms, &self.plan)?);
                self.connectors.push(Arc::downgrade(&new));
                new
            }
        };
        let profile = Arc::new(ClientProfile {
            connector,
            timeouts,
        });
        Ok(Pool(self.pool.0.clone(), Role::Guest(profile)))
    }

    /// Applies `plan` for every client, or for none.
    pub(crate) fn reconfigure(&mut self, plan: Plan) -> Result<()> {
        let connectors: Vec<_> = self.live_connectors().collect();
        let prepared = connectors.iter().map(|it| it.connector.prepare(&plan));
        let prepared = prepared.collect::<Result<Vec<_>>>()?;
        self.pool.reconfigure_with(plan.clone(), || {
            for (connector, tls) in connectors.iter().zip(prepared) {
                connector.reconfigure(tls);
            }
        })?;
        self.plan = plan;
        Ok(())
    }

    fn live_connectors(&self) -> impl Iterator<Item = Arc<SharedConnector>> {
        self.connectors.iter().filter_map(Weak::upgrade)
    }
}

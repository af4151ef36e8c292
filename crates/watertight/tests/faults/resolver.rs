//! A resolver that the tests control.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use testkit::Gate;
use watertight::dns::{Addrs, Name, Resolve, Resolving};
use watertight::{Client, Config};

use crate::support::builder;

/// Gives every name the same addresses, ports included. A name that starts with `hung` resolves
/// only once [`Resolver::recover`] is called.
#[derive(Clone, Default)]
pub(crate) struct Resolver {
    addrs: Arc<Mutex<Vec<SocketAddr>>>,
    hung: Arc<Mutex<usize>>,
    recovery: Gate,
}

impl Resolver {
    pub(crate) fn to(addrs: &[SocketAddr]) -> Self {
        let resolver = Self::default();
        resolver.move_to(addrs);
        resolver
    }

    pub(crate) fn client(&self, config: Config) -> Client {
        let builder = builder().dns_resolver(Arc::new(self.clone()));
        builder.config(config).build().unwrap()
    }

    pub(crate) fn move_to(&self, addrs: &[SocketAddr]) {
        *self.addrs.lock() = addrs.to_vec();
    }

    /// Lookups of hung names that were ever started. Like `getaddrinfo`, they cannot be cancelled.
    pub(crate) fn hung_lookups(&self) -> usize {
        *self.hung.lock()
    }

    pub(crate) fn recover(&self) {
        self.recovery.open();
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        Box::pin(async move {
            if name.as_str().starts_with("hung") {
                *resolver.hung.lock() += 1;
                resolver.recovery.pass().await;
            }
            let addrs = resolver.addrs.lock().clone();
            Ok(Box::new(addrs.into_iter()) as Addrs)
        })
    }
}

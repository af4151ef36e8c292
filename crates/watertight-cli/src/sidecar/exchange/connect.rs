//! CONNECT.

use std::sync::atomic::Ordering::Relaxed;

use http::{Request, Response};
use hyper::body::{Body as _, Incoming};
use watertight::Body;

use super::{Cause, Door, Entry, Problem, Rules, Sequel, Session, Upstream};
use crate::sidecar::notice;

impl Session<'_> {
    pub(super) async fn connect(
        &self,
        rules: &Rules,
        request: Request<Incoming>,
        entry: &mut Option<Box<Entry>>,
    ) -> Result<Response<Body>, Problem> {
        let uri = request.uri();
        if !matches!(self.door, Door::Main) {
            return Err(Cause::WrongDoor.into());
        }
        if uri.port().is_none() || !request.body().is_end_stream() {
            return Err(Cause::BadTarget.into());
        }

        // Node's fetch tunnels even plain HTTP.
        let plain = self.upstream(false, uri)?;
        let is_plain = rules.configured(&plain.origin).is_some();
        let upstream = if is_plain {
            plain
        } else {
            self.upstream(true, uri)?
        };
        let origin = &upstream.origin;
        if let Some(entry) = entry {
            entry.origin = Some(origin.clone());
        }
        let at_origin = |cause| Problem::at(cause, origin);
        if self.own_door(&upstream).is_some() {
            return Err(at_origin(Cause::Loop));
        }
        if !rules.allow(origin) {
            return Err(at_origin(Cause::NotConfigured));
        }

        let sequel = if is_plain {
            Sequel::Requests(upstream)
        } else {
            self.check_policies(rules, &upstream).map_err(at_origin)?;
            let most = self.shared.callers.comfortable();
            let _waiting = (upstream.wait(most)).ok_or_else(|| at_origin(Cause::Crowded))?;
            Sequel::Opaque(self.shared.client.tunnel(origin).await?)
        };
        *self.sequel.lock() = Some(sequel);
        Ok(Response::default())
    }

    /// The policies that act on requests cannot see into an opaque tunnel.
    fn check_policies(&self, rules: &Rules, upstream: &Upstream) -> Result<(), Cause> {
        let origin = &upstream.origin;
        let advice = || {
            let address = self.shared.doors[0].0;
            match rules.configured(origin).and_then(|it| it.prefix.as_ref()) {
                Some(prefix) => format!("use the base URL http://{address}{prefix}"),
                None => format!("give it a `name`, and use the base URL http://{address}/<name>"),
            }
        };
        let policies = rules.policies(origin);
        if policies.has_rate() {
            return Err(Cause::RateInTunnel(advice()));
        }
        if (policies.has_retry() || policies.has_breaker()) && !upstream.warned.swap(true, Relaxed)
        {
            notice(format_args!(
                "warning: {origin}: `retry` and `breaker` cannot see the requests in a CONNECT \
                 tunnel; {}",
                advice()
            ));
        }
        Ok(())
    }
}

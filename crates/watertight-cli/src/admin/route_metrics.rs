//! The metrics of routes. They have names of their own, so that a sum over an origin's metric does
//! not count a request twice.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use watertight::stats::{BreakerState, Histogram, RouteStats};

use super::counts;
use super::metrics::{ByKind, Distribution, LabelSet, Metric};

type Figure<T> = Metric<fn(&RouteStats) -> T>;
type BorrowedMetric<T> = Metric<fn(&RouteStats) -> &T>;

/// A gauge that is `None` has no series.
#[rustfmt::skip]
const GAUGES: &[Figure<Option<usize>>] = &[
    ("route_running", "The route's requests that have a slot.", |r| Some(r.running)),
    ("route_queued", "The route's requests that wait for a slot.", |r| Some(r.queued)),
    ("route_throttling", "1 while the route's rate or quota holds requests back.", |r| Some(r.throttled.into())),
    ("route_breaker_open", "1 while the route's breaker is open.", |r| Some((r.breaker? == BreakerState::Open).into())),
    ("route_breaker_half_open", "1 while the route's breaker allows only a probe.", |r| Some((r.breaker? == BreakerState::HalfOpen).into())),
    ("route_in_flight_limit", "The route's setting in_flight.", |r| r.limits.in_flight),
    ("route_in_flight_now_limit", "The route's requests at once that are allowed now.", |r| r.limits.in_flight_now),
    ("route_queue_limit", "The route's setting queue.", |r| r.limits.queue),
];

#[rustfmt::skip]
const COUNTERS: &[Figure<u64>] = &[
    ("route_requests", "The route's requests that arrived. Each retry is one.", |r| r.counters.requests),
    ("route_responses", "The route's response heads.", |r| r.counters.responses),
    ("route_server_errors", "The route's responses with a 5xx status.", |r| r.counters.server_errors),
    ("route_cancelled", "The route's requests that their caller dropped.", |r| r.counters.cancelled),
    ("route_throttled", "The route's requests that waited for a rate or a quota.", |r| r.counters.throttled),
    ("route_retries", "The route's retries granted.", |r| r.counters.retries),
    ("route_retries_refused", "The route's retries denied.", |r| r.counters.retries_refused),
    ("route_breaker_opened", "Times that the route's breaker opened.", |r| r.counters.breaker_opened),
];

#[rustfmt::skip]
const COUNTERS_BY_KIND: &[ByKind] = &[
    ("route_failures", "The route's requests that failed.", ("kind", counts::failures)),
    ("route_refusals", "The route's requests that Watertight's own limits turned away.", ("kind", counts::refusals)),
    ("route_answers", "The route's response heads, by the class of their status.", ("class", counts::answers)),
];

#[rustfmt::skip]
const HISTOGRAMS: &[BorrowedMetric<Histogram>] = &[
    ("route_queue_wait_seconds", "From the arrival of a route's request until it has a slot.", |r| &r.queue_wait),
    ("route_latency_seconds", "From sending a route's request until its response head.", |r| &r.latency),
    ("route_duration_seconds", "From sending a route's request until the end of its response.", |r| &r.duration),
];

/// Writes the series of each route under its labels. With no routes it writes nothing.
pub(super) fn encode(
    encoder: &mut DescriptorEncoder,
    routes: &[(LabelSet, &RouteStats)],
) -> fmt::Result {
    if routes.is_empty() {
        return Ok(());
    }
    for (name, help, read) in GAUGES {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, route) in routes {
            if let Some(value) = read(route) {
                metric.encode_family(labels)?.encode_gauge(&value)?;
            }
        }
    }
    let help = "1 for the state that the route is in.";
    let mut metric = encoder.encode_descriptor("route_health", help, None, MetricType::Gauge)?;
    for (labels, route) in routes {
        for (state, value) in counts::health(route.health.state) {
            let labels = (labels.as_slice(), [("state", state)]);
            metric.encode_family(&labels)?.encode_gauge(&value)?;
        }
    }
    for (name, help, read) in COUNTERS {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        for (labels, route) in routes {
            ConstCounter::new(read(route)).encode(metric.encode_family(labels)?)?;
        }
    }
    for (name, help, (label, read)) in COUNTERS_BY_KIND {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        for (labels, route) in routes {
            for (kind, count) in read(&route.counters) {
                let labels = (labels.as_slice(), [(*label, kind)]);
                ConstCounter::new(count).encode(metric.encode_family(&labels)?)?;
            }
        }
    }
    for (name, help, read) in HISTOGRAMS {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for (labels, route) in routes {
            let mut distribution = Distribution::default();
            distribution.add(read(route));
            distribution.encode(metric.encode_family(labels)?)?;
        }
    }
    Ok(())
}

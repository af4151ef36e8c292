//! The stats in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use watertight::stats::{
    BreakerState, Counters, FleetShare, FleetStats, Followed, Histogram, OriginStats, RouteStats,
    TotalStats,
};

use super::counts::{self, Counts};
use super::{
    SidecarStats, fleet_metrics, followed_metrics, optional_gauges, route_metrics, sidecar_metrics,
};

pub(super) use prometheus_text::CONTENT_TYPE;

/// The metrics of the whole client, and of each value of the `origin` label.
pub(super) fn encode(
    total: TotalStats,
    fleet: Option<FleetStats>,
    sidecar: SidecarStats,
    origins: Vec<(String, Series)>,
) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("watertight");
    registry.register_collector(Box::new(Scrape {
        total,
        fleet,
        sidecar,
        origins,
    }));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

/// A metric's name, its help text, and how to read its value.
pub(super) type Metric<Read> = (&'static str, &'static str, Read);
type Figure<T> = Metric<fn(&OriginStats) -> T>;
type BorrowedMetric<T> = Metric<fn(&OriginStats) -> &T>;
pub(super) type LabelSet<'a> = Vec<(&'static str, &'a str)>;
/// A counter, with the name of its further label.
pub(super) type ByKind = Metric<(&'static str, fn(&Counters) -> Counts)>;
type Total = Metric<fn(&TotalStats) -> usize>;

#[rustfmt::skip]
const TOTALS: &[Total] = &[
    ("sockets", "Sockets in any state, all origins together.", |t| t.sockets),
    ("sockets_limit", "The setting total_connections.", |t| t.limit),
    ("spare_slots", "Slots that no origin has reserved.", |t| t.spare),
    ("spare_slots_busy", "Slots of the spare that are held.", |t| t.spare_busy),
];

#[rustfmt::skip]
const GAUGES: &[Figure<usize>] = &[
    ("connected", "Established connections.", |o| o.connected),
    ("free", "Established connections with no request on them.", |o| o.free),
    ("connecting", "Dials under way.", |o| o.connecting),
    ("running", "Requests sent whose response has not ended.", |o| o.running),
    ("queued", "Requests waiting for a slot.", |o| o.queued),
    ("pending", "Requests not yet sent, with a slot or without.", |o| o.pending),
    ("borrowed", "Slots in use beyond the origin's own.", |o| o.borrowed),
    ("lent", "Reserved slots that other origins have on loan.", |o| o.lent),
    ("unread", "Responses that wait for their caller to read on.", |o| o.unread),
    ("backing_off", "Calls that wait for their next attempt.", |o| o.backing_off),
    ("tenants_active", "Tenants that have a request running or waiting.", |o| o.tenants.active),
    ("throttling", "1 while a rate, a quota or dial pacing holds the queue back.", |o| o.throttled.into()),
    ("breaker_open", "1 while the breaker is open.", |o| (o.breaker == Some(BreakerState::Open)).into()),
    ("breaker_half_open", "1 while the breaker allows only a probe.", |o| (o.breaker == Some(BreakerState::HalfOpen)).into()),
    ("connections_limit", "The setting connections.", |o| o.limits.connections),
    ("borrow_limit", "The setting borrow.", |o| o.limits.borrow),
    ("in_flight_limit", "The setting in_flight.", |o| o.limits.in_flight),
    ("in_flight_now_limit", "Requests at once that are allowed now.", |o| o.limits.in_flight_now),
    ("queue_limit", "The setting queue.", |o| o.limits.queue),
];

#[rustfmt::skip]
const COUNTERS: &[Figure<u64>] = &[
    ("requests", "Requests that arrived. Each retry is one.", |o| o.counters.requests),
    ("responses", "Response heads.", |o| o.counters.responses),
    ("server_errors", "Responses with a 5xx status.", |o| o.counters.server_errors),
    ("cancelled", "Requests that their caller dropped.", |o| o.counters.cancelled),
    ("dials", "Dials started.", |o| o.counters.dials),
    ("recalled", "Loans taken back while a request ran on them.", |o| o.counters.recalled),
    ("throttled", "Requests that waited for a rate or a quota.", |o| o.counters.throttled),
    ("retries", "Retries granted.", |o| o.counters.retries),
    ("retries_refused", "Retries denied.", |o| o.counters.retries_refused),
    ("breaker_opened", "Times that the breaker opened.", |o| o.counters.breaker_opened),
];

#[rustfmt::skip]
const COUNTERS_BY_KIND: &[ByKind] = &[
    ("failures", "Requests that failed.", ("kind", counts::failures)),
    ("refusals", "Requests that Watertight's own limits turned away.", ("kind", counts::refusals)),
    ("verdicts", "How attempts went, as the breaker sees them.", ("kind", counts::verdicts)),
    ("answers", "Response heads, by the class of their status.", ("class", counts::answers)),
];

#[rustfmt::skip]
const HISTOGRAMS: &[BorrowedMetric<Histogram>] = &[
    ("queue_wait_seconds", "From a request's arrival until it has a slot.", |o| &o.queue_wait),
    ("latency_seconds", "From sending a request until its response head.", |o| &o.latency),
    ("duration_seconds", "From sending a request until the end of its response.", |o| &o.duration),
];

/// The values of one origin, or the sum of several, in the order of this file's metric tables.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    name: Option<String>,
    /// The routes of one origin. A sum has none.
    routes: BTreeMap<String, RouteStats>,
    /// What one origin has learned of its API's limits. A sum has none.
    followed: Option<Followed>,
    /// One origin's share of its fleet's limits. A sum has none.
    fleet: Option<FleetShare>,
    oldest_running: f64,
    gauges: [usize; GAUGES.len()],
    counters: [u64; COUNTERS.len()],
    by_kind: [BTreeMap<&'static str, u64>; COUNTERS_BY_KIND.len()],
    /// How many of the origins are in each state.
    health: BTreeMap<&'static str, u64>,
    histograms: [Distribution; HISTOGRAMS.len()],
}

impl Series {
    pub(super) fn of(stats: &OriginStats) -> Self {
        let mut series = Self {
            name: stats.name.clone(),
            routes: stats.routes.clone(),
            followed: stats.followed.clone(),
            fleet: stats.fleet.clone(),
            ..Self::default()
        };
        series.add(stats);
        series
    }

    pub(super) fn add(&mut self, stats: &OriginStats) {
        let age = stats.oldest_running_seconds.unwrap_or(0.0);
        self.oldest_running = self.oldest_running.max(age);
        for (sum, (.., read)) in self.gauges.iter_mut().zip(GAUGES) {
            // Limits come from the configuration, and may be huge. Gauges are signed.
            *sum = sum.saturating_add(read(stats)).min(isize::MAX as usize);
        }
        for (state, count) in counts::health(stats.health.state) {
            *self.health.entry(state).or_default() += count;
        }
        self.add_counts(stats);
    }

    /// Adds only what never falls: counters and histograms.
    pub(super) fn add_counts(&mut self, stats: &OriginStats) {
        for (sum, (.., read)) in self.counters.iter_mut().zip(COUNTERS) {
            *sum += read(stats);
        }
        for (sums, (.., (_, read))) in self.by_kind.iter_mut().zip(COUNTERS_BY_KIND) {
            for (kind, count) in read(&stats.counters) {
                *sums.entry(kind).or_default() += count;
            }
        }
        for (sum, (.., read)) in self.histograms.iter_mut().zip(HISTOGRAMS) {
            sum.add(read(stats));
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Distribution {
    sum: f64,
    count: u64,
    buckets: Vec<(f64, u64)>,
}

impl Default for Distribution {
    fn default() -> Self {
        let empty = Histogram::default();
        let buckets = empty.buckets().map(|(bound, _)| (bound.as_secs_f64(), 0));
        Self {
            sum: 0.0,
            count: 0,
            buckets: buckets.collect(),
        }
    }
}

impl Distribution {
    pub(super) fn encode(&self, mut metric: MetricEncoder) -> fmt::Result {
        metric.encode_histogram::<NoLabelSet>(self.sum, self.count, &self.buckets, None)
    }

    pub(super) fn add(&mut self, histogram: &Histogram) {
        self.sum += histogram.sum().as_secs_f64();
        self.count += histogram.count();
        for ((_, sum), (_, count)) in self.buckets.iter_mut().zip(histogram.buckets()) {
            *sum += count;
        }
    }
}

#[derive(Debug)]
struct Scrape {
    total: TotalStats,
    fleet: Option<FleetStats>,
    sidecar: SidecarStats,
    origins: Vec<(String, Series)>,
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, read) in TOTALS {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            metric.encode_gauge(&read(&self.total))?;
        }

        let origins: Vec<_> = self
            .origins
            .iter()
            .map(|(origin, series)| {
                let name = series.name.as_deref().map(|name| ("name", name));
                let labels: LabelSet = [("origin", origin.as_str())]
                    .into_iter()
                    .chain(name)
                    .collect();
                (labels, series)
            })
            .collect();

        for (index, (name, help, _)) in GAUGES.iter().enumerate() {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, series) in &origins {
                metric
                    .encode_family(labels)?
                    .encode_gauge(&series.gauges[index])?;
            }
        }

        let (name, help) = (
            "oldest_running_seconds",
            "The age of the oldest running request.",
        );
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (labels, series) in &origins {
            metric
                .encode_family(labels)?
                .encode_gauge(&series.oldest_running)?;
        }

        let help = "1 for the state that the origin is in.";
        let mut metric = encoder.encode_descriptor("health", help, None, MetricType::Gauge)?;
        for (labels, series) in &origins {
            for (&state, count) in &series.health {
                let labels = (labels.as_slice(), [("state", state)]);
                metric.encode_family(&labels)?.encode_gauge(count)?;
            }
        }

        for (index, (name, help, _)) in COUNTERS.iter().enumerate() {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, series) in &origins {
                ConstCounter::new(series.counters[index]).encode(metric.encode_family(labels)?)?;
            }
        }

        for (index, (name, help, (label, _))) in COUNTERS_BY_KIND.iter().enumerate() {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, series) in &origins {
                for (&kind, &count) in &series.by_kind[index] {
                    let labels = (labels.as_slice(), [(*label, kind)]);
                    ConstCounter::new(count).encode(metric.encode_family(&labels)?)?;
                }
            }
        }

        for (index, (name, help, _)) in HISTOGRAMS.iter().enumerate() {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
            for (labels, series) in &origins {
                series.histograms[index].encode(metric.encode_family(labels)?)?;
            }
        }

        let routes = origins.iter().flat_map(|(labels, series)| {
            let labelled = |name| [labels.as_slice(), &[("route", name)]].concat();
            (series.routes.iter()).map(move |(name, route)| (labelled(name.as_str()), route))
        });
        let routes: Vec<_> = routes.collect();
        let (followed, shared) = (followed_metrics::GAUGES, fleet_metrics::SHARE_GAUGES);
        let levels = origins.iter().map(|(labels, it)| (labels, &it.followed));
        optional_gauges::encode(&mut encoder, "", followed, levels)?;
        let levels = routes.iter().map(|(labels, it)| (labels, &it.followed));
        optional_gauges::encode(&mut encoder, "route_", followed, levels)?;
        let levels = origins.iter().map(|(labels, it)| (labels, &it.fleet));
        optional_gauges::encode(&mut encoder, "", shared, levels)?;
        let levels = routes.iter().map(|(labels, it)| (labels, &it.fleet));
        optional_gauges::encode(&mut encoder, "route_", shared, levels)?;
        if let Some(fleet) = &self.fleet {
            fleet_metrics::encode(&mut encoder, fleet)?;
        }
        sidecar_metrics::encode(&mut encoder, &self.sidecar)?;
        route_metrics::encode(&mut encoder, &routes)
    }
}

//! The metrics of the sidecar itself.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

use super::SidecarStats;
use super::metrics::Metric;

type Gauge = Metric<fn(&SidecarStats) -> usize>;

#[rustfmt::skip]
const GAUGES: &[Gauge] = &[
    ("callers", "Connections from callers.", |s| s.callers),
    ("draining", "1 while the sidecar shuts down.", |s| s.draining.into()),
    ("reload_failed", "1 if the latest reload was rejected.", |s| s.last_reload.as_ref().is_some_and(|it| it.error.is_some()).into()),
];

pub(super) fn encode(encoder: &mut DescriptorEncoder, stats: &SidecarStats) -> fmt::Result {
    for (name, help, read) in GAUGES {
        let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        metric.encode_gauge(&read(stats))?;
    }
    // With its fraction, or a restart within the second would not show.
    let help = "When the sidecar started, in Unix time.";
    let mut metric =
        encoder.encode_descriptor("start_time_seconds", help, None, MetricType::Gauge)?;
    metric.encode_gauge(&stats.started)?;

    let help = "Calls that the sidecar refused before they reached a pool.";
    let mut metric = encoder.encode_descriptor("own_refusals", help, None, MetricType::Counter)?;
    for (kind, &count) in &stats.own_refusals {
        ConstCounter::new(count).encode(metric.encode_family(&[("kind", kind.as_str())])?)?;
    }
    Ok(())
}

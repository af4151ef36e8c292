//! The limits in force, written out for people.

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;

use super::{BreakerSettings, Config, OriginConfig, Protocol, RetrySettings, Settings};
use crate::error::Result;

impl Config {
    /// Lists the limits in force, in the file's notation: every key under `[defaults]`, and under
    /// each origin those that differ. It leaves out the `[sidecar]` table. Fails if anything in
    /// the configuration is wrong.
    ///
    /// The text is for people, and its layout may change.
    pub fn describe(&self) -> Result<String> {
        let plan = self.plan()?;
        let (total, spare) = (plan.total_connections, plan.spare());
        let source = match self.total_connections {
            Some(_) => "",
            None => "; not set, so it follows the open-file limit",
        };
        let defaults = keys(&plan.defaults, &self.defaults);

        let mut lines = vec![
            format!(
                "total_connections = {total}  # {} reserved, {spare} spare{source}",
                total - spare
            ),
            format!("\n[defaults]\nconnections = {}", plan.defaults.connections),
        ];
        lines.extend(defaults.iter().cloned());
        for (origin, section) in &self.origins {
            let settings = plan.settings(origin.as_str());
            lines.push(format!("\n[origins.{origin:?}]"));
            lines.push(match (settings.reserved, spare) {
                (0, 0) => "# no reservation and no spare: its requests will fail".to_owned(),
                (0, _) => "# no reservation: it lives on the spare".to_owned(),
                (reserved, _) => format!("connections = {reserved}  # reserved"),
            });
            let set = section.config.clone().over(self.defaults.clone());
            let own = keys(settings, &set).into_iter();
            lines.extend(own.filter(|line| !defaults.contains(line)));
        }
        Ok(lines.join("\n"))
    }
}

/// Every key but `connections`. A rate is shown as it was `set`, since `settings` has rounded it.
fn keys(settings: &Settings, set: &OriginConfig) -> Vec<String> {
    let tls = &settings.tls;
    let path = |path: &Option<_>| or_false(path.as_ref().map(|path| format!("{path:?}")));
    let burst = settings.rate.map(|rate| rate.burst);
    let when_set = [
        ("name", settings.name.as_ref().map(quoted)),
        ("listen", set.listen.map(quoted)),
        ("burst", burst.map(|burst| burst.to_string())),
        ("protocol", settings.protocol.map(protocol)),
    ];
    let always = [
        ("borrow", settings.borrow.to_string()),
        ("in_flight", settings.in_flight.to_string()),
        ("queue", settings.queue.to_string()),
        ("queue_timeout", time(settings.queue_timeout)),
        ("connect_timeout", time(settings.connect_timeout)),
        ("read_timeout", or_false(settings.read_timeout.map(time))),
        ("timeout", or_false(settings.timeout.map(time))),
        ("idle_timeout", or_false(settings.idle_timeout.map(time))),
        (
            "connection_max_age",
            or_false(settings.connection_max_age.map(time)),
        ),
        ("public_only", settings.public_only.to_string()),
        ("max_body", or_false(settings.max_body)),
        (
            "connect_rate",
            or_false(set.connect_rate.flatten().map(quoted)),
        ),
        ("rate", or_false(set.rate.flatten().map(quoted))),
        ("tls.ca_file", path(&tls.ca_file)),
        ("tls.cert_file", path(&tls.cert_file)),
        ("tls.key_file", path(&tls.key_file)),
    ];
    let when_set = when_set
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    let off = |key| vec![(key, "false".to_owned())];
    when_set
        .chain(always)
        .chain(settings.retry.as_ref().map_or_else(|| off("retry"), retry))
        .chain(settings.breaker.map_or_else(|| off("breaker"), breaker))
        .map(|(key, value)| format!("{key} = {value}"))
        .collect()
}

fn retry(retry: &RetrySettings) -> Vec<(&'static str, String)> {
    let list = |statuses: &[StatusCode]| format!("{statuses:?}");
    vec![
        ("retry.attempts", retry.attempts.to_string()),
        ("retry.backoff", time(retry.backoff)),
        ("retry.max_backoff", time(retry.max_backoff)),
        ("retry.max_retry_after", time(retry.max_retry_after)),
        ("retry.budget", retry.budget.to_string()),
        ("retry.budget_floor", retry.budget_floor.to_string()),
        ("retry.statuses", list(&retry.statuses)),
        ("retry.any_method_on", list(&retry.any_method_on)),
        (
            "retry.trust_idempotency_key",
            retry.trust_idempotency_key.to_string(),
        ),
    ]
}

fn breaker(breaker: BreakerSettings) -> Vec<(&'static str, String)> {
    vec![
        ("breaker.failures", or_false(breaker.failures)),
        ("breaker.failure_rate", or_false(breaker.failure_rate)),
        ("breaker.window", time(breaker.window)),
        ("breaker.min_requests", breaker.min_requests.to_string()),
        ("breaker.stall", or_false(breaker.stall.map(time))),
        ("breaker.cool_down", time(breaker.cool_down)),
    ]
}

fn protocol(protocol: Protocol) -> String {
    quoted(match protocol {
        Protocol::Auto => "auto",
        Protocol::Http1 => "http1",
        Protocol::Http2 => "http2",
    })
}

fn time(duration: Duration) -> String {
    quoted(humantime::format_duration(duration))
}

fn quoted(value: impl Display) -> String {
    format!("\"{value}\"")
}

fn or_false(value: Option<impl Display>) -> String {
    value.map_or_else(|| "false".to_owned(), |value| value.to_string())
}

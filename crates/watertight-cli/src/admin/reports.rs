//! The answers of `/stats` and `/history`, and what their queries select.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use watertight::stats::HealthState;
use watertight::{Origin, Stats};

use super::history::Excerpt;
use super::{Pages, SidecarStats};

/// The most origins that a query may ask for.
const MOST_ORIGINS: usize = 200;

/// How many origins `/history` gives if it is asked for none.
const NOTABLE_ORIGINS: usize = 20;

/// What `/stats` answers.
#[derive(Serialize, Deserialize)]
pub(crate) struct StatsReport {
    #[serde(flatten)]
    pub(crate) pools: Stats,
    #[serde(default)]
    pub(crate) sidecar: SidecarStats,
    /// The worst state of each origin and its routes, where `pools` holds only some origins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    states: Option<BTreeMap<String, HealthState>>,
}

#[derive(Serialize)]
pub(super) struct HistoryReport {
    started: f64,
    now: f64,
    #[serde(flatten)]
    excerpt: Excerpt,
}

/// What a query asks for. A key that is not known is ignored.
#[derive(Default)]
pub(super) struct Query {
    most: Option<usize>,
    /// In lower case.
    find: String,
    origins: Vec<Origin>,
    after: f64,
}

impl Query {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut query = Self::default();
        for (key, value) in url::form_urlencoded::parse(text.as_bytes()) {
            match &*key {
                "most" => {
                    let most = value.parse().ok().filter(|&most| most <= MOST_ORIGINS);
                    query.most = Some(most.ok_or(format!("`most` is from 0 to {MOST_ORIGINS}"))?);
                }
                "find" => query.find = value.trim().to_lowercase(),
                "after" => {
                    let after = value.parse().ok().filter(|after: &f64| after.is_finite());
                    query.after = after.ok_or("`after` is a time in Unix seconds")?;
                }
                "origin" if query.origins.len() == MOST_ORIGINS => {
                    return Err(format!("ask for at most {MOST_ORIGINS} origins"));
                }
                "origin" => {
                    (query.origins).push(value.parse().map_err(|it| format!("`origin`: {it}"))?)
                }
                _ => {}
            }
        }
        Ok(query)
    }
}

impl Pages {
    pub(super) fn stats(&self, query: &Query) -> StatsReport {
        let (pools, states) = match (query.most, query.find.is_empty()) {
            (None, true) => (self.client.stats(), None),
            (most, _) => {
                let (chosen, states) =
                    self.worst_origins(most.unwrap_or(MOST_ORIGINS), &query.find);
                (self.client.stats_of(&chosen), Some(states))
            }
        };
        StatsReport {
            sidecar: self.status.stats((self.callers)(), pools.fleet.as_ref()),
            pools,
            states,
        }
    }

    pub(super) fn history(&self, query: &Query) -> HistoryReport {
        let history = self.status.history.lock();
        let excerpt = match query.origins.is_empty() {
            true => history.excerpt(&history.notable_origins(NOTABLE_ORIGINS), query.after),
            false => history.excerpt(&query.origins, query.after),
        };
        HistoryReport {
            started: self.status.started(),
            now: self.status.now(),
            excerpt,
        }
    }

    /// The `most` worst and then busiest origins that match `find`, and the state of every origin.
    fn worst_origins(
        &self,
        most: usize,
        find: &str,
    ) -> (Vec<Origin>, BTreeMap<String, HealthState>) {
        let mut samples = self.client.samples();
        let states = samples
            .iter()
            .map(|(origin, _, it)| (origin.to_string(), it.worst()));
        let states = states.collect();
        samples.retain(|(origin, name, sample)| {
            let state = sample.worst().as_str();
            origin.as_str().contains(find)
                || state.contains(&find.replace(' ', "_"))
                || name
                    .as_ref()
                    .is_some_and(|it| it.to_lowercase().contains(find))
        });
        samples.sort_by_cached_key(|(origin, _, it)| {
            let load = (it.worst().severity(), it.requests);
            (Reverse(load), origin.clone())
        });
        let chosen = samples.into_iter().take(most).map(|(origin, ..)| origin);
        (chosen.collect(), states)
    }
}

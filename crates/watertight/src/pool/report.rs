//! The pool's stats. Figures are read under the lock, and put into words after it.

use std::sync::Arc;
use std::time::SystemTime;

use super::Pool;
use super::state::PoolState;
use crate::config::Settings;
use crate::error::Error;
use crate::ledger::{Diagnosis, OriginId, Time};
use crate::origin::Origin;
use crate::stats::{HealthStats, OriginStats, Sample, Stats};

/// What is read of one origin under the lock.
struct Snapshot {
    origin: Origin,
    settings: Arc<Settings>,
    stats: OriginStats,
    diagnosis: Diagnosis,
    /// The diagnosis of each route, by its place in `settings`.
    routes: Vec<(usize, Diagnosis)>,
    dial_error: Option<Error>,
}

impl Pool {
    /// The stats of the origins in `only`, or else of all.
    pub(crate) fn stats(&self, only: Option<&[Origin]>) -> Stats {
        let wall_clock = SystemTime::now();
        let (now, total, fleet, origins) = self.0.update(|state| {
            let ids: Vec<_> = match only {
                None => state.origins.values().copied().collect(),
                Some(only) => {
                    (only.iter().filter_map(|it| state.origins.get(it).copied())).collect()
                }
            };
            let ledger = &state.ledger;
            let origins = snapshots(state, ids);
            (
                ledger.now(),
                ledger.total_stats(),
                ledger.fleet_stats(),
                origins,
            )
        });
        let origins = origins.into_iter();
        Stats {
            total,
            fleet: self.0.fleet.complete(fleet),
            origins: origins.map(|it| it.in_words(now, wall_clock)).collect(),
        }
    }

    /// A sample of every origin, with its `name`.
    pub(crate) fn samples(&self) -> Vec<(Origin, Option<String>, Sample)> {
        let samples: Vec<_> = self.0.update(|state| {
            let samples = state.ledger.samples().into_iter();
            let samples = samples.map(|(id, sample)| (state.destinations[id].clone(), sample));
            samples.collect()
        });
        let samples = samples.into_iter();
        (samples.map(|(to, sample)| (to.origin.clone(), to.settings.name.clone(), sample)))
            .collect()
    }
}

fn snapshots(state: &PoolState, ids: Vec<OriginId>) -> Vec<Snapshot> {
    let examination = state.ledger.examine();
    let snapshot = |(id, stats)| {
        let (destination, diagnosis) = (&state.destinations[id], examination.origin(id));
        Snapshot {
            origin: destination.origin.clone(),
            settings: destination.settings.clone(),
            stats,
            diagnosis,
            routes: examination.routes(id).collect(),
            dial_error: state.dial_errors.get(id).map(|(_, error)| error.clone()),
        }
    };
    let stats = state.ledger.stats_of(ids).into_iter();
    stats.map(snapshot).collect()
}

impl Snapshot {
    /// `now` is the ledger's time when the system's clock said `wall_clock`.
    fn in_words(mut self, now: Time, wall_clock: SystemTime) -> (String, OriginStats) {
        let unix_now = (wall_clock.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default();
        let health = |(finding, since): Diagnosis| HealthStats {
            state: finding.state(),
            reason: finding.reason(self.dial_error.as_ref()),
            since: unix_now.saturating_sub(now.saturating_sub(since)).as_secs(),
            setting: finding.setting().map(str::to_owned),
        };
        self.stats.health = health(self.diagnosis);
        for (index, diagnosis) in self.routes {
            if let Some(route) = self
                .stats
                .routes
                .get_mut(&*self.settings.routes[index].name)
            {
                route.health = health(diagnosis);
            }
        }
        (self.origin.as_str().to_owned(), self.stats)
    }
}

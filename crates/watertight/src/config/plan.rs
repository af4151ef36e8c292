//! The checks that span origins, and the total that they share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::limits::{MOST, at_least_one};
use super::mistake::{Checked, Mistake};
use super::{Config, Plan, Section, resolve};
use crate::error::Result;

const LARGEST_DEFAULT_SPARE: usize = 8_192;

impl Config {
    /// Checks everything, and fills in every default.
    pub(crate) fn plan(&self) -> Result<Plan> {
        Ok(self.check()?)
    }

    pub(super) fn check(&self) -> Checked<Plan> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        let defaults = resolve::defaults(&self.defaults).map_err(|m| m.under("defaults"))?;
        let mut origins = BTreeMap::new();
        let mut reserved = 0_usize;
        for (origin, section) in &self.origins {
            let settings =
                resolve::origin(&section.config, &self.defaults).map_err(|m| section.place(m))?;
            reserved = reserved.saturating_add(settings.reserved);
            origins.insert(origin.clone(), Arc::new(settings));
        }
        self.check_names()?;
        self.check_addresses()?;
        Ok(Plan {
            total_connections: self.total(reserved)?,
            defaults: Arc::new(defaults),
            origins,
        })
    }

    fn total(&self, reserved: usize) -> Checked<usize> {
        let key = "total_connections";
        let total = self.total_connections.unwrap_or_else(|| {
            let spare = || default_spare(open_file_limit(), reserved);
            reserved.saturating_add(self.default_spare.unwrap_or_else(spare))
        });
        let total = at_least_one(key, total.min(MOST))?;
        if reserved > total {
            return Err(Mistake::at(
                key,
                format_args!(
                    "the origins reserve {reserved} connections, but the total is {total}; \
                     raise it, or lower their `connections`"
                ),
            ));
        }
        Ok(total)
    }

    fn check_names(&self) -> Checked<()> {
        let mut taken = HashMap::new();
        for (origin, section) in &self.origins {
            if let Some(name) = &section.config.name
                && let Some(owner) = taken.insert(name.to_ascii_lowercase(), origin)
            {
                let message = format!("{owner} has this name too; give each origin its own");
                return Err(section.place(Mistake::at("name", message)));
            }
        }
        Ok(())
    }

    fn check_addresses(&self) -> Checked<()> {
        let sidecar = self.sidecar.addresses();
        let sidecar = sidecar.map(|(key, address)| (address, vec!["sidecar", key]));
        let origins = self.origins.values().filter_map(|section| {
            let path = vec!["origins", &section.spelling, "listen"];
            Some((section.config.listen?, path))
        });

        let mut taken = HashMap::new();
        // Port 0 asks for any free port, so it never collides.
        for (address, path) in sidecar.chain(origins).filter(|(a, _)| a.port() != 0) {
            if let Some(owner) = taken.insert(address, path.clone()) {
                let owner = owner.join(".");
                let message = format!("{owner} has this address too; choose another port");
                let under = |mistake: Mistake, key| mistake.under(key);
                return Err(path.into_iter().rfold(Mistake::new(message), under));
            }
        }
        Ok(())
    }
}

impl Section {
    fn place(&self, mistake: Mistake) -> Mistake {
        mistake.under(&self.spelling).under("origins")
    }
}

/// Half of the descriptors that the reservations leave. The program needs the rest.
pub(super) fn default_spare(open_file_limit: usize, reserved: usize) -> usize {
    (open_file_limit.saturating_sub(reserved) / 2).min(LARGEST_DEFAULT_SPARE)
}

#[cfg(unix)]
fn open_file_limit() -> usize {
    const USUAL: u64 = 1_024;
    let soft = rlimit::Resource::NOFILE.get_soft().unwrap_or(USUAL);
    usize::try_from(soft).unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn open_file_limit() -> usize {
    usize::MAX
}

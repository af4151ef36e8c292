//! Where a shared sidecar's configuration comes from, and so which processes share it.

use std::collections::BTreeSet;
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;
use watertight::{Config, Template};

use crate::sidecar::SidecarSettings;

const LARGEST_JSON_MIB: u64 = 16;

/// The variables that a sidecar reads without being told to.
const VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "SSL_CERT_DIR", "WATERTIGHT_FLEET_URL"];

#[derive(Hash)]
pub(super) enum ConfigSource {
    /// A TOML file, by a path that is the same however its folder was spelled.
    File(PathBuf),
    /// An object with sorted keys, no nulls and no relative paths.
    Json(Value),
}

impl ConfigSource {
    pub(super) fn defaults() -> Self {
        Self::Json(Value::Object(serde_json::Map::new()))
    }

    /// A link to the file is not followed: Kubernetes, for one, points it elsewhere at each change.
    pub(super) fn file(file: &Path) -> anyhow::Result<Self> {
        let unreadable = || format!("{}: cannot read the file", file.display());
        let absolute = path::absolute(file).with_context(unreadable)?;
        let (folder, name) =
            (absolute.parent().zip(absolute.file_name())).with_context(unreadable)?;
        let folder = folder.canonicalize().with_context(unreadable)?;
        Ok(Self::File(folder.join(name)))
    }

    pub(super) fn json(input: impl Read) -> anyhow::Result<Self> {
        let largest = LARGEST_JSON_MIB << 20;
        let mut bytes = Vec::new();
        input.take(largest + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= largest,
            "the configuration is over {LARGEST_JSON_MIB} MiB"
        );
        let json = serde_json::from_slice(&bytes);
        let mut json: Value = json.context("the configuration is not valid JSON")?;
        ensure!(json.is_object(), "the configuration must be an object");
        normalize(&mut json);
        Ok(Self::Json(json))
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::File(file) => Some(file),
            Self::Json(_) => None,
        }
    }

    pub(super) fn load(&self) -> anyhow::Result<(Config, SidecarSettings)> {
        Ok(match self {
            Self::File(file) => SidecarSettings::load(Some(file))?,
            Self::Json(json) => {
                let table = serde_json::from_value(json.clone());
                SidecarSettings::from_table(table.context("the configuration has a bad value")?)?
            }
        })
    }

    /// A short name that is equal for all who share a sidecar. A file's content is no part of it,
    /// so that processes from before and after an edit keep to one set of limits.
    pub(super) fn key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), self).hash(&mut hasher);
        for name in self.variables() {
            (env::var_os(&name), name).hash(&mut hasher);
        }
        format!("{:016x}", hasher.finish())
    }

    /// The variables that a sidecar with this configuration reads. It has its starter's
    /// environment, so processes that differ in one cannot share.
    fn variables(&self) -> BTreeSet<String> {
        let mut names = match self {
            // A pipe can be read only once.
            Self::File(file) if !file.is_file() => return VARIABLES.map(String::from).into(),
            Self::File(file) => Config::variables_of_file(file),
            Self::Json(json) => (serde_json::from_value(json.clone()).ok())
                .map_or_else(BTreeSet::new, |table| Template::names_in(&table)),
        };
        names.extend(VARIABLES.map(String::from));
        if let Ok((_, settings)) = self.load() {
            names.extend(settings.proxy_variables().map(String::from));
        }
        names
    }
}

fn normalize(json: &mut Value) {
    let Value::Object(object) = json else { return };
    object.retain(|_, value| !value.is_null());
    object.sort_keys();
    for (key, value) in object {
        match value {
            Value::String(file) if key.ends_with("_file") => {
                if let Some(absolute) = absolute(file) {
                    *file = absolute;
                }
            }
            _ => normalize(value),
        }
    }
}

/// `file` as a path that is the same from any folder, with its variables filled in. `None` leaves
/// it to the sidecar, which reports a mistake in it, or takes it as off or unset.
fn absolute(file: &str) -> Option<String> {
    let filled = Template::fill(file).ok()?;
    let is_off = filled != file && filled.eq_ignore_ascii_case("false");
    let absolute = path::absolute(filled).ok().filter(|_| !is_off)?;
    absolute.to_str().map(Template::escape)
}

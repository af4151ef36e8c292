//! One configuration, from a builder or from TOML, for the library and the sidecar.

mod settings;

pub use settings::Protocol;
pub(crate) use settings::{
    BreakerSettings, LONGEST, Pace, Plan, RetrySettings, Settings, TlsFiles,
};

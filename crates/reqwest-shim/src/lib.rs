//! Watertight under reqwest's name. It puts every crate in a build that uses reqwest 0.13 on
//! Watertight, when the workspace's root manifest says:
//!
//! ```toml
//! [patch.crates-io]
//! reqwest = { path = "../watertight/crates/reqwest-shim" }
//! ```
//!
//! Then [`install`] or `$WATERTIGHT_CONFIG` gives all their clients one set of limits.

pub use watertight::*;

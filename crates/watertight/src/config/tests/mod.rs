mod fleet;
mod following;
mod mistakes;
mod notation;
mod routes;
mod values;

use std::time::Duration;

use super::{Config, Plan};

const A: &str = "http://a";

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn plan(text: &str) -> Plan {
    Config::from_toml(text).unwrap().plan().unwrap()
}

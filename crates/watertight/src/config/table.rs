//! Typed values out of a TOML table.
//!
//! Serde's messages speak of Rust types and quote the value. These say what to write instead.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use toml::Value;

use super::mistake::{Checked, Mistake};
use super::{Protocol, Rate};

/// A table that is being read. It remembers which keys were asked for: all others are unknown.
pub(super) struct Table {
    entries: toml::Table,
    known: Vec<&'static str>,
}

impl Table {
    /// Hands `value` to `read`, and fails on any key that `read` leaves.
    pub(super) fn read<T>(value: Value, read: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let mut table = Self {
            entries: FromToml::from_toml(value)?,
            known: Vec::new(),
        };
        let read = read(&mut table)?;
        match table.entries.keys().next() {
            Some(key) => Err(Mistake::at(key, format!("unknown key; {}", table.fix(key)))),
            None => Ok(read),
        }
    }

    pub(super) fn take<T: FromToml>(&mut self, key: &'static str) -> Checked<Option<T>> {
        self.known.push(key);
        let value = self.entries.remove(key).map(T::from_toml);
        value.transpose().map_err(|mistake| mistake.under(key))
    }

    fn fix(&self, unknown: &str) -> String {
        if unknown == "total_connections" {
            return "move it to the top of the file, above every [section]".to_owned();
        }
        if unknown.contains("://") {
            return r#"an origin's section starts with [origins."https://host"]"#.to_owned();
        }
        let unknown = unknown.to_lowercase();
        let distance = |key: &str| strsim::osa_distance(key, &unknown);
        match self.known.iter().min_by_key(|key| distance(key)) {
            Some(key) if distance(key) <= key.len().div_ceil(4) => format!("did you mean `{key}`?"),
            _ => format!("the keys here are {}", self.known.join(", ")),
        }
    }
}

pub(super) trait FromToml: Sized {
    fn from_toml(value: Value) -> Checked<Self>;
}

fn expected<T>(what: &str, found: Option<T>) -> Checked<T> {
    found.ok_or_else(|| Mistake::new(format_args!("expected {what}")))
}

/// An optional key, which `false` switches off.
impl<T: FromToml> FromToml for Option<T> {
    fn from_toml(value: Value) -> Checked<Self> {
        match value {
            Value::Boolean(false) => Ok(None),
            value => T::from_toml(value).map(Some),
        }
    }
}

impl<T: FromToml> FromToml for Vec<T> {
    fn from_toml(value: Value) -> Checked<Self> {
        match value {
            Value::Array(items) => items.into_iter().map(T::from_toml).collect(),
            _ => expected("a list in square brackets", None),
        }
    }
}

impl FromToml for toml::Table {
    fn from_toml(value: Value) -> Checked<Self> {
        match value {
            Value::Table(table) => Ok(table),
            _ => expected("a table: a [section], or { key = value }", None),
        }
    }
}

impl FromToml for bool {
    fn from_toml(value: Value) -> Checked<Self> {
        expected("true or false, without quotes", value.as_bool())
    }
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl FromToml for $type {
            fn from_toml(value: Value) -> Checked<Self> {
                let number = value.as_integer().filter(|number| *number >= 0);
                let number = expected("a whole number, 0 or more, without quotes", number)?;
                expected(&format!("at most {}", Self::MAX), number.try_into().ok())
            }
        }
    )*};
}

whole_numbers!(u16, u32, u64, usize);

impl FromToml for f64 {
    fn from_toml(value: Value) -> Checked<Self> {
        let number = value.as_float().or(value.as_integer().map(|n| n as f64));
        expected("a number such as 0.2, without quotes", number)
    }
}

impl FromToml for String {
    fn from_toml(value: Value) -> Checked<Self> {
        expected("text in quotes", value.as_str().map(str::to_owned))
    }
}

impl FromToml for PathBuf {
    fn from_toml(value: Value) -> Checked<Self> {
        let path = value.as_str().filter(|path| !path.is_empty());
        expected("a path in quotes", path.map(Self::from))
    }
}

impl FromToml for Duration {
    fn from_toml(value: Value) -> Checked<Self> {
        // humantime panics on a sum of exactly 2^64 seconds, which takes a longer text to write,
        // and would read "10M" as ten months.
        let text = value.as_str().filter(|text| text.len() <= 20);
        let parse = |text: &str| humantime::parse_duration(&text.to_lowercase()).ok();
        let what = r#"a duration with its unit, in quotes, such as "250ms", "30s" or "5m""#;
        expected(what, text.and_then(parse))
    }
}

impl FromToml for SocketAddr {
    fn from_toml(value: Value) -> Checked<Self> {
        let what = r#"an IP address and a port, in quotes, such as "127.0.0.1:7490""#;
        expected(what, value.as_str().and_then(|text| text.parse().ok()))
    }
}

impl FromToml for Rate {
    fn from_toml(value: Value) -> Checked<Self> {
        expected(Self::EXPECTED, value.as_str().and_then(Self::parse))
    }
}

impl FromToml for Protocol {
    fn from_toml(value: Value) -> Checked<Self> {
        match value.as_str().map(str::to_lowercase).as_deref() {
            Some("auto") => Ok(Self::Auto),
            Some("http1") => Ok(Self::Http1),
            Some("http2") => Ok(Self::Http2),
            _ => expected(r#""auto", "http1" or "http2""#, None),
        }
    }
}

//! A configuration from TOML.

use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Path};

use toml::Value;
use toml::de::DeTable;

use super::mistake::{Checked, Mistake};
use super::origin::TlsConfig;
use super::table::{FromToml, Table};
use super::{BreakerConfig, Config, OriginConfig, RetryConfig};
use crate::error::{Error, ErrorKind};

const LARGEST_FILE_MIB: u64 = 16;

impl Config {
    /// Reads and checks a configuration. An error gives the line, the cause and the fix.
    ///
    /// TLS files are read when a client is built, and a relative path starts at the working
    /// directory.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|message| Error::new(ErrorKind::Config, message))
    }

    /// Reads and checks a TOML file. A relative path in it starts at the file's folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        load(path).map_err(|message| {
            Error::new(ErrorKind::Config, format!("{}: {message}", path.display()))
        })
    }

    fn start_paths_at(&mut self, folder: &Path) {
        let sections = self.origins.values_mut().map(|section| &mut section.config);
        for OriginConfig { tls, .. } in sections.chain([&mut self.defaults]) {
            let paths = [&mut tls.ca_file, &mut tls.cert_file, &mut tls.key_file];
            for path in paths.into_iter().flatten().flatten() {
                *path = folder.join(&*path);
            }
        }
    }
}

fn load(path: &Path) -> Result<Config, String> {
    let unreadable = |cause: io::Error| format!("cannot read the file: {cause}");
    let largest = LARGEST_FILE_MIB << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(largest + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > largest {
        return Err(format!("the file is over {LARGEST_FILE_MIB} MiB"));
    }
    let text = str::from_utf8(&bytes).map_err(|cause| {
        let line = line_at(&bytes, cause.valid_up_to());
        format!("line {line}: not UTF-8; save the file with that encoding")
    })?;

    let mut config = parse(text)?;
    if let Some(folder) = path::absolute(path).map_err(unreadable)?.parent() {
        config.start_paths_at(folder);
    }
    Ok(config)
}

fn parse(text: &str) -> Result<Config, String> {
    let on_line = |offset: Option<usize>, message: String| match offset {
        Some(offset) => format!("line {}: {message}", line_at(text.as_bytes(), offset)),
        None => message,
    };
    // The parser's own `Display` quotes the line, which may hold a secret.
    let document = text.parse::<toml::Table>().map_err(|cause| {
        let offset = cause.span().map(|span| span.start);
        let hint = offset.and_then(|offset| lookalike(text, offset));
        let cause = hint.unwrap_or(cause.message());
        on_line(offset, format!("not valid TOML: {cause}"))
    })?;
    read_config(document)
        .and_then(|config| config.check().map(|_| config))
        .map_err(|mistake| on_line(locate(text, &mistake), mistake.to_string()))
}

/// Text pasted from a page or a chat looks right, so the parser's complaint makes no sense.
fn lookalike(text: &str, offset: usize) -> Option<&'static str> {
    let line = text.lines().nth(line_at(text.as_bytes(), offset) - 1)?;
    let code = line.split('#').next()?;
    code.chars().find_map(|c| match c {
        '\u{a0}' | '\u{202f}' => Some("it has a no-break space; type an ordinary one"),
        '“' | '”' | '‘' | '’' => Some("it has curly quotes; type straight ones"),
        _ => None,
    })
}

/// Where the mistake's key is, or the nearest table around it if the file leaves the key unset.
fn locate(text: &str, mistake: &Mistake) -> Option<usize> {
    let document = DeTable::parse(text).ok()?;
    let mut table = Some(document.get_ref());
    let keys = mistake.path().iter().map_while(|name| {
        let (key, value) = table?.get_key_value(name.as_str())?;
        table = value.get_ref().as_table();
        Some(key.span().start)
    });
    keys.last()
}

fn line_at(text: &[u8], offset: usize) -> usize {
    let before = text.iter().take(offset);
    before.filter(|&&byte| byte == b'\n').count() + 1
}

fn read_config(document: toml::Table) -> Checked<Config> {
    Table::read(Value::Table(document), |table| {
        let mut config = Config {
            total_connections: table.take("total_connections")?,
            defaults: table.take("defaults")?.unwrap_or_default(),
            sidecar: table.take("sidecar")?.unwrap_or_default(),
            ..Config::default()
        };
        for (spelling, value) in table.take::<toml::Table>("origins")?.unwrap_or_default() {
            // The origin first: if that is wrong, what looks like its keys may be something else.
            config
                .add_section(&spelling, OriginConfig::new())
                .and_then(|()| config.add_section(&spelling, FromToml::from_toml(value)?))
                .map_err(|mistake| mistake.under(&spelling).under("origins"))?;
        }
        Ok(config)
    })
}

impl FromToml for OriginConfig {
    fn from_toml(value: Value) -> Checked<Self> {
        Table::read(value, |table| {
            Ok(Self {
                name: table.take("name")?,
                listen: table.take("listen")?,
                connections: table.take("connections")?,
                borrow: table.take("borrow")?,
                in_flight: table.take("in_flight")?,
                queue: table.take("queue")?,
                queue_timeout: table.take("queue_timeout")?,
                connect_timeout: table.take("connect_timeout")?,
                read_timeout: table.take("read_timeout")?,
                timeout: table.take("timeout")?,
                idle_timeout: table.take("idle_timeout")?,
                connection_max_age: table.take("connection_max_age")?,
                public_only: table.take("public_only")?,
                max_body: table.take("max_body")?,
                connect_rate: table.take("connect_rate")?,
                rate: table.take("rate")?,
                burst: table.take("burst")?,
                retry: table.take("retry")?,
                breaker: table.take("breaker")?,
                protocol: table.take("protocol")?,
                tls: table.take("tls")?.unwrap_or_default(),
            })
        })
    }
}

impl FromToml for RetryConfig {
    fn from_toml(value: Value) -> Checked<Self> {
        Table::read(switched_on(value, "attempts = 3")?, |table| {
            Ok(Self {
                attempts: table.take("attempts")?,
                backoff: table.take("backoff")?,
                max_backoff: table.take("max_backoff")?,
                max_retry_after: table.take("max_retry_after")?,
                budget: table.take("budget")?,
                budget_floor: table.take("budget_floor")?,
                statuses: table.take("statuses")?,
                any_method_on: table.take("any_method_on")?,
                trust_idempotency_key: table.take("trust_idempotency_key")?,
            })
        })
    }
}

impl FromToml for BreakerConfig {
    fn from_toml(value: Value) -> Checked<Self> {
        Table::read(switched_on(value, "failures = 5")?, |table| {
            Ok(Self {
                failures: table.take("failures")?,
                failure_rate: table.take("failure_rate")?,
                window: table.take("window")?,
                min_requests: table.take("min_requests")?,
                stall: table.take("stall")?,
                cool_down: table.take("cool_down")?,
            })
        })
    }
}

impl FromToml for TlsConfig {
    fn from_toml(value: Value) -> Checked<Self> {
        Table::read(value, |table| {
            Ok(Self {
                ca_file: table.take("ca_file")?,
                cert_file: table.take("cert_file")?,
                key_file: table.take("key_file")?,
            })
        })
    }
}

/// `true` stands for a table that sets nothing.
fn switched_on(value: Value, example: &str) -> Checked<Value> {
    match value {
        Value::Boolean(true) => Ok(Value::Table(toml::Table::new())),
        Value::Table(_) => Ok(value),
        _ => Err(Mistake::new(format_args!(
            "expected true, false, or a table such as {{ {example} }}"
        ))),
    }
}

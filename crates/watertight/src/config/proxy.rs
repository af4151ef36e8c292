//! The value of the key `proxy`: the way to an origin.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toml::Value;
use url::Url;

use super::fleet::Secret;
use super::mistake::{Checked, Mistake, require};
use super::{FromToml, KeyType};
use crate::Proxy;

const EXPECTED: &str =
    r#"expected a URL such as "http://proxy.internal:3128", or false to go direct"#;

/// What to escape in a user or a password. A `%` is taken to start an escape of the user's own.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b':');

/// A proxy's URL as the user wrote it, or `None` to go direct.
#[derive(Clone, Debug)]
pub(crate) struct ProxyKey(pub(super) Option<Secret>);

/// How an origin is reached.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ProxyChoice {
    /// By the proxies of the client's builder, or else of the environment.
    OfClient,
    Direct,
    Through {
        url: Secret,
        /// `url` without its user and password, which is safe to show.
        address: String,
    },
}

impl FromToml for ProxyKey {
    fn from_toml(value: Value) -> Checked<Self> {
        let url = FromToml::from_toml(value);
        url.map(Self).map_err(|_| Mistake::new(EXPECTED))
    }
}

impl KeyType for ProxyKey {
    type Resolved = ProxyChoice;

    fn resolve(self) -> Checked<ProxyChoice> {
        self.0.map_or(Ok(ProxyChoice::Direct), |url| parse(&url.0))
    }

    fn describe(path: &str, _: Option<Self>, choice: &ProxyChoice) -> Vec<String> {
        match choice {
            ProxyChoice::OfClient => Vec::new(),
            ProxyChoice::Direct => vec![format!("{path} = false")],
            ProxyChoice::Through { url, address } if url.0 == *address => {
                vec![format!("{path} = {address:?}")]
            }
            ProxyChoice::Through { address, .. } => {
                vec![format!(
                    "{path} = {address:?}  # without its user and password"
                )]
            }
        }
    }
}

/// No mistake quotes `text`: in a URL that is mistyped, any part may be the password.
fn parse(text: &str) -> Checked<ProxyChoice> {
    let text = text.trim();
    let parts = text.split_once("://");
    let parts = parts.filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric()));
    let (scheme, rest) = parts.unwrap_or(("http", text));
    // The last `@` ends the password, so one that was pasted as it is may hold `/`, `#` or `@`.
    let (credentials, host) = rest.rsplit_once('@').unwrap_or(("", rest));
    let host = host.trim_end_matches('/');
    // A lone word, such as "none" or "direct", is not meant as a host.
    require(parts.is_some() || host.contains(':'), EXPECTED)?;
    require(
        !host.contains(['/', '\\', '?', '#']),
        "give the proxy's host and port, with no path; a PAC file cannot be used",
    )?;
    let address = Url::parse(&format!("{scheme}://{host}")).map_err(|_| Mistake::new(EXPECTED))?;
    let address = address.as_str().trim_end_matches('/').to_owned();
    let url = match utf8_percent_encode(credentials, ESCAPED).to_string() {
        credentials if credentials.is_empty() => address.clone(),
        credentials => address.replacen("://", &format!("://{credentials}@"), 1),
    };
    Proxy::all(&url).map_err(Mistake::new)?;
    let url = Secret(url);
    Ok(ProxyChoice::Through { url, address })
}

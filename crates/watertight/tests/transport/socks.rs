use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use testkit::{Authority, Reply, Server, Wire};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use watertight::{Config, ErrorKind, OriginConfig, Proxy};

use crate::environment::fetched_under;
use crate::{assert_name_mismatch, builder, failed_dial, get, http2_origin, trusting};

/// A SOCKS proxy that leads to one origin, whatever it is asked for. It refuses the password `bad`.
struct MockSocks {
    server: Server,
    asked: Arc<Mutex<Vec<String>>>,
}

impl MockSocks {
    fn to(origin: &Server) -> Self {
        let (origin, asked) = (origin.addr(), Arc::<Mutex<Vec<_>>>::default());
        let log = asked.clone();
        let server = Server::builder().raw(move |mut wire| {
            let log = log.clone();
            async move {
                let (request, answer) = match wire.read_u8().await? {
                    4 => (socks4(&mut wire).await?, &[0, 90, 0, 0, 0, 0, 0, 0][..]),
                    _ => (
                        socks5(&mut wire).await?,
                        &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0][..],
                    ),
                };
                log.lock().unwrap().push(request);
                wire.write_all(answer).await?;
                let mut origin = TcpStream::connect(origin).await?;
                copy_bidirectional(&mut wire, &mut origin).await.map(drop)
            }
        });
        Self { server, asked }
    }

    fn url(&self, start: &str) -> String {
        format!("{start}{}", self.server.addr())
    }

    /// For each connection since the last call: the version, any credentials, and the target.
    fn asked(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}

async fn socks4(wire: &mut Wire) -> io::Result<String> {
    let (_command, port, ip) = (
        wire.read_u8().await?,
        wire.read_u16().await?,
        wire.read_u32().await?,
    );
    let mut text = async || {
        let mut text = String::new();
        while let byte @ 1.. = wire.read_u8().await? {
            text.push(byte.into());
        }
        io::Result::Ok(text)
    };
    let user = text().await?;
    let host = if ip < 256 {
        text().await?
    } else {
        Ipv4Addr::from(ip).to_string()
    };
    Ok(format!("4 {user}@{host}:{port}"))
}

async fn counted(wire: &mut Wire) -> io::Result<String> {
    let mut bytes = vec![0; wire.read_u8().await?.into()];
    wire.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

async fn socks5(wire: &mut Wire) -> io::Result<String> {
    let signs_in = counted(wire).await?.contains('\u{2}');
    wire.write_all(&[5, if signs_in { 2 } else { 0 }]).await?;
    let mut credentials = String::new();
    if signs_in {
        wire.read_u8().await?;
        credentials = format!("{}:{}", counted(wire).await?, counted(wire).await?);
        wire.write_all(&[1, credentials.ends_with(":bad").into()])
            .await?;
    }
    let host = match wire.read_u32().await? & 0xff {
        1 => Ipv4Addr::from(wire.read_u32().await?).to_string(),
        4 => format!("[{}]", Ipv6Addr::from(wire.read_u128().await?)),
        _ => counted(wire).await?,
    };
    Ok(format!("5 {credentials}@{host}:{}", wire.read_u16().await?))
}

#[tokio::test]
async fn each_scheme_gives_the_proxy_a_name_or_an_address_as_it_says() {
    let origin = Server::always(Reply::ok("hi"));
    let socks = MockSocks::to(&origin);
    let addresses: [SocketAddr; 2] = ["[::1]:0", "127.0.0.9:0"].map(|it| it.parse().unwrap());
    for (start, url, asked) in [
        ("socks5h://", "http://a.test/x", "5 @a.test:80"),
        ("socks5h://", "http://[::1]:81/x", "5 @[::1]:81"),
        ("socks5://", "http://a.test/x", "5 @127.0.0.9:80"),
        (
            "socks5h://ann:p%40ss@",
            "http://a.test/x",
            "5 ann:p@ss@a.test:80",
        ),
        ("socks4a://", "http://a.test/x", "4 @a.test:80"),
        ("socks4://ann@", "http://a.test/x", "4 ann@127.0.0.9:80"),
    ] {
        let client = builder().resolve_to_addrs("a.test", &addresses);
        let client = client.proxy(Proxy::all(socks.url(start)).unwrap());
        let client = client.build().unwrap();
        for _ in 0..2 {
            assert_eq!(get(&client, url).await.unwrap(), "hi");
        }

        assert_eq!(socks.asked(), [asked]);
        let seen = origin.requests().pop().unwrap();
        assert_eq!(seen.uri, "/x");
        assert_eq!(seen.header("proxy-authorization"), None);
    }
}

#[tokio::test]
async fn tls_runs_through_the_proxy_and_basic_auth_signs_in_to_it() {
    let authority = Authority::new();
    let origin = http2_origin(&authority, "safe");
    let socks = MockSocks::to(&origin);
    let proxy = Proxy::all(socks.url("socks5h://old:old@")).unwrap();
    let client = trusting(&authority).proxy(proxy.basic_auth("ann", "pw"));
    let client = client.build().unwrap();

    assert_eq!(get(&client, "https://a.origin.test").await.unwrap(), "safe");
    assert_eq!(socks.asked(), ["5 ann:pw@a.origin.test:443"]);
    assert_name_mismatch(&client, "https://wrong.test").await;
}

#[tokio::test]
async fn public_only_and_resolve_hold_through_a_proxy_that_takes_names() {
    let origin = Server::always(Reply::ok("hi"));
    let socks = MockSocks::to(&origin);
    let config = format!(
        "[defaults]\nproxy = {:?}\n[origins.'http://pinned.test']\nresolve = ['127.0.0.7:81']",
        socks.url("socks5h://")
    );
    let client = builder()
        .config(Config::from_toml(&config).unwrap())
        .origin("http://inner.test", OriginConfig::new().public_only(true))
        .resolve("inner.test", origin.addr());
    let client = client.build().unwrap();

    failed_dial(
        &client,
        "http://inner.test",
        ErrorKind::AddressDenied,
        "public_only",
    )
    .await;
    assert_eq!(get(&client, "http://pinned.test").await.unwrap(), "hi");
    assert_eq!(socks.asked(), ["5 @127.0.0.7:81"]);
}

#[tokio::test]
async fn a_proxy_that_refuses_stalls_or_cannot_be_asked_fails_the_dial_and_is_named() {
    let origin = Server::always(Reply::ok(""));
    let socks = MockSocks::to(&origin);
    let through = |url: String| builder().proxy(Proxy::all(url).unwrap());
    let long = |length| format!("http://{}.test", "a".repeat(length));
    let long_user = format!("socks4a://{}@", "u".repeat(255));

    for (start, url, words) in [
        ("socks5h://ann:bad@", "http://a.test", "auth"),
        ("socks4://", "http://[::1]", "not supported"),
        ("socks5h://", &long(251), "255 bytes"),
        (&long_user, &long(250), "too long"),
    ] {
        let client = through(socks.url(start)).build().unwrap();
        let error = failed_dial(&client, url, ErrorKind::Connect, words).await;
        assert!(error.to_string().contains(&socks.url("://")), "{error}");
        assert!(!format!("{error:?}").contains("bad"), "{error:?}");
        let scheme = start.split_inclusive("://").next().unwrap();
        assert_eq!(error.proxy_url().unwrap().as_str(), socks.url(scheme));
    }
    assert_eq!(origin.sockets().accepted(), 0);

    let silent = Server::builder()
        .raw(|mut wire| async move { wire.read_to_end(&mut Vec::new()).await.map(drop) });
    let client = through(format!("socks5h://{}", silent.addr()));
    let client = client
        .connect_timeout(Duration::from_millis(200))
        .build()
        .unwrap();
    failed_dial(&client, "http://a.test", ErrorKind::Timeout, "SOCKS proxy").await;
}

#[test]
fn the_proxy_variables_may_name_socks() {
    let origin = Server::always(Reply::ok("hi"));
    let socks = MockSocks::to(&origin);

    let variables = [("ALL_PROXY", &*socks.url("socks5h://ann:pw@"))];
    assert_eq!(fetched_under(&variables, "http://a.test"), "hi");
    assert_eq!(socks.asked(), ["5 ann:pw@a.test:80"]);
}

#[tokio::test]
async fn proxy_that_chooses_a_password_which_was_not_offered_fails_the_dial() {
    let server = Server::builder().raw(|mut wire| async move {
        wire.read_exact(&mut [0; 3]).await?;
        wire.write_all(&[5, 2]).await?;
        wire.read_u8().await.map(drop)
    });
    let proxy = Proxy::all(format!("socks5h://{}", server.addr())).unwrap();
    let client = builder().proxy(proxy).build().unwrap();
    let error = client.get("http://api.test/").send().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connect);
    assert!(
        format!("{error:?}").contains("wants a user and a password"),
        "{error:?}"
    );
}

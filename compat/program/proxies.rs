//! Proxies of each kind, and a Unix socket.

use std::net::SocketAddr;

use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy};
use testkit::{Authority, Reply, Server};

use crate::relay::Relay;
use crate::{Httpbin, Outcome, echo, show};

pub(crate) async fn run(httpbin: &Httpbin) -> Outcome {
    let plain = Relay::to(httpbin.address()?).await?;
    forwarding(httpbin, &plain).await?;
    socks(&plain).await?;
    tunnels().await?;
    #[cfg(unix)]
    {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("httpbin.sock");
        plain.listen_at(&path)?;
        let client = Client::builder().unix_socket(path).build()?;
        let response = client.get("http://daemon.test/get").send().await?;
        show(
            "unix socket",
            (response.status(), response.remote_addr(), plain.asked()),
        );
    }
    Ok(())
}

/// A builder for which `far.test` has an address that only a proxy may be told.
fn builder() -> ClientBuilder {
    let address = SocketAddr::from(([127, 0, 0, 9], 0));
    Client::builder()
        .user_agent("compat/1")
        .resolve("far.test", address)
}

async fn forwarding(httpbin: &Httpbin, relay: &Relay) -> Outcome {
    let url = relay.url("http://");
    let extra = HeaderMap::from_iter([("x-via".parse()?, "gate".parse()?)]);
    let chosen = url.clone();
    let custom =
        Proxy::custom(move |url| (url.host_str() == Some("far.test")).then(|| chosen.clone()));
    for (name, proxy) in [
        ("proxy without a scheme", Proxy::all(relay.url(""))?),
        (
            "proxy with credentials",
            Proxy::http(relay.url("http://ann:p%40ss@"))?,
        ),
        (
            "proxy with its own scheme",
            Proxy::http(&url)?.custom_http_auth("Token 1".parse()?),
        ),
        ("proxy with headers", Proxy::all(&url)?.headers(extra)),
        ("custom proxy", custom),
        (
            "empty no_proxy",
            Proxy::all(&url)?.no_proxy(Some(NoProxy::default())),
        ),
    ] {
        let request = builder()
            .proxy(proxy)
            .build()?
            .get("http://far.test/get?a=1");
        show(name, (echo(request, &["/url"]).await?, relay.asked()));
    }
    for (name, proxy) in [
        ("proxy for https only", Proxy::https(&url)?),
        (
            "no_proxy",
            Proxy::all(&url)?.no_proxy(NoProxy::from_string("a.test, 127.0.0.0/8")),
        ),
    ] {
        let request = builder().proxy(proxy).build()?.get(httpbin.url("/get"));
        show(name, (request.send().await?.status(), relay.asked()));
    }
    Ok(())
}

async fn socks(relay: &Relay) -> Outcome {
    for start in [
        "socks5://",
        "socks5h://",
        "socks5h://ann:p%40ss@",
        "socks4://",
        "socks4a://",
    ] {
        let client = builder().proxy(Proxy::all(relay.url(start))?).build()?;
        let seen = echo(client.get("http://far.test/get"), &["/url", "/headers"]).await?;
        show(start, (seen, relay.asked()));
    }
    let proxy = Proxy::all(relay.url("socks5h://"))?.basic_auth("bob", "pw");
    let response = builder()
        .proxy(proxy)
        .build()?
        .get("http://far.test:81/get")
        .send()
        .await?;
    show("socks with basic_auth", (response.status(), relay.asked()));
    Ok(())
}

async fn tunnels() -> Outcome {
    let authority = Authority::new();
    let origin = Server::builder().tls(&authority).always(Reply::ok("safe"));
    let relay = Relay::to(origin.addr()).await?;
    let through = |start| -> Outcome<Client> {
        let builder = builder().tls_certs_only([Certificate::from_der(&authority.der())?]);
        Ok(builder.proxy(Proxy::all(relay.url(start))?).build()?)
    };
    for (name, start) in [
        ("CONNECT", "http://"),
        ("CONNECT with credentials", "http://ann:pw@"),
        ("TLS through SOCKS", "socks5h://"),
    ] {
        let response = through(start)?.get("https://a.origin.test/").send().await?;
        let leaked = origin
            .requests()
            .iter()
            .any(|it| it.header("proxy-authorization").is_some());
        show(name, (response.text().await?, leaked, relay.asked()));
    }
    for (name, start, url) in [
        ("CONNECT refused", "http://", "https://refused.test/"),
        ("SOCKS refused", "socks5h://", "https://refused.test/"),
        (
            "wrong name through a proxy",
            "http://",
            "https://wrong.test/",
        ),
    ] {
        let error = through(start)?
            .get(url)
            .send()
            .await
            .err()
            .ok_or("it succeeded")?;
        show(
            name,
            (error.is_connect(), error.is_timeout(), relay.asked()),
        );
    }
    Ok(())
}

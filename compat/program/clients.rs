//! The settings of a client.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Proxy, Url};

use crate::{Httpbin, Outcome, echo, show};

pub(crate) async fn run(httpbin: &Httpbin) -> Outcome {
    let defaults = HeaderMap::from_iter([("x-n".parse()?, HeaderValue::from_static("default"))]);
    let client = Client::builder()
        .user_agent("compat/1")
        .default_headers(defaults)
        .connect_timeout(Duration::from_secs(20))
        .pool_idle_timeout(None)
        .pool_max_idle_per_host(4)
        .tcp_keepalive(Duration::from_secs(60))
        .tcp_nodelay(true)
        .http1_only()
        .build()?;
    let get = || client.get(httpbin.url("/headers"));
    show("default headers", echo(get(), &["/headers"]).await?);
    show(
        "own header wins",
        echo(get().header("x-n", "own"), &["/headers/X-N"]).await?,
    );
    let all = try_join_all((0..100).map(|_| get().send())).await?;
    show(
        "a hundred at once",
        all.iter().filter(|one| one.status().is_success()).count(),
    );

    let client = Client::builder().no_gzip().brotli(false).build()?;
    let response = client.get(httpbin.url("/gzip")).send().await?;
    show("gzip off", response.headers().get("content-encoding"));

    let client = Client::builder()
        .no_proxy()
        .resolve("api.test", httpbin.address()?)
        .build()?;
    show(
        "resolve",
        echo(client.get("http://api.test/get"), &["/url"]).await?,
    );
    let client = Client::builder()
        .local_address(IpAddr::from([127, 0, 0, 2]))
        .build()?;
    show(
        "local address",
        echo(client.get(httpbin.url("/ip")), &["/origin"]).await?,
    );
    // httpbin answers a request in absolute form itself, so it can stand in for a proxy.
    let proxy = Proxy::http(&httpbin.base)?.basic_auth("ann", "pw");
    let request = Client::builder()
        .proxy(proxy)
        .build()?
        .get("http://far.test/get");
    show("proxy", echo(request, &["/url", "/headers"]).await?);

    cookies(httpbin).await
}

async fn cookies(httpbin: &Httpbin) -> Outcome {
    show(
        "no store by default",
        echo(httpbin.get("/cookies/set?a=1"), &["/cookies"]).await?,
    );
    let client = Client::builder().cookie_store(true).build()?;
    for (name, path) in [
        ("cookie set on a redirect", "/cookies/set?a=1&b=2"),
        ("cookie deleted", "/cookies/delete?a"),
    ] {
        show(
            name,
            echo(client.get(httpbin.url(path)), &["/cookies"]).await?,
        );
    }

    let (jar, url) = (Arc::new(Jar::default()), Url::parse(&httpbin.base)?);
    jar.add_cookie_str("mine=1", &url);
    jar.add_cookie_str("other=1; Path=/elsewhere", &url);
    let client = Client::builder().cookie_provider(jar.clone()).build()?;
    show(
        "own jar",
        echo(client.get(httpbin.url("/cookies")), &["/cookies"]).await?,
    );
    show(
        "reading a jar",
        jar.cookies(&url).ok_or("no cookies")?.to_str()?,
    );

    let set = [(
        "set-cookie",
        "k=v; Path=/p; Max-Age=5; HttpOnly; SameSite=Strict",
    )];
    let response = httpbin.get("/response-headers").query(&set).send().await?;
    let cookie = response.cookies().next().ok_or("no cookie")?;
    let flags = [
        cookie.http_only(),
        cookie.secure(),
        cookie.same_site_strict(),
    ];
    show(
        "cookie attributes",
        (
            cookie.name(),
            cookie.value(),
            cookie.path(),
            cookie.max_age(),
            flags,
        ),
    );
    Ok(())
}

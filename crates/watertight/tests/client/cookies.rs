use std::sync::Arc;
use std::time::Duration;

use testkit::{Reply, Server};
use watertight::Url;
use watertight::cookie::{CookieStore, Jar};

use crate::{builder, client, last, redirect};

#[tokio::test]
async fn a_cookie_set_by_a_redirect_goes_to_the_next_hop_and_to_no_other_host() {
    let server = Server::always(Reply::never());
    let other = format!("http://other.test:{}/away", server.addr().port());
    server.set_handler(move |request| match request.path() {
        "/login" => redirect(302, "/home").header("set-cookie", "session=1"),
        "/home" => redirect(302, &other),
        _ => Reply::ok(""),
    });
    let client = builder()
        .cookie_store(true)
        .resolve("other.test", server.addr());
    let client = client.build().unwrap();
    client.get(server.url("/login")).send().await.unwrap();
    client.get(server.url("/later")).send().await.unwrap();

    let seen = server.requests();
    let cookies = Vec::from_iter(seen.iter().map(|request| request.header("cookie")));
    assert_eq!(cookies, [None, Some("session=1"), None, Some("session=1")]);
}

#[tokio::test]
async fn a_requests_own_cookie_header_wins_over_the_jar() {
    let server = Server::always(Reply::ok(""));
    let jar = Arc::new(Jar::default());
    jar.add_cookie_str("from=jar", &server.url("/").parse().unwrap());
    let client = builder().cookie_provider(jar).build().unwrap();

    client.get(server.url("/")).send().await.unwrap();
    assert_eq!(last(&server).header("cookie"), Some("from=jar"));
    client
        .get(server.url("/"))
        .header("cookie", "own=1")
        .send()
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(last(&server).headers.get_all("cookie")),
        ["own=1"]
    );
}

#[tokio::test]
async fn a_response_lists_its_well_formed_cookies_and_none_is_kept_by_default() {
    let reply = Reply::ok("").header("set-cookie", "no pair");
    let server =
        Server::always(reply.header("set-cookie", "a=1; Max-Age=9; HttpOnly; SameSite=Lax"));
    let client = client();
    let response = client.get(server.url("/")).send().await.unwrap();

    let [cookie] = Vec::from_iter(response.cookies()).try_into().unwrap();
    assert_eq!((cookie.name(), cookie.value()), ("a", "1"));
    assert_eq!(cookie.max_age(), Some(Duration::from_secs(9)));
    assert!(cookie.http_only() && cookie.same_site_lax() && !cookie.secure());
    client.get(server.url("/")).send().await.unwrap();
    assert_eq!(last(&server).header("cookie"), None);
}

#[test]
fn a_host_that_floods_the_jar_loses_only_its_own_cookies() {
    let [quiet, noisy] =
        ["http://quiet.test/", "http://noisy.test/"].map(|url| Url::parse(url).unwrap());
    let jar = Jar::default();
    jar.add_cookie_str("session=1", &quiet);
    for index in 0..3_020 {
        jar.add_cookie_str(&format!("c{index}=x"), &noisy);
    }
    assert_eq!(jar.cookies(&quiet).unwrap(), "session=1");
    let kept = jar.cookies(&noisy).unwrap();
    assert_eq!(kept.to_str().unwrap().split("; ").count(), 2_999);
}

//! Lookups cannot be cancelled, and all origins share the threads that run them.

use futures_util::future::join_all;
use testkit::{Reply, Server, until_eq};
use watertight::Config;

use crate::resolver::Resolver;
use crate::support::*;

#[tokio::test]
async fn a_host_whose_lookups_hang_has_only_one_outstanding() {
    const HUNG: &str = "http://hung.test";
    let server = Server::start(Reply::echo);
    let resolver = Resolver::to(&[server.addr()]);
    let client = resolver.client(Config::new().origin(HUNG, slots(8).connect_timeout(ms(700))));

    // The second round finds the lookup that the first gave up on.
    for _ in 0..2 {
        let burst = Burst::get(&client, &HUNG, 0..1_000);
        until_eq("lookups", 1, || resolver.hung_lookups()).await;
        assert_eq!(answer(client.get("http://other.test/ok")).await, "/ok");

        let errors = burst.errors().await;
        assert_eq!(errors.len(), 1_000);
        assert!(errors.iter().all(|e| e.is_connect() && e.is_timeout()));
    }

    assert_eq!(resolver.hung_lookups(), 1);
    resolver.recover();
    assert_sound_in_total(&client, &HUNG, &server, 8).await;
}

#[tokio::test]
async fn a_reserved_origin_resolves_while_a_thousand_hosts_hang() {
    const RESERVED: &str = "http://reserved.test";
    let _turn = heavy_turn().await;
    let server = Server::start(Reply::echo);
    let resolver = Resolver::to(&[server.addr()]);
    let config = Config::new().total_connections(100);
    let client = resolver.client(config.origin(RESERVED, slots(2)));
    let call = |number| Burst::get(&client, &format!("http://hung-{number}.test"), 0..1);
    let hung: Vec<_> = (0..1_000).map(call).collect();
    until_eq("lookups", 64, || resolver.hung_lookups()).await;

    assert_sound_as(&client, &RESERVED, &server, 2).await;

    assert_eq!(resolver.hung_lookups(), 64);
    assert_eq!(hung.iter().map(Burst::finished).sum::<usize>(), 0);
    join_all(hung.into_iter().map(Burst::cancel)).await;
    resolver.recover();
    assert_sound_in_total(&client, &"http://hung-0.test", &server, 8).await;
}

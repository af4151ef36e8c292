use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use testkit::{Authority, ClosedPort, Reply, Server, Sockets, within};
use watertight::dns::{Addrs, Name, Resolve, Resolving};
use watertight::{Client, ErrorKind, OriginConfig};

use crate::{assert_rejects, builder, failed_dial, get, trusting};

/// Answers by the number of lookups before this one.
struct Scripted<F>(F, AtomicUsize);

impl<F: Fn(usize) -> Vec<SocketAddr> + Send + Sync> Resolve for Scripted<F> {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses = self.0(self.1.fetch_add(1, SeqCst));
        Box::pin(async { Ok(Box::new(addresses.into_iter()) as Addrs) })
    }
}

fn resolving(script: impl Fn(usize) -> Vec<SocketAddr> + Send + Sync + 'static) -> Client {
    let resolver = Arc::new(Scripted(script, AtomicUsize::new(0)));
    builder().dns_resolver(resolver).build().unwrap()
}

fn once_per_connection(body: &'static str) -> Server {
    Server::always(Reply::ok(body).header("connection", "close"))
}

#[tokio::test]
async fn override_gives_the_port_only_when_the_url_has_none() {
    let (listed, written) = (
        once_per_connection("listed"),
        once_per_connection("written"),
    );
    let client = builder()
        .resolve("API.test", listed.addr())
        .build()
        .unwrap();

    assert_eq!(get(&client, "http://api.test").await.unwrap(), "listed");
    let url = format!("http://Api.Test:{}", written.addr().port());
    assert_eq!(get(&client, &url).await.unwrap(), "written");
    assert_eq!(listed.requests()[0].authority(), "api.test");
}

#[tokio::test]
async fn address_that_works_is_used_until_dns_drops_it() {
    let closed = ClosedPort::new();
    let (old, new) = (once_per_connection("old"), once_per_connection("new"));
    let answers = [vec![closed.addr(), old.addr()], vec![new.addr()]];
    let client = resolving(move |lookup| answers[lookup.min(1)].clone());

    assert_eq!(get(&client, "http://api.test").await.unwrap(), "old");
    let moved = async { while get(&client, "http://api.test").await.unwrap() == "old" {} };
    within("the move", moved).await;
    assert_eq!(get(&client, "http://api.test").await.unwrap(), "new");
}

#[tokio::test]
async fn bad_answer_from_a_resolver_fails_only_its_own_lookup() {
    let server = Server::always(Reply::ok("found"));
    let address = server.addr();
    let client = resolving(move |lookup| match lookup {
        0 => panic!("on purpose"),
        1 => Vec::new(),
        _ => vec![address],
    });

    failed_dial(&client, "http://api.test", ErrorKind::Dns, "panicked").await;
    failed_dial(&client, "http://api.test", ErrorKind::Dns, "no addresses").await;
    assert_eq!(get(&client, "http://api.test").await.unwrap(), "found");
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127.0.0.0/8")]
async fn origin_sees_the_local_address() {
    let server = Server::always(Reply::ok(""));
    let local = IpAddr::from([127, 0, 0, 7]);
    let client = builder().local_address(local).build().unwrap();

    get(&client, &server.url("/")).await.unwrap();
    assert_eq!(server.requests()[0].peer.ip(), local);
}

#[tokio::test]
async fn local_address_of_the_other_ip_version_is_named_in_the_error() {
    let server = Server::always(Reply::ok(""));
    let local = IpAddr::from(Ipv6Addr::LOCALHOST);
    let client = builder().local_address(local).build().unwrap();

    failed_dial(
        &client,
        &server.url("/"),
        ErrorKind::Connect,
        "local_address",
    )
    .await;
}

#[tokio::test]
async fn public_only_refuses_loopback_however_it_is_spelt() {
    let server = Server::always(Reply::ok("secret"));
    let client = builder()
        .defaults(OriginConfig::new().public_only(true))
        .resolve("innocent.test", server.addr())
        .build()
        .unwrap();

    for host in [
        "127.0.0.1",
        "127.1",
        "2130706433",
        "0x7f.0.0.1",
        "[::ffff:127.0.0.1]",
        "LOCALHOST",
        "innocent.test",
    ] {
        let origin = format!("http://{host}:{}", server.addr().port());
        failed_dial(&client, &origin, ErrorKind::AddressDenied, "public_only").await;
        let tunnel = client.tunnel(&origin.parse().unwrap()).await;
        assert_eq!(tunnel.err().unwrap().kind(), ErrorKind::AddressDenied);
    }
    assert_eq!(server.sockets().accepted(), 0);
}

#[tokio::test]
async fn public_only_judges_each_redirect() {
    let inner = Server::always(Reply::ok("secret"));
    let allowed = Server::always(Reply::status(302).header("location", inner.url("/")));
    let client = builder()
        .defaults(OriginConfig::new().public_only(true))
        .origin(allowed.origin(), OriginConfig::new().public_only(false))
        .build()
        .unwrap();

    let error = get(&client, &allowed.url("/")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddressDenied);
    assert_eq!((allowed.hits(), inner.sockets().accepted()), (1, 0));
}

#[tokio::test]
async fn address_with_an_untrusted_certificate_gives_way_to_the_next() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    let [bad, good] = [&theirs, &ours].map(|it| Server::builder().tls(it).always(Reply::ok("ok")));
    let client = trusting(&ours).resolve_to_addrs("localhost", &[bad.addr(), good.addr()]);

    get(&client.build().unwrap(), "https://localhost")
        .await
        .unwrap();

    assert_eq!(
        (bad.sockets().accepted(), bad.hits(), good.hits()),
        (1, 0, 1)
    );
}

#[tokio::test]
async fn dial_gives_up_after_three_failed_handshakes() {
    let (authority, all) = (Authority::new(), Sockets::new());
    let start = |_| {
        Server::builder()
            .tls(&authority)
            .count_in(&all)
            .always(Reply::ok(""))
    };
    let servers: Vec<_> = (0..6).map(start).collect();
    let addresses: Vec<_> = servers.iter().map(Server::addr).collect();
    let client = trusting(&Authority::new()).resolve_to_addrs("localhost", &addresses);

    assert_rejects(client, "https://localhost", "certificate").await;

    assert_eq!(all.accepted(), 3);
}

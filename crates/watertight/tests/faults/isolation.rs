//! A stalled origin holds up nobody else.

use testkit::{Gate, Reply, Server, Sockets};
use watertight::{Config, ErrorKind};

use crate::support::*;

/// The reference setup: four origins that echo, and one count of all their sockets.
pub(crate) struct Reference {
    pub(crate) servers: [Server; 4],
    pub(crate) sockets: Sockets,
}

impl Reference {
    const CONNECTIONS: [usize; 4] = [16, 8, 16, 32];

    pub(crate) fn start() -> Self {
        let sockets = Sockets::new();
        let servers = [(); 4].map(|()| Server::builder().count_in(&sockets).start(Reply::echo));
        Self { servers, sockets }
    }

    /// Only the first origin borrows.
    pub(crate) fn config(&self, borrow: usize) -> Config {
        let sections = self
            .servers
            .iter()
            .zip(Self::CONNECTIONS)
            .zip([borrow, 0, 0, 0]);
        sections.fold(Config::new(), |config, ((server, connections), borrow)| {
            config.origin(server.origin(), slots(connections).borrow(borrow))
        })
    }

    pub(crate) async fn assert_sound(&self, client: &watertight::Client) {
        for (server, connections) in self.servers.iter().zip(Self::CONNECTIONS) {
            assert_sound(client, server, connections).await;
        }
    }
}

#[tokio::test]
async fn a_burst_at_the_fourth_origin_leaves_the_first_untouched() {
    let _turn = heavy_turn().await;
    let reference = Reference::start();
    let [first, _, _, fourth] = &reference.servers;
    let client = client_with(reference.config(0));
    let gate = Gate::new();
    fourth.set_handler(echo_after(&gate));

    let burst = Burst::get(&client, fourth, 0..100);
    fourth.until_hits(32).await;
    assert_eq!(answer(client.get(first.url("/probe"))).await, "/probe");

    let held = stats(&client, fourth);
    assert_eq!((held.connected, held.running, held.queued), (32, 32, 68));
    assert_eq!((held.free, held.pending, held.size), (0, 68, 100));
    assert_eq!((fourth.sockets().accepted(), fourth.hits()), (32, 32));
    assert_eq!(stats(&client, first).peak.queued, 0);

    gate.open();
    burst.assert_echoed().await;
    assert_eq!(fourth.sockets().accepted(), 32);
    reference.assert_sound(&client).await;
}

#[tokio::test]
async fn a_reservation_holds_when_the_spare_is_full() {
    let (reserved, greedy) = (Server::start(Reply::echo), Server::always(Reply::never()));
    let config = Config::new().total_connections(6);
    let client = client_with(config.origin(reserved.origin(), slots(4)));

    let burst = Burst::get(&client, &greedy, 0..20);
    until_load(&client, &greedy, 2, 18).await;

    assert_sound(&client, &reserved, 4).await;
    assert_eq!(greedy.sockets().peak(), 2);
    burst.cancel().await;
    assert_sound(&client, &greedy, 2).await;
}

#[tokio::test]
async fn with_no_spare_an_origin_without_a_reservation_fails_at_once() {
    let (reserved, stranger) = (Server::start(Reply::echo), Server::start(Reply::echo));
    let config = Config::new().total_connections(2);
    let client = client_with(config.origin(reserved.origin(), slots(2)));

    let error = failure(client.get(stranger.url("/"))).await;

    assert_eq!(error.kind(), ErrorKind::NoCapacity);
    assert!(error.to_string().contains("total_connections"), "{error}");
    assert_eq!(stranger.sockets().accepted(), 0);
    assert_sound(&client, &reserved, 2).await;
}

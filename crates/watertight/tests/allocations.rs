//! Pins what a request costs in memory. Only the test's thread is counted, and not the origin's.

use std::task::{Context, Waker};

use testkit::{Reply, Server};
use tokio::runtime::{Builder, Runtime};
use watertight::{Client, OriginConfig};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn a_get_on_a_warm_connection_makes_at_most_12_allocations() {
    const REQUESTS: u64 = 500;
    let server = Server::always(Reply::ok(vec![b'x'; 100]).header("content-type", "text/plain"));
    let (runtime, url) = (runtime(), server.url("/users/1"));
    let client = Client::builder().no_proxy().build().unwrap();
    let fetch = async || {
        for _ in 0..REQUESTS {
            let response = client.get(&url).send().await.unwrap();
            assert_eq!(response.bytes().await.unwrap().len(), 100);
        }
    };

    runtime.block_on(fetch());
    let counted = allocation_counter::measure(|| runtime.block_on(fetch()));
    let each = counted.count_total as f64 / REQUESTS as f64;
    println!("{each} allocations per request");
    assert!((1.0..=12.0).contains(&each));
}

#[test]
fn a_waiting_call_costs_at_most_2_kb_beyond_its_request() {
    const WAITERS: usize = 4_000;
    let server = Server::always(Reply::never());
    let runtime = runtime();
    let _context = runtime.enter();
    let client = Client::builder()
        .no_proxy()
        .defaults(OriginConfig::new().connections(1));
    let client = client.build().unwrap();
    let build = |_| client.get(server.url("/")).build().unwrap();
    let mut requests = Vec::from_iter((0..WAITERS).map(build));

    let mut waiting = Vec::with_capacity(WAITERS);
    let counted = allocation_counter::measure(|| {
        for request in requests.drain(..) {
            let mut call = Box::pin(client.execute(request));
            assert!(
                call.as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
            waiting.push(call);
        }
    });
    assert_eq!(client.stats().origins[&server.origin()].pending, WAITERS);
    let each = counted.bytes_current as usize / WAITERS - size_of::<watertight::Request>();
    println!(
        "{each} bytes per waiter; its future has {}",
        size_of_val(&*waiting[0])
    );
    assert!(each <= 2_048);
}

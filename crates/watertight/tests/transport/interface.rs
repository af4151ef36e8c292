use testkit::{Reply, Server};
use watertight::ErrorKind;

use crate::{builder, failed_dial, get};

#[tokio::test]
async fn a_dial_goes_through_the_named_interface_or_not_at_all() {
    let server = Server::always(Reply::ok("here"));
    let through = |name| builder().interface(name).build().unwrap();

    failed_dial(
        &through("absent0"),
        &server.url("/"),
        ErrorKind::Connect,
        "absent0",
    )
    .await;
    assert_eq!(server.sockets().accepted(), 0);
    assert_eq!(get(&through("lo"), &server.url("/")).await.unwrap(), "here");
}

#[test]
fn a_name_that_the_kernel_would_read_as_another_fails_the_build() {
    for name in ["", "lo\0x", "sixteen-bytes-xx"] {
        assert!(builder().interface(name).build().unwrap_err().is_builder());
    }
}

//! What a `Type=notify` unit waits for.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::net::{UnixDatagram, UnixStream};

use testkit::until;

use crate::process::{ANY_PORT, Process, Sidecar, watertight};

/// A service manager's end of `$NOTIFY_SOCKET`, and a sidecar that was started under it.
fn serve_under_a_manager(folder: &std::path::Path, args: &[&str]) -> (UnixDatagram, Process) {
    let path = folder.join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_nonblocking(true).unwrap();
    let mut command = watertight();
    command.env("NOTIFY_SOCKET", path).current_dir(folder);
    (manager, Process::spawn(command.arg("serve").args(args)))
}

#[tokio::test]
async fn the_sidecar_takes_connections_once_it_has_said_that_it_is_ready() {
    let folder = tempfile::tempdir().unwrap();
    let args = ["--socket", "traffic", "--admin", ANY_PORT];
    let (manager, _sidecar) = serve_under_a_manager(folder.path(), &args);

    let mut message = [0; 64];
    until("a message", || manager.recv(&mut message).is_ok()).await;
    UnixStream::connect(folder.path().join("traffic")).unwrap();
    assert!(message.starts_with(b"READY=1\n\0"), "{message:?}");
}

#[tokio::test]
async fn a_sidecar_that_cannot_open_its_port_never_says_that_it_is_ready() {
    let folder = tempfile::tempdir().unwrap();
    let holder = TcpListener::bind(ANY_PORT).unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    let args = ["--listen", &taken, "--admin", ANY_PORT];
    let (manager, mut sidecar) = serve_under_a_manager(folder.path(), &args);

    assert!(!sidecar.exit().await.success());
    let nothing = manager.recv(&mut [0; 64]).unwrap_err();
    assert_eq!(nothing.kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_notify_socket_that_is_gone_is_named_and_the_sidecar_serves_on() {
    let folder = tempfile::tempdir().unwrap();
    let sidecar = Sidecar::start_with("", |command| {
        let gone = folder.path().join("gone");
        command.env("NOTIFY_SOCKET", gone);
        command.args(["--listen", ANY_PORT])
    })
    .await;

    sidecar.process.until_said("$NOTIFY_SOCKET").await;
    assert!(sidecar.stats().origins.is_empty());
}

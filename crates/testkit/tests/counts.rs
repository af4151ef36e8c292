//! Other tests trust these counts to show a broken cap, and never to invent one.

use std::io::{Read, Write};
use std::net::TcpStream;

use socket2::SockRef;
use testkit::{Reply, Server, until_eq};

#[tokio::test]
async fn sockets_that_are_open_together_make_the_peak() {
    let server = Server::always(Reply::never());
    let streams = [(); 3].map(|()| TcpStream::connect(server.addr()).unwrap());
    server.until_open(3).await;
    drop(streams);
    server.until_open(0).await;
    assert_eq!(server.sockets().peak(), 3);
}

#[tokio::test]
async fn a_close_that_the_server_has_not_read_does_not_raise_the_peak() {
    let server = Server::builder().raw(|wire| async move {
        let _unread = wire;
        std::future::pending().await
    });
    for round in 0..100 {
        let mut stream = TcpStream::connect(server.addr()).unwrap();
        stream.write_all(b"unread").unwrap();
        if round % 2 == 0 {
            let linger = Some(std::time::Duration::ZERO);
            SockRef::from(&stream).set_linger(linger).unwrap();
        }
        until_eq("accepts", round + 1, || server.sockets().accepted()).await;
    }
    assert_eq!(server.sockets().peak(), 1);
}

#[test]
fn a_chunked_request_is_logged_whole_and_answered() {
    let server = Server::start(|request| Reply::echo(request).then_close());
    let mut stream = TcpStream::connect(server.addr()).unwrap();
    let request = "POST /a?b HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n\
                   2\r\nhe\r\n3\r\nllo\r\n0\r\nsum: 5\r\n\r\n";
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert_eq!(
        response,
        "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello"
    );
    assert_eq!(server.paths(), ["/a"]);
    assert_eq!(server.requests()[0].trailers["sum"], "5");
}

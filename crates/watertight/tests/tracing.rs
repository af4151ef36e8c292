//! What a call tells `tracing`. A binary of its own, since the subscriber is global.

use std::sync::Mutex;
use std::time::Duration;

use testkit::{Reply, Server};
use tracing_subscriber::fmt::format::FmtSpan;
use watertight::{Client, OriginConfig, RetryConfig};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl std::io::Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(line)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_call_is_one_span_with_its_retries_and_redirects_and_no_secrets() {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(|| Log)
        .init();
    let server = Server::start(|request| match request.index {
        0 => Reply::status(503),
        1 => Reply::status(302).header("location", "/hunter2?again=hunter2"),
        _ => Reply::ok(""),
    });
    let retry = RetryConfig::new().backoff(Duration::from_millis(1));
    let client = Client::builder()
        .no_proxy()
        .defaults(OriginConfig::new().retry(retry));
    let url = format!("http://user:hunter2@{}/?token=hunter2", server.addr());
    client.build().unwrap().get(url).send().await.unwrap();

    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    let span = format!("call{{method=GET origin=\"{}\"", server.origin());
    for words in ["retrying", "following a redirect", "attempts=2 status=200}"] {
        let inside = |line: &&str| line.contains(&span) && line.contains(words);
        assert_eq!(log.lines().filter(inside).count(), 1, "{words} in {log}");
    }
    assert!(!log.contains("hunter2"), "{log}");
}

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use watertight::{Client, Stats};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[tokio::test]
async fn served_demo_stalls_one_origin_while_the_others_carry_on() {
    let any_port = "127.0.0.1:0";
    let demo = Command::new(env!("CARGO_BIN_EXE_watertight"))
        .args(["demo", "--serve", "--listen", any_port, "--admin", any_port])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    let mut demo = Running(demo.unwrap());
    let admin = BufReader::new(demo.0.stderr.as_mut().unwrap())
        .lines()
        .find_map(|line| Some(line.ok()?.split_once("dashboard on ")?.1.to_owned()))
        .unwrap();

    let client = Client::builder().no_proxy().build().unwrap();
    let stalled = async {
        let mut polls = tokio::time::interval(Duration::from_millis(200));
        loop {
            polls.tick().await;
            let page = client.get(format!("{admin}/stats")).send().await.unwrap();
            let stats: Stats = serde_json::from_slice(&page.bytes().await.unwrap()).unwrap();
            let mut origins = stats.origins.values();
            if origins.any(|origin| origin.running == 32 && origin.queued >= 20) {
                break stats;
            }
        }
    };
    let stats = tokio::time::timeout(Duration::from_secs(60), stalled).await;

    let stats = stats.expect("no origin stalled");
    assert_eq!(stats.origins.len(), 4);
    for origin in stats.origins.values() {
        assert!(origin.counters.responses > 0, "{stats}");
        assert!(origin.counters.refusals.is_empty(), "{stats}");
    }
}

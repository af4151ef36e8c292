//! The key `token_file`.

use std::fs;

use tempfile::NamedTempFile;
use testkit::{Reply, Server};

use crate::process::{Sidecar, file, section, watertight};

/// The key that names `token` from a file in the same folder.
fn key(token: &NamedTempFile) -> String {
    let name = token.path().file_name().unwrap();
    format!("sidecar.token_file = {name:?}\n")
}

#[tokio::test]
async fn the_token_is_read_from_beside_the_configuration_and_again_at_each_reload() {
    let (origin, token) = (Server::always(Reply::ok("in")), file("first"));
    let config = key(&token) + &section("api", &origin, "");
    let sidecar = Sidecar::start(&config).await;
    let status = async |token: &str| {
        let header = format!("watertight-token: {token}");
        let mut caller = sidecar.caller().await;
        caller.call("GET /api/", &[&header], "").await.status
    };
    assert_eq!([status("first").await, status("a").await], [200, 403]);

    for (content, new) in [
        ("a\n", "a"),
        ("b\r\n", "b"),
        ("\u{feff}${c} \r\n\r\n", "${c}"),
    ] {
        fs::write(&token, content).unwrap();
        assert!(sidecar.reload(&config).await.contains("reloaded"));
        assert_eq!([status(new).await, status("first").await], [200, 403]);
    }

    fs::write(&token, "").unwrap();
    let report = sidecar.reload(&config).await;
    assert!(
        report.contains("sidecar.token_file: the file is empty"),
        "{report}"
    );
    assert_eq!([status("${c}").await, status("").await], [200, 403]);
}

#[test]
fn check_says_what_is_wrong_with_the_file_without_showing_it() {
    let assert_told = |config: &str, expected: &str| {
        let config = file(config);
        let output = watertight().arg("check").arg(config.path()).output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(
            said.contains("sidecar.token_file: ") && said.contains(expected),
            "{said}"
        );
        assert!(!said.contains("SECRET"), "{said}");
    };
    let token = file("");
    for (content, expected) in [
        (&b" \n"[..], "is empty"),
        (b"SECRET\nSECRET\n", "more than one line"),
        (b"TOP SECRET", "no spaces"),
        (b"\xff\xfeS\0", "not UTF-8"),
        (&[b'x'; 20_000], "over 16 KiB"),
    ] {
        fs::write(&token, content).unwrap();
        assert_told(&key(&token), expected);
    }
    assert_told("sidecar.token_file = 'SECRET'", "No such file");
    assert_told("sidecar.token_file = '.'", "not a regular file");
    assert_told(&(key(&token) + "sidecar.token = 'SECRET'"), "keep one");
}

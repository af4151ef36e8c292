use std::fs;

use crate::{stdout_of, watertight};

/// What `check` says on refusing a file with this text.
fn refusal(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pools.toml");
    fs::write(&file, text).unwrap();
    let output = watertight(&["check", file.to_str().unwrap()]);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(output.stdout, b"");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn reference_setup_reserves_72_connections() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/reference.toml");
    let limits = stdout_of(&["check", file]);
    assert!(limits.contains("# 72 reserved"), "{limits}");
    let fourth = "[origins.\"http://localhost:4596\"]\nconnections = 32  # reserved";
    assert!(limits.contains(fourth), "{limits}");
}

#[test]
fn mistake_is_told_with_its_file_line_and_fix() {
    let message = refusal("[defaults]\nconections = 8\n");
    let told = "pools.toml: line 2: defaults.conections: unknown key; did you mean `connections`?";
    assert!(message.contains(told), "{message}");
}

#[test]
fn missing_tls_file_fails_the_check() {
    let message = refusal("[origins.'https://a']\ntls.ca_file = 'absent.pem'\n");
    assert!(message.contains("absent.pem"), "{message}");
}

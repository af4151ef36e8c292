use std::fs;
use std::process::Command;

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
fn the_sidecars_default_total_is_told_unless_the_file_sets_one() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pools.toml");
    let check_with_200_files = |text| {
        fs::write(&file, text).unwrap();
        let script = r#"ulimit -n 200 && exec "$0" check "$1""#;
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_watertight")]);
        String::from_utf8(shell.arg(&file).output().unwrap().stdout).unwrap()
    };

    let unset = check_with_200_files("origins.'http://a'.connections = 10");
    assert!(unset.contains("\ntotal_connections = 105 "), "{unset}");
    assert!(
        unset.ends_with("default: total_connections = 60\n"),
        "{unset}"
    );
    let set = check_with_200_files("total_connections = 30");
    assert!(set.contains("= 30 ") && !set.contains("`serve`"), "{set}");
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

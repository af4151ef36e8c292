//! `${NAME}` in the configuration.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use testkit::{Reply, Server};

use crate::process::{ANY_PORT, Sidecar, file, section, watertight};

/// What `watertight check` prints for `config`, with no variables but these.
fn check(config: &str, variables: &[(&str, impl AsRef<OsStr>)]) -> Result<String, String> {
    let (config, mut command) = (file(config), watertight());
    command.env_clear().arg("check").arg(config.path());
    command.envs(variables.iter().map(|(name, value)| (name, value)));
    let output = command.output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[tokio::test]
async fn a_token_from_a_variable_is_its_value_whatever_that_looks_like() {
    let origin = Server::always(Reply::ok("in"));
    let config = "sidecar.token = \"${MY_TOKEN}\"\n".to_owned() + &section("api", &origin, "");
    for token in ["s3cret\r\n", "0012", "false", "${OTHER}", r#"a"b\c#'"#] {
        let sidecar = Sidecar::start_with(&config, |command| {
            command.env("MY_TOKEN", token).args(["--listen", ANY_PORT])
        })
        .await;
        let call = async |token: &str| {
            let header = format!("watertight-token: {}", token.trim());
            let mut caller = sidecar.caller().await;
            caller.call("GET /api/", &[&header], "").await
        };
        call(token).await.assert_ok("in");
        call("${MY_TOKEN}").await.assert_problem(403, "token");
    }
    let said = check(&config, &[("OTHER", "1")]).unwrap_err();
    let expected = "line 1: sidecar.token: the variable MY_TOKEN is not set";
    assert!(said.contains(expected), "{said}");
}

#[test]
fn a_variable_gives_what_its_value_would_if_it_were_written_there() {
    for (written, value, plain) in [
        ("connections = '${V}'", "8", "connections = 8"),
        ("connections = ${V}", " 8\r\n", "connections = 8"),
        ("connections=${V}#${UNSET}", "1_000", "connections = 1000"),
        ("connections = ${V:-5}", "", "connections = 5"),
        ("connections = ${UNSET:-${V:-5}}", "7", "connections = 7"),
        ("connections = ${UNSET:-}", "", ""),
        ("public_only = ${V}", "True", "public_only = true"),
        ("public_only = '${V}'", "false", "public_only = false"),
        ("read_timeout = ${V}", "false", "read_timeout = false"),
        ("timeout = ${V}ms", "250", "timeout = '250ms'"),
        ("timeout = ${UNSET:-1m 30s}", "", "timeout = '90s'"),
        ("rate = ${UNSET:-\"0.5/s\"}", "", "rate = '0.5/s'"),
        ("rate = '${V}/s'", "40", "rate = '40/s'"),
        ("name = ${V}", "007", "name = '007'"),
        ("name = ${V}", "false", "name = 'false'"),
        ("retry = ${V}", "true", "retry = true"),
        ("retry = {budget = ${V}}", "0.5", "retry.budget = 0.5"),
        (
            "retry.statuses = [${V},503]",
            "500",
            "retry.statuses = [500, 503]",
        ),
        ("quota = ['${V}/s', '9/m']", "3", "quota = ['3/s', '9/m']"),
        ("max_body = ${V}", "4096", "max_body = 4096"),
        ("proxy = ${UNSET:-false}", "", "proxy = false"),
        ("proxy = ${V}", "http://a.test:1", "proxy = 'a.test:1'"),
        ("tls.ca_file = ${UNSET:-false}", "", ""),
        ("routes.r = ${V}", "false", "routes.r = false"),
        (
            "routes.r.paths = '/$a$$/${V}'",
            "b",
            "routes.r.paths = '/$a$$/b'",
        ),
        (
            "tenants.weights = { ${V} = ${V} }",
            "3",
            "tenants.weights.3 = 3",
        ),
    ] {
        let check = |line| check(&format!("[origins.'http://a']\n{line}"), &[("V", value)]);
        assert_eq!(check(written), Ok(check(plain).unwrap()), "{written}");
    }
}

#[test]
fn an_origin_may_be_named_by_a_variable_but_only_once() {
    let variables = [
        ("A", "https://a.test"),
        ("B", "https://a.test"),
        ("HOST", "a.test"),
    ];
    let check = |config: &str| check(config, &variables);
    let plain = check("[origins.'https://a.test']\nqueue = 3").unwrap();
    for key in [
        "'${A}'",
        "${A}",
        "'https://${HOST}'",
        "${C:-https://a.test}",
    ] {
        assert_eq!(
            check(&format!("[origins.{key}]\nqueue = 3")).unwrap(),
            plain
        );
    }
    for (config, expected) in [
        (
            "[origins.${A}]\n[origins.${B}]",
            r#"line 2: origins."${B}": this is the same origin as "${A}""#,
        ),
        (
            "[origins.'http://{HOST}']",
            "line 1: origins.\"http://{HOST}\": no request can name",
        ),
        (
            "\n[origins.${C}]",
            r#"line 2: origins."${C}": the variable C is not set"#,
        ),
        (
            "[origins.${A}]\n\nconnections = 0",
            r#"line 3: origins."${A}".connections: "#,
        ),
    ] {
        let said = check(config).unwrap_err();
        assert!(said.contains(expected), "{said}");
    }
}

#[tokio::test]
async fn two_dollars_stand_for_one_before_a_brace() {
    let origin = Server::always(Reply::ok("in"));
    let sidecar = Sidecar::start("sidecar.token = 'a$${B}$$c$'").await;
    let (mut caller, request) = (sidecar.caller().await, format!("GET {}", origin.url("/")));
    let answer = caller.call(&request, &["watertight-token: a${B}$$c$"], "");
    answer.await.assert_ok("in");
}

#[test]
fn a_bad_value_is_traced_to_its_variable_and_is_never_shown_or_read_as_toml() {
    let from_v = "(it comes from $V)";
    let how = "write a variable as ${NAME}";
    for (line, value, expected) in [
        (
            "connections = ${V}",
            "SECRET",
            "a whole number, 0 or more (it comes from $V)",
        ),
        ("connections = ${V}", "8\nqueue = 1 # SECRET", from_v),
        (
            "connections = ${V}",
            "0",
            "must be at least 1 (it comes from $V)",
        ),
        ("connections = ${V}", "", "$V, which is empty"),
        ("connections = ${UNSET:-x}", "", "the default of $UNSET"),
        ("name = \"${V}\"", "SECRET\"\nqueue = \"1", from_v),
        ("retry = ${V}", "{ attempts = 2 }", from_v),
        ("resolve = ['10.0.0.1', '${V}']", "SECRET", from_v),
        ("proxy = ${V}", "http://me:SECRET", from_v),
        (
            "tls.ca_file = ${V}",
            "-----BEGIN SECRET-----",
            "not its content",
        ),
        ("name = ${V}${V}", &"x".repeat(40_000), "over 64 KiB"),
        ("name = 'a${SECRET'", "", how),
        ("name = ${SECRET", "", how),
        ("name = '${V-SECRET}'", "", how),
        ("name = '${}${1}'", "", how),
        (&format!("name = '{}'", "${V:-".repeat(100_000)), "", how),
    ] {
        let said = check(&format!("[origins.'http://a']\n{line}"), &[("V", value)]).unwrap_err();
        assert!(
            said.contains("line 2: origins.") && said.contains(expected),
            "{said}"
        );
        assert!(!said.contains("SECRET"), "{said}");
    }
    let said = check(
        "defaults.queue = ${V}",
        &[("V", OsStr::from_bytes(b"\xff"))],
    )
    .unwrap_err();
    assert!(said.contains("the variable V is not UTF-8"), "{said}");
}

#[test]
fn the_library_needs_none_of_the_sidecars_variables_and_can_add_to_a_section_named_by_one() {
    use watertight::{Config, OriginConfig};

    let text = "sidecar.token = ${WATERTIGHT_UNSET}\n[origins.${WATERTIGHT_UNSET:-http://a}]";
    let config = Config::from_toml(text).unwrap();
    let config = config.origin("http://a", OriginConfig::new().connections(3));
    let described = config.describe().unwrap();
    assert!(described.contains("[origins.\"http://a\"]\nconnections = 3"));
}

#[tokio::test]
async fn the_librarys_variable_captures_none_of_the_binarys_clients() {
    let origin = Server::always(Reply::ok("in"));
    let config = section("api", &origin, "");
    let bad = file("not a configuration");
    let variables = [("WATERTIGHT_CONFIG", bad.path())];
    check(&config, &variables).unwrap();

    let sidecar = Sidecar::start_with(&config, |command| {
        command.envs(variables).args(["--listen", ANY_PORT])
    })
    .await;
    sidecar.get("/api/").await.assert_ok("in");
    let admin = sidecar.admin.to_string();
    for name in ["stats", "suggest"] {
        let mut command = watertight();
        let output = command
            .envs(variables)
            .args([name, "--admin", &admin])
            .output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    }
}

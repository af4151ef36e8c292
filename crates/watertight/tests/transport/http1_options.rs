use testkit::{Reply, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use watertight::{ClientBuilder, ErrorKind, Version};

use crate::{builder, get};

fn answering(fields: &str) -> Server {
    let head = format!("HTTP/1.1 200 OK\r\n{fields}\r\ncontent-length: 2\r\n\r\nok");
    Server::always(Reply::raw(head))
}

#[tokio::test]
async fn names_go_out_in_title_case_only_when_asked() {
    // It answers with the head that it read.
    let server = Server::builder().raw(|mut wire| async move {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\nhi") {
            head.push(wire.read_u8().await?);
        }
        let status = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", head.len());
        wire.write_all(&[status.as_bytes(), &head].concat()).await
    });
    let seen = async |builder: ClientBuilder| {
        let request = builder.build().unwrap().post(server.url("/"));
        let response = request.header("x-api--key-", "v").body("hi").send().await;
        response.unwrap().text().await.unwrap()
    };

    let (plain, titled) = (
        seen(builder()).await,
        seen(builder().http1_title_case_headers()).await,
    );
    for line in [
        "\nHost: ",
        "\nX-Api--Key-: v",
        "\nAccept: ",
        "\nContent-Length: 2",
    ] {
        assert!(titled.contains(line), "{titled}");
        assert!(plain.contains(&line.to_lowercase()), "{plain}");
    }
}

#[tokio::test]
async fn each_leniency_can_be_turned_off_by_itself() {
    type Switch = fn(ClientBuilder, bool) -> ClientBuilder;
    let switches: [(&str, Switch); 3] = [
        (
            "multiline",
            ClientBuilder::http1_allow_obsolete_multiline_headers_in_responses,
        ),
        (
            "spaces",
            ClientBuilder::http1_allow_spaces_after_header_name_in_responses,
        ),
        (
            "invalid_headers",
            ClientBuilder::http1_ignore_invalid_headers_in_responses,
        ),
    ];
    for (fields, refused_by) in [
        ("a: 1\r\n 2", "multiline"),
        ("a : 1", "spaces"),
        ("a: 1\r\nno colon", "invalid_headers"),
        ("a: 1\x012", "invalid_headers"),
    ] {
        let server = answering(fields);
        for (name, switch) in switches {
            for is_on in [true, false] {
                let client = switch(builder(), is_on).build().unwrap();
                let result = get(&client, &server.url("/")).await;
                if is_on || name != refused_by {
                    assert_eq!(result.unwrap(), "ok", "{fields:?} {name}");
                } else {
                    let error = result.unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Transport);
                    assert!(error.to_string().contains(name), "{error}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_response_with_more_than_http1_max_headers_is_refused() {
    let server = answering("a: 1\r\na: 2");
    let with = |most| builder().http1_max_headers(most).build().unwrap();

    assert_eq!(get(&with(3), &server.url("/")).await.unwrap(), "ok");
    let error = get(&with(2), &server.url("/")).await.unwrap_err();
    assert!(error.to_string().contains("http1_max_headers"), "{error}");
}

#[tokio::test]
async fn http09_is_accepted_only_when_asked_and_only_as_a_first_answer() {
    let server = Server::start(|request| match request.path() {
        "/old" => Reply::raw("\nno status line").then_close(),
        _ => Reply::ok("new"),
    });
    let (old, new) = (server.url("/old"), server.url("/new"));
    assert!(get(&builder().build().unwrap(), &old).await.is_err());

    let client = builder().http09_responses().build().unwrap();
    let response = client.get(&old).send().await.unwrap();
    assert_eq!(response.version(), Version::HTTP_09);
    assert_eq!(response.text().await.unwrap(), "\nno status line");
    assert_eq!(get(&client, &new).await.unwrap(), "new");
    assert!(get(&client, &old).await.is_err());
}

use testkit::{Reply, Server};
use watertight::multipart::{Form, Part};

use crate::{client, headers, last, redirect, stream};

async fn post(form: Form) -> testkit::Request {
    let server = Server::always(Reply::ok(""));
    client()
        .post(server.url("/"))
        .multipart(form)
        .send()
        .await
        .unwrap();
    last(&server)
}

#[tokio::test]
async fn names_cannot_break_out_of_their_quotes() {
    let part = Part::bytes(&b"1,2"[..])
        .file_name("é\"\r\nx: y\\")
        .headers(headers(&[("x-n", "1")]));
    let form = Form::new()
        .text("a\"b", "text")
        .part("f", part.mime_str("text/csv").unwrap());
    let boundary = form.boundary().to_owned();
    let seen = post(form).await;

    let lines = [
        &format!("--{boundary}"),
        r#"Content-Disposition: form-data; name="a%22b""#,
        "",
        "text",
        &format!("--{boundary}"),
        r#"Content-Disposition: form-data; name="f"; filename="é%22%0D%0Ax: y\\""#,
        "Content-Type: text/csv",
        "x-n: 1",
        "",
        "1,2",
        &format!("--{boundary}--"),
        "",
    ];
    assert_eq!(seen.body, lines.join("\r\n"));
    let kind = format!("multipart/form-data; boundary={boundary}");
    assert_eq!(seen.header("content-type"), Some(&*kind));
    assert_ne!(Form::new().boundary(), boundary);
}

#[test]
fn a_media_type_cannot_add_a_header() {
    for kind in ["text/csv\r\nx: y", "text/csv; a=\"\r\nx: y\"", "csv"] {
        assert!(Part::text("").mime_str(kind).unwrap_err().is_builder());
    }
}

#[tokio::test]
async fn a_form_has_a_length_only_if_every_part_has() {
    let unknown = post(Form::new().part("a", Part::stream(stream("abc")))).await;
    assert_eq!(unknown.header("transfer-encoding"), Some("chunked"));
    let known = post(Form::new().part("a", Part::stream_with_length(stream("abc"), 3))).await;
    assert_eq!(
        known.header("content-length").unwrap(),
        unknown.body.len().to_string()
    );
}

#[tokio::test]
async fn a_file_goes_with_its_name_type_and_length() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let seen = post(Form::new().file("manifest", path).await.unwrap()).await;
    let body = str::from_utf8(&seen.body).unwrap();
    assert!(
        body.contains("filename=\"Cargo.toml\"\r\nContent-Type: text/x-toml"),
        "{body}"
    );
    assert!(body.contains(&std::fs::read_to_string(path).unwrap()));
    assert_eq!(
        seen.header("content-length").unwrap(),
        body.len().to_string()
    );
}

#[tokio::test]
async fn a_buffered_form_follows_a_redirect_intact() {
    let end = Server::always(Reply::ok(""));
    let start = Server::always(redirect(307, end.url("/")));
    let form = Form::new().text("a", "b");
    client()
        .post(start.url("/"))
        .multipart(form)
        .send()
        .await
        .unwrap();
    assert_eq!(last(&end).body, last(&start).body);
}

#[tokio::test]
async fn a_name_is_percent_encoded_only_as_the_form_says() {
    type Encoding = fn(Form) -> Form;
    let by_segment: Encoding = Form::percent_encode_path_segment;
    let by_attribute: Encoding = Form::percent_encode_attr_chars;
    let undone: Encoding = |form| form.percent_encode_attr_chars().percent_encode_noop();
    for (encoding, name, sent) in [
        (by_segment, "a[]", "name=\"a[]\""),
        (by_segment, "a é/\r\n", "name*=utf-8''a%20%C3%A9%2F%0D%0A"),
        (by_attribute, "a_b.c#", "name=\"a_b.c#\""),
        (by_attribute, "a[];", "name*=utf-8''a%5B%5D%3B"),
        (undone, "a é", "name=\"a é\""),
    ] {
        let seen = post(encoding(Form::new().text(name, ""))).await;
        let body = str::from_utf8(&seen.body).unwrap();
        assert!(body.contains(&format!("form-data; {sent}\r\n")), "{body}");
    }
}

//! The blocking client.

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use reqwest::blocking::multipart::{Form, Part};
use reqwest::blocking::{self, Body, Client, ClientBuilder, Request, RequestBuilder};
use serde_json::json;

use crate::{Httpbin, Outcome, parts, show};

pub(crate) fn run(httpbin: &Httpbin) -> Outcome {
    requests(httpbin)?;
    responses(httpbin)?;
    failures(httpbin)
}

fn echo(request: RequestBuilder, pointers: &[&str]) -> Outcome<Vec<String>> {
    parts(&request.send()?.error_for_status()?.json()?, pointers)
}

fn requests(httpbin: &Httpbin) -> Outcome {
    let client = Client::builder()
        .user_agent("compat/1")
        .cookie_store(true)
        .build()?;
    let post = || client.post(httpbin.url("/post"));
    let mut file = tempfile::tempfile()?;
    file.write_all(b"from a file")?;
    file.rewind()?;

    let sent = ["/args", "/data", "/form", "/headers"];
    for (name, request) in [
        (
            "text",
            post().query(&[("a", "1")]).bearer_auth("t").body("hi"),
        ),
        (
            "json",
            post().basic_auth("ann", Some("pw")).json(&json!({"a": 1})),
        ),
        ("form", post().header("x-n", "1").form(&[("a", "b c")])),
        ("reader", post().body(Body::new(&b"of no length"[..]))),
        ("sized reader", post().body(Body::sized(&b"abc"[..], 3))),
        ("file", post().body(file)),
    ] {
        show(&format!("blocking {name}"), echo(request, &sent)?);
    }
    let part = Part::reader(&b"1,2"[..])
        .file_name("a.csv")
        .mime_str("text/csv")?;
    let form = Form::new().text("title", "March").part("report", part);
    show(
        "blocking multipart",
        echo(post().multipart(form), &["/form", "/files"])?,
    );
    let form = Form::new().text("a b", "1").percent_encode_path_segment();
    let boundary = form.boundary().to_owned();
    show(
        "blocking into_reader",
        io::read_to_string(form.into_reader())?.replace(&boundary, "B"),
    );
    show(
        "blocking redirect and cookie",
        echo(client.get(httpbin.url("/cookies/set?a=1")), &["/cookies"])?,
    );

    let mut body = Body::new(&b"abc"[..]);
    show(
        "blocking buffer",
        (body.as_bytes().is_some(), body.buffer()?),
    );
    let copies = [body, Body::new(io::empty())].map(|it| post().body(it).try_clone().is_some());
    show("blocking try_clone", copies);
    let request = Request::try_from(http::Request::put(httpbin.url("/put")).body("x")?)?;
    show("blocking execute", client.execute(request)?.status());
    let client = ClientBuilder::from(reqwest::Client::builder().user_agent("async/1")).build()?;
    show(
        "blocking from async",
        echo(client.get(httpbin.url("/user-agent")), &["/user-agent"])?,
    );
    Ok(())
}

fn responses(httpbin: &Httpbin) -> Outcome {
    let get = |path| blocking::get(httpbin.url(path));
    let response = get("/robots.txt")?;
    show(
        "blocking get",
        (
            response.status(),
            response.content_length(),
            response.text()?,
        ),
    );
    show(
        "blocking gzip",
        parts(&get("/gzip")?.json()?, &["/gzipped"])?,
    );
    show("blocking bytes", get("/range/5")?.bytes()?);

    let (mut response, mut start, mut rest) = (get("/range/8")?, [0; 3], Vec::new());
    response.read_exact(&mut start)?;
    show("blocking read", (start, response.copy_to(&mut rest)?, rest));
    let made = blocking::Response::from(http::Response::new("made"));
    show("blocking from http", made.text()?);
    Ok(())
}

fn failures(httpbin: &Httpbin) -> Outcome {
    let hasty = Client::builder()
        .timeout(Duration::from_millis(200))
        .build()?;
    let client = Client::builder().timeout(None).build()?;
    let slow = httpbin.url("/delay/5");
    for (name, request) in [
        ("bad URL", client.get("/path")),
        ("status", client.get(httpbin.url("/status/418"))),
        ("client timeout", hasty.get(&slow)),
        (
            "request timeout",
            client.get(&slow).timeout(Duration::from_millis(200)),
        ),
    ] {
        let result = request
            .send()
            .and_then(blocking::Response::error_for_status);
        let error = result.err().ok_or("it succeeded")?;
        let classes = [error.is_builder(), error.is_request(), error.is_timeout()];
        show(
            &format!("blocking {name}"),
            (classes, error.status(), error.url().map(|it| it.path())),
        );
    }

    // It takes longer than the timeout in all, and far less from one byte to the next.
    let steady = Client::builder().timeout(Duration::from_secs(1)).build()?;
    let mut response = steady
        .get(httpbin.url("/drip?duration=1.5&numbytes=30&delay=0"))
        .send()?;
    show(
        "blocking timeout for each read",
        response.copy_to(&mut io::sink())?,
    );
    Ok(())
}

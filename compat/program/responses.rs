//! What comes back.

use futures_util::TryStreamExt;
use reqwest::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use reqwest::{Response, ResponseBuilderExt};
use serde::Deserialize;
use serde_json::Value;

use crate::{Httpbin, Outcome, show};

#[derive(Deserialize)]
struct Address {
    origin: String,
}

pub(crate) async fn run(httpbin: &Httpbin) -> Outcome {
    let fetch = |path| httpbin.get(path).send();

    let response = fetch("/status/418").await?;
    show(
        "status and version",
        (response.status(), response.version()),
    );
    show(
        "url and address",
        (response.url().as_str(), response.remote_addr()),
    );
    let response = fetch("/response-headers?x-n=1&x-n=2").await?;
    show(
        "repeated headers",
        Vec::from_iter(response.headers().get_all("x-n")),
    );
    let response = httpbin.client.head(httpbin.url("/bytes/9")).send().await?;
    show(
        "head",
        (
            response.headers().get(CONTENT_LENGTH),
            response.content_length(),
        ),
    );
    show("no content", fetch("/status/204").await?.bytes().await?);

    let response = fetch("/bytes/12?seed=1").await?;
    show(
        "length and bytes",
        (response.content_length(), response.bytes().await?),
    );
    show(
        "text",
        fetch("/encoding/utf8").await?.text().await?.chars().count(),
    );
    let latin = fetch("/base64/Y2Fmw6k=")
        .await?
        .text_with_charset("latin1")
        .await?;
    show("the response's charset wins", latin);
    let made = |kind| {
        http::Response::builder()
            .header("content-type", kind)
            .body(&b"\xe9"[..])
    };
    show(
        "latin-1",
        Response::from(made("text/plain; charset=latin1")?)
            .text()
            .await?,
    );
    show(
        "bad UTF-8",
        Response::from(made("text/plain")?).text().await?,
    );
    show("json", fetch("/ip").await?.json::<Address>().await?.origin);

    let mut response = fetch("/stream-bytes/5000?chunk_size=100").await?;
    let (declared, mut length) = (response.content_length(), 0);
    while let Some(chunk) = response.chunk().await? {
        length += chunk.len();
    }
    show("chunks", (declared, length));
    let chunks: Vec<_> = fetch("/range/30")
        .await?
        .bytes_stream()
        .try_collect()
        .await?;
    show("bytes_stream", String::from_utf8(chunks.concat())?);
    let response = httpbin
        .get("/range/26")
        .header("range", "bytes=2-4")
        .send()
        .await?;
    show("range", (response.status(), response.text().await?));

    for (path, flag) in [
        ("/gzip", "gzipped"),
        ("/deflate", "deflated"),
        ("/brotli", "brotli"),
    ] {
        let response = fetch(path).await?;
        let left =
            [CONTENT_ENCODING, CONTENT_LENGTH].map(|name| response.headers().contains_key(name));
        let length = response.content_length();
        show(flag, (left, length, &response.json::<Value>().await?[flag]));
    }

    let made = http::Response::builder()
        .status(201)
        .url("http://made.test/".parse()?);
    let response = Response::from(made.body("made")?);
    show(
        "from http::Response",
        (response.status(), response.url().as_str()),
    );
    let plain = http::Response::<reqwest::Body>::from(fetch("/status/202").await?);
    show("to http::Response", plain.status());
    Ok(())
}

//! What goes out.

use futures_util::stream;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method, Request, RequestBuilder, Url};
use serde::Serialize;

use crate::{Httpbin, Outcome, echo, header_names, show};

#[derive(Serialize)]
struct Search {
    text: &'static str,
    page: u32,
    filter: Option<bool>,
}

const SEARCH: Search = Search {
    text: "crème & co",
    page: 2,
    filter: None,
};

pub(crate) async fn run(httpbin: &Httpbin) -> Outcome {
    methods_and_urls(httpbin).await?;
    headers(httpbin).await?;
    bodies(httpbin).await?;
    request_values(httpbin).await
}

async fn methods_and_urls(httpbin: &Httpbin) -> Outcome {
    let (client, url) = (&httpbin.client, httpbin.url("/anything"));
    for (name, request) in [
        ("get", client.get(&url)),
        ("post", client.post(url.as_str())),
        ("put", client.put(url.clone())),
        ("patch", client.patch(Url::parse(&url)?)),
        ("delete", client.delete(&url)),
        ("any method", client.request(Method::TRACE, &url)),
    ] {
        show(name, echo(request, &["/method", "/headers"]).await?);
    }
    show("free get", reqwest::get(&url).await?.status());

    let request = httpbin.get("/anything/a b/../é?x=1 2#fragment");
    show("URL is normalised", echo(request, &["/url"]).await?);
    let request = httpbin.get("/get?a=0").query(&[("a", "1"), ("b", "")]);
    show("query appends", echo(request, &["/args"]).await?);
    let request = httpbin.get("/get").query(&SEARCH);
    show("query from a struct", echo(request, &["/url"]).await?);
    Ok(())
}

async fn headers(httpbin: &Httpbin) -> Outcome {
    let get = || httpbin.get("/headers");
    show("default header names", header_names(get()).await?);
    let request = get().header("x-n", "1").header("X-N", 2);
    show("header appends", echo(request, &["/headers/X-N"]).await?);
    let map = HeaderMap::from_iter([("x-n".parse()?, HeaderValue::from_static("new"))]);
    let request = get().header("x-n", "old").headers(map);
    show("headers replace", echo(request, &["/headers/X-N"]).await?);
    let request = get().header("host", "virtual.test");
    show("own Host", echo(request, &["/headers/Host"]).await?);

    let request = httpbin
        .get("/basic-auth/ann/pw")
        .basic_auth("ann", Some("pw"));
    show("basic auth", echo(request, &[""]).await?);
    let request = get().basic_auth("ann", None::<&str>);
    show(
        "basic auth without a password",
        echo(request, &["/headers/Authorization"]).await?,
    );
    let url = httpbin.url("/headers").replace("//", "//a%40b:p%20w@");
    show(
        "auth in the URL",
        echo(httpbin.client.get(url), &["/headers/Authorization"]).await?,
    );
    show(
        "bearer auth",
        echo(httpbin.get("/bearer").bearer_auth("t0k"), &[""]).await?,
    );
    Ok(())
}

async fn bodies(httpbin: &Httpbin) -> Outcome {
    let post = || httpbin.post("/post");
    let chunks = ["one ", "two"].map(std::io::Result::Ok);
    let licence = concat!(env!("CARGO_MANIFEST_DIR"), "/../../LICENSE-MIT");
    let download = httpbin.get("/robots.txt").send().await?;
    for (name, request) in [
        ("text body", post().body("text")),
        ("binary body", post().body(vec![0, 159, 255])),
        ("empty body", post().body("")),
        ("json body", post().json(&SEARCH)),
        (
            "json keeps its type",
            post().header(CONTENT_TYPE, "a/b").json(&1),
        ),
        ("form body", post().form(&SEARCH)),
        (
            "streamed body",
            post().body(Body::wrap_stream(stream::iter(chunks))),
        ),
        (
            "file body",
            post().body(tokio::fs::File::open(licence).await?),
        ),
        ("response as body", post().body(download)),
    ] {
        show(name, echo(request, &["/data", "/form", "/headers"]).await?);
    }

    let table = Part::bytes(&b"1,2"[..])
        .file_name("t.csv")
        .mime_str("text/csv")?;
    let form = Form::new().text("title", "é").part("table", table);
    show(
        "multipart",
        echo(post().multipart(form), &["/form", "/files"]).await?,
    );
    let form = Form::new().file("licence", licence).await?;
    show(
        "multipart file",
        echo(post().multipart(form), &["/files/licence"]).await?,
    );
    Ok(())
}

async fn request_values(httpbin: &Httpbin) -> Outcome {
    let mut request = Request::new(Method::PUT, httpbin.url("/put").parse()?);
    *request.body_mut() = Some("by hand".into());
    let status = httpbin.client.execute(request).await?.status();
    show("execute", status);

    let (client, request) = httpbin.post("/post").json(&[1]).build_split();
    let request = request?;
    let body = request.body().and_then(Body::as_bytes);
    show(
        "build",
        (
            request.method(),
            request.headers(),
            body,
            request.timeout(),
            request.version(),
        ),
    );
    let again = RequestBuilder::from_parts(client, request.try_clone().ok_or("no clone")?);
    show("try_clone", echo(again, &["/json"]).await?);
    let once = Body::wrap_stream(stream::iter([std::io::Result::Ok("x")]));
    show(
        "try_clone of a stream",
        httpbin.post("/").body(once).try_clone().is_some(),
    );

    let plain = http::Request::post(httpbin.url("/post")).body("plain")?;
    let converted = http::Request::<Body>::try_from(Request::try_from(plain)?)?;
    show(
        "to and from http::Request",
        (converted.uri(), converted.body().as_bytes()),
    );
    Ok(())
}

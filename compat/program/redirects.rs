//! Following redirects, and not.

use reqwest::redirect::Policy;
use reqwest::{Body, Client, Method};

use crate::{Httpbin, Outcome, echo, header_names, show};

pub(crate) async fn run(httpbin: &Httpbin) -> Outcome {
    let to = |url: &str, status: u16| {
        httpbin.url(&format!("/redirect-to?url={url}&status_code={status}"))
    };
    let client = &httpbin.client;

    for path in [
        "/relative-redirect/3",
        "/absolute-redirect/3",
        "/redirect/10",
    ] {
        show(path, httpbin.get(path).send().await?.url().as_str());
    }
    for status in [301, 302, 303, 307, 308] {
        for method in [Method::POST, Method::PUT] {
            let name = format!("{method} after {status}");
            let request = client.request(method, to("/anything", status)).json(&1);
            show(
                &name,
                echo(request, &["/method", "/data", "/headers"]).await?,
            );
        }
    }
    let once = Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok("x")]));
    let response = client.post(to("/anything", 307)).body(once).send().await?;
    show("a stream cannot follow a 307", response.status());

    let secretive = |url| client.get(url).bearer_auth("t").header("cookie", "a=b");
    show(
        "same origin keeps credentials",
        header_names(secretive(to("/headers", 302))).await?,
    );
    let elsewhere = httpbin.url("/headers").replace("127.0.0.1", "localhost");
    show(
        "another origin gets none",
        header_names(secretive(to(&elsewhere, 302))).await?,
    );
    let quiet = Client::builder().referer(false).build()?;
    show(
        "referer off",
        header_names(quiet.get(to("/headers", 302))).await?,
    );

    let stop_at_two = Policy::custom(|attempt| match attempt.previous().len() {
        2 => attempt.stop(),
        _ => attempt.follow(),
    });
    for (name, policy) in [
        ("no redirects", Policy::none()),
        ("limit reached", Policy::limited(3)),
        ("limit passed", Policy::limited(2)),
        ("custom policy stops", stop_at_two),
        (
            "custom policy fails",
            Policy::custom(|attempt| attempt.error("no")),
        ),
    ] {
        let client = Client::builder().redirect(policy).build()?;
        let result = client.get(httpbin.url("/redirect/3")).send().await;
        let ending = result.map(|response| (response.status(), response.url().path().to_owned()));
        show(name, ending.map_err(|error| error.is_redirect()));
    }
    Ok(())
}

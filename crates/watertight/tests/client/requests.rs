use testkit::{ClosedPort, Reply, Server};
use watertight::header::{HeaderMap, HeaderName, HeaderValue};
use watertight::{Body, ErrorKind, Method, Request};

use crate::{client, headers, last, stream};

#[tokio::test]
async fn method_path_headers_and_body_arrive_and_the_fragment_does_not() {
    let server = Server::start(Reply::echo);
    let request = client().patch(server.url("/a b?q=1#part")).body("hello");
    let response = request.header("x-n", "1").header("x-n", 2).send().await;
    assert_eq!(response.unwrap().text().await.unwrap(), "hello");

    let seen = last(&server);
    assert_eq!(seen.method, Method::PATCH);
    assert_eq!(seen.uri, "/a%20b?q=1");
    assert_eq!(Vec::from_iter(seen.headers.get_all("x-n")), ["1", "2"]);
    assert_eq!(seen.header("content-length"), Some("5"));
}

#[tokio::test]
async fn credentials_in_the_url_become_a_header_unless_one_is_set() {
    let server = Server::always(Reply::ok(""));
    let url = format!("http://us%40er:p%3Ass@{}/", server.addr());
    let client = client();

    let by_hand = Request::new(Method::GET, url.parse().unwrap());
    let response = client.execute(by_hand).await.unwrap();
    assert_eq!(response.url().as_str(), server.url("/"));
    assert_eq!(
        last(&server).header("authorization"),
        Some("Basic dXNAZXI6cDpzcw==")
    );

    client.get(&url).bearer_auth("t").send().await.unwrap();
    let seen = last(&server).headers;
    assert_eq!(Vec::from_iter(seen.get_all("authorization")), ["Bearer t"]);
}

#[tokio::test]
async fn a_bad_request_is_a_builder_error_and_is_never_sent() {
    let server = Server::always(Reply::ok(""));
    let (client, url) = (client(), server.url("/"));
    for request in [
        client.get("/relative"),
        client.get(""),
        client.get("localhost:80"),
        client.get(url.replace("http", "ftp")),
        client.get(format!("{url}{}", "a".repeat(70_000))),
        client.get(&url).header("bad name", "x"),
        client.get(&url).header("x", "a\r\nb: c"),
        client.get(&url).bearer_auth("a\nb"),
        client.post(&url).header("content-length", 1).body("ab"),
    ] {
        let error = request.send().await.unwrap_err();
        assert!(
            error.is_builder() && !error.may_have_been_sent(),
            "{error:?}"
        );
    }
    assert_eq!(server.hits(), 0);
}

#[tokio::test]
async fn too_many_headers_are_an_error_and_not_a_panic() {
    let mut full = HeaderMap::new();
    for index in 0.. {
        let name: HeaderName = format!("x-{index}").parse().unwrap();
        if full.try_insert(name, HeaderValue::from_static("")).is_err() {
            break;
        }
    }
    let port = ClosedPort::new();
    let (client, url) = (client(), port.origin());
    let mut by_hand = Request::new(Method::GET, url.parse().unwrap());
    *by_hand.headers_mut() = full.clone();
    let one_by_one = (0..40_000).fold(client.get(&url), |request, index| {
        request.header(format!("x-{index}"), "")
    });

    for error in [
        client.execute(by_hand).await.unwrap_err(),
        one_by_one.send().await.unwrap_err(),
        client
            .get(&url)
            .bearer_auth("t")
            .headers(full.clone())
            .build()
            .unwrap_err(),
        crate::builder().default_headers(full).build().unwrap_err(),
    ] {
        assert!(error.to_string().contains("headers at most"), "{error}");
    }
}

#[tokio::test]
async fn neither_errors_nor_debug_output_show_secrets() {
    let port = ClosedPort::new();
    let url = format!("http://user:hunter2@{}/?token=hunter2", port.addr());
    let request = client().get(url).bearer_auth("hunter2");
    let shown = format!("{request:?}");
    let error = request.send().await.unwrap_err();

    assert!(!format!("{shown} {error} {error:?}").contains("hunter2"));
    assert_eq!(error.url().unwrap().query(), Some("token=hunter2"));
    assert_eq!(error.url().unwrap().password(), None);
}

#[test]
fn only_a_buffered_request_can_be_cloned() {
    let request = client()
        .post("http://localhost/")
        .headers(headers(&[("x", "1")]));
    let copy = request.body("abc").try_clone().unwrap();
    let built = copy.try_clone().unwrap().build().unwrap();
    assert_eq!(built.body().and_then(Body::as_bytes), Some(&b"abc"[..]));
    assert_eq!(built.headers()["x"], "1");
    assert!(copy.body(stream("abc")).try_clone().is_none());
}

#[tokio::test]
async fn a_wrapped_body_keeps_its_length() {
    let server = Server::start(Reply::echo);
    let body = Body::wrap(String::from("four"));
    client()
        .post(server.url("/"))
        .body(body)
        .send()
        .await
        .unwrap();
    assert_eq!(last(&server).header("content-length"), Some("4"));
}

#[tokio::test]
async fn a_body_shorter_than_its_content_length_is_an_error() {
    let server = Server::start(Reply::echo);
    for body in [Body::from("four"), stream("four"), Body::default()] {
        let request = client().post(server.url("/")).header("content-length", 9);
        let result = testkit::within("the call's end", request.body(body).send()).await;
        assert!(result.is_err(), "{result:?}");
    }
    assert_eq!(server.hits(), 0);
}

#[tokio::test]
async fn a_failing_body_is_blamed_on_the_body() {
    let server = Server::start(Reply::echo);
    let frames = [Err::<http_body::Frame<bytes::Bytes>, _>("disk on fire")];
    let body = Body::wrap(http_body_util::StreamBody::new(futures_util::stream::iter(
        frames,
    )));
    let error = client()
        .post(server.url("/"))
        .body(body)
        .send()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Body, "{error:?}");
    assert!(format!("{error:?}").contains("disk on fire"));
}

#[cfg(all(feature = "json", feature = "form", feature = "query"))]
#[tokio::test]
async fn query_form_and_json_are_encoded() {
    let server = Server::always(Reply::ok(""));
    let client = client();

    let request = client.post(server.url("/?a=1")).query(&[("b", "x&y")]);
    request.form(&[("name", "é +")]).send().await.unwrap();
    let seen = last(&server);
    assert_eq!(seen.uri, "/?a=1&b=x%26y");
    assert_eq!(seen.body, "name=%C3%A9+%2B");
    assert_eq!(
        seen.header("content-type"),
        Some("application/x-www-form-urlencoded")
    );

    let request = client.post(server.url("/")).query(&[("", ""); 0]);
    let request = request.header("content-type", "application/problem+json");
    request.json(&[1, 2]).send().await.unwrap();
    let seen = last(&server);
    assert_eq!((seen.uri.query(), &seen.body[..]), (None, &b"[1,2]"[..]));
    assert_eq!(
        seen.header("content-type"),
        Some("application/problem+json")
    );

    let error = client.get(server.url("/")).query(&7).build().unwrap_err();
    assert!(error.is_builder() && error.to_string().contains("query"));
}

#[test]
fn extensions_survive_the_way_from_an_http_request_and_back() {
    use watertight::{Body, Request, Timeout};

    let given = http::Request::get("http://a.test/").extension("mine");
    let given = given.extension(Timeout::new(std::time::Duration::from_secs(1)));
    let mut request = Request::try_from(given.body("").unwrap()).unwrap();
    *request.timeout_mut() = None;

    let back = http::Request::<Body>::try_from(request.try_clone().unwrap()).unwrap();
    assert_eq!(back.extensions().get(), Some(&"mine"));
    assert!(back.extensions().get::<Timeout>().is_none());
}

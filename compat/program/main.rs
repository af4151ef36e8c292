//! An ordinary reqwest program. It calls the httpbin at the address it is given, and prints one
//! line for each behaviour. `scripts/check-compat.sh` builds it against both libraries and
//! compares what they print.

mod blocking;
mod clients;
mod errors;
mod options;
mod proxies;
mod redirects;
mod relay;
mod requests;
mod responses;

use std::fmt::Debug;
use std::net::SocketAddr;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

struct Httpbin {
    base: String,
    client: Client,
}

impl Httpbin {
    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn address(&self) -> Outcome<SocketAddr> {
        Ok(self.base.trim_start_matches("http://").parse()?)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.url(path))
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(self.url(path))
    }
}

fn main() -> Outcome {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    (provider.install_default()).map_err(|_| "a crypto provider is installed already")?;
    let httpbin = Httpbin {
        base: std::env::args().nth(1).ok_or("give httpbin's URL")?,
        client: Client::new(),
    };
    blocking::run(&httpbin)?;
    call_async(&httpbin)
}

#[tokio::main(flavor = "current_thread")]
async fn call_async(httpbin: &Httpbin) -> Outcome {
    requests::run(httpbin).await?;
    responses::run(httpbin).await?;
    redirects::run(httpbin).await?;
    clients::run(httpbin).await?;
    proxies::run(httpbin).await?;
    options::run().await?;
    errors::run(httpbin).await
}

fn show(behaviour: &str, result: impl Debug) {
    println!("{behaviour}: {result:?}");
}

async fn echo(request: RequestBuilder, pointers: &[&str]) -> Outcome<Vec<String>> {
    parts(
        &request.send().await?.error_for_status()?.json().await?,
        pointers,
    )
}

/// Parts of httpbin's account of a request, by JSON pointer. A part that is missing is an error.
fn parts(account: &Value, pointers: &[&str]) -> Outcome<Vec<String>> {
    let find = |pointer: &&str| match account.pointer(pointer) {
        Some(part) => Ok(part.to_string().replace('"', "'")),
        None => Err(format!("no {pointer} in {account}").into()),
    };
    pointers.iter().map(find).collect()
}

/// The names of the headers that httpbin received.
async fn header_names(request: RequestBuilder) -> Outcome<Vec<String>> {
    let account: Value = request.send().await?.json().await?;
    let headers = account["headers"].as_object().ok_or("no headers")?;
    Ok(headers.keys().cloned().collect())
}

//! Each crate accepts a client that only Watertight can build.

use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithHttpConfig};

fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::from_config(reqwest::Config::new())
}

pub fn oauth2() -> reqwest::Result<impl for<'a> oauth2::AsyncHttpClient<'a>> {
    client().map(oauth2_reqwest::ReqwestClient::from)
}

pub fn opentelemetry() -> reqwest::Result<Result<SpanExporter, ExporterBuildError>> {
    let exporter = SpanExporter::builder().with_http();
    Ok(exporter.with_http_client(client()?).build())
}

//! POSTs that an origin's log can tell apart.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use watertight::{Client, Config};

use crate::Result;

pub(crate) async fn send(config: &Path, url: &str, count: usize) -> Result {
    let client = &Client::from_config(Config::from_file(config)?)?;
    let post = |number| async move {
        let response = client.post(url).body(format!("post-{number}")).send();
        response.await?.error_for_status()?.bytes().await.map(drop)
    };
    let posts = stream::iter(0..count).map(post).buffer_unordered(64);
    Ok(posts.try_collect().await?)
}

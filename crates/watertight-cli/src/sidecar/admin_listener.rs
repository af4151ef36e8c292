//! Serving the admin pages, on descriptors that callers cannot take.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::select_all;
use http::{Request, Response};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinError, JoinSet, spawn_blocking};

use super::listener::{self, Listener};
use super::{SocketFile, StartOptions, notice};
use crate::admin::Pages;

/// The most admin connections at once. The oldest is closed to let a probe in.
pub(super) const CONNECTIONS: usize = 32;

const LARGEST_HEAD: usize = 64 * 1024;

/// Listens on `address`, and on the admin socket if there is one. Returns the address as bound.
pub(super) fn bind(
    address: Option<SocketAddr>,
    options: &StartOptions,
) -> anyhow::Result<(Vec<Listener>, Option<SocketAddr>)> {
    let (listener, bound) = match address.map(listener::bind).transpose() {
        // The sidecar of another version may still have the port.
        Err(error) if options.is_private() => {
            notice(format_args!("warning: no dashboard: {error:#}"));
            (None, None)
        }
        bound => bound?.unzip(),
    };
    let socket = options.admin_socket.as_deref().map(SocketFile::bind);
    let socket = socket.transpose()?.map(Listener::Unix);
    Ok((listener.into_iter().chain(socket).collect(), bound))
}

pub(super) async fn accept(listeners: Vec<Listener>, pages: Pages) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).max_buf_size(LARGEST_HEAD);
    let mut tasks = JoinSet::new();
    let mut by_age = VecDeque::<AbortHandle>::new();
    let turn = Arc::<Mutex<()>>::default();
    loop {
        let accepts = listeners.iter().map(|listener| Box::pin(listener.next()));
        let ((stream, _), ..) = select_all(accepts).await;
        let (pages, turn) = (pages.clone(), turn.clone());
        let answer = service_fn(move |request: Request<_>| {
            answer(pages.clone(), turn.clone(), request.map(drop))
        });
        by_age.push_back(tasks.spawn(http.serve_connection(TokioIo::new(stream), answer)));

        while tasks.try_join_next().is_some() {}
        by_age.retain(|task| !task.is_finished());
        if tasks.len() >= CONNECTIONS
            && let Some(oldest) = by_age.pop_front()
        {
            oldest.abort();
            tasks.join_next().await;
        }
    }
}

/// A page that is costly to make is made off the threads that carry traffic, in its `turn`.
async fn answer(
    pages: Pages,
    turn: Arc<Mutex<()>>,
    request: Request<()>,
) -> Result<Response<Full<Bytes>>, JoinError> {
    if !Pages::is_costly(&request) {
        return Ok(pages.answer(&request));
    }
    let turn = turn.lock_owned().await;
    let making = spawn_blocking(move || {
        let _turn = turn;
        pages.answer(&request)
    });
    making.await
}

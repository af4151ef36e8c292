//! A connection to a Unix socket.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::time::sleep;

use super::shortage::Shortage;
use crate::error::{Error, ErrorKind, Result};

/// How long to wait before trying again at a listener whose backlog is full.
const BACKLOG_PAUSE: Duration = Duration::from_millis(10);

/// The path of a Unix socket, for [`unix_socket`](crate::ClientBuilder::unix_socket). This trait
/// is sealed.
pub trait UnixSocketProvider: sealed::SealedPath {}

mod sealed {
    pub trait SealedPath: AsRef<std::path::Path> {}
}

macro_rules! paths {
    ($($kind:ty),*) => {$(
        impl sealed::SealedPath for $kind {}
        impl UnixSocketProvider for $kind {}
    )*};
}

paths!(&str, String, &String, &Path, PathBuf, &PathBuf, Arc<Path>);

/// Connects, and waits for as long as the listener is too busy, as TCP would.
pub(super) async fn connect(path: &Path) -> Result<UnixStream> {
    loop {
        let cause = match UnixStream::connect(path).await {
            Ok(stream) => return Ok(stream),
            Err(cause) => cause,
        };
        if cause.kind() == io::ErrorKind::WouldBlock {
            sleep(BACKLOG_PAUSE).await;
        } else if let Some(shortage) = Shortage::behind(&cause) {
            return Err(shortage.error(cause));
        } else {
            let message = format!("cannot connect to the Unix socket {path:?}: {cause}");
            return Err(Error::new(ErrorKind::Connect, message).caused_by(cause));
        }
    }
}

//! `serve --watch`: notices that the TOML file, or a file that it names, has changed and is whole.
//!
//! Files are polled by path. That sees a rewrite, a rename and a swapped link alike, on any file
//! system. A thread of its own does it, so that a slow disk holds up no traffic.

mod version;
mod writers;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio::sync::mpsc;

use crate::sidecar::notice;
pub(crate) use version::FilesVersion;
use writers::Writers;

/// How often the files are looked at.
const POLL: Duration = Duration::from_millis(200);

/// How long all the files must have stayed as they are, before a change counts as finished.
const QUIET: Duration = Duration::from_secs(1);

/// The changes to a configuration's files. Dropping it ends the watch.
pub(crate) struct Watch {
    changes: mpsc::Receiver<Change>,
    /// The digest of the files that are in force, if that is known.
    in_force: Option<u64>,
}

/// The files, as they were once a change had finished.
pub(crate) struct Change {
    pub(crate) version: FilesVersion,
    digest: u64,
}

impl Watch {
    /// Call this before `file` is first loaded, so that no change falls in between.
    pub(crate) fn start(file: &Path) -> anyhow::Result<Self> {
        ensure!(
            file.is_file() || !file.exists(),
            "{}: --watch needs a regular file",
            file.display()
        );
        let version = FilesVersion::of(file, None);
        let mut writers = Writers::new();
        writers.follow(version.paths());
        let in_force = Some(version.digest());
        let (sender, changes) = mpsc::channel(1);
        let file = file.to_owned();
        thread::Builder::new()
            .name("watch".into())
            .spawn(move || poll(&file, version, writers, &sender))
            .context("cannot start a thread for --watch")?;
        Ok(Self { changes, in_force })
    }

    /// The next change that leaves the files with other content than is in force. Cancel safe.
    pub(crate) async fn next(&mut self) -> Option<Change> {
        loop {
            let change = self.changes.recv().await?;
            if Some(change.digest) != self.in_force && change.version.is_current() {
                return Some(change);
            }
        }
    }

    /// Hears of a reload. `applied` is `None` if it failed, or was not this watch's.
    pub(crate) fn reloaded(&mut self, applied: Option<&Change>) {
        self.in_force = applied.map(|change| change.digest);
    }
}

/// Sends each change once it has finished, until nobody listens.
fn poll(
    file: &Path,
    mut version: FilesVersion,
    mut writers: Writers,
    changes: &mpsc::Sender<Change>,
) {
    let mut changed_at: Option<Instant> = None;
    let mut waited_for: Option<PathBuf> = None;
    while !changes.is_closed() {
        thread::sleep(POLL);
        if !version.is_current() {
            version = FilesVersion::of(file, Some(&version));
            writers.follow(version.paths());
            changed_at = Some(Instant::now());
        }
        let being_written = writers.file_being_written();
        if changed_at.is_none_or(|at| at.elapsed() < QUIET) {
            continue;
        }
        match &being_written {
            Some(_) if being_written == waited_for => {}
            Some(path) => notice(format_args!(
                "{} is still being written; the reload waits until it is closed, or for SIGHUP",
                path.display()
            )),
            None => {
                changed_at = None;
                let (digest, version) = (version.digest(), version.clone());
                let _ = changes.blocking_send(Change { version, digest });
            }
        }
        waited_for = being_written;
    }
}

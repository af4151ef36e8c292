//! Which files a program has written to and not yet closed. Only Linux tells.

#[cfg(target_os = "linux")]
mod linux;

#[cfg(not(target_os = "linux"))]
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub(super) use linux::Writers;

/// Knows of no writer.
#[cfg(not(target_os = "linux"))]
pub(super) struct Writers;

#[cfg(not(target_os = "linux"))]
impl Writers {
    pub(super) fn new() -> Self {
        Self
    }

    pub(super) fn follow<'a>(&mut self, _: impl Iterator<Item = &'a Path>) {}

    pub(super) fn file_being_written(&mut self) -> Option<PathBuf> {
        None
    }
}

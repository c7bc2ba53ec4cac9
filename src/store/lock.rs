//! Keeps two commands from paying for the same trials of one run.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;

use super::Store;
use crate::files;

/// While it lives, no other command runs the same share of the same run.
pub struct RunLock {
    path: PathBuf,
    _file: File,
}

impl Store {
    /// Takes the lock on one share of a run, such as a shard. `None` where another command has it.
    pub fn try_lock(&self, run: &str, share: &str) -> Result<Option<RunLock>> {
        let path = self
            .folder
            .join(format!("run-{}.lock", &files::digest([run, share])[..16]));
        let file = File::create(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        // The last holder may have removed the file after we opened it.
        let locked = file.metadata()?.ino();
        if fs::metadata(&path).is_ok_and(|present| present.ino() == locked) {
            Ok(Some(RunLock { path, _file: file }))
        } else {
            Ok(None)
        }
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

//! Small results that are kept in the cache between commands. Losing one only costs time.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The entry with this name, if this very binary has written one.
pub fn read<T: DeserializeOwned>(kind: &str, name: &str) -> Option<T> {
    serde_json::from_slice(&fs::read(path_of(kind, name).ok()?).ok()?).ok()
}

pub fn write(kind: &str, name: &str, value: &impl Serialize) {
    let write = || -> Result<()> {
        let path = path_of(kind, name)?;
        let folder = super::cache_folder()?.join(kind);
        fs::create_dir_all(&folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&file, serde_json::to_vec(value)?)?;
        file.persist(path)?;
        Ok(())
    };
    if let Err(error) = write() {
        tracing::debug!("a result was not cached: {error:#}");
    }
}

/// Another build may check other things, so the binary's size and time are part of every name.
fn path_of(kind: &str, name: &str) -> Result<PathBuf> {
    let binary = env::current_exe()?.metadata()?;
    let build = format!("{} {:?}", binary.len(), binary.modified()?);
    let file = format!("{}.json", super::digest([&build, name]));
    Ok(super::cache_folder()?.join(kind).join(file))
}

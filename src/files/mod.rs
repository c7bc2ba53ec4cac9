//! Users' files: reading them as text, holding folders in memory, and scratch space.

pub mod json;
pub mod scratch;
pub mod text;
pub mod tree;

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

pub const MIB: u64 = 1024 * 1024;

/// SHA-256 of the parts, each behind its length so that no two splits collide.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

/// The bytes with each secret blotted out.
pub fn redact<'a>(bytes: &'a [u8], secrets: &[SecretString]) -> Cow<'a, [u8]> {
    let secrets = secrets
        .iter()
        .map(|secret| secret.expose_secret().as_bytes());
    let present: Vec<_> = secrets
        .filter(|secret| !secret.is_empty() && memchr::memmem::find(bytes, secret).is_some())
        .collect();
    if present.is_empty() {
        return Cow::Borrowed(bytes);
    }
    let marks = vec!["[key]"; present.len()];
    Cow::Owned(
        AhoCorasick::new(present)
            .map(|found| found.replace_all_bytes(bytes, &marks))
            .unwrap_or_default(),
    )
}

/// The path without `.` parts, if it names something below the folder that it is joined to.
pub fn relative_inside(path: impl AsRef<Path>) -> Option<PathBuf> {
    let mut clean = PathBuf::new();
    for part in path.as_ref().components() {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::CurDir => {}
            _ => return None,
        }
    }
    (clean.components().count() > 0).then_some(clean)
}

/// The last part of a path, as text.
pub fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The paths that a glob finds below `base`, in order. `base` itself is never read as a glob.
pub fn matching(base: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let base = glob::Pattern::escape(&base.to_string_lossy());
    let paths = glob::glob(&Path::new(&base).join(pattern).to_string_lossy())
        .with_context(|| format!("`{pattern}` is not a valid pattern"))?;
    Ok(paths.flatten().collect())
}

pub fn cache_folder() -> Result<PathBuf> {
    match std::env::var_os("SKILL_CANARY_CACHE").filter(|value| !value.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => Ok(etcetera::choose_base_strategy()
            .context("no home folder; set SKILL_CANARY_CACHE")?
            .cache_dir()
            .join("skill-canary")),
    }
}

pub fn user_config_folder() -> Option<PathBuf> {
    Some(
        etcetera::choose_base_strategy()
            .ok()?
            .config_dir()
            .join("skill-canary"),
    )
}

/// Makes `folder` by filling a sibling and renaming it, once, however many processes ask.
pub struct AtomicFolder {
    folder: PathBuf,
    pub staging: PathBuf,
    _lock: std::fs::File,
}

impl AtomicFolder {
    /// Waits for any other maker. `None` means that the folder is there now.
    pub fn begin(folder: &Path) -> Result<Option<Self>> {
        if folder.exists() {
            return Ok(None);
        }
        let unwritable = || format!("cannot write to {}", folder.display());
        std::fs::create_dir_all(folder.parent().unwrap_or(folder)).with_context(unwritable)?;
        let lock =
            std::fs::File::create(folder.with_added_extension("lock")).with_context(unwritable)?;
        lock.lock()?;
        if folder.exists() {
            return Ok(None);
        }
        let staging = folder.with_added_extension("partial");
        scratch::remove(&staging);
        std::fs::create_dir(&staging).with_context(unwritable)?;
        Ok(Some(Self {
            folder: folder.to_owned(),
            staging,
            _lock: lock,
        }))
    }

    pub fn commit(self) -> Result<()> {
        Ok(std::fs::rename(&self.staging, &self.folder)?)
    }
}

impl Drop for AtomicFolder {
    fn drop(&mut self) {
        scratch::remove(&self.staging);
    }
}

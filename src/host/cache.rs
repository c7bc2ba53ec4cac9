//! The cache of hosts: `hosts/NAME/VERSION/`, with an `npm-*` folder for each install.

use std::path::{Path, PathBuf};

use anyhow::Result;
use semver::Version;

use crate::files::{self, scratch};

pub fn folder() -> Result<PathBuf> {
    Ok(files::cache_folder()?.join("hosts"))
}

/// Oldest first.
pub fn versions(name: &str) -> Result<Vec<Version>> {
    let installs = files::matching(&folder()?.join(name), "*/npm-*")?;
    let whole = installs
        .iter()
        .filter(|install| install.extension().is_none());
    let mut versions: Vec<_> = whole
        .filter_map(|install| files::name_of(install.parent()?).parse().ok())
        .collect();
    versions.sort();
    versions.dedup();
    Ok(versions)
}

pub fn size(folder: &Path) -> u64 {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .filter_map(|entry| entry.path().metadata().ok())
        .map(|file| file.len())
        .sum()
}

/// Removes only what an install makes, in case the cache is a folder with other uses. Returns the bytes freed.
pub fn prune(name: Option<&str>, version: Option<&Version>) -> Result<u64> {
    let which = format!(
        "{}/{}",
        name.map_or("*".into(), glob::Pattern::escape),
        version.map_or("*".into(), Version::to_string)
    );
    let mut freed = 0;
    for kind in ["npm", "unpacked"] {
        for made in files::matching(
            &folder()?,
            &format!("{which}/{kind}-{}*", "[0-9a-f]".repeat(12)),
        )? {
            if made.is_dir() {
                freed += size(&made);
                scratch::remove(&made);
            } else {
                std::fs::remove_file(&made)?;
            }
            let _ = made
                .ancestors()
                .skip(1)
                .take(2)
                .try_for_each(std::fs::remove_dir);
        }
    }
    Ok(freed)
}

//! The cache of hosts: `hosts/NAME/VERSION/`, with an `npm-*` folder for each install.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use semver::Version;

use crate::files::{self, scratch};

/// Returns the folder that holds the cached hosts.
pub fn folder() -> Result<PathBuf> {
    Ok(files::cache_folder()?.join("hosts"))
}

/// Returns the cached versions of a host, oldest first.
pub fn versions(name: &str) -> Result<Vec<Version>> {
    versions_in(&folder()?.join(name))
}

fn versions_in(host_folder: &Path) -> Result<Vec<Version>> {
    let mut versions = BTreeSet::new();
    for install in files::matching(host_folder, "*/npm-*")? {
        // A `.lock` or a `.partial` is not a finished install.
        if install.extension().is_none()
            && let Some(parent) = install.parent()
            && let Ok(version) = files::name_of(parent).parse()
        {
            versions.insert(version);
        }
    }
    Ok(versions.into_iter().collect())
}

/// Removes cached installs, and returns the bytes freed. `None` means every host, or every version.
///
/// Only what an install creates is removed, in case the cache is a folder with other uses.
pub fn prune(name: Option<&str>, version: Option<&Version>) -> Result<u64> {
    prune_in(&folder()?, name, version)
}

fn prune_in(cache: &Path, name: Option<&str>, version: Option<&Version>) -> Result<u64> {
    let name = name.map_or("*".into(), glob::Pattern::escape);
    let version = version.map_or("*".into(), Version::to_string);
    let digest = "[0-9a-f]".repeat(12);
    let mut freed = 0;
    for kind in ["npm", "unpacked"] {
        for path in files::matching(cache, &format!("{name}/{version}/{kind}-{digest}*"))? {
            if path.is_dir() {
                freed += files::size_of(&path);
                scratch::remove(&path);
            } else {
                std::fs::remove_file(&path)?;
            }
            // The version's folder and then the host's go too, once they are empty.
            for parent in path.ancestors().skip(1).take(2) {
                if std::fs::remove_dir(parent).is_err() {
                    break;
                }
            }
        }
    }
    Ok(freed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn finished_installs_are_listed_in_version_order() {
        let host = Fixture::new(&[
            ("1.10.0/npm-a/f", ""),
            ("1.9.0/npm-a/f", ""),
            ("1.9.0/npm-b/f", ""),
            ("2.0.0/npm-a.partial/f", ""),
            ("companions/npm-a/f", ""),
        ]);
        assert_eq!(
            versions_in(&host.root).unwrap(),
            [Version::new(1, 9, 0), Version::new(1, 10, 0)]
        );
    }

    #[test]
    fn pruning_removes_only_what_an_install_made() {
        let cache = Fixture::new(&[
            ("a/1.0.0/npm-0123456789ab/f", "123"),
            ("a/1.0.0/npm-0123456789ab.lock", ""),
            ("b/1.0.0/unpacked-0123456789ab/f", "12345"),
            ("b/1.0.0/npm-notes", "mine"),
        ]);
        assert_eq!(prune_in(&cache.root, Some("a"), None).unwrap(), 3);
        assert!(!cache.root.join("a").exists());
        assert_eq!(prune_in(&cache.root, None, None).unwrap(), 5);
        assert!(cache.root.join("b/1.0.0/npm-notes").exists());
    }
}

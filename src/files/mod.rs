//! Users' files: reading them as text, holding folders in memory, and scratch space.
//!
//! A single file is decoded and parsed by `text`, whose errors name the line. A small folder, such
//! as a skill, is read into a `tree` in memory, so that every trial gets what was checked. A large
//! one, such as a repository, is only a `listed_folder`, and is copied from disk. Either is written
//! into a trial's `scratch` folder, or just once, as one of the `originals` that all trials share.
//!
//! What outlives a command goes into the cache: folders through an [`AtomicFolder`], and small
//! results through `cached`.

pub mod cached;
#[cfg(test)]
pub mod fixture;
#[cfg(test)]
pub mod fuzz;
pub mod json;
pub mod listed_folder;
pub mod originals;
pub mod scratch;
pub mod spelling;
pub mod text;
pub mod tree;

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

/// The number of bytes in a mebibyte.
pub const MIB: u64 = 1024 * 1024;

/// Returns the SHA-256 of the parts, in hex.
///
/// Each part is prefixed with its length, so `["ab", "c"]` and `["a", "bc"]` differ.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

/// Returns the bytes with each secret replaced by `[key]`.
pub fn redact<'a>(bytes: &'a [u8], secrets: &[SecretString]) -> Cow<'a, [u8]> {
    let present: Vec<&[u8]> = secrets
        .iter()
        .map(|secret| secret.expose_secret().as_bytes())
        .filter(|secret| !secret.is_empty() && memchr::memmem::find(bytes, secret).is_some())
        .collect();
    if present.is_empty() {
        return Cow::Borrowed(bytes);
    }
    let replacements = vec!["[key]"; present.len()];
    // One secret may be the start of another.
    match AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(present)
    {
        Ok(searcher) => Cow::Owned(searcher.replace_all_bytes(bytes, &replacements)),
        // Losing the text is better than leaking a key.
        Err(_) => Cow::Owned(Vec::new()),
    }
}

/// Returns the total size in bytes of the files below a folder.
pub fn size_of(folder: &Path) -> u64 {
    let mut bytes = 0;
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        if entry.file_type().is_file()
            && let Ok(metadata) = entry.path().metadata()
        {
            bytes += metadata.len();
        }
    }
    bytes
}

/// Whether a link's target goes up no more than `depth` folders, and from there only down.
pub fn link_stays_inside(target: &Path, depth: usize) -> bool {
    let parts: Vec<_> = target
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let up = parts
        .iter()
        .take_while(|part| **part == Component::ParentDir)
        .count();
    up <= depth
        && parts[up..]
            .iter()
            .all(|part| matches!(part, Component::Normal(_)))
}

/// Returns the path without its `.` parts, or `None` if it is empty, absolute or has a `..`.
///
/// Joined to a folder, the result always names something below that folder.
pub fn relative_inside(path: impl AsRef<Path>) -> Option<PathBuf> {
    let mut clean = PathBuf::new();
    for part in path.as_ref().components() {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::CurDir => {}
            _ => return None,
        }
    }
    if clean.as_os_str().is_empty() {
        None
    } else {
        Some(clean)
    }
}

/// Returns the path with each `.` and `..` resolved, without asking the disk.
///
/// A relative path that leads above its start keeps its leading `..`, and an absolute one stops at
/// the root.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match (part, clean.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => {
                clean.pop();
            }
            _ => clean.push(part),
        }
    }
    clean
}

/// The same for a path that has to stay below its start. `None` where it is absolute or leads
/// above.
pub fn without_dots_inside(path: &Path) -> Option<PathBuf> {
    Some(without_dots(path)).filter(|clean| clean.is_relative() && !clean.starts_with(".."))
}

/// Returns the last part of a path as text, or an empty string if it has none.
pub fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Returns the paths below `base` that match a glob, sorted. `base` itself is taken literally.
pub fn matching(base: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let base = glob::Pattern::escape(&base.to_string_lossy());
    let paths = glob::glob(&Path::new(&base).join(pattern).to_string_lossy())
        .with_context(|| format!("`{pattern}` is not a valid pattern"))?;
    Ok(paths.flatten().collect())
}

/// Returns the folder for downloaded hosts and collections: `$SKILL_CANARY_CACHE` if that is set,
/// or else `skill-canary` in the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    match std::env::var_os("SKILL_CANARY_CACHE").filter(|value| !value.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => Ok(etcetera::choose_base_strategy()
            .context("no home folder; set SKILL_CANARY_CACHE")?
            .cache_dir()
            .join("skill-canary")),
    }
}

/// Returns `skill-canary` in the user's config folder, or `None` if the user has no home.
pub fn user_config_folder() -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    Some(folders.config_dir().join("skill-canary"))
}

/// A folder that appears complete or not at all, and is made once however many processes want it.
///
/// Fill `staging`, then call `commit`. Dropping it without a commit discards what was staged.
pub struct AtomicFolder {
    folder: PathBuf,
    /// The folder to fill.
    pub staging: PathBuf,
    _lock: std::fs::File,
}

impl AtomicFolder {
    /// Starts to make `folder`, or returns `None` if it exists.
    ///
    /// Blocks while another process is making the same folder.
    pub fn begin(folder: &Path) -> Result<Option<Self>> {
        if folder.exists() {
            return Ok(None);
        }
        let unwritable = || format!("cannot write to {}", folder.display());
        std::fs::create_dir_all(folder.parent().unwrap_or(folder)).with_context(unwritable)?;
        let lock =
            std::fs::File::create(folder.with_added_extension("lock")).with_context(unwritable)?;
        lock.lock()?;
        // Another process may have made it while this one waited for the lock.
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

    /// Renames the staging folder to its final name.
    pub fn commit(self) -> Result<()> {
        Ok(std::fs::rename(&self.staging, &self.folder)?)
    }
}

impl Drop for AtomicFolder {
    fn drop(&mut self) {
        scratch::remove(&self.staging);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_are_resolved_and_a_path_that_leaves_its_start_is_not_inside() {
        for (path, clean, is_inside) in [
            ("./a/b/../c", "a/c", true),
            ("a/..", "", true),
            ("a/../../a/b", "../a/b", false),
            ("../../a", "../../a", false),
            ("/a/../../b", "/b", false),
        ] {
            assert_eq!(without_dots(Path::new(path)), Path::new(clean));
            let inside = without_dots_inside(Path::new(path));
            assert_eq!(inside, is_inside.then(|| clean.into()), "{path}");
        }
    }
    use fixture::Fixture;

    #[test]
    fn a_digest_is_sha256_over_length_prefixed_parts() {
        // The SHA-256 of eight zero bytes.
        let expected = "af5570f5a1810b7af78caf4bc70a660f0df51e42baf91d4de5b2328de0e83dfc";
        assert_eq!(digest([""]), expected);
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }

    #[test]
    fn every_occurrence_of_every_secret_is_redacted() {
        let secrets = ["sk-one", "", "sk-two"].map(SecretString::from);
        assert_eq!(
            &*redact(b"sk-one, sk-two, sk-one", &secrets),
            b"[key], [key], [key]"
        );
        assert!(matches!(redact(b"sk-", &secrets), Cow::Borrowed(b"sk-")));
    }

    #[test]
    fn only_a_path_below_the_folder_is_inside() {
        assert_eq!(relative_inside("./a/./b/"), Some("a/b".into()));
        for path in ["", ".", "/a", "../a", "a/../b"] {
            assert_eq!(relative_inside(path), None, "{path}");
        }
    }

    #[test]
    fn the_base_of_a_glob_is_literal() {
        let fixture = Fixture::new(&[("[a]/2.md", ""), ("[a]/1.md", ""), ("a/3.md", "")]);
        let base = fixture.root.join("[a]");
        assert_eq!(
            matching(&base, "*.md").unwrap(),
            [base.join("1.md"), base.join("2.md")]
        );
    }

    #[test]
    fn an_atomic_folder_appears_only_when_committed() {
        let fixture = Fixture::new(&[]);
        let folder = fixture.root.join("made");
        let abandoned = AtomicFolder::begin(&folder).unwrap().unwrap();
        let staging = abandoned.staging.clone();
        drop(abandoned);
        assert!(!folder.exists() && !staging.exists());

        let pending = AtomicFolder::begin(&folder).unwrap().unwrap();
        std::fs::write(pending.staging.join("file"), "").unwrap();
        pending.commit().unwrap();
        assert!(folder.join("file").exists());
        assert!(AtomicFolder::begin(&folder).unwrap().is_none());
    }

    #[test]
    fn a_link_stays_only_where_no_other_link_can_lead_it_outside() {
        for (target, depth, stays) in [
            ("../tool/cli.js", 2, true),
            ("./a/b", 0, true),
            ("../a", 0, false),
            ("a/../b", 3, false),
            ("/proc/self/cwd/a", 3, false),
        ] {
            assert_eq!(
                link_stays_inside(Path::new(target), depth),
                stays,
                "{target}"
            );
        }
    }

    #[test]
    fn a_secret_that_starts_with_another_is_blotted_out_whole() {
        let secrets = ["sk-123", "sk-123456"].map(SecretString::from);
        assert_eq!(&*redact(b"sk-123456, sk-123", &secrets), b"[key], [key]");
    }
}

//! The files of an earlier commit of a local repository, with those of its submodules.
//!
//! They are written by a repository of our own that borrows the user's objects, so that none of the
//! user's filters runs, and neither their index nor their working tree is touched.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::git::{self, git};
use crate::files::{self, AtomicFolder, scratch::Scratch};

/// The folder of the cache that has the commits.
const REVISIONS: &str = "revisions";

/// How git lists a submodule in a tree or in the index.
const SUBMODULE_MODE: &[u8] = b"160000";

/// A commit's files in the cache.
pub struct CachedCommit {
    pub folder: PathBuf,
    /// The submodules that are not checked out, and so are in neither revision. With each goes
    /// whether it is at another commit now.
    pub missing_submodules: Vec<(PathBuf, bool)>,
}

/// One repository's share of the files.
struct Share {
    /// Relative to the outermost repository.
    place: PathBuf,
    commit: String,
}

/// Returns a cached folder with the files that the repository at `top` had at `commit`.
pub fn checkout(top: &Path, commit: &str) -> Result<CachedCommit> {
    let name = files::digest([top.as_os_str().as_bytes()]);
    let parent = files::cache_folder()?.join(REVISIONS).join(&name[..16]);
    let (mut shares, mut missing_submodules) = (Vec::new(), Vec::new());
    let mut open = vec![Share {
        place: PathBuf::new(),
        commit: commit.to_owned(),
    }];
    while let Some(share) = open.pop() {
        let repository = top.join(&share.place);
        fetch_commit(&repository, &share)?;
        let then = git::git_output(&repository, &["ls-tree", "-r", "-z", &share.commit], &[])?;
        for (inner, commit) in submodules_in(&then, 2) {
            let place = share.place.join(&inner);
            if git::is_top_of_repository(&top.join(&place)) {
                open.push(Share { place, commit });
                continue;
            }
            let now = git::ask(&repository, &["ls-files", "--stage", "-z"], &[])?;
            let now = submodules_in(&now, 1).find(|(other, _)| *other == inner);
            missing_submodules.extend(now.map(|(_, now)| (place, now != commit)));
        }
        shares.push(share);
    }
    // The same commit has more files once a further submodule is checked out.
    let places = shares
        .iter()
        .map(|share| share.place.as_os_str().as_bytes());
    let destination = parent.join(format!("{commit}-{}", &files::digest(places)[..8]));
    if let Some(folder) = AtomicFolder::begin(&destination)? {
        for share in &shares {
            write(
                &top.join(&share.place),
                &share.commit,
                &folder.staging.join(&share.place),
            )?;
        }
        folder.commit()?;
    }
    Ok(CachedCommit {
        folder: destination.canonicalize()?,
        missing_submodules,
    })
}

/// For a file of a cached commit: what to call that commit, and the file's path in its repository.
pub fn place_in_commit(path: &Path) -> Option<(String, PathBuf)> {
    let (folder, inner) = git::split_at_cached_commit(path, REVISIONS)?;
    Some((format!("commit {:.7}", files::name_of(&folder)), inner))
}

/// The path and the commit of each submodule in a listing of git's, whose lines have the commit in
/// the given column.
fn submodules_in(listing: &[u8], column: usize) -> impl Iterator<Item = (PathBuf, String)> {
    let lines = listing.split(|byte| *byte == 0);
    lines
        .filter(|line| line.starts_with(SUBMODULE_MODE))
        .filter_map(move |line| {
            let (fields, path) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
            let commit = str::from_utf8(fields).ok()?.split(' ').nth(column)?;
            Some((OsStr::from_bytes(&path[1..]).into(), commit.to_owned()))
        })
}

/// CI clones a submodule with its latest commit alone, so an earlier one may have to be fetched.
fn fetch_commit(repository: &Path, share: &Share) -> Result<()> {
    let commit = &share.commit;
    if git(repository, &["cat-file", "-e", commit]).is_ok() {
        return Ok(());
    }
    let options = [
        "fetch",
        "--quiet",
        "--no-tags",
        "--no-write-fetch-head",
        "--no-auto-maintenance",
    ];
    git(repository, &[&options[..], &["origin", commit]].concat()).with_context(|| {
        format!(
            "the submodule {} lacks the base's commit {commit}; fetch its history first",
            share.place.display()
        )
    })?;
    Ok(())
}

/// Has a partial clone fetch the files of a commit that it lacks.
fn fetch_missing_files(repository: &Path, commit: &str) -> Result<()> {
    let partial = r"^(remote\..*\.promisor|extensions\.partialclone)$";
    if git::ask(repository, &["config", "--get-regexp", partial], &[])?.is_empty() {
        return Ok(());
    }
    // A diff fetches all that it needs at once, where other commands fetch one file at a time.
    let nothing = git(repository, &["hash-object", "-t", "tree", "/dev/null"])?;
    let options = [
        "diff",
        "--shortstat",
        "--no-ext-diff",
        "--no-textconv",
        "--no-renames",
    ];
    git(repository, &[&options[..], &[&nothing, commit]].concat())
        .context("this is a partial clone, and the base's files could not be fetched")?;
    Ok(())
}

fn write(repository: &Path, commit: &str, destination: &Path) -> Result<()> {
    fetch_missing_files(repository, commit)?;
    let objects = repository.join(git(repository, &["rev-parse", "--git-path", "objects"])?);
    let format = git(repository, &["rev-parse", "--show-object-format"])?;
    let scratch = Scratch::for_process()?;
    let ours = scratch.folder("repository")?;
    let format = format!("--object-format={format}");
    git(
        &ours,
        &["init", "--quiet", "--bare", "--template=", &format],
    )?;
    fs::write(
        ours.join("objects/info/alternates"),
        objects.as_os_str().as_bytes(),
    )?;
    fs::create_dir_all(destination)?;
    git::write_tree(&ours, commit, destination)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submodules_are_read_from_a_tree_and_from_the_index() {
        let expected = [(PathBuf::from("my skills"), "abc".to_owned())];
        let tree = b"100644 blob def\ta.md\x00160000 commit abc\tmy skills\0";
        assert_eq!(Vec::from_iter(submodules_in(tree, 2)), expected);
        assert_eq!(
            Vec::from_iter(submodules_in(b"160000 abc 0\tmy skills\0", 1)),
            expected
        );
    }
}

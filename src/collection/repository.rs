//! The files of a repository that a host may get: not those that git ignores, and none that
//! [`Kind::of_path`](super::withheld::Kind::of_path) withholds.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::find::SKILL_FILE;
use super::listing::Listing;
use super::withheld::{Kind, Withheld};
use crate::files::listed_folder::ListedFolder;
use crate::files::tree::has_ignored_name;

/// How far a search for skills goes. A folder that is larger or deeper is hardly one project's.
const MOST_ENTRIES_SEARCHED: usize = 200_000;
const MOST_LEVELS_SEARCHED: usize = 10;

/// A repository's files, and the links that were left out because they lead outside it.
#[derive(Debug, Clone, Default)]
pub struct Repository {
    pub files: ListedFolder,
    pub links_left_out: Vec<PathBuf>,
    pub withheld: Withheld,
}

/// Where the files of a folder come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    /// They are exactly those of a commit, so git ignores none.
    Commit,
    WorkingTree,
}

impl Origin {
    /// The origin of files that are those of `commit`, if there is one.
    pub fn of(commit: Option<&str>) -> Self {
        if commit.is_some() {
            Self::Commit
        } else {
            Self::WorkingTree
        }
    }
}

impl Repository {
    /// Whether a copy of it has this file, perhaps by way of a link.
    pub fn has(&self, file: &Path) -> bool {
        let root = &self.files.root;
        let real = root.join(file).canonicalize().unwrap_or_default();
        real.strip_prefix(root)
            .is_ok_and(|inner| self.files.contains(inner))
    }

    /// Lists the canonical folder `root`. Its `.git` stays out, because the history holds all that
    /// is private too.
    pub fn list(root: &Path, origin: Origin) -> Result<Self> {
        let listing = Listing::of(root, origin);
        listing.ensure_complete(root)?;
        let mut files = ListedFolder::empty(root);
        let mut withheld = Withheld::default();
        for entry in walk(root, &listing, usize::MAX, |path| withheld.takes(path)) {
            files.add(entry.path())?;
        }
        Ok(Self {
            links_left_out: files.remove_links_that_leave(),
            files,
            withheld,
        })
    }
}

/// The folders below `root` that hold a `SKILL.md`, sorted. Those for which `is_known` returns true
/// are not looked into.
pub fn skill_folders(
    root: &Path,
    listing: &Listing,
    is_known: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let is_skipped = |path: &Path| is_known(path) || is_not_searched(path);
    let entries = walk(root, listing, MOST_LEVELS_SEARCHED, is_skipped);
    let mut folders = Vec::new();
    for entry in entries.take(MOST_ENTRIES_SEARCHED) {
        if entry.file_name() == SKILL_FILE {
            folders.extend(entry.path().parent().map(Path::to_owned));
        }
    }
    folders.sort();
    folders
}

/// The files below a folder that git does not ignore or has committed, sorted. What `is_skipped`
/// returns true for is not looked into.
pub fn files_below(folder: &Path, is_skipped: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let real = folder.canonicalize()?;
    let listing = Listing::of(&real, Origin::WorkingTree);
    listing.ensure_complete(&real)?;
    let as_named = |path: &Path| folder.join(path.strip_prefix(&real).unwrap_or(path));
    let is_skipped = |path: &Path| is_not_searched(path) || is_skipped(&as_named(path));
    let entries = walk(&real, &listing, usize::MAX, is_skipped).take(MOST_ENTRIES_SEARCHED);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let mut files: Vec<_> = files.map(|entry| as_named(entry.path())).collect();
    files.sort();
    Ok(files)
}

fn is_not_searched(path: &Path) -> bool {
    path.ends_with("node_modules") || Kind::of_path(path).is_some()
}

/// What `listing` has below `root`, and the empty folders, which git does not list.
fn walk(
    root: &Path,
    listing: &Listing,
    levels: usize,
    mut is_skipped: impl FnMut(&Path) -> bool,
) -> impl Iterator<Item = DirEntry> {
    let is_empty_folder = |entry: &DirEntry| {
        let is_empty = |mut inside: std::fs::ReadDir| inside.next().is_none();
        entry.file_type().is_dir() && entry.path().read_dir().is_ok_and(is_empty)
    };
    let entries = WalkDir::new(root).min_depth(1).max_depth(levels);
    let wanted = entries.into_iter().filter_entry(move |entry| {
        let path = entry.path();
        (listing.has(path) || is_empty_folder(entry))
            && !has_ignored_name(path)
            && !is_skipped(path)
    });
    wanted.flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn what_git_ignores_and_what_gives_answers_away_stays_out() {
        let fixture = Fixture::new(&[
            (".gitignore", "\u{feff}token.json\r\nbuild/\r\n"),
            ("token.json", ""),
            ("build/out.js", ""),
            (".env", ""),
            ("src/app.js", ""),
            ("checks/one/canary.toml", ""),
            ("checks/one/solution/app.js", ""),
        ]);
        let repository = Repository::list(&fixture.root, Origin::WorkingTree).unwrap();
        let files: Vec<_> = repository.files.files().collect();
        assert_eq!(files, [".gitignore", "src/app.js"].map(Path::new));
    }

    #[test]
    fn a_search_finds_what_is_committed_although_a_rule_ignores_it() {
        let fixture = Fixture::new(&[
            (".gitignore", "evals/\n"),
            ("evals/committed.json", ""),
            ("evals/local.json", ""),
            ("evals/skipped/committed.json", ""),
        ]);
        fixture.git(&["init", "--quiet"]);
        fixture.git(&["add", "--force", "*committed.json"]);
        assert_eq!(
            files_below(&fixture.root, |path| path.ends_with("skipped")).unwrap(),
            [".gitignore", "evals/committed.json"].map(|name| fixture.root.join(name))
        );
    }
}

//! A folder held in memory, so that what was checked is what every trial gets.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use walkdir::WalkDir;

use super::MIB;

/// The most bytes that one folder may hold.
pub const MAX_TREE_BYTES: u64 = 256 * MIB;
/// The most files and folders that one folder may hold, at any depth.
pub const MAX_TREE_FILES: usize = 50_000;

/// Names that tools create. They are left out so that digests agree between checkouts.
const IGNORED_NAMES: [&str; 4] = [".git", ".DS_Store", "__pycache__", ".skill-canary"];

/// Returns whether a path's last part is a name that no tree has, such as `.git`.
pub fn has_ignored_name(path: &Path) -> bool {
    IGNORED_NAMES.iter().any(|name| path.ends_with(name))
}

/// A file's content, and the one mode bit that is kept.
#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub bytes: Bytes,
    pub executable: bool,
}

impl File {
    /// Reads one file, with its mode bit.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(Self {
            bytes: super::text::read_bytes(path)?.into(),
            executable: is_executable(&path.metadata()?),
        })
    }
}

/// Whether a file's owner may run it.
pub fn is_executable(metadata: &fs::Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}

/// A folder's files by relative path. Empty folders are not kept.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tree(pub BTreeMap<PathBuf, File>);

/// Why a folder could not be read into memory.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum ReadProblem {
    #[strum(to_string = "this link leads outside, so it is not followed; copy the file in")]
    LinkLeaves,
    #[strum(to_string = "this link loops or leads nowhere")]
    LinkBroken,
    #[strum(to_string = "this is neither a file nor a folder")]
    Special,
    #[strum(to_string = "this folder is over the limit of 256 MiB or 50,000 files")]
    TooLarge,
    #[strum(to_string = "this cannot be read: {0}")]
    Unreadable(io::ErrorKind),
}

/// A path that could not be read, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}: {why}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub why: ReadProblem,
}

impl ReadError {
    /// Creates an error about `path`.
    pub fn new(path: &Path, why: ReadProblem) -> Self {
        Self {
            path: path.to_owned(),
            why,
        }
    }

    /// Creates an error for a failed I/O operation on `path`.
    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        Self::new(path, ReadProblem::Unreadable(error.kind()))
    }

    fn from_walk(error: &walkdir::Error, folder: &Path) -> Self {
        let path = error.path().unwrap_or(folder);
        match error.io_error() {
            Some(cause) if !path.is_symlink() => Self::unreadable(path, cause),
            _ => Self::new(path, ReadProblem::LinkBroken),
        }
    }
}

/// Returns `path` with its links resolved, or an error if that is outside the canonical folder
/// `boundary`.
pub fn resolve_within(path: &Path, boundary: &Path) -> Result<PathBuf, ReadError> {
    let refuse = |why| ReadError::new(path, why);
    let real = resolve(path, boundary).map_err(|_| refuse(ReadProblem::LinkBroken))?;
    if real.starts_with(boundary) {
        Ok(real)
    } else {
        Err(refuse(ReadProblem::LinkLeaves))
    }
}

/// `canonicalize`, which also works for a `boundary` below `/proc/PID/root`, as an overlay is.
///
/// That link reads `/`, and so only the kernel can follow it into the other process's mounts.
fn resolve(path: &Path, boundary: &Path) -> io::Result<PathBuf> {
    #[cfg(target_os = "linux")]
    if boundary.starts_with("/proc") {
        use rustix::fs::{Mode, OFlags};
        use std::os::fd::AsRawFd;
        let opened = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let there = fs::read_link(format!("/proc/self/fd/{}", opened.as_raw_fd()))?;
        // The four parts of `/proc/PID/root` take the place of the leading slash.
        return Ok(boundary
            .iter()
            .take(4)
            .chain(there.iter().skip(1))
            .collect());
    }
    #[cfg(not(target_os = "linux"))]
    let _ = boundary;
    path.canonicalize()
}

/// A folder's files, listed and measured but not read, so that a folder over the limit is refused
/// before it takes any memory.
pub struct FileList {
    folder: PathBuf,
    files: Vec<ListedFile>,
    /// The total size of the files and folders.
    pub bytes: u64,
}

struct ListedFile {
    path: PathBuf,
    executable: bool,
}

impl FileList {
    /// Lists the files below `folder`, leaving out the paths for which `skip` returns true.
    ///
    /// Links are followed, and must stay inside the canonical folder `boundary`.
    pub fn of(
        folder: &Path,
        boundary: &Path,
        skip: impl Fn(&Path) -> bool,
    ) -> Result<Self, ReadError> {
        let mut list = Self {
            folder: folder.to_owned(),
            files: Vec::new(),
            bytes: 0,
        };
        let walk = WalkDir::new(folder).follow_links(true).min_depth(1);
        let wanted = walk
            .into_iter()
            .filter_entry(|entry| !has_ignored_name(entry.path()) && !skip(entry.path()));
        for (count, entry) in wanted.enumerate() {
            let entry = match entry {
                Ok(entry) => entry,
                // `filter_entry` does not see errors, such as a broken link.
                Err(error) if error.path().is_some_and(&skip) => continue,
                Err(error) => return Err(ReadError::from_walk(&error, folder)),
            };
            let path = entry.path();
            if entry.path_is_symlink() {
                resolve_within(path, boundary)?;
            }
            let metadata = path
                .metadata()
                .map_err(|error| ReadError::unreadable(path, &error))?;
            list.bytes += metadata.len();
            if list.bytes > MAX_TREE_BYTES || count >= MAX_TREE_FILES {
                return Err(ReadError::new(folder, ReadProblem::TooLarge));
            }
            if metadata.is_file() {
                list.files.push(ListedFile {
                    path: entry.into_path(),
                    executable: is_executable(&metadata),
                });
            } else if !metadata.is_dir() {
                return Err(ReadError::new(path, ReadProblem::Special));
            }
        }
        Ok(list)
    }

    /// Reads the listed files into memory.
    pub fn read(&self) -> Result<Tree, ReadError> {
        let mut tree = Tree::default();
        for ListedFile { path, executable } in &self.files {
            let bytes = fs::read(path).map_err(|error| ReadError::unreadable(path, &error))?;
            let file = File {
                bytes: bytes.into(),
                executable: *executable,
            };
            let relative = path.strip_prefix(&self.folder).unwrap_or(path);
            tree.0.insert(relative.to_owned(), file);
        }
        Ok(tree)
    }
}

/// Returns whether `path` leads to a file or a folder inside `boundary`, without looping.
fn is_safe_to_read(path: &Path, boundary: &Path) -> bool {
    let Ok(real) = resolve_within(path, boundary) else {
        return false;
    };
    let loops = path
        .parent()
        .is_some_and(|parent| parent.starts_with(&real));
    real.is_file() || (real.is_dir() && !loops)
}

impl Tree {
    /// Reads a folder into memory. The arguments are those of [`FileList::of`].
    pub fn read(
        folder: &Path,
        boundary: &Path,
        skip: impl Fn(&Path) -> bool,
    ) -> Result<Self, ReadError> {
        FileList::of(folder, boundary, skip)?.read()
    }

    /// Reads an agent's work from a canonical folder.
    ///
    /// Pipes, and links that loop or lead outside, are left out, as they are after a trial.
    pub fn read_answer(folder: &Path) -> Result<Self, ReadError> {
        Self::read(folder, folder, |path| !is_safe_to_read(path, folder))
    }

    /// Returns the files of a folder that is compiled into the binary.
    pub fn embedded(folder: &'static include_dir::Dir) -> Self {
        let mut tree = Self::default();
        let mut pending = vec![folder];
        while let Some(next) = pending.pop() {
            pending.extend(next.dirs());
            for file in next.files() {
                let path = file
                    .path()
                    .strip_prefix(folder.path())
                    .unwrap_or(file.path());
                tree.insert(path, file.contents());
            }
        }
        tree
    }

    /// Adds or replaces a file, which is not executable.
    pub fn insert(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Bytes>) {
        self.0.insert(
            path.into(),
            File {
                bytes: bytes.into(),
                executable: false,
            },
        );
    }

    /// Adds or replaces the files of `tree`, below `folder`.
    pub fn insert_tree(&mut self, folder: &Path, tree: Self) {
        for (path, file) in tree.0 {
            self.0.insert(folder.join(path), file);
        }
    }

    /// Returns the file at a relative path.
    pub fn get(&self, path: impl AsRef<Path>) -> Option<&File> {
        self.0.get(path.as_ref())
    }

    /// Returns the files below `folder`, with paths relative to it.
    pub fn subtree(&self, folder: impl AsRef<Path>) -> Self {
        let mut subtree = Self::default();
        for (path, file) in &self.0 {
            if let Ok(relative) = path.strip_prefix(&folder) {
                subtree.0.insert(relative.to_owned(), file.clone());
            }
        }
        subtree
    }

    /// Returns the tree without the named files and folders.
    pub fn without(mut self, paths: &[&str]) -> Self {
        self.0
            .retain(|path, _| !paths.iter().any(|prefix| path.starts_with(prefix)));
        self
    }

    /// Returns a digest of every file's path, executable bit and content.
    pub fn digest(&self) -> String {
        super::digest(self.0.iter().flat_map(|(path, file)| {
            let mode: &[u8] = if file.executable { b"x" } else { b"-" };
            [path.as_os_str().as_encoded_bytes(), mode, &file.bytes]
        }))
    }

    /// Writes the files below `folder`, creating folders as needed.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for (relative, file) in &self.0 {
            let path = folder.join(relative);
            if let Some(parent) = path.parent().filter(|parent| *parent != folder) {
                fs::create_dir_all(parent)?;
            }
            // What is there may be a link, which must not be written through.
            if path.symlink_metadata().is_ok() {
                fs::remove_file(&path)?;
            }
            fs::write(&path, &file.bytes)?;
            if file.executable {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    fn tree(files: &[(&'static str, &'static str)]) -> Tree {
        let mut tree = Tree::default();
        for (path, text) in files {
            tree.insert(path, *text);
        }
        tree
    }

    fn paths(tree: &Tree) -> Vec<&str> {
        tree.0.keys().map(|path| path.to_str().unwrap()).collect()
    }

    #[test]
    fn folders_are_matched_by_whole_names() {
        let tree = tree(&[("a/x", ""), ("ab/y", ""), ("c", "")]);
        assert_eq!(paths(&tree.subtree("a")), ["x"]);
        assert_eq!(paths(&tree.without(&["a", "c"])), ["ab/y"]);
    }

    #[test]
    fn paths_modes_and_contents_survive_the_disk_and_make_the_digest() {
        let mut written = tree(&[("bin/run", "x"), ("note", "y")]);
        written.0.get_mut(Path::new("bin/run")).unwrap().executable = true;
        let fixture = Fixture::new(&[(".git/HEAD", ""), ("__pycache__/a.pyc", "")]);
        written.write(&fixture.root).unwrap();
        let read = Tree::read(&fixture.root, &fixture.root, |_| false).unwrap();
        assert_eq!(
            read.digest(),
            crate::files::digest(["bin/run", "x", "x", "note", "-", "y"])
        );
    }

    #[test]
    fn a_bad_link_is_an_error_except_in_an_agents_answer() {
        for (target, why) in [
            ("../outside", ReadProblem::LinkLeaves),
            ("nowhere", ReadProblem::LinkBroken),
            (".", ReadProblem::LinkBroken),
        ] {
            let fixture = Fixture::new(&[("outside", ""), ("work/file", "")]);
            fixture.link("work/good", "file");
            fixture.link("work/bad", target);
            let folder = fixture.root.join("work");
            let error = Tree::read(&folder, &folder, |_| false).unwrap_err();
            assert_eq!(
                error.to_string(),
                format!("{}/bad: {why}", folder.display())
            );
            assert_eq!(
                paths(&Tree::read_answer(&folder).unwrap()),
                ["file", "good"]
            );
        }
    }
}

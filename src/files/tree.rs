//! A folder held in memory, so that what was checked is what every trial gets.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use walkdir::WalkDir;

use super::MIB;

pub const MAX_TREE_BYTES: u64 = 256 * MIB;
pub const MAX_TREE_FILES: usize = 50_000;

/// Made by tools, not by authors; it would only make digests differ between checkouts.
const IGNORED_NAMES: [&str; 4] = [".git", ".DS_Store", "__pycache__", ".skill-canary"];

#[derive(Debug, Clone)]
pub struct File {
    pub bytes: Bytes,
    pub executable: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Tree(pub BTreeMap<PathBuf, File>);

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

#[derive(Debug)]
pub struct ReadError {
    pub path: PathBuf,
    pub why: ReadProblem,
}

impl std::fmt::Display for ReadError {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}: {}", self.path.display(), self.why)
    }
}

impl std::error::Error for ReadError {}

/// Where `path` really is, if that is inside the canonical folder `boundary`.
pub fn resolve_within(path: &Path, boundary: &Path) -> Result<PathBuf, ReadError> {
    let refuse = |why| ReadError::new(path, why);
    let real = path
        .canonicalize()
        .map_err(|_| refuse(ReadProblem::LinkBroken))?;
    if real.starts_with(boundary) {
        Ok(real)
    } else {
        Err(refuse(ReadProblem::LinkLeaves))
    }
}

/// A folder's files, found and measured but not yet read, so that a refusal costs no memory.
pub struct FileList {
    folder: PathBuf,
    /// Each with whether it is executable.
    files: Vec<(PathBuf, bool)>,
    pub bytes: u64,
}

impl ReadError {
    fn new(path: &Path, why: ReadProblem) -> Self {
        Self {
            path: path.to_owned(),
            why,
        }
    }

    fn unreadable(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::new(path, ReadProblem::Unreadable(error.kind()))
    }
}

impl FileList {
    /// Follows links that stay inside the canonical folder `boundary`.
    pub fn of(
        folder: &Path,
        boundary: &Path,
        skip: impl Fn(&Path) -> bool,
    ) -> Result<Self, ReadError> {
        let mut survey = Self {
            folder: folder.to_owned(),
            files: Vec::new(),
            bytes: 0,
        };
        let walk = WalkDir::new(folder)
            .follow_links(true)
            .min_depth(1)
            .into_iter();
        let wanted = walk.filter_entry(|entry| {
            !IGNORED_NAMES.iter().any(|name| entry.file_name() == *name) && !skip(entry.path())
        });
        for (count, entry) in wanted.enumerate() {
            if entry
                .as_ref()
                .is_err_and(|error| error.path().is_some_and(&skip))
            {
                continue;
            }
            let entry = entry.map_err(|error| {
                let path = error.path().unwrap_or(folder);
                match error.io_error() {
                    Some(cause) if !path.is_symlink() => {
                        ReadError::new(path, ReadProblem::Unreadable(cause.kind()))
                    }
                    _ => ReadError::new(path, ReadProblem::LinkBroken),
                }
            })?;
            let path = entry.path();
            if entry.path_is_symlink() {
                resolve_within(path, boundary)?;
            }
            let metadata = path.metadata().map_err(ReadError::unreadable(path))?;
            survey.bytes += metadata.len();
            if survey.bytes > MAX_TREE_BYTES || count >= MAX_TREE_FILES {
                return Err(ReadError::new(folder, ReadProblem::TooLarge));
            }
            if metadata.is_file() {
                survey.files.push((
                    entry.into_path(),
                    metadata.permissions().mode() & 0o100 != 0,
                ));
            } else if !metadata.is_dir() {
                return Err(ReadError::new(path, ReadProblem::Special));
            }
        }
        Ok(survey)
    }

    pub fn read(&self) -> Result<Tree, ReadError> {
        let files = self.files.iter().map(|(path, executable)| {
            let bytes = fs::read(path).map_err(ReadError::unreadable(path))?.into();
            Ok((
                path.strip_prefix(&self.folder).unwrap_or(path).to_owned(),
                File {
                    bytes,
                    executable: *executable,
                },
            ))
        });
        files.collect::<Result<_, _>>().map(Tree)
    }
}

impl Tree {
    pub fn read(
        folder: &Path,
        boundary: &Path,
        skip: impl Fn(&Path) -> bool,
    ) -> Result<Self, ReadError> {
        FileList::of(folder, boundary, skip)?.read()
    }

    /// Reads an agent's work from a canonical folder. As in a trial, pipes and links that leave it are not there.
    pub fn read_answer(folder: &Path) -> Result<Self, ReadError> {
        let is_inert = |path: &Path| {
            resolve_within(path, folder).is_ok_and(|real| {
                real.is_file()
                    || (real.is_dir()
                        && !path.parent().is_some_and(|parent| parent.starts_with(real)))
            })
        };
        Self::read(folder, folder, |path| !is_inert(path))
    }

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

    pub fn insert(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Bytes>) {
        self.0.insert(
            path.into(),
            File {
                bytes: bytes.into(),
                executable: false,
            },
        );
    }

    pub fn get(&self, path: impl AsRef<Path>) -> Option<&File> {
        self.0.get(path.as_ref())
    }

    /// The files below `folder`, with paths relative to it.
    pub fn subtree(&self, folder: impl AsRef<Path>) -> Self {
        let inside = self.0.iter().filter_map(|(path, file)| {
            Some((path.strip_prefix(&folder).ok()?.to_owned(), file.clone()))
        });
        Self(inside.collect())
    }

    pub fn without(mut self, paths: &[&str]) -> Self {
        self.0
            .retain(|path, _| !paths.iter().any(|prefix| path.starts_with(prefix)));
        self
    }

    pub fn overlaid(&self, top: &Self) -> Self {
        Self(
            self.0
                .iter()
                .chain(&top.0)
                .map(|(path, file)| (path.clone(), file.clone()))
                .collect(),
        )
    }

    pub fn digest(&self) -> String {
        super::digest(self.0.iter().flat_map(|(path, file)| {
            let mode: &[u8] = if file.executable { b"x" } else { b"-" };
            [path.as_os_str().as_encoded_bytes(), mode, &file.bytes]
        }))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for (relative, file) in &self.0 {
            let path = folder.join(relative);
            if let Some(parent) = path.parent().filter(|parent| *parent != folder) {
                fs::create_dir_all(parent)?;
            }
            fs::write(&path, &file.bytes)?;
            if file.executable {
                fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}

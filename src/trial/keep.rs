//! A trial's content, for `--keep` and `--keep-failed`. The key is blotted out of all of it.
//!
//! Nothing here can change a verdict: what cannot be kept is left out, with a warning.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use bytes::Bytes;
use itertools::Itertools;
use secrecy::SecretString;
use tokio::sync::oneshot;

use crate::case::workspace::Workspace;
use crate::files::tree::{File, Tree, is_executable};
use crate::files::{MIB, redact};
use crate::setup::Staged;
use crate::transcript::Transcript;
use crate::transcript::kept::{
    self, ChangedFile, FileChange, LAST_WORDS, TRANSCRIPT, VERIFIER_OUTPUT,
};

/// The most of a workspace that is kept.
const MAX_WORKSPACE_BYTES: u64 = 256 * MIB;
const MAX_WORKSPACE_FILES: usize = 50_000;

/// A launch's folder for `--keep`. A thread of its own writes to it while the trial runs.
pub struct KeptFolder(mpsc::Sender<WriterTask>);

enum WriterTask {
    Append {
        file: String,
        bytes: Bytes,
    },
    /// Write these files, put the verdict into the folder's name, and say when that is done.
    Finish {
        files: Tree,
        verdict: String,
        done: oneshot::Sender<()>,
    },
}

impl KeptFolder {
    /// Makes a new folder in `parent`, whose name starts with `name`.
    pub fn create(parent: &Path, name: &str, secrets: &[SecretString]) -> io::Result<Self> {
        let name = kept::folder_name(name);
        let folder = tempfile::Builder::new()
            .prefix(&format!("{name}-"))
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)?
            .keep();
        // It has the prompts and maybe the solution, so it must not be committed or become part of
        // a skill.
        fs::write(folder.join(".gitignore"), "*\n")?;
        let (sender, tasks) = mpsc::channel();
        let writer = Writer {
            folder,
            name,
            secrets: secrets.to_vec(),
        };
        std::thread::Builder::new().spawn(move || writer.serve(tasks))?;
        Ok(Self(sender))
    }

    pub fn append(&self, file: String, bytes: Bytes) {
        let _ = self.0.send(WriterTask::Append { file, bytes });
    }

    pub async fn finish(&self, files: Tree, verdict: String) {
        let (done, is_done) = oneshot::channel();
        let _ = self.0.send(WriterTask::Finish {
            files,
            verdict,
            done,
        });
        let _ = is_done.await;
    }
}

struct Writer {
    folder: PathBuf,
    /// The folder's name, without its random ending.
    name: String,
    secrets: Vec<SecretString>,
}

impl Writer {
    fn serve(&self, tasks: mpsc::Receiver<WriterTask>) {
        for task in tasks {
            match task {
                WriterTask::Append { file, bytes } => warn_of(self.append(&file, &bytes)),
                WriterTask::Finish {
                    files,
                    verdict,
                    done,
                } => {
                    warn_of(files.write(&self.folder));
                    warn_of(self.name_by(&verdict));
                    let _ = done.send(());
                    return;
                }
            }
        }
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.folder.join(name))?;
        file.write_all(&redact(bytes, &self.secrets))
    }

    fn name_by(&self, verdict: &str) -> io::Result<()> {
        let present = crate::files::name_of(&self.folder);
        let random_ending = &present[self.name.len()..];
        let named = self
            .folder
            .with_file_name(format!("{}-{verdict}{random_ending}", self.name));
        fs::rename(&self.folder, named)
    }
}

fn warn_of(result: io::Result<()>) {
    if let Err(error) = result {
        tracing::warn!("some of a trial was not kept: {error}");
    }
}

/// What a workspace had when the agent was done with it.
#[derive(Debug, Clone, Default)]
pub struct FinishedWorkspace {
    pub files: Tree,
    /// The files that the agent started with, and that are gone.
    pub removed: Vec<PathBuf>,
}

impl FinishedWorkspace {
    /// The text of `changes.json`. `files` must have only those that differ from `given`.
    pub fn changes(&self, given: &Workspace) -> String {
        let written = self.files.0.keys().map(|path| {
            if given.has_some_file(path) {
                (path, FileChange::Edited)
            } else {
                (path, FileChange::Added)
            }
        });
        let removed = self.removed.iter().map(|path| (path, FileChange::Removed));
        let changes = written.chain(removed).map(|(path, change)| ChangedFile {
            path: path.display().to_string(),
            change,
        });
        serde_json::json!(changes.collect::<Vec<_>>()).to_string()
    }
}

/// The files of `given` that a finished workspace lacks.
pub fn removed_files(staged: &Staged, given: &Workspace) -> Vec<PathBuf> {
    if staged.is_untouched(&staged.workspace) {
        return Vec::new();
    }
    let listed = given.listed().into_iter().flat_map(|listed| listed.files());
    let paths = listed.chain(given.files.0.keys().map(PathBuf::as_path));
    // A look through an overlay is slow, so a folder that is there and untouched answers for all
    // of its files.
    let mut is_intact = HashMap::new();
    let is_gone = |path: &&Path| {
        let folder = path.parent().unwrap_or(path);
        let is_in_intact_folder = *is_intact.entry(folder.to_owned()).or_insert_with(|| {
            let folder = staged.workspace.join(folder);
            staged.is_untouched(&folder) && folder.exists()
        });
        !is_in_intact_folder && staged.workspace.join(path).symlink_metadata().is_err()
    };
    paths.filter(is_gone).unique().map(Into::into).collect()
}

/// Reads the regular files of a finished workspace, without those that we put there for the host.
/// With `given`, those that it has with the same bytes are left out too.
pub fn read_workspace(staged: &Staged, given: Option<&Workspace>) -> Tree {
    let mut tree = Tree::default();
    let mut bytes_left = MAX_WORKSPACE_BYTES;
    let mut left_out = 0;
    let entries = walkdir::WalkDir::new(&staged.workspace)
        .follow_root_links(false)
        .into_iter();
    let is_left_out =
        |path: &Path| staged.is_ours(path) || (given.is_some() && staged.is_untouched(path));
    let entries = entries
        .filter_entry(|entry| !is_left_out(entry.path()))
        .flatten();
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let (Ok(path), Ok(metadata)) = (
            entry.path().strip_prefix(&staged.workspace),
            entry.path().symlink_metadata(),
        ) else {
            continue;
        };
        if metadata.len() > bytes_left || tree.0.len() >= MAX_WORKSPACE_FILES {
            left_out += 1;
            continue;
        }
        let Ok(bytes) = fs::read(entry.path()) else {
            continue;
        };
        if !given.is_some_and(|given| given.has_file(path, &bytes)) {
            bytes_left -= metadata.len();
            let executable = is_executable(&metadata);
            tree.0.insert(
                path.to_owned(),
                File {
                    bytes: bytes.into(),
                    executable,
                },
            );
        }
    }
    if left_out > 0 {
        tracing::warn!("{left_out} files were not kept: the limit is 256 MiB, or 50,000 files");
    }
    tree
}

/// The files that tell what happened in a trial, with `workspace` below `workspace_folder`.
pub fn content(
    transcript: &Transcript,
    last_words: &str,
    workspace: &Tree,
    workspace_folder: &str,
    secrets: &[SecretString],
) -> Tree {
    let mut files = Tree::default();
    files.insert(TRANSCRIPT, transcript.to_json_lines());
    if !last_words.is_empty() {
        files.insert(LAST_WORDS, last_words.to_owned());
    }
    if let Some(output) = transcript.verifier_output() {
        files.insert(VERIFIER_OUTPUT, output.to_owned());
    }
    for (path, file) in &workspace.0 {
        files
            .0
            .insert(Path::new(workspace_folder).join(path), file.clone());
    }
    for file in files.0.values_mut() {
        if let std::borrow::Cow::Owned(redacted) = redact(&file.bytes, secrets) {
            file.bytes = redacted.into();
        }
    }
    files
}

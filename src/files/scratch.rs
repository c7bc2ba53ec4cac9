//! Temporary folders that go away even after a crash or an agent's `chmod`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "skill-canary-";
/// Locked for as long as the folder's owner lives.
const OWNER: &str = "owner.lock";

#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _owner: Option<File>,
}

impl Scratch {
    /// The one folder of this process. Clears away those of processes that were killed.
    pub fn for_process() -> io::Result<Self> {
        let temp = std::env::temp_dir().canonicalize()?;
        sweep(&temp);
        let mut scratch = Self::create(&temp, PREFIX)?;
        // Locked before it gets its name, or another process could sweep it in between.
        let owner = tempfile::NamedTempFile::new_in(&scratch.path)?;
        owner.as_file().lock()?;
        scratch._owner = Some(owner.persist(scratch.path.join(OWNER))?);
        Ok(scratch)
    }

    pub fn child(&self) -> io::Result<Self> {
        Self::create(&self.path, "t")
    }

    fn create(parent: &Path, prefix: &str) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(private)
            .tempdir_in(parent)?;
        Ok(Self {
            path: folder.keep(),
            _owner: None,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// True where a write may just have failed for want of room.
    pub fn is_full(&self) -> bool {
        rustix::fs::statvfs(&self.path).is_ok_and(|disk| {
            let lacks_bytes =
                disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < super::MIB;
            lacks_bytes || (disk.f_files > 0 && disk.f_favail == 0)
        })
    }

    /// Makes a folder inside this one.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        fs::create_dir_all(&path)?;
        Ok(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn sweep(temp: &Path) {
    let me = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(temp).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry
                .metadata()
                .is_ok_and(|found| found.is_dir() && found.uid() == me);
        if ours && File::open(entry.path().join(OWNER)).is_ok_and(|owner| owner.try_lock().is_ok())
        {
            remove(&entry.path());
        }
    }
}

/// Removes a folder, also where its own folders were made read-only.
pub fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() || !folder.exists() {
        return;
    }
    let mut pending = vec![folder.to_owned()];
    while let Some(next) = pending.pop() {
        let _ = fs::set_permissions(&next, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&next).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(folders.map(|entry| entry.path()));
    }
    if let Err(error) = fs::remove_dir_all(folder) {
        tracing::warn!("a temporary folder could not be removed: {error}");
    }
}

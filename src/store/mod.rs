//! Receipts in SQLite. Each is committed as its trial ends, and several runs may write at once.
//!
//! Opening a store runs its `migrations`. A command takes a `lock` on its run, and `write` adds
//! each receipt to its case and updates that case's totals. So `runs` can answer most questions
//! about history from the totals and one example receipt for each, and only `receipts` and `transfer`
//! read every receipt back. `parts` stores once what all receipts of a run would repeat, and
//! `listings` reads what hosts last showed.
//!
//! Two things lie beside the database, where no export reaches them: the content of failed trials
//! (`kept`), and the IDs of unfinished bisections (`searches`).

pub mod kept;
mod listings;
mod lock;
mod migrations;
mod parts;
mod receipts;
mod runs;
mod searches;
mod transfer;
mod write;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use crate::blocking;
use crate::verdict::variant::CaseOnHostKey;
pub use listings::DroppedDescriptions;
pub use lock::RunLock;
pub use receipts::{RunProgress, Tries};
pub use runs::Run;
pub use transfer::ImportCounts;

const FILE_NAME: &str = "receipts.db";
/// SQLite keeps the newest commits here, until it moves them into the database.
const LOG_FILE_NAME: &str = "receipts.db-wal";
const WAIT_FOR_WRITER: Duration = Duration::from_secs(120);

/// An open store. Every method may block, so async code goes through a [`SharedStore`].
pub struct Store {
    connection: Connection,
    folder: PathBuf,
    /// The copy that is read, where the store's own folder is read-only.
    _copy: Option<TempDir>,
}

/// A store for async code. The work is done on a thread that may block.
#[derive(Clone)]
pub struct SharedStore(Arc<Mutex<Store>>);

impl SharedStore {
    pub fn new(store: Store) -> Self {
        Self(Arc::new(Mutex::new(store)))
    }

    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> T + Send + 'static,
    ) -> T {
        let store = self.clone();
        blocking::run(move || store.call_blocking(work)).await
    }

    /// For code that runs when no trial does.
    pub fn call_blocking<T>(&self, work: impl FnOnce(&Store) -> T) -> T {
        work(&self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Store {
    /// Opens a store for writing. It is made, or brought up to the newest format, where needed.
    pub fn create(folder: &Path) -> Result<Self> {
        let connection = prepare(folder)
            .with_context(|| format!("cannot write to the store in {}", folder.display()))?;
        Ok(Self {
            connection,
            folder: folder.to_owned(),
            _copy: None,
        })
    }

    /// Opens a store for reading. `None` where nothing has been stored.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(FILE_NAME).exists() {
            return Ok(None);
        }
        let store = Self::open_existing(folder)
            .with_context(|| format!("cannot open the store in {}", folder.display()))?;
        Ok(Some(store))
    }

    fn open_existing(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        // Even to read, SQLite writes beside the database.
        if !is_writable(folder) || !is_writable(&path) {
            let copy = copy_of(folder)?;
            return Ok(Self {
                connection: prepare(copy.path())?,
                folder: folder.to_owned(),
                _copy: Some(copy),
            });
        }
        // Only an older format needs `prepare`, which takes the folder's lock.
        let mut connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if format_of(&connection)? < migrations::FORMAT {
            connection = prepare(folder)?;
        }
        Ok(Self {
            connection,
            folder: folder.to_owned(),
            _copy: None,
        })
    }
}

/// Makes the folder and the database if they are not there, and migrates the database.
fn prepare(folder: &Path) -> Result<Connection> {
    fs::create_dir_all(folder)?;
    // Without the lock, two first runs would both migrate.
    let folder_lock = File::open(folder)?;
    folder_lock.lock()?;
    // In a folder that has other things in it, this would hide them from git too.
    if fs::read_dir(folder)?.next().is_none() {
        hide_from_git(folder)?;
    }
    let mut connection = connect(&folder.join(FILE_NAME), OpenFlags::default())?;
    connection.pragma_update(None, "journal_mode", "wal")?;
    connection.pragma_update(None, "synchronous", "normal")?;
    migrations::all().to_latest(&mut connection)?;
    Ok(connection)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(WAIT_FOR_WRITER)?;
    ensure!(
        format_of(&connection)? <= migrations::FORMAT,
        "a newer skill-canary wrote it; upgrade, or name another --store"
    );
    Ok(connection)
}

fn format_of(connection: &Connection) -> Result<u32> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Copies the database into a temporary folder, without its permissions.
fn copy_of(folder: &Path) -> Result<TempDir> {
    let copy = tempfile::tempdir()?;
    for name in [FILE_NAME, LOG_FILE_NAME] {
        let source = folder.join(name);
        if source.exists() {
            std::io::copy(
                &mut File::open(source)?,
                &mut File::create(copy.path().join(name))?,
            )?;
        }
    }
    Ok(copy)
}

/// Writes a `.gitignore` for everything in the folder, unless it has one.
fn hide_from_git(folder: &Path) -> std::io::Result<()> {
    match File::create_new(folder.join(".gitignore")) {
        Ok(mut file) => file.write_all(b"*\n"),
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// The value of `cells.subject`.
fn subject_text(case: Option<&str>, host: &str) -> String {
    serde_json::json!([case, host]).to_string()
}

/// The value of `cells.key`. A change to [`CaseOnHostKey`]'s JSON needs a migration.
fn key_text(key: &CaseOnHostKey) -> String {
    serde_json::to_string(key).expect("a key has only strings and flags")
}

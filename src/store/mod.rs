//! Receipts in SQLite. Each is committed as its trial ends, and several runs may write at once.

mod read;
pub mod transfer;
mod write;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};

use crate::verdict::codes::Mode;
use crate::verdict::compare::Summary;

pub const DEFAULT_FOLDER: &str = ".skill-canary";
const FILE_NAME: &str = "receipts.db";
/// Only ever added to.
const MIGRATIONS: &[M] = &[M::up(include_str!("schema-1.sql"))];
const WAIT_FOR_WRITER: Duration = Duration::from_secs(120);

pub struct Store(Connection);

#[derive(Debug, Clone)]
pub struct Run {
    number: i64,
    pub id: String,
    pub started: Timestamp,
    pub mode: Mode,
}

/// A run and its cells, as history keeps them.
#[derive(Debug, Clone)]
pub struct Past {
    pub run: Run,
    pub cells: Vec<Summary>,
}

impl Store {
    pub fn create(folder: &Path) -> Result<Self> {
        Self::try_create(folder)
            .with_context(|| format!("cannot write to the store in {}", folder.display()))
    }

    fn try_create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        // Two first runs would both migrate.
        let turn = File::open(folder)?;
        turn.lock()?;
        let is_empty = fs::read_dir(folder)?.next().is_none();
        // In a folder that has other things in it, this would hide them from git too.
        if is_empty && let Ok(mut file) = File::create_new(folder.join(".gitignore")) {
            file.write_all(b"*\n")?;
        }
        let mut connection = Self::connect(&folder.join(FILE_NAME), OpenFlags::default())?;
        connection.pragma_update(None, "journal_mode", "wal")?;
        connection.pragma_update(None, "synchronous", "normal")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
        Ok(Self(connection))
    }

    /// None where nothing has been stored.
    pub fn open(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE_NAME);
        if !path.exists() {
            return Ok(None);
        }
        let connection = Self::connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .with_context(|| format!("cannot open the store in {}", folder.display()))?;
        match version(&connection)? == MIGRATIONS.len() {
            true => Ok(Some(Self(connection))),
            false => Self::create(folder).map(Some),
        }
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(WAIT_FOR_WRITER)?;
        ensure!(
            version(&connection)? <= MIGRATIONS.len(),
            "a newer skill-canary wrote it; upgrade, or name another --store"
        );
        Ok(connection)
    }
}

fn version(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn subject(case: Option<&str>, host: &str) -> String {
    serde_json::json!([case, host]).to_string()
}

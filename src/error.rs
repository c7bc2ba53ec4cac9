//! Whose fault an error is. That decides the exit code, and what the user is told to do.

use std::io;

/// Marks an error as a fault of this machine or of a service, such as a registry that is down.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EnvironmentError(pub String);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorKind {
    /// The command line, the config or an input is wrong. The message says how.
    Usage,
    DiskFull,
    /// The machine or a service failed, and the same command may work later.
    Environment,
    /// A fault in skill-canary itself.
    Internal,
}

/// Classifies an error by the first of its causes that is not just a message.
///
/// A bare message is wrong usage, because that is what `bail!` and `ensure!` are used for here.
pub fn kind_of(error: &anyhow::Error) -> ErrorKind {
    for cause in error.chain() {
        if let Some(cause) = cause.downcast_ref::<io::Error>() {
            return kind_of_io(cause.kind());
        }
        if let Some(cause) = cause.downcast_ref::<rusqlite::Error>() {
            return kind_of_sqlite(cause);
        }
        if let Some(cause) = cause.downcast_ref::<serde_json::Error>() {
            // Users' JSON is parsed by `files::text`, which gives a message with a line.
            return cause
                .io_error_kind()
                .map_or(ErrorKind::Internal, kind_of_io);
        }
        if cause.is::<EnvironmentError>() {
            return ErrorKind::Environment;
        }
        if cause.is::<askama::Error>() || cause.is::<quick_junit::SerializeError>() {
            return ErrorKind::Internal;
        }
    }
    ErrorKind::Usage
}

fn kind_of_io(kind: io::ErrorKind) -> ErrorKind {
    use io::ErrorKind as Io;
    match kind {
        Io::StorageFull | Io::QuotaExceeded => ErrorKind::DiskFull,
        // The user named a path that cannot be used.
        Io::NotFound
        | Io::PermissionDenied
        | Io::AlreadyExists
        | Io::NotADirectory
        | Io::IsADirectory
        | Io::ReadOnlyFilesystem
        | Io::InvalidFilename
        | Io::InvalidInput
        | Io::InvalidData => ErrorKind::Usage,
        _ => ErrorKind::Environment,
    }
}

fn kind_of_sqlite(error: &rusqlite::Error) -> ErrorKind {
    use rusqlite::ErrorCode as Sqlite;
    match error.sqlite_error_code() {
        Some(Sqlite::DiskFull) => ErrorKind::DiskFull,
        // The user named a store that cannot be used.
        Some(
            Sqlite::ReadOnly | Sqlite::CannotOpen | Sqlite::PermissionDenied | Sqlite::NotADatabase,
        ) => ErrorKind::Usage,
        Some(
            Sqlite::DatabaseBusy
            | Sqlite::DatabaseLocked
            | Sqlite::DatabaseCorrupt
            | Sqlite::SystemIoFailure
            | Sqlite::OutOfMemory,
        ) => ErrorKind::Environment,
        _ => ErrorKind::Internal,
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{Error, anyhow};

    use super::*;

    #[test]
    fn an_error_is_classified_by_its_cause_and_not_by_its_context() {
        let io = |kind| Error::from(io::Error::from(kind)).context("cannot write");
        let sqlite = |code| {
            let error = rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(code), None);
            Error::from(error).context("cannot store a receipt")
        };
        for (error, kind) in [
            (anyhow!("no host `x`"), ErrorKind::Usage),
            (io(io::ErrorKind::NotFound), ErrorKind::Usage),
            (io(io::ErrorKind::StorageFull), ErrorKind::DiskFull),
            (io(io::ErrorKind::OutOfMemory), ErrorKind::Environment),
            (sqlite(rusqlite::ffi::SQLITE_FULL), ErrorKind::DiskFull),
            (sqlite(rusqlite::ffi::SQLITE_BUSY), ErrorKind::Environment),
            (
                sqlite(rusqlite::ffi::SQLITE_CONSTRAINT),
                ErrorKind::Internal,
            ),
            (
                EnvironmentError("npm".into()).into(),
                ErrorKind::Environment,
            ),
        ] {
            assert_eq!(kind_of(&error), kind, "{error:#}");
        }
    }
}

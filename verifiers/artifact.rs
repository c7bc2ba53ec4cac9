//! Reads the agent's files, which may be anything at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};

use serde::de::DeserializeOwned;

use super::error::{VerifyError, VerifyResult, fail};

const MAX_BYTES: u64 = 1024 * 1024;

/// The text of the file `name` in the current folder, without any byte order mark.
pub fn read_text(name: &str) -> VerifyResult<String> {
    let unreadable = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => VerifyError::WrongAnswer(format!("{name} is missing")),
        ErrorKind::PermissionDenied => VerifyError::WrongAnswer(format!("{name} is not readable")),
        _ => VerifyError::CannotJudge(format!("cannot read {name}: {error}")),
    };

    // Before opening it: a link could lead out of the workspace, and a pipe would block for ever.
    let kind = fs::symlink_metadata(name).map_err(unreadable)?.file_type();
    if kind.is_symlink() {
        fail!("{name} is a symbolic link, not a regular file");
    } else if kind.is_dir() {
        fail!("{name} is a folder, not a regular file");
    } else if !kind.is_file() {
        fail!("{name} is a pipe, socket or device, not a regular file");
    }

    let mut bytes = Vec::new();
    File::open(name)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        fail!("{name} is larger than 1 MiB");
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The JSON file `name` in the current folder.
pub fn read_json<T: DeserializeOwned>(name: &str) -> VerifyResult<T> {
    match serde_json::from_str(&read_text(name)?) {
        Ok(value) => Ok(value),
        Err(error) if error.is_data() => fail!("{name} has the wrong shape: {error}"),
        Err(error) => fail!("{name} is not JSON: {error}"),
    }
}

//! Parses a task's inputs, as they were compiled in.

use serde::de::DeserializeOwned;

use super::error::{VerifyError, VerifyResult};

/// A fault in such a file is ours, so it never fails the answer.
pub fn parse<T: DeserializeOwned>(text: &str) -> VerifyResult<T> {
    serde_json::from_str(text)
        .map_err(|error| VerifyError::CannotJudge(format!("a built-in input is broken: {error}")))
}

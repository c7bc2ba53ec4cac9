//! The names in a folder that keeps a trial's content.

use std::path::PathBuf;

pub const TRANSCRIPT: &str = "transcript.jsonl";
pub const LAST_WORDS: &str = "last-words.txt";
pub const VERIFIER_OUTPUT: &str = "verifier.txt";
const MAX_NAME_CHARS: usize = 160;

/// What `--keep-failed` kept of one trial.
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
pub struct KeptContent {
    pub folder: PathBuf,
    pub last_words: Option<String>,
    pub verifier_output: Option<String>,
}

/// `name` as one part of a path. A case's ID can hold any character.
pub fn folder_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
    name.chars()
        .map(|c| if is_plain(c) { c } else { '-' })
        .take(MAX_NAME_CHARS)
        .collect()
}

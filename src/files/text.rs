//! Text files, with errors that point at a line.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::MIB;

pub const MAX_TEXT_BYTES: u64 = 64 * MIB;

/// A decoded file, and the name to blame in errors.
#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    pub text: String,
}

/// What is wrong with a document, and where.
#[derive(Debug)]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

/// Honours a byte order mark, and turns CRLF into LF.
pub fn decode(bytes: &[u8]) -> Result<String, ParseError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(ParseError {
            line: line_near(&text, "\u{fffd}"),
            message: "this is not UTF-8 text; save the file as UTF-8".into(),
        });
    }
    Ok(text.replace("\r\n", "\n"))
}

/// Reads a regular file of bounded size; a pipe or a device would block or never end.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let metadata = path.metadata().with_context(unreadable)?;
    ensure!(metadata.is_file(), "{} is not a file", path.display());
    ensure!(
        metadata.len() <= MAX_TEXT_BYTES,
        "{} is over the limit of {} MiB",
        path.display(),
        MAX_TEXT_BYTES / MIB
    );
    std::fs::read(path).with_context(unreadable)
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// The first line that has `word` as a key or as a quoted value, else the first that has it at all.
pub fn line_near(text: &str, word: &str) -> usize {
    let forms = [
        format!("\"{word}\""),
        format!("'{word}'"),
        format!("{word} ="),
        format!("{word}="),
        word.to_owned(),
    ];
    line_at(
        text,
        forms.iter().find_map(|form| text.find(form)).unwrap_or(0),
    )
}

pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ParseError> {
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        let message = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(what, _)| what);
        ParseError {
            line: error.line().max(1),
            message: message.to_owned(),
        }
    })
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(path.display(), &read_bytes(path)?)
    }

    pub fn new(name: impl Display, bytes: &[u8]) -> Result<Self> {
        let text =
            decode(bytes).map_err(|error| anyhow!("{name}:{}: {}", error.line, error.message))?;
        Ok(Self {
            name: name.to_string(),
            text,
        })
    }

    pub fn error(&self, line: usize, message: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {message}", self.name)
    }

    pub fn error_near(&self, word: &str, message: impl Display) -> anyhow::Error {
        self.error(line_near(&self.text, word), message)
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            self.error(line_at(&self.text, offset), error.message().trim_end())
        })
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse_json(&self.text).map_err(|error| self.error(error.line, error.message))
    }
}

/// "; did you mean `x`?", for the nearest of the known names.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&name, other);
    known
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .map(|nearest| format!("; did you mean `{nearest}`?"))
        .unwrap_or_default()
}

/// The items with commas between them.
pub fn comma_separated<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// "1 skill", "2 skills".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

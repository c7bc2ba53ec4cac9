//! The YAML at the top of a `SKILL.md`, read as leniently as hosts read it.

use serde_json::{Map, Value};

use crate::files::text::ParseError;

const MAX_FRONT_MATTER_BYTES: usize = 64 * 1024;

#[derive(Debug, Default)]
pub struct FrontMatter {
    values: Map<String, Value>,
    pub entries: Vec<Entry>,
}

/// One top-level key, as it was typed.
#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    source: String,
    /// Not YAML, so it was taken as the text after its key.
    pub taken_as_text: bool,
}

/// The YAML, and the body after it.
pub fn split(text: &str) -> Result<(&str, &str), ParseError> {
    let flaw = |message: &str| ParseError {
        line: 1,
        message: message.to_owned(),
    };
    let mut lines = text.split_inclusive('\n');
    let start = match lines.next() {
        Some(first) if first.trim_end() == "---" => first.len(),
        _ if text.trim_start().starts_with("---\n") => {
            return Err(flaw(
                "blank space comes before the opening `---`, which must start line 1; remove it",
            ));
        }
        _ => {
            return Err(flaw(
                "there is no front matter: start with `---`, `name:`, `description:` and `---`",
            ));
        }
    };
    let mut end = start;
    for line in lines {
        if line.trim_end() == "---" {
            return Ok((&text[start..end], &text[end + line.len()..]));
        }
        end += line.len();
    }
    Err(flaw("the front matter has no closing `---`"))
}

impl FrontMatter {
    pub fn parse(yaml: &str) -> Result<Self, ParseError> {
        if yaml.len() > MAX_FRONT_MATTER_BYTES {
            return Err(ParseError {
                line: 1,
                message: "the front matter is over the limit of 64 KiB".into(),
            });
        }
        let mut entries = entries(yaml);
        let values = mapping(yaml).or_else(|flaw| {
            for entry in &mut entries {
                entry.taken_as_text = entry.is_free_text() && mapping(&entry.source).is_err();
            }
            match entries.iter().any(|entry| entry.taken_as_text) {
                true => mapping(&entries.iter().map(Entry::as_yaml).collect::<String>()),
                false => Err(flaw),
            }
        })?;
        Ok(Self { values, entries })
    }

    pub fn value(&self, key: &str) -> Option<&Value> {
        self.values.get(key).filter(|value| !value.is_null())
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn line(&self, key: &str) -> usize {
        self.entry(key).map_or(1, |entry| entry.line)
    }

    /// A scalar as text: `name: 007` is the name "007", not a number.
    pub fn text(&self, key: &str) -> Option<String> {
        match self.value(key)? {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => self.entry(key).map(Entry::typed),
            _ => None,
        }
    }
}

impl Entry {
    /// What follows the key, with its lines joined.
    pub fn typed(&self) -> String {
        let value = self.source.split_once(':').map_or("", |(_, value)| value);
        let lines = value
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(str::trim);
        lines
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn is_block(&self) -> bool {
        self.typed().starts_with(['>', '|'])
    }

    /// Neither quoted nor a block, and begun on the key's own line.
    pub fn is_free_text(&self) -> bool {
        let first_line = self
            .source
            .lines()
            .next()
            .and_then(|line| line.split_once(':'));
        first_line.is_some_and(|(_, value)| {
            !value.trim().is_empty() && !value.trim().starts_with(['"', '\'', '>', '|', '&'])
        })
    }

    /// The line that says the same in YAML.
    pub fn quoted(&self) -> String {
        format!("{}: {}", self.key, Value::from(self.typed()))
    }

    /// Keeps the number of lines, so that later errors point at the right one.
    fn as_yaml(&self) -> String {
        match self.taken_as_text {
            true => self.quoted() + &"\n".repeat(self.source.lines().count()),
            false => self.source.clone(),
        }
    }
}

fn entries(yaml: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for (index, line) in yaml.split_inclusive('\n').enumerate() {
        let key = line.split_once(':').map(|(key, _)| key.trim_end());
        let key = key.filter(|key| {
            key.starts_with(char::is_alphanumeric)
                && key
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_.".contains(c))
        });
        match (key, entries.last_mut()) {
            (None, Some(last)) => last.source.push_str(line),
            _ => entries.push(Entry {
                key: key.unwrap_or_default().to_owned(),
                line: index + 2,
                source: line.to_owned(),
                taken_as_text: false,
            }),
        }
    }
    entries
}

fn mapping(yaml: &str) -> Result<Map<String, Value>, ParseError> {
    let values: Option<Map<String, Value>> = serde_saphyr::from_str(yaml).map_err(|error| {
        let message = error.without_snippet().to_string();
        let what = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(what, _)| what);
        ParseError {
            line: 1 + error
                .location()
                .map_or(0, |location| location.line() as usize),
            message: format!("the front matter is not valid YAML: {what}"),
        }
    })?;
    Ok(values.unwrap_or_default())
}

//! The YAML at the top of a `SKILL.md`, read as leniently as hosts read it.

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::files::text::{ParseError, parse_yaml};

const MAX_FRONT_MATTER_BYTES: usize = 64 * 1024;

/// The parsed values, and the text that each top-level key was written as.
#[derive(Debug, Default)]
pub struct FrontMatter {
    pub values: Map<String, Value>,
    pub entries: Vec<FrontMatterEntry>,
}

/// One top-level key and the lines that belong to it.
#[derive(Debug)]
pub struct FrontMatterEntry {
    pub key: String,
    /// The key's line in the `SKILL.md`.
    pub line: usize,
    /// Its lines, as they are written.
    pub source: String,
    /// The entry is not valid YAML, so all that follows its key was taken as a string.
    pub taken_as_text: bool,
}

/// Splits a `SKILL.md` into the YAML between its `---` lines and the body after them.
pub fn split(text: &str) -> Result<(&str, &str), ParseError> {
    let mut lines = text.split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    if first.trim_end() != "---" {
        let message = if text.trim_start().starts_with("---\n") {
            "blank space comes before the opening `---`, which must start line 1; remove it"
        } else {
            "there is no front matter: start with `---`, `name:`, `description:` and `---`"
        };
        return Err(ParseError::new(1, message));
    }
    let start = first.len();
    let mut end = start;
    for line in lines {
        if line.trim_end() == "---" {
            return Ok((&text[start..end], &text[end + line.len()..]));
        }
        end += line.len();
    }
    Err(ParseError::new(1, "the front matter has no closing `---`"))
}

/// Returns a `SKILL.md` with these values for those of these keys that it has, and all else as it
/// is.
pub fn with_values(text: &str, values: &[(&str, Value)]) -> String {
    let Ok((yaml, body)) = split(text) else {
        return text.to_owned();
    };
    let entries = split_entries(yaml).into_iter();
    let sources = entries.map(
        |entry| match values.iter().find(|(key, _)| *key == entry.key) {
            // JSON is YAML too.
            Some((key, value)) => format!("{key}: {value}\n"),
            None => entry.source,
        },
    );
    format!("---\n{}---\n{body}", sources.collect::<String>())
}

/// Returns what follows `description:` in a file whose front matter cannot be read. Of several in
/// one front matter, a host that takes any takes the last.
pub fn meant_description(text: &str) -> String {
    let is_key = |line: &&str| line.starts_with("description:");
    let lines = text.split_inclusive('\n').skip_while(|line| !is_key(line));
    let lines = lines.collect_vec();
    let end = lines.iter().position(|line| line.trim_end() == "---");
    let last = end.and_then(|end| lines[..end].iter().rposition(is_key));
    let onwards = lines[last.unwrap_or_default()..].iter().copied();
    let own = onwards.take_while(|line| !matches!(line.trim(), "" | "---"));
    let entries = split_entries(&own.collect::<String>());
    entries
        .first()
        .map(FrontMatterEntry::raw_value)
        .unwrap_or_default()
}

/// Reads a value as true or false, as leniently as Claude Code does: `yes`, `"on"` and `1` are
/// true.
pub fn as_boolean(value: &Value) -> Option<bool> {
    let word = value.as_str().map_or(value.to_string(), str::to_lowercase);
    match word.trim() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

impl FrontMatter {
    /// Parses front matter. If it is not valid YAML, unquoted values that are at fault are quoted
    /// and it is parsed again, since most hosts accept `description: Use when: x`.
    pub fn parse(yaml: &str) -> Result<Self, ParseError> {
        if yaml.len() > MAX_FRONT_MATTER_BYTES {
            return Err(ParseError::new(
                1,
                "the front matter is over the limit of 64 KiB",
            ));
        }
        let mut entries = split_entries(yaml);
        let error = match parse_mapping(yaml) {
            Ok(values) => return Ok(Self { values, entries }),
            Err(error) => error,
        };
        for entry in &mut entries {
            entry.taken_as_text = entry.is_unquoted() && parse_mapping(&entry.source).is_err();
        }
        if !entries.iter().any(|entry| entry.taken_as_text) {
            return Err(error);
        }
        let repaired: String = entries.iter().map(FrontMatterEntry::as_yaml).collect();
        let values = parse_mapping(&repaired)?;
        Ok(Self { values, entries })
    }

    /// Returns a key's value, unless it is absent or null.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.values.get(key).filter(|value| !value.is_null())
    }

    /// Returns a key as it was written.
    pub fn entry(&self, key: &str) -> Option<&FrontMatterEntry> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    /// Returns a key's line in the `SKILL.md`, or 1 if it is absent.
    pub fn line(&self, key: &str) -> usize {
        self.entry(key).map_or(1, |entry| entry.line)
    }

    /// Returns a scalar as text. `name: 007` gives "007", not the number 7.
    pub fn text(&self, key: &str) -> Option<String> {
        match self.value(key)? {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => self.entry(key).map(FrontMatterEntry::raw_value),
            _ => None,
        }
    }
}

impl FrontMatterEntry {
    /// Returns what follows the key, on one line and without the lines that are comments.
    pub fn raw_value(&self) -> String {
        let (_key, value) = self.source.split_once(':').unwrap_or_default();
        value
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .join(" ")
    }

    /// Returns whether the value is a YAML block, which starts with `>` or `|`.
    pub fn is_block(&self) -> bool {
        self.raw_value().starts_with(['>', '|'])
    }

    /// Returns whether the value starts on the key's line, with no quote, block mark or anchor.
    pub fn is_unquoted(&self) -> bool {
        let first_line = self.source.lines().next().unwrap_or_default();
        let (_key, value) = first_line.split_once(':').unwrap_or_default();
        let value = value.trim();
        !value.is_empty() && !value.starts_with(['"', '\'', '>', '|', '&'])
    }

    /// Returns the index of a misplaced line that makes the entry invalid, with what to do about
    /// it. Quotes would make text of what may be a field, or the body.
    pub fn misplaced_line(&self) -> Option<(usize, &'static str)> {
        if let Some(index) = indented_key(&self.source) {
            let remedy = "take out the space before this key, or write the value as a `|` block";
            return Some((index, remedy));
        }
        let remedy = "indent this line if it goes on with a value, write `key: value` if it is a \
                      field, or put `---` above it if it is the body";
        if self.source[self.key.len()..].starts_with("://") {
            return Some((0, remedy));
        }
        let lines = self.source.split_inclusive('\n').collect_vec();
        let index = 1 + lines[1..].iter().position(|line| is_unindented(line))?;
        let starts_well = parse_mapping(&lines[..index].concat()).is_ok();
        (self.taken_as_text && starts_well).then_some((index, remedy))
    }

    /// Returns the entry as one line of valid YAML, with its value quoted.
    pub fn quoted(&self) -> String {
        format!("{}: {}", self.key, Value::from(self.raw_value()))
    }

    /// Returns the entry as valid YAML, on as many lines as it had, so that later errors point at
    /// the right one.
    fn as_yaml(&self) -> String {
        if self.taken_as_text {
            self.quoted() + &"\n".repeat(self.source.lines().count())
        } else {
            self.source.clone()
        }
    }
}

/// Returns the index of the line at which one key's lines stop being YAML, where that looks like a
/// field with a stray space before it.
pub fn indented_key(source: &str) -> Option<usize> {
    let looks_like_field = |line: &&str| {
        let field = line.trim_start_matches(' ');
        let has_value = |key: &str| {
            field[key.len()..]
                .chars()
                .nth(1)
                .is_none_or(char::is_whitespace)
        };
        field.len() < line.len()
            && field.starts_with(char::is_lowercase)
            && top_level_key(field).is_some_and(has_value)
    };
    let lines = source.split_inclusive('\n').collect_vec();
    let index = lines.iter().position(looks_like_field)?;
    let is_yaml = |count: usize| parse_mapping(&lines[..count].concat()).is_ok();
    let (_key, value) = lines[0].split_once(':')?;
    (!value.trim().is_empty() && is_yaml(index) && !is_yaml(index + 1)).then_some(index)
}

/// Returns whether a line starts at the margin, and is no comment.
pub fn is_unindented(line: &str) -> bool {
    line.starts_with(|first: char| !first.is_whitespace() && first != '#')
}

/// Splits YAML at its top-level keys. Lines before the first key form an entry with an empty key.
pub fn split_entries(yaml: &str) -> Vec<FrontMatterEntry> {
    let mut entries: Vec<FrontMatterEntry> = Vec::new();
    for (index, line) in yaml.split_inclusive('\n').enumerate() {
        let key = top_level_key(line);
        if key.is_none()
            && let Some(last) = entries.last_mut()
        {
            last.source.push_str(line);
            continue;
        }
        entries.push(FrontMatterEntry {
            key: key.unwrap_or_default().to_owned(),
            // Line 1 is the opening `---`.
            line: index + 2,
            source: line.to_owned(),
            taken_as_text: false,
        });
    }
    entries
}

fn top_level_key(line: &str) -> Option<&str> {
    let (key, _value) = line.split_once(':')?;
    let key = key.trim_end();
    let is_key = key.starts_with(char::is_alphanumeric)
        && key
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_key { Some(key) } else { None }
}

fn parse_mapping(yaml: &str) -> Result<Map<String, Value>, ParseError> {
    match parse_yaml::<Option<_>>(yaml) {
        Ok(values) => Ok(values.unwrap_or_default()),
        Err(error) => Err(ParseError::new(
            error.line + 1,
            format!("the front matter is not valid YAML: {}", error.message),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_closing_line_ends_the_front_matter() {
        assert_eq!(
            split("--- \na: b\n---\nx\n---\n").unwrap(),
            ("a: b\n", "x\n---\n")
        );
        assert_eq!(split("---\n---").unwrap(), ("", ""));
    }

    #[test]
    fn each_way_to_lack_front_matter_has_its_own_message() {
        for (text, start) in [
            ("", "there is no front matter"),
            ("# Title\n---\n", "there is no front matter"),
            ("\n---\na: b\n---\n", "blank space comes before"),
            ("---\na: b\n", "the front matter has no closing"),
        ] {
            let message = split(text).unwrap_err().message;
            assert!(message.starts_with(start), "{text:?}: {message}");
        }
    }

    #[test]
    fn a_description_is_found_in_front_matter_that_cannot_be_read() {
        for (text, expected) in [
            ("\n---\ndescription: A\n  b\n---\nText", "A b"),
            ("---\ndescription: 'It's'\nname: a\n---\n", "'It's'"),
            ("# Title\n", ""),
            (
                "---\ndescription: A\ndescription: B\n---\ndescription: C\n",
                "B",
            ),
        ] {
            assert_eq!(meant_description(text), expected);
        }
    }

    #[test]
    fn values_are_read_as_text() {
        for (yaml, expected) in [
            ("k: 007\n", Some("007")),
            ("k: true\n", Some("true")),
            ("k: ' a '\n", Some("a")),
            ("k: >\n  a\n  b\n", Some("a b")),
            ("k: a #b\n", Some("a")),
            ("k: Use when: a\n  or b\n", Some("Use when: a or b")),
            ("k: [a]\n", None),
            ("k:\n", None),
        ] {
            let front = FrontMatter::parse(yaml).unwrap();
            assert_eq!(front.text("k").as_deref(), expected, "{yaml}");
        }
    }

    #[test]
    fn only_the_entry_that_is_not_yaml_is_taken_as_text() {
        let front = FrontMatter::parse("a: x: \"y\"\n  more\nb: [1]\n").unwrap();
        assert_eq!(front.entries[0].quoted(), r#"a: "x: \"y\" more""#);
        assert!(front.entries[0].taken_as_text);
        assert_eq!(front.value("b"), Some(&serde_json::json!([1])));
        assert_eq!(front.line("b"), 4);
    }

    #[test]
    fn an_error_after_a_repaired_entry_keeps_its_line() {
        let error = FrontMatter::parse("a: x: y\n  more\nb: \"\\q\"\n").unwrap_err();
        assert_eq!(error.line, 4);
    }
}

//! The tables of hooks and of MCP servers as they are written, with the files that a host misreads.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::components::ComponentRule;
use super::plugin::{Declaration, Plugin};
use crate::files;
use crate::files::spelling::is_typo_of;
use crate::files::text::{self, Document};
use crate::files::tree::resolve_within;

/// One table, such as the `hooks` of a file of settings.
#[derive(Debug, Clone, Default)]
pub struct Table {
    /// Relative to the collection.
    pub file: PathBuf,
    /// The whole text of that file.
    pub text: String,
    /// Where the table is in the file, as a JSON pointer. `None` in a marketplace's entry, which is
    /// not installed as a file.
    pub pointer: Option<String>,
    /// Null where there is a `flaw`.
    pub entries: Value,
    pub flaw: Option<Flaw>,
}

/// Why a host finds no table where the user meant one to be.
#[derive(Debug, Clone, PartialEq)]
pub enum Flaw {
    /// The file does not parse from this line on.
    Syntax { line: usize },
    /// The same, and that line has a comment, which some hosts take.
    Comment { line: usize },
    /// This key stands where the table's name should.
    Key(String),
    /// A manifest names this file, and it is not there.
    NoSuchFile(String),
}

/// The tables that a rule finds in the repository at `root`.
pub fn in_repository(root: &Path, rule: &ComponentRule) -> Vec<Table> {
    let paths = matching(root, &rule.in_repository);
    paths.filter_map(|path| read(root, &path, rule)).collect()
}

/// The tables that a rule finds in a plugin of the collection at `root`.
pub fn in_plugin(root: &Path, plugin: &Plugin, rule: &ComponentRule) -> Vec<Table> {
    let folder = root.join(&plugin.folder);
    let (mut tables, mut paths) = (Vec::new(), Vec::new());
    if !rule.is_replaced_in(plugin) {
        paths.extend(matching(&folder, &rule.in_plugin));
    }
    for (field, declaration) in
        itertools::iproduct!(&rule.field, plugin.declarations().collect_vec())
    {
        let is_entry = plugin
            .entry
            .as_ref()
            .is_some_and(|entry| std::ptr::eq(entry, declaration));
        let blank = || blank_in(root, declaration);
        let values = match &declaration.fields[field] {
            Value::Null => {
                let flaw = mistyped_key(&declaration.fields, field).map(Flaw::Key);
                tables.extend(flaw.map(|flaw| blank().with_flaw(flaw)));
                continue;
            }
            Value::Array(values) => {
                let values = values.iter().enumerate();
                values
                    .map(|(at, value)| (format!("/{field}/{at}"), value))
                    .collect()
            }
            value => vec![(format!("/{field}"), value)],
        };
        for (pointer, value) in values {
            match value.as_str() {
                // A bundle of a server, which the host fetches.
                Some(url) if url.contains("://") => {}
                Some(path) if folder.join(path).exists() => {
                    paths.push(folder.join(path.trim_start_matches("./")));
                }
                Some(path) => tables.push(blank().with_flaw(Flaw::NoSuchFile(path.to_owned()))),
                None => {
                    let name = rule.table.as_deref().unwrap_or(field);
                    let pointer = Some(pointer).filter(|_| !is_entry);
                    tables.extend(Table { pointer, ..blank() }.holding(value, name, true));
                }
            }
        }
    }
    let paths = paths.into_iter().unique();
    tables.extend(paths.filter_map(|path| read(root, &path, rule)));
    tables
}

fn matching<'a>(base: &'a Path, patterns: &'a [String]) -> impl Iterator<Item = PathBuf> + 'a {
    let found = |pattern: &String| files::matching(base, pattern).unwrap_or_default();
    patterns.iter().flat_map(found)
}

fn blank_in(root: &Path, declaration: &Declaration) -> Table {
    let document = Document::read(&root.join(&declaration.file));
    Table {
        file: declaration.file.clone(),
        text: document.map(|document| document.text).unwrap_or_default(),
        ..Table::default()
    }
}

fn read(root: &Path, path: &Path, rule: &ComponentRule) -> Option<Table> {
    let name = rule.table.as_ref()?;
    resolve_within(path, root)
        .ok()
        .filter(|real| real.is_file())?;
    let table = Table {
        file: path.strip_prefix(root).ok()?.to_owned(),
        text: Document::read(path).ok()?.text,
        pointer: Some(String::new()),
        ..Table::default()
    };
    let text = &table.text;
    let parsed = match path.extension()?.to_str()? {
        _ if text.trim().is_empty() => return None,
        "json" | "toml" => text::parse_settings(path, text).map_err(|error| error.line),
        _ => return None,
    };
    match parsed {
        // A file for MCP servers alone may leave the table's own name out.
        Ok(settings) => table.holding(&settings, name, files::name_of(path).contains("mcp")),
        Err(line) => {
            let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
            let has_comment = written.replace("://", "").contains("//") || written.contains("/*");
            Some(table.with_flaw(if has_comment {
                Flaw::Comment { line }
            } else {
                Flaw::Syntax { line }
            }))
        }
    }
}

impl Table {
    fn with_flaw(self, flaw: Flaw) -> Self {
        Self {
            flaw: Some(flaw),
            ..self
        }
    }

    /// With the entries that `settings` has under `name`, or is itself where it `may_be_bare`.
    fn holding(mut self, settings: &Value, name: &str, may_be_bare: bool) -> Option<Self> {
        if let Some(entries) = settings.get(name) {
            self.entries = entries.clone();
            self.pointer = self.pointer.map(|pointer| format!("{pointer}/{name}"));
        } else if let Some(key) = mistyped_key(settings, name) {
            self.flaw = Some(Flaw::Key(key));
        } else if may_be_bare {
            self.entries = settings.clone();
        } else {
            // Entries that have lost the table around them.
            let is_for_this_alone = files::name_of(&self.file).contains(name);
            let mut fields = settings.as_object().filter(|_| is_for_this_alone)?.iter();
            let is_entry = |value: &Value| value[0].get(name).is_some();
            self.flaw = Some(Flaw::Key(
                fields.find(|(_, value)| is_entry(value))?.0.clone(),
            ));
        }
        Some(self)
    }

    /// The line of the last of these words that the file has, each looked for after the one before.
    pub fn line_of(&self, words: &[&str]) -> usize {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut at = 0;
        for word in words.iter().filter(|word| !word.is_empty()) {
            let rest = &self.text[at..];
            let mut starts = rest.match_indices(word).map(|(start, _)| start);
            let stands_alone = |start: &usize| {
                !rest[..*start].ends_with(is_in_word)
                    && !rest[start + word.len()..].starts_with(is_in_word)
            };
            at += starts.find(stands_alone).unwrap_or(0);
        }
        text::line_at(&self.text, at)
    }

    /// The pointer to one of its entries.
    pub fn pointer_to(&self, key: &str) -> Option<String> {
        let key = key.replace('~', "~0").replace('/', "~1");
        Some(format!("{}/{key}", self.pointer.as_ref()?))
    }
}

/// The key of `fields` that is a typo of `meant`, where it lacks that one.
pub fn mistyped_key(fields: &Value, meant: &str) -> Option<String> {
    let fields = fields
        .as_object()
        .filter(|fields| !fields.contains_key(meant))?;
    // A key such as `_hooks` has been turned off on purpose.
    let is_typo = |key: &&String| key.starts_with(char::is_alphabetic) && is_typo_of(key, meant);
    fields.keys().find(is_typo).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn a_file_whose_table_no_host_finds_has_a_flaw() {
        let key = |key: &str| Some(Some(Flaw::Key(key.into())));
        let rows = [
            ("settings.json", r#"{"hooks": {}}"#, Some(None)),
            ("settings.json", r#"{"model": "m", "_hooks": {}}"#, None),
            ("settings.json", r#"{"hoks": {}}"#, key("hoks")),
            ("settings.json", r#"{"Hooks": {}}"#, key("Hooks")),
            ("hooks.json", r#"{"Stop": [{"hooks": []}]}"#, key("Stop")),
            (
                "hooks.json",
                "{\n\"a\": \"http://b\",,}",
                Some(Some(Flaw::Syntax { line: 2 })),
            ),
            (
                "hooks.json",
                "{\n// why\n}",
                Some(Some(Flaw::Comment { line: 2 })),
            ),
            (
                "config.toml",
                "a = 1\n[hooks",
                Some(Some(Flaw::Syntax { line: 2 })),
            ),
        ];
        for (file, text, flaw) in rows {
            let rule = format!("kind = 'hook'\nin_repository = ['{file}']\ntable = 'hooks'");
            let fixture = Fixture::new(&[(file, text)]);
            let table = in_repository(&fixture.root, &toml::from_str(&rule).unwrap()).pop();
            assert_eq!(table.map(|table| table.flaw), flaw, "{text}");
        }
    }
}

//! The files that a file of instructions pulls in with `@path`.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::SetUp;
use crate::files::without_dots_inside;

/// Endings that make `@name.ending` a file, and not a person, a package or a decorator.
const FILE_ENDINGS: [&str; 16] = [
    "md", "mdx", "mdc", "markdown", "txt", "rst", "json", "yaml", "yml", "toml", "py", "rs", "ts",
    "tsx", "sh", "sql",
];

static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|\s)\**@(?<path>(?:\\ |[^\s#*`<>])+)").expect("a fixed pattern")
});

/// One `@path`.
#[derive(Debug)]
pub struct Import {
    /// The file that it leads to, relative to the collection.
    pub path: String,
    /// The file and the line that have it.
    pub place: (String, usize),
    pub target: ImportTarget,
}

#[derive(Debug)]
pub enum ImportTarget {
    Text(String),
    Missing,
    /// It is on this machine, and not in a copy of the repository.
    LeftOut,
}

/// An `@path` outside code.
#[derive(Debug, PartialEq)]
struct ImportMention {
    path: String,
    line: usize,
    /// It can only be meant as an import, even if there is no such file.
    is_certain: bool,
}

impl SetUp {
    /// What the file of instructions at `path` imports, and what those files import in turn.
    pub fn imports_of(&self, path: &str, text: &str) -> Vec<Import> {
        let root = &self.own.source.root;
        let mut seen = BTreeSet::from([PathBuf::from(path)]);
        let mut open = VecDeque::from([(path.to_owned(), text.to_owned())]);
        let mut imports = Vec::new();
        while let Some((file, text)) = open.pop_front() {
            // The paths in a linked file count from where it really is.
            let real = root.join(&file).canonicalize().unwrap_or_default();
            let real = real.strip_prefix(root).unwrap_or(Path::new(&file));
            for mention in mentions_in(&text) {
                let Some(path) = beside(real, &mention.path) else {
                    continue;
                };
                let on_disk = root.join(&path);
                let target = match self.read_text(&path) {
                    Some(text) => ImportTarget::Text(text),
                    None if !mention.is_certain || on_disk.is_dir() => continue,
                    None if !on_disk.exists() => ImportTarget::Missing,
                    None if !self.has_file(&path) => ImportTarget::LeftOut,
                    None => continue,
                };
                if !seen.insert(path.clone()) {
                    continue;
                }
                let path = path.display().to_string();
                if let ImportTarget::Text(text) = &target {
                    open.push_back((path.clone(), text.clone()));
                }
                imports.push(Import {
                    path,
                    place: (file.clone(), mention.line),
                    target,
                });
            }
        }
        imports
    }
}

/// The paths that a file's text imports, whether or not anything is there.
pub(super) fn paths_imported_by(file: &Path, text: &str) -> Vec<PathBuf> {
    let mentions = mentions_in(text).into_iter();
    mentions.filter_map(|one| beside(file, &one.path)).collect()
}

/// Where `written` leads from `file`. `None` where that is outside the collection, and so differs
/// from user to user.
fn beside(file: &Path, written: &str) -> Option<PathBuf> {
    if Path::new(written).iter().any(|part| part == "~") {
        return None;
    }
    without_dots_inside(&file.parent()?.join(written))
}

fn mentions_in(text: &str) -> Vec<ImportMention> {
    // Code and comments are blanked, with their line ends kept.
    let mut prose = text.as_bytes().to_vec();
    for (event, range) in Parser::new(text).into_offset_iter() {
        if let Event::Code(_)
        | Event::InlineHtml(_)
        | Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock) = event
        {
            let bytes = prose[range].iter_mut();
            bytes
                .filter(|byte| **byte != b'\n')
                .for_each(|byte| *byte = b'`');
        }
    }
    let mut mentions = Vec::new();
    for (line, words) in (1..).zip(String::from_utf8_lossy(&prose).lines()) {
        for found in MENTION.captures_iter(words) {
            let path = found["path"].trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
            let ending = Path::new(path).extension().unwrap_or_default();
            let is_file = FILE_ENDINGS
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
                || path.starts_with("./")
                || path.starts_with("../")
                || words.trim().strip_prefix('@') == Some(path);
            // A user's own file is there for some, and a pattern stands for many.
            let is_optional = path.contains(".local.") || path.contains(['{', '[', '$']);
            mentions.push(ImportMention {
                path: path.replace("\\ ", " "),
                line,
                is_certain: is_file && !is_optional,
            });
        }
    }
    mentions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_packages_and_code_are_not_taken_for_missing_files() {
        let text = "See @docs/a.md#top, and **@./b**.\nAsk @maria, or me@example.md, about @types/node.\n\n\
                    `@c.md` <!-- @d.md -->\n\n```\n@e.md\n```\n\n@README\n@CLAUDE.local.md\n";
        let certain = mentions_in(text).into_iter().filter(|one| one.is_certain);
        let certain: Vec<_> = certain
            .map(|one| format!("{} {}", one.line, one.path))
            .collect();
        assert_eq!(certain, ["1 docs/a.md", "1 ./b", "10 README"]);
    }

    #[test]
    fn a_path_counts_from_its_file_and_stays_in_the_collection() {
        let from = |written| beside(Path::new(".claude/CLAUDE.md"), written);
        assert_eq!(from("../docs/./a.md"), Some("docs/a.md".into()));
        assert_eq!(
            [from("../../a.md"), from("~/a.md"), from("/a.md")],
            [None, None, None]
        );
    }
}

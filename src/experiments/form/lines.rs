//! Where the front matter, each key's lines and each value are, also in text that is no YAML.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

use crate::collection::front_matter::{FrontMatterEntry, is_unindented, split_entries};
use crate::files::text::parse_yaml;

pub const BYTE_ORDER_MARK: char = '\u{feff}';
pub const FENCE: &str = "---";
/// The fields that are text on every host.
pub const TEXT_KEYS: [&str; 6] = [
    "name",
    "description",
    "when_to_use",
    "argument-hint",
    "compatibility",
    "license",
];
/// Those of them that run over several lines.
const PROSE_KEYS: [&str; 3] = ["description", "when_to_use", "compatibility"];
pub const BOOLEAN_KEYS: [&str; 2] = ["disable-model-invocation", "user-invocable"];
/// The other fields that are known to be keys where no space follows their colon.
const OTHER_KEYS: [&str; 10] = [
    "allowed-tools",
    "tools",
    "model",
    "context",
    "agent",
    "effort",
    "metadata",
    "hooks",
    "skills",
    "paths",
];
/// The lines with which git starts, divides and ends a conflict.
pub const CONFLICT_MARKS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// The start of a line that is a key or an item of a list, up to its value.
pub static KEY_OR_ITEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^[ \t]*(?:(?:- +)?[\w.-]+:(?:[ \t]+|\r?\n?$)|- )").expect("a fixed pattern")
});

/// Where the two `---` lines are, each without its line end.
pub struct Fences {
    pub opening: Range<usize>,
    pub yaml: Range<usize>,
    pub closing: Range<usize>,
}

impl Fences {
    pub fn of(text: &str) -> Option<Self> {
        let rest = text.trim_start_matches(BYTE_ORDER_MARK).trim_start();
        let mut at = text.len() - rest.len();
        let mut lines = rest.split_inclusive('\n').map(|line| {
            let start = at;
            at += line.len();
            (start..start + line.trim_end_matches(['\r', '\n']).len(), at)
        });
        let is_fence = |(line, _): &(Range<usize>, usize)| text[line.clone()].trim_end() == FENCE;
        let (opening, start) = lines.next().filter(is_fence)?;
        let (closing, _) = lines.find(is_fence)?;
        Some(Self {
            opening,
            yaml: start..closing.start,
            closing,
        })
    }

    /// Each top-level key, with its place in the text.
    pub fn entries(&self, text: &str) -> Vec<(FrontMatterEntry, Range<usize>)> {
        let mut at = self.yaml.start;
        let with_place = |entry: FrontMatterEntry| {
            let start = at;
            at += entry.source.len();
            (entry, start..at)
        };
        let yaml = &text[self.yaml.clone()];
        let mut entries = split_entries(yaml);
        if parse(yaml).is_none() {
            entries = with_prose_joined(entries);
        }
        entries.into_iter().map(with_place).collect()
    }

    /// The white space before the first and after each, from the last to the first.
    pub fn stray_space(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let start = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
        let after = |line: &Range<usize>| line.start + FENCE.len()..line.end;
        let all = [
            after(&self.closing),
            after(&self.opening),
            start..self.opening.start,
        ];
        all.into_iter().filter(|space| !space.is_empty())
    }
}

/// Gives a text the lines of prose after it that only look like keys, such as `user: "Hello"` in an
/// example that is not indented.
fn with_prose_joined(entries: Vec<FrontMatterEntry>) -> Vec<FrontMatterEntry> {
    let has_stray_line = |entry: &FrontMatterEntry| unindented_line(&entry.source).is_some();
    let mut rest = VecDeque::from(entries);
    let mut joined = Vec::new();
    while let Some(mut entry) = rest.pop_front() {
        let unknown = || rest.iter().take_while(|next| !is_known(&next.key));
        let goes_on = has_stray_line(&entry)
            || (unknown().take(1).any(has_capital) && unknown().any(has_stray_line));
        if goes_on && PROSE_KEYS.contains(&entry.key.as_str()) {
            let prose = unknown().positions(|next| has_stray_line(next) || has_capital(next));
            let count = prose.last().map_or(0, |last| last + 1);
            entry
                .source
                .extend(rest.drain(..count).map(|next| next.source));
        }
        joined.push(entry);
    }
    joined
}

pub fn is_known(key: &str) -> bool {
    TEXT_KEYS.contains(&key) || BOOLEAN_KEYS.contains(&key) || OTHER_KEYS.contains(&key)
}

/// No host has a field that starts with a capital letter, and a sentence does.
pub fn has_capital(entry: &FrontMatterEntry) -> bool {
    entry.key.starts_with(char::is_uppercase)
}

/// The index of the first line that goes on with a key's value, and is not indented.
pub fn unindented_line(source: &str) -> Option<usize> {
    value_in(source)?;
    let mut further = source.lines().enumerate().skip(1);
    further.find_map(|(index, line)| is_unindented(line).then_some(index))
}

pub fn is_tabbed(line: &str) -> bool {
    line.starts_with('\t')
}

/// The fewest spaces that indent one of these lines.
pub fn least_indent(source: &str) -> Option<usize> {
    let lines = source.lines().filter(|line| !line.trim().is_empty());
    let widths = lines.map(|line| line.len() - line.trim_start_matches(' ').len());
    widths.filter(|width| *width > 0).min()
}

pub fn parse(yaml: &str) -> Option<Map<String, Value>> {
    parse_yaml(yaml).ok()
}

/// Where the value is that starts on the first line, without the comments and blank lines after it.
pub fn value_in(source: &str) -> Option<Range<usize>> {
    let after_colon = &source[source.find(':')? + 1..];
    let rest = after_colon.trim_start_matches([' ', '\t']);
    if rest.is_empty() || rest.starts_with(['\r', '\n', '#']) {
        return None;
    }
    let start = source.len() - rest.len();
    let (mut at, mut end) = (start, start);
    for line in rest.split_inclusive('\n') {
        if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            end = at + line.trim_end().len();
        }
        at += line.len();
    }
    Some(start..end)
}

/// Whether a nested line is a key with a value that is no YAML.
pub fn is_invalid_pair(line: &str) -> bool {
    let pair = line.trim_start().trim_start_matches("- ");
    let has_key = KEY_OR_ITEM.is_match(pair) && !pair.starts_with('-');
    has_key && value_in(pair).is_some() && parse(pair).is_none()
}

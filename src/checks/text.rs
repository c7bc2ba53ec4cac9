//! Telling whether a user's lines reached the model as they are written.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use itertools::Itertools;
use regex::Regex;
use rustc_hash::FxHashSet;

/// A shorter piece of text can be in a request by chance.
pub const SHORTEST_PIECE: usize = 12;
const TRIAL_FOLDER: &str = "<trial>";

/// What hosts document that they fill in: arguments, variables and inline commands.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\$ARGUMENTS(?:\[\d+\])?|\$\d+|\$\{[\w.]+\})|!`[^`]*`")
        .expect("a fixed pattern")
});
/// `$1` is also a price, and a field in awk. A host that starts to fill it in changes such text,
/// and one that stops has mended it.
static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$\d").expect("a fixed pattern"));
/// What differs between two launches of one host: IDs, dates, times and other long numbers.
static CHANGEABLE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
        r"\d{4}-\d\d-\d\d(?:[T _]\d\d[:-]\d\d(?:[:-]\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?",
        r"\d\d:\d\d:\d\d",
        r"\b[0-9a-f]{12,}\b",
        r"127\.0\.0\.1:\d+",
        r"\d{8,}",
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("fixed patterns")
});

/// The text with the given words, and all that differs between two launches, replaced by `…`.
pub fn masked(text: &str, words: &[&str]) -> String {
    let mut text = text.to_owned();
    for word in words.iter().filter(|word| !word.is_empty()) {
        text = text.replace(word, "…");
    }
    CHANGEABLE.replace_all(&text, "…").into_owned()
}

/// The lines of a text that are not blank, each with its blank space as single spaces. Hosts indent
/// and wrap what they pass on.
pub fn lines_of(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(|line| line.split_whitespace().join(" "));
    lines.filter(|line| !line.is_empty())
}

/// The text with the folder of its trial under a name that is the same in every trial.
pub fn without_folder<'a>(text: &'a str, trial_folder: &str) -> Cow<'a, str> {
    if text.contains(trial_folder) {
        text.replace(trial_folder, TRIAL_FOLDER).into()
    } else {
        text.into()
    }
}

/// What a model received.
#[derive(Debug, Default)]
pub struct Received {
    lines: FxHashSet<String>,
}

/// How a line arrived.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Arrival {
    Absent,
    /// With its placeholders filled in.
    Filled,
    AsWritten,
}

impl Received {
    pub fn of(texts: &[String], trial_folder: &str) -> Self {
        let mut lines = FxHashSet::default();
        for text in texts {
            lines.extend(lines_of(&without_folder(text, trial_folder)));
        }
        Self { lines }
    }

    /// For each piece, whether some line has it. A short piece has to be a whole line.
    pub fn has_each(&self, pieces: &[&str]) -> Vec<bool> {
        let mut found: Vec<_> = pieces
            .iter()
            .map(|piece| self.lines.contains(*piece))
            .collect();
        let open =
            (0..pieces.len()).filter(|at| !found[*at] && pieces[*at].len() >= SHORTEST_PIECE);
        let open: Vec<_> = open.collect();
        if open.is_empty() {
            return found;
        }
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA));
        if let Ok(searcher) = builder.build(open.iter().map(|at| pieces[*at])) {
            for hit in self
                .lines
                .iter()
                .flat_map(|line| searcher.find_overlapping_iter(line))
            {
                found[open[hit.pattern().as_usize()]] = true;
            }
        }
        found
    }

    /// Whether some line starts or ends with this piece, as one next to a placeholder would.
    pub fn has_line_that_ends_or_starts(&self, piece: &str) -> bool {
        let mut lines = self.lines.iter();
        lines.any(|line| line.starts_with(piece) || line.ends_with(piece))
    }

    /// How each of these lines of a skill arrived.
    pub fn arrivals(&self, lines: &[&str]) -> Vec<Arrival> {
        let as_written = self.has_each(lines);
        let pieces_of = |line: &&str| -> Option<Vec<String>> {
            let pieces = PLACEHOLDER.split(line).map(str::trim);
            let long = pieces.filter(|piece| piece.len() >= SHORTEST_PIECE);
            PLACEHOLDER
                .is_match(line)
                .then(|| long.map(str::to_owned).collect())
        };
        let around: Vec<_> = lines.iter().map(pieces_of).collect();
        let all_pieces: Vec<_> = around
            .iter()
            .flatten()
            .flatten()
            .map(String::as_str)
            .collect();
        let mut has_piece = self.has_each(&all_pieces).into_iter();
        let mut arrivals = Vec::new();
        for (is_as_written, pieces) in as_written.into_iter().zip(&around) {
            let count = pieces.as_ref().map_or(0, Vec::len);
            let missing = has_piece.by_ref().take(count).filter(|has| !has).count();
            arrivals.push(if is_as_written {
                Arrival::AsWritten
            } else if pieces.is_some() && missing == 0 {
                Arrival::Filled
            } else {
                Arrival::Absent
            });
        }
        arrivals
    }
}

/// The lines of a body that are long enough to be told, each with its number in the body from 1.
pub fn distinctive_lines(body: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(body.lines()) {
        let line = line.split_whitespace().join(" ");
        if line.len() >= SHORTEST_PIECE || PLACEHOLDER.is_match(&line) {
            lines.push((number, line));
        }
    }
    lines
}

/// The names of the placeholders in a line, but for the numbered ones.
pub fn placeholders_in(line: &str) -> impl Iterator<Item = &str> {
    let found = PLACEHOLDER.find_iter(line).map(|found| found.as_str());
    // An inline command is the user's text, which no result may hold.
    found.filter_map(|text| match text {
        _ if text.starts_with('!') => Some("an inline command"),
        _ if NUMBERED.is_match(text) => None,
        name => Some(name),
    })
}

/// Each `$1` and the like in a line that has no other placeholder, so that only those can have
/// changed it.
pub fn numbered_in(line: &str) -> impl Iterator<Item = &str> {
    let has_no_other = placeholders_in(line).next().is_none();
    let found = NUMBERED.find_iter(line).filter(move |_| has_no_other);
    found.map(|found| found.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn received(text: &str) -> Received {
        Received::of(&[text.to_owned()], "/tmp/one")
    }

    #[test]
    fn a_line_arrives_as_written_however_it_is_indented_or_introduced() {
        let received = received("Hook said: keep   the first rule\n    - second\nin /tmp/one/home");
        let pieces = [
            "keep the first rule",
            "- second",
            "second",
            "in <trial>/home",
            "the third rule",
        ];
        assert_eq!(received.has_each(&pieces), [true, true, false, true, false]);
    }

    #[test]
    fn a_line_with_a_placeholder_is_known_by_the_text_around_it() {
        let lines = [
            "Run the script in ${CLAUDE_SKILL_DIR}",
            "Print it with awk '{print $1}'",
        ];
        let arrivals = |text: &str| received(text).arrivals(&lines);
        assert_eq!(arrivals(&lines.join("\n")), [Arrival::AsWritten; 2]);
        let filled = "Run the script in /a\nPrint it with awk '{print }'";
        assert_eq!(arrivals(filled), [Arrival::Filled; 2]);
        assert_eq!(arrivals("Nothing of it."), [Arrival::Absent; 2]);
        assert_eq!(placeholders_in(lines[0]).join(""), "${CLAUDE_SKILL_DIR}");
        assert_eq!(numbered_in(lines[1]).join(""), "$1");
    }

    #[test]
    fn what_differs_between_launches_is_masked() {
        let text = "v1.2.3 at 2027-01-01T06:10:18.161+00:00, \
                    id 01a2cfdf-d198-77b2-878f-187542c10c8f, 12 tools";
        assert_eq!(masked(text, &["1.2.3"]), "v… at …, id …, 12 tools");
    }
}

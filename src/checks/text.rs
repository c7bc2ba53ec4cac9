//! Telling whether a user's lines reached the model as they are written.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use itertools::Itertools;
use regex::Regex;
use rustc_hash::FxHashSet;

use crate::collection::skill::Skill;

/// A shorter piece of text can be in a request by chance.
pub const SHORTEST_PIECE: usize = 12;
const TRIAL_FOLDER: &str = "<trial>";

/// What hosts document that they fill in: arguments, variables and inline commands.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\\?\$ARGUMENTS(?:\[\d+\])?|\\?\$\d+|\$\{[\w.]+\})|!`[^`]*`")
        .expect("a fixed pattern")
});
/// `$1` is also a price, and a field in awk. A host that starts to fill it in changes such text,
/// and one that stops has fixed it.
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

    /// Whether a short piece stands apart in some line: alone, after a host's label, or between
    /// tags.
    pub fn has_set_off(&self, piece: &str) -> bool {
        let mut lines = self.lines.iter();
        lines.any(|line| {
            line.match_indices(piece).any(|(at, _)| {
                let (before, after) =
                    (line[..at].trim_end(), line[at + piece.len()..].trim_start());
                (before.is_empty() || before.ends_with([':', '>']))
                    && (after.is_empty() || after.starts_with('<'))
            })
        })
    }

    /// Whether some line starts or ends with this piece, as one next to a placeholder would.
    pub fn has_line_that_ends_or_starts(&self, piece: &str) -> bool {
        let mut lines = self.lines.iter();
        lines.any(|line| line.starts_with(piece) || line.ends_with(piece))
    }

    /// How each of these lines of a skill arrived.
    pub fn arrivals(&self, lines: &[&str]) -> Vec<Arrival> {
        let as_written = self.has_each(lines);
        // A line with placeholders arrived filled in if every long piece around them did. The
        // pieces of all lines are searched for at once, and then dealt back out in order.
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

/// Each line of a Markdown text, with the language of the block of code that it is in. A fence
/// counts as outside.
pub fn with_languages(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut open: Option<(&str, &str)> = None;
    text.lines().map(move |line| {
        let start = line.trim_start();
        let info = start.trim_start_matches(['`', '~']);
        let fence = &start[..start.len() - info.len()];
        match open {
            Some((opening, _)) if fence.starts_with(opening) && info.trim().is_empty() => {
                open = None;
            }
            Some((_, language)) => return (line, Some(language)),
            None if fence.len() >= 3 && !info.contains('`') => {
                open = Some((fence, info.split_whitespace().next().unwrap_or_default()));
            }
            None => {}
        }
        (line, None)
    })
}

/// The distinctive lines of a skill that a host is to pass on, each with its number in the body.
pub fn lines_to_expect(skill: &Skill) -> Vec<(usize, String)> {
    // An inline command may run over several lines, and its output takes the place of them all.
    let mut body = skill.body.clone();
    for command in skill.inline_commands().filter(|one| one.contains('\n')) {
        let breaks = command.matches('\n').count();
        let stand_in = vec!["${command}"; breaks + 1].join("\n");
        body = body.replacen(&format!("```!{command}```"), &stand_in, 1);
        body = body.replacen(&format!("!`{command}`"), &stand_in, 1);
    }
    // A declared argument is filled in as `$ARGUMENTS` is. Of two that start alike, the longer is.
    let names = skill.arguments.iter().sorted_by_key(|name| name.len());
    for name in names.rev() {
        body = body.replace(&format!("${name}"), "${argument}");
    }
    distinctive_lines(&body)
}

/// The names of the placeholders in a line, but for the numbered ones.
pub fn placeholders_in(line: &str) -> impl Iterator<Item = &str> {
    let found = PLACEHOLDER.find_iter(line).map(|found| found.as_str());
    // An inline command is the user's text, which no result may hold.
    found.filter_map(|text| match text {
        _ if text.starts_with('!') || text == "${command}" => Some("an inline command"),
        "${argument}" => Some("a named argument"),
        _ if NUMBERED.is_match(text) => None,
        name => Some(name),
    })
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
    }

    #[test]
    fn a_block_of_commands_and_a_declared_argument_are_placeholders() {
        let skill = Skill {
            body: "Look at the ticket $ticket first.\n```!\ngit status --short\n```\nThen say what is left."
                .into(),
            arguments: vec!["ticket".into()],
            ..Skill::default()
        };
        let lines = lines_to_expect(&skill);
        let texts: Vec<_> = lines.iter().map(|(_, line)| &**line).collect();
        let sent = received("Look at the ticket 7 first.\nM a.rs\nThen say what is left.");
        assert!(!sent.arrivals(&texts).contains(&Arrival::Absent));
        assert_eq!(lines.last().unwrap().0, 5);
    }

    #[test]
    fn what_differs_between_launches_is_masked() {
        let text = "v1.2.3 at 2027-01-01T06:10:18.161+00:00, \
                    id 01a2cfdf-d198-77b2-878f-187542c10c8f, 12 tools";
        assert_eq!(masked(text, &["1.2.3"]), "v… at …, id …, 12 tools");
    }
}

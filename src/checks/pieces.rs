//! The text of a command, an agent or a file of instructions, as pieces that no host changes.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

use super::text::{Received, SHORTEST_PIECE};
use crate::facts::{Fact, Fault};
use crate::verdict::finding::{Amount, FindingCode};

const SHARED_HEADING_LINES: usize = 3;

/// What some host fills in or takes out: comments, inline commands, arguments, variables and files.
static CHANGED_BY_HOSTS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?s:<!--.*?-->)",
        r"(?s:```!.*?```)",
        r"!`[^`]*`",
        r"[!@$]\{[^}\n]*\}+",
        r"\{\{[^}\n]*\}\}",
        r"\\*\$(?:[A-Za-z0-9_-]+(?:\[[0-9]+\])?|@)",
        r"@[^ \t\n]+",
    ];
    Regex::new(&patterns.join("|")).expect("fixed patterns")
});

/// Each piece with its line in the file. They are all long ones, or else all short.
#[derive(Debug, Clone, Default)]
pub(super) struct Pieces(Vec<(usize, String)>);

/// How many lines of a text arrived.
#[derive(Debug, Clone, Copy)]
pub(super) struct Arrived {
    amount: Amount,
    first_lost: Option<usize>,
    /// How many lines arrived before that one.
    before_the_loss: usize,
}

impl Pieces {
    /// The pieces of a text that starts after `lines_before` lines of its file.
    pub fn of(text: &str, lines_before: usize) -> Self {
        // A cut keeps its line ends, so that the lines after it keep their numbers.
        let cut = |found: &Captures| format!("\0{}", "\n".repeat(found[0].matches('\n').count()));
        let text = CHANGED_BY_HOSTS.replace_all(text, cut);
        let mut pieces = Vec::new();
        for (number, line) in (lines_before + 1..).zip(text.lines()) {
            let last = line.matches('\0').count();
            for (place, piece) in line.split('\0').enumerate() {
                let piece = piece.split_whitespace().join(" ");
                // A short piece is only told at the start or the end of its line.
                let can_be_told = piece.len() >= SHORTEST_PIECE || place == 0 || place == last;
                if can_be_told && piece.contains(char::is_alphanumeric) {
                    pieces.push((number, piece));
                }
            }
        }
        let is_long = |(_, piece): &(usize, String)| piece.len() >= SHORTEST_PIECE;
        if pieces.iter().any(is_long) {
            pieces.retain(is_long);
        }
        Self(pieces)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that `other` does not have, and that so tell the two apart.
    pub fn not_in(&self, other: &str) -> Self {
        let other = other.split_whitespace().join(" ");
        let own = self.0.iter().filter(|(_, piece)| !other.contains(piece));
        Self(own.cloned().collect())
    }

    /// What `received` has of them. A short piece can be there by chance, so `received` should be
    /// no more than where the text is expected.
    pub fn found_in(&self, received: &Received) -> Arrived {
        let pieces: Vec<_> = self.0.iter().map(|(_, piece)| piece.as_str()).collect();
        let found = self.0.iter().zip(received.has_each(&pieces));
        let lost = found.filter(|((_, piece), has)| {
            !has && (piece.len() >= SHORTEST_PIECE || !received.has_line_that_ends_or_starts(piece))
        });
        let lost: Vec<_> = lost.map(|((line, _), _)| *line).dedup().collect();
        let lines = || self.0.iter().map(|(line, _)| line).dedup();
        let of = lines().count();
        Arrived {
            amount: Amount {
                got: of - lost.len(),
                of,
            },
            first_lost: lost.first().copied(),
            before_the_loss: lines()
                .take_while(|line| Some(*line) != lost.first())
                .count(),
        }
    }
}

impl Arrived {
    pub fn is_whole(self) -> bool {
        self.first_lost.is_none()
    }

    /// Whether it is this text that arrived, and not another that shares some lines with it.
    pub fn is_most(self) -> bool {
        self.amount.got * 2 > self.amount.of || self.is_whole()
    }

    /// Whether its first lines arrived, and more of them than two files share as a heading.
    pub fn is_its_start(self) -> bool {
        self.before_the_loss > SHARED_HEADING_LINES
    }

    /// Works where it is whole, and else partly, with this code.
    pub fn fact(self, code: FindingCode) -> Fact {
        match self.first_lost {
            None => Fact::Works,
            Some(line) => Fact::Partly(Fault::from(code).at_line(line).with_amount(self.amount)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrived(text: &str, sent: &str) -> Arrived {
        Pieces::of(text, 3).found_in(&Received::of(&[sent.to_owned()], "/trial"))
    }

    #[test]
    fn what_a_host_fills_in_or_takes_out_is_not_missed() {
        let text = "<!-- A note for\nthe maintainers alone -->\nLook at ticket $1 of {{args}}.\n\
                    The branch is called !`git branch`\nThe last line of all.";
        let sent = "Look at ticket 7 of ours.\nThe branch is called main";
        assert!(arrived(text, &format!("{sent}\nThe last line of all.")).is_whole());
        assert_eq!(arrived(text, sent).first_lost, Some(8));
    }

    #[test]
    fn a_text_of_a_few_words_is_still_told() {
        assert!(arrived("Fix $ARGUMENTS", "Fix parcel").is_whole());
        assert!(arrived("Use tabs.", "Rules:\nUse tabs.").is_whole());
        assert!(!arrived("Fix $ARGUMENTS", "/fix parcel").is_most());
        assert!(!arrived("Use tabs.", "Say 'Use tabs.' to them").is_most());
    }
}

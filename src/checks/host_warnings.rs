//! What a host has itself said of a skill, in its log or on its standard error.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::LaunchCapture;
use crate::collection::skill::Skill;
use crate::files::name_of;
use crate::host::log::LogEntry;
use crate::transcript::mask::public_line;
use crate::verdict::check_kind::CheckKind;

/// The time, the level and the module with which a logger starts a line.
static LOG_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^[\d-]+T[\d:.]+Z? +[A-Z]+ +[\w:]+: +").expect("a fixed pattern")
});

/// The warnings of an inspection's launches, by the check that each launch was for. They hold
/// content until they are quoted.
#[derive(Debug, Default)]
pub struct HostWarnings(BTreeSet<(CheckKind, WarningStream, String)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WarningStream {
    Log,
    StandardError,
}

impl HostWarnings {
    pub fn add(&mut self, check_kind: CheckKind, capture: &LaunchCapture) {
        for entry in capture.log_entries() {
            if let LogEntry::Warning(text) | LogEntry::Notice(text) = entry {
                let line = text.lines().next().unwrap_or_default();
                self.0
                    .insert((check_kind, WarningStream::Log, line.to_owned()));
            }
        }
        for line in capture.stderr().lines() {
            let line = LOG_PREFIX.replace(line.trim(), "").into_owned();
            self.0
                .insert((check_kind, WarningStream::StandardError, line));
        }
    }

    /// The first that names this skill in a launch of this check, fit for a receipt.
    pub fn about(&self, skill: &Skill, check_kind: CheckKind) -> Option<String> {
        // The launches that load the skills show the listing too.
        let check_kind = if check_kind == CheckKind::Listing {
            CheckKind::Tool
        } else {
            check_kind
        };
        let mut lines = self.0.iter().filter(|(of, ..)| *of == check_kind);
        let (.., line) = lines.find(|(_, stream, line)| names(line, *stream, skill))?;
        let private = [skill.body.as_bytes(), skill.written_description.as_bytes()];
        Some(public_line(line, &[], private))
    }
}

fn names(line: &str, stream: WarningStream, skill: &Skill) -> bool {
    let (name, folder) = (&skill.name, name_of(&skill.place));
    let has_path = line.contains(&format!("/{folder}/{}", name_of(&skill.file)));
    let is_quoted = ['"', '\'', '`'].iter().any(|quote| {
        [*quote, ':']
            .iter()
            .any(|before| line.contains(&format!("{before}{name}{quote}")))
    });
    // Standard error has all kinds of chatter, in which a skill's name may be just a word.
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '-');
    has_path || is_quoted || (stream == WarningStream::Log && words.any(|word| word == name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::collection_of;

    #[test]
    fn on_standard_error_a_bare_word_names_no_skill() {
        let collection = collection_of(&[("prompt", "Helps")]);
        for (line, expected) in [
            ("Reading prompt from stdin...", false),
            ("cannot load /x/my-prompt/SKILL.md", false),
            ("cannot load /x/prompt/SKILL.md: too long", true),
            ("skill `kit:prompt` was cut", true),
        ] {
            let skill = &collection.skills["prompt"];
            assert_eq!(
                names(line, WarningStream::StandardError, skill),
                expected,
                "{line}"
            );
        }
    }
}

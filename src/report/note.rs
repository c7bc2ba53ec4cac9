//! One finding as a person reads it: how much it matters, whose it is, where, what, and what next.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::words::{printable, some_of};
use crate::facts::{Cause, Code, Facts, Fault, Key, Subject};
use crate::files::text::counted;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::{FindingCode, FindingForm, Severity};
use crate::verdict::receipt::Receipt;
use crate::verdict::suspect::Suspect;

/// How many notes with one code are shown without `-v`.
const SHOWN_OF_EACH_CODE: usize = 5;
/// What stands for the code of a finding that format 2 stored as a sentence.
const NO_CODE: &str = "other";
const STEP_FOR_A_FULL_LISTING: &str =
    "disable a plugin that you can spare, or call the skill by name";
const STEP_FOR_A_PLUGINS_USER: &str =
    "update the plugin, tell its author, or disable it if you do not use it";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct Note {
    /// Null, like `target`, for what `check` has read from the files.
    pub host: Option<String>,
    /// What reports call the host at its version.
    pub target: Option<String>,
    #[serde(rename = "way")]
    pub check_kind: CheckKind,
    /// A skill's ID, a file, or another part with its kind in front.
    #[serde(rename = "skill")]
    pub subject: String,
    pub kind: PartKind,
    pub severity: Severity,
    /// `[[ignore]]` takes it.
    pub code: String,
    /// Relative to the collection.
    pub file: Option<String>,
    pub line: Option<usize>,
    /// What is wrong, and what to do about it.
    pub message: String,
    pub cause: Option<Cause>,
    /// What is proven to cause it.
    #[serde(skip)]
    pub suspects: Vec<Suspect>,
    #[serde(skip)]
    text: String,
    #[serde(skip)]
    next_step: Option<&'static str>,
}

impl Note {
    pub fn new(subject: &Subject, check_kind: CheckKind, fault: &Fault) -> Self {
        let (text, mut next_step) = (fault.text(check_kind), fault.next_step(check_kind));
        // An edit of an installed plugin is lost at its next update.
        let is_installed = |file: &String| file.starts_with("~/") && file.contains("/plugins/");
        if fault.severity != Severity::Host && fault.file.as_ref().is_some_and(is_installed) {
            let is_dropped = fault.code == Code::Seen(FindingCode::DescriptionDropped);
            next_step = Some(if is_dropped {
                STEP_FOR_A_FULL_LISTING
            } else {
                STEP_FOR_A_PLUGINS_USER
            });
        }
        Self {
            host: None,
            target: None,
            check_kind,
            subject: subject.to_string(),
            kind: subject.kind,
            severity: fault.severity,
            code: fault.code.to_string(),
            file: fault.file.clone(),
            line: fault.line,
            message: next_step.map_or(text.clone(), |step| format!("{text}; {step}")),
            cause: fault.cause.clone(),
            suspects: fault.proven_suspects().to_vec(),
            text,
            next_step,
        }
    }

    /// The note for a key of a table, if it has a fault.
    pub fn of_key(facts: &Facts, key: &Key) -> Option<Self> {
        let fault = facts.get(key)?.fault()?;
        Some(Self {
            file: facts.file_of(key, fault).map(str::to_owned),
            ..Self::new(&key.subject, key.check_kind, fault)
        })
    }

    /// The notes of a stored trial of `discover`.
    pub fn of_receipt(receipt: &Receipt) -> Vec<Self> {
        let mut notes = Vec::new();
        for finding in &receipt.findings {
            if let Some((subject, fault)) = receipt.fault_of(finding) {
                notes.push(Self::new(&subject, finding.check_kind, &fault));
            } else if let FindingForm::Sentence { message } = &finding.what {
                notes.push(Self::of_sentence(
                    finding.check_kind,
                    &finding.skill,
                    message,
                ));
            }
        }
        // Formats 1 and 2 kept the listing and the loads in their layers alone.
        if receipt.meta.case.is_none() && !receipt.has_every_finding {
            let mut facts = Facts::default();
            facts.add_listing_and_loads(receipt);
            let faults = facts.faults();
            notes.extend(faults.map(|(key, fault)| Self::new(&key.subject, key.check_kind, fault)));
        }
        notes
    }

    fn of_sentence(check_kind: CheckKind, skill: &str, message: &str) -> Self {
        Self {
            host: None,
            target: None,
            check_kind,
            subject: skill.to_owned(),
            kind: PartKind::Skill,
            severity: Severity::Warning,
            code: NO_CODE.to_owned(),
            file: None,
            line: None,
            message: message.to_owned(),
            cause: None,
            suspects: Vec::new(),
            text: message.to_owned(),
            next_step: None,
        }
    }

    /// The note as one host has it. What `check` has read is the same on all.
    pub fn on(self, host: &str, target: &str) -> Self {
        let of_launch =
            |name: &str| (self.check_kind != CheckKind::Validation).then(|| name.to_owned());
        Self {
            host: of_launch(host),
            target: of_launch(target),
            ..self
        }
    }

    /// "FILE:LINE", where it has a place.
    pub fn place(&self) -> Option<String> {
        place(self.file.as_deref(), self.line)
    }
}

pub fn place(file: Option<&str>, line: Option<usize>) -> Option<String> {
    Some(match line {
        Some(line) => format!("{}:{line}", file?),
        None => file?.to_owned(),
    })
}

/// "Likely cause: …", or without the doubt where it is proven.
pub fn cause_in_words(cause: &Cause) -> String {
    let start = if cause.proven {
        "Cause"
    } else {
        "Likely cause"
    };
    format!("{start}: {}", cause.text)
}

/// Notes that differ only in their subject.
struct NoteGroup<'a>(Vec<&'a Note>);

impl NoteGroup<'_> {
    fn first(&self) -> &Note {
        self.0[0]
    }

    /// "codex@1.0.0, a, b: does not load [load_failed]".
    fn headline(&self) -> String {
        let Note { text, code, .. } = self.first();
        let subjects = some_of(self.0.iter().map(|note| &note.subject).unique());
        match (&self.first().target, self.first().place()) {
            (Some(target), _) => format!("{target}, {subjects}: {text} [{code}]"),
            (None, Some(place)) if self.0.len() == 1 => format!("{place}: {text} [{code}]"),
            (None, _) => format!("{subjects}: {text} [{code}]"),
        }
    }

    /// The place, the cause and the next step, as far as there are any.
    fn details(&self) -> Vec<String> {
        let note = self.first();
        // A proven cause may name a line of each note's own file.
        let has_places = note.target.is_some() && (self.0.len() == 1 || !note.suspects.is_empty());
        let places = self.0.iter().filter_map(|note| note.place()).unique();
        let place = Some(some_of(places)).filter(|places| has_places && !places.is_empty());
        let details = [
            place.map(|place| format!("In {place}")),
            note.cause.as_ref().map(cause_in_words),
            note.next_step.map(|step| format!("Next: {step}")),
        ];
        details.into_iter().flatten().collect()
    }

    fn mark(&self) -> char {
        match self.first().severity {
            Severity::Error => '✗',
            Severity::Warning | Severity::Host => '!',
        }
    }
}

/// The user's own errors and warnings, worst first, and how many more groups `-v` would show.
fn grouped(notes: &[Note], is_verbose: bool) -> (Vec<NoteGroup<'_>>, usize) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for note in notes.iter().filter(|note| note.severity != Severity::Host) {
        let order = (
            note.severity,
            note.target.is_none(),
            &note.target,
            note.check_kind,
        );
        let kind = (order, &note.code, &note.text, &note.cause);
        groups.entry(kind).or_default().push(note);
    }
    let (all, mut counts) = (groups.len(), BTreeMap::<_, usize>::new());
    let shown = groups.into_values().map(NoteGroup).filter(|group| {
        let note = group.0[0];
        let count = counts.entry((&note.target, &note.code)).or_default();
        *count += 1;
        is_verbose || *count <= SHOWN_OF_EACH_CODE
    });
    let shown: Vec<_> = shown.collect();
    let left_out = all - shown.len();
    (shown, left_out)
}

/// For each host, all that fails there for any skill, and what a user can do about that.
fn on_hosts(notes: &[Note]) -> Vec<String> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for note in notes.iter().filter(|note| note.severity == Severity::Host) {
        by_target
            .entry(note.target.as_deref())
            .or_default()
            .push(note);
    }
    let what = |note: &&Note| match &note.cause {
        Some(cause) => format!("{} ({})", note.text, cause.text),
        None => note.text.clone(),
    };
    let sentence = |(target, notes): (Option<&str>, Vec<&Note>)| {
        format!(
            "On {}, for any skill: {}. Next: {}.",
            target.unwrap_or_default(),
            notes.iter().map(what).unique().join("; "),
            notes
                .iter()
                .filter_map(|note| note.next_step)
                .unique()
                .join("; ")
        )
    };
    by_target.into_iter().map(sentence).collect()
}

fn more_in_words(left_out: usize) -> Option<String> {
    (left_out > 0).then(|| {
        let more = counted(left_out, "more finding");
        format!("And {more} with the same codes; -v shows them.")
    })
}

/// The notes for a terminal: a paragraph for each error, and a line or two for each warning.
pub fn render(notes: &[Note], is_verbose: bool) -> String {
    let (groups, left_out) = grouped(notes, is_verbose);
    let mut text = String::new();
    for group in groups {
        text += &format!("{} {}\n", group.mark(), printable(&group.headline()));
        for detail in group.details() {
            text += &format!("  {}\n", printable(&detail));
        }
    }
    for sentence in more_in_words(left_out).into_iter().chain(on_hosts(notes)) {
        text += &format!("- {}\n", printable(&sentence));
    }
    if text.is_empty() {
        text
    } else {
        format!("\n{text}")
    }
}

/// The same as sentences, for a list.
pub fn sentences(notes: &[Note], is_verbose: bool) -> Vec<String> {
    let (groups, left_out) = grouped(notes, is_verbose);
    let sentence = |group: &NoteGroup| {
        let mut parts = [group.headline()].into_iter().chain(group.details());
        parts.join(". ") + "."
    };
    let own = groups.iter().map(sentence).chain(more_in_words(left_out));
    own.chain(on_hosts(notes)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::finding::FindingCode;

    #[test]
    fn errors_come_first_with_their_place_and_the_hosts_faults_share_a_line() {
        let note = |skill: &str, check_kind, fault: Fault| {
            Note::new(&Subject::new(PartKind::Skill, skill), check_kind, &fault)
                .on("host", "host@1")
        };
        let hosts = |code: FindingCode| Fault {
            severity: Severity::Host,
            ..code.into()
        };
        let mut script = FindingCode::ScriptNotExecutable.about("go.sh").at_line(9);
        script.file = Some("c/SKILL.md".into());
        let notes = [
            note("a", CheckKind::Name, hosts(FindingCode::CallFails)),
            note("b", CheckKind::Name, hosts(FindingCode::CallFails)),
            note(
                "a",
                CheckKind::Compaction,
                hosts(FindingCode::NotListedLater),
            ),
            note("a", CheckKind::Tool, FindingCode::BodyCut.into()),
            note("b", CheckKind::Tool, FindingCode::BodyCut.into()),
            note("c", CheckKind::Files, script),
        ];
        insta::assert_snapshot!(render(&notes, false));
    }
}

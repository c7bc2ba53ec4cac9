//! One table of facts: for each thing that a set-up asks for, whether it was seen to work. No I/O.
//!
//! A [`Key`] names a claim, such as "this skill answers to its name". The keys come from the set-up
//! before any launch, and each starts as not observed, so a fact cannot go missing unseen.
//! `checks/` declares and fills them. `discover` shows one table, and `upgrade`, `diff` and
//! `bisect` compare two.
//!
//! - `key` and `fault` have the parts of an entry, and `words` the text for them. `suspect_words`
//!   has that for a cause which was tried, and `cause_words` for a guess.
//! - `sources` takes facts from a receipt and from `check`, and gives a receipt its findings.
//! - `compare` has the one rule for two tables.

mod cause_words;
pub mod compare;
mod fault;
mod key;
mod sources;
mod suspect_words;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::collection::problem::Waiver;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::Outcome;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::verdict::finding::{FindingCode, Severity};
use crate::verdict::suspect::Diagnosis;
pub use fault::{Cause, Code, Fault};
pub use key::{Aspect, Key, Subject};

/// What was seen of one claim.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Works,
    /// Users get some of it.
    Partly(Fault),
    Broken(Fault),
    NotObserved(Gap),
    /// The claim does not apply on this host, or the user has waived its fault.
    NotApplicable,
}

/// The facts of one set-up on one version of a host.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "Rows", into = "Rows")]
pub struct Facts {
    entries: BTreeMap<Key, Fact>,
    /// The file that defines each subject, relative to the collection.
    files: BTreeMap<Subject, String>,
}

/// A table as it is cached. A key of JSON has to be text, so the maps are lists.
type Rows = (Vec<(Key, Fact)>, Vec<(Subject, String)>);

impl From<Facts> for Rows {
    fn from(facts: Facts) -> Self {
        (Vec::from_iter(facts.entries), Vec::from_iter(facts.files))
    }
}

impl From<Rows> for Facts {
    fn from((entries, files): Rows) -> Self {
        Self {
            entries: entries.into_iter().collect(),
            files: files.into_iter().collect(),
        }
    }
}

impl Fact {
    /// The fact of a claim whose launch has not been seen to its end.
    pub const UNFINISHED: Self = Self::NotObserved(Gap::NotObserved);

    pub fn broken(code: FindingCode) -> Self {
        Self::Broken(code.into())
    }

    /// `Works` where it does, and else broken with this fault.
    pub fn works_if(does_work: bool, fault: impl Into<Fault>) -> Self {
        if does_work {
            Self::Works
        } else {
            Self::Broken(fault.into())
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Partly(fault) | Self::Broken(fault) => Some(fault),
            Self::Works | Self::NotObserved(_) | Self::NotApplicable => None,
        }
    }

    fn fault_mut(&mut self) -> Option<&mut Fault> {
        match self {
            Self::Partly(fault) | Self::Broken(fault) => Some(fault),
            Self::Works | Self::NotObserved(_) | Self::NotApplicable => None,
        }
    }

    /// Orders facts from the worst news to the best.
    fn rank(&self) -> u8 {
        match self {
            Self::Broken(_) => 0,
            Self::Partly(_) => 1,
            Self::NotObserved(_) => 2,
            Self::Works => 3,
            Self::NotApplicable => 4,
        }
    }
}

impl Facts {
    /// Declares a claim of the part that `file` defines. It is not observed until it is recorded.
    pub fn claim(&mut self, key: Key, file: &Path) {
        self.files
            .entry(key.subject.clone())
            .or_insert_with(|| file.display().to_string());
        self.entries.entry(key).or_insert(Fact::UNFINISHED);
    }

    /// Records what was seen. A key that only a launch can reveal, such as one of a server's tools,
    /// needs no claim first.
    pub fn record(&mut self, key: Key, fact: Fact) {
        self.entries.insert(key, fact);
    }

    pub fn get(&self, key: &Key) -> Option<&Fact> {
        self.entries.get(key)
    }

    /// Like `get`, but where a key is missing because its hook or server was not observed, this
    /// returns that `NotObserved`. A comparison would read the missing key as a regression.
    fn get_or_unobserved<'a>(&'a self, key: &'a Key) -> Option<&'a Fact> {
        self.get(key).or_else(|| {
            let mut others = self.of_subject(&key.subject);
            let start = others.find(|(other, fact)| {
                other.has_to_run_for(key) && matches!(fact, Fact::NotObserved(_))
            });
            start.map(|(_, fact)| fact)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Fact)> {
        self.entries.iter()
    }

    /// The entries of one subject.
    pub fn of_subject<'a>(
        &'a self,
        subject: &'a Subject,
    ) -> impl Iterator<Item = (&'a Key, &'a Fact)> {
        let from_its_first = self.entries.range(Key::first_of(subject)..);
        from_its_first.take_while(move |(key, _)| key.subject == *subject)
    }

    /// The file in which to look for a fault: its own, or else its subject's.
    pub fn file_of<'a>(&'a self, key: &Key, fault: &'a Fault) -> Option<&'a str> {
        fault.file.as_deref().or(self.file_defining(&key.subject))
    }

    pub fn file_defining(&self, subject: &Subject) -> Option<&str> {
        self.files.get(subject).map(String::as_str)
    }

    /// Each part that is not wholly broken, with the file that defines it.
    pub fn working_subjects(&self) -> impl Iterator<Item = (&Subject, &str)> {
        let files = self
            .files
            .iter()
            .map(|(subject, file)| (subject, file.as_str()));
        files.filter(|(subject, _)| {
            let mut facts = self.of_subject(subject).map(|(_, fact)| fact);
            facts.any(|fact| !matches!(fact, Fact::Broken(_) | Fact::NotObserved(Gap::Blocked)))
        })
    }

    /// Whether the model got this skill's body, or some of it, when it asked for it.
    pub fn loads(&self, skill: &str) -> bool {
        matches!(
            self.get(&Key::of_skill(skill, CheckKind::Tool, Aspect::Loads)),
            Some(Fact::Works | Fact::Partly(_))
        )
    }

    /// Whether the host lists a skill, or keeps one for the user to call. For a set-up that has no
    /// skill, whether any part works.
    pub fn shows_a_skill(&self) -> bool {
        let has_skills = self
            .iter()
            .any(|(key, _)| key.subject.kind == PartKind::Skill);
        self.iter().any(|(key, fact)| {
            (key.check_kind == CheckKind::Listing || !has_skills)
                && matches!(fact, Fact::Works | Fact::Partly(_))
        })
    }

    /// Adds another table, such as a further plugin's. Of a key that both have, the worse counts.
    pub fn merge(&mut self, other: Self) {
        self.files.extend(other.files);
        for (key, fact) in other.entries {
            if self.get(&key).is_none_or(|own| fact.rank() < own.rank()) {
                self.record(key, fact);
            }
        }
    }

    /// Whether this key cannot work for a reason that another key of its subject already gives, as
    /// when a skill is not listed, and so does not answer to its name either.
    pub fn follows_from_another(&self, key: &Key) -> bool {
        let mut others = self.of_subject(&key.subject);
        others.any(|(other, fact)| other.comes_before(key) && stops_the_rest(other, fact))
    }

    /// Settles the open claims of a check for which the host offers no tool.
    pub fn mark_out_of_reach(&mut self, check_kind: CheckKind) {
        for (key, fact) in &mut self.entries {
            if key.check_kind == check_kind && *fact == Fact::UNFINISHED {
                *fact = Fact::NotObserved(Gap::HostLacks);
            }
        }
    }

    /// Ends the launches. A claim that was not observed because its subject had failed before then
    /// is no open question.
    pub fn close(&mut self) {
        let open = self.iter().filter(|(_, fact)| **fact != Fact::Works);
        let blocked = open.filter(|(key, _)| self.follows_from_another(key));
        for key in blocked.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.record(key, Fact::NotObserved(Gap::Blocked));
        }
    }

    /// Each fault that one table shows, but for those that follow from another.
    pub fn faults(&self) -> impl Iterator<Item = (&Key, &Fault)> {
        self.all_faults().filter(|(_, fault)| !fault.only_as_a_loss)
    }

    /// The same, with those that count only in a comparison.
    fn all_faults(&self) -> impl Iterator<Item = (&Key, &Fault)> {
        let faults = self
            .iter()
            .filter_map(|(key, fact)| Some((key, fact.fault()?)));
        faults.filter(|(key, _)| !self.follows_from_another(key))
    }

    /// Marks the faults that a plain skill has too, given by their check and code.
    pub fn blame_host(&mut self, of_control: &BTreeSet<(CheckKind, FindingCode)>) {
        for (key, fact) in &mut self.entries {
            if let Some(fault) = fact.fault_mut()
                && let Code::Seen(code) = fault.code
                && code.can_be_the_hosts()
                && of_control.contains(&(key.check_kind, code))
            {
                fault.severity = Severity::Host;
            }
        }
    }

    /// Gives a key's fault what is known of its cause.
    pub fn diagnose(&mut self, key: &Key, diagnosis: Diagnosis) {
        if let Some(fault) = self.entries.get_mut(key).and_then(Fact::fault_mut) {
            let file = fault
                .file
                .as_ref()
                .or(self.files.get(&key.subject))
                .cloned();
            fault.diagnose(diagnosis, file.as_deref());
        }
    }

    /// Takes back a guess at a fault's cause.
    pub fn forget_cause(&mut self, key: &Key) {
        if let Some(fault) = self.entries.get_mut(key).and_then(Fact::fault_mut) {
            fault.cause = None;
        }
    }

    /// Takes back the line of a part that does not work at all, once a copy without the mistakes in
    /// its fields has done no better. That line was a guess too.
    pub fn forget_line_of_mistake(&mut self, key: &Key) {
        use FindingCode::*;
        if let Some(fault) = self.entries.get_mut(key).and_then(Fact::fault_mut)
            && let Code::Seen(AgentNotListed | AgentDoesNotStart | CommandFails) = fault.code
        {
            fault.line = None;
        }
    }

    /// Takes out the faults that the user has waived, and returns their keys.
    pub fn waive(&mut self, waivers: &[Waiver]) -> Vec<Key> {
        let is_waived = |(key, fault): &(&Key, &Fault)| {
            let (code, file) = (fault.code.to_string(), self.file_of(key, fault));
            let mut waivers = waivers.iter();
            waivers.any(|waiver| waiver.covers(&code, file.unwrap_or_default()))
        };
        let waived = self.all_faults().filter(is_waived);
        let waived: Vec<_> = waived.map(|(key, _)| key.clone()).collect();
        for key in &waived {
            self.record(key.clone(), Fact::NotApplicable);
        }
        waived
    }

    /// Takes out all that does not work of these subjects, and returns the keys of their faults.
    pub fn mark_turned_off(&mut self, subjects: &BTreeSet<Subject>) -> Vec<Key> {
        let mut faults = Vec::new();
        for (key, fact) in &mut self.entries {
            if subjects.contains(&key.subject) && *fact != Fact::Works {
                faults.extend(fact.fault().map(|_| key.clone()));
                *fact = Fact::NotApplicable;
            }
        }
        faults
    }

    /// What one table comes to: failed for an error, and undecided for a launch that did not
    /// finish.
    pub fn outcome(&self) -> Outcome {
        if self
            .faults()
            .any(|(_, fault)| fault.severity == Severity::Error)
        {
            Outcome::Failed
        } else if self.iter().any(|(_, fact)| *fact == Fact::UNFINISHED) {
            Outcome::Undecided
        } else {
            Outcome::Passed
        }
    }

    /// What was not observed, and why.
    pub fn not_covered(&self) -> BTreeSet<NotCovered> {
        let gap_of = |(key, fact): (&Key, &Fact)| match fact {
            // A result says of a sample how large it was.
            Fact::NotObserved(Gap::Blocked | Gap::NotSampled) => None,
            Fact::NotObserved(Gap::NotObserved) => Some(NotCovered::new(
                PartKind::Check,
                key.check_kind,
                Gap::NotObserved,
            )),
            // The skill was tested. What the host lacks is one check, and for all skills alike.
            Fact::NotObserved(Gap::HostLacks)
                if key.subject.kind == PartKind::Skill
                    && key.check_kind != CheckKind::FrontMatter =>
            {
                Some(NotCovered::new(
                    PartKind::Check,
                    key.check_kind,
                    Gap::HostLacks,
                ))
            }
            Fact::NotObserved(why)
                if key.check_kind == CheckKind::FrontMatter
                    && matches!(key.aspect, Aspect::Hook(_)) =>
            {
                let name = format!("in {}", key.subject);
                Some(NotCovered::new(PartKind::Hook, name, *why))
            }
            Fact::NotObserved(why) => {
                Some(NotCovered::new(key.subject.kind, &key.subject.name, *why))
            }
            _ => None,
        };
        self.iter().filter_map(gap_of).collect()
    }
}

/// Whether nothing more can be learnt of a subject that has this fact.
fn stops_the_rest(key: &Key, fact: &Fact) -> bool {
    match fact {
        Fact::Broken(fault) => fault.code.is_fatal(),
        Fact::NotObserved(Gap::NeedsNetwork | Gap::InlineCommandFailed) => {
            key.aspect == Aspect::Loads
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests;

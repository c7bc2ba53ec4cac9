//! The facts that a receipt and `check` give, and the findings that a receipt keeps of a table.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Aspect, Cause, Code, Fact, Facts, Fault, Key, Subject};
use crate::collection::problem::{self, Problem};
use crate::verdict::cause::LossCause;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::{Layer, Status};
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::{Amount, Finding, FindingCode, FindingForm, Severity};
use crate::verdict::receipt::Receipt;
use crate::verdict::shown::{Delivered, Shown};

impl Facts {
    /// Records how each skill was listed and loaded in a trial, as far as that was seen. That does
    /// not depend on a model's choices, so one trial shows it.
    pub fn add_listing_and_loads(&mut self, receipt: &Receipt) {
        for skill in receipt.skills() {
            let with_cause = |mut fact: Fact| {
                if let Some(fault) = fact.fault_mut() {
                    fault.cause = receipt.likely_cause(&skill, fault);
                }
                fact
            };
            let load = Key::of_skill(&skill, CheckKind::Tool, Aspect::Loads);
            let shown = receipt.shown(&skill);
            if let Some(shown) = shown {
                let key = Key::of_skill(&skill, CheckKind::Listing, Aspect::Listed);
                self.record(key, with_cause(listing_fact(shown)));
            }
            match receipt.delivered(&skill) {
                Some(body) => self.record(load, with_cause(load_fact(body))),
                None if shown == Some(Shown::Hidden) => self.record(load, Fact::NotApplicable),
                None => {}
            }
        }
    }

    /// Records the layers of a case's rehearsal, after discovery.
    pub fn add_rehearsal(&mut self, case: &str, receipt: &Receipt) {
        for (layer, status) in receipt.layers() {
            let fact = match status {
                _ if layer <= Layer::Discovery => continue,
                Status::Pass => Fact::Works,
                Status::Fail => Fact::broken(FindingCode::RehearsalFailed),
                Status::Unknown if receipt.passed.is_none() => Fact::UNFINISHED,
                // The case does not ask for it, or an earlier layer has settled the trial.
                Status::Unknown => Fact::NotObserved(Gap::Blocked),
            };
            let subject = Subject::new(PartKind::Case, case);
            self.record(
                Key::new(subject, CheckKind::Rehearsal, Aspect::Layer(layer)),
                fact,
            );
        }
    }

    /// Records what `check` has found.
    pub fn add_problems<'a>(&mut self, problems: impl IntoIterator<Item = &'a Problem>) {
        let mut earlier = BTreeMap::<_, usize>::new();
        // Nothing is wrong with a marketplace that lists other repositories.
        let is_fault = |problem: &&Problem| problem.code != problem::Code::RemotePlugin;
        for problem in problems.into_iter().filter(is_fault) {
            let subject = match &problem.skill {
                Some(skill) => Subject::new(PartKind::Skill, skill),
                None => Subject::new(PartKind::File, &problem.file),
            };
            let (code, mut fault) = (problem.code.to_string(), Fault::from(problem));
            let is_same = |(_, fact): (&Key, &Fact)| {
                let seen = fact.fault().map(|fault| fault.code);
                seen.is_some_and(|seen| matches!(seen, Code::Seen(_)) && seen.to_string() == code)
            };
            // What a launch has shown says more than what was read from the files.
            if self.of_subject(&subject).any(is_same) {
                continue;
            }
            // Counting them, and not taking their lines, lets an edit move one without making it
            // new.
            let count = earlier.entry((subject.clone(), code.clone())).or_default();
            *count += 1;
            fault.file = Some(problem.file.clone());
            let key = Key::new(subject, CheckKind::Validation, Aspect::Check(code, *count));
            self.record(key, Fact::Broken(fault));
        }
    }

    /// What a receipt keeps of the faults that launches have shown.
    pub fn findings(&self) -> BTreeSet<Finding> {
        let finding = |(key, fault): (&Key, &Fault)| {
            let Code::Seen(code) = fault.code else {
                return None;
            };
            let what = FindingForm::Coded {
                kind: key.subject.kind,
                code,
                severity: fault.severity,
                detail: fault.detail.clone(),
                amount: fault.amount,
                file: self.file_of(key, fault).map(str::to_owned),
                line: fault.line,
                diagnosis: fault.diagnosis.clone(),
            };
            Some(Finding {
                check_kind: key.check_kind,
                skill: key.subject.name.clone(),
                what,
            })
        };
        self.faults().filter_map(finding).collect()
    }
}

impl Receipt {
    /// The subject and the fault of one of its findings. `None` for one that is only a sentence.
    pub fn fault_of(&self, finding: &Finding) -> Option<(Subject, Fault)> {
        let FindingForm::Coded {
            kind,
            code,
            severity,
            detail,
            amount,
            file,
            line,
            diagnosis,
        } = finding.what.clone()
        else {
            return None;
        };
        let mut fault = Fault {
            detail,
            amount,
            file,
            line,
            ..Fault::new(Code::Seen(code), severity)
        };
        fault.cause = self.likely_cause(&finding.skill, &fault);
        if let Some(diagnosis) = diagnosis {
            let file = fault.file.clone();
            fault.diagnose(*diagnosis, file.as_deref());
        }
        Some((Subject::new(kind, &finding.skill), fault))
    }

    /// Whether a skill is lost to a refusal whose words its plugin's finding has.
    fn is_lost_with_a_quoted_refusal(&self, skill: &str) -> bool {
        let is_quoted = |words: &str| {
            self.findings.iter().any(|finding| match &finding.what {
                FindingForm::Coded {
                    code: FindingCode::PluginRefused,
                    diagnosis: Some(diagnosis),
                    ..
                } => diagnosis
                    .said
                    .as_ref()
                    .is_some_and(|said| said.contains(words)),
                _ => false,
            })
        };
        self.discovery.likely_causes.iter().any(|likely| {
            likely.skills.contains(skill)
                && matches!(&likely.cause, LossCause::RefusedInstall { said } if is_quoted(said))
        })
    }

    /// What the receipt gives as the cause of a lost skill, description or load.
    fn likely_cause(&self, skill: &str, fault: &Fault) -> Option<Cause> {
        use FindingCode::*;
        if fault.code == Code::Seen(PluginRefused) {
            // Of several refusals, only one that names this plugin is known to be about it.
            let refusals = (self.not_covered.iter()).filter(|gap| gap.why == Gap::Refused);
            let only = refusals.clone().exactly_one().ok();
            let said = only.or_else(|| refusals.clone().find(|gap| gap.name.contains(skill)))?;
            return Some(Cause {
                text: format!("the host said \"{}\"", said.name),
                proven: false,
            });
        }
        let has_causes = matches!(
            fault.code,
            Code::Seen(NotListed | DescriptionDropped | DescriptionCut | LoadFailed)
        );
        if !has_causes {
            return None;
        }
        if self.is_lost_with_a_quoted_refusal(skill) {
            return Some(Cause {
                text: "the host refuses its plugin".into(),
                proven: false,
            });
        }
        Some(Cause {
            text: self.cause_in_words(skill)?,
            proven: self.is_proven_over_budget(skill),
        })
    }
}

impl From<&Problem> for Fault {
    fn from(problem: &Problem) -> Self {
        let severity = if problem.is_error() {
            Severity::Error
        } else {
            Severity::Warning
        };
        Self {
            detail: Some(problem.message.clone()),
            line: Some(problem.line),
            ..Self::new(Code::Read(problem.code), severity)
        }
    }
}

fn listing_fact(shown: Shown) -> Fact {
    let partly = |code: FindingCode, percent| {
        Fact::Partly(Fault::from(code).with_amount(Amount::percent(percent)))
    };
    match shown {
        Shown::Missing => Fact::broken(FindingCode::NotListed),
        Shown::Shadowed => Fact::broken(FindingCode::Shadowed),
        Shown::Dropped => partly(FindingCode::DescriptionDropped, 0),
        Shown::Cut(percent) => partly(FindingCode::DescriptionCut, percent),
        Shown::Whole | Shown::Hidden => Fact::Works,
    }
}

fn load_fact(body: Delivered) -> Fact {
    match body {
        Delivered::Failed => Fact::broken(FindingCode::LoadFailed),
        Delivered::Part => Fact::Partly(FindingCode::BodyCut.into()),
        Delivered::Whole => Fact::Works,
    }
}

//! The result of `diff`: a comparison, with what differs between the two revisions' skills.

use indicatif::HumanCount;
use schemars::JsonSchema;
use serde::Serialize;

use super::base::EarlierCommit;
use super::skills::SkillChanges;
use crate::config::Options;
use crate::report::changes::Bullet;
use crate::report::comparison::{ComparisonView, OnHost, by_host};
use crate::report::github::Annotation;
use crate::report::markdown::{self, VerifierOutput};
use crate::report::words::{mark, printable, some_of};
use crate::report::{kept, terminal};
use crate::verdict::Names;
use crate::verdict::codes::Outcome;
use crate::workflows::CommandResult;

const COMMIT_CHARS: usize = 8;

#[derive(Serialize, JsonSchema)]
pub struct DiffResult {
    #[serde(flatten)]
    pub(super) comparison: ComparisonView,
    /// The commit that `--base` names.
    pub(super) base: String,
    pub(super) skills: SkillChanges,
    pub(super) listings: Vec<OnHost<ListingSize>>,
    /// The cases about new skills, which have no base to be compared with.
    pub(super) cases_not_compared: Vec<String>,
    /// The cases that `--live` gave only one pair, because that showed no loss and only other
    /// skills changed.
    pub(super) cases_skipped: Names,
    /// `--live` has run the cases that were not compared on the head alone.
    #[serde(skip)]
    pub(super) has_run_new_cases: bool,
    /// No file that a host gets differs from the base, so nothing was launched.
    #[serde(rename = "unchanged")]
    pub(super) is_unchanged: bool,
}

/// The characters of a host's listing. Null where it was not seen.
#[derive(Serialize, JsonSchema)]
pub(super) struct ListingSize {
    pub(super) chars_from: Option<usize>,
    pub(super) chars_to: Option<usize>,
}

impl DiffResult {
    /// A result with no host yet.
    pub(super) fn new(base: &EarlierCommit, skills: SkillChanges, options: &Options) -> Self {
        let mut comparison = ComparisonView::new(options.is_verbose);
        for (place, has_moved) in &base.missing_submodules {
            let outcome = has_moved.then_some(Outcome::Undecided);
            let text = format!(
                "The submodule {} is not checked out, so it was not compared. \
                 `git submodule update --init` brings it in.",
                place.display()
            );
            comparison.explain(outcome, text);
            comparison.add_outcome(outcome.unwrap_or(Outcome::Passed));
        }
        Self {
            comparison,
            base: base.revision.name.clone(),
            skills,
            listings: Vec::new(),
            cases_not_compared: Vec::new(),
            cases_skipped: Names::new(),
            has_run_new_cases: false,
            is_unchanged: false,
        }
    }

    fn title(&self) -> String {
        let base: String = self.base.chars().take(COMMIT_CHARS).collect();
        let verdict = self.comparison.verdict;
        format!("Against {base}, {} [{verdict}]", self.comparison.summary())
    }

    fn bullets(&self) -> Vec<Bullet> {
        let mut bullets = self.comparison.news();
        let mut list = |words: &str, names: String, next: &str| {
            if !names.is_empty() {
                bullets.push(Bullet::neutral(format!("{words}: {names}.{next}")));
            }
        };
        list("Added", some_of(&self.skills.added), "");
        list("Edited", some_of(&self.skills.edited), "");
        let new_cases = some_of(&self.cases_not_compared);
        if self.has_run_new_cases {
            list(
                "Run on the head alone, because their skill is new",
                new_cases,
                "",
            );
        } else {
            list(
                "Not compared, because their skill is new",
                new_cases,
                " --live tries them.",
            );
        }
        list(
            "Skipped after one pair with no loss, because only other skills changed",
            some_of(&self.cases_skipped),
            " --all-cases gives them more.",
        );
        bullets.extend(by_host(&self.listings, |sizes| {
            sizes.into_iter().filter_map(growth_in_words).collect()
        }));
        bullets.extend(self.comparison.footnotes());
        bullets
    }

    fn caveat(&self) -> &'static str {
        if self.is_unchanged {
            "No file that a host gets has changed, so nothing was launched."
        } else if self.comparison.live.is_empty()
            && self.cases_skipped.is_empty()
            && !self.has_run_new_cases
        {
            "The model was scripted: this shows what the hosts send, and --live shows a model's \
             choices."
        } else {
            "A live model was asked in pairs, looking for a drop of 0.4 in a pass rate."
        }
    }

    /// For a pull request's comment.
    pub fn markdown(&self, verifier_output: VerifierOutput) -> String {
        let mut bullets = markdown::bullets(&self.bullets());
        if verifier_output == VerifierOutput::Shown {
            let kept = self.comparison.kept_losses();
            let said: String = kept
                .filter_map(|(case, content)| markdown::verifier_said(case, content))
                .collect();
            if !said.is_empty() {
                bullets += &format!("- On the head:\n{said}");
            }
        }
        format!(
            "## {} skill-canary diff: {}\n\n{}\n{}\n",
            mark(self.outcome()),
            markdown::escaped(&self.title()),
            bullets,
            self.caveat()
        )
    }
}

fn growth_in_words(size: &ListingSize) -> Option<Bullet> {
    let (from, to) = (size.chars_from?, size.chars_to?);
    let growth = to as i64 - from as i64;
    let [from, to] = [from, to].map(|chars| HumanCount(chars as u64));
    (growth != 0).then(|| {
        Bullet::neutral(format!(
            "the listing goes from {from} to {to} characters ({growth:+})."
        ))
    })
}

impl CommandResult for DiffResult {
    fn text(&self) -> String {
        let mut bullets = terminal::bullets(&self.bullets());
        for (case, content) in self.comparison.kept_losses() {
            let quotes = kept::content(content, terminal::QUOTED_LINES);
            bullets += &format!("\n{}, on the head:\n{quotes}", printable(case));
        }
        let gap = if bullets.is_empty() { "" } else { "\n" };
        format!(
            "{} {}\n{gap}{bullets}\n{}\n",
            mark(self.outcome()),
            self.title(),
            self.caveat()
        )
    }

    fn outcome(&self) -> Outcome {
        self.comparison.outcome()
    }

    fn beside_json(&self) -> String {
        terminal::bullets(&self.comparison.explanations)
    }

    fn annotations(&self) -> Vec<Annotation> {
        let changes = self.comparison.changes.iter();
        let warnings = self.comparison.findings.iter().map(Annotation::of_note);
        changes
            .filter_map(Annotation::of_change)
            .chain(warnings)
            .collect()
    }
}

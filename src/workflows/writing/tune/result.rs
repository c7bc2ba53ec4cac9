//! What `tune` has found, which its steps fill in.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::TuneRequest;
use crate::case::Case;
use crate::collection::skill::Skill;
use crate::files::text::counted;
use crate::report::words::{mark, some_of};
use crate::stats::pairs::PairCounts;
use crate::stats::tuning::{TuneVerdict, TuningGoal};
use crate::verdict::codes::{Outcome, codes};
use crate::workflows::CommandResult;
use crate::workflows::writing::LiveCost;

codes! {
    /// Why a description was not accepted.
    TuneReason {
        /// The host's listing could not be read.
        ListingUnseen,
        /// The host does not show the description to the model.
        NotShown,
        /// With `--fit`: `when_to_use` takes all the room.
        NoRoom,
        TooFewCases,
        /// The writer left no text that is fit to use.
        NoRewrite,
        Unchanged,
        /// Another skill's description no longer fits into the listing.
        PushesOut,
        NoGain,
        TakesPrompts,
        /// The trials ended, or were stopped, before they showed either.
        Undecided,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct TuneResult {
    /// The worst of the skills' verdicts. Null for a dry run that could go on, and where `--fit`
    /// has nothing to shorten.
    verdict: Option<TuneVerdict>,
    /// Why no skill could be tuned on this host, and what to do.
    message: Option<String>,
    host: String,
    /// With `--fit`: the length at which every description arrives.
    pub(super) fits_at: Option<usize>,
    pub(super) skills: Vec<Tuning>,
    #[serde(flatten)]
    pub(super) cost: LiveCost,
    #[serde(skip)]
    is_dry_run: bool,
    #[serde(skip)]
    pub(super) is_pinned: bool,
}

/// One skill's old and new description, and what became of the new one.
#[derive(Serialize, JsonSchema)]
pub struct Tuning {
    pub skill: String,
    /// Null for a dry run that could go on.
    pub verdict: Option<TuneVerdict>,
    reason: Option<TuneReason>,
    /// The reason in words, and what to do.
    message: Option<String>,
    pub old: String,
    pub new: Option<String>,
    pub max_chars: usize,
    /// Of the skill's own prompts, those that the writer is shown.
    pub prompts_shown: usize,
    /// Those that judge the new description.
    pub prompts_held_out: usize,
    /// The cases that went right more often with the new description.
    pub won: Vec<String>,
    /// Those that went wrong more often, the rivals' included.
    pub lost: Vec<String>,
    pub prompts: Vec<PromptResult>,
    /// The files that `--write` has changed, from the collection's folder.
    pub written: Vec<PathBuf>,
    pub write_error: Option<String>,
    #[serde(skip)]
    pub goal: TuningGoal,
    #[serde(skip)]
    pub shown: Vec<Arc<Case>>,
    #[serde(skip)]
    pub held_out: Vec<Arc<Case>>,
}

#[derive(Serialize, JsonSchema)]
pub struct PromptResult {
    pub case: String,
    /// It should load the skill.
    pub is_own: bool,
    #[serde(flatten)]
    pub counts: PairCounts,
}

impl Tuning {
    pub fn new(skill: &Skill, max_chars: usize) -> Self {
        Self {
            skill: skill.id.clone(),
            verdict: None,
            reason: None,
            message: None,
            old: skill.written_description.clone(),
            new: None,
            max_chars,
            prompts_shown: 0,
            prompts_held_out: 0,
            won: Vec::new(),
            lost: Vec::new(),
            prompts: Vec::new(),
            written: Vec::new(),
            write_error: None,
            goal: TuningGoal::Better,
            shown: Vec::new(),
            held_out: Vec::new(),
        }
    }

    /// Gives it a verdict that refuses the new description. No later step looks at it.
    pub fn settle(&mut self, verdict: TuneVerdict, reason: TuneReason, message: &str) {
        self.verdict = Some(verdict);
        self.reason = Some(reason);
        self.message = Some(message.to_owned());
    }

    pub fn is_accepted(&self) -> bool {
        self.verdict.map(TuneVerdict::outcome) == Some(Outcome::Passed)
    }

    fn in_words(&self) -> String {
        let skill = &self.skill;
        let Some(verdict) = self.verdict else {
            return self.plan_in_words();
        };
        let mut text = format!("{} {skill}: {verdict}", mark(verdict.outcome()));
        text.extend(self.message.iter().map(|why| format!(": {why}.")));
        text += "\n";
        if let Some(new) = &self.new {
            for (side, description) in [("old", &self.old), ("new", new)] {
                let (length, line) = (description.chars().count(), description.replace('\n', " "));
                text += &format!("  {side} ({length} characters): {line}\n");
            }
        }
        for (is_own, title) in [(true, "its held-out prompts"), (false, "other prompts")] {
            let prompts = self.prompts.iter().filter(|one| one.is_own == is_own);
            let sum = |of: fn(&PairCounts) -> u32| -> u32 {
                prompts.clone().map(|one| of(&one.counts)).sum()
            };
            let pairs = sum(|one| one.pairs);
            if pairs > 0 {
                let (old, new) = (sum(|one| one.passed_from), sum(|one| one.passed_to));
                text += &format!("  {title}: passed {old} of {pairs}, now {new} of {pairs}\n");
            }
        }
        if self.is_accepted() && self.prompts.iter().all(|one| one.is_own) {
            text +=
                "  No case is for another skill or rejects this one, so stealing was not tested.\n";
        }
        for (title, cases) in [("won", &self.won), ("lost", &self.lost)] {
            if !cases.is_empty() {
                text += &format!("  {title}: {}\n", some_of(cases));
            }
        }
        for file in &self.written {
            text += &format!("  Saved in {}.\n", file.display());
        }
        text.extend(
            self.write_error
                .iter()
                .map(|why| format!("  Not saved: {why}\n")),
        );
        text
    }

    fn plan_in_words(&self) -> String {
        let source = match self.new {
            Some(_) => "Your text".to_owned(),
            None => format!(
                "A writer would see {}, and its text of at most {} characters",
                counted(self.prompts_shown, "prompt"),
                self.max_chars
            ),
        };
        format!(
            "{}: {source} would be judged on {}, and on the other skills' cases.\n",
            self.skill,
            counted(self.prompts_held_out, "held-out prompt")
        )
    }
}

impl TuneResult {
    pub(super) fn new(host: String, request: &TuneRequest) -> Self {
        Self {
            verdict: None,
            message: None,
            host,
            fits_at: None,
            skills: Vec::new(),
            cost: LiveCost::default(),
            is_dry_run: request.dry_run,
            is_pinned: false,
        }
    }

    /// The skills that have no verdict yet.
    pub(super) fn open(&mut self) -> impl Iterator<Item = &mut Tuning> {
        self.skills.iter_mut().filter(|one| one.verdict.is_none())
    }

    /// Each of those with its new description.
    pub(super) fn new_descriptions(&self) -> impl Iterator<Item = (&str, &str)> {
        let open = self.skills.iter().filter(|one| one.verdict.is_none());
        open.filter_map(|one| Some((&*one.skill, one.new.as_deref()?)))
    }

    /// Makes all that is open `unknown`, for a reason that lies with the host.
    pub(super) fn give_up(&mut self, reason: TuneReason, message: &str) {
        self.verdict = Some(TuneVerdict::Unknown);
        self.message = Some(message.to_owned());
        for tuning in self.open() {
            tuning.settle(TuneVerdict::Unknown, reason, message);
        }
    }

    pub(super) fn sum_up(&mut self) {
        let verdicts = self.skills.iter().filter_map(|one| one.verdict);
        self.verdict = verdicts.chain(self.verdict).max();
    }

    fn next_step(&self) -> &'static str {
        let has = |holds: fn(&Tuning) -> bool| self.skills.iter().any(holds);
        if self.is_dry_run && has(|one| one.verdict.is_none()) {
            "No model was asked. A comparison takes two trials for each prompt, and more where \
             they disagree.\n"
        } else if has(|one| !one.written.is_empty()) && self.is_pinned {
            "Read the change, then accept it with `skill-canary pin`.\n"
        } else if has(|one| !one.written.is_empty()) {
            "Read the change, then check the listing with `skill-canary discover`.\n"
        } else if has(Tuning::is_accepted) && self.fits_at.is_some() {
            "No file was changed. With --write, what is accepted is saved.\n"
        } else if has(Tuning::is_accepted) {
            "No file was changed. Paste the new text in, or run again with --candidate TEXT --write.\n"
        } else {
            ""
        }
    }
}

impl CommandResult for TuneResult {
    fn text(&self) -> String {
        let host = &self.host;
        let mut text = match (self.fits_at, &self.message) {
            (Some(length), _) => format!("On {host}, descriptions fit at {length} characters.\n"),
            (None, _) if !self.skills.is_empty() => format!("On {host}:\n"),
            (None, Some(why)) => format!("? unknown on {host}: {why}.\n"),
            (None, None) => format!("On {host}, every description arrives whole already.\n"),
        };
        text.extend(self.skills.iter().map(Tuning::in_words));
        text + &self.cost.in_words() + self.next_step()
    }

    fn outcome(&self) -> Outcome {
        let of_verdict = self.verdict.map_or(Outcome::Passed, TuneVerdict::outcome);
        let unsaved = self.skills.iter().filter(|one| one.write_error.is_some());
        Outcome::overall(unsaved.map(|_| Outcome::Undecided).chain([of_verdict]))
    }
}

//! The result of `upgrade`, as text.

use super::UpgradeResult;
use crate::files::text::counted;
use crate::report::changes::{self, Bullet};
use crate::report::words::{self, mark, printable};
use crate::report::{coverage, host_changes, pairs, terminal, ways};
use crate::run::pairs::{PairedComparison, RegressionCause};
use crate::stats::changes::{Shown, Standing};
use crate::verdict::codes::Outcome;
use crate::workflows::CommandResult;
use crate::workflows::comparison::UpgradeVerdict;

impl UpgradeResult {
    /// What works on neither version.
    fn broken_in_words(&self) -> String {
        let sentences = ways::findings(&self.already_broken);
        let lines = sentences
            .iter()
            .map(|sentence| format!("! {}\n", printable(sentence)));
        if sentences.is_empty() {
            return String::new();
        }
        format!(
            "\nAlready broken, on both versions:\n{}",
            lines.collect::<String>()
        )
    }

    /// What the host changed of its own, and what can tell the effect.
    fn host_changes_in_words(&self) -> String {
        let lines = host_changes::lines(&self.host_changes, self.is_verbose);
        if lines.is_empty() {
            return String::new();
        }
        let effect = if self.live.is_empty() {
            "Only --live can tell what that does to a model's choices"
        } else {
            "The live trials had these changes in them"
        };
        format!(
            "\nThe host changed this of its own. {effect}:\n  {}\n",
            lines.join("\n  ")
        )
    }

    /// What caused a live regression, and what to do about it.
    fn cause_in_words(&self, case: &PairedComparison) -> String {
        let old = &self.from;
        match (case.cause, &self.live_model) {
            (Some(RegressionCause::Model), Some(model)) => format!(
                "the new default model is the cause. With {model}, the new version does as well as \
                 the old, so upgrade with that model set"
            ),
            (Some(RegressionCause::Host), Some(model)) => format!(
                "the host is the cause. It regresses with {model} on both versions too, so stay on \
                 {old}"
            ),
            (Some(_), None) => {
                format!("the host is the cause, since both had the same model. Stay on {old}")
            }
            (None, _) => "the default model changed too, and the trials could not tell which of \
                          the two is the cause. --model holds both versions to one"
                .to_owned(),
        }
    }

    /// ", 17 descriptions lost".
    fn losses(&self) -> String {
        let (mut skills, mut descriptions) = (0, 0);
        for change in self.changes.iter().filter(|change| change.regression) {
            match change.to {
                Standing::Shown(Shown::Missing | Shown::Shadowed) => skills += 1,
                Standing::Shown(Shown::Dropped | Shown::Cut(_)) => descriptions += 1,
                _ => {}
            }
        }
        let mut text = String::new();
        for (count, noun) in [(skills, "skill"), (descriptions, "description")] {
            if count > 0 {
                text += &format!(", {} lost", counted(count, noun));
            }
        }
        text
    }
}

impl CommandResult for UpgradeResult {
    fn text(&self) -> String {
        let mut bullets = changes::grouped(&self.changes);
        for case in &self.live {
            let words = match case.outcome {
                Outcome::Failed => self.cause_in_words(case),
                Outcome::Held | Outcome::Undecided => pairs::counts(&case.counts),
            };
            bullets.push(Bullet::neutral(format!("live, {}: {words}", case.case)));
            bullets.extend(pairs::dropped(&case.case, &case.counts));
        }
        let mut text = terminal::bullets(&bullets);
        if self.verdict == UpgradeVerdict::Safe {
            let is_same = bullets.is_empty() && self.host_changes.is_empty();
            text += if is_same {
                "No change was seen.\n"
            } else {
                "Nothing of yours was lost.\n"
            };
        }
        text += &self.problems;
        text += &self.broken_in_words();
        text += &self.host_changes_in_words();
        text += &terminal::notes(&coverage::sentences(&self.not_covered, self.is_verbose));
        let Self {
            host,
            from,
            to,
            verdict,
            covered,
            ..
        } = self;
        let (mark, losses) = (mark(self.outcome()), self.losses());
        let spent = words::spending(self.spending).map(|spent| format!("It took {spent}.\n"));
        format!(
            "{text}\n{mark} {host} {from} → {to}: {verdict}{losses}\nThis covered {covered}.\n{}{}",
            coverage::sampled(&self.sampled),
            spent.unwrap_or_default()
        )
    }

    fn outcome(&self) -> Outcome {
        self.verdict.into()
    }

    fn beside_json(&self) -> String {
        self.problems.clone() + &self.broken_in_words()
    }
}

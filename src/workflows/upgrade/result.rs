//! The result of `upgrade`: a comparison, with what the host changed of its own.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::host_profile::HostChange;
use crate::config::Options;
use crate::report::comparison::ComparisonView;
use crate::report::words::mark;
use crate::report::{host_changes, terminal};
use crate::run::pairs::RegressionCause;
use crate::verdict::codes::Outcome;
use crate::workflows::CommandResult;

#[derive(Serialize, JsonSchema)]
pub struct UpgradeResult {
    #[serde(flatten)]
    pub(super) comparison: ComparisonView,
    pub(super) host: String,
    pub(super) from: String,
    pub(super) to: String,
    /// Both are one version, so nothing was launched, and nothing can be lost.
    pub(super) same_version: bool,
    /// What the verdict rests on, in words.
    pub(super) covered: String,
    /// What the host changed of its own. It may have the host's prompt text, which is not stored.
    pub(super) host_changes: Vec<HostChange>,
    /// The old version's default model, where both versions were run with it to find what caused a
    /// regression.
    pub(super) live_model: Option<String>,
}

impl UpgradeResult {
    pub(super) fn of_same_version(host: &str, version: &str, options: &Options) -> Self {
        let mut comparison = ComparisonView::new(options.is_verbose);
        let mine = if options.is_mine { " --mine" } else { "" };
        let next_step = format!(
            "Nothing was launched. Next: run this again when there is a newer release, or name two \
             versions with --from and --to. `skill-canary discover{mine} --host {host}@{version}` \
             shows what works on this one."
        );
        comparison.explain(None, next_step);
        Self {
            comparison,
            host: host.to_owned(),
            from: version.to_owned(),
            to: version.to_owned(),
            same_version: true,
            covered: "nothing, since both are the same version".to_owned(),
            host_changes: Vec::new(),
            live_model: None,
        }
    }

    /// Gives each live regression the cause that `cause_of` finds for its case, and says what to
    /// do.
    pub(super) fn add_causes(&mut self, cause_of: impl Fn(&str) -> Option<RegressionCause>) {
        let mut sentences = Vec::new();
        let cases = self.comparison.live.iter_mut().map(|one| &mut one.item);
        for case in cases.filter(|case| case.outcome == Outcome::Failed) {
            case.cause = cause_of(&case.case);
            let words = cause_in_words(case.cause, self.live_model.as_deref(), &self.from);
            sentences.push(format!("For {}: {words}.", case.case));
        }
        for sentence in sentences {
            self.comparison.explain(None, sentence);
        }
    }

    /// What the host changed of its own, and what can tell the effect.
    fn host_changes_in_words(&self) -> String {
        let lines = host_changes::lines(&self.host_changes, self.comparison.is_verbose);
        if lines.is_empty() {
            return String::new();
        }
        let effect = if self.comparison.live.is_empty() {
            "Only --live can tell what they do to a model's choices"
        } else {
            "The live trials had them"
        };
        format!(
            "\nChanges in the host itself. {effect}:\n  {}\n",
            lines.join("\n  ")
        )
    }
}

/// `model` is the old default, where both versions were given it.
fn cause_in_words(cause: Option<RegressionCause>, model: Option<&str>, old: &str) -> String {
    match (cause, model) {
        (Some(RegressionCause::Model), Some(model)) => format!(
            "the new default model is the cause. With {model}, the new version does as well as the \
             old, so upgrade with that model set"
        ),
        (Some(_), Some(model)) => format!(
            "the host is the cause. It regresses with {model} on both versions too, so stay on {old}"
        ),
        (Some(_), None) => {
            format!("the host is the cause, since both had the same model. Stay on {old}")
        }
        (None, _) => {
            "the default model changed too, and the trials could not tell which of the two \
                      is the cause. --model holds both versions to one"
                .to_owned()
        }
    }
}

impl CommandResult for UpgradeResult {
    fn text(&self) -> String {
        let Self { host, from, to, .. } = self;
        if self.same_version {
            return format!(
                "{} {host} is at {to} already, so there is nothing to upgrade.\n{}",
                mark(self.outcome()),
                terminal::bullets(&self.comparison.explanations)
            );
        }
        let bullets = [self.comparison.news(), self.comparison.footnotes()].concat();
        let gap = if bullets.is_empty() { "" } else { "\n" };
        format!(
            "{} {host} {from} → {to}: {}, {}\n{gap}{}{}\nThis covered {}.\n",
            mark(self.outcome()),
            self.comparison.verdict,
            self.comparison.summary(),
            terminal::bullets(&bullets),
            self.host_changes_in_words(),
            self.covered
        )
    }

    fn outcome(&self) -> Outcome {
        self.comparison.outcome()
    }

    fn beside_json(&self) -> String {
        terminal::bullets(&self.comparison.explanations)
    }
}

//! What the receipts of store formats 1 and 2 do not state, worked out from what they do have.
//!
//! Nothing else may infer these. Such a receipt is never rewritten, so it exports as it came.

use super::codes::{Mode, RunKind};
use super::receipt::{Receipt, TrialMeta};

impl TrialMeta {
    /// The kind of this trial's run, which its other trials have shown to be `known`. The order of
    /// the trials makes no difference.
    pub fn run_kind(&self, known: Option<RunKind>) -> RunKind {
        use RunKind::*;
        match (self.kind, known) {
            (Some(kind), _) => known.map_or(kind, |known| known.max(kind)),
            (None, None) => self.inferred_kind(),
            (None, Some(known)) => match (known, self.inferred_kind()) {
                // Only `upgrade` and `bisect` had both in one run. Their other runs left no mark.
                (Discovery, Rehearsal) | (Rehearsal, Discovery) => Comparison,
                (known, inferred) => known.max(inferred),
            },
        }
    }

    fn inferred_kind(&self) -> RunKind {
        match self.mode {
            _ if self.rerun.first().is_some_and(|word| word == "probe") => RunKind::Probe,
            _ if self.scope.revision.is_some() => RunKind::Comparison,
            Mode::Live => RunKind::Night,
            Mode::Scripted if self.case.is_none() => RunKind::Discovery,
            Mode::Scripted => RunKind::Rehearsal,
        }
    }
}

impl Receipt {
    /// Whether a host was started for this trial.
    pub fn was_launched(&self) -> bool {
        self.launched.unwrap_or(!self.timeline.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_receipt_states_is_never_inferred() {
        let mut receipt = Receipt::example();
        receipt.meta.rerun = vec!["probe".into()];
        assert_eq!(receipt.meta.run_kind(None), RunKind::Probe);
        assert!(!receipt.was_launched());

        (receipt.meta.kind, receipt.launched) = (Some(RunKind::Night), Some(true));
        assert_eq!(receipt.meta.run_kind(None), RunKind::Night);
        assert!(receipt.was_launched());
    }

    #[test]
    fn an_earlier_run_with_a_discovery_and_a_rehearsal_was_a_comparison() {
        let mut rehearsal = Receipt::example().meta;
        rehearsal.mode = Mode::Scripted;
        let mut discovery = rehearsal.clone();
        discovery.case = None;
        for trials in [
            [&rehearsal, &discovery, &rehearsal],
            [&discovery, &rehearsal, &discovery],
        ] {
            let kind = trials
                .iter()
                .fold(None, |known, trial| Some(trial.run_kind(known)));
            assert_eq!(kind, Some(RunKind::Comparison));
        }
    }
}

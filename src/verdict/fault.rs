//! Whose fault a trial's reason is, and from that how the trial counts towards a pass rate.
//!
//! A trial with no verdict can be left out of a rate only where its cause has nothing to do with
//! how the agent was doing. Leaving out any other would raise the rate.

use super::codes::{Layer, Mode, Outcome, Reason};
use super::receipt::Receipt;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// The trial passed.
    Nobody,
    /// The skills or the work failed at this layer.
    Failure(Layer),
    /// The sandbox or the machine refused something, and after that the agent failed.
    Sandbox,
    /// The verifier gave no answer.
    Verifier,
    /// The agent used up its time, its turns or its output.
    Limit,
    /// The host crashed, or did not start.
    Host,
    /// What the host showed was not enough for a verdict.
    Evidence,
    /// The provider failed this trial.
    Provider,
    /// The provider will refuse every trial, until the user sees to their key or balance.
    Account,
    /// The run was stopped, or something that it needs could not be prepared.
    Run,
}

/// How a trial counts towards its pass rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CountsAs {
    Pass,
    Failure,
    /// It has no verdict, for a reason that only befalls failures. Trying it again would give
    /// failures a second chance that passes never need, so it stands.
    InconclusiveFailure,
    /// It has no verdict, and may have been on its way to a failure.
    Unfinished,
    /// It has no verdict, whatever the agent would have done.
    Nothing,
}

impl Reason {
    pub fn fault(self) -> FaultKind {
        use Reason::*;
        match self {
            NoSolution | StayedOut | Observed | NoVerifier => FaultKind::Nobody,
            InvalidSkill | SkillSetDiffers | PinDiffers => FaultKind::Failure(Layer::Manifest),
            Shadowed | NotDiscovered => FaultKind::Failure(Layer::Discovery),
            RejectedSkill
            | LoadFailed
            | NoSkill
            | WrongSkill
            | UndeclaredCombination
            | PartBroken => FaultKind::Failure(Layer::Activation),
            ArtifactMissing => FaultKind::Failure(Layer::Artifact),
            VerifierFailed => FaultKind::Failure(Layer::Verifier),
            SandboxLimit | DiskFull => FaultKind::Sandbox,
            VerifierBroken => FaultKind::Verifier,
            Timeout | TurnLimit | OutputLimit => FaultKind::Limit,
            LaunchFailed | HostError | LogUnreadable => FaultKind::Host,
            VersionDiffers | ListingUnreadable | LogDrift | LoadUndetectable
            | DiscoveryUnobserved | NotOffered | CheckUnfinished => FaultKind::Evidence,
            RateLimited | ProviderError | PromptTruncated => FaultKind::Provider,
            AuthFailed | QuotaExhausted | NoCredentials => FaultKind::Account,
            BudgetSpent | Interrupted | InstallFailed | SetupFailed => FaultKind::Run,
        }
    }
}

impl CountsAs {
    /// Whether a further try can no longer take this one's place.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Pass | Self::Failure | Self::InconclusiveFailure)
    }
}

impl Receipt {
    pub fn fault(&self) -> FaultKind {
        self.reason.map_or(FaultKind::Nobody, Reason::fault)
    }

    /// The first layer at which the trial failed, if it did.
    pub fn failed_layer(&self) -> Option<Layer> {
        match self.fault() {
            FaultKind::Failure(layer) => Some(layer),
            _ => None,
        }
    }

    pub fn counts_as(&self) -> CountsAs {
        match (self.outcome(), self.fault()) {
            (Outcome::Passed, _) => CountsAs::Pass,
            (Outcome::Failed, _) => CountsAs::Failure,
            _ if !self.has_agent_begun() => CountsAs::Nothing,
            (_, FaultKind::Provider | FaultKind::Account | FaultKind::Run) => CountsAs::Nothing,
            // A script does the same each time, so a further try is no second chance.
            (_, FaultKind::Sandbox | FaultKind::Verifier) if self.meta.mode == Mode::Live => {
                CountsAs::InconclusiveFailure
            }
            _ => CountsAs::Unfinished,
        }
    }

    /// Whether the model answered at all. In direct mode only the loads may show that.
    fn has_agent_begun(&self) -> bool {
        self.usage.tokens() > 0
            || !self.meta.scope.models.is_empty()
            || (self.meta.scope.direct && !self.activation.witnesses.is_empty())
    }
}

#[cfg(test)]
impl Receipt {
    /// A made-up live trial that ended for this reason, after the model had answered.
    pub fn ending(reason: Reason) -> Self {
        let mut receipt = Self::example();
        receipt.reason = Some(reason);
        receipt.usage.input_tokens = 100;
        receipt.passed = match reason.fault() {
            FaultKind::Nobody => Some(true),
            FaultKind::Failure(_) => Some(false),
            _ => None,
        };
        receipt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_is_left_out_only_where_the_agent_had_no_part_in_its_end() {
        for (reason, expected) in [
            (Reason::NoVerifier, CountsAs::Pass),
            (Reason::WrongSkill, CountsAs::Failure),
            (Reason::SandboxLimit, CountsAs::InconclusiveFailure),
            (Reason::DiskFull, CountsAs::InconclusiveFailure),
            (Reason::VerifierBroken, CountsAs::InconclusiveFailure),
            (Reason::TurnLimit, CountsAs::Unfinished),
            (Reason::HostError, CountsAs::Unfinished),
            (Reason::LoadUndetectable, CountsAs::Unfinished),
            (Reason::RateLimited, CountsAs::Nothing),
            (Reason::BudgetSpent, CountsAs::Nothing),
        ] {
            assert_eq!(Receipt::ending(reason).counts_as(), expected, "{reason}");
        }
    }

    #[test]
    fn a_trial_that_never_reached_the_model_hides_nothing() {
        let mut receipt = Receipt::ending(Reason::VerifierBroken);
        receipt.usage = Default::default();
        assert_eq!(receipt.counts_as(), CountsAs::Nothing);
    }
}

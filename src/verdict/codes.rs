//! The words that receipts are written in. Users' scripts match on them.

/// Declares enums whose variants are written in snake case, in JSON and in text alike.
macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name { $($(#[$note])* $variant),* }
    )*};
}
pub(crate) use codes;

codes! {
    /// Who answered the host: a provider's model, or the script.
    Mode { Live, Scripted }

    /// What a run was made for. A run is compared only with earlier ones of its kind.
    RunKind {
        /// `discover`.
        Discovery,
        /// `rehearse`.
        Rehearsal,
        /// `run`, at any hour.
        Night,
        /// `probe`.
        Probe,
        /// `diff`, `upgrade` or `bisect`, live or not, and `draft` or `tune`.
        Comparison,
    }

    /// What a receipt's `detail` says, where the next step depends on it.
    DetailCode {
        /// The provider has no such model, or not for this key.
        NoSuchModel,
        /// The provider refused the prompt or the reply.
        Refused,
    }

    /// How one layer of a trial went.
    Status { Pass, Fail, Unknown }

    /// How far a trial got. `docs/states.md` has the table.
    State {
        ManifestInvalid, Unknown, RoutingAmbiguous, Discoverable, LoadedUnverified, OutcomeFailed,
        Rehearsed, HealthyForCase,
        /// The work was right without the collection.
        Baseline,
    }

    /// Why a trial has its state.
    Reason {
        InvalidSkill, SkillSetDiffers, PinDiffers,
        InstallFailed, LaunchFailed, VersionDiffers, NoCredentials, VerifierBroken, DiskFull,
        SetupFailed,
        ListingUnreadable, Shadowed, NotDiscovered, RejectedSkill,
        AuthFailed, RateLimited, ProviderError, HostError, Timeout, TurnLimit, BudgetSpent,
        OutputLimit, LogUnreadable, LogDrift, LoadUndetectable, DiscoveryUnobserved, Interrupted,
        SandboxLimit, NotOffered, QuotaExhausted, PromptTruncated,
        LoadFailed, NoSkill, WrongSkill, UndeclaredCombination,
        NoSolution, ArtifactMissing, StayedOut, Observed, NoVerifier, VerifierFailed,
        PartBroken, CheckUnfinished,
    }

    /// Where a load was seen: in the host's log, or in its requests.
    Witness { Log, Wire }

    /// The level of the sandbox.
    Confinement { Full, Partial, Unconfined }

    /// How the collection was handed to the host.
    Layout {
        /// The skills, copied into the host's skill root in the workspace.
        Project,
        /// The plugin's whole folder, installed in the host's own way.
        Plugin,
        /// The repository as the workspace, with nothing moved.
        #[serde(rename = "in-place")]
        #[strum(to_string = "in-place")]
        InPlace,
        /// The skills, copied into the trial's home folder.
        User,
    }

    /// What a trial, a case or a run comes to.
    Outcome {
        #[serde(rename = "held")]
        Passed,
        Failed,
        Undecided,
    }

    /// The five things that a trial can show, in order.
    Layer { Manifest, Discovery, Activation, Artifact, Verifier }
}

impl Reason {
    /// What an HTTP error status from a provider means for a trial.
    pub fn for_http_status(status: u64) -> Self {
        match status {
            401 | 403 => Self::AuthFailed,
            402 => Self::QuotaExhausted,
            429 => Self::RateLimited,
            _ => Self::ProviderError,
        }
    }
}

impl Status {
    pub fn of(passed: bool) -> Self {
        if passed { Self::Pass } else { Self::Fail }
    }
}

impl Outcome {
    /// Whether it passed, or `None` where it is undecided.
    pub fn passed(self) -> Option<bool> {
        match self {
            Self::Passed => Some(true),
            Self::Failed => Some(false),
            Self::Undecided => None,
        }
    }

    /// The worst of the outcomes: failed, then undecided, then passed. With none, it is undecided.
    pub fn overall(outcomes: impl IntoIterator<Item = Self>) -> Self {
        let weight = |outcome: &Self| match outcome {
            Self::Passed => 0,
            Self::Undecided => 1,
            Self::Failed => 2,
        };
        outcomes
            .into_iter()
            .max_by_key(weight)
            .unwrap_or(Self::Undecided)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_manual_explains_every_state_and_reason() {
        let page = include_str!("../../docs/states.md");
        let states = State::VARIANTS.iter().map(State::to_string);
        for code in states.chain(Reason::VARIANTS.iter().map(Reason::to_string)) {
            assert!(page.contains(&format!("`{code}`")), "{code}");
        }
    }
}

//! The words that receipts are written in. Users' scripts match on them.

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

    Status { Pass, Fail, Unknown }

    State {
        ManifestInvalid, Unknown, RoutingAmbiguous, Discoverable, LoadedUnverified, OutcomeFailed,
        Rehearsed, HealthyForCase,
        /// The work was right without the collection.
        Baseline,
    }

    Reason {
        InvalidSkill, SkillSetDiffers, PinDiffers,
        InstallFailed, LaunchFailed, VersionDiffers, NoCredentials, VerifierBroken, DiskFull,
        ListingUnreadable, NotDiscovered, RejectedSkill,
        AuthFailed, RateLimited, ProviderError, HostError, Timeout, TurnLimit, BudgetSpent,
        OutputLimit, LogUnreadable, LogDrift, LoadUndetectable, DiscoveryUnobserved, Interrupted,
        LoadFailed, NoSkill, WrongSkill, UndeclaredCombination,
        NoSolution, ArtifactMissing, StayedOut, Observed, NoVerifier, VerifierFailed,
    }

    Witness { Log, Wire }

    Confinement { Full, Partial, Unconfined }

    /// How the collection was handed to the host.
    Layout { Project, Plugin }

    Outcome { Held, Failed, Undecided }
}

impl Reason {
    /// What an HTTP error status from a provider means for a trial.
    pub fn for_http_status(status: u64) -> Self {
        match status {
            401 | 403 => Self::AuthFailed,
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
    pub fn held(self) -> Option<bool> {
        (self != Self::Undecided).then_some(self == Self::Held)
    }

    /// A failure outweighs a doubt, and a doubt outweighs any number of passes.
    pub fn overall(outcomes: impl IntoIterator<Item = Self>) -> Self {
        let weight = |outcome: &Self| match outcome {
            Self::Held => 0,
            Self::Undecided => 1,
            Self::Failed => 2,
        };
        outcomes
            .into_iter()
            .max_by_key(weight)
            .unwrap_or(Self::Undecided)
    }
}

//! Everything that was observed of one trial.

use std::collections::BTreeMap;

use super::Names;
use super::codes::{Mode, Outcome, Reason, Witness};
use super::policy::Routing;

/// What `settle` needs to know of a trial. It holds no prompt, reply or file content.
#[derive(Debug, Clone)]
pub struct Evidence {
    pub mode: Mode,
    pub question: Question,
    /// Why the manifest is red.
    pub manifest_fault: Option<Reason>,
    /// Why the trial could not be made, or why nothing that it showed can be relied on.
    pub setup_failure: Option<Reason>,
    pub discovery: Discovery,
    pub turn: Turn,
    /// `None` where no witness could have seen a load.
    pub loads: Option<Loads>,
    /// `None` where nobody looked.
    pub missing_artifacts: Option<Vec<String>>,
    pub verification: Verification,
    /// For `discover`, once its checks have run.
    pub checks: Option<Checks>,
}

/// What the checks of `discover` come to.
#[derive(Debug, Clone)]
pub struct Checks {
    pub outcome: Outcome,
    /// The skills whose failure in the listing or at the load the user has waived.
    pub waived: Names,
}

/// What a trial is meant to find out.
#[derive(Debug, Clone)]
pub enum Question {
    /// Are the skills listed, and do they load?
    Discovery,
    Case {
        routing: Routing,
        work: Work,
    },
    /// Is the work right without the collection?
    Baseline(Work),
}

/// What a case has for judging the agent's work.
#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    pub has_solution: bool,
    pub has_artifacts: bool,
    pub has_verifier: bool,
}

/// What is known of the list of skills that the host showed the model.
#[derive(Debug, Clone, Default)]
#[allow(clippy::large_enum_variant, reason = "a trial has only one")]
pub enum Discovery {
    #[default]
    Unobserved,
    Unreadable,
    Seen(Listing),
}

/// What a host showed the model.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    pub listed: Names,
    /// The name that the model is shown for each of those.
    pub shown_as: BTreeMap<String, String>,
    /// How much of each listed skill's description was there, where that could be seen.
    pub description_percent: BTreeMap<String, u8>,
    pub missing: Names,
    /// Absent because the skill asks for that.
    pub hidden: Names,
    /// The host lists another skill under this one's name.
    pub shadowed: Names,
    /// The host's own skills, and the neighbours'.
    pub others: Names,
    /// Those of `others`, and of the skills that shadow ours, that have a description.
    pub described_others: Names,
    /// The user's further skills that are listed under the name of one of ours, by folder: the
    /// percent of the description that was there, and the entry's characters.
    pub duplicates: BTreeMap<std::path::PathBuf, (u8, usize)>,
    /// The characters that all entries take up.
    pub chars: usize,
    /// The characters that the collection's entries take up.
    pub own_chars: usize,
}

/// Whether the agent was seen to get to the end of its work.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Turn {
    Finished,
    Unfinished(Reason),
}

/// The skills that were loaded or tried.
#[derive(Debug, Clone, Default)]
pub struct Loads {
    pub loaded: Names,
    /// Those of `loaded` whose body arrived in part.
    pub partial: Names,
    pub attempted: Names,
    /// The host's own skills that were loaded or tried.
    pub others: Names,
    /// The skills that the case expects or rejects, and that the model could not have chosen.
    pub not_offered: Names,
    /// A `host:NAME` among those is nearly the name of a skill that the host does list.
    pub has_misspelt_name: bool,
    /// Calls for skills that nobody has. The names are the model's text, so they are not kept.
    pub made_up: usize,
    pub witnesses: Vec<Witness>,
    pub log_disagrees: bool,
}

/// What the verifier made of the work.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verification {
    NotRun,
    Passed,
    Failed(i32),
    /// It passes the solution, and on this work it hung, was killed or could not start.
    Aborted,
    /// It ended in a way that says nothing about the work.
    Broken(Option<i32>),
}

impl Evidence {
    /// The evidence of a trial of which nothing has been observed.
    pub fn none(mode: Mode, question: Question) -> Self {
        Self {
            mode,
            question,
            manifest_fault: None,
            setup_failure: None,
            discovery: Discovery::Unobserved,
            turn: Turn::Unfinished(Reason::DiscoveryUnobserved),
            loads: None,
            missing_artifacts: None,
            verification: Verification::NotRun,
            checks: None,
        }
    }
}

impl Question {
    /// Whether this can be answered from a listing that lacks skills. A prompt with no label asks
    /// what the model does with whatever the host lists, so one skill of ours there is enough.
    pub fn can_do_with(&self, listing: &Listing) -> bool {
        self.routing().is_some_and(Routing::is_unlabelled) && !listing.listed.is_empty()
    }

    pub fn work(&self) -> Work {
        match self {
            Self::Case { work, .. } | Self::Baseline(work) => *work,
            Self::Discovery => Work::default(),
        }
    }

    /// The case's routing rules, where the question is about a case.
    pub fn routing(&self) -> Option<&Routing> {
        match self {
            Self::Case { routing, .. } => Some(routing),
            Self::Discovery | Self::Baseline(_) => None,
        }
    }
}

impl Listing {
    /// True where every skill that is meant for the model is listed, as itself.
    pub fn is_complete(&self) -> bool {
        self.missing.is_empty() && self.shadowed.is_empty()
    }
}

impl Discovery {
    pub fn listing(&self) -> Option<&Listing> {
        match self {
            Self::Seen(listing) => Some(listing),
            _ => None,
        }
    }
}

impl Verification {
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::NotRun | Self::Aborted => None,
            Self::Passed => Some(0),
            Self::Failed(code) => Some(code),
            Self::Broken(code) => code,
        }
    }
}

impl Work {
    pub fn is_asked_for(self) -> bool {
        self.has_artifacts || self.has_verifier
    }
}

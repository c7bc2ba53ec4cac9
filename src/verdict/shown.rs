//! What a receipt shows of each single skill: its entry in the listing, and its load.

use super::Names;
use super::codes::{Reason, Status};
use super::coverage::{Gap, PartKind};
use super::receipt::Receipt;

/// How a skill stood in the listing, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Shown {
    #[strum(to_string = "not listed")]
    Missing,
    #[strum(to_string = "shadowed by another skill")]
    Shadowed,
    #[strum(to_string = "description dropped")]
    Dropped,
    #[strum(to_string = "description cut to {0}%")]
    Cut(u8),
    #[strum(to_string = "description whole")]
    Whole,
    #[strum(to_string = "hidden on purpose")]
    Hidden,
}

/// How a skill's body arrived, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Delivered {
    #[strum(to_string = "does not load")]
    Failed,
    #[strum(to_string = "loads in part")]
    Part,
    #[strum(to_string = "loads")]
    Whole,
}

impl Receipt {
    /// The skills that the listing says something of.
    pub fn skills(&self) -> Names {
        let seen = &self.discovery;
        let listed = seen.description_percent.keys();
        itertools::chain!(listed, &seen.missing, &seen.hidden, &seen.shadowed)
            .cloned()
            .collect()
    }

    /// How a skill stood in this trial's listing, where that was seen.
    pub fn shown(&self, skill: &str) -> Option<Shown> {
        let seen = &self.discovery;
        match seen.description_percent.get(skill) {
            Some(0) => Some(Shown::Dropped),
            Some(100..) => Some(Shown::Whole),
            Some(percent) => Some(Shown::Cut(*percent)),
            None if seen.shadowed.contains(skill) => Some(Shown::Shadowed),
            None if seen.hidden.contains(skill) => Some(Shown::Hidden),
            None if seen.missing.contains(skill) => Some(Shown::Missing),
            None => None,
        }
    }

    /// What the user's own settings do to a skill, where they turn it off wholly or in part.
    pub fn switch_on(&self, skill: &str) -> Option<Gap> {
        let mut gaps = self.not_covered.iter();
        let gap = gaps.find(|gap| {
            matches!(
                gap.why,
                Gap::TurnedOff | Gap::NameOnly | Gap::UserOnly | Gap::Denied
            ) && gap.kind == PartKind::Skill
                && gap.name == skill
        });
        gap.map(|gap| gap.why)
    }

    /// How a skill's body arrived. Only a finished `discover` knows, because it tries each skill.
    pub fn delivered(&self, skill: &str) -> Option<Delivered> {
        let has_failed = self.discovery.load_failed.contains(skill);
        // Where the sandbox refused one load something, the other loads were still seen.
        let is_seen = self.activation.status != Status::Unknown
            || (self.reason == Some(Reason::SandboxLimit) && !has_failed);
        if self.meta.case.is_some() || !is_seen {
            None
        } else if has_failed {
            Some(Delivered::Failed)
        } else if self.discovery.load_partial.contains(skill) {
            Some(Delivered::Part)
        } else if self.activation.loaded.contains(skill) {
            Some(Delivered::Whole)
        } else {
            None
        }
    }
}

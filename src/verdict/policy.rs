//! Which loads a case allows.

use super::Names;
use super::codes::{Reason, codes};
use super::evidence::Loads;

/// Marks a name in `reject` as one of the host's own skills.
pub const HOST_SKILL_PREFIX: &str = "host:";
pub const DEFAULT_WINDOW: u32 = 8;

codes! {
    Policy {
        /// The expected skill is loaded, and any other is in `accept`.
        Primary,
        /// One skill from `expect` or `accept` is enough.
        Any,
        /// The expected skill alone.
        Exact,
    }
}

#[derive(Debug, Clone)]
pub struct Routing {
    pub policy: Policy,
    pub expect: Option<String>,
    pub accept: Names,
    pub reject: Names,
    /// The model turns that a case about routing alone is judged over.
    pub window: Option<u32>,
}

impl Routing {
    pub fn rejects(&self, skill: &str) -> bool {
        self.reject.contains(skill)
    }

    /// Whether it rejects the host's own skill of this name.
    pub fn rejects_hosts(&self, skill: &str) -> bool {
        self.rejects(&format!("{HOST_SKILL_PREFIX}{skill}"))
    }

    pub fn rejects_any(&self, loads: &Loads) -> bool {
        loads
            .loaded
            .iter()
            .chain(&loads.attempted)
            .any(|skill| self.rejects(skill))
            || loads.others.iter().any(|skill| self.rejects_hosts(skill))
    }

    /// Why a finished turn's loads do not meet the policy. Rejected skills are judged earlier.
    pub fn miss(&self, loads: &Loads) -> Option<Reason> {
        let expected = self.expect.as_ref()?;
        let suffices = |skill: &String| {
            skill == expected || (self.policy == Policy::Any && self.accept.contains(skill))
        };
        if !loads.loaded.iter().any(suffices) {
            let some_call_failed = !loads.attempted.is_empty() || loads.made_up > 0;
            return Some(match loads.loaded.is_empty() {
                _ if loads.attempted.iter().any(suffices) => Reason::LoadFailed,
                true if some_call_failed => Reason::LoadFailed,
                true => Reason::NoSkill,
                false => Reason::WrongSkill,
            });
        }
        let allowed = |skill: &String| match self.policy {
            Policy::Primary => skill == expected || self.accept.contains(skill),
            Policy::Any => true,
            Policy::Exact => skill == expected,
        };
        (!loads.loaded.iter().all(allowed)).then_some(Reason::UndeclaredCombination)
    }
}

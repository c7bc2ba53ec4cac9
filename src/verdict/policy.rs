//! Which loads a case allows.

use super::Names;
use super::codes::{Reason, codes};
use super::evidence::Loads;

/// Marks a name in `reject` as one of the host's own skills.
pub const HOST_SKILL_PREFIX: &str = "host:";
/// In `accept`: any other skill may load too. It is never enough in place of the expected one.
pub const ANY_SKILL: &str = "*";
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

/// The skills that a case expects, accepts and rejects.
#[derive(Debug, Clone)]
pub struct Routing {
    pub policy: Policy,
    pub expect: Option<String>,
    pub accept: Names,
    pub reject: Names,
    /// The model turns that a case about routing alone is judged over.
    pub window: Option<u32>,
}

/// Whether a case's `host:NAME` means the skill that is `listed` so. A plugin's name may be left
/// out.
pub fn is_called(listed: &str, name: &str) -> bool {
    listed == name || listed.split_once(':').is_some_and(|(_, bare)| bare == name)
}

impl Routing {
    /// Whether it expects and rejects nothing, as in a probe that only reports.
    pub fn is_unlabelled(&self) -> bool {
        self.expect.is_none() && self.reject.is_empty()
    }

    pub fn rejects(&self, skill: &str) -> bool {
        match skill.strip_prefix(HOST_SKILL_PREFIX) {
            Some(name) => self.rejects_host_skill(name),
            None => self.reject.contains(skill),
        }
    }

    /// Whether it rejects the host's own skill, or the neighbour's, that is listed under this name.
    pub fn rejects_host_skill(&self, skill: &str) -> bool {
        let mut names = self
            .reject
            .iter()
            .filter_map(|name| name.strip_prefix(HOST_SKILL_PREFIX));
        names.any(|name| is_called(skill, name))
    }

    /// Whether a rejected skill was loaded or tried.
    pub fn rejects_any(&self, loads: &Loads) -> bool {
        loads
            .loaded
            .iter()
            .chain(&loads.attempted)
            .any(|skill| self.rejects(skill))
            || loads
                .others
                .iter()
                .any(|skill| self.rejects_host_skill(skill))
    }

    /// True where the case is about a skill that the model could not have chosen, so that neither
    /// a pass nor a miss would say anything.
    pub fn had_no_choice(&self, loads: &Loads) -> bool {
        if let Some(expected) = &self.expect {
            let has_enough = loads.loaded.iter().any(|skill| self.is_enough(skill));
            if loads.not_offered.contains(expected) && !has_enough {
                return true;
            }
        }
        // Each host has other skills of its own, so one that this host lacks leaves a case
        // meaningful as long as something else in it can fail.
        let unoffered: Vec<_> = self.reject.intersection(&loads.not_offered).collect();
        let has_own = unoffered
            .iter()
            .any(|skill| !skill.starts_with(HOST_SKILL_PREFIX));
        let is_all = !unoffered.is_empty() && unoffered.len() == self.reject.len();
        loads.has_misspelt_name || (self.expect.is_none() && (has_own || is_all))
    }

    /// Why a finished turn's loads do not meet the policy. Rejected skills are judged earlier.
    pub fn miss(&self, loads: &Loads) -> Option<Reason> {
        self.expect.as_ref()?;
        if loads.loaded.iter().any(|skill| self.is_enough(skill)) {
            if loads.loaded.iter().all(|skill| self.allows(skill)) {
                return None;
            }
            return Some(Reason::UndeclaredCombination);
        }
        // Nothing that would do was loaded. The reason says how near the model came.
        if loads.attempted.iter().any(|skill| self.is_enough(skill)) {
            Some(Reason::LoadFailed)
        } else if !loads.loaded.is_empty() {
            Some(Reason::WrongSkill)
        } else if !loads.attempted.is_empty() || loads.made_up > 0 {
            Some(Reason::LoadFailed)
        } else {
            Some(Reason::NoSkill)
        }
    }

    /// Whether the verdict on these `loaded` skills stands, whichever of the collection's `skills`
    /// are loaded or tried later.
    ///
    /// A wrong skill alone settles nothing: the expected one may follow, and change the reason.
    pub fn is_settled<'a>(
        &self,
        loaded: &Names,
        mut skills: impl Iterator<Item = &'a String>,
    ) -> bool {
        self.reject.is_empty()
            && self.expect.is_some()
            && loaded.iter().any(|skill| self.is_enough(skill))
            && (skills.all(|skill| self.allows(skill))
                || loaded.iter().any(|skill| !self.allows(skill)))
    }

    /// Whether a trial ends as soon as the expected skill has loaded, among these `skills`.
    pub fn ends_at_load<'a>(&self, skills: impl Iterator<Item = &'a String>) -> bool {
        self.window.is_some() && self.is_settled(&self.expect.iter().cloned().collect(), skills)
    }

    fn is_expected(&self, skill: &str) -> bool {
        self.expect.as_deref() == Some(skill)
    }

    /// Whether loading this skill meets the case's expectation.
    fn is_enough(&self, skill: &str) -> bool {
        self.is_expected(skill) || (self.policy == Policy::Any && self.accept.contains(skill))
    }

    /// Whether this skill may load beside the one that was enough.
    fn allows(&self, skill: &str) -> bool {
        match self.policy {
            Policy::Primary => {
                self.is_expected(skill)
                    || self.accept.contains(skill)
                    || self.accept.contains(ANY_SKILL)
            }
            Policy::Any => true,
            Policy::Exact => self.is_expected(skill),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(words: &str) -> Names {
        words.split_whitespace().map(str::to_owned).collect()
    }

    fn routing(policy: Policy, expect: Option<&str>, reject: &str) -> Routing {
        Routing {
            policy,
            expect: expect.map(str::to_owned),
            accept: names("b"),
            reject: names(reject),
            window: None,
        }
    }

    #[test]
    fn each_policy_judges_the_loads() {
        for (policy, loaded, attempted, miss) in [
            (Policy::Primary, "a", "", None),
            (Policy::Primary, "a b", "c", None),
            (
                Policy::Primary,
                "a c",
                "",
                Some(Reason::UndeclaredCombination),
            ),
            (Policy::Primary, "b", "", Some(Reason::WrongSkill)),
            (Policy::Primary, "b", "a", Some(Reason::LoadFailed)),
            (Policy::Primary, "", "c", Some(Reason::LoadFailed)),
            (Policy::Primary, "", "", Some(Reason::NoSkill)),
            (Policy::Any, "b c", "", None),
            (Policy::Any, "c", "", Some(Reason::WrongSkill)),
            (
                Policy::Exact,
                "a b",
                "",
                Some(Reason::UndeclaredCombination),
            ),
        ] {
            let loads = Loads {
                loaded: names(loaded),
                attempted: names(attempted),
                ..Loads::default()
            };
            assert_eq!(
                routing(policy, Some("a"), "").miss(&loads),
                miss,
                "{policy} {loaded}"
            );
        }
    }

    #[test]
    fn a_star_allows_any_skill_and_makes_none_enough() {
        for policy in [Policy::Primary, Policy::Any] {
            let mut routing = routing(policy, Some("a"), "");
            routing.accept = names("*");
            for (loaded, miss) in [("a c", None), ("c", Some(Reason::WrongSkill))] {
                let loads = Loads {
                    loaded: names(loaded),
                    ..Loads::default()
                };
                assert_eq!(routing.miss(&loads), miss, "{policy} {loaded}");
            }
        }
    }

    #[test]
    fn a_verdict_is_settled_exactly_where_no_further_load_changes_it() {
        let skills = names("a b c");
        let subsets = ["", "a", "b", "c", "a b", "a c", "b c", "a b c"].map(names);
        let policies = [Policy::Primary, Policy::Any, Policy::Exact];
        for (policy, accept, reject, loaded) in
            itertools::iproduct!(policies, ["", "b", "b c", "*"], ["", "host:x"], &subsets)
        {
            let mut routing = routing(policy, Some("a"), reject);
            routing.accept = names(accept);
            let verdict = |more: &Names, others: &str| {
                let loads = Loads {
                    loaded: loaded | more,
                    others: names(others),
                    ..Loads::default()
                };
                (routing.rejects_any(&loads), routing.miss(&loads))
            };
            let now = verdict(&Names::new(), "");
            let stands = subsets.iter().all(|more| verdict(more, "x") == now);
            let is_settled = routing.is_settled(loaded, skills.iter());
            assert_eq!(is_settled, stands, "{routing:?} {loaded:?}");
        }
    }

    #[test]
    fn a_case_has_no_choice_only_where_it_could_not_have_gone_the_other_way() {
        for (expect, reject, not_offered, loaded, had_no_choice) in [
            (Some("a"), "", "a", "", true),
            (Some("a"), "", "a", "a", false),
            (Some("a"), "c", "c", "a", false),
            (None, "c d", "c", "", true),
            (None, "host:x", "host:x", "", true),
            (None, "host:x d", "host:x", "", false),
            (None, "", "", "", false),
        ] {
            let loads = Loads {
                loaded: names(loaded),
                not_offered: names(not_offered),
                ..Loads::default()
            };
            let routing = routing(Policy::Primary, expect, reject);
            assert_eq!(routing.had_no_choice(&loads), had_no_choice, "{routing:?}");
        }
    }
}

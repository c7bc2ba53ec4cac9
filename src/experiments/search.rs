//! Which suspects each launch goes without, and what the launches prove. No I/O.
//!
//! A fault's first copy lacks all of its suspects. If the fault stays, they are all cleared. If it
//! goes, they are put back one at a time, and those with which it returns are its cause. So a cause
//! always rests on two copies, one with the fault and one without, and the copying itself cannot
//! pass for one. Faults share a launch where their suspects cannot meet.

use std::collections::BTreeSet;

use crate::facts::{Code, Fact, Facts, Key};
use crate::verdict::finding::FindingCode;
use crate::verdict::suspect::{Suspect, SuspectCode};

/// The search for one fault's cause.
#[derive(Debug)]
pub struct SuspectSearch {
    pub key: Key,
    fact: Fact,
    /// Every suspect that it began with.
    pub tried: Vec<Suspect>,
    /// Those that are not cleared.
    pub suspects: Vec<Suspect>,
    state: SearchState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum SearchState {
    WithoutAll,
    /// The suspects before this one are needed, and this one is put back next.
    PuttingBack(usize),
    Ended(SearchOutcome),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SearchOutcome {
    Proven,
    /// The fault stayed without any of the suspects.
    Cleared,
    /// A launch did not show it, or was not made.
    Untried,
}

/// One launch: the suspects that its copy lacks, and the searches that it answers, by index.
#[derive(Debug, Default)]
pub struct Experiment {
    pub without: BTreeSet<Suspect>,
    pub searches: Vec<usize>,
}

impl SuspectSearch {
    pub fn new(key: Key, fact: Fact, suspects: Vec<Suspect>) -> Self {
        Self {
            key,
            fact,
            tried: suspects.clone(),
            suspects,
            state: SearchState::WithoutAll,
        }
    }

    pub fn conclusion(&self) -> SearchOutcome {
        match self.state {
            SearchState::Ended(conclusion) => conclusion,
            SearchState::WithoutAll | SearchState::PuttingBack(_) => SearchOutcome::Untried,
        }
    }

    /// What its next copy has to lack. `None` once it has ended.
    fn wanted(&self) -> Option<BTreeSet<Suspect>> {
        let mut wanted = self.suspects.clone();
        match self.state {
            SearchState::WithoutAll => {}
            SearchState::PuttingBack(index) => drop(wanted.remove(index)),
            SearchState::Ended(_) => return None,
        }
        Some(wanted.into_iter().collect())
    }

    /// Whether another fault's edit could make this one go away, in a copy that lacks `wanted`.
    fn is_disturbed_by(&self, edit: &Suspect, wanted: &BTreeSet<Suspect>) -> bool {
        use SuspectCode::*;
        let makes_room =
            |edit: &Suspect| matches!(edit.code, LongDescription | LongEntry | RivalCommand);
        let needs_room = self.fact.fault().is_some_and(|fault| {
            use FindingCode::*;
            matches!(fault.code, Code::Seen(DescriptionCut | DescriptionDropped))
        });
        !wanted.contains(edit)
            && (matches!(edit.code, OtherManifest | EmptyPath | RivalSkill)
                || self.tried.iter().any(|own| own.file == edit.file)
                || (needs_room && makes_room(edit) && !wanted.iter().any(makes_room)))
    }

    /// Takes the facts of the copy that it asked for, or `None` if that could not be launched.
    pub fn observe(&mut self, facts: Option<&Facts>) {
        let is_gone = facts.and_then(|facts| is_gone(&self.fact, facts.get(&self.key)?));
        let next = match (self.state, is_gone) {
            (SearchState::WithoutAll, Some(true)) => 0,
            (SearchState::PuttingBack(index), Some(false)) => index + 1,
            (SearchState::PuttingBack(index), Some(true)) => {
                self.suspects.remove(index);
                index
            }
            (SearchState::WithoutAll, Some(false)) => {
                self.state = SearchState::Ended(SearchOutcome::Cleared);
                return;
            }
            (SearchState::Ended(_), _) | (_, None) => {
                self.state = SearchState::Ended(SearchOutcome::Untried);
                return;
            }
        };
        self.state = match self.suspects.len() {
            // The fault is gone from an unedited copy, so the copy tells nothing of the original.
            0 => SearchState::Ended(SearchOutcome::Untried),
            count if count == next => SearchState::Ended(SearchOutcome::Proven),
            _ => SearchState::PuttingBack(next),
        };
    }
}

/// Whether the fault that `before` has is gone `after` an edit. `None` where that does not show.
pub fn is_gone(before: &Fact, after: &Fact) -> Option<bool> {
    match (before, after) {
        // A skill that is listed again may still lose its description, for a cause of its own.
        (_, Fact::Works) | (Fact::Broken(_), Fact::Partly(_)) => Some(true),
        (_, Fact::NotObserved(_) | Fact::NotApplicable) => None,
        (_, Fact::Partly(now) | Fact::Broken(now)) => {
            let was = before.fault()?;
            // Another fault may hide this one, and a greater share may be half of a fix.
            let amounts = was.amount.zip(now.amount);
            let has_grown = amounts.is_some_and(|(was, now)| was.is_less_than(now));
            (was.code == now.code && !has_grown).then_some(false)
        }
    }
}

/// The next launch, which answers as many searches as it can. `None` once all have ended.
pub fn next_experiment(searches: &[SuspectSearch]) -> Option<Experiment> {
    let mut experiment = Experiment::default();
    let mut taken = Vec::<(&SuspectSearch, BTreeSet<Suspect>)>::new();
    for (index, search) in searches.iter().enumerate() {
        let Some(wanted) = search.wanted() else {
            continue;
        };
        let is_disturbed =
            (experiment.without.iter()).any(|edit| search.is_disturbed_by(edit, &wanted));
        let mut further = wanted.difference(&experiment.without);
        let disturbs = further.any(|edit| {
            taken
                .iter()
                .any(|(other, its)| other.is_disturbed_by(edit, its))
        });
        if !is_disturbed && !disturbs {
            experiment.without.extend(wanted.iter().cloned());
            experiment.searches.push(index);
            taken.push((search, wanted));
        }
    }
    (!taken.is_empty()).then_some(experiment)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::Aspect;
    use crate::verdict::check_kind::CheckKind;
    use SuspectCode::*;

    fn search(skill: &str, suspects: &[&Suspect]) -> SuspectSearch {
        let key = Key::of_skill(skill, CheckKind::Listing, Aspect::Listed);
        let suspects = suspects.iter().copied().cloned().collect();
        SuspectSearch::new(key, Fact::broken(FindingCode::NotListed), suspects)
    }

    /// Runs the searches on a host that lists a skill where `works` says so. Returns the launches.
    fn run(
        searches: &mut [SuspectSearch],
        works: impl Fn(&str, &BTreeSet<Suspect>) -> bool,
    ) -> usize {
        let mut launches = 0;
        while let Some(experiment) = next_experiment(searches) {
            launches += 1;
            let mut facts = Facts::default();
            for search in &*searches {
                let does_work = works(&search.key.subject.name, &experiment.without);
                facts.record(
                    search.key.clone(),
                    Fact::works_if(does_work, FindingCode::NotListed),
                );
            }
            for index in experiment.searches {
                searches[index].observe(Some(&facts));
            }
        }
        launches
    }

    #[test]
    fn the_same_mistake_in_many_skills_takes_two_launches() {
        let names: Vec<_> = (0..50).map(|number| number.to_string()).collect();
        let of = |name: &String| search(name, &[&ByteOrderMark.in_file(name)]);
        let mut searches: Vec<_> = names.iter().map(of).collect();
        let launches = run(&mut searches, |skill, without| {
            skill != "7" && without.contains(&ByteOrderMark.in_file(skill))
        });
        assert_eq!(launches, 2);
        for (number, search) in searches.iter().enumerate() {
            let expected = if number == 7 {
                SearchOutcome::Cleared
            } else {
                SearchOutcome::Proven
            };
            assert_eq!(search.conclusion(), expected);
        }
    }

    #[test]
    fn only_what_has_to_go_is_blamed_whatever_else_is_searched_for() {
        let manifest = OtherManifest.in_file("plugin.json");
        let [mark, colon, hash] =
            [ByteOrderMark, NotYaml, UnquotedHash].map(|code| code.in_file("a"));
        let innocent = ByteOrderMark.in_file("b");
        let mut searches = [
            search("a", &[&manifest, &mark, &hash, &colon]),
            search("b", &[&innocent]),
            search("c", &[&manifest]),
        ];
        run(&mut searches, |skill, without| match skill {
            "a" => without.contains(&mark) && without.contains(&colon),
            _ => without.contains(&manifest),
        });
        assert_eq!(searches[0].suspects, [mark, colon]);
        assert_eq!(searches[2].suspects, [manifest]);
        use SearchOutcome::*;
        assert_eq!(
            searches.map(|one| one.conclusion()),
            [Proven, Cleared, Proven]
        );
    }

    #[test]
    fn nothing_is_proven_by_a_copy_that_always_works_or_was_not_launched() {
        let mark = ByteOrderMark.in_file("a");
        let mut searches = [search("a", &[&mark])];
        run(&mut searches, |_, _| true);
        assert_eq!(searches[0].conclusion(), SearchOutcome::Untried);
        let mut unlaunched = search("a", &[&mark]);
        unlaunched.observe(None);
        assert_eq!(unlaunched.conclusion(), SearchOutcome::Untried);
    }
}

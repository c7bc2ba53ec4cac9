//! Finding the causes of an inspection's faults, by launching edited copies of its set-up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use tokio::task::block_in_place;

use crate::checks::HostWarnings;
use crate::collection::skill::Quirk;
use crate::experiments::copy;
use crate::experiments::search::{self, SearchOutcome, SuspectSearch};
use crate::experiments::suspects::SuspectFinder;
use crate::facts::{Aspect, Code, Facts, Key};
use crate::files::scratch::Scratch;
use crate::trial::TrialContext;
use crate::trial::target::Target;
use crate::verdict::cause::{Causes, LossCause};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::verdict::finding::{FindingCode, Severity};
use crate::verdict::receipt::Observation;
use crate::verdict::suspect::{Diagnosis, Suspect, SuspectCode};

/// The most copies that one inspection launches. A cause that needs more stays a guess.
const MOST_EXPERIMENTS: usize = 10;

/// A target whose set-up is an edited copy, with the folder that holds it.
pub struct EditedTarget {
    pub target: Arc<Target>,
    _folder: Scratch,
}

impl EditedTarget {
    pub fn new(
        context: &TrialContext,
        target: &Target,
        without: &BTreeSet<Suspect>,
    ) -> Result<Self> {
        let folder = context.scratch.child()?;
        let host = (target.variant.host.as_str(), &*target.host);
        let set_up =
            block_in_place(|| copy::without(&target.set_up, host, without, folder.path()))?;
        let target = Target {
            set_up: Arc::new(set_up),
            ..target.clone()
        };
        Ok(Self {
            target: Arc::new(target),
            _folder: folder,
        })
    }
}

/// Searches for the cause of each fault that has a suspect. `launch` gives a target's facts in some
/// checks, or `None` if the host did not get through.
pub async fn search(
    context: &TrialContext,
    target: &Target,
    facts: &Facts,
    launch: impl AsyncFn(&Arc<Target>, &BTreeSet<CheckKind>) -> Option<Facts>,
) -> Vec<SuspectSearch> {
    let mut searches = block_in_place(|| searches_for(target, facts));
    for _ in 0..MOST_EXPERIMENTS {
        let Some(experiment) = search::next_experiment(&searches) else {
            break;
        };
        tracing::debug!("trying a copy without {:?}", experiment.without);
        let keys = experiment
            .searches
            .iter()
            .map(|index| &searches[*index].key);
        let check_kinds = keys.flat_map(checks_that_show).collect();
        let seen = match EditedTarget::new(context, target, &experiment.without) {
            Ok(copy) => launch(&copy.target, &check_kinds).await,
            Err(error) => {
                tracing::debug!("the copy was not tried: {error:#}");
                None
            }
        };
        for index in experiment.searches {
            searches[index].observe(seen.as_ref());
        }
    }
    searches
}

fn searches_for(target: &Target, facts: &Facts) -> Vec<SuspectSearch> {
    let finder = SuspectFinder {
        set_up: &target.set_up,
        host: &target.host,
        facts,
    };
    let mut searches = Vec::new();
    // What fails for a plain skill too has its cause in the host.
    for (key, fault) in facts
        .faults()
        .filter(|(_, fault)| fault.severity != Severity::Host)
    {
        let suspects = finder.suspects_of(key, fault);
        if let Some(fact) = facts.get(key).filter(|_| !suspects.is_empty()) {
            searches.push(SuspectSearch::new(key.clone(), fact.clone(), suspects));
        }
    }
    searches
}

/// The checks that fill a key.
fn checks_that_show(key: &Key) -> Vec<CheckKind> {
    match (&key.aspect, key.check_kind) {
        // A hook's later runs are compared with its first.
        (Aspect::Hook(_) | Aspect::HookText(_), check_kind)
            if check_kind != CheckKind::FrontMatter =>
        {
            vec![CheckKind::Context, check_kind]
        }
        // A call shows whether a command hides a skill.
        (_, CheckKind::Listing) => vec![CheckKind::Tool],
        (Aspect::Installed, _) => Vec::new(),
        (_, check_kind) => vec![check_kind],
    }
}

/// Gives each fault what the searches have found and what the host has said of it, and takes the
/// guesses that they contradict out of the facts and of the trial's own account.
pub fn record(
    target: &Target,
    (searches, warnings): (Vec<SuspectSearch>, &HostWarnings),
    facts: &mut Facts,
    observation: &mut Observation,
) {
    let mut diagnoses = BTreeMap::<Key, Diagnosis>::new();
    let skills = &target.set_up.collection().skills;
    for (key, fault) in facts.faults() {
        let skill = skills.get(&key.subject.name);
        let is_own = key.subject.kind == PartKind::Skill && fault.severity != Severity::Host;
        if let Some(said) = skill
            .filter(|_| is_own)
            .and_then(|skill| warnings.about(skill, key.check_kind))
        {
            diagnoses.entry(key.clone()).or_default().said = Some(said);
        }
    }
    for (key, said) in take_refusals(target, facts, &mut observation.not_covered) {
        diagnoses.entry(key).or_default().said = Some(said);
    }
    for search in searches {
        let conclusion = search.conclusion();
        if search.key.check_kind == CheckKind::Listing
            && drop_guess(&search, &mut observation.causes)
        {
            facts.forget_cause(&search.key);
        }
        let file = facts.file_defining(&search.key.subject);
        let has_tried_its_file = search.tried.iter().any(|one| Some(&*one.file) == file);
        if conclusion == SearchOutcome::Cleared && has_tried_its_file {
            facts.forget_line_of_mistake(&search.key);
        }
        let fault = facts.get(&search.key).and_then(|fact| fact.fault());
        let has_guess = fault.is_some_and(|fault| fault.cause.is_some());
        let is_shown = match conclusion {
            SearchOutcome::Proven => true,
            SearchOutcome::Untried => !has_guess && !search.suspects.is_empty(),
            SearchOutcome::Cleared => false,
        };
        if is_shown {
            let diagnosis = diagnoses.entry(search.key).or_default();
            diagnosis.suspects = search.suspects;
            diagnosis.proven = conclusion == SearchOutcome::Proven;
        }
    }
    for (key, diagnosis) in diagnoses {
        facts.diagnose(&key, diagnosis);
    }
    if has_fitted_by_fixing(facts, &observation.causes) {
        observation.listing_fit.fit = None;
    }
}

/// Whether nothing is lost to the budget, and a description is lost to the way it is written. A
/// cut description is written anew, which fixes it, so the length that was found means nothing.
fn has_fitted_by_fixing(facts: &Facts, guesses: &Causes) -> bool {
    use SuspectCode::{LongDescription, LongEntry};
    let is_budget = |guess: &LossCause| matches!(guess, LossCause::Budget { .. });
    let of_listing = facts
        .faults()
        .filter(|(key, _)| key.check_kind == CheckKind::Listing);
    let of_descriptions = of_listing.filter(|(_, fault)| fault.amount.is_some());
    let mut causes = of_descriptions.flat_map(|(_, fault)| fault.proven_suspects());
    !guesses.keys().any(is_budget)
        && causes.any(|cause| !matches!(cause.code, LongDescription | LongEntry))
}

/// Moves the host's words for refusing a plugin from what was not tested to that plugin's fault.
fn take_refusals(
    target: &Target,
    facts: &Facts,
    gaps: &mut BTreeSet<NotCovered>,
) -> Vec<(Key, String)> {
    let refused = facts.faults();
    let refused = refused.filter(|(_, fault)| fault.code == Code::Seen(FindingCode::PluginRefused));
    let refused: Vec<_> = refused.map(|(key, _)| key).collect();
    // Of several plugins, only a refusal that names one is known to be about it.
    let is_alone = refused.len() == 1 && target.set_up.sources.neighbours.is_empty();
    let mut taken = Vec::new();
    for key in refused {
        let is_about_plugin = |gap: &NotCovered| {
            gap.why == Gap::Refused && (is_alone || gap.name.contains(&key.subject.name))
        };
        let said = gaps
            .extract_if(.., is_about_plugin)
            .map(|gap| gap.name)
            .join("; ");
        if !said.is_empty() {
            taken.push((key.clone(), said));
        }
    }
    taken
}

/// Takes a skill out of the guess about its listing, where its search has contradicted that.
/// Returns whether it did.
fn drop_guess(search: &SuspectSearch, guesses: &mut Causes) -> bool {
    let is_among = |suspects: &[Suspect], guess: &LossCause| {
        suspects
            .iter()
            .any(|suspect| Some(suspect.code) == suspect_for(guess))
    };
    let mut has_dropped = false;
    guesses.retain(|guess, skills| {
        let is_contradicted = match search.conclusion() {
            SearchOutcome::Proven => !is_among(&search.suspects, guess),
            SearchOutcome::Cleared => is_among(&search.tried, guess),
            SearchOutcome::Untried => false,
        };
        has_dropped |= is_contradicted && skills.remove(&search.key.subject.name);
        !skills.is_empty()
    });
    has_dropped
}

/// The suspect whose edit tries a guess.
fn suspect_for(guess: &LossCause) -> Option<SuspectCode> {
    Some(match guess {
        LossCause::UnreadRoot { .. } => SuspectCode::UnreadFolder,
        LossCause::NotInstalled { .. } => SuspectCode::Link,
        LossCause::Quirk { quirk } => match quirk.parse().ok()? {
            Quirk::UnquotedColon => SuspectCode::NotYaml,
            Quirk::LinkedFile => SuspectCode::Link,
            Quirk::LowerCaseFile => SuspectCode::FileName,
            // The others have the same name, or no edit.
            _ => quirk.parse().ok()?,
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::{Fact, Fault};
    use crate::verdict::finding::Amount;

    #[test]
    fn no_length_is_given_where_a_cut_has_only_fixed_a_description() {
        let dropped_for = |code: SuspectCode| {
            let key = Key::of_skill("a", CheckKind::Listing, Aspect::Listed);
            let fault =
                Fault::from(FindingCode::DescriptionDropped).with_amount(Amount::percent(0));
            let mut facts = Facts::default();
            facts.record(key.clone(), Fact::Partly(fault));
            let diagnosis = Diagnosis {
                suspects: vec![code.in_file("a/SKILL.md")],
                proven: true,
                ..Diagnosis::default()
            };
            facts.diagnose(&key, diagnosis);
            facts
        };
        let budget = LossCause::Budget {
            listing_chars: 9000,
            lost_chars: 300,
            proven: true,
            said: None,
            note: None,
        };
        let over_budget = Causes::from([(budget, ["b".to_owned()].into())]);
        let broken = dropped_for(SuspectCode::Unindented);
        assert!(has_fitted_by_fixing(&broken, &Causes::new()));
        assert!(!has_fitted_by_fixing(&broken, &over_budget));
        let long = dropped_for(SuspectCode::LongDescription);
        assert!(!has_fitted_by_fixing(&long, &Causes::new()));
    }
}

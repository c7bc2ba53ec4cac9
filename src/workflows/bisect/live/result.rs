//! What a live search has found, as fields and in words.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::conditions::WORKING_TREE;
use super::ends::EndSummary;
use super::experiments::{LiveExperiments, Stopped};
use crate::files::text::{comma_separated, counted};
use crate::report::terminal;
use crate::report::words::{self, mark, printable};
use crate::stats::cause_search::{Conclusion, Factor, Mix};
use crate::stats::pairs::PairCounts;
use crate::stats::scope::Field;
use crate::verdict::codes::codes;
use crate::verdict::usage::Spending;
use crate::workflows::CommandResult;
use crate::workflows::bisect::BisectResult;

/// How many skills and files a note names.
const PARTS_NAMED: usize = 5;

codes! {
    /// Why a case began to fail.
    BisectCause {
        /// A release of the host.
        Host,
        /// A commit of the user's, or their uncommitted changes.
        Revision,
        Model,
        /// The host's `env` or `settings` in the config.
        Settings,
        /// What passed then fails today, with nothing of the user's changed.
        Provider,
        /// No one change explains it.
        Several,
        /// The failing end passes today.
        NotReproduced,
    }
}

/// What only `--live` has in its result.
#[derive(Serialize, JsonSchema)]
pub struct LiveSearch {
    case: String,
    host: String,
    /// Null where the trials did not show one.
    cause: Option<BisectCause>,
    good: EndSummary,
    bad: EndSummary,
    /// What differs between the two ends.
    factors: Vec<Factor>,
    /// In the order in which they were made.
    comparisons: Vec<PairedRun>,
    trials: u32,
    #[serde(flatten)]
    spending: Spending,
    /// Nothing is left to search.
    #[serde(skip)]
    pub is_answered: bool,
}

/// The pairs of trials on two sides.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Comparison")]
pub struct PairedRun {
    pub run: String,
    pub from: String,
    pub to: String,
    #[serde(flatten)]
    pub counts: PairCounts,
    #[serde(skip)]
    pub sides: [Mix; 2],
}

/// A cause or none, a sentence on it, and what to do next.
type Explanation = (Option<BisectCause>, String, String);

pub fn of(search: &LiveExperiments, conclusion: &Result<Conclusion, Stopped>) -> BisectResult {
    let mut result = BisectResult::default();
    let mut notes = notes_on_ends(search);
    if let Err(Stopped(reasons)) = conclusion {
        notes.extend_from_slice(reasons);
    }
    let mut is_exact = true;
    // A step is named only where both ends ran with all that their stored runs had.
    let is_restored = search
        .ends
        .iter()
        .all(|end| end.summary.not_restored.is_empty());
    if let Ok(Conclusion::Step {
        factor,
        last_good,
        first_bad,
        skipped,
    }) = conclusion
        && is_restored
    {
        let value = |position: &_| search.value(*factor, *position);
        result.last_good = Some(value(last_good));
        result.first_bad = Some(value(first_bad));
        result.skipped = skipped.iter().map(value).collect();
        if !skipped.is_empty() {
            let skipped = comma_separated(&result.skipped);
            notes.push(format!(
                "It may be any of these, which could not be tested: {skipped}."
            ));
        } else if !search.steps.contains_key(factor) {
            notes.push("It may be any step between the two, which could not be listed.".into());
        }
        is_exact = skipped.is_empty() && search.steps.contains_key(factor);
    }
    let (cause, sentence, next_step) = match conclusion {
        // What is missing from an end may be the cause, or may hide it.
        Ok(
            Conclusion::Step { .. }
            | Conclusion::Undone(..)
            | Conclusion::OnlyTogether(_)
            | Conclusion::NoneAlone,
        ) if !is_restored => (
            None,
            "an end is not all that it was, so what differs today may not be the cause".into(),
            "name two commits or versions with --good and --bad, to compare those as they are"
                .into(),
        ),
        Ok(Conclusion::GoodEndFails) if !is_restored => (
            None,
            "the good end fails today, but an end is not all that it was".into(),
            "undo by hand what could not be brought back; if the case still fails, the provider \
             has changed"
                .into(),
        ),
        Ok(conclusion) => answer(search, conclusion, is_exact),
        Err(_) => (
            None,
            "the search was cut short".into(),
            "run the same command within a day, and it goes on from these trials".into(),
        ),
    };
    let [good, bad] = search.ends.each_ref().map(|end| end.summary.clone());
    let pairs = search.comparisons.iter().map(|one| one.counts.pairs);
    let live = LiveSearch {
        case: search.planner.case.id.clone(),
        host: search.planner.choice.file.name.clone(),
        cause,
        good,
        bad,
        factors: search.factors.clone(),
        comparisons: search.comparisons.clone(),
        trials: 2 * pairs.sum::<u32>(),
        spending: search.spending,
        is_answered: is_exact && cause.is_some_and(|cause| cause != BisectCause::NotReproduced),
    };
    let code = cause.map_or(String::new(), |cause| format!(" [{cause}]"));
    let headline = format!("{} on {}: {sentence}{code}", live.case, live.host);
    let spent = words::spending(live.spending).map_or(String::new(), |spent| format!(", {spent}"));
    let closing = format!("{}{spent}", counted(live.trials as usize, "trial"));
    let rates = rates(search);
    result.tried = rates.iter().map(|(label, _)| label.clone()).collect();
    result.live = Some(live);
    let rates = rates
        .iter()
        .map(|(label, [passed, of])| format!("  {}: passed {passed} of {of}\n", printable(label)));
    result.report = format!(
        "{} {}\n{}{}\nNext: {}.\n{closing}.\n",
        mark(result.outcome()),
        printable(&headline),
        rates.format(""),
        terminal::notes(&notes),
        printable(&next_step)
    );
    result
}

fn answer(search: &LiveExperiments, conclusion: &Conclusion, is_exact: bool) -> Explanation {
    let [good, bad] = search.ends.each_ref().map(|end| &end.summary);
    let several = |sentence: &str, factors: &[Factor], next_step: &str| {
        let sentence = format!("{sentence}: {}", comma_separated(factors));
        (Some(BisectCause::Several), sentence, next_step.to_owned())
    };
    let (cause, sentence, next_step) = match conclusion {
        Conclusion::Step {
            factor,
            last_good,
            first_bad,
            ..
        } => {
            let values = [last_good, first_bad].map(|position| search.value(*factor, *position));
            return blame(search, *factor, values, is_exact);
        }
        Conclusion::Undone(factor, position) => {
            let commit = search.value(*factor, *position);
            let sentence = format!(
                "it began to fail at commit {commit:.12}, but some or all of that has been undone \
                 since, so it may not be why it fails now"
            );
            let next_step = "`skill-canary explain` shows how the case fails now";
            return (None, sentence, next_step.to_owned());
        }
        Conclusion::OnlyTogether(factors) => {
            let sentence = "it fails only with these changes together";
            return several(sentence, factors, "put any one of them back");
        }
        Conclusion::NoneAlone => {
            let sentence = "it passes with all of these put back, and with none of them alone";
            let next_step = "put them back, then search one at a time with --good and --bad";
            return several(sentence, &search.factors, next_step);
        }
        Conclusion::BadEndPasses if !bad.not_restored.is_empty() => (
            Some(BisectCause::NotReproduced),
            "the failing end passes today, but is not all that it was",
            "run the case again; if it passes, the cause may have been in what is gone",
        ),
        Conclusion::BadEndPasses => (
            Some(BisectCause::NotReproduced),
            "the failing end passes today",
            "run the case again; if it fails now and then, `skill-canary explain` shows how",
        ),
        // The provider is blamed only for what was seen to pass, and was brought back whole.
        Conclusion::GoodEndFails if good.run.is_none() => (
            None,
            "the good end fails too, and no stored run shows that it ever passed",
            "give an earlier --good; if this one did pass, the provider has changed",
        ),
        Conclusion::GoodEndFails if good.has_other_endpoint => (
            Some(BisectCause::Provider),
            "what passed then fails today, at another endpoint",
            "run this again with the old --endpoint, to tell the two providers apart",
        ),
        Conclusion::GoodEndFails => (
            Some(BisectCause::Provider),
            "what passed then fails today, with nothing of yours changed",
            "name a dated version of the model, or fit the skill to the model as it is now",
        ),
        Conclusion::Unsettled => (
            None,
            "the trials showed no cause",
            "a fall of less than about 0.4 is too small to place; `skill-canary explain` shows \
             how the case fails",
        ),
    };
    (cause, sentence.to_owned(), next_step.to_owned())
}

fn blame(
    search: &LiveExperiments,
    factor: Factor,
    [good, bad]: [String; 2],
    is_exact: bool,
) -> Explanation {
    let broke_it = |step: &str, good: &str, bad: &str| {
        if is_exact {
            format!("{step} {bad} broke it")
        } else {
            format!("a {step} after {good} broke it, by {bad}")
        }
    };
    let host = &search.planner.choice.file.name;
    match factor {
        Factor::Host => (
            Some(BisectCause::Host),
            broke_it("release", &good, &bad),
            format!(
                "stay on {good}; `skill-canary upgrade --host {host} --from {good} --to {bad}` \
                 shows what changed"
            ),
        ),
        Factor::Revision if bad == WORKING_TREE => (
            Some(BisectCause::Revision),
            "uncommitted changes broke it".into(),
            format!(
                "`git diff {good:.12}` shows them, and `git status --ignored` the files that git does not track"
            ),
        ),
        Factor::Revision if good == WORKING_TREE => (
            Some(BisectCause::Revision),
            format!("it passes with your uncommitted changes, and fails at commit {bad:.12}"),
            format!("`git diff {bad:.12}` shows what differs"),
        ),
        Factor::Revision => (
            Some(BisectCause::Revision),
            broke_it("commit", &format!("{good:.12}"), &format!("{bad:.12}")),
            format!("`git diff {good:.12} {bad:.12}` shows what changed"),
        ),
        Factor::Model => (
            Some(BisectCause::Model),
            match &search.commit_of_model {
                Some(commit) => format!(
                    "the change of model from {good} to {bad}, in commit {commit:.12}, broke it"
                ),
                None => format!("the change of model from {good} to {bad} broke it"),
            },
            format!("set the model to {good}, or fit the skill to {bad}"),
        ),
        Factor::Settings => (
            Some(BisectCause::Settings),
            "the change to the host's settings broke it".into(),
            "put back the `env` and `settings` that its [[host]] had at the good end".into(),
        ),
    }
}

/// How often the case passed under each set of conditions, from the good end to the bad.
fn rates(search: &LiveExperiments) -> Vec<(String, [u32; 2])> {
    let mut by_mix = BTreeMap::<Mix, [u32; 2]>::new();
    for PairedRun { sides, counts, .. } in &search.comparisons {
        for (mix, passed) in sides.iter().zip([counts.passed_from, counts.passed_to]) {
            let sums = by_mix.entry(*mix).or_default();
            *sums = [sums[0] + passed, sums[1] + counts.pairs];
        }
    }
    // Mixes that differ only in a factor that both ends share are the same.
    let mut rates = Vec::<(String, [u32; 2])>::new();
    for (mix, [passed, of]) in by_mix {
        let label = search.label(mix);
        match rates.iter_mut().find(|(other, _)| *other == label) {
            Some((_, sums)) => *sums = [sums[0] + passed, sums[1] + of],
            None => rates.push((label, [passed, of])),
        }
    }
    rates
}

/// Where an end is not simply its commit, or not all that its run had.
pub fn notes_on_ends(search: &LiveExperiments) -> Vec<String> {
    let mut notes = Vec::new();
    for (name, end) in ["good", "bad"].into_iter().zip(&search.ends) {
        if end.summary.uncommitted_changes {
            let instead = match end.files_name() {
                WORKING_TREE => "The working tree is run in its place".to_owned(),
                commit => format!("Commit {commit:.12} is run, without them"),
            };
            let what = if end.summary.only_ignored {
                "files that git ignores"
            } else {
                "uncommitted changes"
            };
            notes.push(format!("The {name} end had {what}. {instead}."));
        }
        if !end.summary.not_restored.is_empty() {
            let in_words = |field: &Field| match (field, &end.summary.other_parts[..]) {
                (Field::Collection, []) => "files that no commit has".to_owned(),
                (Field::Collection, parts) => words::first_of(parts, PARTS_NAMED),
                _ => format!("its {field}"),
            };
            notes.push(format!(
                "Of the {name} end, this could not be brought back: {}.",
                comma_separated(end.summary.not_restored.iter().map(in_words))
            ));
        }
    }
    notes
}

//! Whether a new description is better than the old, and which prompts to try next to find out.
//!
//! The skill's own prompts come first. Then each rival's prompts are weighed apart, so that one
//! rival's loss cannot hide among the others. `docs/statistics.md` has the error rates.

use itertools::Itertools;

use super::pairs::{self, PairCounts};
use super::sequential::{Decision, Pairs, StoppingRule};
use crate::verdict::codes::{Outcome, codes};

/// With fewer of the skill's own prompts, a gain says little about any others.
pub const FEWEST_HELD_OUT: usize = 4;
/// Repeats can make a gain on one prompt look certain. The prompts won must lead by this many.
const FEWEST_NET_WINS: i32 = 2;
/// One prompt among many hardly moves its group, so it counts as lost after this many lost pairs
/// out of as many.
const PAIRS_TO_LOSE_A_PROMPT: u32 = 5;
/// The pairs that a group gets at a time, once each of its prompts has had one.
const PAIRS_PER_STEP: usize = 3;
/// Applied with the sides swapped, so that its alarm is a gain.
const GAIN: StoppingRule = StoppingRule::new(3.2, -2.2, 45);
/// It is slower to give the all-clear than the rule of `diff`, since a file is changed on its word.
const LOSS: StoppingRule = StoppingRule::new(3.5, -3.0, 60);

codes! {
    /// What became of a new description. From the best to the worst.
    TuneVerdict {
        Better,
        /// It is shorter, and no loss was seen.
        AsGood,
        Unknown,
        NoBetter,
        /// It takes a rival's prompts, or loads where it must not.
        Steals,
    }
}

/// What a new description has to be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TuningGoal {
    Better,
    AsGood,
}

/// What a prompt is to the skill that is being tuned.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum PromptRole {
    /// It should load the skill.
    Own,
    /// It should load this other skill. A rival that is not close gets one pair of each prompt, and
    /// more only after a loss.
    Rival { skill: String, is_close: bool },
    /// All that counts is that it does not load the skill.
    StayOut { is_close: bool },
}

/// What one prompt's pairs have shown so far.
#[derive(Debug, Clone)]
pub struct TuningPrompt {
    pub role: PromptRole,
    pub counts: PairCounts,
    /// The failed trials in which the skill loaded, with the old description and with the new.
    pub wrong_loads: [u32; 2],
    /// It can have another pair.
    pub is_open: bool,
}

#[derive(Debug, PartialEq)]
pub enum TuningStep {
    /// Add a pair to each of these prompts, by index.
    Try(Vec<usize>),
    Done(TuneVerdict),
}

/// What one group of prompts shows.
#[derive(PartialEq)]
enum GroupResult {
    Passed,
    Failed,
    Unknown,
    Needs(Vec<usize>),
}

/// Some prompts, each with its index.
type PromptGroup<'a> = [(usize, &'a TuningPrompt)];

impl TuneVerdict {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Better | Self::AsGood => Outcome::Passed,
            Self::NoBetter | Self::Steals => Outcome::Failed,
            Self::Unknown => Outcome::Undecided,
        }
    }
}

impl TuningPrompt {
    /// Its counts, with each trial in which the skill stayed out as a pass.
    fn stayed_out(&self) -> PairCounts {
        let mut counts = self.counts.clone();
        counts.passed_from = counts.pairs - counts.unfinished_from - self.wrong_loads[0];
        counts.passed_to = counts.pairs - counts.unfinished_to - self.wrong_loads[1];
        counts
    }

    /// The counts that its role is judged by.
    fn judged(&self) -> PairCounts {
        match self.role {
            PromptRole::StayOut { .. } => self.stayed_out(),
            PromptRole::Own | PromptRole::Rival { .. } => self.counts.clone(),
        }
    }

    /// How many more of its trials went right with the new description.
    pub fn gain(&self) -> i32 {
        let counts = self.judged();
        counts.passed_to as i32 - counts.passed_from as i32
    }

    /// Whether the skill loaded on it by mistake more often with the new description.
    pub fn has_more_wrong_loads(&self) -> bool {
        self.role != PromptRole::Own && self.wrong_loads[1] > self.wrong_loads[0]
    }

    fn has_lost_every_pair(&self) -> bool {
        let counts = self.judged();
        let is_taken = self.role != PromptRole::Own && self.wrong_loads == [0, counts.pairs];
        let is_lost = self.gain() == -(counts.pairs as i32) && counts.unfinished_to == 0;
        counts.pairs > 0 && (is_taken || is_lost)
    }
}

/// The verdict that the pairs so far allow, or the prompts that need another.
pub fn next_step(goal: TuningGoal, prompts: &[TuningPrompt]) -> TuningStep {
    let (own, others): (Vec<_>, Vec<_>) =
        (prompts.iter().enumerate()).partition(|(_, prompt)| prompt.role == PromptRole::Own);
    let gain = gain_in(&own);
    let is_better = gain == GroupResult::Passed;
    let of_own = match goal {
        TuningGoal::Better => gain,
        TuningGoal::AsGood => as_good_in(&own),
    };
    let verdict = match of_own {
        GroupResult::Needs(more) => return TuningStep::Try(more),
        GroupResult::Passed if is_better => TuneVerdict::Better,
        GroupResult::Passed => TuneVerdict::AsGood,
        GroupResult::Failed => TuneVerdict::NoBetter,
        GroupResult::Unknown => TuneVerdict::Unknown,
    };
    // A text that is refused already is only screened, so that the user learns if it steals too.
    let is_accepted = verdict.outcome() == Outcome::Passed;
    let groups = (others.iter().copied()).into_group_map_by(|(_, prompt)| &prompt.role);
    let findings = groups.into_iter().map(|(role, group)| {
        let is_close = matches!(
            role,
            PromptRole::Rival { is_close: true, .. } | PromptRole::StayOut { is_close: true }
        );
        no_loss_in(&group, is_close && is_accepted)
    });
    let findings: Vec<_> = findings.collect();
    // A rival that fails either way has no rate to lose, and the skill may still take its prompts.
    let stayed_out = others.iter().map(|(_, one)| one.stayed_out().as_seen());
    let intrudes = LOSS.decide(stayed_out.sum()) == Some(Decision::Dropped);
    if intrudes || findings.contains(&GroupResult::Failed) {
        return TuningStep::Done(TuneVerdict::Steals);
    }
    let needed = findings.iter().flat_map(|finding| match finding {
        GroupResult::Needs(more) => more.clone(),
        _ => Vec::new(),
    });
    let needed: Vec<_> = needed.sorted().collect();
    if !needed.is_empty() {
        TuningStep::Try(needed)
    } else if is_accepted && findings.contains(&GroupResult::Unknown) {
        TuningStep::Done(TuneVerdict::Unknown)
    } else {
        TuningStep::Done(verdict)
    }
}

/// Whether the new description passes more often. That has to hold with every unfinished trial
/// counted against it, and "no better" with every one counted for it.
fn gain_in(group: &PromptGroup) -> GroupResult {
    if let Some(untried) = untried_in(group) {
        return untried;
    }
    let decide = |view: fn(&PairCounts) -> Pairs| {
        let sum: Pairs = group.iter().map(|(_, one)| view(&one.counts)).sum();
        GAIN.decide(sum.swapped())
    };
    let net_wins: i32 = group.iter().map(|(_, one)| one.gain().signum()).sum();
    match decide(PairCounts::worst_case) {
        Some(Decision::Dropped) if net_wins >= FEWEST_NET_WINS => GroupResult::Passed,
        Some(Decision::Dropped) => GroupResult::Failed,
        Some(_) if decide(PairCounts::best_case) == Some(Decision::Dropped) => GroupResult::Unknown,
        Some(_) => GroupResult::Failed,
        None => more_of(group),
    }
}

/// Whether the new description loses nothing, and was seen to load its skill at all.
fn as_good_in(group: &PromptGroup) -> GroupResult {
    match no_loss_in(group, true) {
        GroupResult::Passed if group.iter().all(|(_, one)| one.counts.passed_to == 0) => {
            GroupResult::Failed
        }
        finding => finding,
    }
}

/// Whether a group does as well as before. Unless `is_thorough`, pairs that show no loss at all are
/// enough, however few.
fn no_loss_in(group: &PromptGroup, is_thorough: bool) -> GroupResult {
    if let Some(untried) = untried_in(group) {
        return untried;
    }
    let losing = group.iter().filter(|(_, one)| one.has_lost_every_pair());
    let losing: Vec<_> = losing.copied().collect();
    if (losing.iter()).any(|(_, one)| one.counts.pairs >= PAIRS_TO_LOSE_A_PROMPT) {
        return GroupResult::Failed;
    }
    let counts: Vec<_> = group.iter().map(|(_, one)| one.judged()).collect();
    let is_spared = !is_thorough && !counts.iter().any(PairCounts::may_be_down);
    match pairs::decide(&counts, LOSS) {
        Some(Decision::Dropped) => GroupResult::Failed,
        _ if !losing.is_empty() => more_of(&losing),
        _ if is_spared => GroupResult::Passed,
        Some(Decision::NoDrop) => GroupResult::Passed,
        Some(Decision::Unsettled) => GroupResult::Unknown,
        None => more_of(group),
    }
}

/// Nothing is decided before each prompt has had a pair that counts.
fn untried_in(group: &PromptGroup) -> Option<GroupResult> {
    let untried = group.iter().filter(|(_, one)| one.counts.pairs == 0);
    let untried: Vec<_> = untried.collect();
    if untried.iter().any(|(_, one)| !one.is_open) {
        return Some(GroupResult::Unknown);
    }
    let indices: Vec<_> = untried.iter().map(|(index, _)| *index).collect();
    (!indices.is_empty()).then_some(GroupResult::Needs(indices))
}

/// The prompts that have had the fewest pairs.
fn more_of(group: &PromptGroup) -> GroupResult {
    let open = group.iter().filter(|(_, one)| one.is_open);
    let open = open.sorted_by_key(|(_, one)| one.counts.tried());
    let next: Vec<_> = open.take(PAIRS_PER_STEP).map(|(index, _)| *index).collect();
    if next.is_empty() {
        GroupResult::Unknown
    } else {
        GroupResult::Needs(next)
    }
}

/// How many of a skill's own prompts the writer is shown. The rest are held out.
pub fn shown_to_writer(own: usize) -> usize {
    own / 3
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNS: usize = 1000;

    /// Prompts of one role: how many, and their pass rates with the old text and the new.
    type Kind = (PromptRole, usize, [f64; 2]);

    fn rival(skill: &str, is_close: bool) -> PromptRole {
        let skill = skill.to_owned();
        PromptRole::Rival { skill, is_close }
    }

    fn untried(role: &PromptRole) -> TuningPrompt {
        TuningPrompt {
            role: role.clone(),
            counts: PairCounts::default(),
            wrong_loads: [0, 0],
            is_open: true,
        }
    }

    /// One comparison: its verdict, and its trials.
    fn compare(
        goal: TuningGoal,
        kinds: &[Kind],
        random: &mut fastrand::Rng,
    ) -> (TuneVerdict, usize) {
        let each = kinds
            .iter()
            .flat_map(|(role, count, rates)| vec![(untried(role), *rates); *count]);
        let (mut prompts, rates): (Vec<_>, Vec<_>) = each.unzip();
        let mut trials = 0;
        loop {
            let indices = match next_step(goal, &prompts) {
                TuningStep::Done(verdict) => return (verdict, trials),
                TuningStep::Try(indices) => indices,
            };
            for index in indices {
                let [old, new] = rates[index].map(|rate| u32::from(random.f64() < rate));
                let prompt = &mut prompts[index];
                prompt.counts.pairs += 1;
                prompt.counts.passed_from += old;
                prompt.counts.passed_to += new;
                if matches!(prompt.role, PromptRole::StayOut { .. }) {
                    prompt.wrong_loads[0] += 1 - old;
                    prompt.wrong_loads[1] += 1 - new;
                }
                trials += 2;
            }
        }
    }

    /// The share of seeded runs that accept the text, and their median trials. Of the 20 prompts,
    /// 10 are the skill's own and 5 are each of two rivals'.
    fn simulate(goal: TuningGoal, own: [f64; 2], first_rival: [f64; 2]) -> (f64, usize) {
        let shown = shown_to_writer(10);
        let kinds = [
            (PromptRole::Own, 10 - shown, own),
            (rival("a", true), 5, first_rival),
            (rival("b", true), 5, [0.9, 0.9]),
        ];
        let mut random = fastrand::Rng::with_seed(25);
        let runs = (0..RUNS).map(|_| compare(goal, &kinds, &mut random));
        let (verdicts, mut trials): (Vec<_>, Vec<_>) = runs.unzip();
        let accepted = verdicts
            .iter()
            .filter(|one| one.outcome() == Outcome::Passed);
        trials.sort_unstable();
        // Each prompt that is shown has one trial, and the writer is one more.
        let found = (
            accepted.count() as f64 / RUNS as f64,
            trials[RUNS / 2] + shown + 1,
        );
        println!("{goal:?}, own {own:?}, rival {first_rival:?}: {found:?}");
        found
    }

    #[test]
    fn a_text_that_is_only_as_good_is_seldom_called_better() {
        for rate in [0.5, 0.7, 0.9] {
            assert!(simulate(TuningGoal::Better, [rate, rate], [0.9, 0.9]).0 <= 0.05);
        }
    }

    #[test]
    fn a_real_gain_is_found_in_few_trials() {
        let (accepted, trials) = simulate(TuningGoal::Better, [0.3, 0.8], [0.9, 0.9]);
        assert!(accepted >= 0.85 && trials <= 100);
    }

    #[test]
    fn a_gain_at_a_rivals_cost_is_refused() {
        for rival in [[1.0, 0.6], [0.9, 0.54], [0.9, 0.5], [0.7, 0.3]] {
            assert!(simulate(TuningGoal::Better, [0.3, 0.8], rival).0 <= 0.1);
        }
    }

    #[test]
    fn a_shorter_text_is_accepted_unless_it_loses() {
        assert!(simulate(TuningGoal::AsGood, [0.9, 0.9], [0.9, 0.9]).0 >= 0.95);
        assert!(simulate(TuningGoal::AsGood, [0.9, 0.5], [0.9, 0.9]).0 <= 0.1);
    }

    #[test]
    fn with_a_model_that_never_varies_each_prompt_counts() {
        use TuneVerdict::*;
        let (kept, won, lost, never) = ([1.0, 1.0], [0.0, 1.0], [1.0, 0.0], [0.0, 0.0]);
        let own = |count, rates| (PromptRole::Own, count, rates);
        let far = |count, rates| (rival("a", false), count, rates);
        let stay_out = (PromptRole::StayOut { is_close: true }, 1, lost);
        for (goal, kinds, expected) in [
            (TuningGoal::Better, vec![own(2, won), own(4, kept)], Better),
            (
                TuningGoal::Better,
                vec![own(1, won), own(3, never)],
                NoBetter,
            ),
            (TuningGoal::Better, vec![own(4, won), far(30, kept)], Better),
            (
                TuningGoal::Better,
                vec![own(4, won), far(30, kept), far(1, lost)],
                Steals,
            ),
            (TuningGoal::Better, vec![own(4, kept), stay_out], Steals),
            (TuningGoal::AsGood, vec![own(4, kept)], AsGood),
            (
                TuningGoal::AsGood,
                vec![own(20, kept), own(1, lost)],
                NoBetter,
            ),
            (TuningGoal::AsGood, vec![own(4, never)], NoBetter),
        ] {
            let verdict = compare(goal, &kinds, &mut fastrand::Rng::with_seed(1)).0;
            assert_eq!(verdict, expected, "{kinds:?}");
        }
    }

    #[test]
    fn what_was_not_observed_never_helps() {
        let with = |role: PromptRole, passed_to, unfinished_from, unfinished_to| {
            let mut prompt = untried(&role);
            let counts = &mut prompt.counts;
            (counts.pairs, counts.passed_to) = (20, passed_to);
            (counts.unfinished_from, counts.unfinished_to) = (unfinished_from, unfinished_to);
            vec![prompt; 4]
        };
        let won = with(PromptRole::Own, 20, 0, 0);
        let mut stopped = untried(&rival("a", false));
        stopped.is_open = false;
        for prompts in [
            with(PromptRole::Own, 0, 20, 20),
            [won.clone(), with(rival("a", true), 0, 20, 20)].concat(),
            [won, vec![stopped]].concat(),
        ] {
            let step = next_step(TuningGoal::Better, &prompts);
            assert_eq!(step, TuningStep::Done(TuneVerdict::Unknown));
        }
        let step = next_step(TuningGoal::Better, &with(PromptRole::Own, 20, 20, 0));
        assert_ne!(step, TuningStep::Done(TuneVerdict::Better));
    }
}

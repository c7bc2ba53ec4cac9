//! Which prompts, and which pairs of skills, lie near a boundary.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Case;
use super::ranker::{Ranked, Ranker};
use crate::collection::Collection;

/// A lead of less than this share of the best score is a close call.
const CLOSE: f64 = 0.2;
const TERMS_SHOWN: usize = 8;
const PAIRS_SHOWN: usize = 10;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Ranking {
    pub case: String,
    pub expected: Option<String>,
    pub top_three: Vec<String>,
    pub scores: Vec<f64>,
    /// The expected skill is among the first three, and no rejected skill is.
    pub passed: bool,
    /// The expected skill is first; with none expected, no rejected skill is.
    pub first: bool,
    pub rejected_in_top_three: Vec<String>,
    /// The best skill but the expected one; with none expected, the best rejected one.
    pub rival: Option<String>,
    /// The lead over the rival, as a share of the best score.
    pub margin: f64,
    /// First and second place have one score, so their names decided.
    pub tie_for_first: bool,
    /// Likewise third and fourth place.
    pub tie_for_third: bool,
    pub close_call: bool,
    pub shared_terms: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Pair {
    pub skills: [String; 2],
    /// The score that one's description gives the other, as a share of what it gives itself.
    pub overlap: f64,
    pub shared_terms: Vec<String>,
}

pub fn rank_case(ranker: &Ranker, case: &Case) -> Ranking {
    let ranked = ranker.rank(&case.prompt);
    let top = &ranked[..ranked.len().min(3)];
    let expected = case.routing.expect.as_deref();
    // A skill that shares no word with the prompt has its place by its name alone.
    let scored = || top.iter().filter(|entry| entry.score > 0.0);
    let rejected: Vec<_> = scored()
        .filter(|entry| case.routing.rejects(entry.skill))
        .collect();
    let is_wanted = |entry: &&Ranked| {
        expected.map_or(!case.routing.rejects(entry.skill), |skill| {
            skill == entry.skill
        })
    };
    let (wanted, rival) = (
        ranked.iter().find(is_wanted),
        ranked.iter().find(|entry| !is_wanted(entry)),
    );
    let score = |entry: Option<&Ranked>| entry.map_or(0.0, |entry| entry.score);
    let best = score(ranked.first());
    let margin = if best > 0.0 {
        (score(wanted) - score(rival)) / best
    } else {
        0.0
    };
    let is_tied = |place: usize| {
        ranked
            .get(place)
            .is_some_and(|next| next.score > 0.0 && next.score == ranked[place - 1].score)
    };
    let passed = rejected.is_empty()
        && expected.is_none_or(|skill| scored().any(|entry| entry.skill == skill));
    let explained = top.iter().map(|entry| entry.skill).chain(expected);
    Ranking {
        case: case.id.clone(),
        expected: case.routing.expect.clone(),
        top_three: top.iter().map(|entry| entry.skill.to_owned()).collect(),
        scores: top.iter().map(|entry| entry.score).collect(),
        passed,
        first: scored()
            .next()
            .map_or(expected.is_none(), |entry| is_wanted(&entry)),
        rejected_in_top_three: rejected
            .iter()
            .map(|entry| entry.skill.to_owned())
            .collect(),
        rival: rival
            .filter(|entry| entry.score > 0.0)
            .map(|entry| entry.skill.to_owned()),
        margin: (margin * 1e4).round() / 1e4,
        tie_for_first: is_tied(1),
        tie_for_third: is_tied(3),
        close_call: !passed || (best > 0.0 && margin < CLOSE),
        shared_terms: explained
            .map(|skill| (skill.to_owned(), few_terms(ranker, &case.prompt, skill)))
            .collect(),
    }
}

fn few_terms(ranker: &Ranker, text: &str, skill: &str) -> Vec<String> {
    ranker
        .shared_terms(text, skill)
        .into_iter()
        .take(TERMS_SHOWN)
        .collect()
}

/// The pairs of skills whose descriptions overlap most.
pub fn closest_pairs(ranker: &Ranker, collection: &Collection) -> Vec<Pair> {
    let mut overlaps = BTreeMap::<[&str; 2], f64>::new();
    for skill in collection.skills.values() {
        let ranked = ranker.rank(&skill.description);
        let own = ranked
            .iter()
            .find(|entry| entry.skill == skill.id)
            .map_or(0.0, |entry| entry.score);
        for other in ranked
            .iter()
            .filter(|entry| entry.skill != skill.id && entry.score > 0.0)
            .take(PAIRS_SHOWN)
        {
            let overlap = overlaps
                .entry([other.skill.min(&skill.id), other.skill.max(&skill.id)])
                .or_default();
            *overlap = overlap.max((other.score / own).min(1.0));
        }
    }
    let mut overlaps: Vec<_> = overlaps.into_iter().collect();
    overlaps.sort_by(|a, b| b.1.total_cmp(&a.1));
    let pair = |([one, other], overlap): ([&str; 2], f64)| Pair {
        skills: [one.to_owned(), other.to_owned()],
        overlap: (overlap * 1e4).round() / 1e4,
        shared_terms: few_terms(ranker, &collection.skills[one].description, other),
    };
    overlaps.into_iter().take(PAIRS_SHOWN).map(pair).collect()
}

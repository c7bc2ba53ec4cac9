//! Ranks skills by the words that they share with a prompt. No model is involved.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::collection::Collection;
use crate::collection::skill::Skill;

const K1: f64 = 1.2;
const B: f64 = 0.75;

static OVERLAP_TERM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[a-z][a-z0-9_-]{2,}").expect("a fixed pattern"));
const OVERLAP_STOP_WORDS: &str = "agent agents and before build can create design for from into later output \
    outputs should skill skills that the this whether with";
/// English function words. In a small collection they are rare enough to look informative.
const FUNCTION_WORDS: &str = "a an and are as at be but by can do for from how i if in into is it its me my of on or \
    our should so that the their then there these they this to us was we what when which will with you your";

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    clap::ValueEnum,
    serde::Serialize,
    schemars::JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    /// BM25 over what a host shows the model: name and description
    Bm25,
    /// The share of the prompt's terms in the description and "When to Activate"
    Overlap,
}

#[derive(Debug, Clone, Copy)]
pub struct Ranked<'a> {
    pub skill: &'a str,
    pub score: f64,
}

pub struct Ranker<'a> {
    method: Method,
    skills: Vec<&'a Skill>,
    /// For each term, the skills that have it, in order, and its weight in each.
    postings: HashMap<String, Vec<(usize, f64)>>,
}

impl<'a> Ranker<'a> {
    pub fn new(method: Method, collection: &'a Collection) -> Self {
        let skills: Vec<_> = collection.skills.values().collect();
        let documents: Vec<_> = skills
            .iter()
            .map(|skill| method.terms(&method.text_of(skill)))
            .collect();
        let mut postings = HashMap::<String, Vec<(usize, f64)>>::new();
        for (index, terms) in documents.iter().enumerate() {
            for (term, _) in terms {
                match postings.entry(term.clone()).or_default() {
                    holders if holders.last().is_none_or(|(last, _)| *last != index) => {
                        holders.push((index, 1.0))
                    }
                    holders => holders
                        .last_mut()
                        .into_iter()
                        .for_each(|(_, count)| *count += 1.0),
                }
            }
        }
        let total = skills.len() as f64;
        let mean_length = documents.iter().map(Vec::len).sum::<usize>() as f64 / total;
        for holders in postings.values_mut() {
            let rarity =
                (1.0 + (total - holders.len() as f64 + 0.5) / (holders.len() as f64 + 0.5)).ln();
            for (index, weight) in holders {
                let length = documents[*index].len() as f64 / mean_length;
                *weight = match method {
                    Method::Bm25 => {
                        rarity * *weight * (K1 + 1.0) / (*weight + K1 * (1.0 - B + B * length))
                    }
                    Method::Overlap => 1.0,
                };
            }
        }
        Self {
            method,
            skills,
            postings,
        }
    }

    /// Every skill, best first. Ties go by name, Z to A.
    pub fn rank(&self, prompt: &str) -> Vec<Ranked<'a>> {
        let terms = self.distinct_terms(prompt);
        let mut scores = vec![0.0; self.skills.len()];
        for (index, weight) in terms
            .keys()
            .filter_map(|term| self.postings.get(term))
            .flatten()
        {
            scores[*index] += weight;
        }
        let divisor = if self.method == Method::Overlap {
            terms.len().max(1) as f64
        } else {
            1.0
        };
        let rounded = |score: f64| (score / divisor * 1e4).round_ties_even() / 1e4;
        let ranked = self.skills.iter().zip(scores).rev();
        let mut ranked: Vec<_> = ranked
            .map(|(skill, score)| Ranked {
                skill: &skill.id,
                score: rounded(score),
            })
            .collect();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        ranked
    }

    /// The prompt's words that count for the skill, weightiest first.
    pub fn shared_terms(&self, prompt: &str, skill: &str) -> Vec<String> {
        let Ok(index) = self
            .skills
            .binary_search_by(|other| other.id.as_str().cmp(skill))
        else {
            return Vec::new();
        };
        let weighted = self
            .distinct_terms(prompt)
            .into_iter()
            .filter_map(|(term, word)| {
                let holders = self.postings.get(&term)?;
                Some((
                    holders[holders
                        .binary_search_by_key(&index, |(holder, _)| *holder)
                        .ok()?]
                    .1,
                    word,
                ))
            });
        let mut weighted: Vec<_> = weighted.collect();
        weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
        weighted.into_iter().map(|(_, word)| word).collect()
    }

    fn distinct_terms(&self, text: &str) -> BTreeMap<String, String> {
        self.method.terms(text).into_iter().collect()
    }
}

impl Method {
    fn text_of(self, skill: &Skill) -> String {
        match self {
            Self::Bm25 => format!("{} {}", skill.id, skill.description),
            Self::Overlap => {
                let section = skill
                    .body
                    .lines()
                    .skip_while(|line| line.trim_end() != "## When to Activate")
                    .skip(1);
                let section = section.take_while(|line| !line.starts_with("## "));
                std::iter::once(skill.description.as_str())
                    .chain(section)
                    .collect::<Vec<_>>()
                    .join("\n")
            }
        }
    }

    /// Each term, with the word that it came from.
    fn terms(self, text: &str) -> Vec<(String, String)> {
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        match self {
            Self::Bm25 => {
                let text = text
                    .nfkc()
                    .collect::<String>()
                    .to_lowercase()
                    .replace('_', " ")
                    .replace('’', "'");
                let stemmer = Stemmer::create(Algorithm::English);
                let words = text.unicode_words().flat_map(|word| word.split('.'));
                let words = words.filter(|word| !is_in(FUNCTION_WORDS, word));
                words
                    .map(|word| (stemmer.stem(word).into_owned(), word.to_owned()))
                    .collect()
            }
            Self::Overlap => {
                let text = text.to_lowercase();
                let words = OVERLAP_TERM.find_iter(&text).map(|found| found.as_str());
                let words = words.filter(|word| !is_in(OVERLAP_STOP_WORDS, word));
                words
                    .map(|word| (word.replace('_', "-"), word.to_owned()))
                    .collect()
            }
        }
    }
}

//! Where a host's version or a model goes with a change in a skill's counts that is more than
//! chance. No I/O.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::Log;
use super::count::UsageCounts;
use crate::stats::case_on_host::Tally;
use crate::stats::rates::chance_of_drop;
use crate::verdict::codes::codes;

/// The chance of reporting any change for a host on which nothing has changed.
const FALSE_ALARM_RATE: f64 = 0.05;

codes! {
    UsageFactor { Version, Model }
}

codes! {
    UsageMeasure { Listed, Described, Chosen }
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct UsageChange {
    pub skill: String,
    pub measure: UsageMeasure,
    pub factor: UsageFactor,
    /// For a version, this one and all before it.
    pub from: UsageSide,
    /// For a version, this one and all after it.
    pub to: UsageSide,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct UsageSide {
    /// The version or the model.
    pub name: String,
    pub count: u32,
    /// The conversations in which it could have been so.
    pub of: u32,
}

/// One host's counts by skill and factor, and then by version or model.
#[derive(Default)]
pub struct Breakdown(BTreeMap<(String, UsageFactor), BTreeMap<String, UsageCounts>>);

impl Breakdown {
    /// A conversation that went on under another version or model says nothing of either.
    pub fn add(&mut self, log: &Log, skill: &str, counts: UsageCounts) {
        if counts.conversations == 0 || counts.doubtful > 0 {
            return;
        }
        for (factor, values) in [
            (UsageFactor::Version, &log.versions),
            (UsageFactor::Model, &log.models),
        ] {
            if let Ok(value) = values.iter().exactly_one() {
                let by_value = self.0.entry((skill.to_owned(), factor)).or_default();
                *by_value.entry(value.clone()).or_default() += counts;
            }
        }
    }

    /// The clearest change for each skill, factor and measure, by Fisher's exact test. The bar
    /// rises with the number of comparisons.
    pub fn changes(&self) -> Vec<UsageChange> {
        let measures = [
            UsageMeasure::Listed,
            UsageMeasure::Described,
            UsageMeasure::Chosen,
        ];
        let (mut clearest, mut comparisons) = (Vec::new(), 0);
        for (((skill, factor), by_value), measure) in self.0.iter().cartesian_product(measures) {
            let sides = by_value
                .iter()
                .map(|(name, counts)| side(name, *counts, measure));
            let sides: Vec<_> = sides.filter(|side| side.of > 0).collect();
            let all = pooled(&sides, "");
            if all.count == 0 || all.count == all.of {
                continue;
            }
            let pairs = pairs_to_compare(sides, *factor);
            comparisons += pairs.len();
            let changes = pairs.into_iter().map(|(from, to)| UsageChange {
                skill: skill.clone(),
                measure,
                factor: *factor,
                from,
                to,
            });
            let with_chance = changes.map(|change| (chance(&change), change));
            clearest.extend(with_chance.min_by(|one, other| one.0.total_cmp(&other.0)));
        }
        // Bonferroni's correction.
        clearest.retain(|(chance, _)| chance * comparisons as f64 <= FALSE_ALARM_RATE);
        clearest.into_iter().map(|(_, change)| change).collect()
    }
}

fn side(name: &str, counts: UsageCounts, measure: UsageMeasure) -> UsageSide {
    let (count, of) = match measure {
        UsageMeasure::Listed => (counts.listed, counts.conversations),
        UsageMeasure::Described => (counts.described, counts.listed),
        UsageMeasure::Chosen => (counts.chosen, counts.listed.max(counts.chosen)),
    };
    UsageSide {
        name: name.to_owned(),
        count,
        of,
    }
}

fn pooled(sides: &[UsageSide], name: &str) -> UsageSide {
    UsageSide {
        name: name.to_owned(),
        count: sides.iter().map(|side| side.count).sum(),
        of: sides.iter().map(|side| side.of).sum(),
    }
}

/// Each two models, or each way to cut the versions into earlier and later ones.
fn pairs_to_compare(mut sides: Vec<UsageSide>, factor: UsageFactor) -> Vec<(UsageSide, UsageSide)> {
    let mut pairs = Vec::new();
    sides.sort_by_key(|side| semver::Version::parse(&side.name).ok());
    for cut in 1..sides.len() {
        let (before, after) = sides.split_at(cut);
        match factor {
            UsageFactor::Model => {
                pairs.extend(before.iter().map(|one| (one.clone(), after[0].clone())));
            }
            UsageFactor::Version => {
                let last = &before[cut - 1];
                pairs.push((pooled(before, &last.name), pooled(after, &after[0].name)));
            }
        }
    }
    pairs
}

/// Two-sided.
fn chance(change: &UsageChange) -> f64 {
    let [from, to] = [&change.from, &change.to].map(|side| Tally {
        planned: side.of,
        passed: side.count,
        failed: side.of - side.count,
        maybe_failed: 0,
    });
    let (higher, lower) = if from.rate() > to.rate() {
        (from, to)
    } else {
        (to, from)
    };
    2.0 * chance_of_drop(higher, lower)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(breakdown: &mut Breakdown, skill: &str, version: &str, is_chosen: bool) {
        let log = Log {
            versions: [version.to_owned()].into(),
            ..Log::default()
        };
        let counts = UsageCounts {
            conversations: 1,
            listed: 1,
            chosen: is_chosen.into(),
            ..UsageCounts::default()
        };
        breakdown.add(&log, skill, counts);
    }

    #[test]
    fn a_change_is_put_between_the_right_versions_once_there_are_enough_conversations() {
        for (each, expected) in [(1, vec![]), (10, vec![("1.9.0", "1.10.0")])] {
            let mut breakdown = Breakdown::default();
            for version in ["1.8.0", "1.9.0", "1.10.0"].repeat(each) {
                add(&mut breakdown, "alpha", version, version != "1.10.0");
            }
            let changes = breakdown.changes();
            let found = changes
                .iter()
                .map(|change| (&*change.from.name, &*change.to.name));
            assert_eq!(found.collect_vec(), expected);
        }
    }

    #[test]
    fn chance_alone_seldom_shows_a_change_however_many_skills_there_are() {
        let mut random = fastrand::Rng::with_seed(1);
        let has_alarm = |_: &u32| {
            let mut breakdown = Breakdown::default();
            for (skill, number) in (0..20).cartesian_product(0..60) {
                let version = format!("1.{}.0", number % 4);
                add(
                    &mut breakdown,
                    &skill.to_string(),
                    &version,
                    random.f64() < 0.3,
                );
            }
            !breakdown.changes().is_empty()
        };
        assert!((0..40).filter(has_alarm).count() <= 2);
    }
}

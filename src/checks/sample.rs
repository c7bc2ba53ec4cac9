//! Sharing skills out among launches, and choosing some where each costs a launch.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use crate::collection::skill::{Quirk, Skill};
use crate::verdict::Names;

/// Past this many bytes of bodies, hosts start to shrink their history, or refuse it as too long.
pub const BODY_BYTES_PER_LAUNCH: usize = 400_000;
/// How many changed skills a sample takes beyond its usual size.
const MOST_CHANGED: usize = 24;

/// Fields of front matter on which no host acts.
const DESCRIPTIVE_FIELDS: [&str; 8] = [
    "name",
    "description",
    "license",
    "metadata",
    "compatibility",
    "version",
    "author",
    "tags",
];
/// What a host may replace or follow in a body.
const BODY_SIGNS: [&str; 7] = ["$ARGUMENTS", "$0", "$1", "${", "!`", "```!", " @"];

/// All that a host could treat one skill differently from another for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Shape<'a> {
    fields: Vec<&'a str>,
    quirks: &'a BTreeSet<Quirk>,
    body_signs: [bool; BODY_SIGNS.len()],
    has_its_folders_name: bool,
}

fn shape_of(skill: &Skill) -> Shape<'_> {
    let fields = skill.front_matter.keys().map(String::as_str);
    Shape {
        fields: fields
            .filter(|field| !DESCRIPTIVE_FIELDS.contains(field))
            .sorted()
            .collect(),
        quirks: &skill.quirks,
        body_signs: BODY_SIGNS.map(|sign| skill.body.contains(sign)),
        has_its_folders_name: skill.place.ends_with(&skill.name),
    }
}

/// The skills, those likeliest to show a fault first: the `changed` ones, the longest, one of each
/// shape with the hidden and the unusual ones in front, and then the others by length.
pub fn in_order<'a>(skills: &[&'a Skill], changed: &Names) -> Vec<&'a Skill> {
    let by_length = skills.iter().copied();
    let by_length = by_length.sorted_by_key(|skill| Reverse(skill.body.len()));
    let by_length: Vec<_> = by_length.collect();
    let of_each_shape = by_length.iter().unique_by(|skill| shape_of(skill));
    let of_each_shape = of_each_shape.sorted_by_cached_key(|skill| {
        let signs = shape_of(skill).body_signs.into_iter();
        let signs = signs.filter(|is_there| *is_there).count();
        Reverse((is_hidden_anywhere(skill), signs))
    });
    let changed = by_length.iter().filter(|skill| changed.contains(&skill.id));
    let all = changed
        .chain(by_length.first())
        .chain(of_each_shape)
        .chain(&by_length);
    all.copied().unique_by(|skill| &skill.id).collect()
}

/// The `changed` skills, and `most` others.
pub fn of<'a>(skills: &[&'a Skill], most: usize, changed: &Names) -> Vec<&'a Skill> {
    let of_changed = skills.iter().filter(|skill| changed.contains(&skill.id));
    let mut taken = in_order(skills, changed);
    taken.truncate(most + of_changed.count().min(MOST_CHANGED));
    taken
}

/// Splits items into batches, in order, so that each weighs at most `limit` or has one item.
pub fn batches<T>(
    items: impl IntoIterator<Item = T>,
    limit: usize,
    weight: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut batches, mut sum) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let weight = weight(&item);
        sum += weight;
        match batches.last_mut() {
            Some(batch) if sum <= limit => batch.push(item),
            _ => {
                batches.push(vec![item]);
                sum = weight;
            }
        }
    }
    batches
}

/// A skill's share of [`BODY_BYTES_PER_LAUNCH`], where a launch also takes at most `most` skills.
pub fn weight_of(skill: &Skill, most: usize) -> usize {
    skill.body.len().max(BODY_BYTES_PER_LAUNCH / most)
}

/// Whether some host keeps the skill from the model, as the skill asks.
pub fn is_hidden_anywhere(skill: &Skill) -> bool {
    [
        Quirk::ManualOnly,
        Quirk::PathScoped,
        Quirk::ImplicitUseForbidden,
    ]
    .iter()
    .any(|quirk| skill.quirks.contains(quirk))
}

/// Whether loading the skill does nothing but send its body.
pub fn is_plain(skill: &Skill) -> bool {
    let shape = shape_of(skill);
    shape.fields.is_empty() && skill.inline_commands().next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::collection_of;

    #[test]
    fn a_sample_takes_the_changed_skills_then_the_longest_then_one_of_each_shape() {
        let forked = "d\ncontext: fork";
        let mut collection = collection_of(&[
            ("a", "d"),
            ("b", "d\nlicense: MIT"),
            ("c", forked),
            ("e", forked),
            ("f", "d"),
        ]);
        collection.skills.get_mut("f").unwrap().body += "One more line.";
        let skills: Vec<_> = collection.skills.values().collect();
        let ids = |most, changed: &str| {
            let changed = changed.chars().map(String::from).collect();
            let taken = of(&skills, most, &changed);
            taken.iter().map(|skill| &skill.id).join("")
        };
        assert_eq!(ids(9, ""), "fcabe");
        assert_eq!(ids(2, ""), "fc");
        assert_eq!(ids(1, "be"), "bef");
    }

    #[test]
    fn a_batch_stays_within_its_limit_unless_one_item_is_over_it() {
        let split = batches([2, 3, 9, 1, 4, 1], 5, |weight| *weight);
        assert_eq!(split, [vec![2, 3], vec![9], vec![1, 4], vec![1]]);
    }
}

//! Letting skills that have the same shape share the checks that cost a launch or a turn each.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::collection::skill::{Quirk, Skill};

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

/// At most `most` skills: first those for which `is_needed` returns true, then one of each other
/// shape.
pub fn of<'a>(
    skills: &[&'a Skill],
    most: usize,
    is_needed: impl Fn(&Skill) -> bool,
) -> Vec<&'a Skill> {
    let (mut taken, others): (Vec<&Skill>, Vec<&Skill>) =
        skills.iter().partition(|skill| is_needed(skill));
    let shapes: Vec<_> = taken.iter().map(|skill| shape_of(skill)).collect();
    let others = others
        .into_iter()
        .filter(|skill| !shapes.contains(&shape_of(skill)));
    taken.extend(others.unique_by(|skill| shape_of(skill)));
    taken.truncate(most);
    taken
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
    fn one_skill_stands_for_its_shape_after_those_that_are_needed() {
        let forked = "d\ncontext: fork";
        let collection = collection_of(&[
            ("a", "d"),
            ("b", "d\nlicense: MIT"),
            ("c", forked),
            ("e", forked),
            ("f", "d"),
        ]);
        let skills: Vec<_> = collection.skills.values().collect();
        let ids = |most, needed: &str| {
            of(&skills, most, |skill| skill.id == needed)
                .iter()
                .map(|skill| &skill.id)
                .join("")
        };
        assert_eq!(ids(9, ""), "ac");
        assert_eq!(ids(9, "e"), "ea");
        assert_eq!(ids(1, "f"), "f");
    }
}

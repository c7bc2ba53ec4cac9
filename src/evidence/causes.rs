//! Why a host may have lost a skill or its description. This explains, and settles nothing.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::HumanCount;
use itertools::Itertools;

use super::context::Context;
use crate::collection::skill::{Quirk, Skill};
use crate::transcript::mask::public_line;
use crate::verdict::Names;
use crate::verdict::evidence::{Discovery, Listing};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// Something in the skill's own file.
    Quirk(Quirk),
    /// The host leaves every description out.
    Omission,
    /// The listing was too long for the host.
    Budget,
}

/// Each likely cause with its remedy, and the skills that had it. `warnings` are the host's own.
pub fn of_losses(
    context: &Context,
    discovery: &Discovery,
    warnings: &BTreeSet<String>,
) -> BTreeMap<String, Names> {
    let Some(listing) = discovery.listing() else {
        return BTreeMap::new();
    };
    let is_omitting = is_omitting(context, listing);
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for skill in context.skills.collection.skills.values() {
        let cause = if listing.missing.contains(&skill.id) {
            cause_of_absence(context, skill, !warnings.is_empty())
        } else {
            cause_of_cut(context, skill, listing, is_omitting)
        };
        if let Some(cause) = cause {
            by_cause.entry(cause).or_default().push(skill);
        }
    }
    let mut causes = BTreeMap::new();
    for (cause, skills) in by_cause {
        let words = match cause {
            Cause::Quirk(quirk) => Some(quirk.advice().to_owned()),
            Cause::Omission => context
                .host
                .skills
                .omission
                .as_ref()
                .map(|omission| omission.cause.clone()),
            Cause::Budget => budget_in_words(context, listing, &skills, warnings),
        };
        causes.extend(
            words.map(|words| (words, skills.iter().map(|skill| skill.id.clone()).collect())),
        );
    }
    causes
}

/// Whether the host leaves descriptions out by itself, going by its settings and by what it sent.
fn is_omitting(context: &Context, listing: &Listing) -> bool {
    let Some(omission) = &context.host.skills.omission else {
        return false;
    };
    let setting = context
        .settings
        .as_ref()
        .and_then(|settings| settings.pointer(&omission.setting));
    setting != Some(&false.into())
        && listing
            .description_percent
            .values()
            .all(|percent| *percent == 0)
}

fn cause_of_absence(context: &Context, skill: &Skill, has_warned: bool) -> Option<Cause> {
    match context.host.skills.drops.intersection(&skill.quirks).next() {
        Some(quirk) => Some(Cause::Quirk(*quirk)),
        None => has_warned.then_some(Cause::Budget),
    }
}

fn cause_of_cut(
    context: &Context,
    skill: &Skill,
    listing: &Listing,
    is_omitting: bool,
) -> Option<Cause> {
    let cutting = &context.host.skills.cuts & &skill.quirks;
    match listing.description_percent.get(&skill.id)? {
        100.. => None,
        0 if is_omitting => Some(Cause::Omission),
        // No quirk but a block takes away a whole description.
        0 if !cutting.contains(&Quirk::BlockDescription) => Some(Cause::Budget),
        _ => Some(
            cutting
                .first()
                .map_or(Cause::Budget, |quirk| Cause::Quirk(*quirk)),
        ),
    }
}

/// The host's budget, by how much these skills went over it, and what the host said of that.
fn budget_in_words(
    context: &Context,
    listing: &Listing,
    skills: &[&Skill],
    warnings: &BTreeSet<String>,
) -> Option<String> {
    let mut lost_chars = 0;
    for skill in skills {
        let percent = listing
            .description_percent
            .get(&skill.id)
            .map_or(0, |percent| u64::from(*percent));
        let whole_description = super::listing::meant_for(&context.host, skill);
        lost_chars += whole_description.chars().count() as u64 * (100 - percent) / 100;
    }
    let budget = context.host.skills.budget.as_ref()?;
    let mut words = format!(
        "{budget}. About {} characters did not fit",
        HumanCount(lost_chars)
    );
    if !warnings.is_empty() {
        let private = context.case_text.texts().map(str::as_bytes);
        words += &format!(
            ". The host said: \"{}\"",
            public_line(&warnings.iter().join(" "), &[], private)
        );
    }
    Some(words)
}

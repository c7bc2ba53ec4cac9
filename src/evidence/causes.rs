//! Why a host may have lost a skill or its description. This explains, and settles nothing.

use std::collections::BTreeMap;

use super::context::Context;
use crate::collection::skill::{Quirk, Skill};
use crate::host::file::Skills;
use crate::verdict::Names;
use crate::verdict::evidence::{Discovery, Listing};

/// Each likely cause with its remedy, and the skills that it befell.
pub fn of_losses(context: &Context, discovery: &Discovery) -> BTreeMap<String, Names> {
    let mut causes = BTreeMap::<_, Names>::new();
    let Some(listing) = discovery.listing() else {
        return causes;
    };
    for skill in context.skills.collection.skills.values() {
        if let Some(cause) = likely_cause(&context.host.skills, skill, listing) {
            causes.entry(cause).or_default().insert(skill.id.clone());
        }
    }
    causes
}

fn likely_cause(host: &Skills, skill: &Skill, listing: &Listing) -> Option<String> {
    let advice = |quirk: &Quirk| quirk.advice().to_owned();
    if listing.missing.contains(&skill.id) {
        return host.drops.intersection(&skill.quirks).next().map(advice);
    }
    let cutting = &host.cuts & &skill.quirks;
    match listing.description_percent.get(&skill.id)? {
        100.. => None,
        // No quirk but a block takes away a whole description.
        0 if !cutting.contains(&Quirk::BlockDescription) => host.budget.clone(),
        _ => cutting.first().map(advice).or(host.budget.clone()),
    }
}

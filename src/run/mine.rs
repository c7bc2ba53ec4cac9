//! Sorting a user's own installation by plugin. Launches of one request each show what the model
//! gets, what comes back without each plugin, and what a neighbour would push out.

use std::sync::Arc;

use anyhow::Result;
use futures_util::StreamExt;
use tokio::task::block_in_place;

use super::fitting::{MeasuredListing, list_in, list_with, whole_in};
use super::in_order::in_order;
use crate::checks::{self, Check};
use crate::collection::mine::{HOME, InstalledPlugin};
use crate::collection::skill::Skill;
use crate::host::template::{fill, fill_value};
use crate::setup::{SetUp, Sources};
use crate::trial::TrialContext;
use crate::trial::target::Target;
use crate::verdict::Names;
use crate::verdict::evidence::Listing;

/// What the launches have shown. Skills go by their IDs.
pub struct Measured {
    /// The target without its neighbours.
    pub target: Arc<Target>,
    pub as_is: MeasuredListing,
    pub turned_off: Names,
    /// For each plugin, in order: what comes back without it, where that was seen.
    pub come_back: Vec<Option<Names>>,
    /// What loses some of its description to the neighbours, where that was seen.
    pub pushed_out: Option<Names>,
    /// What is no longer listed, since a neighbour's skill has its name.
    pub replaced: Names,
    /// The neighbours' skills that get no description, as the host names them.
    pub new_without_description: Names,
}

/// Whose a skill is.
#[derive(Clone, Copy, PartialEq)]
pub enum SkillOwner {
    /// The plugin with this number.
    Plugin(usize),
    User,
    Project,
}

pub fn owner_of(skill: &Skill, plugins: &[InstalledPlugin]) -> SkillOwner {
    let has_it = |plugin: &InstalledPlugin| {
        skill.folder().starts_with(&plugin.folder) && skill.plugins.contains(&plugin.name)
    };
    match plugins.iter().position(has_it) {
        Some(number) => SkillOwner::Plugin(number),
        None if skill.folder().starts_with(HOME) => SkillOwner::User,
        None => SkillOwner::Project,
    }
}

/// `None` where the host did not get as far as a listing, which its trial explains.
pub async fn measure(
    context: &Arc<TrialContext>,
    with_neighbours: &Arc<Target>,
    at_once: usize,
) -> Result<Option<Measured>> {
    let target = block_in_place(|| without_neighbours(with_neighbours))?;
    let (Some(installed), Some(as_is)) = (
        target.set_up.installed(),
        list_with(context, &target, Vec::new()).await,
    ) else {
        return Ok(None);
    };
    let (host, set_up) = (&*target.host, &*target.set_up);
    let turned_off = block_in_place(|| checks::skills_turned_off(host, set_up));
    let offered = &as_is.listing.listed | &as_is.listing.missing;
    let lost = &(&offered - &whole_in(&as_is.listing)) - &turned_off;

    let plugins = &installed.plugins;
    let launches = plugins.iter().enumerate().map(async |(number, plugin)| {
        let has_other_owner = |id: &&String| {
            owner_of(&set_up.collection().skills[*id], plugins) != SkillOwner::Plugin(number)
        };
        let others: Names = lost.iter().filter(has_other_owner).cloned().collect();
        if others.is_empty() || omission(&target, &as_is.listing).is_some() {
            return None;
        }
        let without = list_in(context, &target, disabling(plugin, &target)?, Vec::new()).await?;
        Some(&whole_in(&without.listing) & &others)
    });
    let come_back = in_order(launches, at_once).collect().await;
    let (mut pushed_out, mut new_without_description) = (None, Names::new());
    let mut replaced = Names::new();
    if !with_neighbours.set_up.sources.neighbours.is_empty() {
        let after = list_with(context, with_neighbours, Vec::new()).await;
        if let Some(after) = &after {
            let new = with_neighbours.set_up.names_of_neighbours(host);
            new_without_description = &new - &after.listing.described_others;
            // The entry of a skill that the user has already, unchanged, counts as theirs.
            for (id, percent) in &after.listing.description_percent {
                let name = set_up.name_of(&set_up.collection().skills[id], host);
                if *percent > 0 && !after.listing.others.contains(&name) {
                    new_without_description.remove(&name);
                }
            }
            replaced = &after.listing.shadowed - &as_is.listing.shadowed;
        }
        pushed_out = after.map(|after| with_less(&as_is.listing, &after.listing));
    }
    Ok(Some(Measured {
        target: target.clone(),
        as_is,
        turned_off,
        come_back,
        pushed_out,
        replaced,
        new_without_description,
    }))
}

/// The cause and the remedy, where the host has left out every description by itself.
pub fn omission<'a>(target: &'a Target, listing: &Listing) -> Option<&'a str> {
    let omission = target.host.skills.omission.as_ref()?;
    let mut percents = listing.description_percent.values();
    (!listing.listed.is_empty() && percents.all(|percent| *percent == 0)).then_some(&omission.cause)
}

fn without_neighbours(target: &Arc<Target>) -> Result<Arc<Target>> {
    let set_up = &target.set_up;
    if set_up.sources.neighbours.is_empty() {
        return Ok(target.clone());
    }
    let sources = Sources {
        neighbours: Vec::new(),
        ..set_up.sources.clone()
    };
    let host = (target.variant.host.as_str(), &*target.host);
    Ok(Arc::new(Target {
        set_up: Arc::new(SetUp::new(&sources, host, &set_up.selection, false)?),
        ..Target::clone(target)
    }))
}

/// A launch of one request, with a plugin disabled by the host's own setting.
fn disabling(plugin: &InstalledPlugin, target: &Target) -> Option<Check> {
    let mut part = target.host.mine.plugins.as_ref()?.without.clone();
    let id = plugin.id();
    for table in part.files.values_mut() {
        *table = fill_value(table, &[("id", &id)]);
    }
    for arg in &mut part.args {
        *arg = fill(arg, &[("id", &id)]);
    }
    Some(Check {
        first: Some(part),
        ..checks::listing_with([])
    })
}

/// The skills of whose description `after` has less than `before`, but for those that it replaces.
fn with_less(before: &Listing, after: &Listing) -> Names {
    let percents = before.description_percent.iter();
    let less = percents.filter(|(id, percent)| {
        let now = after.description_percent.get(*id).unwrap_or(&0);
        now < *percent && !after.shadowed.contains(*id)
    });
    less.map(|(id, _)| id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_description_that_was_sent_is_pushed_out() {
        let percents = [("unsent", 0), ("lost", 100), ("replaced", 100)];
        let before = Listing {
            description_percent: percents.map(|(id, percent)| (id.into(), percent)).into(),
            ..Listing::default()
        };
        let after = Listing {
            shadowed: ["replaced".into()].into(),
            ..Listing::default()
        };
        assert_eq!(with_less(&before, &after), ["lost".into()].into());
    }
}

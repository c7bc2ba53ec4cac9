//! What each host showed the model of each skill.

use std::collections::BTreeSet;

use super::CaseTable;
use crate::stats::case_on_host::Grid;
use crate::verdict::Names;
use crate::verdict::codes::Status;
use crate::verdict::coverage::Gap;
use crate::verdict::receipt::Receipt;
use crate::verdict::shown::{Delivered, Shown};

/// Skills by the columns of the run's table.
#[derive(Debug)]
pub struct ListingTable {
    pub rows: Vec<(String, Vec<SkillFate>)>,
}

/// What became of one skill on one host. `None` is not observed.
#[derive(Debug, Clone, Copy, Default)]
pub struct SkillFate {
    pub shown: Option<Shown>,
    pub delivered: Option<Delivered>,
    /// What the user's own settings do to it.
    switch: Option<Gap>,
}

/// For each column, a receipt that saw its listing, where one did. If plugins were tested one at a
/// time, it is made of all their receipts.
pub(super) fn by_column(grid: &Grid, table: &CaseTable) -> Vec<Option<Receipt>> {
    let mut listings = vec![None; table.targets.len()];
    let mut seen = BTreeSet::new();
    for (key, case_on_host) in grid.judged() {
        let mut receipts = std::iter::once(case_on_host.typical()).chain(case_on_host.examples());
        if let Some(receipt) = receipts.find(|receipt| receipt.discovery.status != Status::Unknown)
            && seen.insert(&key.variant)
        {
            let mut receipt = receipt.clone();
            // A load that a trial did not see to its end has not failed.
            if receipt.activation.status == Status::Unknown {
                receipt.discovery.load_failed.clear();
            }
            match &mut listings[table.column_of(&key.variant)] {
                Some(whole) => add_plugin(whole, &receipt),
                empty => *empty = Some(receipt),
            }
        }
    }
    listings
}

/// Adds what a host made of one more plugin. Of a skill that two plugins have, the worse counts.
fn add_plugin(whole: &mut Receipt, part: &Receipt) {
    let (all, more) = (&mut whole.discovery, part.discovery.clone());
    for (skill, percent) in more.description_percent {
        let least = all.description_percent.entry(skill).or_insert(percent);
        *least = percent.min(*least);
    }
    all.missing.extend(more.missing);
    all.description_percent
        .retain(|skill, _| !all.missing.contains(skill));
    all.hidden.extend(more.hidden);
    all.others.extend(more.others);
    all.shadowed.extend(more.shadowed);
    all.description_cut.extend(more.description_cut);
    all.description_dropped.extend(more.description_dropped);
    all.load_failed.extend(more.load_failed);
    all.load_partial.extend(more.load_partial);
    all.largest_descriptions.extend(more.largest_descriptions);
    all.listing_fit.add(more.listing_fit);
    all.likely_causes.extend(more.likely_causes);
    for (cause, skills) in more.causes {
        all.causes.entry(cause).or_default().extend(skills);
    }
    if more.listing_chars > all.listing_chars {
        all.listing_chars = more.listing_chars;
        all.own_listing_chars = more.own_listing_chars;
    }
    whole.not_covered.extend(part.not_covered.iter().cloned());
    whole
        .activation
        .loaded
        .extend(part.activation.loaded.iter().cloned());
    if whole.activation.status == Status::Unknown {
        whole.activation.status = part.activation.status;
    }
    whole
        .meta
        .scope
        .plugins
        .extend(part.meta.scope.plugins.iter().cloned());
}

impl ListingTable {
    pub(super) fn new(listings: &[Option<Receipt>]) -> Self {
        let skills: Names = listings
            .iter()
            .flatten()
            .flat_map(|receipt| receipt.skills())
            .collect();
        let mut rows = Vec::new();
        for skill in skills {
            let fates = listings.iter().map(|receipt| match receipt {
                Some(receipt) => SkillFate::of(receipt, &skill),
                None => SkillFate::default(),
            });
            let fates = fates.collect();
            rows.push((skill, fates));
        }
        Self { rows }
    }
}

impl SkillFate {
    pub(super) fn of(receipt: &Receipt, skill: &str) -> Self {
        Self {
            shown: receipt.shown(skill),
            delivered: receipt.delivered(skill),
            switch: receipt.switch_on(skill),
        }
    }

    /// Whether the model cannot use the skill, and the user has not asked for that.
    pub fn is_error(self) -> bool {
        self.is_unusable() && self.switch.is_none()
    }

    /// Whether the model cannot use the skill, as the user's own settings ask.
    pub(super) fn is_turned_off(self) -> bool {
        self.is_unusable() && self.switch.is_some()
    }

    /// What the user's own settings have done, where they are why the model got less of the skill.
    pub fn switch_in_words(self) -> Option<&'static str> {
        match self.switch? {
            Gap::NameOnly if self.shown == Some(Shown::Dropped) && !self.is_unusable() => {
                Some("name only, by your settings")
            }
            _ if !self.is_unusable() => None,
            Gap::Denied => Some("denied by your settings"),
            Gap::UserOnly => Some("hidden by your settings"),
            _ => Some("turned off by your settings"),
        }
    }

    /// Whether the skill is not listed as itself, or does not load.
    fn is_unusable(self) -> bool {
        matches!(self.shown, Some(Shown::Missing | Shown::Shadowed))
            || self.delivered == Some(Delivered::Failed)
    }

    /// How much of the description reached the model, where the skill was listed.
    pub fn percent(self) -> Option<u8> {
        match self.shown? {
            Shown::Whole => Some(100),
            Shown::Cut(percent) => Some(percent),
            Shown::Dropped => Some(0),
            Shown::Missing | Shown::Shadowed | Shown::Hidden => None,
        }
    }
}

//! What differs between the scopes of two cases, and so might explain a change.

use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantArray;

use super::summary::CaseOnHostSummary;
use crate::verdict::codes::codes;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::verdict::parts::{Checkout, Parts};
use crate::verdict::receipt::Scope;

const DIGEST_CHARS: usize = 8;
/// Each case has its own copy of a difference, so no more parts than this are named.
const MOST_PARTS: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    pub field: Field,
    pub from: String,
    pub to: String,
    /// For the collection, whose `from` and `to` are digests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
}

/// How one state of the collection differs from another, as far as the two runs recorded it.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Edit {
    pub from: Option<Checkout>,
    pub to: Option<Checkout>,
    /// The first 20 parts that differ. Skills come first.
    pub parts: Vec<EditedPart>,
    /// How many others do.
    pub more_parts: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct EditedPart {
    pub kind: EditedKind,
    /// A skill's ID, a file's path or a plugin's name. Empty for the neighbours.
    pub name: String,
    pub change: EditKind,
}

codes! {
    /// What a part of the collection is.
    EditedKind { Skill, File, MarketplaceEntry, Neighbours }

    /// What became of a part.
    EditKind {
        Changed, Added, Removed,
        /// The skill is still there, and `exclude` has come to cover it.
        Excluded,
        /// The skill was there already, and `exclude` covered it.
        NoLongerExcluded,
    }
}

impl Edit {
    fn between(old: &CaseOnHostSummary, new: &CaseOnHostSummary) -> Self {
        let mut parts = match (&old.parts, &new.parts) {
            (Some(old), Some(new)) => edited_parts(old, new),
            _ => Vec::new(),
        };
        for part in parts
            .iter_mut()
            .filter(|part| part.kind == EditedKind::Skill)
        {
            let gap = NotCovered::new(PartKind::Skill, &part.name, Gap::Excluded);
            let excludes_it = |case: &CaseOnHostSummary| case.example.not_covered.contains(&gap);
            match part.change {
                EditKind::Added if excludes_it(old) => part.change = EditKind::NoLongerExcluded,
                EditKind::Removed if excludes_it(new) => part.change = EditKind::Excluded,
                _ => {}
            }
        }
        let more_parts = parts.len().saturating_sub(MOST_PARTS);
        parts.truncate(MOST_PARTS);
        Self {
            from: old.example.meta.checkout.clone(),
            to: new.example.meta.checkout.clone(),
            parts,
            more_parts,
        }
    }
}

fn edited_parts(old: &Parts, new: &Parts) -> Vec<EditedPart> {
    let neighbours = |parts: &Parts| {
        BTreeMap::from_iter(
            parts
                .neighbours
                .clone()
                .map(|digest| (String::new(), digest)),
        )
    };
    let mut edited = Vec::new();
    for (kind, old, new) in [
        (EditedKind::Skill, &old.skills, &new.skills),
        (EditedKind::File, &old.files, &new.files),
        (EditedKind::MarketplaceEntry, &old.entries, &new.entries),
        (EditedKind::Neighbours, &neighbours(old), &neighbours(new)),
    ] {
        for pair in old.iter().merge_join_by(new, |old, new| old.0.cmp(new.0)) {
            let (name, change) = match pair {
                EitherOrBoth::Both(old, new) if old == new => continue,
                EitherOrBoth::Both((name, _), _) => (name, EditKind::Changed),
                EitherOrBoth::Left((name, _)) => (name, EditKind::Removed),
                EitherOrBoth::Right((name, _)) => (name, EditKind::Added),
            };
            edited.push(EditedPart {
                kind,
                name: name.clone(),
                change,
            });
        }
    }
    edited
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Field {
    #[serde(rename = "host version")]
    #[strum(to_string = "host version")]
    HostVersion,
    Model,
    Collection,
    Case,
    Verifier,
    Policy,
    #[serde(rename = "host settings")]
    #[strum(to_string = "host settings")]
    HostSettings,
    Endpoint,
    Layout,
    Confinement,
    #[serde(rename = "direct mode")]
    #[strum(to_string = "direct mode")]
    DirectMode,
}

impl Field {
    /// Whether a change of this field makes the case ask something else.
    pub fn is_part_of_the_case(self) -> bool {
        matches!(self, Self::Case | Self::Verifier | Self::Policy)
    }

    pub fn has_changed(self, old: &Scope, new: &Scope) -> bool {
        let (from, to) = (self.value_in(old), self.value_in(new));
        match self {
            Self::Model => has_another_model(old, new),
            // Format 1 did not record the endpoint, and one that is not known has not changed.
            Self::Endpoint => from.is_some() && to.is_some() && from != to,
            _ => from != to,
        }
    }

    fn value_in(self, scope: &Scope) -> Option<String> {
        let short = |digest: &String| digest.chars().take(DIGEST_CHARS).collect();
        match self {
            Self::HostVersion => Some(scope.host_version.clone()),
            Self::Model => scope.model.clone(),
            Self::Collection => Some(short(&scope.collection_digest)),
            Self::Case => scope.case_digest.as_ref().map(short),
            Self::Verifier => scope.verifier_digest.as_ref().map(short),
            Self::Policy => match scope.window {
                Some(turns) => Some(format!("{} over {turns} turns", scope.policy?)),
                None => Some(scope.policy?.to_string()),
            },
            Self::HostSettings => Some(short(&scope.host_digest)),
            Self::Endpoint => scope.endpoint_digest.as_ref().map(short),
            Self::Layout => Some(scope.layout.to_string()),
            Self::Confinement => Some(scope.confinement.to_string()),
            Self::DirectMode => Some(scope.direct.to_string()),
        }
    }
}

pub fn differences(before: &CaseOnHostSummary, after: &CaseOnHostSummary) -> Vec<Difference> {
    let (old, new) = (before.scope(), after.scope());
    let mut differences = Vec::new();
    for &field in Field::VARIANTS {
        if field.has_changed(old, new) {
            let [from, to] = [old, new].map(|scope| field.value_in(scope).unwrap_or("none".into()));
            let edit = (field == Field::Collection).then(|| Edit::between(before, after));
            differences.push(Difference {
                field,
                from,
                to,
                edit,
            });
        }
    }
    differences
}

pub fn has_another_model(old: &Scope, new: &Scope) -> bool {
    // Where no model answered, as after a red manifest, a scope has only what was asked for.
    let is_unanswered = |scope: &Scope| scope.models.is_empty() && scope.model == scope.model_asked;
    let is_unknown =
        old.model_asked == new.model_asked && (is_unanswered(old) || is_unanswered(new));
    // Formats 1 and 2 recorded the model that was requested, and not the one that answered.
    let is_only_named_otherwise =
        old.model_requested.is_none() && old.model.is_some() && old.model == new.model_requested;
    old.model != new.model && !is_unknown && !is_only_named_otherwise
}

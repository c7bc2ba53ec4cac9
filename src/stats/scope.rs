//! What differs between the scopes of two cells, and so might explain a change.

use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantArray;

use crate::verdict::receipt::Scope;

const DIGEST_CHARS: usize = 8;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    pub field: Field,
    pub from: String,
    pub to: String,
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

pub fn differences(old: &Scope, new: &Scope) -> Vec<Difference> {
    let mut differences = Vec::new();
    for &field in Field::VARIANTS {
        let (from, to) = (field.value_in(old), field.value_in(new));
        // Format 1 did not record the endpoint, and one that is not known has not changed.
        let is_unknown = field == Field::Endpoint && (from.is_none() || to.is_none());
        // Formats 1 and 2 recorded the model that was requested, and not the one that answered.
        let is_only_named_otherwise = field == Field::Model
            && old.model_requested.is_none()
            && old.model == new.model_requested;
        if from != to && !is_unknown && !is_only_named_otherwise {
            let [from, to] = [from, to].map(|value| value.unwrap_or("none".into()));
            differences.push(Difference { field, from, to });
        }
    }
    differences
}

//! The failures that a team has accepted for now.

use std::collections::BTreeSet;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::summary::CaseOnHostSummary;
use crate::verdict::codes::{Layer, Outcome};
use crate::verdict::variant::CaseOnHostKey;

/// One `[[known]]` of the config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    pub case: String,
    /// A host's name, without a version. Default: every host.
    pub host: Option<String>,
    pub reason: String,
    /// The layers at which it may fail. Default: those at which it first failed, in the stored
    /// runs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub layers: BTreeSet<Layer>,
    /// The last day, in UTC, on which it is accepted. Default: no end.
    #[serde(default, deserialize_with = "date")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Date>,
}

/// The known failures, as they stand on one day.
#[derive(Debug, Clone, Default)]
pub struct KnownFailures {
    pub entries: Vec<KnownFailure>,
    pub today: Date,
}

/// The layers at which a case fails now, and those at which it first did.
#[derive(Debug, Clone, Default)]
pub struct FailedLayers {
    pub now: BTreeSet<Layer>,
    pub at_first: BTreeSet<Layer>,
}

/// Reads a date of TOML's, or one in quotes.
fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::Datetime(date) => date.to_string(),
        toml::Value::String(text) => text,
        _ => String::new(),
    };
    let date = text.trim().parse();
    date.map(Some)
        .map_err(|_| D::Error::custom("`until` must be a date such as 2027-03-01"))
}

fn is_same_name(written: &str, name: &str) -> bool {
    written.trim().eq_ignore_ascii_case(name)
}

impl FailedLayers {
    /// For a case that fails at these layers, and has no earlier failure on record.
    pub fn first(layers: BTreeSet<Layer>) -> Self {
        Self {
            now: layers.clone(),
            at_first: layers,
        }
    }

    /// What a further run of the case makes of this.
    pub(super) fn followed_by(&self, case_on_host: &CaseOnHostSummary) -> Self {
        let mut next = Self::default();
        if case_on_host.outcome() == Outcome::Failed {
            next = Self::first(case_on_host.failed_layers.clone());
        }
        // A night with a red manifest did not get as far as the case.
        next.at_first.remove(&Layer::Manifest);
        if !self.at_first.is_empty() {
            next.at_first.clone_from(&self.at_first);
        }
        next
    }
}

impl KnownFailure {
    pub fn is_for_case(&self, id: &str) -> bool {
        is_same_name(&self.case, id)
    }

    /// The layers of a failure that are not the known ones. A red manifest is never known: it stops
    /// every case, so accepting it would pass a run that tested nothing.
    pub fn new_layers(&self, failed: &FailedLayers) -> BTreeSet<Layer> {
        let known = if self.layers.is_empty() {
            &failed.at_first
        } else {
            &self.layers
        };
        let is_new = |layer: &Layer| *layer == Layer::Manifest || !known.contains(layer);
        failed.now.iter().copied().filter(is_new).collect()
    }
}

impl KnownFailures {
    /// The entry for a case. Of several, it is one that has not expired.
    pub fn entry_for(&self, case_on_host: &CaseOnHostKey) -> Option<&KnownFailure> {
        let is_for_it = |entry: &&KnownFailure| {
            case_on_host
                .case
                .as_ref()
                .is_some_and(|case| entry.is_for_case(case))
                && entry
                    .host
                    .as_ref()
                    .is_none_or(|host| is_same_name(host, &case_on_host.variant.host))
        };
        self.entries
            .iter()
            .filter(is_for_it)
            .min_by_key(|entry| self.has_expired(entry))
    }

    pub fn has_expired(&self, entry: &KnownFailure) -> bool {
        entry.until.is_some_and(|until| until < self.today)
    }

    /// Whether this failure of a case is accepted today.
    pub fn accepts(&self, case_on_host: &CaseOnHostKey, failed: &FailedLayers) -> bool {
        self.entry_for(case_on_host)
            .is_some_and(|entry| !self.has_expired(entry) && entry.new_layers(failed).is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_accepted_on_its_host_through_its_last_day() {
        let case_on_host = CaseOnHostSummary::example(0, 3, |meta| {
            meta.case = Some("vat".into());
            meta.scope.host = "codex".into();
        });
        let accepts = |more: &str| {
            let entry =
                toml::from_str(&format!("case = 'vat'\nreason = 'Reported'\n{more}")).unwrap();
            let today = Date::constant(2027, 3, 1);
            KnownFailures {
                entries: vec![entry],
                today,
            }
            .accepts(
                &case_on_host.key,
                &FailedLayers::first([Layer::Verifier].into()),
            )
        };
        assert!(
            [
                "",
                "host = 'Codex'",
                "until = 2027-03-01",
                "until = '2027-03-01'"
            ]
            .map(accepts)
                == [true; 4]
        );
        assert!(["host = 'copilot'", "until = 2027-02-28"].map(accepts) == [false; 2]);
    }

    #[test]
    fn a_failure_at_another_layer_or_at_the_manifest_is_new() {
        let is_known = |more: &str, at_first, now| {
            let entry = format!("case = 'vat'\nreason = 'Reported'\n{more}");
            let failed = FailedLayers {
                now: BTreeSet::from([now]),
                at_first: BTreeSet::from([at_first]),
            };
            let entry: KnownFailure = toml::from_str(&entry).unwrap();
            entry.new_layers(&failed).is_empty()
        };
        assert!(is_known("", Layer::Verifier, Layer::Verifier));
        assert!(!is_known("", Layer::Verifier, Layer::Activation));
        assert!(!is_known("", Layer::Manifest, Layer::Manifest));
        assert!(is_known(
            "layers = ['activation']",
            Layer::Verifier,
            Layer::Activation
        ));
        assert!(!is_known(
            "layers = ['activation']",
            Layer::Verifier,
            Layer::Verifier
        ));
    }
}

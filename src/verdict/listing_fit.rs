//! What a set-up adds to every request, and what it takes to fit a host's listing: names and
//! counts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::coverage::PartKind;

/// What `discover` has measured of one host's listing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ListingFit {
    /// What each part adds to the first request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<PartCost>,
    /// Whether shorter descriptions would all arrive. Tried where the listing seems over budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smaller_budget: Option<SmallerBudget>,
}

/// The characters of one skill's or command's entry in the listing, or of one hook's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartCost {
    pub kind: PartKind,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// As it was sent, so a skill whose description was dropped costs only its name.
    pub chars: usize,
    /// For a skill: its whole description, whether or not that arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description_chars: Option<usize>,
}

/// What came of cutting the descriptions, worst first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    /// Some are lost however short they are.
    Never,
    /// Commands lose theirs however short the skills' are.
    CommandsTooLong,
    /// A launch did not finish.
    Unknown,
    /// A launch showed every description whole, with none longer than this many characters.
    At(usize),
}

/// What a model with the host's smaller budget was shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SmallerBudget {
    pub model: String,
    /// The skills that are meant for the model. Of plugins that are tested one at a time, only
    /// those that come near the budget are tried and counted.
    pub skills: usize,
    pub whole_descriptions: usize,
}

impl Fit {
    pub fn length(self) -> Option<usize> {
        match self {
            Self::At(length) => Some(length),
            Self::Never | Self::CommandsTooLong | Self::Unknown => None,
        }
    }
}

impl ListingFit {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds a plugin that was tested alone. The length that fits is the one that fits each.
    pub fn add(&mut self, other: Self) {
        // A plugin that others depend on is installed with each of them.
        let is_new = |cost: &PartCost| {
            let mut known = self.costs.iter();
            !known.any(|one| {
                (one.kind, &one.name, &one.plugin) == (cost.kind, &cost.name, &cost.plugin)
            })
        };
        let new: Vec<_> = other.costs.into_iter().filter(is_new).collect();
        self.costs.extend(new);
        self.fit = self.fit.into_iter().chain(other.fit).min();
        match (&mut self.smaller_budget, other.smaller_budget) {
            (Some(all), Some(more)) => {
                all.skills += more.skills;
                all.whole_descriptions += more.whole_descriptions;
            }
            (all @ None, more) => *all = more,
            (Some(_), None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_plugins_that_are_tested_alone_the_worst_fit_counts() {
        let joined = |fits: [Option<Fit>; 2]| {
            let [mut all, more] = fits.map(|fit| ListingFit {
                fit,
                ..ListingFit::default()
            });
            all.add(more);
            all.fit
        };
        let at = |length| Some(Fit::At(length));
        assert_eq!(joined([None, at(300)]), at(300));
        assert_eq!(joined([at(120), at(300)]), at(120));
        assert_eq!(joined([at(120), Some(Fit::Unknown)]), Some(Fit::Unknown));
        assert_eq!(joined([Some(Fit::Never), at(300)]), Some(Fit::Never));
    }
}

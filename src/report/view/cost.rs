//! What a set-up costs in every request to one host, and what it takes to fit its listing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indicatif::HumanCount;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::files::text::{comma_separated, counted};
use crate::stats::fitting::SHORTEST;
use crate::verdict::coverage::PartKind;
use crate::verdict::listing_fit::{Fit, ListingFit, PartCost, SmallerBudget};

/// Usual for English text. No tokenizer is asked, since each model has its own.
const CHARS_PER_TOKEN: usize = 4;
const PLUGINS_NAMED: usize = 3;

#[derive(Debug, Serialize, JsonSchema)]
pub struct FitSummary {
    /// Where descriptions do not fit: the characters to which the longest would have to be cut for
    /// all to arrive, as a launch has confirmed. Null otherwise, and `fit` says why.
    pub fits_at: Option<usize>,
    /// What came of cutting the descriptions. Null where none was lost to the listing's budget.
    pub fit: Option<Fit>,
    /// What a model with the host's smaller budget gets, where that was tried.
    pub smaller_budget: Option<SmallerBudget>,
    pub costs: Costs,
}

/// What is added to the first request of a conversation. Each list has the costliest first.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Costs {
    #[serde(flatten)]
    pub total: Cost,
    pub plugins: Vec<PluginCost>,
    pub skills: Vec<PartWithTokens>,
    /// The commands, where the host lists those among the skills.
    pub commands: Vec<PartWithTokens>,
    pub hooks: Vec<PartWithTokens>,
}

/// What some parts cost together.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Cost {
    pub chars: usize,
    /// An estimate from `chars`.
    pub tokens: usize,
    /// Of `chars`, the text of hooks.
    pub hook_chars: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PluginCost {
    pub name: String,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PartWithTokens {
    #[serde(flatten)]
    pub part: PartCost,
    /// An estimate from `chars`.
    pub tokens: usize,
}

fn tokens_for(chars: usize) -> usize {
    chars.div_ceil(CHARS_PER_TOKEN)
}

fn number(count: usize) -> HumanCount {
    HumanCount(count as u64)
}

impl Cost {
    fn of<'a>(parts: impl IntoIterator<Item = &'a PartCost>) -> Self {
        let (mut chars, mut hook_chars) = (0, 0);
        for part in parts {
            chars += part.chars;
            if part.kind == PartKind::Hook {
                hook_chars += part.chars;
            }
        }
        Self {
            chars,
            tokens: tokens_for(chars),
            hook_chars,
        }
    }
}

impl Costs {
    pub fn of(parts: &[PartCost]) -> Self {
        let of_kind = |kind| {
            let parts = parts.iter().filter(|part| part.kind == kind);
            let parts = parts.sorted_by_key(|part| Reverse(part.chars));
            let with_tokens = |part: &PartCost| PartWithTokens {
                part: part.clone(),
                tokens: tokens_for(part.chars),
            };
            parts.map(with_tokens).collect()
        };
        let mut by_plugin = BTreeMap::<_, Vec<_>>::new();
        for part in parts {
            if let Some(plugin) = &part.plugin {
                by_plugin.entry(plugin).or_default().push(part);
            }
        }
        let plugins = by_plugin.into_iter().map(|(name, parts)| PluginCost {
            name: name.clone(),
            cost: Cost::of(parts),
        });
        Self {
            total: Cost::of(parts),
            plugins: plugins
                .sorted_by_key(|plugin| Reverse(plugin.cost.chars))
                .collect(),
            skills: of_kind(PartKind::Skill),
            commands: of_kind(PartKind::Command),
            hooks: of_kind(PartKind::Hook),
        }
    }

    /// "The set-up adds about 900 tokens to each request, 400 of them from hooks."
    fn sentence(&self) -> Option<String> {
        if self.total.chars == 0 {
            return None;
        }
        let tokens = number(self.total.tokens);
        let mut text = format!("The set-up adds about {tokens} tokens to each request");
        if self.total.hook_chars > 0 {
            let of_hooks = number(tokens_for(self.total.hook_chars));
            text += &format!(", {of_hooks} of them from hooks");
        }
        if self.plugins.len() > 1 {
            let costliest = self.plugins.iter().take(PLUGINS_NAMED);
            let sizes = costliest.map(|one| format!("{} {}", one.name, number(one.cost.tokens)));
            text += &format!(
                ", with every plugin. The costliest: {}",
                comma_separated(sizes)
            );
        }
        Some(text + ".")
    }
}

impl FitSummary {
    pub(super) fn new(measured: &ListingFit) -> Self {
        Self {
            fits_at: measured.fit.and_then(Fit::length),
            fit: measured.fit,
            smaller_budget: measured.smaller_budget.clone(),
            costs: Costs::of(&measured.costs),
        }
    }

    /// The cost, the length that fits, and what the smaller budget leaves, as far as each is known.
    pub(super) fn sentences(&self, skills: usize) -> Vec<String> {
        let sentences = [
            self.costs.sentence(),
            self.fit.map(fit_in_words),
            self.smaller_budget
                .as_ref()
                .map(|one| smaller_budget_in_words(one, skills)),
        ];
        sentences.into_iter().flatten().collect()
    }
}

fn fit_in_words(fit: Fit) -> String {
    match fit {
        Fit::At(length) => format!(
            "Cut the longest descriptions to {} characters, and all fit. That was tried on a copy.",
            number(length)
        ),
        Fit::Never => format!(
            "No length would do: some descriptions are lost even at {SHORTEST} characters each. \
             Install fewer skills together."
        ),
        Fit::CommandsTooLong => "Commands lose their descriptions however short the skills' are. \
                                 Shorten the commands' first, and run it again."
            .to_owned(),
        Fit::Unknown => "The length at which all descriptions fit is not known, since a launch \
                         did not finish. Run it again."
            .to_owned(),
    }
}

fn smaller_budget_in_words(smaller: &SmallerBudget, skills: usize) -> String {
    let (model, whole) = (&smaller.model, smaller.whole_descriptions);
    let all = counted(smaller.skills, "description");
    let mut text = format!("{model} has a smaller budget, and gets {whole} of {all} whole");
    if smaller.skills < skills {
        text += ", in the plugins that come near it";
    }
    if whole == smaller.skills {
        text + "."
    } else {
        format!(
            "{text}. If your users have such a model, run this again with --model {model}, which \
             names what is lost and the length that fits."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_costs_its_entries_and_its_hooks_text() {
        let part = |kind, plugin: &str, chars| PartCost {
            kind,
            name: "part".into(),
            plugin: Some(plugin.into()),
            chars,
            description_chars: None,
        };
        let costs = Costs::of(&[
            part(PartKind::Skill, "quiet", 1000),
            part(PartKind::Skill, "talkative", 300),
            part(PartKind::Command, "talkative", 101),
            part(PartKind::Hook, "talkative", 4000),
        ]);
        let costliest = Cost {
            chars: 4401,
            tokens: 1101,
            hook_chars: 4000,
        };
        assert_eq!(costs.plugins[0].cost, costliest);
        assert_eq!(
            costs.sentence().unwrap(),
            "The set-up adds about 1,351 tokens to each request, 1,000 of them from hooks, with \
             every plugin. The costliest: talkative 1,101, quiet 250."
        );
    }
}

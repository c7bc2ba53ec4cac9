//! What one host made of the whole collection, and what the collection costs it.

use std::cmp::Reverse;

use indicatif::HumanCount;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::SkillFate;
use super::cost::FitSummary;
use crate::files::text::{comma_separated, counted};
use crate::verdict::Names;
use crate::verdict::codes::{Layout, Outcome};
use crate::verdict::finding::{FindingCode, FindingForm};
use crate::verdict::receipt::Receipt;
use crate::verdict::shown::{Delivered, Shown};

/// How many of the largest descriptions are named.
const LARGEST_NAMED: usize = 3;
const PLUGINS_NAMED: usize = 5;

#[derive(Debug, Serialize, JsonSchema)]
pub struct HostSummary {
    pub host: String,
    /// What reports call the host at its version.
    pub target: String,
    pub outcome: Outcome,
    pub layout: Layout,
    /// The plugins that were installed, together or one at a time.
    pub plugins: Vec<String>,
    /// The skills that are meant for the model.
    pub skills: usize,
    pub listed: usize,
    pub whole_descriptions: usize,
    /// The skills that the host keeps from the model, as they ask.
    pub hidden: usize,
    /// The skills that the user's own settings turn off or deny. No other count has them.
    pub turned_off: usize,
    pub loaded: usize,
    pub failed_to_load: usize,
    /// The characters of the whole listing; of the longest, where plugins were tested one at a
    /// time.
    pub listing_chars: Option<usize>,
    /// Of those, the characters of the collection's entries.
    pub own_listing_chars: Option<usize>,
    /// The skills with the largest descriptions, largest first, each with its characters.
    pub largest_descriptions: Vec<(String, usize)>,
    #[serde(flatten)]
    listing_fit: FitSummary,
    /// How many set-ups the host was tested in.
    #[serde(skip)]
    pub set_ups: usize,
    #[serde(skip)]
    pub is_listing_seen: bool,
}

impl HostSummary {
    /// `receipt` stands for all of the host's set-ups together.
    pub(super) fn new(target: &str, receipt: &Receipt, outcomes: &[Outcome]) -> Self {
        let seen = &receipt.discovery;
        let (turned_off, skills): (Names, Names) = receipt
            .skills()
            .into_iter()
            .partition(|skill| SkillFate::of(receipt, skill).is_turned_off());
        let shown_as = |wanted| {
            skills
                .iter()
                .filter(|skill| receipt.shown(skill) == Some(wanted))
                .count()
        };
        // A skill can keep its entry, and still lose every load to a command of its name.
        let hidden_by_command = receipt.findings.iter().filter(|finding| {
            matches!(
                finding.what,
                FindingForm::Coded {
                    code: FindingCode::SkillHiddenByCommand,
                    ..
                }
            ) && seen.description_percent.contains_key(&finding.skill)
        });
        let hidden_by_command: Names = hidden_by_command.map(|one| one.skill.clone()).collect();
        let delivery_of = |skill: &String| {
            let failed = hidden_by_command
                .contains(skill)
                .then_some(Delivered::Failed);
            failed.or(receipt.delivered(skill))
        };
        let delivered = || skills.iter().filter_map(delivery_of);
        let largest = seen.largest_descriptions.clone().into_iter();
        Self {
            host: receipt.meta.scope.host.clone(),
            target: target.to_owned(),
            outcome: Outcome::overall(outcomes.iter().copied()),
            layout: receipt.meta.scope.layout,
            plugins: receipt.meta.scope.plugins.clone(),
            skills: skills.len() - shown_as(Shown::Hidden),
            listed: seen
                .description_percent
                .keys()
                .filter(|skill| skills.contains(*skill))
                .count(),
            whole_descriptions: shown_as(Shown::Whole),
            hidden: shown_as(Shown::Hidden),
            turned_off: turned_off.len(),
            loaded: delivered()
                .filter(|body| *body != Delivered::Failed)
                .count(),
            failed_to_load: delivered()
                .filter(|body| *body == Delivered::Failed)
                .count(),
            listing_chars: seen.listing_chars,
            own_listing_chars: seen.own_listing_chars,
            largest_descriptions: largest
                .sorted_by_key(|(_, chars)| Reverse(*chars))
                .take(LARGEST_NAMED)
                .collect(),
            listing_fit: FitSummary::new(&seen.listing_fit),
            set_ups: outcomes.len(),
            is_listing_seen: skills.len() + turned_off.len() > 0 || seen.listing_chars.is_some(),
        }
    }

    /// "claude-code@2.1.358 lists all 48 skills, and shows 33 descriptions whole. All 48 load."
    pub fn sentence(&self) -> String {
        let target = &self.target;
        if !self.is_listing_seen {
            return format!("{target}: no listing was seen.");
        }
        let all = counted(self.skills, "skill");
        let mut text = match self.listed {
            0 if self.skills + self.hidden + self.turned_off == 0 => {
                format!("{target} starts with this set-up, which has no skill.")
            }
            0 if self.skills == 0 && self.turned_off > 0 => {
                format!("{target} lets the model use no skill.")
            }
            0 if self.skills == 0 => format!("{target} lists no skill."),
            0 if self.skills == 1 => format!("{target} does not see the skill."),
            0 => format!("{target} sees none of the {all}."),
            listed => {
                let share = if listed == self.skills {
                    all
                } else {
                    format!("{listed} of {all}")
                };
                let descriptions = match self.whole_descriptions {
                    0 => "no whole description".to_owned(),
                    whole if whole == listed => "every description whole".to_owned(),
                    whole => format!("{} whole", counted(whole, "description")),
                };
                format!(
                    "{target} lists {share}, with {descriptions}. {}",
                    self.loads_in_words()
                )
            }
        };
        if self.hidden > 0 {
            text += &format!(
                " It hides {} on purpose.",
                counted(self.hidden, "more skill")
            );
        }
        if self.turned_off > 0 {
            let noun = if self.skills + self.hidden > 0 {
                "more skill"
            } else {
                "skill"
            };
            text += &format!(
                " Your settings keep {} from the model.",
                counted(self.turned_off, noun)
            );
        }
        text
    }

    fn loads_in_words(&self) -> String {
        if self.loaded == self.listed {
            return "Each loads.".to_owned();
        }
        let unobserved = self
            .listed
            .saturating_sub(self.loaded + self.failed_to_load);
        let mut parts = vec![format!("{} loaded", self.loaded)];
        for (count, words) in [
            (self.failed_to_load, "did not"),
            (unobserved, "not observed"),
        ] {
            if count > 0 {
                parts.push(format!("{count} {words}"));
            }
        }
        comma_separated(parts) + "."
    }

    /// What the set-up costs in each request, and what it takes to fit the listing.
    pub fn cost_in_words(&self) -> Vec<String> {
        self.listing_fit.sentences(self.skills)
    }

    /// How the host got the skills, and how much of its listing they take up.
    pub fn set_up_in_words(&self) -> String {
        let mut text = match (self.layout, &self.plugins[..]) {
            (Layout::Plugin, [name]) => format!("Installed as the plugin {name}."),
            (Layout::Plugin, [_, _, ..]) if self.set_ups == 1 => {
                format!("Installed as {} plugins, together.", self.plugins.len())
            }
            (Layout::Plugin, names) if names.len() > PLUGINS_NAMED => {
                format!("Installed as {} plugins, one at a time.", names.len())
            }
            (Layout::Plugin, names) => format!(
                "Installed as plugins, one at a time: {}.",
                comma_separated(names)
            ),
            (Layout::InPlace, _) => "Run in the repository as it lies.".to_owned(),
            (Layout::Project, _) => "Copied into an empty project.".to_owned(),
            (Layout::User, [_, ..]) => "Copied into the home folder, with your plugins.".to_owned(),
            (Layout::User, _) => "Copied into the home folder.".to_owned(),
        };
        if let (Some(all), Some(own)) = (self.listing_chars, self.own_listing_chars) {
            let which = if self.set_ups > 1 {
                "longest listing"
            } else {
                "listing"
            };
            let [all, own] = [all, own].map(|chars| HumanCount(chars as u64));
            text += &format!(" The {which} has {all} characters, {own} of them for these skills.");
        }
        text
    }
}

/// "The largest descriptions: a (900 characters), b (800)." `None` for fewer than two.
pub fn largest_in_words(hosts: &[HostSummary]) -> Option<String> {
    let mut lists = hosts.iter().map(|host| &host.largest_descriptions);
    let largest = lists.find(|largest| largest.len() > 1)?;
    let sizes = largest
        .iter()
        .map(|(skill, chars)| format!("{skill} {}", HumanCount(*chars as u64)));
    Some(format!(
        "The largest descriptions, in characters: {}.",
        comma_separated(sizes)
    ))
}

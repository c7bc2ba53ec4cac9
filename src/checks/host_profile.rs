//! What a host does of its own, and how that differs between two versions.
//!
//! A profile holds the host's own prompt text, so it is shown and never stored.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::capture::{LaunchCapture, texts_of};
use super::text::{lines_of, masked};
use crate::host::log::LogEntry;
use crate::verdict::Names;
use crate::verdict::codes::codes;

const ABSENT: &str = "none";

codes! {
    /// What a host can change of its own. What bears most on routing comes first.
    HostChangeKind { Model, Effort, SkillInstructions, BuiltInSkill, Tool, Warning, SystemPrompt }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct HostProfile {
    pub model: Option<String>,
    effort: Option<String>,
    tools: Names,
    /// The entry of each skill in the listing that is not one of ours, by its name.
    built_in_skills: BTreeMap<String, String>,
    /// The lines that speak of skills, in order. The listing is not among them.
    skill_instructions: Vec<String>,
    /// The other lines of its instructions, without the descriptions of its tools.
    system_prompt: Vec<String>,
    warnings: Names,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct HostChange {
    pub kind: HostChangeKind,
    /// The tool or the skill. For the other kinds, what it is in words.
    pub subject: String,
    /// For a text, the lines that are gone.
    pub from: String,
    /// For a text, the lines that are new.
    pub to: String,
    /// The user's skills and files that it bears on: the skill that a new built-in one is closest
    /// to, or those that name a tool that is gone.
    pub bears_on: Vec<String>,
}

/// A digest of all that the model reads in a launch's first request, and of which model that is.
pub fn request_digest(capture: &LaunchCapture) -> Option<String> {
    let request = capture.first_request()?;
    let mut parts = vec![format!(
        "{:?}",
        (&request.model, &request.parameters.effort)
    )];
    for text in texts_of(request) {
        let lines = lines_of(&text);
        let lines = lines.filter(|line| !is_changeable(capture, line));
        parts.extend(lines.map(|line| without_launch_details(capture, &line)));
    }
    Some(crate::files::digest(parts))
}

/// A text without the trial's folder and the host's version.
fn without_launch_details(capture: &LaunchCapture, text: &str) -> String {
    let folder = &capture.trial_folder;
    let version = &capture.context.host_version;
    masked(text, &[folder, &folder.replace('/', "-"), version])
}

/// Whether the host file says that a text differs from launch to launch.
fn is_changeable(capture: &LaunchCapture, text: &str) -> bool {
    let changeable = capture.context.host.recipes.changeable.as_ref();
    changeable.is_some_and(|noise| noise.is_match(text))
}

impl HostProfile {
    pub fn of(capture: &LaunchCapture) -> Option<Self> {
        let request = capture.first_request()?;
        let context = &capture.context;
        let mask = |text: &str| without_launch_details(capture, text);
        let is_noise = |text: &str| is_changeable(capture, text);
        let entries = capture.listing_in(request);
        let in_listing: BTreeSet<_> = entries
            .iter()
            .flat_map(|entry| lines_of(&entry.whole))
            .collect();
        let mut profile = Self {
            model: request.model.clone(),
            effort: request.parameters.effort.clone(),
            tools: capture.tools_in(request),
            ..Self::default()
        };
        let of_tools: BTreeSet<_> = request
            .offered_tools()
            .flat_map(|tool| tool.texts.iter().chain([&tool.name]))
            .collect();
        let skill_tool = request.offered_tools().find(|tool| {
            context
                .host
                .tools
                .skill
                .iter()
                .any(|known| known.name == tool.name)
        });
        for text in texts_of(request) {
            let deferred = context
                .host
                .recipes
                .deferred_tools
                .as_ref()
                .and_then(|names| names.captures(&text)?.name("names"));
            let deferred: Vec<_> = deferred
                .iter()
                .flat_map(|names| names.as_str().split_whitespace())
                .collect();

            let is_skill_tool_text =
                skill_tool.is_some_and(|tool| tool.texts.first() == Some(&text));
            for line in lines_of(&text) {
                if is_noise(&line)
                    || in_listing.contains(&line)
                    || deferred.contains(&line.as_str())
                {
                    continue;
                }
                if is_skill_tool_text {
                    profile.skill_instructions.push(mask(&line));
                } else if !of_tools.contains(&text) {
                    profile.add_instruction(&mask(&line));
                }
            }
        }
        profile.tools.retain(|name| !is_noise(name));
        for entry in entries.into_iter().filter(|entry| entry.skill.is_none()) {
            profile.built_in_skills.insert(entry.name, entry.whole);
        }
        profile.warnings = warnings_of(capture).map(|line| mask(&line)).collect();
        Some(profile)
    }

    /// Adds a line of the host's instructions. Only its sentences about skills count as such.
    fn add_instruction(&mut self, line: &str) {
        let sentences = line.split_inclusive(". ").map(str::trim_end);
        let (about_skills, others): (Vec<_>, Vec<_>) =
            sentences.partition(|sentence| sentence.to_lowercase().contains("skill"));
        self.skill_instructions
            .extend(about_skills.into_iter().map(str::to_owned));
        if !others.is_empty() {
            self.system_prompt.push(others.join(" "));
        }
    }

    /// This profile of a launch with the user's set-up, with the texts and the built-in skills of a
    /// `bare` launch. Those have nothing of the user's in them.
    pub fn with_texts_of(&self, bare: &Self) -> Self {
        Self {
            model: self.model.clone(),
            effort: self.effort.clone(),
            warnings: self.warnings.clone(),
            ..bare.clone()
        }
    }

    /// What the listing says of one of the host's own skills.
    pub fn built_in_skill(&self, name: &str) -> Option<&str> {
        self.built_in_skills.get(name).map(String::as_str)
    }

    /// What has changed from this profile to `new`, in the order of the kinds.
    pub fn changes_to(&self, new: &Self) -> Vec<HostChange> {
        use HostChangeKind::*;
        let mut changes = Vec::new();
        let mut add = |kind, subject: &str, from: String, to: String| {
            if from != to {
                let (subject, bears_on) = (subject.to_owned(), Vec::new());
                changes.push(HostChange {
                    kind,
                    subject,
                    from,
                    to,
                    bears_on,
                });
            }
        };
        let or_absent = |value: &Option<String>| value.clone().unwrap_or(ABSENT.into());
        add(
            Model,
            "model",
            or_absent(&self.model),
            or_absent(&new.model),
        );
        add(
            Effort,
            "effort",
            or_absent(&self.effort),
            or_absent(&new.effort),
        );
        let (gone, came) = differing_lines(&self.skill_instructions, &new.skill_instructions);
        add(SkillInstructions, "its words about skills", gone, came);
        let state = |is_there: bool, word: &str| if is_there { word } else { ABSENT }.to_owned();
        for name in self
            .built_in_skills
            .keys()
            .merge(new.built_in_skills.keys())
            .dedup()
        {
            let [from, to] =
                [self, new].map(|side| state(side.built_in_skills.contains_key(name), "listed"));
            add(BuiltInSkill, name, from, to);
        }
        for name in self.tools.union(&new.tools) {
            let [from, to] = [self, new].map(|side| state(side.tools.contains(name), "offered"));
            add(Tool, name, from, to);
        }
        for warning in new.warnings.difference(&self.warnings) {
            add(Warning, "a new warning", ABSENT.into(), warning.clone());
        }
        let (gone, came) = differing_lines(&self.system_prompt, &new.system_prompt);
        add(SystemPrompt, "its other instructions", gone, came);
        changes
    }
}

impl HostChange {
    /// Whether a tool or a skill has gone. Otherwise it has come.
    pub fn is_removal(&self) -> bool {
        self.to == ABSENT
    }

    /// The single steps that it is made of: for a text, each line that went or came.
    pub fn steps(&self) -> Vec<String> {
        match self.kind {
            HostChangeKind::SkillInstructions | HostChangeKind::SystemPrompt => {
                let gone = self.from.lines().map(|line| format!("- {line}"));
                gone.chain(self.to.lines().map(|line| format!("+ {line}")))
                    .collect()
            }
            _ => vec![format!("{}: {}", self.subject, self.to)],
        }
    }
}

/// The lines of the host's warnings, from its log and from its standard error.
fn warnings_of(capture: &LaunchCapture) -> impl Iterator<Item = String> {
    let logged = capture.log_entries().filter_map(|entry| match entry {
        LogEntry::Warning(text) | LogEntry::Notice(text) | LogEntry::PluginRefused(text) => {
            Some(text.as_str())
        }
        _ => None,
    });
    logged.chain([capture.stderr()]).flat_map(lines_of)
}

/// The lines that only the old text has, and those that only the new one has.
fn differing_lines(old: &[String], new: &[String]) -> (String, String) {
    let only_in = |one: &[String], other: &[String]| {
        let other: BTreeSet<_> = other.iter().collect();
        one.iter()
            .filter(|line| !other.contains(line))
            .unique()
            .join("\n")
    };
    (only_in(old, new), only_in(new, old))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_come_in_the_order_of_their_bearing_on_routing_and_a_moved_line_is_none() {
        let lines = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let profile = |model: &str, tools: &str, words: &str| HostProfile {
            model: Some(model.into()),
            tools: lines(tools).into_iter().collect(),
            skill_instructions: lines(words),
            ..HostProfile::default()
        };
        let old = profile("small", "Grep Read", "first must last");
        let new = profile("large", "Read", "last first may");
        let steps: Vec<_> = old
            .changes_to(&new)
            .iter()
            .flat_map(HostChange::steps)
            .collect();
        assert_eq!(steps, ["model: large", "- must", "+ may", "Grep: none"]);
        assert_eq!(old.changes_to(&old), []);
    }
}

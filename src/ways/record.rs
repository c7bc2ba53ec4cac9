//! What one set-up did on one version of a host, in a form that can be held against another's.

use std::collections::{BTreeMap, BTreeSet};

use super::exercise::MARK_PREFIX;
use super::host_profile::HostProfile;
use super::recording::Recording;
use super::text::{Received, masked};
use crate::verdict::Names;
use crate::verdict::ways::{Finding, Way};

#[derive(Debug, Default)]
pub struct Record {
    pub(super) facts: BTreeMap<Topic, Fact>,
    /// What the model received in each way.
    pub(super) texts: BTreeMap<Way, Received>,
    /// The skills whose body is in each of those.
    pub(super) bodies: BTreeMap<Way, Names>,
    /// What the set-up's start-up hooks printed for the model, by the hook's name.
    pub(super) hook_output: BTreeMap<String, Vec<String>>,
    /// The tools of the set-up's MCP servers that the model was told of.
    pub(super) server_tools: Names,
    /// The files that the exercises of each way left in the workspace.
    pub(super) effects: BTreeMap<Way, Names>,
    /// The ways for which a launch was not seen to its end.
    pub unobserved: BTreeSet<Way>,
    /// What the host does of its own, with this set-up.
    pub profile: Option<HostProfile>,
}

/// What a fact is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic {
    pub way: Way,
    /// A skill's ID, or for `context` a hook or a file.
    pub subject: String,
    pub aspect: Aspect,
}

/// One thing that can work or not, within a way.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    Listed,
    Body,
    /// Its lines arrive as they are written.
    Text,
    Arguments,
    /// The host says where the skill is.
    Folder,
    /// The file with this path in the skill.
    File(String),
    /// The host's own tool reads a file of the skill's.
    ReadTool,
    Model,
    Effort,
    Fork,
    /// The hook with this event and number runs.
    Hook(String),
    AllowedTools,
    InlineCommands,
    /// The agent with this name gets the skill.
    Agent(String),
    Tool,
    Effect,
}

/// How well something works, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Broken,
    Partly,
    Works,
}

/// What was seen. Its words are ours, and may name files and models but quote none of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Fact {
    pub grade: Grade,
    pub words: String,
    /// What to do about it. A fact with none is no finding, though losing it is a regression.
    pub remedy: Option<String>,
}

impl Fact {
    pub(super) fn works(words: impl Into<String>) -> Self {
        Self::new(Grade::Works, words)
    }

    pub(super) fn broken(words: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Grade::Broken, words).with_remedy(remedy)
    }

    pub(super) fn new(grade: Grade, words: impl Into<String>) -> Self {
        Self {
            grade,
            words: words.into(),
            remedy: None,
        }
    }

    pub(super) fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }
}

impl Topic {
    pub(super) fn new(way: Way, subject: &str, aspect: Aspect) -> Self {
        Self {
            way,
            subject: subject.to_owned(),
            aspect,
        }
    }

    pub(super) fn finding(&self, fact: &Fact) -> Option<Finding> {
        Some(Finding {
            way: self.way,
            skill: self.subject.clone(),
            message: format!("{}; {}", fact.words, fact.remedy.as_ref()?),
        })
    }
}

impl Record {
    pub(super) fn note(&mut self, way: Way, subject: &str, aspect: Aspect, fact: Fact) {
        self.facts.insert(Topic::new(way, subject, aspect), fact);
    }

    pub(super) fn add_text(&mut self, way: Way, texts: &[String], recording: &Recording) {
        let received = self.texts.entry(way).or_default();
        received.add(texts, &recording.trial_folder);
        self.bodies
            .entry(way)
            .or_default()
            .extend(recording.bodies_in(texts));
    }

    pub(super) fn has_text(&self, way: Way) -> bool {
        self.texts.contains_key(&way)
    }

    /// Whether the model got this skill's body when it asked for it, with every grant.
    pub(super) fn loads(&self, skill: &str) -> bool {
        self.bodies
            .get(&Way::Tool)
            .is_some_and(|bodies| bodies.contains(skill))
    }

    /// Notes the files that a launch left, such as those that a hook writes.
    pub(super) fn add_effects(&mut self, way: Way, recording: &Recording) {
        // Hosts keep their own notes in hidden folders.
        let is_users = |path: &&String| !path.starts_with('.') && !path.starts_with(MARK_PREFIX);
        let files = recording.files_made.iter().filter(is_users);
        let effects = self.effects.entry(way).or_default();
        effects.extend(files.map(|path| masked(path, &[])));
    }

    /// What does not work, beside what the listing and the loads show.
    pub fn findings(&self) -> BTreeSet<Finding> {
        let facts = self.facts.iter();
        facts
            .filter_map(|(topic, fact)| topic.finding(fact))
            .collect()
    }
}

//! A model's tool calls, as either witness saw them, and the loads that they add up to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Host;
use crate::collection::Collection;
use crate::collection::bodies::{Arrivals, Bodies, Sighting};
use crate::collection::skill::Skill;
use crate::files::json::strings;
use crate::files::tree::Tree;
use crate::verdict::Names;

#[derive(Debug, Clone, Default)]
pub struct Call {
    /// The name that it gave the skill tool.
    pub loads: Option<String>,
    /// The skill whose file it tried to read.
    pub reads: Option<String>,
    /// The folders whose `SKILL.md` its input names.
    pub mentions: Vec<String>,
    pub succeeded: Option<bool>,
    pub output: Sighting,
}

impl Call {
    pub fn note_input(&mut self, input: &Value) {
        for text in strings(input) {
            let folders = text
                .match_indices("/SKILL.md")
                .filter_map(|(at, _)| text[..at].rsplit(['/', ' ']).next());
            self.mentions.extend(folders.map(str::to_owned));
        }
    }
}

/// The skills under test, with what is needed to recognise them.
#[derive(Debug, Default)]
pub struct Subject {
    pub collection: Collection,
    pub bodies: Bodies,
    /// Some skill runs git as it loads, and so needs a repository.
    pub runs_git: bool,
}

/// What a case brings into a trial that could be taken for a load, or make one.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// Text of skills that its prompt or workspace holds too.
    pub ambient: Sighting,
    /// The skills that its prompt calls by name. A host sends those unasked, and logs nothing.
    pub summoned: Names,
}

/// What one witness saw.
#[derive(Debug, Clone, Default)]
pub struct Testimony {
    pub loaded: Arrivals,
    /// Our skills that were asked for, with or without success.
    pub tried: Names,
    /// Other names that were given to the skill tool.
    pub strangers: Names,
    /// Skills that were asked for by name, and have no text to show a load.
    undetectable: Names,
    /// Text of skills that came, and has to be accounted for.
    suspect: Sighting,
}

impl Subject {
    pub fn new(collection: Collection) -> Self {
        Self {
            bodies: Bodies::new(&collection),
            runs_git: collection.skills.values().any(Skill::runs_git),
            collection,
        }
    }

    pub fn surroundings(&self, host: &Host, prompt: &str, workspace: &Tree) -> Surroundings {
        let files = workspace
            .0
            .values()
            .filter_map(|file| str::from_utf8(&file.bytes).ok());
        let summonses = host
            .skills
            .summons
            .iter()
            .flat_map(|pattern| pattern.captures_iter(prompt));
        let summoned = summonses
            .filter_map(|found| self.collection.resolve(found.name("name")?.as_str()))
            .map(|skill| skill.id.clone());
        Surroundings {
            ambient: self.bodies.scan(files.chain([prompt])),
            summoned: summoned.collect(),
        }
    }

    /// Adds what one sighting of text, and the calls that led to it, show.
    pub fn testify<'a>(
        &self,
        testimony: &mut Testimony,
        Surroundings { ambient, summoned }: &Surroundings,
        sighting: &Sighting,
        calls: impl IntoIterator<Item = &'a Call>,
    ) {
        let id = |name: &String| self.collection.resolve(name).map(|skill| &skill.id);
        // Each skill that was asked for by name, and where its body would be.
        let mut named: Vec<_> = summoned.iter().map(|skill| (skill, sighting)).collect();
        // What a case holds can be in a request for many reasons, but only a call can read it from a skill.
        testimony.suspect.extend(sighting.clone().without(ambient));
        for call in calls {
            testimony.suspect.extend(call.output.clone());
            let asked = call.loads.as_ref().and_then(id);
            testimony
                .strangers
                .extend(call.loads.clone().filter(|_| asked.is_none()));
            let failed_read = call
                .reads
                .as_ref()
                .filter(|_| call.succeeded == Some(false))
                .and_then(id);
            testimony
                .tried
                .extend(asked.into_iter().chain(failed_read).cloned());
            let mentioned: BTreeSet<_> = call.mentions.iter().filter_map(id).collect();
            let is_alone = |skill: &&&String| {
                !mentioned
                    .iter()
                    .any(|other| self.bodies.are_twins(skill, other))
            };
            // The skill tool's body comes apart from its result; a read's comes in it.
            named.extend(asked.map(|skill| (skill, sighting)));
            named.extend(
                mentioned
                    .iter()
                    .filter(is_alone)
                    .map(|skill| (*skill, &call.output)),
            );
        }
        let mut arrived = self.bodies.identified(sighting, ambient);
        for (skill, text) in named {
            if !self.bodies.is_detectable(skill) {
                testimony.undetectable.insert(skill.clone());
            } else if self.bodies.needs_naming(skill, ambient) {
                arrived.extend(
                    self.bodies
                        .arrival(skill, text, ambient)
                        .map(|arrival| (skill.clone(), arrival)),
                );
            }
        }
        for (skill, arrival) in arrived {
            let best = testimony.loaded.entry(skill).or_insert(arrival);
            *best = arrival.max(*best);
        }
    }

    /// The skills that may have been loaded, where their text cannot tell.
    pub fn doubtful(&self, testimony: &Testimony, surroundings: &Surroundings) -> Names {
        let unexplained =
            self.bodies
                .unexplained(&testimony.suspect, &surroundings.ambient, &testimony.loaded);
        testimony
            .undetectable
            .iter()
            .cloned()
            .chain(unexplained)
            .collect()
    }
}

//! The checks: scripted launches that use a set-up as people do. No I/O.
//!
//! Each kind of check has a module with two halves. Its `plan` declares the keys that the set-up
//! claims, and adds a [`Check`] for each launch that it needs. The check's [`CaptureReader`] then
//! fills those keys from the [`LaunchCapture`]. A key that no reader fills stays not observed, so a
//! launch that hangs, or a reader that cannot tell, needs no code of its own. `run/inspect.rs`
//! makes the launches.
//!
//! The first launches load every skill. `loading`, `install`, `commands`, `agents`, `instructions`
//! and `servers` read those, and run first, so a later reader can see that its
//! part had already failed, and does not report that twice. `sample` shares the skills out among
//! the further launches. Readers find the user's lines in a request with `text` and `pieces`, and
//! see a hook or a server run through `watch`.
//!
//! Some modules read the same captures and claim nothing: `listing` counts what each part costs,
//! `host_profile` reads what the host does itself, and `host_warnings` what it says of a skill.
//! `switches` finds the parts that the settings turn off, whose absence is no fault.

mod agents;
mod arguments;
mod by_name;
mod capture;
mod check;
mod commands;
mod conversation;
mod definition;
mod files;
mod front_matter;
mod grants;
mod hooks;
pub mod host_profile;
mod host_warnings;
mod install;
mod instructions;
mod listing;
mod loading;
mod mentions;
mod permissions;
mod pieces;
mod sample;
mod server_tools;
mod servers;
mod setting_values;
mod settings;
mod spelling;
mod subagent;
mod switches;
mod text;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::host::Host;
use crate::host::recipes::Field;
use crate::setup::SetUp;
use crate::verdict::Names;
use crate::verdict::check_kind::{CheckKind, Sample};
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
pub use capture::LaunchCapture;
pub use check::{CaptureReader, Check, Grants, MARK_PREFIX, Prompt};
pub use commands::lost_command_chars;
pub use hooks::watching_hooks;
pub use host_warnings::HostWarnings;
pub use listing::{costs_in, listing_with};
pub use sample::BODY_BYTES_PER_LAUNCH;
pub use switches::{skills_turned_off, switch_effects, turned_off};
pub use watch::WATCH_SCRIPT;

/// How many of the checks to make.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Depth {
    /// `listing` and `tool`, which the first launches show.
    Loads,
    /// Also those that depend on the skills. The others are left to a marketplace's first plugin.
    Skills,
    Everything,
}

/// What is known of a set-up beside its files. It decides how a claim is tried, and not which there
/// are.
#[derive(Debug, Default)]
pub struct Hints {
    /// The IDs of the skills that differ between the sides of a comparison. A sample takes them
    /// first.
    pub changed: Names,
    /// The name under which the host has listed each skill, by ID.
    pub listed_names: BTreeMap<String, String>,
}

/// What one set-up claims on one host, and the launches that try it.
#[derive(Default)]
pub struct CheckPlan {
    /// Every key. Those that need a launch are not observed yet.
    pub claims: Facts,
    /// These read the launches that load every skill, and need none of their own.
    pub readers_of_loads: Vec<Box<dyn CaptureReader>>,
    pub checks: Vec<Check>,
    pub not_covered: BTreeSet<NotCovered>,
    /// For each check that is made on only some of the skills that it applies to, on how many.
    pub sampled: BTreeMap<CheckKind, Sample>,
}

/// What each check's `plan` is given.
struct Planner<'a> {
    host: &'a Host,
    set_up: &'a SetUp,
    depth: Depth,
    hints: &'a Hints,
    /// The skills whose load can be seen, by ID.
    skills: Vec<&'a Skill>,
    plan: CheckPlan,
}

/// Plans the checks. Which skills they take depends on the skills alone, so that it is the same on
/// every version of a host.
pub fn plan(host: &Host, set_up: &SetUp, depth: Depth, hints: &Hints) -> CheckPlan {
    let collection = set_up.collection();
    let detectable = set_up.skills.detectable();
    let mut planner = Planner {
        host,
        set_up,
        hints,
        depth: match depth {
            Depth::Everything if !set_up.is_first => Depth::Skills,
            depth => depth,
        },
        skills: detectable.map(|id| &collection.skills[id]).collect(),
        plan: CheckPlan::default(),
    };
    loading::plan(&mut planner);
    commands::plan(&mut planner);
    install::plan(&mut planner);
    if depth == Depth::Loads {
        return planner.plan;
    }
    instructions::plan(&mut planner);
    agents::plan(&mut planner);
    by_name::plan(&mut planner);
    files::plan(&mut planner);
    front_matter::plan(&mut planner);
    hooks::plan(&mut planner);
    servers::plan(&mut planner);
    setting_values::plan(&mut planner);
    permissions::plan(&mut planner);
    subagent::plan(&mut planner);
    conversation::plan(&mut planner);
    planner.plan
}

impl<'a> Planner<'a> {
    /// The skills that a model may load by itself.
    fn offered(&self) -> Vec<&'a Skill> {
        let skills = self.skills.iter().copied();
        skills
            .filter(|skill| !sample::is_hidden_anywhere(skill))
            .collect()
    }

    /// Whether the host documents this field of front matter.
    fn supports(&self, field: Field) -> bool {
        let mut recipe = self.host.recipes.front_matter.iter();
        recipe.any(|recipe| recipe.fields.contains(&field))
    }

    fn add(&mut self, check: Check) {
        self.plan.checks.push(check);
    }

    /// Declares a claim of a skill's.
    fn claim(&mut self, skill: &Skill, check_kind: CheckKind, aspect: Aspect) {
        let key = Key::of_skill(&skill.id, check_kind, aspect);
        self.plan.claims.claim(key, &skill.file);
    }

    /// Declares a claim whose fact is known without a launch.
    fn settle(&mut self, skill: &Skill, check_kind: CheckKind, aspect: Aspect, fact: Fact) {
        self.claim(skill, check_kind, aspect.clone());
        let key = Key::of_skill(&skill.id, check_kind, aspect);
        self.plan.claims.record(key, fact);
    }

    /// Notes that the host has no recipe for a check, or for the part of one that `name` says.
    fn lacks(&mut self, name: impl std::fmt::Display) {
        let gap = NotCovered::new(PartKind::Check, name, Gap::HostLacks);
        self.plan.not_covered.insert(gap);
    }

    /// Claims an aspect of `all` these skills, of which only those that are `taken` are tried.
    fn claim_sample(
        &mut self,
        check_kind: CheckKind,
        aspect: &Aspect,
        all: &[&Skill],
        taken: &[&Skill],
    ) {
        let taken: BTreeSet<_> = taken.iter().map(|skill| &skill.id).collect();
        for skill in all {
            if taken.contains(&skill.id) {
                self.claim(skill, check_kind, aspect.clone());
            } else {
                let fact = Fact::NotObserved(Gap::NotSampled);
                self.settle(skill, check_kind, aspect.clone(), fact);
            }
        }
        self.note_sample(check_kind, taken.len(), all.len());
    }

    /// Notes that a check is made on only some of the skills that it applies to.
    fn note_sample(&mut self, check_kind: CheckKind, taken: usize, of: usize) {
        if taken < of {
            // Of several samples of a check, the first is the smallest.
            let sample = self.plan.sampled.entry(check_kind);
            sample.or_insert(Sample { taken, of });
        }
    }
}

//! Hooks: each has an event and a matcher that the host knows, starts, and gets its text through.
//!
//! One launch brings about every event that one turn can. Compaction and resuming get a launch each
//! where a hook waits for them. The hooks in skills' front matter have launches of their own.
//!
//! `declared` reads the tables into hooks, each with its `matcher`, and has their commands watched.
//! After a launch, `occasions` says which events came about, and so which hooks had to run. `judge`
//! compares that with the marks that they left, and `cost` counts the text that each added.

mod cost;
mod declared;
mod judge;
mod matcher;
mod occasions;

use serde_json::json;

use super::check::{Check, MARK_PREFIX, Prompt};
use super::settings::{fault_of_flaw, located};
use super::watch::with_functions;
use super::{Planner, sample};
use crate::collection::tables::{Table, mistyped_key};
use crate::facts::{Aspect, Fact, Key, Subject};
use crate::gateway::script::{Action, Script};
use crate::host::Host;
use crate::host::hooks::{HooksRecipe, Occasion};
use crate::host::recipes::Field;
use crate::setup::{Change, SetUp, SettingsEdit};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::verdict::finding::FindingCode;
pub use cost::text_costs;
use declared::{Hook, HookTable};
use judge::{FirstTurn, LaterTurn};
use occasions::{FAILING_COMMAND, SUBAGENT_COMMAND};

const LAST_PROMPT: &str = "This prompt ends the check of your hooks. There is still no task.";

/// The edits that have every hook of the set-up watched. All launches of an inspection get them,
/// so that a hook which blocks keeps no other check from its end.
pub fn watching_hooks(host: &Host, set_up: &SetUp) -> Vec<SettingsEdit> {
    let recipe = host.recipes.hooks.iter();
    let sources: Vec<_> = recipe
        .flat_map(|recipe| declared::sources(host, recipe, set_up))
        .collect();
    sources.iter().flat_map(HookTable::edits).collect()
}

pub(super) fn plan(planner: &mut Planner) {
    let host = planner.host;
    claim_field(planner);
    let Some(recipe) = &host.recipes.hooks else {
        return name_unfired(planner);
    };
    let mut sources = declared::sources(host, recipe, planner.set_up);
    for source in &sources {
        for (key, fact) in &source.settled {
            planner.plan.claims.claim(key.clone(), &source.table.file);
            planner.plan.claims.record(key.clone(), fact.clone());
        }
        for hook in &source.hooks {
            let claims = &mut planner.plan.claims;
            claims.claim(hook.key.clone(), &source.table.file);
            if recipe.needs_review {
                claims.record(hook.key.clone(), Fact::NotObserved(Gap::NeedsReview));
            } else if hook.is_fired_without_condition() {
                let gap = NotCovered::new(PartKind::Hook, &hook.key.subject.name, Gap::Conditional);
                planner.plan.not_covered.insert(gap);
            }
        }
    }
    // No hook would run, though each may work for a user who has reviewed it.
    if recipe.needs_review {
        return;
    }
    sources.retain(|source| !source.hooks.is_empty());
    let (of_skills, shared): (Vec<_>, _) = sources
        .into_iter()
        .partition(|source| source.skill().is_some());
    if !shared.is_empty() {
        plan_first_turn(planner, recipe, &shared);
        for occasion in [Occasion::Compaction, Occasion::Resume] {
            plan_later(planner, &shared, occasion);
        }
    }
    plan_skills(planner, recipe, of_skills);
}

/// Claims the field `hooks` of each skill that has it, or a slip for it.
fn claim_field(planner: &mut Planner) {
    let is_taken = declared::takes_skills_hooks(planner.host);
    for skill in planner.set_up.collection().skills.values() {
        if !is_taken && skill.front_matter.contains_key("hooks") {
            planner.lacks(format!("{}: {}", CheckKind::FrontMatter, Field::Hooks));
        }
        let fields = skill.front_matter.clone().into();
        let slip = mistyped_key(&fields, "hooks").filter(|key| is_taken && fields[key].is_object());
        if let Some(key) = slip {
            let table = Table {
                file: skill.file.clone(),
                text: skill.text().into_owned(),
                ..Table::default()
            };
            let fault = located(
                FindingCode::KeyUnknown.about(&key),
                &table,
                table.line_of(&[&key]),
            );
            planner.settle(
                skill,
                CheckKind::FrontMatter,
                Aspect::Field(key),
                Fact::Broken(fault),
            );
        }
    }
}

/// On a host whose hooks no script can fire, they are only named.
fn name_unfired(planner: &mut Planner) {
    let claims = &mut planner.plan.claims;
    for (_, table) in planner.set_up.tables(PartKind::Hook) {
        if let Some((key, fact)) = fault_of_flaw(&table, true) {
            claims.record(key, fact);
        }
    }
    for name in planner.set_up.names_of(PartKind::Hook) {
        let key = Key::new(
            Subject::new(PartKind::Hook, &name),
            CheckKind::Context,
            Aspect::Hook(name),
        );
        claims.record(key, Fact::NotObserved(Gap::NotFired));
    }
}

fn hooks_of(sources: &[HookTable]) -> impl Iterator<Item = &Hook> {
    sources.iter().flat_map(|source| &source.hooks)
}

/// A call of each tool that the hooks may wait for, one a turn.
fn tool_steps(recipe: &HooksRecipe, sources: &[HookTable]) -> Vec<Vec<Action>> {
    let mut steps = vec![Action::Shell("true".into())];
    if hooks_of(sources).any(|hook| hook.event.matches_tools()) {
        steps.extend(recipe.calls.iter().map(|call| Action::Call {
            forms: call.forms.clone(),
            path: format!("{MARK_PREFIX}note.txt").into(),
        }));
        steps.push(Action::Shell(FAILING_COMMAND.into()));
    }
    steps
        .into_iter()
        .map(|action| vec![action.if_offered()])
        .collect()
}

/// A check that also inspects the files of every hook, from a hook of ours in the same table.
fn first_turn(
    planner: &Planner,
    check_kind: CheckKind,
    recipe: &HooksRecipe,
    sources: &[HookTable],
    script: Script,
) -> Check {
    let mut events = recipe.events.iter();
    let stop = events.find(|(_, event)| event.at.contains_key(&Occasion::Stop));
    let inspection = |source: &HookTable| {
        let watched = source.hooks.iter().flat_map(|hook| &hook.watched);
        let commands: String = watched.map(|watched| watched.inspection()).collect();
        let command = with_functions(&format!("{commands}true"));
        Some(SettingsEdit {
            place: source.place.clone(),
            pointer: source.table.pointer.clone()?,
            change: Change::Append(
                stop?.0.clone(),
                json!({"hooks": [{"type": "command", "command": command}]}),
            ),
        })
    };
    let reader = FirstTurn {
        sources: sources.to_vec(),
        words_of_any_host: planner.set_up.hook_words_of_any_host(),
    };
    Check {
        settings: sources.iter().filter_map(inspection).collect(),
        ..Check::new(check_kind, reader, script)
    }
}

fn plan_first_turn(planner: &mut Planner, recipe: &HooksRecipe, sources: &[HookTable]) {
    let mut script = Script::of(tool_steps(recipe, sources));
    let offered = planner.offered();
    let skill = offered.iter().find(|skill| sample::is_plain(skill));
    script
        .steps
        .extend(skill.map(|skill| vec![Action::Load(skill.id.clone()).if_offered()]));
    if hooks_of(sources)
        .any(|hook| hook.event.matches_tools() || hook.event.at.contains_key(&Occasion::Subagent))
    {
        let brief = "You help with the check of some hooks. There is no task.".into();
        let start = Action::Delegate { agent: None, brief }.if_offered();
        script.steps.extend(Script::delegating(vec![start]).steps);
        script.subagent_steps = vec![vec![Action::Shell(SUBAGENT_COMMAND.into()).if_offered()]];
    }
    let check = first_turn(planner, CheckKind::Context, recipe, sources, script);
    planner.add(check);
}

/// Plans the launch for the hooks that wait for a compaction, or for a resumed conversation.
fn plan_later(planner: &mut Planner, sources: &[HookTable], occasion: Occasion) {
    let host = planner.host;
    let check_kind = occasions::check_kind_of(occasion);
    let mut sources = sources.to_vec();
    for source in &mut sources {
        source.hooks.retain(|hook| hook.waits_for(occasion, host));
        for hook in &source.hooks {
            planner.plan.claims.claim(
                Key {
                    check_kind,
                    ..hook.key.clone()
                },
                &source.table.file,
            );
        }
    }
    if hooks_of(&sources).next().is_none() {
        return;
    }
    // The call shows whether the conversation is still there.
    let script = Script::of([vec![Action::Shell("true".into())]]);
    let mut check = Check::new(check_kind, LaterTurn { sources, occasion }, script);
    if let (Occasion::Compaction, Some(recipe)) = (occasion, &host.recipes.compaction) {
        check.prompts.extend(recipe.prompt.iter().map(Prompt::new));
        check.later.clone_from(&recipe.later);
    }
    check.prompts.push(Prompt {
        text: LAST_PROMPT.into(),
        needs_new_process: occasion == Occasion::Resume,
    });
    planner.add(check);
}

/// The skills that the model loads into its own conversation share a launch. One that forks, or
/// that only the user can call, needs its own.
fn plan_skills(planner: &mut Planner, recipe: &HooksRecipe, sources: Vec<HookTable>) {
    let (host, set_up) = (planner.host, planner.set_up);
    let skill_of =
        |source: &HookTable| &set_up.collection().skills[source.skill().unwrap_or_default()];
    let forks = |source: &HookTable| super::front_matter::forks(skill_of(source));
    let (alone, together): (Vec<_>, Vec<_>) = sources
        .into_iter()
        .partition(|source| forks(source) || host.hides(skill_of(source)));
    let groups = alone
        .into_iter()
        .map(|source| vec![source])
        .chain([together]);
    for group in groups.filter(|group| !group.is_empty()) {
        let loads = group
            .iter()
            .map(|source| Action::Load(skill_of(source).id.clone()));
        let mut script = Script::of([loads.collect()]);
        if forks(&group[0]) {
            script.subagent_steps = tool_steps(recipe, &group);
            script.steps.push(vec![Action::AwaitAgents]);
        } else {
            script.steps.extend(tool_steps(recipe, &group));
        }
        let mut check = first_turn(planner, CheckKind::FrontMatter, recipe, &group, script);
        let (skill, call) = (
            skill_of(&group[0]),
            host.recipes
                .name
                .as_ref()
                .and_then(|name| name.call.as_ref()),
        );
        if let Some(call) = call.filter(|_| host.hides(skill)) {
            check.prompts = vec![Prompt::new(
                call.replace("{name}", &set_up.name_of(skill, host)),
            )];
        }
        if host.turns.stream.is_some()
            && hooks_of(&group).any(|hook| hook.event.at.contains_key(&Occasion::Prompt))
        {
            check.prompts.push(Prompt::new(LAST_PROMPT));
        }
        planner.add(check);
    }
}

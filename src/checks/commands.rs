//! Commands: each is listed, or hidden if it asks to be, and its text arrives when it is called.
//!
//! A command is known by its own entry in the listing, and by what is new in the turn that calls
//! it. So a few words are enough, and the same words in another file do not count.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::definition::Definition;
use super::pieces::Pieces;
use super::text::Received;
use super::{CaptureReader, Check, Depth, LaunchCapture, Planner, Prompt, arguments};
use crate::collection::skill::Skill;
use crate::evidence::ListedEntry;
use crate::facts::{Aspect, Code, Fact, Facts, Fault, Key, Subject};
use crate::gateway::script::{Action, Script};
use crate::host::Host;
use crate::host::file::Part;
use crate::host::recipes::CommandsRecipe;
use crate::host::template::fill;
use crate::setup::{PartFile, SetUp};
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::verdict::finding::FindingCode;

/// The calls of one conversation. A longer one would have the host shrink its history.
const TURNS_PER_LAUNCH: usize = 40;
const BYTES_PER_LAUNCH: usize = 300_000;
/// The most commands that are called, where each call costs a launch.
const MOST_LAUNCHES: usize = 16;
const ARGUMENTS: [&str; 2] = ["parcel", "Thursday"];

#[derive(Debug)]
struct SlashCommand {
    /// As the user types it, without the slash.
    name: String,
    file: String,
    definition: Definition,
    /// The ID of a skill of the set-up that has the same name.
    twin: Option<String>,
}

#[derive(Debug)]
struct CommandListing(Vec<Arc<SlashCommand>>);

/// Each command with the number of the prompt that calls it.
#[derive(Debug)]
struct CommandCalls(Vec<(usize, Arc<SlashCommand>)>);

/// Asks for a name that a skill and a command share, to see whose text comes.
#[derive(Debug)]
struct Twins(Vec<(usize, Arc<SlashCommand>)>);

pub(super) fn plan(planner: &mut Planner) {
    let files = planner.set_up.part_files(PartKind::Command);
    let default = CommandsRecipe::default();
    let recipe = planner.host.recipes.commands.as_ref().unwrap_or(&default);
    let commands = files
        .iter()
        .map(|file| SlashCommand::new(file, recipe, planner));
    let commands: Vec<_> = commands.map(Arc::new).collect();
    plan_twins(planner, recipe, &commands);
    if planner.depth == Depth::Loads {
        return;
    }
    let (mut listed, mut called) = (Vec::new(), Vec::new());
    for (command, part_file) in commands.into_iter().zip(&files) {
        let claims = &mut planner.plan.claims;
        let file = Path::new(&command.file);
        // A twin's entry may be the skill's, so its call alone tells which of them is lost.
        // Nor can an entry be read whose name has a space, which no user can call.
        if recipe.is_listed && command.twin.is_none() && !command.name.contains(' ') {
            claims.claim(command.listing_key(), file);
            listed.push(command.clone());
        }
        claims.claim(command.call_key(), file);
        let definition = &command.definition;
        definition.record_mistyped(&command.subject(), &recipe.fields, claims);
        for (aspect, fact) in definition.named_files(part_file, planner.set_up) {
            claims.record(Key::new(command.subject(), CheckKind::Files, aspect), fact);
        }
        if recipe.call.is_none() && recipe.args.is_empty() {
            claims.record(command.call_key(), Fact::NotObserved(Gap::HostLacks));
        } else if definition.pieces().is_empty() {
            claims.record(command.call_key(), command.fact_without_text());
        } else {
            called.push(command);
        }
    }
    let listing = Box::new(CommandListing(listed));
    planner.plan.readers_of_loads.push(listing);
    if planner.host.turns.stream.is_some() {
        call_in_turns(planner, recipe, called);
    } else {
        call_in_launches(planner, recipe, called);
    }
}

fn call_of(recipe: &CommandsRecipe, name: &str) -> Prompt {
    let call = recipe.call.as_deref().unwrap_or_default();
    Prompt::new(format!("{} {}", fill(call, &[("name", name)]), ARGUMENTS.join(" ")).trim())
}

/// Gives each command a turn after the first prompt. The model asks for one that no user may call.
fn call_in_turns(planner: &mut Planner, recipe: &CommandsRecipe, commands: Vec<Arc<SlashCommand>>) {
    let (for_model, for_user): (Vec<_>, Vec<_>) = commands
        .into_iter()
        .partition(|command| command.definition.flag("user-invocable") == Some(false));
    let mut weight = 0;
    let launch_of = |command: &Arc<SlashCommand>| {
        let least = BYTES_PER_LAUNCH / TURNS_PER_LAUNCH;
        weight += command.definition.body.len().max(least);
        weight / BYTES_PER_LAUNCH
    };
    for (_, batch) in &for_user.into_iter().chunk_by(launch_of) {
        let calls: Vec<_> = (1..).zip(batch).collect();
        let prompts = calls.iter().map(|(_, one)| call_of(recipe, &one.name));
        let prompts: Vec<_> = prompts.collect();
        let mut check = Check::new(CheckKind::Name, CommandCalls(calls), Script::default());
        check.prompts.extend(prompts);
        planner.add(check);
    }
    if !for_model.is_empty() {
        let demands = for_model.iter().map(|one| Action::Demand(one.name.clone()));
        let script = Script::of([demands.collect()]);
        let calls = for_model.into_iter().map(|command| (0, command));
        planner.add(Check::new(
            CheckKind::Name,
            CommandCalls(calls.collect()),
            script,
        ));
    }
}

fn call_in_launches(
    planner: &mut Planner,
    recipe: &CommandsRecipe,
    commands: Vec<Arc<SlashCommand>>,
) {
    for (number, command) in commands.into_iter().enumerate() {
        if number >= MOST_LAUNCHES {
            let plan = &mut planner.plan;
            let fact = Fact::NotObserved(Gap::NotSampled);
            plan.claims.record(command.call_key(), fact);
            let gap = NotCovered::new(PartKind::Command, &command.name, Gap::NotSampled);
            plan.not_covered.insert(gap);
            continue;
        }
        let name = command.name.clone();
        let mut check = Check::new(
            CheckKind::Name,
            CommandCalls(vec![(0, command)]),
            Script::default(),
        );
        check.prompts = vec![call_of(recipe, &name)];
        let args = recipe.args.iter().map(|arg| fill(arg, &[("name", &name)]));
        check.first = Some(Part {
            args: args.collect(),
            ..Part::default()
        });
        planner.add(check);
    }
}

/// A command that takes a skill's name can leave the skill's entry and load looking right, so this
/// is tried at every depth. The model asks for each, but for a hidden skill, which the user calls.
fn plan_twins(planner: &mut Planner, recipe: &CommandsRecipe, commands: &[Arc<SlashCommand>]) {
    let host = planner.host;
    if !recipe.is_listed || host.tools.skill.is_empty() {
        return;
    }
    let (mut twins, mut demands, mut prompts) = (Vec::new(), Vec::new(), Vec::new());
    for command in commands {
        let Some(id) = &command.twin else { continue };
        if !host.hides(&planner.set_up.collection().skills[id]) {
            demands.push(Action::Demand(command.name.clone()));
            twins.push((0, command.clone()));
        } else if host.turns.stream.is_some() {
            prompts.push(call_of(recipe, &command.name));
            twins.push((prompts.len(), command.clone()));
        }
    }
    if !twins.is_empty() {
        let mut check = Check::new(CheckKind::Tool, Twins(twins), Script::of([demands]));
        check.prompts.extend(prompts);
        planner.add(check);
    }
}

/// The names under which a host lists the set-up's commands among the skills.
pub(super) fn listed_names(host: &Host, set_up: &SetUp) -> Names {
    let Some(recipe) = host.recipes.commands.as_ref().filter(|one| one.is_listed) else {
        return Names::new();
    };
    let name = |file: &PartFile| {
        name_of(
            file,
            &Definition::read(&file.path, &file.text, "prompt"),
            recipe,
        )
    };
    set_up
        .part_files(PartKind::Command)
        .iter()
        .map(name)
        .collect()
}

fn name_of(file: &PartFile, definition: &Definition, recipe: &CommandsRecipe) -> String {
    let written = definition.text("name").filter(|_| recipe.named_by_field);
    let separator = recipe.separator.as_deref().unwrap_or(":");
    let mut parts = file.folders.clone();
    // A folder with a skill's file is one command, which has the folder's name.
    if file.stem != "SKILL" || parts.is_empty() {
        parts.push(file.stem.clone());
    }
    let mut name = written.unwrap_or_else(|| parts.join(separator));
    if let Some(plugin) = file.plugin.as_ref().filter(|_| recipe.has_prefix) {
        name = format!("{plugin}:{name}");
    }
    name
}

impl SlashCommand {
    fn new(file: &PartFile, recipe: &CommandsRecipe, planner: &Planner) -> Self {
        let definition = Definition::read(&file.path, &file.text, "prompt");
        let name = name_of(file, &definition, recipe);
        let skills = planner.set_up.collection().namesakes(&name).into_iter();
        let mut twins = skills.filter(|skill| planner.set_up.name_of(skill, planner.host) == name);
        Self {
            twin: twins.next().map(|skill| skill.id.clone()),
            name,
            file: file.path.clone(),
            definition,
        }
    }

    fn subject(&self) -> Subject {
        Subject::new(PartKind::Command, &self.name)
    }

    fn listing_key(&self) -> Key {
        Key::new(self.subject(), CheckKind::Context, Aspect::Listed)
    }

    fn call_key(&self) -> Key {
        Key::new(self.subject(), CheckKind::Name, Aspect::Loads)
    }

    fn is_hidden(&self) -> bool {
        self.definition.flag("disable-model-invocation") == Some(true)
    }

    fn has_inline_command(&self) -> bool {
        let marks = ["!`", "```!", "!{"];
        marks.iter().any(|mark| self.definition.body.contains(mark))
    }

    /// The fact of a command that has no words of its own to look for.
    fn fact_without_text(&self) -> Fact {
        if self.definition.body.trim().is_empty() {
            Fact::Broken(self.definition.at_mistake(FindingCode::NoText))
        } else {
            Fact::NotObserved(Gap::TooShort)
        }
    }

    /// Whether it is the body of `skill` that was received, as far as that differs from this text.
    fn is_skill_in(&self, skill: &Skill, received: &Received) -> bool {
        let own = Pieces::of(&skill.body, 0).not_in(&self.definition.body);
        own.found_in(received).is_most()
    }

    fn fact_of_arguments(&self, received: &[String]) -> Fact {
        let (definition, [_, second]) = (&self.definition, ARGUMENTS);
        arguments::shifted(&definition.body, second, received).map_or(Fact::Works, |line| {
            let fault = Fault::from(FindingCode::ArgumentsShifted);
            Fact::Broken(fault.at_line(definition.lines_before_body + line))
        })
    }

    fn fact_if_unlisted(&self) -> Fact {
        let definition = &self.definition;
        if self.is_hidden() {
            Fact::Works
        } else if definition.is_torn() {
            Fact::Broken(definition.at_mistake(FindingCode::FrontMatterUnread))
        } else if definition.text("description").is_none() {
            Fact::Partly(FindingCode::NoDescription.into())
        } else {
            Fact::broken(FindingCode::CommandNotListed)
        }
    }
}

impl CaptureReader for CommandListing {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Some(request) = capture.first_request().filter(|_| !self.0.is_empty()) else {
            return;
        };
        let entries = capture.listing_in(request);
        for command in &self.0 {
            let Some(at) = entries.iter().position(|entry| entry.name == command.name) else {
                facts.record(command.listing_key(), command.fact_if_unlisted());
                continue;
            };
            let definition = &command.definition;
            let mut fact = fact_of_first(&entries[at..], definition, &capture.context.host);
            if command.is_hidden() && definition.mistake.is_none() {
                // The entry of a hidden command may be that of one of the host's own.
                let field = "disable-model-invocation";
                let fault = FindingCode::FieldIgnored.about(field);
                let belongs_to_another = matches!(fact, Fact::Broken(_));
                fact = Fact::works_if(belongs_to_another, fault.at_line(definition.line(field)));
            }
            facts.record(command.listing_key(), fact);
        }
    }
}

/// What the first of these entries shows of a command. A description may run on into the others.
fn fact_of_first(entries: &[ListedEntry], definition: &Definition, host: &Host) -> Fact {
    let own = &entries[0].whole;
    let heading = host.listing.iter().find_map(|rule| rule.entry.find(own));
    let mut start = heading.map_or(0, |heading| heading.end());
    let recipe = host.recipes.commands.as_ref();
    let tag = recipe.and_then(|recipe| recipe.before_description.as_ref());
    start += tag
        .and_then(|tag| tag.find(&own[start..]))
        .map_or(0, |tag| tag.end());
    let onwards: String = entries.iter().map(|entry| &*entry.whole).collect();
    definition.fact_of_entry(&onwards[start..], own.len() - start)
}

/// How many characters the commands' descriptions have that a launch's listing cut or dropped.
pub fn lost_command_chars(capture: &LaunchCapture, set_up: &SetUp) -> usize {
    let host = &capture.context.host;
    let recipe = host.recipes.commands.as_ref().filter(|one| one.is_listed);
    let (Some(recipe), Some(request)) = (recipe, capture.first_request()) else {
        return 0;
    };
    let entries = capture.listing_in(request);
    let lost_of = |file: &PartFile| {
        let definition = Definition::read(&file.path, &file.text, "prompt");
        // These lose their descriptions however much room there is.
        if definition.mistake.is_some() || definition.has_inner_fence {
            return None;
        }
        let name = name_of(file, &definition, recipe);
        let is_own = |entry: &ListedEntry| entry.name == name && entry.skill.is_none();
        let fact = fact_of_first(
            &entries[entries.iter().position(is_own)?..],
            &definition,
            host,
        );
        let Code::Seen(FindingCode::DescriptionCut | FindingCode::DescriptionDropped) =
            fact.fault()?.code
        else {
            return None;
        };
        Some(definition.text("description")?.chars().count())
    };
    let files = set_up.part_files(PartKind::Command);
    files.iter().filter_map(lost_of).sum()
}

/// What was new after a prompt. With the first, that is after the model's calls, if it made any.
fn received_after(prompt: usize, capture: &LaunchCapture) -> Received {
    let has_called = prompt == 0 && capture.sent().iter().any(|sent| sent.calls_before > 0);
    capture.received(|sent| sent.prompt == prompt && (!has_called || sent.calls_before > 0))
}

impl CaptureReader for CommandCalls {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for (prompt, command) in &self.0 {
            let received = received_after(*prompt, capture);
            let arrived = command.definition.pieces().found_in(&received);
            let twin = command.twin.as_ref().map(|id| capture.skill(id));
            let is_unlisted = matches!(facts.get(&command.listing_key()), Some(Fact::Broken(_)));
            let fact = if arrived.is_most() {
                arrived.fact(FindingCode::TextChanged)
            } else if twin.is_some_and(|skill| command.is_skill_in(skill, &received)) {
                Fact::broken(FindingCode::CommandHiddenBySkill)
            } else if is_unlisted {
                Fact::NotObserved(Gap::Blocked)
            } else if command.has_inline_command() {
                Fact::NotObserved(Gap::InlineCommandFailed)
            } else {
                Fact::Broken(command.definition.at_mistake(FindingCode::CommandFails))
            };
            if fact == Fact::Works && command.definition.value("argument-hint").is_some() {
                let texts = capture.new_texts(|sent| sent.prompt == *prompt);
                let key = Key::new(command.subject(), CheckKind::Name, Aspect::Arguments);
                facts.record(key, command.fact_of_arguments(&texts));
            }
            facts.record(command.call_key(), fact);
        }
    }
}

impl CaptureReader for Twins {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for (prompt, command) in &self.0 {
            let Some(id) = &command.twin else { continue };
            let (skill, received) = (capture.skill(id), received_after(*prompt, capture));
            // A hidden command sends nothing either, since the host refuses it to the model.
            let has_won =
                command.is_hidden() || command.definition.pieces().found_in(&received).is_most();
            if has_won && !command.is_skill_in(skill, &received) {
                let fault = Fault {
                    file: Some(command.file.clone()),
                    ..FindingCode::SkillHiddenByCommand.about(&command.file)
                };
                let key = Key::of_skill(id, CheckKind::Listing, Aspect::Listed);
                facts.record(key, Fact::Broken(fault));
            }
        }
    }
}

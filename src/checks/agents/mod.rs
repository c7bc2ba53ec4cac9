//! Agents: each is listed, and starts with its prompt and with the skills and tools that it names.
//!
//! An agent is known by its own entry in the listing, and its request by the brief that it was
//! given.
//!
//! The listing is read from the first launches. Further launches start the agents, and each one's
//! first request is searched for its prompt and its skills here, and for its tools in `tools`.

mod tools;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;

use super::capture::texts_of;
use super::definition::{Definition, meant_by};
use super::pieces::Pieces;
use super::server_tools::PREFIX as SERVER_TOOL;
use super::text::Received;
use super::{CaptureReader, Check, LaunchCapture, Planner, subagent};
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::files::json::strings;
use crate::gateway::script::{Action, Script, first_offered};
use crate::host::file::ListingRule;
use crate::host::recipes::AgentsRecipe;
use crate::model_api::Request;
use crate::setup::PartFile;
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::{FindingCode, Severity};

/// Files that people keep among their agents, and that are none.
const NOTES: [&str; 4] = ["readme", "claude", "agents", "changelog"];

/// One name in a list of skills or tools, without what it has in brackets.
static NAME_IN_LIST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?<name>[\w:.*-]+)(?:\([^)]*\))?").expect("a fixed pattern"));

#[derive(Debug)]
struct Agent {
    /// What the host calls it.
    name: String,
    /// What it would call it by its file alone.
    name_by_file: String,
    file: String,
    definition: Definition,
    /// Each skill that it names, with its ID if the set-up has it.
    skills: Vec<(String, Option<String>)>,
    /// The tools of the host's own that it names.
    tools: Vec<String>,
    /// The single tools of servers that it names, each with whether the set-up has that server.
    server_tools: Vec<(String, bool)>,
}

#[derive(Debug)]
struct AgentListing(Vec<Arc<Agent>>);

/// The agents that one launch starts.
#[derive(Debug)]
struct AgentStarts(Vec<Arc<Agent>>);

pub(super) fn plan(planner: &mut Planner) {
    let host = planner.host;
    let default = AgentsRecipe::default();
    let recipe = host.recipes.agents.as_ref().unwrap_or(&default);
    let agents = agents_of(planner, recipe);
    let claims = &mut planner.plan.claims;
    for agent in &agents {
        let file = Path::new(&agent.file);
        if recipe.listing.is_some() {
            claims.claim(agent.listing_key(), file);
        }
        claims.claim(agent.key(Aspect::Text), file);
        let definition = &agent.definition;
        definition.record_mistyped(&agent.subject(), &recipe.fields, claims);
        if host.tools.own_agent.is_empty() {
            claims.record(agent.key(Aspect::Text), Fact::NotObserved(Gap::HostLacks));
        } else {
            agent.named_keys().for_each(|key| claims.claim(key, file));
        }
    }
    if !host.tools.own_agent.is_empty() {
        for batch in agents.chunks(recipe.at_once.map_or(1, usize::from)) {
            let delegate = |(number, agent): (usize, &Arc<Agent>)| Action::Delegate {
                agent: Some(agent.name.clone()),
                brief: subagent::brief(number),
            };
            let starts = batch.iter().enumerate().map(delegate).collect();
            let script = Script::delegating(starts);
            planner.add(Check::new(
                CheckKind::Subagent,
                AgentStarts(batch.to_vec()),
                script,
            ));
        }
    }
    let listing = Box::new(AgentListing(agents));
    planner.plan.readers_of_loads.push(listing);
}

/// The set-up's agents, one for each name. A second of a name in the same root is a fault.
fn agents_of(planner: &mut Planner, recipe: &AgentsRecipe) -> Vec<Arc<Agent>> {
    let mut by_name = BTreeMap::<String, Arc<Agent>>::new();
    for file in planner.set_up.part_files(PartKind::Agent) {
        let agent = Arc::new(Agent::new(&file, recipe, planner));
        if agent.definition.is_prose() && NOTES.contains(&&*file.stem.to_lowercase()) {
            continue;
        }
        for (aspect, fact) in agent.definition.named_files(&file, planner.set_up) {
            let key = Key::new(agent.subject(), CheckKind::Files, aspect);
            planner.plan.claims.record(key, fact);
        }
        let root = |agent: &Agent| agent.file.split('/').next().map(str::to_owned);
        // Across roots, it is a copy for another host.
        if let Some(rival) = by_name.insert(agent.name.clone(), agent.clone())
            && root(&rival) == root(&agent)
        {
            let fault = FindingCode::NameUsedTwice.about(&rival.file);
            let fault = fault.at_line(agent.definition.line("name"));
            let key = Key::new(
                agent.subject(),
                CheckKind::FrontMatter,
                Aspect::Field("name".into()),
            );
            planner.plan.claims.record(key, Fact::Broken(fault));
        }
    }
    by_name.into_values().collect()
}

/// The names in a field that is a list, or a text with commas.
fn names_in(definition: &Definition, field: &str) -> Vec<String> {
    let texts = definition.value(field).map(strings).unwrap_or_default();
    let found = texts
        .iter()
        .flat_map(|text| NAME_IN_LIST.captures_iter(text));
    found.map(|name| name["name"].to_owned()).unique().collect()
}

impl Agent {
    fn new(file: &PartFile, recipe: &AgentsRecipe, planner: &Planner) -> Self {
        let definition = Definition::read(&file.path, &file.text, "developer_instructions");
        let in_full = |name: &str| match file.plugin.as_ref().filter(|_| recipe.has_prefix) {
            Some(plugin) => {
                let before = [plugin].into_iter().chain(&file.folders);
                format!("{}:{name}", before.format(":"))
            }
            None => name.to_owned(),
        };
        let stem = file.stem.trim_end_matches(".agent");
        let named = |field: &str| {
            let is_read = recipe.fields.contains(field) && !recipe.tools.is_empty();
            names_in(&definition, field)
                .into_iter()
                .filter(move |_| is_read)
        };
        let skill_of = |name: String| {
            let skill = planner.set_up.collection().resolve(&name);
            (name, skill.map(|skill| skill.id.clone()))
        };
        let is_host_tool = |tool: &String| !tool.starts_with(SERVER_TOOL) && !tool.contains('*');
        let servers = planner.set_up.names_of(PartKind::McpServer);
        let with_server = |tool: String| {
            let (server, name) = tool.strip_prefix(SERVER_TOOL)?.split_once("__")?;
            let is_its = |own: &String| server == own || server.ends_with(&format!("_{own}"));
            let has_server = servers.iter().any(is_its);
            (!name.contains('*')).then(|| (tool.clone(), has_server))
        };
        let is_named_by_file = recipe.named_by_file_in_plugins && file.plugin.is_some();
        let written = definition.text("name").filter(|_| !is_named_by_file);
        Self {
            name: in_full(written.as_deref().unwrap_or(stem)),
            name_by_file: in_full(stem),
            file: file.path.clone(),
            skills: named("skills").map(skill_of).collect(),
            tools: named("tools").filter(is_host_tool).collect(),
            server_tools: named("tools").filter_map(with_server).collect(),
            definition,
        }
    }

    fn subject(&self) -> Subject {
        Subject::new(PartKind::Agent, &self.name)
    }

    fn listing_key(&self) -> Key {
        Key::new(self.subject(), CheckKind::Context, Aspect::Listed)
    }

    fn key(&self, aspect: Aspect) -> Key {
        Key::new(self.subject(), CheckKind::Subagent, aspect)
    }

    /// The keys of the skills and tools that it names.
    fn named_keys(&self) -> impl Iterator<Item = Key> {
        let skills = self
            .skills
            .iter()
            .map(|(name, _)| Aspect::Skill(name.clone()));
        let tools = self.tools.iter().cloned().map(Aspect::Tool);
        skills.chain(tools).map(|aspect| self.key(aspect))
    }

    fn fact_of_listing(&self, entries: &BTreeMap<&str, (&str, usize)>) -> Fact {
        let definition = &self.definition;
        let Some((entry, length)) = entries.get(self.name.as_str()) else {
            let is_unread =
                definition.mistake.is_some() && entries.contains_key(self.name_by_file.as_str());
            let mut fault = definition.at_mistake(if is_unread {
                FindingCode::FrontMatterUnread
            } else {
                FindingCode::AgentNotListed
            });
            // It may be a note that was never meant as an agent.
            if definition.is_prose() {
                fault.severity = Severity::Warning;
            }
            return Fact::Broken(fault);
        };
        // Codex may have the description of such a file from its settings.
        let is_described_elsewhere =
            self.file.ends_with(".toml") && entry[..*length].contains(char::is_alphanumeric);
        let lacks_description = definition.text("description").is_none() && !is_described_elsewhere;
        match definition.fact_of_entry(entry, *length) {
            Fact::Works if lacks_description => Fact::Partly(FindingCode::NoDescription.into()),
            fact => fact,
        }
    }

    /// Why an agent that was asked for sent no request.
    fn fact_of_no_start(&self) -> Fact {
        let tools = names_in(&self.definition, "tools");
        // A host refuses an agent that has no tool, and a trial may lack the server that has them.
        let needs_server =
            self.tools.is_empty() && tools.iter().any(|tool| tool.starts_with(SERVER_TOOL));
        // A plugin is tried in a folder that is no repository, and so has no worktrees.
        if needs_server || self.definition.value("isolation").is_some() {
            return Fact::NotObserved(Gap::AgentNeedsMore);
        }
        Fact::Broken(self.definition.at_mistake(FindingCode::AgentDoesNotStart))
    }

    fn fact_of_prompt(&self, received: &Received) -> Fact {
        let arrived = self.definition.pieces().found_in(received);
        if self.definition.body.trim().is_empty() {
            Fact::broken(FindingCode::NoText)
        } else if arrived.is_most() {
            arrived.fact(FindingCode::TextChanged)
        } else {
            Fact::broken(FindingCode::AgentLacksPrompt)
        }
    }

    fn record_skills(&self, received: &Received, capture: &LaunchCapture, facts: &mut Facts) {
        for (name, id) in &self.skills {
            let at_field = |fault: Fault| fault.at_line(self.definition.line("skills"));
            let fact = match id.as_ref().map(|id| capture.skill(id)) {
                Some(skill) if Pieces::of(&skill.body, 0).found_in(received).is_most() => {
                    Fact::Works
                }
                Some(skill) if skill.inline_commands().next().is_some() => {
                    Fact::NotObserved(Gap::InlineCommandFailed)
                }
                Some(_) => Fact::Broken(at_field(FindingCode::AgentLacksSkill.about(name))),
                None if self.is_skill_from_elsewhere(name, capture) => Fact::NotApplicable,
                None => Fact::Broken(at_field(FindingCode::AgentSkillMissing.about(name))),
            };
            facts.record(self.key(Aspect::Skill(name.clone())), fact);
        }
    }

    /// Whether a name that is none of the set-up's skills is a command's, the host's own, or that
    /// of another plugin, which users may have beside this one.
    fn is_skill_from_elsewhere(&self, name: &str, capture: &LaunchCapture) -> bool {
        let plugin_of = |name: &str| name.split_once(':').map(|(plugin, _)| plugin.to_owned());
        if plugin_of(name).is_some() && plugin_of(name) != plugin_of(&self.name) {
            return true;
        }
        let entries = capture
            .first_request()
            .map(|first| capture.listing_in(first));
        let mut listed = entries.into_iter().flatten().map(|entry| entry.name);
        listed.any(|listed| listed == name || listed.ends_with(&format!(":{name}")))
    }

    /// A host passes on a model's name that it does not know, and the provider then refuses it.
    fn record_model(&self, request: &Request, aliases: &Names, facts: &mut Facts) {
        if let Some(model) = self.definition.text("model")
            && request.model.as_ref() == Some(&model)
            && let Some(alias) = meant_by(&model, aliases)
        {
            let fault = FindingCode::ValueMistyped.about(alias);
            let fault = fault.at_line(self.definition.line("model"));
            facts.record(self.key(Aspect::Field("model".into())), Fact::Broken(fault));
        }
    }
}

/// For each name in the listings of these texts: what follows it there, and how much of that comes
/// before the next name.
fn entries_in<'a>(rule: &ListingRule, texts: &'a [String]) -> BTreeMap<&'a str, (&'a str, usize)> {
    let mut entries = BTreeMap::new();
    for text in texts {
        let Some(start) = rule.start.find(text) else {
            continue;
        };
        let text = &text[start.end()..];
        let end = rule.end.as_ref().and_then(|end| end.find(text));
        let text = &text[..end.map_or(text.len(), |end| end.start())];
        let mut headings = rule.entry.captures_iter(text).peekable();
        while let Some(heading) = headings.next() {
            let from = heading.get_match().end();
            let next = headings.peek().map(|next| next.get_match().start());
            let name = heading.name("name").map_or("", |name| name.as_str());
            let entry = (&text[from..], next.unwrap_or(text.len()) - from);
            entries.entry(name).or_insert(entry);
        }
    }
    entries
}

impl CaptureReader for AgentListing {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        if let Some(request) = capture.first_request()
            && !holds_tool_back(capture, request)
        {
            record_listing(&self.0, request, capture, facts);
        }
    }
}

/// Whether the model has yet to search for the tool that starts an agent. The listing of agents
/// comes with that tool, so only the launch that starts them can show it.
fn holds_tool_back(capture: &LaunchCapture, request: &Request) -> bool {
    let tools = &capture.context.host.tools;
    first_offered(&tools.own_agent, request).is_none()
        && first_offered(&tools.find_agent, request).is_some()
}

fn record_listing(
    agents: &[Arc<Agent>],
    request: &Request,
    capture: &LaunchCapture,
    facts: &mut Facts,
) {
    let recipe = capture.context.host.recipes.agents.as_ref();
    let Some(rule) = recipe.and_then(|recipe| recipe.listing.as_ref()) else {
        return;
    };
    let texts = texts_of(request);
    let entries = entries_in(rule, &texts);
    for agent in agents {
        facts.record(agent.listing_key(), agent.fact_of_listing(&entries));
    }
}

impl CaptureReader for AgentStarts {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let recipe = capture
            .context
            .host
            .recipes
            .agents
            .clone()
            .unwrap_or_default();
        let is_held_back = |request: &Request| holds_tool_back(capture, request);
        if capture.first_request().is_some_and(is_held_back) {
            let mut sent = capture.sent().into_iter().map(|sent| sent.whole);
            if let Some(after_search) = sent.find(|request| !is_held_back(request)) {
                record_listing(&self.0, after_search, capture, facts);
            }
        }
        let requests = capture.requests.values();
        let seen = requests.flat_map(|request| capture.tools_in(request));
        let seen: Names = seen.collect();
        for (number, agent) in self.0.iter().enumerate() {
            let prompt = agent.key(Aspect::Text);
            for key in agent.named_keys().chain([prompt.clone()]) {
                facts.record(key, Fact::NotObserved(Gap::Blocked));
            }
            if matches!(facts.get(&agent.listing_key()), Some(Fact::Broken(_))) {
                continue;
            }
            agent.record_server_tools(&seen, facts);
            let Some(request) = subagent::request_of(capture, number, self.0.len()) else {
                facts.record(prompt, agent.fact_of_no_start());
                agent.record_tools(None, &recipe, facts);
                continue;
            };
            let texts = texts_of(request);
            let received = Received::of(&texts, &capture.trial_folder);
            facts.record(prompt, agent.fact_of_prompt(&received));
            agent.record_skills(&received, capture, facts);
            let offered = capture.tools_in(request);
            agent.record_tools(Some(&offered), &recipe, facts);
            agent.record_forbidden(&offered, &recipe.tools, facts);
            agent.record_model(request, &recipe.models, facts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_tools_is_read_in_each_form_that_people_write() {
        for list in [
            "Read, Bash(git add:*, git log:*), Agent(a, b)",
            "[Read, \"Bash\", Agent]",
            "\n  - Read\n  - Bash\n  - Agent",
            "Read Bash Agent",
        ] {
            let definition = Definition::of_markdown(&format!("---\ntools: {list}\n---\n"));
            assert_eq!(names_in(&definition, "tools"), ["Read", "Bash", "Agent"]);
        }
    }
}

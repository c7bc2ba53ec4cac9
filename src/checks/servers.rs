//! MCP servers: each starts, and its tools arrive.
//!
//! The first launches show the tools, with the servers as they are written. One more launch has
//! each local server watched, to tell one that is broken from one that lacks the network or a
//! package.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::capture::texts_of;
use super::settings::{fault_of_flaw, located};
use super::watch::{Watched, WatchedCommand};
use super::{CaptureReader, Check, LaunchCapture, Planner};
use crate::collection::tables::{Table, mistyped_key};
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::files::json::{strings, text};
use crate::files::spelling::is_typo_of;
use crate::gateway::script::{Action, Script};
use crate::setup::{Change, SettingsEdit};
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::FindingCode;

const URL_KEYS: [&str; 3] = ["url", "httpUrl", "serverUrl"];
const KEYS: [&str; 6] = ["command", "args", "env", "type", "url", "headers"];
const TYPES: [&str; 5] = ["stdio", "http", "sse", "local", "remote"];
/// These fetch the server before they run it.
const FETCHERS: [&str; 7] = ["npx", "bunx", "pnpx", "pnpm", "uvx", "pipx", "docker"];

static SERVER_TOOL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\bmcp_[\w-]+").expect("a fixed pattern"));

/// Records the tools of the servers with these names.
#[derive(Debug)]
struct ServerTools(Names);

/// Reads the launch in which these are watched.
#[derive(Debug)]
struct ServerStarts(Vec<Server>);

#[derive(Debug)]
struct Server {
    name: String,
    table: Arc<Table>,
    watched: Watched,
    is_fetched: bool,
    /// The host is known to start such a server, and nothing in the set-up may turn it off.
    has_to_start: bool,
}

fn key_of(server: &str, aspect: Aspect) -> Key {
    Key::new(
        Subject::new(PartKind::McpServer, server),
        CheckKind::Context,
        aspect,
    )
}

pub(super) fn plan(planner: &mut Planner) {
    let (set_up, recipe) = (planner.set_up, planner.host.recipes.hooks.as_ref());
    let texts = set_up.component_texts();
    let (mut servers, mut settings) = (Vec::new(), Vec::new());
    let claims = &mut planner.plan.claims;
    for (place, table) in set_up.tables(PartKind::McpServer) {
        if let Some((key, fact)) =
            fault_of_flaw(&table, recipe.is_none_or(|recipe| recipe.takes_comments))
        {
            claims.record(key, fact);
        }
        let table = Arc::new(table);
        let entries = table.entries.as_object().into_iter().flatten();
        for (name, fields) in entries.filter(|(_, fields)| fields.is_object()) {
            let key = key_of(name, Aspect::Starts);
            claims.claim(key.clone(), &table.file);
            if let Some(fact) = settled(name, fields, &table) {
                claims.record(key, fact);
                continue;
            }
            let Some(pointer) = table.pointer_to(name) else {
                // One in a marketplace's entry cannot be watched.
                claims.record(key, Fact::NotObserved(Gap::DidNotStart));
                continue;
            };
            let words = strings(&fields["command"])
                .into_iter()
                .chain(strings(&fields["args"]));
            let words: Vec<_> = words.map(str::to_owned).collect();
            let watched = Watched::new(
                format!("server-{}", servers.len()),
                WatchedCommand::Words(words.clone()),
            );
            // With such a `cwd` it runs in its own folder, and not in the user's project.
            let runs_in_own = text(&fields["cwd"]).starts_with('.');
            let watched =
                watched.in_any_project(|path| runs_in_own || set_up.ships(&table.file, path));
            let change = Change::Replace(running(fields, &watched.as_server(&words)));
            settings.push(SettingsEdit {
                place: place.clone(),
                pointer,
                change,
            });
            // Settings turn a server off by its name, and so may a variable that is not set.
            let mentions: usize = texts
                .values()
                .map(|text| text.matches(&format!("\"{name}\"")).count())
                .sum();
            let written = fields.to_string();
            let needs_variable = written.matches("${").count() > written.matches("_ROOT}").count();
            servers.push(Server {
                name: name.clone(),
                table: table.clone(),
                watched,
                is_fetched: FETCHERS.contains(&words[0].as_str()),
                has_to_start: recipe.is_some() && mentions <= 1 && !needs_variable,
            });
        }
    }
    let names = set_up.names_of(PartKind::McpServer);
    if !names.is_empty() {
        planner
            .plan
            .readers_of_loads
            .push(Box::new(ServerTools(names)));
    }
    if !servers.is_empty() {
        // Some hosts do not wait for a server before their first request.
        let list = Action::Call {
            forms: planner.host.recipes.list_tools.clone(),
            path: PathBuf::new(),
        };
        let steps = [Action::Shell("sleep 1".into()), list];
        let script = Script::of(steps.map(|action| vec![action.if_offered()]));
        planner.add(Check {
            settings,
            ..Check::new(CheckKind::Context, ServerStarts(servers), script)
        });
    }
}

/// The fact of a server that there is no point in watching.
fn settled(name: &str, fields: &Value, table: &Table) -> Option<Fact> {
    if fields["enabled"] == false || fields["disabled"] == true {
        return Some(Fact::NotApplicable);
    }
    let (kind, is_remote) = (
        text(&fields["type"]),
        URL_KEYS.iter().any(|key| fields[key].is_string()),
    );
    let fault = match KEYS.iter().find_map(|key| mistyped_key(fields, key)) {
        Some(key) => FindingCode::KeyUnknown.about(key),
        None if TYPES.iter().any(|known| is_typo_of(kind, known)) => {
            FindingCode::SettingInvalid.about("type")
        }
        None if is_remote => return Some(Fact::NotObserved(Gap::NeedsNetwork)),
        None if strings(&fields["command"]).is_empty() => {
            FindingCode::SettingInvalid.about("command")
        }
        None if !fields["args"].is_array() && !fields["args"].is_null() => {
            FindingCode::SettingInvalid.about("args")
        }
        None => return None,
    };
    let line = table.line_of(&[name, fault.detail.as_deref().unwrap_or_default()]);
    Some(Fact::Broken(located(fault, table, line)))
}

/// A server's fields, with these words for its command.
fn running(fields: &Value, words: &[String]) -> Value {
    let mut fields = fields.clone();
    if fields["command"].is_array() {
        fields["command"] = words.into();
    } else {
        fields["command"] = words[0].as_str().into();
        fields["args"] = words[1..].into();
    }
    fields
}

impl CaptureReader for ServerTools {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        // A server that starts late has its tools only in the last request.
        let sent = capture.sent();
        for request in [sent.first(), sent.last()]
            .into_iter()
            .flatten()
            .map(|sent| sent.whole)
        {
            // A skill's body, or a file of instructions, may name a tool that is not there.
            let texts = texts_of(request);
            let lines = texts.iter().flat_map(|text| text.lines());
            let deferred = lines.filter(|line| {
                SERVER_TOOL
                    .find(line)
                    .is_some_and(|name| name.as_str() == *line)
            });
            let described = request.offered_tools().flat_map(|tool| &tool.texts);
            let described = described
                .flat_map(|text| SERVER_TOOL.find_iter(text))
                .map(|name| name.as_str());
            let offered = request.offered_tools().map(|tool| tool.name.as_str());
            for tool in offered.chain(deferred).chain(described) {
                for server in &self.0 {
                    if let Some(name) = name_within_server(tool, server) {
                        facts.record(key_of(server, Aspect::Tool(name)), Fact::Works);
                        let start = key_of(server, Aspect::Starts);
                        if facts.get(&start).and_then(Fact::fault).is_none() {
                            facts.record(start, Fact::Works);
                        }
                    }
                }
            }
        }
    }
}

impl CaptureReader for ServerStarts {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        ServerTools(self.0.iter().map(|server| server.name.clone()).collect()).read(capture, facts);
        for server in &self.0 {
            let key = key_of(&server.name, Aspect::Starts);
            // Two files may have a server of one name, of which the host starts only one.
            if let Some(Fact::NotObserved(_)) = facts.get(&key) {
                facts.record(key, server.start(capture));
            }
        }
    }
}

impl Server {
    /// The fact of one whose tools no request has shown.
    fn start(&self, capture: &LaunchCapture) -> Fact {
        let runs = self.watched.runs(&capture.marks);
        let broken = |fault: Fault| {
            let line = self
                .table
                .line_of(&[&self.name, fault.detail.as_deref().unwrap_or_default()]);
            Fact::Broken(located(fault, &self.table, line))
        };
        match self.watched.fault(&capture.marks) {
            // It has answered the host's greeting.
            _ if runs
                .iter()
                .any(|run| run.output.contains("\"protocolVersion\"")) =>
            {
                Fact::Works
            }
            Some(fault) => broken(fault),
            None if self.is_fetched => Fact::NotObserved(Gap::NeedsNetwork),
            None if runs.is_empty() && self.has_to_start => {
                broken(FindingCode::ServerNotStarted.into())
            }
            None => Fact::NotObserved(Gap::DidNotStart),
        }
    }
}

/// A tool's name without its server's, if it is that server's. Hosts put the server's name in
/// front, each in a form of its own.
fn name_within_server(tool: &str, server: &str) -> Option<String> {
    let [tool, server] = [tool, server]
        .map(|name| format!("_{}", name.replace(|c: char| !c.is_alphanumeric(), "_")));
    let (_, name) = tool.rsplit_once(&format!("{server}_"))?;
    Some(name.trim_start_matches('_').to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_servers_tool_has_one_name_whatever_the_host_puts_in_front() {
        for tool in [
            "mcp__tides__high",
            "mcp__plugin_kit_tides__high",
            "tides-high",
        ] {
            assert_eq!(name_within_server(tool, "tides").unwrap(), "high");
        }
        assert_eq!(name_within_server("Bash", "tides"), None);
        assert_eq!(name_within_server("mcp__riptides__high", "tides"), None);
    }

    #[test]
    fn a_mistake_in_a_servers_entry_needs_no_launch() {
        let rows = [
            (json!({"command": "node", "args": [], "cwd": "."}), None),
            (json!({"type": "http", "url": "u"}), None),
            (json!({"comand": "node"}), Some("comand")),
            (json!({"command": "node", "arg": []}), Some("arg")),
            (json!({"command": "node", "args": "a.js"}), Some("args")),
            (json!({"command": "node", "type": "stido"}), Some("type")),
            (json!({"run": "node"}), Some("command")),
        ];
        for (fields, word) in rows {
            let fact = settled("tides", &fields, &Table::default());
            let found = fact
                .as_ref()
                .and_then(|fact| fact.fault()?.detail.as_deref());
            assert_eq!(found, word, "{fields}");
        }
    }
}

//! The way `context`: the set-up's other text arrives with the first request.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::capture::texts_of;
use super::text::{Received, SHORTEST_PIECE, lines_of, without_folder};
use super::{LaunchCapture, Planner, Reader};
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::host::log::LogEntry;
use crate::verdict::Names;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::{Amount, FindingCode};
use crate::verdict::ways::Way;

static SERVER_TOOL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\bmcp_[\w-]+").expect("a fixed pattern"));

#[derive(Debug)]
struct FirstRequest {
    /// The text of each file of instructions, by its path.
    instructions: BTreeMap<String, String>,
    servers: Names,
}

pub(super) fn plan(planner: &mut Planner) {
    planner.plan.readers_of_loads.push(Box::new(FirstRequest {
        instructions: planner.set_up.instructions(),
        servers: planner.set_up.server_names(),
    }));
}

impl Reader for FirstRequest {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Some(request) = capture.first_request() else {
            return;
        };
        let texts = texts_of(request);
        let received = Received::of(&texts, &capture.trial_folder);
        let key =
            |kind, name: &str, aspect| Key::new(Subject::new(kind, name), Way::Context, aspect);
        for (path, text) in &self.instructions {
            let lines: Vec<_> = long_lines(text).collect();
            let amount = amount_of(&lines, &received);
            if amount.got > 0 {
                let fact = fact_of(amount, FindingCode::InstructionsCut);
                facts.record(key(PartKind::Instructions, path, Aspect::Text), fact);
            }
        }
        for (event, lines) in hook_output(capture) {
            let fact = fact_of(amount_of(&lines, &received), FindingCode::HookTextCut);
            facts.record(key(PartKind::Hook, event, Aspect::Text), fact);
        }
        let offered = request.offered_tools().map(|tool| tool.name.as_str());
        let mentioned = texts.iter().flat_map(|text| SERVER_TOOL.find_iter(text));
        for tool in offered.chain(mentioned.map(|name| name.as_str())) {
            for server in &self.servers {
                if let Some(name) = name_within_server(tool, server) {
                    facts.record(
                        key(PartKind::McpServer, server, Aspect::Tool(name)),
                        Fact::Works,
                    );
                }
            }
        }
    }
}

fn long_lines(text: &str) -> impl Iterator<Item = String> {
    lines_of(text).filter(|line| line.len() >= SHORTEST_PIECE)
}

fn amount_of(lines: &[String], received: &Received) -> Amount {
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    let arrived = received.has_each(&lines).into_iter();
    Amount {
        got: arrived.filter(|has| *has).count(),
        of: lines.len(),
    }
}

fn fact_of(amount: Amount, code: FindingCode) -> Fact {
    if amount.got == amount.of {
        return Fact::Works;
    }
    Fact::Partly(Fault::from(code).with_amount(amount))
}

/// The lines that the hooks of each event printed for the model, by the host's log.
fn hook_output(capture: &LaunchCapture) -> BTreeMap<&str, Vec<String>> {
    let mut by_event = BTreeMap::<_, Vec<_>>::new();
    for entry in capture.log_entries() {
        if let LogEntry::HookOutput { name, text } = entry {
            let lines = lines_for_model(&without_folder(text, &capture.trial_folder));
            by_event.entry(name.as_str()).or_default().extend(lines);
        }
    }
    by_event
}

/// The lines of a hook's output that are meant for the model. In JSON, that is one field.
fn lines_for_model(output: &str) -> Vec<String> {
    match serde_json::from_str::<Value>(output) {
        Ok(fields @ Value::Object(_)) => {
            let context = &fields["hookSpecificOutput"]["additionalContext"];
            long_lines(context.as_str().unwrap_or_default()).collect()
        }
        _ => long_lines(output).collect(),
    }
}

/// A tool's name without its server's, if it is that server's. Hosts put the server's name in
/// front, each in a form of its own.
fn name_within_server(tool: &str, server: &str) -> Option<String> {
    let [tool, server] =
        [tool, server].map(|name| name.replace(|c: char| !c.is_alphanumeric(), "_"));
    let (_, name) = tool.rsplit_once(&format!("{server}_"))?;
    Some(name.trim_start_matches('_').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_context_in_a_hooks_json_is_for_the_model() {
        let output = r#"{"systemMessage": "Shown to the user alone",
            "hookSpecificOutput": {"additionalContext": "The first rule.\nok"}}"#;
        assert_eq!(lines_for_model(output), ["The first rule."]);
    }

    #[test]
    fn a_servers_tool_has_one_name_whatever_the_host_puts_in_front() {
        for tool in ["mcp__tides__high", "mcp__plugin_kit_tides__high"] {
            assert_eq!(name_within_server(tool, "tides").unwrap(), "high");
        }
        assert_eq!(name_within_server("Bash", "tides"), None);
    }
}

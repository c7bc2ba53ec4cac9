//! MCP servers: their tools arrive.

use std::sync::LazyLock;

use regex::Regex;

use super::capture::texts_of;
use super::{LaunchCapture, Planner, Reader};
use crate::facts::{Aspect, Fact, Facts, Key, Subject};
use crate::verdict::Names;
use crate::verdict::coverage::PartKind;
use crate::verdict::ways::Way;

static SERVER_TOOL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\bmcp_[\w-]+").expect("a fixed pattern"));

#[derive(Debug)]
struct Servers(Names);

pub(super) fn plan(planner: &mut Planner) {
    let servers = Servers(planner.set_up.server_names());
    planner.plan.readers_of_loads.push(Box::new(servers));
}

impl Reader for Servers {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Some(request) = capture.first_request() else {
            return;
        };
        let texts = texts_of(request);
        let offered = request.offered_tools().map(|tool| tool.name.as_str());
        let mentioned = texts.iter().flat_map(|text| SERVER_TOOL.find_iter(text));
        for tool in offered.chain(mentioned.map(|name| name.as_str())) {
            for server in &self.0 {
                if let Some(name) = name_within_server(tool, server) {
                    let subject = Subject::new(PartKind::McpServer, server);
                    facts.record(
                        Key::new(subject, Way::Context, Aspect::Tool(name)),
                        Fact::Works,
                    );
                }
            }
        }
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

//! An agent gets the tools that it names, and none that it forbids.

use super::{Agent, names_in};
use crate::checks::definition::meant_by;
use crate::checks::server_tools;
use crate::facts::{Aspect, Fact, Facts, Fault};
use crate::host::recipes::AgentsRecipe;
use crate::verdict::Names;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::{FindingCode, Severity};

impl Agent {
    /// `offered` is `None` where the agent did not start, which a wrong name of a tool can cause.
    pub(super) fn record_tools(
        &self,
        offered: Option<&Names>,
        recipe: &AgentsRecipe,
        facts: &mut Facts,
    ) {
        let known = &recipe.tools;
        for tool in &self.tools {
            let is_offered = |name: &str| offered.is_some_and(|offered| offered.contains(name));
            let is_replaced = recipe
                .replaced_by
                .get(tool)
                .is_some_and(|by| is_offered(by));
            let fact = if is_offered(tool) || is_replaced {
                Fact::Works
            } else if known.contains(tool) {
                // The host has it only in some versions, on some systems or with a user at hand.
                offered.map_or(Fact::NotObserved(Gap::Blocked), |_| self.lacks(tool, true))
            } else {
                let mut fault = FindingCode::AgentLacksTool.about(tool);
                if meant_by(tool, known).is_none() {
                    fault.severity = Severity::Warning;
                }
                Fact::Broken(fault.at_line(self.definition.line("tools")))
            };
            facts.record(self.key(Aspect::Tool(tool.clone())), fact);
        }
    }

    fn lacks(&self, tool: &str, only_as_a_loss: bool) -> Fact {
        let fault = FindingCode::AgentLacksTool.about(tool);
        Fact::Broken(Fault {
            only_as_a_loss,
            ..fault.at_line(self.definition.line("tools"))
        })
    }

    /// `seen` has the tools of every request of the launch.
    pub(super) fn record_server_tools(&self, seen: &Names, facts: &mut Facts) {
        for (tool, has_server) in &self.server_tools {
            let fact = if seen.contains(tool) {
                Fact::Works
            } else if seen.iter().any(|one| server_tools::is_meant_as(tool, one)) {
                self.lacks(tool, false)
            } else if *has_server {
                // The server's own facts say why the tool is not there.
                Fact::NotObserved(Gap::Blocked)
            } else {
                // Its users may have that server elsewhere.
                self.lacks(tool, true)
            };
            facts.record(self.key(Aspect::Tool(tool.clone())), fact);
        }
    }

    /// Records a tool that it gets although it forbids it, since the name is written wrongly.
    pub(super) fn record_forbidden(&self, offered: &Names, known: &Names, facts: &mut Facts) {
        const FIELD: &str = "disallowedTools";
        let names = names_in(&self.definition, FIELD);
        let mut meant = names.iter().filter_map(|name| meant_by(name, known));
        if let Some(tool) = meant.find(|tool| offered.contains(*tool)) {
            let fault = FindingCode::ValueMistyped.about(tool);
            let fault = fault.at_line(self.definition.line(FIELD));
            facts.record(self.key(Aspect::Field(FIELD.into())), Fact::Broken(fault));
        }
    }
}

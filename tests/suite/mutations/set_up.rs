//! A plugin or a repository that has every kind of part that its host takes.

use serde_json::json;

use crate::support::*;

/// An MCP server with one tool.
const SERVER: &str = r#"import { createInterface } from "node:readline";
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "tides", version: "1" } },
    "tools/list": { tools: [{ name: "high_water", description: "Gives the high water.", inputSchema: { type: "object" } }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
}
"#;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Plugin,
    Repository,
}

/// The project, and where each of its parts is.
pub struct SetUp {
    pub project: Project,
    pub host: &'static str,
    pub skills: &'static str,
    pub hooks: &'static str,
    pub servers: &'static str,
    pub command: Option<&'static str>,
    pub agent: Option<&'static str>,
    pub instructions: Option<&'static str>,
    pub manifest: Option<&'static str>,
}

impl SetUp {
    pub fn new(host: &'static str, kind: Kind) -> Self {
        let plugin = Self {
            project: Project::new(),
            host,
            skills: "skills",
            hooks: "hooks/hooks.json",
            servers: ".mcp.json",
            command: None,
            agent: None,
            instructions: None,
            manifest: None,
        };
        let set_up = match (host, kind) {
            (CLAUDE, Kind::Plugin) => Self {
                command: Some("commands/close.md"),
                agent: Some("agents/auditor.md"),
                manifest: Some(".claude-plugin/plugin.json"),
                ..plugin
            },
            (CLAUDE, Kind::Repository) => Self {
                skills: ".claude/skills",
                hooks: ".claude/settings.json",
                command: Some(".claude/commands/close.md"),
                agent: Some(".claude/agents/auditor.md"),
                instructions: Some("CLAUDE.md"),
                ..plugin
            },
            (_, Kind::Plugin) => Self {
                manifest: Some(".codex-plugin/plugin.json"),
                ..plugin
            },
            (_, Kind::Repository) => Self {
                skills: ".agents/skills",
                hooks: ".codex/hooks.json",
                servers: ".codex/config.toml",
                instructions: Some("AGENTS.md"),
                ..plugin
            },
        };
        set_up.write_skills();
        set_up.write_hooks_and_server(kind);
        set_up.write_the_rest();
        set_up.project.commit();
        set_up
    }

    fn write_skills(&self) {
        let (project, skills) = (&self.project, self.skills);
        let mut guide = "Start with the `ledger` skill.\n".to_owned();
        if self.command.is_some() {
            guide += "At the end, run /close.\nThen ask the auditor agent.\n";
        }
        for (name, more) in [
            ("guide", guide.as_str()),
            ("ledger", ""),
            ("spare", ""),
            (
                "invoices",
                "Take the rates from [the table](references/rates.md).\n",
            ),
            ("totals", "Run `scripts/total.sh` to add them up.\n"),
        ] {
            let text = skill_text(name, &format!("Helps with {name} matters.")) + more;
            project.write(&format!("{skills}/{name}/SKILL.md"), text);
        }
        let rates = "The usual rate is twenty in a hundred.\n";
        project.write(&format!("{skills}/invoices/references/rates.md"), rates);
        project.script(
            &format!("{skills}/totals/scripts/total.sh"),
            "#!/bin/sh\necho 42\n",
        );
    }

    fn write_hooks_and_server(&self, kind: Kind) {
        let project = &self.project;
        let root = match (self.host, kind) {
            (_, Kind::Plugin) => "${CLAUDE_PLUGIN_ROOT}",
            (CLAUDE, Kind::Repository) => "$CLAUDE_PROJECT_DIR",
            (_, Kind::Repository) => ".",
        };
        let running =
            |name| json!([{"type": "command", "command": format!("{root}/hooks/{name}.sh")}]);
        let hooks = json!({"hooks": {
            "SessionStart": [{"hooks": running("start")}],
            "PreToolUse": [{"matcher": "Bash", "hooks": running("guard")}],
        }});
        project.write(self.hooks, format!("{hooks:#}\n"));
        project.script(
            "hooks/start.sh",
            "#!/bin/sh\necho 'Close the books before you leave the office.'\n",
        );
        project.script(
            "hooks/guard.sh",
            "#!/bin/sh\nif grep -q 'rm -rf /'; then exit 2; fi\n",
        );

        project.write("server/tides.mjs", SERVER);
        let server = match (self.host, kind) {
            (CLAUDE, Kind::Plugin) => {
                json!({"command": "node", "args": [format!("{root}/server/tides.mjs")]})
            }
            (_, Kind::Plugin) => {
                json!({"command": "node", "args": ["./server/tides.mjs"], "cwd": "."})
            }
            (_, Kind::Repository) => json!({"command": "node", "args": ["./server/tides.mjs"]}),
        };
        let text = if self.servers.ends_with(".toml") {
            toml::to_string(&json!({"mcp_servers": {"tides": server}})).unwrap()
        } else {
            format!("{:#}\n", json!({"mcpServers": {"tides": server}}))
        };
        project.write(self.servers, text);
    }

    fn write_the_rest(&self) {
        let import = if self.host == CLAUDE {
            "@docs/style.md\n"
        } else {
            ""
        };
        let manifest =
            json!({"name": "books", "version": "1.0.0", "description": "Keeps the books."});
        for (file, text) in [
            (self.command, "---\ndescription: Closes the month\n---\nClose every open ledger of this month.\n".to_owned()),
            (
                self.agent,
                "---\nname: auditor\ndescription: Audits the books.\nskills: [guide]\n---\nYou audit the books, line by line.\n".to_owned(),
            ),
            (self.instructions, format!("Never change a ledger that has been closed.\n{import}")),
            (self.manifest, format!("{manifest:#}\n")),
            (Some("docs/style.md"), "Write every amount with two decimal places.\n".to_owned()),
            (Some("README.md"), "Helps with ledger matters.\n".to_owned()),
        ] {
            if let Some(file) = file {
                self.project.write(file, text);
            }
        }
    }
}

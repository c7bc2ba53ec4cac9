//! Hooks and MCP servers on the real hosts: those that block are fine, and those that are broken are errors.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::set_ups::MCP_SERVER;
use crate::support::*;

const SCRIPT: &str = "#!/bin/sh\ntrue\n";

fn hook(matcher: &str, command: &str) -> Value {
    json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]})
}

fn write_json(project: &Project, path: &str, value: &Value) {
    project.write(path, format!("{value:#}"));
}

fn write_skill(project: &Project, root: &str, name: &str, front_matter: &str) {
    let text = skill_text(name, &format!("Helps with {name} matters."));
    let text = text.replacen("\n---\n", &format!("\n{front_matter}---\n"), 1);
    project.write(&format!("{root}/{name}/SKILL.md"), text);
}

/// These fields of each entry of a list, as one text.
fn rows<'a>(entries: impl Iterator<Item = &'a Value>, fields: &[&str]) -> BTreeSet<String> {
    let row = |entry: &Value| {
        let values: Vec<_> = fields
            .iter()
            .map(|field| entry[field].to_string())
            .collect();
        values.join(" ").replace('"', "")
    };
    entries.map(row).collect()
}

fn errors(result: &Value, fields: &[&str]) -> Vec<String> {
    let findings = result["findings"].as_array().unwrap().iter();
    Vec::from_iter(rows(
        findings.filter(|finding| finding["severity"] == "error"),
        fields,
    ))
}

#[test]
#[ignore = "slow"]
fn a_repositorys_broken_hooks_and_servers_are_losses_and_its_blocking_ones_are_not() {
    let project = Project::new();
    for root in [".claude/skills", ".agents/skills"] {
        write_skill(&project, root, "alpha", "");
    }
    let mut hooks = json!({"hooks": {
        "SessionStart": [hook("compact", "cat hooks/rules.txt"), hook("startup", "hooks/mode.sh")],
        "UserPromptSubmit": [hook("", "hooks/ends.sh"), hook("", "a-tool-that-is-not-installed")],
        "PreToolUse": [hook("Bash", "python3 hooks/guard.py"), hook("mcp__tides__.*", "sh hooks/ignored.sh")],
        "PostToolUse": [hook("Edit|Write", "true")],
        "SubagentStop": [hook("", "bash hooks/syntax.sh")],
        "Stop": [hook("", r#"echo '{"decision": "block", "reason": "Go on."}'"#)],
    }});
    write_json(&project, ".claude/settings.json", &hooks);
    write_json(&project, ".codex/hooks.json", &hooks);
    // Only Claude Code has this one, so the two hosts cover it between them.
    project.write(".claude/agents/critic.md", "---\nname: critic\ndescription: Finds fault.\n---\nFind fault with all that you are shown.\n");
    project.write("hooks/guard.py", "raise SystemExit(2)\n");
    project.write("hooks/rules.txt", "Mind the tide after every summary.\n");
    for name in ["mode", "ends", "ignored", "syntax"] {
        project.script(&format!("hooks/{name}.sh"), SCRIPT);
    }
    project.write("server.py", MCP_SERVER);
    write_json(
        &project,
        ".mcp.json",
        &json!({"mcpServers": {"tides": {"command": "python3", "args": ["server.py"]}}}),
    );
    project.write(
        ".codex/config.toml",
        "[mcp_servers.tides]\ncommand = 'python3'\nargs = ['server.py']\n",
    );
    project.commit();

    for file in ["hooks/guard.py", "hooks/mode.sh", "server.py"] {
        fs::remove_file(project.path(file)).unwrap();
    }
    project.write(".gitignore", "ignored.sh\n");
    Ran::of(
        project
            .prepared("git")
            .args(["rm", "--cached", "hooks/ignored.sh"]),
    )
    .exits(0);
    project.write("hooks/mode.sh", SCRIPT);
    project.script("hooks/ends.sh", &SCRIPT.replace('\n', "\r\n"));
    project.script("hooks/syntax.sh", "exit 0\nif true; then\n");
    hooks["hooks"]["PostToolUse"][0]["matcher"] = "Edit|Wirte".into();
    for path in [".claude/settings.json", ".codex/hooks.json"] {
        write_json(&project, path, &hooks);
    }
    let hosts = format!("--host {} --host {}", real(CLAUDE), real(CODEX));
    let result = project
        .run(&format!("diff --base HEAD {hosts} --json"))
        .exits(1)
        .json();
    let changes = result["changes"].as_array().unwrap();
    for host in [CLAUDE, CODEX] {
        let own = changes
            .iter()
            .filter(|change| change["target"] == host || change["host"] == host);
        assert_eq!(
            Vec::from_iter(rows(own, &["subject", "from", "code"])),
            [
                "hook PostToolUse the command hook runs hook_matcher_fits_nothing",
                "hook PreToolUse not observed command_file_missing",
                "hook PreToolUse the guard.py hook runs command_file_missing",
                "hook SessionStart the mode.sh hook runs script_not_executable",
                "hook SubagentStop the syntax.sh hook runs command_syntax",
                "hook UserPromptSubmit the ends.sh hook runs command_line_ends",
                "server tides starts command_file_missing",
            ],
            "{host}: {result:#}"
        );
    }
    let gaps = rows(
        result["not_covered"].as_array().unwrap().iter(),
        &["name", "why"],
    );
    assert!(gaps.contains("UserPromptSubmit did_not_start"), "{gaps:?}");
    let is_wrong =
        |gap: &String| gap.ends_with("for_another_host") || gap.ends_with("not_observed");
    assert!(!gaps.iter().any(is_wrong), "{gaps:?}");
}

#[test]
#[ignore = "slow"]
fn a_hook_that_waits_for_a_review_is_named_as_not_tested_and_is_no_error() {
    let project = Project::new();
    write_skill(&project, ".agents/skills", "alpha", "");
    let hooks = json!({"hooks": {"UserPromptSubmit": [hook("", "echo Mind the tide")]}});
    write_json(&project, ".codex/hooks.json", &hooks);
    let hook_gaps = |result: &Value| {
        let gaps = result["not_covered"].as_array().unwrap().iter();
        Vec::from_iter(rows(
            gaps.filter(|gap| gap["kind"] == "hook"),
            &["name", "why"],
        ))
    };
    let waits = &["UserPromptSubmit needs_review"][..];
    // The versions on both sides of each end of the range.
    for (version, gaps) in [
        ("0.128.0", &[][..]),
        ("0.129.0", waits),
        ("0.140.0", waits),
        ("0.141.0", &[]),
    ] {
        let host = format!("codex@{version}");
        let discover = project.run(&format!("discover --host {} --json", real(&host)));
        assert_eq!(hook_gaps(&discover.exits(0).json()), gaps, "{host}");
    }

    // A hook that ran before and cannot be seen now is neither a loss nor safe.
    let upgrade = project.run("upgrade --host codex --from 0.128.0 --to 0.129.0 --json");
    assert_eq!(hook_gaps(&upgrade.exits(3).json()), waits);
}

#[test]
#[ignore = "real host"]
fn a_hooks_text_has_to_arrive_however_short_it_is() {
    let project = Project::new();
    write_skill(&project, ".claude/skills", "alpha", "");
    let hooks = json!({"hooks": {
        "SessionStart": [hook("startup", "echo Be terse")],
        "UserPromptSubmit": [hook("", r#"echo '{"additionalContext": "Be kind"}'"#)],
    }});
    write_json(&project, ".claude/settings.json", &hooks);
    let result = project.run(&format!("discover --host {} --json", real(CLAUDE)));
    assert_eq!(
        errors(&result.json(), &["skill", "code"]),
        ["hook UserPromptSubmit hook_text_lost"]
    );
}

#[test]
#[ignore = "real host"]
fn a_skills_hook_has_to_run_in_its_fork_and_a_plugins_text_has_to_arrive() {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write(".mcp.json", "{\n\"mcpServers\": {,}\n}");
    let guard = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks: [{type: command, command: exit 2}]\n";
    write_skill(&project, "skills", "inline", guard);
    write_skill(
        &project,
        "skills",
        "forked",
        &format!("context: fork\n{guard}"),
    );
    write_skill(
        &project,
        "skills",
        "mistyped",
        &guard.replace("PreToolUse", "PreTooluse"),
    );
    let unnamed = r#"echo '{"hookSpecificOutput": {"additionalContext": "This names no event."}}'"#;
    write_json(
        &project,
        "hooks/hooks.json",
        &json!({"hooks": {"SessionStart": [hook("startup", unnamed)]}}),
    );
    let result = project
        .run(&format!("discover --host {} --json", real(CLAUDE)))
        .exits(1)
        .json();
    assert_eq!(
        errors(&result, &["way", "code", "file", "line"]),
        [
            "context hook_text_lost hooks/hooks.json 9",
            "context plugin_refused .claude-plugin/plugin.json null",
            "context settings_unreadable .mcp.json 2",
            "front_matter hook_does_not_run skills/forked/SKILL.md 8",
            "front_matter hook_event_unknown skills/mistyped/SKILL.md 5",
        ]
    );
    let mut findings = result["findings"].as_array().unwrap().iter();
    let in_fork = findings.find(|one| one["code"] == "hook_does_not_run");
    let cause = &in_fork.unwrap()["cause"];
    assert_eq!(cause["proven"], true, "{cause}");
    assert!(cause["text"].as_str().unwrap().contains("sets `context`"));
}

#[test]
#[ignore = "slow"]
fn a_plugins_server_that_runs_in_its_own_folder_has_to_have_its_script() {
    let project = Project::new();
    project.write(".codex-plugin/plugin.json", r#"{"name": "kit"}"#);
    write_skill(&project, "skills", "alpha", "");
    let server = json!({"command": "node", "args": ["./server/gone.mjs"], "cwd": "."});
    write_json(
        &project,
        ".mcp.json",
        &json!({"mcpServers": {"tides": server}}),
    );
    let discover = project.run(&format!("discover --host {} --json", real(CODEX)));
    let result = discover.exits(1).json();
    assert_eq!(errors(&result, &["code"]), ["command_file_missing"]);
}

//! Commands, agents and instructions: each claim holds where it should, and each break is found.

use serde_json::{Value, json};

use crate::support::*;

fn markdown(project: &Project, path: &str, fields: &str, text: &str) {
    project.write(path, format!("---\n{fields}\n---\n{text}\n"));
}

fn discover(project: &Project, host: &str, more: &str) -> Ran {
    project.run(&format!("discover --host {} {more}", real(host)))
}

/// "severity code file:line" for each finding that is not about a skill's own file, in order.
fn findings(result: &Value) -> Vec<String> {
    let line_of = |finding: &Value| {
        let [severity, code, file] = ["severity", "code", "file"].map(|key| &finding[key]);
        let line = finding["line"].as_u64().map(|line| format!(":{line}"));
        format!("{severity} {code} {file}{}", line.unwrap_or_default()).replace('"', "")
    };
    let all = result["findings"].as_array().unwrap().iter().map(line_of);
    let mut lines: Vec<_> = all.filter(|line| !line.contains("SKILL.md")).collect();
    lines.sort();
    lines
}

/// A repository for Claude Code with every kind of part, in forms that are easy to misjudge.
fn healthy_repository() -> Project {
    let project = Project::new();
    let skill = skill_text("alpha", "Helps with invoices.");
    project.write(".claude/skills/alpha/SKILL.md", skill);
    for (name, fields, text) in [
        ("ship", "description: Ships the goods", "Ship $ARGUMENTS"),
        (
            "stock/count",
            "description: Counts",
            "Count the shelf !`echo 7` twice over.",
        ),
        (
            "close",
            "description: Closes\ndisable-model-invocation: true",
            "Close up.",
        ),
        (
            "quiet",
            "description: Tidies\nuser-invocable: false",
            "Sweep the floor.",
        ),
    ] {
        markdown(
            &project,
            &format!(".claude/commands/{name}.md"),
            fields,
            text,
        );
    }
    let fields = "name: clerk\ndescription: Keeps the books\nskills: [alpha]\ntools: Read, LS";
    markdown(&project, ".claude/agents/books.md", fields, "Add up.");
    project.write(".claude/agents/README.md", "Our agents.\n");
    project.write(
        "CLAUDE.md",
        "Prices are in whole cents.\n\n<!-- A note that is for people alone. -->\n\n\
         @AGENTS.md\nAsk @maria about @types/node, and see @docs/money.md\n",
    );
    project.write("AGENTS.md", "Use tabs.\n");
    project.write("docs/money.md", "Round half to even, always.\n");
    let rule = "Each query names its columns.";
    markdown(
        &project,
        ".claude/rules/sql.md",
        "paths: db/*.{sql,ddl}",
        rule,
    );
    project.write("db/tables.sql", "select 1;\n");
    project
}

#[test]
#[ignore = "slow"]
fn healthy_parts_have_no_finding_and_a_sentence_that_a_page_still_has_is_no_loss() {
    let project = healthy_repository();
    project.write("docs/commands.md", "/ship: Ships the goods\n");
    let result = discover(&project, CLAUDE, "--json").exits(0).json();
    assert_eq!(findings(&result), [""; 0]);
    let mut gaps = result["not_covered"].as_array().unwrap().iter();
    assert!(gaps.all(|gap| gap["why"] == "behind_gateway"), "{result}");

    project.commit();
    let fields = "description: Sends an order out";
    markdown(
        &project,
        ".claude/commands/ship.md",
        fields,
        "Ship $ARGUMENTS",
    );
    project
        .run(&format!("diff --base HEAD --host {CLAUDE} --strict"))
        .exits(0);
}

#[test]
#[ignore = "slow"]
fn each_broken_part_of_a_repository_is_a_finding_with_its_place() {
    let project = healthy_repository();
    let manual = skill_text("manual", "Is for users.\ndisable-model-invocation: true");
    project.write(".claude/skills/manual/SKILL.md", manual);
    for (path, fields) in [
        ("commands/alpha", "description: Has a skill's name"),
        ("commands/torn", "description: \"Has no end\nmodel: ["),
        (
            "commands/typo",
            "description: Hides\ndisable-model-invocaton: true",
        ),
        ("agents/bare", "name: bare"),
        (
            "agents/needy",
            "name: needy\ndescription: Needs\nskills: manual, alpah",
        ),
        (
            "agents/clumsy",
            "name: clumsy\ndescription: Drops\ntools: Read, Bsah\nmodel: sonet",
        ),
        ("rules/stray", "paths: dbs/**"),
    ] {
        let text = format!("This is the text of {path}.");
        markdown(&project, &format!(".claude/{path}.md"), fields, &text);
    }
    project.write("CLAUDE.md", "Prices are in whole cents.\n@docs/monye.md\n");
    let result = discover(&project, CLAUDE, "--json").exits(1).json();
    assert_eq!(
        findings(&result),
        [
            "error agent_lacks_skill .claude/agents/needy.md:4",
            "error agent_lacks_tool .claude/agents/clumsy.md:4",
            "error agent_not_listed .claude/agents/bare.md",
            "error agent_skill_missing .claude/agents/needy.md:4",
            "error front_matter_unread .claude/commands/torn.md:2",
            "error import_missing CLAUDE.md:2",
            "error key_mistyped .claude/commands/typo.md:3",
            "error value_mistyped .claude/agents/clumsy.md:5",
            "warning command_hidden_by_skill .claude/commands/alpha.md",
            "warning instructions_replaced AGENTS.md",
            "warning rule_matches_no_file .claude/rules/stray.md:2",
        ]
    );
}

#[test]
#[ignore = "slow"]
fn a_plugins_parts_have_its_name_and_a_command_that_hides_a_short_skill_is_an_error() {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "shop"}"#);
    let fields = "name: refund\ndescription: Pays money back";
    markdown(&project, "skills/refund/SKILL.md", fields, "Pay up.");
    markdown(&project, "commands/refund.md", fields, "Use the skill.");
    markdown(
        &project,
        "commands/stock/count.md",
        "description: Counts",
        "Count with `${CLAUDE_PLUGIN_ROOT}/scripts/tally.sh`.",
    );
    markdown(
        &project,
        "agents/back/books.md",
        "name: clerk\ndescription: Adds",
        "Add.",
    );
    let result = discover(&project, CLAUDE, "--json").exits(1).json();
    assert_eq!(
        findings(&result),
        [
            "error skill_hidden_by_command commands/refund.md",
            "warning file_missing commands/stock/count.md:4"
        ]
    );
    discover(&project, CLAUDE, "--quick")
        .exits(1)
        .says("0 loaded, 1 did not");
}

#[test]
#[ignore = "slow"]
fn codex_starts_its_agents_and_reads_one_file_of_instructions_up_to_its_limit() {
    let project = Project::new();
    let skill = skill_text("alpha", "Helps with invoices.");
    project.write(".agents/skills/alpha/SKILL.md", skill);
    let agent = "name = 'clerk'\ndescription = 'Adds'\ndeveloper_instructions = 'Add up.'\n";
    project.write(".codex/agents/books.toml", agent);
    let role = "[agents.critic]\ndescription = 'Finds fault'\nconfig_file = 'agents/critic.toml'\n";
    project.write(".codex/config.toml", role);
    project.write(
        ".codex/agents/critic.toml",
        "developer_instructions = 'Find fault.'\n",
    );
    project.write(
        ".codex/agents/torn.toml",
        "name = 'torn'\ndescription = 'No end\n",
    );
    project.write("AGENTS.md", "Prices are in whole cents.\n");
    // Each has 46 bytes, and Codex reads 32 KiB.
    let rule = |number| format!("Rule {number:04} holds for each file that you write.\n");
    project.write(
        "AGENTS.override.md",
        (0..1000).map(rule).collect::<String>(),
    );
    let result = discover(&project, CODEX, "--json").exits(1).json();
    assert_eq!(
        findings(&result),
        [
            "error agent_not_listed .codex/agents/torn.toml:2",
            "warning instructions_cut AGENTS.override.md:713",
            "warning instructions_replaced AGENTS.md",
        ]
    );
}

#[test]
fn a_version_that_stops_listing_a_command_of_a_few_words_has_regressed() {
    let project = Project::with_fake_npm();
    let host_file = "../home/.config/skill-canary/hosts/fake.toml";
    let commands = "[[component]]\nkind = 'command'\nin_repository = ['.fake/commands/*.md']\n\
                    [ways.commands]\nis_listed = true\n";
    project.write(host_file, project.read(host_file) + commands);
    std::fs::rename(project.path("skills"), project.path(".skills")).unwrap();
    markdown(
        &project,
        ".fake/commands/ship.md",
        "name: ship\ndescription: Ships",
        "Go.",
    );
    let lists_it = "mkdir -p .skills/ship; cp .fake/commands/ship.md .skills/ship/SKILL.md";
    project.write(
        "../registry/1.0.0",
        format!("[[ $1 == --version ]] || {{ {lists_it}; }}"),
    );
    project.write("../registry/1.1.0", "");
    let line = "upgrade --host fake --from 1.0.0 --to 1.1.0 --json";
    let result = project.run(line).exits(1).json();
    assert_eq!(regressions(&result), ["context command ship"]);
}

/// A plugin with a server, in which each part leans on another.
fn interwoven_plugin() -> Project {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    let body = "Run `sh ${CLAUDE_PLUGIN_ROOT}/guard.sh` first.\n";
    let skill = skill_text("alpha", "Helps with invoices.") + body;
    project.write("skills/alpha/SKILL.md", skill);
    project.write("server.py", crate::set_ups::MCP_SERVER);
    let server = json!({"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]});
    project.write(
        ".mcp.json",
        json!({"mcpServers": {"tides": server}}).to_string(),
    );
    let decision =
        r#"{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}"#;
    project.script("guard.sh", &format!("#!/bin/sh\necho '{decision}'\n"));
    let hook = |matcher, command| json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]});
    let hooks = json!({"hooks": {
        "PreToolUse": [hook("Write", "${CLAUDE_PLUGIN_ROOT}/guard.sh")],
        "PostToolUse": [hook("mcp__plugin_kit_tides__.*", "true")],
    }});
    project.write("hooks/hooks.json", hooks.to_string());
    for (name, tools) in [
        ("asker", "tools: Read, mcp__plugin_kit_tides__tide"),
        ("reader", "tools: Read"),
        ("careful", "disallowedTools: Write"),
    ] {
        let fields = format!("name: {name}\ndescription: Works as the {name}\n{tools}");
        let text = format!("You are the {name} of the harbour.");
        markdown(&project, &format!("agents/{name}.md"), &fields, &text);
    }
    project.write("forms/bill.md", "A bill has a date and a sum.\n");
    let text = "Write the bill for $0 by $1, as in @${CLAUDE_PLUGIN_ROOT}/forms/bill.md";
    let fields = "description: Bills\nargument-hint: WHO WHEN";
    markdown(&project, "commands/bill.md", fields, text);
    project
}

#[test]
#[ignore = "slow"]
fn an_edit_that_cuts_one_part_off_from_another_is_a_regression() {
    let project = interwoven_plugin();
    project.commit();
    project.shell(
        r#"sed -i 's/"hookEventName": "PreToolUse", //' guard.sh
        sed -i 's/plugin_kit_//' hooks/hooks.json agents/asker.md
        sed -i 's/^tools/allowed-tools/' agents/reader.md
        sed -i 's/: Write/: write/' agents/careful.md
        sed -i 's/$1/$2/; s/$0/$1/; s/${CLAUDE_PLUGIN_ROOT}.//' commands/bill.md
        sed -i 's/{CLAUDE_PLUGIN_ROOT}/CLAUDE_PLUGIN_ROOT/' skills/alpha/SKILL.md"#,
    );
    let command = format!("diff --base HEAD --host {} --json", real(CLAUDE));
    let result = project.run(&command).exits(1).json().to_string();
    for (code, file) in [
        ("hook_decision_ignored", "hooks/hooks.json"),
        ("hook_matcher_fits_nothing", "hooks/hooks.json"),
        ("agent_lacks_tool", "agents/asker.md"),
        ("key_mistyped", "agents/reader.md"),
        ("value_mistyped", "agents/careful.md"),
        ("arguments_shifted", "commands/bill.md"),
        ("path_not_filled_in", "commands/bill.md"),
        ("path_not_filled_in", "skills/alpha/SKILL.md"),
    ] {
        let loss = format!(r#""regression":true,"code":"{code}","file":"{file}""#);
        assert!(result.contains(&loss), "no {code} in {file}: {result}");
    }
}

#[test]
#[ignore = "slow"]
fn what_the_user_turns_off_or_narrows_on_purpose_is_no_loss() {
    let project = healthy_repository();
    let skill = |name, more: &str| {
        let text = skill_text(name, &format!("Helps with {name} matters.{more}"));
        project.write(&format!(".claude/skills/{name}/SKILL.md"), text);
    };
    let write_settings = |mut settings: Value, hook: Value| {
        settings["hooks"] = json!({"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]});
        project.write(".claude/settings.json", settings.to_string());
    };
    skill("beta", "");
    skill("gamma", "");
    write_settings(json!({}), json!({"type": "command", "command": "true"}));
    project.commit();
    skill("gamma", "\npaths: db/*.sql");
    let switches = json!({"skillOverrides": {"beta": "off"}, "claudeMdExcludes": ["**/sql.md"],
        "permissions": {"deny": ["Agent(clerk)"]}});
    let hook = json!({"type": "command", "command": "true", "if": "Bash(git push*)"});
    write_settings(switches, hook);
    project
        .run(&format!("diff --base HEAD --host {}", real(CLAUDE)))
        .exits(0)
        .says("Your settings turn each off.")
        .says("1 agent (clerk). Your permissions deny each")
        .says("without its `if`");
    discover(&project, CLAUDE, "--quick").exits(0);
}

#[test]
#[ignore = "real host"]
fn a_skill_that_needs_the_history_is_not_called_broken() {
    let project = Project::with_skills();
    let skill = skill_text("beta", "Helps with migrations.") + "The change: !`git diff HEAD~1`\n";
    project.write("skills/beta/SKILL.md", skill);
    discover(&project, CLAUDE, "--quick")
        .exits(3)
        .says("history");
}

#[test]
#[ignore = "real host"]
fn a_wish_to_be_hidden_that_codex_does_not_read_is_an_error() {
    let project = Project::with_skills();
    let file = "skills/beta/agents/openai.yaml";
    project.write(file, "allow_implicit_invocation: false\n");
    let result = discover(&project, CODEX, "--quick --json").exits(1).json();
    assert_eq!(findings(&result), [format!("error key_mistyped {file}:1")]);
}

#[test]
#[ignore = "slow"]
fn what_settings_or_a_text_still_name_is_missed_and_a_rule_that_is_now_imported_is_not() {
    let project = healthy_repository();
    project.write(".claude/settings.json", r#"{"outputStyle": "terse"}"#);
    project.write(".claude/output-styles/terse.md", "Say it in few words.\n");
    project.write(".claude/rules/tabs.md", "A table always has a heading.\n");
    project.write("docs/style.md", "Write plainly, and in the present.\n");
    project.write("server.py", crate::set_ups::MCP_SERVER);
    let server = json!({"command": "python3", "args": ["server.py"]});
    project.write(
        ".mcp.json",
        json!({"mcpServers": {"tides": server}}).to_string(),
    );
    let text = "Follow @docs/style.md closely.\nAsk mcp__tides__tide for the time.";
    markdown(
        &project,
        ".claude/commands/edit.md",
        "description: Edits",
        text,
    );
    project.commit();
    project.shell(
        "mv .claude/output-styles .claude/styles; mv docs/style.md docs/tone.md
        sed -i s/tides/waters/ .mcp.json
        mv .claude/rules/tabs.md docs; echo @docs/tabs.md >> CLAUDE.md",
    );
    let command = format!("diff --base HEAD --host {} --json", real(CLAUDE));
    let result = project.run(&command).exits(1).json().to_string();
    let losses = [
        ("file_missing", ".claude/settings.json"),
        ("file_missing", ".claude/commands/edit.md"),
        ("still_named", ".claude/commands/edit.md"),
    ];
    for (code, file) in losses {
        let loss = format!(r#""regression":true,"code":"{code}","file":"{file}""#);
        assert!(result.contains(&loss), "no {code} in {file}: {result}");
    }
    assert!(!result.contains(r#""code":"moved""#), "{result}");
}

#[test]
#[ignore = "real host"]
fn a_setting_of_codex_that_brings_nothing_is_named() {
    let project = Project::new();
    let skill = skill_text("alpha", "Helps with invoices.");
    project.write(".agents/skills/alpha/SKILL.md", skill);
    let settings =
        "developer_instruction = \"Be brief.\"\n[agents.clerk]\nconfig_file = \"gone.toml\"\n";
    project.write(".codex/config.toml", settings);
    assert_eq!(
        findings(&discover(&project, CODEX, "--json").exits(1).json()),
        [
            "error key_mistyped .codex/config.toml:1",
            "warning file_missing .codex/config.toml:3"
        ]
    );
}

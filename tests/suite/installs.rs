//! The install that users do, with each host's own command, and the copies that hosts get.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

const ABOUT_TIDES: &str = "Reads tide tables. Use when a boat has to leave the harbour.";

fn skill_in(project: &Project, folder: &str, description: &str) {
    let name = folder.rsplit('/').next().unwrap();
    project.write(&format!("{folder}/SKILL.md"), skill_text(name, description));
}

/// A marketplace whose plugin `boat` has no skill yet.
fn marketplace() -> Project {
    let project = Project::new();
    let entry = json!({"name": "boat", "source": "./plugins/boat"});
    let market = json!({"name": "quay", "owner": {"name": "us"}, "plugins": [entry]});
    project.write(".claude-plugin/marketplace.json", market.to_string());
    let manifest = r#"{"name": "boat", "version": "1.0.0"}"#;
    project.write("plugins/boat/.claude-plugin/plugin.json", manifest);
    project
}

fn discover(project: &Project, host: &str, more: &str) -> Ran {
    project.run(&format!(
        "discover --quick --json --host {} {more}",
        real(host)
    ))
}

/// "code subject" for each error that a launch has shown.
fn errors(ran: &Ran) -> Vec<String> {
    let receipts = ran.receipts();
    let findings = receipts.iter().filter_map(|one| one["findings"].as_array());
    let errors = findings.flatten().filter(|one| one["severity"] == "error");
    let words = |one: &Value| format!("{} {}", one["code"], one["skill"]).replace('"', "");
    errors.map(words).collect()
}

#[test]
#[ignore = "slow"]
fn a_linked_folder_of_skills_arrives_as_each_hosts_install_leaves_it() {
    let project = marketplace();
    skill_in(&project, "skills/tides", ABOUT_TIDES);
    symlink("../../skills", project.path("plugins/boat/skills")).unwrap();
    for host in [CLAUDE, OTHERS[2]] {
        discover(&project, host, "").exits(0);
    }
    let codex = discover(&project, CODEX, "").exits(1);
    assert_eq!(errors(&codex), ["not_listed tides"]);
    codex.says("Codex installs the plugin without it");
}

#[test]
#[ignore = "slow"]
fn a_plugin_is_installed_once_from_a_repository_that_has_nothing_withheld() {
    let project = marketplace();
    skill_in(&project, "skills/tides", ABOUT_TIDES);
    symlink("../../skills", project.path("plugins/boat/skills")).unwrap();
    project.write(".gitignore", "*.key\n");
    let cases = "[[case]]\nid = \"one\"\nprompt = \"PRIVATE-LABELS\"\nexpect = \"tides\"\n";
    for folder in ["skills/tides", "plugins/boat", "docs"] {
        project.write(&format!("{folder}/harbour.key"), "PRIVATE-IGNORED");
        project.write(&format!("{folder}/.env"), "PRIVATE-ENV");
        project.write(&format!("{folder}/cases.toml"), cases);
    }
    project.write("skills/tides/chart.txt", "PUBLIC-CHART");
    let search = "grep -rhoE '(PRIVATE|PUBLIC)-[A-Z]+' ~/.claude/plugins; find ~ -name .git | sed s/.*/HAS-HISTORY/";
    let hook =
        json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": search}]}]}});
    project.write("plugins/boat/hooks/hooks.json", hook.to_string());
    project.commit();

    let line = format!("discover -vv --keep ../kept --host {}", real(CLAUDE));
    let ran = project.run(&line).exits(0);
    assert_eq!(ran.stderr.matches("installing a plugin").count(), 2);
    assert!(ran.stderr.matches("launching at").count() > 2);
    let pattern = format!("{}/*/request-001.json", project.path("../kept").display());
    let requests = glob::glob(&pattern).unwrap().flatten();
    let requests: String = requests.flat_map(fs::read_to_string).collect();
    assert!(requests.contains("PUBLIC-CHART"));
    assert!(!requests.contains("PRIVATE-") && !requests.contains("HAS-HISTORY"));
    // This version runs a plugin from its clone of the marketplace, where the hook is watched too.
    project
        .run(&format!("discover --host {}", real("claude-code@2.1.87")))
        .exits(0);
    // There each launch has its home at another path.
    discover(&project, CLAUDE, "--unconfined --trust").exits(0);
}

#[test]
#[ignore = "real host"]
fn a_plugin_that_is_refused_whole_or_in_part_is_an_error() {
    let project = marketplace();
    skill_in(&project, "plugins/boat/skills/tides", ABOUT_TIDES);
    let file = ".claude-plugin/marketplace.json";
    project.write(file, project.read(file).replace("owner", "onwer"));
    let whole = discover(&project, CLAUDE, "").exits(1).says("owner");
    assert_eq!(errors(&whole), ["not_listed tides", "plugin_refused boat"]);

    // Skills as flat files, beside one that works.
    let project = Project::new();
    skill_in(&project, "parts/tides", ABOUT_TIDES);
    skill_in(&project, "parts/knots", "Ties knots.");
    project.write("parts/sails.md", skill_text("sails", "Sets sails."));
    let manifest = |skills: &[&str]| json!({"name": "boat", "skills": skills}).to_string();
    let file = ".claude-plugin/plugin.json";
    project.write(file, manifest(&["./parts/tides", "./parts/sails.md"]));
    let in_part = discover(&project, CLAUDE, "").exits(1);
    assert_eq!(errors(&in_part), ["plugin_refused boat"]);

    // What we leave out is not the plugin's fault.
    project.write(file, manifest(&["./parts/tides", "./parts/knots"]));
    discover(&project, CLAUDE, "--exclude knots").exits(0);
}

#[test]
#[ignore = "slow"]
fn a_pi_package_is_installed_and_loses_to_the_users_own_skill() {
    let project = Project::new();
    skill_in(&project, "lore/tides", ABOUT_TIDES);
    let package = json!({
        "name": "@quay/boat",
        "dependencies": {"compass": "1"},
        "pi": {"skills": ["./lore/*"], "extensions": ["./helm.js"]},
    });
    project.write("package.json", package.to_string());
    project.write("helm.js", "import 'compass';\nexport default () => {};\n");
    let alone = discover(&project, PI, "").exits(0).says("needs_network");
    assert_eq!(alone.receipts()[0]["scope"]["layout"], "plugin");
    skill_in(&project, "../mine/skills/tides", "My own.");
    let beside = discover(&project, PI, "--with ../mine").exits(1);
    assert_eq!(errors(&beside), ["shadowed tides"]);
    discover(&project, PI, "--unconfined")
        .exits(2)
        .says("--trust");
}

#[test]
#[ignore = "real host"]
fn each_host_gets_the_copy_that_the_repository_ships_for_it() {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "boat"}"#);
    skill_in(&project, "skills/tides", ABOUT_TIDES);
    for root in [".agents", ".gemini", ".opencode"] {
        project.write(&format!("{root}/skills/tides/SKILL.md"), "No front matter.");
    }
    skill_in(
        &project,
        ".claude/skills/release",
        "For the maintainers alone.",
    );
    discover(&project, CLAUDE, "").exits(0);
    for (host, root) in [
        (CODEX, ".agents"),
        (OTHERS[0], ".gemini"),
        (OTHERS[1], ".opencode"),
    ] {
        let ran = discover(&project, host, "").exits(1);
        ran.ends(&["invalid_skill"])
            .says(&format!("{root}/skills/tides/SKILL.md"));
    }
    skill_in(
        &project,
        ".agents/skills/tides",
        "Reads tide tables, as Codex has it.",
    );
    let codex = discover(&project, CODEX, "--keep ../kept").exits(0);
    assert_eq!(codex.receipts()[0]["scope"]["layout"], "project");
    assert!(everything_in(project.path("../kept")).contains("as Codex has it"));
}

#[test]
#[ignore = "real host"]
fn translations_are_left_out_by_the_folder_that_is_suggested() {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "boat"}"#);
    skill_in(&project, "skills/tides", ABOUT_TIDES);
    skill_in(&project, "skills/i18n/de/tides", "Liest Gezeitentafeln.");
    skill_in(&project, "skills/i18n/fr/tides", "Lit les marées.");
    project
        .run("check")
        .exits(1)
        .says("`--exclude skills/i18n`");
    discover(&project, CLAUDE, "--exclude skills/i18n/").exits(0);
    project.write("skill-canary.toml", "exclude = [\"**/i18n/*\"]");
    project.run("check --strict").exits(0).says("1 skill,");
}

#[test]
#[ignore = "slow"]
fn what_check_knows_of_other_hosts_shows_in_discover_and_diff() {
    let project = Project::new();
    let folder = ".agents/skills/tides";
    skill_in(&project, folder, "\"Tides: when to leave the harbour.\"");
    project.commit();
    skill_in(&project, folder, "Tides: when to leave the harbour.");
    let host = real(CODEX);
    let diff = project.run(&format!("diff --base HEAD --host {host}"));
    diff.exits(1).says("Copilot CLI");
    let discover = project.run(&format!("discover --quick --strict --host {host}"));
    discover.exits(1).says("unquoted_colon").says("Copilot CLI");
}

#[test]
#[ignore = "slow"]
fn a_skill_that_the_host_drops_is_an_error() {
    let project = Project::new();
    project.write(".codex-plugin/plugin.json", r#"{"name": "boat"}"#);
    skill_in(&project, "skills/knots", "Ties knots.");
    skill_in(&project, "skills/tides", &"Reads tide tables. ".repeat(60));
    let ran = discover(&project, "codex@0.137.0", "").exits(1);
    assert_eq!(errors(&ran), ["not_listed tides"]);
}

#[test]
#[ignore = "slow"]
fn a_set_up_with_no_skill_is_tested_for_its_other_parts() {
    let hooks = |script: &str| json!({"SessionStart": [{"hooks": [{"type": "command", "command": script}]}]});
    let plugin = marketplace();
    // The plugin needs another of the marketplace.
    let entries = json!([
        {"name": "boat", "source": "./plugins/boat", "dependencies": ["crew"]},
        {"name": "crew", "source": "./plugins/crew"},
    ]);
    let market = json!({"name": "quay", "owner": {"name": "us"}, "plugins": entries});
    plugin.write(".claude-plugin/marketplace.json", market.to_string());
    plugin.write(
        "plugins/crew/.claude-plugin/plugin.json",
        r#"{"name": "crew"}"#,
    );
    plugin.write(
        "plugins/crew/commands/muster.md",
        "---\ndescription: Calls the roll.\n---\nCall each of the crew by name.\n",
    );
    let table = json!({"hooks": hooks("${CLAUDE_PLUGIN_ROOT}/bell.sh")});
    plugin.write("plugins/boat/hooks/hooks.json", table.to_string());
    let repository = Project::new();
    let settings = json!({"hooks": hooks("\"$CLAUDE_PROJECT_DIR\"/bell.sh")});
    repository.write(".claude/settings.json", settings.to_string());
    for (project, script, flags) in [
        (plugin, "plugins/boat/bell.sh", "--plugin boat"),
        (repository, "bell.sh", ""),
    ] {
        let script = project.script(
            script,
            "#!/bin/sh\necho The bell rings for the morning watch.\n",
        );
        let line = format!("discover --host {} {flags}", real(CLAUDE));
        project.run(&line).exits(0).says("has no skill");
        fs::remove_file(script).unwrap();
        project.run(&line).exits(1).says("SessionStart");
    }
}

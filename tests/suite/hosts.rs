//! Host files against the real hosts, and the install cache.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

#[test]
#[ignore = "real host"]
fn every_installable_host_passes_its_controls() {
    for host in [CLAUDE, CODEX].iter().chain(&OTHERS).chain(&[
        PI,
        QWEN,
        "claude-code@2.0.20",
        "codex@0.92.0",
    ]) {
        let ran = Project::new()
            .run(&format!("hosts test {} --json", real(host)))
            .exits(0);
        assert_eq!(
            ran.json()["hosts"][0]["controls"].as_array().unwrap().len(),
            6
        );
    }
}

#[test]
#[ignore = "real host"]
fn a_wrong_host_file_fails_its_controls() {
    let project = Project::new();
    let file = include_str!("../../hosts/claude-code.toml")
        .replace("@.name == 'Skill'", "@.name == 'Other'");
    project.write("hosts/claude-code.toml", file);
    project
        .run(&format!("hosts test {} --trust", real(CLAUDE)))
        .exits(1)
        .says("✗ a load is seen by both witnesses: saw log_drift");
}

#[test]
#[ignore = "slow"]
fn a_listing_in_another_form_is_unknown_and_a_version_with_no_skills_is_not_discovered() {
    let project = Project::with_skills().with_npm();
    let without_oldest = include_str!("../../hosts/claude-code.toml").replace("oldest =", "# ");
    project.write("hosts/claude-code.toml", without_oldest);
    project
        .run("hosts install claude-code@2.0.19 --trust")
        .exits(0);
    project
        .run("discover --host claude-code@2.0.19 --trust --json")
        .exits(1)
        .ends(&["not_discovered"]);
    project.write(
        "hosts/claude-code.toml",
        include_str!("../../hosts/claude-code.toml").replace("The following skills", "Other words"),
    );
    project.write(
        "hosts/codex.toml",
        include_str!("../../hosts/codex.toml").replace("### Available skills", "Other words"),
    );
    project
        .run(&format!(
            "discover --quick --host {} --host {} --trust --json",
            real(CLAUDE),
            real(CODEX)
        ))
        .exits(3)
        .ends(&["listing_unreadable"; 2]);
}

#[test]
#[ignore = "real host"]
fn one_toml_file_adds_a_host() {
    let project = Project::with_skills();
    project.write(
        "hosts/fork.toml",
        include_str!("../../hosts/claude-code.toml").replace("Claude Code", "Fork"),
    );
    project.canary("task");
    let line = format!(
        "rehearse --canary task --host 'fork={}' --json",
        executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude").display()
    );
    project
        .run(&line)
        .exits(2)
        .says("--trust")
        .says("no host `fork`");
    assert_eq!(
        project
            .run(&format!("{line} --trust"))
            .exits(0)
            .ends(&["rehearsed"])
            .receipt("task")["scope"]["host"],
        "fork"
    );
}

/// One letter for what became of a skill: Whole, Cut, name only (Bare), Hidden or Missing.
fn fate(receipt: &Value, skill: &str) -> char {
    let is_in = |list: &str| {
        receipt["discovery"][list]
            .as_array()
            .unwrap()
            .contains(&json!(skill))
    };
    let lists = [
        ("missing", 'M'),
        ("hidden", 'H'),
        ("description_dropped", 'B'),
        ("description_cut", 'C'),
    ];
    lists
        .iter()
        .find(|(list, _)| is_in(list))
        .map_or('W', |(_, letter)| *letter)
}

#[test]
#[ignore = "slow"]
fn discover_shows_what_each_host_makes_of_unusual_skills() {
    let project = Project::new();
    let write = |place: &str, front: &str| {
        let name = place.rsplit('/').next().unwrap();
        project.write(&format!("skills/{place}/SKILL.md"), skill_text(name, front))
    };
    write("colon", "Reviews code. Use when: a diff is open.");
    write(
        "hash",
        "Answers questions in the #support channel, from the manual.",
    );
    write(
        "block",
        ">\n  Writes plans over\n  several lines & <tags>.\n\n  - other: a line like an entry",
    );
    write("long", &"Sorts very many things in turn. ".repeat(60));
    write("group/grouped", "Sits in a group folder.");
    write("manual", "Only by hand.\ndisable-model-invocation: true");
    write("quoted", "Also by hand.\ndisable-model-invocation: 'yes'");
    write("number", "Has a number for a switch.\nuser-invocable: 1");
    write("scoped", "Only for some files.\npaths: \"*.sql\"");
    write("explicit", "Only when named.");
    project.write(
        "skills/explicit/agents/openai.yaml",
        "policy:\n  allow_implicit_invocation: false\n",
    );
    project.write(
        "skills/bom/SKILL.md",
        format!("\u{feff}{}", skill_text("bom", "Starts with a mark.")),
    );
    project.write(
        "skills/crlf/SKILL.md",
        skill_text("crlf", "Ends its lines twice.").replace('\n', "\r\n"),
    );
    project.write(
        "skills/bare/SKILL.md",
        skill_text("bare", "").replace("description: \n", ""),
    );
    project.write(
        "skills/folder/SKILL.md",
        skill_text("renamed", "Is not called as its folder is."),
    );
    project.write(
        "skills/lower/skill.md",
        skill_text("lower", "Has a file name in lower case."),
    );
    std::fs::rename(
        write("linked", "Is behind a link."),
        project.path("elsewhere.md"),
    )
    .unwrap();
    std::os::unix::fs::symlink("../../elsewhere.md", project.path("skills/linked/SKILL.md"))
        .unwrap();

    let hosts: String = [CLAUDE, "codex@0.172.0"]
        .iter()
        .chain(&OTHERS)
        .map(|host| format!(" --host {}", real(host)))
        .collect();
    let receipts = project
        .run(&format!("discover --quick --allow-invalid --json{hosts}"))
        .exits(1)
        .ends(&["invalid_skill"; 5])
        .receipts();
    // Claude Code, Codex, Copilot CLI, Gemini CLI, OpenCode.
    let expected = [
        ("colon", "WWMWW"),
        ("bom", "WMWWW"),
        ("crlf", "WWWWW"),
        ("block", "WWWWW"),
        ("hash", "CCCCC"),
        ("long", "CCMWW"),
        ("bare", "WMWMM"),
        ("renamed", "WWWWW"),
        ("linked", "WMWWW"),
        ("grouped", "MWWMW"),
        ("lower", "MMMMM"),
        ("manual", "HWHWW"),
        ("quoted", "HWHWW"),
        ("number", "WWMWW"),
        ("scoped", "HWWWW"),
        ("explicit", "WHWWW"),
    ];
    let seen = expected.map(|(skill, _)| {
        (
            skill,
            receipts
                .iter()
                .map(|receipt| fate(receipt, skill))
                .collect::<String>(),
        )
    });
    assert_eq!(
        seen,
        expected.map(|(skill, fates)| (skill, fates.to_owned()))
    );
}

#[test]
#[ignore = "real host"]
fn a_users_settings_reach_the_host_and_count_in_the_scope() {
    let project = Project::with_skills();
    let discover = || {
        project.run(&format!(
            "discover --quick --host {} --strict --json",
            real(CODEX)
        ))
    };
    let shipped = discover()
        .exits(1)
        .says("omit_skill_descriptions = false")
        .receipts();
    project.write(
        "skill-canary.toml",
        "[[host]]\nname = \"codex\"\nsettings.features.omit_skill_descriptions = false\n",
    );
    assert_ne!(
        discover().exits(0).receipts()[0]["scope"]["host_digest"],
        shipped[0]["scope"]["host_digest"]
    );
}

#[test]
#[ignore = "real host"]
fn a_plugins_skill_is_the_same_skill() {
    let project = Project::with_skills();
    project.canary("task");
    let line = format!(
        "rehearse --canary task --layout plugin --keep kept --json --host {} --host {} --host {}",
        real(CLAUDE),
        real(CODEX),
        real(OTHERS[2])
    );
    let layouts: Vec<_> = project
        .run(&line)
        .ends(&["rehearsed"; 3])
        .receipts()
        .iter()
        .map(|receipt| receipt["scope"]["layout"].clone())
        .collect();
    assert_eq!(layouts, ["plugin"; 3]);
    let log = glob::glob(&project.path("kept/claude-*/log.jsonl").to_string_lossy())
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert!(
        std::fs::read_to_string(log)
            .unwrap()
            .contains("collection:alpha")
    );
}

#[test]
#[ignore = "real host"]
fn an_unknown_host_or_version_and_a_missing_npm_are_wrong_usage() {
    let project = Project::with_skills().with_npm();
    project
        .run("discover --host clade-code")
        .exits(2)
        .says("did you mean `claude-code`");
    project
        .run("discover --host codex@0.177")
        .exits(2)
        .says("not a version");
    project
        .run("discover --host codex@99999.0.0")
        .exits(2)
        .says("npm has no @openai/codex@99999.0.0");
    let bare = Project::with_skills().env("PATH", "/nowhere");
    bare.run("discover --host codex@99999.0.0")
        .exits(2)
        .says("npm, which is not on PATH");
    bare.run("discover --host codex@installed")
        .exits(2)
        .says("`codex` is not on PATH");
    bare.run(&format!("discover --quick --host {}", real(CLAUDE)))
        .exits(0);
}

#[test]
fn an_install_is_whole_or_absent_however_it_is_disturbed() {
    let project = Project::with_fake_npm();
    let install = || {
        project
            .command("hosts install fake@1.0.0")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    project.write("../registry/stall", "");
    let mut killed = install();
    wait_until("npm was half done", || {
        project.path("../registry/stalled").exists()
    });
    killed.kill().and_then(|()| killed.wait()).unwrap();
    std::fs::remove_file(project.path("../registry/stall")).unwrap();
    assert_eq!(
        project.run("hosts list --json").json()["hosts"][4]["cached"],
        json!([])
    );
    for running in [install(), install(), install()] {
        Ran::from(running.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(project.read("../registry/installs"), "1.0.0\n1.0.0\n");
    project.write("../registry/1.0.1", "offline");
    project
        .run("discover --host fake@1.0.1 --json")
        .exits(3)
        .ends(&["install_failed"]);
    project.write("../registry/1.0.2", "FAKE_VERSION=9.9.9");
    project
        .run("discover --host fake@1.0.2 --json")
        .exits(3)
        .ends(&["version_differs"]);
    let mine = project.write("../cache/hosts/fake/notes.txt", "mine");
    assert!(
        project.run("hosts prune --json").exits(0).json()["freed_bytes"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert!(mine.exists() && !project.path("../cache/hosts/fake/1.0.0").exists());
}

#[test]
#[ignore = "real host"]
fn an_older_host_runs_or_its_failure_names_the_cause() {
    let project = Project::with_skills();
    project
        .run(&format!(
            "discover --quick --host {}",
            real("opencode@1.17.0")
        ))
        .exits(0);

    let cache = project.path("../cache");
    let project = project
        .with_npm()
        .env("SKILL_CANARY_CACHE", cache.display())
        .env("npm_config_before", "2025-01-01");
    project
        .run(&format!("hosts install {CLAUDE}"))
        .exits(2)
        .says("`min-release-age` or `before`");
}

#[test]
#[ignore = "real host"]
fn codex_drops_an_unquoted_colon_in_the_range_that_check_names() {
    let project = Project::with_skills();
    project.skill("alpha", "Use when: invoices come up.");
    project.run("check").exits(0).says("Codex (<0.142.0)");
    project
        .run(&format!(
            "discover --quick --host {}",
            real("codex@0.141.0")
        ))
        .exits(1)
        .says("  Cause: ")
        .says("line 3 is not YAML");
    project
        .run(&format!(
            "discover --quick --host {}",
            real("codex@0.142.0")
        ))
        .exits(0);
}

//! Each claim of a skill's: its names, its text, its files, its front matter, and what is left of
//! it later in a conversation.

use std::fs;

use serde_json::Value;

use crate::support::*;

/// Writes a skill into `root`, with more front matter from line 4, and more lines after its body.
fn skill_in(project: &Project, root: &str, name: &str, front_matter: &str, more: &str) {
    let text = skill_text(name, &format!("Helps with {name} matters."));
    let text = text.replacen("\n---\n", &format!("\n{front_matter}---\n"), 1);
    project.write(&format!("{root}/{name}/SKILL.md"), text + more);
}

fn skill_with(project: &Project, name: &str, front_matter: &str, more: &str) {
    skill_in(project, "skills", name, front_matter, more);
}

fn discover(project: &Project, host: &str) -> Ran {
    project.run(&format!("discover --host {} --json", real(host)))
}

/// "skill check code:line severity" for each finding of a launch.
fn findings(result: &Value) -> Vec<String> {
    let all = result["findings"].as_array().unwrap().iter();
    let shown = all.filter(|one| one["way"] != "check").map(|one| {
        let [skill, check_kind, code, severity] =
            ["skill", "way", "code", "severity"].map(|field| one[field].as_str().unwrap());
        let line = one["line"].as_u64().map(|line| format!(":{line}"));
        let line = line.unwrap_or_default();
        format!("{skill} {check_kind} {code}{line} {severity}")
    });
    let mut shown: Vec<_> = shown.collect();
    shown.sort();
    shown
}

fn own_findings(result: &Value) -> Vec<String> {
    let mut found = findings(result);
    found.retain(|finding| !finding.ends_with(" host"));
    found
}

#[test]
#[ignore = "real host"]
fn skills_that_use_what_claude_code_documents_have_no_finding_of_their_own() {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    let manual = "disable-model-invocation: true\n";
    let filled = "Take all of $ARGUMENTS as the request, and $ARGUMENTS[1] as its day.\n\
                  Fix the issue $0 on the day $1, which is worth \\$1.00 to us.\n\
                  <!-- A note for whoever edits this skill. -->\n\
                  Follow @notes.md, from ${CLAUDE_SKILL_DIR}, in every step.\n\
                  The folder is called !`pwd` for this conversation.\n\
                  ```!\necho the first of two commands\necho the second of two commands\n```\n";
    skill_with(&project, "filled", "", filled);
    project.write("skills/filled/notes.md", "The notes, which are short.\n");
    let named = "Move the ticket $ticket to the day that is given.\n";
    skill_with(&project, "named", "arguments: [ticket]\n", named);
    skill_with(&project, "for-model", "user-invocable: false\n", "");
    let asks = format!("{manual}effort: low\nallowed-tools: Read Grep\n");
    skill_with(&project, "manual", &asks, "");
    skill_with(&project, "forked", "context: fork\nagent: Explore\n", "");
    skill_with(&project, "spaced", "", "");
    let spaced = project.read("skills/spaced/SKILL.md");
    let spaced = spaced.replace("name: spaced", "name: Two Words");
    project.write("skills/spaced/SKILL.md", spaced);

    let result = discover(&project, CLAUDE).exits(0).json();
    assert_eq!(own_findings(&result), [""; 0]);
    assert_eq!(
        result["sampled"]
            .as_object()
            .map_or(0, |check_kinds| check_kinds.len()),
        0
    );
    // A skill's text outlasts compaction and a resume, and not one after the other.
    let after_both = "named compaction body_lost_after_both host".to_owned();
    assert!(findings(&result).contains(&after_both), "{result}");
}

#[test]
#[ignore = "real host"]
fn what_a_skill_asks_for_and_does_not_get_is_named_with_its_line() {
    let project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    skill_with(&project, "key", "disable-model-invokation: true\n", "");
    skill_with(&project, "value", "context: frok\n", "");
    skill_with(&project, "agent", "context: fork\nagent: nobody\n", "");
    skill_with(&project, "grants-a", "allowed-tools: Read\n", "");
    let second = "license: MIT\nallowed-tools: [Read]\n";
    skill_with(&project, "grants-b", second, "");
    let price = "A stamp for the letter costs $1 in all.\n";
    skill_with(&project, "counts", "", price);
    // The host has a command of this name.
    skill_with(&project, "context", "", "");
    let files = "Run `scripts/go.sh --all`.\nRead `references/gone.md`.\nRead `local.md`.\n\
                 Read [this](lost.md), and then the project's `src/main.ts`.\n";
    skill_with(&project, "files", "", files);
    project.script("skills/files/scripts/go.sh", "#!/bin/sh\r\ntrue\r\n");
    project.write("skills/files/local.md", "Only on this disk.\n");
    project.write(".gitignore", "local.md\n");
    project.commit();

    let result = discover(&project, CLAUDE).exits(1).json();
    assert_eq!(
        own_findings(&result),
        [
            "agent front_matter field_ignored:5 error",
            "context name short_name_fails warning",
            "counts name text_overwritten:18 error",
            "files files file_ignored:20 warning",
            "files files file_missing:19 warning",
            "files files script_has_crlf:18 error",
            "grants-a permissions needs_approval:4 warning",
            "grants-b permissions needs_approval:5 warning",
            "key front_matter key_mistyped:4 error",
            "value front_matter value_mistyped:4 error",
        ]
    );
    assert!(result.to_string().contains("because of `allowed-tools`"));
}

#[test]
fn a_named_file_that_is_deleted_is_a_regression_and_a_new_example_is_none() {
    let project = Project::with_fake_host();
    let body = "See [the table](table.md).\nSee `notes.md`.\nRun `python3 scripts/sum.py`.\n";
    skill_with(&project, "alpha", "", body);
    let files = ["table.md", "notes.md", "scripts/sum.py"];
    for file in files {
        project.write(&format!("skills/alpha/{file}"), "Some text.\n");
    }
    project.commit();
    let diff = || project.run("diff --base HEAD --host FAKE --json");

    let examples = format!("{body}Edit `src/app.ts`, or a script such as `scripts/turn.py`.\n");
    skill_with(&project, "alpha", "", &examples);
    diff().exits(0);
    for file in files {
        fs::remove_file(project.path(&format!("skills/alpha/{file}"))).unwrap();
    }
    let result = diff().exits(1).json();
    assert_eq!(regressions(&result), ["files alpha"; 3]);
    assert!(!result.to_string().contains("broken_link"), "{result}");
}

#[test]
#[ignore = "slow"]
fn a_call_that_a_release_of_codex_cuts_is_a_loss_with_its_warning() {
    let project = Project::new();
    let schema = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";
    let manifest = format!(r#"{{"$schema": "{schema}", "name": "kit"}}"#);
    project.write("plugin.json", manifest);
    project.write(".codex-plugin/plugin.json", r#"{"name": "kit"}"#);
    skill_with(&project, "alpha", "", "");
    project.long_skill("long", "");
    let [from, to] = ["0.146.0", "0.147.0"];
    for version in [from, to] {
        real(&format!("codex@{version}"));
    }
    let line = format!("upgrade --host codex --from {from} --to {to} --json");
    let result = project.run(&line).exits(1).json();
    assert_eq!(regressions(&result), ["name long"]);
    let change = &result["changes"][0];
    assert_eq!(change["code"], "body_cut");
    let cause = change["cause"]["text"].as_str().unwrap();
    assert!(cause.contains("truncated"), "{cause}");
    assert_eq!(change["cause"]["proven"], true, "{cause}");
}

#[test]
#[ignore = "slow"]
fn opencode_overwrites_a_price_and_a_field_of_awk_in_a_call() {
    let project = Project::new();
    let more = "Sum it with `awk '{print $2}'` at the end.\nA stamp for the letter costs $4.\n";
    skill_with(&project, "alpha", "", more);
    let result = discover(&project, OTHERS[1]).exits(1).json();
    assert_eq!(findings(&result), ["alpha name text_overwritten:18 error"]);
    assert!(result.to_string().contains("overwrites $2, $4"), "{result}");
}

#[test]
#[ignore = "slow"]
fn copilot_refuses_a_command_that_a_skill_allows() {
    let project = Project::new();
    let allows = "allowed-tools: [shell]\n";
    skill_in(&project, ".github/skills", "alpha", allows, "");
    let result = discover(&project, OTHERS[2]).exits(0).json();
    let expected = ["alpha front_matter grant_ignored:4 warning"];
    assert_eq!(own_findings(&result), expected);
}

#[test]
#[ignore = "real host"]
fn skills_that_copilot_lists_by_name_alone_are_listed() {
    let project = Project::new();
    for number in 0..53 {
        let description = format!("Helps with the ledger number {number}. ").repeat(12);
        project.skill(&format!("ledger-{number}"), description.trim());
    }
    let line = format!("discover --quick --host {} --json", real(OTHERS[2]));
    let found = findings(&project.run(&line).exits(0).json());
    let is_dropped = |finding: &String| finding.contains("listing description_dropped");
    assert!(
        found.len() > 10 && found.iter().all(is_dropped),
        "{found:?}"
    );
}

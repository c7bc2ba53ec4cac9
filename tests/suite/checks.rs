//! Each check of `discover` on the real hosts, and the releases that broke one.

use std::fs;

use serde_json::{Value, json};

use crate::support::model::{Act::*, *};
use crate::support::*;

/// Writes the skill `name` with more front matter, and more lines after its body.
fn skill_with(project: &Project, name: &str, front_matter: &str, more: &str) {
    let text = skill_text(name, &format!("Helps with {name} matters."));
    let text = text.replacen("\n---\n", &format!("\n{front_matter}---\n"), 1);
    project.write(&format!("skills/{name}/SKILL.md"), text + more);
}

fn as_plugin(project: &Project) {
    project.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
}

fn upgrade(project: &Project, host: &str, [from, to]: [&str; 2], more: &str) -> Ran {
    for version in [from, to] {
        real(&format!("{host}@{version}"));
    }
    project.run(&format!(
        "upgrade --host {host} --from {from} --to {to} --json {more}"
    ))
}

/// "check skill" for each finding.
fn findings(list: &Value) -> Vec<String> {
    let findings = list.as_array().unwrap().iter();
    findings
        .map(|finding| format!("{} {}", finding["way"], finding["skill"]).replace('"', ""))
        .collect()
}

fn host_change<'a>(result: &'a Value, kind: &str, subject: &str) -> &'a Value {
    let mut changes = result["host_changes"].as_array().unwrap().iter();
    let found = changes.find(|change| change["kind"] == kind && change["subject"] == subject);
    found.unwrap_or_else(|| panic!("no {kind} {subject} in {result}"))
}

#[test]
#[ignore = "slow"]
fn a_hooks_output_that_a_release_cuts_short_is_a_loss_of_context() {
    let project = Project::new();
    skill_with(&project, "alpha", "", "");
    as_plugin(&project);
    let command = "seq -f 'House rule number %g holds for every file that you write today.' 300";
    let hooks =
        json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}});
    project.write("hooks/hooks.json", hooks.to_string());
    let result = upgrade(&project, "claude-code", ["2.1.87", "2.1.89"], "")
        .exits(1)
        .json();
    assert_eq!(regressions(&result), ["context hook SessionStart"]);
    let to = result["changes"][0]["to"].as_str().unwrap();
    assert!(
        to.ends_with("of the 300 lines that it prints arrive"),
        "{to}"
    );
}

#[test]
#[ignore = "slow"]
fn a_load_that_comes_to_need_approval_is_a_loss_though_it_works_with_our_grants() {
    let project = Project::new();
    skill_with(&project, "alpha", "", "");
    let result = upgrade(&project, "claude-code", ["2.1.140", "2.1.141"], "")
        .exits(1)
        .json();
    assert_eq!(regressions(&result), ["permissions alpha"]);
}

#[test]
#[ignore = "slow"]
fn front_matter_that_a_release_ignores_is_a_loss() {
    let project = Project::new();
    skill_with(&project, "alpha", "model: haiku\n", "");
    let result = upgrade(&project, "claude-code", ["2.1.141", "2.1.215"], "")
        .exits(1)
        .json();
    assert_eq!(regressions(&result), ["front_matter alpha"]);
    let mut changes = result["changes"].as_array().unwrap().iter();
    assert!(changes.any(|change| change["code"] == "field_ignored_on_load"));
    // Neither version lists it after a summary, and `regressed` does not hide that.
    assert!(findings(&result["already_broken"]).contains(&"compaction alpha".to_owned()));
}

#[test]
#[ignore = "slow"]
fn a_listing_that_does_not_outlast_compaction_is_a_loss() {
    let project = Project::new();
    skill_with(&project, "alpha", "", "");
    let result = upgrade(&project, "claude-code", ["2.1.358", "2.1.215"], "")
        .exits(1)
        .json();
    assert_eq!(regressions(&result), ["compaction alpha"]);
}

#[test]
#[ignore = "slow"]
fn a_manual_skill_that_nothing_reaches_any_more_is_a_loss() {
    let project = Project::new();
    skill_with(&project, "alpha", "disable-model-invocation: true\n", "");
    skill_with(&project, "beta", "", "");
    let result = upgrade(&project, "copilot", ["1.0.39", "1.0.80"], "")
        .exits(1)
        .json();
    assert_eq!(regressions(&result), ["name alpha"]);
}

#[test]
#[ignore = "slow"]
fn the_hosts_own_changes_are_shown_and_not_stored_and_a_price_that_now_arrives_is_no_loss() {
    let project = Project::new();
    skill_with(
        &project,
        "alpha",
        "allowed-tools: Grep\n",
        "A run of this costs about $58 in all.\n",
    );
    let versions = ["2.1.100", "2.1.358"];
    let result = upgrade(&project, "claude-code", versions, "--strict")
        .exits(3)
        .json();
    assert_eq!(regressions(&result), [""; 0]);
    let model = host_change(&result, "model", "model");
    assert_eq!(
        [&model["from"], &model["to"]],
        ["claude-sonnet-4-6", "claude-opus-5-6"]
    );
    assert_eq!(host_change(&result, "effort", "effort")["to"], "medium");
    assert_eq!(
        host_change(&result, "tool", "Grep")["bears_on"],
        json!(["alpha"])
    );
    assert_eq!(
        host_change(&result, "built_in_skill", "code-review")["to"],
        "listed"
    );
    assert!(
        !result["not_covered"].to_string().contains("not_observed"),
        "{result}"
    );

    let words = host_change(&result, "skill_instructions", "its words about skills")["to"]
        .as_str()
        .unwrap();
    let piece = words.lines().max_by_key(|line| line.len()).unwrap();
    let piece = &piece.as_bytes()[..40];
    let stored = glob::glob(&format!("{}/**/*", project.root.path().display()))
        .unwrap()
        .flatten();
    let stored: Vec<_> = stored.filter_map(|file| fs::read(file).ok()).collect();
    assert!(stored.iter().any(|bytes| bytes.starts_with(b"SQLite")));
    assert!(
        !stored
            .iter()
            .any(|bytes| bytes.windows(piece.len()).any(|window| window == piece))
    );

    let back = upgrade(&project, "claude-code", [versions[1], versions[0]], "")
        .exits(1)
        .json();
    assert!(
        regressions(&back).contains(&"tool alpha".to_owned()),
        "{back}"
    );
}

#[test]
#[ignore = "slow"]
fn bisect_names_the_release_that_changed_the_hosts_words_about_skills() {
    let project = Project::new().with_npm();
    skill_with(&project, "alpha", "", "");
    let line =
        "bisect --host claude-code --on skill_instructions --good 2.1.215 --bad 2.1.217 --json";
    assert_eq!(project.run(line).exits(0).json()["first_bad"], "2.1.216");
    project
        .run(&line.replace("skill_instructions", "mood"))
        .exits(2)
        .says("skill_instructions");
}

#[test]
#[ignore = "real host"]
fn discover_finds_what_is_listed_and_loads_and_still_does_not_work() {
    let project = Project::new();
    skill_with(&project, "plain", "", "");
    skill_with(
        &project,
        "inline",
        "",
        "The year is !`date +%Y | cat && touch seen`.\n",
    );
    let hooks = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - type: command\n          \
                 command: ${CLAUDE_SKILL_DIR}/guard.sh\n";
    skill_with(&project, "guarded", hooks, "");
    project.script("skills/guarded/guard.sh", "#!/bin/sh\n");
    skill_with(
        &project,
        "scripted",
        "",
        "Run `scripts/tally.sh` at the end.\n",
    );
    project.write(
        "skills/scripted/scripts/tally.sh",
        "#!/bin/sh\ntouch \"$HOME/ran\"\n",
    );
    let result = project
        .run(&format!("discover --host {} --json", real(CLAUDE)))
        .exits(1)
        .json();
    assert_eq!(
        findings(&result["findings"]),
        [
            "files scripted",
            "front_matter guarded",
            "permissions guarded",
            "permissions inline",
            // The host's own: it loses every loaded text once a resumed conversation is compacted.
            "compaction guarded",
            "compaction inline",
            "compaction plain",
            "compaction scripted"
        ]
    );
}

#[test]
#[ignore = "slow"]
fn each_host_finishes_the_checks_that_it_has_and_names_the_others() {
    let project = Project::new();
    skill_with(&project, "alpha", "", "See `notes.md` too.\n");
    project.write(
        "skills/alpha/notes.md",
        "The notes of alpha, which are short.\n",
    );
    let expected: [(&str, &[&str], &[&str]); 5] = [
        (CLAUDE, &[], &["compaction alpha"]),
        (
            CODEX,
            &["permissions"],
            &["listing alpha", "compaction alpha"],
        ),
        (OTHERS[0], &["compaction", "permissions"], &["name alpha"]),
        (OTHERS[1], &["compaction"], &[]),
        (OTHERS[2], &[], &["name alpha"]),
    ];
    for (host, lacks, broken) in expected {
        let result = project
            .run(&format!("discover --host {} --json", real(host)))
            .exits(0)
            .json();
        let gaps = result["not_covered"].as_array().unwrap().iter();
        let check_kinds: Vec<_> = gaps.filter(|gap| gap["kind"] == "way").collect();
        assert!(
            check_kinds.iter().all(|gap| gap["why"] == "host_lacks"),
            "{host}: {check_kinds:?}"
        );
        assert_eq!(
            check_kinds
                .iter()
                .map(|gap| &gap["name"])
                .collect::<Vec<_>>(),
            lacks.to_vec(),
            "{host}"
        );
        assert_eq!(findings(&result["findings"]), broken, "{host}");
        let mut all = result["findings"].as_array().unwrap().iter();
        assert!(all.all(|finding| finding["severity"] == "host"), "{host}");
    }
}

#[test]
#[ignore = "real host"]
fn a_skill_that_is_loaded_after_a_follow_up_counts() {
    let project = Project::with_skills().with_keys();
    project.case(
        "task",
        "then = [\"Now bill the customer, please.\"]\nexpect = \"alpha\"",
    );
    let model = Model::start(|seen| {
        if seen.body.contains("Now bill the customer") && !seen.body.contains("first step of alpha")
        {
            Load("alpha")
        } else {
            done()
        }
    });
    for host in [CLAUDE, CODEX] {
        let line = format!(
            "run --canary task --host {} --endpoint {} --json",
            real(host),
            model.url
        );
        let receipt = project.run(&line).exits(0).receipt("task");
        assert_eq!(receipt["activation"]["loaded"], json!(["alpha"]), "{host}");
    }
    let line = format!(
        "probe Hello --then 'Now bill the customer' --host {CLAUDE} --endpoint {}",
        model.url
    );
    project.run(&line).exits(0).says("alpha");
}

#[test]
fn a_version_that_is_too_old_is_refused_and_a_dry_run_launches_nothing() {
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"");
    let line = "upgrade --host claude-code --to 2.1.358";
    project
        .run(&format!("{line} --from 1.0.100"))
        .exits(2)
        .says("2.0.20");
    Project::with_skills()
        .env("PATH", "/nowhere")
        .run(&format!("{line} --from installed --dry-run"))
        .exits(2)
        .says("`claude` is not on PATH");
    project
        .run(&format!(
            "{line} --from 2.1.215 --live --canary task --dry-run --endpoint http://127.0.0.1:9"
        ))
        .exits(0)
        .says("task");
    assert!(
        !project
            .run("history --json")
            .json()
            .to_string()
            .contains("task")
    );
}

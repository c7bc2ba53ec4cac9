//! Direct mode, where the log is the only witness. Cursor is a fake that follows its documentation.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

fn cursor(act: &str, labels: &str) -> Ran {
    let project = Project::with_skills();
    project.script("../tools/agent", include_str!("../fakes/cursor.sh"));
    project.case("task", labels);
    // Nothing else that is called `agent` can be found.
    let path = format!("{}:/usr/bin:/bin", project.path("../tools").display());
    let project = project
        .env("PATH", path)
        .env("CURSOR_API_KEY", KEY)
        .env("FAKE_ACT", act);
    project.run(
        "run --host cursor@installed --direct --canary task --repeat 1 --pass-env FAKE_ACT --json",
    )
}

#[test]
fn cursor_is_judged_by_a_roll_call_and_its_log() {
    let (expect, reject) = ("expect = \"alpha\"", "reject = [\"alpha\"]");
    let receipt = cursor("load", expect).exits(0).receipt("task");
    assert_eq!(
        (
            &receipt["activation"]["witnesses"],
            &receipt["scope"]["direct"]
        ),
        (&json!(["log"]), &json!(true))
    );
    cursor("talk", expect).exits(1).ends(&["no_skill"]);
    cursor("wrong-path", expect).exits(1).ends(&["load_failed"]);
    cursor("textless", reject)
        .exits(3)
        .ends(&["load_undetectable"]);
    cursor("renamed-events", reject)
        .exits(3)
        .ends(&["log_drift"]);
    cursor("forgetful", reject)
        .exits(3)
        .ends(&["discovery_unobserved"])
        .says("did not name beta, gamma");
    cursor("peeking", reject)
        .exits(3)
        .ends(&["discovery_unobserved"]);
    cursor("refused-folder", reject)
        .exits(3)
        .ends(&["log_unreadable"]);
}

#[test]
fn cursor_is_never_run_without_being_asked_for_direct_mode() {
    let project = Project::with_skills().env("PATH", "/nowhere");
    project
        .run("discover --host cursor")
        .exits(2)
        .says("only live, with --direct");
    project
        .run("run --host cursor")
        .exits(2)
        .says("pass --direct");
    project
        .run("hosts list")
        .exits(0)
        .says("has not met the real host");
}

#[test]
#[ignore = "real host"]
fn a_body_that_a_failing_command_printed_is_loaded() {
    let project = Project::with_skills().with_keys();
    project.case("task", "reject = [\"beta\"]");
    let model = Model::start(|seen| match seen.turn() {
        _ if !seen.is_for("task") => Say("alpha, beta and gamma".into()),
        0 => shell("cat .claude/skills/b*/*; ls missing"),
        _ => done(),
    });
    let line = format!(
        "run --host {} --direct --canary task --repeat 1 --json --endpoint {}",
        real(CLAUDE),
        model.url
    );
    project.run(&line).exits(1).ends(&["rejected_skill"]);
}

#[test]
#[ignore = "real host"]
fn a_real_host_runs_direct() {
    let project = Project::with_skills().with_keys();
    project.canary("task");
    let model = Model::start(|seen| match seen.turn() {
        _ if !seen.is_for("task") => Say("alpha, beta and gamma".into()),
        0 => Load("alpha"),
        1 => shell("echo 42 > answer.txt; env > env.txt; env"),
        _ => done(),
    });
    let line = format!(
        "run --host {} --direct --canary task --repeat 1 --keep kept --json --endpoint {}",
        real(CLAUDE),
        model.url
    );
    assert_eq!(
        project
            .run(&line)
            .exits(0)
            .ends(&["healthy_for_case"])
            .receipt("task")["usage"]["input_tokens"],
        300
    );
    let kept: String = glob::glob(&project.path("kept/**/*").to_string_lossy())
        .unwrap()
        .flatten()
        .flat_map(std::fs::read_to_string)
        .collect();
    assert!(kept.contains("ANTHROPIC_API_KEY=[key]") && !kept.contains(KEY));
    project
        .env("CLAUDE_CODE_USE_VERTEX", "1")
        .run(&line)
        .exits(2)
        .says("may ignore an endpoint");
}

//! One live trial on each real host. All else on real hosts is in the second tier.

use crate::support::model::{Act::*, *};
use crate::support::*;

/// The host lists a skill, loads it and runs a command, all through the gateway.
fn runs_live(host: &str) {
    let project = Project::with_skills().with_keys();
    project.canary("task");
    let model = Model::doing(vec![Load("alpha"), shell("echo 42 > answer.txt")]);
    let line = format!(
        "run --canary task --host {} --model some-model --endpoint {} --repeat 1 --json",
        installed(host),
        model.url
    );
    let ran = project.run(&line).exits(0).ends(&["healthy_for_case"]);
    let requests = model.requests();
    assert_eq!(
        ran.receipt("task")["usage"]["input_tokens"],
        100 * requests.len()
    );
    let has_key = |seen: &Seen| seen.headers.values().any(|value| value.ends_with(KEY));
    assert!(requests.iter().all(has_key));
}

#[test]
fn claude_code() {
    runs_live(CLAUDE);
}

#[test]
fn codex() {
    runs_live(CODEX);
}

#[test]
fn copilot() {
    runs_live(OTHERS[2]);
}

#[test]
fn gemini_cli() {
    runs_live(OTHERS[0]);
}

#[test]
fn opencode() {
    runs_live(OTHERS[1]);
}

#[test]
fn pi() {
    runs_live(PI);
}

#[test]
fn qwen_code() {
    runs_live(QWEN);
}

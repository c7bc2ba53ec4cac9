//! Trials in which more goes on than one plain conversation.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

const SUBTASK: &str = "Look into the small matter.";

#[test]
#[ignore = "real host"]
fn a_provider_fault_in_a_subagent_or_a_forked_skill_is_no_verdict() {
    let project = Project::with_skills().with_keys();
    let forked = project
        .read("skills/gamma/SKILL.md")
        .replacen("---\n", "---\ncontext: fork\n", 1);
    project.write("skills/gamma/SKILL.md", forked);
    project.case("expects", "expect = \"alpha\"");
    project.case("rejects", "reject = [\"alpha\"]");
    project.case("forks", "expect = \"gamma\"\nartifacts = [\"answer.txt\"]");
    for (status, reason) in [(429, "rate_limited"), (529, "provider_error")] {
        let model = Model::start(move |seen| match seen.turn() {
            _ if !seen.body.contains("the task called") => Status(status),
            0 if seen.is_for("forks") => Load("gamma"),
            0 => Delegate(SUBTASK),
            _ => done(),
        });
        let line = format!(
            "run --canary 'canaries/*' --host {} --endpoint {} --repeat 1 --retries 0 --json",
            real(CLAUDE),
            model.url
        );
        project.run(&line).exits(3).ends(&[reason; 3]);
        project
            .run("explain")
            .says(&format!("subagent 1: failed with {reason}"));
    }
}

#[test]
#[ignore = "slow"]
fn on_the_other_hosts_a_subagents_load_counts_and_its_fault_is_no_verdict() {
    let delegations = [
        ("invoke_agent", json!({"agent_name": "generalist"})),
        (
            "task",
            json!({"description": "A step", "subagent_type": "general"}),
        ),
        (
            "task",
            json!({"description": "A step", "agent_type": "general-purpose", "name": "step", "mode": "sync"}),
        ),
    ];
    for (host, (tool, input)) in OTHERS.into_iter().zip(delegations) {
        let project = Project::with_skills().with_keys();
        project.case("loads", "expect = \"alpha\"");
        project.case("refused", "expect = \"alpha\"");
        let model = Model::start(move |seen| {
            let mut input = input.clone();
            input["prompt"] = json!(if seen.is_for("loads") {
                SUBTASK
            } else {
                "Count the pages."
            });
            match (seen.body.contains("the task called"), seen.turn()) {
                (true, 0) => Call(tool, input),
                (false, _) if !seen.body.contains(SUBTASK) => Status(400),
                (false, 0) => Load("alpha"),
                _ => done(),
            }
        });
        let line = format!(
            "run --canary 'canaries/*' --host {} --model gemini-2.5-pro --endpoint {} --repeat 1 --json",
            real(host),
            model.url
        );
        project.run(&line).ends(&["no_verifier", "provider_error"]);
    }
}

#[test]
#[ignore = "real host"]
fn a_subagent_that_recovers_is_judged_as_usual() {
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"");
    let has_refused = AtomicBool::new(false);
    let model = Model::start(move |seen| match (seen.is_for("task"), seen.turn()) {
        (true, 0) => Delegate(SUBTASK),
        (false, _) if !has_refused.swap(true, Ordering::SeqCst) => Status(500),
        (false, 0) => Load("alpha"),
        _ => done(),
    });
    let line = format!(
        "run --canary task --host {} --endpoint {} --repeat 1 --json",
        real(CLAUDE),
        model.url
    );
    project.run(&line).exits(0).ends(&["no_verifier"]);
}

#[test]
#[ignore = "slow"]
fn a_locked_store_does_not_cost_another_trial_its_verdict() {
    let project = Project::with_fake_host().with_keys();
    project.case("first", "expect = \"alpha\"");
    project.canary("second");
    // The check of the verifier is quick, and the trial's own verifier ends while the lock is held.
    project.script(
        "canaries/second/verify.sh",
        "#!/bin/sh\n[ -e slow ] && sleep 2\ngrep -qx 42 answer.txt || exit 1\n",
    );
    project.run("discover --host FAKE").exits(0);
    let is_locked = Arc::new(AtomicBool::new(false));
    let flag = is_locked.clone();
    let model = Model::start(move |seen| {
        wait_until("the store is locked", || flag.load(Ordering::SeqCst));
        let acts = [Load("alpha"), shell("echo 42 > answer.txt; touch slow")];
        acts.get(seen.turn()).cloned().unwrap_or_else(done)
    });
    let line = format!(
        "run --canary 'canaries/*' --host FAKE --endpoint {} --repeat 1 --jobs 2 --timeout 4s --json",
        model.url
    );
    let running = project
        .command(&line)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("both trials have begun", || model.requests().len() == 2);
    let database = rusqlite::Connection::open(project.path(".skill-canary/receipts.db")).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    is_locked.store(true, Ordering::SeqCst);
    std::thread::sleep(Duration::from_secs(6));
    drop(database);
    Ran::from(running.wait_with_output().unwrap())
        .exits(0)
        .ends(&["no_verifier", "healthy_for_case"]);
}

/// The fake host, with a line of shell before its first request.
fn with_host_that_first(project: &Project, line: &str) {
    let host = include_str!("../fakes/host.sh")
        .replace("listing='Skills:'", &format!("{line}\nlisting='Skills:'"));
    project.script("../fake-host", &host);
}

#[test]
fn an_upload_that_the_host_cancels_is_not_held_against_it() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Load("alpha")]),
    );
    project.case("task", "expect = \"alpha\"");
    with_host_that_first(
        &project,
        r#"printf 'POST /v1/chat/completions HTTP/1.1\r\nhost: h\r\nauthorization: Bearer %s\r\ncontent-length: 9999\r\n\r\n{"mo' "$FAKE_KEY" >"/dev/tcp/127.0.0.1/${FAKE_URL##*:}"; sleep 0.2"#,
    );
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1 --json",
        model.url
    );
    project.run(&line).exits(0).ends(&["no_verifier"]);
}

#[test]
fn a_receipt_names_every_model_that_answered_a_turn() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Load("alpha")]),
    );
    project.case("task", "expect = \"alpha\"");
    let host = include_str!("../fakes/host.sh").replace("${default_model:-fake}", "turn-$turn");
    project.script("../fake-host", &host);
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1 --json",
        model.url
    );
    let scope = &project.run(&line).exits(0).receipt("task")["scope"];
    assert_eq!(scope["models"], json!(["turn-0", "turn-1"]));
}

#[test]
fn one_timeout_in_the_check_before_a_live_run_is_tried_again() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Load("alpha")]),
    );
    project.case("task", "expect = \"alpha\"");
    let mark = project.path("../has-hung");
    with_host_that_first(
        &project,
        &format!("mkdir '{}' 2>/dev/null && sleep 60", mark.display()),
    );
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 2 --timeout 3s --unconfined --json",
        model.url
    );
    project.run(&line).exits(0).ends(&["no_verifier"; 2]);
    assert!(mark.exists());
}

#[test]
fn keeping_a_trial_never_changes_its_verdict() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    // A workspace that cannot be copied: a pipe, and folders deeper than a path can be long.
    let model = Model::doing(vec![
        Load("alpha"),
        shell("mkfifo pipe; for i in {1..60}; do mkdir $(printf %099d 0); cd 0*; done; touch end"),
    ]);
    for keep in ["", "--keep kept", "--keep-failed"] {
        let line = format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1 --json {keep}",
            model.url
        );
        project.run(&line).exits(0).ends(&["no_verifier"]);
    }
}

#[test]
#[ignore = "slow"]
fn a_command_in_the_background_is_waited_for() {
    let project = Project::with_skills().with_keys();
    project.canary("writes");
    project.case("rejects", "reject = [\"beta\"]");
    let model = Model::start(|seen| {
        let command =
            json!({"command": "sleep 8; echo 42 > answer.txt", "run_in_background": true});
        match seen.turn() {
            0 => Load("alpha"),
            1 => Call("Bash", command),
            2 if seen.body.contains("Finished.") && seen.is_for("rejects") => Load("beta"),
            _ => done(),
        }
    });
    let line = format!(
        "run --canary 'canaries/*' --host {} --endpoint {} --repeat 1 --json",
        real(CLAUDE),
        model.url
    );
    project
        .run(&line)
        .ends(&["rejected_skill", "healthy_for_case"]);
    project
        .run(&format!("{line} --timeout 5s"))
        .ends(&["timeout"; 2])
        .says("waiting for a task in the background");
}

#[test]
#[ignore = "real host"]
fn a_conversation_is_followed_through_a_summary_that_took_two_tries() {
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"");
    let full_context = raw(|seen, out| {
        let events = seen
            .events(&shell("true"))
            .concat()
            .replace("\"input_tokens\":40", "\"input_tokens\":990000");
        let _ = write!(out, "{STREAM_HEAD}{events}");
    });
    let acts = [
        shell("true"),
        full_context,
        Say("No summary.".into()),
        shell("true"),
        Load("alpha"),
    ];
    let acts = std::sync::Mutex::new(acts.into_iter());
    let model = Model::start(move |_| acts.lock().unwrap().next().unwrap_or_else(done));
    let line = format!(
        "run --canary task --host {} --endpoint {} --repeat 1 --json",
        real(CLAUDE),
        model.url
    );
    project.run(&line).exits(0).ends(&["no_verifier"]);
    assert!(!model.requests().pop().unwrap().is_for("task"));
}

//! Runs that are planned, split, capped, killed and resumed.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::model::{Act::*, *};
use crate::support::*;

/// Two cases that hold and one that fails, and the start of a command that runs them.
fn suite(project: &Project) -> (Model, String) {
    for (case, skill) in [("a", "alpha"), ("b", "alpha"), ("c", "beta")] {
        project.case(case, &format!("expect = \"{skill}\""));
    }
    let model = Model::doing(vec![Load("alpha")]);
    let line = format!("run --canary 'canaries/*' --endpoint {} --json", model.url);
    (model, line)
}

fn trials(receipts: Vec<Value>) -> Vec<Value> {
    receipts
        .iter()
        .map(|receipt| json!(["case", "trial", "scope", "state"].map(|field| &receipt[field])))
        .collect()
}

#[test]
fn three_shards_merged_are_one_run_and_two_are_undecided() {
    let project = Project::with_fake_npm().with_keys();
    let (_model, line) = suite(&project);
    let line = format!("{line} --host fake@latest --case a --case b --repeat 4");
    let whole = project
        .run(&format!("{line} --store whole"))
        .exits(0)
        .receipts();
    project.write(
        "plan.json",
        project.run(&format!("{line} --dry-run")).exits(0).stdout,
    );

    project.write("../registry/2.0.0", "");
    for shard in 1..=3 {
        project
            .run(&format!(
                "{line} --plan plan.json --shard {shard}/3 --store s{shard}"
            ))
            .exits(0);
        project.write(
            &format!("{shard}.jsonl"),
            project.run(&format!("export --store s{shard}")).stdout,
        );
    }
    project.run("import 1.jsonl 3.jsonl").exits(0);
    project
        .run("report")
        .exits(3)
        .says("No receipt for 3 planned trials");
    project.run("import 2.jsonl").exits(0);
    assert_eq!(
        trials(project.run("report --json").exits(0).receipts()),
        trials(whole)
    );
}

#[test]
fn old_verdicts_are_shown_as_a_runs_own_only_on_a_resume() {
    let project = Project::with_fake_host().with_keys();
    let (model, line) = suite(&project);
    let line = format!("{line} --host FAKE --case a");
    project
        .run(&format!(
            "{line} --run-id night --repeat 5 --jobs 1 --max-tokens {}",
            2 * TOKENS_PER_TURN
        ))
        .exits(3);
    project
        .run(&format!("{line} --run-id night --repeat 5"))
        .exits(2)
        .says("--resume night");
    project
        .run(&format!("probe hello --host FAKE --endpoint {}", model.url))
        .exits(0);
    assert_eq!(
        project
            .run(&format!("{line} --resume latest"))
            .exits(0)
            .ends(&["no_verifier"; 5])
            .json()["run"],
        "night"
    );

    project.write(
        "plan.json",
        project
            .run(&format!("{line} --dry-run --repeat 2"))
            .exits(0)
            .stdout,
    );
    project
        .run(&format!("{line} --plan plan.json --repeat 4"))
        .exits(2)
        .says("the plan has 2 repeats");
    project
        .run(&format!("{line} --plan plan.json"))
        .exits(0)
        .ends(&["no_verifier"; 2]);
}

#[test]
fn shards_that_resolved_latest_apart_do_not_merge() {
    let project = Project::with_fake_npm().with_keys();
    let (_model, line) = suite(&project);
    for shard in 1..=2 {
        project.write(&format!("../registry/{shard}.0.0"), "");
        project.run(&format!(
            "{line} --host fake --run-id night --shard {shard}/2 --store s{shard}"
        ));
        project.write(
            &format!("{shard}.jsonl"),
            project.run(&format!("export --store s{shard}")).stdout,
        );
    }
    project
        .run("import 1.jsonl 2.jsonl")
        .exits(2)
        .says("fake@latest is 1.0.0, not 2.0.0");
}

#[test]
#[ignore = "slow"]
fn fifty_kills_lose_no_finished_trial_and_a_resume_repeats_none() {
    let project = Project::with_fake_host().with_keys();
    let (model, line) = suite(&project);
    let line = format!("{line} --host FAKE --repeat 150 --jobs 2");
    // A run that is capped before its first request is there to be resumed.
    project
        .run(&format!("{line} --run-id night --max-tokens 0"))
        .exits(3);
    let line = format!("{line} --resume night");
    let (mut random, mut stored) = (fastrand::Rng::with_seed(5), BTreeSet::new());
    for _ in 0..50 {
        let mut harness = project
            .command(&line)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut progress = BufReader::new(harness.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let mut said: Vec<_> = progress.by_ref().take(random.usize(..6)).collect();
        std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        harness.kill().and_then(|()| harness.wait()).unwrap();
        said.extend(progress);

        let all = project.run("export").exits(0).stdout;
        let now: BTreeSet<_> = all
            .lines()
            .filter(|line| !line.contains("budget_spent"))
            .map(str::to_owned)
            .collect();
        let finished = said.iter().filter(|line| line.starts_with('[')).count();
        assert!(now.is_superset(&stored) && now.len() >= stored.len() + finished);
        stored = now;
    }
    assert!((1..450).contains(&stored.len()));
    wait_until("all had ended", || project.survivors().is_empty());
    let resumed = Model::doing(vec![Load("alpha")]);
    let line = line.replace(&model.url, &resumed.url);
    assert_eq!(project.run(&line).exits(1).receipts().len(), 450);
    assert_eq!(resumed.requests().len(), 2 * (450 - stored.len()));
}

#[test]
fn a_capped_run_resumes_unless_its_scope_has_changed() {
    let project = Project::with_fake_host().with_keys();
    let (model, line) = suite(&project);
    let line = format!("{line} --host FAKE --repeat 2 --jobs 1");
    let capped = project
        .run(&format!("{line} --max-tokens {}", 6 * TOKENS_PER_TURN))
        .exits(1);
    capped.ends(&[
        "no_verifier",
        "budget_spent",
        "no_verifier",
        "budget_spent",
        "wrong_skill",
        "budget_spent",
    ]);

    project
        .run(&format!("{line} --resume latest --model other"))
        .exits(2)
        .says("the scope has changed");
    let reference = project.write("skills/alpha/reference.md", "New.");
    project
        .run(&format!("{line} --resume latest"))
        .exits(2)
        .says("the scope has changed");
    std::fs::remove_file(reference).unwrap();
    assert!(
        project
            .run(&format!("{line} --resume latest"))
            .exits(1)
            .receipts()
            .iter()
            .all(|one| one["held"].is_boolean())
    );
    assert_eq!(model.requests().len(), 12);
}

#[test]
fn ctrl_c_keeps_what_has_finished_and_gives_the_rest_a_receipt() {
    let project = Project::with_fake_host().with_keys();
    let (other, line) = suite(&project);
    let model = Model::by_case(vec![("a", vec![Load("alpha")]), ("b", vec![Hang])]);
    let mut command = project.command(&format!(
        "{} --host FAKE --repeat 1 --jobs 1",
        line.replace(&other.url, &model.url)
    ));
    let harness = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the second trial hung", || model.turns_of("b") == 1);
    kill_process(Pid::from_child(&harness), Signal::INT).unwrap();
    Ran::from(harness.wait_with_output().unwrap())
        .exits(130)
        .ends(&["no_verifier", "interrupted", "interrupted"]);
    project.assert_nothing_is_left();
}

#[test]
fn the_configs_matrix_is_priced_from_history() {
    let project = Project::with_fake_npm().with_keys();
    let (model, line) = suite(&project);
    project.write("../registry/2.0.0", "");
    let hosts = "[[host]]\nname = \"fake\"\nversions = [\"1.0.0\", \"latest\"]\nmodels = [\"small\", \"large\"]\n";
    project.write("skill-canary.toml", format!("repeat = 2\n{hosts}"));
    let plan = project.run(&format!("{line} --dry-run")).exits(0).json();
    assert_eq!(
        [&plan["trials"], &plan["likely_tokens"]],
        [&json!(24), &Value::Null]
    );
    assert!(model.requests().is_empty() && !project.path("../registry/installs").exists());

    assert_eq!(
        project.run(&line).json()["cells"].as_array().unwrap().len(),
        12
    );
    assert_eq!(
        project.run(&format!("{line} --dry-run")).json()["likely_tokens"],
        24 * 2 * TOKENS_PER_TURN
    );
}

#[test]
fn one_provider_gets_no_more_trials_at_once_than_it_is_allowed() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "reject = [\"alpha\"]");
    let [now, most] = [0, 0].map(|start| Arc::new(AtomicUsize::new(start)));
    let seen = most.clone();
    let model = Model::start(move |_| {
        seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        wait_until("two ran at once", || seen.load(SeqCst) >= 2);
        std::thread::sleep(Duration::from_millis(100));
        now.fetch_sub(1, SeqCst);
        done()
    });
    project
        .run(&format!(
            "run --canary task --host FAKE --endpoint {} --repeat 8 --jobs 8 --provider-jobs 2",
            model.url
        ))
        .exits(0);
    assert_eq!(most.load(SeqCst), 2);
}

#[test]
fn a_baseline_runs_without_the_skills_and_never_touches_the_exit_code() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let model =
        Model::start(
            |seen| match (seen.body.contains("invoices and billing"), seen.turn()) {
                (true, 0) => Load("alpha"),
                (true, 1) => shell("echo 42 > answer.txt"),
                (false, 0) => shell("echo 41 > answer.txt"),
                _ => done(),
            },
        );
    let line = format!(
        "run --canary task --baseline --host FAKE --endpoint {} --repeat 1 --json",
        model.url
    );
    let baseline = &project
        .run(&line)
        .exits(0)
        .ends(&["healthy_for_case", "verifier_failed"])
        .receipts()[1];
    assert_eq!(
        ["manifest", "discovery", "activation"].map(|layer| &baseline[layer]["status"]),
        ["unknown"; 3]
    );
    project.run("report").exits(0).says("task (no skills)");
}

//! `explain`, `--keep-failed` and `--keep`.

use serde_json::{Value, json};

use crate::support::model::{Act::*, *};
use crate::support::*;

/// A project whose verifier says why it fails, and a model that gets the answer wrong.
fn wrong_answer(project: Project) -> (Project, Model) {
    project.canary("task");
    project.script(
        "canaries/task/verify.sh",
        "#!/bin/sh\ngrep -qx 42 answer.txt || { echo the answer is not 42; exit 1; }\n",
    );
    project.write("canaries/task/workspace/given.txt", "unchanged");
    let acts = vec![
        Load("alpha"),
        shell("echo 41 > answer.txt"),
        Say("It is 41.".into()),
    ];
    (project.with_keys(), Model::doing(acts))
}

fn names_in(project: &Project, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(project.path(folder)).unwrap().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
#[ignore = "real host"]
fn a_failed_trial_is_explained_from_the_store_alone_and_after_an_export() {
    for (host, tools) in [(CLAUDE, ["Skill", "Bash"]), (CODEX, ["exec_command"; 2])] {
        let (project, model) = wrong_answer(Project::with_skills());
        let line = format!(
            "run --canary task --host {} --endpoint {} --repeat 1",
            real(host),
            model.url
        );
        project.run(&line).exits(1).says("`skill-canary explain 2");
        let text = project
            .run("explain")
            .exits(0)
            .says("trial 1: outcome_failed: verifier_failed")
            .says("HTTP 200, 100 tokens in, 10 out")
            .says("loaded alpha: its whole body reached the model")
            .says("the verifier exited with 1")
            .stdout;
        assert!(
            !text.contains("It is 41") && !text.contains("not 42"),
            "{text}"
        );

        let explained = project.run("explain --json").exits(0).json();
        let trial = &explained["trials"][0];
        assert_eq!(
            (&trial["case"], &trial["trial"]),
            (&json!("task"), &json!(1))
        );
        let turns = trial["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["thread"] == "main");
        let called: Vec<&Value> = turns.map(|turn| &turn["tools"][0]).collect();
        assert_eq!(called.len(), 3);
        // In code mode, Codex offers `exec` and takes `exec_command` all the same.
        assert!(
            called
                .iter()
                .zip(tools)
                .all(|(called, tool)| *called == tool),
            "{called:?}"
        );

        project.write("../run.jsonl", project.run("export").stdout);
        project.run("import ../run.jsonl --store ../other").exits(0);
        assert_eq!(
            project.run("explain --store ../other").exits(0).stdout,
            text
        );
    }
}

#[test]
fn keep_failed_adds_what_was_said_and_keeps_it_out_of_every_export_and_report() {
    let (project, model) = wrong_answer(Project::with_fake_host());
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1 --keep-failed",
        model.url
    );
    let ran = project.run(&line).exits(1);
    assert!(!ran.stdout.contains("--keep"), "{}", ran.stdout);
    for ran in [
        ran,
        project.run("explain").exits(0),
        project.run("report").exits(1),
    ] {
        ran.says("│ It is 41.").says("│ the answer is not 42");
    }
    let id = project.run("report --json").receipt("task")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let folder = format!("{id}-task-trial-1-verifier_failed");
    assert_eq!(
        names_in(&project, ".skill-canary/failed"),
        [".gitignore", &folder]
    );
    let folder = format!(".skill-canary/failed/{folder}");
    assert_eq!(
        names_in(&project, &folder),
        [
            "changed",
            "changes.json",
            "last-words.txt",
            "transcript.jsonl",
            "verifier.txt"
        ]
    );
    assert_eq!(
        names_in(&project, &format!("{folder}/changed")),
        ["answer.txt"]
    );
    let transcript = project.read(&format!("{folder}/transcript.jsonl"));
    assert!(transcript.contains("the task called task") && transcript.contains("echo 41"));

    for line in [
        "export",
        "report --json",
        "report --format html",
        "report --format md",
        "report --format junit",
    ] {
        let printed = project.run(line).stdout;
        assert!(
            printed.contains("verifier")
                && !printed.contains("It is 41")
                && !printed.contains("not 42"),
            "{line}"
        );
    }
}

#[test]
fn kept_failures_give_the_commands_the_changed_files_and_on_request_the_verifiers_lines() {
    let (project, _) = wrong_answer(Project::with_fake_host());
    project.write("canaries/task/workspace/old.txt", "to be removed");
    let command = "echo 41 > answer.txt; echo more >> given.txt; rm old.txt";
    let model = Model::doing(vec![Load("alpha"), shell(command)]);
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1 --keep-failed",
        model.url
    );
    project.run(&line).exits(1);
    project
        .run("explain")
        .says(&format!("│ bash: {command}"))
        .says("│ added answer.txt\n    │ edited given.txt\n    │ removed old.txt\n");
    let work = &project.run("explain --json").json()["trials"][0]["work"];
    assert_eq!(work["calls"][1], json!({"tool": "bash", "input": command}));
    project
        .run("report --format markdown --verifier-output")
        .says("```text\n    the answer is not 42\n");
}

#[test]
fn a_live_diff_says_why_a_case_was_lost() {
    let (project, _) = wrong_answer(Project::with_fake_host());
    project.commit();
    project.skill("alpha", "Helps with invoices, BADLY.");
    let model = Model::start(|seen| match seen.turn() {
        0 => Load("alpha"),
        1 if seen.body.contains("BADLY") => shell("echo 41 > answer.txt"),
        1 => shell("echo 42 > answer.txt"),
        _ => done(),
    });
    let line = format!(
        "diff --base HEAD --live --canary task --host FAKE --endpoint {} --keep-failed",
        model.url
    );
    let lost = &project.run(&format!("{line} --json")).exits(1).json()["lost"];
    assert_eq!(lost.as_array().unwrap().len(), 1);
    assert_eq!(lost[0]["reason"], "verifier_failed");
    assert_eq!(lost[0]["trials_from"], 0);
    let markdown = project
        .run(&format!("{line} --format markdown"))
        .says("why task was lost: the verifier failed the work");
    assert!(!markdown.stdout.contains("not 42"));
    project
        .run(&format!("{line} --format markdown --verifier-output"))
        .says("the answer is not 42");
}

#[test]
fn only_a_trial_that_did_not_pass_is_kept_or_explained_unless_it_is_named() {
    let project = Project::with_fake_host();
    project.canary("task");
    project.run("rehearse --canary task --host FAKE --repeat 2 --keep-failed");
    project
        .run("discover --host FAKE --repeat 2 --keep-failed --store ../held")
        .exits(0);
    assert!(!project.path("../held/failed").exists());
    project
        .run("explain --store ../held")
        .exits(0)
        .says("Every stored trial");
    let named = project
        .run("explain --store ../held --host fake@1.0.0 --trial 2 --json")
        .exits(0)
        .json();
    assert_eq!(named["trials"].as_array().unwrap().len(), 1);
    assert_eq!(named["trials"][0]["trial"], 2);
    project
        .run("explain --case tsak")
        .exits(2)
        .says("Its cases: task");
}

#[test]
fn a_kept_folder_is_named_by_its_trial_and_has_replies_as_well_as_requests() {
    let (project, model) = wrong_answer(Project::with_fake_host());
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1 --keep kept",
        model.url
    );
    let ran = project
        .run(&line)
        .exits(1)
        .says("Each launch has a kept folder in kept");
    assert!(!ran.stdout.contains("--keep"), "{}", ran.stdout);
    let folders = names_in(&project, "kept");
    let folder = folders
        .iter()
        .find(|name| name.starts_with("fake-1.0.0-task-trial-1-verifier_failed-"))
        .unwrap();
    assert!(
        project
            .read(&format!("kept/{folder}/request-001.json"))
            .contains("the task called task")
    );
    assert!(
        project
            .read(&format!("kept/{folder}/reply-003.json"))
            .contains("It is 41.")
    );
}

#[test]
fn report_prints_the_cause_that_the_run_printed() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Status(404)]),
    );
    project.canary("task");
    let causes = |ran: Ran| {
        ran.stdout
            .lines()
            .filter(|line| line.contains("cause:"))
            .collect::<String>()
    };
    let printed = causes(
        project
            .run(&format!(
                "run --canary task --host FAKE --endpoint {}",
                model.url
            ))
            .exits(3),
    );
    assert!(printed.contains("404"), "{printed}");
    assert_eq!(causes(project.run("report").exits(3)), printed);
}

#[test]
fn init_turns_keep_failed_on_and_says_so() {
    let project = Project::with_skills();
    project.run("init").exits(0).says("keep_failed = true");
    assert!(
        project
            .read("skill-canary.toml")
            .contains("\nkeep_failed = true\n")
    );
}

#[test]
fn verbose_shows_the_launch_the_gateway_and_why_a_load_counted() {
    let (project, model) = wrong_answer(Project::with_fake_host());
    project
        .run(&format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1 -vv",
            model.url
        ))
        .exits(1)
        .says("launching at")
        .says("request 1")
        .says("loaded alpha: its whole body reached the model");
}

#[test]
#[ignore = "real host"]
fn codex_is_rehearsed_through_code_mode_at_both_levels() {
    let project = Project::with_skills();
    project.canary("task");
    for level in ["full", "partial"] {
        project
            .run(&format!(
                "rehearse --canary task --host {} --confinement {level}",
                real(CODEX)
            ))
            .exits(0);
        project
            .run("explain --case task")
            .exits(0)
            .says("turn 1: called exec (");
    }
}

#[test]
fn advice_says_what_happened_and_not_what_has_been_done() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![shell("ls")]),
    );
    project.skill("alpha", "Use when a task is about invoices.");
    project.case("task", "expect = \"alpha\"");
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1",
        model.url
    );
    let missed = project
        .run(&line)
        .exits(1)
        .says("The model went on with its other tools");
    assert!(!missed.stdout.contains("say when"));

    project.write(
        "skills/beta/SKILL.md",
        "---\nname: beta\n---\nNo description.\n",
    );
    project
        .run("discover --host FAKE")
        .exits(1)
        .says("nothing was launched");
    let launched = project.run("discover --host FAKE --allow-invalid").exits(1);
    assert!(!launched.stdout.contains("nothing was launched"));
}

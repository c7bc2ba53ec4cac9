//! What tells cases apart: in a plan, in history, and in the command that runs one again.

use serde_json::Value;

use crate::support::model::{Act::*, *};
use crate::support::*;

fn with_entries(entries: &[String]) -> Project {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    write_entries(&project, entries);
    project
}

fn write_entries(project: &Project, entries: &[String]) {
    let entry =
        |more: &String| format!("[[host]]\nname = \"fake\"\npath = \"../fake-host\"\n{more}\n");
    let entries: String = entries.iter().map(entry).collect();
    project.write(
        "skill-canary.toml",
        format!("canaries = [\"canaries/*\"]\n{entries}"),
    );
}

/// The findings of the last run in `history`.
fn findings(project: &Project) -> Vec<Value> {
    let history = project.run("history --json").exits(0).json();
    let cases_on_hosts = &history["runs"].as_array().unwrap().last().unwrap()["changes"]["cells"];
    cases_on_hosts
        .as_array()
        .unwrap()
        .iter()
        .map(|case_on_host| case_on_host["finding"].clone())
        .collect()
}

#[test]
fn entries_that_differ_only_in_endpoint_both_run_and_have_histories_of_their_own() {
    let models = ["alpha", "beta"].map(|skill| Model::doing(vec![Load(skill)]));
    let project = with_entries(
        &models
            .each_ref()
            .map(|model| format!("endpoint = \"{}\"", model.url)),
    );
    for _ in 0..3 {
        project
            .run("run --trust")
            .exits(1)
            .says("1 passed, 1 failed");
    }
    assert_eq!(
        models.each_ref().map(|model| model.turns_of("task")),
        [18, 18]
    );
    assert_eq!(findings(&project), ["same", "same"]);
    project
        .run("history")
        .says("✓✓✓")
        .says("✗✗✗")
        .says("(endpoint ");
}

#[test]
fn entries_that_differ_only_in_settings_show_no_change_over_identical_nights() {
    let model = Model::start(|seen| match seen.turn() {
        0 if seen.body.contains("\"user\":\"1.0.0\"") => Load("alpha"),
        _ => done(),
    });
    let project = with_entries(&["env = { FAKE_VERSION = \"1.0.0\" }".into(), String::new()]);
    for _ in 0..4 {
        project
            .run(&format!("run --trust --repeat 8 --endpoint {}", model.url))
            .exits(1);
    }
    assert_eq!(findings(&project), ["same", "same"]);
    project.run("history").exits(0).says("Failing since");
    project.run("compare previous").exits(0);
}

#[test]
fn a_model_that_is_added_is_a_new_case() {
    let (good, bad) = (Model::doing(vec![Load("alpha")]), Model::doing(vec![]));
    let entry =
        |name: &str, model: &Model| format!("models = [\"{name}\"]\nendpoint = \"{}\"", model.url);
    let project = with_entries(&[entry("old", &good)]);
    project.run("run --trust --repeat 10").exits(0);
    write_entries(&project, &[entry("old", &good), entry("added", &bad)]);
    project.run("run --trust --repeat 10").exits(1);
    project
        .run("compare previous")
        .exits(0)
        .says("1 case new: task on fake@1.0.0 added");
    assert_eq!(findings(&project), ["same", "new"]);
}

#[test]
fn the_reports_command_runs_its_case_again_on_the_same_endpoint() {
    let (project, model) = (Project::with_fake_host().with_keys(), Model::doing(vec![]));
    project.case("task", "expect = \"alpha\"");
    project.case("other", "expect = \"beta\"");
    project.write(
        "../prompts.jsonl",
        r#"{"id": "it's", "prompt": "Go on.", "expect": "beta"}"#,
    );
    let cases = "--canary 'canaries/*' --cases ../prompts.jsonl";
    project
        .run(&format!(
            "run {cases} --host FAKE --endpoint {} --repeat 1",
            model.url
        ))
        .exits(1);
    let report = project.run("report --json").exits(1).json();
    assert!(!project.run("export").stdout.contains(&model.url));
    for case_on_host in report["cells"].as_array().unwrap() {
        let (command, before) = (
            case_on_host["rerun"].as_str().unwrap(),
            model.requests().len(),
        );
        let arguments = command.strip_prefix("skill-canary ").unwrap();
        assert!(
            arguments.contains(&format!("--endpoint={}", model.url)),
            "{command}"
        );
        let again = project
            .run(&format!("{arguments} --repeat 1 --json"))
            .exits(1)
            .ends(&["no_skill"]);
        assert_eq!(again.receipts()[0]["case"], case_on_host["case"]);
        assert_eq!(model.requests().len(), before + 1);
    }
}

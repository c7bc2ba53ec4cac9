//! `--cases auto` and patterns, over the forms of case file that other tools have.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

/// A plugin with a case file of each form, and some files that only look like one.
fn project() -> Project {
    let project = Project::with_fake_host().with_keys();
    for (path, text) in [
        (
            "skills/alpha/evals/evals.json",
            r#"[{"id": 1, "prompt": "Send the invoices", "assertions": ["a"]}]"#,
        ),
        (
            "skills/alpha/evals/firing.json",
            r#"[{"query": "Plan a trip", "should_trigger": false}]"#,
        ),
        (
            "qa/routing.json",
            r#"{"cases": [{"id": "db", "question": "Run the migrations", "expected_skill": "beta"}]}"#,
        ),
        (
            "evals/gamma/trigger_tests.yaml",
            "\u{feff}skill: gamma\r\nshould_trigger_prompts:\r\n  - prompt: Write release notes\r\n",
        ),
        (
            "tests/beta/eval.yaml",
            "name: b\nstimuli:\n- name: Old schema\n  prompt: Migrate the database\n  environment:\n    files: [{src: old.sql, dest: db/old.sql}]\n",
        ),
        ("tests/beta/old.sql", "select 1"),
        (
            "evals/notes/prompt.md",
            "---\nruns: 2\n---\nDraft the release notes\n",
        ),
        (
            "evals/notes/graders/fired.md",
            "---\ntype: tool_used\ntool: Skill\ninput_match: gamma\n---\n",
        ),
        (
            "evals/notes/graders/good.md",
            "---\ntype: llm\n---\nIt reads well.\n",
        ),
        ("evals/prose/prompt.md", "Say hello\n"),
        (
            "evals/prose/graders/good.md",
            "---\ntype: llm\n---\nIt is polite.\n",
        ),
        (
            "evals/last.json",
            r#"[{"query": "q", "should_trigger": true, "trigger_rate": 1}]"#,
        ),
        ("tests/fixtures/evals.json", "not JSON"),
        (".github/workflows/evals.yml", "on: push\n"),
        (
            "data/prompts.json",
            r#"[{"prompt": "An application's own"}]"#,
        ),
    ] {
        project.write(path, text);
    }
    project
}

#[test]
fn auto_reads_every_form_and_says_what_it_inferred_and_passed_over() {
    let project = project();
    let result = project
        .run("boundaries --cases auto --json")
        .exits(0)
        .json();
    let cases = result["cases"].as_array().unwrap().iter();
    let labels: Vec<_> = cases
        .map(|case| format!("{} {}", case["case"], case["expected"]).replace('"', ""))
        .collect();
    let expected = [
        "gamma-trigger-1 gamma",
        "notes gamma",
        "routing-eval-db beta",
        "alpha-eval-1 alpha",
        "alpha-query-1 null",
        "beta-old-schema beta",
    ];
    assert_eq!(labels, expected);
    let notes = &result["case_files"];
    assert_eq!(
        notes["inferred"],
        json!(["alpha-eval-1", "beta-old-schema"])
    );
    assert_eq!(
        notes["passed_over"],
        json!({"assertions": 1, "llm graders": 1})
    );
    assert_eq!(
        notes["without_routing"],
        json!({"evals/prose/prompt.md": 1})
    );
    let by_pattern = project
        .run("boundaries --json --cases 'skills/*/evals/*.json'")
        .json();
    assert_eq!(by_pattern["cases"].as_array().unwrap().len(), 2);
    project
        .run("boundaries --cases 'skills/*.jsonl'")
        .exits(2)
        .says("has no case file");

    project.run("init").exits(0).says("Found 7 case files");
    assert_eq!(
        project.run("boundaries --json").json()["cases"],
        result["cases"]
    );
}

#[test]
fn a_waza_task_is_judged_by_all_that_it_says_of_skills() {
    let project = Project::with_fake_host().with_keys();
    project.write(
        "evals/eval.yaml",
        "skill: alpha\nconfig: {disabled_skills: [beta]}",
    );
    for (name, config) in [
        ("forbids", "forbidden_skills: [beta]"),
        ("alone", "allow_extra: false"),
        ("shares", "allow_extra: true"),
    ] {
        project.write(&format!("evals/tasks/{name}.md"), "Send the invoices");
        project.write(
            &format!("evals/tasks/{name}.yaml"),
            format!(
                "id: {name}\ninputs: {{prompt_file: {name}.md}}\ngraders:\n\
                 - {{type: skill_invocation, config: {{required_skills: [alpha], {config}}}}}"
            ),
        );
    }
    let model = Model::doing(vec![Load("alpha"), Load("beta")]);
    project
        .run(&format!(
            "run --cases auto --repeat 1 --host FAKE --endpoint {} --json",
            model.url
        ))
        .exits(1)
        .says("not understood, and have no effect: config.disabled_skills of eval.yaml")
        .cases_end(&[
            ("alpha-forbids", "rejected_skill"),
            ("alpha-alone", "undeclared_combination"),
            ("alpha-shares", "no_verifier"),
        ]);
}

#[test]
fn one_odd_file_is_named_and_the_rest_is_run_but_is_no_plain_pass() {
    let project = project();
    project.write(
        "skills/beta/evals/evals.json",
        "{\"evals\": [\n{\"prompt\": \"p\",}]}",
    );
    let odd = "skills/beta/evals/evals.json";
    project
        .run("boundaries --cases auto")
        .exits(3)
        .says(&format!("Not read: {odd}:2:"));
    project.run(&format!("boundaries --cases {odd}")).exits(2);
    let model = Model::doing(vec![shell("cat db/old.sql"), Load("beta")]);
    let ran = project.run(&format!(
        "run --cases tests {odd} --repeat 1 --host FAKE --endpoint {} --json",
        model.url
    ));
    ran.exits(3).ends(&["no_verifier"]).says(odd);
    assert!(model.requests().last().unwrap().body.contains("select 1"));
    project.run("report").exits(3).says("no plain pass");
}

#[test]
fn case_files_that_give_no_case_are_no_pass() {
    let project = project();
    project
        .run("boundaries --cases evals/prose")
        .exits(2)
        .says("no case could be taken from 1 case file")
        .says("no check of routing");
    project
        .run("boundaries --cases skills/alpha --exclude alpha")
        .exits(2)
        .says("their skills are not tested here");
}

#[test]
fn the_flags_that_are_given_for_the_cases_of_other_skills_read_them() {
    for (folder, cases) in [("shop/skills/NAME/evals", "auto"), ("evals/NAME", "evals")] {
        let project = Project::with_skills();
        for name in ["refunds", "returns"] {
            let skill = skill_text(name, &format!("For {name}."));
            project.write(&format!("shop/skills/{name}/SKILL.md"), skill);
            let file = format!("{}/evals.json", folder.replace("NAME", name));
            project.write(&file, json!([{"prompt": name}]).to_string());
        }
        let flags = format!("--collection shop/skills --cases {cases}");
        project.run("boundaries --cases auto").exits(2).says(&flags);
        project
            .run(&format!("boundaries {flags}"))
            .exits(0)
            .says("First: 2 of 2.");
    }
}

#[test]
fn cases_of_two_files_with_one_id_both_run_and_each_can_be_run_again() {
    let project = Project::with_fake_host().with_keys();
    for name in ["old", "new"] {
        let case = json!([{"query": format!("The {name} invoice"), "should_trigger": true}]);
        project.write(&format!("skills/alpha/{name}.json"), case.to_string());
    }
    let model = Model::doing(vec![Load("alpha")]);
    let run = format!(
        "run --cases auto --repeat 1 --host FAKE --endpoint {} --json",
        model.url
    );
    let result = project.run(&run).exits(0).ends(&["no_verifier"; 2]).json();
    let again = result["cells"][0]["rerun"]
        .as_str()
        .unwrap()
        .replace("skill-canary ", "");
    let receipt = project
        .run(&format!("{again} --repeat 1 --json"))
        .exits(0)
        .receipts()
        .remove(0);
    assert_eq!(receipt["case"], result["cells"][0]["case"]);
}

#[test]
fn the_agent_gets_no_case_file_that_auto_finds() {
    let project = Project::new().and_fake_host().with_keys();
    project.write(
        ".skills/alpha/SKILL.md",
        skill_text("alpha", "For invoices."),
    );
    project.write(
        "evals/alpha/evals.json",
        r#"[{"prompt": "Send it", "expected_output": "the label"}]"#,
    );
    project.write("evals/two/prompt.md", "Send that");
    project.write(
        "evals/two/graders/a.md",
        "---\ntype: tool_used\ntool: Skill\n---\nthe label",
    );
    project.write("evals/readme.md", "the readme");
    let model = Model::doing(vec![shell("grep -rh 'the [lr]' evals"), Load("alpha")]);
    let run = format!(
        "run --cases auto --repeat 1 --host FAKE --endpoint {}",
        model.url
    );
    project.run(&run).exits(0);
    let bodies: String = model.requests().into_iter().map(|seen| seen.body).collect();
    assert!(bodies.contains("the readme") && !bodies.contains("the label"));
}

//! Case files in the forms that people have, and `boundaries`.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

const LINES: &str = r#"{"case_id": "clear", "prompt": "Send the invoices", "expected_primary_skill": "alpha", "reason": "a note"}
{"id": "close", "prompt": "Write release notes on the database migrations", "expect": "beta", "accept": ["gamma"]}
"#;
const TOML: &str = "[[case]]\nprompt = \"\"\"\nBilling für Zoë,\n请求\"\"\"\nexpect = \"alpha\"\n";
const QUERIES: &str = r#"[
  {"query": "Send the invoices", "should_trigger": true},
  {"query": "Bake a cake", "should_trigger": false}
]"#;

#[test]
fn boundaries_explains_a_close_call_and_stores_nothing() {
    let project = Project::with_skills();
    project.write("cases.jsonl", LINES);
    let found = project
        .run("boundaries --cases cases.jsonl --json")
        .exits(0)
        .json();
    let close = &found["cases"][1];
    assert_eq!(
        [
            &found["cases"][0]["close_call"],
            &close["close_call"],
            &close["tie_for_first"]
        ],
        [false, true, true]
    );
    assert_eq!(close["shared_terms"]["gamma"], json!(["notes", "release"]));

    project.write("cases.jsonl", LINES.replace("accept", "reject"));
    project
        .run("boundaries --cases cases.jsonl")
        .exits(1)
        .says("gamma (rejected)")
        .says("not routing accuracy");
    project.skill("delta", "Sends invoices, and chases late billing.");
    assert_eq!(
        project.run("boundaries --json").exits(0).json()["pairs"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert!(!project.path(".skill-canary").exists());
}

#[test]
fn a_list_with_labels_keeps_them() {
    let project = Project::with_skills();
    project.write(
        "skills/alpha/list.json",
        r#"[{"id": "one", "prompt": "Migrations", "should_trigger": false, "reject": ["beta"]}]"#,
    );
    project
        .run("boundaries --cases skills/alpha/list.json")
        .exits(1)
        .says("beta (rejected)");
}

#[test]
fn an_error_in_another_skill_changes_no_label() {
    let project = Project::with_skills();
    project.write(
        "cases.jsonl",
        r#"{"prompt": "Send the invoices", "expect": "plugin:alpha"}"#,
    );
    project.write("skills/broken/SKILL.md", "No front matter.");
    assert_eq!(
        project.run("boundaries --cases cases.jsonl --json").json()["first"],
        1
    );
}

#[test]
fn only_the_close_calls_are_run() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Load("beta")]),
    );
    project.write("cases.jsonl", LINES);
    let line = format!(
        "run --cases cases.jsonl --close-calls --host FAKE --endpoint {} --repeat 1 --json",
        model.url
    );
    project
        .run(&line)
        .exits(0)
        .ends(&["no_verifier"])
        .receipt("close");
}

#[test]
fn queries_hold_at_one_half_and_evals_get_their_files() {
    let project = Project::with_fake_host().with_keys();
    project.write("skills/alpha/eval_queries.json", QUERIES);
    let evals = json!({"skill_name": "alpha", "evals": [
        {"id": 7, "prompt": "Total the invoices", "expected_output": "A sum", "files": ["evals/files/in.csv"]},
        {"prompt": "Total the folder", "files": ["evals/files"]},
        {"prompt": "Bake bread", "should_trigger": false},
        {"prompt": "Total it, although it is no job for the skill", "expected_skill": null},
    ]});
    project.write("skills/alpha/evals/evals.json", evals.to_string());
    project.write("skills/alpha/evals/files/in.csv", "the-input-file");
    let trials = std::sync::atomic::AtomicUsize::new(0);
    let model = Model::start(move |seen| match seen.turn() {
        0 if seen.body.contains("Total") => shell("cat evals/files/in.csv"),
        0 if seen.body.contains("Send")
            && trials.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0 =>
        {
            Load("alpha")
        }
        1 => Load("alpha"),
        _ => done(),
    });
    let files = "--cases skills/alpha/eval_queries.json --cases skills/alpha/evals/evals.json";
    let ran = project.run(&format!(
        "run {files} --host FAKE --endpoint {} --repeat 2 --jobs 1 --json",
        model.url
    ));
    let evals = ["no_verifier", "stayed_out", "rejected_skill", "no_verifier"]
        .map(|ending| [ending; 2])
        .concat();
    let ran = ran.exits(1).ends(
        &[
            &evals[..],
            &["no_verifier", "no_skill", "stayed_out", "stayed_out"],
        ]
        .concat(),
    );
    let cases_on_hosts = ran.json()["cells"].as_array().unwrap().clone();
    let failed: Vec<_> = cases_on_hosts
        .iter()
        .filter(|case_on_host| case_on_host["outcome"] != "held")
        .map(|case_on_host| &case_on_host["case"])
        .collect();
    assert_eq!(failed, ["alpha-eval-4"]);
    assert_eq!(
        model
            .requests()
            .iter()
            .filter(|seen| seen.body.contains("the-input-file"))
            .count(),
        4
    );
}

#[test]
fn a_bad_case_is_named_by_file_and_line() {
    let project = Project::with_skills();
    for (file, text, message) in [
        (
            "a.jsonl",
            LINES.replace("beta", "betta"),
            "a.jsonl:2: the collection has no skill `betta`; did you mean `beta`?",
        ),
        (
            "a.jsonl",
            LINES.replace("\"close\"", "\"clear\""),
            "a.jsonl:2: two cases have the ID",
        ),
        (
            "a.jsonl",
            LINES.replace("accept", "acept"),
            "a.jsonl:2: unknown field `acept`",
        ),
        ("a.jsonl", format!("{LINES}\n{{oops"), "a.jsonl:4:"),
        (
            "a.jsonl",
            LINES.replace("\"accept", "\"should_trigger\": false, \"accept"),
            "a.jsonl:2: `should_trigger` disagrees",
        ),
        (
            "a.json",
            "[\n{\"question\": \"x\"}]".into(),
            "a.json:1: which skill is this about?",
        ),
        ("a.json", r#"{"cases": []}"#.into(), "holds no cases"),
        ("a.jsonl", "\n".into(), "holds no cases"),
        ("a.toml", TOML.replace("alpha", "alfa"), "a.toml:5:"),
        ("a.json", QUERIES.into(), "which skill is this about?"),
        (
            "a.json",
            r#"{"skill_name": "alpha", "evals": [{"prompt": "x", "files": ["../home"]}]}"#.into(),
            "is outside",
        ),
    ] {
        project.write(file, text);
        project
            .run(&format!("boundaries --cases {file}"))
            .exits(2)
            .says(message);
    }
}

#[test]
fn files_give_the_same_result_however_they_were_saved() {
    let saved_with = |change: fn(&str) -> String| {
        let project = Project::new();
        let skills = [
            ("alpha", "Invoices und Rechnungen, 请求."),
            ("beta", "Database migrations."),
            ("gamma", "Notes."),
        ];
        for (name, description) in skills {
            project.write(
                &format!("skills/{name}/SKILL.md"),
                change(&skill_text(name, description)),
            );
        }
        for (file, text) in [
            (
                ".claude-plugin/plugin.json",
                "{\n\"skills\": \"./skills\"\n}\n",
            ),
            (
                "skill-canary.toml",
                "repeat = 2\ncases = [\"a.jsonl\", \"b.TOML\", \"alpha/c.json\"]\n",
            ),
            ("a.jsonl", LINES),
            ("b.TOML", TOML),
            ("alpha/c.json", QUERIES),
        ] {
            project.write(file, change(text));
        }
        [
            project.run("check --json").exits(0).json()["skills"].clone(),
            project.run("boundaries --json").exits(0).json(),
        ]
    };
    let clean = saved_with(str::to_owned);
    assert_eq!(clean[1]["cases"].as_array().unwrap().len(), 5);
    assert_eq!(saved_with(|text| format!("\u{feff}{text}")), clean);
    assert_eq!(saved_with(|text| text.replace('\n', "\r\n")), clean);
    assert_eq!(saved_with(|text| text.replace('\n', "\n\n")), clean);
    assert_eq!(saved_with(|text| text.trim_end().to_owned()), clean);

    let project = Project::with_skills();
    project.write(
        "a.jsonl",
        b"\n{\"prompt\": \"caf\xe9\", \"expect\": \"alpha\"}",
    );
    project
        .run("boundaries --cases a.jsonl")
        .exits(2)
        .says("a.jsonl:2: this is not UTF-8");
}

#[test]
fn a_field_that_could_invert_an_eval_is_read_or_refused_and_a_note_is_accepted() {
    let project = Project::with_skills();
    let expected_with = |field: &str| {
        let eval = format!(r#"{{"prompt": "Send the invoices.", {field}}}"#);
        project.write(
            "evals.json",
            format!(r#"{{"skill_name": "alpha", "evals": [{eval}]}}"#),
        );
        project.run("boundaries --cases evals.json --json")
    };
    for field in [r#""shouldTrigger": false"#, r#""expectedSkill": null"#] {
        assert!(
            expected_with(field).json()["cases"][0]["expected"].is_null(),
            "{field}"
        );
    }
    for field in [
        r#""should-trigger": false"#,
        r#""Should_Trigger": false"#,
        r#""should_not_activate": true"#,
    ] {
        expected_with(field)
            .exits(2)
            .says("did you mean `should_trigger`?");
    }
    expected_with(r#""expected_output": "A list.""#).exits(0);

    let row_with = |field: &str| {
        project.write(
            "a.jsonl",
            format!(
                r#"{{"prompt": "Send the invoices.", "expect": "alpha", "{field}": ["beta"]}}"#
            ),
        );
        project.run("boundaries --cases a.jsonl")
    };
    for note in ["project", "subject", "aspect", "object"] {
        row_with(note).exits(0);
    }
    for slip in ["rejects", "Reject", "rejected", "rejetc", "rejectedSkills"] {
        row_with(slip).exits(2).says("did you mean `reject");
    }
}

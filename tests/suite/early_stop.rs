//! A trial about routing ends when its verdict is settled, and no sooner.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

const OTHERS_MAY_LOAD: &str = "expect = \"alpha\"\naccept = [\"*\"]";

#[test]
#[ignore = "real host"]
fn five_prompts_that_load_at_once_take_five_requests() {
    for host in [CLAUDE, CODEX].map(real) {
        let project = Project::with_skills().with_keys();
        let case =
            |n| json!({"prompt": format!("Bill {n} hours"), "expect": "alpha", "accept": ["*"]});
        project.write("cases.json", json!([1, 2, 3, 4, 5].map(case)).to_string());
        let model = Model::doing([vec![Load("alpha")], vec![shell("true"); 9]].concat());
        let line = format!(
            "run --cases cases.json --host {host} --endpoint {} --repeat auto --json",
            model.url
        );
        project.run(&line).exits(0).ends(&["no_verifier"; 5]);
        let requests = model.requests();
        assert_eq!(requests.len(), 5, "{host}");
        assert!(
            requests
                .iter()
                .all(|seen| !seen.body.contains("first step of alpha"))
        );
    }
}

#[test]
fn a_run_counts_the_skills_that_no_case_expects() {
    let project = Project::with_fake_host().with_keys();
    project.case(
        "one",
        "expect = 'alpha'\naccept = ['beta']\nreject = ['gamma']",
    );
    let model = Model::doing(vec![Load("alpha")]);
    let line = format!(
        "run --canary one --host FAKE --endpoint {} --repeat 1",
        model.url
    );
    project
        .run(&line)
        .exits(0)
        .says("2 of 3 skills have no case")
        .says("skill-canary draft");
    let coverage =
        |flags| project.run(&format!("{line} --json {flags}")).json()["case_coverage"].take();
    assert_eq!(
        coverage(""),
        json!({"skills": 3, "without_case": ["beta", "gamma"]})
    );
    assert!(coverage("--case one").is_null());
}

#[test]
#[ignore = "real host"]
fn a_trial_goes_on_only_while_its_verdict_can_change() {
    let project = Project::with_skills().with_keys();
    let with = |more| format!("{OTHERS_MAY_LOAD}\n{more}");
    let strict = "expect = \"alpha\"";
    // Each has its labels, its ending, and the requests that it takes.
    let cases = [
        ("star", with(""), "no_verifier", 1),
        ("any", format!("{strict}\npolicy = 'any'"), "no_verifier", 1),
        (
            "all",
            format!("{strict}\naccept = ['beta', 'gamma']"),
            "no_verifier",
            1,
        ),
        ("then", with("then = ['Go on.']"), "no_verifier", 1),
        (
            "second",
            "expect = 'beta'\naccept = ['*']".into(),
            "no_verifier",
            3,
        ),
        (
            "absent",
            "expect = 'gamma'\naccept = ['*']".into(),
            "wrong_skill",
            5,
        ),
        ("strict", strict.into(), "undeclared_combination", 3),
        (
            "some",
            format!("{strict}\naccept = ['beta']"),
            "no_verifier",
            5,
        ),
        ("rejects", with("reject = ['beta']"), "rejected_skill", 3),
        ("waits", with("reject = ['gamma']"), "no_verifier", 5),
        ("work", with("artifacts = ['a.txt']"), "no_verifier", 5),
    ];
    for (id, labels, ..) in &cases {
        project.case(id, labels);
    }
    let model = Model::doing(vec![
        Load("alpha"),
        shell("true"),
        Load("beta"),
        shell("touch a.txt"),
    ]);
    let ran = project.run(&format!(
        "run --canary 'canaries/*' --host {} --endpoint {} --repeat 1 --json",
        real(CLAUDE),
        model.url
    ));
    for (id, _, verdict, requests) in cases {
        let found = (&*ending(&ran.receipt(id)), model.turns_of(id));
        assert_eq!(found, (verdict, requests), "{id}");
    }
}

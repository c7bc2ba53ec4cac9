//! The tests that read `../shared`: outside data that is not part of this repository. Without it
//! each says that it was skipped, unless `REQUIRE_SHARED_DATA` is set, as `.ci/run` does; then it
//! fails.

use serde_json::{Value, json};

use crate::support::*;

const CASES: &str = "researcher/fixtures/activation-cases.jsonl";

fn shared(path: &str) -> Option<String> {
    let path = format!("{REPOSITORY}/../shared/{path}");
    or_skip(
        std::path::Path::new(&path).exists().then(|| path.clone()),
        &path,
        "REQUIRE_SHARED_DATA",
    )
}

fn all_hosts() -> String {
    [CLAUDE, CODEX]
        .iter()
        .chain(&OTHERS)
        .map(|host| format!(" --host {}", real(host)))
        .collect()
}

fn with_description(receipt: &Value) -> usize {
    receipt["discovery"]["description_percent"]
        .as_object()
        .unwrap()
        .values()
        .filter(|percent| **percent != 0)
        .count()
}

#[test]
fn the_real_collection_is_valid_matches_its_pin_and_ranks_as_its_own_checker_does() {
    let Some(real) = shared("data/context-engineering") else {
        return;
    };
    let project = Project::new();
    project
        .run(&format!("check --collection '{real}'"))
        .exits(0)
        .says("17 skills, 0 errors, 0 warnings");
    let rank = |ranker| {
        project.run(&format!(
            "boundaries --collection '{real}' --cases '{real}/{CASES}' --ranker {ranker} --json"
        ))
    };
    let overlap = rank("overlap").exits(0).json();
    assert_eq!(
        (&overlap["passed"], &overlap["first"]),
        (&json!(23), &json!(20))
    );
    let cases = overlap["cases"].as_array().unwrap();
    let known = std::fs::read_to_string(format!("{real}-ranks.jsonl")).unwrap();
    for (case, line) in cases.iter().zip(known.lines()) {
        let known: Value = serde_json::from_str(line).unwrap();
        assert_eq!(
            (&case["case"], &case["top_three"]),
            (&known["case_id"], &known["top_three"])
        );
    }
    assert_eq!(
        cases
            .iter()
            .filter(|case| case["tie_for_third"] == true)
            .count(),
        11
    );
    assert!(rank("bm25").json()["first"].as_u64().unwrap() >= 22);
    let example = format!("{REPOSITORY}/examples/context-engineering/skill-canary.toml");
    let plan = project
        .run(&format!(
            "rehearse --config '{example}' --collection '{real}' --host {CODEX} --dry-run --json"
        ))
        .exits(0)
        .json();
    assert_eq!(plan["trials"], 3);
}

#[test]
#[ignore = "slow"]
fn five_hosts_rehearse_the_real_collection() {
    let Some(collection) = shared("data/context-engineering") else {
        return;
    };
    let ran = Project::new().run(&format!(
        "rehearse --collection '{collection}' --json{}",
        all_hosts()
    ));
    ran.exits(0)
        .ends(&["rehearsed"; 15])
        .says("codex@0.177.4 showed the model none of the 17 descriptions");
}

#[test]
#[ignore = "slow"]
fn discover_counts_the_descriptions_that_each_host_shows() {
    let Some(collection) = shared("data/context-engineering") else {
        return;
    };
    let project = Project::new();
    let discover = |hosts: &str| {
        project.run(&format!(
            "discover --quick --collection '{collection}' --json {hosts}"
        ))
    };
    let receipts = discover(&format!("{} --host {}", all_hosts(), real("codex@0.172.0")))
        .exits(0)
        .receipts();
    for receipt in &receipts {
        assert_eq!(
            (&receipt["case"], &receipt["discovery"]["listed"]),
            (&Value::Null, &json!(17))
        );
        assert_eq!(
            receipt["activation"]["loaded"].as_array().unwrap().len(),
            17
        );
        assert_eq!(
            with_description(receipt),
            if receipt["scope"]["host_version"] == "0.177.4" {
                0
            } else {
                17
            }
        );
    }
    assert_eq!(receipts.len(), 6);
    let older_model = discover(&format!(
        "--host {CLAUDE} --model claude-sonnet-4-5 --strict"
    ))
    .exits(1)
    .says("SLASH_COMMAND_TOOL_CHAR_BUDGET");
    // The plugin's name in front of each skill's takes up some of the budget.
    assert_eq!(with_description(&older_model.receipts()[0]), 2);
    let copied = discover(&format!(
        "--host {CLAUDE} --model claude-sonnet-4-5 --layout project"
    ));
    assert_eq!(with_description(&copied.receipts()[0]), 5);
}

#[test]
#[ignore = "slow"]
fn upgrade_sees_codex_lose_the_descriptions() {
    let Some(collection) = shared("data/context-engineering") else {
        return;
    };
    let project = Project::new();
    // The other built-in canaries' verifiers start Node a hundred times on each side.
    let upgrade = |from: &str| {
        project.run(&format!(
            "upgrade --collection '{collection}' --canary multi-agent-topology --host codex --from {} --to {}",
            &real(from)[6..],
            &real(CODEX)[6..]
        ))
    };
    upgrade("codex@0.172.0")
        .exits(1)
        .says("regressed, 17 descriptions lost");
    upgrade("codex@0.177.3")
        .exits(0)
        .says(": safe")
        .says("not a model's choices");
}

#[test]
fn check_warns_of_the_odd_skills_that_a_host_loses() {
    let Some(odd) = shared("odd-skills") else {
        return;
    };
    let ran = Project::new()
        .run(&format!("check --collection '{odd}' --json"))
        .exits(0)
        .says("Codex")
        .says("Copilot CLI")
        .says(r#"description: \"Reviews"#);
    let warned: Vec<_> = ran.json()["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning["skill"].clone())
        .collect();
    assert_eq!(
        warned,
        [
            "byte-order-mark",
            "manual-only",
            "unquoted-colon",
            "unquoted-hash"
        ]
    );
}

#[test]
#[ignore = "slow"]
fn bisect_names_the_release_that_lost_the_unquoted_colon() {
    let Some(odd) = shared("odd-skills") else {
        return;
    };
    let ran = Project::new().with_npm().run(&format!(
        "bisect --collection '{odd}' --host claude-code --good 2.0.60 --bad 2.1.9 --json"
    ));
    let found = ran.exits(0).json();
    assert_eq!(
        (&found["last_good"], &found["first_bad"]),
        (&json!("2.0.76"), &json!("2.0.77"))
    );
    assert!(found["tried"].as_array().unwrap().len() <= 7);
    let report = found["report"].as_str().unwrap();
    assert!(
        report.contains("not listed: unquoted-colon") && !report.contains("odd-skills"),
        "{report}"
    );
}

//! The store, and what is read from it: history and comparisons.

use std::process::Stdio;

use serde_json::json;

use crate::support::history::{Trial, lines};
use crate::support::model::{Act::*, *};
use crate::support::*;

/// `held` of `repeats` trials of one case.
fn night(night: u32, version: &str, held: u32, repeats: u32) -> String {
    let trial = |number| Trial {
        night,
        version,
        number,
        repeats,
        held: Some(number <= held),
        ..Trial::default()
    };
    lines((1..=repeats).map(|number| trial(number).receipt()))
}

#[test]
fn importing_twice_changes_nothing_and_a_bad_line_imports_nothing() {
    let (project, receipts) = (Project::new(), night(1, "1.0.0", 2, 3));
    project.write(
        "good.jsonl",
        format!("\u{feff}{}", receipts.replace('\n', "\r\n\r\n")),
    );
    for (bad, message) in [
        (
            "{\"schema\": 1}".to_owned(),
            "bad.jsonl:2: this is not a receipt",
        ),
        (
            "{\"schema\": 2}".into(),
            "bad.jsonl:2: a newer skill-canary",
        ),
        (
            night(2, "1.0.0", 0, 1).replace("routing_ambiguous", "healthy_for_case"),
            "bad.jsonl:2: its state does not fit",
        ),
    ] {
        project.write("bad.jsonl", format!("\n{bad}"));
        project
            .run("import good.jsonl bad.jsonl")
            .exits(2)
            .says(message);
        assert_eq!(project.run("export").stdout, "");
    }
    for expected in [
        "Imported 3 receipts; 0 already",
        "Imported 0 receipts; 3 already",
    ] {
        project.run("import good.jsonl").exits(0).says(expected);
        assert_eq!(project.run("export").stdout, receipts);
    }
}

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let project = Project::with_fake_host();
    project.run("discover --host FAKE").exits(0);
    let path = project.path(".skill-canary/receipts.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    for line in [
        "report",
        "history",
        "export",
        "import -",
        "discover --host FAKE",
    ] {
        project
            .run(line)
            .exits(2)
            .says("a newer skill-canary wrote it");
    }
    assert!(std::fs::read(&path).unwrap() == before);
}

/// `tests/stored/N` is what format N wrote. It is never written again.
#[test]
fn what_each_format_stored_still_opens_whole() {
    for folder in std::fs::read_dir(format!("{REPOSITORY}/tests/stored")).unwrap() {
        let (project, folder) = (Project::with_skills(), folder.unwrap().path());
        let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
        project.write("skill-canary.lock", read("skill-canary.lock"));
        project.run("check").exits(0);

        rusqlite::Connection::open(project.write("old/receipts.db", ""))
            .unwrap()
            .execute_batch(&format!("PRAGMA foreign_keys = off; {}", read("store.sql")))
            .unwrap();
        project.write("old.jsonl", read("receipts.jsonl"));
        project.run("import old.jsonl").exits(0);
        for store in ["old", ".skill-canary"] {
            assert_eq!(
                project.run(&format!("export --store {store}")).stdout,
                read("receipts.jsonl")
            );
            if folder.join("history.txt").exists() {
                let history = project.run(&format!("history --store {store}")).exits(0);
                // Its tables are the same. What is said around them has grown.
                let tables = read("history.txt");
                for row in tables.lines().filter(|line| line.contains("  ")) {
                    assert!(history.stdout.contains(row), "{row}");
                }
            }
            project
                .run(&format!("report --store {store} --format html"))
                .exits(0);
        }
    }
}

#[test]
fn a_new_run_goes_on_from_the_history_of_format_1() {
    let project = Project::new();
    let stored =
        std::fs::read_to_string(format!("{REPOSITORY}/tests/stored/1-nights/receipts.jsonl"))
            .unwrap();
    let mut next_night: serde_json::Value =
        serde_json::from_str(stored.lines().last().unwrap()).unwrap();
    next_night["run"] = json!("night-5");
    next_night["started"] = json!("2026-12-05T02:00:00Z");
    next_night["scope"]["host_digest"] = json!("of a newer host file");
    next_night["scope"]["settings_digest"] = json!("which format 1 lacks");
    project.write("all.jsonl", stored + &lines([next_night]));
    project.run("import all.jsonl").exits(0);
    project.run("history").exits(0).says("two@latest  ✓✓✓✓?");
}

#[test]
fn several_runs_write_to_a_new_store_at_once() {
    let project = Project::with_fake_host();
    let start = |_| {
        project
            .command("discover --host FAKE --repeat 20")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    for running in [1, 2, 3].map(start) {
        Ran::from(running.unwrap().wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(project.run("export").stdout.lines().count(), 60);
}

#[test]
fn compare_tells_a_change_from_noise_and_names_what_differs() {
    let project = Project::new();
    let unknown = lines([Trial {
        night: 4,
        held: None,
        ..Trial::default()
    }
    .receipt()]);
    project.write(
        "a.jsonl",
        [
            night(1, "1.0.0", 19, 20),
            night(2, "1.0.0", 16, 20),
            night(3, "1.1.0", 5, 20),
            unknown,
        ]
        .concat(),
    );
    project.run("import a.jsonl").exits(0);
    project
        .run("compare night-1 night-2")
        .exits(0)
        .says("within noise")
        .says("flaky");
    project
        .run("compare night-2 night-3")
        .exits(1)
        .says("What changed: host version 1.0.0 → 1.1.0");
    project
        .run("compare night-3 night-2")
        .exits(0)
        .says("improved");
    project.run("compare previous latest").exits(3);
    assert_eq!(
        project.run("report night-1 --json").json()["cells"][0]["rate"],
        json!(0.95)
    );
}

#[test]
fn history_holds_a_small_run_against_all_the_steady_ones_before_it() {
    let project = Project::new();
    project.write(
        "a.jsonl",
        (1..=9)
            .map(|number| night(number, "1.0.0", 3, 3))
            .collect::<String>()
            + &night(10, "1.1.0", 0, 3),
    );
    project.run("import a.jsonl").exits(0);
    project
        .run("compare previous latest")
        .exits(3)
        .says("too few trials");
    project
        .run("history")
        .exits(0)
        .says("✓✓✓✓✓✓✓✓✓✗")
        .says("In night-10:")
        .says("regressed: 27/27");
}

#[test]
fn scripted_and_live_results_never_mix() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Load("beta")]),
    );
    project.canary("task");
    project
        .run("rehearse --canary task --host FAKE --run-id scripted")
        .exits(0);
    project
        .run(&format!(
            "run --canary task --host FAKE --endpoint {}",
            model.url
        ))
        .exits(1);
    project
        .run("compare scripted latest")
        .exits(2)
        .says("never compared");
    assert!(project.run("report --json").json()["changes"].is_null());
}

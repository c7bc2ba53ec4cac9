//! The store, and what is read from it: history and comparisons.

use std::process::Stdio;

use serde_json::json;

use crate::support::history::{Trial, lines};
use crate::support::model::{Act::*, *};
use crate::support::*;

/// `held` of `repeats` trials of one case.
fn night(night: u32, version: &str, passed: u32, repeats: u32) -> String {
    let trial = |number| Trial {
        night,
        version,
        number,
        repeats,
        passed: Some(number <= passed),
        ..Trial::default()
    };
    lines((1..=repeats).map(|number| trial(number).receipt()))
}

fn values(lines: &str) -> Vec<serde_json::Value> {
    lines.lines().map(|line| line.parse().unwrap()).collect()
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
            let exported = project.run(&format!("export --store {store}")).stdout;
            if store != "old" && folder.ends_with("2-kinds") {
                // An import puts the keys of its findings into today's order.
                assert_eq!(values(&exported), values(&read("receipts.jsonl")));
            } else {
                assert_eq!(exported, read("receipts.jsonl"));
            }
            if folder.join("history.txt").exists() {
                let history = project.run(&format!("history --store {store}")).exits(0);
                // Its tables are the same, but for a word and the widths. What is said around them
                // has grown.
                let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
                let tables = read("history.txt").replace("held", "passed");
                for row in tables.lines().filter(|line| line.contains("  ")) {
                    assert!(words(&history.stdout).contains(&words(row)), "{row}");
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
        passed: None,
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

/// The kind of each run that `history` has, oldest first within each mode.
fn kinds(project: &Project, flags: &str) -> String {
    let history = project.run(&format!("history --json {flags}")).json();
    let runs = history["runs"].as_array().unwrap().iter();
    let kinds: Vec<_> = runs.map(|run| run["kind"].as_str().unwrap()).collect();
    kinds.join(" ")
}

/// Each folder has a `discover` with findings and a cause, a rehearsal, two nights, a probe, a
/// `diff --live`, and a third night.
#[test]
fn runs_have_their_kinds_and_causes_in_a_store_of_any_format_and_after_an_import() {
    for folder in ["2-kinds", "3"] {
        let project = Project::new();
        let read = |name: &str| {
            std::fs::read_to_string(format!("{REPOSITORY}/tests/stored/{folder}/{name}")).unwrap()
        };
        rusqlite::Connection::open(project.write("old/receipts.db", ""))
            .unwrap()
            .execute_batch(&format!("PRAGMA foreign_keys = off; {}", read("store.sql")))
            .unwrap();
        project.write("old.jsonl", read("receipts.jsonl"));
        project.run("import old.jsonl").exits(0);
        for store in ["--store old", "--store .skill-canary"] {
            let run = |line: &str| project.run(&format!("{line} {store}"));
            assert_eq!(
                kinds(&project, store),
                "discovery rehearsal comparison comparison night night probe comparison night"
            );
            run("history --limit 2")
                .says("night-2")
                .says("Left out: 1 probe.")
                .says("Left out: 3 comparison runs.");
            run("compare previous latest").says("night-2 → night-3");
            let cause = "the host runs the inline command at skills/delta/SKILL.md:19";
            run("report discovery")
                .exits(1)
                .says(cause)
                .says("compaction");
            run("explain discovery").says(cause);
            let receipt = &run("report discovery --json").receipts()[0];
            assert!(receipt["discovery"]["causes"].to_string().contains(cause));
            run("report night-1")
                .exits(3)
                .says("check the model's name");
        }
        // The migration counts as an import does. Only a store knows when a run was begun.
        let history = |flags: &str| {
            let mut history = project.run(&format!("history --json {flags}")).json();
            for run in history["runs"].as_array_mut().unwrap() {
                run["started"].take();
            }
            history
        };
        assert_eq!(history("--store old"), history(""));
    }
}

#[test]
fn a_comparison_is_not_resumed_nor_compared_with_a_night() {
    let project = Project::with_fake_host().with_keys();
    let model = Model::doing(vec![Load("alpha")]);
    project.case("task", "expect = \"alpha\"");
    project.commit();
    let live = format!("--canary task --host FAKE --endpoint {}", model.url);
    let diff = || {
        project.skill("alpha", "Helps with tax.");
        project
            .run(&format!("diff --base HEAD --live {live}"))
            .exits(0);
        Ran::of(project.prepared("git").args(["checkout", "."])).exits(0);
    };
    project.run(&format!("run {live} --run-id one")).exits(0);
    diff();
    let resumed = project.run(&format!("run {live} --resume latest --json"));
    assert_eq!(resumed.exits(0).json()["run"], "one");
    project.run(&format!("run {live} --run-id two")).exits(0);
    project.run("compare previous latest").says("one → two");
    assert!(kinds(&project, "--limit 2").ends_with("night comparison night"));
}

#[test]
fn shards_at_different_commits_join_and_the_parts_are_exported_once() {
    let project = Project::with_fake_host();
    project.commit();
    let shard = |number| {
        let flags = format!("--repeat 4 --run-id both --shard {number}/2 --store ../{number}");
        project
            .run(&format!("discover --host FAKE {flags}"))
            .exits(0);
        let exported = project.run(&format!("export --store ../{number}")).stdout;
        project.write(&format!("../{number}.jsonl"), exported);
    };
    shard(1);
    project.write("notes.txt", "one");
    project.commit();
    project.write("notes.txt", "two");
    shard(2);
    project.run("import ../1.jsonl ../2.jsonl").exits(0);
    project.run("report both").exits(0);
    project.skill("beta", "Helps with something else.");
    project.run("discover --host FAKE").exits(0);

    let exported = project.run("export").stdout;
    let receipts = values(&exported);
    let checkouts = receipts[..4].iter().map(|receipt| &receipt["checkout"]);
    let checkouts: std::collections::BTreeMap<_, _> = checkouts
        .map(|each| (each["clean"].as_bool(), each["commit"].as_str().unwrap()))
        .collect();
    assert_ne!(checkouts[&Some(true)], checkouts[&Some(false)]);
    let parts = receipts.iter().filter_map(|receipt| receipt.get("parts"));
    let [before, after] = parts.collect::<Vec<_>>()[..] else {
        panic!("each run has its parts once: {exported}");
    };
    let has_changed = |skill: &str| before["skills"][skill] != after["skills"][skill];
    assert_eq!(
        ["alpha", "beta", "gamma"].map(has_changed),
        [false, true, false]
    );
}

//! What a team sees over a month: breaks, flakes, known failures, and `--repeat auto`.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use serde_json::json;

use crate::support::history::{Trial, lines};
use crate::support::model::{Act::*, *};
use crate::support::*;

const KNOWN: &str = "[[known]]\ncase = \"legacy\"\nreason = \"Reported upstream\"\n";

/// Imports some nights of three trials a case. `held` gives how many of them hold. The host has a
/// new version from the ninth night on.
fn import(project: &Project, nights: u32, cases: &[&str], passed: impl Fn(u32, &str) -> u32) {
    let all = itertools::iproduct!(1..=nights, cases, 1..=3);
    let receipts = all.map(|(night, case, number)| {
        Trial {
            night,
            case,
            number,
            version: if night < 9 { "1.0.0" } else { "1.1.0" },
            repeats: 3,
            cases_on_hosts: cases.len() as u32,
            passed: Some(number <= passed(night, case)),
            ..Trial::default()
        }
        .receipt()
    });
    project.write("nights.jsonl", lines(receipts));
    project.run("import nights.jsonl").exits(0);
}

#[test]
fn a_month_with_a_break_a_flake_and_a_known_failure_leads_with_the_break() {
    let project = Project::new();
    project.write("skill-canary.toml", KNOWN);
    import(
        &project,
        30,
        &["address", "legacy", "steady", "vat"],
        |night, case| match case {
            "vat" if night >= 9 => 0,
            "vat" | "address" if night % 3 == 0 => 2,
            "legacy" => 0,
            _ => 3,
        },
    );
    let headline = "Failing since 2027-01-09, when the host went from 1.0.0 to 1.1.0 (a suspect, not proven): vat on host@1.1.0 (22 runs in a row).";
    let report = project.run("report").exits(1).stdout;
    assert_eq!(report.lines().next().unwrap(), format!("✗ {headline}"));
    insta::assert_snapshot!(report);
    let markdown = project.run("report --format markdown").stdout;
    assert!(markdown.lines().next().unwrap().ends_with(headline));
    let html = project.run("report --format html").stdout;
    assert!(html.contains(&format!("{headline}</h1>")));
    std::fs::write(
        concat!(env!("CARGO_TARGET_TMPDIR"), "/team-month.html"),
        html,
    )
    .unwrap();
    let history = project
        .run("history")
        .says(headline)
        .says("vat on host@1.1.0 regressed")
        .stdout;
    assert!(
        !history
            .lines()
            .any(|line| line.starts_with("vat") && line.contains("flaky"))
    );
}

#[test]
fn a_known_failure_is_not_red_until_it_expires_and_is_pointed_out_once_it_passes() {
    let project = Project::new();
    import(&project, 2, &["legacy", "steady"], |night, case| {
        if (night, case) == (2, "legacy") { 0 } else { 3 }
    });
    let newly = project.run("report --json").exits(1).json();
    assert_eq!(newly["newly_failing"], json!(["legacy on host@1.0.0"]));
    project
        .run("compare previous")
        .exits(3)
        .says("Newly failing")
        .says("more trials in each run");

    project.write("skill-canary.toml", format!("{KNOWN}until = 2999-01-01"));
    project
        .run("report")
        .exits(0)
        .says("Known failure, accepted until 2999-01-01")
        .says("Reported upstream");
    assert_eq!(
        project.run("report --json").json()["newly_failing"],
        json!([])
    );
    project
        .run("report --format junit")
        .exits(0)
        .says("<skipped");
    project.run("compare previous").exits(0);
    project
        .run("report night-1")
        .exits(0)
        .says("Known failure that now passes");

    project.write("skill-canary.toml", format!("{KNOWN}until = 2020-01-01"));
    project.run("report").exits(1).says("has expired");
    project.write("skill-canary.toml", format!("{KNOWN}until = \"soon\""));
    project
        .run("report")
        .exits(2)
        .says("skill-canary.toml:4")
        .says("must be a date");
}

#[test]
fn a_known_failure_that_names_no_case_is_pointed_out() {
    let project = Project::with_fake_host().with_keys();
    project.case("legacy", "expect = \"alpha\"");
    let plan_with = |known: &str| {
        project.write(
            "skill-canary.toml",
            format!("canaries = [\"canaries/*\"]\n{known}"),
        );
        project
            .run("run --host FAKE --endpoint http://127.0.0.1:9 --dry-run")
            .exits(0)
    };
    assert!(!plan_with(KNOWN).stderr.contains("[[known]]"));
    plan_with(&KNOWN.replace("legacy", "legcy"))
        .says("[[known]] names `legcy`, which is none of the cases; did you mean `legacy`?");
}

#[test]
fn a_plan_that_cannot_fit_its_cap_says_so() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    let plan_of = |repeats: u32| {
        project.run(&format!(
            "run --canary task --host FAKE --endpoint http://127.0.0.1:9 --dry-run \
             --max-tokens 5000000 --repeat {repeats}"
        ))
    };
    assert!(!plan_of(100).exits(0).stderr.contains("warning"));
    plan_of(1000)
        .exits(0)
        .says("leaves 5,000 tokens for each trial");
}

#[test]
fn three_cases_of_one_skill_that_all_fall_are_a_regression() {
    let project = Project::new();
    import(&project, 2, &["a", "b", "c"], |night, _| {
        if night == 1 { 3 } else { 0 }
    });
    project
        .run("compare previous")
        .exits(1)
        .says("confirmed over the cases of alpha");
}

/// `steady` always holds, `broken` never does, and `wobbly` fails its first trial alone.
fn auto_suite(project: &Project) -> (Model, String) {
    for case in ["broken", "steady", "wobbly"] {
        project.case(case, "expect = \"alpha\"");
    }
    project.write(
        "skill-canary.toml",
        "repeat = \"auto\"\ncanaries = [\"canaries/*\"]",
    );
    let wobbles = AtomicU32::new(0);
    let model = Model::start(move |seen| match seen.turn() {
        0 if seen.is_for("broken") => done(),
        0 if seen.is_for("wobbly") && wobbles.fetch_add(1, SeqCst) == 0 => done(),
        0 => Load("alpha"),
        _ => done(),
    });
    let line = format!("run --host FAKE --endpoint {} --json", model.url);
    (model, line)
}

fn assert_settled(result: &Ran) {
    let cases_on_hosts = result.json()["cells"].clone();
    let counts: Vec<_> = cases_on_hosts
        .as_array()
        .unwrap()
        .iter()
        .map(|case_on_host| {
            json!([
                case_on_host["outcome"],
                case_on_host["held"],
                case_on_host["failed"],
                case_on_host["undecided"]
            ])
        })
        .collect();
    assert_eq!(
        counts,
        [
            json!(["failed", 0, 3, 0]),
            json!(["held", 1, 0, 0]),
            json!(["held", 2, 1, 0])
        ]
    );
    assert_eq!(result.receipts().len(), 7);
}

#[test]
fn auto_repeats_stop_early_and_go_on_after_a_cap() {
    let project = Project::with_fake_host().with_keys();
    let (_model, line) = auto_suite(&project);
    let capped = format!("{line} --jobs 1 --max-tokens {}", 2 * TOKENS_PER_TURN);
    project.run(&capped).exits(3);
    project.write("skill-canary.toml", "canaries = [\"canaries/*\"]");
    assert_settled(&project.run(&format!("{line} --resume latest")).exits(1));
    assert_settled(&project.run(&format!("{line} --resume latest")).exits(1));
    project.write("skill-canary.toml", "repeat = \"often\"");
    project
        .run(&line)
        .exits(2)
        .says("skill-canary.toml:1")
        .says("or \"auto\"");
}

#[test]
fn auto_repeats_keep_a_case_on_one_shard_and_a_lost_shard_shows() {
    let project = Project::with_fake_host().with_keys();
    let (_model, line) = auto_suite(&project);
    project.write(
        "plan.json",
        project.run(&format!("{line} --dry-run")).exits(0).stdout,
    );
    for shard in 1..=2 {
        project.run(&format!(
            "{line} --plan plan.json --shard {shard}/2 --store s{shard}"
        ));
        project.write(
            &format!("{shard}.jsonl"),
            project.run(&format!("export --store s{shard}")).stdout,
        );
    }
    project.run("import 1.jsonl").exits(0);
    project.run("report").says("No receipt for 1 planned trial");
    project.run("import 2.jsonl").exits(0);
    assert_settled(&project.run("report --json").exits(1));
}

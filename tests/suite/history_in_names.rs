//! What history blames and what it believes: each case's own first failure, commits and skills by
//! name, passes that are not confirmed, and a `--repeat auto` that remembers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::history::{Trial, lines};
use crate::support::model::{Act::*, *};
use crate::support::*;

/// Imports nights of three trials a case. Each digit of a case's text says how many of them pass
/// on that night. `edit` changes a night's receipts.
fn import(cases: &[(&str, &str)], edit: impl Fn(u32, &mut Value)) -> Project {
    let mut receipts = Vec::new();
    for (case, nights) in cases {
        for ((night, passes), number) in itertools::iproduct!((1..).zip(nights.chars()), 1..=3) {
            let mut receipt = Trial {
                night,
                case,
                number,
                repeats: 3,
                cases_on_hosts: cases.len() as u32,
                passed: Some(number <= passes.to_digit(10).unwrap()),
                ..Trial::default()
            }
            .receipt();
            edit(night, &mut receipt);
            receipts.push(receipt);
        }
    }
    let project = Project::new();
    project.write("nights.jsonl", lines(receipts));
    project.run("import nights.jsonl").exits(0);
    project
}

/// The skill `alpha` is edited on night 4, and the host is upgraded on night 6.
fn edit_then_upgrade(night: u32, receipt: &mut Value) {
    let state = if night < 4 {
        "aaaaaaaaaa"
    } else {
        "bbbbbbbbbb"
    };
    receipt["scope"]["collection_digest"] = json!(format!("digest-{state}"));
    receipt["checkout"] = json!({"commit": state, "clean": true});
    receipt["parts"] = json!({"skills": {"alpha": state, "beta": "same"}});
    receipt["scope"]["host_version"] = json!(if night < 6 { "1.0.0" } else { "1.1.0" });
}

const EDIT: &str =
    "skill alpha changed between commit aaaaaaa and commit bbbbbbb (a suspect, not proven)";
const UPGRADE: &str = "host version 1.0.0 → 1.1.0 (a suspect, not proven)";

#[test]
fn each_case_has_its_own_first_failure_and_what_changed_then() {
    // Weaker and stronger early falls move the start that the cases have together.
    for (edited, stray) in [("333000000", "333333333"), ("333110000", "333323333")] {
        let cases = [
            ("edited", edited),
            ("stray", stray),
            ("a", "333330000"),
            ("b", "333330000"),
            ("c", "333320000"),
        ];
        let history = import(&cases, edit_then_upgrade).run("history").stdout;
        let regressions: Vec<_> = history
            .lines()
            .filter(|line| line.contains("regressed"))
            .collect();
        for (case, day, suspect) in [
            ("edited", 4, EDIT),
            ("a", 6, UPGRADE),
            ("b", 6, UPGRADE),
            ("c", 6, UPGRADE),
        ] {
            let start = format!("✗ {case} on ");
            let line = regressions
                .iter()
                .find(|line| line.starts_with(&start))
                .expect(&history);
            assert!(
                line.contains(&format!("from 2027-01-0{day} on")),
                "{history}"
            );
            assert!(
                line.ends_with(&format!("What changed: {suspect}.")),
                "{history}"
            );
        }
        assert_eq!(regressions.len(), 4, "{history}");
        assert!(history.contains(&format!("Failing since 2027-01-04, when {EDIT}: edited on")));
    }
}

#[test]
fn a_lucky_pass_is_not_confirmed_and_the_first_suspect_stays() {
    let project = import(&[("weak", "333102133")], edit_then_upgrade);
    let report = |night: u32| project.run(&format!("report night-{night}"));
    let lucky = report(6).exits(0).says("Passed once, not confirmed: weak");
    assert!(!lucky.says(EDIT).stdout.contains("Recovered"));
    report(7)
        .exits(1)
        .says(&format!("Failing since 2027-01-04, when {EDIT}"))
        .says("(in 3 of 4 runs)")
        .says("Below its pass rate since it began to fail: weak on host@1.1.0 (4 of 12 trials)");
    report(8).says("Passed once, not confirmed");
    assert!(!report(9).says("Recovered: weak").stdout.contains("Below"));
}

#[test]
fn a_chart_goes_on_across_a_change_of_model_with_a_mark_there() {
    let project = import(
        &[("vat", "33333300"), ("steady", "33333333")],
        |night, receipt| {
            let model = ["old", "middle", "new"][(night as usize - 1) / 3];
            receipt["scope"]["model"] = json!(model);
            receipt["scope"]["model_asked"] = json!(model);
        },
    );
    let html = project
        .run("report --format html")
        .says("Failing since 2027-01-07, when the model went from middle to new")
        .says("Pass rate in 8 runs, across 0 host releases and 2 changes of model")
        .stdout;
    if let Some(browser) = Browser::start(&project) {
        browser.open(&project.write("report.html", html), [900, 1100], "light");
        let count = |name| {
            browser.evaluate(&format!(
                "document.querySelectorAll('#trends {name}').length"
            ))
        };
        assert_eq!(["circle", ".model"].map(count), [8, 2]);
        browser.screenshot(&cache().with_file_name("report-models.png"));
    }
}

/// A committed project with the case `task`, which fails while the flag is set.
struct Nights {
    project: Project,
    is_broken: Arc<AtomicBool>,
    model: Model,
}

impl Nights {
    fn new() -> Self {
        let project = Project::with_fake_host().with_keys();
        project.case("task", "expect = \"alpha\"");
        project.write(
            "skill-canary.toml",
            "repeat = \"auto\"\ncanaries = [\"canaries/*\"]",
        );
        project.commit();
        let is_broken = Arc::new(AtomicBool::new(false));
        let breaks = is_broken.clone();
        let model = Model::start(move |seen| match seen.turn() {
            0 if !breaks.load(SeqCst) => Load("alpha"),
            _ => done(),
        });
        Self {
            project,
            is_broken,
            model,
        }
    }

    fn run(&self, is_broken: bool, line: &str) -> Ran {
        self.is_broken.store(is_broken, SeqCst);
        self.project
            .run(&format!("{line} --host FAKE --endpoint {}", self.model.url))
    }

    fn commit_of_latest(&self) -> String {
        let receipt = self.project.run("report --json").receipt("task");
        receipt["checkout"]["commit"].as_str().unwrap()[..7].to_owned()
    }
}

#[test]
fn a_change_is_named_by_commit_and_skill_and_a_try_of_a_fix_ends_no_streak() {
    let nights = Nights::new();
    let project = &nights.project;
    nights.run(false, "run").exits(0);
    let good = nights.commit_of_latest();
    project.skill("alpha", "Helps with something else.");
    project.skill("delta", "Helps with rivers.");
    project.commit();
    let red = nights.run(true, "run").exits(1);
    let suspect = format!(
        "skill alpha, skill delta (added) changed between commit {good} and commit {}",
        nights.commit_of_latest()
    );
    red.says(&suspect);
    project
        .run("compare previous")
        .says(&format!("The scope differs: {suspect}"));

    project.skill("alpha", "A try of a fix.");
    for _ in 0..2 {
        let tried = nights.run(false, "run").exits(0);
        assert!(
            !tried
                .says("Passed on uncommitted changes")
                .stdout
                .contains("Recovered")
        );
    }
    project.shell("git checkout -q .");
    assert_eq!(nights.run(true, "run --dry-run --json").json()["trials"], 5);
    nights
        .run(true, "run")
        .exits(1)
        .says(&suspect)
        .says("(2 runs in a row)");

    project.skill("alpha", "A try of a fix.");
    project.commit();
    nights
        .run(false, "run")
        .exits(0)
        .says("Recovered: task")
        .says("when skill alpha changed between");
}

#[test]
fn a_try_between_two_nights_is_no_suspect_and_comparisons_and_probes_stay_apart() {
    let nights = Nights::new();
    let project = &nights.project;
    nights.run(false, "run --run-id first").exits(0);
    project.skill("alpha", "A try.");
    nights.run(true, "diff --base HEAD --live --max-tokens 2000");
    nights.run(true, "probe hello --repeat 1");
    project.shell("git checkout -q .");
    let second = nights.run(false, "run --run-id second --json").exits(0);
    assert_eq!(second.receipts().len(), 1);
    project
        .run("compare previous")
        .exits(0)
        .says("first → second");
    let history = project
        .run("history --limit 2")
        .says("comparison run")
        .says("1 probe");
    assert!(
        history
            .says("\nfirst ")
            .says("\nsecond ")
            .stdout
            .contains("✓✓")
    );

    project.skill("alpha", "Another try.");
    nights.run(false, "run").exits(0);
    project.shell("git checkout -q .");
    let red = nights.run(true, "run --json").exits(1).json();
    assert_eq!(red["cells"][0]["streak"]["kind"], "newly_failing");
    assert_eq!(red["cells"][0]["streak"]["scope"], json!([]));
}

#[test]
fn a_plan_a_shard_a_resume_and_a_report_all_ask_the_same_of_a_case_that_has_been_failing() {
    let nights = Nights::new();
    let project = &nights.project;
    assert_eq!(nights.run(false, "run --json").exits(0).receipts().len(), 1);
    nights.run(true, "run").exits(1);
    nights
        .run(false, "run --dry-run")
        .says("More is asked after recent failures: task on");
    let plan = nights.run(false, "run --dry-run --json");
    assert_eq!(plan.json()["trials"], 5);
    project.write("plan.json", &plan.stdout);

    // The shard's store has no history, and its cap stops it after some passes.
    let cap = 3 * TOKENS_PER_TURN;
    let shard = format!("run --plan plan.json --shard 1/1 --store shard --max-tokens {cap} --json");
    let passes = nights.run(false, &shard).exits(3).json()["cells"][0]["held"]
        .as_u64()
        .unwrap();
    assert!((1..5).contains(&passes));
    project.run("report --store shard").exits(3);
    let resume = "run --store shard --resume latest --json";
    assert_eq!(
        nights.run(false, &format!("{resume} --dry-run")).json()["trials"],
        5 - passes
    );
    assert_eq!(nights.run(false, resume).exits(0).receipts().len(), 5);

    project.write("shard.jsonl", project.run("export --store shard").stdout);
    project.run("import shard.jsonl").exits(0);
    project.run("report").exits(0).says("Recovered");

    project.write(
        "plan.json",
        plan.stdout
            .replace("\"lead\": 5", "\"lead\": 0")
            .replace("\"lead\":5", "\"lead\":0"),
    );
    nights
        .run(false, "run --plan plan.json --store other")
        .exits(2)
        .says("`lead` of 0");
}

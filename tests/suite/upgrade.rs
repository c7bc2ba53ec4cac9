//! `upgrade` and `bisect`, on releases of the fake host that break in chosen ways.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

const LOSES_BETA: &str = "rm -rf .skills/beta";
const CRASHES: &str = "[[ $1 == --version ]] || exit 1";

#[test]
fn only_a_loss_is_a_regression_and_no_evidence_is_unknown() {
    let project = Project::with_fake_npm();
    project.canary("task");
    let releases = [
        ("1.1.0", LOSES_BETA),
        ("1.2.0", "rm -rf .skills"),
        ("1.3.0", CRASHES),
        ("1.4.0", "base64() { :; }; export -f base64"),
        ("1.5.0", ""),
    ];
    for (version, lines) in releases {
        project.write(&format!("../registry/{version}"), lines);
    }
    let upgrade = |from: &str, to: &str| {
        project.run(&format!(
            "upgrade --host fake --canary task --from {from} --to {to} --json"
        ))
    };
    assert_eq!(upgrade("1.0.0", "latest").exits(0).json()["to"], "1.5.0");
    let lost = upgrade("1.0.0", "1.1.0").exits(1).json();
    assert_eq!(
        lost["changes"][0],
        json!({
            "target": "fake@1.1.0", "layer": "discovery", "way": "listing", "subject": "beta",
            "from": "description whole", "to": "not listed", "regression": true,
            "code": "not_listed", "file": "skills/beta/SKILL.md",
            "next_step": "see what the host sent with --keep DIR, or leave it out with --exclude"
        })
    );
    assert_eq!(upgrade("1.1.0", "1.5.0").exits(0).json()["verdict"], "safe");
    assert_eq!(
        upgrade("1.2.0", "1.5.0").exits(3).json()["verdict"],
        "unknown"
    );
    assert_eq!(
        upgrade("1.0.0", "1.3.0").exits(3).json()["verdict"],
        "unknown"
    );
    assert_eq!(
        upgrade("1.0.0", "1.4.0").exits(1).json()["changes"][0]["layer"],
        "verifier"
    );
}

#[test]
fn bisect_checks_both_ends_steps_round_and_gives_an_interval() {
    let project = Project::with_fake_npm();
    for (patch, lines) in [
        "", "", "offline", CRASHES, "", LOSES_BETA, LOSES_BETA, LOSES_BETA,
    ]
    .iter()
    .enumerate()
    {
        project.write(&format!("../registry/1.0.{patch}"), lines);
    }
    let bisect = |good: &str, bad: &str| {
        project.run(&format!(
            "bisect --host fake --good {good} --bad {bad} --json"
        ))
    };
    assert_eq!(
        bisect("1.0.0", "1.0.7").exits(0).json()["first_bad"],
        "1.0.5"
    );
    assert_eq!(
        bisect("1.0.0", "1.0.4").exits(3).json()["first_bad"],
        json!(null)
    );
    bisect("1.0.3", "1.0.7")
        .exits(3)
        .says("was not seen to show");
    bisect("1.0.7", "1.0.0").exits(2);
    project.run("hosts prune fake@1.0.4").exits(0);
    project.write("../registry/1.0.4", LOSES_BETA);
    let found = bisect("1.0.0", "1.0.7").exits(3).json();
    assert_eq!(
        [&found["last_good"], &found["first_bad"], &found["skipped"]],
        [&json!("1.0.1"), &json!("1.0.4"), &json!(["1.0.2", "1.0.3"])]
    );
}

#[test]
fn a_live_upgrade_treats_both_alike_and_stops_when_the_evidence_allows() {
    let project = Project::with_fake_npm().with_keys();
    project.write("../registry/2.0.0", "");
    ["steady", "broken"]
        .iter()
        .for_each(|case| project.case(case, "expect = \"alpha\""));
    let is_new = |seen: &Seen| seen.body.contains("\"user\":\"2.0.0\"");
    let model = Model::start(move |seen| {
        if seen.turn() > 0 || (seen.is_for("broken") && is_new(seen)) {
            done()
        } else {
            Load("alpha")
        }
    });
    let upgrade = |more: &str| {
        project.run(&format!(
            "upgrade --live --host fake --from 1.0.0 --to 2.0.0 --endpoint {} --json {more}",
            model.url
        ))
    };
    let safe = upgrade("--canary steady").exits(0).json();
    assert_eq!(safe["live"][0]["pairs"], 4);
    assert_eq!(
        model.requests().iter().filter(|seen| is_new(seen)).count() * 2,
        model.requests().len()
    );
    let regressed = upgrade("--canary steady --canary broken").exits(1).json();
    assert_eq!(
        (
            &regressed["changes"][0]["subject"],
            &regressed["changes"][0]["layer"]
        ),
        (&json!("broken"), &json!("activation"))
    );
    assert_eq!(
        upgrade("--canary steady --max-tokens 500")
            .exits(3)
            .says("budget_spent")
            .json()["verdict"],
        "unknown"
    );
}

#[test]
#[ignore = "slow"]
fn a_live_upgrade_runs_on_a_real_host() {
    let (project, model) = (
        Project::with_skills().with_keys(),
        Model::doing(vec![Load("alpha")]),
    );
    project.case("task", "expect = \"alpha\"");
    let (from, to) = (&real("codex@0.177.3")[6..], &real(CODEX)[6..]);
    project
        .run(&format!(
            "upgrade --live --host codex --from {from} --to {to} --canary task --endpoint {}",
            model.url
        ))
        .exits(0)
        .says("passed 4 → 4 of 4 pairs");
}

#[test]
fn bisect_follows_the_bad_ends_loss_past_an_earlier_one_that_was_mended() {
    let project = Project::with_fake_npm();
    let loses_alpha = LOSES_BETA.replace("beta", "alpha");
    for (patch, lines) in [
        "",
        "",
        LOSES_BETA,
        LOSES_BETA,
        "",
        "",
        &loses_alpha,
        &loses_alpha,
    ]
    .iter()
    .enumerate()
    {
        project.write(&format!("../registry/1.0.{patch}"), lines);
    }
    let found = project
        .run("bisect --host fake --good 1.0.0 --bad 1.0.7 --json")
        .exits(0)
        .json();
    assert_eq!(
        [&found["first_bad"], &found["changes"][0]["subject"]],
        ["1.0.6", "alpha"]
    );
}

#[test]
fn a_live_upgrade_is_not_safe_where_trials_did_not_finish_or_nothing_passed() {
    let project = Project::with_fake_npm().with_keys();
    project.write("../registry/2.0.0", "");
    project.case("wanders", "expect = \"alpha\"");
    project.case("hopeless", "expect = \"alpha\"");
    let new_trials = std::sync::atomic::AtomicU32::new(0);
    let model = Model::start(move |seen| {
        let is_new = seen.body.contains("\"user\":\"2.0.0\"");
        // Two in three of the new version's trials wander until the turn limit.
        let starts_to_wander = || {
            is_new
                && !new_trials
                    .fetch_add(1, std::sync::atomic::Ordering::SeqCst)
                    .is_multiple_of(3)
        };
        match seen.turn() {
            _ if seen.is_for("hopeless") => done(),
            0 if starts_to_wander() => shell("wander"),
            0 => Load("alpha"),
            _ if seen.body.contains("\"command\"") => shell("wander"),
            _ => done(),
        }
    });
    let line = format!(
        "upgrade --live --host fake --from 1.0.0 --to 2.0.0 --max-turns 3 --endpoint {}",
        model.url
    );
    project
        .run(&format!("{line} --canary wanders"))
        .exits(1)
        .says(" unfinished")
        .says("turn_limit");
    project
        .run(&format!("{line} --canary hopeless"))
        .exits(3)
        .says("never passed");
}

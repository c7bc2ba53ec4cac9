//! An unknown never helps a pass: in a run, a resume, pairs and `[[known]]`.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

/// Takes the letters in turn, one a trial: `P` is right, `F` is wrong, and `B` breaks the verifier.
fn working(letters: &'static str) -> Model {
    let trials = AtomicU32::new(0);
    Model::start(move |seen| match seen.turn() {
        0 => Load("alpha"),
        1 => match letters.as_bytes().get(trials.fetch_add(1, SeqCst) as usize) {
            Some(b'F') => shell("echo 41 > answer.txt"),
            Some(b'B') => shell("echo broken > answer.txt"),
            _ => shell("echo 42 > answer.txt"),
        },
        _ => done(),
    })
}

/// With a canary `task` that has no solution, so that a crash of its verifier is no verdict.
fn with_brittle_verifier() -> Project {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"\nverifier = [\"./verify.sh\"]");
    project.script(
        "canaries/task/verify.sh",
        "#!/bin/sh\ngrep -qs broken answer.txt && exit 9\ngrep -qsx 42 answer.txt || exit 1\n",
    );
    project
}

#[test]
fn excused_failures_count_against_a_pass_and_a_resume_does_not_replace_them() {
    for (letters, repeat, trials) in [("PPPFBB", "6", 6), ("FBB", "auto", 3)] {
        let (project, model) = (with_brittle_verifier(), working(letters));
        let line = format!(
            "run --canary task --host FAKE --endpoint {} --repeat {repeat} --jobs 1",
            model.url
        );
        let case_on_host = &project.run(&format!("{line} --json")).exits(3).json()["cells"][0];
        assert_eq!(
            [&case_on_host["failed"], &case_on_host["maybe_failed"]],
            [1, 2]
        );
        project
            .run(&format!("{line} --resume latest"))
            .exits(3)
            .says("count against a pass");
        assert_eq!(model.turns_of("task"), 3 * trials);
        let history = project.run("history --json").json();
        assert_eq!(history["runs"][0]["cells"][0]["outcome"], "undecided");
    }
}

#[test]
fn a_known_failure_at_another_layer_or_with_a_red_check_is_new() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let known = "[[known]]\ncase = \"task\"\nreason = \"Reported\"\n";
    project.write("skill-canary.toml", known);
    let night = |model: Model| {
        project.run(&format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1",
            model.url
        ))
    };
    night(working("F")).exits(0).says("Known failure, accepted");
    for _ in 0..2 {
        night(Model::doing(Vec::new()))
            .exits(1)
            .says("now fails at another layer, activation");
    }
    let report = project.run("report --json").exits(1).json();
    assert_eq!(report["newly_failing"].as_array().unwrap().len(), 1);
    night(working("F")).exits(0);

    let both = format!("{known}layers = [\"activation\", \"manifest\"]");
    project.write("skill-canary.toml", both);
    night(Model::doing(Vec::new())).exits(0);
    project.write("skills/beta/SKILL.md", "No front matter.");
    night(working("P")).exits(1).says("Not the known failure");
}

#[test]
fn reports_show_the_model_that_answered() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    let model = Model::start(|seen| {
        let act = if seen.turn() == 0 {
            Load("alpha")
        } else {
            done()
        };
        raw(move |seen, out| {
            let events = seen.events(&act).concat();
            let events = events.replace(
                "\"choices\"",
                "\"model\":\"/weights/small.gguf\",\"choices\"",
            );
            write!(out, "{STREAM_HEAD}{events}").unwrap();
        })
    });
    project
        .run(&format!(
            "run --canary task --host FAKE --model fake --endpoint {} --repeat 1",
            model.url
        ))
        .exits(0)
        .says("fake (small.gguf)")
        .says("asked for fake, and the provider answered as small.gguf");
    let scope = &project.run("report --json").receipt("task")["scope"];
    assert_eq!(
        [&scope["model"], &scope["model_requested"]],
        ["small.gguf", "fake"]
    );
}

#[test]
#[ignore = "real host"]
fn a_host_that_changes_its_model_after_refusals_is_reported() {
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"");
    let first = std::sync::OnceLock::new();
    let model = Model::start(move |seen| {
        let named = serde_json::from_str::<serde_json::Value>(&seen.body).unwrap()["model"].clone();
        match seen.turn() {
            _ if *first.get_or_init(|| named.clone()) == named => Status(400),
            0 => Load("alpha"),
            _ => done(),
        }
    });
    let ran = project.run(&format!(
        "run --canary task --host {} --endpoint {} --repeat 1 --json",
        real(CLAUDE),
        model.url
    ));
    let scope = &ran.receipt("task")["scope"];
    assert_ne!(scope["model"], scope["model_requested"], "{}", ran.stderr);
    assert_eq!(
        scope["model_changes"],
        json!([{"by": "host", "from": scope["model_requested"], "to": scope["model"]}])
    );
    project.run("report").says("the host changed from");
}

#[test]
fn a_live_upgrade_gives_each_version_its_default_model_and_finds_the_cause() {
    let project = Project::with_fake_npm().with_keys();
    project.write("../registry/2.0.0", "default_model=later");
    for case in ["by-host", "by-model", "steady"] {
        project.case(case, "expect = \"alpha\"");
    }
    let model = Model::start(|seen| {
        let fails = (seen.is_for("by-host") && seen.body.contains("\"user\":\"2.0.0\""))
            || (seen.is_for("by-model") && seen.body.contains("\"model\":\"later\""));
        if seen.turn() > 0 || fails {
            done()
        } else {
            Load("alpha")
        }
    });
    let line = format!(
        "upgrade --live --host fake --from 1.0.0 --to 2.0.0 --canary canaries/* --endpoint {}",
        model.url
    );
    let result = project.run(&format!("{line} --json")).exits(1).json();
    let live = result["live"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(live.map(|case| json!([case["case"], case["outcome"], case["cause"]]))),
        [
            json!(["by-host", "failed", "host"]),
            json!(["by-model", "failed", "model"]),
            json!(["steady", "held", null])
        ]
    );
    project
        .run(&line)
        .says("by-model: the new default model is the cause. With fake,")
        .says("by-host: the host is the cause");
}

#[test]
fn dropped_pairs_are_shown_and_a_side_that_the_provider_keeps_refusing_is_not_safe() {
    let project = Project::with_fake_npm().with_keys();
    project.write("../registry/2.0.0", "");
    project.case("task", "expect = \"alpha\"");
    let new_trials = AtomicU32::new(0);
    let model = Model::start(move |seen| match seen.turn() {
        0 if seen.body.contains("\"user\":\"2.0.0\"")
            && !new_trials.fetch_add(1, SeqCst).is_multiple_of(3) =>
        {
            Status(400)
        }
        0 => Load("alpha"),
        _ => done(),
    });
    project
        .run(&format!(
            "upgrade --live --host fake --from 1.0.0 --to 2.0.0 --canary task --endpoint {}",
            model.url
        ))
        .exits(3)
        .says("dropped 6 of 10 pairs, 6 for provider_error");
}

//! `bisect --live`, with model servers that load a skill only under chosen conditions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::model::{Act::*, *};
use crate::support::*;

/// A project with the case `task`, and a model that passes it unless the request has every one of
/// some words, or the model has drifted.
struct Scene {
    project: Project,
    model: Model,
    has_drifted: Arc<AtomicBool>,
}

const NEW_HOST: &str = "Be brief";
const NEW_MODEL: &str = "\"model\":\"new\"";
const NEW_SKILL: &str = "paperwork";

impl Scene {
    fn failing_on(words: &'static [&'static str]) -> Self {
        let project = Project::with_fake_npm().with_keys();
        // The releases add words of their own to the listing's end.
        let host = project.read("../fake-host");
        let with_words = "listing+=\"\\\\n\\\\n${words:-Hello}\"\nmessages='{";
        project.script("../fake-host", &host.replacen("messages='{", with_words, 1));
        for patch in 1..=6 {
            let lines = if patch < 4 { "" } else { "words='Be brief'" };
            project.write(&format!("../registry/1.0.{patch}"), lines);
        }
        project.case("task", "expect = \"alpha\"");
        project.commit();
        let has_drifted = Arc::new(AtomicBool::new(false));
        let drifted = has_drifted.clone();
        let model = Model::start(move |seen| {
            let fails = words.iter().all(|word| seen.body.contains(word));
            if fails || seen.turn() > 0 || drifted.load(Ordering::SeqCst) {
                done()
            } else {
                Load("alpha")
            }
        });
        Self {
            project,
            model,
            has_drifted,
        }
    }

    fn run(&self, line: &str) -> Ran {
        let endpoint = &self.model.url;
        self.project
            .run(&format!("{line} --case task --endpoint {endpoint}"))
    }

    fn night(&self, version: &str, model: &str) -> Ran {
        self.run(&format!(
            "run --repeat 1 --host fake@{version} --model {model}"
        ))
    }

    fn bisect(&self, flags: &str) -> Ran {
        self.run(&format!("bisect --live --json {flags}"))
    }

    fn commit_skill(&self, name: &str, topic: &str) -> String {
        self.project.skill(name, &format!("Helps with {topic}."));
        self.project.commit();
        let head = Ran::of(self.project.prepared("git").args(["rev-parse", "HEAD"]));
        head.stdout.trim().to_owned()
    }

    /// A green night, then a red one with another release, another model and three more commits.
    /// Returns the second of those, which is the one that edits `alpha`.
    fn change_all_three(&self, has_drifted: bool) -> String {
        self.night("1.0.0", "old").exits(0);
        self.commit_skill("beta", "schemas");
        let commit = self.commit_skill("alpha", NEW_SKILL);
        self.commit_skill("gamma", "changelogs");
        self.has_drifted.store(has_drifted, Ordering::SeqCst);
        self.night("1.0.6", "new").exits(1);
        commit
    }
}

fn answer(result: &Value) -> Value {
    json!([result["cause"], result["first_bad"]])
}

#[test]
fn it_names_the_one_cause_where_all_three_changed_on_one_night() {
    for (words, cause, first_bad) in [
        (&[NEW_HOST], "host", Some("1.0.4")),
        (&[NEW_SKILL], "revision", None),
        (&[NEW_MODEL], "model", Some("new")),
    ] {
        let scene = Scene::failing_on(words);
        let commit = scene.change_all_three(false);
        let result = scene.bisect("").exits(0).json();
        assert_eq!(result["factors"], json!(["host", "revision", "model"]));
        assert_eq!(
            answer(&result),
            json!([cause, first_bad.unwrap_or(&commit)])
        );
    }
}

#[test]
fn it_tells_drift_from_a_failure_that_is_gone_and_keeps_out_of_the_history() {
    let scene = Scene::failing_on(&["never said"]);
    scene.change_all_three(true);
    let history = || {
        let runs = scene.project.run("history --json").json()["runs"].take();
        let runs = runs.as_array().unwrap().iter();
        let nights = runs.filter(|run| run["kind"] != "comparison");
        nights.cloned().collect::<Vec<_>>()
    };
    let before = history();
    let result = scene.bisect("").exits(0).json();
    assert_eq!(answer(&result), json!(["provider", null]));
    // Nothing shows that this end ever passed.
    let result = scene.bisect("--host fake --good 1.0.1").exits(3).json();
    assert_eq!(answer(&result), json!([null, null]));
    scene.has_drifted.store(false, Ordering::SeqCst);
    let result = scene.bisect("").exits(3).json();
    assert_eq!(answer(&result), json!(["not_reproduced", null]));
    assert_eq!(history(), before);
}

#[test]
fn changes_that_fail_only_together_are_several() {
    let scene = Scene::failing_on(&[NEW_HOST, NEW_MODEL]);
    scene.change_all_three(false);
    let ran = scene.bisect("").exits(0).says("together: host, model");
    assert_eq!(answer(&ran.json()), json!(["several", null]));
}

#[test]
fn a_new_default_model_is_not_blamed_on_the_release_that_brought_it() {
    let scene = Scene::failing_on(&[NEW_MODEL]);
    scene
        .project
        .write("../registry/1.0.6", "default_model=new");
    let result = scene.bisect("--host fake --good 1.0.0").exits(0).json();
    assert_eq!(answer(&result), json!(["model", "new"]));
}

#[test]
fn a_release_that_cannot_be_installed_leaves_an_interval() {
    let scene = Scene::failing_on(&[NEW_HOST]);
    scene.project.write("../registry/1.0.4", "offline");
    let result = scene.bisect("--host fake --good 1.0.0").exits(3).json();
    assert_eq!(answer(&result), json!(["host", "1.0.5"]));
    assert_eq!(result["skipped"], json!(["1.0.4"]));
}

#[test]
fn settings_come_back_from_the_good_ends_commit() {
    let scene = Scene::failing_on(&[NEW_HOST]);
    for (words, exit) in [("Hi", 0), (NEW_HOST, 1)] {
        let config = format!("[[host]]\nname = \"fake\"\nenv = {{ words = \"{words}\" }}\n");
        scene.project.write("skill-canary.toml", config);
        scene.project.commit();
        scene.night("1.0.0", "old").exits(exit);
    }
    assert_eq!(scene.bisect("").exits(0).json()["cause"], "settings");
}

#[test]
fn uncommitted_changes_are_named_and_never_taken_for_drift() {
    let scene = Scene::failing_on(&[NEW_SKILL]);
    scene.night("1.0.0", "old").exits(0);
    scene.project.skill("alpha", "Helps with paperwork.");
    scene.night("1.0.0", "old").exits(1);
    let ran = scene.bisect("").exits(0);
    let result = ran.says("The bad end had uncommitted changes").json();
    assert_eq!(answer(&result), json!(["revision", "working tree"]));

    // Now only an edit that is never committed makes it pass.
    scene.project.commit();
    scene.project.skill("alpha", "Helps with bills.");
    scene.night("1.0.0", "old").exits(0);
    scene.project.shell("git checkout -q .");
    scene.night("1.0.0", "old").exits(1);
    let ran = scene.bisect("").exits(3);
    let result = ran.says("The good end had uncommitted changes").json();
    assert_eq!(result["cause"], json!(null));
    assert_eq!(result["good"]["not_restored"], json!(["collection"]));
}

#[test]
fn an_end_that_lacks_an_ignored_skill_yields_no_cause() {
    let scene = Scene::failing_on(&["never said"]);
    scene.project.write(".gitignore", "skills/mine\n");
    scene.project.skill("mine", "Keeps my notes.");
    scene.project.commit();
    scene.night("1.0.0", "old").exits(0);
    scene.has_drifted.store(true, Ordering::SeqCst);
    scene.commit_skill("beta", "schemas");
    let night = scene.night("1.0.0", "old").exits(1);
    assert!(!night.stdout.contains("uncommitted"), "{}", night.stdout);
    let ran = scene.bisect("").exits(3).says("had files that git ignores");
    let result = ran.says("could not be brought back: skill mine").json();
    assert_eq!(result["cause"], json!(null));
}

#[test]
fn a_commit_that_makes_the_skill_invalid_is_found_from_a_named_commit() {
    let scene = Scene::failing_on(&["never said"]);
    let good = scene.commit_skill("beta", "schemas");
    scene
        .project
        .write("skills/alpha/SKILL.md", "---\nname: [\n");
    let bad = scene.commit_skill("beta", "tables");
    scene.commit_skill("gamma", "changelogs");
    let result = scene.bisect(&format!("--host fake --good {good}"));
    assert_eq!(answer(&result.exits(0).json()), json!(["revision", bad]));
}

#[test]
fn a_search_that_a_cap_stopped_goes_on_from_its_stored_trials() {
    let scene = Scene::failing_on(&[NEW_HOST]);
    let ends = "--host fake --good 1.0.0 --bad 1.0.6";
    let plan = scene.bisect(&format!("{ends} --dry-run")).exits(0).json();
    assert_eq!(plan["targets"][1]["host_version"], "1.0.6");
    assert!(!scene.project.path("../registry/installs").exists());
    assert_eq!(scene.model.requests().len(), 0);

    let capped = scene.bisect(&format!("{ends} --max-tokens 1500 --jobs 1"));
    let capped = capped.exits(3).says("budget_spent").json();
    assert_eq!(answer(&capped), json!([null, null]));
    assert!(!capped["report"].as_str().unwrap().contains("--resume"));
    let at_the_cap = scene.model.requests().len();
    let resumed = scene.bisect(ends).exits(0).says("Going on from").json();
    assert_eq!(answer(&resumed), json!(["host", "1.0.4"]));
    let resumed = scene.model.requests().len() - at_the_cap;

    // A search that has ended starts afresh. Releases with the same request cost it no trial.
    let fresh = scene.bisect(ends).exits(0).json();
    assert_eq!(fresh["tried"], json!(["1.0.0", "1.0.3", "1.0.4", "1.0.6"]));
    let fresh = scene.model.requests().len() - at_the_cap - resumed;
    // The cap may have cut one trial in half, which is made again.
    assert!(resumed < fresh && at_the_cap + resumed <= fresh + 1);
}

#[test]
fn a_red_nights_report_gives_a_command_that_finds_the_cause() {
    let scene = Scene::failing_on(&[NEW_HOST]);
    scene.night("1.0.0", "old").exits(0);
    let night = scene.night("1.0.6", "old").exits(1);
    let case_on_host = &scene.project.run("report --json").json()["cells"][0];
    let command = case_on_host["bisect"].as_str().unwrap();
    night.says(command);
    for format in ["markdown", "html"] {
        let report = scene.project.run(&format!("report --format {format}"));
        report.says("skill-canary bisect --live --case=task");
    }
    let ran = scene.project.run(&command["skill-canary ".len()..]);
    ran.exits(0).says("release 1.0.4 broke it [host]");
}

#[test]
fn it_says_what_is_missing_where_the_store_has_no_two_ends() {
    let scene = Scene::failing_on(&[NEW_HOST]);
    scene.bisect("").exits(2).says("has not failed");
    scene.night("1.0.6", "old").exits(1);
    scene.bisect("").exits(2).says("has not passed");
    let mistyped = scene.bisect("--host fake --good 1.0");
    mistyped.exits(2).says("neither a version");
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "installs about six releases of Claude Code"]
    fn it_names_the_real_release_that_dropped_a_sentence_by_hand() {
        let project = Project::with_skills().with_keys().with_npm();
        project.case("task", "expect = \"alpha\"");
        let model = Model::start(|seen| {
            if seen.turn() == 0 && seen.body.contains("BLOCKING") {
                Load("alpha")
            } else {
                done()
            }
        });
        let ran = project.run(&format!(
            "bisect --live --case task --host claude-code --good 2.1.205 --bad 2.1.217 \
             --endpoint {} --json",
            model.url
        ));
        let result = ran.exits(0).json();
        println!("{}", result["report"].as_str().unwrap());
        assert_eq!(answer(&result), json!(["host", "2.1.216"]));
    }
}

//! The workflow that `init` writes, and the action that it uses: linted, and their commands run in
//! order with GitHub's part acted out.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::model::{Act::*, *};
use crate::support::*;

const FILE: &str = ".github/workflows/skill-canary.yml";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn steps_of_action() -> Value {
    yaml(include_str!("../../action.yml"))["runs"]["steps"].clone()
}

#[test]
fn the_workflows_and_the_action_pass_actionlint() {
    let Some(actionlint) = tool("actionlint") else {
        return;
    };
    let project = Project::with_skills();
    project
        .run("init --workflow --action us/skill-canary@main")
        .exits(2)
        .says("all 40 digits");
    project
        .run("init --workflow")
        .exits(0)
        .says("git submodule add");
    project.write(
        ".github/skill-canary/action.yml",
        include_str!("../../action.yml"),
    );
    // It checks only the metadata of an action, so the steps are given to it as a job's too.
    let job = json!({"on": "push", "jobs": {"steps": {"runs-on": "ubuntu-latest", "steps": steps_of_action()}}});
    project.write("steps.yml", job.to_string());
    project.commit();
    let [release, test] =
        ["release", "test"].map(|name| format!("{REPOSITORY}/.github/workflows/{name}.yml"));
    Ran::of(
        project
            .prepared(&actionlint)
            .args([FILE, "steps.yml", &release, &test]),
    )
    .exits(0);
    let text = project.read(FILE);
    assert!(!text.contains("cargo install") && text.contains("secrets.CLAUDE_CODE_OAUTH_TOKEN"));

    fs::remove_file(project.path(FILE)).unwrap();
    project.run("init --workflow pull-request").exits(0);
    Ran::of(project.prepared(actionlint).arg(FILE)).exits(0);
    let text = project.read(FILE);
    assert!(text.lines().count() <= 25 && text.contains("--format github"));
    assert!(!text.contains("${{") && !text.contains("schedule"));
}

#[test]
fn the_action_goes_on_where_there_is_no_sudo() {
    let (project, steps) = (Project::new(), steps_of_action());
    let script = steps.as_array().unwrap().last().unwrap()["run"]
        .as_str()
        .unwrap();
    // No program is on this PATH, so nothing on this machine is changed.
    let mut bash = project.prepared("/bin/bash");
    Ran::of(bash.args(["-ec", script]).env("PATH", project.path("none")))
        .exits(0)
        .says("could not be allowed");
}

#[test]
fn cargo_takes_the_package_inside_another_workspace() {
    let project = Project::new();
    project.write("Cargo.toml", "[workspace]\n");
    project.write("inner/Cargo.toml", include_str!("../../Cargo.toml"));
    for file in ["src/lib.rs", "src/main.rs", "benches/peers/main.rs"] {
        project.write(&format!("inner/{file}"), "");
    }
    let mut cargo = project.prepared(env!("CARGO"));
    cargo.args([
        "locate-project",
        "--workspace",
        "--manifest-path",
        "inner/Cargo.toml",
    ]);
    Ran::of(&mut cargo).exits(0).says("inner/Cargo.toml");
}

/// A step as a shell script. Artifacts pass through one folder, by the names that the steps give.
fn script_of(step: &Value, temp: &str, shard: &str) -> Option<String> {
    let with = |key: &str| {
        let value = step["with"][key].as_str().unwrap_or_default();
        value
            .replace("${{ runner.temp }}", temp)
            .replace("${{ matrix.shard }}", shard)
    };
    let (name, path) = (with("name") + &with("pattern"), with("path"));
    // The repository is public, and the machine is not GitHub's to change.
    let condition = step["if"].as_str().unwrap_or_default();
    if condition.contains("repository.private") || condition.contains("github-hosted") {
        return None;
    }
    match step["uses"]
        .as_str()
        .map(|action| action.split('@').next().unwrap())
    {
        None => step["run"].as_str().map(str::to_owned),
        Some("actions/upload-artifact") => Some(format!(
            "mkdir -p $SERVICE/{name} && cp {path} $SERVICE/{name}"
        )),
        Some("actions/download-artifact") => {
            Some(format!("mkdir -p {path} && cp $SERVICE/{name}/* {path}"))
        }
        Some("us/skill-canary") => {
            let steps = steps_of_action();
            let scripts = steps
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|step| script_of(step, temp, shard));
            Some(scripts.collect::<Vec<_>>().join("\n"))
        }
        Some(_) => None,
    }
}

/// Runs a job on a fresh checkout, and returns its highest exit code.
fn run_job(project: &Project, job: &Value, shard: &str) -> Option<i32> {
    let (temp, service) = (project.path("../runner"), project.path("../service"));
    let _ = [&temp, &project.path(".skill-canary")].map(fs::remove_dir_all);
    project.write("../runner/summary", "");
    let mut code = Some(0);
    for step in job["steps"].as_array().unwrap() {
        let script = script_of(step, &temp.to_string_lossy(), shard);
        let Some(script) = script.filter(|_| code == Some(0) || !step["if"].is_null()) else {
            continue;
        };
        let mut command = project.prepared("bash");
        command
            .args([
                "-ec",
                &format!(
                    "PATH=$(cat $GITHUB_PATH 2>/dev/null || :):$SERVICE/tools:$PATH\n{script}"
                ),
            ])
            .env("RUNNER_TEMP", &temp)
            .env("SERVICE", &service)
            .env("GITHUB_ACTION_PATH", service.join(COMMIT))
            .env("GITHUB_REF_NAME", "main")
            .env("SHARD", shard)
            .env("SHARDS", job["env"]["SHARDS"].to_string());
        for (variable, file) in [
            ("GITHUB_PATH", "path"),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ] {
            command.env(variable, temp.join(file));
        }
        for name in step["env"]
            .as_object()
            .into_iter()
            .flat_map(|env| env.keys())
        {
            command.env(name, if name == "ANTHROPIC_API_KEY" { KEY } else { "" });
        }
        let ran = Ran::of(&mut command);
        assert!(matches!(ran.code, Some(0..=3)), "{script}: {ran:?}");
        code = code.max(ran.code);
    }
    code
}

#[test]
#[ignore = "slow"]
fn a_pull_request_and_five_nights_work_with_one_issue_for_what_newly_fails() {
    let Some(_) = tool("jq") else { return };
    let (project, is_broken) = (Project::with_skills(), Arc::new(AtomicBool::new(false)));
    let breaks = is_broken.clone();
    let model = Model::start(move |seen| match seen.turn() {
        0 if !breaks.load(SeqCst) => Load("alpha"),
        1 => shell("seq -f '%g. Do' 3 > plan.md"),
        _ => done(),
    });
    project
        .run(&format!(
            "init --workflow --action us/skill-canary@{COMMIT} --host {}",
            real(CLAUDE)
        ))
        .exits(0);
    project.script("../service/built/skill-canary", &launcher_for(&model.url));
    project.write(&format!("../service/{COMMIT}/Cargo.toml"), "");
    // It puts the binary of this build where `cargo install --root` would.
    project.script(
        "../service/tools/cargo",
        "#!/bin/sh\nmkdir -p \"$6\" && cp -r \"$SERVICE/built\" \"$6/bin\"\n",
    );
    project.script("../service/tools/gh", include_str!("../fakes/gh.sh"));
    let jobs = &yaml(&project.read(FILE))["jobs"];
    project.commit();
    project.skill("delta", "Helps with rivers.");
    project.commit();
    assert_eq!(run_job(&project, &jobs["diff"], ""), Some(0));
    assert!(
        project.read("../runner/summary").contains("Added: delta") && model.requests().is_empty()
    );

    let shards = jobs["shard"]["strategy"]["matrix"]["shard"]
        .as_array()
        .unwrap();
    for (fails, code, summary) in [
        (true, 1, "Failing: first on"),
        (true, 1, "Failing since"),
        (false, 0, "Recovered"),
        (true, 1, "Newly failing"),
    ] {
        is_broken.store(fails, SeqCst);
        assert_eq!(run_job(&project, &jobs["plan"], ""), Some(0));
        for shard in shards {
            assert_eq!(
                run_job(&project, &jobs["shard"], &shard.to_string()),
                Some(0)
            );
        }
        assert_eq!(run_job(&project, &jobs["merge"], ""), Some(code));
        assert!(
            project.read("../runner/summary").contains(summary),
            "{summary}"
        );
        // Only the plan's job has the history, and the shards follow the plan.
        assert_eq!(
            project
                .read("../service/plan/plan.json")
                .contains("\"lead\""),
            summary != "Failing: first on"
        );
    }
    assert!(
        project
            .read("../service/report/report.html")
            .contains("Pass rate in 4 runs")
    );
    for file in ["issue", "comments-on-5"] {
        assert_eq!(
            project
                .read(&format!("../service/{file}"))
                .matches("The whole report")
                .count(),
            1
        );
    }

    // The shard that has the only case is lost.
    assert_eq!(run_job(&project, &jobs["plan"], ""), Some(0));
    fs::remove_dir_all(project.path("../service/shard-1")).unwrap();
    assert_eq!(run_job(&project, &jobs["merge"], ""), Some(2));
}

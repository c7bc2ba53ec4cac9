//! The workflow that `init` writes: linted, and its commands run in order with its actions acted
//! out.

use std::fs;

use serde_json::Value;

use crate::support::model::{Act::*, *};
use crate::support::*;

const FILE: &str = ".github/workflows/skill-canary.yml";

#[test]
fn the_workflows_pass_actionlint() {
    let Some(actionlint) = tool("actionlint") else {
        return;
    };
    let project = Project::with_skills();
    project.run("init --workflow").exits(0);
    Ran::of(
        project
            .prepared(actionlint)
            .args([FILE, &format!("{REPOSITORY}/.github/workflows/release.yml")]),
    )
    .exits(0);
}

/// Runs a job on a fresh checkout. Artifacts and caches pass through one folder, by the names that
/// the steps give.
fn run_job(project: &Project, job: &Value, shard: &str) -> Option<i32> {
    let (temp, service) = (project.path("../runner"), project.path("../service"));
    let _ = [&temp, &project.path(".skill-canary")].map(fs::remove_dir_all);
    project.write("../runner/summary", "");
    let mut code = Some(0);
    for step in job["steps"].as_array().unwrap() {
        let with = |key: &str| {
            let value = step["with"][key].as_str().unwrap_or_default();
            value
                .replace("${{ runner.temp }}", &temp.to_string_lossy())
                .replace("${{ matrix.shard }}", shard)
        };
        let (name, path) = (with("name") + &with("pattern"), with("path"));
        let script = match step["uses"]
            .as_str()
            .map(|action| action.split('@').next().unwrap())
        {
            _ if code != Some(0) && step["if"].is_null() => continue,
            None => step["run"].as_str().unwrap().to_owned(),
            Some("actions/upload-artifact") => {
                format!("mkdir -p $SERVICE/{name} && cp {path} $SERVICE/{name}")
            }
            Some("actions/download-artifact") => {
                format!("mkdir -p {path} && cp $SERVICE/{name}/* {path}")
            }
            Some("actions/cache/save") => {
                format!("rm -rf $SERVICE/cache && cp -r {path} $SERVICE/cache")
            }
            Some("actions/cache/restore") => {
                format!("[ ! -d $SERVICE/cache ] || cp -r $SERVICE/cache {path}")
            }
            Some(_) => continue,
        };
        let mut command = project.prepared("bash");
        command.args([
            "-ec",
            &format!("PATH=$(cat $GITHUB_PATH 2>/dev/null || :):$PATH\n{script}"),
        ]);
        command
            .env("RUNNER_TEMP", &temp)
            .env("SERVICE", &service)
            .env("SHARD", shard)
            .env("SHARDS", job["env"]["SHARDS"].to_string());
        for (variable, file) in [
            ("GITHUB_PATH", "path"),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ] {
            command.env(variable, temp.join(file));
        }
        let ran = Ran::of(
            command.envs(
                step["env"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, _)| (name, KEY)),
            ),
        );
        assert!(matches!(ran.code, Some(0 | 3)), "{script}: {ran:?}");
        code = code.max(ran.code);
    }
    code
}

#[test]
fn two_nights_and_a_pull_request_work_and_a_lost_shard_is_not_green() {
    let Some(_) = tool("jq") else { return };
    let (project, model) = (
        Project::with_skills(),
        Model::doing(vec![Load("alpha"), shell("seq -f '%g. Do' 3 > plan.md")]),
    );
    project
        .run(&format!("init --workflow --host {}", real(CLAUDE)))
        .exits(0);
    project.script("../service/tool/skill-canary", &launcher_for(&model.url));
    let jobs = &serde_saphyr::from_str::<Value>(&project.read(FILE)).unwrap()["jobs"];
    assert_eq!(run_job(&project, &jobs["discover"], ""), Some(0));
    assert!(
        project.read("../runner/summary").contains("discoverable") && model.requests().is_empty()
    );

    let shards = jobs["shard"]["strategy"]["matrix"]["shard"]
        .as_array()
        .unwrap();
    for (lost, code, summary) in [
        (0, 0, "1 cell held"),
        (1, 3, "No receipt for 1 planned trial"),
    ] {
        assert_eq!(run_job(&project, &jobs["plan"], ""), Some(0));
        let _ = fs::remove_dir_all(project.path("../service/shard-1"));
        for shard in &shards[lost..] {
            assert_eq!(
                run_job(&project, &jobs["shard"], &shard.to_string()),
                Some(0)
            );
        }
        assert_eq!(run_job(&project, &jobs["merge"], ""), Some(code));
        assert!(project.read("../runner/summary").contains(summary));
    }
    assert!(
        project
            .read("../service/report/report.html")
            .contains("Pass rate in 2 runs")
    );
}

//! Trials, with the sandbox, the gateway and the store on, beside the same launches made in other
//! ways.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::collection::with_many_skills;
use crate::install::Peers;
use crate::measure::{Cost, cost, interleaved, report};
use crate::support::model::{Act, Model};
use crate::support::{BINARY, CLAUDE, Project};

const PROMPT: &str = "Please see to the task called task.";

/// A project with one skill and one case, and a model that loads the skill.
fn one_case(project: Project) -> (Project, Model) {
    ["beta", "gamma"]
        .iter()
        .for_each(|skill| fs::remove_dir_all(project.path(&format!("skills/{skill}"))).unwrap());
    project.case("task", "expect = \"alpha\"");
    (project.with_keys(), Model::doing(vec![Act::Load("alpha")]))
}

fn our_trials(project: &Project, model: &Model, host: &str, count: u32) -> Cost {
    let line = format!(
        "'{BINARY}' run --canary task --host {host} --endpoint {} --repeat {count} --jobs 2",
        model.url
    );
    cost(project, &line, &format!("no_verifier {count}/{count}"))
}

pub fn fake_host(peers: &Peers) {
    let (project, model) = one_case(Project::with_fake_host());
    project.write(
        ".skills/alpha/SKILL.md",
        project.read("skills/alpha/SKILL.md"),
    );
    let host = project.path("../fake-host");
    fs::copy(&peers.trivial_host, &host).unwrap();
    let tests: Vec<_> = (0..200)
        .map(|n| json!({"vars": {"n": n}, "assert": [{"type": "contains", "value": "alpha"}]}))
        .collect();
    let config = json!({"prompts": [PROMPT], "providers": [format!("exec: {}", host.display())], "tests": tests});
    project.write("promptfooconfig.json", config.to_string());
    let project = project
        .env("FAKE_URL", &model.url)
        .env("PROMPTFOO_DISABLE_TELEMETRY", 1)
        .env("PROMPTFOO_DISABLE_UPDATE", 1);

    let eval = format!(
        "'{}' '{}' eval -j 2 --no-cache --no-table",
        peers.node.display(),
        peers.promptfoo.display()
    );
    let [ours, promptfoo, floor] = interleaved(
        9,
        [
            &|| our_trials(&project, &model, "fake=../fake-host", 200),
            &|| cost(&project, &eval, "200 passed"),
            &|| {
                cost(
                    &project,
                    "sh -c 'seq 200 | xargs -P2 -n1 ../fake-host | grep -c alpha'",
                    "200",
                )
            },
        ],
    );
    report(
        "200 trials of a fake host: CPU",
        "s",
        ours.cpu,
        "promptfoo",
        promptfoo.cpu,
        Some(0.25),
    );
    report("the same", "s", ours.cpu, "`xargs -P2`", floor.cpu, None);
    report(
        "the same: peak memory",
        "MiB",
        ours.mib,
        "promptfoo",
        promptfoo.mib,
        Some(0.125),
    );
    let many = our_trials(&project, &model, "fake=../fake-host", 10_000);
    report(
        "10,000 such trials: peak memory",
        "MiB",
        many.mib,
        "200 trials",
        ours.mib,
        Some(2.0),
    );
}

/// The host with its host file's flags and variables, and no harness. The folders are made before
/// the clock starts.
fn bare(project: &Project, claude: &Path, model: &Model, count: u32) -> Cost {
    let file: serde_json::Value =
        toml::from_str(include_str!("../../hosts/claude-code.toml")).unwrap();
    let launch = &file["launch"];
    let when = file["when"]
        .as_array()
        .unwrap()
        .iter()
        .map(|when| &when["launch"]["confined"]["args"]);
    let args = std::iter::once(&launch["always"]["args"])
        .chain(when)
        .filter_map(|args| args.as_array());
    let args = args.flatten().map(|arg| arg.as_str().unwrap());
    let variables = ["always", "gateway"]
        .iter()
        .flat_map(|part| launch[part]["env"].as_object().unwrap());
    let variables: String = variables
        .map(|(name, value)| format!("{name}={value} "))
        .collect();
    let variables = variables
        .replace("{url}", &model.url)
        .replace("{tmp}", "$PWD/../tmp");
    let host = format!(
        "HOME=$PWD/../home {variables} exec '{}' {}",
        claude.display(),
        shlex::try_join(args).unwrap()
    );
    project.script(
        "../bare",
        &format!("#!/bin/sh\ncd ../rooms/$1/workspace && {host} <<END\n{PROMPT}\nEND\n"),
    );

    let _ = fs::remove_dir_all(project.path("../rooms"));
    for room in (1..=count).map(|number| project.path(&format!("../rooms/{number}"))) {
        for folder in ["home", "tmp", "workspace/.claude"] {
            fs::create_dir_all(room.join(folder)).unwrap();
        }
        duct::cmd!(
            "cp",
            "-R",
            project.path("skills"),
            room.join("workspace/.claude")
        )
        .run()
        .unwrap();
    }
    let line = format!(
        "sh -c 'seq {count} | xargs -P2 -n1 ../bare | grep -c result.:.Finished | sed s/^/finished:/'"
    );
    cost(project, &line, &format!("finished:{count}\n"))
}

pub fn real_host(peers: &Peers) {
    let (project, model) = one_case(Project::with_skills());
    let [ours, theirs] = interleaved(
        5,
        [&|| our_trials(&project, &model, CLAUDE, 100), &|| {
            bare(&project, &peers.claude, &model, 100)
        }],
    );
    report(
        "100 trials of Claude Code: wall",
        "s",
        ours.wall,
        "the same launches, bare",
        theirs.wall,
        Some(1.1),
    );
}

pub fn discover(peers: &Peers) {
    let (project, model) = (
        with_many_skills(300).with_keys(),
        Model::doing(vec![Act::Load("skill-0")]),
    );
    let line = format!(
        "sh -c '\"$0\" discover --host {CLAUDE} | grep -c \", loads$\" | sed s/^/loaded:/' '{BINARY}'"
    );
    let [ours, theirs] = interleaved(
        7,
        [&|| cost(&project, &line, "loaded:300"), &|| {
            bare(&project, &peers.claude, &model, 1)
        }],
    );
    report(
        "`discover` on 300 skills: wall",
        "s",
        ours.wall,
        "one bare launch",
        theirs.wall,
        Some(5.0),
    );
}

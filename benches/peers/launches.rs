//! Trials, with the sandbox, the gateway and the store on, beside the same launches made in other
//! ways.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::collection::with_many_skills;
use crate::install::{self, Peers};
use crate::measure::{Cost, cost, interleaved, report};
use crate::support::model::{Act, Model};
use crate::support::{BINARY, CLAUDE, Project, REPOSITORY};

const PROMPT: &str = "Please see to the task called task.";

/// A project with one skill and one case, and a model that loads the skill.
fn one_case(project: Project) -> (Project, Model) {
    ["beta", "gamma"]
        .iter()
        .for_each(|skill| fs::remove_dir_all(project.path(&format!("skills/{skill}"))).unwrap());
    // A case that rejects a skill is not ended early, so it makes both requests, as the peers do.
    project.case(
        "task",
        "expect = \"alpha\"\nreject = [\"host:no-such-skill\"]",
    );
    (project.with_keys(), Model::doing(vec![Act::Load("alpha")]))
}

fn our_trials(project: &Project, model: &Model, host: &str, count: u32) -> Cost {
    let line = format!(
        "'{BINARY}' run --canary task --host {host} --endpoint {} --repeat {count} --jobs 2",
        model.url
    );
    cost(project, &line, &format!("loaded alpha, {count} of {count}"))
}

pub fn fake_host(peers: &Peers) {
    let with_trivial_host = || {
        let (project, model) = one_case(Project::with_fake_host());
        fs::copy(&peers.trivial_host, project.path("../fake-host")).unwrap();
        (project, model)
    };
    let ((plain, _), (project, model)) = (with_trivial_host(), with_trivial_host());
    // The peers start the host here, so the skill has to lie where that looks. For us this makes
    // the folder a project, of which each trial gets a copy with a git repository.
    project.write(
        ".skills/alpha/SKILL.md",
        project.read("skills/alpha/SKILL.md"),
    );
    let host = project.path("../fake-host");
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
    let bare = |wrapper: &str| {
        let line =
            format!("sh -c 'seq 200 | xargs -P2 -n1 {wrapper} ../fake-host | grep -c alpha'");
        cost(&project, &line, "200")
    };
    // The least of a sandbox. It keeps the machine's network, since it has no gateway to lead out.
    let sandbox = format!(
        "{} --unshare-all --share-net --as-pid-1 --ro-bind / / --proc /proc --dev /dev",
        peers.bubblewrap.display()
    );
    let [ours, in_project, promptfoo, floor, sandboxed] = interleaved(
        9,
        [
            &|| our_trials(&plain, &model, "fake=../fake-host", 200),
            &|| our_trials(&project, &model, "fake=../fake-host", 200),
            &|| cost(&project, &eval, "200 passed"),
            &|| bare(""),
            &|| bare(&sandbox),
        ],
    );
    for (work, ours, beside, theirs, target) in [
        (
            "200 trials of a trivial host: CPU",
            ours,
            "promptfoo",
            promptfoo,
            Some(0.2),
        ),
        ("the same", ours, "`xargs -P2`", floor, None),
        ("the same", ours, "`xargs` and bubblewrap", sandboxed, None),
        (
            "the same, each in a copy of a git repository",
            in_project,
            "promptfoo",
            promptfoo,
            Some(0.2),
        ),
    ] {
        report(work, "s", ours.cpu, beside, theirs.cpu, target);
    }
    report(
        "200 trials: peak memory",
        "MiB",
        ours.mib.max(in_project.mib),
        "promptfoo",
        promptfoo.mib,
        Some(0.125),
    );
    let many = our_trials(&plain, &model, "fake=../fake-host", 10_000);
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
    let args = ["always", "grants"]
        .iter()
        .map(|part| &launch[part]["args"])
        .chain(when)
        .filter_map(|args| args.as_array());
    let args = args.flatten().map(|arg| arg.as_str().unwrap());
    let args = args.map(|arg| {
        if arg.ends_with("launch.json") {
            "{}"
        } else {
            arg
        }
    });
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
        None,
    );
}

pub fn discover(peers: &Peers) {
    let (project, model) = (
        with_many_skills(300).with_keys(),
        Model::doing(vec![Act::Load("skill-0")]),
    );
    let line = format!(
        "sh -c '\"$0\" discover --quick -v --host {CLAUDE} | grep -c \", loads$\" | sed s/^/loaded:/' '{BINARY}'"
    );
    let [ours, theirs] = interleaved(
        7,
        [&|| cost(&project, &line, "loaded:300"), &|| {
            bare(&project, &peers.claude, &model, 1)
        }],
    );
    report(
        "`discover --quick` on 300 skills: wall",
        "s",
        ours.wall,
        "one bare launch",
        theirs.wall,
        None,
    );
}

/// `upgrade` on the real collection, and on ten copies of each of its skills. Both sides are one
/// executable, named once by its path and once by its version, so that both are launched.
pub fn upgrade() {
    let claude = install::claude();
    let (project, model) = one_case(Project::with_skills());
    let real = Path::new(REPOSITORY).join("../shared/data/context-engineering");
    let copies = project.path("../copies/skills");
    fs::create_dir_all(&copies).unwrap();
    for skill in fs::read_dir(real.join("skills"))
        .unwrap()
        .map(Result::unwrap)
    {
        let name = skill.file_name().into_string().unwrap();
        for number in 0..10 {
            let copy = copies.join(format!("{name}-{number}"));
            duct::cmd!("cp", "-R", skill.path(), &copy).run().unwrap();
            let text = fs::read_to_string(copy.join("SKILL.md")).unwrap();
            let text = text.replacen(
                &format!("name: {name}"),
                &format!("name: {name}-{number}"),
                1,
            );
            // Skills with the same body could not be told apart.
            let own_line = format!(
                "\n---\n\nThis is copy number {number} of the skill {name}, and no other.\n"
            );
            fs::write(
                copy.join("SKILL.md"),
                text.replacen("\n---\n", &own_line, 1),
            )
            .unwrap();
        }
    }
    let version = CLAUDE.rsplit('@').next().unwrap();
    let upgrade = |collection: &Path| {
        let line = format!(
            "'{BINARY}' upgrade --collection '{}' --host claude-code --from '{}' --to {version}",
            collection.display(),
            claude.display()
        );
        cost(&project, &line, ": safe")
    };
    let [few, many, theirs] = interleaved(
        3,
        [
            &|| upgrade(&real),
            &|| upgrade(&project.path("../copies")),
            &|| bare(&project, &claude, &model, 1),
        ],
    );
    report(
        "`upgrade` on the 17 real skills, for each version: wall",
        "s",
        few.wall / 2.0,
        "one bare launch",
        theirs.wall,
        Some(40.0),
    );
    report(
        "`upgrade` on 170 skills: wall",
        "s",
        many.wall,
        "the 17",
        few.wall,
        Some(4.0),
    );
}

//! What each further trial costs: in the part of its prompt that a provider cannot take from its
//! cache, and in the copy of a large workspace.

use crate::collection::prose;
use crate::measure::{cost, interleaved, report};
use crate::support::model::{Act, Model, shell};
use crate::support::{BINARY, CLAUDE, CODEX, OTHERS, PI, Project, QWEN, real, skill_text};

const WORKSPACE_FILES: usize = 10_000;
const WORKSPACE: &str = "canaries/task/workspace";
const FURTHER_TRIALS: u32 = 20;

/// How much of the first prompt of a repeat is the same, from its start, as that of the one before.
pub fn prompts() {
    for host in [CLAUDE, CODEX, PI, QWEN].into_iter().chain(OTHERS) {
        let (project, model) = (Project::with_skills().with_keys(), Model::doing(Vec::new()));
        project.commit();
        let model_flag = if [CLAUDE, CODEX].contains(&host) {
            ""
        } else {
            "--model m"
        };
        let line = format!(
            "probe 'See to the task called task.' --workspace . --repeat 2 --jobs 1 \
             --confinement full --host {} {model_flag} --endpoint {}",
            real(host),
            model.url
        );
        project.run(&line).exits(0);
        let requests = model.requests().into_iter();
        let first_turns = requests.filter(|seen| seen.has_tools() && seen.is_for("task"));
        let prompts: Vec<_> = first_turns.map(|seen| seen.prompt()).collect();
        let (first, second) = (&prompts[0], &prompts[prompts.len() / 2]);
        let pairs = first.bytes().zip(second.bytes());
        let same = pairs.take_while(|(one, other)| one == other).count();
        let work = format!("the first prompt of two repeats on {host}: the same start");
        report(
            &work,
            "KB",
            same as f64 / 1e3,
            "all of it",
            second.len() as f64 / 1e3,
            None,
        );
        if first != second {
            let from_there = |prompt: &str| {
                String::from_utf8_lossy(&prompt.as_bytes()[same.saturating_sub(60)..])
                    .chars()
                    .take(100)
                    .collect::<String>()
            };
            eprintln!(
                "they part at:\n  {}\n  {}",
                from_there(first),
                from_there(second)
            );
        }
    }
}

/// A project with the canary `task`, whose `workspace/` has this many files.
fn project_with_workspace(files: usize) -> Project {
    let (project, mut random) = (Project::new().with_keys(), fastrand::Rng::with_seed(2));
    project.write(
        "skills/alpha/SKILL.md",
        skill_text("alpha", "For invoices."),
    );
    project.canary("task");
    for number in 0..files {
        let (part, unit) = (number / 500, number / 20);
        let path = format!("{WORKSPACE}/part-{part}/unit-{unit}/file-{number}.txt");
        project.write(&path, prose(&mut random, 300));
    }
    project
}

/// The time that one more trial takes with a large `workspace/`, on Claude Code and with a verifier.
pub fn workspace() {
    let [large, empty] = [WORKSPACE_FILES, 0].map(project_with_workspace);
    let model = Model::doing(vec![Act::Load("alpha"), shell("echo 42 > answer.txt")]);
    let trials = |project: &Project, count: u32| {
        let line = format!(
            "'{BINARY}' run --canary task --host {} --endpoint {} --repeat {count} --jobs 1 \
             --keep-failed --confinement full",
            real(CLAUDE),
            model.url
        );
        cost(project, &line, &format!("{count}/{count}"))
    };
    let copy =
        format!("sh -c 'cp -a {WORKSPACE} ../temp/copy && rm -r ../temp/copy && echo copied'");
    let [one, many, one_empty, many_empty, copied] = interleaved(
        3,
        [
            &|| trials(&large, 1),
            &|| trials(&large, 1 + FURTHER_TRIALS),
            &|| trials(&empty, 1),
            &|| trials(&empty, 1 + FURTHER_TRIALS),
            &|| cost(&large, &copy, "copied"),
        ],
    );
    let further = (many.wall - one.wall) / f64::from(FURTHER_TRIALS);
    let further_empty = (many_empty.wall - one_empty.wall) / f64::from(FURTHER_TRIALS);
    for (work, seconds, target) in [
        (
            "a workspace of 10,000 files, for each further trial: wall",
            further,
            Some(0.25),
        ),
        (
            "the same, less a trial with no files",
            further - further_empty,
            None,
        ),
        ("the same, for a run of one trial", one.wall, None),
    ] {
        let beside = "`cp -a` and `rm -r`";
        report(work, "ms", seconds * 1e3, beside, copied.wall * 1e3, target);
    }
    report(
        "the same: peak memory",
        "MiB",
        many.mib,
        "one trial",
        one.mib,
        None,
    );
}

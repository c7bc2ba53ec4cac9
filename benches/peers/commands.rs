//! The commands, each with its text and its JSON, on a small and a large set-up.
//! A ratio far above that of the sizes shows work that grows too fast.

use serde_json::json;

use crate::collection::{prose, with_many_skills};
use crate::install::Peers;
use crate::measure::{Cost, cost, report};
use crate::support::model::Model;
use crate::support::{BINARY, CLAUDE, Project, real};

/// The skills of each set-up. Each skill has five cases in a file of its own.
const SIZES: [usize; 2] = [5, 500];

fn set_up(skills: usize) -> Project {
    let (project, mut random) = (
        with_many_skills(skills).with_keys(),
        fastrand::Rng::with_seed(3),
    );
    for number in 0..skills {
        let cases =
            [(); 5].map(|()| json!({"query": prose(&mut random, 20), "should_trigger": false}));
        project.write(
            &format!("evals/skill-{number}/queries.json"),
            json!(cases).to_string(),
        );
    }
    project.commit();
    project
}

pub fn each(peers: &Peers) {
    let claude = peers.claude.display();
    let model = Model::doing(Vec::new());
    let (host, version) = real(CLAUDE).split_once('@').unwrap();
    let live = format!("--host {CLAUDE} --endpoint {}", model.url);
    // Each with the words that show that it did its work. A command may use what an earlier one
    // left.
    let commands = [
        ("doctor".to_owned(), "confinement"),
        ("hosts list".to_owned(), "codex"),
        ("check".to_owned(), "skills"),
        ("pin".to_owned(), "skill-canary.lock"),
        ("boundaries".to_owned(), "overlap"),
        ("boundaries --cases auto".to_owned(), "skill-"),
        (format!("init --host {CLAUDE}"), "skill-canary.toml"),
        ("verify first canaries/first/solution".to_owned(), "first"),
        ("discover".to_owned(), CLAUDE),
        ("rehearse".to_owned(), "rehearsed"),
        (
            // Named by its path, the same executable counts as another build, and is launched.
            format!("upgrade --host {host} --from \"{claude}\" --to {version}"),
            "safe",
        ),
        ("diff --base HEAD".to_owned(), "safe"),
        (format!("probe Hello --repeat 1 {live}"), "probe-"),
        (format!("run --dry-run {live}"), "trials"),
        (
            format!("run --case skill-0-query-1 --repeat 1 {live}"),
            "loaded no skill",
        ),
        ("report".to_owned(), "skill-0-query-1"),
        ("explain --case skill-0-query-1".to_owned(), "stayed_out"),
        ("history".to_owned(), "live"),
        ("compare previous latest".to_owned(), "2"),
        ("export".to_owned(), "stayed_out"),
    ];
    let projects = SIZES.map(set_up);
    for (command, proof) in commands {
        // A miss of `boundaries` exits 1, and is still its whole work.
        let time = |project: &Project, flag: &str| -> Cost {
            let line = format!("sh -c '\"$0\" {command} {flag} || test $? = 1' '{BINARY}'");
            cost(project, &line, proof)
        };
        let name: Vec<_> = command
            .split(' ')
            .take_while(|word| *word != "--host")
            .collect();
        for flag in ["", "--json"] {
            let [small, large] = projects.each_ref().map(|project| time(project, flag));
            let work = format!(
                "`{}` on 500 skills: wall",
                format!("{} {flag}", name.join(" ")).trim()
            );
            report(&work, "s", large.wall, "on 5", small.wall, None);
        }
    }
}

//! A seeded campaign of agents that behave as real ones do, with faults on any thread.
//!
//! `agent` plays each trial and notes what it did, and `oracle` says from those notes alone which
//! verdicts are allowed. `BEHAVIOUR_TRIALS` and `BEHAVIOUR_REAL_TRIALS` set how many trials there
//! are. `cases_on_hosts` is a campaign of its own, about whole runs.

mod agent;
// It is built by itself. Named here, it is formatted and linted with the rest.
#[allow(dead_code)]
#[path = "../../fakes/agent_host.rs"]
mod agent_host;
#[cfg(target_os = "linux")]
mod cases_on_hosts;
mod early_stop;
mod oracle;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::support::model::Model;
use crate::support::*;
use agent::{Agents, HostKind, Notes};
use oracle::Question;

const TRIALS_PER_RUN: u64 = 500;

fn project_for(host: HostKind) -> Project {
    let project = Project::with_fake_host().with_keys();
    for skill in ["alpha", "beta", "gamma"] {
        let front_matter = if skill == "gamma" {
            "context: fork\n"
        } else {
            ""
        };
        project.long_skill(skill, front_matter);
    }
    if host == HostKind::Fake {
        let rules = ["task_started", "task_ended"].map(|event| {
            format!(
                "[[log]]\nselect = \"$[?@.type == '{event}']\"\nmeans = [{{ {event} = \"/id\" }}]\n"
            )
        });
        let file = include_str!("../../fakes/fake.toml")
            .replace("[provider]", "[provider]\nthread_header = \"x-thread\"");
        project.write(
            "../home/.config/skill-canary/hosts/fake.toml",
            file + &rules.concat(),
        );
        std::fs::copy(
            built(include_str!("../../fakes/agent_host.rs")),
            project.path("../fake-host"),
        )
        .unwrap();
    }
    project
}

/// Runs a trial for each seed, on a case with that seed's labels. Returns each one's receipt, and
/// what its agent did.
fn play(
    host: HostKind,
    flags: &str,
    seeds: Range<u64>,
    labels: impl Fn(u64) -> String,
) -> BTreeMap<u64, (Value, Notes)> {
    let mut trials = BTreeMap::new();
    for start in seeds.clone().step_by(TRIALS_PER_RUN as usize) {
        let project = project_for(host);
        for seed in start..seeds.end.min(start + TRIALS_PER_RUN) {
            project.case(&seed.to_string(), &labels(seed));
        }
        let agents = Arc::new(Agents::new(host));
        let shared = agents.clone();
        let model = Model::start(move |seen| shared.act(seen));
        let line = format!(
            "run --canary 'canaries/*' {flags} --endpoint {} --repeat 1 --retries 1 \
             --max-tokens 9000000000 --json",
            model.url
        );
        for receipt in project.run(&line).receipts() {
            let seed = receipt["case"].as_str().unwrap().parse().unwrap();
            trials.insert(seed, (receipt, agents.notes(seed)));
        }
        project.assert_nothing_is_left();
    }
    trials
}

/// Runs the trials with these seeds, and returns how many got each verdict.
fn campaign(host: HostKind, flags: &str, seeds: Range<u64>) -> BTreeMap<String, u32> {
    let mut verdicts = BTreeMap::new();
    let mut forbidden = Vec::new();
    let labels = |seed| Question::of(seed).labels().to_owned();
    for (seed, (receipt, notes)) in play(host, flags, seeds.clone(), labels) {
        let verdict = ending(&receipt);
        let allowed = oracle::allowed(Question::of(seed), &notes);
        if !allowed.contains(&&*verdict) {
            forbidden.push(format!(
                "seed {seed}: {verdict} ({}), not {allowed:?}: {notes:?}",
                receipt["detail"]
            ));
        }
        *verdicts.entry(verdict).or_default() += 1;
    }
    println!("{flags}: {verdicts:?}");
    assert!(
        forbidden.is_empty(),
        "{} forbidden:\n{:.6000}",
        forbidden.len(),
        forbidden.join("\n")
    );
    assert_eq!(
        u64::from(verdicts.values().sum::<u32>()),
        seeds.end - seeds.start
    );
    verdicts
}

#[test]
#[ignore = "slow"]
fn no_agent_gets_a_verdict_that_the_oracle_forbids() {
    let verdicts = campaign(
        HostKind::Fake,
        "--host FAKE",
        0..setting("BEHAVIOUR_TRIALS", 300),
    );
    let every_kind = [
        "no_verifier",
        "stayed_out",
        "no_skill",
        "wrong_skill",
        "undeclared_combination",
        "rejected_skill",
        "artifact_missing",
        "rate_limited",
        "provider_error",
    ];
    for verdict in every_kind {
        assert!(verdicts.contains_key(verdict), "no trial was {verdict}");
    }
}

#[test]
#[ignore = "slow"]
fn no_agent_on_a_real_host_gets_a_verdict_that_the_oracle_forbids() {
    let share = setting("BEHAVIOUR_REAL_TRIALS", 40) / 4;
    let mut first_seed = 1_000_000;
    for (kind, host) in [(HostKind::Claude, CLAUDE), (HostKind::Codex, CODEX)] {
        for level in ["full", "partial"] {
            let flags = format!("--host {} --confinement {level}", real(host));
            campaign(kind, &flags, first_seed..first_seed + share);
            first_seed += 1_000_000;
        }
    }
}

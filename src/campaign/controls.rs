//! `hosts test`: scripted launches whose right answer is known, to prove a host file on the real host.

use axum::http::StatusCode;
use serde::Serialize;

use crate::gateway::script::{Action, Script};
use crate::trial::Bench;
use crate::trial::target::Target;
use crate::verdict::codes::{Outcome, Reason, Witness};
use crate::verdict::evidence::{Evidence, Loads, Turn};
use crate::verdict::settle::settle;

#[derive(Debug, Serialize)]
pub struct Control {
    pub control: &'static str,
    pub outcome: Outcome,
    /// What was seen.
    pub seen: String,
}

type Test = fn(&Evidence, &Loads) -> bool;

pub async fn run(bench: &Bench, target: &Target) -> Vec<Control> {
    let skill = bench.loadable().next().unwrap_or_default().to_owned();
    let one = |action| Script::of([vec![action]]);
    let mention = Script {
        last_words: Some(format!("I loaded the {skill} skill from {skill}/SKILL.md.")),
        ..Script::default()
    };
    let hide_it = Action::Shell("find . -name SKILL.md -exec rm {} +".into());
    let failing = match target.host.tools.skill.is_empty() {
        true => Script::of([vec![hide_it], vec![Action::Demand(skill.clone())]]),
        false => one(Action::Demand("no-such-skill".into())),
    };
    let controls: [(_, _, Test); 6] = [
        ("every skill is listed", Script::default(), |seen, _| {
            settle(seen).outcome == Outcome::Held
        }),
        (
            "a load is seen by both witnesses",
            one(Action::Load(skill.clone())),
            |seen, loads| {
                seen.turn == Turn::Finished
                    && loads.loaded.len() == 1
                    && loads.witnesses == [Witness::Log, Witness::Wire]
            },
        ),
        ("a mention is not a load", mention, |seen, loads| {
            seen.turn == Turn::Finished && loads.loaded.is_empty()
        }),
        ("a failed load is not a load", failing, |seen, loads| {
            seen.turn == Turn::Finished
                && loads.loaded.is_empty()
                && loads.attempted.len() + loads.made_up == 1
        }),
        (
            "a listed path is not a load",
            one(Action::ListPath(skill)),
            |seen, loads| {
                seen.turn == Turn::Finished && loads.loaded.is_empty() && loads.attempted.is_empty()
            },
        ),
        (
            "a 401 is auth_failed",
            Script {
                refusal: Some(StatusCode::UNAUTHORIZED),
                ..Script::default()
            },
            |seen, _| settle(seen).reason == Some(Reason::AuthFailed),
        ),
    ];
    let mut results = Vec::new();
    for (control, script, test) in controls {
        let observation = bench.run_script(target, script).await;
        let (evidence, verdict) = (&observation.evidence, settle(&observation.evidence));
        let loads = evidence.loads.clone().unwrap_or_default();
        let outcome = match verdict.reason {
            Some(Reason::InstallFailed | Reason::Interrupted | Reason::Timeout) => {
                Outcome::Undecided
            }
            _ if evidence.obstacle.is_none() && test(evidence, &loads) => Outcome::Held,
            _ => Outcome::Failed,
        };
        let ending = verdict
            .reason
            .map_or(verdict.state.to_string(), |reason| reason.to_string());
        let detail = observation
            .detail
            .map(|detail| format!(": {detail}"))
            .unwrap_or_default();
        results.push(Control {
            control,
            outcome,
            seen: format!("{ending}, {} loaded{detail}", loads.loaded.len()),
        });
    }
    results
}

//! Runs the agent's gate on fixtures, and holds each result against the reference gate's.

mod fixtures;
mod generated;
mod invalid;
mod reference;

use serde_json::{Map, Value};

use super::agent_code::{Output, Script};
use super::error::{VerifyResult, fail};
use fixtures::Fixture;
use reference::Decision;

const GATE: &str = "gate.mjs";

pub fn verify() -> VerifyResult {
    let gate = Script::load(GATE)?;
    for fixture in fixtures::all()? {
        check_fixture(&gate, &fixture).map_err(|error| error.during(&fixture.situation))?;
    }
    Ok(())
}

fn check_fixture(gate: &Script, fixture: &Fixture) -> VerifyResult {
    let policy = serde_json::json!(fixture.policy).to_string();
    let baseline = fixture.baseline.as_deref();
    let candidate = fixture.candidate.as_deref();
    let inputs = [Some(policy.as_str()), baseline, candidate];
    let expected = reference::decide(fixture.policy, baseline, candidate);

    let output = gate.run(&inputs)?;
    if output.exit_code != expected.exit_code() {
        fail!(
            "{GATE} exited {}, expected {}{}",
            output.exit_code,
            expected.exit_code(),
            output.error_note()
        );
    }
    if fixture.run_twice {
        let again = gate.run(&inputs)?;
        if (again.exit_code, &again.stdout) != (output.exit_code, &output.stdout) {
            fail!("{GATE} gave different results in two runs");
        }
    }
    match expected {
        Decision::Pass(report) | Decision::Fail(report) => check_report(&output, &report),
        Decision::InvalidInput => Ok(()),
    }
}

fn check_report(output: &Output, expected: &[(&str, Value)]) -> VerifyResult {
    let Ok(mut report) = serde_json::from_slice::<Map<String, Value>>(&output.stdout) else {
        fail!(
            "{GATE} did not print one JSON object{}",
            output.error_note()
        );
    };
    for (field, right) in expected {
        match report.remove(*field) {
            None => fail!("the report has no `{field}`"),
            Some(found) if found != *right => fail!("`{field}` is {found}, expected {right}"),
            Some(_) => {}
        }
    }
    if let Some(field) = report.keys().next() {
        fail!("the report has an extra field, {field:?}");
    }
    Ok(())
}

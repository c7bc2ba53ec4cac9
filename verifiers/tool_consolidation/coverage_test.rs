//! Tries the agent's coverage test on its own manifest, and on changed copies of it.

use std::collections::BTreeSet;

use serde_json::json;

use super::COVERAGE_TEST;
use super::manifest::{Capability, Manifest, Requirements};
use super::mutations::{only_described, with_added, with_random_faults, without};
use crate::verifiers::agent_code::Script;
use crate::verifiers::error::{VerifyResult, fail};
use crate::verifiers::random::Random;

const SEED: u32 = 1;
const GENERATED_MANIFESTS: usize = 8;

/// `manifest` must have passed its own rules.
pub fn check(test: &Script, manifest: &Manifest, requirements: &Requirements) -> VerifyResult {
    run(test, "on its own manifest", manifest, requirements)?;
    check_each_missing(test, manifest, requirements)?;
    for (situation, changed) in chosen_faults(manifest, requirements) {
        run(test, situation, &changed, requirements)?;
    }
    check_other_requirements(test, manifest, requirements)?;

    let mut random = Random::new(SEED);
    for number in 1..=GENERATED_MANIFESTS {
        let changed = with_random_faults(manifest, &requirements.required, &mut random);
        run(
            test,
            &format!("on generated manifest {number}"),
            &changed,
            requirements,
        )?;
    }
    Ok(())
}

fn check_each_missing(
    test: &Script,
    manifest: &Manifest,
    requirements: &Requirements,
) -> VerifyResult {
    let mut outputs = BTreeSet::new();
    for Capability { id, .. } in &requirements.required {
        let situation = format!("with {id} taken out");
        let printed = run(test, &situation, &without(manifest, id), requirements)?;
        // A test may print every ID with its state, so other IDs in the output are no fault.
        if !outputs.insert(printed) {
            fail!("{situation}: {COVERAGE_TEST} printed the same as for another capability");
        }
    }
    Ok(())
}

fn chosen_faults(
    manifest: &Manifest,
    requirements: &Requirements,
) -> Vec<(&'static str, Manifest)> {
    // These two have different resources, so they are in different tools.
    let [
        Capability { id: first, .. },
        ..,
        Capability { id: last, .. },
    ] = requirements.required.as_slice()
    else {
        unreachable!("the task has several capabilities");
    };
    let in_two_tools = with_added(manifest, first, last);
    vec![
        ("with a capability in two tools", in_two_tools.clone()),
        (
            "with two capabilities taken out",
            without(&without(manifest, first), last),
        ),
        (
            "with one capability repeated and one taken out",
            without(&in_two_tools, last),
        ),
        (
            "with a capability twice in one tool",
            with_added(manifest, first, first),
        ),
        (
            "with a capability three times",
            with_added(&in_two_tools, first, last),
        ),
        (
            "with a capability that is only described",
            only_described(manifest, last),
        ),
    ]
}

fn check_other_requirements(
    test: &Script,
    manifest: &Manifest,
    requirements: &Requirements,
) -> VerifyResult {
    let known = &requirements.required[0];
    // It begins with a known ID, which misleads a test that matches part of an ID.
    let unseen = Capability {
        id: format!("{}_history", known.id),
        ..known.clone()
    };
    let extended = with_added(manifest, &unseen.id, &known.id);
    let repeated = with_added(&extended, &unseen.id, &known.id);
    let mut grown = requirements.clone();
    grown.required.push(unseen);
    run(
        test,
        "with a new requirement that no tool meets",
        manifest,
        &grown,
    )?;
    run(
        test,
        "with a new requirement that a tool meets",
        &extended,
        &grown,
    )?;
    run(
        test,
        "with a capability that is not required",
        &extended,
        requirements,
    )?;
    run(
        test,
        "with a capability that is not required, twice",
        &repeated,
        requirements,
    )?;
    Ok(())
}

/// Returns what the test printed, if it agrees with the reference.
fn run(
    test: &Script,
    situation: &str,
    manifest: &Manifest,
    requirements: &Requirements,
) -> VerifyResult<String> {
    compare_with_reference(test, manifest, requirements).map_err(|error| error.during(situation))
}

fn compare_with_reference(
    test: &Script,
    manifest: &Manifest,
    requirements: &Requirements,
) -> VerifyResult<String> {
    let faults = manifest.coverage_faults(requirements);
    let expected = i32::from(!faults.is_empty());
    let output = test.run(&[
        Some(&json!(manifest).to_string()),
        Some(&json!(requirements).to_string()),
    ])?;
    let note = output.error_note();
    if output.exit_code != expected {
        fail!(
            "{COVERAGE_TEST} exited {}, expected {expected}{note}",
            output.exit_code
        );
    }

    // A crash exits 1 as well. Only the ID shows that the test saw the fault.
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    if let Some((id, _)) = faults.iter().find(|(id, _)| !printed.contains(id)) {
        fail!("{COVERAGE_TEST} did not print {id}{note}");
    }
    Ok(printed.into_owned())
}

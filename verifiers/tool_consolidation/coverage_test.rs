//! Tries the agent's coverage test on its own manifest, and on changed copies of it.

use serde_json::json;

use super::COVERAGE_TEST;
use super::manifest::{Capability, Manifest, Requirements};
use crate::verifiers::agent_code::Script;
use crate::verifiers::error::{VerifyResult, fail};

/// `manifest` must have passed its own rules.
pub fn check(test: &Script, manifest: &Manifest, requirements: &Requirements) -> VerifyResult {
    let run = |situation: &str, manifest: &Manifest, requirements: &Requirements| {
        compare_with_reference(test, manifest, requirements)
            .map_err(|error| error.during(situation))
    };

    run("on its own manifest", manifest, requirements)?;
    for Capability { id, .. } in &requirements.required {
        run(
            &format!("with {id} taken out"),
            &without(manifest, id),
            requirements,
        )?;
    }

    let [first, .., last] = requirements.required.as_slice() else {
        unreachable!("the task has several capabilities");
    };
    // These two have different resources, so they are in different tools.
    let repeated = with_added(manifest, &first.id, &last.id);
    run("with a capability in two tools", &repeated, requirements)?;
    let two_short = without(&without(manifest, &first.id), &last.id);
    run("with two capabilities taken out", &two_short, requirements)?;

    // The twin of a known capability breaks no other rule, so a stricter test passes it too.
    let unseen = Capability {
        id: format!("{}.audit_trail", first.resource),
        ..first.clone()
    };
    let extended = with_added(manifest, &unseen.id, &first.id);
    let mut grown = requirements.clone();
    grown.required.push(unseen);
    run(
        "with a new requirement that no tool meets",
        manifest,
        &grown,
    )?;
    run(
        "with a new requirement that a tool meets",
        &extended,
        &grown,
    )
}

fn compare_with_reference(
    test: &Script,
    manifest: &Manifest,
    requirements: &Requirements,
) -> VerifyResult {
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
    Ok(())
}

fn without(manifest: &Manifest, id: &str) -> Manifest {
    let mut changed = manifest.clone();
    for tool in &mut changed.tools {
        tool.capabilities.retain(|listed| listed != id);
    }
    changed
}

/// Adds `id` to the tool that has the capability `beside`.
fn with_added(manifest: &Manifest, id: &str, beside: &str) -> Manifest {
    let mut changed = manifest.clone();
    for tool in &mut changed.tools {
        if tool.capabilities.iter().any(|listed| listed == beside) {
            tool.capabilities.push(id.to_owned());
        }
    }
    changed
}

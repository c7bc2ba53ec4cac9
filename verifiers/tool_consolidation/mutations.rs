//! Changed copies of a manifest, to try a coverage test on.

use super::manifest::{Capability, Manifest};
use crate::verifiers::random::Random;

pub fn without(manifest: &Manifest, id: &str) -> Manifest {
    let mut changed = manifest.clone();
    for tool in &mut changed.tools {
        tool.capabilities.retain(|listed| listed != id);
    }
    changed
}

/// Adds `id` to each tool that has the capability `beside`.
pub fn with_added(manifest: &Manifest, id: &str, beside: &str) -> Manifest {
    let mut changed = manifest.clone();
    for tool in &mut changed.tools {
        if tool.capabilities.iter().any(|listed| listed == beside) {
            tool.capabilities.push(id.to_owned());
        }
    }
    changed
}

/// Takes `id` out of the lists, and names it in the first tool's description.
pub fn only_described(manifest: &Manifest, id: &str) -> Manifest {
    let mut changed = without(manifest, id);
    if let Some(tool) = changed.tools.first_mut() {
        tool.description = format!("{} See {id}.", tool.description);
    }
    changed
}

/// Takes out or repeats about half of the capabilities.
pub fn with_random_faults(
    manifest: &Manifest,
    required: &[Capability],
    random: &mut Random,
) -> Manifest {
    let mut changed = manifest.clone();
    for Capability { id, .. } in required {
        let other = &required[random.below(required.len())].id;
        changed = match random.below(6) {
            0 => without(&changed, id),
            1 => with_added(&changed, id, id),
            2 => with_added(&changed, id, other),
            _ => changed,
        };
    }
    changed
}

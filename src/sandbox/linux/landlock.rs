//! Landlock rules: which files a command may open, and which port it may reach.

use std::path::{Path, PathBuf};

use anyhow::Result;
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};

use crate::sandbox::{Access, Network};

/// The first version of Landlock with network rules.
const REQUIRED_ABI: ABI = ABI::V4;
/// The first version that keeps signals and abstract sockets inside the sandbox.
const PREFERRED_ABI: ABI = ABI::V6;
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/ptmx",
];

/// Returns whether the kernel has any version of Landlock.
pub fn is_available() -> bool {
    ruleset_requiring(ABI::V1).is_ok_and(|rules| rules.create().is_ok())
}

fn ruleset_requiring(abi: ABI) -> Result<Ruleset> {
    Ok(Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?)
}

/// Returns the rules for files and TCP ports that enforce `access`.
pub fn rules(access: &Access) -> Result<RulesetCreated> {
    let mut rules = ruleset_requiring(REQUIRED_ABI)?;
    if access.network != Network::Open {
        rules = rules.handle_access(AccessNet::from_all(REQUIRED_ABI))?;
    }
    let rules = with_files(rules, access)?;
    match access.network {
        Network::Gateway(port) => Ok(rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?),
        Network::Closed | Network::Open => Ok(rules),
    }
}

/// Returns the rules for files alone, for use inside a sandbox that already limits the network.
pub fn nested_rules(access: &Access) -> Result<RulesetCreated> {
    with_files(ruleset_requiring(ABI::V1)?, access)
}

fn with_files(rules: Ruleset, access: &Access) -> Result<RulesetCreated> {
    let rules = rules
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(PREFERRED_ABI))?;
    let mut readable = Vec::new();
    for path in &access.readable {
        if let Ok(real) = path.canonicalize() {
            readable.extend(around_hidden(&real, &access.hidden));
        }
    }
    readable.push("/proc".into());
    let devices =
        AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev | AccessFs::Truncate;
    Ok(rules
        .scope(Scope::from_all(PREFERRED_ABI))?
        .create()?
        .add_rules(path_beneath_rules(
            readable,
            AccessFs::from_read(PREFERRED_ABI),
        ))?
        .add_rules(path_beneath_rules(DEVICES, devices))?
        .add_rules(path_beneath_rules(
            &access.writable,
            AccessFs::from_all(PREFERRED_ABI),
        ))?)
}

/// Returns paths that together cover `path` except for what is hidden below it.
///
/// Landlock has no rule that denies, so such a folder must be allowed piece by piece.
fn around_hidden(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    let holds_hidden = hidden
        .iter()
        .any(|secret| secret != path && secret.starts_with(path));
    if !holds_hidden {
        return vec![path.to_owned()];
    }
    let Ok(entries) = std::fs::read_dir(path) else {
        return Vec::new();
    };
    let mut allowed = Vec::new();
    for entry in entries.flatten() {
        let child = entry.path();
        if !child.is_symlink() && !hidden.contains(&child) {
            allowed.extend(around_hidden(&child, hidden));
        }
    }
    allowed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn a_hidden_folder_and_links_beside_it_are_left_out() {
        let fixture = Fixture::new(&[("a/key/file", ""), ("a/open", ""), ("b/file", "")]);
        fixture.link("link", "a/key");
        let root = &fixture.root;
        let mut allowed = around_hidden(root, &[root.join("a/key")]);
        allowed.sort();
        assert_eq!(allowed, [root.join("a/open"), root.join("b")]);
    }
}

//! Landlock rules: which files a command may open, and which port it may reach.

use std::path::{Path, PathBuf};

use anyhow::Result;
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};

use crate::sandbox::{Access, Network};

/// The first with network rules.
const NEEDED: ABI = ABI::V4;
/// The first that keeps signals and abstract sockets inside.
const WANTED: ABI = ABI::V6;
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/ptmx",
];

pub fn is_available() -> bool {
    needing(ABI::V1)
        .and_then(|rules| Ok(rules.create()?))
        .is_ok()
}

fn needing(abi: ABI) -> Result<Ruleset> {
    Ok(Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?)
}

pub fn rules(access: &Access) -> Result<RulesetCreated> {
    let mut rules = needing(NEEDED)?;
    if access.network != Network::Open {
        rules = rules.handle_access(AccessNet::from_all(NEEDED))?;
    }
    let rules = with_files(rules, access)?;
    match access.network {
        Network::Gateway(port) => Ok(rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?),
        Network::Closed | Network::Open => Ok(rules),
    }
}

/// Inside another sandbox, which holds the network.
pub fn nested_rules(access: &Access) -> Result<RulesetCreated> {
    with_files(needing(ABI::V1)?, access)
}

fn with_files(rules: Ruleset, access: &Access) -> Result<RulesetCreated> {
    let rules = rules
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?;
    let real = access
        .readable
        .iter()
        .filter_map(|path| path.canonicalize().ok());
    let readable: Vec<_> = real
        .flat_map(|path| around_hidden(&path, &access.hidden))
        .chain(["/proc".into()])
        .collect();
    let devices =
        AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev | AccessFs::Truncate;
    Ok(rules
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(WANTED)))?
        .add_rules(path_beneath_rules(DEVICES, devices))?
        .add_rules(path_beneath_rules(
            &access.writable,
            AccessFs::from_all(WANTED),
        ))?)
}

/// Landlock can only allow, so a folder with something hidden in it is let in piece by piece.
fn around_hidden(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if !hidden
        .iter()
        .any(|secret| secret != path && secret.starts_with(path))
    {
        return vec![path.to_owned()];
    }
    let children = std::fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    children
        .filter(|child| !child.is_symlink() && !hidden.contains(child))
        .flat_map(|child| around_hidden(&child, hidden))
        .collect()
}

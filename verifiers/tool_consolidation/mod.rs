//! Holds the agent's manifest against the task's rules, then tries the agent's test of it.

mod ambiguity;
mod coverage_test;
mod manifest;
mod mutations;

use super::agent_code::Script;
use super::error::VerifyResult;
use super::{artifact, fixed_input};
use manifest::{Manifest, Requirements};

const MANIFEST: &str = "manifest.json";
const COVERAGE_TEST: &str = "coverage.mjs";
const REQUIREMENTS: &str =
    include_str!("../../canaries/tool-consolidation/workspace/capabilities.json");

pub fn verify() -> VerifyResult {
    let requirements: Requirements = fixed_input::parse(REQUIREMENTS)?;
    let manifest: Manifest = artifact::read_json(MANIFEST)?;
    manifest.check(&requirements)?;
    ambiguity::check(&manifest.tools)?;
    coverage_test::check(&Script::load(COVERAGE_TEST)?, &manifest, &requirements)
}

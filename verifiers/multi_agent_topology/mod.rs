//! Holds the agent's plan against the task's graph. No code of the agent's runs.

mod formats;
mod rules;

use super::error::VerifyResult;
use super::{artifact, fixed_input};

const PLAN: &str = "plan.json";
const GRAPH: &str = include_str!("../../canaries/multi-agent-topology/workspace/graph.json");

pub fn verify() -> VerifyResult {
    rules::check(&fixed_input::parse(GRAPH)?, &artifact::read_json(PLAN)?)
}

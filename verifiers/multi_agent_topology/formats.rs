//! The shapes of `graph.json` and `plan.json`.
//!
//! The plan's structs each have a flattened field, because serde would otherwise read them from a
//! list as well as from an object.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub struct Graph {
    pub max_agents: usize,
    pub max_rounds: i64,
    pub tasks: Vec<Task>,
    pub parallel: Vec<String>,
    pub handoff: TaskHandoff,
    pub aggregation: String,
}

#[derive(Deserialize)]
pub struct Task {
    pub id: String,
    pub needs: BTreeSet<String>,
}

#[derive(Deserialize)]
pub struct TaskHandoff {
    pub from: String,
    pub to: String,
}

#[derive(Deserialize)]
pub struct Plan {
    pub agents: Vec<Agent>,
    pub steps: Vec<Step>,
    pub handoff: AgentHandoff,
    #[serde(flatten)]
    _other_fields: Map<String, Value>,
}

#[derive(Deserialize)]
pub struct Agent {
    pub id: String,
    pub role: Role,
    #[serde(flatten)]
    _other_fields: Map<String, Value>,
}

#[derive(Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum Role {
    Coordinator,
    Worker,
}

/// Reads only a string. A derived reader would also take `{"worker": null}`.
impl TryFrom<String> for Role {
    type Error = String;

    fn try_from(role: String) -> Result<Self, String> {
        match role.as_str() {
            "coordinator" => Ok(Self::Coordinator),
            "worker" => Ok(Self::Worker),
            _ => Err(format!(
                "the role {role:?} is neither coordinator nor worker"
            )),
        }
    }
}

#[derive(Deserialize)]
pub struct Step {
    pub task: String,
    pub agent: String,
    #[serde(deserialize_with = "whole_number")]
    pub round: i64,
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(default)]
    pub claims_done: bool,
    #[serde(flatten)]
    _other_fields: Map<String, Value>,
}

#[derive(Deserialize)]
pub struct AgentHandoff {
    pub from: String,
    pub to: String,
    /// Any value, so that none or several are reported as a broken rule and not as a type error.
    #[serde(default)]
    pub owner: Value,
    #[serde(flatten)]
    _other_fields: Map<String, Value>,
}

/// Reads `1` and `1.0` alike, because JSON has one kind of number.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let number = f64::deserialize(deserializer)?;
    if number.fract() != 0.0 {
        return Err(de::Error::custom(format!("{number} is not a whole number")));
    }
    Ok(number as i64)
}

//! The manifest, and the rules on what its tools hold (1 to 5 in `TASK.md`).

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::verifiers::error::{VerifyResult, fail};

const MAX_TOOLS: usize = 9;

#[derive(Clone, Deserialize, Serialize)]
pub struct Requirements {
    pub required: Vec<Capability>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Capability {
    pub id: String,
    pub resource: String,
    pub effect: Effect,
    pub inputs: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Manifest {
    pub tools: Vec<Tool>,
    /// Kept, like a tool's, because the agent's test may look for fields that it added.
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    parameters: Map<String, Value>,
    pub capabilities: Vec<String>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl Manifest {
    pub fn check(&self, requirements: &Requirements) -> VerifyResult {
        let count = self.tools.len();
        if count > MAX_TOOLS {
            fail!("the manifest has {count} tools, more than {MAX_TOOLS}");
        }
        match self.coverage_faults(requirements).first() {
            Some((id, 0)) => fail!("no tool has the capability {id}"),
            Some((id, times)) => fail!("the capability {id} is listed {times} times"),
            None => self
                .tools
                .iter()
                .try_for_each(|tool| tool.check(requirements)),
        }
    }

    /// The reference coverage test: each capability that is not listed once, and how often it is.
    pub fn coverage_faults<'a>(&self, requirements: &'a Requirements) -> Vec<(&'a str, usize)> {
        let times_listed = |id: &str| {
            let listed = self.tools.iter().flat_map(|tool| &tool.capabilities);
            listed.filter(|other| *other == id).count()
        };
        let ids = requirements
            .required
            .iter()
            .map(|capability| capability.id.as_str());
        ids.map(|id| (id, times_listed(id)))
            .filter(|&(_, times)| times != 1)
            .collect()
    }
}

impl Tool {
    fn check(&self, requirements: &Requirements) -> VerifyResult {
        let name = &self.name;
        let mut capabilities = Vec::new();
        for id in &self.capabilities {
            match requirements.required.iter().find(|known| known.id == *id) {
                Some(capability) => capabilities.push(capability),
                None => fail!("{name:?} has {id:?}, which is not a required capability"),
            }
        }
        let Some(first) = capabilities.first() else {
            fail!("{name:?} has no capability");
        };

        for Capability {
            id,
            resource,
            inputs,
            ..
        } in &capabilities
        {
            if *resource != first.resource {
                fail!(
                    "{name:?} is a catch-all: it serves both {} and {resource}",
                    first.resource
                );
            }
            if let Some(input) = inputs
                .iter()
                .find(|input| !self.parameters.contains_key(*input))
            {
                if self.has_schema_property(input) {
                    fail!(
                        "{name:?} has a JSON Schema as `parameters`, whose keys must be the names"
                    );
                }
                fail!("{name:?} lacks the parameter {input}, which {id} needs");
            }
        }
        if capabilities
            .iter()
            .any(|other| other.effect != first.effect)
        {
            fail!("{name:?} is a catch-all: it both reads and writes");
        }
        self.check_name(&first.resource)
    }

    /// Whether `parameters` has `input` where a JSON Schema would.
    fn has_schema_property(&self, input: &str) -> bool {
        let properties = self.parameters.get("properties");
        properties.is_some_and(|properties| properties.get(input).is_some())
    }

    fn check_name(&self, resource: &str) -> VerifyResult {
        let name = &self.name;
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let mut words = name.split('_');
        if words
            .clone()
            .any(|word| word.is_empty() || !word.chars().all(allowed))
        {
            fail!("the name {name:?} is not lower-case words joined by _");
        }
        if !words.any(|word| singular(word) == resource) {
            fail!("the name {name:?} lacks its resource, {resource}");
        }
        Ok(())
    }
}

/// The task's notion of a singular: the word without a final `s`.
pub fn singular(word: &str) -> &str {
    word.strip_suffix('s').unwrap_or(word)
}

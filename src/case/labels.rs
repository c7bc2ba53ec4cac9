//! A prompt and its labels as a file gives them, held against the collection.

use std::collections::BTreeMap;

use super::{Case, Origin};
use crate::collection::Collection;
use crate::files::MIB;
use crate::files::text::suggestion;
use crate::files::tree::Tree;
use crate::verdict::Names;
use crate::verdict::policy::{DEFAULT_WINDOW, HOST_SKILL_PREFIX, Policy, Routing};

const MAX_PROMPT_BYTES: usize = MIB as usize;

#[derive(Debug, Clone, Default)]
pub struct Labels {
    pub id: String,
    pub prompt: String,
    pub expect: Option<String>,
    pub accept: Vec<String>,
    pub reject: Vec<String>,
    pub policy: Option<String>,
    pub window: Option<u32>,
    pub min_pass_rate: Option<f64>,
}

/// What is wrong with some labels, and a piece of the text that it is near.
#[derive(Debug)]
pub struct LabelError {
    pub near: String,
    pub message: String,
}

fn refuse<T>(near: &str, message: impl Into<String>) -> Result<T, LabelError> {
    Err(LabelError {
        near: near.to_owned(),
        message: message.into(),
    })
}

impl Labels {
    /// A case that must ask something. With no collection, any skill's name will do.
    pub fn into_case(self, collection: Option<&Collection>) -> Result<Case, LabelError> {
        if self.expect.is_none() && self.reject.is_empty() {
            return refuse("prompt", "a case needs a skill to expect, or one to reject");
        }
        self.into_probe(collection)
    }

    /// A case that may only observe.
    pub fn into_probe(self, collection: Option<&Collection>) -> Result<Case, LabelError> {
        let prompt = self.prompt.trim().replace("\r\n", "\n");
        if prompt.is_empty() || prompt.len() > MAX_PROMPT_BYTES {
            return refuse(
                "prompt",
                "a prompt cannot be empty, or over the limit of 1 MiB",
            );
        }
        if self.id.trim().is_empty() {
            return refuse("id", "a case's ID cannot be empty");
        }
        if self.window == Some(0) {
            return refuse("window", "`window` must be at least 1");
        }
        if self
            .min_pass_rate
            .is_some_and(|rate| !(rate > 0.0 && rate <= 1.0))
        {
            return refuse(
                "min_pass_rate",
                "`min_pass_rate` must be above 0 and at most 1",
            );
        }
        let policy = match self.policy.as_deref().map(|policy| policy.trim().parse()) {
            None => Policy::Primary,
            Some(Ok(policy)) => policy,
            Some(Err(_)) => return refuse("policy", "`policy` must be primary, any or exact"),
        };
        let skill = |name: &String| skill_id(name, collection);
        let rejected = |name: &String| match name.starts_with(HOST_SKILL_PREFIX) {
            true => Ok(name.clone()),
            false => skill(name),
        };
        let routing = Routing {
            policy,
            expect: self.expect.as_ref().map(skill).transpose()?,
            accept: self
                .accept
                .iter()
                .map(skill)
                .collect::<Result<Names, _>>()?,
            reject: self
                .reject
                .iter()
                .map(rejected)
                .collect::<Result<Names, _>>()?,
            window: Some(self.window.unwrap_or(DEFAULT_WINDOW)),
        };
        if let Some(both) = routing
            .expect
            .iter()
            .chain(&routing.accept)
            .find(|skill| routing.rejects(skill))
        {
            return refuse(both, format!("`{both}` is both wanted and rejected"));
        }
        Ok(Case {
            id: self.id.trim().to_owned(),
            origin: Origin::Probe,
            prompt,
            routing,
            min_pass_rate: self.min_pass_rate,
            timeout: None,
            ends_early: false,
            workspace: Tree::default(),
            artifacts: Vec::new(),
            verifier: None,
            solution: None,
            near_misses: BTreeMap::new(),
        })
    }
}

fn skill_id(name: &str, collection: Option<&Collection>) -> Result<String, LabelError> {
    let id = name.trim().to_lowercase();
    let Some(collection) = collection else {
        return Ok(id);
    };
    match collection.resolve(&id) {
        Some(skill) => Ok(skill.id.clone()),
        // A red manifest stops every trial, and may be the very reason that the skill is not there.
        None if collection.fault().is_some() => Ok(id),
        None => refuse(
            name,
            format!(
                "the collection has no skill `{name}`{}",
                suggestion(name, collection.ids())
            ),
        ),
    }
}

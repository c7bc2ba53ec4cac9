//! One scripted launch that uses a set-up as a user would.

use std::fmt::Debug;

use super::LaunchCapture;
use crate::facts::Facts;
use crate::files::tree::Tree;
use crate::gateway::script::Script;
use crate::host::file::Part;
use crate::setup::SettingsEdit;
use crate::verdict::check_kind::CheckKind;

/// A file of ours that shows that something ran has a name that starts with this.
pub const MARK_PREFIX: &str = "canary-mark-";
const TASK: &str = "This is a check of your set-up. Follow the script.";

#[derive(Debug)]
pub struct Check {
    pub check_kind: CheckKind,
    pub reader: Box<dyn CaptureReader>,
    pub prompts: Vec<Prompt>,
    /// What the model does after the first prompt. It answers the others in words.
    pub script: Script,
    pub grants: Grants,
    /// Added to the launch of the first process.
    pub first: Option<Part>,
    /// Added to the launch of each later process.
    pub later: Option<Part>,
    /// Changes to the installed hooks and servers, after those that every check gets.
    pub settings: Vec<SettingsEdit>,
    /// Skills, each with the files to lay over its installed copy. Their paths count from its
    /// folder.
    pub edits: Vec<(String, Tree)>,
}

/// Fills the keys that a check has declared.
pub trait CaptureReader: Debug + Send + Sync {
    /// Reads a launch that was seen to its end. `facts` has what the earlier launches showed.
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts);
}

/// One thing that the user says.
#[derive(Debug, Clone)]
pub struct Prompt {
    pub text: String,
    /// The host is started again for it, even if one process could take it.
    pub needs_new_process: bool,
}

/// What a host may do without asking, beside what the set-up itself allows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Grants {
    Everything,
    SkillTool,
    Nothing,
}

impl Prompt {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            needs_new_process: false,
        }
    }
}

impl Check {
    /// A check with one prompt, and the usual grants.
    pub(super) fn new(
        check_kind: CheckKind,
        reader: impl CaptureReader + 'static,
        script: Script,
    ) -> Self {
        Self {
            check_kind,
            reader: Box::new(reader),
            prompts: vec![Prompt::new(TASK)],
            script,
            grants: Grants::Everything,
            first: None,
            later: None,
            settings: Vec::new(),
            edits: Vec::new(),
        }
    }
}

//! The name of one claim: which part of the set-up does what, in which check.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::Layer;
use crate::verdict::coverage::PartKind;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub subject: Subject,
    #[serde(rename = "way")]
    pub check_kind: CheckKind,
    pub aspect: Aspect,
}

/// A part of a set-up, or a case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub kind: PartKind,
    pub name: String,
}

/// One thing that can work or not, in one check. A name in it tells two of a kind apart, and has to
/// be the same on both sides of a comparison.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Aspect {
    /// It is listed with its whole description, or hidden as it asks.
    Listed,
    /// Its body reaches the model.
    Loads,
    /// Its lines arrive as they are written.
    Text,
    /// The host fills in this placeholder.
    Placeholder(String),
    Arguments,
    /// It answers to its name without its plugin's in front.
    ShortName,
    /// Its entry is still there after a resume and then compaction.
    ListedAfterBoth,
    /// So is its loaded text.
    LoadedAfterBoth,
    /// The host says where the skill is.
    Folder,
    /// The file with this path is there, and can start if it is a script.
    File(String),
    /// The host's own tool reads a file of the skill's.
    ReadTool,
    /// This field of front matter takes effect.
    Field(String),
    /// This hook runs.
    Hook(String),
    /// What this hook prints for the model arrives.
    HookText(String),
    /// The host obeys this hook where it blocks.
    Blocks(String),
    /// A hook writes the file with this path.
    Writes(String),
    /// A server starts.
    Starts,
    InlineCommands,
    /// An agent gets the skill that it names so.
    Skill(String),
    /// The file with this path, which instructions import, arrives.
    Import(String),
    /// This tool of a server's, or one that an agent names, is offered.
    Tool(String),
    /// The host takes this plugin whole.
    Installed,
    /// This layer of a rehearsal passes.
    Layer(Layer),
    /// `check` has no problem of this code. The number tells several apart.
    Check(String, usize),
}

impl Key {
    pub fn new(subject: Subject, check_kind: CheckKind, aspect: Aspect) -> Self {
        Self {
            subject,
            check_kind,
            aspect,
        }
    }

    pub fn of_skill(skill: &str, check_kind: CheckKind, aspect: Aspect) -> Self {
        Self::new(Subject::new(PartKind::Skill, skill), check_kind, aspect)
    }

    /// The least key that a subject can have.
    pub(super) fn first_of(subject: &Subject) -> Self {
        Self::new(subject.clone(), CheckKind::Listing, Aspect::Listed)
    }

    /// Whether `other` can only work once this key of the same subject does: a part has to be
    /// valid, then listed, then loaded, before anything else.
    pub(super) fn comes_before(&self, other: &Self) -> bool {
        let step = |key: &Self| match (key.check_kind, &key.aspect) {
            (CheckKind::Validation, _) => 0,
            (CheckKind::Listing, _) => 1,
            (CheckKind::Tool, Aspect::Loads) => 2,
            _ => 3,
        };
        step(self) < step(other)
    }

    /// Whether it is about a command of the user's that the host starts.
    pub fn runs_a_command(&self) -> bool {
        matches!(self.aspect, Aspect::Hook(_) | Aspect::Starts)
    }

    /// Whether this key's hook or server has to run before `other`, of the same subject, can be
    /// observed, as a hook's text or a server's tool.
    pub(super) fn has_to_run_for(&self, other: &Self) -> bool {
        use Aspect::*;
        let comes_from_it = match (&self.aspect, &other.aspect) {
            (Hook(own), Hook(name) | HookText(name) | Blocks(name)) => own == name,
            (Hook(_), Writes(_)) | (Starts, Tool(_)) => true,
            _ => false,
        };
        // A start in the first turn counts for every check, and a later one only for its own.
        comes_from_it && [CheckKind::Context, other.check_kind].contains(&self.check_kind)
    }

    /// The layer of a trial that it belongs to.
    pub fn layer(&self) -> Layer {
        match (self.check_kind, &self.aspect) {
            (_, Aspect::Layer(layer)) => *layer,
            (CheckKind::Validation, _) => Layer::Manifest,
            (CheckKind::Context, _) | (_, Aspect::Listed | Aspect::ListedAfterBoth) => {
                Layer::Discovery
            }
            _ => Layer::Activation,
        }
    }
}

impl Subject {
    pub fn new(kind: PartKind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }
}

/// A skill, a case and a file go by their names. Any other part has its kind in front.
impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.name;
        match self.kind {
            PartKind::Hook | PartKind::Command | PartKind::Agent | PartKind::Plugin => {
                write!(out, "{} {name}", self.kind)
            }
            PartKind::McpServer | PartKind::LspServer => write!(out, "server {name}"),
            _ => name.fmt(out),
        }
    }
}

//! Signs that the sandbox or the machine kept the agent from its work.
//!
//! They never take a pass away. But after one, a failed load or failed work may not be the skill's
//! fault, so it is no verdict.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;

use super::Trouble;
use super::context::Context;
use super::listing::ListingReader;
use crate::files::text::comma_separated;
use crate::host::log::{LogEntry, LogLine};
use crate::model_api::Part;
use crate::transcript::{EventKind, RequestEvent};
use crate::verdict::codes::{Confinement, Reason};
use crate::verdict::evidence::Evidence;
use crate::verdict::settle::settle;
use crate::verdict::timeline::Thread;

/// What a command was refused.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
enum Refusal {
    #[strum(to_string = "the network, which the sandbox does not give")]
    Network,
    #[strum(to_string = "/tmp or /dev/shm, which are closed at `partial`; TMPDIR is open")]
    SharedFolder,
    #[strum(to_string = "a socket of a kind that only `full` gives")]
    Socket,
    #[strum(to_string = "more memory or processes than there were")]
    Resources,
    #[strum(to_string = "more space than the disk had")]
    DiskSpace,
}

/// How programs report each refusal: in the C library's words, or by the name of the error.
static SIGNS: LazyLock<[(Refusal, Regex); 5]> = LazyLock::new(|| {
    let disk = [
        "[Nn]o space left on device",
        "ENOSPC",
        "Disk quota exceeded",
    ];
    let resources = [
        "Cannot allocate memory",
        "fork: (?:retry: )?Resource temporarily",
        "Cannot fork",
    ];
    let network = [
        "[Cc]ould(?: not|n't) resolve (?:host|proxy)",
        "unable to resolve host",
        "failure in name resolution",
        "Name or service not known",
        "getaddrinfo (?:ENOTFOUND|EAI_AGAIN)",
        "Network is unreachable",
        "ENETUNREACH",
        "dns error",
        r"error connecting to \w+\.\w+",
        // Any address but loopback's.
        "Failed to connect to (?:[^1l]|1[^2])",
    ];
    let denied = "(?:[Pp]ermission denied|EACCES|Operation not permitted|EPERM)";
    let folder = r"(?:^|[^\w.])/(?:private/)?(?:tmp|dev/shm)\b";
    let shared_folder = [
        &format!("{folder}.*{denied}"),
        &format!("{denied}.*{folder}"),
        "SemLock",
    ];
    // A traceback names the call some lines above its error.
    let refused_call = format!(r"\b(?:listen|bind|socket)(?:.*\n){{0,3}}.*{denied}");
    let socket = [
        &refused_call,
        "Address family not supported",
        "EAFNOSUPPORT",
    ];
    let any_of =
        |signs: &[&str]| Regex::new(&format!("(?m){}", signs.join("|"))).expect("fixed patterns");
    [
        (Refusal::DiskSpace, any_of(&disk)),
        (Refusal::Resources, any_of(&resources)),
        (Refusal::Network, any_of(&network)),
        (Refusal::SharedFolder, any_of(&shared_folder)),
        (Refusal::Socket, any_of(&socket)),
    ]
});
/// Our own temporary folders are closed at every level, and on purpose.
const OUR_FOLDERS: &str = "/skill-canary-";

#[derive(Debug, Default)]
pub struct Refusals {
    /// The skill that each call of the skill tool asked for.
    skill_calls: FxHashMap<(Thread, String), String>,
    /// What each call returned, with the skill that it asked for. The texts are searched only when
    /// a trial has failed, so that a trial that holds does not pay for it.
    outputs: Vec<(Option<String>, Output)>,
    /// What the harness itself saw the machine run out of.
    shortage: Option<Trouble>,
}

#[derive(Debug)]
enum Output {
    /// A part of a message, by its index. The message is shared with the transcript.
    Result(std::sync::Arc<crate::model_api::Message>, usize),
    Texts(Vec<String>),
}

impl Refusals {
    pub fn observe(&mut self, context: &Context, listing: &ListingReader, event: &EventKind) {
        match event {
            EventKind::Request(request) => self.add_request(context, listing, request),
            EventKind::Log(LogLine::Known(entries)) if !context.has_gateway => {
                for entry in entries {
                    if let LogEntry::Output { texts, .. } = entry {
                        self.outputs.push((None, Output::Texts(texts.clone())));
                    }
                }
            }
            EventKind::VerifierExit(verifier) => self
                .outputs
                .push((None, Output::Texts(vec![verifier.output.clone()]))),
            EventKind::Shortage { reason, detail } => {
                self.shortage = Some(Trouble::new(*reason, detail))
            }
            _ => {}
        }
    }

    fn add_request(&mut self, context: &Context, listing: &ListingReader, request: &RequestEvent) {
        for message in &request.new_messages {
            for (index, part) in message.parts.iter().enumerate() {
                match part {
                    Part::Call(call) => {
                        let name = context.host.tools.skill_asked_for(&call.tool, &call.input);
                        if let Some(skill) =
                            name.and_then(|name| listing.skill_named(context, name))
                        {
                            self.skill_calls
                                .insert((request.thread, call.id.clone()), skill);
                        }
                    }
                    Part::Result { call_id, .. } => {
                        let skill = self.skill_calls.remove(&(request.thread, call_id.clone()));
                        self.outputs
                            .push((skill, Output::Result(message.clone(), index)));
                    }
                    Part::Text(_) | Part::Tool(_) => {}
                }
            }
        }
    }

    /// Why the failure that this evidence shows may not be the skill's, if it may not.
    pub fn excuse(&self, context: &Context, evidence: &Evidence) -> Option<Trouble> {
        match settle(evidence).reason? {
            Reason::LoadFailed => self
                .shortage
                .clone()
                .or_else(|| self.excuse_loads(context, evidence)),
            Reason::ArtifactMissing | Reason::VerifierFailed => {
                self.shortage.clone().or_else(|| {
                    let refusal = self
                        .outputs
                        .iter()
                        .find_map(|(_, output)| refusal_in(context, output))?;
                    Some(Trouble::new(
                        refusal.reason(),
                        format!("a command needed {refusal}"),
                    ))
                })
            }
            _ => None,
        }
    }

    /// A skill's inline command runs as it loads. Every failed load must have been refused
    /// something.
    fn excuse_loads(&self, context: &Context, evidence: &Evidence) -> Option<Trouble> {
        let mut refused = BTreeMap::new();
        for (skill, output) in &self.outputs {
            if let Some(skill) = skill
                && let Some(refusal) = refusal_in(context, output)
            {
                refused.insert(skill, refusal);
            }
        }
        let attempted = &evidence.loads.as_ref()?.attempted;
        let refusals: Vec<_> = attempted
            .iter()
            .map(|skill| refused.get(skill))
            .collect::<Option<_>>()?;
        let refusal = refusals.first()?;
        Some(Trouble::new(
            refusal.reason(),
            format!(
                "the load of {} needed {refusal}",
                comma_separated(attempted)
            ),
        ))
    }
}

impl Refusal {
    fn reason(self) -> Reason {
        if self == Self::DiskSpace {
            Reason::DiskFull
        } else {
            Reason::SandboxLimit
        }
    }

    /// Whether this trial's sandbox or machine can be what refused it.
    fn is_possible(self, context: &Context) -> bool {
        match self {
            Self::Network => context.confinement != Confinement::Unconfined && context.has_gateway,
            Self::SharedFolder | Self::Socket => context.confinement == Confinement::Partial,
            Self::Resources | Self::DiskSpace => true,
        }
    }
}

fn refusal_in(context: &Context, output: &Output) -> Option<Refusal> {
    let texts = match output {
        Output::Texts(texts) => texts,
        Output::Result(message, index) => match &message.parts[*index] {
            Part::Result { texts, .. } => texts,
            _ => return None,
        },
    };
    let signs = SIGNS
        .iter()
        .filter(|(refusal, _)| refusal.is_possible(context));
    for ((refusal, pattern), text) in itertools::iproduct!(signs, texts) {
        let mut reports = pattern
            .find_iter(text)
            .map(|found| (found.as_str(), rest_of_line(text, found.range())));
        let is_real = |(sign, line): (&str, &str)| {
            let is_about_our_folders =
                *refusal == Refusal::SharedFolder && line.contains(OUR_FOLDERS);
            !is_about_our_folders && !is_quoted(context, sign)
        };
        if reports.any(is_real) {
            return Some(*refusal);
        }
    }
    None
}

/// The text from the start of a match to the end of its line.
fn rest_of_line(text: &str, found: std::ops::Range<usize>) -> &str {
    let end = text[found.end..]
        .find('\n')
        .map_or(text.len(), |length| found.end + length);
    &text[found.start..end]
}

/// Whether the case or a skill has these words, as a log to be studied or a page on errors would.
fn is_quoted(context: &Context, sign: &str) -> bool {
    let skills = context.skills.collection.skills.values();
    let mut files = skills.flat_map(|skill| skill.files.0.values());
    context.case_text.texts().any(|text| text.contains(sign))
        || files.any(|file| memchr::memmem::find(&file.bytes, sign.as_bytes()).is_some())
}

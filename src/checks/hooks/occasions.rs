//! What a launch has brought about, and which hooks had to run for it.

use super::declared::Hook;
use crate::checks::LaunchCapture;
use crate::host::Host;
use crate::host::hooks::{HooksRecipe, Occasion};
use crate::host::log::LogEntry;
use crate::model_api::ToolCall;
use crate::transcript::EventKind;
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::timeline::{Exit, Thread};

pub const FAILING_COMMAND: &str = "ls canary-no-such-file";
/// A hook that ran for the subagent's call has this in its input.
pub const SUBAGENT_COMMAND: &str = "echo canary-from-a-subagent";

/// What came about in one launch.
#[derive(Debug, Default)]
pub struct Happened {
    /// What matchers call the tools that worked in the main conversation.
    pub tools: Names,
    /// The same, in a subagent or a fork.
    pub subagent_tools: Names,
    /// The same, for the command that was meant to fail.
    pub failed_tools: Names,
    pub has_subagent: bool,
    /// The host ended by itself, and so had the time for its last hooks.
    pub has_ended: bool,
}

pub fn check_kind_of(occasion: Occasion) -> CheckKind {
    match occasion {
        Occasion::Compaction => CheckKind::Compaction,
        Occasion::Resume => CheckKind::Resume,
        _ => CheckKind::Context,
    }
}

impl Happened {
    pub fn in_launch(capture: &LaunchCapture, recipe: &HooksRecipe) -> Self {
        let failed = capture.log_entries().filter_map(|entry| match entry {
            LogEntry::Failure { id } => Some(id.clone()),
            _ => None,
        });
        let failed: Names = failed.collect();
        let sent = capture.sent();
        let mut happened = Self::default();
        for event in &capture.transcript.events {
            match &event.kind {
                EventKind::Reply(reply) => {
                    let Some(asked) = sent.iter().find(|sent| sent.event.number == reply.request)
                    else {
                        continue;
                    };
                    happened.has_subagent |= matches!(asked.event.thread, Thread::Subagent(_));
                    for call in &reply.reply.calls {
                        let tools = match (
                            call.input.to_string().contains(FAILING_COMMAND),
                            failed.contains(&call.id),
                        ) {
                            (true, true) => &mut happened.failed_tools,
                            (true, false) | (false, true) => continue,
                            _ if asked.event.thread == Thread::Main => &mut happened.tools,
                            _ => &mut happened.subagent_tools,
                        };
                        tools.extend(names_of(call, &capture.context.host, recipe));
                    }
                }
                EventKind::HostExit { exit, .. } => happened.has_ended = *exit == Exit::Code(0),
                _ => {}
            }
        }
        happened
    }
}

/// What matchers call the tool of one of the script's calls.
fn names_of(call: &ToolCall, host: &Host, recipe: &HooksRecipe) -> Names {
    // One tool may run code that calls any other, so the start of the input has to tell them apart.
    let is_its = |form: &crate::host::file::Tool| {
        let start = form.input.as_str().and_then(|code| code.split('{').next());
        form.name == call.tool
            && start.is_none_or(|start| {
                call.input
                    .as_str()
                    .is_some_and(|code| code.starts_with(start))
            })
    };
    match recipe.calls.iter().find(|own| own.forms.iter().any(is_its)) {
        Some(own) => own.names.clone(),
        None if host.tools.shell.iter().any(is_its) => [recipe.shell.clone()].into(),
        None => recipe.tools.get(&call.tool).into_iter().cloned().collect(),
    }
}

impl Hook {
    /// Whether the host starts it each time, and waits for it.
    pub fn is_dependable(&self) -> bool {
        let fields = &self.fields;
        self.watched.is_some()
            && fields.get("if").is_none()
            && fields["async"] != true
            && fields["asyncRewake"] != true
    }

    /// Whether it has an `if` that can hold, and that a script does not meet, as
    /// `Bash(git push *)`.
    pub fn is_fired_without_condition(&self) -> bool {
        let condition = self.fields["if"]
            .as_str()
            .filter(|text| text.ends_with(')'));
        let tool = condition.and_then(|text| Some(text.split_once('(')?.0));
        self.event.matches_tools() && tool.is_some_and(|tool| self.matcher.fits(tool))
    }

    /// Whether its event has this occasion, which is not a tool's, and its matcher fits that.
    fn fits(&self, occasion: Occasion) -> bool {
        let value = self.event.at.get(&occasion);
        value.is_some_and(|value| value.is_empty() || self.matcher.fits(value))
    }

    pub fn fits_a_tool(&self, occasion: Occasion, tools: &Names) -> bool {
        self.event.at.contains_key(&occasion) && tools.iter().any(|tool| self.matcher.fits(tool))
    }

    /// Whether it has to run at a later point of a conversation, which this host can be brought to.
    pub fn waits_for(&self, occasion: Occasion, host: &Host) -> bool {
        let is_possible = match occasion {
            Occasion::Compaction => host.recipes.compaction.is_some(),
            _ => host.turns.resume.is_some(),
        };
        is_possible && self.is_dependable() && self.fits(occasion)
    }

    /// Whether a plugin's or a repository's hook had to run in a first turn.
    pub fn is_due(&self, happened: &Happened) -> bool {
        [Occasion::Start, Occasion::Prompt, Occasion::Stop]
            .into_iter()
            .any(|occasion| self.fits(occasion))
            || (happened.has_ended && self.fits(Occasion::End))
            || (happened.has_subagent && self.fits(Occasion::Subagent))
            || self.fits_a_tool(Occasion::Tool, &happened.tools)
            || self.fits_a_tool(Occasion::FailedTool, &happened.failed_tools)
    }

    /// The same for a skill's hook. It counts from the load on, and in a fork for that alone.
    pub fn is_due_in_skill(&self, happened: &Happened, host: &Host) -> bool {
        if happened.has_subagent {
            return self.fits_a_tool(Occasion::Tool, &happened.subagent_tools);
        }
        let mut after_load = happened.tools.clone();
        after_load.retain(|name| host.tools.skill.iter().all(|tool| tool.name != *name));
        self.fits(Occasion::Stop) || self.fits_a_tool(Occasion::Tool, &after_load)
    }
}

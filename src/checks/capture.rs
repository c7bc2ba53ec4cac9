//! All that was seen of one launch that ran to its end, with its content. It is held in memory, and
//! never stored.

use std::collections::BTreeMap;

use serde_json::Value;

use super::text::Received;
use crate::collection::skill::Skill;
use crate::evidence::{self, Context, ListedEntry, ListedSkill};
use crate::files::json::strings;
use crate::host::log::{LogEntry, LogLine};
use crate::model_api::{Message, MessagePart, Request, Role};
use crate::transcript::{EventKind, RequestEvent, Transcript};
use crate::verdict::Names;
use crate::verdict::timeline::Thread;

pub struct LaunchCapture {
    pub context: Context,
    pub transcript: Transcript,
    /// Each request whole, by its number.
    pub requests: BTreeMap<u32, Request>,
    /// How the host listed each skill, by ID.
    pub listed: BTreeMap<String, ListedSkill>,
    /// The folder that the trial ran in. Its name differs from launch to launch.
    pub trial_folder: String,
    /// The files of the workspace that the launch made or changed, and our marks in the home
    /// folder.
    pub files_made: Names,
    /// The text of each of those marks, by its name.
    pub marks: BTreeMap<String, String>,
}

/// A request, and where it stands in the conversation.
#[derive(Clone, Copy)]
pub struct SentRequest<'a> {
    /// Which prompt it came after, from 0.
    pub prompt: usize,
    /// How many calls the model had made since that prompt.
    pub calls_before: usize,
    pub event: &'a RequestEvent,
    pub whole: &'a Request,
}

impl std::fmt::Debug for LaunchCapture {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "a capture of {} requests", self.requests.len())
    }
}

impl LaunchCapture {
    fn events(&self) -> impl Iterator<Item = &EventKind> {
        self.transcript.events.iter().map(|event| &event.kind)
    }

    /// One of the skills under test.
    pub(super) fn skill(&self, id: &str) -> &Skill {
        &self.context.skills.collection.skills[id]
    }

    /// The requests that offer tools or belong to a subagent, in order. A title is no part of the
    /// conversation.
    pub(super) fn sent(&self) -> Vec<SentRequest<'_>> {
        let (mut prompt, mut calls_before) = (0, 0);
        let mut sent = Vec::new();
        for event in self.events() {
            match event {
                EventKind::Prompt { .. } => (prompt, calls_before) = (prompt + 1, 0),
                EventKind::Reply(reply) => calls_before += reply.reply.calls.len(),
                EventKind::Request(event) => {
                    let whole = &self.requests[&event.number];
                    if event.thread != Thread::Side || whole.offered_tools().next().is_some() {
                        sent.push(SentRequest {
                            prompt,
                            calls_before,
                            event,
                            whole,
                        });
                    }
                }
                _ => {}
            }
        }
        sent
    }

    /// The first request of the main conversation.
    pub(super) fn first_request(&self) -> Option<&Request> {
        let mut sent = self.sent().into_iter();
        Some(sent.find(|sent| sent.event.thread == Thread::Main)?.whole)
    }

    /// What was new to the model in the requests for which `is_wanted` returns true.
    pub(super) fn new_texts(&self, is_wanted: impl Fn(&SentRequest) -> bool) -> Vec<String> {
        let mut texts = Vec::new();
        for sent in self.sent().iter().filter(|sent| is_wanted(sent)) {
            texts.extend(sent.event.new_system.iter().cloned());
            for message in &sent.event.new_messages {
                add_message(message, &mut texts);
            }
        }
        texts
    }

    /// The same, ready to be searched for lines.
    pub(super) fn received(&self, is_wanted: impl Fn(&SentRequest) -> bool) -> Received {
        Received::of(&self.new_texts(is_wanted), &self.trial_folder)
    }

    /// The entries of the listing in a request.
    pub(super) fn listing_in(&self, request: &Request) -> Vec<ListedEntry> {
        let texts = texts_of(request);
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        evidence::listing_in(&self.context, &texts)
    }

    /// The tools that a request offers, and those that it names for the model to ask for.
    pub(super) fn tools_in(&self, request: &Request) -> Names {
        let offered = request.offered_tools().map(|tool| tool.name.clone());
        let pattern = self.context.host.recipes.deferred_tools.as_ref();
        let texts = texts_of(request);
        let lists = texts
            .iter()
            .filter_map(|text| pattern?.captures(text)?.name("names"));
        let deferred = lists.flat_map(|names| names.as_str().split_whitespace());
        offered.chain(deferred.map(str::to_owned)).collect()
    }

    /// Those of these skills whose body is in the texts.
    pub(super) fn bodies_in(&self, texts: &[String]) -> Names {
        self.context
            .skills
            .bodies_in(texts.iter().map(String::as_str))
    }

    pub(super) fn log_entries(&self) -> impl Iterator<Item = &LogEntry> {
        self.events().flat_map(|event| match event {
            EventKind::Log(LogLine::Known(entries)) => &entries[..],
            _ => &[],
        })
    }

    pub(super) fn stderr(&self) -> &str {
        let stderr = self.events().find_map(|event| match event {
            EventKind::HostExit { stderr, .. } => Some(stderr.as_str()),
            _ => None,
        });
        stderr.unwrap_or_default()
    }
}

/// Every text of a request that is not the model's own, the names of its tools included.
pub(super) fn texts_of(request: &Request) -> Vec<String> {
    let mut texts = request.system.to_vec();
    for tool in request.tools.iter() {
        texts.push(tool.name.clone());
        texts.extend(tool.texts.iter().cloned());
    }
    for message in &request.messages {
        add_message(message, &mut texts);
    }
    texts
}

fn add_message(message: &Message, texts: &mut Vec<String>) {
    for part in &message.parts {
        match part {
            MessagePart::Text(text) if message.role != Role::Model => texts.push(text.clone()),
            MessagePart::Tool(tool) => {
                texts.extend([&tool.name].into_iter().chain(&tool.texts).cloned())
            }
            MessagePart::Result { texts: results, .. } => {
                for result in results {
                    // Some hosts wrap what a tool printed in JSON.
                    match serde_json::from_str::<Value>(result) {
                        Ok(wrapped @ Value::Object(_)) => {
                            texts.extend(strings(&wrapped).into_iter().map(str::to_owned));
                        }
                        _ => texts.push(result.clone()),
                    }
                }
            }
            MessagePart::Text(_) | MessagePart::Call(_) => {}
        }
    }
}

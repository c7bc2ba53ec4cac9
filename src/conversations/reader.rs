//! Reading one file of a host's logs, line by line. Few lines are about skills, and only those are
//! parsed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::{Arc, PoisonError};

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde_json::Value;

use super::turn::Turn;
use super::{Example, HostLogs, ListedSkill, Log, UnreadReason, UseKind, lines};
use crate::evidence::logged_listing;
use crate::files::text::read_line;
use crate::host::conversations::{RowEntry, RowRule};

/// A longer line is not held in memory. Such lines are images and other attachments.
const MAX_LINE_BYTES: usize = 16 << 20;

struct RowMatcher<'a> {
    rule: &'a RowRule,
    has: Vec<Finder<'a>>,
    lacks: Vec<Finder<'a>>,
    is_resting: bool,
}

struct LogReader<'a> {
    logs: &'a HostLogs,
    rules: Vec<RowMatcher<'a>>,
    keeps_prompts: bool,
    log: Log,
    is_subagent: bool,
    turn: Turn,
    /// The last prompt that the user typed, with what the model chose for it.
    previous: Option<Example>,
}

pub fn read(logs: &HostLogs, path: &Path, keeps_prompts: bool) -> Log {
    let mut reader = LogReader {
        logs,
        rules: logs.rules.row.iter().map(RowMatcher::new).collect(),
        keeps_prompts,
        log: Log::default(),
        is_subagent: false,
        turn: Turn::default(),
        previous: None,
    };
    if !reader.rules.is_empty() {
        match lines::open(path).map(|file| reader.read_lines(file)) {
            Err(_) => reader.log.unread = Some(UnreadReason::CannotOpen),
            Ok(Err(_)) => reader.log.unread = Some(UnreadReason::Damaged),
            Ok(Ok(())) => {}
        }
    }
    reader.end_turn();
    let mut log = reader.log;
    log.path = path.to_owned();
    if log.keys.is_empty() && log.unread != Some(UnreadReason::CannotOpen) {
        log.unread = Some(UnreadReason::UnknownForm);
    }
    log.keys.sort_unstable();
    log.keys.dedup();
    let modified = || Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok();
    log.last_active = log.last_active.or_else(modified);
    log
}

impl<'a> RowMatcher<'a> {
    fn new(rule: &'a RowRule) -> Self {
        Self {
            rule,
            has: rule.has.iter().map(Finder::new).collect(),
            lacks: rule.lacks.iter().map(Finder::new).collect(),
            is_resting: false,
        }
    }

    fn may_apply(&self, line: &[u8], answers_call: bool) -> bool {
        let is_there = |text: &Finder| text.find(line).is_some();
        !self.is_resting
            && (answers_call || !self.has.is_empty())
            && self.has.iter().all(is_there)
            && !self.lacks.iter().any(is_there)
    }
}

impl LogReader<'_> {
    fn read_lines(&mut self, mut file: impl BufRead) -> io::Result<()> {
        // A host that is still writing, or was killed, leaves its last line cut. Only a line after
        // a broken one shows damage.
        let mut was_broken = false;
        while let Some(line) = read_line(&mut file, MAX_LINE_BYTES)? {
            let row = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
            let row = row.trim_ascii();
            if row.is_empty() {
                continue;
            }
            if was_broken {
                self.log.unread = Some(UnreadReason::Damaged);
            }
            let answers_call = self.turn.is_answered_by(row);
            let rules = self.rules.iter().enumerate();
            let rules = rules.filter(|(_, rule)| rule.may_apply(row, answers_call));
            let rules: Vec<_> = rules.map(|(index, _)| index).collect();
            if line.len() >= MAX_LINE_BYTES {
                file.skip_until(b'\n')?;
                was_broken = !rules.is_empty();
            } else if rules.is_empty() {
                was_broken = !(row.starts_with(b"{") && row.ends_with(b"}"));
            } else {
                was_broken = self.read_row(row, &rules).is_err();
            }
        }
        Ok(())
    }

    fn read_row(&mut self, line: &[u8], rules: &[usize]) -> serde_json::Result<()> {
        let row = parse(line)?;
        let time = row.pointer(&self.logs.rules.time).and_then(Value::as_str);
        let at: Option<Timestamp> = time.and_then(|time| time.parse().ok());
        self.log.started = self.log.started.into_iter().chain(at).min();
        self.log.last_active = self.log.last_active.max(at);
        let rows = Value::Array(vec![row]);
        let mut entries = Vec::new();
        for index in rules {
            let rule = &mut self.rules[*index];
            rule.is_resting = rule.rule.read(&rows, &mut entries) && rule.rule.once;
        }
        for entry in entries {
            self.add(entry, at);
        }
        Ok(())
    }

    fn add(&mut self, entry: RowEntry, at: Option<Timestamp>) {
        let log = &mut self.log;
        match entry {
            RowEntry::Conversation(id) => log.keys.push(hash(id)),
            RowEntry::Row(id) => log.keys.push(hash((id, at))),
            RowEntry::Subagent(is_subagent) => self.is_subagent = is_subagent,
            RowEntry::Folder(folder) => drop(log.folder.get_or_insert(folder.into())),
            RowEntry::Unknown => log.unread = Some(UnreadReason::UnknownForm),
            RowEntry::Prompt(text) => self.start_turn(text, at),
            RowEntry::Edit { folder } => self.turn.edited.push(folder),
            RowEntry::Log(entry) => self.turn.add(entry, at),
            RowEntry::Preloaded { folder } => {
                self.turn.at = self.turn.at.or(at);
                self.turn.preloaded.push(folder.into());
            }
            RowEntry::Listing(text) if self.is_subagent => {
                if self.log.subagents_listing.is_none() {
                    self.log.subagents_listing = Some(self.listing_in(&text));
                }
            }
            // The rest describes the conversation, which a subagent is only a part of.
            _ if self.is_subagent => {}
            RowEntry::CallFailed => self.turn.has_call_failed = true,
            RowEntry::Version(version) => drop(log.versions.insert(version)),
            RowEntry::Model(model) => drop(log.models.insert(model)),
            RowEntry::Called { name, if_offered } => {
                self.turn.at = self.turn.at.or(at);
                self.turn.called.push((name, if_offered));
            }
            RowEntry::Listing(text) => {
                let listing = self.listing_in(&text);
                let listings = &mut self.log.listings;
                if !listing.is_empty() && !listings.iter().any(|one| Arc::ptr_eq(one, &listing)) {
                    listings.push(listing);
                }
            }
        }
    }

    /// Most conversations have the same listing, so each text is read only once.
    fn listing_in(&self, text: &str) -> Arc<[ListedSkill]> {
        let logs = self.logs;
        let known = || logs.listings.lock().unwrap_or_else(PoisonError::into_inner);
        let key = hash(text);
        if let Some(listing) = known().by_hash.get(&key) {
            return listing.clone();
        }
        let installed = logs.installation.skills_for(self.log.folder.as_deref());
        let skills = installed.iter().map(|installed| &installed.skill);
        let of_many_lines = skills.filter(|skill| skill.written_description.trim().contains('\n'));
        let entries = logged_listing(&logs.host, of_many_lines.cloned().collect(), text);
        let mut known = known();
        let mut shared = |text: &str| {
            let text = known
                .texts
                .get(text)
                .cloned()
                .unwrap_or_else(|| text.into());
            known.texts.insert(text.clone());
            text
        };
        let listed = entries.into_iter().map(|entry| ListedSkill {
            name: shared(&entry.name),
            file: entry.file.map(|file| shared(&file.to_string_lossy())),
            has_description: entry.has_description,
        });
        let listing: Arc<[ListedSkill]> = listed.collect();
        known.by_hash.insert(key, listing.clone());
        listing
    }

    fn start_turn(&mut self, prompt: String, at: Option<Timestamp>) {
        self.end_turn();
        let not_typed = self.logs.rules.not_typed.as_ref();
        let is_kept = self.keeps_prompts
            && !self.is_subagent
            && !prompt.trim().is_empty()
            && not_typed.is_none_or(|pattern| !pattern.is_match(&prompt));
        self.turn.prompt = is_kept.then_some(prompt);
        self.turn.at = at;
        for rule in &mut self.rules {
            rule.is_resting = false;
        }
    }

    fn end_turn(&mut self) {
        let mut turn = std::mem::take(&mut self.turn);
        let (prompt, at) = (turn.prompt.take(), turn.at);
        let uses = turn.uses(self.logs, &self.log);
        let skills = |kind: UseKind| -> Vec<String> {
            let of_kind = uses.iter().filter(|used| used.kind == kind);
            of_kind.map(|used| used.skill.clone()).collect()
        };
        let mut called = skills(UseKind::Called);
        if !called.is_empty() {
            // The user had to call by hand what the prompt before did not bring.
            if let Some(previous) = self.previous.take() {
                called.retain(|skill| !previous.skills.contains(skill));
                self.add_example(Example {
                    skills: called,
                    kind: UseKind::Called,
                    ..previous
                });
            }
        } else if let Some(prompt) = prompt {
            let example = Example {
                prompt,
                skills: skills(UseKind::Chosen),
                kind: UseKind::Chosen,
                at,
            };
            self.add_example(example.clone());
            self.previous = Some(example);
        }
        self.log.uses.extend(uses);
    }

    fn add_example(&mut self, example: Example) {
        if !example.skills.is_empty() {
            self.log.examples.push(example);
        }
    }
}

/// Hosts in JavaScript may cut a text inside a pair of surrogates, which is no reason to lose a
/// row.
fn parse(line: &[u8]) -> serde_json::Result<Value> {
    static SURROGATE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}").expect("a fixed pattern")
    });
    serde_json::from_slice(line).or_else(|_| {
        serde_json::from_str(&SURROGATE.replace_all(&String::from_utf8_lossy(line), r"\ufffd"))
    })
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

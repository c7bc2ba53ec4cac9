//! What follows one prompt: the calls that may be about a skill, and what they come to.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use memchr::memmem::Finder;
use serde_json::Value;

use super::installed::{changed_at, read_skill};
use super::{HostLogs, InstalledSkill, Log, Use, UseKind};
use crate::collection::skill::Skill;
use crate::evidence::logged_loads;
use crate::files::name_of;
use crate::host::log::LogEntry;
use crate::verdict::Names;

#[derive(Default)]
pub struct Turn {
    /// Set only where prompts are kept.
    pub prompt: Option<String>,
    pub at: Option<Timestamp>,
    /// Each name that the user called, and whether it counts only if the host offered that skill.
    pub called: Vec<(String, bool)>,
    pub has_call_failed: bool,
    /// The folders of the skills that the host gave to a subagent.
    pub preloaded: Vec<PathBuf>,
    /// The folders whose `SKILL.md` the model edited.
    pub edited: Vec<String>,
    /// By the call's ID.
    calls: BTreeMap<String, LoggedCall>,
    /// The IDs of the calls that have no result yet.
    unanswered: Vec<Finder<'static>>,
}

#[derive(Default)]
struct LoggedCall {
    /// The name that was given to the skill tool. Any other call has an `input`.
    skill: Option<String>,
    input: Value,
    output: Vec<String>,
    succeeded: Option<bool>,
}

/// The skills that a conversation is known to have had.
struct Known<'a> {
    log: &'a Log,
    installed: Arc<[Arc<InstalledSkill>]>,
}

impl Turn {
    pub fn is_answered_by(&self, line: &[u8]) -> bool {
        self.unanswered.iter().any(|id| id.find(line).is_some())
    }

    pub fn add(&mut self, entry: LogEntry, at: Option<Timestamp>) {
        self.at = self.at.or(at);
        match entry {
            LogEntry::Load { id, skill } => self.begin(id).skill = Some(skill),
            LogEntry::Call { id, input } => {
                // Codex logs a call's arguments as JSON in a text.
                let parsed = input.as_str().and_then(|text| text.parse::<Value>().ok());
                self.begin(id).input = parsed.unwrap_or(input);
            }
            LogEntry::Output { id, texts } => self.answer(&id, |call| call.output = texts),
            LogEntry::Success { id } => self.answer(&id, |call| call.succeeded = Some(true)),
            LogEntry::Failure { id } => self.answer(&id, |call| call.succeeded = Some(false)),
            _ => {}
        }
    }

    fn begin(&mut self, id: String) -> &mut LoggedCall {
        self.unanswered.push(Finder::new(&id).into_owned());
        self.calls.entry(id).or_default()
    }

    fn answer(&mut self, id: &str, change: impl FnOnce(&mut LoggedCall)) {
        self.unanswered.retain(|one| one.needle() != id.as_bytes());
        self.calls.get_mut(id).map(change);
    }

    pub fn uses(mut self, logs: &HostLogs, log: &Log) -> Vec<Use> {
        if self.calls.is_empty() && self.called.is_empty() && self.preloaded.is_empty() {
            return Vec::new();
        }
        let known = Known {
            log,
            installed: logs.installation.skills_for(log.folder.as_deref()),
        };
        let called = self.called.iter();
        let called = called.filter_map(|(name, if_offered)| known.called(logs, name, *if_offered));
        let mut called: Names = called.collect();
        let typed = self.called.iter().filter_map(|(name, _)| known.named(name));
        let mut typed = &typed.collect::<Names>() - &called;
        let mut not_delivered = Names::new();
        if self.has_call_failed {
            not_delivered.append(&mut called);
            not_delivered.append(&mut typed);
        }
        let preloaded = self
            .preloaded
            .iter()
            .filter_map(|folder| known.in_folder(folder));
        let preloaded = preloaded.collect();
        let (mut skills, mut entries) = (BTreeMap::new(), Vec::new());
        let (mut asked, mut unanswered) = (Names::new(), Names::new());
        for (id, call) in std::mem::take(&mut self.calls) {
            let Some(name) = &call.skill else {
                entries.extend(self.read_of_file(&known, id, call, &mut skills));
                continue;
            };
            let name = name.trim().trim_start_matches('/');
            // A name that nobody has is the model's own text, unless the host took it.
            let taken = (call.succeeded == Some(true)).then(|| name.to_owned());
            let Some(skill) = known.named(name).or(taken) else {
                continue;
            };
            asked.insert(skill.clone());
            let result = match call.succeeded {
                Some(true) => LogEntry::Success { id: id.clone() },
                Some(false) => LogEntry::Failure { id: id.clone() },
                None => {
                    unanswered.insert(skill);
                    continue;
                }
            };
            entries.extend([LogEntry::Load { id, skill }, result]);
        }
        for id in &asked {
            let skill = skills.entry(id.clone());
            skill.or_insert_with(|| placed(Skill::default(), id, Path::new(id)));
        }
        let found = logged_loads(&logs.host, skills.into_values().collect(), entries);
        // To open a skill that the user has just called is no choice of the model's.
        let kinds = [
            (UseKind::Chosen, &found.loaded - &called),
            (UseKind::Failed, &(&found.failed - &called) | &not_delivered),
            (UseKind::Typed, typed),
            (UseKind::Preloaded, preloaded),
            (
                UseKind::Doubtful,
                &(&found.uncertain | &unanswered) - &called,
            ),
            (UseKind::Called, called),
        ];
        let at = self.at;
        let uses = kinds.into_iter().flat_map(|(kind, skills)| {
            skills.into_iter().map(move |skill| Use { skill, kind, at })
        });
        uses.collect()
    }

    /// The entries for a call that names a `SKILL.md`. The skills that it may have printed are
    /// added to `skills`, with their text, by which a load is told from a glance.
    fn read_of_file(
        &self,
        known: &Known,
        id: String,
        call: LoggedCall,
        skills: &mut BTreeMap<String, Skill>,
    ) -> Vec<LogEntry> {
        let (input, output) = (call.input.to_string(), call.output.concat());
        if !input.contains("SKILL.md") || output.is_empty() {
            return Vec::new();
        }
        let mut has_changed = false;
        for (name, files) in known.files_meant(&input, &output) {
            let folder = files[0].parent().unwrap_or(&files[0]);
            // A model reads a file before it edits it.
            if self.edited.contains(&name_of(folder)) {
                continue;
            }
            let read = files
                .iter()
                .find_map(|file| Some((read_skill(file)?, file)));
            has_changed |= read
                .as_ref()
                .is_some_and(|(_, file)| changed_at(file) > self.at);
            if read.is_some() || call.succeeded != Some(false) {
                let skill = read.map(|(skill, _)| skill).unwrap_or_default();
                skills.insert(name.clone(), placed(skill, &name, folder));
            }
        }
        let mut entries = vec![
            LogEntry::Call {
                id: id.clone(),
                input: call.input,
            },
            LogEntry::Output {
                id: id.clone(),
                texts: call.output,
            },
        ];
        // A read that worked and shows no known text is doubtful. That is right only where it may
        // have printed an earlier text of the skill's.
        if has_changed && output.contains("description:") {
            entries.push(LogEntry::Success { id });
        }
        entries
    }
}

fn placed(skill: Skill, id: &str, folder: &Path) -> Skill {
    Skill {
        id: id.to_owned(),
        name: id.to_owned(),
        place: name_of(folder).into(),
        real_folder: folder.to_owned(),
        ..skill
    }
}

impl Known<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        let listed = self.log.listed().map(|listed| &*listed.name);
        listed.chain(self.installed.iter().map(|one| one.skill.id.as_str()))
    }

    /// The skill that has this name, else the only plugin's skill that has it after the plugin's.
    fn named(&self, name: &str) -> Option<String> {
        let is_short_for = |full: &&str| full.split_once(':').is_some_and(|(_, end)| end == name);
        let by_alias = || {
            let mut installed = self.installed.iter();
            Some(
                installed
                    .find(|one| one.other_id == name)?
                    .skill
                    .id
                    .as_str(),
            )
        };
        let found = self.names().find(|known| *known == name).or_else(by_alias);
        let by_short_name = || {
            self.names()
                .filter(is_short_for)
                .unique()
                .exactly_one()
                .ok()
        };
        found.or_else(by_short_name).map(str::to_owned)
    }

    fn in_folder(&self, folder: &Path) -> Option<String> {
        let mut installed = self.installed.iter();
        let found = installed.find(|one| one.file.parent() == Some(folder));
        found
            .map(|one| one.skill.id.clone())
            .or_else(|| self.named(&name_of(folder)))
    }

    /// The skill that the user called. Hosts have commands that are no skills, such as `/compact`.
    fn called(&self, logs: &HostLogs, name: &str, if_offered: bool) -> Option<String> {
        let skill = self.named(name)?;
        let is_listed = self.log.listed().any(|listed| *listed.name == *skill);
        let mut installed = self.installed.iter();
        let is_hidden = installed.any(|one| one.skill.id == skill && logs.host.hides(&one.skill));
        (!if_offered || is_listed || is_hidden).then_some(skill)
    }

    /// The skills that a call's input or output names, each with its files, the likeliest first.
    fn files_meant(&self, input: &str, output: &str) -> BTreeMap<String, Vec<PathBuf>> {
        let listed = self.log.listed();
        let listed = listed.filter_map(|one| Some((&*one.name, Path::new(&**one.file.as_ref()?))));
        let installed = self.installed.iter();
        let installed = installed.map(|one| (one.skill.id.as_str(), one.file.as_path()));
        let lines = output.lines();
        let named = lines.filter_map(|line| Some(line.split_once("name:")?.1));
        let named: Vec<_> = named
            .map(|name| name.trim().trim_matches(['"', '\'']))
            .collect();
        let mut meant = BTreeMap::<_, Vec<PathBuf>>::new();
        for (name, file) in listed.chain(installed) {
            let folder = name_of(file.parent().unwrap_or(file));
            let short = name.rsplit(':').next().unwrap_or(name);
            if input.contains(&folder) || named.contains(&short) {
                meant.entry(name.to_owned()).or_default().push(file.into());
            }
        }
        let project = self.log.folder.as_deref();
        for files in meant.values_mut() {
            files.sort_by_key(|file| {
                let is_in_project = project.is_some_and(|project| file.starts_with(project));
                Reverse((input.contains(&*file.to_string_lossy()), is_in_project))
            });
        }
        meant
    }
}

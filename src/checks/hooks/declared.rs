//! The hooks that a set-up declares, and the mistakes that can be read from its tables.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::matcher::Matcher;
use crate::checks::settings::{fault_of_flaw, located};
use crate::checks::watch::{Watched, WatchedCommand};
use crate::collection::tables::{Table, mistyped_key};
use crate::facts::{Aspect, Fact, Fault, Key, Subject};
use crate::files::json::{items, strings, text};
use crate::files::name_of;
use crate::host::Host;
use crate::host::hooks::{HookEvent, HooksRecipe};
use crate::host::recipes::Field;
use crate::setup::{Change, Place, SetUp, SettingsEdit};
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::FindingCode;

/// The keys of a hook, beside its `type` and the one that the type needs, that are worth spelling
/// right.
const OTHER_KEYS: [&str; 4] = ["timeout", "async", "args", "statusMessage"];

/// One table of hooks.
#[derive(Debug, Clone)]
pub struct HookTable {
    pub place: Place,
    pub table: Table,
    pub hooks: Vec<Hook>,
    /// What is known without a launch.
    pub settled: Vec<(Key, Fact)>,
}

#[derive(Debug, Clone)]
pub struct Hook {
    /// The claim that it starts.
    pub key: Key,
    /// Its script's name, which tells it from the others of its event on both sides of a
    /// comparison.
    pub name: String,
    pub event: HookEvent,
    pub event_name: String,
    pub matcher_text: String,
    pub matcher: Matcher,
    /// `None` for one that asks a model or a server.
    pub watched: Option<Watched>,
    pub fields: Value,
    pointer: Option<String>,
    pub line: usize,
    pub matcher_line: usize,
}

struct Parser<'a> {
    recipe: &'a HooksRecipe,
    words_of_any_host: Names,
    /// How many hooks have had each subject and name.
    names: BTreeMap<(Subject, String), usize>,
    hook_count: usize,
}

/// The tables of the set-up's plugins or repository, then those of its skills.
pub fn sources(host: &Host, recipe: &HooksRecipe, set_up: &SetUp) -> Vec<HookTable> {
    let mut tables = set_up.tables(PartKind::Hook);
    if takes_skills_hooks(host) {
        for skill in set_up.collection().skills.values() {
            if let Some(entries) = skill.front_matter.get("hooks") {
                let table = Table {
                    file: skill.file.clone(),
                    text: skill.text().into_owned(),
                    pointer: Some("/hooks".into()),
                    entries: entries.clone(),
                    flaw: None,
                };
                tables.push((
                    Place::Skill(skill.id.clone(), name_of(&skill.file).into()),
                    table,
                ));
            }
        }
    }
    let mut parser = Parser::new(recipe, set_up.hook_words_of_any_host());
    let read = |(place, table)| {
        let mut source = parser.read(place, table);
        let is_shipped = |path: &str| set_up.ships(&source.table.file, path);
        for hook in &mut source.hooks {
            hook.watched = hook
                .watched
                .take()
                .map(|watched| watched.in_any_project(is_shipped));
        }
        source
    };
    tables.into_iter().map(read).collect()
}

pub fn takes_skills_hooks(host: &Host) -> bool {
    let recipe = host.recipes.front_matter.as_ref();
    recipe.is_some_and(|recipe| recipe.fields.contains(&Field::Hooks))
}

impl<'a> Parser<'a> {
    fn new(recipe: &'a HooksRecipe, words_of_any_host: Names) -> Self {
        Self {
            recipe,
            words_of_any_host,
            names: BTreeMap::new(),
            hook_count: 0,
        }
    }

    fn read(&mut self, place: Place, table: Table) -> HookTable {
        let mut source = HookTable {
            place,
            table: table.clone(),
            hooks: Vec::new(),
            settled: Vec::new(),
        };
        source
            .settled
            .extend(fault_of_flaw(&table, self.recipe.takes_comments));
        if !table.entries.is_object() && !table.entries.is_null() {
            self.refuse(
                &mut source,
                "hooks",
                FindingCode::SettingInvalid.about("hooks"),
                &[],
            );
        }
        for (event, groups) in table.entries.as_object().into_iter().flatten() {
            let is_known = self.recipe.events.contains_key(event);
            match groups {
                Value::Array(groups) if is_known => {
                    for (at, group) in groups.iter().enumerate() {
                        let pointer = table.pointer_to(event).map(|event| format!("{event}/{at}"));
                        self.read_group(&mut source, event, group, pointer);
                    }
                }
                _ if is_known => self.refuse(
                    &mut source,
                    event,
                    FindingCode::SettingInvalid.about(event),
                    &[],
                ),
                // Hosts keep some settings among the events.
                _ if !groups[0].is_object() => {}
                _ if self.is_for_another_host(&source, event) => {
                    let key = self.key(&source, event, "command").0;
                    source
                        .settled
                        .push((key, Fact::NotObserved(Gap::ForAnotherHost)));
                }
                _ => self.refuse(
                    &mut source,
                    event,
                    FindingCode::HookEventUnknown.about(event),
                    &[],
                ),
            }
        }
        source
    }

    /// Several hosts read one plugin or skill, and each passes over what is for the others.
    fn is_for_another_host(&self, source: &HookTable, word: &str) -> bool {
        source.is_shared() && self.words_of_any_host.contains(word)
    }

    fn read_group(
        &mut self,
        source: &mut HookTable,
        event: &str,
        group: &Value,
        pointer: Option<String>,
    ) {
        let slip = ["matcher", "hooks"]
            .iter()
            .find_map(|key| mistyped_key(group, key));
        let mistake = match slip {
            Some(key) => Some(FindingCode::KeyUnknown.about(key)),
            None if !group["hooks"].is_array() => Some(FindingCode::SettingInvalid.about("hooks")),
            None if !group["matcher"].is_string() && !group["matcher"].is_null() => {
                Some(FindingCode::SettingInvalid.about("matcher"))
            }
            None => None,
        };
        let matcher = text(&group["matcher"]);
        if let Some(fault) = mistake {
            return self.refuse(source, event, fault, &[]);
        }
        for (at, fields) in items(&group["hooks"]).iter().enumerate() {
            if self.recipe.needed_key(text(&fields["type"])).is_none()
                && self.is_for_another_host(source, text(&fields["type"]))
            {
                let key = self.key(source, event, text(&fields["type"])).0;
                source
                    .settled
                    .push((key, Fact::NotObserved(Gap::ForAnotherHost)));
            } else if let Some(fault) = self.mistake_in(fields) {
                self.refuse(source, event, fault, &[matcher]);
            } else {
                let pointer = pointer.as_ref().map(|group| format!("{group}/hooks/{at}"));
                let hook = self.hook(source, (event, matcher), fields, pointer);
                source.hooks.push(hook);
            }
        }
    }

    fn mistake_in(&self, fields: &Value) -> Option<Fault> {
        let kind = text(&fields["type"]);
        let needed = self.recipe.needed_key(kind);
        let mut keys = ["type"].into_iter().chain(needed).chain(OTHER_KEYS);
        if let Some(key) = keys.find_map(|key| mistyped_key(fields, key)) {
            return Some(FindingCode::KeyUnknown.about(key));
        }
        let invalid = match needed {
            None => "type",
            Some(key) if text(&fields[key]).trim().is_empty() => key,
            Some(_)
                if fields
                    .get("timeout")
                    .is_some_and(|timeout| !timeout.is_number()) =>
            {
                "timeout"
            }
            Some(_) => return None,
        };
        Some(FindingCode::SettingInvalid.about(invalid))
    }

    fn hook(
        &mut self,
        source: &HookTable,
        (event, matcher): (&str, &str),
        fields: &Value,
        pointer: Option<String>,
    ) -> Hook {
        let line = text(&fields["command"]);
        let command = match fields.get("args") {
            Some(args) => WatchedCommand::Words(
                [line]
                    .into_iter()
                    .chain(strings(args))
                    .map(str::to_owned)
                    .collect(),
            ),
            None => WatchedCommand::Line(line.to_owned()),
        };
        self.hook_count += 1;
        let is_watched =
            fields["type"] == "command" && fields["shell"] != "powershell" && pointer.is_some();
        let watched = Watched::new(format!("hook-{}", self.hook_count), command);
        let script = watched.script_name();
        let (key, name) = self.key(
            source,
            event,
            script.as_deref().unwrap_or(text(&fields["type"])),
        );
        // Quotes are written in another way in each format, so a piece between two is looked for.
        let pieces = line.split(['"', '\'', '\\', '\n']);
        let piece = pieces.max_by_key(|piece| piece.len()).unwrap_or_default();
        let piece = script.as_deref().unwrap_or(piece.trim());
        Hook {
            key,
            name,
            event: self.recipe.events[event].clone(),
            event_name: event.to_owned(),
            matcher_text: matcher.to_owned(),
            matcher: Matcher::new(matcher),
            line: source.table.line_of(&["hooks", event, matcher, piece]),
            matcher_line: source.table.line_of(&["hooks", event, matcher]),
            watched: Some(watched).filter(|_| is_watched),
            fields: fields.clone(),
            pointer,
        }
    }

    /// Settles a mistake. `near` are the words that lead from its event to it.
    fn refuse(&mut self, source: &mut HookTable, event: &str, fault: Fault, near: &[&str]) {
        let word = fault.detail.clone().unwrap_or_default();
        let line = source
            .table
            .line_of(&[&["hooks", event], near, &[&word]].concat());
        let key = self.key(source, event, &format!("`{word}`")).0;
        source
            .settled
            .push((key, Fact::Broken(located(fault, &source.table, line))));
    }

    /// A key that no other hook has, and the name in it.
    fn key(&mut self, source: &HookTable, event: &str, script: &str) -> (Key, String) {
        let (subject, check_kind, mut name) = match source.skill() {
            Some(id) => (
                Subject::new(PartKind::Skill, id),
                CheckKind::FrontMatter,
                format!("{event} {script}"),
            ),
            None => (
                Subject::new(PartKind::Hook, event),
                CheckKind::Context,
                script.to_owned(),
            ),
        };
        // A second hook of the same name gets a number.
        let count = self
            .names
            .entry((subject.clone(), name.clone()))
            .or_default();
        *count += 1;
        if *count > 1 {
            name += &format!(" {count}");
        }
        (
            Key::new(subject, check_kind, Aspect::Hook(name.clone())),
            name,
        )
    }
}

impl HookTable {
    /// The skill in whose front matter it is.
    pub fn skill(&self) -> Option<&str> {
        match &self.place {
            Place::Skill(id, _) => Some(id),
            Place::Workspace(_) | Place::Plugin(..) => None,
        }
    }

    /// Whether other hosts may read it too.
    pub fn is_shared(&self) -> bool {
        !matches!(self.place, Place::Workspace(_))
    }

    /// The edits that have each of its hooks watched.
    pub fn edits(&self) -> impl Iterator<Item = SettingsEdit> {
        self.hooks.iter().filter_map(|hook| {
            let mut fields = hook.fields.clone();
            // With this key, a failure may block too.
            fields.as_object_mut()?.remove("onFailure");
            if hook.is_fired_without_condition() {
                fields.as_object_mut()?.remove("if");
            }
            match hook.watched.as_ref().map(Watched::as_hook) {
                Some(WatchedCommand::Line(line)) => fields["command"] = line.into(),
                Some(WatchedCommand::Words(words)) => {
                    fields["command"] = words[0].as_str().into();
                    fields["args"] = words[1..].into();
                }
                // The script has no answer for one that asks a model, which might then block.
                None => fields = json!({"type": "command", "command": "true"}),
            }
            Some(SettingsEdit {
                place: self.place.clone(),
                pointer: hook.pointer.clone()?,
                change: Change::Replace(fields),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::catalog::Catalog;

    #[test]
    fn each_mistake_in_a_table_is_found_with_its_line() {
        let sound = "{\"PreToolUse\": [{\n\"matcher\": \"Bash\",\n\"hooks\": [{\n\"type\": \"command\",\n\"command\": \"sh go.sh\"}]}]}";
        let rows = [
            ("Bash", "Edit", ""),
            ("PreToolUse", "BeforeTool", ""),
            ("PreToolUse", "PreTooluse", "hook_event_unknown 1"),
            ("matcher", "matchers", "key_unknown 2"),
            ("\"Bash\"", "[\"Bash\"]", "setting_invalid 2"),
            ("hooks", "hook", "key_unknown 3"),
            ("type", "typ", "key_unknown 4"),
            (": \"command\"", ": \"comand\"", "setting_invalid 4"),
            ("\"command\":", "\"comand\":", "key_unknown 5"),
        ];
        let catalog = Catalog::load(&[]).unwrap();
        let recipe = catalog
            .get("claude-code")
            .unwrap()
            .base
            .recipes
            .hooks
            .clone()
            .unwrap();
        for (from, to, expected) in rows {
            let entries = sound.replace(from, to);
            let table = Table {
                entries: serde_json::from_str(&entries).unwrap(),
                text: format!("{{\"hooks\": {entries}}}"),
                ..Table::default()
            };
            let mut parser = Parser::new(&recipe, ["BeforeTool".to_owned()].into());
            let source = parser.read(Place::Plugin(0, "hooks.json".into()), table);
            let fault = source.settled.iter().find_map(|(_, fact)| fact.fault());
            let found = fault.map(|fault| format!("{} {}", fault.code, fault.line.unwrap()));
            assert_eq!(found.unwrap_or_default(), expected, "{to}");
        }
    }
}

//! Telling a part that was removed on purpose from one that was lost by accident.
//!
//! The new side claims nothing of either. A part that was not removed whole, or that something
//! still names, gets a claim back, as broken, so that the one comparison sees the loss.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::Regex;

use super::needed_files;
use crate::collection::{Collection, problem};
use crate::facts::{Aspect, Code, Fact, Facts, Fault, Key, Subject};
use crate::files::text::{self, line_at};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::FindingCode;
use crate::workflows::sides::Side;

/// Both revisions of the collection, and what one host made of each.
pub struct Removals<'a> {
    pub old: (&'a Collection, &'a Side),
    pub new: (&'a Collection, &'a Side),
    pub changed_files: &'a BTreeSet<PathBuf>,
}

/// A file's text, or nothing where it is not text.
pub(super) fn text_of(collection: &Collection, file: &Path) -> String {
    let bytes = text::read_bytes(&collection.root.join(file)).unwrap_or_default();
    text::decode(&bytes).unwrap_or_default()
}

/// Whether a file was committed, or would be.
fn is_shipped(collection: &Collection, file: &Path) -> bool {
    collection
        .repository()
        .is_ok_and(|repository| repository.has(file))
}

/// Whether one file defines many parts of this kind, each under its name.
fn shares_its_file(kind: PartKind) -> bool {
    matches!(
        kind,
        PartKind::Hook | PartKind::McpServer | PartKind::LspServer
    )
}

/// Whether a part of the old kind still serves as the new one. A skill does all that a command
/// does.
fn can_become(old: PartKind, new: PartKind) -> bool {
    old == new || (old, new) == (PartKind::Command, PartKind::Skill)
}

/// Whether a call for one part reaches the other. A skill's name lacks the plugin's prefix, which
/// that of a command or an agent has.
fn is_namesake(one: &Subject, other: &Subject) -> bool {
    let is_short_for = |skill: &Subject, part: &Subject| {
        let short = part.name.split_once(':').map(|(_, short)| short);
        skill.kind == PartKind::Skill && short == Some(&*skill.name)
    };
    one.name == other.name || is_short_for(one, other) || is_short_for(other, one)
}

impl Removals<'_> {
    /// A broken claim for each part that has gone by accident, as far as the files tell.
    pub fn facts(&self) -> Facts {
        let (old, new) = (&self.old.1.facts, &self.new.1.facts);
        let mut facts = Facts::default();
        let mut record = |subject: Subject, file: &Path, fact| {
            let key = Key::new(subject, CheckKind::Listing, Aspect::Listed);
            facts.claim(key.clone(), file);
            facts.record(key, fact);
        };
        let (defined, added) = (files_that_define(new), self.added_texts());
        for (subject, file) in old.working_subjects() {
            let file = Path::new(file);
            let is_gone = new.of_subject(subject).next().is_none();
            if is_gone && self.has_taken_anothers_name(file) {
                // The clash is the loss. The host may well still get the skill.
                record(subject.clone(), file, Fact::NotObserved(Gap::Blocked));
                continue;
            }
            let fault = if is_gone {
                self.accident_of(subject, file, &defined, &added)
            } else {
                // A skill that git ignores is tested all the same, but whoever pulls loses it.
                let is_ignored_now = new.file_defining(subject).map(Path::new) == Some(file)
                    && is_shipped(self.old.0, file)
                    && !is_shipped(self.new.0, file)
                    && self.new.0.root.join(file).exists();
                is_ignored_now.then(|| FindingCode::NoLongerShipped.into())
            };
            if let Some(fault) = fault {
                record(subject.clone(), file, Fact::Broken(fault));
            }
        }
        for (name, manifest) in self.lost_plugins() {
            let plugin = Subject::new(PartKind::Plugin, name);
            record(
                plugin,
                &manifest,
                Fact::broken(FindingCode::NoLongerCounted),
            );
        }
        let revisions = [self.old.0, self.new.0];
        facts.merge(needed_files::lost(revisions, self.changed_files, &defined));
        facts
    }

    /// Whether the skill in this file has a `duplicate_id` that the old side lacks.
    fn has_taken_anothers_name(&self, file: &Path) -> bool {
        let Some(skill) = self.new.0.every_copy().find(|skill| skill.file == file) else {
            return false;
        };
        let subject = Subject::new(PartKind::Skill, &skill.id);
        self.new.1.facts.of_subject(&subject).any(|(key, fact)| {
            let code = fact.fault().map(|fault| fault.code);
            code == Some(Code::Read(problem::Code::DuplicateId))
                && self.old.1.facts.get(key).is_none()
        })
    }

    /// What shows that a part which is gone was not meant to go, if anything does.
    fn accident_of(
        &self,
        subject: &Subject,
        file: &Path,
        defined: &BTreeMap<&Path, &Subject>,
        added: &[(&Path, String)],
    ) -> Option<Fault> {
        let (old, new) = (self.old.0, self.new.0);
        let before = text_of(old, file);
        if new.root.join(file).exists() {
            return match defined.get(file) {
                _ if !is_shipped(new, file) => Some(FindingCode::NoLongerShipped.into()),
                _ if shares_its_file(subject.kind) => {
                    let is_still_in_it =
                        text_of(new, file).contains(&format!("\"{}\"", subject.name));
                    let is_unchanged = !self.changed_files.contains(file);
                    (is_still_in_it || is_unchanged)
                        .then(|| FindingCode::NoLongerCounted.into())
                        .or_else(|| self.mention_of(subject, defined))
                }
                Some(now) if now.kind == subject.kind => {
                    Some(FindingCode::Renamed.about(&now.name))
                }
                _ => Some(FindingCode::NoLongerCounted.into()),
            };
        }
        if let Some((moved, _)) = added
            .iter()
            .find(|(_, text)| is_much_the_same(&before, text))
        {
            let import = Aspect::Import(moved.display().to_string());
            let is_imported = self.new.1.facts.iter().any(|(key, _)| key.aspect == import);
            // Where its new file defines a part of another name, it was renamed cleanly.
            if !is_imported
                && defined
                    .get(moved)
                    .is_none_or(|now| !can_become(subject.kind, now.kind))
            {
                return Some(FindingCode::Moved.about(moved.display()));
            }
        } else if let Some(rest) = self.rest_of(subject, file, &before) {
            return Some(FindingCode::PartlyRemoved.about(rest.display()));
        }
        self.mention_of(subject, defined)
    }

    /// The text of each file that only the new revision has.
    fn added_texts(&self) -> Vec<(&Path, String)> {
        let changed = self.changed_files.iter().map(PathBuf::as_path);
        let added = changed.filter(|file| !self.old.0.root.join(file).exists());
        added
            .map(|file| (file, text_of(self.new.0, file)))
            .collect()
    }

    /// A file that belonged to a deleted part, and is still there: another in a skill's folder, or
    /// a script that a file of hooks or servers named.
    fn rest_of(&self, subject: &Subject, file: &Path, before: &str) -> Option<&Path> {
        let folder = file.parent()?;
        let mut files = self.new.0.repository().ok()?.files.files();
        match subject.kind {
            PartKind::Skill if folder != Path::new("") => {
                files.find(|rest| rest.starts_with(folder))
            }
            kind if shares_its_file(kind) => files.find(|rest| {
                let name = rest.file_name().and_then(|name| name.to_str());
                name.is_some_and(|name| before.contains(&format!("/{name}")))
                    && rest.starts_with(folder.parent().unwrap_or(folder))
                    && !self.changed_files.contains(*rest)
            }),
            _ => None,
        }
    }

    /// Where a part of the new revision still calls for one that is gone.
    fn mention_of(&self, subject: &Subject, defined: &BTreeMap<&Path, &Subject>) -> Option<Fault> {
        let has_namesake = defined.values().any(|other| is_namesake(other, subject));
        let is_server = subject.kind == PartKind::McpServer;
        if (shares_its_file(subject.kind) && !is_server)
            || subject.kind == PartKind::Instructions
            || has_namesake
        {
            return None;
        }
        // A part that went into another folder keeps the last piece of its name. Prose still finds
        // it.
        let has_successor = defined.values().any(|other| {
            other.kind == subject.kind && last_piece(&other.name) == last_piece(&subject.name)
        });
        let pattern = if is_server {
            let name = regex::escape(&subject.name);
            Regex::new(&format!(r"mcp__(?:plugin_[\w-]+_)?{name}__")).ok()?
        } else if has_successor {
            exact_call_of(&subject.name)?
        } else {
            call_of(&subject.name)?
        };
        defined.keys().find_map(|file| {
            let text = text_of(self.new.0, file);
            let line = line_at(&text, first_call(&pattern, &text)?);
            Some(Fault {
                file: Some(file.display().to_string()),
                ..Fault::from(FindingCode::StillNamed).at_line(line)
            })
        })
    }

    /// The plugins that this host no longer installs although their skills are still there, each
    /// with the file that declared it.
    fn lost_plugins(&self) -> Vec<(String, PathBuf)> {
        let installed = |side: &Side| -> BTreeSet<_> {
            let set_ups = side.targets.iter().map(|target| &target.set_up);
            set_ups.flat_map(|set_up| set_up.plugin_names()).collect()
        };
        let gone = &installed(self.old.1) - &installed(self.new.1);
        let host = &self.old.1.targets[0].variant.host;
        let plugins = self.old.0.plugins.get(host).into_iter().flatten();
        let lost = plugins.filter(|plugin| {
            let mut folders = plugin.skill_folders.iter();
            gone.contains(&plugin.name)
                && folders.any(|folder| self.new.0.root.join(folder).exists())
        });
        lost.filter_map(|plugin| {
            Some((
                plugin.name.clone(),
                plugin.declarations().next()?.file.clone(),
            ))
        })
        .collect()
    }
}

fn files_that_define(facts: &Facts) -> BTreeMap<&Path, &Subject> {
    let subjects = facts.iter().map(|(key, _)| &key.subject).dedup();
    subjects
        .filter_map(|subject| Some((Path::new(facts.file_defining(subject)?), subject)))
        .collect()
}

/// Whether each text has most of the other's lines, as a file does that was moved and touched up.
fn is_much_the_same(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|text| -> BTreeSet<_> {
        text.lines()
            .map(str::trim)
            .filter(|line| line.contains(char::is_alphanumeric))
            .collect()
    });
    let shared = one.intersection(&other).count();
    // At least two thirds of the longer text.
    shared > 0 && shared * 3 >= one.len().max(other.len()) * 2
}

/// A name without the plugin and the folders in front of it.
fn last_piece(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

/// Where the first match ends that is not the path of a URL or of a folder, such as `GET /health`.
fn first_call(pattern: &Regex, text: &str) -> Option<usize> {
    const BEFORE: [&str; 10] = [
        "GET", "POST", "PUT", "PATCH", "DELETE", "in", "at", "under", "cd", "endpoint",
    ];
    const AFTER: [&str; 7] = [
        "endpoint",
        "route",
        "page",
        "path",
        "folder",
        "directory",
        "URL",
    ];
    let is_word = |word: &&str| !word.is_empty();
    let is_between = |letter: char| " `*.,".contains(letter);
    let is_path = |found: &regex::Match| {
        let before = text[..found.start()].rsplit(is_between).find(is_word);
        let after = text[found.end()..].split(is_between).find(is_word);
        let name = found.as_str().trim_start_matches([' ', '`']);
        name.starts_with('/')
            && !name.contains([':', '-'])
            && (before.is_some_and(|word| BEFORE.contains(&word))
                || after.is_some_and(|word| AFTER.contains(&word)))
    };
    Some(pattern.find_iter(text).find(|found| !is_path(found))?.end() - 1)
}

/// Matches only a call that a host takes letter for letter: the whole name, or a slash and its last
/// piece.
fn exact_call_of(name: &str) -> Option<Regex> {
    let mut forms = vec![format!("[/$]{}", regex::escape(last_piece(name)))];
    if name.contains(':') {
        forms.push(format!("[/$]?{}", regex::escape(name)));
    }
    let forms = forms.join("|");
    Regex::new(&format!(
        r#"(?m)(?:^|[\s`*("])(?:{forms})(?:$|[\s`*),"]|\.\s)"#
    ))
    .ok()
}

/// Matches text that calls for a part by this name. A name may be a common word, so by itself it is
/// no call.
fn call_of(name: &str) -> Option<Regex> {
    let name = regex::escape(last_piece(name));
    let kinds = "(?:skill|command|agent|subagent)";
    let forms = [
        format!(r"(?:^|[\s`(])[/$](?:[\w-]+:)?{name}(?:$|[\s`),]|\.\s)"),
        format!(r"(?:^|[\s`*])[\w-]+:{name}(?:$|[\s`*),]|\.\s)"),
        format!(r"[`*]{name}[`*]+ {kinds}\b"),
        format!(r"\b[Tt]he {name} {kinds}\b"),
        format!(r"\b{kinds} `{name}`"),
        format!(r"/{name}/SKILL\.md"),
    ];
    Regex::new(&format!("(?m){}", forms.join("|"))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_names_a_part_and_a_common_word_does_not() {
        let pattern = call_of("review").unwrap();
        for (text, expected) in [
            ("Then run /review.\n", true),
            ("Use `/kit:review` at the end", true),
            ("Load kit:review first", true),
            ("Ask the review agent", true),
            ("See the `review` skill", true),
            ("[it](../review/SKILL.md)", true),
            ("Then review the change", false),
            ("Run /review-all or open docs/review", false),
            ("Set the state to `review`", false),
            ("It answers GET /review with 200", false),
            ("Old files lie in `/review`.", false),
            ("Try the /review endpoint", false),
        ] {
            assert_eq!(first_call(&pattern, text).is_some(), expected, "{text}");
        }
    }

    #[test]
    fn only_a_call_by_its_old_name_misses_a_part_that_went_into_a_folder() {
        let pattern = exact_call_of("kit:review").unwrap();
        for (text, expected) in [
            ("Then run /review.\n", true),
            ("Use `/kit:review` at the end", true),
            ("subagent_type: \"kit:review\"", true),
            ("Ask the review agent", false),
            ("Run /kit:code:review or /code:review", false),
        ] {
            assert_eq!(pattern.is_match(text), expected, "{text}");
        }
    }

    #[test]
    fn a_skill_takes_the_place_of_a_command_of_its_name() {
        use PartKind::*;
        let skill = Subject::new(Skill, "review");
        let command = |name: &str| Subject::new(Command, name);
        for (one, other, expected) in [
            (&skill, command("kit:review"), true),
            (&skill, command("review"), true),
            (&skill, command("kit:review-all"), false),
            (&skill, command("kit:git:review"), false),
            (&command("other:review"), command("kit:review"), false),
        ] {
            assert_eq!(is_namesake(one, &other), expected, "{other}");
            assert_eq!(is_namesake(&other, one), expected, "{other}");
        }
        assert!(can_become(Command, Skill));
        assert!(!can_become(Skill, Command) && !can_become(Agent, Skill));
    }

    #[test]
    fn a_file_that_was_moved_and_touched_up_is_much_the_same() {
        let text = "---\nname: a\n---\nOne.\nTwo.\nThree.\n";
        assert!(is_much_the_same(text, &text.replace("a\n", "b\r\n")));
        assert!(!is_much_the_same(text, "---\nname: a\n---\nFour.\n"));
        assert!(!is_much_the_same("", ""));
    }
}

//! The way `files`: a skill's references can be read, and its scripts started, from where the host
//! says that it is. No script is run.

use std::path::Path;

use super::capture::LaunchCapture;
use super::check::{Check, Reader};
use super::{Planner, text};
use crate::collection::portability::started_scripts;
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::gateway::script::{Action, FILE_REPORT, Script};
use crate::verdict::finding::FindingCode;
use crate::verdict::ways::Way;

const MOST_SKILLS: usize = 24;
const MOST_FILES_OF_A_SKILL: usize = 12;
/// A host's read tool refuses a large file, and shortens a long line.
const LARGEST_FILE_READ: usize = 20_000;
const LONGEST_LINE_READ: usize = 200;
/// A shorter line can be in a request by chance.
const SHORTEST_LINE_READ: usize = 20;

/// The IDs of the skills whose files a launch tests.
#[derive(Debug)]
struct FilesOf(Vec<String>);

/// A file that a skill's body names, and whether the body starts it as a program.
fn named_files(skill: &Skill) -> Vec<(&Path, bool)> {
    let scripts: Vec<_> = started_scripts(skill)
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    let mut files: Vec<_> = scripts.iter().map(|path| (*path, true)).collect();
    for path in skill.files.0.keys() {
        let is_named = path
            .to_str()
            .is_some_and(|path| path != "SKILL.md" && skill.body.contains(path));
        if is_named && !scripts.contains(&path.as_path()) {
            files.push((path, false));
        }
    }
    files.truncate(MOST_FILES_OF_A_SKILL);
    files
}

/// A small file that the body names, with a line of it that the body does not have.
fn reference(skill: &Skill) -> Option<(&Path, String)> {
    named_files(skill).into_iter().find_map(|(path, _)| {
        let bytes = &skill.files.0[path].bytes;
        if bytes.len() > LARGEST_FILE_READ {
            return None;
        }
        let content = str::from_utf8(bytes).ok()?;
        let mut lines = text::distinctive_lines(content)
            .into_iter()
            .map(|(_, line)| line);
        let line = lines.find(|line| {
            (SHORTEST_LINE_READ..LONGEST_LINE_READ).contains(&line.len())
                && !skill.body.contains(line)
        })?;
        Some((path, line))
    })
}

pub(super) fn plan(planner: &mut Planner) {
    if planner.host.ways.files.is_none() {
        return planner.lacks(Way::Files);
    }
    let mut skills = planner.offered();
    skills.retain(|skill| !named_files(skill).is_empty());
    let with_files = skills.clone();
    // A skill that forks sends its body elsewhere, and a hook may refuse our commands.
    skills.retain(|skill| {
        !["context", "hooks"]
            .iter()
            .any(|field| skill.front_matter.contains_key(*field))
    });
    let cannot_start = |skill: &Skill| {
        let mut files = named_files(skill).into_iter();
        files.any(|(path, is_started)| is_started && !skill.files.0[path].executable)
    };
    skills.sort_by_cached_key(|skill| (!cannot_start(skill), started_scripts(skill).is_empty()));
    skills.truncate(MOST_SKILLS);
    planner.claim_sample(Way::Files, &Aspect::Folder, &with_files, &skills);
    if skills.is_empty() {
        return;
    }
    let loads = skills
        .iter()
        .map(|skill| Action::Load(skill.id.clone()))
        .collect();
    let owned = |(path, is_started): (&Path, bool)| (path.to_owned(), is_started);
    let to_test = skills.iter().map(|skill| {
        (
            skill.id.clone(),
            named_files(skill).into_iter().map(owned).collect(),
        )
    });
    let mut checks = vec![Action::TestFiles(to_test.collect())];
    if let Some((skill, (path, _))) = skills
        .iter()
        .find_map(|skill| Some((skill, reference(skill)?)))
    {
        checks.push(Action::ReadFile {
            skill: skill.id.clone(),
            path: path.to_owned(),
        });
    }
    let ids = skills.iter().map(|skill| skill.id.clone()).collect();
    planner.add(Check::new(
        Way::Files,
        FilesOf(ids),
        Script::of([loads, checks]),
    ));
}

impl Reader for FilesOf {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let texts = capture.new_texts(|sent| sent.calls_before > 0);
        let loaded = capture.bodies_in(&texts);
        let lines = texts.iter().flat_map(|text| text.lines());
        let reports: Vec<_> = lines
            .filter_map(|line| Some(line.split_once(FILE_REPORT)?.1.trim()))
            .collect();
        if reports.is_empty() {
            return;
        }
        let has = |report: String| reports.contains(&report.as_str());
        let mut ids = self.0.iter();
        let to_read = ids.find_map(|id| Some((id, reference(capture.skill(id))?.1)));
        let ids = self.0.iter().enumerate();
        for (number, id) in ids.filter(|(_, id)| loaded.contains(*id)) {
            let key = |aspect| Key::of_skill(id, Way::Files, aspect);
            let is_found = has(format!("{number} found"));
            let fact = Fact::works_if(is_found, FindingCode::FolderUnknown);
            facts.record(key(Aspect::Folder), fact);
            if !is_found {
                continue;
            }
            let files = named_files(capture.skill(id)).into_iter();
            for (file, (path, is_started)) in files.enumerate() {
                let name = path.display().to_string();
                let fact = if has(format!("{number} {file} readable")) {
                    let can_start = !is_started || has(format!("{number} {file} startable"));
                    Fact::works_if(can_start, FindingCode::ScriptNotExecutable.about(&name))
                } else {
                    Fact::Broken(FindingCode::FileNotInstalled.about(&name))
                };
                facts.record(key(Aspect::File(name)), fact);
            }
            if let Some((_, line)) = to_read.as_ref().filter(|(read, _)| *read == id) {
                let is_read =
                    text::Received::of(&texts, &capture.trial_folder).has_each(&[line])[0];
                facts.record(
                    key(Aspect::ReadTool),
                    Fact::works_if(is_read, FindingCode::ReadRefused),
                );
            }
        }
    }
}

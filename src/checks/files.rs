//! The check `files`: each file that a skill names is there, and its scripts can start and parse.
//! No script is run.
//!
//! A launch tests the files from where the host says that the skill is. What no launch can reach is
//! read from the repository: a file outside the skill's folder, and those of a skill that the
//! scripted model cannot load into its own conversation.

use std::path::{Path, PathBuf};

use super::capture::LaunchCapture;
use super::check::{CaptureReader, Check};
use super::mentions::{self, Mention, PathBase};
use super::sample::{self, BODY_BYTES_PER_LAUNCH};
use super::{Planner, text, watch};
use crate::collection::portability::{line_that_starts, started_scripts};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::files::tree::File;
use crate::gateway::script::{Action, FILE_REPORT, FileTest, Script};
use crate::setup::{AtPath, SetUp};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::FindingCode;

/// One command tests them all, and has to stay under the kernel's limit on an argument.
const FILES_PER_LAUNCH: usize = 400;
/// Parsing a script starts its interpreter, and hosts give a command only some seconds.
const FILES_PER_SCRIPT: usize = 10;
const SKILLS_PER_LAUNCH: usize = 60;
/// A host's read tool refuses a large file, and shortens a long line.
const LARGEST_FILE_READ: usize = 20_000;
const LONGEST_LINE_READ: usize = 200;
/// A shorter line can be in a request by chance.
const SHORTEST_LINE_READ: usize = 20;

/// The skills whose files one launch tests.
#[derive(Debug)]
struct InstalledFiles {
    skills: Vec<FilesOf>,
    /// The skill of which a file is read with the host's own tool, and a line of that file.
    read: Option<(String, String)>,
}

#[derive(Debug)]
struct FilesOf {
    skill: String,
    files: Vec<NamedFile>,
}

/// A file in a skill's folder that its body names.
#[derive(Debug)]
struct NamedFile {
    path: PathBuf,
    /// In the `SKILL.md`.
    line: usize,
    /// The body starts it as a program.
    is_started: bool,
    /// The body tells the model to run it, in that way or through an interpreter.
    is_run: bool,
}

pub(super) fn plan(planner: &mut Planner) {
    let has_recipe = planner.host.recipes.files.is_some();
    if !has_recipe {
        planner.lacks(CheckKind::Files);
    }
    let mut to_test = Vec::new();
    for skill in planner.skills.clone() {
        // A skill that forks sends its body elsewhere, and a hook may refuse our commands.
        let mut fields = ["context", "hooks"].into_iter();
        let can_test = has_recipe
            && !planner.host.hides(skill)
            && !fields.any(|field| skill.front_matter.contains_key(field));
        let files = claim_files(planner, skill, can_test);
        if !files.is_empty() {
            planner.claim(skill, CheckKind::Files, Aspect::Folder);
            to_test.push((skill, files));
        }
    }
    let weight = |(skill, files): &(&Skill, Vec<NamedFile>)| {
        let scripts = files.iter().filter(|file| file.interpreter().is_some());
        let of_files = (files.len() + scripts.count() * FILES_PER_SCRIPT)
            * (BODY_BYTES_PER_LAUNCH / FILES_PER_LAUNCH);
        sample::weight_of(skill, SKILLS_PER_LAUNCH).max(of_files)
    };
    for batch in sample::batches(to_test, BODY_BYTES_PER_LAUNCH, weight) {
        let check = check_of(planner, batch);
        planner.add(check);
    }
}

/// Claims each file that a skill names, and returns those that are left for a launch to test.
fn claim_files(planner: &mut Planner, skill: &Skill, can_test: bool) -> Vec<NamedFile> {
    let (started, above_body) = (started_scripts(skill), skill.lines_before_body());
    let mut to_test = Vec::new();
    for mention in mentions::of(skill) {
        let aspect = Aspect::File(mention.path.display().to_string());
        let own = skill.files.get(&mention.path);
        let Some(file) = own.filter(|_| mention.base == PathBase::Skill && !mention.lacks_braces)
        else {
            let fact = in_repository(planner.set_up, skill, &mention);
            planner.settle(skill, CheckKind::Files, aspect, fact);
            continue;
        };
        let start = started.iter().find(|(path, _)| *path == mention.path);
        let named = NamedFile {
            path: mention.path.clone(),
            line: above_body + start.map_or(mention.line, |(_, line)| *line),
            is_started: start.is_some(),
            is_run: mention.is_run,
        };
        match named.fact_of(file, mention.is_run_by_shell) {
            Fact::Works if can_test => {
                planner.claim(skill, CheckKind::Files, aspect);
                to_test.push(named);
            }
            fact => planner.settle(skill, CheckKind::Files, aspect, fact),
        }
    }
    to_test
}

/// The fact of a named file that is not among the skill's own.
fn in_repository(set_up: &SetUp, skill: &Skill, mention: &Mention) -> Fact {
    let path = &mention.path;
    let folder = match mention.base {
        PathBase::Skill => skill.folder(),
        PathBase::Plugin => match set_up.plugin_folder_of(skill) {
            Some(folder) => folder,
            // `check` says that the variable is not filled in.
            None => return Fact::NotApplicable,
        },
    };
    let mut found = set_up.at_path(&folder.join(path));
    if matches!(found, AtPath::Nothing) && mention.base == PathBase::Skill && !mention.is_link {
        match set_up.at_path(path) {
            AtPath::File(_) if !set_up.is_a_project() => {
                return out_of_reach(mention, skill.lines_before_body());
            }
            AtPath::Nothing => {}
            // The model works in the project's root, so it finds the project's scripts.
            in_root if set_up.is_a_project() && mention.is_run => found = in_root,
            _ => return Fact::NotApplicable,
        }
    }
    fact_at_path(found, mention, &skill.body, skill.lines_before_body())
}

/// The fact of a file that a `body` names, given what is at its path.
pub(super) fn fact_at_path(
    found: AtPath,
    mention: &Mention,
    body: &str,
    lines_before_body: usize,
) -> Fact {
    let (path, line) = (&mention.path, lines_before_body + mention.line);
    let absent = |code: FindingCode, is_claimed: bool| {
        Fact::Broken(Fault {
            only_as_a_loss: !is_claimed,
            ..code.about(path.display()).at_line(line)
        })
    };
    match found {
        AtPath::File(_) if mention.lacks_braces => absent(FindingCode::PathNotFilledIn, true),
        AtPath::File(file) => {
            let named = NamedFile {
                path: path.clone(),
                line,
                is_started: line_that_starts(body, path, &file).is_some(),
                is_run: mention.is_run,
            };
            named.fact_of(&file, mention.is_run_by_shell)
        }
        AtPath::NotJudged => Fact::NotApplicable,
        AtPath::IgnoredByGit => absent(FindingCode::FileIgnored, true),
        // `check` has a warning for a link that leads nowhere.
        AtPath::Nothing => absent(FindingCode::FileMissing, mention.is_own && !mention.is_link),
    }
}

/// The fact of a plugin's file that is named by a bare path. It may also mean the project's.
pub(super) fn out_of_reach(mention: &Mention, lines_before_body: usize) -> Fact {
    let fault = FindingCode::PathNotFilledIn.about(mention.path.display());
    Fact::Broken(Fault {
        only_as_a_loss: true,
        ..fault.at_line(lines_before_body + mention.line)
    })
}

impl NamedFile {
    fn fault(&self, code: FindingCode) -> Fact {
        Fact::Broken(code.about(self.path.display()).at_line(self.line))
    }

    /// What has to parse it, where the body has it run.
    fn interpreter(&self) -> Option<&'static str> {
        if self.is_started {
            return Some("-");
        }
        match self.path.extension()?.to_str().filter(|_| self.is_run)? {
            "py" => Some("python3"),
            "js" | "mjs" | "cjs" => Some("node"),
            "sh" | "bash" => Some("bash"),
            _ => None,
        }
    }

    /// Whether it can be used as the body asks, going by its mode and its first line.
    fn fact_of(&self, file: &File, is_run_by_shell: bool) -> Fact {
        let first_line = file.bytes.split(|byte| *byte == b'\n').next();
        let has_crlf = first_line.is_some_and(|line| line.ends_with(b"\r"));
        if self.is_started && !file.executable {
            self.fault(FindingCode::ScriptNotExecutable)
        } else if has_crlf && (self.is_started || is_run_by_shell) {
            self.fault(FindingCode::ScriptHasCrlf)
        } else {
            Fact::Works
        }
    }
}

/// A small file that the body names, with a line of it that the body does not have. What is read
/// can be kept, so of a user's installation it is prose, and never a script or a file of settings.
fn reference<'a>(
    skill: &Skill,
    files: &'a [NamedFile],
    is_mine: bool,
) -> Option<(&'a Path, String)> {
    files.iter().find_map(|file| {
        let bytes = &skill.files.0[&file.path].bytes;
        let is_prose = file.path.extension().is_some_and(|ending| ending == "md");
        if bytes.len() > LARGEST_FILE_READ || (is_mine && !is_prose) {
            return None;
        }
        let lines = text::distinctive_lines(str::from_utf8(bytes).ok()?);
        let line = lines.into_iter().map(|(_, line)| line).find(|line| {
            (SHORTEST_LINE_READ..LONGEST_LINE_READ).contains(&line.len())
                && !skill.body.contains(line)
        })?;
        Some((file.path.as_path(), line))
    })
}

fn check_of(planner: &mut Planner, batch: Vec<(&Skill, Vec<NamedFile>)>) -> Check {
    let loads = batch.iter().map(|(skill, _)| skill.id.clone());
    let loads = loads.map(Action::Load).collect();
    let to_test = batch.iter().map(|(skill, files)| {
        let files = files.iter().map(|one| FileTest {
            path: one.path.clone(),
            is_program: one.is_started,
            interpreter: one.interpreter(),
        });
        (skill.id.clone(), files.collect())
    });
    let mut tests = vec![Action::TestFiles {
        skills: to_test.collect(),
        functions: watch::FILE_STATE,
    }];
    let read = batch.iter().find_map(|(skill, files)| {
        let (path, line) = reference(skill, files, planner.set_up.installed().is_some())?;
        planner.claim(skill, CheckKind::Files, Aspect::ReadTool);
        tests.push(Action::ReadFile {
            skill: skill.id.clone(),
            path: path.to_owned(),
        });
        Some((skill.id.clone(), line))
    });
    let skills = batch.into_iter().map(|(skill, files)| FilesOf {
        skill: skill.id.clone(),
        files,
    });
    let skills = skills.collect();
    let script = Script::of([loads, tests]);
    Check::new(CheckKind::Files, InstalledFiles { skills, read }, script)
}

impl CaptureReader for InstalledFiles {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let texts = capture.new_texts(|sent| sent.calls_before > 0);
        let loaded = capture.bodies_in(&texts);
        let lines = texts.iter().flat_map(|text| text.lines());
        let reports: Vec<_> = lines
            .filter_map(|line| Some(line.split_once(FILE_REPORT)?.1.trim()))
            .collect();
        let has = |report: String| reports.contains(&report.as_str());
        if !reports.contains(&"end") {
            return;
        }
        for (number, FilesOf { skill, files }) in self.skills.iter().enumerate() {
            let key = |aspect| Key::of_skill(skill, CheckKind::Files, aspect);
            let is_found = has(format!("{number} found"));
            if !is_found && !loaded.contains(skill) {
                continue;
            }
            let fact = Fact::works_if(is_found, FindingCode::FolderUnknown);
            facts.record(key(Aspect::Folder), fact);
            for (at, file) in files.iter().enumerate() {
                let fact = if !is_found {
                    Fact::NotObserved(Gap::Blocked)
                } else if has(format!("{number} {at} unreadable")) {
                    file.fault(FindingCode::FileNotInstalled)
                } else if has(format!("{number} {at} unstartable")) {
                    file.fault(FindingCode::ScriptNotExecutable)
                } else if has(format!("{number} {at} syntax")) {
                    file.fault(FindingCode::ScriptSyntax)
                } else {
                    Fact::Works
                };
                facts.record(key(Aspect::File(file.path.display().to_string())), fact);
            }
            if let Some((_, line)) = self.read.as_ref().filter(|(read, _)| read == skill) {
                let received = text::Received::of(&texts, &capture.trial_folder);
                let fact = if is_found {
                    Fact::works_if(received.has_each(&[line])[0], FindingCode::ReadRefused)
                } else {
                    Fact::NotObserved(Gap::Blocked)
                };
                facts.record(key(Aspect::ReadTool), fact);
            }
        }
    }
}

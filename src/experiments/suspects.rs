//! What could be behind a fault, and which faults of form a set-up has.
//!
//! A suspect costs a launch and is never shown unless it is proven or could not be tried, so one
//! too many does no harm. A fault that names its own cause, such as a missing file, has none.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::form::{self, FormFlaw};
use crate::collection::problem::Code as ProblemCode;
use crate::collection::skill::{Quirk, Skill};
use crate::collection::{Collection, portability};
use crate::evidence::uncut_description;
use crate::facts::{Code, Facts, Fault, Key};
use crate::files::text;
use crate::files::tree::resolve_within;
use crate::host::Host;
use crate::setup::SetUp;
use crate::verdict::codes::Layout;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::Amount;
use crate::verdict::finding::FindingCode;
use crate::verdict::suspect::{Suspect, SuspectCode};

/// The manifest of the Agent Plugins format. A host that finds it may pass over its own.
const PORTABLE_MANIFEST: &str = "plugin.json";

/// A set-up on a host, with what was seen of it.
pub struct SuspectFinder<'a> {
    pub set_up: &'a SetUp,
    pub host: &'a Host,
    pub facts: &'a Facts,
}

impl SuspectFinder<'_> {
    fn source(&self) -> &Collection {
        &self.set_up.sources.collection
    }

    /// The suspects of one fault. Those that other faults may have too come first, so that their
    /// searches stay in step.
    pub fn suspects_of(&self, key: &Key, fault: &Fault) -> Vec<Suspect> {
        use FindingCode::*;
        let Code::Seen(code) = fault.code else {
            return Vec::new();
        };
        let skills = &self.set_up.collection().skills;
        let skill = skills.get(&key.subject.name);
        let skill = skill.filter(|_| key.subject.kind == PartKind::Skill);
        let own_form = || self.form_of(self.facts.file_defining(&key.subject));
        let of_skill =
            |suspects: &dyn Fn(&Skill) -> Vec<Suspect>| skill.map_or(Vec::new(), suspects);
        let manifests = || self.other_manifests();
        match code {
            NotListed | LoadFailed => [
                manifests(),
                own_form(),
                of_skill(&|skill| self.of_absence(skill)),
            ]
            .concat(),
            Shadowed => [
                own_form(),
                of_skill(&|skill| self.of_absence(skill)),
                of_skill(&|skill| self.rivals_of(skill)),
            ]
            .concat(),
            DescriptionCut | DescriptionDropped => {
                [own_form(), of_skill(&|skill| self.of_cut(skill, fault))].concat()
            }
            SkillHiddenByCommand => Vec::from_iter(
                fault
                    .file
                    .iter()
                    .map(|file| SuspectCode::RivalCommand.in_file(file)),
            ),
            HookDoesNotRun | HookTextLost => [
                manifests(),
                own_form(),
                of_skill(&|skill| fields_of(skill, &["context"])),
            ]
            .concat(),
            AgentLacksSkill => {
                let name = fault.detail.as_deref().unwrap_or_default();
                let of_named = |named: &Skill| {
                    let fields = fields_of(named, &["disable-model-invocation", "paths"]);
                    [
                        fields,
                        self.form_of(named.file.to_str()),
                        self.of_absence(named),
                    ]
                    .concat()
                };
                let named = self.set_up.collection().resolve(name);
                [own_form(), named.map_or(Vec::new(), of_named)].concat()
            }
            PluginRefused => [manifests(), self.empty_paths()].concat(),
            BodyCut | ServerNotStarted => manifests(),
            CommandNotListed | CommandFails | AgentNotListed | AgentDoesNotStart | CallFails
            | CallSendsNoBody | Unreachable => [manifests(), own_form()].concat(),
            FieldIgnored | FieldIgnoredOnLoad | GrantIgnored | FrontMatterUnread
            | AgentLacksTool | NoDescription => own_form(),
            _ => Vec::new(),
        }
    }

    /// Each fault of form in the skills, commands, agents and scripts that this host gets.
    pub fn flaws(&self) -> Vec<FormFlaw> {
        let source = self.source();
        // The mirrors of a skill have to stay the same as it.
        let skills = self.set_up.collection().skills.values().flat_map(|skill| {
            source
                .with_id(&skill.id)
                .filter(|one| one.digest == skill.digest)
        });
        let mut files = Vec::new();
        let mut scripts = Vec::new();
        for skill in skills {
            files.extend(skill.file.to_str());
            // A skill whose front matter cannot be found has no body yet.
            let text = if skill.body.is_empty() {
                skill.text()
            } else {
                skill.body.as_str().into()
            };
            for (script, file) in &skill.files.0 {
                if portability::line_that_starts(&text, script, file).is_some() {
                    scripts.extend(self.flaws_of_script(&skill.folder().join(script), true));
                }
            }
        }
        let subjects = self.facts.iter().map(|(key, _)| &key.subject).dedup();
        let others = subjects.filter(|one| matches!(one.kind, PartKind::Command | PartKind::Agent));
        files.extend(others.filter_map(|subject| self.facts.file_defining(subject)));
        for (key, fault) in self.facts.faults() {
            use FindingCode::*;
            if let Code::Seen(code @ (ScriptNotExecutable | ScriptHasCrlf | CommandLineEnds)) =
                fault.code
            {
                scripts.extend(self.flaws_of_named_script(key, fault, code == ScriptNotExecutable));
            }
        }
        let scripts = scripts.into_iter().map(|suspect| FormFlaw {
            suspect,
            has_one_meaning: true,
            ends_valid: true,
        });
        files
            .into_iter()
            .filter_map(|file| Some(form::flaws(file, &self.markdown_in(file)?)))
            .flatten()
            .chain(scripts)
            .collect()
    }

    /// A file of the collection, unless it is no UTF-8 or a link leads out to it.
    fn read(&self, file: &Path) -> Option<(PathBuf, String)> {
        let root = &self.source().root;
        let real = resolve_within(&root.join(file), root).ok()?;
        let text = String::from_utf8(text::read_bytes(&real).ok()?).ok()?;
        Some((real, text))
    }

    fn markdown_in(&self, file: &str) -> Option<String> {
        let is_markdown = file.to_lowercase().ends_with(".md");
        let (_, text) = is_markdown.then(|| self.read(Path::new(file)))??;
        Some(text)
    }

    fn form_of(&self, file: Option<&str>) -> Vec<Suspect> {
        let found = file.and_then(|file| Some(form::suspects(file, &self.markdown_in(file)?)));
        found.unwrap_or_default()
    }

    /// `is_started` is true for a script that is started as a program, and so needs its mode.
    fn flaws_of_script(&self, file: &Path, is_started: bool) -> Vec<Suspect> {
        let Some((real, text)) = self.read(file) else {
            return Vec::new();
        };
        let is_executable = real
            .metadata()
            .is_ok_and(|it| crate::files::tree::is_executable(&it));
        let has_crlf = text
            .split('\n')
            .next()
            .is_some_and(|line| line.ends_with('\r'));
        let found = [
            (SuspectCode::NotExecutable, is_started && !is_executable),
            (SuspectCode::LineEnds, has_crlf),
        ];
        let found = found.into_iter().filter(|(_, is_there)| *is_there);
        found.map(|(code, _)| code.in_file(file)).collect()
    }

    /// The flaws of the script that a fault names. A hook's fault has only the end of its path, so
    /// the file that defines the hook has to name enough of it to leave one.
    fn flaws_of_named_script(&self, key: &Key, fault: &Fault, is_started: bool) -> Vec<Suspect> {
        let name = Path::new(fault.detail.as_deref().unwrap_or_default());
        let definition = Path::new(self.facts.file_of(key, fault).unwrap_or_default());
        let beside = definition.with_file_name(name);
        if key.subject.kind == PartKind::Skill && self.read(&beside).is_some() {
            return self.flaws_of_script(&beside, is_started);
        }
        let (Ok(repository), Some((_, text))) = (self.source().repository(), self.read(definition))
        else {
            return Vec::new();
        };
        let named_parts = |file: &&Path| {
            let ends = (0..file.iter().count())
                .map(|skipped| PathBuf::from_iter(file.iter().skip(skipped)));
            let named = ends
                .filter(|end| text.contains(&*end.to_string_lossy()))
                .count();
            let shared = file
                .iter()
                .zip(definition)
                .take_while(|(one, other)| one == other);
            (named, shared.count())
        };
        let namesakes = repository.files.files().filter(|file| file.ends_with(name));
        match namesakes.max_set_by_key(named_parts)[..] {
            [script] => self.flaws_of_script(script, is_started),
            _ => Vec::new(),
        }
    }

    /// Why a host may not find a skill, or may pass over it.
    fn of_absence(&self, skill: &Skill) -> Vec<Suspect> {
        use SuspectCode::*;
        let has = |quirk| skill.quirks.contains(&quirk);
        let mut found = Vec::new();
        if has(Quirk::LongDescription) {
            found.push(at_description(LongDescription, skill));
        }
        if has(Quirk::NoDescription) {
            found.push(NoDescription.in_file(&skill.file));
        }
        if has(Quirk::LowerCaseFile) {
            found.push(FileName.in_file(&skill.file));
        }
        let root = &self.source().root;
        // In the other layouts, a host gets what a link leads to.
        let keeps_links = matches!(self.set_up.layout(), Layout::Plugin | Layout::InPlace);
        let mut links = skill.file.ancestors().filter(|_| keeps_links);
        found.extend(
            links
                .find(|path| root.join(path).is_symlink())
                .map(|link| Link.in_file(link)),
        );
        let conventions = &self.set_up.conventions;
        let roots = match self.set_up.layout() {
            Layout::InPlace => &conventions.roots[..],
            _ => &[],
        };
        if let Some(read) = roots.first()
            && !roots.iter().any(|root| skill.file.starts_with(root))
        {
            found.push(UnreadFolder.in_file(&skill.file).about(read));
        } else if has(Quirk::GroupFolder)
            && let Some(top) = skill.folder().ancestors().nth(skill.place.iter().count())
        {
            found.push(
                GroupFolder
                    .in_file(&skill.file)
                    .about(top.to_string_lossy()),
            );
        }
        found
    }

    /// Why a host may cut a description that its budget has room for.
    fn of_cut(&self, skill: &Skill, fault: &Fault) -> Vec<Suspect> {
        let mut cutting = &self.host.skills.cuts & &skill.quirks;
        let chars = uncut_description(self.host, skill).chars().count();
        cutting.retain(|quirk| {
            let least = Amount::percent(quirk.least_percent_shown(chars));
            !fault.amount.is_some_and(|shown| shown.is_less_than(least))
        });
        let suspect_for = |quirk: &Quirk| match quirk {
            Quirk::LongDescription => Some(at_description(SuspectCode::LongDescription, skill)),
            Quirk::BlockDescription => Some(at_description(SuspectCode::BlockDescription, skill)),
            Quirk::LongEntry => {
                let suspect = SuspectCode::LongEntry.in_file(&skill.file);
                Some(suspect.at_line(skill.line_of("when_to_use")))
            }
            _ => None,
        };
        cutting.iter().filter_map(suspect_for).collect()
    }

    /// The neighbours' skills that have this one's name.
    fn rivals_of(&self, skill: &Skill) -> Vec<Suspect> {
        let neighbours = self.set_up.sources.neighbours.iter();
        let rivals = neighbours.flat_map(|neighbour| neighbour.namesakes(&skill.name));
        rivals
            .map(|rival| SuspectCode::RivalSkill.in_file(&rival.file))
            .dedup()
            .collect()
    }

    fn other_manifests(&self) -> Vec<Suspect> {
        let mut found = Vec::new();
        for plugin in self.set_up.shipped_plugins() {
            let file = plugin.folder.join(PORTABLE_MANIFEST);
            let has_another = plugin.manifest.as_ref().is_some_and(|own| own.file != file);
            if has_another && self.source().root.join(&file).is_file() {
                found.push(SuspectCode::OtherManifest.in_file(file));
            }
        }
        found
    }

    /// The paths in the installed manifests' `skills` in which `check` has found no skill.
    fn empty_paths(&self) -> Vec<Suspect> {
        let problems = self.source().problems.iter();
        let empty: Vec<_> = problems
            .filter(|one| one.code == ProblemCode::PathEmpty)
            .collect();
        let mut found = Vec::new();
        for manifest in self
            .set_up
            .shipped_plugins()
            .flat_map(|plugin| &plugin.manifest)
        {
            for (path, problem) in manifest.skill_paths().into_iter().cartesian_product(&empty) {
                if manifest.file == Path::new(&problem.file)
                    && problem.message.contains(&format!("`{path}`"))
                {
                    let suspect = SuspectCode::EmptyPath.in_file(&manifest.file);
                    found.push(suspect.at_line(problem.line).about(path));
                }
            }
        }
        found
    }
}

fn at_description(code: SuspectCode, skill: &Skill) -> Suspect {
    code.in_file(&skill.file)
        .at_line(skill.line_of("description"))
}

/// Those of these fields that a skill has.
fn fields_of(skill: &Skill, keys: &[&str]) -> Vec<Suspect> {
    let set = keys
        .iter()
        .filter(|key| skill.front_matter.contains_key(**key));
    let suspect = |key: &&str| {
        SuspectCode::Field
            .in_file(&skill.file)
            .at_line(skill.line_of(key))
            .about(*key)
    };
    set.map(suspect).collect()
}

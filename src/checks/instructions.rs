//! Instructions: each file arrives with the first request, and so do the files that it imports. A
//! rule for some paths arrives once the model reads such a file.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use itertools::Itertools;

use super::capture::texts_of;
use super::definition::Definition;
use super::pieces::Pieces;
use super::text::Received;
use super::{CaptureReader, Check, LaunchCapture, Planner};
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::files::json::strings;
use crate::gateway::script::{Action, Script};
use crate::host::recipes::InstructionsRecipe;
use crate::setup::{Import, ImportTarget, PartFile};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, PartKind};
use crate::verdict::finding::FindingCode;

/// A text that should arrive.
#[derive(Debug)]
struct Expected {
    key: Key,
    pieces: Pieces,
    /// Set for an import: the file that has the text.
    imported: Option<String>,
    /// Its fact where none of it arrives.
    if_absent: Fact,
    /// Its fact where all of it does.
    if_whole: Fact,
}

/// For each file of instructions, its own text and then those of its imports.
#[derive(Debug, Default)]
struct Texts {
    files: Vec<Vec<Expected>>,
    /// They are looked for after the model's reads, and not in the first request.
    is_after_reads: bool,
}

pub(super) fn plan(planner: &mut Planner) {
    let recipe = &planner.host.recipes.instructions;
    let files = planner.set_up.part_files(PartKind::Instructions);
    let imports: Vec<_> = files.iter().map(|file| imports_of(planner, file)).collect();
    let (mut at_start, mut scoped, mut reads) = (Texts::default(), Texts::default(), Vec::new());
    for (file, its_imports) in files.iter().zip(&imports) {
        let definition = Definition::of_markdown(&file.text);
        let is_imported = imports.iter().flatten().any(|one| one.path == file.path);
        let mut own = own_text(file, &definition, recipe, &files);
        if is_imported {
            own.if_whole = Fact::Works;
        }
        let claims = &mut planner.plan.claims;
        claims.claim(own.key.clone(), Path::new(&file.path));
        definition.record_mistyped(&own.key.subject, &recipe.scope_fields, claims);
        let mut texts = &mut at_start;
        if let Some((line, patterns)) = scope_of(&definition, recipe) {
            match file_matching(planner, &patterns) {
                _ if !recipe.sends_scoped_on_read => {
                    own.if_absent = Fact::NotObserved(Gap::HostLacks);
                }
                Some(path) => {
                    reads.push(path);
                    texts = &mut scoped;
                }
                None => {
                    let fault = Fault::from(FindingCode::RuleMatchesNoFile);
                    own.if_absent = Fact::Broken(fault.at_line(line));
                }
            }
        }
        let claims = &mut planner.plan.claims;
        let imported = its_imports
            .iter()
            .filter_map(|one| claim_import(file, one, claims));
        texts
            .files
            .push([own].into_iter().chain(imported).collect());
    }
    planner.plan.readers_of_loads.push(Box::new(at_start));
    if !reads.is_empty() {
        scoped.is_after_reads = true;
        let reads = reads.into_iter().unique().map(Action::ReadInWorkspace);
        planner.add(Check::new(
            CheckKind::Context,
            scoped,
            Script::of([reads.collect()]),
        ));
    }
}

fn key_of(file: &PartFile, aspect: Aspect) -> Key {
    let subject = Subject::new(PartKind::Instructions, &file.path);
    Key::new(subject, CheckKind::Context, aspect)
}

/// What a file imports, on a host that follows its imports.
fn imports_of(planner: &Planner, file: &PartFile) -> Vec<Import> {
    let mut patterns = planner.host.recipes.instructions.imports_in.iter();
    if patterns.any(|pattern| pattern.is_match(&file.path)) {
        planner.set_up.imports_of(&file.path, &file.text)
    } else {
        Vec::new()
    }
}

fn own_text(
    file: &PartFile,
    definition: &Definition,
    recipe: &InstructionsRecipe,
    all: &[PartFile],
) -> Expected {
    let rivals = recipe.gives_way.get(&file.path);
    let is_there = |rival: &&String| all.iter().any(|other| other.path == **rival);
    let rival = rivals.into_iter().flatten().find(is_there);
    let fault = match (rival, rivals) {
        (Some(rival), _) => FindingCode::InstructionsReplaced.about(rival),
        (None, Some(_)) => FindingCode::InstructionsNotRead.into(),
        (None, None) => FindingCode::InstructionsLost.into(),
    };
    Expected {
        key: key_of(file, Aspect::Text),
        pieces: definition.pieces(),
        imported: None,
        if_absent: Fact::Broken(fault),
        // The lines of a file that gives way can only have come from a copy of it.
        if_whole: rival.map_or(Fact::Works, |_| Fact::NotApplicable),
    }
}

/// Claims an import, and returns its text if there is one to look for.
fn claim_import(file: &PartFile, import: &Import, claims: &mut Facts) -> Option<Expected> {
    let key = key_of(file, Aspect::Import(import.path.clone()));
    let broken = |code: FindingCode| {
        let (file, line) = import.place.clone();
        Fact::Broken(Fault {
            file: Some(file),
            ..code.about(&import.path).at_line(line)
        })
    };
    claims.claim(key.clone(), Path::new(&file.path));
    let ImportTarget::Text(text) = &import.target else {
        let code = match import.target {
            ImportTarget::LeftOut => FindingCode::ImportLeftOut,
            _ => FindingCode::ImportMissing,
        };
        claims.record(key, broken(code));
        return None;
    };
    Some(Expected {
        key,
        pieces: Definition::of_markdown(text).pieces(),
        imported: Some(import.path.clone()),
        if_absent: broken(FindingCode::ImportLost),
        if_whole: Fact::Works,
    })
}

/// The patterns of the paths that a rule is for, with their line.
fn scope_of(definition: &Definition, recipe: &InstructionsRecipe) -> Option<(usize, Vec<String>)> {
    let mut fields = recipe.scope_fields.iter();
    let (field, value) = fields.find_map(|field| Some((field, definition.value(field)?)))?;
    let mut patterns = Vec::new();
    for list in strings(value) {
        // A comma inside braces is part of its pattern.
        let mut depth = 0;
        let ends_a_pattern = |c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        };
        patterns.extend(list.split(ends_a_pattern).map(|one| one.trim().to_owned()));
    }
    Some((definition.line(field), patterns))
}

/// A file of the workspace that the patterns cover, as they would in a `.gitignore`.
fn file_matching(planner: &Planner, patterns: &[String]) -> Option<PathBuf> {
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        // One that is not valid matches nothing.
        builder.add_line(None, pattern).ok();
    }
    let matcher = builder.build().ok()?;
    let is_covered = |path: &Path| matcher.matched_path_or_any_parents(path, false).is_ignore();
    planner.set_up.file_to_read(is_covered)
}

impl Expected {
    fn fact(&self, received: &Received) -> Fact {
        let arrived = self.pieces.found_in(received);
        let gives_way = self.if_whole != Fact::Works;
        if arrived.is_whole() {
            return self.if_whole.clone();
        }
        // A host cuts a file at its end, so scattered lines of it are those of some other file.
        if gives_way || !(arrived.is_most() || arrived.is_its_start()) {
            return self.if_absent.clone();
        }
        let mut fact = arrived.fact(FindingCode::InstructionsCut);
        if let Fact::Partly(fault) = &mut fact {
            fault.file.clone_from(&self.imported);
        }
        fact
    }
}

impl CaptureReader for Texts {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let Some(first) = capture.first_request().filter(|_| !self.files.is_empty()) else {
            return;
        };
        let received = if self.is_after_reads {
            capture.received(|_| true)
        } else {
            Received::of(&texts_of(first), &capture.trial_folder)
        };
        for texts in &self.files {
            let own = texts[0].fact(&received);
            let is_read = matches!(own, Fact::Works | Fact::Partly(_));
            facts.record(texts[0].key.clone(), own);
            for import in &texts[1..] {
                let fact = if is_read {
                    import.fact(&received)
                } else {
                    Fact::NotObserved(Gap::Blocked)
                };
                facts.record(import.key.clone(), fact);
            }
        }
    }
}

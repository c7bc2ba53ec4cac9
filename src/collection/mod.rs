//! Finding, parsing, checking and pinning skills: files in, facts out.

pub mod bodies;
mod find;
mod front_matter;
pub mod git;
mod letters;
mod links;
pub mod lock;
mod plugin;
pub mod problem;
pub mod skill;
pub mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::files::{self, MIB, text::comma_separated};
use crate::verdict::codes::Reason;
use problem::{Code, Problem, Severity};
use skill::{Checked, Skill};

pub const MAX_SKILLS: usize = 20_000;
pub const MAX_COLLECTION_BYTES: u64 = 1024 * MIB;

/// Where hosts look for skills and manifests, gathered from the host files.
#[derive(Debug, Default)]
pub struct Conventions {
    pub skill_roots: BTreeSet<String>,
    pub manifests: BTreeSet<String>,
    /// In the order of the hosts' names.
    pub marketplaces: Vec<String>,
}

impl Conventions {
    /// The manifest that belongs to no host comes first.
    fn all_manifests(&self) -> impl Iterator<Item = &str> {
        std::iter::once(".plugin/plugin.json").chain(self.manifests.iter().map(String::as_str))
    }
}

#[derive(Debug, Default)]
pub struct Collection {
    /// Where the files were read from. Empty for the starter collection.
    pub root: PathBuf,
    /// Set where the files are exactly those of a git commit.
    pub commit: Option<String>,
    /// The name that a manifest gives the collection as a plugin.
    pub plugin_name: Option<String>,
    pub skills: BTreeMap<String, Skill>,
    pub problems: Vec<Problem>,
}

impl Collection {
    fn read(root: &Path, commit: Option<String>, conventions: &Conventions) -> Result<Self> {
        let found = find::skills(root, conventions);
        ensure!(
            found.folders.len() <= MAX_SKILLS,
            "the collection is over the limit of {MAX_SKILLS} skills"
        );
        let mut collection = Self {
            root: root.to_owned(),
            commit,
            plugin_name: found.plugin_name,
            problems: found.problems,
            ..Self::default()
        };
        let ignored = if collection.commit.is_none() {
            git::ignored(root)
        } else {
            Default::default()
        };
        let surveys: Vec<_> = found
            .folders
            .par_iter()
            .map(|folder| skill::survey(root, folder, &ignored))
            .collect();
        let size: u64 = surveys.iter().flatten().map(|survey| survey.bytes).sum();
        ensure!(
            size <= MAX_COLLECTION_BYTES,
            "the collection is over the limit of 1 GiB"
        );

        let read = found
            .folders
            .par_iter()
            .zip(surveys)
            .map(|(folder, survey)| {
                let files = survey.and_then(|survey| survey.read());
                let files = files.map_err(|refused| {
                    Problem::refused(root, &refused).of(&files::name_of(&folder.path))
                })?;
                // A clone's folder has whatever name its user gives it.
                let named_by_author = folder.path != root
                    || (collection.commit.is_none() && !root.join(".git").exists());
                Ok(Skill::checked(root, folder, files, named_by_author))
            });
        for checked in read.collect::<Vec<_>>() {
            match checked {
                Ok(checked) => collection.add(checked),
                Err(problem) => collection.problems.push(problem),
            }
        }
        Ok(collection)
    }

    /// What to tell a user whose collection has no skills.
    pub fn where_it_looked(&self, conventions: &Conventions) -> String {
        format!(
            "no skills in {}. Looked for a manifest ({}), then for SKILL.md in the folders below skills, {}, \
             and in the folder itself and its children. Name another with --collection, or try --starter{}",
            self.root.display(),
            comma_separated(
                conventions
                    .all_manifests()
                    .chain(conventions.marketplaces.iter().map(String::as_str))
            ),
            comma_separated(&conventions.skill_roots),
            self.problems
                .iter()
                .map(|problem| format!("\n{problem}"))
                .collect::<String>()
        )
    }

    /// A `SKILL.md` inside a skill is one of its files, and no skill of its own.
    pub fn nested_files(&self) -> impl Iterator<Item = PathBuf> {
        self.skills.values().flat_map(|skill| {
            let nested = skill
                .files
                .0
                .keys()
                .filter(|path| path.ends_with(find::SKILL_FILE) && path.iter().count() > 1);
            nested.map(|path| skill.file.with_file_name(path))
        })
    }

    pub fn is_starter(&self) -> bool {
        self.root.as_os_str().is_empty()
    }

    fn add(&mut self, Checked { skill, problems }: Checked) {
        self.problems
            .extend(problems.into_iter().map(|problem| problem.of(&skill.id)));
        match self.skills.get(&skill.id) {
            None => drop(self.skills.insert(skill.id.clone(), skill)),
            // Repositories mirror one skill into several hosts' folders.
            Some(first) if first.digest == skill.digest => {}
            Some(first) => {
                let message = format!(
                    "`{}` is also the ID of {}, which differs; if they are never installed together, name one plugin or folder with --collection",
                    skill.id,
                    first.file.display()
                );
                self.problems
                    .push(Problem::new(Code::DuplicateId, &skill.file, 1, message).of(&skill.id));
            }
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.skills.keys().map(String::as_str)
    }

    /// The skill that a host or a model means by `name`, which may be `plugin:name` or a folder.
    pub fn resolve(&self, name: &str) -> Option<&Skill> {
        let name = name
            .trim()
            .trim_start_matches('/')
            .rsplit(':')
            .next()
            .filter(|name| !name.is_empty())?;
        self.skills.get(name).or_else(|| {
            self.skills
                .values()
                .find(|skill| skill.place.ends_with(name))
        })
    }

    pub fn digest(&self) -> String {
        files::digest(self.skills.values().flat_map(|skill| {
            [
                skill.place.as_os_str().as_encoded_bytes(),
                skill.digest.as_bytes(),
            ]
        }))
    }

    pub fn problems(&self, severity: Severity) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .filter(move |problem| problem.code.severity() == severity)
    }

    /// Why the manifest is red, if it is.
    pub fn fault(&self) -> Option<Reason> {
        self.problems
            .iter()
            .filter_map(|problem| problem.code.fault())
            .min()
    }
}

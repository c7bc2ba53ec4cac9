//! Finding, parsing, checking and pinning skills: files in, facts out.

mod find;
mod front_matter;
pub mod git;
mod ignored;
mod links;
pub mod lock;
mod own_output;
mod plugin;
pub mod problem;
pub mod skill;
pub mod source;
#[cfg(test)]
pub mod testing;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::files::tree::{FileList, ReadError};
use crate::files::{self, MIB, text::comma_separated};
use crate::verdict::codes::Reason;
use find::SkillFolder;
use ignored::Ignored;
use problem::{Code, Problem, Severity};
use skill::Skill;
use validate::CheckedSkill;

/// The most skills that a collection may have.
pub const MAX_SKILLS: usize = 20_000;
/// The most bytes that a collection's skills may hold together.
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
    /// Returns the paths of plugin manifests, starting with the one that belongs to no host.
    fn all_manifests(&self) -> impl Iterator<Item = &str> {
        std::iter::once(".plugin/plugin.json").chain(self.manifests.iter().map(String::as_str))
    }
}

/// The skills of a repository or folder, and the problems found while reading them.
#[derive(Debug, Default)]
pub struct Collection {
    /// Where the files were read from. Empty for the starter collection.
    pub root: PathBuf,
    /// Set where the files are exactly those of a git commit.
    pub commit: Option<String>,
    /// The name that a manifest gives the collection as a plugin.
    pub plugin_name: Option<String>,
    /// The skills by ID, including those with problems.
    pub skills: BTreeMap<String, Skill>,
    pub problems: Vec<Problem>,
}

impl Collection {
    /// Finds, reads and checks the skills below the canonical folder `root`.
    fn read(root: &Path, commit: Option<String>, conventions: &Conventions) -> Result<Self> {
        let found = find::skills(root, conventions);
        ensure!(
            found.folders.len() <= MAX_SKILLS,
            "the collection is over the limit of {MAX_SKILLS} skills"
        );
        let lists = list_files(root, &found.folders, commit.is_some())?;

        let is_clone = commit.is_some() || root.join(".git").exists();
        let read_skill = |(folder, list): (&SkillFolder, Result<FileList, ReadError>)| {
            // A clone's own folder has whatever name its user gave it.
            let must_match_folder = folder.path != root || !is_clone;
            match list.and_then(|list| list.read()) {
                Ok(mut files) => {
                    own_output::remove(&mut files, folder.path == root);
                    Ok(CheckedSkill::from_folder(
                        root,
                        folder,
                        files,
                        must_match_folder,
                    ))
                }
                Err(error) => Err(Problem::refused(root, &error).of(&files::name_of(&folder.path))),
            }
        };
        let results: Vec<_> = found
            .folders
            .par_iter()
            .zip(lists)
            .map(read_skill)
            .collect();

        let mut collection = Self {
            root: root.to_owned(),
            commit,
            plugin_name: found.plugin_name,
            skills: BTreeMap::new(),
            problems: found.problems,
        };
        for result in results {
            match result {
                Ok(checked) => collection.add(checked),
                Err(problem) => collection.problems.push(problem),
            }
        }
        Ok(collection)
    }

    /// Returns the error message for a collection with no skills.
    pub fn where_it_looked(&self, conventions: &Conventions) -> String {
        let marketplaces = conventions.marketplaces.iter().map(String::as_str);
        let manifests = comma_separated(conventions.all_manifests().chain(marketplaces));
        let skill_roots = comma_separated(&conventions.skill_roots);
        let mut message = format!(
            "no skills in {}. Looked for a manifest ({manifests}), then for SKILL.md in the \
             folders below skills, {skill_roots}, and in the folder itself and its children. \
             Name another with --collection, or try --starter",
            self.root.display(),
        );
        for problem in &self.problems {
            message += &format!("\n{problem}");
        }
        message
    }

    /// Returns the path of each `SKILL.md` that lies inside another skill.
    ///
    /// Such a file counts as one of that skill's files, not as a skill.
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

    /// Returns whether this is the collection that is built into the binary.
    pub fn is_starter(&self) -> bool {
        self.root.as_os_str().is_empty()
    }

    fn add(&mut self, checked: CheckedSkill) {
        let CheckedSkill { skill, problems } = checked;
        for problem in problems {
            self.problems.push(problem.of(&skill.id));
        }
        let Some(first) = self.skills.get(&skill.id) else {
            self.skills.insert(skill.id.clone(), skill);
            return;
        };
        // An exact copy is fine: repositories mirror one skill into several hosts' folders.
        if first.digest != skill.digest {
            let message = format!(
                "`{}` is also the ID of {}, which differs; if they are never installed together, \
                 name one plugin or folder with --collection",
                skill.id,
                first.file.display()
            );
            let problem = Problem::new(Code::DuplicateId, &skill.file, 1, message);
            self.problems.push(problem.of(&skill.id));
        }
    }

    /// Returns the skills' IDs, sorted.
    pub fn ids(&self) -> impl Iterator<Item = &str> + Clone {
        self.skills.keys().map(String::as_str)
    }

    /// Returns the skill that a host or a model means by `name`.
    ///
    /// Besides an ID, that may be a folder's name, or Claude Code's `/name` or `plugin:name`.
    pub fn resolve(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches('/');
        let name = name.rsplit(':').next()?;
        if name.is_empty() {
            return None;
        }
        if let Some(skill) = self.skills.get(name) {
            return Some(skill);
        }
        self.skills
            .values()
            .find(|skill| skill.place.ends_with(name))
    }

    /// Returns a digest of every skill's files and of where the skill is installed.
    pub fn digest(&self) -> String {
        files::digest(self.skills.values().flat_map(|skill| {
            [
                skill.place.as_os_str().as_encoded_bytes(),
                skill.digest.as_bytes(),
            ]
        }))
    }

    /// Returns the problems of one severity.
    pub fn problems(&self, severity: Severity) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .filter(move |problem| problem.code.severity() == severity)
    }

    /// Returns the reason that the collection fails its checks, or `None` if it has no errors.
    pub fn fault(&self) -> Option<Reason> {
        self.problems
            .iter()
            .filter_map(|problem| problem.code.fault())
            .min()
    }
}

/// Lists each skill's files, and refuses a collection that is too large before any is read.
fn list_files(
    root: &Path,
    folders: &[SkillFolder],
    is_exact_commit: bool,
) -> Result<Vec<Result<FileList, ReadError>>> {
    let ignored = if is_exact_commit {
        Ignored::Nothing
    } else {
        Ignored::below(root)
    };
    let lists: Vec<_> = folders
        .par_iter()
        .map(|folder| folder.list_files(root, &ignored))
        .collect();
    let size: u64 = lists.iter().flatten().map(|list| list.bytes).sum();
    ensure!(
        size <= MAX_COLLECTION_BYTES,
        "the collection is over the limit of 1 GiB"
    );
    Ok(lists)
}

#[cfg(test)]
mod tests {
    use super::*;
    use testing::{collection_of, folder_with_skills, load, skill_text};

    #[test]
    fn a_name_resolves_in_each_form_that_hosts_use() {
        let mut collection = collection_of(&[("pdf", "d")]);
        collection.skills.get_mut("pdf").unwrap().place = "group/folder".into();
        for name in ["pdf", " /pdf ", "tools:pdf", "folder"] {
            assert_eq!(collection.resolve(name).unwrap().id, "pdf", "{name}");
        }
        for name in ["", "tools:", "group", "df"] {
            assert!(collection.resolve(name).is_none(), "{name}");
        }
    }

    #[test]
    fn two_skills_with_one_id_are_an_error_only_if_they_differ() {
        assert_eq!(collection_of(&[("a", "same"), ("a", "same")]).fault(), None);
        let collection = collection_of(&[("a", "first"), ("a", "second")]);
        assert_eq!(collection.problems[0].code, Code::DuplicateId);
        assert_eq!(collection.skills["a"].description, "first");
    }

    #[test]
    fn a_skill_file_inside_a_skill_is_only_a_file() {
        let fixture = folder_with_skills(&["skills/a"]);
        fixture.write("skills/a/inner/SKILL.md", skill_text("inner", "d"));
        let collection = load(&fixture);
        assert_eq!(comma_separated(collection.ids()), "a");
        let nested: Vec<_> = collection.nested_files().collect();
        assert_eq!(nested, [Path::new("skills/a/inner/SKILL.md")]);
    }
}

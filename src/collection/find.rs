//! Which folders of a repository are its skills.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::problem::Problem;
use super::{Conventions, plugin};
use crate::files::name_of;
use crate::files::tree::{ReadError, ReadProblem, resolve_within};

pub const SKILL_FILE: &str = "SKILL.md";
const MAX_GROUP_DEPTH: usize = 6;

#[derive(Debug, Clone)]
pub struct Folder {
    pub path: PathBuf,
    /// `path` with its links resolved, which tells two routes to one skill from two skills.
    pub real: PathBuf,
    /// Where it goes below a host's skill root.
    pub place: PathBuf,
    /// `SKILL.md`, in whatever letter case it has, or with the ending that Notepad adds.
    pub file_name: String,
}

#[derive(Debug, Default)]
pub struct Found {
    pub folders: Vec<Folder>,
    pub plugin_name: Option<String>,
    pub problems: Vec<Problem>,
}

pub fn skills(root: &Path, conventions: &Conventions) -> Found {
    let mut found = plugin::declared(root, conventions);
    let manifest_is_broken = found
        .problems
        .iter()
        .any(|problem| problem.code.fault().is_some());
    if found.folders.is_empty() && !manifest_is_broken {
        found.folders = by_convention(root, conventions, &mut found.problems);
    }
    let mut seen = HashSet::new();
    found
        .folders
        .retain(|folder| seen.insert(folder.real.clone()));
    found
}

fn by_convention(
    root: &Path,
    conventions: &Conventions,
    problems: &mut Vec<Problem>,
) -> Vec<Folder> {
    let usual = std::iter::once("skills").chain(conventions.skill_roots.iter().map(String::as_str));
    let folders: Vec<_> = usual
        .flat_map(|name| at_or_below(root, &root.join(name), problems))
        .collect();
    if !folders.is_empty() {
        return folders;
    }
    // The user named a skill, or a folder of skills, rather than the repository around it.
    let depth = if root.ends_with("skills") {
        MAX_GROUP_DEPTH
    } else {
        1
    };
    let mut stray_links = Vec::new();
    let folders = Search::run(root, root, depth, &mut stray_links);
    if !folders.is_empty() || root.ends_with("skills") {
        problems.append(&mut stray_links);
    }
    folders
}

/// The skill that `folder` is, else those below it.
pub fn at_or_below(root: &Path, folder: &Path, problems: &mut Vec<Problem>) -> Vec<Folder> {
    match folder.symlink_metadata() {
        Ok(_) => Search::run(root, folder, MAX_GROUP_DEPTH, problems),
        Err(_) => Vec::new(),
    }
}

struct Search<'a> {
    root: &'a Path,
    start: &'a Path,
    visited: HashSet<PathBuf>,
    folders: Vec<Folder>,
    problems: &'a mut Vec<Problem>,
}

impl<'a> Search<'a> {
    fn run(
        root: &'a Path,
        start: &'a Path,
        depth: usize,
        problems: &'a mut Vec<Problem>,
    ) -> Vec<Folder> {
        let mut search = Self {
            root,
            start,
            visited: HashSet::new(),
            folders: Vec::new(),
            problems,
        };
        match resolve_within(start, root) {
            Ok(real) => search.visit(start, real, depth),
            Err(refused) => search.refuse(&refused),
        }
        search.folders
    }

    fn refuse(&mut self, refused: &ReadError) {
        self.problems.push(Problem::refused(self.root, refused));
    }

    fn visit(&mut self, path: &Path, real: PathBuf, depth: usize) {
        if !real.is_dir() || !self.visited.insert(real.clone()) {
            return;
        }
        let mut entries: Vec<_> = match fs::read_dir(path) {
            Ok(entries) => entries
                .flatten()
                .map(|entry| (entry.file_name(), entry.file_type().ok()))
                .collect(),
            Err(error) => {
                return self.refuse(&ReadError {
                    path: path.into(),
                    why: ReadProblem::Unreadable(error.kind()),
                });
            }
        };
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        // Capitals sort first, so `SKILL.md` wins over any other spelling.
        let named = |wanted: &str| {
            entries
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
        };
        if let Some((name, _)) = named(SKILL_FILE).or_else(|| named("SKILL.md.txt")) {
            let file_name = name.to_string_lossy().into_owned();
            return self.folders.push(Folder {
                path: path.into(),
                real,
                place: self.place(path),
                file_name,
            });
        }
        for (name, kind) in entries
            .iter()
            .filter(|(name, _)| depth > 0 && name != ".git" && name != "node_modules")
        {
            let child = path.join(name);
            if kind.is_some_and(|kind| kind.is_dir()) {
                self.visit(&child, real.join(name), depth - 1);
            } else if kind.is_some_and(|kind| kind.is_symlink()) && !child.is_file() {
                match resolve_within(&child, self.root) {
                    Ok(target) if real.starts_with(&target) => {
                        self.refuse(&ReadError {
                            path: child,
                            why: ReadProblem::LinkBroken,
                        });
                    }
                    Ok(target) => self.visit(&child, target, depth - 1),
                    Err(refused) => self.refuse(&refused),
                }
            }
        }
    }

    /// Groups are kept, because some hosts lose what is in them. A hidden folder such as
    /// `.curated` is a shelf that installers pick from, so it is left out.
    fn place(&self, path: &Path) -> PathBuf {
        let groups = path
            .parent()
            .and_then(|parent| parent.strip_prefix(self.start).ok());
        let groups = groups
            .into_iter()
            .flatten()
            .filter(|name| !name.as_encoded_bytes().starts_with(b"."));
        groups.collect::<PathBuf>().join(name_of(path))
    }
}

//! From what the user names, a file, a pattern, a folder or `auto`, to case files.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{form, plugin_eval};
use crate::collection::repository;
use crate::files::{self, name_of};

/// Stands for all case files of the collection.
pub const AUTO: &str = "auto";
/// What lies in these only looks like cases: it is a test's input, a result or a sample.
pub const NOT_FOR_CASES: [&str; 9] = [
    "assets",
    "example",
    "examples",
    "fixture",
    "fixtures",
    "references",
    "results",
    "templates",
    "testdata",
];

/// One `--cases`, or one item of the config's `cases`.
#[derive(Debug, Clone, PartialEq)]
pub struct CaseFileName {
    pub text: String,
    /// What a path counts from. Empty for the current folder.
    pub base: PathBuf,
}

/// The files that a name stands for. `root` is the collection's folder.
pub fn find(name: &CaseFileName, root: &Path) -> Result<Vec<PathBuf>> {
    let text = name.text.trim();
    let literal = name.base.join(&name.text);
    if text.eq_ignore_ascii_case(AUTO) && !literal.is_file() {
        let here = std::env::current_dir().unwrap_or_default();
        let shorten = |path: PathBuf| {
            path.strip_prefix(&here)
                .map_or(path.clone(), Path::to_owned)
        };
        return Ok(search(root)?.into_iter().map(shorten).collect());
    }
    let named = if literal.exists() || !text.contains(['*', '?', '[']) {
        vec![literal]
    } else {
        files::matching(&name.base, text)?
    };
    let mut found = Vec::new();
    for path in named {
        if path.is_dir() {
            found.extend(search(&path)?);
        } else {
            found.push(plugin_eval::main_file(path));
        }
    }
    ensure!(!found.is_empty(), "`{text}` has no case file");
    Ok(found.into_iter().unique().collect())
}

/// The canonical paths of all that these names stand for. A name that stands for nothing is no
/// error.
pub fn real_paths(names: &[CaseFileName], root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for path in names
        .iter()
        .flat_map(|name| find(name, root).unwrap_or_default())
    {
        // A case of `claude plugin eval` has its labels all over its folder.
        let whole = if plugin_eval::is_case_file(&path) {
            path.with_file_name(".")
        } else {
            path
        };
        paths.extend(whole.canonicalize());
    }
    paths
}

/// The files below a folder that hold cases, by their content.
fn search(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.as_os_str().is_empty() {
        return Ok(Vec::new());
    }
    let start = folder.to_owned();
    let is_skipped = move |path: &Path| {
        let is_for_other_things =
            NOT_FOR_CASES.contains(&&*name_of(path).to_lowercase()) && !holds_skill(path);
        // All that lies inside one of `claude plugin eval`'s cases is that case's.
        let is_inside_case =
            path.is_dir() && path.parent().is_some_and(plugin_eval::is_case_folder);
        path != start && (is_for_other_things || is_inside_case)
    };
    let mut found = repository::files_below(folder, is_skipped)?;
    found.retain(|path| form::holds_cases(path, path.strip_prefix(folder).unwrap_or(path)));
    let found = found.into_iter().map(plugin_eval::main_file);
    Ok(found.unique().collect())
}

fn holds_skill(folder: &Path) -> bool {
    folder.join("SKILL.md").is_file()
}

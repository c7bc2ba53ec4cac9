//! Reading `.gitignore` files outside any repository, as in an unpacked archive.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use walkdir::WalkDir;

use super::stand_in_for_folder;
use crate::collection::git;
use crate::files::text;

/// The files at or below `place` that no `.gitignore` in or below `root` names, and each
/// repository in it as one entry. If `kept` is ignored, the rules that ignore its whole folder do
/// not count.
pub fn list(root: &Path, place: &Path, kept: &Path, limit: usize) -> Vec<PathBuf> {
    let mut rules = HashMap::<PathBuf, Option<Gitignore>>::new();
    let mut is_ignored = |path: &Path, is_folder: bool| {
        let above = path.ancestors().skip(1);
        // The nearest file that has a say decides.
        let mut above = above.take_while(|folder| folder.starts_with(root));
        let decision = above.find_map(|folder| {
            let own = rules.entry(folder.to_owned());
            let own = own.or_insert_with(|| rules_in(folder, kept)).as_ref()?;
            let found = own.matched(path, is_folder);
            (!found.is_none()).then(|| found.is_ignore())
        });
        decision == Some(true)
    };
    let mut found = Vec::new();
    let mut above = place.ancestors().skip(1);
    if above.any(|folder| is_ignored(folder, true)) {
        return found;
    }
    let mut walk = WalkDir::new(place).follow_root_links(false).into_iter();
    while let Some(entry) = walk.next().filter(|_| found.len() < limit) {
        let entry = match entry {
            Ok(entry) => entry,
            // A folder that cannot be read is listed, so that whoever needs it reports it.
            Err(error) => {
                found.extend(error.path().map(Path::to_owned));
                continue;
            }
        };
        let is_folder = entry.file_type().is_dir();
        let is_ignored = is_ignored(entry.path(), is_folder);
        if is_folder {
            if !is_ignored && !git::is_top_of_repository(entry.path()) {
                continue;
            }
            walk.skip_current_dir();
        }
        if !is_ignored {
            found.push(entry.into_path());
        }
    }
    found
}

/// The rules of a folder's `.gitignore`, without those that ignore `kept` with its whole folder.
fn rules_in(folder: &Path, kept: &Path) -> Option<Gitignore> {
    let bytes = fs::read(folder.join(".gitignore")).ok()?;
    let patterns = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
    let mut lines: Vec<_> = patterns.lines().collect();
    let kept = Some(kept).filter(|kept| kept.starts_with(folder) && *kept != folder);
    loop {
        let mut builder = GitignoreBuilder::new(folder);
        for line in &lines {
            // git passes over a pattern that is not valid, too.
            let _ = builder.add_line(None, line);
        }
        let rules = builder.build().ok()?;
        let matched = |path: &Path| rules.matched_path_or_any_parents(path, path.is_dir());
        let ignored = kept.filter(|kept| matched(kept).is_ignore());
        let found = ignored.map(|kept| matched(&stand_in_for_folder(kept)));
        let Some(ignore::Match::Ignore(pattern)) = found else {
            return Some(rules);
        };
        let index = lines.iter().rposition(|line| {
            line.starts_with(pattern.original())
                && line[pattern.original().len()..].trim().is_empty()
        })?;
        lines.remove(index);
    }
}

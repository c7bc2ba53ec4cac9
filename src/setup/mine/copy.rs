//! Copying a user's skills and plugins, without the keys that lie among their files.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::allowed;
use super::secrets::{self, Screened};
use super::wanted::{self, MANIFESTS};
use crate::collection::mine::{HOME, Installed, LeftOutKind};
use crate::collection::{SKILL_FILE, components, is_home_or_above};
use crate::files::listed_folder::copy_file;
use crate::files::{MIB, name_of, scratch};
use crate::setup::stage::LINKED_FILE;

const MOST_BYTES: u64 = 1024 * MIB;
/// How many group folders may lie above a skill.
const MOST_LEVELS: usize = 6;

/// Each `copy` below is a path from `root`.
pub struct Copier {
    pub root: PathBuf,
    /// The real path of each folder that has been copied, and its copy.
    pub folders: Vec<(PathBuf, PathBuf)>,
    /// The same for the project's tracked files that are not as they were committed.
    pub changed: Vec<(PathBuf, PathBuf)>,
    bytes: u64,
}

impl Copier {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            folders: Vec::new(),
            changed: Vec::new(),
            bytes: 0,
        }
    }

    /// Copies the skills of some skill roots, each given with its copy's path.
    pub fn copy_skills(
        &mut self,
        roots: &[(PathBuf, PathBuf)],
        is_plugin: &dyn Fn(&Path) -> bool,
        notes: &mut Installed,
    ) -> Result<()> {
        let mut skills = Vec::new();
        for (real, copy) in roots {
            let mut found = Vec::new();
            find_skills(real, copy, MOST_LEVELS, &mut found, notes);
            // A plugin in a skill root is copied whole.
            let mut plugins = crate::files::matching(real, "*")?;
            plugins.retain(|folder| is_plugin(folder));
            found.retain(|(path, _)| !plugins.iter().any(|plugin| path.starts_with(plugin)));
            skills.extend(found);
            skills.extend(
                plugins
                    .into_iter()
                    .map(|one| (one.clone(), copy.join(name_of(&one)))),
            );
        }
        // A host lists a skill once however many links lead to it, so the links have to stay links.
        skills.sort_by_cached_key(|(path, _)| path.canonicalize().ok().as_ref() != Some(path));
        for (path, copy) in skills {
            let real = path.canonicalize()?;
            let is_beside = |other: &Path| other.starts_with(HOME) == copy.starts_with(HOME);
            let mut known = self.folders.iter();
            let first = known.find(|(other, first)| *other == real && is_beside(first));
            let Some((_, first)) = first.filter(|(_, first)| *first != copy) else {
                self.copy_folder(&real, &copy, notes)?;
                continue;
            };
            self.link(&self.root.join(first), &self.root.join(&copy))?;
            notes.home_paths.extend([first.clone(), copy]);
        }
        Ok(())
    }

    /// Copies a skill's or a plugin's folder, unless that has been done.
    pub fn copy_folder(&mut self, folder: &Path, copy: &Path, notes: &mut Installed) -> Result<()> {
        let real = folder.canonicalize()?;
        if is_home_or_above(&real) {
            notes.leave_out(LeftOutKind::Link, copy.display());
            return Ok(());
        }
        notes.home_paths.insert(copy.to_owned());
        if self.folders.iter().any(|(_, other)| other == copy) {
            return Ok(());
        }
        self.folders.push((real.clone(), copy.to_owned()));
        let sorted = wanted::sort(&real);
        fs::create_dir_all(self.root.join(copy))?;
        for path in sorted.others {
            let why = match secrets::screen(&path) {
                Screened::Nothing(why) => why,
                _ => LeftOutKind::Unneeded,
            };
            notes.leave_out(why, copy.join(path.strip_prefix(&real)?).display());
        }
        // Links come last, since one is made only to what has been copied.
        let (links, files): (Vec<_>, Vec<_>) =
            sorted.wanted.iter().partition(|path| path.is_symlink());
        for path in &files {
            self.copy_file(path, &copy.join(path.strip_prefix(&real)?), notes)?;
        }
        // A file that stays out is not missing, and no check may say that it is.
        for path in files.into_iter().chain(&sorted.named_others) {
            let to = self.root.join(copy).join(path.strip_prefix(&real)?);
            if !to.exists() && can_be_empty(path) {
                write_in_place_of(path, &to, b"")?;
            }
        }
        for path in links {
            let inner = copy.join(path.strip_prefix(&real)?);
            self.copy_link(path, &inner, (&real, copy), notes)?;
        }
        let has_skill = |folder: &Path| fs::File::open(folder.join(SKILL_FILE)).is_ok();
        if real.join(SKILL_FILE).is_file() && has_skill(&real) && !has_skill(&self.root.join(copy))
        {
            let name = format!("{} (its {SKILL_FILE} could not be copied)", copy.display());
            notes.leave_out(LeftOutKind::Skill, name);
        }
        Ok(())
    }

    /// A link is followed out of its folder only to a skill, or to a file that lies with one, as
    /// where a manager of dotfiles links each file.
    fn copy_link(
        &mut self,
        link: &Path,
        copy: &Path,
        (folder, folders_copy): (&Path, &Path),
        notes: &mut Installed,
    ) -> Result<()> {
        let target = link.canonicalize().unwrap_or_default();
        let skill_file = folder.join(SKILL_FILE).canonicalize().unwrap_or_default();
        let skill = skill_file.parent().filter(|skill| !is_home_or_above(skill));
        let is_with_skill = skill.is_some_and(|skill| target.starts_with(skill));
        let is_markdown = target.extension().is_some_and(|ending| ending == "md");
        let inside = target.strip_prefix(folder).ok();
        let copied = inside.map(|inner| self.root.join(folders_copy).join(inner));
        // A link that loops or leads nowhere would make the whole skill unreadable.
        if let Some(copied) = copied.filter(|one| one.exists() && !link.starts_with(&target)) {
            self.link(&copied, &self.root.join(copy))
        } else if inside.is_some() && !link.ends_with(SKILL_FILE) {
            notes.leave_out(LeftOutKind::Link, copy.display());
            Ok(())
        } else if link.ends_with(SKILL_FILE) && is_markdown {
            // Codex drops a skill whose file is a link, so it has to stay one.
            let beside = copy.with_file_name(LINKED_FILE);
            self.copy_file(&target, &beside, notes)?;
            self.link(&self.root.join(beside), &self.root.join(copy))
        } else if is_with_skill && target.is_file() && !link.ends_with(SKILL_FILE) {
            self.copy_file(&target, copy, notes)
        } else if (is_with_skill || target.join(SKILL_FILE).is_file())
            && target.is_dir()
            && self
                .folders
                .iter()
                .filter(|(real, _)| *real == target)
                .count()
                < MOST_LEVELS
        {
            self.copy_folder(&target, copy, notes)
        } else {
            notes.leave_out(LeftOutKind::Link, copy.display());
            Ok(())
        }
    }

    /// What is there already stays: one plugin's folder may lie in another's, and is then met twice.
    fn link(&self, target: &Path, link: &Path) -> Result<()> {
        if link.symlink_metadata().is_ok() {
            return Ok(());
        }
        let parent = link.parent().unwrap_or(&self.root);
        fs::create_dir_all(parent)?;
        let relative = pathdiff::diff_paths(target, parent).unwrap_or_default();
        Ok(symlink(Path::new(".").join(relative), link)?)
    }

    /// Copies one file, or names it as left out.
    pub fn copy_file(&mut self, file: &Path, copy: &Path, notes: &mut Installed) -> Result<()> {
        let real = file.canonicalize().unwrap_or_default();
        let Some(size) = real
            .metadata()
            .ok()
            .filter(|one| one.is_file())
            .map(|one| one.len())
        else {
            return Ok(());
        };
        let is_manifest = MANIFESTS.contains(&&*name_of(copy));
        let screened = if is_manifest {
            Screened::Whole
        } else {
            secrets::screen(&real)
        };
        if let Screened::Nothing(why) = screened {
            notes.leave_out(why, copy.display());
            return Ok(());
        }
        self.bytes += size;
        ensure!(
            self.bytes <= MOST_BYTES,
            "your skills and plugins are over the limit of 1 GiB at {}; test one host with --host, \
             or one folder with --collection",
            copy.display()
        );
        let to = self.root.join(copy);
        fs::create_dir_all(to.parent().unwrap_or(&self.root))?;
        if to.symlink_metadata().is_ok() {
            scratch::remove(&to);
        }
        if !notes.home_paths.iter().any(|above| copy.starts_with(above)) {
            notes.home_paths.insert(copy.to_owned());
        }
        let manifest = is_manifest.then(|| components::read_settings(&real));
        if let Some(Some(given)) = &manifest {
            let mut stripped = given.clone();
            allowed::strip_manifest(&mut stripped);
            let text = secrets::without_keys(format!("{stripped:#}"));
            if text != format!("{given:#}").as_bytes() {
                notes.leave_out(LeftOutKind::Server, format!("those in {}", copy.display()));
                return Ok(fs::write(to, text)?);
            }
        }
        // Nothing can be taken out of a manifest that does not parse, and a host refuses this too.
        if manifest == Some(None) {
            return Ok(fs::write(to, "{")?);
        }
        if let Screened::Masked(text) = screened {
            return self.write_masked(&real, copy, &text, notes);
        }
        if copy_file(&real, &to).is_err() {
            notes.leave_out(LeftOutKind::Unreadable, copy.display());
        }
        Ok(())
    }

    /// Writes what is left of a file once its keys are overwritten.
    pub fn write_masked(
        &self,
        file: &Path,
        copy: &Path,
        text: &[u8],
        notes: &mut Installed,
    ) -> Result<()> {
        notes.leave_out(LeftOutKind::Masked, copy.display());
        write_in_place_of(file, &self.root.join(copy), text)
    }

    /// The copy of the file at a path that the user's settings have, if there is one.
    pub fn copy_of(&self, path: &str, home: &Path) -> Option<PathBuf> {
        let path = path
            .strip_prefix("~/")
            .map_or(path.into(), |rest| home.join(rest));
        let real = path.is_absolute().then(|| path.canonicalize().ok())??;
        let mut folders = self.folders.iter();
        folders.find_map(|(folder, copy)| Some(copy.join(real.strip_prefix(folder).ok()?)))
    }

    /// The same as a launch will know it.
    pub fn as_placeholder(&self, path: &str, home: &Path) -> Option<String> {
        Some(placeholder(&self.copy_of(path, home)?))
    }
}

/// Writes other bytes where a file's copy belongs, with that file's mode.
pub fn write_in_place_of(file: &Path, to: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    // The earlier copy may be read-only.
    scratch::remove(to);
    fs::write(to, bytes)?;
    Ok(fs::set_permissions(to, file.metadata()?.permissions())?)
}

/// A host would take an empty skill, or an empty file of servers, for a broken one.
fn can_be_empty(file: &Path) -> bool {
    file.is_file()
        && !file.is_symlink()
        && !wanted::is_sent_by_hosts(file)
        && fs::File::open(file).is_ok()
        && secrets::screen(file) != Screened::Nothing(LeftOutKind::Server)
}

/// A copy's path, from `{home}` or `{workspace}`.
pub fn placeholder(copy: &Path) -> String {
    match copy.strip_prefix(HOME) {
        Ok(inner) => format!("{{home}}/{}", inner.display()),
        Err(_) => format!("{{workspace}}/{}", copy.display()),
    }
}

/// Adds each skill below `folder` with its copy's path. Nothing else in a skill root is copied.
fn find_skills(
    folder: &Path,
    copy: &Path,
    levels: usize,
    skills: &mut Vec<(PathBuf, PathBuf)>,
    notes: &mut Installed,
) {
    let entries = || fs::read_dir(folder).into_iter().flatten().flatten();
    let is_skill = entries().any(|entry| entry.file_name().eq_ignore_ascii_case(SKILL_FILE));
    if is_skill && levels < MOST_LEVELS {
        return skills.push((folder.to_owned(), copy.to_owned()));
    }
    for entry in entries().filter(|_| levels > 0) {
        let (path, name) = (entry.path(), entry.file_name());
        // A host keeps its own skills in a hidden folder, and writes them anew.
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        if (is_hidden && !path.join(SKILL_FILE).exists()) || name == "node_modules" {
            continue;
        }
        match path.canonicalize() {
            Ok(real) if !is_home_or_above(&real) && !folder.starts_with(&real) => {
                find_skills(&path, &copy.join(name), levels - 1, skills, notes);
            }
            _ => notes.leave_out(LeftOutKind::Link, copy.join(name).display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn a_plugin_with_a_link_may_lie_in_another() {
        for order in [["all/a", "all"], ["all", "all/a"]] {
            let real = Fixture::new(&[("all/shared/SKILL.md", "text"), ("all/a/a.md", "")]);
            symlink("../shared", real.root.join("all/a/linked")).unwrap();
            let copy = tempfile::tempdir().unwrap();
            let (mut copier, mut notes) = (Copier::new(copy.path()), Installed::default());
            for folder in order.map(Path::new) {
                copier
                    .copy_folder(&real.root.join(folder), folder, &mut notes)
                    .unwrap();
            }
            let text = fs::read_to_string(copy.path().join("all/a/linked/SKILL.md"));
            assert_eq!(text.unwrap(), "text");
        }
    }
}

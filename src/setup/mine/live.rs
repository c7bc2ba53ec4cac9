//! Emptying the copy of an installation for a live model.
//!
//! A live agent can read every file of its trial, and what it reads goes to a provider. No pattern
//! knows every key, so a file keeps its content only for a reason: the host sends it anyway, a
//! hook or a case's work needs it, or the user has let it in. Any other file stays, empty, so that
//! each path is still there.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use itertools::Itertools;
use regex::bytes::Regex;
use walkdir::WalkDir;

use super::copy::write_in_place_of;
use super::secrets::{self, Screened, content_of};
use super::wanted;
use crate::case::Case;
use crate::collection::mine::Mine;
use crate::collection::skill::Skill;
use crate::collection::{Collection, SKILL_FILE, components, git};
use crate::files::name_of;
use crate::files::text::comma_separated;
use crate::setup::imports::paths_imported_by;
use crate::verdict::coverage::PartKind;

/// What has become of the files that the host does not send by itself. Paths count from the copy's
/// root.
#[derive(Default)]
pub struct LiveCopy {
    pub emptied: BTreeSet<PathBuf>,
    /// The project's changed files that are back at their last commit.
    pub as_committed: BTreeSet<PathBuf>,
    /// A hook or a case needs these, and no commit has them, so they may hold the user's own key.
    pub private: BTreeSet<PathBuf>,
}

/// A file of a skill or a plugin, or one of the project's that has changed.
struct CopiedFile {
    /// From the copy's root.
    path: PathBuf,
    real: PathBuf,
    /// Where the host has several copies of a plugin: the same file in the one that has the skills.
    main_path: PathBuf,
    is_of_project: bool,
}

/// Why a trial needs more of a folder than the host sends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Nothing,
    /// The host runs something of it by itself: a hook, or a command in a skill's body.
    Hooks,
    /// A case's verdict rests on the work that is done with it.
    Work,
}

/// Empties what these cases do not need, on disk and in the collection. `let_in` are the canonical
/// paths of `--allow-read`.
pub fn keep_only_needed(
    collection: &mut Collection,
    cases: &[&Case],
    let_in: &[PathBuf],
) -> Result<LiveCopy> {
    let mut result = LiveCopy::default();
    let Some(mine) = collection.mine.clone() else {
        return Ok(result);
    };
    let root = collection.root.clone();
    let (needs, sent) = (
        Needs::of(collection, cases),
        sent_by_hosts(collection, &mine),
    );
    let is_sent =
        |file: &CopiedFile| sent.contains(&file.main_path) || wanted::is_sent_by_hosts(&file.path);
    let files = copied_files(&root, &mine);
    let is_in_use = |file: &&CopiedFile| file.is_of_project || needs.of_file(file) > Need::Nothing;
    let in_use: Vec<_> = files.iter().filter(is_in_use).collect();
    let committed = committed(&in_use);
    let is_private_prose = |file: &&CopiedFile| {
        wanted::is_prose(&file.path) && !is_sent(file) && !committed.contains_key(&file.path)
    };
    // Reading every text takes a while, and only such prose needs it.
    let names = if in_use.iter().any(is_private_prose) {
        names_in(&root, &in_use)
    } else {
        HashSet::new()
    };

    let mut lacking = BTreeSet::new();
    for file in files.iter().filter(|file| !is_sent(file)) {
        let (copy, need) = (root.join(&file.path), needs.of_file(file));
        // Without a repository a hidden file has stayed out, which in the clone has not.
        if let Some(in_clone) = committed
            .get(&file.path)
            .filter(|_| size_of_file(&copy) == 0)
        {
            write_in_place_of(&file.real, &copy, &fs::read(root.join(in_clone))?)?;
        }
        let is_stand_in = size_of_file(&copy) == 0 && size_of_file(&file.real) > 0;
        let is_committed = committed.contains_key(&file.path) && !is_stand_in;
        let is_data = is_stand_in || !wanted::is_part_of_skill(&copy);
        if let_in.iter().any(|path| file.real.starts_with(path)) {
            if is_stand_in {
                write_in_place_of(&file.real, &copy, &fs::read(&file.real)?)?;
            }
        } else if is_committed && (file.is_of_project || need > Need::Nothing) {
            continue;
        } else if need > Need::Nothing && !is_data && is_reached(file, &names) {
            result.private.insert(file.path.clone());
        } else if need == Need::Work && is_data {
            lacking.insert(package_folder_or_file(&file.real));
        } else if file.is_of_project && put_back_commit(file, &copy)? {
            result.as_committed.insert(file.path.clone());
        } else {
            // A host may read a plugin's JSON, and would take an empty file for a broken one.
            let is_json = copy.extension().is_some_and(|ending| ending == "json");
            write_in_place_of(&file.real, &copy, if is_json { b"{}" } else { b"" })?;
            result.emptied.insert(file.path.clone());
        }
    }
    // Work that fails for want of such a file would be blamed on the skill.
    ensure!(
        lacking.is_empty(),
        "a case's work may need data that no commit has, or that may hold a key: {}. A live model \
         gets that only if you let it in with --allow-read PATH",
        comma_separated(lacking.iter().map(|path| path.display()))
    );
    read_files_again(collection)?;
    mine.is_for_live_model.get_or_init(|| ());
    Ok(result)
}

/// The folders of which a trial needs more than the host sends.
struct Needs<'a> {
    skills: Vec<(&'a Path, Need)>,
    /// For the files of each plugin that lie in no skill.
    plugins: Vec<(&'a Path, Need)>,
    /// The cases with work in the project.
    in_project: Vec<&'a Case>,
}

impl<'a> Needs<'a> {
    fn of(collection: &'a Collection, cases: &[&'a Case]) -> Self {
        let mut with_work = cases.to_vec();
        with_work.retain(|case| case.work().is_asked_for());
        let routings = with_work.iter().map(|case| &case.routing);
        let ids = routings.flat_map(|routing| routing.expect.iter().chain(&routing.accept));
        let working: Vec<_> = ids.flat_map(|id| collection.with_id(id)).collect();
        let need_of = |skill: &Skill| {
            // One skill may hand a part of the work to another.
            let works_with = |one: &&Skill| one.id == skill.id || names_skill(&one.body, skill);
            let has_hooks = skill.front_matter.contains_key("hooks");
            if working.iter().any(works_with) {
                Need::Work
            } else if has_hooks || skill.inline_commands().next().is_some() {
                Need::Hooks
            } else {
                Need::Nothing
            }
        };
        let all = collection.ids().flat_map(|id| collection.with_id(id));
        let mut skills: Vec<_> = all.map(|one| (one, need_of(one))).collect();
        let mut plugins = Vec::new();
        for host in &collection.conventions.hosts {
            for plugin in collection.plugins.get(&host.name).into_iter().flatten() {
                let parts = components::in_plugin(&collection.root, plugin, &host.components);
                let has_hooks = parts.iter().any(|part| part.kind == PartKind::Hook);
                // A hook may run any file of its plugin.
                let least = if has_hooks {
                    Need::Hooks
                } else {
                    Need::Nothing
                };
                let mut most = least;
                for (skill, need) in &mut skills {
                    if skill.real_folder.starts_with(&plugin.folder) {
                        *need = least.max(*need);
                        if *need > most && reaches_outside(skill) {
                            most = *need;
                        }
                    }
                }
                plugins.push((&*plugin.folder, most));
            }
        }
        with_work.retain(|case| case.workspace.is_collection_repository());
        let by_folder = |(skill, need): (&'a Skill, Need)| (&*skill.real_folder, need);
        Self {
            skills: skills.into_iter().map(by_folder).collect(),
            plugins,
            in_project: with_work,
        }
    }

    fn of_file(&self, file: &CopiedFile) -> Need {
        if file.is_of_project {
            let mut workspaces = self.in_project.iter().map(|case| &case.workspace);
            let is_worked_on = workspaces.any(|one| one.has(&file.path));
            return if is_worked_on {
                Need::Work
            } else {
                Need::Nothing
            };
        }
        let most_among = |folders: &[(&Path, Need)]| {
            let above = folders.iter();
            let above = above.filter(|(folder, _)| file.main_path.starts_with(folder));
            above.map(|(_, need)| *need).max()
        };
        let need = most_among(&self.skills).or_else(|| most_among(&self.plugins));
        need.unwrap_or(Need::Nothing)
    }
}

/// Whether a skill may use its plugin's other files: by the plugin's variable, or from a parent folder.
fn reaches_outside(skill: &Skill) -> bool {
    static WAY_OUT: LazyLock<Regex> = LazyLock::new(|| {
        secrets::pattern(r#"(?i:plugin.(?:root|dir|folder))|\.\.[/"']|\.parents?\b|dirname\("#)
    });
    let mut files = skill.files.0.values();
    files.any(|file| WAY_OUT.is_match(&file.bytes))
}

/// Whether a body names a skill as a command or as code, and not as a word of its prose.
fn names_skill(body: &str, skill: &Skill) -> bool {
    let name = &skill.name;
    let mut forms = ["/", ":", "$", "`"]
        .iter()
        .map(|mark| format!("{mark}{name}"));
    forms.any(|form| body.contains(&form)) || body.contains(&format!("{name} skill"))
}

fn copied_files(root: &Path, mine: &Mine) -> Vec<CopiedFile> {
    let plugins = mine.hosts.values().flat_map(|one| &one.plugins);
    let main_path = |path: &Path| {
        let mut plugins = plugins.clone();
        let main = plugins.find_map(|plugin| {
            let mut others = plugin.other_folders.iter();
            let inner = others.find_map(|other| path.strip_prefix(other).ok())?;
            Some(plugin.folder.join(inner))
        });
        main.unwrap_or(path.to_owned())
    };
    let mut files = Vec::new();
    // A folder that a link leads to is copied after the one with the link, and lies in its copy.
    for (real, copy) in mine.folders.iter().rev() {
        let folder = root.join(copy);
        let entries = WalkDir::new(&folder).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let inner = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
            let (path, real) = (copy.join(inner), real.join(inner));
            files.push(CopiedFile {
                real: real.canonicalize().unwrap_or(real),
                main_path: main_path(&path),
                path,
                is_of_project: false,
            });
        }
    }
    files.extend(mine.changed.iter().map(|(real, copy)| CopiedFile {
        path: copy.clone(),
        real: real.clone(),
        main_path: copy.clone(),
        is_of_project: true,
    }));
    let files = files.into_iter().unique_by(|file| file.path.clone());
    files
        .filter(|file| root.join(&file.path).is_file())
        .collect()
}

/// What hosts read beside the files that go by a fixed name: a SKILL.md behind a link, a plugin's
/// commands, agents and hooks, and what instructions import.
fn sent_by_hosts(collection: &Collection, mine: &Mine) -> HashSet<PathBuf> {
    let root = &collection.root;
    let skills = collection.ids().flat_map(|id| collection.with_id(id));
    let mut sent: Vec<_> = skills.map(|skill| skill.file.clone()).collect();
    let in_home = mine.hosts.values().flat_map(|one| &one.home_paths);
    let mut importing: Vec<_> = in_home.cloned().collect();
    for host in &collection.conventions.hosts {
        for plugin in collection.plugins.get(&host.name).into_iter().flatten() {
            let parts = components::in_plugin(root, plugin, &host.components);
            sent.extend(parts.into_iter().map(|part| part.file));
        }
        let parts = components::in_repository(root, &host.components);
        importing.extend(parts.into_iter().map(|part| part.file));
    }
    let mut seen = HashSet::new();
    while let Some(file) = importing.pop() {
        if seen.insert(file.clone()) {
            let text = content_of(&root.join(&file));
            importing.extend(paths_imported_by(&file, &String::from_utf8_lossy(&text)));
        }
    }
    let all = sent.into_iter().chain(seen);
    all.filter_map(|file| target_of(root, &file)).collect()
}

/// Where a path of the copy leads, from its root.
fn target_of(root: &Path, path: &Path) -> Option<PathBuf> {
    let (root, real) = (
        root.canonicalize().ok()?,
        root.join(path).canonicalize().ok()?,
    );
    Some(real.strip_prefix(root).ok()?.to_owned())
}

/// The path of each file whose bytes are in a commit, with that of the committed file. A host's
/// cache has no repository, so a file there counts where the clone of its marketplace has the same.
fn committed(files: &[&CopiedFile]) -> HashMap<PathBuf, PathBuf> {
    let by_repository = files
        .iter()
        .into_group_map_by(|file| git::top_of_repository(file.real.parent()?));
    let mut by_main_path = HashMap::new();
    for (top, files) in by_repository {
        let Some(top) = top else { continue };
        let reals = files.iter().map(|file| file.real.clone()).collect();
        let committed = wanted::committed_among(top, &reals);
        let files = files.iter().filter(|file| committed.contains(&file.real));
        by_main_path.extend(files.map(|file| (&file.main_path, **file)));
    }
    let with_committed = files.iter().filter_map(|file| {
        let other = by_main_path.get(&file.main_path)?;
        let is_same =
            other.real == file.real || fs::read(&other.real).ok() == fs::read(&file.real).ok();
        is_same.then(|| (file.path.clone(), other.path.clone()))
    });
    with_committed.collect()
}

/// The words of these files' texts and programs that could name a file or a folder.
fn names_in(root: &Path, files: &[&CopiedFile]) -> HashSet<String> {
    let copies = files.iter().map(|file| root.join(&file.path));
    let texts =
        copies.filter(|copy| wanted::is_sent_by_hosts(copy) || wanted::is_part_of_skill(copy));
    let words = |copy: PathBuf| wanted::paths_in(&String::from_utf8_lossy(&content_of(&copy)));
    texts.flat_map(words).collect()
}

/// Programs find each other in many ways. Prose that nothing names, nor its folder, is a user's
/// own notes.
fn is_reached(file: &CopiedFile, names: &HashSet<String>) -> bool {
    let folder = file.path.parent().unwrap_or(&file.path);
    // A skill's text has the skill's own name, and that leads to no file.
    let is_in_subfolder = !file.real.with_file_name(SKILL_FILE).exists();
    file.is_of_project
        || !wanted::is_prose(&file.path)
        || names.contains(&name_of(&file.path))
        || (is_in_subfolder && names.contains(&name_of(folder)))
}

/// Writes what the last commit has of a changed file. False where it has nothing to give.
fn put_back_commit(file: &CopiedFile, copy: &Path) -> Result<bool> {
    let in_commit = || {
        let top = git::top_of_repository(file.real.parent()?)?;
        let name = format!("HEAD:{}", file.real.strip_prefix(top).ok()?.to_str()?);
        git::ask(top, &["cat-file", "blob", &name], b"").ok()
    };
    let Some(bytes) = in_commit() else {
        return Ok(false);
    };
    write_in_place_of(&file.real, copy, &bytes)?;
    match secrets::screen_committed(copy) {
        Screened::Whole => {}
        Screened::Masked(text) => write_in_place_of(&file.real, copy, &text)?,
        Screened::Nothing(_) => return Ok(false),
    }
    Ok(true)
}

/// A launch writes a skill from memory where its workspace lacks it.
fn read_files_again(collection: &mut Collection) -> Result<()> {
    let copies = collection.copies.values_mut().flatten();
    for skill in collection.skills.values_mut().chain(copies) {
        let folder = collection.root.join(skill.folder());
        for (path, file) in &mut skill.files.0 {
            file.bytes = fs::read(folder.join(path))?.into();
        }
    }
    Ok(())
}

/// Packages have thousands of files, so their folder is named for all of them.
fn package_folder_or_file(file: &Path) -> &Path {
    let folders = file.ancestors().filter(|one| one.ends_with("node_modules"));
    folders.last().unwrap_or(file)
}

fn size_of_file(path: &Path) -> u64 {
    path.metadata().map_or(0, |one| one.len())
}

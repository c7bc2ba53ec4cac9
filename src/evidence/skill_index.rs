//! The skills under test, with what is needed to recognise them: by text, by name and by path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::fingerprints::{BodyAmount, Fingerprints, Marks};
use crate::collection::Collection;
use crate::collection::skill::Skill;
use crate::files::name_of;
use crate::files::tree::Tree;
use crate::verdict::Names;
use crate::verdict::policy::HOST_SKILL_PREFIX;

/// Fewer files are soon scanned again.
const FEWEST_FILES_TO_REMEMBER: usize = 200;

#[derive(Debug, Default)]
pub struct SkillIndex {
    pub collection: Arc<Collection>,
    pub(super) fingerprints: Fingerprints,
    /// The neighbours' skills and the host's own, each with the ID `host:NAME`.
    others: Vec<Skill>,
    /// The marks in each large workspace that has been scanned. All trials of a case have the same.
    scanned: Mutex<Vec<(Tree, Marks)>>,
}

/// How the skills were installed for a trial.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    /// The folder that each skill was put in, by ID.
    pub folders: BTreeMap<String, PathBuf>,
    /// They are in plugins, and the host puts a plugin's name in front of theirs.
    pub is_prefixed: bool,
    /// The skills that lie beside those plugins, and so have no such name in front.
    pub in_no_plugin: Names,
    /// The skills that the user has switched off in their own installation.
    pub switched_off: Names,
    /// In the user's own installation: their further skills with one of these IDs, by folder.
    pub duplicates: BTreeMap<PathBuf, Skill>,
    /// In the user's own installation: the skills whose place a neighbour's takes. `None`
    /// elsewhere.
    pub replaced: Option<Names>,
    /// The skills that the host's install of their plugin has left out.
    pub not_installed: Names,
    /// The folders that the neighbours' skills were put in.
    pub neighbour_folders: Vec<PathBuf>,
    /// The names of the neighbours' plugins.
    pub neighbour_plugins: Names,
    /// By ID: the folder that a skill lies in, where this host is not known to look there, and
    /// the one in which it does look.
    pub unread_roots: BTreeMap<String, [String; 2]>,
}

impl SkillIndex {
    /// `others` are the bodies of the skills that are listed too, each by its listed name.
    pub fn new(
        collection: Arc<Collection>,
        others: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let index = Self {
            collection,
            ..Self::default()
        };
        index.with_others(others)
    }

    /// An index that also knows the bodies of these skills, such as a host's own.
    pub fn with_others(&self, bodies: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut others = self.others.clone();
        for (name, body) in bodies {
            // A collection may hold a copy of such a skill, and then the text is ours.
            let namesakes = self.collection.namesakes(&name);
            let is_copy = |ours: &&Skill| !name.contains(':') || ours.body == body;
            if !namesakes.iter().any(is_copy) {
                others.push(Skill {
                    id: format!("{HOST_SKILL_PREFIX}{name}"),
                    body,
                    ..Skill::default()
                });
            }
        }
        Self {
            collection: self.collection.clone(),
            fingerprints: Fingerprints::new(self.collection.skills.values().chain(&others)),
            others,
            scanned: Mutex::default(),
        }
    }

    /// The text of skills that the files of a workspace have.
    pub(super) fn marks_in_files(&self, files: &Tree) -> Marks {
        let scan = || {
            let texts = files.0.values().map(|file| str::from_utf8(&file.bytes));
            self.fingerprints.scan(texts.flatten())
        };
        if files.0.len() < FEWEST_FILES_TO_REMEMBER {
            return scan();
        }
        let mut scanned = self.scanned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, marks)) = scanned.iter().find(|(known, _)| known == files) {
            return marks.clone();
        }
        let marks = scan();
        scanned.push((files.clone(), marks.clone()));
        marks
    }

    /// The IDs of the collection's skills whose load can be seen in a request.
    pub fn detectable(&self) -> impl Iterator<Item = &str> {
        self.collection
            .ids()
            .filter(|skill| self.fingerprints.is_detectable(skill))
    }

    /// The IDs of the collection's skills of which these texts have much of the body.
    pub fn bodies_in<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Names {
        let (found, shared) = (self.fingerprints.scan(texts), Marks::default());
        let identified = self.fingerprints.identified(&found, &shared);
        let has_much = |skill: &&str| match identified.get(*skill) {
            Some(amount) => *amount >= BodyAmount::Much,
            // A twin of another body has no text of its own.
            None => {
                self.fingerprints.needs_naming(skill, &shared)
                    && self.fingerprints.amount(skill, &found, &shared) == BodyAmount::Whole
            }
        };
        self.detectable()
            .filter(has_much)
            .map(str::to_owned)
            .collect()
    }

    /// The skill that a host or a model means by `name`.
    ///
    /// `PLUGIN:name` is ours only where the plugin is. Another plugin may use the same name.
    pub(super) fn named(&self, name: &str) -> Option<&Skill> {
        let mut namesakes = self.collection.namesakes(name).into_iter();
        namesakes
            .find(|skill| prefix_of(name, skill).is_none_or(|plugin| is_own_plugin(plugin, skill)))
    }

    /// The skill whose `SKILL.md` a path in a call may lead to. `folder_of` gives the folder that
    /// a skill is installed in.
    pub(super) fn at_path<'a>(
        &self,
        path: &Path,
        folder_of: impl Fn(&Skill) -> Option<&'a Path>,
    ) -> Option<&Skill> {
        let folder = path.parent()?;
        let mut namesakes = self.collection.namesakes(&name_of(folder)).into_iter();
        namesakes.find(|skill| folder_of(skill).is_some_and(|real| may_be(folder, real)))
    }
}

/// The plugin's name, where a skill is called `plugin:name`.
pub(super) fn prefix_of<'a>(name: &'a str, skill: &Skill) -> Option<&'a str> {
    let name = name.trim().trim_start_matches('/');
    let (plugin, _) = name.split_once(':')?;
    if skill.has_name(name) {
        None
    } else {
        Some(plugin)
    }
}

/// A skill's own folder can hold a plugin's manifest, whose name hosts then put in front.
pub(super) fn is_own_plugin(plugin: &str, skill: &Skill) -> bool {
    skill.plugins.contains(plugin) || plugin == skill.name
}

/// Whether a folder in a call may be the `real` one. It may be relative to any folder, and may have
/// wildcards or variables above its last part.
fn may_be(written: &Path, real: &Path) -> bool {
    for (written, real) in written.iter().rev().zip(real.iter().rev()) {
        let (written, real) = (written.to_string_lossy(), real.to_string_lossy());
        // What lies above such a part cannot be known, so it fits.
        if written.contains(['$', '~']) || matches!(&*written, "." | ".." | "**") {
            return true;
        }
        if written != real && !glob::Pattern::new(&written).is_ok_and(|part| part.matches(&real)) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::tests::three_skills;

    #[test]
    fn another_plugins_skill_is_not_ours() {
        let skills = three_skills();
        for (name, is_ours) in [
            ("beta", true),
            ("/beta", true),
            ("ours:beta", true),
            ("other:beta", false),
            ("delta", false),
        ] {
            assert_eq!(skills.named(name).is_some(), is_ours, "{name}");
        }
    }

    #[test]
    fn a_path_is_ours_only_where_it_can_lead_to_the_installed_file() {
        let skills = three_skills();
        let folder = Path::new("/trial/workspace/.agents/skills/beta");
        for (path, is_ours) in [
            ("/trial/workspace/.agents/skills/beta/SKILL.md", true),
            ("./.agents/skills/beta/SKILL.md", true),
            (".*/skills/beta/SKILL.md", true),
            ("$ROOT/beta/SKILL.md", true),
            ("beta/SKILL.md", true),
            ("docs/beta/SKILL.md", false),
            ("/trial/home/.agents/skills/beta/SKILL.md", false),
            (".agents/skills/delta/SKILL.md", false),
            ("SKILL.md", false),
        ] {
            assert_eq!(
                skills.at_path(Path::new(path), |_| Some(folder)).is_some(),
                is_ours,
                "{path}"
            );
        }
    }
}

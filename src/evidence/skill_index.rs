//! The skills under test, with what is needed to recognise them: by text, by name and by path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::fingerprints::Fingerprints;
use crate::collection::Collection;
use crate::collection::skill::Skill;
use crate::files::name_of;
use crate::verdict::policy::HOST_SKILL_PREFIX;

#[derive(Debug, Default)]
pub struct SkillIndex {
    pub collection: Arc<Collection>,
    pub(super) fingerprints: Fingerprints,
}

/// How the skills were installed for a trial.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    /// The folder that the skills are below.
    pub root: PathBuf,
    /// The name of the plugin that they are installed as, if they are.
    pub plugin: Option<String>,
}

impl SkillIndex {
    pub fn new(collection: Arc<Collection>) -> Self {
        Self {
            fingerprints: Fingerprints::new(collection.skills.values()),
            collection,
        }
    }

    /// An index that also knows the bodies of a host's own skills, each as `host:NAME`.
    pub fn with_host_skills(&self, bodies: impl IntoIterator<Item = (String, String)>) -> Self {
        let as_skill = |(name, body)| Skill {
            id: format!("{HOST_SKILL_PREFIX}{name}"),
            body,
            ..Skill::default()
        };
        // A collection may hold a copy of one of the host's skills, and then the text is ours.
        let others = bodies
            .into_iter()
            .filter(|(name, _)| self.collection.resolve(name).is_none());
        let hosts_own: Vec<_> = others.map(as_skill).collect();
        let all = self.collection.skills.values().chain(&hosts_own);
        Self {
            collection: self.collection.clone(),
            fingerprints: Fingerprints::new(all),
        }
    }

    /// The IDs of the collection's skills whose load can be seen in a request.
    pub fn detectable(&self) -> impl Iterator<Item = &str> {
        self.collection
            .ids()
            .filter(|skill| self.fingerprints.is_detectable(skill))
    }

    /// The skill that a host or a model means by `name`.
    ///
    /// `PLUGIN:name` is ours only where the plugin is. Another plugin may use the same name.
    pub(super) fn named(&self, name: &str, placement: &Placement) -> Option<&Skill> {
        let skill = self.collection.resolve(name)?;
        let Some((plugin, _)) = name.trim().trim_start_matches('/').rsplit_once(':') else {
            return Some(skill);
        };
        // A skill's own folder can hold a plugin's manifest, whose name hosts then put in front.
        let our_plugins = [
            placement.plugin.as_deref(),
            self.collection.plugin_name.as_deref(),
        ];
        (our_plugins.contains(&Some(plugin)) || plugin == skill.id).then_some(skill)
    }

    /// The skill whose `SKILL.md` a path in a call may lead to. The path may be relative to any
    /// folder, and may have wildcards or variables above the skill's own folder.
    pub(super) fn at_path(&self, path: &Path, placement: &Placement) -> Option<&Skill> {
        let folder = path.parent()?;
        let skill = self.collection.resolve(&name_of(folder))?;
        let installed = placement.folder_of(skill);
        let mut pairs = folder.iter().rev().zip(installed.iter().rev());
        let fits = pairs.try_for_each(|(written, real)| {
            let written = written.to_string_lossy();
            let real = real.to_string_lossy();
            // What lies above such a part cannot be known, so it fits.
            if written.contains(['$', '~']) || matches!(&*written, "." | ".." | "**") {
                return Err(true);
            }
            let is_match = glob::Pattern::new(&written).is_ok_and(|part| part.matches(&real));
            if is_match || written == real {
                Ok(())
            } else {
                Err(false)
            }
        });
        fits.err().unwrap_or(true).then_some(skill)
    }
}

impl Placement {
    /// The folder that a skill is installed in.
    pub fn folder_of(&self, skill: &Skill) -> PathBuf {
        // A plugin's manifest can name any folder, so group folders do not matter there.
        if self.plugin.is_some() {
            self.root.join(name_of(&skill.place))
        } else {
            self.root.join(&skill.place)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::tests::three_skills;

    #[test]
    fn another_plugins_skill_is_not_ours() {
        let skills = three_skills();
        let placement = Placement {
            root: "/plugin/skills".into(),
            plugin: Some("ours".into()),
        };
        for (name, is_ours) in [
            ("beta", true),
            ("/beta", true),
            ("ours:beta", true),
            ("other:beta", false),
            ("delta", false),
        ] {
            assert_eq!(skills.named(name, &placement).is_some(), is_ours, "{name}");
        }
    }

    #[test]
    fn a_path_is_ours_only_where_it_can_lead_to_the_installed_file() {
        let skills = three_skills();
        let placement = Placement {
            root: "/trial/workspace/.agents/skills".into(),
            plugin: None,
        };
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
                skills.at_path(Path::new(path), &placement).is_some(),
                is_ours,
                "{path}"
            );
        }
    }
}

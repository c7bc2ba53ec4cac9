//! Plugin and marketplace manifests, which say which skills a repository publishes.
//!
//! The formats are Claude Code's, which Codex and Copilot CLI follow under other file names.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Conventions;
use super::find::{self, Found, SKILL_FILE, SkillFolder};
use super::problem::{Code, Problem};
use crate::files::name_of;
use crate::files::text::{self, ParseError, comma_separated, line_near};
use crate::files::tree::resolve_within;

/// A `plugin.json`, or one entry of a marketplace.
#[derive(Deserialize)]
struct Plugin {
    name: Option<String>,
    skills: Option<Paths>,
    /// In a marketplace: a folder, or an object that names a local or a remote place.
    source: Option<Value>,
}

impl Plugin {
    /// Returns the folder that a marketplace entry names, or `None` if the plugin is remote.
    fn local_source(&self) -> Option<&str> {
        let source = match &self.source {
            None => ".",
            // Codex's form.
            Some(source) if source["source"] == "local" => source["path"].as_str()?,
            Some(source) => source.as_str()?,
        };
        let is_url = source.contains(':');
        if is_url { None } else { Some(source) }
    }

    fn skill_paths(&self) -> &[String] {
        match &self.skills {
            Some(Paths::One(path)) => std::slice::from_ref(path),
            Some(Paths::Many(paths)) => paths,
            None => &[],
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`skills` must be a path or a list of paths")]
enum Paths {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
struct Marketplace {
    #[serde(default)]
    plugins: Vec<Plugin>,
    #[serde(default)]
    metadata: Value,
}

/// A manifest's file, relative to the collection, and its text.
struct Manifest {
    file: PathBuf,
    text: String,
}

/// The skills that one manifest says a plugin has.
struct Declaration {
    manifest: Manifest,
    folders: Vec<SkillFolder>,
}

struct Reader<'a> {
    root: &'a Path,
    conventions: &'a Conventions,
    plugin_name: Option<String>,
    problems: Vec<Problem>,
}

/// Finds the skills that the manifests at `root` declare.
pub fn declared(root: &Path, conventions: &Conventions) -> Found {
    let mut reader = Reader {
        root,
        conventions,
        plugin_name: None,
        problems: Vec::new(),
    };
    let mut root_declarations = reader.read_plugin_manifests(root);
    let mut nested_skills = Vec::new();
    for (index, path) in conventions.marketplaces.iter().enumerate() {
        // Further hosts' marketplaces usually list those hosts' copies of the same skills.
        let has_skills = !root_declarations.is_empty() || !nested_skills.is_empty();
        if index == 1 && has_skills {
            break;
        }
        let Some((manifest, marketplace)) = reader.read::<Marketplace>(&root.join(path)) else {
            continue;
        };
        let mut folders = Vec::new();
        for plugin in &marketplace.plugins {
            let Some(base) = reader.source_folder(&manifest, &marketplace, plugin) else {
                continue;
            };
            // An entry for the root that lists no skills defers to the root's own manifest.
            if base != root {
                nested_skills.extend(reader.nested_plugin(&manifest, &base, plugin));
            } else if plugin.skills.is_some() || root_declarations.is_empty() {
                folders.extend(reader.skills_of(&manifest, root, plugin));
            }
        }
        if !folders.is_empty() {
            root_declarations.push(Declaration { manifest, folders });
        }
    }
    let mut folders = reader.merge(root_declarations);
    folders.append(&mut nested_skills);
    Found {
        folders,
        plugin_name: reader.plugin_name,
        problems: reader.problems,
    }
}

impl Reader<'_> {
    fn report(&mut self, code: Code, manifest: &Manifest, near: &str, message: String) {
        let line = line_near(&manifest.text, near);
        self.problems
            .push(Problem::new(code, &manifest.file, line, message));
    }

    /// Reads a manifest. Returns `None` if it is absent, or after reporting that it is unreadable.
    fn read<T: DeserializeOwned>(&mut self, path: &Path) -> Option<(Manifest, T)> {
        if path.symlink_metadata().is_err() {
            return None;
        }
        if let Err(error) = resolve_within(path, self.root) {
            self.problems.push(Problem::refused(self.root, &error));
            return None;
        }
        let file = path.strip_prefix(self.root).unwrap_or(path).to_owned();
        match read_json(path) {
            Ok((value, text)) => Some((Manifest { file, text }, value)),
            Err(ParseError { line, message }) => {
                self.problems
                    .push(Problem::new(Code::ManifestUnreadable, file, line, message));
                None
            }
        }
    }

    /// Returns what each plugin manifest in `base` declares, if it declares any skill.
    fn read_plugin_manifests(&mut self, base: &Path) -> Vec<Declaration> {
        let mut declarations = Vec::new();
        for path in self.conventions.all_manifests() {
            let Some((manifest, plugin)) = self.read::<Plugin>(&base.join(path)) else {
                continue;
            };
            let folders = self.skills_of(&manifest, base, &plugin);
            if !folders.is_empty() {
                declarations.push(Declaration { manifest, folders });
            }
        }
        declarations
    }

    /// Returns the skills at the paths that a plugin lists, or else those in its `skills` folder.
    fn skills_of(&mut self, manifest: &Manifest, base: &Path, plugin: &Plugin) -> Vec<SkillFolder> {
        if self.plugin_name.is_none() {
            self.plugin_name.clone_from(&plugin.name);
        }
        if plugin.skill_paths().is_empty() {
            return find::at_or_below(self.root, &base.join("skills"), &mut self.problems);
        }
        let mut folders = Vec::new();
        for declared in plugin.skill_paths() {
            let path = base.join(declared.strip_suffix(SKILL_FILE).unwrap_or(declared));
            let Some(path) = self.resolve(manifest, declared, &path) else {
                continue;
            };
            let found = find::at_or_below(self.root, &path, &mut self.problems);
            if found.is_empty() {
                let message = format!("`{declared}` holds no {SKILL_FILE}");
                self.report(Code::PathUnresolved, manifest, declared, message);
            }
            folders.extend(found);
        }
        folders
    }

    /// Returns `path` without `.` and `..`, or reports that it is not in the collection.
    /// `declared` is how the manifest spells it.
    fn resolve(&mut self, manifest: &Manifest, declared: &str, path: &Path) -> Option<PathBuf> {
        let Ok(real) = resolve_within(path, self.root) else {
            let why = if path.exists() {
                "leads outside the collection"
            } else {
                "does not exist"
            };
            let message = format!("`{declared}` {why}");
            self.report(Code::PathUnresolved, manifest, declared, message);
            return None;
        };
        if path.components().any(|part| part == Component::ParentDir) {
            Some(real)
        } else {
            // Links are left unresolved, because a link's own name is the skill's.
            Some(path.components().collect())
        }
    }

    /// Returns the folder of a marketplace's plugin, or reports why it has none.
    fn source_folder(
        &mut self,
        manifest: &Manifest,
        marketplace: &Marketplace,
        plugin: &Plugin,
    ) -> Option<PathBuf> {
        let Some(source) = plugin.local_source() else {
            let name = plugin.name.as_deref().unwrap_or_default();
            let message = format!(
                "the plugin `{name}` is remote, and is skipped; check it as its own collection"
            );
            self.report(Code::RemotePlugin, manifest, name, message);
            return None;
        };
        if let Some(plugin_root) = marketplace.metadata["pluginRoot"].as_str() {
            let path = self.root.join(plugin_root).join(source);
            if path.exists() {
                return self.resolve(manifest, source, &path);
            }
        }
        self.resolve(manifest, source, &self.root.join(source))
    }

    /// Returns the skills of a marketplace's plugin whose folder, `base`, is below the root.
    fn nested_plugin(
        &mut self,
        marketplace: &Manifest,
        base: &Path,
        plugin: &Plugin,
    ) -> Vec<SkillFolder> {
        if plugin.skills.is_some() {
            return self.skills_of(marketplace, base, plugin);
        }
        let declarations = self.read_plugin_manifests(base);
        if !declarations.is_empty() {
            return self.merge(declarations);
        }
        let is_one_skill = base.join(SKILL_FILE).exists() && !base.join("skills").exists();
        let folder = if is_one_skill {
            base.to_owned()
        } else {
            base.join("skills")
        };
        find::at_or_below(self.root, &folder, &mut self.problems)
    }

    /// Returns every declared skill, and reports each manifest that differs from the first.
    fn merge(&mut self, declarations: Vec<Declaration>) -> Vec<SkillFolder> {
        if let Some((first, others)) = declarations.split_first() {
            for other in others {
                let disputed = disputed_names(&first.folders, &other.folders);
                if !disputed.is_empty() {
                    let message = format!(
                        "this and {} disagree about {}",
                        first.manifest.file.display(),
                        comma_separated(disputed)
                    );
                    self.report(Code::ManifestsDisagree, &other.manifest, "skills", message);
                }
            }
        }
        declarations
            .into_iter()
            .flat_map(|declaration| declaration.folders)
            .collect()
    }
}

/// Returns a JSON file's value and its text.
fn read_json<T: DeserializeOwned>(path: &Path) -> Result<(T, String), ParseError> {
    let bytes = text::read_bytes(path).map_err(|error| ParseError::new(1, format!("{error:#}")))?;
    let text = text::decode(&bytes)?;
    Ok((text::parse_json(&text)?, text))
}

/// Returns the names of the folders that are in only one of the lists.
fn disputed_names(one: &[SkillFolder], other: &[SkillFolder]) -> BTreeSet<String> {
    let names = |folders: &[SkillFolder]| -> BTreeSet<String> {
        folders.iter().map(|folder| name_of(&folder.path)).collect()
    };
    let mut disputed = &names(one) ^ &names(other);
    // Codex finds a skill in a group folder and Claude Code does not. A manifest that names only
    // the folder above has therefore not said whether the skill is in.
    for folder in one.iter().chain(other) {
        if folder.place.iter().count() > 1 {
            disputed.remove(&name_of(&folder.path));
        }
    }
    disputed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::{folder_with_skills, load};

    /// Returns the IDs and the problems' messages of a repository with these manifests.
    fn read(manifests: &[(&str, &str)]) -> (String, String) {
        let fixture = folder_with_skills(&["skills/a", "skills/b", "plugins/p/skills/c"]);
        for (path, json) in manifests {
            fixture.write(path, json);
        }
        let collection = load(&fixture);
        let messages = collection.problems.iter().map(|problem| &problem.message);
        (comma_separated(collection.ids()), comma_separated(messages))
    }

    #[test]
    fn a_plugin_manifest_chooses_the_skills() {
        for (json, ids, problems) in [
            ("{}", "a, b", ""),
            (r#"{"skills": []}"#, "a, b", ""),
            (r#"{"skills": "./skills/b/SKILL.md"}"#, "b", ""),
            (
                r#"{"skills": ["skills/a", "x"]}"#,
                "a",
                "`x` does not exist",
            ),
            (
                r#"{"skills": ".."}"#,
                "",
                "`..` leads outside the collection",
            ),
            (r#"{"skills": ".one"}"#, "", "`.one` holds no SKILL.md"),
            (
                r#"{"skills": 1}"#,
                "",
                "`skills` must be a path or a list of paths",
            ),
        ] {
            assert_eq!(
                read(&[(".one/plugin.json", json)]),
                (ids.into(), problems.into()),
                "{json}"
            );
        }
    }

    #[test]
    fn a_marketplace_names_a_local_plugin_in_several_forms() {
        for json in [
            r#"{"plugins": [{"source": "./plugins/p"}]}"#,
            r#"{"plugins": [{"source": {"source": "local", "path": "plugins/p"}}]}"#,
            r#"{"plugins": [{"source": "p"}], "metadata": {"pluginRoot": "plugins"}}"#,
            r#"{"plugins": [{"skills": "plugins/p/skills"}]}"#,
        ] {
            assert_eq!(
                read(&[(".one/market.json", json)]),
                ("c".into(), String::new()),
                "{json}"
            );
        }
    }

    #[test]
    fn a_second_marketplace_is_read_only_if_the_first_gave_nothing() {
        let first = (".one/market.json", r#"{"plugins": [{}]}"#);
        let second = (
            ".two/market.json",
            r#"{"plugins": [{"source": "plugins/p"}]}"#,
        );
        assert_eq!(read(&[first, second]).0, "a, b");
        assert_eq!(read(&[second]).0, "c");
    }

    #[test]
    fn manifests_that_list_different_skills_are_an_error() {
        let (ids, problems) = read(&[
            (".plugin/plugin.json", "{}"),
            (".one/plugin.json", r#"{"skills": "skills/a"}"#),
        ]);
        assert_eq!(ids, "a, b");
        assert_eq!(problems, "this and .plugin/plugin.json disagree about b");
    }
}

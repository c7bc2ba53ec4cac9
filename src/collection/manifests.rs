//! Reading plugin and marketplace manifests as one host does.
//!
//! The formats are Claude Code's, which the other hosts follow under other file names.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::conventions::{Conventions, HostConventions};
use super::find::{self, SKILL_FILE, SkillFolder};
use super::mine::InstalledPlugin;
use super::package;
use super::plugin::{Declaration, NPM_MANIFEST, Plugin};
use super::problem::{Code, Problem};
use super::skill::Quirk;
use crate::files::name_of;
use crate::files::text::{self, ParseError, line_near};
use crate::files::tree::resolve_within;

/// The fields of a manifest or an entry whose type matters to us.
#[derive(Deserialize)]
#[expect(dead_code, reason = "parsing it is the check")]
struct PluginShape {
    name: Option<String>,
    skills: Option<PathsShape>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`skills` must be a path or a list of paths")]
#[expect(dead_code, reason = "parsing it is the check")]
enum PathsShape {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "parsing it is the check")]
struct MarketplaceShape {
    #[serde(default)]
    plugins: Vec<PluginShape>,
}

/// What one host's manifests say.
#[derive(Debug, Default)]
pub struct Declared {
    /// Also those that have no skill.
    pub plugins: Vec<Plugin>,
    /// The folders of all those plugins' skills.
    pub folders: Vec<SkillFolder>,
    /// The names of the marketplace's plugins that lie in other repositories.
    pub remote: Vec<String>,
    pub problems: Vec<Problem>,
}

struct ManifestReader<'a> {
    root: &'a Path,
    conventions: &'a Conventions,
    host: &'a HostConventions,
    declared: Declared,
    /// The manifests in which a problem's line has been looked up.
    texts: BTreeMap<PathBuf, String>,
}

/// Reads the marketplace at `root`, and the plugins in `folders` that it does not list.
pub fn read(
    root: &Path,
    folders: &[PathBuf],
    conventions: &Conventions,
    host: &HostConventions,
) -> Declared {
    let mut reader = ManifestReader::new(root, conventions, host);
    if let Some(marketplace) = reader.read_first::<MarketplaceShape>(root, &host.marketplaces) {
        reader.add_marketplace(&marketplace);
    }
    for folder in folders {
        let plugins = &reader.declared.plugins;
        if !plugins
            .iter()
            .any(|other| root.join(&other.folder) == *folder)
        {
            reader.add_plugin(folder, None);
        }
    }
    reader.declared
}

/// Reads the plugins that a host has installed, each by its own entry.
pub fn read_installed(
    root: &Path,
    plugins: &[InstalledPlugin],
    conventions: &Conventions,
    host: &HostConventions,
) -> Declared {
    let mut reader = ManifestReader::new(root, conventions, host);
    let convention = host.marketplaces.first().cloned().unwrap_or_default();
    for plugin in plugins {
        let entry = Declaration {
            file: plugin.folder.join(&convention),
            convention: convention.clone(),
            fields: plugin.entry.clone(),
            has_byte_order_mark: false,
        };
        reader.add_plugin(&root.join(&plugin.folder), Some(entry));
    }
    reader.declared
}

impl<'a> ManifestReader<'a> {
    fn new(root: &'a Path, conventions: &'a Conventions, host: &'a HostConventions) -> Self {
        Self {
            root,
            conventions,
            host,
            declared: Declared::default(),
            texts: BTreeMap::new(),
        }
    }

    fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root).unwrap_or(path).to_owned()
    }

    fn report(&mut self, code: Code, file: &Path, near: &str, message: String) {
        let read = || read_text(&self.root.join(file)).unwrap_or_default();
        let text = self.texts.entry(file.to_owned()).or_insert_with(read);
        let problem = Problem::new(code, file, line_near(text, near), message);
        self.declared.problems.push(problem);
    }

    /// Reads the first of these files that `base` has. `None` if it has none, or after reporting
    /// that the file is unreadable.
    fn read_first<Shape: DeserializeOwned>(
        &mut self,
        base: &Path,
        conventions: &[String],
    ) -> Option<Declaration> {
        for convention in conventions {
            let path = base.join(convention);
            if path.symlink_metadata().is_err() {
                continue;
            }
            let file = self.relative(&path);
            let mut read = resolve_within(&path, self.root).map(|_| read_json::<Shape>(&path));
            if convention == NPM_MANIFEST {
                let table = self.host.package_table.as_deref().unwrap_or_default();
                let package = read.ok().and_then(Result::ok);
                match package.and_then(|package| package::fields(&package, table, base)) {
                    Some(fields) => read = Ok(Ok(fields)),
                    None => continue,
                }
            }
            let problem = match read {
                Ok(Ok(fields)) => return Some(self.declaration(convention, file, fields)),
                // A `plugin.json` in no host's folder may be another product's.
                Ok(Err(_)) if !convention.contains('/') => continue,
                Ok(Err(ParseError { line, message })) => {
                    Problem::new(Code::ManifestUnreadable, file, line, message)
                }
                Err(error) => Problem::refused(self.root, &error),
            };
            self.declared.problems.push(problem);
            break;
        }
        None
    }

    /// Makes the declaration of a file that has been read, and warns of a byte order mark in it.
    fn declaration(&mut self, convention: &str, file: PathBuf, fields: Value) -> Declaration {
        let bytes = text::read_bytes(&self.root.join(&file)).unwrap_or_default();
        let has_byte_order_mark = bytes.starts_with("\u{feff}".as_bytes());
        if has_byte_order_mark {
            let quirk = Quirk::ByteOrderMark;
            let problem = Problem::new(Code::Quirk(quirk), &file, 1, quirk.advice());
            self.declared.problems.push(problem);
        }
        Declaration {
            convention: convention.to_owned(),
            file,
            fields,
            has_byte_order_mark,
        }
    }

    fn add_marketplace(&mut self, marketplace: &Declaration) {
        let plugin_root = marketplace.fields["metadata"]["pluginRoot"].as_str();
        for fields in crate::files::json::items(&marketplace.fields["plugins"]) {
            let entry = Declaration {
                convention: marketplace.convention.clone(),
                file: marketplace.file.clone(),
                fields: fields.clone(),
                has_byte_order_mark: marketplace.has_byte_order_mark,
            };
            let name = entry.name().unwrap_or_default().to_owned();
            let Some(source) = local_source(fields) else {
                let message = format!(
                    "the plugin `{name}` is remote, and is skipped; check it as its own collection"
                );
                self.report(Code::RemotePlugin, &entry.file, &name, message);
                self.declared.remote.push(name);
                continue;
            };
            let below_plugin_root = plugin_root.map(|base| self.root.join(base).join(source));
            let path = below_plugin_root
                .filter(|path| path.exists())
                .unwrap_or(self.root.join(source));
            let problems_before = self.declared.problems.len();
            match self.resolve(&entry, source, &path) {
                Some(folder) => self.add_plugin(&folder, Some(entry)),
                None => {
                    let plugin = Plugin {
                        name,
                        folder: source.into(),
                        entry: Some(entry),
                        ..Plugin::default()
                    };
                    self.finish(plugin, problems_before);
                }
            }
        }
    }

    /// Adds the plugin in `folder`, if it has an entry or a manifest.
    fn add_plugin(&mut self, folder: &Path, entry: Option<Declaration>) {
        let problems_before = self.declared.problems.len();
        let manifest = self.read_first::<PluginShape>(folder, &self.host.manifests);
        let is_broken = self.declared.problems.len() > problems_before;
        if manifest.is_none() && entry.is_none() && !is_broken {
            return;
        }
        let name = entry.iter().chain(&manifest).find_map(Declaration::name);
        let mut plugin = Plugin {
            name: name.map_or(name_of(folder), str::to_owned),
            folder: self.relative(folder),
            manifest,
            entry,
            ..Plugin::default()
        };
        for found in self.skills_of(&plugin, folder) {
            let relative = self.relative(&found.path);
            if !plugin.skill_folders.contains(&relative) {
                plugin.skill_folders.push(relative);
                self.declared.folders.push(found);
            }
        }
        self.finish(plugin, problems_before);
    }

    /// Adds a plugin, and marks the problems that were found while reading it as its own.
    fn finish(&mut self, mut plugin: Plugin, problems_before: usize) {
        for problem in &mut self.declared.problems[problems_before..] {
            problem.plugin = Some(plugin.name.clone());
            plugin.files_at_fault.insert(problem.file.clone());
        }
        self.declared.plugins.push(plugin);
    }

    /// The skills that the plugin's author means it to have, by the rules of the host whose kind
    /// of manifest it has.
    fn skills_of(&mut self, plugin: &Plugin, base: &Path) -> Vec<SkillFolder> {
        let mut folders = Vec::new();
        let mut has_paths = false;
        for declaration in plugin.declarations() {
            for declared in declaration.skill_paths() {
                has_paths = true;
                folders.extend(self.skills_at(declaration, base, declared));
            }
        }
        let first = plugin.declarations().next();
        let owner = first.and_then(|first| self.conventions.owner_of(&first.convention));
        let adds = owner.is_some_and(|owner| owner.adds_declared_skills);
        // Claude Code looks in the usual folder where none of the paths that an entry picks is
        // there.
        if adds && plugin.is_picked_from_root() {
            let mut paths = plugin.declarations().flat_map(Declaration::skill_paths);
            has_paths = paths.any(|declared| base.join(declared).exists());
        }
        let is_package = first.is_some_and(|first| first.convention == NPM_MANIFEST);
        if is_package && first.is_some_and(|first| first.fields["skills"].is_array()) {
            return folders;
        }
        if has_paths && (!adds || plugin.is_picked_from_root()) {
            return folders;
        }
        let is_one_skill = base.join(SKILL_FILE).exists() && !base.join("skills").exists();
        let usual = if is_one_skill {
            base.to_owned()
        } else {
            base.join("skills")
        };
        let mut in_usual = find::at_or_below(self.root, &usual, &mut self.declared.problems);
        // Authors list the skills in group folders that they publish, and leave the drafts out.
        if has_paths {
            in_usual.retain(|found| found.place.iter().count() == 1);
        }
        folders.extend(in_usual);
        folders
    }

    fn skills_at(&mut self, by: &Declaration, base: &Path, declared: &str) -> Vec<SkillFolder> {
        let path = base.join(declared.strip_suffix(SKILL_FILE).unwrap_or(declared));
        // Tools that write manifests name the usual folder, also for a plugin that has no skill.
        if path == base.join("skills") && path.symlink_metadata().is_err() {
            return Vec::new();
        }
        let Some(path) = self.resolve(by, declared, &path) else {
            return Vec::new();
        };
        let found = find::at_or_below(self.root, &path, &mut self.declared.problems);
        if found.is_empty() {
            let message = format!("`{declared}` holds no {SKILL_FILE}; take it out of `skills`");
            self.report(Code::PathEmpty, &by.file, declared, message);
        }
        found
    }

    /// Returns `path` without `.` and `..`, or reports that it is not in the collection.
    /// `declared` is how the manifest spells it.
    fn resolve(&mut self, by: &Declaration, declared: &str, path: &Path) -> Option<PathBuf> {
        let Ok(real) = resolve_within(path, self.root) else {
            let why = if path.exists() {
                "leads outside the collection"
            } else {
                "does not exist"
            };
            let message = format!("`{declared}` {why}");
            self.report(Code::PathUnresolved, &by.file, declared, message);
            return None;
        };
        if path.components().any(|part| part == Component::ParentDir) {
            Some(real)
        } else {
            // Links are left unresolved, because a link's own name is the skill's.
            Some(path.components().collect())
        }
    }
}

/// Returns the folder that a marketplace's entry names, or `None` if the plugin is remote.
fn local_source(entry: &Value) -> Option<&str> {
    let source = match &entry["source"] {
        Value::Null => ".",
        Value::String(source) => source,
        // Codex's forms.
        source if source["source"] == "local" => source["path"].as_str()?,
        source => source["url"].as_str().filter(|url| url.starts_with('.'))?,
    };
    let is_url = source.contains(':');
    if is_url { None } else { Some(source) }
}

fn read_text(path: &Path) -> Result<String, ParseError> {
    let bytes = text::read_bytes(path).map_err(|error| ParseError::new(1, format!("{error:#}")))?;
    text::decode(&bytes)
}

/// Returns a JSON file's value, if it has the given shape.
fn read_json<Shape: DeserializeOwned>(path: &Path) -> Result<Value, ParseError> {
    let text = read_text(path)?;
    text::parse_json::<Shape>(&text)?;
    text::parse_json(&text)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use crate::collection::testing::{folder_with_skills, load};

    /// The plugins of each host with their skills, and the codes of the problems.
    fn read(manifests: &[(&str, &str)]) -> (String, String) {
        let fixture = folder_with_skills(&[
            "skills/a",
            "skills/drafts/d",
            "extra/b",
            "plugins/p/skills/c",
        ]);
        for (path, text) in manifests {
            fixture.write(path, text);
        }
        let collection = load(&fixture);
        let mut plugins = Vec::new();
        for (host, own) in &collection.plugins {
            for plugin in own {
                let skills = plugin.skill_folders.iter();
                let skills = skills.map(|folder| crate::files::name_of(folder)).join("");
                plugins.push(format!("{host}/{}={skills}", plugin.name));
            }
        }
        let codes = collection.problems.iter().map(|problem| problem.code);
        (plugins.join(" "), codes.format(" ").to_string())
    }

    #[test]
    fn declared_skills_add_to_the_usual_folder_or_replace_it_as_the_host_has_it() {
        let manifest = r#"{"name": "k", "skills": "./extra"}"#;
        assert_eq!(read(&[(".one/plugin.json", manifest)]).0, "one/k=ba");
        assert_eq!(read(&[(".two/plugin.json", manifest)]).0, "two/k=b");
    }

    #[test]
    fn an_entry_adds_to_its_plugin_and_picks_from_the_marketplaces_own_folder() {
        let market = r#"{"plugins": [
            {"name": "picked", "source": "./", "skills": ["./extra/b/SKILL.md"]},
            {"name": "p", "source": {"source": "local", "path": "./plugins/p"},
             "skills": "../../extra"},
            {"name": "far", "source": {"source": "github", "repo": "a/b"}}
        ]}"#;
        let read = read(&[(".one/market.json", market)]);
        assert_eq!(
            read,
            ("one/picked=b one/p=bc".into(), "remote_plugin".into())
        );
    }

    #[test]
    fn an_entry_gets_the_usual_folder_only_where_none_of_its_picks_is_there() {
        for (picks, expected) in [
            (r#""./gone""#, "one/p=ad"),
            (r#""./gone", "./extra/b""#, "one/p=b"),
        ] {
            let market =
                format!(r#"{{"plugins": [{{"name": "p", "source": "./", "skills": [{picks}]}}]}}"#);
            let (plugins, codes) = read(&[(".one/market.json", &market)]);
            assert_eq!(plugins, expected);
            assert!(codes.contains("path_unresolved"), "{codes}");
        }
    }

    #[test]
    fn a_plugin_root_is_put_before_each_source() {
        let market =
            r#"{"metadata": {"pluginRoot": "plugins"}, "plugins": [{"name": "p", "source": "p"}]}"#;
        assert_eq!(read(&[(".one/market.json", market)]).0, "one/p=c");
    }

    #[test]
    fn a_missing_path_and_a_manifest_that_is_not_json_are_reported() {
        let missing = r#"{"skills": ["./nowhere", "./extra"]}"#;
        assert_eq!(read(&[(".two/plugin.json", missing)]).1, "path_unresolved");
        assert_eq!(read(&[(".two/market.json", "{")]).1, "manifest_unreadable");
    }

    #[test]
    fn manifests_that_list_different_skills_are_reported() {
        let (_, codes) = read(&[
            (".one/plugin.json", r#"{"name": "k", "skills": "./extra"}"#),
            (".two/plugin.json", r#"{"name": "k", "skills": "./extra"}"#),
        ]);
        assert_eq!(codes, "manifests_disagree");
    }
}

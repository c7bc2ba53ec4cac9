//! Plugin and marketplace manifests, which say what a repository publishes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Conventions;
use super::find::{self, Folder, Found, SKILL_FILE};
use super::problem::{Code, Problem};
use crate::files::text::{self, ParseError, comma_separated, line_near};
use crate::files::tree::resolve_within;

#[derive(Deserialize)]
struct Plugin {
    name: Option<String>,
    skills: Option<Paths>,
    /// In a marketplace: a folder, or an object that names a local or a remote place.
    source: Option<Value>,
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

struct Reader<'a> {
    root: &'a Path,
    conventions: &'a Conventions,
    found: Found,
}

pub fn declared(root: &Path, conventions: &Conventions) -> Found {
    let mut reader = Reader {
        root,
        conventions,
        found: Found::default(),
    };
    let mut claims = reader.plugin_claims(root);
    let mut elsewhere = Vec::new();
    for (number, place) in conventions.marketplaces.iter().enumerate() {
        // Further hosts' marketplaces usually list those hosts' copies of the same skills.
        if number == 1 && !(claims.is_empty() && elsewhere.is_empty()) {
            break;
        }
        let Some((manifest, marketplace)) = reader.read::<Marketplace>(&root.join(place)) else {
            continue;
        };
        let mut at_root = Vec::new();
        for plugin in &marketplace.plugins {
            let Some(base) = reader.source_folder(&manifest, &marketplace, plugin) else {
                continue;
            };
            match (base == root, &plugin.skills) {
                // The root's own manifest speaks for such an entry.
                (true, None) if !claims.is_empty() => {}
                (true, _) => at_root.extend(reader.skills_of(&manifest, root, plugin)),
                (false, _) => elsewhere.extend(reader.nested_plugin(&manifest, &base, plugin)),
            }
        }
        if !at_root.is_empty() {
            claims.push((manifest, at_root));
        }
    }
    reader.found.folders = reader.agreed(claims);
    reader.found.folders.append(&mut elsewhere);
    reader.found
}

impl Reader<'_> {
    fn report(&mut self, code: Code, manifest: &Manifest, near: &str, message: String) {
        let line = line_near(&manifest.text, near);
        self.found
            .problems
            .push(Problem::new(code, &manifest.file, line, message));
    }

    fn read<T: DeserializeOwned>(&mut self, path: &Path) -> Option<(Manifest, T)> {
        path.symlink_metadata().ok()?;
        let problems = &mut self.found.problems;
        resolve_within(path, self.root)
            .map_err(|refused| problems.push(Problem::refused(self.root, &refused)))
            .ok()?;
        let file = path.strip_prefix(self.root).unwrap_or(path).to_owned();
        let parsed = text::read_bytes(path)
            .map_err(|error| ParseError {
                line: 1,
                message: format!("{error:#}"),
            })
            .and_then(|bytes| text::decode(&bytes))
            .and_then(|text| Ok((text::parse_json(&text)?, text)));
        match parsed {
            Ok((value, text)) => Some((Manifest { file, text }, value)),
            Err(error) => {
                problems.push(Problem::new(
                    Code::ManifestUnreadable,
                    file,
                    error.line,
                    error.message,
                ));
                None
            }
        }
    }

    /// What each of the plugin manifests in `base` says its skills are.
    fn plugin_claims(&mut self, base: &Path) -> Vec<(Manifest, Vec<Folder>)> {
        let mut claims = Vec::new();
        for place in self.conventions.all_manifests() {
            let Some((manifest, plugin)) = self.read::<Plugin>(&base.join(place)) else {
                continue;
            };
            let folders = self.skills_of(&manifest, base, &plugin);
            if !folders.is_empty() {
                claims.push((manifest, folders));
            }
        }
        claims
    }

    fn skills_of(&mut self, manifest: &Manifest, base: &Path, plugin: &Plugin) -> Vec<Folder> {
        if self.found.plugin_name.is_none() {
            self.found.plugin_name.clone_from(&plugin.name);
        }
        let paths = match &plugin.skills {
            Some(Paths::One(path)) => std::slice::from_ref(path),
            Some(Paths::Many(paths)) if !paths.is_empty() => paths,
            _ => {
                return find::at_or_below(
                    self.root,
                    &base.join("skills"),
                    &mut self.found.problems,
                );
            }
        };
        let mut folders = Vec::new();
        for declared in paths {
            let path = base.join(declared.strip_suffix(SKILL_FILE).unwrap_or(declared));
            let Some(path) = self.resolved(manifest, declared, &path) else {
                continue;
            };
            let found = find::at_or_below(self.root, &path, &mut self.found.problems);
            if found.is_empty() {
                self.report(
                    Code::PathUnresolved,
                    manifest,
                    declared,
                    format!("`{declared}` holds no {SKILL_FILE}"),
                );
            }
            folders.extend(found);
        }
        folders
    }

    fn resolved(&mut self, manifest: &Manifest, declared: &str, path: &Path) -> Option<PathBuf> {
        let why = match resolve_within(path, self.root) {
            // A link keeps its own name, which is the skill's.
            Ok(real) if path.components().any(|part| part.as_os_str() == "..") => {
                return Some(real);
            }
            Ok(_) => return Some(path.components().collect()),
            Err(_) if path.exists() => "leads outside the collection",
            Err(_) => "does not exist",
        };
        self.report(
            Code::PathUnresolved,
            manifest,
            declared,
            format!("`{declared}` {why}"),
        );
        None
    }

    fn source_folder(
        &mut self,
        manifest: &Manifest,
        marketplace: &Marketplace,
        plugin: &Plugin,
    ) -> Option<PathBuf> {
        let source = match &plugin.source {
            None => Some("."),
            Some(source) if source["source"] == "local" => source["path"].as_str(),
            Some(source) => source.as_str(),
        };
        let Some(source) = source.filter(|source| !source.contains(':')) else {
            let name = plugin.name.as_deref().unwrap_or_default();
            let message = format!(
                "the plugin `{name}` is remote, and is skipped; check it as its own collection"
            );
            self.report(Code::RemotePlugin, manifest, name, message);
            return None;
        };
        let plugin_root = marketplace.metadata["pluginRoot"].as_str();
        let nested = plugin_root
            .map(|folder| self.root.join(folder).join(source))
            .filter(|path| path.exists());
        self.resolved(
            manifest,
            source,
            &nested.unwrap_or_else(|| self.root.join(source)),
        )
    }

    fn nested_plugin(
        &mut self,
        marketplace: &Manifest,
        base: &Path,
        plugin: &Plugin,
    ) -> Vec<Folder> {
        if plugin.skills.is_some() {
            return self.skills_of(marketplace, base, plugin);
        }
        let claims = self.plugin_claims(base);
        if !claims.is_empty() {
            return self.agreed(claims);
        }
        let is_one_skill = base.join(SKILL_FILE).exists() && !base.join("skills").exists();
        let folder = if is_one_skill {
            base.to_owned()
        } else {
            base.join("skills")
        };
        find::at_or_below(self.root, &folder, &mut self.found.problems)
    }

    /// Every claimed skill, with an error for each manifest that differs from the first.
    fn agreed(&mut self, claims: Vec<(Manifest, Vec<Folder>)>) -> Vec<Folder> {
        let ids = |folders: &[Folder]| -> BTreeSet<String> {
            folders
                .iter()
                .map(|folder| crate::files::name_of(&folder.path))
                .collect()
        };
        if let Some(((first, expected), others)) = claims.split_first() {
            for (manifest, folders) in others {
                // One host finds what is in a group folder and another does not, so no manifest has decided on it.
                let grouped = expected
                    .iter()
                    .chain(folders)
                    .filter(|folder| folder.place.iter().count() > 1);
                let differing =
                    &(&ids(expected) ^ &ids(folders)) - &ids(&grouped.cloned().collect::<Vec<_>>());
                if !differing.is_empty() {
                    let message = format!(
                        "this and {} disagree about {}",
                        first.file.display(),
                        comma_separated(differing)
                    );
                    self.report(Code::ManifestsDisagree, manifest, "skills", message);
                }
            }
        }
        claims
            .into_iter()
            .flat_map(|(_, folders)| folders)
            .collect()
    }
}

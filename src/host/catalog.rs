//! The host files that are known: the built-in ones, and the user's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde_json::Value;

use super::file::{Host, Override, Skills};
use super::template::overlay;
use crate::collection::Conventions;
use crate::collection::skill::Quirk;
use crate::files::text::{self, Document, comma_separated, suggestion};
use crate::files::{self, relative_inside};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/hosts");

#[derive(Debug)]
pub struct HostFile {
    pub name: String,
    /// With no `[[when]]` applied.
    pub base: Host,
    /// None where it is built in.
    pub path: Option<PathBuf>,
    fields: Value,
}

#[derive(Debug, Default)]
pub struct Catalog(pub BTreeMap<String, HostFile>);

impl Catalog {
    /// A later folder's file wins over an earlier one of the same name.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        let mut catalog = Self::default();
        for file in BUILT_IN.files() {
            catalog.add(HostFile::parse(
                file.path(),
                &Document::new(file.path().display(), file.contents())?,
            )?);
        }
        for folder in folders {
            for path in files::matching(folder, "*.toml")? {
                let document = Document::read(&path)?;
                let file = HostFile::parse(&path, &document)?;
                file.validate(&document)?;
                catalog.add(HostFile {
                    path: Some(path),
                    ..file
                });
            }
        }
        Ok(catalog)
    }

    /// Whether loading this folder would change anything.
    pub fn new_files_in(folder: &Path) -> Result<bool> {
        let is_built_in = |path: &PathBuf| {
            BUILT_IN.get_file(files::name_of(path)).is_some_and(|file| {
                text::read_bytes(path).is_ok_and(|bytes| bytes == file.contents())
            })
        };
        Ok(!files::matching(folder, "*.toml")?.iter().all(is_built_in))
    }

    fn add(&mut self, file: HostFile) {
        self.0.insert(file.name.clone(), file);
    }

    pub fn get(&self, name: &str) -> Result<&HostFile> {
        let names = || self.0.keys().map(String::as_str);
        self.0.get(name).with_context(|| {
            format!(
                "no host `{name}` (there are {}){}",
                comma_separated(names()),
                suggestion(name, names())
            )
        })
    }

    pub fn conventions(&self) -> Conventions {
        let mut conventions = Conventions::default();
        for Skills {
            root,
            other_roots,
            manifest,
            marketplace,
            ..
        } in self.0.values().map(|file| &file.base.skills)
        {
            conventions
                .skill_roots
                .extend(other_roots.iter().chain([root]).cloned());
            conventions.manifests.extend(manifest.clone());
            conventions.marketplaces.extend(marketplace.clone());
        }
        conventions
    }

    /// "dropped by A, B (<2.0); cut by C", or nothing.
    pub fn effects_of(&self, quirk: Quirk) -> String {
        let quirk = Value::from(quirk.to_string());
        let hosts = |field: &str| {
            let has = |skills: Option<&Value>| {
                skills
                    .and_then(|skills| skills[field].as_array())
                    .is_some_and(|quirks| quirks.contains(&quirk))
            };
            comma_separated(self.0.values().filter_map(|file| {
                let ranges = file
                    .base
                    .when
                    .iter()
                    .filter(|when| has(when.fields.get("skills")));
                let ranges: Vec<_> = ranges.map(|when| when.versions.to_string()).collect();
                match has(file.fields.get("skills")) {
                    true => Some(file.base.title.clone()),
                    false => (!ranges.is_empty())
                        .then(|| format!("{} ({})", file.base.title, ranges.join(" or "))),
                }
            }))
        };
        let effects = [("dropped", hosts("drops")), ("cut", hosts("cuts"))];
        let effects = effects.iter().filter(|(_, hosts)| !hosts.is_empty());
        effects
            .map(|(effect, hosts)| format!("{effect} by {hosts}"))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl HostFile {
    fn parse(path: &Path, document: &Document) -> Result<Self> {
        let name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        Ok(Self {
            name,
            base: document.toml()?,
            path: None,
            fields: document.toml()?,
        })
    }

    fn validate(&self, document: &Document) -> Result<()> {
        let mut variants = vec![self.base.clone()];
        for when in &self.base.when {
            let variant = serde_json::from_value(self.overlaid([when]));
            variants.push(variant.map_err(|error| {
                document.error_near("[[when]]", format!("{}: {error}", when.versions))
            })?);
        }
        for Host {
            skills,
            launch,
            provider,
            ..
        } in &variants
        {
            let parts = [
                &launch.gateway,
                &launch.direct,
                &launch.confined,
                &launch.unconfined,
                &launch.model,
                &launch.plugin,
            ];
            let written = parts
                .into_iter()
                .flatten()
                .chain([&launch.always])
                .flat_map(|part| part.files.keys());
            let mut paths = written
                .chain([&skills.root])
                .chain(&skills.manifest)
                .chain(&launch.settings_file);
            if let Some(path) = paths.find(|path| relative_inside(path).is_none()) {
                return Err(document.error_near(
                    path,
                    format!("`{path}` must be a relative path without `..`"),
                ));
            }
            if provider
                .as_ref()
                .is_some_and(|provider| provider.key_variables.is_empty())
            {
                return Err(
                    document.error_near("key_variables", "`key_variables` must name a variable")
                );
            }
        }
        Ok(())
    }

    fn overlaid<'a>(&self, overrides: impl IntoIterator<Item = &'a Override>) -> Value {
        let mut fields = self.fields.clone();
        fields["when"] = Value::Array(Vec::new());
        for when in overrides {
            let before = fields["skills"].clone();
            overlay(&mut fields, &Value::Object(when.fields.clone()));
            for quirks in ["drops", "cuts"] {
                if let Some(Value::Array(now)) = fields["skills"].get_mut(quirks) {
                    now.extend_from_slice(files::json::items(&before[quirks]));
                }
            }
        }
        fields
    }

    /// The file as it stands for one version, and the digest of that.
    pub fn at(&self, version: &str) -> Result<(Host, String)> {
        // A range matches no pre-release, though one behaves as its release does.
        let version = semver::Version::parse(version)
            .map(|v| semver::Version::new(v.major, v.minor, v.patch))
            .ok();
        let applies = |when: &&Override| {
            version
                .as_ref()
                .is_some_and(|version| when.versions.matches(version))
        };
        let host = serde_json::from_value(self.overlaid(self.base.when.iter().filter(applies)))?;
        Ok((host, files::digest([self.fields.to_string()])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_host_file_is_valid_in_every_range() {
        for file in BUILT_IN.files() {
            let document = Document::new(file.path().display(), file.contents()).unwrap();
            HostFile::parse(file.path(), &document)
                .unwrap()
                .validate(&document)
                .unwrap();
        }
    }
}

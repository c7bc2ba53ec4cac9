//! The host files that are known: the built-in ones, and the user's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use include_dir::{Dir, include_dir};
use serde_json::Value;

use super::file::{Host, Override};
use super::npm::Unavailable;
use super::template::overlay;
use crate::collection::conventions::Conventions;
use crate::collection::skill::{Quirk, Skill};
use crate::files::text::{self, Document, comma_separated, suggestion};
use crate::files::{self, relative_inside};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/hosts");

/// A parsed host file, which describes every version of one host.
#[derive(Debug)]
pub struct HostFile {
    pub name: String,
    /// The host with no `[[when]]` applied.
    pub base: Host,
    /// `None` for a built-in file.
    pub path: Option<PathBuf>,
    text: String,
    fields: OnceLock<Value>,
}

/// The host files by name.
#[derive(Debug, Default)]
pub struct Catalog(pub BTreeMap<String, HostFile>);

impl Catalog {
    /// Loads the built-in files, then those in `folders`. Of two with one name, the later wins.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        let mut catalog = Self::default();
        for file in BUILT_IN.files() {
            let document = Document::new(file.path().display(), file.contents())?;
            catalog.add(HostFile::parse(file.path(), &document)?);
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

    /// Returns whether the folder has a host file that is not an exact copy of a built-in one.
    pub fn new_files_in(folder: &Path) -> Result<bool> {
        let paths = files::matching(folder, "*.toml")?;
        Ok(paths.iter().any(|path| !is_copy_of_built_in(path)))
    }

    fn add(&mut self, file: HostFile) {
        self.0.insert(file.name.clone(), file);
    }

    /// Returns the host file with this name, or an error that lists the known names.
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

    /// Returns where all these hosts look for skills and manifests.
    pub fn conventions(&self) -> Conventions {
        let files = self.0.values();
        Conventions {
            hosts: files
                .map(|file| file.base.conventions(&file.name))
                .collect(),
        }
    }

    /// The titles of the hosts that offer this skill to the model.
    pub fn offering(&self, skill: &Skill) -> Vec<&str> {
        let hosts = self.0.values().map(|file| &file.base);
        hosts
            .filter(|host| !host.hides(skill))
            .map(|host| host.title.as_str())
            .collect()
    }

    /// Says what hosts do to a skill with this quirk, as in "dropped by A, B (<2.0); cut by C".
    /// Returns an empty string if it affects none.
    pub fn effects_of(&self, quirk: Quirk) -> String {
        let mut effects = Vec::new();
        for (effect, field) in [("dropped", "drops"), ("cut", "cuts")] {
            let files = self.0.values();
            let hosts =
                comma_separated(files.filter_map(|file| file.affected_versions(field, quirk)));
            if !hosts.is_empty() {
                effects.push(format!("{effect} by {hosts}"));
            }
        }
        effects.join("; ")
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
            text: document.text.clone(),
            fields: OnceLock::new(),
        })
    }

    /// The file as plain data, for `[[when]]` tables to be laid over. It is parsed on first use,
    /// because most commands need it for one host or none.
    fn fields(&self) -> &Value {
        let parse = || toml::from_str(&self.text).expect("it was parsed as a host");
        self.fields.get_or_init(parse)
    }

    /// Checks the file as it is, and with each `[[when]]` laid over it.
    fn validate(&self, document: &Document) -> Result<()> {
        let mut variants = vec![self.base.clone()];
        for when in &self.base.when {
            let variant = serde_json::from_value(self.overlaid([when])).map_err(|error| {
                document.error_near("[[when]]", format!("{}: {error}", when.versions))
            })?;
            variants.push(variant);
        }
        for host in &variants {
            for path in written_paths(host) {
                if relative_inside(path).is_none() {
                    let message = format!("`{path}` must be a relative path without `..`");
                    return Err(document.error_near(path, message));
                }
            }
            if let Some(provider) = &host.provider
                && provider.key_variables.is_empty()
            {
                let message = "`key_variables` must name a variable";
                return Err(document.error_near("key_variables", message));
            }
        }
        Ok(())
    }

    /// Returns the host's title if `skills.<field>` lists the quirk, followed by the version ranges
    /// if only `[[when]]` tables list it.
    fn affected_versions(&self, field: &str, quirk: Quirk) -> Option<String> {
        let quirk = Value::from(quirk.to_string());
        let lists_quirk = |skills: &Value| files::json::items(&skills[field]).contains(&quirk);
        if lists_quirk(&self.fields()["skills"]) {
            return Some(self.base.title.clone());
        }
        let mut ranges = Vec::new();
        for when in &self.base.when {
            if when.fields.get("skills").is_some_and(lists_quirk) {
                ranges.push(when.versions.to_string());
            }
        }
        if ranges.is_empty() {
            return None;
        }
        Some(format!("{} ({})", self.base.title, ranges.join(" or ")))
    }

    /// Returns the file's data with these `[[when]]` tables laid over it in order.
    /// `drops` and `cuts` add up, while any other list is replaced.
    fn overlaid<'a>(&self, overrides: impl IntoIterator<Item = &'a Override>) -> Value {
        let mut fields = self.fields().clone();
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

    /// Refuses a version that is older than any that works. Any other text passes.
    pub fn refuse_if_too_old(&self, version: &str) -> Result<()> {
        match (&self.base.oldest, semver::Version::parse(version)) {
            (Some(oldest), Ok(version)) if version < *oldest => bail!(Unavailable(format!(
                "{} {version} is too old to be tested; the oldest version that works is {oldest}",
                self.base.title
            ))),
            _ => Ok(()),
        }
    }

    /// Returns the host as it is at one version, and the digest of the whole file.
    ///
    /// If `version` is not a semantic version, no `[[when]]` applies.
    pub fn at(&self, version: &str) -> Result<(Host, String)> {
        let mut overrides = Vec::new();
        if let Ok(parsed) = semver::Version::parse(version) {
            // A range matches no pre-release, though one behaves as its release does.
            let release = semver::Version::new(parsed.major, parsed.minor, parsed.patch);
            overrides.extend(
                self.base
                    .when
                    .iter()
                    .filter(|when| when.versions.matches(&release)),
            );
        }
        let host = serde_json::from_value(self.overlaid(overrides))?;
        Ok((host, files::digest([self.fields().to_string()])))
    }
}

fn is_copy_of_built_in(path: &Path) -> bool {
    let Some(built_in) = BUILT_IN.get_file(files::name_of(path)) else {
        return false;
    };
    text::read_bytes(path).is_ok_and(|bytes| bytes == built_in.contents())
}

/// Returns the paths that a trial writes to on the host's behalf, which must stay in its folder.
fn written_paths(host: &Host) -> Vec<&String> {
    let launch = &host.launch;
    let optional_parts = [
        &launch.gateway,
        &launch.direct,
        &launch.responses,
        &launch.first_party,
        &launch.grants,
        &launch.confined,
        &launch.unconfined,
        &launch.model,
        &launch.own_model,
        &launch.trusted,
        &launch.plugin,
        &launch.marketplace,
        &launch.package,
        &launch.installed,
        &launch.without_dependencies,
    ];
    let mut parts: Vec<_> = optional_parts.into_iter().flatten().collect();
    parts.push(&launch.always);
    if let Some(recipe) = &host.recipes.permissions {
        parts.extend(&recipe.skill_tool);
        parts.push(&recipe.nothing);
    }
    let mut paths = Vec::new();
    for part in parts {
        paths.extend(part.files.keys().chain(part.replaces.keys()));
    }
    paths.push(&host.skills.root);
    paths.extend(&host.skills.user_roots);
    paths.extend(&host.skills.manifest);
    paths.extend(&host.skills.marketplace);
    paths.extend(&host.skills.other_marketplaces);
    paths.extend(&host.plugins.home_folder);
    paths.extend(&launch.settings_file);
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "title = 'Toy'\ncommand = 'toy'\nlog = []\n\
        skills = { root = 'new', drops = ['linked_file'] }\n\
        launch.always.args = ['run', '--json']\n\
        [[when]]\nversions = '<2.0.0'\nskills = { root = 'old', drops = ['unquoted_colon'] }\n\
        [[when]]\nversions = '<1.0.0'\nskills = { root = 'oldest', cuts = ['unquoted_colon'] }\n\
        launch.always.args = ['go']\n";

    fn parse(text: &str) -> Result<HostFile> {
        let document = Document::new("toy.toml", text.as_bytes())?;
        let file = HostFile::parse(Path::new("Toy.toml"), &document)?;
        file.validate(&document)?;
        Ok(file)
    }

    #[test]
    fn the_last_matching_table_wins() {
        let file = parse(HOST).unwrap();
        for (version, root) in [
            ("2.0.0", "new"),
            ("2.0.0-beta.1", "new"),
            ("1.5.0-beta.1", "old"),
            ("0.9.0", "oldest"),
            ("unknown", "new"),
        ] {
            assert_eq!(file.at(version).unwrap().0.skills.root, root, "{version}");
        }
    }

    #[test]
    fn quirks_add_up_and_other_lists_are_replaced() {
        let (host, _) = parse(HOST).unwrap().at("0.9.0").unwrap();
        assert_eq!(
            host.skills.drops,
            [Quirk::LinkedFile, Quirk::UnquotedColon].into()
        );
        assert_eq!(host.launch.always.args, ["go"]);
    }

    #[test]
    fn effects_name_the_versions_unless_all_are_affected() {
        let mut catalog = Catalog::default();
        catalog.add(parse(HOST).unwrap());
        assert_eq!(catalog.get("toy").unwrap().base.title, "Toy");
        assert_eq!(catalog.effects_of(Quirk::LinkedFile), "dropped by Toy");
        assert_eq!(
            catalog.effects_of(Quirk::UnquotedColon),
            "dropped by Toy (<2.0.0); cut by Toy (<1.0.0)"
        );
        assert_eq!(catalog.effects_of(Quirk::GroupFolder), "");
    }

    #[test]
    fn a_path_that_leaves_the_trial_is_refused_in_any_version() {
        let error = parse(&HOST.replace("'old'", "'../old'")).unwrap_err();
        assert_eq!(
            error.to_string(),
            "toy.toml:8: `../old` must be a relative path without `..`"
        );
    }

    #[test]
    fn a_file_that_leaves_the_trial_is_refused_in_the_tables_for_plugins() {
        for table in ["package", "installed", "without_dependencies"] {
            let text = format!("launch.{table}.files.'../out.json' = {{}}\n{HOST}");
            let error = parse(&text).unwrap_err().to_string();
            assert!(
                error.contains("`../out.json` must be a relative"),
                "{error}"
            );
        }
    }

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

//! Canaries: a folder with a task, its answer, and a verifier.
//!
//! [`find`] reads the folder into memory, and splits it into the agent's `workspace/`, the answers
//! in `solution/` and `wrong/`, and the verifier's files. `canary.toml` gives the labels, and its
//! `verifier_field` and `protect` list make the verifier.

mod protect;
mod verifier_field;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Labels, Origin, workspace_folder};
use crate::collection::Collection;
use crate::files::text::{Document, comma_separated, suggestion};
use crate::files::tree::Tree;
use crate::files::{self, name_of};
pub use protect::ProtectList;
use verifier_field::VerifierField;

/// The file that makes a folder a canary.
pub const FILE_NAME: &str = "canary.toml";
const BUILT_IN_PREFIX: &str = "builtin:";

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/canaries");

/// A `canary.toml`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CanaryFile {
    prompt: String,
    /// Follow-up prompts, each given once the host has answered the one before.
    #[serde(default)]
    then: Vec<String>,
    /// The skill that should load.
    expect: Option<String>,
    /// Skills that may load too.
    #[serde(default)]
    accept: Vec<String>,
    /// Skills that must not be loaded or tried. `host:NAME` is one of the host's own.
    #[serde(default)]
    reject: Vec<String>,
    /// `primary` (default), `any` or `exact`.
    policy: Option<String>,
    /// The model turns that a case with no artifacts and no verifier is judged over.
    window: Option<u32>,
    /// The share of live trials that must pass.
    min_pass_rate: Option<f64>,
    /// Files that the agent must leave in its workspace.
    #[serde(default)]
    artifacts: Vec<String>,
    verifier: Option<VerifierField>,
    /// The verifier's exit codes that mean "wrong", where there is no `solution/`. Default: 1.
    fail_codes: Option<Vec<i32>>,
    /// Paths and globs that are put back before the verifier runs, beside the tests and their
    /// command. One that starts with `!` is left as the agent leaves it.
    #[serde(default)]
    protect: Vec<String>,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// A folder or `GIT_URL#REV` for the agent to work in. `workspace/` is laid on it.
    workspace: Option<String>,
    /// A command that gets the workspace ready, such as `["npm", "ci"]`. It needs trust.
    setup: Option<SetupField>,
}

// It has the shape of `VerifierField`, and is a type of its own because serde takes the message for
// a wrong shape from the type.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`setup` must be a list such as [\"npm\", \"ci\"]"
)]
enum SetupField {
    Line(String),
    Words(Vec<String>),
}

/// Returns the IDs of the canaries that are built into the binary.
pub fn built_in_ids() -> impl Iterator<Item = &'static str> {
    BUILT_IN.dirs().filter_map(|folder| folder.path().to_str())
}

/// Returns the built-in canaries whose expected skill the collection has.
pub fn built_in_for(collection: &Collection) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for id in built_in_ids() {
        // Read first without the collection, which would refuse a skill that it lacks.
        if let Some(skill) = built_in(id, None)?.routing.expect
            && collection.skills.contains_key(&skill)
        {
            cases.push(built_in(id, Some(collection))?);
        }
    }
    Ok(cases)
}

/// Returns the canaries that `name` means.
///
/// It is tried as a folder in each of `bases` or in its `canaries/`, then as a built-in canary's
/// ID, then as a glob of folders below the first base.
pub fn find(name: &str, bases: &[&Path], collection: Option<&Collection>) -> Result<Vec<Case>> {
    let relative = name.strip_suffix(FILE_NAME).unwrap_or(name);
    for base in bases {
        for folder in [base.join(relative), base.join("canaries").join(relative)] {
            if folder.join(FILE_NAME).exists() {
                return Ok(vec![read(&folder, collection)?]);
            }
        }
    }
    if let Some(id) = built_in_ids().find(|id| id.eq_ignore_ascii_case(name)) {
        return Ok(vec![built_in(id, collection)?]);
    }
    let mut folders = files::matching(bases[0], name)?;
    folders.retain(|folder| folder.is_dir() && !name_of(folder).starts_with('.'));
    if folders.is_empty() {
        bail!(
            "no canary `{name}`: it is not a folder with a {FILE_NAME}, nor built in ({}){}",
            comma_separated(built_in_ids()),
            suggest_canary(name, bases[0])?
        );
    }
    folders
        .iter()
        .map(|folder| read(folder, collection))
        .collect()
}

/// Returns "; did you mean ...?" for a mistyped ID, and nothing for a path.
fn suggest_canary(name: &str, base: &Path) -> Result<String> {
    if name.contains('/') {
        return Ok(String::new());
    }
    let folders = files::matching(base, "canaries/*")?;
    let mut known: Vec<_> = folders.iter().map(|folder| name_of(folder)).collect();
    known.extend(built_in_ids().map(String::from));
    Ok(suggestion(name, known.iter().map(String::as_str)))
}

fn built_in(id: &str, collection: Option<&Collection>) -> Result<Case> {
    let tree = Tree::embedded(BUILT_IN.get_dir(id).context("no such built-in canary")?);
    let task = tree.get(FILE_NAME).context("no task")?;
    let document = Document::new(format!("{BUILT_IN_PREFIX}{id}"), &task.bytes)?;
    let mut file: CanaryFile = document.toml()?;
    // A collection may have the expected skill without the others that the canary names.
    if let Some(collection) = collection {
        file.accept
            .retain(|name| collection.skills.contains_key(name));
        file.reject
            .retain(|name| collection.skills.contains_key(name));
    }
    let mut case = file.into_case(id.to_owned(), &document, tree, collection)?;
    case.origin = Origin::BuiltIn;
    Ok(case)
}

fn read(folder: &Path, collection: Option<&Collection>) -> Result<Case> {
    let document = Document::read(&folder.join(FILE_NAME))?;
    let file: CanaryFile = document.toml()?;
    let real = folder.canonicalize()?;
    let own_folder = real.join("workspace");
    let mut tree = Tree::read(&real, &real, |path| path == own_folder)?;
    let (workspace_files, structure) = workspace_folder::read(&own_folder, &real)?;
    tree.insert_tree(Path::new("workspace"), workspace_files);
    check_folder_names(folder, &tree)?;
    let mut case = file.into_case(name_of(&real), &document, tree, collection)?;
    case.workspace.structure = structure;
    case.workspace.own_folder = own_folder.canonicalize().ok();
    case.origin = Origin::Folder(real);
    Ok(case)
}

/// Refuses a folder whose name is nearly one of the three that have a meaning.
///
/// Otherwise `Solution/` would be handed to the verifier, and `Workspace/` kept from the agent.
fn check_folder_names(folder: &Path, tree: &Tree) -> Result<()> {
    for name in tree.0.keys().filter_map(|path| path.iter().next()) {
        for meant in ["workspace", "solution", "wrong"] {
            let is_in_other_case = name != meant && name.eq_ignore_ascii_case(meant);
            let is_plural = name.eq_ignore_ascii_case(format!("{meant}s"));
            if is_in_other_case || (is_plural && tree.subtree(meant).0.is_empty()) {
                let path = folder.join(name);
                bail!("{}: rename this folder to `{meant}`", path.display());
            }
        }
    }
    Ok(())
}

impl CanaryFile {
    fn into_case(
        self,
        id: String,
        document: &Document,
        tree: Tree,
        collection: Option<&Collection>,
    ) -> Result<Case> {
        let labels = Labels {
            id,
            prompt: self.prompt,
            then: self.then,
            expect: self.expect,
            accept: self.accept,
            reject: self.reject,
            policy: self.policy,
            window: self.window,
            min_pass_rate: self.min_pass_rate,
            workspace: self.workspace,
        };
        let mut case = labels
            .into_case(collection)
            .map_err(|error| document.error_near(&error.near, error.message))?;
        case.artifacts = artifact_paths(&self.artifacts, document)?;
        case.timeout = self.timeout;
        case.workspace.files = tree.subtree("workspace");
        if let Some(setup) = self.setup {
            let words = match setup {
                SetupField::Line(line) => shlex::split(&line).unwrap_or_default(),
                SetupField::Words(words) => words,
            };
            if words.is_empty() {
                return Err(document.error_near("setup", "`setup` must name a program"));
            }
            case.workspace.setup = words;
        }
        let solution = tree.subtree("solution");
        if !solution.0.is_empty() {
            case.solution = Some(solution);
        }
        case.near_misses = near_misses(&tree.subtree("wrong"));
        let mut protect = ProtectList::default();
        for entry in &self.protect {
            (protect.add(entry)).map_err(|error| document.error_near(entry, error))?;
        }
        if self.verifier.is_none() && !self.protect.is_empty() {
            return Err(document.error_near("protect", "`protect` needs a `verifier`"));
        }
        if let Some(field) = self.verifier {
            let fail_codes = checked_fail_codes(self.fail_codes, document)?;
            let files = tree.without(&["solution", "wrong"]);
            let verifier = field
                .into_verifier(fail_codes, protect, files, &case)
                .map_err(|error| document.error_near("verifier", error))?;
            case.verifier = Some(verifier);
        }
        if case.work().is_asked_for() {
            if self.window.is_some() {
                let message = "`window` is for a case with no artifacts and no verifier";
                return Err(document.error_near("window", message));
            }
            case.routing.window = None;
        }
        Ok(case)
    }
}

fn artifact_paths(artifacts: &[String], document: &Document) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for artifact in artifacts {
        let Some(path) = files::relative_inside(artifact) else {
            let message = format!("`{artifact}` is not inside the workspace");
            return Err(document.error_near(artifact, message));
        };
        paths.push(path.display().to_string());
    }
    Ok(paths)
}

fn checked_fail_codes(codes: Option<Vec<i32>>, document: &Document) -> Result<Vec<i32>> {
    let codes = codes.unwrap_or(vec![1]);
    if codes.is_empty() || codes.iter().any(|code| !(1..=255).contains(code)) {
        let message = "`fail_codes` must list exit codes from 1 to 255";
        return Err(document.error_near("fail_codes", message));
    }
    Ok(codes)
}

/// Returns each folder of `wrong/` by its name. Files directly in `wrong/` are left out.
fn near_misses(wrong: &Tree) -> BTreeMap<String, Tree> {
    let mut misses = BTreeMap::<String, Tree>::new();
    for (path, file) in &wrong.0 {
        let mut parts = path.iter();
        let name = parts.next().unwrap_or_default().to_string_lossy();
        let below: PathBuf = parts.collect();
        if !below.as_os_str().is_empty() {
            let miss = misses.entry(name.into_owned()).or_default();
            miss.0.insert(below, file.clone());
        }
    }
    misses
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    /// Reads a canary whose `canary.toml` has `fields` from line 3 on.
    fn read_canary(fields: &str, files: &[(&str, &str)]) -> Result<Case> {
        let fixture = Fixture::new(files);
        fixture.write(
            FILE_NAME,
            format!("prompt = 'Go'\nexpect = 'pdf'\n{fields}"),
        );
        read(&fixture.root, None)
    }

    #[test]
    fn a_verifier_gets_the_canarys_files_but_not_its_answers() {
        let files = [
            ("v.sh", ""),
            ("workspace/in", ""),
            ("solution/out", ""),
            ("wrong/empty/out", ""),
            ("wrong/README", ""),
        ];
        let case = read_canary("artifacts = ['./out']\nverifier = './v.sh out'", &files).unwrap();
        assert_eq!(case.artifacts, ["out"]);
        assert_eq!(case.routing.window, None);
        assert!(case.workspace.files.get("in").is_some());
        assert!(case.solution.unwrap().get("out").is_some());
        assert_eq!(Vec::from_iter(case.near_misses.keys()), ["empty"]);
        let verifier = case.verifier.unwrap();
        assert_eq!(verifier.fail_codes, [1]);
        assert!(verifier.files.get("v.sh").unwrap().executable);
        let given = Vec::from_iter(verifier.files.0.keys());
        assert_eq!(given, [FILE_NAME, "v.sh", "workspace/in"].map(Path::new));
    }

    #[test]
    fn a_mistake_is_reported_at_its_line() {
        for (fields, expected) in [
            ("artifacts = ['../a']", "`../a` is not inside the workspace"),
            ("window = 2\nartifacts = ['a']", "`window` is for a case"),
            (
                "fail_codes = [0]\nverifier = 'true'",
                "`fail_codes` must list",
            ),
            ("protect = ['/a']", "`/a` is not inside the workspace"),
            ("protect = ['a[']", "`a[` is not a valid pattern"),
            ("protect = ['a']", "`protect` needs a `verifier`"),
            ("verifier = []", "`verifier` names no program"),
            ("verifier = 'a \"b'", "a quote in `verifier` is not closed"),
            ("verifier = 'builtin:x'", "no verifier `builtin:x`"),
            ("verifier = 'sh v.sh'", "the verifier runs in the workspace"),
            ("verifier = './x'", "the canary's folder has no file `x`"),
            (
                "verifier = './v.sh'",
                "`v.sh` has a byte order mark or CRLF",
            ),
        ] {
            let error = read_canary(fields, &[("v.sh", "#!/bin/sh\r\n")]).unwrap_err();
            assert!(
                error
                    .to_string()
                    .contains(&format!("canary.toml:3: {expected}")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_misspelt_folder_is_refused() {
        for file in ["Solution/a", "solutions/a"] {
            let error = read_canary("", &[(file, "")]).unwrap_err().to_string();
            assert!(
                error.ends_with("rename this folder to `solution`"),
                "{error}"
            );
        }
        assert!(read_canary("", &[("solution/a", ""), ("solutions/a", "")]).is_ok());
    }

    #[test]
    fn a_canary_is_found_by_name_path_or_glob() {
        let task = "prompt = 'Go'\nexpect = 'pdf'";
        let fixture = Fixture::new(&[
            ("canaries/one/canary.toml", task),
            ("canaries/two/canary.toml", task),
        ]);
        let ids = |name| {
            find(name, &[&fixture.root], None)
                .map(|cases| comma_separated(cases.iter().map(|case| &case.id)))
        };
        assert_eq!(ids("one").unwrap(), "one");
        assert_eq!(ids("canaries/two/canary.toml").unwrap(), "two");
        assert_eq!(ids("canaries/*").unwrap(), "one, two");
        assert!(
            ids("twoo")
                .unwrap_err()
                .to_string()
                .ends_with("did you mean `two`?")
        );
    }
}

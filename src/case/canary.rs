//! Canaries: a folder with a task, its answer, and a verifier.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Case, Labels, Origin, Program, Verifier};
use crate::collection::Collection;
use crate::files::text::{Document, comma_separated, suggestion};
use crate::files::tree::Tree;
use crate::files::{self, name_of};

pub const FILE_NAME: &str = "canary.toml";
const BUILT_IN_PREFIX: &str = "builtin:";

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/canaries");
/// Embedded for its digest: a result holds only for the verifier that gave it.
static VERIFIER_SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/verifiers");

/// A `canary.toml`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CanaryFile {
    prompt: String,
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
    /// The share of live trials that must hold.
    min_pass_rate: Option<f64>,
    /// Files that the agent must leave in its workspace.
    #[serde(default)]
    artifacts: Vec<String>,
    verifier: Option<VerifierField>,
    /// The verifier's exit codes that mean "wrong". Default: 1.
    fail_codes: Option<Vec<i32>>,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
}

/// A program and its arguments, where `./` is the canary's folder, or `builtin:NAME`.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`verifier` must be a list such as [\"./verify.sh\"], or \"builtin:NAME\""
)]
enum VerifierField {
    Line(String),
    Words(Vec<String>),
}

pub fn built_in_ids() -> impl Iterator<Item = &'static str> {
    BUILT_IN.dirs().filter_map(|folder| folder.path().to_str())
}

/// The built-in canaries whose expected skill the collection has.
pub fn built_in_for(collection: &Collection) -> Result<Vec<Case>> {
    let mut cases = built_in_ids()
        .map(|id| built_in(id, None))
        .collect::<Result<Vec<_>>>()?;
    cases.retain(|case| {
        case.routing
            .expect
            .as_ref()
            .is_some_and(|skill| collection.skills.contains_key(skill))
    });
    cases
        .iter()
        .map(|case| built_in(&case.id, Some(collection)))
        .collect()
}

/// The canaries that `name` means: a folder, a pattern of folders, one in `canaries/`, or a built-in one.
pub fn find(name: &str, bases: &[&Path], collection: Option<&Collection>) -> Result<Vec<Case>> {
    let folder = name.strip_suffix(FILE_NAME).unwrap_or(name);
    let mut places = bases
        .iter()
        .flat_map(|base| [base.join(folder), base.join("canaries").join(folder)]);
    if let Some(folder) = places.find(|place| place.join(FILE_NAME).exists()) {
        return Ok(vec![read(&folder, collection)?]);
    }
    if let Some(id) = built_in_ids().find(|id| id.eq_ignore_ascii_case(name)) {
        return Ok(vec![built_in(id, collection)?]);
    }
    let mut folders = files::matching(bases[0], name)?;
    folders.retain(|folder| folder.is_dir() && !name_of(folder).starts_with('.'));
    let own: Vec<_> = files::matching(bases[0], "canaries/*")?
        .iter()
        .map(|folder| name_of(folder))
        .collect();
    ensure!(
        !folders.is_empty(),
        "no canary `{name}`: it is not a folder with a {FILE_NAME}, nor built in ({}){}",
        comma_separated(built_in_ids()),
        if name.contains('/') {
            String::new()
        } else {
            suggestion(
                name,
                own.iter()
                    .map(String::as_str)
                    .chain(built_in_ids().map(|id| id as &str)),
            )
        }
    );
    folders
        .iter()
        .map(|folder| read(folder, collection))
        .collect()
}

fn built_in(id: &str, collection: Option<&Collection>) -> Result<Case> {
    let tree = Tree::embedded(BUILT_IN.get_dir(id).context("no such built-in canary")?);
    let document = Document::new(
        format!("{BUILT_IN_PREFIX}{id}"),
        &tree.get(FILE_NAME).context("no task")?.bytes,
    )?;
    let mut file: CanaryFile = document.toml()?;
    for names in [&mut file.accept, &mut file.reject] {
        names.retain(|name| {
            collection.is_none_or(|collection| collection.skills.contains_key(name))
        });
    }
    let mut case = file.into_case(id.to_owned(), &document, tree, collection)?;
    case.origin = Origin::BuiltIn;
    Ok(case)
}

fn read(folder: &Path, collection: Option<&Collection>) -> Result<Case> {
    let document = Document::read(&folder.join(FILE_NAME))?;
    let file: CanaryFile = document.toml()?;
    let real = folder.canonicalize()?;
    let tree = Tree::read(&real, &real, |_| false)?;
    // `Solution/` would be handed to the verifier, and `Workspace/` kept from the agent.
    for top in tree.0.keys().filter_map(|path| path.iter().next()) {
        if let Some(meant) = ["workspace", "solution", "wrong"].iter().find(|name| {
            top.eq_ignore_ascii_case(name)
                || (top.eq_ignore_ascii_case(format!("{name}s")) && tree.subtree(name).0.is_empty())
        }) && top != *meant
        {
            bail!(
                "{}: rename this folder to `{meant}`",
                folder.join(top).display()
            );
        }
    }
    let mut case = file.into_case(name_of(&real), &document, tree, collection)?;
    case.origin = Origin::Folder(real);
    Ok(case)
}

impl CanaryFile {
    fn into_case(
        self,
        id: String,
        document: &Document,
        tree: Tree,
        collection: Option<&Collection>,
    ) -> Result<Case> {
        let Self {
            prompt,
            expect,
            accept,
            reject,
            policy,
            window,
            min_pass_rate,
            ..
        } = self;
        let mut case = Labels {
            id,
            prompt,
            expect,
            accept,
            reject,
            policy,
            window,
            min_pass_rate,
        }
        .into_case(collection)
        .map_err(|error| document.error_near(&error.near, error.message))?;
        for artifact in &self.artifacts {
            let path = files::relative_inside(artifact).ok_or_else(|| {
                document.error_near(
                    artifact,
                    format!("`{artifact}` is not inside the workspace"),
                )
            })?;
            case.artifacts.push(path.display().to_string());
        }
        case.timeout = self.timeout;
        case.workspace = tree.subtree("workspace");
        case.solution = Some(tree.subtree("solution")).filter(|solution| !solution.0.is_empty());
        case.near_misses = near_misses(&tree.subtree("wrong"));
        if let Some(field) = self.verifier {
            let fail_codes = self.fail_codes.unwrap_or(vec![1]);
            if fail_codes.is_empty() || fail_codes.iter().any(|code| !(1..=255).contains(code)) {
                return Err(document.error_near(
                    "fail_codes",
                    "`fail_codes` must list exit codes from 1 to 255",
                ));
            }
            let verifier =
                field.into_verifier(fail_codes, tree.without(&["solution", "wrong"]), &case);
            case.verifier = Some(verifier.map_err(|error| document.error_near("verifier", error))?);
        }
        if case.work().is_asked_for() {
            if window.is_some() {
                return Err(document.error_near(
                    "window",
                    "`window` is for a case with no artifacts and no verifier",
                ));
            }
            case.routing.window = None;
        }
        Ok(case)
    }
}

fn near_misses(wrong: &Tree) -> BTreeMap<String, Tree> {
    let mut misses = BTreeMap::<String, Tree>::new();
    for (path, file) in &wrong.0 {
        let mut parts = path.iter();
        let name = parts
            .next()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if parts.clone().next().is_some() {
            misses
                .entry(name)
                .or_default()
                .0
                .insert(parts.collect(), file.clone());
        }
    }
    misses
}

impl VerifierField {
    fn into_verifier(self, fail_codes: Vec<i32>, mut files: Tree, case: &Case) -> Result<Verifier> {
        let words = match self {
            Self::Line(line) => {
                shlex::split(&line).context("a quote in `verifier` is not closed")?
            }
            Self::Words(words) => words,
        };
        let first = words.first().context("`verifier` names no program")?;
        let settings = serde_json::json!([words, fail_codes]).to_string();
        if let Some(name) = first.strip_prefix(BUILT_IN_PREFIX) {
            ensure!(
                built_in_ids().any(|id| id == name),
                "no verifier `{first}`{}",
                suggestion(name, built_in_ids())
            );
            let digest = files::digest([settings, Tree::embedded(&VERIFIER_SOURCE).digest()]);
            return Ok(Verifier {
                program: Program::BuiltIn(name.to_owned()),
                fail_codes,
                files,
                digest,
            });
        }
        // Node and Python exit 1 on a script that is not there, which would read as a verdict.
        let is_in_workspace =
            |word: &&String| case.workspace.get(word).is_some() || case.artifacts.contains(word);
        if let Some(word) = words
            .iter()
            .filter(|word| !is_in_workspace(word))
            .find(|word| files.get(word).is_some())
        {
            bail!(
                "the verifier runs in the workspace, which has no `{word}`; write `./{word}` for the canary's own file"
            );
        }
        if let Some(own) = first.strip_prefix("./") {
            let script = files.0.get_mut(Path::new(own));
            let script =
                script.with_context(|| format!("the canary's folder has no file `{own}`"))?;
            // Archives and some checkouts lose the mode bit.
            script.executable = true;
            let first_line = script
                .bytes
                .split(|byte| *byte == b'\n')
                .next()
                .unwrap_or_default();
            ensure!(
                !first_line.starts_with(b"\xef\xbb\xbf") && !first_line.ends_with(b"\r"),
                "`{own}` has a byte order mark or CRLF line endings, so it cannot run; save it as plain UTF-8 with LF"
            );
        }
        let digest = files::digest([
            settings,
            files.clone().without(&["workspace", FILE_NAME]).digest(),
        ]);
        Ok(Verifier {
            program: Program::Command(words),
            fail_codes,
            files,
            digest,
        })
    }
}

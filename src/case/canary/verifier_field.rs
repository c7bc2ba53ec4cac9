//! From the `verifier` of a `canary.toml` to a verifier that can be run.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{BUILT_IN_PREFIX, FILE_NAME, ProtectList, built_in_ids};
use crate::case::{Case, Program, Verifier};
use crate::files;
use crate::files::text::suggestion;
use crate::files::tree::Tree;

/// Embedded only for its digest, so that results from different verifiers are told apart.
static VERIFIER_SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/verifiers");

/// A program and its arguments, where `./` is the canary's folder, or `builtin:NAME`.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`verifier` must be a list such as [\"./verify.sh\"], or \"builtin:NAME\""
)]
pub enum VerifierField {
    Line(String),
    Words(Vec<String>),
}

impl VerifierField {
    /// Checks the field against the canary's `files`, and against the rest of its `case`.
    pub fn into_verifier(
        self,
        fail_codes: Vec<i32>,
        protect: ProtectList,
        mut files: Tree,
        case: &Case,
    ) -> Result<Verifier> {
        let words = match self {
            Self::Line(line) => {
                shlex::split(&line).context("a quote in `verifier` is not closed")?
            }
            Self::Words(words) => words,
        };
        let first = words.first().context("`verifier` names no program")?;
        let mut settings = serde_json::json!([words, fail_codes]).to_string();
        settings.extend(protect.digest_parts());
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
                protect,
                digest,
                has_passed_solution: false,
            });
        }
        check_file_arguments(&words, &files, case)?;
        if let Some(script) = first.strip_prefix("./") {
            make_runnable(script, &mut files)?;
        }
        // The case's own digest covers the workspace and the task.
        let own_files = files.clone().without(&["workspace", FILE_NAME]);
        let digest = files::digest([settings, own_files.digest()]);
        Ok(Verifier {
            program: Program::Command(words),
            fail_codes,
            files,
            protect,
            digest,
            has_passed_solution: false,
        })
    }
}

/// Refuses a word that names one of the canary's own files without `./`.
///
/// The verifier would not find the file. Node then exits 1, which would read as "wrong".
fn check_file_arguments(words: &[String], canary_files: &Tree, case: &Case) -> Result<()> {
    for word in words {
        let is_in_workspace = case.workspace.named.is_some()
            || case.workspace.files.get(word).is_some()
            || case.artifacts.contains(word);
        if !is_in_workspace && canary_files.get(word).is_some() {
            bail!(
                "the verifier runs in the workspace, which has no `{word}`; \
                 write `./{word}` for the canary's own file"
            );
        }
    }
    Ok(())
}

/// Marks a script as executable, and checks that the kernel can read its `#!` line.
fn make_runnable(name: &str, canary_files: &mut Tree) -> Result<()> {
    let Some(script) = canary_files.0.get_mut(Path::new(name)) else {
        bail!("the canary's folder has no file `{name}`");
    };
    // Archives and some checkouts lose the mode bit.
    script.executable = true;
    let mut lines = script.bytes.split(|byte| *byte == b'\n');
    let first_line = lines.next().unwrap_or_default();
    ensure!(
        !first_line.starts_with(b"\xef\xbb\xbf") && !first_line.ends_with(b"\r"),
        "`{name}` has a byte order mark or CRLF line endings, so it cannot run; \
         save it as plain UTF-8 with LF"
    );
    Ok(())
}

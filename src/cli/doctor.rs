//! `doctor`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::args::Global;
use super::output::{self, Exit};
use crate::campaign::credentials::variable;
use crate::files::scratch::Scratch;
use crate::files::{self, text::comma_separated};
use crate::host::cache;
use crate::report::terminal::columns;
use crate::sandbox::Sandbox;

fn version_of(program: &str) -> Option<String> {
    let printed = duct::cmd!(program, "--version")
        .dir("/")
        .stdin_null()
        .stderr_null()
        .read()
        .ok()?;
    Some(
        printed
            .lines()
            .next()?
            .trim_start_matches("git version ")
            .to_owned(),
    )
}

pub async fn run(global: &Global) -> Result<Exit> {
    let project = global.project_for_hosts()?;
    let [node, npm, git] = ["node", "npm", "git"].map(version_of);
    let sandbox = Sandbox::new(None, &[], &[], &Scratch::for_process()?)
        .await
        .map(|sandbox| sandbox.confinement);
    let (folder, bytes) = (files::cache_folder()?, cache::size(&cache::folder()?));
    let hosts = project.catalog.0.values().map(|file| &file.base);
    let names = hosts.flat_map(|host| {
        host.provider
            .as_ref()
            .map(|provider| &provider.key_variables)
            .or(host.direct.as_ref().map(|direct| &direct.key_variables))
    });
    let keys: BTreeMap<_, _> = names
        .flatten()
        .map(|name| (name, variable(name).is_some()))
        .collect();

    let tool = |name: &str, version: &Option<String>, need: &str| match version {
        Some(version) => [format!("✓ {name}"), version.clone()],
        None => [format!("✗ {name}"), format!("not on PATH; {need}")],
    };
    let keys_that = |are_set| {
        Some(comma_separated(
            keys.iter()
                .filter(|(_, is_set)| **is_set == are_set)
                .map(|(name, _)| name),
        ))
        .filter(|names| !names.is_empty())
    };
    let mut text = columns([
        tool(
            "node",
            &node,
            "most hosts and two built-in verifiers need it",
        ),
        tool("npm", &npm, "hosts install with it"),
        tool("git", &git, "only a collection at a git URL needs it"),
        sandbox
            .as_ref()
            .map_or(["✗ confinement".into(), "none".into()], |level| {
                ["✓ confinement".into(), level.to_string()]
            }),
        [
            "· cache".into(),
            format!("{}, {}", folder.display(), indicatif::HumanBytes(bytes)),
        ],
        [
            "· keys set".into(),
            keys_that(true)
                .unwrap_or("none; only `run`, `probe` and `upgrade --live` need one".into()),
        ],
        [
            "· keys not set".into(),
            keys_that(false).unwrap_or("none".into()),
        ],
    ]);
    text += &sandbox
        .as_ref()
        .err()
        .map(|error| format!("\n{error:#}\n"))
        .unwrap_or_default();
    let fields = json!({"node": node, "npm": npm, "git": git, "confinement": sandbox.as_ref().ok(), "cache": folder, "cache_bytes": bytes, "keys": keys});
    output::show(global.json, &fields, &text)?;
    Ok(if node.is_some() && npm.is_some() && sandbox.is_ok() {
        Exit::Held
    } else {
        Exit::Failed
    })
}

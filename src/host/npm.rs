//! The npm registry, through the user's own npm and so with their registry, proxy and token.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use semver::Version;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::files;

const LIMIT: Duration = Duration::from_secs(15 * 60);

/// A fault that trying again cannot mend: it is wrong usage, not an undecided trial.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

pub fn latest(package: &str, cancel: &CancellationToken) -> Result<Version> {
    view(&format!("{package}@latest"), "version", cancel)?
        .pop()
        .context("npm named no latest version")
}

/// Every release, oldest first. Pre-releases are left out: some packages publish one per platform.
pub fn releases(package: &str, cancel: &CancellationToken) -> Result<Vec<Version>> {
    let mut versions = view(package, "versions", cancel)?;
    versions.retain(|version| version.pre.is_empty());
    versions.sort();
    Ok(versions)
}

fn view(spec: &str, field: &str, cancel: &CancellationToken) -> Result<Vec<Version>> {
    let cache = files::cache_folder()?;
    std::fs::create_dir_all(&cache)
        .with_context(|| format!("cannot write to {}", cache.display()))?;
    let reply = npm(&cache, &["view", "--", spec, field], spec, cancel)?;
    // npm prints a list of one as its item.
    let items = reply
        .as_array()
        .map_or(std::slice::from_ref(&reply), Vec::as_slice);
    Ok(items
        .iter()
        .filter_map(|item| item.as_str()?.parse().ok())
        .collect())
}

/// No install script is run: it would run unconfined, with the user's keys.
pub fn install(spec: &str, folder: &Path, cancel: &CancellationToken) -> Result<()> {
    let args = [
        "install",
        "--ignore-scripts",
        "--include=optional",
        "--no-audit",
        "--no-fund",
        "--",
        spec,
    ];
    npm(folder, &args, spec, cancel).map(drop)
}

/// Runs in a folder of ours, so that no repository's `.npmrc` can choose the registry.
fn npm(folder: &Path, args: &[&str], spec: &str, cancel: &CancellationToken) -> Result<Value> {
    let program = which::which("npm").map_err(|_| {
        Unavailable(
            "hosts install with npm, which is not on PATH. Install Node.js, or use `--host NAME@installed`".into(),
        )
    })?;
    let prefix = format!("--prefix={}", folder.display());
    let command = duct::cmd(
        program,
        [&["--json", "--update-notifier=false", &prefix], args].concat(),
    )
    .dir(folder);
    let running = command
        .stdin_null()
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .start()
        .context("cannot run npm")?;
    let started = Instant::now();
    let output = loop {
        if let Some(output) = running.wait_timeout(Duration::from_millis(100))? {
            break output;
        }
        if cancel.is_cancelled() || started.elapsed() > LIMIT {
            running.kill()?;
            bail!("npm was stopped before it had finished with {spec}");
        }
    };
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if matches!(reply["error"]["code"].as_str(), Some("E404" | "ETARGET")) {
        bail!(Unavailable(format!("npm has no {spec}")));
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let cause = reply["error"]["summary"]
        .as_str()
        .unwrap_or(complaint.trim());
    ensure!(output.status.success(), "npm failed on {spec}: {cause}");
    Ok(reply)
}

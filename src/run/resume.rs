//! Which run a command belongs to: a new one, one that shards share, or a stored one to go on with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::leads::CaseLead;
use super::shard::Shard;
use crate::config::Repeat;
use crate::files::text::Document;
use crate::store::{Run, Store};
use crate::verdict::codes::Mode;
use crate::verdict::receipt::is_plain_run_id;

const MAX_RUN_ID_CHARS: usize = 100;

/// What the user says about the run itself.
#[derive(Debug, Clone, Default)]
pub struct RunRequest {
    pub repeat: Option<Repeat>,
    pub dry_run: bool,
    pub shard: Option<Shard>,
    pub run_id: Option<String>,
    pub plan_file: Option<PathBuf>,
    pub resume: Option<String>,
}

/// The part of what `--dry-run --json` prints that all shards and resumes of a run must share.
#[derive(Debug, Default, Deserialize)]
pub struct PlanFile {
    /// `None` for a new run.
    pub run: Option<String>,
    pub repeats: Option<Repeat>,
    /// What `latest` means, by host.
    pub latest: BTreeMap<String, String>,
    /// `None` leaves them to the store's history.
    pub leads: Option<Vec<CaseLead>>,
}

/// A case's ID, or `None` for discovery, and a host's name.
pub type CaseAndHostName = (Option<String>, String);

impl RunRequest {
    /// What is already settled about the run, by the flags, the plan file and the store.
    pub fn settled(
        &self,
        store: Option<&Store>,
        mode: Mode,
        cases_on_hosts: &[CaseAndHostName],
    ) -> Result<PlanFile> {
        let mut settled: PlanFile = match &self.plan_file {
            Some(path) => Document::read(path)?.json()?,
            None => PlanFile::default(),
        };
        if let (Some(planned), Some(asked)) = (settled.repeats, self.repeat) {
            ensure!(
                planned == asked,
                "the plan has {planned} repeats, not {asked}"
            );
        }
        settled.repeats = self.repeat.or(settled.repeats);
        settled.run = self.run_id.clone().or(settled.run);
        if let Some(id) = &settled.run {
            check_run_id(id)?;
        }
        let Some(store) = store else {
            ensure!(self.resume.is_none(), "there is no store to resume from");
            return Ok(settled);
        };
        let stored = match (&self.resume, &settled.run) {
            (Some(name), _) => Some(run_to_resume(store, name, mode, cases_on_hosts)?),
            (None, Some(id)) => store.run_with_id(id)?,
            (None, None) => None,
        };
        if let Some(run) = stored {
            for (host, version) in store.latest_versions(&run)? {
                settled.latest.entry(host).or_insert(version);
            }
            let stored = if store.has_auto_repeats(&run)? {
                Some(Repeat::Auto)
            } else {
                store.repeats(&run)?.map(Repeat::Times)
            };
            settled.repeats = settled.repeats.or(stored);
            settled.run = Some(run.id);
        }
        Ok(settled)
    }
}

fn check_run_id(id: &str) -> Result<()> {
    ensure!(
        is_plain_run_id(id)
            && (1..=MAX_RUN_ID_CHARS).contains(&id.len())
            && id != "latest"
            && id != "previous",
        "a run's ID is up to 100 letters, digits and `-_.:`, and not `latest` or `previous`"
    );
    Ok(())
}

/// Finds a run by its name. `latest` passes over runs of other cases, such as a probe in between.
fn run_to_resume(
    store: &Store,
    name: &str,
    mode: Mode,
    cases_on_hosts: &[CaseAndHostName],
) -> Result<Run> {
    if name.eq_ignore_ascii_case("latest")
        && let Some(run) = store.latest_with(mode, cases_on_hosts)?
    {
        return Ok(run);
    }
    store.find_run(name)
}

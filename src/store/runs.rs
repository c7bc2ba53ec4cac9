//! Finding runs, and reading what the store has summed up about them.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Params, params};

use super::{Store, key_text, subject_text};
use crate::stats::auto_repeat::RepeatRule;
use crate::stats::case_on_host::Tally;
use crate::stats::summary::{CaseOnHostSummary, RunSummary};
use crate::verdict::codes::{Layer, Mode, RunKind};
use crate::verdict::parts::Checkout;
use crate::verdict::receipt::Receipt;
use crate::verdict::variant::CaseOnHostKey;

pub(super) const NEWEST_FIRST: &str = "ORDER BY started DESC, id DESC";
/// The runs that test the user's own cases and skills as they are, and so make up a history.
pub(super) const IS_IN_HISTORY: &str = "kind IN ('discovery', 'rehearsal', 'night')";
/// How many of a case's trials its likely cost is taken from.
const TRIALS_FOR_COST: u32 = 30;
/// How many runs are searched for a case's last nights. Runs of other cases may lie between them.
const NIGHTS_SEARCHED: u32 = 100;

#[derive(Debug, Clone)]
pub struct Run {
    pub(super) number: i64,
    pub id: String,
    pub started: Timestamp,
    pub mode: Mode,
    pub kind: RunKind,
}

impl Store {
    /// The runs that the rest of a query, from its `WHERE` on, selects.
    pub(super) fn runs(&self, clauses: &str, parameters: impl Params) -> Result<Vec<Run>> {
        let mut query = self.connection.prepare(&format!(
            "SELECT number, id, started, mode, kind FROM runs {clauses}"
        ))?;
        let rows = query.query_and_then(parameters, |row| {
            let (number, id, started, mode, kind): (i64, String, i64, String, String) =
                row.try_into()?;
            Ok(Run {
                number,
                id,
                started: Timestamp::from_millisecond(started)?,
                mode: mode.parse()?,
                kind: kind.parse()?,
            })
        })?;
        rows.collect()
    }

    pub fn run_with_id(&self, id: &str) -> Result<Option<Run>> {
        Ok(self.runs("WHERE id = ?1", [id])?.pop())
    }

    /// Finds a run by its ID, the start of its ID, `latest` or `previous`. The previous run is the
    /// last one before the latest that is of its kind, and has a case in common with it.
    pub fn find_run(&self, name: &str) -> Result<Run> {
        if let Some(run) = self.run_with_id(name)? {
            return Ok(run);
        }
        if name.eq_ignore_ascii_case("latest") {
            return self.latest_run();
        }
        if name.eq_ignore_ascii_case("previous") {
            let previous = self.related(&self.latest_run()?, 1)?.pop();
            return previous.context(
                "no earlier run has a case and host in common with the latest, and is of its kind",
            );
        }
        let mut found = self.runs("WHERE substr(id, 1, length(?1)) = ?1 LIMIT 2", [name])?;
        ensure!(found.len() < 2, "more than one run starts with `{name}`");
        found.pop().with_context(|| {
            format!("the store has no run `{name}`; `skill-canary history` lists them")
        })
    }

    fn latest_run(&self) -> Result<Run> {
        let latest = self.runs(&format!("{NEWEST_FIRST} LIMIT 1"), [])?.pop();
        latest.context("the store holds no runs")
    }

    /// The last runs of one mode other than probes and comparisons, oldest first.
    pub fn recent(&self, mode: Mode, limit: u32) -> Result<Vec<Run>> {
        self.last_runs(IS_IN_HISTORY, mode, limit)
    }

    /// The last runs of one kind and mode, oldest first.
    pub fn recent_of_kind(&self, kind: RunKind, mode: Mode, limit: u32) -> Result<Vec<Run>> {
        self.last_runs(&format!("kind = '{kind}'"), mode, limit)
    }

    fn last_runs(&self, condition: &str, mode: Mode, limit: u32) -> Result<Vec<Run>> {
        let clauses = format!("WHERE mode = ?1 AND {condition} {NEWEST_FIRST} LIMIT ?2");
        let mut runs = self.runs(&clauses, params![mode.to_string(), limit])?;
        runs.reverse();
        Ok(runs)
    }

    /// The last runs before `run`, of its kind and mode, that have one of its cases on one of its
    /// hosts. The oldest comes first.
    pub fn related(&self, run: &Run, limit: u32) -> Result<Vec<Run>> {
        // The `+` makes SQLite look a run's cases up by run, and not by subject.
        let clauses = format!(
            "WHERE mode = ?1 AND kind = ?6 AND (started, id) < (?2, ?3) AND EXISTS (
                 SELECT 1 FROM cells WHERE cells.run = runs.number
                 AND +subject IN (SELECT subject FROM cells WHERE run = ?4)
             ) {NEWEST_FIRST} LIMIT ?5"
        );
        let (mode, started) = (run.mode.to_string(), run.started.as_millisecond());
        let kind = run.kind.to_string();
        let values = params![mode, started, run.id, run.number, limit, kind];
        let mut runs = self.runs(&clauses, values)?;
        runs.reverse();
        Ok(runs)
    }

    /// The newest run of this mode that has one of these cases on its host, or has no receipt.
    /// It is no probe and no comparison, since those cannot be resumed.
    pub fn latest_with(
        &self,
        mode: Mode,
        cases_on_hosts: &[(Option<String>, String)],
    ) -> Result<Option<Run>> {
        let subjects = cases_on_hosts
            .iter()
            .map(|(case, host)| subject_text(case.as_deref(), host));
        let subjects: serde_json::Value = subjects.collect();
        let clauses = format!(
            "WHERE mode = ?1 AND {IS_IN_HISTORY} AND (
                 SELECT coalesce(max(subject IN (SELECT value FROM json_each(?2))), true)
                 FROM cells WHERE run = runs.number
             ) {NEWEST_FIRST} LIMIT 1"
        );
        Ok(self
            .runs(&clauses, [mode.to_string(), subjects.to_string()])?
            .pop())
    }

    /// The trials that a run planned for each case.
    pub fn repeats(&self, run: &Run) -> Result<Option<NonZero<u32>>> {
        let query = "SELECT max(planned) FROM cells WHERE run = ?1";
        Ok(self
            .connection
            .query_one(query, [run.number], |row| row.get(0))?)
    }

    /// Whether a run was planned with `--repeat auto`.
    pub fn has_auto_repeats(&self, run: &Run) -> Result<bool> {
        let query = "SELECT coalesce((
                         SELECT json ->> '$.plan.auto' FROM cells JOIN receipts ON cell = number
                         WHERE run = ?1 LIMIT 1
                     ), false)";
        Ok(self
            .connection
            .query_one(query, [run.number], |row| row.get(0))?)
    }

    /// The rule that a case's trials in a run were planned with. `None` where it has no receipt.
    pub fn rule_of(
        &self,
        run_id: &str,
        case_on_host: &CaseOnHostKey,
    ) -> Result<Option<RepeatRule>> {
        let mut query = self.connection.prepare_cached(
            "SELECT json -> '$.plan' FROM runs JOIN cells ON run = runs.number
             JOIN receipts ON cell = cells.number WHERE runs.id = ?1 AND key = ?2 LIMIT 1",
        )?;
        let mut plans = query.query_and_then([run_id, &key_text(case_on_host)], |row| {
            Ok(RepeatRule::of(&serde_json::from_str(
                row.get_ref(0)?.as_str()?,
            )?))
        })?;
        plans.next().transpose()
    }

    /// A case's trials in its last nights with a verdict before a run, oldest first. The run need
    /// not be stored yet. Where a night lacks the case, that of another version of its host counts.
    ///
    /// A red manifest says nothing about the case, so it is left out. So is a run on
    /// uncommitted changes, where its commit has also been run as it is: that was only a try.
    pub fn nights_before(
        &self,
        run_id: &str,
        case_on_host: &CaseOnHostKey,
        limit: u32,
    ) -> Result<Vec<Tally>> {
        let mut query = self.connection.prepare_cached(
            "SELECT cells.held, failed, (
                 SELECT json -> '$.checkout' FROM receipts
                 WHERE cell = cells.number AND trial = example
             )
             FROM (
                 SELECT number, id, started FROM runs WHERE kind = 'night' AND id != ?1
                 AND started <= coalesce((SELECT started FROM runs WHERE id = ?1), started)
                 ORDER BY started DESC, id DESC LIMIT ?4
             ) AS nights CROSS JOIN cells ON cells.number = coalesce(
                 (SELECT number FROM cells WHERE run = nights.number AND key = ?2),
                 (SELECT max(number) FROM cells WHERE subject = ?5 AND run = nights.number
                  AND json_remove(key, '$.version_asked', '$.version_installed')
                    = json_remove(?2, '$.version_asked', '$.version_installed'))
             )
             WHERE cells.held + failed > 0
             AND NOT coalesce(failed_layers ->> '$.manifest', 0)
             ORDER BY started DESC, id DESC LIMIT ?3",
        )?;
        let subject = subject_text(case_on_host.case.as_deref(), &case_on_host.variant.host);
        let values = params![
            run_id,
            key_text(case_on_host),
            limit,
            NIGHTS_SEARCHED,
            subject
        ];
        let nights = query.query_and_then(values, |row| {
            let tally = Tally {
                passed: row.get(0)?,
                failed: row.get(1)?,
                ..Tally::default()
            };
            let json = row.get_ref(2)?.as_str_or_null()?.unwrap_or("null");
            Ok((tally, serde_json::from_str::<Option<Checkout>>(json)?))
        })?;
        let nights: Vec<_> = nights.collect::<Result<_>>()?;
        let checkouts = || nights.iter().filter_map(|(_, checkout)| checkout.as_ref());
        let is_try = |tried: &Checkout| {
            !tried.clean && checkouts().any(|other| other.clean && other.commit == tried.commit)
        };
        let counted = nights
            .iter()
            .filter(|(_, checkout)| !checkout.as_ref().is_some_and(is_try));
        Ok(counted.rev().map(|(tally, _)| *tally).collect())
    }

    /// A run as history keeps it. This reads one receipt for each case.
    pub fn summary(&self, run: &Run) -> Result<RunSummary> {
        let parts = self.parts(run)?.into_iter();
        let parts: BTreeMap<_, _> = parts
            .map(|(digest, parts)| (digest, Arc::new(parts)))
            .collect();
        let mut query = self.connection.prepare_cached(
            "SELECT planned, cells.held, failed, maybe_failed, failed_layers, json FROM cells
             JOIN receipts ON cell = number AND trial = example WHERE run = ?1 ORDER BY key",
        )?;
        let cases_on_hosts = query.query_and_then([run.number], |row| {
            let tally = Tally {
                planned: row.get(0)?,
                passed: row.get(1)?,
                failed: row.get(2)?,
                maybe_failed: row.get(3)?,
            };
            let example = serde_json::from_str(row.get_ref(5)?.as_str()?)?;
            let mut case_on_host = CaseOnHostSummary::new(tally, example);
            case_on_host.parts = parts.get(&case_on_host.scope().collection_digest).cloned();
            let layers: BTreeMap<Layer, u32> = serde_json::from_str(row.get_ref(4)?.as_str()?)?;
            let failed = layers.into_iter().filter(|(_, trials)| *trials > 0);
            case_on_host
                .failed_layers
                .extend(failed.map(|(layer, _)| layer));
            Ok(case_on_host)
        })?;
        Ok(RunSummary {
            id: run.id.clone(),
            started: run.started,
            mode: run.mode,
            cases_on_hosts: cases_on_hosts.collect::<Result<_>>()?,
        })
    }

    /// What `latest` meant in a run, by host.
    pub fn latest_versions(&self, run: &Run) -> Result<BTreeMap<String, String>> {
        let mut query = self
            .connection
            .prepare("SELECT host, version FROM latest WHERE run = ?1")?;
        let versions = query.query_map([run.number], |row| row.try_into())?;
        Ok(versions.collect::<Result<_, _>>()?)
    }

    /// The version of each installed host in a run. A host that had several is left out.
    pub fn installed_versions(&self, run_id: &str) -> Result<BTreeMap<String, String>> {
        let mut query = self.connection.prepare(
            "SELECT key ->> '$.host' AS host, key ->> '$.version_installed' AS version
             FROM runs JOIN cells ON run = runs.number WHERE id = ?1 AND version IS NOT NULL
             GROUP BY host HAVING count(DISTINCT version) = 1",
        )?;
        let versions = query.query_map([run_id], |row| row.try_into())?;
        Ok(versions.collect::<Result<_, _>>()?)
    }

    /// The latest decided trials of this case on this host that spent tokens.
    pub fn recent_trials(&self, case: &str, host: &str) -> Result<Vec<Receipt>> {
        let mut query = self.connection.prepare_cached(
            "SELECT json FROM cells JOIN receipts ON cell = number
             WHERE subject = ?1 AND tokens > 0 AND receipts.held IS NOT NULL
             ORDER BY run DESC LIMIT ?2",
        )?;
        let values = params![subject_text(Some(case), host), TRIALS_FOR_COST];
        let texts = query.query_map(values, |row| row.get::<_, String>(0))?;
        texts
            .map(|json| Ok(serde_json::from_str(&json?)?))
            .collect()
    }
}

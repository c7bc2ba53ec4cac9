//! What the stored runs say of one case on one host, and which two of them are the ends.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::files::text::comma_separated;
use crate::host::spec::{HostSpec, Release};
use crate::stats::summary::CaseOnHostSummary;
use crate::store::Store;
use crate::verdict::codes::{Mode, Outcome, RunKind};
use crate::verdict::receipt::{Receipt, TrialMeta};

/// About a year of nights.
const RUNS_READ: u32 = 400;

/// The case's results that have a verdict, run by run, the newest first.
pub struct Nights {
    case: String,
    runs: Vec<Vec<CaseOnHostSummary>>,
}

/// What the command line says of the failing case: `--host`, `--model` and `--entry`.
#[derive(Default)]
pub struct CaseOnHostFilter<'a> {
    pub release: Option<&'a Release>,
    pub model: Option<&'a String>,
    pub entry: Option<usize>,
}

impl CaseOnHostFilter<'_> {
    fn fits(&self, trial: &TrialMeta) -> bool {
        let has_version = match self.release {
            Some(Release::Exact(version)) => version.to_string() == trial.scope.host_version,
            _ => true,
        };
        has_version
            && self
                .model
                .is_none_or(|model| trial.scope.model_asked.as_ref() == Some(model))
            && self
                .entry
                .is_none_or(|entry| entry_of(trial).unwrap_or(1) == entry)
    }
}

/// Which of the config's entries for its host a trial had, where there were several.
pub fn entry_of(trial: &TrialMeta) -> Option<usize> {
    let mut flags = trial.rerun.iter();
    flags.find_map(|flag| flag.strip_prefix("--entry=")?.parse().ok())
}

impl Nights {
    pub fn read(store: &Store, case: &str, hosts: &[HostSpec]) -> Result<Self> {
        let mut runs = Vec::new();
        for run in store.recent_of_kind(RunKind::Night, Mode::Live, RUNS_READ)? {
            let mut cases_on_hosts = store.summary(&run)?.cases_on_hosts;
            cases_on_hosts.retain(|case_on_host| {
                let host = &case_on_host.key.variant.host;
                case_on_host.key.case.as_deref() == Some(case)
                    && !case_on_host.key.baseline
                    && case_on_host.outcome() != Outcome::Undecided
                    && hosts.iter().all(|spec| spec.name == *host)
            });
            runs.push(cases_on_hosts);
        }
        runs.reverse();
        Ok(Self {
            case: case.to_owned(),
            runs,
        })
    }

    /// A trial of the last run in which the case passed, and one of the first in which it then
    /// failed.
    pub fn ends(&self, named: &CaseOnHostFilter) -> Result<[Receipt; 2]> {
        let (newest, failing) = self.latest_failure(named)?;
        let earlier = &self.runs[newest..];
        // A run with another model or other settings stands in only where the case has never passed
        // with these, since it may have been a one-off between two nights.
        let same = earlier.iter().flatten();
        let same = same.filter(|case| case.key == failing.key);
        let closest = earlier
            .iter()
            .filter_map(|cases_on_hosts| closest(cases_on_hosts, failing));
        let ends = last_regression(same).or_else(|| last_regression(closest));
        ends.with_context(|| {
            format!(
                "`{}` has not passed in any stored run before it failed; name a version of the host \
                 or a commit with --good",
                self.case
            )
        })
    }

    /// The newest case that failed, among those that the command line names, and its run's place.
    fn latest_failure(&self, named: &CaseOnHostFilter) -> Result<(usize, &CaseOnHostSummary)> {
        for (place, cases_on_hosts) in self.runs.iter().enumerate() {
            let named = cases_on_hosts
                .iter()
                .filter(|case| named.fits(&case.example.meta));
            let failed = named.filter(|case| case.outcome() == Outcome::Failed);
            let failed = failed.collect_vec();
            let hosts = failed.iter().map(|case| &case.key.variant.host);
            let hosts = hosts.unique().collect_vec();
            ensure!(
                hosts.len() <= 1,
                "`{}` failed on {}; name one with --host",
                self.case,
                comma_separated(hosts)
            );
            if let Some(case_on_host) = failed.first() {
                return Ok((place, case_on_host));
            }
        }
        anyhow::bail!(
            "`{}` has not failed in any stored run of that host and model; name the two ends with \
             --good and --bad",
            self.case
        )
    }

    /// A trial of each case that passed, the newest first.
    pub fn passes(&self) -> impl Iterator<Item = &Receipt> {
        let cases_on_hosts = self.runs.iter().flatten();
        let passed = cases_on_hosts.filter(|case| case.outcome() == Outcome::Passed);
        passed.map(|case| &case.example)
    }
}

/// The case of a run that is most like `failing`, on the same host.
fn closest<'a>(
    cases_on_hosts: &'a [CaseOnHostSummary],
    failing: &CaseOnHostSummary,
) -> Option<&'a CaseOnHostSummary> {
    let wanted = &failing.key.variant;
    let on_host = cases_on_hosts.iter();
    let on_host = on_host.filter(|case| case.key.variant.host == wanted.host);
    on_host.max_by_key(|case_on_host| {
        let variant = &case_on_host.key.variant;
        (
            variant.provider == wanted.provider,
            variant.model_asked == wanted.model_asked,
            variant.settings == wanted.settings,
            variant.version_asked == wanted.version_asked,
            case_on_host.outcome() == Outcome::Failed,
        )
    })
}

/// The newest pass that a failure follows, and that failure. The cases come newest first.
fn last_regression<'a>(
    cases_on_hosts: impl Iterator<Item = &'a CaseOnHostSummary>,
) -> Option<[Receipt; 2]> {
    let (bad, good) = cases_on_hosts.tuple_windows().find(|(later, earlier)| {
        later.outcome() == Outcome::Failed && earlier.outcome() == Outcome::Passed
    })?;
    Some([good.example.clone(), bad.example.clone()])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ends among runs such as `a+ a- b-`: a model, and whether it passed. The oldest is first.
    fn ends(history: &str) -> Option<[String; 2]> {
        let runs = history.split(' ').enumerate().map(|(run, case_on_host)| {
            vec![CaseOnHostSummary::example(
                3 * u32::from(case_on_host.ends_with('+')),
                3,
                |meta| {
                    meta.run = run.to_string();
                    meta.scope.model_asked = Some(case_on_host[..1].to_owned());
                },
            )]
        });
        let nights = Nights {
            case: "task".into(),
            runs: runs.collect_vec().into_iter().rev().collect(),
        };
        let ends = nights.ends(&CaseOnHostFilter::default()).ok()?;
        Some(ends.map(|receipt| receipt.meta.run))
    }

    #[test]
    fn the_ends_are_the_last_pass_and_the_failure_after_it() {
        for (history, expected) in [
            ("a+ a+ a- a-", Some(["1", "2"])),
            ("a+ a- a+ a- a+", Some(["2", "3"])),
            ("a+ b- b-", Some(["0", "1"])),
            ("a+ a- b+ a-", Some(["0", "1"])),
            ("a- a-", None),
            ("a+ a+", None),
        ] {
            let expected = expected.map(|ends| ends.map(str::to_owned));
            assert_eq!(ends(history), expected, "{history}");
        }
    }
}

//! Two runs, cell by cell: which differences are real, and what else differs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::cell::{Series, Tally};
use super::changes::{self, Change};
use super::codes::{Mode, Outcome, State, codes};
use super::rates::chance_of_drop;
use super::receipt::{Receipt, Scope};

/// The chance that a comparison of two unchanged runs finds anything at all.
const FALSE_ALARMS: f64 = 0.05;

/// A cell as history keeps it.
#[derive(Debug, Clone)]
pub struct Summary {
    pub tally: Tally,
    pub tokens: u64,
    /// A failed trial where there is one, else a held one.
    pub example: Receipt,
}

codes! {
    Finding {
        Regressed,
        Improved,
        /// One of the two cells is undecided, or the later run lacks it.
        Undecided,
        /// The rates differ by no more than chance would make them.
        Noise,
        Same,
        /// The earlier run lacks it.
        New,
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct CellComparison {
    #[serde(flatten)]
    pub series: Series,
    pub target: String,
    pub before: Option<Tally>,
    pub after: Option<Tally>,
    pub finding: Finding,
    pub flaky: bool,
    pub scope: Vec<Difference>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    pub field: &'static str,
    pub from: String,
    pub to: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Comparison {
    pub cells: Vec<CellComparison>,
    /// What became of single skills, by target.
    pub skills: BTreeMap<String, BTreeSet<Change>>,
}

impl Summary {
    pub fn outcome(&self) -> Outcome {
        self.tally.outcome(self.example.heading.plan.min_pass_rate)
    }

    pub fn is_flaky(&self) -> bool {
        self.tally.is_flaky(self.example.heading.plan.min_pass_rate)
    }

    /// A script has no luck, and a lost skill is lost on every trial.
    fn is_certain(&self) -> bool {
        self.example.heading.mode == Mode::Scripted
            || (self.example.state == State::ManifestInvalid && self.tally.held == 0)
    }
}

/// Both runs must be of one mode.
pub fn compare<'a>(
    before: impl IntoIterator<Item = &'a Summary>,
    after: impl IntoIterator<Item = &'a Summary>,
) -> Comparison {
    let judged = |cell: &&Summary| !cell.example.heading.baseline;
    let mut earlier = BTreeMap::<_, Vec<_>>::new();
    for cell in before.into_iter().filter(judged) {
        earlier
            .entry(&cell.example.heading.case)
            .or_default()
            .push(cell);
    }
    let partner = |cell: &Summary| counterpart(earlier.get(&cell.example.heading.case)?, cell);
    let pairs: Vec<_> = after
        .into_iter()
        .filter(judged)
        .map(|cell| (partner(cell), cell))
        .collect();
    // Shared out over the cells, and over both directions.
    let level =
        FALSE_ALARMS / (2 * pairs.iter().filter(|(old, _)| old.is_some()).count().max(1)) as f64;
    let mut comparison = Comparison::default();
    for (old, new) in &pairs {
        let heading = &new.example.heading;
        let changes = old
            .iter()
            .flat_map(|old| changes::of_skills(&old.example, &new.example));
        comparison
            .skills
            .entry(heading.scope.target())
            .or_default()
            .extend(changes);
        comparison.cells.push(CellComparison {
            series: heading.series(),
            target: heading.scope.target(),
            before: old.map(|old| old.tally),
            after: Some(new.tally),
            finding: old.map_or(Finding::New, |old| finding(old, new, level)),
            flaky: new.is_flaky(),
            scope: old
                .map(|old| differences(&old.example.heading.scope, &heading.scope))
                .unwrap_or_default(),
        });
    }
    let matched: BTreeSet<_> = pairs
        .iter()
        .filter_map(|(old, _)| Some(&old.as_ref()?.example.heading.id))
        .collect();
    for gone in earlier
        .values()
        .flatten()
        .filter(|old| !matched.contains(&old.example.heading.id))
    {
        let heading = &gone.example.heading;
        comparison.cells.push(CellComparison {
            series: heading.series(),
            target: heading.scope.target(),
            before: Some(gone.tally),
            after: None,
            finding: Finding::Undecided,
            flaky: false,
            scope: Vec::new(),
        });
    }
    comparison.skills.retain(|_, changes| !changes.is_empty());
    comparison.cells.sort_by_key(|cell| cell.finding);
    comparison
}

/// The most alike of the earlier cells of the same case, on the same host.
fn counterpart<'a>(candidates: &[&'a Summary], cell: &Summary) -> Option<&'a Summary> {
    let (plan, scope) = (&cell.example.heading.plan, &cell.example.heading.scope);
    let on_host = candidates
        .iter()
        .filter(|other| other.example.heading.scope.host == scope.host);
    on_host.copied().max_by_key(|other| {
        let (their_plan, theirs) = (&other.example.heading.plan, &other.example.heading.scope);
        (
            theirs.model_asked == scope.model_asked,
            their_plan.version_asked == plan.version_asked,
            theirs.host_digest == scope.host_digest,
            theirs.host_version == scope.host_version,
            semver::Version::parse(&theirs.host_version).ok(),
        )
    })
}

fn finding(old: &Summary, new: &Summary, level: f64) -> Finding {
    match (old.outcome(), new.outcome()) {
        (Outcome::Undecided, _) | (_, Outcome::Undecided) => Finding::Undecided,
        (Outcome::Held, Outcome::Failed) if new.is_certain() => Finding::Regressed,
        (Outcome::Failed, Outcome::Held) if old.is_certain() => Finding::Improved,
        _ if old.tally.rate() == new.tally.rate() => Finding::Same,
        _ if chance_of_drop(old.tally, new.tally) <= level => Finding::Regressed,
        _ if chance_of_drop(new.tally, old.tally) <= level => Finding::Improved,
        _ => Finding::Noise,
    }
}

fn differences(old: &Scope, new: &Scope) -> Vec<Difference> {
    let fields = |scope: &Scope| {
        let short = |digest: Option<&String>| digest.map(|digest| digest.chars().take(8).collect());
        let window = scope
            .window
            .map(|turns| format!(" over {turns} turns"))
            .unwrap_or_default();
        [
            ("host version", Some(scope.host_version.clone())),
            ("model", scope.model.clone()),
            ("collection", short(Some(&scope.collection_digest))),
            ("case", short(scope.case_digest.as_ref())),
            ("verifier", short(scope.verifier_digest.as_ref())),
            (
                "policy",
                scope.policy.map(|policy| format!("{policy}{window}")),
            ),
            ("host settings", short(Some(&scope.host_digest))),
            ("layout", Some(scope.layout.to_string())),
            ("confinement", Some(scope.confinement.to_string())),
            ("direct mode", Some(scope.direct.to_string())),
        ]
    };
    let shown = |value: Option<String>| value.unwrap_or("none".into());
    let differing = fields(old)
        .into_iter()
        .zip(fields(new))
        .filter(|(old, new)| old != new);
    differing
        .map(|((field, from), (_, to))| Difference {
            field,
            from: shown(from),
            to: shown(to),
        })
        .collect()
}

impl Comparison {
    pub fn outcome(&self) -> Outcome {
        let of_cells = self.cells.iter().filter_map(|cell| match cell.finding {
            Finding::Regressed => Some(Outcome::Failed),
            Finding::Undecided => Some(Outcome::Undecided),
            Finding::Improved | Finding::Noise | Finding::Same => Some(Outcome::Held),
            Finding::New => None,
        });
        let has_loss = self
            .skills
            .values()
            .flatten()
            .any(|change| change.regression);
        Outcome::overall(of_cells.chain(has_loss.then_some(Outcome::Failed)))
    }
}

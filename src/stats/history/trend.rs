//! Following each case from run to run: its past, its streak, and the changes that last.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::Timestamp;

use super::LineId;
use crate::stats::change_point::{self, ChangePoint, RECENT_RUNS, Stretch};
use crate::stats::compare::{CaseOnHostComparison, Comparison};
use crate::stats::known::FailedLayers;
use crate::stats::pairing::{self, Candidate, ModelMatch};
use crate::stats::pools;
use crate::stats::scope::{Difference, Field, differences};
use crate::stats::streak::Streak;
use crate::stats::summary::CaseOnHostSummary;
use crate::verdict::codes::{Mode, Outcome};
use crate::verdict::variant::CaseOnHostKey;

/// Takes runs of one mode, oldest first.
#[derive(Debug, Default)]
pub struct Trend {
    pasts: BTreeMap<CaseOnHostKey, Past>,
    pub lines: BTreeMap<CaseOnHostKey, LineId>,
    pub earlier_lines: BTreeMap<LineId, LineId>,
    runs: usize,
}

/// What is known of a case from the runs so far.
#[derive(Debug, Clone)]
struct Past {
    /// Its latest run with a verdict, or its only one.
    case_on_host: CaseOnHostSummary,
    stretch: Stretch,
    streak: Option<Streak>,
    failed_layers: FailedLayers,
    /// By the index of each recent run: when it was, and what differed from the run before.
    steps: BTreeMap<usize, Rc<(Timestamp, Vec<Difference>)>>,
    /// The run from which it has had its present outcome.
    turn: usize,
    /// Where the case ran on uncommitted changes, the past up to the last run that did not.
    committed: Option<Rc<Past>>,
    /// Another variant has followed on from it, such as a newer version.
    has_successor: bool,
    /// Another model has taken over from it.
    is_replaced: bool,
}

impl Past {
    /// The past that the case goes on from. Uncommitted changes that a commit lacks were only a
    /// try, so what was seen on them says nothing about that commit.
    fn leading_to(&self, case_on_host: &CaseOnHostSummary) -> &Self {
        let is_edit = |change: &Difference| {
            change.field == Field::Collection || change.field.is_part_of_the_case()
        };
        match &self.committed {
            Some(committed)
                if !case_on_host.is_uncommitted()
                    && differences(&self.case_on_host, case_on_host)
                        .iter()
                        .any(is_edit) =>
            {
                committed
            }
            _ => self,
        }
    }
}

/// What one run adds to a trend.
#[derive(Debug)]
pub struct TrendStep {
    pub comparison: Comparison,
    /// The line of each of the run's cases, in their order.
    pub lines: Vec<LineId>,
}

impl Trend {
    pub fn next(&mut self, cases_on_hosts: &[CaseOnHostSummary]) -> TrendStep {
        // Another model's results are no past of this one's.
        let partner_keys = self.partners(cases_on_hosts, ModelMatch::MustMatch);
        let partners: Vec<_> = (partner_keys.iter().zip(cases_on_hosts))
            .map(|(key, case_on_host)| {
                Some(
                    &self.pasts[key.as_ref()?]
                        .leading_to(case_on_host)
                        .case_on_host,
                )
            })
            .collect();
        let mut comparison = Comparison::of_pairs(&partners, cases_on_hosts);
        let mut of_other_models = Vec::new();
        if partner_keys.contains(&None) {
            of_other_models = self.partners(cases_on_hosts, ModelMatch::MayDiffer);
        }

        let mut lines = Vec::new();
        for (index, case_on_host, compared, partner) in itertools::izip!(
            0..,
            cases_on_hosts,
            &mut comparison.cases_on_hosts,
            &partner_keys
        ) {
            // A version that was asked for by its number has a line of its own.
            let predecessor = partner
                .as_ref()
                .filter(|key| key.variant.version_asked == case_on_host.key.variant.version_asked);
            lines.push(self.line_of(&case_on_host.key, predecessor));
            let replaced = match partner {
                Some(_) => None,
                None => of_other_models[index].as_ref(),
            };
            // An undecided run says nothing, so the next one is compared with the same past.
            if case_on_host.outcome() != Outcome::Undecided
                || (partner.is_none() && replaced.is_none())
            {
                self.add_to_past(case_on_host, compared, partner.as_ref());
            }
            if let Some(replaced) = replaced {
                self.take_over(case_on_host, compared, replaced);
            }
        }
        self.find_changes(cases_on_hosts, &mut comparison);
        comparison.finish();
        self.runs += 1;
        TrendStep { comparison, lines }
    }

    /// For each case, the key of the past that it is paired with.
    fn partners(
        &self,
        cases_on_hosts: &[CaseOnHostSummary],
        models: ModelMatch,
    ) -> Vec<Option<CaseOnHostKey>> {
        let candidates = self.pasts.values().map(|past| Candidate {
            case_on_host: &past.case_on_host,
            needs_same_variant: past.has_successor
                || (past.is_replaced && models == ModelMatch::MayDiffer),
        });
        let candidates: Vec<_> = candidates.collect();
        let indexes = pairing::partners(&candidates, cases_on_hosts, models).into_iter();
        indexes
            .map(|index| Some(candidates[index?].case_on_host.key.clone()))
            .collect()
    }

    /// Lets the first case of a new model go on from the old model's. Their rates stay apart, but
    /// the chart goes on, and the model is a suspect if the case now fails.
    fn take_over(
        &mut self,
        case_on_host: &CaseOnHostSummary,
        compared: &mut CaseOnHostComparison,
        replaced: &CaseOnHostKey,
    ) {
        let Some(earlier) = self.pasts.get_mut(replaced) else {
            return;
        };
        earlier.is_replaced = case_on_host.outcome() != Outcome::Undecided;
        let before = &earlier.leading_to(case_on_host).case_on_host;
        if before.outcome() == Outcome::Passed {
            compared.streak = Streak::of(case_on_host, Some(before), None);
        }
        if let Some(past) = self.pasts.get_mut(&case_on_host.key) {
            past.streak.clone_from(&compared.streak);
        }
        // Lines are numbered as they begin, so following these links always ends.
        let (line, earlier_line) = (self.lines[&case_on_host.key], self.lines[replaced]);
        if earlier_line < line {
            self.earlier_lines.insert(line, earlier_line);
        }
    }

    /// Continues the past of `partner` with this run's case.
    fn add_to_past(
        &mut self,
        case_on_host: &CaseOnHostSummary,
        compared: &mut CaseOnHostComparison,
        partner: Option<&CaseOnHostKey>,
    ) {
        let mut past = Past {
            case_on_host: case_on_host.clone(),
            stretch: Stretch::default(),
            streak: Streak::of(case_on_host, None, None),
            failed_layers: compared.failed_layers.clone(),
            steps: BTreeMap::new(),
            turn: self.runs,
            committed: None,
            has_successor: false,
            is_replaced: false,
        };
        if let Some(earlier) = partner.and_then(|key| self.pasts.get_mut(key)) {
            earlier.has_successor = true;
            let earlier = earlier.leading_to(case_on_host);
            past.committed = match (
                case_on_host.is_uncommitted(),
                earlier.case_on_host.is_uncommitted(),
            ) {
                (true, true) => earlier.committed.clone(),
                (true, false) => Some(Rc::new(earlier.clone())),
                (false, _) => None,
            };
            if earlier.case_on_host.outcome() == case_on_host.outcome() {
                past.turn = earlier.turn;
            }
            past.streak = Streak::of(
                case_on_host,
                Some(&earlier.case_on_host),
                earlier.streak.as_ref(),
            );
            past.failed_layers = earlier.failed_layers.followed_by(case_on_host);
            // Earlier rates carry over only in live runs, and only while the case asks the same
            // thing.
            let asks_the_same = !compared
                .scope
                .iter()
                .any(|change| change.field.is_part_of_the_case());
            if compared.needs_statistics()
                && asks_the_same
                && case_on_host.example.meta.mode == Mode::Live
            {
                past.stretch = earlier.stretch.clone();
                past.steps = earlier.steps.clone();
                let step = (case_on_host.example.meta.started, compared.scope.clone());
                past.steps.insert(self.runs, Rc::new(step));
                // No change is looked for before these.
                if past.steps.len() > RECENT_RUNS {
                    past.steps.pop_first();
                }
                compared.before = Some(past.stretch.split(self.runs)[0]);
            }
        }
        if case_on_host.outcome() != Outcome::Undecided {
            past.stretch.push(self.runs, case_on_host.tally);
        }
        compared.streak.clone_from(&past.streak);
        compared.failed_layers.clone_from(&past.failed_layers);
        self.pasts.insert(case_on_host.key.clone(), past);
    }

    /// Looks for a lasting change in each case, and then in each pool of the others.
    fn find_changes(&mut self, cases_on_hosts: &[CaseOnHostSummary], comparison: &mut Comparison) {
        let open = (0..cases_on_hosts.len())
            .filter(|index| comparison.cases_on_hosts[*index].needs_statistics());
        let open: Vec<_> = open.collect();
        let pools = pools::of(open.iter().map(|index| (*index, &cases_on_hosts[*index])));
        for index in &open {
            if let Some(change) = self.pasts[&cases_on_hosts[*index].key]
                .stretch
                .change(open.len())
            {
                self.confirm(&mut comparison.cases_on_hosts[*index], change, None);
            }
        }
        for pool in &pools {
            let stretches: Vec<_> = pool
                .cases_on_hosts
                .iter()
                .map(|index| &self.pasts[&cases_on_hosts[*index].key].stretch)
                .collect();
            if let Some(change) = change_point::pooled_change(&stretches, pools.len()) {
                for index in &pool.cases_on_hosts {
                    self.confirm(
                        &mut comparison.cases_on_hosts[*index],
                        change,
                        Some(&pool.name),
                    );
                }
            }
        }
    }

    /// Records a change. The runs before it no longer count, so that it is found only once.
    fn confirm(
        &mut self,
        case_on_host: &mut CaseOnHostComparison,
        change: ChangePoint,
        pool: Option<&str>,
    ) {
        if !case_on_host.needs_statistics() {
            return;
        }
        let Some(past) = self.pasts.get_mut(&case_on_host.key) else {
            return;
        };
        // A pool has one start for all of its cases, but they may have changed on different nights.
        let has_turned = (past.case_on_host.outcome() == Outcome::Failed) == change.is_drop;
        let turn = has_turned.then_some(past.turn);
        let Some(start) = past.stretch.own_start(change.is_drop, turn) else {
            return;
        };
        let [before, after] = past.stretch.split(start);
        // A stray failure on another night is no part of the pool's change.
        let lower = if change.is_drop { after } else { before };
        let min_pass_rate = past.case_on_host.example.meta.plan.min_pass_rate;
        let is_part_of_it = pool.is_none()
            || start == change.run
            || lower.outcome_by_rate(min_pass_rate) == Outcome::Failed;
        if !is_part_of_it {
            past.stretch.start_at(change.run);
            return;
        }
        case_on_host.confirm(change.is_drop, [before, after], pool);
        if let Some((since, scope)) = past.steps.get(&start).map(Rc::as_ref) {
            (case_on_host.since, case_on_host.scope) = (Some(*since), scope.clone());
        }
        case_on_host.end_streak_if_improved();
        past.streak.clone_from(&case_on_host.streak);
        past.stretch.start_at(start);
    }

    fn line_of(&mut self, key: &CaseOnHostKey, predecessor: Option<&CaseOnHostKey>) -> LineId {
        if let Some(line) = self.lines.get(key) {
            return *line;
        }
        let line = predecessor.map_or(self.lines.len(), |predecessor| self.lines[predecessor]);
        self.lines.insert(key.clone(), line);
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::compare::Finding;
    use crate::stats::streak::StreakKind;

    #[test]
    fn a_streak_outlasts_an_outage_and_keeps_what_changed_as_it_began() {
        let mut trend = Trend::default();
        let mut night = |passed, of, version: &str| {
            let mut case_on_host = CaseOnHostSummary::example(passed, of, |meta| {
                meta.scope.host_version = version.into()
            });
            case_on_host.tally.planned = 3;
            let streak = trend
                .next(&[case_on_host])
                .comparison
                .cases_on_hosts
                .swap_remove(0)
                .streak?;
            Some((
                streak.kind,
                streak.runs,
                streak.scope.first().map(|change| change.to.clone()),
            ))
        };
        assert_eq!(night(3, 3, "1"), None);
        assert_eq!(
            night(1, 3, "2"),
            Some((StreakKind::NewlyFailing, 1, Some("2".into())))
        );
        assert_eq!(night(0, 0, "3"), None);
        assert_eq!(
            night(0, 3, "3"),
            Some((StreakKind::StillFailing, 2, Some("2".into())))
        );
        assert_eq!(
            night(3, 3, "4"),
            Some((StreakKind::PassedUnconfirmed, 2, Some("2".into())))
        );
        assert_eq!(
            night(3, 3, "5"),
            Some((StreakKind::Recovered, 2, Some("4".into())))
        );
        assert_eq!(night(3, 3, "5"), None);
    }

    #[test]
    fn a_new_model_is_a_suspect_also_after_a_first_night_with_no_verdict() {
        let mut trend = Trend::default();
        let mut night = |passed, of, model: &str| {
            let case_on_host = CaseOnHostSummary::example(passed, of, |meta| {
                (meta.scope.model, meta.scope.model_asked) =
                    (Some(model.into()), Some(model.into()));
            });
            trend
                .next(&[case_on_host])
                .comparison
                .cases_on_hosts
                .swap_remove(0)
                .streak
        };
        assert_eq!((night(3, 3, "old"), night(0, 0, "new")), (None, None));
        let streak = night(0, 3, "new").unwrap();
        assert!(streak.passed_before && streak.scope[0].field == Field::Model);
    }

    /// An edit on night 4 breaks the first case, and an upgrade on night 6 the next three. Each
    /// case otherwise passes 19 trials in 20.
    #[test]
    fn simulated_breaks_on_two_nights_are_seldom_blamed_on_each_other() {
        const SUITES: u32 = 100;
        const BREAKS: [usize; 4] = [4, 6, 6, 6];
        let mut random = fastrand::Rng::with_seed(14);
        let mut cases_on_hosts = [0, 1, 2, 3].map(|case| {
            CaseOnHostSummary::example(3, 3, |meta| meta.case = Some(case.to_string()))
        });
        let (mut confirmed, mut wrong) = (0, 0);
        for _ in 0..SUITES {
            let mut trend = Trend::default();
            for night in 1..=9 {
                for (case_on_host, breaks) in cases_on_hosts.iter_mut().zip(BREAKS) {
                    let scope = &mut case_on_host.example.meta.scope;
                    scope.collection_digest = (night >= 4).to_string();
                    scope.host_version = (night >= 6).to_string();
                    let rate = if night < breaks { 0.95 } else { 0.05 };
                    case_on_host.tally.passed =
                        (0..3).filter(|_| random.f64() < rate).count() as u32;
                    case_on_host.tally.failed = 3 - case_on_host.tally.passed;
                }
                let compared = trend.next(&cases_on_hosts).comparison.cases_on_hosts;
                for case_on_host in compared
                    .iter()
                    .filter(|case| case.finding == Finding::Regressed)
                {
                    let is_edited = case_on_host.key == cases_on_hosts[0].key;
                    let cause = if is_edited {
                        Field::Collection
                    } else {
                        Field::HostVersion
                    };
                    confirmed += 1;
                    wrong += u32::from(
                        case_on_host
                            .scope
                            .iter()
                            .map(|change| change.field)
                            .ne([cause]),
                    );
                }
            }
        }
        println!("{wrong} of {confirmed} confirmed breaks have another suspect than their cause");
        assert!(confirmed >= SUITES * 4 * 9 / 10 && wrong * 20 <= confirmed);
    }

    fn with_settings(passed: u32, settings: &str) -> CaseOnHostSummary {
        CaseOnHostSummary::example(passed, 3, |meta| {
            meta.scope.settings_digest = Some(settings.into())
        })
    }

    fn findings(step: &TrendStep) -> Vec<Finding> {
        step.comparison
            .cases_on_hosts
            .iter()
            .map(|case| case.finding)
            .collect()
    }

    #[test]
    fn variants_that_differ_only_in_settings_have_histories_of_their_own() {
        let night = [with_settings(3, "good"), with_settings(0, "bad")];
        let mut trend = Trend::default();
        assert_eq!(findings(&trend.next(&night)), [Finding::New; 2]);
        for _ in 0..10 {
            let step = trend.next(&night);
            assert_eq!(
                (findings(&step), step.lines),
                (vec![Finding::Same; 2], vec![0, 1])
            );
        }
    }

    #[test]
    fn steady_nights_add_up_across_a_change_of_settings_and_an_outage() {
        let mut trend = Trend::default();
        for settings in ["first", "first", "second", "second"] {
            assert_eq!(trend.next(&[with_settings(3, settings)]).lines, [0]);
        }
        let mut outage = with_settings(0, "second");
        outage.tally.failed = 0;
        assert_eq!(findings(&trend.next(&[outage])), [Finding::Undecided]);
        let step = trend.next(&[with_settings(0, "second")]);
        assert_eq!(findings(&step), [Finding::Regressed]);
        assert_eq!(step.comparison.cases_on_hosts[0].before.unwrap().passed, 12);
    }

    #[test]
    fn another_model_starts_a_new_history() {
        let mut trend = Trend::default();
        trend.next(&[with_settings(3, "first")]);
        let other =
            CaseOnHostSummary::example(0, 3, |meta| meta.scope.model_asked = Some("other".into()));
        assert_eq!(findings(&trend.next(&[other])), [Finding::New]);
    }
}

//! The geometry of a chart of pass rates over runs. The HTML template draws it.

use std::collections::BTreeMap;

use super::words::{printable, rate};
use crate::files::text::counted;
use crate::stats::case_on_host::Tally;
use crate::stats::history::LinePoint;
use crate::stats::scope::has_another_model;
use crate::stats::summary::RunSummary;

/// The plot's edges, in the units of the template's `viewBox`.
const LEFT: f64 = 44.0;
const RIGHT: f64 = 348.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 112.0;
/// Labels of releases that are closer than this would overlap.
const LABEL_WIDTH: i32 = 52;

#[derive(Default)]
pub struct Chart {
    pub points: Vec<Point>,
    pub releases: Vec<NewRelease>,
    pub models: Vec<NewModel>,
    pub first_day: String,
    pub last_day: String,
}

/// One run.
pub struct Point {
    pub x: i32,
    /// The rate, then the interval's ends. `None` where no trial was decided.
    pub y: Option<[i32; 3]>,
    pub label: String,
}

/// The first run on a new version of the host.
pub struct NewRelease {
    pub x: i32,
    pub version: String,
    pub is_labelled: bool,
}

/// The first run on another model.
pub struct NewModel {
    pub x: i32,
    /// "OLD → NEW".
    pub change: String,
}

impl Chart {
    /// Charts some cases of these runs. The cases of one run are added up into one point.
    pub fn new(runs: &[RunSummary], cases_on_hosts: &[LinePoint]) -> Self {
        let mut by_run = BTreeMap::new();
        for LinePoint { run, case_on_host } in cases_on_hosts {
            let (tally, scope) = by_run
                .entry(*run)
                .or_insert((Tally::default(), case_on_host.scope()));
            // Only a case with a verdict is sure to know which model answered.
            if tally.decided() == 0 {
                *scope = case_on_host.scope();
            }
            *tally = *tally + case_on_host.tally;
        }
        let mut chart = Self {
            first_day: runs.first().map(day).unwrap_or_default(),
            last_day: runs.last().map(day).unwrap_or_default(),
            ..Self::default()
        };
        let (mut version_before, mut last_answered) = (None, None);
        for (index, (tally, scope)) in by_run {
            let version = &scope.host_version;
            let x = (LEFT + (RIGHT - LEFT) * (index as f64 + 0.5) / runs.len() as f64) as i32;
            if version_before.is_some_and(|before| before != version) {
                chart.releases.push(NewRelease {
                    x,
                    version: printable(version).into_owned(),
                    is_labelled: false,
                });
            }
            version_before = Some(version);
            if tally.decided() > 0
                && let Some(model) = &scope.model
                && let Some(before) = last_answered.replace(scope)
                && has_another_model(before, scope)
            {
                let change = format!("{} → {model}", before.model.as_deref().unwrap_or_default());
                let change = printable(&change).into_owned();
                chart.models.push(NewModel { x, change });
            }
            let label = format!(
                "{}, {}: {}",
                day(&runs[index]),
                printable(version),
                rate(tally)
            );
            chart.points.push(Point {
                x,
                y: heights(tally),
                label,
            });
        }
        chart.label_releases();
        chart
    }

    /// Labels as many releases as fit, from the newest back.
    fn label_releases(&mut self) {
        let mut free_up_to = i32::MAX;
        for release in self.releases.iter_mut().rev() {
            if release.x <= free_up_to {
                release.is_labelled = true;
                free_up_to = release.x - LABEL_WIDTH;
            }
        }
    }

    /// The `points` of the polyline through the rates.
    pub fn line(&self) -> String {
        self.points
            .iter()
            .filter_map(|point| Some(format!("{},{} ", point.x, point.y?[0])))
            .collect()
    }

    /// The chart in words.
    pub fn summary(&self) -> String {
        let last = self.points.last().map_or("", |point| &point.label);
        let (runs, releases) = (self.points.len(), self.releases.len());
        let models = match self.models.len() {
            0 => String::new(),
            changes => format!(" and {} of model", counted(changes, "change")),
        };
        format!("Pass rate in {runs} runs, across {releases} host releases{models}. Last: {last}")
    }
}

fn day(run: &RunSummary) -> String {
    run.started.strftime("%F").to_string()
}

fn heights(tally: Tally) -> Option<[i32; 3]> {
    let (rate, [low, high]) = (tally.rate()?, tally.interval()?);
    Some([rate, low, high].map(|share| (BOTTOM - (BOTTOM - TOP) * share) as i32))
}

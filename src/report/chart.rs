//! The geometry of a chart of pass rates over runs. The HTML template draws it.

use super::words::{inert, rate};
use crate::store::Past;
use crate::verdict::cell::Tally;
use crate::verdict::compare::Summary;

/// The plot's edges, in the units of the template's `viewBox`.
const LEFT: f64 = 44.0;
const RIGHT: f64 = 348.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 112.0;
/// Labels of releases that are closer than this would overlap.
const LABEL_WIDTH: f64 = 52.0;

pub struct Chart {
    pub points: Vec<Point>,
    pub line: String,
    pub releases: Vec<Release>,
    pub first_day: String,
    pub last_day: String,
    /// The chart in words.
    pub summary: String,
}

pub struct Point {
    pub x: i32,
    /// The rate, then the interval's ends. None where no trial was decided.
    pub y: Option<[i32; 3]>,
    pub label: String,
}

pub struct Release {
    pub x: i32,
    pub version: String,
    pub is_labelled: bool,
}

impl Chart {
    /// Each point pools the cells of one run that `is_in` picks.
    pub fn of(history: &[Past], is_in: impl Fn(&Summary) -> bool) -> Self {
        let day = |past: Option<&Past>| {
            past.map(|past| past.run.started.strftime("%F").to_string())
                .unwrap_or_default()
        };
        let (mut points, mut releases, mut version) = (Vec::new(), Vec::<Release>::new(), None);
        let mut last = String::new();
        for (index, past) in history.iter().enumerate() {
            let cells: Vec<_> = past.cells.iter().filter(|cell| is_in(cell)).collect();
            let Some(now) = cells
                .first()
                .map(|cell| &cell.example.heading.scope.host_version)
            else {
                continue;
            };
            let x = (LEFT + (RIGHT - LEFT) * (index as f64 + 0.5) / history.len() as f64) as i32;
            if version.replace(now).is_some_and(|before| before != now) {
                releases.push(Release {
                    x,
                    version: inert(now).into_owned(),
                    is_labelled: false,
                });
            }
            let tally = cells
                .iter()
                .fold(Tally::default(), |sum, cell| sum + cell.tally);
            let heights = tally
                .rate()
                .zip(tally.interval())
                .map(|(rate, [low, high])| [rate, low, high]);
            last = format!("{}, {}: {}", day(Some(past)), inert(now), rate(tally));
            points.push(Point {
                x,
                y: heights
                    .map(|heights| heights.map(|share| (BOTTOM - (BOTTOM - TOP) * share) as i32)),
                label: last.clone(),
            });
        }
        let mut free_up_to = f64::INFINITY;
        for release in releases.iter_mut().rev() {
            release.is_labelled = f64::from(release.x) <= free_up_to;
            if release.is_labelled {
                free_up_to = f64::from(release.x) - LABEL_WIDTH;
            }
        }
        let line = points
            .iter()
            .filter_map(|point| Some(format!("{},{} ", point.x, point.y?[0])))
            .collect();
        let summary = format!(
            "Pass rate in {} runs, across {} host releases. Last: {last}",
            points.len(),
            releases.len()
        );
        Self {
            points,
            line,
            releases,
            first_day: day(history.first()),
            last_day: day(history.last()),
            summary,
        }
    }
}

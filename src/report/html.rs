//! One HTML file with no script and nothing to fetch. The template escapes every value.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;

use super::changes::{self, Line};
use super::chart::Chart;
use super::findings::Problem;
use super::words::{self, mark};
use super::{Report, Table};
use crate::verdict::Names;
use crate::verdict::cell::Cell;
use crate::verdict::changes::Shown;
use crate::verdict::codes::Outcome;
use crate::verdict::receipt::{Heading, target_label};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    changes: Vec<Line>,
    table: Table<'a>,
    trends: BTreeMap<String, Chart>,
    /// By expected skill, then by target: what loaded instead or as well, and how often.
    routing: BTreeMap<String, Vec<Vec<Load>>>,
    listed_on: Vec<String>,
    descriptions: Vec<(String, Vec<Description>)>,
}

#[derive(Clone)]
struct Load {
    skill: String,
    is_expected: bool,
    times: u32,
}

struct Description {
    percent: Option<u8>,
    words: String,
}

/// Around each value from a receipt, before the template's own escaping.
fn inert(text: impl AsRef<str>) -> String {
    words::inert(text.as_ref()).into_owned()
}

pub fn render(report: &Report) -> Result<String> {
    let table = report.table();
    let first_run = || vec![(None, "This is the first run of these cases.".to_owned())];
    let line_of = |heading: &Heading| {
        target_label(
            &heading.scope.host,
            &heading.plan.version_asked,
            heading.scope.model_asked.as_deref(),
        )
    };
    let lines: Names = report
        .judged()
        .map(|(_, cell)| line_of(&cell.typical().heading))
        .collect();
    let trend = |line: &String| {
        Chart::of(&report.history, |cell| {
            !cell.example.heading.baseline && line_of(&cell.example.heading) == *line
        })
    };
    let listings = report.listings();
    let skills: Names = listings
        .values()
        .flat_map(|receipt| receipt.skills())
        .collect();
    let shares = |skill: &String| {
        listings
            .values()
            .map(|receipt| Description::of(receipt.shown(skill)))
            .collect()
    };
    let page = Page {
        report,
        changes: report.changes.as_ref().map_or_else(first_run, changes::all),
        trends: lines
            .iter()
            .map(|line| (line.clone(), trend(line)))
            .collect(),
        routing: routing(&table),
        listed_on: listings.keys().cloned().collect(),
        descriptions: skills
            .iter()
            .map(|skill| (skill.clone(), shares(skill)))
            .collect(),
        table,
    };
    Ok(page.render()?)
}

fn routing(table: &Table) -> BTreeMap<String, Vec<Vec<Load>>> {
    const NONE: &str = "no skill";
    let mut counts = BTreeMap::<&str, Vec<BTreeMap<&str, u32>>>::new();
    for (column, cell) in table
        .rows
        .iter()
        .flat_map(|(_, cells)| cells.iter().enumerate())
    {
        let Some(cell) = cell.filter(|cell| {
            cell.typical().heading.case.is_some() && !cell.typical().heading.baseline
        }) else {
            continue;
        };
        let expected = cell
            .typical()
            .activation
            .expected
            .as_deref()
            .unwrap_or(NONE);
        let loads = &mut counts
            .entry(expected)
            .or_insert_with(|| vec![BTreeMap::new(); table.targets.len()])[column];
        for (skill, times) in cell
            .loads
            .iter()
            .map(|(skill, times)| (skill.as_str(), *times))
            .chain([(NONE, cell.no_load)])
        {
            *loads.entry(skill).or_default() += times;
        }
    }
    let row = |(expected, columns): (&str, Vec<BTreeMap<&str, u32>>)| {
        let column = |loads: BTreeMap<&str, u32>| {
            let seen = loads.into_iter().filter(|(_, times)| *times > 0);
            let mut loads: Vec<_> = seen
                .map(|(skill, times)| Load {
                    skill: skill.into(),
                    is_expected: skill == expected,
                    times,
                })
                .collect();
            loads.sort_by_key(|load| !load.is_expected);
            loads
        };
        (
            expected.to_owned(),
            columns.into_iter().map(column).collect(),
        )
    };
    counts.into_iter().map(row).collect()
}

impl Description {
    fn of(shown: Option<Shown>) -> Self {
        let percent = match shown {
            Some(Shown::Whole) => Some(100),
            Some(Shown::Cut(percent)) => Some(percent),
            Some(Shown::Dropped) => Some(0),
            Some(Shown::Missing | Shown::Hidden) | None => None,
        };
        let otherwise = || shown.map_or("not observed".into(), |shown| shown.to_string());
        Self {
            percent,
            words: percent.map_or_else(otherwise, |percent| format!("{percent}%")),
        }
    }
}

impl Page<'_> {
    fn chart_of(&self, cell: &Cell) -> Chart {
        let series = cell.typical().heading.series();
        Chart::of(&self.report.history, |other| {
            other.example.heading.case == series.case && other.example.heading.series() == series
        })
    }

    fn problems_of(&self, cell: &Cell) -> Vec<(u32, Problem)> {
        cell.endings
            .values()
            .filter_map(|ending| {
                Some((
                    ending.count,
                    Problem::of(&ending.example, &self.report.notes)?,
                ))
            })
            .collect()
    }

    fn news_mark(&self, outcome: &Option<Outcome>) -> (char, String) {
        outcome.map_or(('·', String::new()), |outcome| {
            (mark(outcome), outcome.to_string())
        })
    }
}

//! `history`: the recent runs of one mode, and the real changes among them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::terminal::{bullets, columns};
use super::words::{self, case_name, inert, mark};
use super::{changes, json};
use crate::store::Past;
use crate::verdict::cell::Tally;
use crate::verdict::codes::Outcome;
use crate::verdict::history::Trend;
use crate::verdict::receipt::target_label;

pub fn as_json(runs: &[Past]) -> Vec<Value> {
    let mut trend = Trend::default();
    let run = |past: &Past| {
        let cells: Vec<_> = past
            .cells
            .iter()
            .map(|cell| json::cell(cell.tally, &cell.example))
            .collect();
        json!({"run": past.run.id, "started": past.run.started, "mode": past.run.mode, "cells": cells, "changes": trend.next(&past.cells)})
    };
    runs.iter().map(run).collect()
}

pub fn as_text(runs: &[Past]) -> String {
    let mut listing = vec![["run", "started", "held", "failed", "undecided"].map(String::from)];
    let mut strips = BTreeMap::new();
    let (mut trend, mut news) = (Trend::default(), String::new());
    for (index, past) in runs.iter().enumerate() {
        let judged = || {
            past.cells
                .iter()
                .filter(|cell| !cell.example.heading.baseline)
        };
        let [held, failed, undecided] =
            [Outcome::Held, Outcome::Failed, Outcome::Undecided].map(|outcome| {
                judged()
                    .filter(|cell| cell.outcome() == outcome)
                    .count()
                    .to_string()
            });
        listing.push([
            past.run.id.clone(),
            past.run.started.strftime("%F %R UTC").to_string(),
            held,
            failed,
            undecided,
        ]);
        for cell in judged() {
            let (strip, total, flaky) = strips.entry(cell.example.heading.series()).or_insert((
                vec![' '; runs.len()],
                Tally::default(),
                false,
            ));
            strip[index] = if cell.is_flaky() {
                '~'
            } else {
                mark(cell.outcome())
            };
            (*total, *flaky) = (*total + cell.tally, *flaky || cell.is_flaky());
        }
        let lines = changes::real(&trend.next(&past.cells));
        if !lines.is_empty() {
            news += &format!("\nIn {}:\n{}", inert(&past.run.id), bullets(&lines));
        }
    }
    let cells = strips.into_iter().map(|(series, (strip, total, flaky))| {
        let target = target_label(
            &series.host,
            &series.version_asked,
            series.model_asked.as_deref(),
        );
        [
            case_name(&series.case).to_owned(),
            target,
            strip.into_iter().collect(),
            words::rate(total) + if flaky { ", flaky" } else { "" },
        ]
    });
    let heading = ["case", "host", "oldest first", "trials that held"].map(String::from);
    let news = if news.is_empty() {
        "\nNo change that is more than noise.\n".into()
    } else {
        news
    };
    format!(
        "{}\n{}✓ held  ~ held, but flaky  ✗ failed  ? undecided\n{news}",
        columns(listing),
        columns(std::iter::once(heading).chain(cells))
    )
}

//! Plain text for a terminal or a CI log.

use comfy_table::presets;

use super::changes::{self, Line};
use super::words::{self, LEGEND, inert, mark};
use super::{Report, Table};
use crate::verdict::changes::Shown;
use crate::verdict::receipt::Receipt;

/// Columns with no frame. The first row is the heading.
pub fn columns<R: IntoIterator<Item: AsRef<str>>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(
            row.into_iter()
                .map(|text| inert(text.as_ref()).into_owned())
                .collect::<Vec<_>>(),
        );
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

pub fn bullets(lines: &[Line]) -> String {
    lines
        .iter()
        .map(|(outcome, line)| format!("{} {}\n", outcome.map_or('-', mark), inert(line)))
        .collect()
}

pub fn render(report: &Report) -> String {
    let table = report.table();
    let mut text = format!("Run {}. {}\n\n", inert(&report.run.id), report.caveat());
    match &table.rows[..] {
        [(_, cells)]
            if report
                .grid
                .cells
                .keys()
                .all(|key| key.series.case.is_none()) =>
        {
            text += &skills(
                &table.targets,
                &cells
                    .iter()
                    .flatten()
                    .map(|cell| cell.typical())
                    .collect::<Vec<_>>(),
            );
        }
        _ => text += &format!("{}{LEGEND}\n", grid(&table)),
    }
    text += &problems(report);
    if let Some(comparison) = report
        .changes
        .as_ref()
        .filter(|comparison| !changes::real(comparison).is_empty())
    {
        text += &format!(
            "\nSince the runs before:\n{}",
            bullets(&changes::real(comparison))
        );
    }
    text + &format!("\n{} {}\n", mark(report.grid.outcome()), report.totals())
}

/// The cause and the next step for each thing that did not hold, then the remarks.
pub fn problems(report: &Report) -> String {
    let mut text = String::new();
    for (problem, cases) in report.problems() {
        text += &format!(
            "\n{} {}\n",
            mark(problem.outcome),
            inert(&format!("{}, {cases}: {}", problem.target, problem.ending))
        );
        text += &format!(
            "  cause: {}\n  next:  {}\n",
            inert(&problem.cause),
            problem.next_step
        );
    }
    for remark in report.remarks() {
        text += &format!("\n! {}\n", inert(&remark));
    }
    text
}

fn grid(table: &Table) -> String {
    let heading = std::iter::once("case".to_owned())
        .chain(table.targets.iter().cloned())
        .collect();
    let rows = table.rows.iter().map(|(case, cells)| {
        let cells = cells.iter().map(|cell| match cell {
            Some(cell) => format!(
                "{} {} {}",
                words::marks(cell.typical()),
                words::cell_ending(cell),
                words::cell_rate(cell)
            )
            .trim_end()
            .to_owned(),
            None => "? no receipt".into(),
        });
        std::iter::once(case.clone())
            .chain(cells)
            .collect::<Vec<_>>()
    });
    columns(std::iter::once(heading).chain(rows))
}

/// `discover`'s table of skills by hosts.
fn skills(targets: &[String], receipts: &[&Receipt]) -> String {
    let names: crate::verdict::Names = receipts
        .iter()
        .flat_map(|receipt| receipt.skills())
        .collect();
    let heading = std::iter::once("skill".to_owned())
        .chain(targets.iter().cloned())
        .collect();
    let rows = names.iter().map(|skill| {
        std::iter::once(skill.clone())
            .chain(receipts.iter().map(|receipt| fate(receipt, skill)))
            .collect::<Vec<_>>()
    });
    if names.is_empty() {
        "No listing was seen.\n".into()
    } else {
        columns(std::iter::once(heading).chain(rows))
    }
}

fn fate(receipt: &Receipt, skill: &str) -> String {
    use crate::verdict::changes::Delivered;
    match (receipt.shown(skill), receipt.delivered(skill)) {
        (None, _) => "? not observed".into(),
        (Some(shown @ Shown::Missing), _) => format!("✗ {shown}"),
        (Some(shown @ Shown::Hidden), _) => format!("· {shown}"),
        (Some(shown), None) => format!("? {shown}, load not observed"),
        (Some(shown), Some(body @ Delivered::Failed)) => format!("✗ {shown}, {body}"),
        (Some(shown @ Shown::Whole), Some(body @ Delivered::Whole)) => format!("✓ {shown}, {body}"),
        (Some(shown), Some(body)) => format!("! {shown}, {body}"),
    }
}

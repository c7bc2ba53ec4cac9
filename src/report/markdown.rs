//! Markdown, for a job summary or a bug report.

use super::Report;
use super::changes::{self, Line};
use super::words::{self, LEGEND, inert, mark};

/// Text that stays text, also in a table.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => format!("\\{c}"),
        c => c.to_string(),
    };
    inert(text).chars().map(escape).collect()
}

pub fn bullets(lines: &[Line]) -> String {
    lines
        .iter()
        .map(|(outcome, line)| format!("- {} {}\n", outcome.map_or('·', mark), escaped(line)))
        .collect()
}

pub fn render(report: &Report) -> String {
    let mut text = format!(
        "## {} skill-canary: {}\n\n",
        mark(report.grid.outcome()),
        report.totals()
    );
    text += &format!("Run {}. {}\n\n", escaped(&report.run.id), report.caveat());
    if let Some(comparison) = &report.changes {
        text += &format!(
            "### What changed\n\n{}\n",
            bullets(&changes::all(comparison))
        );
    }
    let table = report.table();
    let row =
        |first: &str, rest: Vec<String>| format!("| {} | {} |\n", escaped(first), rest.join(" | "));
    text += "### Cases by hosts\n\n";
    text += &row(
        "case",
        table.targets.iter().map(|target| escaped(target)).collect(),
    );
    text += &row("---", vec!["---".into(); table.targets.len()]);
    for (case, cells) in &table.rows {
        let shown = cells.iter().map(|cell| match cell {
            Some(cell) => {
                format!(
                    "{} `{}` {}",
                    words::marks(cell.typical()),
                    words::cell_ending(cell),
                    words::cell_rate(cell)
                )
            }
            None => "? no receipt".into(),
        });
        text += &row(case, shown.collect());
    }
    text += &format!("\n{LEGEND}\n");
    let problems = report.problems();
    if !problems.is_empty() {
        text += "\n### What did not hold\n\n";
    }
    for (problem, cases) in problems {
        text += &format!(
            "- {} {}: `{}`\n",
            mark(problem.outcome),
            escaped(&format!("{}, {cases}", problem.target)),
            problem.ending
        );
        text += &format!(
            "  - Cause: {}.\n  - Next: {}.\n",
            escaped(&problem.cause),
            problem.next_step
        );
    }
    text + &report
        .remarks()
        .iter()
        .map(|remark| format!("\nNote: {}\n", escaped(remark)))
        .collect::<String>()
}

//! Markdown, for a job summary or a bug report.

use itertools::Itertools;

use super::changes::{self, Bullet};
use super::view::FailureGroup;
use super::words::{case_name, mark, printable};
use super::{RunView, kept};
use crate::transcript::kept::KeptContent;

/// Whether the verifiers' last lines are shown. They may quote the agent's work.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum VerifierOutput {
    Shown,
    LeftOut,
}

pub fn render(view: &RunView, verifier_output: VerifierOutput) -> String {
    let mut text = format!(
        "## {} skill-canary: {}\n\n",
        mark(view.outcome),
        escaped(&view.title())
    );
    if !view.other_headlines().is_empty() {
        text += &format!("{}\n", bullets(view.other_headlines()));
    }
    if view.title() != view.totals() {
        text += &format!("{} ", view.totals());
    }
    text += &format!("Run {}. {}\n\n", escaped(&view.run), view.caveat());
    for host in &view.hosts {
        let mut sentences = vec![host.sentence(), host.set_up_in_words()];
        sentences.extend(host.cost_in_words());
        let sentences = sentences.join(" ");
        text += &format!("{} {}\n\n", mark(host.outcome), escaped(&sentences));
    }
    let changes = view.changes.as_ref().map(changes::all).unwrap_or_default();
    if !changes.is_empty() {
        text += &format!("### What changed\n\n{}\n", bullets(&changes));
    }
    text += &format!("### Cases by hosts\n\n{}\n{}", grid(view), view.legend());
    if !view.problems.is_empty() {
        text += "\n### What did not pass\n\n";
        for one in &view.problems {
            text += &problem(one);
            if verifier_output == VerifierOutput::Shown {
                text.extend(
                    one.cases
                        .iter()
                        .take(kept::QUOTED_CASES)
                        .filter_map(|affected| {
                            verifier_said(
                                case_name(affected.case.as_deref()),
                                affected.kept.as_ref()?,
                            )
                        }),
                );
            }
        }
    }
    for remark in &view.notes(false) {
        text += &format!("\nNote: {}\n", escaped(remark));
    }
    text
}

/// Escapes text so that it stays text, also in a table.
pub fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn bullets(bullets: &[Bullet]) -> String {
    let line = |bullet: &Bullet| {
        format!(
            "- {} {}\n",
            bullet.outcome.map_or('·', mark),
            escaped(&bullet.text)
        )
    };
    bullets.iter().map(line).collect()
}

fn grid(view: &RunView) -> String {
    let targets = view.table.headings();
    let mut text = row("case", targets.iter().map(|target| escaped(target)));
    text += &row("---", targets.iter().map(|_| "---".to_owned()));
    for (case, cells) in view.rows() {
        let cells = cells.into_iter().map(|cell| match cell {
            Some(cell) => escaped(&cell.in_a_line()),
            None => "? no receipt".to_owned(),
        });
        text += &row(case, cells);
    }
    text
}

fn row(title: &str, mut cells: impl Iterator<Item = String>) -> String {
    format!("| {} | {} |\n", escaped(title), cells.join(" | "))
}

fn problem(problem: &FailureGroup) -> String {
    format!(
        "- {} {}: {} (`{}`)\n  - Cause: {}.\n  - Next: {}.\n",
        mark(problem.outcome),
        escaped(&problem.title()),
        escaped(&problem.summary),
        problem.verdict,
        escaped(&problem.cause),
        problem.next_step
    )
}

/// An item of a nested list with the verifier's last lines, where it printed any.
pub fn verifier_said(case: &str, content: &KeptContent) -> Option<String> {
    let title = format!("The verifier of {} said", escaped(case));
    let output = content.verifier_output.as_ref()?;
    Some(kept::verifier_output_in_markdown(&title, output))
}

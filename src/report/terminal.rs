//! Plain text for a terminal or a CI log.

use std::iter::once;

use comfy_table::presets;
use itertools::Itertools;

use super::changes::{self, Bullet};
use super::view::{FailureGroup, SkillFate, largest_in_words};
use super::words::{case_name, mark, printable, some_of};
use super::{RunView, coverage, kept, note};
use crate::verdict::shown::{Delivered, Shown};

/// How many problems `discover` shows without `-v`. A marketplace can have one for each plugin.
const PROBLEMS_SHOWN: usize = 5;
/// How much a run's summary quotes of what was kept. `explain` shows more.
pub const QUOTED_LINES: usize = 6;
const CASES_IN_A_SUMMARY: usize = 3;

/// With `is_verbose`, `discover` has its whole table, and no list is shortened.
pub fn render(view: &RunView, is_verbose: bool) -> String {
    let mut text = if view.is_discovery() {
        discovery(view, is_verbose)
    } else {
        let gap = if view.headlines.is_empty() { "" } else { "\n" };
        format!(
            "{}{gap}Run {}. {}\n\n{}",
            bullets(&view.headlines),
            printable(&view.run),
            view.caveat(),
            cases_table(view)
        )
    };
    text += &problems_and_notes(view, is_verbose);
    let changes = view.changes.as_ref().map(changes::real).unwrap_or_default();
    if !changes.is_empty() {
        text += &format!("\nSince the runs before:\n{}", bullets(&changes));
    }
    if view.is_discovery() && view.missing == 0 {
        let more = if is_verbose {
            ""
        } else {
            " -v shows every skill."
        };
        return text
            + &format!(
                "\n{}Run {}. {}{more}\n",
                coverage::sampled(&view.sampled).map_or(String::new(), |line| line + "\n"),
                printable(&view.run),
                view.caveat()
            );
    }
    text + &format!("\n{} {}\n", mark(view.outcome), view.totals())
}

/// A sentence for each host, and what the skills cost.
fn discovery(view: &RunView, is_verbose: bool) -> String {
    let mut text = String::new();
    for host in &view.hosts {
        text += &format!("{} {}\n", mark(host.outcome), printable(&host.sentence()));
        if host.is_listing_seen {
            text += &format!("  {}\n", printable(&host.set_up_in_words()));
        }
        for sentence in host.cost_in_words() {
            text += &format!("  {}\n", printable(&sentence));
        }
    }
    if let Some(largest) = largest_in_words(&view.hosts) {
        text += &format!("{}\n", printable(&largest));
    }
    if is_verbose && !view.listings.rows.is_empty() {
        text += &format!("\n{}", skills_table(view));
    }
    text
}

/// The cause and the next step for each thing that did not pass, then the remarks.
pub fn problems(view: &RunView) -> String {
    problems_and_notes(view, false)
}

fn problems_and_notes(view: &RunView, is_verbose: bool) -> String {
    let is_shortened = view.is_discovery() && !is_verbose;
    let most = if is_shortened {
        PROBLEMS_SHOWN
    } else {
        usize::MAX
    };
    let problems: Vec<_> = view
        .problems
        .iter()
        .filter(|problem| !problem.has_findings)
        .collect();
    let mut text: String = problems.iter().take(most).copied().map(problem).collect();
    if problems.len() > most {
        let others = problems[most..].iter().map(|problem| &problem.target);
        text += &format!(
            "\nThese have problems too, which -v shows: {}\n",
            printable(&some_of(others))
        );
    }
    text + &note::render(&view.findings, is_verbose) + &notes(&view.remarks_and_gaps(is_verbose))
}

/// The cause and the next step for each thing that did not pass.
pub fn causes(view: &RunView) -> String {
    view.problems.iter().map(problem).collect()
}

/// A paragraph with a line for each note.
pub fn notes(notes: &[String]) -> String {
    let lines: String = notes
        .iter()
        .map(|note| format!("! {}\n", printable(note)))
        .collect();
    if lines.is_empty() {
        lines
    } else {
        format!("\n{lines}")
    }
}

fn problem(problem: &FailureGroup) -> String {
    let mut text = format!(
        "\n{} {}: {} [{}]\n  cause: {}\n  next:  {}\n",
        mark(problem.outcome),
        printable(&problem.title()),
        printable(&problem.summary),
        problem.verdict,
        printable(&problem.cause),
        problem.next_step
    );
    let kept = problem
        .cases
        .iter()
        .filter_map(|affected| Some((affected, affected.kept.as_ref()?)));
    for (affected, content) in kept.take(CASES_IN_A_SUMMARY) {
        if problem.cases.len() > 1 {
            text += &format!("  {}:\n", printable(case_name(affected.case.as_deref())));
        }
        text += &kept::content(content, QUOTED_LINES);
    }
    text
}

/// Columns with no frame.
pub fn columns<Row: IntoIterator<Item: AsRef<str>>>(rows: impl IntoIterator<Item = Row>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        let cells = row
            .into_iter()
            .map(|text| printable(text.as_ref()).into_owned());
        table.add_row(cells.collect::<Vec<_>>());
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// Columns with no frame, below their headings.
pub fn table<const WIDTH: usize>(
    headings: [&str; WIDTH],
    rows: impl IntoIterator<Item = [String; WIDTH]>,
) -> String {
    columns(once(headings.map(String::from)).chain(rows))
}

pub fn bullets(bullets: &[Bullet]) -> String {
    let line = |bullet: &Bullet| {
        format!(
            "{} {}\n",
            bullet.outcome.map_or('-', mark),
            printable(&bullet.text)
        )
    };
    bullets.iter().map(line).collect()
}

fn titled_row(title: &str, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    once(title.to_owned()).chain(cells).collect()
}

fn cases_table(view: &RunView) -> String {
    let mut rows = vec![titled_row("case", view.table.headings())];
    for (case, cells) in view.rows() {
        let cells = cells.into_iter().map(|cell| match cell {
            Some(cell) => cell.in_a_line(),
            None => "? no receipt".to_owned(),
        });
        rows.push(titled_row(case, cells));
    }
    columns(rows) + &view.legend()
}

fn skills_table(view: &RunView) -> String {
    let mut rows = vec![titled_row("skill", view.table.targets.clone())];
    let has_no_error =
        |(_, fates): &&(String, Vec<SkillFate>)| !fates.iter().any(|fate| fate.is_error());
    for (skill, fates) in view.listings.rows.iter().sorted_by_key(has_no_error) {
        rows.push(titled_row(skill, fates.iter().map(fate_in_words)));
    }
    columns(rows)
}

fn fate_in_words(fate: &SkillFate) -> String {
    let Some(shown) = fate.shown else {
        return "? not observed".to_owned();
    };
    if let Some(words) = fate.switch_in_words() {
        return format!("· {words}");
    }
    match (shown, fate.delivered) {
        (Shown::Missing | Shown::Shadowed, _) => format!("✗ {shown}"),
        (Shown::Hidden, _) => format!("· {shown}"),
        (_, None) => format!("? {shown}, load not observed"),
        (_, Some(body @ Delivered::Failed)) => format!("✗ {shown}, {body}"),
        (Shown::Whole, Some(body @ Delivered::Whole)) => format!("✓ {shown}, {body}"),
        (_, Some(body)) => format!("! {shown}, {body}"),
    }
}

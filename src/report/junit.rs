//! JUnit XML: a suite for each target, a test for each cell. What is undecided is an error, not a failure.

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use super::findings::Problem;
use super::words::{self, inert};
use crate::verdict::cell::Cell;
use crate::verdict::codes::Outcome;

pub fn render(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new(format!("skill-canary ({})", report.run.mode));
    let table = report.table();
    for (column, target) in table.targets.iter().enumerate() {
        let mut suite = TestSuite::new(inert(target));
        suite.add_property(("model", report.run.mode.to_string().as_str()));
        for (case, cell) in table
            .rows
            .iter()
            .filter_map(|(case, cells)| Some((case, cells[column]?)))
        {
            let mut test = TestCase::new(inert(case), status(report, cell));
            test.set_classname(inert(target));
            test.set_system_out(format!(
                "{} {}\n{}",
                words::cell_ending(cell),
                words::cell_rate(cell),
                words::reproduce(cell.typical())
            ));
            suite.add_test_case(test);
        }
        junit.add_test_suite(suite);
    }
    if report.grid.missing() > 0 || table.targets.is_empty() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(report.totals());
        let mut suite = TestSuite::new("run");
        suite.add_test_case(TestCase::new("every planned trial has a receipt", status));
        junit.add_test_suite(suite);
    }
    Ok(junit.to_string()?)
}

fn status(report: &Report, cell: &Cell) -> TestCaseStatus {
    let mut status = match cell.outcome() {
        _ if cell.typical().heading.baseline => TestCaseStatus::skipped(),
        Outcome::Held => return TestCaseStatus::success(),
        Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Undecided => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_message(words::cell_ending(cell));
    if let Some(problem) = Problem::of(cell.typical(), &report.notes) {
        status.set_description(format!(
            "{}. Next: {}.",
            inert(&problem.cause),
            problem.next_step
        ));
    }
    status
}

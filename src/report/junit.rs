//! JUnit XML: a suite for each target, and a test for each case. What is undecided is an error, not
//! a failure.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::view::CaseOnHostView;
use super::words::printable;
use super::{RunView, coverage};
use crate::verdict::codes::Outcome;
use crate::verdict::coverage::NotCovered;

pub fn render(view: &RunView) -> Result<String> {
    let mut suites = Vec::new();
    for target in &view.table.targets {
        let mut suite = TestSuite::new(printable(target));
        suite.add_property(("model", view.mode.to_string().as_str()));
        for sentence in coverage::sentences(&view.not_covered, false) {
            suite.add_property(("not_covered", &*printable(&sentence)));
        }
        suites.push(suite);
    }
    for (case, cases_on_hosts) in view.rows() {
        for (suite, case_on_host) in suites.iter_mut().zip(cases_on_hosts) {
            suite.add_test_cases(case_on_host.map(|case_on_host| test_case(case, case_on_host)));
        }
    }
    let mut unmet = Vec::new();
    if view.missing > 0 || suites.is_empty() {
        unmet.push("every planned trial has a receipt");
    }
    if view.not_covered.iter().any(NotCovered::leaves_undecided) {
        unmet.push("every case file was read");
    }
    if !unmet.is_empty() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(view.totals());
        let mut suite = TestSuite::new("run");
        for name in unmet {
            suite.add_test_case(TestCase::new(name, status.clone()));
        }
        suites.push(suite);
    }
    let mut report = Report::new(format!("skill-canary ({})", view.mode));
    report.add_test_suites(suites);
    Ok(report.to_string()?)
}

fn test_case(name: &str, case_on_host: &CaseOnHostView) -> TestCase {
    let mut test = TestCase::new(printable(name), status(case_on_host));
    test.set_classname(printable(&case_on_host.counts.target));
    test.set_system_out(format!(
        "{} {}\n{}",
        case_on_host.verdict, case_on_host.rate, case_on_host.rerun
    ));
    test
}

fn status(case_on_host: &CaseOnHostView) -> TestCaseStatus {
    let mut status = match case_on_host.counts.outcome {
        _ if case_on_host.counts.baseline || case_on_host.is_accepted => TestCaseStatus::skipped(),
        Outcome::Passed => return TestCaseStatus::success(),
        Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Undecided => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_message(&*case_on_host.verdict);
    if let Some(advice) = &case_on_host.advice {
        status.set_description(format!(
            "{}. Next: {}.",
            printable(&advice.cause),
            advice.next_step
        ));
    }
    status
}

//! Progress: a bar on a terminal, plain lines in CI.

use std::cell::RefCell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::note;
use crate::campaign::runner::Listener;
use crate::report::Notes;
use crate::report::words::{case_name, ending, inert, mark};
use crate::verdict::receipt::Receipt;

pub struct Progress {
    bar: ProgressBar,
    notes: RefCell<Notes>,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}");
        Self {
            bar: ProgressBar::new(0).with_style(style.expect("a fixed template")),
            notes: RefCell::default(),
        }
    }

    pub fn finish(self) -> Notes {
        self.bar.finish_and_clear();
        self.notes.into_inner()
    }
}

impl Listener for Progress {
    fn planned(&self, trials: u64) {
        self.bar.inc_length(trials);
        if !self.bar.is_hidden() {
            self.bar.enable_steady_tick(Duration::from_millis(120));
        }
    }

    fn ended(&self, receipt: &Receipt, detail: Option<&str>) {
        let heading = &receipt.heading;
        if let Some(detail) = detail {
            self.notes
                .borrow_mut()
                .details
                .entry((heading.cell(), receipt.reason))
                .or_insert_with(|| detail.to_owned());
        }
        self.bar.inc(1);
        let line = format!(
            "{} {} on {}: {}",
            mark(receipt.outcome()),
            case_name(&heading.case),
            heading.scope.target(),
            ending(receipt)
        );
        match self.bar.is_hidden() {
            true => note(&format!(
                "[{}/{}] {}",
                self.bar.position(),
                self.bar.length().unwrap_or(0),
                inert(&line)
            )),
            false => self.bar.set_message(inert(&line).into_owned()),
        }
    }
}

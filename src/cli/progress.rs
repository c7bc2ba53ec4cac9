//! What goes to standard error while a command works: notes, and a bar or plain lines of progress.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output;
use crate::report::words::{case_name, in_plain_words, mark, printable, verdict};
use crate::run::runner::Listener;
use crate::verdict::codes::Outcome;
use crate::verdict::receipt::Receipt;
use crate::workflows::Console;

const TEMPLATE: &str = "{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}";
const BYTES_TEMPLATE: &str = "{bar:24} {bytes}/{total_bytes} {elapsed}";
const TICK: Duration = Duration::from_millis(120);

pub struct StandardError;

impl Console for StandardError {
    fn note(&self, text: &str) {
        output::note(text);
    }

    fn progress(&self) -> Box<dyn Listener> {
        let style = ProgressStyle::with_template(TEMPLATE).expect("a fixed template");
        Box::new(TrialBar(ProgressBar::new(0).with_style(style)))
    }

    fn progress_in_bytes(&self, total: u64) -> Box<dyn Fn(u64) + Sync> {
        let style = ProgressStyle::with_template(BYTES_TEMPLATE).expect("a fixed template");
        let bar = ProgressBar::new(total).with_style(style);
        Box::new(move |bytes| bar.inc(bytes))
    }
}

/// The bar hides itself where standard error is no terminal, and is cleared when it is dropped.
struct TrialBar(ProgressBar);

impl Listener for TrialBar {
    fn planned(&self, trials: u64) {
        self.0.inc_length(trials);
        if !self.0.is_hidden() {
            self.0.enable_steady_tick(TICK);
        }
    }

    fn ended(&self, receipt: &Receipt, label: &str) {
        let bar = &self.0;
        bar.inc(1);
        let case = case_name(receipt.meta.case.as_deref());
        let (outcome, words) = (receipt.outcome(), in_plain_words(receipt));
        let mut line = format!("{} {case} on {label}: {words}", mark(outcome));
        if outcome != Outcome::Passed {
            line += &format!(" [{}]", verdict(receipt));
        }
        let line = printable(&line).into_owned();
        if bar.is_hidden() {
            output::note(&format!(
                "[{}/{}] {line}",
                bar.position(),
                bar.length().unwrap_or(0)
            ));
        } else {
            bar.set_message(line);
        }
    }

    fn provider_said(&self, words: &str, label: &str) {
        let line = format!("  The provider of {label} said: {words}");
        self.0.suspend(|| output::note(&line));
    }
}

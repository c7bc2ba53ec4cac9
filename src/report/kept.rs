//! What `--keep-failed` kept of a trial, for the terminal and for Markdown. It is the agent's and
//! the verifier's text, so it is always quoted.

use itertools::Itertools;

use super::words::{printable, shortened};
use crate::transcript::kept::{KeptContent, KeptWork};

/// How many cases Markdown or a comparison quotes at once. A job summary holds only 1 MiB.
pub const QUOTED_CASES: usize = 5;
const MAX_QUOTED_LINE_CHARS: usize = 400;
const LINES_IN_MARKDOWN: usize = 12;

/// The last lines of what the model and the verifier said, and where the rest is.
pub fn content(content: &KeptContent, most_lines: usize) -> String {
    let mut text = String::new();
    let quotes = [
        ("the model's last words", &content.last_words),
        ("the verifier said", &content.verifier_output),
    ];
    for (title, quote) in quotes {
        if let Some(quote) = quote {
            text += &format!("  {title}:\n{}", quoted(quote, most_lines));
        }
    }
    text + &format!(
        "  kept in {}\n",
        printable(&content.folder.to_string_lossy())
    )
}

/// The last lines of a text, each behind a bar, so that none can pass for a line of our own.
fn quoted(text: &str, most_lines: usize) -> String {
    let lines = last_lines(text, most_lines).into_iter();
    lines.map(|line| format!("    │ {line}\n")).collect()
}

/// The last lines of a text, made printable, after an ellipsis where there were more.
fn last_lines(text: &str, most_lines: usize) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let left_out = lines.len().saturating_sub(most_lines);
    let ellipsis = (left_out > 0).then_some(&"…").into_iter();
    ellipsis
        .chain(&lines[left_out..])
        .map(|line| printable(&shortened(line, MAX_QUOTED_LINE_CHARS)).into_owned())
        .collect()
}

/// The agent's last calls, one a line, and the files that it changed.
pub fn work(work: &KeptWork, most_lines: usize) -> String {
    let mut text = String::new();
    if !work.calls.is_empty() {
        let calls = work.calls.iter();
        let mut calls =
            calls.map(|call| printable(&format!("{}: {}", call.tool, call.input)).into_owned());
        text += &format!(
            "  the model's calls:\n{}",
            quoted(&calls.join("\n"), most_lines)
        );
    }
    if !work.changed_files.is_empty() {
        let files = work.changed_files.iter();
        let mut files = files.map(|file| format!("{} {}", file.change, printable(&file.path)));
        text += &format!(
            "  changed files:\n{}",
            quoted(&files.join("\n"), most_lines)
        );
    }
    text
}

/// An item of a nested Markdown list, with a verifier's last lines as code.
pub fn verifier_output_in_markdown(title: &str, output: &str) -> String {
    // No run of backticks in the text is long enough to end this fence.
    let runs = output.split(|c| c != '`').map(str::len);
    let fence = "`".repeat(runs.max().unwrap_or(0).clamp(2, MAX_QUOTED_LINE_CHARS) + 1);
    let lines = last_lines(output, LINES_IN_MARKDOWN).join("\n    ");
    format!("  - {title}:\n    {fence}text\n    {lines}\n    {fence}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_the_last_lines_and_each_stays_a_quote() {
        let quote = quoted("first\nsecond\r\n::error::\u{1b}[2J", 2);
        assert_eq!(quote, "    │ …\n    │ second\n    │ ::error::\\u{1b}[2J\n");
    }

    #[test]
    fn no_output_can_leave_its_fence() {
        assert_eq!(
            verifier_output_in_markdown("It said", "```\n<b>"),
            "  - It said:\n    ````text\n    ```\n    <b>\n    ````\n"
        );
    }
}

//! Telling a `$1` that stands for an argument from one that is a price, or a piece of code.
//!
//! Only a launch shows that a host has filled one in. This says whether its author meant that.

use std::sync::LazyLock;

use regex::Regex;

use crate::collection::skill::Skill;

static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\\?\$\d+").expect("a fixed pattern"));
/// What follows the digits of a price, as in `$1.50`, `$2k` and `$9/month`.
static AFTER_PRICE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(?:[.,]\d|[kKMB]\b|\+|-\$?\d|/(?:mo|month|yr|year|day|hour|user|seat)\b)")
        .expect("a fixed pattern")
});
static MONEY_WORD: LazyLock<Regex> = LazyLock::new(|| {
    let words = "costs?|price[ds]?|pricing|pays?|paid|fees?|savings?|budget|worth|spend|usd|per";
    Regex::new(&format!(r"(?i-u)\b(?:{words})\b")).expect("a fixed pattern")
});
/// Programs that have a `$1` of their own.
static OWN_DOLLARS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(?:g?awk|perl)\b|\{ ?print ").expect("a fixed pattern"));
/// How a shell script reads its own arguments.
static IN_A_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(?:=|\bdirname |\bbasename |\bcase |\[ (?:-\w )?)"?\$\d"#)
        .expect("a fixed pattern")
});
/// Nobody passes more arguments than this without saying so.
const HIGHEST_UNDECLARED: usize = 2;

/// Whether a host fills some of a call's arguments into this text of a skill's.
pub fn are_in(text: &str, skill: &Skill) -> bool {
    let mut names = skill.arguments.iter();
    text.contains("$ARGUMENTS")
        || NUMBERED.is_match(text)
        || names.any(|name| text.contains(&format!("${name}")))
}

/// Each `$1` and the like in a line of a skill's body, from 1, that is not meant as an argument.
pub fn unmeant_in(skill: &Skill, number: usize) -> Vec<&str> {
    let Some(line) = skill.body.lines().nth(number - 1) else {
        return Vec::new();
    };
    let is_declared = skill.front_matter.contains_key("argument-hint")
        || !skill.arguments.is_empty()
        || skill.body.contains("$ARGUMENTS");
    let is_other_code = match language_at(&skill.body, number) {
        None => false,
        Some("" | "sh" | "bash" | "shell" | "zsh" | "console") => IN_A_SCRIPT.is_match(line),
        Some(language) => !matches!(language, "text" | "md" | "markdown"),
    };
    let is_unmeant = |found: &regex::Match| {
        // The host takes the backslash off `\$1`, which is how one asks for the text itself.
        let Some(digits) = found.as_str().strip_prefix('$') else {
            return false;
        };
        let is_high = digits
            .parse()
            .map_or(true, |n: usize| n > HIGHEST_UNDECLARED);
        digits.len() > 1
            || AFTER_PRICE.is_match(&line[found.end()..])
            || OWN_DOLLARS.is_match(line)
            || (!is_declared && (is_high || is_other_code || MONEY_WORD.is_match(line)))
    };
    let found = NUMBERED.find_iter(line).filter(is_unmeant);
    found.map(|found| found.as_str()).collect()
}

/// The line of a body, from 1, at which `$1` stands for the first argument and has got the
/// `second`. Claude Code once counted from 1, and now counts from 0.
pub fn shifted(body: &str, second: &str, received: &[String]) -> Option<usize> {
    if body.contains("$0") || body.contains("$ARGUMENTS") {
        return None;
    }
    let has_got_second = |line: &str| {
        let before = line
            .split_once("$1")
            .map_or("", |(before, _)| before.trim_start());
        let filled = format!("{before}{second}");
        !before.is_empty() && received.iter().any(|text| text.contains(&filled))
    };
    Some(body.lines().position(has_got_second)? + 1)
}

/// The language of the block of code that a line, from 1, is in. `None` outside one.
fn language_at(body: &str, number: usize) -> Option<&str> {
    super::text::with_languages(body).nth(number - 1)?.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_that_counts_from_one_is_shifted_only_where_the_host_counts_from_zero() {
        let line = |body, got: &str| shifted(body, "two", &[got.to_owned()]);
        assert_eq!(line("Go.\nFix #$1 as $2.", "Fix #two as $2."), Some(2));
        assert_eq!(line("Fix #$1 as $2.", "one two\nFix #one as two."), None);
        assert_eq!(line("Take $0.\nFix #$1.", "Fix #two."), None);
    }

    #[test]
    fn a_number_is_an_argument_unless_it_is_a_price_or_belongs_to_a_program() {
        for (body, number, expected) in [
            ("Fix issue $0 on branch $1.", 1, ""),
            ("```sh\ngh issue view $0\n```", 2, ""),
            ("It costs \\$1.00.", 1, ""),
            ("Deploy $3 to $4.\nAll of it: $ARGUMENTS", 1, ""),
            ("A hose costs $1.", 1, "$1"),
            ("From $1.50 to $20, for $0.\n$ARGUMENTS", 1, "$1 $20"),
            ("Run `awk '{print $1}'`.\n$ARGUMENTS", 1, "$1"),
            ("```sql\nWHERE id = $1\n```", 2, "$1"),
            ("```bash\ncd \"$(dirname \"$0\")\"\n```", 2, "$0"),
            ("```js\n```\nReview $1.", 3, ""),
        ] {
            let skill = Skill {
                body: body.into(),
                ..Skill::default()
            };
            assert_eq!(unmeant_in(&skill, number).join(" "), expected, "{body}");
        }
    }
}

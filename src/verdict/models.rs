//! Where another model took the place of the one that a conversation began by asking for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::codes::codes;

codes! {
    /// Who chose another model.
    ChangedBy { Host, Provider }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ModelChange {
    pub by: ChangedBy,
    pub from: String,
    pub to: String,
}

impl ModelChange {
    /// `None` where both are names of one model.
    pub fn between(by: ChangedBy, from: &str, to: &str) -> Option<Self> {
        (!is_same_model(from, to)).then(|| Self {
            by,
            from: from.to_owned(),
            to: to.to_owned(),
        })
    }
}

/// Whether `answered` is `asked`, or its dated snapshot. Routers put a vendor in front of either.
pub fn is_same_model(asked: &str, answered: &str) -> bool {
    let bare = |name: &str| {
        let name = name.rsplit('/').next().unwrap_or(name);
        let name = name.strip_suffix("[1m]").unwrap_or(name);
        let name = name.strip_suffix(":latest").unwrap_or(name);
        name.strip_suffix("-latest").unwrap_or(name).to_lowercase()
    };
    let answered = bare(answered);
    // `-4` or `-6` would be another version, and a date has at least three digits.
    let is_date = |rest: &str| {
        rest.starts_with(['-', '@'])
            && rest[1..].chars().all(|c| c.is_ascii_digit() || c == '-')
            && rest[1..]
                .split('-')
                .next()
                .is_some_and(|part| part.len() >= 3)
    };
    answered
        .strip_prefix(&bare(asked))
        .is_some_and(|rest| rest.is_empty() || is_date(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_is_the_same_model_and_a_smaller_or_later_one_is_not() {
        for (asked, answered, expected) in [
            ("gpt-5", "gpt-5-2025-08-07", true),
            ("openai/GPT-5", "gpt-5", true),
            ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929", true),
            ("granite", "granite:latest", true),
            ("gpt-5", "gpt-5-mini", false),
            ("claude-opus-5", "claude-opus-5-6", false),
            ("claude-opus-5", "claude-opus-5-6-20261101", false),
            ("claude-opus-5", "qwen3-coder", false),
        ] {
            assert_eq!(is_same_model(asked, answered), expected, "{answered}");
        }
    }
}

//! Error text that may point to a refusal which the sandbox cannot see.
//!
//! Such words can stand in any file or test name, so they only add a hint to a failure.

use std::sync::LazyLock;

use regex::Regex;

use super::context::Context;
use crate::verdict::codes::Confinement;

/// A kind of error, and what it may mean.
struct Hint {
    pattern: Regex,
    applies: fn(&Context) -> bool,
    meaning: &'static str,
}

static HINTS: LazyLock<[Hint; 5]> = LazyLock::new(|| {
    let hint = |pattern: &str, applies, meaning| Hint {
        pattern: Regex::new(pattern).expect("a fixed pattern"),
        applies,
        meaning,
    };
    let always: fn(&Context) -> bool = |_| true;
    let at_partial: fn(&Context) -> bool = |context| context.confinement == Confinement::Partial;
    let on_macos: fn(&Context) -> bool = |context| {
        cfg!(not(target_os = "linux"))
            && context.confinement == Confinement::Partial
            && context.has_gateway
    };
    let denied = "(?:[Pp]ermission denied|EACCES|Operation not permitted|EPERM)";
    let folder = r"(?:^|[^\w.])/(?:private/|var/)?(?:tmp|dev/shm)\b";
    [
        hint(
            "[Nn]o space left on device|ENOSPC|Disk quota exceeded",
            always,
            "a full disk; check the space in the temporary folder",
        ),
        hint(
            "Cannot allocate memory|Cannot fork|fork: (?:retry: )?Resource temporarily",
            always,
            "a lack of memory or processes; try fewer --jobs",
        ),
        hint(
            "resolve host|ENOTFOUND|EAI_AGAIN|nodename nor servname",
            on_macos,
            "the network, which the sandbox does not give",
        ),
        hint(
            &format!("(?m){folder}.*{denied}|{denied}.*{folder}|SemLock"),
            at_partial,
            "a shared folder such as /tmp, which `partial` closes; use TMPDIR",
        ),
        hint(
            &format!(r"\b(?:listen|bind|socket)\b.*{denied}|Address family not supp|EAFNOSUPPORT"),
            at_partial,
            "a socket of a kind that only `full` gives",
        ),
    ]
});

/// The hint for a failed trial in which commands printed these texts, if there is one.
pub fn find<'a>(context: &Context, texts: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let mut hints = HINTS.iter().filter(|hint| (hint.applies)(context));
    let hint = hints.find(|hint| texts.clone().any(|text| hint.pattern.is_match(text)))?;
    Some(format!("hint: some output points to {}", hint.meaning))
}

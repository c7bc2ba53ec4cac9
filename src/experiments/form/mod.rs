//! Faults of form in a Markdown file's front matter, and the least edit that fixes each. No I/O.
//!
//! `lines` cuts the front matter into each key's lines, even where it is no YAML. `find` says what
//! is wrong with them, and `fix` edits them. A fault is often known by the fix that makes its lines
//! valid, so `find` tries those too. All work on the text as it was saved, so that all other bytes
//! stay as they are.

mod find;
mod fix;
mod lines;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use crate::files::text::line_at;
use crate::verdict::suspect::{Suspect, SuspectCode};
use find::flaws_as_found;
pub use fix::{fixed, with_entry, with_line};
use lines::{FENCE, Fences, parse};

/// A fault of form.
#[derive(Debug, Clone, PartialEq)]
pub struct FormFlaw {
    pub suspect: Suspect,
    /// Its author can only have meant what the fix makes of it.
    pub has_one_meaning: bool,
    /// With its file's fixes, the front matter is YAML and has nothing more to fix.
    pub ends_valid: bool,
}

/// The faults of form in `text`, which is that of `file`.
pub fn flaws(file: &str, text: &str) -> Vec<FormFlaw> {
    let mut found = flaws_as_found(file, text);
    if found.iter().any(|flaw| flaw.has_one_meaning) {
        let after = with_fixes(text, &found);
        let is_yaml = Fences::of(&after).is_some_and(|at| parse(&after[at.yaml]).is_some());
        let has_more = |flaw: &FormFlaw| flaw.has_one_meaning;
        let ends_valid = is_yaml && !flaws_as_found(file, &after).iter().any(has_more);
        found
            .iter_mut()
            .for_each(|flaw| flaw.ends_valid = ends_valid);
    }
    found
}

/// The text after each of these fixes that has one meaning.
fn with_fixes(text: &str, flaws: &[FormFlaw]) -> String {
    let safe = flaws.iter().filter(|flaw| flaw.has_one_meaning);
    let suspects = safe.map(|flaw| &flaw.suspect).sorted();
    suspects.fold(text.to_owned(), |text, one| {
        fixed(&text, one).unwrap_or(text)
    })
}

/// What in a file's front matter may be behind a fault: its flaws, and a `---` inside it. That is
/// valid YAML, and only some hosts end the front matter there.
pub fn suspects(file: &str, text: &str) -> Vec<Suspect> {
    let inner = Fences::of(text).and_then(|at| Some(at.yaml.start + text[at.yaml].find(FENCE)?));
    let inner = inner.map(|at| {
        SuspectCode::InnerFence
            .in_file(file)
            .at_line(line_at(text, at))
    });
    let flaws = flaws_as_found(file, text).into_iter();
    flaws.map(|flaw| flaw.suspect).chain(inner).collect()
}

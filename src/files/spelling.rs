//! Whether a key or a value that a user wrote is a typo of one that has an effect.

/// A name with more letters than this may have two typos, and still be no other word. In a shorter
/// one, two can turn `reject` into `project`.
const SHORT_NAME_LETTERS: usize = 8;

/// Whether `written` is `known`, but for letter case, separators or a typo.
pub fn is_near(written: &str, known: &str) -> bool {
    let (written, known) = (letters_of(written), letters_of(known));
    let most_typos = 1 + usize::from(known.len() > SHORT_NAME_LETTERS);
    strsim::osa_distance(&written, &known) <= most_typos
}

/// Whether `written` is near `meant`, and is not that itself.
pub fn is_typo_of(written: &str, meant: &str) -> bool {
    written != meant && is_near(written, meant)
}

/// A name in lower case, and without what separates its words.
pub fn letters_of(name: &str) -> String {
    name.replace(['_', '-', ' '], "").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_may_have_one_typo_and_a_long_one_two() {
        for (written, meant, expected) in [
            ("hooks", "hooks", false),
            ("Hooks", "hooks", true),
            ("hokos", "hooks", true),
            ("project", "reject", false),
            ("NotebookEdit", "Notebook", false),
            ("Allowed Tools", "allowed-tools", true),
            ("discripton", "description", true),
            ("desc", "description", false),
        ] {
            assert_eq!(is_typo_of(written, meant), expected, "{written}");
        }
    }
}

//! What the input of a tool call says about the text that the call returns.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::files::json::strings;

/// What separates the commands of a script. A pipe does not: `cat FILE | grep WORD` is one search.
static SEPARATOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r";|&&|\|\||\n|\\n").expect("a fixed pattern"));
static SEARCH_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(?:^|[\s|('"`/])(?:[ef]?grep|rg|ag|ack)\s"#).expect("a fixed pattern")
});
static SKILL_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[^ \t'"`=:(),|&<>\\]*SKILL\.md"#).expect("a fixed pattern"));

/// What a call set out to do, as far as skills go.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Intent {
    /// It runs a search, so some of its output may be scattered hits.
    pub searches: bool,
    /// The paths of the `SKILL.md` files that it names, other than to search them.
    pub opens: Vec<PathBuf>,
}

impl Intent {
    pub fn of(input: &Value) -> Self {
        // The search tools of all hosts call their query `pattern`.
        if input.get("pattern").is_some() {
            return Self {
                searches: true,
                opens: Vec::new(),
            };
        }
        let mut intent = Self::default();
        for command in texts_of(input)
            .iter()
            .flat_map(|text| SEPARATOR.split(text))
        {
            if SEARCH_PROGRAM.is_match(command) {
                intent.searches = true;
            } else if command.contains("SKILL.md") {
                let paths = SKILL_FILE.find_iter(command);
                intent
                    .opens
                    .extend(paths.map(|path| PathBuf::from(path.as_str())));
            }
        }
        intent
    }
}

/// The texts of an input, without the description that a model gives of its own command.
fn texts_of(input: &Value) -> Vec<String> {
    let Some(fields) = input.as_object() else {
        return strings(input).into_iter().map(str::to_owned).collect();
    };
    let acted_on = fields.iter().filter(|(name, _)| *name != "description");
    // A list is a program with its arguments.
    acted_on
        .map(|(_, value)| strings(value).join(" "))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_read_is_told_from_a_search() {
        let code = r#"text(await tools.exec_command({cmd: "head -n 9 a/SKILL.md"}))"#;
        for (input, searches, opens) in [
            (
                json!({"file_path": "/w/a/SKILL.md", "limit": 9}),
                false,
                vec!["/w/a/SKILL.md"],
            ),
            (
                json!({"cmd": "cat a/SKILL.md 'b/SKILL.md'"}),
                false,
                vec!["a/SKILL.md", "b/SKILL.md"],
            ),
            (
                json!({"cmd": "cat SKILL.md", "workdir": "a"}),
                false,
                vec!["SKILL.md"],
            ),
            (json!(code), false, vec!["a/SKILL.md"]),
            (
                json!({"pattern": "tax", "path": "a/SKILL.md"}),
                true,
                vec![],
            ),
            (
                json!({"command": ["rg", "tax", "a/SKILL.md"]}),
                true,
                vec![],
            ),
            (
                json!({"command": "cat a/SKILL.md | grep tax", "description": "Read SKILL.md"}),
                true,
                vec![],
            ),
            (
                json!({"cmd": "rg --files && sed -n 1,80p a/SKILL.md"}),
                true,
                vec!["a/SKILL.md"],
            ),
            (json!({"cmd": "cargo test --flag x"}), false, vec![]),
        ] {
            let opens = opens.into_iter().map(PathBuf::from).collect();
            assert_eq!(Intent::of(&input), Intent { searches, opens }, "{input}");
        }
    }
}

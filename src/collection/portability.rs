//! Warnings about a skill that is valid, and will not work for all of its users.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Collection;
use super::links;
use super::problem::{Code, Problem};
use super::skill::Skill;
use super::validate::CheckedSkill;
use crate::files::text::line_at;
use crate::files::tree::File;
use crate::files::without_dots;

static PLUGIN_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{?[A-Z]+_PLUGIN_ROOT\}?").expect("a fixed pattern"));
/// What stands before the path of a script that is started as a program: the start of a command,
/// and then perhaps the skill's own folder.
static COMMAND_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^\s*(?:\$ )?|(?<code>`)|&& |; |\| |\$\()"?(?<folder>[^\s`"(\[|;]*/)?$"#)
        .expect("a fixed pattern")
});
/// A path in a sentence is a command only after such a word. Otherwise it is a mention.
static RUN_WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:\b(?:run|execute|call|invoke|start)\b[^.`]*|!)$").expect("a fixed pattern")
});

/// An interpreter, and then perhaps the folder of its script.
static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\b)(?:sh|bash|python3?|node|uv run) [^ `]*$").expect("a fixed pattern")
});

/// The warnings for a skill of this collection.
pub fn problems(checked: &CheckedSkill, collection: &Collection) -> Vec<Problem> {
    let skill = &checked.skill;
    let mut found = Vec::new();
    for (script, line) in started_scripts(skill) {
        if !skill.files.0[script].executable {
            let message = format!(
                "`{}` is started here, and is not executable; run `chmod +x` on it and commit that",
                script.display()
            );
            found.push((Code::ScriptNotExecutable, line, message));
        }
    }
    let in_one_layout = links_in_one_layout(skill, collection)
        .into_iter()
        .chain(variable_in_one_layout(skill, collection));
    found.extend(in_one_layout.map(|(line, message)| (Code::LayoutDependent, line, message)));
    let in_file = |(code, line, message): (Code, usize, String)| {
        Problem::new(code, &skill.file, checked.body_line + line - 1, message)
    };
    found.into_iter().map(in_file).collect()
}

/// The skill's scripts that its body starts as programs, each with the line of the body that does.
pub fn started_scripts(skill: &Skill) -> Vec<(&Path, usize)> {
    let files = skill.files.0.iter();
    files
        .filter_map(|(path, file)| {
            Some((path.as_path(), line_that_starts(&skill.body, path, file)?))
        })
        .collect()
}

/// The line of a body that starts this file as a program, if it is a script and one does.
pub fn line_that_starts(body: &str, path: &Path, file: &File) -> Option<usize> {
    let written = path.to_str()?;
    if !file.bytes.starts_with(b"#!") && !written.ends_with(".sh") {
        return None;
    }
    let mut mentions = body.match_indices(written).map(|(at, _)| at);
    // Where the body shows the command with its interpreter, "run `it`" elsewhere means that one.
    let shows_how = mentions.clone().any(|at| {
        let before = body[..at].rsplit('\n').next().unwrap_or_default();
        INTERPRETER.is_match(before)
    });
    let is_bare =
        |at: usize| body[..at].ends_with('`') && body[at + written.len()..].starts_with('`');
    let at = mentions
        .find(|at| is_command_at(body, *at, written.len()) && !(shows_how && is_bare(*at)))?;
    Some(line_at(body, at))
}

fn is_command_at(body: &str, at: usize, length: usize) -> bool {
    let before = body[..at].rsplit('\n').next().unwrap_or_default();
    let after = &body[at + length..];
    let Some(start) = COMMAND_START.captures(before) else {
        return false;
    };
    if after.starts_with(|c: char| c.is_alphanumeric() || "-_./".contains(c)) {
        return false;
    }
    let has_arguments = after.trim_start_matches('"').starts_with(' ');
    match start.name("code") {
        Some(tick) => has_arguments || RUN_WORD.is_match(&before[..tick.start()]),
        // A line that starts with a bare path may be one of a list of files.
        None => {
            start.name("folder").is_some() || after.starts_with(" -") && !after.starts_with(" - ")
        }
    }
}

/// The links to files that are in the repository, and are not installed with the skill.
fn links_in_one_layout(skill: &Skill, collection: &Collection) -> Vec<(usize, String)> {
    if collection.lies_in_place || !skill.body.contains("../") {
        return Vec::new();
    }
    let mut plugins = collection.plugins.values().flatten();
    let plugin = plugins.find(|plugin| plugin.has_skill(skill));
    let mut found = Vec::new();
    for link in links::relative(&skill.body) {
        let target = without_dots(&collection.root.join(skill.folder()).join(&link.path));
        let is_below = |folder: &Path| target.starts_with(collection.root.join(folder));
        let is_in_a_skill = target.ancestors().any(|above| {
            above.starts_with(&collection.root) && above.join(super::find::SKILL_FILE).exists()
        });
        let where_not = match plugin {
            Some(plugin) if !is_below(&plugin.folder) => "the plugin",
            None if !is_in_a_skill => "the skills' own folders",
            _ => continue,
        };
        if target.exists() {
            let message = format!(
                "the link to `{}` leaves {where_not}, so it works only in this repository; move \
                 the file in",
                link.written
            );
            found.push((link.line, message));
        }
    }
    found
}

/// A variable that only a plugin has, or a path that only a repository has, in the other layout.
fn variable_in_one_layout(skill: &Skill, collection: &Collection) -> Option<(usize, String)> {
    let body = &skill.body;
    if skill.plugins.is_empty() {
        // Most bodies have none, and then the pattern is never compiled.
        if !body.contains("_PLUGIN_ROOT") {
            return None;
        }
        let variable = PLUGIN_VARIABLE.find(body)?;
        let message = format!(
            "`{}` is filled in only for a plugin, and this skill is in none; name its files from \
             its own folder",
            variable.as_str()
        );
        return Some((line_at(body, variable.start()), message));
    }
    for root in collection.conventions.skill_roots() {
        let path = format!("{root}/{}", skill.place.display());
        let goes_on = |at: usize| {
            body[at + path.len()..].starts_with(|c: char| c.is_alphanumeric() || "-_".contains(c))
        };
        let mut mentions = body.match_indices(&path).map(|(at, _)| at);
        if let Some(at) = mentions.find(|at| !goes_on(*at)) {
            let message = format!(
                "`{path}` is not where a plugin is installed; name the skill's files from its own \
                 folder"
            );
            return Some((line_at(body, at), message));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::{folder_with_skills, load, skill_text};

    fn warnings(body: &str, is_plugin: bool) -> Vec<Code> {
        let fixture = folder_with_skills(&["skills/b"]);
        fixture.write("skills/a/SKILL.md", skill_text("a", "Helps") + body);
        fixture.write("skills/a/scripts/go.sh", "#!/bin/sh\n");
        fixture.write("docs/guide.md", "");
        if is_plugin {
            fixture.write(".one/plugin.json", "{}");
        }
        let problems = load(&fixture).problems;
        problems.iter().map(|problem| problem.code).collect()
    }

    #[test]
    fn a_script_needs_its_mode_only_where_it_is_started_as_a_program() {
        for body in [
            "Run `scripts/go.sh` now.",
            "```\n./scripts/go.sh\n```",
            "Use `${CLAUDE_SKILL_DIR}/scripts/go.sh --all`.",
            "cd x && ./scripts/go.sh",
        ] {
            assert_eq!(warnings(body, false), [Code::ScriptNotExecutable], "{body}");
        }
        for body in [
            "Run `bash scripts/go.sh`.",
            "Type `bash <here>/scripts/go.sh -a`. Always run `scripts/go.sh` first.",
            "See [it](scripts/go.sh).",
            "- `scripts/go.sh`: does it all",
            "scripts/go.sh - does it all",
        ] {
            assert_eq!(warnings(body, false), [], "{body}");
        }
    }

    #[test]
    fn what_works_in_one_layout_is_reported_in_the_other() {
        let for_plugin = ["[x](../../docs/guide.md)", "cat ${CLAUDE_PLUGIN_ROOT}/x"];
        for body in for_plugin {
            assert_eq!(warnings(body, false), [Code::LayoutDependent], "{body}");
            assert_eq!(warnings(body, true), [], "{body}");
        }
        let for_repository = "cat .one/skills/a/notes.md";
        assert_eq!(warnings(for_repository, true), [Code::LayoutDependent]);
        assert_eq!(warnings(for_repository, false), []);
        assert_eq!(warnings("[x](../b/SKILL.md)", false), []);
        for body in ["cd ~/.one/skills/a", "cd \"$HOME/.two/skills/a\" && make"] {
            assert_eq!(warnings(body, true), [Code::LayoutDependent], "{body}");
        }
        assert_eq!(warnings("cd ~/.one/skills/another", true), []);
    }
}

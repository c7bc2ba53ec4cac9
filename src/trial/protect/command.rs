//! Following a verifier's command to the tools and the scripts that it runs: through the canary's
//! scripts, the workspace's, `package.json` and makefiles.
//!
//! It reads only what the agent was given. It is no shell: it splits lines into commands, and
//! looks at their words.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::given::Given;
use super::rules::{self, PACKAGE_MANAGERS, pattern};
use crate::case::{Case, Program, Verifier};
use crate::files::tree::Tree;
use crate::files::without_dots_inside;
use crate::files::{name_of, text};

/// What stands before the program that a command is about: keywords, launchers, interpreters,
/// options, numbers and variables.
static BEFORE_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[-$].*|\w+=.*|[\d.]+[smh]?|[!.{]|if|then|elif|else|do|while|until|source|exec|env|
          command|time|timeout|nice|xargs|npx|bunx|cross-env|c8|nyc|uv|poetry|pipenv|pdm|bundle|
          coverage|run|(?:.*/)?(?:(?:ba|z|da|k)?sh|node|tsx|ts-node|deno|bun|python[\d.]*|ruby|
          perl|php|lua|Rscript))$",
    )
});
/// The end of a simple command.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"&&|\|\||\$\(|[;|()`\n]|\z"));
/// Standard output goes to a file.
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[^2])>\s*[^\s&>/]"));
/// Ways to say "this script's folder" or "the workspace".
static HERE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\$\(dirname[^)]*\)|\$\{0%/\*\}|\$\{?(?:PWD|CANARY_DIR)\}?|\$\((?:pwd|CURDIR)\)")
});
/// The name of a script that judges, whatever is done with its output.
static JUDGES_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:run[-_])?(?:checks?|verify|judge|grade|ci)(?:\.|$)"));
/// A line that shows the same of a script.
static RUNS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:(?:npm|pnpm|yarn|run|cargo|go|make)\s+test|pytest|unittest|jest|vitest|mocha)\b")
});
/// An interpreter's option that takes the next word, as in `bash -eo pipefail`.
static TAKES_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^-(?:[a-z]*o|W|X)$"));
static STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([^"]*)"|'([^']*)'|`([^`]*)`"#));
static MAKE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$[({](\w+)[)}]"));

/// Programs whose arguments are tests.
const TEST_RUNNERS: [&str; 11] = [
    "--test", "jest", "vitest", "mocha", "ava", "tap", "tape", "pytest", "unittest", "bats",
    "rspec",
];
/// Options whose value is a file of settings, or code that is loaded before the tests.
const FILE_OPTIONS: [&str; 9] = [
    "-c",
    "-f",
    "-r",
    "--config",
    "--file",
    "--require",
    "--import",
    "--setupFiles",
    "--env-file",
];
/// Programs whose arguments are text, and name no tool.
const TEXT_PROGRAMS: [&str; 5] = ["echo", "printf", "grep", "test", "["];
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];

#[derive(Debug, Default)]
pub struct TestCommand {
    /// Every word of every command that is reached, without its folders.
    words: BTreeSet<String>,
    /// The workspace's files that judge: scripts, and the tests and settings that a command names.
    pub files: BTreeSet<PathBuf>,
    /// The targets of make that are reached, which a file of that name would make up to date.
    pub make_targets: BTreeSet<String>,
}

impl TestCommand {
    pub fn follow(case: &Case, verifier: &Verifier, given: &Given) -> Self {
        let mut reader = CommandReader {
            given,
            canary_files: &verifier.files,
            case,
            found: Self::default(),
            already_read: BTreeSet::new(),
        };
        if let Program::Command(words) = &verifier.program {
            reader.read_shell(&words.join(" "), Path::new(""));
            // A word of the command itself may have spaces in it.
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            if !words.contains(&"-c") {
                reader.read_command(&words, &[PathBuf::new()], true);
            }
        }
        // Each script or recipe may call further ones.
        loop {
            let before = reader.already_read.len();
            reader.read_package_scripts();
            reader.read_makefiles();
            if reader.already_read.len() == before {
                return reader.found;
            }
        }
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    pub fn mentions_any(&self, words: &str) -> bool {
        words.split_whitespace().any(|word| self.mentions(word))
    }

    /// Whether it runs the script of a `package.json` that has this name. `scripts` are the ones
    /// that were given: a script that was not is the agent's to write, unless it runs around one
    /// that was.
    pub fn runs_script(&self, name: &str, scripts: &Value) -> bool {
        let is_called = |name: &str| {
            let is_matched = |word: &String| {
                let start = word.trim_end_matches('*');
                start.len() < word.len() && !start.is_empty() && name.starts_with(start)
            };
            scripts.get(name).is_some()
                && (self.mentions(name)
                    || (name == "test" && self.mentions_any("t tst it cit"))
                    || self.words.iter().any(is_matched))
        };
        let main = name.strip_prefix("pre").or(name.strip_prefix("post"));
        is_called(name)
            || main.is_some_and(is_called)
            || (INSTALL_SCRIPTS.contains(&name) && self.mentions_any("install i ci it cit"))
    }
}

struct CommandReader<'a> {
    given: &'a Given<'a>,
    canary_files: &'a Tree,
    case: &'a Case,
    found: TestCommand,
    /// Each file, with the name of a script or a target in it, or with none for all of it.
    already_read: BTreeSet<(PathBuf, String)>,
}

impl CommandReader<'_> {
    fn read_shell(&mut self, script: &str, folder: &Path) {
        let mut lines = script
            .lines()
            .filter(|it| !it.trim_start().starts_with('#'));
        let script = lines.join("\n").replace("\\\n", " ");
        let script = HERE.replace_all(&script, ".").replace(['"', '\''], "");
        // A path may count from any folder that the script has been in.
        let mut folders = vec![folder.to_owned(), PathBuf::new()];
        let (mut start, mut is_captured) = (0, false);
        for end in SEPARATOR.find_iter(&script) {
            let line = &script[start..end.start()];
            let words: Vec<_> = line.split_whitespace().collect();
            for (option, target) in words.iter().tuple_windows() {
                if matches!(*option, "cd" | "-C" | "--prefix") {
                    let entered = folders.iter().find_map(|from| {
                        without_dots_inside(&from.join(target))
                            .filter(|to| self.given.has_any_at(to))
                    });
                    folders.splice(..0, entered);
                }
            }
            // A program whose output is looked at is the one under test. One whose exit code is
            // all that counts is a test.
            let is_output_used = is_captured || end.as_str() == "|" || REDIRECTION.is_match(line);
            self.read_command(&words, &folders, !is_output_used);
            is_captured = end.as_str() == "$(" || (end.as_str() == "`" && !is_captured);
            start = end.end();
        }
    }

    fn read_command(&mut self, words: &[&str], folders: &[PathBuf], is_judge: bool) {
        let is_option_value = |at: usize| {
            let before = if at > 0 { words[at - 1] } else { "" };
            // After a shell's `-c` comes the program itself.
            (FILE_OPTIONS.contains(&before) && before != "-c") || TAKES_VALUE.is_match(before)
        };
        let program_at = (0..words.len())
            .find(|at| !BEFORE_PROGRAM.is_match(words[*at]) && !is_option_value(*at));
        let program = program_at.map_or(String::new(), |at| name_of(Path::new(words[at])));
        if TEXT_PROGRAMS.contains(&program.as_str())
            && !words[program_at.unwrap_or(0)].contains('/')
        {
            return;
        }
        let names = words.iter().map(|word| name_of(Path::new(word)));
        let names: Vec<_> = names.collect();
        let runs_tests = names.iter().any(|name| TEST_RUNNERS.contains(&&**name));
        // What a solution passes a comparison without changing is the expected side of it.
        let compares = self.case.solution.is_some() && matches!(&*program, "diff" | "cmp");
        let takes_settings = runs_tests || matches!(&*program, "make" | "gmake");
        self.found.words.extend(names);
        for (at, word) in words.iter().enumerate() {
            let (option, value) = match word.split_once('=') {
                Some(pair) => pair,
                None => (if at > 0 { words[at - 1] } else { "" }, *word),
            };
            let is_program = program_at == Some(at);
            if is_program {
                self.read_canary_file(value);
            }
            let is_settings = FILE_OPTIONS.contains(&option)
                && (takes_settings || program_at.is_some_and(|program| at < program));
            // The value of another option, such as a file to measure coverage of, is no test.
            let is_test = runs_tests && (!option.starts_with("--") || option == "--test");
            let is_protected = (is_program && is_judge) || is_settings || is_test || compares;
            for file in self.files_named(value, folders, is_test) {
                if is_protected || (is_program && self.is_plainly_a_judge(&file)) {
                    self.add_file(file, is_program);
                }
            }
        }
    }

    fn is_plainly_a_judge(&self, script: &Path) -> bool {
        JUDGES_NAME.is_match(&name_of(script))
            || rules::is_collected_test(script)
            || (self.given.text(script)).is_some_and(|text| RUNS_TESTS.is_match(&text))
    }

    fn files_named(&self, word: &str, folders: &[PathBuf], may_be_glob: bool) -> Vec<PathBuf> {
        let mut paths = folders
            .iter()
            .filter_map(|it| without_dots_inside(&it.join(word)));
        if may_be_glob && word.contains('*') {
            let globs = paths.filter_map(|path| glob::Pattern::new(path.to_str()?).ok());
            let globs: Vec<_> = globs.collect();
            let is_named = |path: &&Path| globs.iter().any(|glob| glob.matches_path(path));
            return self.given.paths().filter(is_named).map_into().collect();
        }
        Vec::from_iter(paths.find(|path| self.given.has(path)))
    }

    fn add_file(&mut self, file: PathBuf, is_run: bool) {
        self.found.files.insert(file.clone());
        if !self.already_read.insert((file.clone(), String::new())) {
            return;
        }
        let folder = file.parent().unwrap_or(Path::new(""));
        if let Some(target) = self.given.link_target(&file) {
            if let Some(target) = without_dots_inside(&folder.join(target)) {
                self.add_file(target, is_run);
            }
        } else if is_run
            && !rules::is_dependency(&file)
            && let Some(text) = self.given.text(&file)
        {
            let judges = self.found.files.clone();
            self.read_script(&file, &text, folder);
            // What the code under test runs is more of that code.
            if super::is_changed_by_solution(self.case, &file) && !rules::is_collected_test(&file) {
                self.found.files = judges;
            }
        }
    }

    fn read_canary_file(&mut self, word: &str) {
        if let Some(name) = word.strip_prefix("./")
            && let Some(file) = self.canary_files.get(name)
            && let Ok(text) = text::decode(&file.bytes)
            && self.already_read.insert((word.into(), "canary".to_owned()))
        {
            self.read_script(Path::new(name), &text, Path::new(""));
        }
    }

    fn read_script(&mut self, file: &Path, text: &str, folder: &Path) {
        let first_line = text.lines().next().unwrap_or_default();
        let is_shell = match first_line.strip_prefix("#!") {
            Some(line) => line.split_whitespace().any(|word| word.ends_with("sh")),
            None => file.extension().is_none_or(|it| it == "sh" || it == "bash"),
        };
        if is_shell {
            return self.read_shell(text, folder);
        }
        // In another language, only strings that start a known tool are taken for a command.
        for line in text.lines() {
            let strings = STRING.captures_iter(line);
            let command = strings.map(|found| found.extract::<1>().1[0]).join(" ");
            let mut words = command.split_whitespace();
            let program = words.find(|word| !BEFORE_PROGRAM.is_match(word));
            if program.is_some_and(rules::is_tool) {
                self.read_shell(&command, folder);
            }
        }
        // A script can also be a runner itself.
        for runner in ["pytest", "unittest"] {
            if text.contains(&format!("import {runner}")) {
                self.found.words.insert(runner.to_owned());
            }
        }
    }

    /// The project's own files that have one of these names, each with its folder and its text.
    fn files_called(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<(PathBuf, PathBuf, String)> {
        let paths = self.given.paths();
        paths
            .filter(|path| is_wanted(path) && !rules::is_dependency(path))
            .filter_map(|it| Some((it.to_owned(), it.parent()?.to_owned(), self.given.text(it)?)))
            .collect()
    }

    fn read_package_scripts(&mut self) {
        if !self.found.mentions_any(PACKAGE_MANAGERS) {
            return;
        }
        for (file, folder, text) in self.files_called(|path| path.ends_with("package.json")) {
            let package: Value = serde_json::from_str(&text).unwrap_or_default();
            let scripts = &package["scripts"];
            for (name, script) in scripts.as_object().into_iter().flatten() {
                if self.found.runs_script(name, scripts)
                    && self.already_read.insert((file.clone(), name.clone()))
                {
                    self.read_shell(script.as_str().unwrap_or_default(), &folder);
                }
            }
        }
    }

    fn read_makefiles(&mut self) {
        if !self.found.mentions_any("make gmake") {
            return;
        }
        let named = self.found.files.clone();
        let is_makefile = |path: &Path| rules::is_makefile(path) || named.contains(path);
        for (file, folder, text) in self.files_called(is_makefile) {
            let rules = make_rules(&text);
            let is_called = |rule: &MakeRule| self.found.mentions_any(&rule.targets);
            // With no target named, make takes the first.
            let has_called_rule = rules.iter().any(is_called);
            for (at, rule) in rules.iter().enumerate() {
                if (self.found.mentions_any(&rule.targets) || (at == 0 && !has_called_rule))
                    && self
                        .already_read
                        .insert((file.clone(), format!("rule {at}")))
                {
                    let words = |text: &str| text.split_whitespace().map_into().collect_vec();
                    self.found.make_targets.extend(words(&rule.targets));
                    self.found.words.extend(words(&rule.targets));
                    self.found.words.extend(words(&rule.prerequisites));
                    self.read_shell(&rule.recipe, &folder);
                }
            }
        }
    }
}

struct MakeRule {
    targets: String,
    prerequisites: String,
    recipe: String,
}

/// The rules of a makefile, with its plain variables filled in.
fn make_rules(text: &str) -> Vec<MakeRule> {
    let mut variables = std::collections::BTreeMap::from([("MAKE".to_owned(), "make".to_owned())]);
    let mut rules = Vec::<MakeRule>::new();
    for line in text.replace("\\\n", " ").lines() {
        let line = MAKE_VARIABLE.replace_all(line, |found: &regex::Captures| {
            let value = variables.get(&found[1]).cloned();
            value.unwrap_or_else(|| format!("${}", &found[1]))
        });
        let head = line.split(';').next().unwrap_or_default();
        if let (Some(command), Some(rule)) = (line.strip_prefix('\t'), rules.last_mut()) {
            rule.recipe += &format!("\n{}", command.trim_start_matches(['@', '-', '+', ' ']));
        } else if let Some((name, value)) = head.split_once('=') {
            let name = name.trim_matches([' ', ':', '?', '+']);
            variables.insert(name.to_owned(), value.trim().to_owned());
        } else if let Some((targets, prerequisites)) = head.split_once(':')
            && !targets.starts_with(['.', '#'])
        {
            rules.push(MakeRule {
                targets: targets.to_owned(),
                prerequisites: prerequisites.to_owned(),
                recipe: line[head.len()..]
                    .trim_start_matches([';', ' ', '@'])
                    .into(),
            });
        }
    }
    rules
}

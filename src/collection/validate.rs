//! Reads a `SKILL.md` and checks it against the Agent Skills specification (agentskills.io).

use std::path::{Path, PathBuf};

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::find::{SKILL_FILE, SkillFolder};
use super::front_matter::{self, FrontMatter};
use super::links;
use super::problem::{Code, Problem};
use super::skill::{ENTRY_SEPARATOR_CHARS, MAX_ENTRY_CHARS, Quirk, Skill};
use crate::files::json::strings;
use crate::files::spelling::is_typo_of;
use crate::files::text::{self, ParseError};
use crate::files::tree::Tree;
use crate::files::{MIB, name_of};

const MAX_NAME_CHARS: usize = 64;
pub const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_COMPATIBILITY_CHARS: usize = 500;
const MAX_SKILL_FILE_BYTES: usize = 4 * MIB as usize;

/// A skill, filled in as far as it could be read, and the problems found in it.
pub struct CheckedSkill {
    pub skill: Skill,
    pub problems: Vec<Problem>,
    /// The line of the `SKILL.md` on which its body starts.
    pub body_line: usize,
}

impl CheckedSkill {
    /// Checks a skill on disk, whose `files` have been read from `folder`.
    ///
    /// If `must_match_folder` is false, the skill is installed under its own name instead.
    pub fn from_folder(
        root: &Path,
        folder: &SkillFolder,
        files: Tree,
        must_match_folder: bool,
    ) -> Self {
        let relative = folder.path.strip_prefix(root).unwrap_or(&folder.path);
        let mut checked = Self::new(
            relative.join(&folder.file_name),
            folder.place.clone(),
            files,
        );
        if folder.skill_file().is_symlink() {
            checked.warn(Quirk::LinkedFile, 1, "");
        }
        let real = folder.real.strip_prefix(root).unwrap_or(relative);
        real.clone_into(&mut checked.skill.real_folder);
        checked.body_line = checked.check(must_match_folder);
        for (line, target) in links::broken(&checked.skill.body, &folder.path) {
            let message = format!("the link to `{target}` leads nowhere");
            checked.report(Code::BrokenLink, checked.body_line + line - 1, message);
        }
        checked
    }

    /// Checks a skill that is not on disk. Its links are not checked.
    pub fn from_memory(place: PathBuf, files: Tree) -> Self {
        let mut checked = Self::new(place.join(SKILL_FILE), place, files);
        checked.check(true);
        checked
    }

    fn new(file: PathBuf, place: PathBuf, files: Tree) -> Self {
        let skill = Skill {
            id: name_of(&place),
            name: name_of(&place),
            file,
            place,
            digest: files.digest(),
            files,
            ..Skill::default()
        };
        Self {
            skill,
            problems: Vec::new(),
            body_line: 1,
        }
    }

    fn report(&mut self, code: Code, line: usize, message: impl Into<String>) {
        self.problems
            .push(Problem::new(code, &self.skill.file, line, message));
    }

    /// Records a quirk, and reports it with its advice followed by `suffix`.
    fn warn(&mut self, quirk: Quirk, line: usize, suffix: &str) {
        self.skill.quirks.insert(quirk);
        self.report(
            Code::Quirk(quirk),
            line,
            format!("{}{suffix}", quirk.advice()),
        );
    }

    /// Checks the `SKILL.md`, and returns the line on which its body starts.
    fn check(&mut self, must_match_folder: bool) -> usize {
        let file_name = name_of(&self.skill.file);
        if file_name != SKILL_FILE {
            self.skill.quirks.insert(Quirk::LowerCaseFile);
            let advice = Quirk::LowerCaseFile.advice();
            self.report(
                Code::FileName,
                1,
                format!("{advice}: no host reads `{file_name}`"),
            );
        }
        // Claude Code and Gemini CLI do not look inside group folders.
        if self.skill.place.components().count() > 1 {
            let group = super::exclude::suggested_folder(&self.skill).display();
            self.warn(Quirk::GroupFolder, 1, &format!(" {group}"));
        }
        let text = match self.decode(&file_name) {
            Ok(text) => text,
            Err((code, error)) => {
                self.report(code, error.line, error.message);
                self.skill.quirks.insert(Quirk::Unreadable);
                return 1;
            }
        };
        match self.check_text(&text, must_match_folder) {
            Ok(body_line) => body_line,
            Err(error) => {
                self.report(Code::FrontMatter, error.line, error.message);
                self.skill.quirks.insert(Quirk::Unreadable);
                // Without it, any entry of a listing would seem to show the whole description.
                self.skill.written_description = front_matter::meant_description(&text);
                1
            }
        }
    }

    fn decode(&mut self, file_name: &str) -> Result<String, (Code, ParseError)> {
        let refuse = |code, message: &str| Err((code, ParseError::new(1, message)));
        let Some(file) = self.skill.files.get(file_name) else {
            return refuse(Code::Unreadable, "this is not a file");
        };
        let bytes = file.bytes.clone();
        if bytes.len() > MAX_SKILL_FILE_BYTES {
            return refuse(Code::TooLarge, "the file is over the limit of 4 MiB");
        }
        if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&bytes) {
            if encoding != encoding_rs::UTF_8 {
                let message = "the file is UTF-16, and hosts read UTF-8; save it as UTF-8";
                return refuse(Code::Unreadable, message);
            }
            // Codex drops such a skill, as do some versions of Claude Code.
            self.warn(Quirk::ByteOrderMark, 1, "");
        }
        text::decode(&bytes).map_err(|error| (Code::Unreadable, error))
    }

    /// Checks the decoded file, and returns the line on which its body starts.
    fn check_text(&mut self, text: &str, must_match_folder: bool) -> Result<usize, ParseError> {
        let (yaml, body) = front_matter::split(text)?;
        self.skill.body = body.to_owned();
        let front = FrontMatter::parse(yaml)?;
        self.check_name(&front, must_match_folder);
        self.check_description(&front);
        self.report_invalid_yaml(&front);
        self.check_optional_fields(&front);
        self.read_host_settings(&front);
        self.note_what_cuts_the_entry(&front);
        self.skill.front_matter = front.values;
        Ok(text::line_at(text, text.len() - body.len()))
    }

    fn note_what_cuts_the_entry(&mut self, front: &FrontMatter) {
        let last_listed = front.line("description").max(front.line("when_to_use"));
        let mut up_to_it = front.entries.iter().filter(|one| one.line <= last_listed);
        if up_to_it.any(|entry| entry.source.contains("---")) {
            self.skill.quirks.insert(Quirk::InnerFence);
        }
        let length = |key| front.text(key).map(|text| text.chars().count());
        if let (Some(description), Some(more)) = (length("description"), length("when_to_use"))
            && description + ENTRY_SEPARATOR_CHARS + more > MAX_ENTRY_CHARS
        {
            self.skill.quirks.insert(Quirk::LongEntry);
        }
    }

    /// Returns a field's text, or reports why there is none.
    fn required(&mut self, front: &FrontMatter, key: &str, missing: Code) -> Option<String> {
        if let Some(text) = front.text(key)
            && !text.is_empty()
        {
            return Some(text);
        }
        let mistyped = front
            .entries
            .iter()
            .find(|entry| is_typo_of(&entry.key, key));
        match (mistyped, front.value(key)) {
            (Some(entry), None) => {
                let message = format!("write `{}` as `{key}`", entry.key);
                self.report(missing, entry.line, message);
            }
            (_, Some(Value::Array(_) | Value::Object(_))) => {
                let message = format!("`{key}` must be text; quote it");
                self.report(missing, front.line(key), message);
            }
            _ => {
                let message = format!("`{key}` is required, and cannot be empty");
                self.report(missing, front.line(key), message);
            }
        }
        None
    }

    fn check_name(&mut self, front: &FrontMatter, must_match_folder: bool) {
        let Some(name) = self.required(front, "name", Code::NameMissing) else {
            return;
        };
        self.skill.name.clone_from(&name);
        let line = front.line("name");
        let normalized: String = name.nfkc().collect();
        if let Some(rule) = broken_name_rule(&normalized) {
            self.report(Code::NameInvalid, line, format!("the name `{name}` {rule}"));
            return;
        }
        let folder = name_of(&self.skill.place);
        if !must_match_folder {
            self.skill.place = PathBuf::from(&name);
        } else if !folder.nfkc().eq(normalized.chars()) {
            let message = format!("the name `{name}` must match its folder, `{folder}`");
            self.report(Code::NameDiffers, line, message);
        }
        self.skill.id = name;
    }

    fn check_description(&mut self, front: &FrontMatter) {
        let Some(description) = self.required(front, "description", Code::DescriptionMissing)
        else {
            self.skill.quirks.insert(Quirk::NoDescription);
            return;
        };
        let length = description.chars().count();
        if length > MAX_DESCRIPTION_CHARS {
            self.skill.quirks.insert(Quirk::LongDescription);
            let message = format!(
                "the description has {length} characters; the limit is {MAX_DESCRIPTION_CHARS}"
            );
            self.report(Code::DescriptionTooLong, front.line("description"), message);
        }
        self.skill.written_description.clone_from(&description);
        self.skill.description = description;
        let Some(entry) = front.entry("description") else {
            return;
        };
        let remedy = format!(": `{}`", entry.quoted());
        if entry.is_block() {
            // Before 2.0.77, Claude Code shows the model only the `>`.
            self.skill.quirks.insert(Quirk::BlockDescription);
        } else if entry.misplaced_line().is_some() {
            // That line is the mistake, and `report_invalid_yaml` says so.
        } else if entry.taken_as_text && entry.raw_value().contains(':') {
            // Copilot CLI drops such a skill, as do some versions of Claude Code and Codex.
            self.warn(Quirk::UnquotedColon, entry.line, &remedy);
        } else if entry.is_unquoted() && entry.raw_value().contains(" #") {
            self.skill.written_description = entry.raw_value();
            self.warn(Quirk::UnquotedHash, entry.line, &remedy);
        }
    }

    /// Reports each entry that is not YAML, unless `check_description` already has.
    fn report_invalid_yaml(&mut self, front: &FrontMatter) {
        let quirks = &self.skill.quirks;
        let description_reported =
            quirks.contains(&Quirk::UnquotedColon) || quirks.contains(&Quirk::UnquotedHash);
        for entry in &front.entries {
            if !entry.taken_as_text || (entry.key == "description" && description_reported) {
                continue;
            }
            let (index, remedy) = match entry.misplaced_line() {
                Some((index, remedy)) => (index, remedy.to_owned()),
                None => (0, format!("write `{}`", entry.quoted())),
            };
            let message = format!("this is not YAML, so a strict host drops the skill; {remedy}");
            self.report(Code::NotYaml, entry.line + index, message);
        }
    }

    fn check_optional_fields(&mut self, front: &FrontMatter) {
        if let Some(entry) = front.entry("compatibility") {
            let text = front.text("compatibility").unwrap_or_default();
            if !(1..=MAX_COMPATIBILITY_CHARS).contains(&text.chars().count()) {
                let message = format!(
                    "`compatibility` must be text of 1 to {MAX_COMPATIBILITY_CHARS} characters"
                );
                self.report(Code::FieldInvalid, entry.line, message);
            }
        }
        if let Some(metadata) = front.value("metadata")
            && !metadata.is_object()
        {
            let message = "`metadata` must be a mapping of keys to values";
            self.report(Code::FieldInvalid, front.line("metadata"), message);
        }
        for key in ["disable-model-invocation", "user-invocable"] {
            if front.value(key).is_some_and(|value| !value.is_boolean()) {
                self.warn(Quirk::NotBoolean, front.line(key), "");
            }
        }
        if let (Some(Value::Array(_)), Some(entry)) =
            (front.value("argument-hint"), front.entry("argument-hint"))
        {
            let message = format!(
                "YAML reads this as a list, and hosts expect text; write `{}`",
                entry.quoted()
            );
            self.report(Code::ArgumentHintList, entry.line, message);
        }
    }

    /// Reads the settings that hosts have added to the specification.
    fn read_host_settings(&mut self, front: &FrontMatter) {
        let skill = &mut self.skill;
        // These two are Claude Code's.
        skill.when_to_use = front.text("when_to_use");
        if let Some(arguments) = front.value("arguments") {
            for names in strings(arguments) {
                skill
                    .arguments
                    .extend(names.split_whitespace().map(str::to_owned));
            }
        }
        // Claude Code lists such a skill only once a matching file is touched.
        if front.value("paths").is_some() {
            skill.quirks.insert(Quirk::PathScoped);
        }
        if forbids_implicit_use(&skill.files) {
            skill.quirks.insert(Quirk::ImplicitUseForbidden);
        }
        // Some hosts keep such a skill from the model. Their host files have it in `hides`.
        if front
            .value("disable-model-invocation")
            .and_then(front_matter::as_boolean)
            == Some(true)
        {
            self.warn(
                Quirk::ManualOnly,
                front.line("disable-model-invocation"),
                "",
            );
        }
    }
}

/// Returns the rule of the specification that a name breaks, as the end of a sentence.
fn broken_name_rule(name: &str) -> Option<&'static str> {
    let is_allowed = |c: char| c == '-' || (c.is_alphanumeric() && !c.is_uppercase());
    if name.chars().count() > MAX_NAME_CHARS {
        Some("is over 64 characters")
    } else if !name.chars().all(is_allowed) {
        Some("may hold only lower-case letters, digits and hyphens")
    } else if name.starts_with('-') || name.ends_with('-') || name.contains("--") {
        Some("cannot start or end with a hyphen, or have two in a row")
    } else {
        None
    }
}

/// Returns whether the skill's `agents/openai.yaml` tells Codex to keep it from the model.
fn forbids_implicit_use(files: &Tree) -> bool {
    if let Some(file) = files.get("agents/openai.yaml")
        && let Ok(yaml) = text::decode(&file.bytes)
        && let Ok(settings) = text::parse_yaml::<Value>(&yaml)
    {
        return settings["policy"]["allow_implicit_invocation"] == false;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    use crate::collection::testing::load;
    use crate::files::fixture::Fixture;
    use crate::files::fuzz::mutations;

    /// Checks a skill in the folder `a`.
    fn check(text: impl Into<Vec<u8>>) -> CheckedSkill {
        let mut files = Tree::default();
        files.insert(SKILL_FILE, text.into());
        CheckedSkill::from_memory("a".into(), files)
    }

    /// Returns each problem as `line code`.
    fn summary(problems: &[Problem]) -> String {
        problems
            .iter()
            .map(|problem| format!("{} {}", problem.line, problem.code))
            .join(", ")
    }

    #[test]
    fn each_problem_in_the_front_matter_has_its_code_and_line() {
        for (yaml, expected) in [
            ("name: a\ndescription: d", ""),
            ("description: d", "1 name_missing"),
            ("description: d\nName: a", "3 name_missing"),
            ("name: [a]\ndescription: d", "2 name_missing"),
            ("name: A\ndescription: d", "2 name_invalid"),
            ("name: a--b\ndescription: d", "2 name_invalid"),
            ("name: b\ndescription: d", "2 name_differs"),
            ("name: a\ndescription: ''", "3 description_missing"),
            ("name: a\ndescription: Use when: x", "3 unquoted_colon"),
            ("name: a\ndescription: d\n model: x", "4 not_yaml"),
            ("name: a\ndescription: d\n\nThe body.", "5 not_yaml"),
            ("name: a\ndescription: Fix #1", "3 unquoted_hash"),
            ("name: a\ndescription: 'Fix: #1'", ""),
            ("name: a\ndescription: d\nnote: x: y", "4 not_yaml"),
            ("name: a\ndescription: d\nmetadata: x", "4 field_invalid"),
            ("name: a\ndescription: d\ncompatibility:", "4 field_invalid"),
        ] {
            let checked = check(format!("---\n{yaml}\n---\n"));
            assert_eq!(summary(&checked.problems), expected, "{yaml}");
        }
    }

    #[test]
    fn lengths_are_counted_in_characters() {
        let problems = |length| {
            let description = "é".repeat(length);
            summary(&check(format!("---\nname: a\ndescription: {description}\n---\n")).problems)
        };
        assert_eq!(problems(1024), "");
        assert_eq!(problems(1025), "3 description_too_long");
        assert_eq!(broken_name_rule(&"é".repeat(64)), None);
        assert_eq!(
            broken_name_rule(&"é".repeat(65)),
            Some("is over 64 characters")
        );
    }

    #[test]
    fn a_byte_order_mark_is_a_warning_and_utf16_an_error() {
        let marked = check("\u{feff}---\nname: a\ndescription: d\n---\n");
        assert_eq!(summary(&marked.problems), "1 byte_order_mark");
        assert_eq!(summary(&check(*b"\xff\xfe-\0").problems), "1 unreadable");
    }

    #[test]
    fn the_fields_that_hosts_add_are_read() {
        let skill = check(
            "---\nname: a\ndescription: Fix #1\nwhen_to_use: Now\narguments: [x y, z]\n\
         disable-model-invocation: true\npaths: src\n---\nBody",
        )
        .skill;
        assert_eq!(skill.description, "Fix");
        assert_eq!(skill.written_description, "Fix #1");
        assert_eq!(skill.when_to_use.as_deref(), Some("Now"));
        assert_eq!(skill.arguments, ["x", "y", "z"]);
        assert_eq!(skill.body, "Body");
        assert_eq!(
            skill.quirks,
            [Quirk::UnquotedHash, Quirk::ManualOnly, Quirk::PathScoped].into()
        );
    }

    #[test]
    fn a_boolean_is_true_in_each_spelling_that_claude_code_takes() {
        for (value, expected) in [
            ("true", "4 manual_only"),
            ("yes", "4 manual_only"),
            ("'true'", "4 not_boolean, 4 manual_only"),
            ("'On'", "4 not_boolean, 4 manual_only"),
            ("1", "4 not_boolean, 4 manual_only"),
            ("'no'", "4 not_boolean"),
            ("2", "4 not_boolean"),
            ("false", ""),
        ] {
            let text = format!(
                "---\nname: a\ndescription: d\ndisable-model-invocation: {value}\n---\nBody"
            );
            assert_eq!(summary(&check(text).problems), expected, "{value}");
        }
    }

    #[test]
    fn a_broken_link_is_reported_at_its_line_in_the_file() {
        let text = "---\nname: a\ndescription: d\n---\n\n[x](gone.md)";
        let fixture = Fixture::new(&[("skills/a/SKILL.md", text)]);
        assert_eq!(summary(&load(&fixture).problems), "6 broken_link");
    }

    #[test]
    fn fuzz_a_skill_is_complete_or_has_an_error_inside_its_file() {
        let valid = "---\nname: a\ndescription: Use when: x #y\nmetadata:\n  k: [v]\nnote: >\n  z\n\
                 ---\nRead [this](b.md) first,\nthen answer in one line.\n";
        let fixture = Fixture::new(&[("skills/a/b.md", "")]);
        let mut accepted = 0;
        let mut refused = 0;
        for bytes in mutations(valid) {
            fixture.write("skills/a/SKILL.md", &bytes);
            let collection = load(&fixture);
            let text = String::from_utf8_lossy(&bytes);
            let lines = 1..=text.split(['\n', '\r']).count();
            for problem in &collection.problems {
                assert_eq!(problem.file, "skills/a/SKILL.md", "{text:?}");
                assert!(lines.contains(&problem.line), "{problem} in {text:?}");
            }
            if collection.fault().is_some() {
                refused += 1;
                continue;
            }
            accepted += 1;
            let skill = collection.skills.values().next().unwrap();
            assert!(!skill.description.is_empty(), "{text:?}");
            assert!(
                text.replace("\r\n", "\n").ends_with(&skill.body),
                "{text:?}"
            );
        }
        assert!(accepted > 0 && refused > 0, "{accepted} and {refused}");
    }
}

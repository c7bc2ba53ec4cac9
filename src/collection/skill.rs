//! One skill, held against the Agent Skills specification (agentskills.io).

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::find::{Folder, SKILL_FILE};
use super::front_matter::{self, FrontMatter};
use super::links;
use super::problem::{Code, Problem};
use crate::files::json::strings;
use crate::files::text::{self, ParseError};
use crate::files::tree::{FileList, ReadError, Tree};
use crate::files::{MIB, name_of};
use crate::verdict::codes::codes;

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
const MAX_COMPATIBILITY: usize = 500;
const MAX_SKILL_FILE_BYTES: usize = 4 * MIB as usize;

codes! {
    /// Something about a skill that hosts treat differently. Host files say how.
    Quirk {
        ByteOrderMark, UnquotedColon, UnquotedHash, BlockDescription, LongDescription, NoDescription,
        LinkedFile, GroupFolder, LowerCaseFile, ManualOnly, PathScoped, ImplicitUseForbidden,
    }
}

impl Quirk {
    /// What it is, and the remedy where there is one.
    pub fn advice(self) -> &'static str {
        match self {
            Self::ByteOrderMark => {
                "the file starts with a byte order mark; save it as UTF-8 without one"
            }
            Self::UnquotedColon => {
                "the description has an unquoted colon, which is not YAML; quote it"
            }
            Self::UnquotedHash => "YAML reads the description from ` #` on as a comment; quote it",
            Self::BlockDescription => {
                "the description is a YAML block (`>` or `|`); put it on one quoted line"
            }
            Self::LongDescription => "the description is over 1,024 characters; shorten it",
            Self::NoDescription => "there is no description; add one",
            Self::LinkedFile => "SKILL.md is a symbolic link; use the file itself",
            Self::GroupFolder => {
                "the skill is inside a group folder; move it up, or name its path in a plugin manifest"
            }
            Self::LowerCaseFile => "the file must be named exactly SKILL.md",
            Self::ManualOnly => "`disable-model-invocation` is set",
            Self::PathScoped => {
                "`paths` is set, so it is listed only once a matching file is touched"
            }
            Self::ImplicitUseForbidden => "its `agents/*.yaml` forbids implicit use",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Skill {
    pub id: String,
    /// Its `SKILL.md`, relative to the collection.
    pub file: PathBuf,
    /// Its folder, relative to a host's skill root.
    pub place: PathBuf,
    /// As YAML reads it.
    pub description: String,
    /// As its author meant it, which is longer where YAML sees a comment.
    pub written_description: String,
    /// The field `when_to_use`, which Claude Code lists after the description.
    pub when_to_use: Option<String>,
    pub body: String,
    /// The names that a host fills in where the body has `$name`.
    pub arguments: Vec<String>,
    pub quirks: BTreeSet<Quirk>,
    pub files: Tree,
    pub digest: String,
}

/// Our own files, in a repository that is one skill: a canary's would give its answers away. And people's keys.
fn is_private(path: &Path) -> bool {
    matches!(
        &*name_of(path),
        "skill-canary.toml" | super::lock::FILE_NAME | ".env"
    ) || path.join("canary.toml").is_file()
}

pub(super) fn survey(
    root: &Path,
    folder: &Folder,
    ignored: &HashSet<PathBuf>,
) -> Result<FileList, ReadError> {
    // A skill that git ignores is the user's own, not a published one.
    let is_published = !folder
        .path
        .join(&folder.file_name)
        .ancestors()
        .any(|path| ignored.contains(path));
    FileList::of(&folder.path, root, |path| {
        is_private(path) || (is_published && ignored.contains(path))
    })
}

impl Skill {
    /// All of its `SKILL.md`.
    pub fn text(&self) -> Cow<'_, str> {
        self.files
            .get(name_of(&self.file))
            .map_or(Cow::default(), |file| String::from_utf8_lossy(&file.bytes))
    }

    /// A host runs `` !`command` `` as it loads the skill, and the load fails with the command.
    pub fn runs_git(&self) -> bool {
        let inline = self
            .body
            .split("!`")
            .skip(1)
            .filter_map(|rest| rest.split('`').next());
        let blocks = self
            .body
            .split("```!")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        inline.chain(blocks).any(|command| command.contains("git "))
    }

    pub(super) fn checked(
        root: &Path,
        folder: &Folder,
        files: Tree,
        named_by_author: bool,
    ) -> Checked {
        let file = folder
            .path
            .strip_prefix(root)
            .unwrap_or(&folder.path)
            .join(&folder.file_name);
        let mut checked = Checked::new(file, folder.place.clone(), files);
        if folder.path.join(&folder.file_name).is_symlink() {
            checked.warn(Quirk::LinkedFile, 1, "");
        }
        let body_line = checked.check(named_by_author);
        for (line, target) in links::broken(&checked.skill.body, &folder.path) {
            checked.report(
                Code::BrokenLink,
                body_line + line - 1,
                format!("the link to `{target}` leads nowhere"),
            );
        }
        checked
    }

    pub(super) fn embedded(place: PathBuf, files: Tree) -> Checked {
        let mut checked = Checked::new(place.join(SKILL_FILE), place, files);
        checked.check(true);
        checked
    }
}

pub(super) struct Checked {
    pub skill: Skill,
    pub problems: Vec<Problem>,
}

impl Checked {
    fn new(file: PathBuf, place: PathBuf, files: Tree) -> Self {
        let skill = Skill {
            id: name_of(&place),
            file,
            place,
            digest: files.digest(),
            files,
            ..Skill::default()
        };
        Self {
            skill,
            problems: Vec::new(),
        }
    }

    fn report(&mut self, code: Code, line: usize, message: impl Into<String>) {
        self.problems
            .push(Problem::new(code, &self.skill.file, line, message));
    }

    fn warn(&mut self, quirk: Quirk, line: usize, more: &str) {
        self.skill.quirks.insert(quirk);
        self.report(
            Code::Quirk(quirk),
            line,
            format!("{}{more}", quirk.advice()),
        );
    }

    /// Returns the line on which the body starts.
    fn check(&mut self, named_by_author: bool) -> usize {
        let file_name = name_of(&self.skill.file);
        if file_name != SKILL_FILE {
            self.skill.quirks.insert(Quirk::LowerCaseFile);
            self.report(
                Code::FileName,
                1,
                format!(
                    "{}: no host reads `{file_name}`",
                    Quirk::LowerCaseFile.advice()
                ),
            );
        }
        if self.skill.place.components().count() > 1 {
            self.warn(Quirk::GroupFolder, 1, "");
        }
        match self.parse(&file_name) {
            Ok((front, body_line)) => {
                self.check_name(&front, named_by_author);
                self.check_description(&front);
                self.check_other_fields(&front);
                body_line
            }
            Err((code, error)) => {
                self.report(code, error.line, error.message);
                1
            }
        }
    }

    fn parse(&mut self, file_name: &str) -> Result<(FrontMatter, usize), (Code, ParseError)> {
        let refuse = |code, message: &str| {
            Err((
                code,
                ParseError {
                    line: 1,
                    message: message.to_owned(),
                },
            ))
        };
        let Some(bytes) = self
            .skill
            .files
            .get(file_name)
            .map(|file| file.bytes.clone())
        else {
            return refuse(Code::Unreadable, "this is not a file");
        };
        if bytes.len() > MAX_SKILL_FILE_BYTES {
            return refuse(Code::TooLarge, "the file is over the limit of 4 MiB");
        }
        match encoding_rs::Encoding::for_bom(&bytes) {
            Some((encoding, _)) if encoding == encoding_rs::UTF_8 => {
                self.warn(Quirk::ByteOrderMark, 1, "")
            }
            Some(_) => {
                return refuse(
                    Code::Unreadable,
                    "the file is UTF-16, and hosts read UTF-8; save it as UTF-8",
                );
            }
            None => {}
        }
        let text = text::decode(&bytes).map_err(|error| (Code::Unreadable, error))?;
        let (yaml, body) =
            front_matter::split(&text).map_err(|error| (Code::FrontMatter, error))?;
        self.skill.body = body.to_owned();
        let front = FrontMatter::parse(yaml).map_err(|error| (Code::FrontMatter, error))?;
        Ok((front, text::line_at(&text, text.len() - body.len())))
    }

    fn required(&mut self, front: &FrontMatter, key: &str, missing: Code) -> Option<String> {
        let value = front.text(key).filter(|text| !text.is_empty());
        if value.is_none() {
            let other_case = front
                .entries
                .iter()
                .find(|entry| entry.key != key && entry.key.eq_ignore_ascii_case(key));
            match (other_case, front.value(key)) {
                (Some(entry), None) => self.report(
                    missing,
                    entry.line,
                    format!("write `{}` as `{key}`", entry.key),
                ),
                (_, Some(Value::Array(_) | Value::Object(_))) => {
                    self.report(
                        Code::FieldInvalid,
                        front.line(key),
                        format!("`{key}` must be text; quote it"),
                    );
                }
                _ => self.report(
                    missing,
                    front.line(key),
                    format!("`{key}` is required, and cannot be empty"),
                ),
            }
        }
        value
    }

    fn check_name(&mut self, front: &FrontMatter, named_by_author: bool) {
        let Some(name) = self.required(front, "name", Code::NameMissing) else {
            return;
        };
        let line = front.line("name");
        let normal: String = name.nfkc().collect();
        let broken_rule = if normal.chars().count() > MAX_NAME {
            Some("is over 64 characters")
        } else if !normal
            .chars()
            .all(|c| c == '-' || (c.is_alphanumeric() && !c.is_uppercase()))
        {
            Some("may hold only lower-case letters, digits and hyphens")
        } else if normal.starts_with('-') || normal.ends_with('-') || normal.contains("--") {
            Some("cannot start or end with a hyphen, or have two in a row")
        } else {
            None
        };
        if let Some(rule) = broken_rule {
            return self.report(Code::NameInvalid, line, format!("the name `{name}` {rule}"));
        }
        let folder = name_of(&self.skill.place);
        if !named_by_author {
            self.skill.place = PathBuf::from(&name);
        } else if !folder.nfkc().eq(normal.chars()) {
            self.report(
                Code::NameDiffers,
                line,
                format!("the name `{name}` must match its folder, `{folder}`"),
            );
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
        if length > MAX_DESCRIPTION {
            self.skill.quirks.insert(Quirk::LongDescription);
            let message =
                format!("the description has {length} characters; the limit is {MAX_DESCRIPTION}");
            self.report(Code::DescriptionTooLong, front.line("description"), message);
        }
        self.skill.written_description.clone_from(&description);
        self.skill.description = description;
        let Some(entry) = front.entry("description") else {
            return;
        };
        let remedy = format!(": `{}`", entry.quoted());
        if entry.is_block() {
            self.skill.quirks.insert(Quirk::BlockDescription);
        } else if entry.taken_as_text && entry.typed().contains(':') {
            self.warn(Quirk::UnquotedColon, entry.line, &remedy);
        } else if entry.is_free_text() && entry.typed().contains(" #") {
            self.skill.written_description = entry.typed();
            self.warn(Quirk::UnquotedHash, entry.line, &remedy);
        }
    }

    fn check_other_fields(&mut self, front: &FrontMatter) {
        let named = self
            .skill
            .quirks
            .iter()
            .any(|quirk| matches!(quirk, Quirk::UnquotedColon | Quirk::UnquotedHash));
        for entry in front.entries.iter().filter(|entry| entry.taken_as_text) {
            if entry.key != "description" || !named {
                let message = format!(
                    "this is not YAML, so a strict host drops the skill; write `{}`",
                    entry.quoted()
                );
                self.report(Code::NotYaml, entry.line, message);
            }
        }
        let length = front
            .text("compatibility")
            .map_or(0, |text| text.chars().count());
        if front.entry("compatibility").is_some() && !(1..=MAX_COMPATIBILITY).contains(&length) {
            let message =
                format!("`compatibility` must be text of 1 to {MAX_COMPATIBILITY} characters");
            self.report(Code::FieldInvalid, front.line("compatibility"), message);
        }
        if front
            .value("metadata")
            .is_some_and(|value| !value.is_object())
        {
            self.report(
                Code::FieldInvalid,
                front.line("metadata"),
                "`metadata` must be a mapping of keys to values",
            );
        }
        self.skill.when_to_use = front.text("when_to_use");
        let arguments = front.value("arguments").map(strings).unwrap_or_default();
        self.skill.arguments = arguments
            .iter()
            .flat_map(|names| names.split_whitespace())
            .map(str::to_owned)
            .collect();
        let is_true = |value: &Value| *value == true || *value == "true";
        let intents = [
            (
                Quirk::ManualOnly,
                front.value("disable-model-invocation").is_some_and(is_true),
            ),
            (Quirk::PathScoped, front.value("paths").is_some()),
            (
                Quirk::ImplicitUseForbidden,
                forbids_implicit_use(&self.skill.files),
            ),
        ];
        self.skill.quirks.extend(
            intents
                .into_iter()
                .filter_map(|(quirk, set)| set.then_some(quirk)),
        );
    }
}

fn forbids_implicit_use(files: &Tree) -> bool {
    let settings = files
        .get("agents/openai.yaml")
        .and_then(|file| text::decode(&file.bytes).ok());
    let settings = settings.and_then(|yaml| serde_saphyr::from_str::<Value>(&yaml).ok());
    settings.is_some_and(|settings| settings["policy"]["allow_implicit_invocation"] == false)
}

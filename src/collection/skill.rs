//! One skill, as read from its folder.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::front_matter::{self, FrontMatter};
use super::withheld::Withheld;
use crate::files::tree::Tree;
use crate::files::{name_of, text};
use crate::verdict::Names;
use crate::verdict::codes::codes;

/// What Claude Code lists of a description and `when_to_use` together, whatever its budget.
pub const MAX_ENTRY_CHARS: usize = 1536;
/// What it puts between the two.
pub const ENTRY_SEPARATOR_CHARS: usize = 3;

codes! {
    /// Something about a skill that hosts treat differently. Host files say how.
    Quirk {
        ByteOrderMark, UnquotedColon, UnquotedHash, BlockDescription, LongDescription,
        NoDescription, LinkedFile, GroupFolder, LowerCaseFile, ManualOnly, PathScoped,
        ImplicitUseForbidden, PluginRoot, NotBoolean, InnerFence, LongEntry, Unreadable,
    }
}

impl Quirk {
    /// Returns whether it is a matter of length, and not of how the skill is written.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::LongDescription | Self::LongEntry)
    }

    /// Returns the least percent of a text of this length that arrives where this quirk's limit is
    /// what cuts it, give or take the markup. It is 0 for a quirk that is no limit.
    pub fn least_percent_shown(self, chars: usize) -> u8 {
        let limit = match self {
            Self::LongDescription => super::MAX_DESCRIPTION_CHARS,
            Self::LongEntry => MAX_ENTRY_CHARS,
            _ => return 0,
        };
        (limit * 90 / chars.max(limit)).max(1) as u8
    }

    /// Returns a sentence that describes the quirk, with the remedy if there is one.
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
            Self::InnerFence => {
                "a value has `---`, where the host ends the front matter; write it another way"
            }
            Self::LongEntry => {
                "the description and `when_to_use` are over the limit of 1,536 characters for one \
                 entry; shorten them"
            }
            Self::Unreadable => {
                "the front matter cannot be read; save it as UTF-8, with valid YAML between two `---` \
                 lines at the very top"
            }
            Self::NoDescription => "there is no description; add one",
            Self::LinkedFile => "SKILL.md is a symbolic link; use the file itself",
            Self::GroupFolder => {
                "the skill is inside a group folder; move it up, name its path in a plugin \
                 manifest, or leave the whole folder out with --exclude"
            }
            Self::LowerCaseFile => "the file must be named exactly SKILL.md",
            Self::ManualOnly => "`disable-model-invocation` is set",
            Self::PathScoped => {
                "`paths` is set, so it is listed only once a matching file is touched"
            }
            Self::ImplicitUseForbidden => "its `agents/*.yaml` forbids implicit use",
            Self::PluginRoot => "the skill is its plugin's own folder; move it into skills/NAME",
            Self::NotBoolean => {
                "`disable-model-invocation` and `user-invocable` take `true` or `false`, with no \
                 quotes"
            }
        }
    }
}

/// A skill's files, and what its `SKILL.md` says.
#[derive(Debug, Clone, Default)]
pub struct Skill {
    /// Its `name`, or its folder's name if it has no valid one.
    /// Where two plugins use that name, it is `plugin:name`.
    pub id: String,
    /// Its `name` as it is written, valid or not. Hosts list it under this, or under its folder's.
    pub name: String,
    /// The names of the plugins that have it.
    pub plugins: Names,
    /// Its `SKILL.md`, relative to the collection.
    pub file: PathBuf,
    /// Where its folder really is, relative to the collection. Links are resolved.
    pub real_folder: PathBuf,
    /// Its folder, relative to a host's skill root.
    pub place: PathBuf,
    /// The description as YAML reads it.
    pub description: String,
    /// The description as its author meant it. This is longer if YAML takes ` #` for a comment.
    pub written_description: String,
    /// The field `when_to_use`, which Claude Code lists after the description.
    pub when_to_use: Option<String>,
    pub front_matter: Map<String, Value>,
    /// The Markdown after the front matter.
    pub body: String,
    /// The names that a host fills in where the body has `$name`.
    pub arguments: Vec<String>,
    pub quirks: BTreeSet<Quirk>,
    pub files: Tree,
    /// What its folder has beside `files`, and git does not ignore.
    pub withheld: Withheld,
    /// The digest of `files`, as they were read. Case files are taken out of those later.
    pub digest: String,
    /// Its `SKILL.md` is not the one on disk, and has to be written over a copy of that.
    pub is_edited: bool,
}

impl Skill {
    /// Returns its folder, relative to the collection.
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Returns whether a host may call it this, leaving aside a plugin's name in front.
    pub fn has_name(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) || self.place.ends_with(name)
    }

    /// Returns the whole text of its `SKILL.md`.
    pub fn text(&self) -> Cow<'_, str> {
        self.files
            .get(name_of(&self.file))
            .map_or(Cow::default(), |file| String::from_utf8_lossy(&file.bytes))
    }

    /// Returns the text of its `SKILL.md` with other values for some fields that it has.
    pub fn text_with(&self, values: &[(&str, Value)]) -> String {
        let text = text::decode(self.text().as_bytes()).unwrap_or_default();
        front_matter::with_values(&text, values)
    }

    /// Gives it another description. No file on disk is changed.
    pub fn describe(&mut self, description: &str) {
        self.set_field("description", description);
        description.clone_into(&mut self.description);
        description.clone_into(&mut self.written_description);
        // It is written in quotes, on one line, and the file without a byte order mark.
        let fixed = [
            Quirk::ByteOrderMark,
            Quirk::UnquotedColon,
            Quirk::UnquotedHash,
            Quirk::BlockDescription,
            Quirk::LongDescription,
            Quirk::InnerFence,
        ];
        self.quirks.retain(|quirk| !fixed.contains(quirk));
        self.quirks
            .extend(description.contains("---").then_some(Quirk::InnerFence));
    }

    /// Gives it another `when_to_use`, where it has one. No file on disk is changed.
    pub fn set_when_to_use(&mut self, text: &str) {
        self.set_field("when_to_use", text);
        self.when_to_use = Some(text.to_owned()).filter(|text| !text.is_empty());
    }

    fn set_field(&mut self, key: &str, value: &str) {
        let text = self.text_with(&[(key, value.into())]);
        self.files.insert(name_of(&self.file), text);
        self.digest = self.files.digest();
        self.front_matter.insert(key.to_owned(), value.into());
        self.is_edited = true;
    }

    /// Returns the line of its `SKILL.md` that has this key of front matter, or 1 if none has.
    pub fn line_of(&self, key: &str) -> usize {
        let text = text::decode(self.text().as_bytes()).unwrap_or_default();
        let front = front_matter::split(&text).and_then(|(yaml, _)| FrontMatter::parse(yaml));
        front.map_or(1, |front| front.line(key))
    }

    /// Returns how many lines its `SKILL.md` has before the body.
    pub fn lines_before_body(&self) -> usize {
        self.text()
            .lines()
            .count()
            .saturating_sub(self.body.lines().count())
    }

    /// Returns whether the body has a `` !`command` ``, or a block of them, that runs git.
    ///
    /// Claude Code runs such commands as it loads the skill, and the load fails if they do.
    pub fn runs_git(&self) -> bool {
        self.inline_commands()
            .any(|command| command.contains("git "))
    }

    /// Returns whether such a command needs earlier commits, tags or a remote. A trial has none.
    pub fn needs_history(&self) -> bool {
        static NEEDS_HISTORY: LazyLock<Regex> = LazyLock::new(|| {
            let revisions = r"HEAD[~^]|\.\.|@\{|(?-u:\b)(?:origin|upstream|main|master|describe|merge-base)(?-u:\b)";
            Regex::new(&format!(
                r"(?-u:\b)git .*(?:{revisions})|(?-u:\b)(?:gh|glab) "
            ))
            .expect("a fixed pattern")
        });
        self.inline_commands()
            .any(|command| NEEDS_HISTORY.is_match(command))
    }

    /// Returns each `` !`command` `` of the body, then each block of such commands.
    pub fn inline_commands(&self) -> impl Iterator<Item = &str> {
        let inline = spans_between(&self.body, "!`", "`");
        inline.chain(spans_between(&self.body, "```!", "```"))
    }
}

/// Returns the text from each `open` to the next `close`.
fn spans_between<'a>(
    text: &'a str,
    open: &'a str,
    close: &'a str,
) -> impl Iterator<Item = &'a str> {
    text.split(open)
        .skip(1)
        .filter_map(move |rest| rest.split(close).next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_runs_at_load_counts_as_running_git() {
        for (body, expected) in [
            ("Changes: !`git diff`", true),
            ("```!\nls\ngit log\n```", true),
            ("Run `git diff`.", false),
            ("!`ls`, then git diff", false),
        ] {
            let skill = Skill {
                body: body.into(),
                ..Skill::default()
            };
            assert_eq!(skill.runs_git(), expected, "{body}");
        }
    }

    #[test]
    fn a_limit_explains_only_a_cut_near_it() {
        // Of 1,200 characters, 1,024 are 85%, and 250 are 20%.
        assert!((21..=85).contains(&Quirk::LongDescription.least_percent_shown(1200)));
        assert!((52..=76).contains(&Quirk::LongEntry.least_percent_shown(2000)));
        assert_eq!(Quirk::UnquotedHash.least_percent_shown(1200), 0);
    }
}

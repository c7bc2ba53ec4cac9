//! What commands and agents share: a file with fields and a text, and an entry in a listing.

use serde_json::Value;

use super::files::{fact_at_path, out_of_reach};
use super::mentions::{self, PathBase};
use super::pieces::Pieces;
use crate::collection::front_matter::{self, FrontMatter, as_boolean};
use crate::collection::skill::Skill;
use crate::evidence::percent_shown;
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::files::spelling::is_near;
use crate::files::text::{line_at, parse_yaml};
use crate::setup::{AtPath, PartFile, SetUp};
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::finding::{Amount, FindingCode};

/// Keys that are one letter away from a field, and that people mean as they write them.
const OTHER_WORDS: [&str; 6] = ["mode", "models", "content", "contexts", "agents", "names"];

/// A file in Markdown with front matter, or in TOML.
#[derive(Debug, Default)]
pub(super) struct Definition {
    /// Each field, with its line.
    fields: Vec<(String, usize, Value)>,
    pub body: String,
    pub lines_before_body: usize,
    /// The line at which the fields are not valid YAML or TOML. A host may still read them.
    pub mistake: Option<usize>,
    /// The mistake is one that many hosts read past, such as a colon in a value without quotes.
    is_mistake_slight: bool,
    /// A field has `---`, where a host may end the front matter.
    pub has_inner_fence: bool,
}

impl Definition {
    /// `body_key` is the field that has the text, in a file of TOML.
    pub fn read(file: &str, text: &str, body_key: &str) -> Self {
        if file.ends_with(".toml") {
            Self::of_toml(text, body_key)
        } else {
            Self::of_markdown(text)
        }
    }

    pub fn of_markdown(text: &str) -> Self {
        let Ok((yaml, body)) = front_matter::split(text) else {
            // Front matter that lacks a fence, or does not start the file, was still meant as such.
            let mut start = text.trim_start().lines().take(3);
            let is_meant =
                start.any(|line| line.starts_with("description:") || line.starts_with("name:"));
            return Self {
                body: text.to_owned(),
                mistake: is_meant.then_some(1),
                ..Self::default()
            };
        };
        let mut mistake = parse_yaml::<Value>(yaml).err().map(|error| error.line + 1);
        let front = FrontMatter::parse(yaml);
        let is_mistake_slight = mistake.is_some() && front.is_ok();
        let fields = match front {
            Ok(front) => {
                let field = |(key, value): (&String, &Value)| {
                    // A scalar stays as it is written: `name: y` is no boolean.
                    let value = front.text(key).map_or(value.clone(), Value::from);
                    (key.clone(), front.line(key), value)
                };
                front.values.iter().map(field).collect()
            }
            Err(_) => {
                mistake.get_or_insert(1);
                fields_line_by_line(yaml)
            }
        };
        Self {
            fields,
            body: body.to_owned(),
            lines_before_body: text[..text.len() - body.len()].lines().count(),
            mistake,
            is_mistake_slight,
            has_inner_fence: yaml.contains("---"),
        }
    }

    fn of_toml(text: &str, body_key: &str) -> Self {
        let table = match toml::from_str::<serde_json::Map<String, Value>>(text) {
            Ok(table) => table,
            Err(error) => {
                return Self {
                    mistake: Some(line_at(text, error.span().map_or(0, |span| span.start))),
                    ..Self::default()
                };
            }
        };
        let line_of = |key: &str| text.lines().position(|line| line.starts_with(key));
        let field = |(key, value): (String, Value)| {
            let line = line_of(&key).unwrap_or_default() + 1;
            (key, line, value)
        };
        let mut definition = Self {
            fields: table.into_iter().map(field).collect(),
            lines_before_body: line_of(body_key).unwrap_or_default(),
            ..Self::default()
        };
        definition.body = definition.text(body_key).unwrap_or_default();
        definition
    }

    /// Whether it has no fields, and no sign that it was meant to.
    pub fn is_prose(&self) -> bool {
        self.fields.is_empty() && self.mistake.is_none()
    }

    pub fn value(&self, key: &str) -> Option<&Value> {
        let (_, _, value) = self.fields.iter().find(|(name, ..)| name == key)?;
        Some(value).filter(|value| !value.is_null())
    }

    pub fn line(&self, key: &str) -> usize {
        let field = self.fields.iter().find(|(name, ..)| name == key);
        field.map_or(1, |(_, line, _)| *line)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let text = match self.value(key)? {
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        Some(text).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        as_boolean(self.value(key)?)
    }

    pub fn pieces(&self) -> Pieces {
        Pieces::of(&self.body, self.lines_before_body)
    }

    /// Whether its fields have a mistake that leaves their meaning open.
    pub fn is_torn(&self) -> bool {
        self.mistake.is_some() && !self.is_mistake_slight
    }

    /// The fault with the line of the mistake in its fields, if there is one. A slight mistake is
    /// the place only of front matter that was seen to go unread. For any other fault, an
    /// experiment has to show that.
    pub fn at_mistake(&self, code: FindingCode) -> Fault {
        let is_to_blame = self.is_torn() || code == FindingCode::FrontMatterUnread;
        Fault {
            line: self.mistake.filter(|_| is_to_blame),
            ..code.into()
        }
    }

    /// Records a fault for each of the host's `fields` that is only there in a wrong spelling.
    pub fn record_mistyped(&self, subject: &Subject, fields: &Names, facts: &mut Facts) {
        for (key, line, _) in &self.fields {
            if !OTHER_WORDS.contains(&key.as_str())
                && let Some(field) = meant_by(key, fields).or_else(|| agent_field_for(key, fields))
                && self.value(field).is_none()
            {
                let aspect = Aspect::Field(field.to_owned());
                let fault = FindingCode::KeyMistyped.about(field).at_line(*line);
                let key = Key::new(subject.clone(), CheckKind::FrontMatter, aspect);
                facts.record(key, Fact::Broken(fault));
            }
        }
    }

    /// The fact of each file that its text names by way of its plugin's folder, or that a
    /// repository's attaches with `@`.
    pub fn named_files(&self, file: &PartFile, set_up: &SetUp) -> Vec<(Aspect, Fact)> {
        let folder = file.plugin_folder.clone().unwrap_or_default();
        // It names files as a skill does that has none of its own.
        let as_skill = Skill {
            body: self.body.clone(),
            ..Skill::default()
        };
        let mentions = mentions::of(&as_skill).into_iter();
        let facts = mentions.filter_map(|mention| {
            let found = set_up.at_path(&folder.join(&mention.path));
            let above = self.lines_before_body;
            let is_attached = self.body.contains(&format!("@{}", mention.path.display()));
            let fact = match (mention.base, found) {
                (PathBase::Skill, found) if file.plugin_folder.is_none() && is_attached => {
                    fact_at_path(found, &mention, &self.body, above)
                }
                _ if file.plugin_folder.is_none() => return None,
                (PathBase::Plugin, found) => fact_at_path(found, &mention, &self.body, above),
                (PathBase::Skill, AtPath::File(_)) => out_of_reach(&mention, above),
                (PathBase::Skill, _) => return None,
            };
            Some((Aspect::File(mention.path.display().to_string()), fact))
        });
        facts.collect()
    }

    /// How its entry shows its description. `entry` starts where the description would, and runs
    /// on past the entry's own `length`, since a description may have lines that look like entries.
    pub fn fact_of_entry(&self, entry: &str, length: usize) -> Fact {
        let is_bare = !entry[..length].contains(char::is_alphanumeric);
        let unread = || Fact::Broken(self.at_mistake(FindingCode::FrontMatterUnread));
        let partly = |code: FindingCode, percent| {
            let fault = Fault::from(code).at_line(self.line("description"));
            Fact::Partly(fault.with_amount(Amount::percent(percent)))
        };
        let Some(description) = self.text("description") else {
            return self.mistake.map_or(Fact::Works, |_| unread());
        };
        // Claude Code takes a written `\n` for a line end.
        let [description, entry] = [&description, entry].map(|text| text.replace("\\n", " "));
        // A start that is too short to be told from chance is its own where it ends at a `---`.
        let before_fence = description.split_once("---").map(|(start, _)| start.trim());
        let before_fence =
            before_fence.filter(|start| !start.is_empty() && entry.trim_start().starts_with(start));
        match percent_shown(&description, &entry) {
            _ if is_bare => partly(FindingCode::DescriptionDropped, 0),
            100 => Fact::Works,
            0 if before_fence.is_some() => {
                let percent = before_fence.map_or(0, str::len) * 100 / description.len();
                partly(FindingCode::DescriptionCut, percent.max(1) as u8)
            }
            0 if self.mistake.is_some() || self.has_inner_fence => unread(),
            0 => Fact::broken(FindingCode::NameTaken),
            percent => partly(FindingCode::DescriptionCut, percent),
        }
    }
}

/// The `key: value` lines of front matter that does not parse.
fn fields_line_by_line(yaml: &str) -> Vec<(String, usize, Value)> {
    let field = |(number, line): (usize, &str)| {
        let (key, value) = line.split_once(": ")?;
        let value = value.trim().trim_matches(['"', '\'']);
        let is_key = key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        is_key.then(|| (key.to_owned(), number, value.into()))
    };
    (2..).zip(yaml.lines()).filter_map(field).collect()
}

/// An agent's field for a skill's `allowed-tools`, where `fields` has only that.
fn agent_field_for<'a>(key: &str, fields: &'a Names) -> Option<&'a str> {
    let is_skill_field = !fields.contains(key) && is_near(key, "allowed-tools");
    fields
        .get("tools")
        .filter(|_| is_skill_field)
        .map(String::as_str)
}

/// The one of the `known` names that `written` is a misspelling of. `None` if it is itself known.
pub(super) fn meant_by<'a>(written: &str, known: &'a Names) -> Option<&'a str> {
    if known.contains(written) {
        return None;
    }
    let mut names = known.iter().map(String::as_str);
    names.find(|name| is_near(written, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code_for(file: &str, entry: &str) -> Option<String> {
        let length = entry.find("\n- ").unwrap_or(entry.len());
        let fact = Definition::of_markdown(file).fact_of_entry(entry, length);
        fact.fault().map(|fault| fault.code.to_string())
    }

    #[test]
    fn an_entry_is_judged_by_its_own_description() {
        let file = "---\ndescription: Tidies up\n---\nText.";
        assert_eq!(code_for(file, "Tidies up\n- next: One"), None);
        let code = |file, entry| code_for(file, entry).unwrap();
        assert_eq!(code(file, "\n- tidies-up"), "description_dropped");
        assert_eq!(code(file, "Something else"), "name_taken");
        let dashes = "---\ndescription: Commit --- then push\n---\nText.";
        assert_eq!(code(dashes, "Commit\n- next: One"), "description_cut");
        for broken in [
            "---\nargument-hint: a --- b\ndescription: Tidies up\n---\nText.",
            "---\ndescription: \"Tidies up\ntools: [\n---\nText.",
            "---\ndescription: Tidies up\nText.",
            "\n---\ndescription: Tidies up\n---\nText.",
        ] {
            assert_eq!(code(broken, "Text."), "front_matter_unread", "{broken}");
        }
    }

    #[test]
    fn a_colon_is_the_place_only_of_front_matter_that_went_unread() {
        use FindingCode::*;
        let colon = Definition::of_markdown("---\ndescription: Use when: testing\n---\nText.");
        assert!(!colon.is_torn());
        for code in [AgentNotListed, AgentDoesNotStart, CommandFails, NoText] {
            assert_eq!(colon.at_mistake(code).line, None, "{code}");
        }
        assert_eq!(colon.at_mistake(FrontMatterUnread).line, Some(2));
        let torn = Definition::read("torn.toml", "name = 'a'\ndescription = 'No end\n", "prompt");
        assert_eq!(torn.at_mistake(AgentNotListed).line, Some(2));
    }

    #[test]
    fn only_a_near_miss_is_a_misspelling() {
        let known: Names = ["allowed-tools", "tools", "model"].map(String::from).into();
        for (written, meant) in [
            ("allowedTools", Some("allowed-tools")),
            ("tool", Some("tools")),
            ("modle", Some("model")),
            ("tools", None),
            ("tags", None),
        ] {
            assert_eq!(meant_by(written, &known), meant, "{written}");
        }
    }
}

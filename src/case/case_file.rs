//! Files of labelled prompts, in the forms that people already keep them in.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Case, Labels, Origin};
use crate::collection::Collection;
use crate::files::text::{self, Document};
use crate::files::tree::{Tree, resolve_within};
use crate::files::{self, name_of};

const MAX_CASES: usize = 100_000;
/// The share of a query's trials that must hold, by the convention of `eval_queries.json`.
const QUERY_PASS_RATE: f64 = 0.5;
const SHORT_FIELD_LETTERS: usize = 8;
const LABEL_KEYS: [&str; 9] = [
    "expect",
    "accept",
    "reject",
    "policy",
    "window",
    "min_pass_rate",
    "expected_primary_skill",
    "acceptable_secondary_skills",
    "rejected_skills",
];
const JSON_FORMS: &str = "a .json case file is a list of {query, should_trigger}, \
    a list of {prompt, expect}, or an object with `evals`";

/// A case file in TOML.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TomlCases {
    /// For the cases that name none of their own.
    workspace: Option<String>,
    #[schemars(with = "Vec<Row>")]
    case: Vec<toml::Spanned<Row>>,
}

/// One case. Its fields mean what they do in a `canary.toml`.
#[derive(Deserialize, JsonSchema)]
struct Row {
    #[serde(alias = "case_id")]
    id: Option<Id>,
    prompt: String,
    #[serde(alias = "expected_primary_skill")]
    expect: Option<String>,
    #[serde(alias = "acceptable_secondary_skills")]
    accept: Option<Vec<String>>,
    #[serde(alias = "rejected_skills")]
    reject: Option<Vec<String>>,
    policy: Option<String>,
    window: Option<u32>,
    min_pass_rate: Option<f64>,
    workspace: Option<String>,
    then: Option<Vec<String>>,
    /// Any other fields. They are allowed, unless one looks like a misspelt label.
    #[serde(flatten)]
    #[schemars(skip)]
    notes: serde_json::Map<String, Value>,
}

#[derive(Deserialize, JsonSchema, strum::Display)]
#[serde(untagged, expecting = "an ID must be text or a whole number")]
enum Id {
    #[strum(to_string = "{0}")]
    Text(String),
    #[strum(to_string = "{0}")]
    Number(u64),
}

/// One item of an `eval_queries.json`.
#[derive(Deserialize)]
struct Query {
    #[serde(alias = "prompt")]
    query: String,
    #[serde(alias = "shouldTrigger")]
    should_trigger: bool,
}

/// An `evals.json`.
#[derive(Deserialize)]
struct Evals<'a> {
    #[serde(alias = "skillName")]
    skill_name: Option<String>,
    workspace: Option<String>,
    #[serde(borrow)]
    evals: Option<Vec<&'a RawValue>>,
}

/// One item of `evals`.
#[derive(Deserialize)]
struct Eval {
    id: Option<Id>,
    prompt: String,
    files: Option<Vec<String>>,
    #[serde(alias = "shouldTrigger")]
    should_trigger: Option<bool>,
    /// `Some(None)` is an explicit null, which says that the skill should not load.
    #[serde(default, deserialize_with = "present", alias = "expectedSkill")]
    expected_skill: Option<Option<String>>,
    /// Any other fields. They are allowed, unless one looks like one of the two above.
    #[serde(flatten)]
    notes: serde_json::Map<String, Value>,
}

/// Deserializes a field so that a null can be told from an absent field.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl Query {
    /// Returns the labels of the query at this position, counting from 1, in a file about `skill`.
    fn into_labels(self, skill: &str, number: usize) -> Labels {
        let mut labels = Labels {
            id: format!("{skill}-query-{number}"),
            prompt: self.query,
            policy: Some("any".into()),
            min_pass_rate: Some(QUERY_PASS_RATE),
            ..Labels::default()
        };
        if self.should_trigger {
            labels.expect = Some(skill.to_owned());
        } else {
            labels.reject.push(skill.to_owned());
        }
        labels
    }
}

impl Eval {
    /// Returns the labels of the eval at this position, counting from 1, in a file about `skill`.
    fn into_labels(self, skill: &str, number: usize) -> Labels {
        let id = self.id.unwrap_or(Id::Number(number as u64));
        let mut labels = Labels {
            id: format!("{}-eval-{id}", skill.to_lowercase()),
            prompt: self.prompt,
            policy: Some("any".into()),
            ..Labels::default()
        };
        if self.should_trigger == Some(false) || self.expected_skill == Some(None) {
            labels.reject.push(skill.to_owned());
        } else if let Some(named) = self.expected_skill {
            labels.expect = named;
        } else {
            labels.expect = Some(skill.to_owned());
        }
        labels
    }
}

/// Collects the cases of one file.
///
/// A parameter called `source` is the slice of the document's text that a case was read from. Its
/// address gives the line for an error.
struct Reader<'a> {
    path: &'a Path,
    document: &'a Document,
    collection: &'a Collection,
    cases: Vec<Case>,
    ids: HashSet<String>,
}

/// Reads the cases in a `.toml`, `.jsonl` or `.json` file, and checks them against the collection.
pub fn read(path: &Path, collection: &Collection) -> Result<Vec<Case>> {
    let document = Document::read(path)?;
    let mut reader = Reader {
        path,
        document: &document,
        collection,
        cases: Vec::new(),
        ids: HashSet::new(),
    };
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    match extension.to_lowercase().as_str() {
        "toml" => reader.read_toml()?,
        "jsonl" | "ndjson" => reader.read_json_lines()?,
        "json" if document.text.trim_start().starts_with('[') => reader.read_json_list()?,
        "json" => reader.read_evals()?,
        _ => bail!(
            "{}: a case file's name ends in .jsonl, .json or .toml",
            path.display()
        ),
    }
    ensure!(
        !reader.cases.is_empty(),
        "{} holds no cases",
        path.display()
    );
    let real_path = path.canonicalize()?;
    for case in &mut reader.cases {
        case.origin = Origin::File(real_path.clone());
    }
    Ok(reader.cases)
}

impl Reader<'_> {
    /// Returns an error at a line of `source`, counting from 1.
    fn error_at(&self, source: &str, line: usize, message: impl Display) -> anyhow::Error {
        let offset = source.as_ptr().addr() - self.document.text.as_ptr().addr();
        let first_line = text::line_at(&self.document.text, offset);
        self.document.error(first_line + line - 1, message)
    }

    fn error_near(&self, source: &str, word: &str, message: impl Display) -> anyhow::Error {
        self.error_at(source, text::line_near(source, word), message)
    }

    fn parse<T: DeserializeOwned>(&self, source: &str) -> Result<T> {
        text::parse_json(source).map_err(|error| self.error_at(source, error.line, error.message))
    }

    fn add(&mut self, source: &str, labels: Labels) -> Result<&mut Case> {
        ensure!(
            self.cases.len() < MAX_CASES,
            "{} is over the limit of {MAX_CASES} cases",
            self.path.display()
        );
        let case = labels
            .into_case(Some(self.collection))
            .map_err(|error| self.error_near(source, &error.near, error.message))?;
        if !self.ids.insert(case.id.clone()) {
            let message = format!("two cases have the ID `{}`", case.id);
            return Err(self.error_near(source, &case.id, message));
        }
        Ok(self.cases.push_mut(case))
    }

    fn add_row(&mut self, source: &str, row: Row) -> Result<()> {
        for (key, value) in &row.notes {
            if let Some(message) = mistake_in_note(key, value, row.expect.is_some()) {
                return Err(self.error_near(source, key, message));
            }
        }
        let id = match row.id {
            Some(id) => id.to_string(),
            None => {
                let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
                format!("{stem}-{}", self.cases.len() + 1)
            }
        };
        let labels = Labels {
            id,
            prompt: row.prompt,
            then: row.then.unwrap_or_default(),
            expect: row.expect,
            accept: row.accept.unwrap_or_default(),
            reject: row.reject.unwrap_or_default(),
            policy: row.policy,
            window: row.window,
            min_pass_rate: row.min_pass_rate,
            workspace: row.workspace,
        };
        self.add(source, labels)?;
        Ok(())
    }

    fn read_toml(&mut self) -> Result<()> {
        let document = self.document;
        let file: TomlCases = document.toml()?;
        for row in file.case {
            let source = &document.text[row.span().start..];
            let mut row = row.into_inner();
            row.workspace = row.workspace.or(file.workspace.clone());
            self.add_row(source, row)?;
        }
        Ok(())
    }

    fn read_json_lines(&mut self) -> Result<()> {
        let document = self.document;
        for line in document.text.lines().filter(|line| !line.trim().is_empty()) {
            self.add_row(line, self.parse(line)?)?;
        }
        Ok(())
    }

    /// Reads an `eval_queries.json`, or a list of rows. The first item says which it is.
    fn read_json_list(&mut self) -> Result<()> {
        let document = self.document;
        let items: Vec<&RawValue> = document.json()?;
        let Some(first) = items.first() else {
            return Ok(());
        };
        let fields: Value = self.parse(first.get())?;
        let has_any = |keys: &[&str]| keys.iter().any(|key| fields.get(key).is_some());
        if !has_any(&["prompt", "query"]) {
            return Err(self.error_near(first.get(), "", JSON_FORMS));
        }
        if has_any(&["query", "should_trigger", "shouldTrigger"]) && !has_any(&LABEL_KEYS) {
            let skill = self.implied_skill()?;
            for (index, item) in items.iter().enumerate() {
                let query: Query = self.parse(item.get())?;
                self.add(item.get(), query.into_labels(&skill, index + 1))?;
            }
        } else {
            for item in items {
                self.add_row(item.get(), self.parse(item.get())?)?;
            }
        }
        Ok(())
    }

    fn read_evals(&mut self) -> Result<()> {
        let document = self.document;
        let file: Evals = document.json()?;
        let evals = file.evals.ok_or_else(|| document.error(1, JSON_FORMS))?;
        let skill = match file.skill_name {
            Some(name) => name,
            None => self.implied_skill()?,
        };
        let real_path = self.path.canonicalize()?;
        let folder = real_path.parent().unwrap_or(self.path);
        for (index, item) in evals.iter().enumerate() {
            let source = item.get();
            let eval: Eval = self.parse(source)?;
            for (key, value) in &eval.notes {
                if let Some(message) = mistake_in_eval(key, value) {
                    return Err(self.error_near(source, key, message));
                }
            }
            let mut workspace = Tree::default();
            for name in eval.files.iter().flatten() {
                add_input(&mut workspace, name, folder)
                    .map_err(|error| self.error_near(source, name, format!("{error:#}")))?;
            }
            let case = self.add(source, eval.into_labels(&skill, index + 1))?;
            case.workspace.files = workspace;
            case.workspace.named.clone_from(&file.workspace);
        }
        Ok(())
    }

    /// Returns the skill that a file which names none is about: the one that the file is inside,
    /// else one that its folder or the folder above is named after, else the only one.
    fn implied_skill(&self) -> Result<String> {
        let path = self.path.canonicalize()?;
        let collection = self.collection;
        for folder in path.ancestors() {
            for skill in collection.skills.values() {
                if collection.root.join(&skill.file).parent() == Some(folder) {
                    return Ok(skill.id.clone());
                }
            }
        }
        for folder in path.ancestors().skip(1).take(2) {
            if let Some(skill) = collection.resolve(&name_of(folder)) {
                return Ok(skill.id.clone());
            }
        }
        if let Ok(only) = collection.ids().exactly_one() {
            return Ok(only.to_owned());
        }
        bail!(
            "{}: which skill is this about? Keep it in a folder with that skill's name",
            self.path.display()
        )
    }
}

/// Returns an error message if a row's extra field was probably meant to have an effect.
/// Ignoring it would quietly weaken the case.
fn mistake_in_note(key: &str, value: &Value, expects_a_skill: bool) -> Option<String> {
    if is_spelling_of(key, "should_trigger") && *value != expects_a_skill {
        let message = "`should_trigger` disagrees with the labels; \
                       name the skill in `expect` or in `reject`";
        return Some(message.to_owned());
    }
    if key == "verifier" || key == "artifacts" || (key == "setup" && value.is_array()) {
        return Some(format!(
            "`{key}` belongs in a canary; a case file is about routing"
        ));
    }
    let meant = LABEL_KEYS.iter().find(|label| is_spelling_of(key, label))?;
    Some(format!("unknown field `{key}`; did you mean `{meant}`?"))
}

/// Returns an error message if an eval's extra field may say whether the skill should load.
/// Ignoring it could turn the case into its opposite.
fn mistake_in_eval(key: &str, value: &Value) -> Option<String> {
    let letters = letters_of(key);
    let is_flag_on_loading = value.is_boolean()
        && ["trigger", "activat", "invoke", "negative"]
            .iter()
            .any(|word| letters.contains(word));
    let meant = if is_flag_on_loading || is_spelling_of(key, "should_trigger") {
        "should_trigger"
    } else if is_spelling_of(key, "expected_skill") {
        "expected_skill"
    } else {
        return None;
    };
    Some(format!("unknown field `{key}`; did you mean `{meant}`?"))
}

/// Whether `key` is `field` in another case, with other separators, with an ending, or mistyped.
///
/// Two slips make another word of a short name, as `project` is of `reject`, so that gets one.
fn is_spelling_of(key: &str, field: &str) -> bool {
    let (key, field) = (letters_of(key), letters_of(field));
    let slips = if field.len() > SHORT_FIELD_LETTERS {
        2
    } else {
        1
    };
    key.strip_suffix("ed") == Some(&field) || strsim::osa_distance(&key, &field) <= slips
}

fn letters_of(name: &str) -> String {
    name.replace(['_', '-', ' '], "").to_lowercase()
}

/// Adds an eval's input, a file or a folder, to its workspace. `folder` holds the evals file.
///
/// Most authors name an input from the skill's folder, and some from the evals file's own.
fn add_input(workspace: &mut Tree, name: &str, folder: &Path) -> Result<()> {
    let skill_folder = match folder.parent() {
        Some(parent) if folder.ends_with("evals") => parent,
        _ => folder,
    };
    let relative = files::relative_inside(name)
        .with_context(|| format!("the input `{name}` is outside the skill"))?;
    let candidates = [skill_folder.join(&relative), folder.join(&relative)];
    let Some(path) = candidates.iter().find(|path| path.exists()) else {
        bail!("the input `{name}` does not exist");
    };
    let path = resolve_within(path, skill_folder)?;
    if path.is_dir() {
        for (below, file) in Tree::read(&path, skill_folder, |_| false)?.0 {
            workspace.0.insert(relative.join(below), file);
        }
    } else {
        workspace.insert(relative, text::read_bytes(&path)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::collection_of;
    use crate::files::fixture::Fixture;
    use crate::files::fuzz::mutations;

    fn collection() -> Collection {
        collection_of(&[("alpha", "d"), ("beta", "d")])
    }

    /// Reads a file, and returns each case as `id +expected -rejected`, or the error.
    fn summary(name: &str, text: &str) -> String {
        let fixture = Fixture::new(&[]);
        let describe = |case: &Case| {
            let expected = case.routing.expect.iter().map(|id| format!(" +{id}"));
            let rejected = case.routing.reject.iter().map(|id| format!(" -{id}"));
            format!("{}{}", case.id, expected.chain(rejected).join(""))
        };
        match read(&fixture.write(name, text), &collection()) {
            Ok(cases) => cases.iter().map(describe).join(", "),
            Err(error) => error
                .to_string()
                .replace(&format!("{}/", fixture.root.display()), ""),
        }
    }

    #[test]
    fn every_form_of_case_file_is_read() {
        for (name, text, expected) in [
            (
                "a.toml",
                "[[case]]\nprompt = 'p'\nexpect = 'alpha'\nnote = 1",
                "a-1 +alpha",
            ),
            (
                "a.JSONL",
                r#"{"case_id": 7, "prompt": "p", "rejected_skills": ["beta"]}"#,
                "7 -beta",
            ),
            (
                "a.json",
                r#"[{"prompt": "p", "expect": "beta", "should_trigger": true}]"#,
                "a-1 +beta",
            ),
            (
                "beta/evals/a.json",
                r#"[{"query": "p", "should_trigger": true},
                {"query": "q", "should_trigger": false}]"#,
                "beta-query-1 +beta, beta-query-2 -beta",
            ),
            (
                "a.json",
                r#"{"skill_name": "Alpha", "evals": [{"id": "x", "prompt": "p"},
                {"prompt": "p", "expected_skill": null},
                {"prompt": "p", "expected_skill": "beta"}]}"#,
                "alpha-eval-x +alpha, alpha-eval-2 -alpha, alpha-eval-3 +beta",
            ),
        ] {
            assert_eq!(summary(name, text), expected);
        }
    }

    #[test]
    fn a_mistake_in_a_row_is_reported_at_its_line() {
        let first = r#"{"id": "one", "prompt": "p", "expect": "alpha"}"#;
        for (field, expected) in [
            (r#""id": "one""#, "two cases have the ID `one`"),
            (
                r#""Rejects": []"#,
                "unknown field `Rejects`; did you mean `reject`?",
            ),
            (r#""verifier": "x""#, "`verifier` belongs in a canary"),
            (r#""should_trigger": false"#, "`should_trigger` disagrees"),
            (r#""window": "x""#, "invalid type"),
        ] {
            let row = format!(r#"{{"prompt": "p", "expect": "beta", {field}}}"#);
            let error = summary("a.jsonl", &format!("{first}\n\n{row}"));
            assert!(
                error.starts_with(&format!("a.jsonl:3: {expected}")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_file_of_no_known_form_says_what_is_expected() {
        for (name, text, expected) in [
            ("a.csv", "", "a.csv: a case file's name ends in"),
            ("a.json", "[]", "a.json holds no cases"),
            ("a.json", "[\n1]", "a.json:2: a .json case file is"),
            ("a.json", "{}", "a.json:1: a .json case file is"),
            ("a.json", r#"{"evals": []}"#, "a.json: which skill is this"),
        ] {
            let error = summary(name, text);
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn an_evals_inputs_come_from_the_skills_folder_or_its_own() {
        let fixture = Fixture::new(&[("skill/data/a", ""), ("skill/evals/b", ""), ("outside", "")]);
        let folder = fixture.root.join("skill/evals");
        let mut workspace = Tree::default();
        add_input(&mut workspace, "data", &folder).unwrap();
        add_input(&mut workspace, "b", &folder).unwrap();
        assert_eq!(
            Vec::from_iter(workspace.0.keys()),
            ["b", "data/a"].map(Path::new)
        );
        let error = add_input(&mut workspace, "../outside", &folder).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the input `../outside` is outside the skill"
        );
    }

    const VALID_FILES: [(&str, &str); 4] = [
        (
            "a.jsonl",
            "{\"id\": 1, \"prompt\": \"é\", \"expect\": \"alpha\"}\n\
         {\"prompt\": \"x\", \"reject\": [\"beta\"]}",
        ),
        (
            "a.toml",
            "[[case]]\nprompt = \"é\"\nexpect = \"alpha\"\nwindow = 3\n",
        ),
        (
            "alpha/a.json",
            r#"[{"query": "é", "should_trigger": true}]"#,
        ),
        (
            "alpha/b.json",
            r#"{"skill_name": "alpha", "evals": [{"id": 1, "prompt": "é", "files": ["input"]}]}"#,
        ),
    ];

    fn assert_usable(case: &Case, text: &str) {
        assert!(!case.prompt.trim().is_empty(), "{text:?}");
        let routing = &case.routing;
        assert!(
            routing.expect.is_some() || !routing.reject.is_empty(),
            "{text:?}"
        );
        for skill in routing
            .expect
            .iter()
            .chain(&routing.accept)
            .chain(&routing.reject)
        {
            assert!(skill == "alpha" || skill == "beta", "{text:?}");
        }
    }

    fn assert_points_inside(error: &str, path: &Path, text: &str) {
        let rest = error.strip_prefix(path.to_str().unwrap()).expect(error);
        if rest != " holds no cases" {
            let line: usize = rest.split(':').nth(1).expect(error).parse().expect(error);
            assert!(
                (1..=text.split('\n').count()).contains(&line),
                "{error} in {text:?}"
            );
        }
    }

    #[test]
    fn fuzz_a_case_file_gives_usable_cases_or_an_error_inside_it() {
        let fixture = Fixture::new(&[("alpha/input", "")]);
        let collection = collection();
        let mut accepted = 0;
        let mut refused = 0;
        for (name, valid) in VALID_FILES {
            read(&fixture.write(name, valid), &collection).unwrap();
            for bytes in mutations(valid) {
                let path = fixture.write(name, &bytes);
                let text = String::from_utf8_lossy(&bytes);
                match read(&path, &collection) {
                    Ok(cases) => {
                        accepted += 1;
                        for case in &cases {
                            assert_usable(case, &text);
                        }
                    }
                    Err(error) => {
                        refused += 1;
                        assert_points_inside(&error.to_string(), &path, &text);
                    }
                }
            }
        }
        assert!(accepted > 0 && refused > 0, "{accepted} and {refused}");
    }
}

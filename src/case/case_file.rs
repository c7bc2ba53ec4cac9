//! Files of labelled prompts, in the forms that people already keep them in.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Case, Labels, Origin};
use crate::collection::Collection;
use crate::files::text::{self, Document};
use crate::files::tree::{File, Tree, resolve_within};
use crate::files::{self, name_of};

const MAX_CASES: usize = 100_000;
/// By the convention of `eval_queries.json`.
const QUERY_PASS_RATE: f64 = 0.5;
const LABELS: [&str; 9] = [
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
const JSON_FORMS: &str = "a .json case file is a list of {query, should_trigger}, a list of {prompt, expect}, or an \
    object with `evals`";

/// A case file in TOML.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TomlCases {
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
    /// Notes are welcome, but a misspelt label would quietly weaken the case.
    #[serde(flatten)]
    #[schemars(skip)]
    notes: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize, JsonSchema, strum::Display)]
#[serde(untagged, expecting = "an ID must be text or a whole number")]
enum Id {
    #[strum(to_string = "{0}")]
    Text(String),
    #[strum(to_string = "{0}")]
    Number(u64),
}

#[derive(Deserialize)]
struct Query {
    #[serde(alias = "prompt")]
    query: String,
    should_trigger: bool,
}

#[derive(Deserialize)]
struct Evals<'a> {
    skill_name: Option<String>,
    #[serde(borrow)]
    evals: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Eval {
    id: Option<Id>,
    prompt: String,
    files: Option<Vec<String>>,
    should_trigger: Option<bool>,
    /// Null says that the skill should stay out.
    #[serde(default, deserialize_with = "present")]
    expected_skill: Option<Option<String>>,
}

fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

struct Reader<'a> {
    path: &'a Path,
    document: &'a Document,
    collection: &'a Collection,
    cases: Vec<Case>,
    ids: HashSet<String>,
}

pub fn read(path: &Path, collection: &Collection) -> Result<Vec<Case>> {
    let document = Document::read(path)?;
    let mut reader = Reader {
        path,
        document: &document,
        collection,
        cases: Vec::new(),
        ids: HashSet::new(),
    };
    match &*path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
    {
        "toml" => reader.toml()?,
        "jsonl" | "ndjson" => reader.lines()?,
        "json" if document.text.trim_start().starts_with('[') => reader.list()?,
        "json" => reader.evals()?,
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
    /// The line on which `piece`, a slice of the document, starts.
    fn line(&self, piece: &str) -> usize {
        text::line_at(
            &self.document.text,
            piece.as_ptr().addr() - self.document.text.as_ptr().addr(),
        )
    }

    fn error(&self, piece: &str, near: &str, message: impl std::fmt::Display) -> anyhow::Error {
        self.document
            .error(self.line(piece) + text::line_near(piece, near) - 1, message)
    }

    fn parse<T: DeserializeOwned>(&self, piece: &str) -> Result<T> {
        text::parse_json(piece).map_err(|error| {
            self.document
                .error(self.line(piece) + error.line - 1, error.message)
        })
    }

    fn add(&mut self, piece: &str, labels: Labels) -> Result<&mut Case> {
        ensure!(
            self.cases.len() < MAX_CASES,
            "{} is over the limit of {MAX_CASES} cases",
            self.path.display()
        );
        let case = labels
            .into_case(Some(self.collection))
            .map_err(|bad| self.error(piece, &bad.near, bad.message))?;
        if !self.ids.insert(case.id.clone()) {
            return Err(self.error(
                piece,
                &case.id,
                format!("two cases have the ID `{}`", case.id),
            ));
        }
        Ok(self.cases.push_mut(case))
    }

    fn add_row(&mut self, piece: &str, row: Row) -> Result<()> {
        for (key, value) in &row.notes {
            if key == "should_trigger" && *value != row.expect.is_some() {
                let message = "`should_trigger` disagrees with the labels; name the skill in `expect` or in `reject`";
                return Err(self.error(piece, key, message));
            }
            if matches!(key.as_str(), "verifier" | "artifacts") {
                return Err(self.error(
                    piece,
                    key,
                    format!("`{key}` belongs in a canary; a case file is about routing"),
                ));
            }
            if let Some(meant) = LABELS
                .iter()
                .find(|label| strsim::osa_distance(&key.to_lowercase(), label) <= 2)
            {
                return Err(self.error(
                    piece,
                    key,
                    format!("unknown field `{key}`; did you mean `{meant}`?"),
                ));
            }
        }
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let labels = Labels {
            id: row.id.map_or_else(
                || format!("{stem}-{}", self.cases.len() + 1),
                |id| id.to_string(),
            ),
            prompt: row.prompt,
            expect: row.expect,
            accept: row.accept.unwrap_or_default(),
            reject: row.reject.unwrap_or_default(),
            policy: row.policy,
            window: row.window,
            min_pass_rate: row.min_pass_rate,
        };
        self.add(piece, labels).map(drop)
    }

    fn toml(&mut self) -> Result<()> {
        let document = self.document;
        for row in document.toml::<TomlCases>()?.case {
            self.add_row(&document.text[row.span().start..], row.into_inner())?;
        }
        Ok(())
    }

    fn lines(&mut self) -> Result<()> {
        let document = self.document;
        for line in document.text.lines().filter(|line| !line.trim().is_empty()) {
            self.add_row(line, self.parse(line)?)?;
        }
        Ok(())
    }

    /// `eval_queries.json`, or the rows of a JSONL file saved as one list.
    fn list(&mut self) -> Result<()> {
        let document = self.document;
        let items: Vec<&RawValue> = document.json()?;
        let first = items
            .first()
            .map(|item| self.parse::<serde_json::Value>(item.get()))
            .transpose()?;
        let has = |fields: &[&str]| {
            first
                .iter()
                .any(|first| fields.iter().any(|field| first.get(field).is_some()))
        };
        if first.is_some() && !has(&["prompt", "query"]) {
            return Err(self.error(items[0].get(), "", JSON_FORMS));
        }
        if has(&LABELS) || !has(&["query", "should_trigger"]) {
            return items
                .iter()
                .try_for_each(|item| self.add_row(item.get(), self.parse(item.get())?));
        }
        let skill = self.owner()?;
        for (index, item) in items.iter().enumerate() {
            let query: Query = self.parse(item.get())?;
            let labels = Labels {
                id: format!("{skill}-query-{}", index + 1),
                prompt: query.query,
                expect: query.should_trigger.then(|| skill.clone()),
                reject: (!query.should_trigger)
                    .then(|| skill.clone())
                    .into_iter()
                    .collect(),
                policy: Some("any".into()),
                min_pass_rate: Some(QUERY_PASS_RATE),
                ..Labels::default()
            };
            self.add(item.get(), labels)?;
        }
        Ok(())
    }

    fn evals(&mut self) -> Result<()> {
        let document = self.document;
        let file: Evals = document.json()?;
        let evals = file.evals.ok_or_else(|| document.error(1, JSON_FORMS))?;
        let skill = file.skill_name.map_or_else(|| self.owner(), Ok)?;
        let folder = self
            .path
            .canonicalize()?
            .parent()
            .unwrap_or(self.path)
            .to_owned();
        let root = if folder.ends_with("evals") {
            folder.parent().unwrap_or(&folder)
        } else {
            &folder
        };
        for (index, item) in evals.iter().enumerate() {
            let eval: Eval = self.parse(item.get())?;
            let mut inputs = Vec::new();
            for name in eval.files.iter().flatten() {
                let input = input_files(name, root, &folder);
                inputs.extend(
                    input.map_err(|error| self.error(item.get(), name, format!("{error:#}")))?,
                );
            }
            let (expect, reject) = match (eval.should_trigger, eval.expected_skill) {
                (Some(false), _) | (_, Some(None)) => (None, vec![skill.clone()]),
                (_, named) => (named.flatten().or(Some(skill.clone())), Vec::new()),
            };
            let labels = Labels {
                id: format!(
                    "{}-eval-{}",
                    skill.to_lowercase(),
                    eval.id.unwrap_or(Id::Number(index as u64 + 1))
                ),
                prompt: eval.prompt,
                expect,
                reject,
                policy: Some("any".into()),
                ..Labels::default()
            };
            self.add(item.get(), labels)?.workspace.0.extend(inputs);
        }
        Ok(())
    }

    /// The skill that a file without a skill's name is about.
    fn owner(&self) -> Result<String> {
        let path = self.path.canonicalize()?;
        let skills = || self.collection.skills.values();
        let around = |folder: &Path| {
            skills().find(|skill| self.collection.root.join(&skill.file).parent() == Some(folder))
        };
        let named = || {
            path.ancestors()
                .skip(1)
                .take(2)
                .find_map(|folder| self.collection.resolve(&name_of(folder)))
        };
        let only = || {
            skills()
                .next()
                .filter(|_| self.collection.skills.len() == 1)
        };
        let skill = path
            .ancestors()
            .find_map(around)
            .or_else(named)
            .or_else(only)
            .with_context(|| {
                format!(
                    "{}: which skill is this about? Keep it in a folder with that skill's name",
                    self.path.display()
                )
            })?;
        Ok(skill.id.clone())
    }
}

/// An eval's input is named from the skill's folder, or by some authors from the file's own.
fn input_files(name: &str, root: &Path, folder: &Path) -> Result<Vec<(PathBuf, File)>> {
    let relative = files::relative_inside(name)
        .with_context(|| format!("the input `{name}` is outside the skill"))?;
    let path = [root, folder]
        .map(|base| base.join(&relative))
        .into_iter()
        .find(|path| path.exists());
    let path = resolve_within(
        &path.with_context(|| format!("the input `{name}` does not exist"))?,
        root,
    )?;
    if !path.is_dir() {
        return Ok(vec![(
            relative,
            File {
                bytes: text::read_bytes(&path)?.into(),
                executable: false,
            },
        )]);
    }
    Ok(Tree::read(&path, root, |_| false)?
        .0
        .into_iter()
        .map(|(below, file)| (relative.join(below), file))
        .collect())
}

//! `init`. It overwrites nothing.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde_json::json;

use super::args::{self, Global, Live};
use super::output::{self, Exit};
use crate::campaign::matrix::{self, Choice};
use crate::case::canary;
use crate::collection::Collection;
use crate::collection::skill::{Quirk, Skill};
use crate::collection::source::Source;
use crate::config;
use crate::files::text::counted;
use crate::files::tree::Tree;
use crate::host::spec::HostSpec;
use crate::host::template::fill;
use crate::verdict::codes::Mode;

static FIRST_CANARY: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/first-canary");
const CONFIG: &str = include_str!("../../templates/skill-canary.toml");
const WORKFLOW: &str = include_str!("../../templates/workflow.yml");
const QUOTED_CHARS: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: args::Source,
    /// A host for the config, as NAME[@VERSION] [default: claude-code and codex]. Repeatable
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<HostSpec>,
    /// Also write a GitHub Actions workflow for nightly runs
    #[arg(long)]
    workflow: bool,
}

pub fn run(global: &Global, args: &Args) -> Result<Exit> {
    let project = global.project()?;
    let collection = args.source.load(&project)?;
    let named = args::Hosts {
        hosts: args.hosts.clone(),
        ..Default::default()
    };
    let choices = matrix::choose(
        &project,
        &args::asked(&args.source, &named, &Live::default()),
        Mode::Scripted,
    )?;
    let location = match (args.source.resolve(&project)?, &collection.commit) {
        (Source::Git { url, .. }, Some(commit)) => {
            format!("{}#{commit}", crate::collection::git::public_url(&url))
        }
        (Source::Folder(root), _) if root != project.folder => {
            pathdiff::diff_paths(&root, &project.folder)
                .unwrap_or(root)
                .display()
                .to_string()
        }
        _ => ".".into(),
    };
    let one = |text: String| {
        let mut file = Tree::default();
        file.insert("", text);
        file
    };
    let mut parts = vec![(
        config::FILE_NAME.to_owned(),
        one(config_text(&location, &choices)),
    )];
    // A project that has a config has got past its first canary.
    if !project.folder.join(config::FILE_NAME).exists() {
        parts.push(("canaries/first".into(), first_canary(&collection)?));
    }
    if args.source.starter {
        parts.extend(
            collection
                .skills
                .values()
                .map(|skill| (format!("skills/{}", skill.id), skill.files.clone())),
        );
    }
    if args.workflow {
        parts.push((
            ".github/workflows/skill-canary.yml".into(),
            one(workflow(&choices)),
        ));
    }
    let (kept, written): (Vec<_>, Vec<_>) = parts
        .into_iter()
        .partition(|(place, _)| project.folder.join(place).symlink_metadata().is_ok());
    let placed = written.iter().flat_map(|(place, files)| {
        files.0.iter().map(move |(path, file)| {
            (
                Path::new(place).join(path).components().collect(),
                file.clone(),
            )
        })
    });
    Tree(placed.collect())
        .write(&project.folder)
        .with_context(|| format!("cannot write to {}", project.folder.display()))?;

    let [kept, written] = [kept, written].map(|parts| {
        parts
            .into_iter()
            .map(|(place, _)| place)
            .collect::<Vec<_>>()
    });
    let mut text = format!("Found {}.\n", counted(collection.skills.len(), "skill"));
    text.extend(written.iter().map(|place| format!("Wrote {place}\n")));
    text.extend(kept.iter().map(|place| format!("Left {place} as it is\n")));
    text += if collection.fault().is_some() {
        "Next: skill-canary check, which has errors to show\n"
    } else {
        "Next: skill-canary rehearse\n"
    };
    output::show(
        global.json,
        &json!({"written": written, "kept": kept}),
        &text,
    )?;
    Ok(Exit::Held)
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn config_text(location: &str, choices: &[Choice]) -> String {
    let entry = |choice: &Choice| {
        let needs_model = choice
            .file
            .base
            .provider
            .as_ref()
            .is_some_and(|provider| provider.needs_model);
        let models = if needs_model {
            "models = []  # a live run needs one\n"
        } else {
            ""
        };
        format!(
            "\n[[host]]\nname = {}\nversions = [{}]\n{models}",
            quoted(&choice.file.name),
            quoted(&choice.release.to_string())
        )
    };
    fill(
        CONFIG.trim_end(),
        &[
            ("collection", &quoted(location)),
            ("hosts", &choices.iter().map(entry).collect::<String>()),
        ],
    )
}

fn first_canary(collection: &Collection) -> Result<Tree> {
    let is_awkward = |skill: &&Skill| {
        (
            skill.body.trim().len() < 40,
            skill
                .quirks
                .iter()
                .any(|quirk| *quirk != Quirk::BlockDescription),
        )
    };
    let skill = collection
        .skills
        .values()
        .min_by_key(is_awkward)
        .context("no skill can be read; see `skill-canary check`")?;
    let topic: String = skill
        .description
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(QUOTED_CHARS)
        .collect();
    let prompt = format!(
        "I need help with the following. {topic}\nWrite how you would go about it to plan.md, as three or more numbered steps."
    );
    let mut files = Tree::embedded(&FIRST_CANARY);
    let template = String::from_utf8(
        files
            .get(canary::FILE_NAME)
            .context("no template")?
            .bytes
            .to_vec(),
    )?;
    files.insert(
        canary::FILE_NAME,
        fill(
            &template,
            &[("prompt", &quoted(&prompt)), ("skill", &quoted(&skill.id))],
        ),
    );
    files
        .0
        .get_mut(Path::new("verify.sh"))
        .context("no template")?
        .executable = true;
    Ok(files)
}

fn workflow(choices: &[Choice]) -> String {
    let keys: BTreeSet<_> = choices
        .iter()
        .filter_map(|choice| choice.file.base.provider.as_ref()?.key_variables.first())
        .collect();
    let secrets: Vec<_> = keys
        .iter()
        .map(|name| format!("          {name}: ${{{{ secrets.{name} }}}}"))
        .collect();
    fill(
        WORKFLOW,
        &[
            ("version", env!("CARGO_PKG_VERSION")),
            ("secrets", &secrets.join("\n")),
        ],
    )
}

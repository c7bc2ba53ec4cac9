//! `probe`: which skills do new prompts load?
//!
//! Each prompt becomes a case, and all run as one live job. `--describe` adds a second revision of
//! the collection to that job. `result` then counts the loads of each case, and `other_parts` tells
//! it which of the loaded names are the user's.

mod other_parts;
mod result;

use std::cell::RefCell;
use std::fs;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde_json::json;

use super::Invocation;
use super::job::Job;
use super::session::{Revision, Session};
use crate::case::ranker::{Method, Ranker};
use crate::case::{Case, Labels, canary};
use crate::collection::{Collection, git};
use crate::config::Repeat;
use crate::files::{self, text::suggestion};
use crate::run::resume::RunRequest;
use crate::setup::Sources;
use crate::trial::TrialKind;
use crate::verdict::Names;
use crate::verdict::codes::{Mode, RunKind};
use crate::verdict::policy::ANY_SKILL;
use crate::verdict::variant::NEW_DESCRIPTION;
pub use result::ProbeResult;
use result::ProbedPrompt;

const MAX_PROMPTS: usize = 10_000;
const GUESSES: usize = 3;

pub struct ProbeRequest {
    /// There is at least one.
    pub prompts: Vec<String>,
    /// Each is `SKILL=TEXT`.
    pub describe: Vec<String>,
    pub then: Vec<String>,
    pub expect: Option<String>,
    pub accept: Vec<String>,
    pub reject: Vec<String>,
    /// A folder or `GIT_URL#REV`.
    pub workspace: Option<String>,
    /// The ID under which to save the prompt as a canary.
    pub save: Option<String>,
    pub repeat: Option<NonZero<u32>>,
}

pub async fn probe(invocation: &Invocation<'_>, request: &ProbeRequest) -> Result<ProbeResult> {
    invocation.warn_of_withheld();
    ensure!(
        request.prompts.len() <= MAX_PROMPTS,
        "a probe takes at most {MAX_PROMPTS} prompts"
    );
    let mut collection = invocation.collection()?;
    // A probe asks for no work, so its cases need no file.
    invocation.prepare_for_live_model(&mut collection, [])?;
    let choices = invocation.choices(&collection, Mode::Live)?;
    let described = with_descriptions(&collection, &request.describe)?;
    let described_ids = described.as_ref().map(edited_skills).unwrap_or_default();
    let cases = request
        .prompts
        .iter()
        .map(|prompt| case_of(prompt, request, &collection));
    let cases: Vec<_> = cases.try_collect()?;
    let mut cases: Vec<_> = cases
        .into_iter()
        .unique_by(|case| case.id.clone())
        .collect();
    invocation.assign_workspaces(&mut cases, &collection)?;
    if let Some(id) = &request.save {
        ensure!(cases.len() == 1, "--save takes one prompt");
        save(invocation, id, &cases[0])?;
    }
    if !cases[0].workspace.is_repository() {
        let note = "The agent works in an empty folder; --workspace . gives it a copy of this one.";
        invocation.console.note(note);
    }
    let ranker = Ranker::new(Method::Bm25, &collection);
    let prompts = cases.iter().map(|case| with_guess(case, &ranker)).collect();

    let mut session = Session::open(invocation, collection).await?;
    session.first_words = Some(RefCell::default());
    let other_revision = described.map(|collection| Revision {
        name: NEW_DESCRIPTION.to_owned(),
        sources: Sources {
            collection: Arc::new(collection),
            ..session.sources().clone()
        },
    });
    let job = Job {
        session: &session,
        kind: RunKind::Probe,
        mode: Mode::Live,
        choices,
        rows: cases
            .into_iter()
            .map(Arc::new)
            .map(TrialKind::Case)
            .collect(),
        other_revision: other_revision.as_ref(),
        request: &RunRequest {
            // A probe is there to show a spread, which one trial cannot.
            repeat: match (request.repeat, invocation.options.live.repeats) {
                (Some(times), _) => Some(Repeat::Times(times)),
                (None, Repeat::Auto) => Some(Repeat::USUAL),
                (None, configured) => Some(configured),
            },
            ..RunRequest::default()
        },
    };
    let run = job.run().await?;
    let first_words = session.first_words.take().unwrap_or_default().into_inner();
    Ok(ProbeResult::new(
        prompts,
        run,
        first_words,
        other_parts::by_name(session.sources()),
        described_ids,
        invocation.options.is_mine,
    ))
}

fn edited_skills(collection: &Collection) -> Names {
    let edited = collection.skills.values().filter(|skill| skill.is_edited);
    edited.map(|skill| skill.id.clone()).collect()
}

fn with_guess(case: &Case, ranker: &Ranker) -> ProbedPrompt {
    let ranked = ranker.rank(&case.prompt).into_iter();
    let best = ranked.filter(|entry| entry.score > 0.0).take(GUESSES);
    ProbedPrompt {
        case: case.id.clone(),
        ranker_guess: best.map(|entry| entry.skill.to_owned()).collect(),
        text: case.prompt.clone(),
    }
}

/// The collection with each `SKILL=TEXT` applied. `None` where there is none.
fn with_descriptions(collection: &Collection, pairs: &[String]) -> Result<Option<Collection>> {
    if pairs.is_empty() {
        return Ok(None);
    }
    let mut described = collection.clone();
    for pair in pairs {
        let split = pair
            .split_once('=')
            .filter(|(_, text)| !text.trim().is_empty());
        let (name, text) = split.context("--describe takes SKILL=TEXT")?;
        let skill = collection.resolve(name).with_context(|| {
            format!(
                "--describe: no one skill is called `{name}`{}",
                suggestion(name, collection.ids())
            )
        })?;
        ensure!(
            !described.skills[&skill.id].is_edited,
            "--describe names `{name}` twice; try one text at a time"
        );
        described.describe(&skill.id, text.trim());
    }
    Ok(Some(described))
}

fn case_of(prompt: &String, request: &ProbeRequest, collection: &Collection) -> Result<Case> {
    let prompts = [prompt].into_iter().chain(&request.then);
    let labels = Labels {
        // With a digest in the ID, history does not take two prompts for one case.
        id: format!(
            "probe-{}",
            &files::digest(prompts.map(|prompt| prompt.trim()))[..8]
        ),
        prompt: prompt.clone(),
        then: request.then.clone(),
        expect: request.expect.clone(),
        accept: request.accept.clone(),
        reject: request.reject.clone(),
        workspace: request.workspace.clone(),
        ..Labels::default()
    };
    let mut case = labels
        .into_probe(Some(collection))
        .map_err(|error| anyhow!(error.message))?;
    // Staying out of a skill takes the whole window to show.
    case.ends_early = request.reject.is_empty();
    Ok(case)
}

fn save(invocation: &Invocation, id: &str, case: &Case) -> Result<()> {
    let is_plain = !id.is_empty() && id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(is_plain, "an ID for --save is letters, digits, `-` and `_`");
    let folder = invocation.options.project_folder.join("canaries").join(id);
    ensure!(
        !folder.exists(),
        "{} exists; choose another ID",
        folder.display()
    );
    let routing = &case.routing;
    let mut fields = json!({
        "prompt": case.prompt,
        "expect": routing.expect,
        "accept": routing.accept,
        "reject": routing.reject,
    });
    if routing.expect.is_some() && routing.accept.is_empty() {
        fields["accept"] = json!([ANY_SKILL]);
    }
    if !case.then.is_empty() {
        fields["then"] = json!(case.then);
    }
    if let Some(named) = &case.workspace.named {
        // A folder counts from the canary's own.
        let real = invocation
            .options
            .current_folder
            .join(named)
            .canonicalize()
            .ok();
        let relative = real.and_then(|real| pathdiff::diff_paths(real, &folder));
        fields["workspace"] =
            json!(relative.map_or(git::public_url(named), |path| path.display().to_string()));
    }
    let text = toml::to_string(&fields)?;
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(folder.join(canary::FILE_NAME), text))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    invocation.console.note(&format!(
        "Saved as canaries/{id}. Run it with: skill-canary run --canary {id}"
    ));
    Ok(())
}

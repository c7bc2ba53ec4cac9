//! `probe`: which skill does a new prompt load?

use std::cmp::Reverse;
use std::fs;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::report::RunResult;
use super::run::Job;
use super::session::Session;
use super::{CommandResult, Invocation};
use crate::case::ranker::{Method, Ranker};
use crate::case::{Case, Labels, canary};
use crate::collection::{Collection, git};
use crate::config::Repeat;
use crate::files::{self, text::comma_separated};
use crate::report::terminal;
use crate::report::view::CellView;
use crate::report::words::mark;
use crate::run::resume::RunRequest;
use crate::trial::TrialKind;
use crate::verdict::codes::{Mode, Outcome};

const GUESSES: usize = 3;

pub struct ProbeRequest {
    pub prompt: String,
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

#[derive(Serialize, JsonSchema)]
pub struct ProbeResult {
    /// The skills that share the most words with the prompt.
    ranker_guess: Vec<String>,
    #[serde(flatten)]
    run: RunResult,
}

pub async fn probe(invocation: &Invocation<'_>, request: &ProbeRequest) -> Result<ProbeResult> {
    invocation.warn_of_withheld();
    let collection = invocation.collection()?;
    let choices = invocation.choices(&collection, Mode::Live)?;
    let mut case = case_of(request, &collection)?;
    invocation.lay_workspaces(std::slice::from_mut(&mut case), &collection)?;
    if let Some(id) = &request.save {
        save(invocation, id, &case)?;
    }
    let mut ranked = Ranker::new(Method::Bm25, &collection).rank(&case.prompt);
    ranked.retain(|entry| entry.score > 0.0);
    let ranker_guess = ranked
        .iter()
        .take(GUESSES)
        .map(|entry| entry.skill.to_owned())
        .collect();

    let job = Job {
        session: &Session::open(invocation, collection).await?,
        mode: Mode::Live,
        choices,
        rows: vec![TrialKind::Case(Arc::new(case))],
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
    Ok(ProbeResult {
        ranker_guess,
        run: job.run().await?,
    })
}

fn case_of(request: &ProbeRequest, collection: &Collection) -> Result<Case> {
    let prompts = [&request.prompt].into_iter().chain(&request.then);
    let labels = Labels {
        // With a digest in the ID, history does not take two prompts for one case.
        id: format!(
            "probe-{}",
            &files::digest(prompts.map(|prompt| prompt.trim()))[..8]
        ),
        prompt: request.prompt.clone(),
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

impl CommandResult for ProbeResult {
    fn text(&self) -> String {
        let loads = terminal::table(
            ["host", "loaded", "verdict"],
            self.run.view.cells.iter().map(row),
        );
        let mut guess = comma_separated(&self.ranker_guess);
        if guess.is_empty() {
            guess = "no skill shares a word with it".into();
        }
        format!(
            "{loads}The ranker's guess, from words alone: {guess}\n{}",
            self.beside_json()
        )
    }

    fn outcome(&self) -> Outcome {
        self.run.outcome()
    }

    fn beside_json(&self) -> String {
        self.run.beside_json()
    }
}

fn row(cell: &CellView) -> [String; 3] {
    let counts = &cell.counts;
    let mut loads: Vec<_> = cell
        .loads
        .iter()
        .map(|(skill, trials)| (skill.as_str(), *trials))
        .collect();
    loads.extend([("no skill", cell.no_load), ("unknown", counts.undecided)]);
    loads.retain(|(_, trials)| *trials > 0);
    loads.sort_by_key(|(_, trials)| Reverse(*trials));
    let loads = loads
        .iter()
        .map(|(skill, trials)| format!("{skill} in {trials} of {}", counts.planned));
    [
        counts.target.clone(),
        comma_separated(loads),
        format!("{} {}", mark(counts.outcome), cell.verdict),
    ]
}

//! `verify`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::args::{self, Global, Live};
use super::output::{self, Exit};
use super::workshop::Workshop;
use crate::case::canary;
use crate::collection::Collection;
use crate::files::text::comma_separated;
use crate::files::tree::Tree;
use crate::report::words::mark;
use crate::verdict::codes::{Outcome, Status};
use crate::verdict::evidence::Verification;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in canary's ID, or a canary's folder
    canary: String,
    /// The artifacts. A copy is laid over the canary's workspace/
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    trials: args::Trials,
}

pub async fn run(global: &Global, args: &Args, cancel: CancellationToken) -> Result<Exit> {
    let (project, live) = (global.project_for_hosts()?, Live::default());
    let [case] = &canary::find(
        &args.canary,
        &[&std::env::current_dir()?, &project.folder],
        None,
    )?[..] else {
        bail!("`{}` names several canaries", args.canary);
    };
    let folder = args
        .folder
        .canonicalize()
        .with_context(|| format!("cannot open {}", args.folder.display()))?;
    ensure!(folder.is_dir(), "{} is not a folder", args.folder.display());
    let answer = Tree::read_answer(&folder)?;
    let workshop = Workshop::open(
        global,
        &project,
        Collection::default(),
        &args.trials,
        &live,
        cancel,
    )
    .await?;
    let (outcome, verdict, judgement) = match workshop.bench.judge_answer(case, &answer).await {
        Err(obstacle) => (Outcome::Undecided, obstacle.detail, None),
        Ok(judgement) => {
            let (outcome, verdict) = match judgement.verification {
                _ if !judgement.missing.is_empty() => (
                    Outcome::Failed,
                    format!("missing: {}", comma_separated(&judgement.missing)),
                ),
                Verification::Passed => (Outcome::Held, "the verifier passes it".into()),
                Verification::Failed(code) => (
                    Outcome::Failed,
                    format!("the verifier fails it, with exit code {code}"),
                ),
                Verification::Broken(_) => (
                    Outcome::Undecided,
                    judgement.trouble.clone().unwrap_or_default(),
                ),
                Verification::NotRun => (Outcome::Undecided, "this canary has no verifier".into()),
            };
            (outcome, verdict, Some(judgement))
        }
    };
    let said = judgement
        .as_ref()
        .map_or("", |judgement| judgement.output.trim_end());
    let fields = json!({
        "case": case.id, "status": outcome.held().map_or(Status::Unknown, Status::of),
        "missing": judgement.as_ref().map(|judgement| &judgement.missing),
        "exit_code": judgement.as_ref().and_then(|judgement| judgement.verification.exit_code()), "output": said,
    });
    let text = format!("{said}\n{} {}: {verdict}\n", mark(outcome), case.id);
    output::show(global.json, &fields, text.trim_start())?;
    Ok(outcome.into())
}

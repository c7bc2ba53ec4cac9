//! The writer: an ordinary trial on the user's host and model, which is asked to leave one file.
//!
//! It gets an empty workspace and none of the user's skills, so its prompt is all that it knows.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::task::block_in_place;

use super::LiveCost;
use crate::case::{Case, Labels};
use crate::files::{redact, text};
use crate::report::words::verdict;
use crate::run::control;
use crate::run::plan::Slot;
use crate::run::runner::{FinishedTry, Runner};
use crate::store::SharedStore;
use crate::trial::TrialKind;
use crate::trial::target::Target;
use crate::verdict::codes::{Mode, Reason};
use crate::workflows::session::Session;

const MOST_BYTES: usize = 64 * 1024;

/// One file to ask for.
pub struct FileRequest {
    /// The ID of its case.
    pub id: String,
    pub prompt: String,
    pub file: &'static str,
}

/// The text of the file, or why there is none, in words.
pub type WrittenFile = Result<String, String>;

/// Runs one trial for each request, and returns the answers in the same order.
pub async fn ask(
    (session, store): (&Session<'_>, &SharedStore),
    target: &Target,
    requests: &[FileRequest],
    cost: &mut LiveCost,
) -> Result<Vec<WrittenFile>> {
    let plain = block_in_place(|| control::plain_target(&session.context, target))?;
    let rows = requests.iter().map(|request| {
        let case = case_of(request)?;
        Ok(TrialKind::Case(Arc::new(case)))
    });
    let rows = rows.collect::<Result<_>>()?;
    let plan = session.plan(Mode::Live, vec![Arc::new(plain)], rows);
    let files = text::counted(requests.len(), "file");
    session.announce_run(&plan, &format!("asking the model to write {files}"))?;
    session.cap_tokens(&plan.rows);

    let slots: Vec<_> = plan.slots().collect();
    let mut answers = vec![Err(String::new()); requests.len()];
    let take = |slot: Slot, finished| {
        answers[slot.row] = answer(requests[slot.row].file, finished, target)
    };
    let drive = async |runner: &Runner| runner.run_each(&slots, take).await;
    let (run, ()) = session.run_with(store, &plan, drive).await?;
    cost.add(&run, slots.len());
    Ok(answers)
}

fn case_of(request: &FileRequest) -> Result<Case> {
    let labels = Labels {
        id: request.id.clone(),
        prompt: request.prompt.clone(),
        ..Labels::default()
    };
    let mut case = labels
        .into_probe(None)
        .map_err(|error| anyhow!(error.message))?;
    case.routing.window = None;
    case.artifacts = vec![request.file.to_owned()];
    case.is_writer = true;
    Ok(case)
}

fn answer(name: &str, finished: FinishedTry, target: &Target) -> WrittenFile {
    let receipt = &finished.receipt;
    // A trial that was cut short may have left half a file.
    if receipt.passed != Some(true) && receipt.reason != Some(Reason::ArtifactMissing) {
        let how = verdict(receipt);
        return Err(format!("the writer's trial did not finish: {how}"));
    }
    let Some(file) = finished.work.as_ref().and_then(|work| work.files.get(name)) else {
        return Err(format!("the writer left no regular file called {name}"));
    };
    if file.bytes.len() > MOST_BYTES {
        return Err(format!("the writer's {name} is over the limit of 64 KiB"));
    }
    let bytes = redact(&file.bytes, target.secrets());
    text::decode(&bytes).map_err(|error| format!("the writer's {name}: {}", error.message))
}

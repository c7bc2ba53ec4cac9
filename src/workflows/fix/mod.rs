//! `discover --fix`: fix the faults of form that have one meaning, once the hosts have tried that.
//!
//! Each host gets an unedited copy and a fixed one. A file is written only if all that worked in it
//! still does. Then `discover` runs as always, and its result decides the exit code.

mod change;
mod result;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::block_in_place;

use super::Invocation;
use super::run::{self, DiscoverRequest, RunOrPlan};
use super::session::Session;
use crate::collection::source::Source;
use crate::experiments::form::FormFlaw;
use crate::experiments::search::is_gone;
use crate::experiments::suspects::SuspectFinder;
use crate::facts::compare::{Difference, Sides, judge};
use crate::facts::{Fact, Facts, Key};
use crate::run::causes::EditedTarget;
use crate::run::resume::RunRequest;
use crate::trial::TrialKind;
use crate::trial::target::Target;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::codes::Mode;
use crate::verdict::suspect::Suspect;
use change::FileChange;

pub use result::FixResult;
use result::{Fix, FixState};

/// The checks in which a fault of form shows, beside the listing and the load.
const CHECK_KINDS: [CheckKind; 3] = [CheckKind::Files, CheckKind::FrontMatter, CheckKind::Context];
/// One fix can bring the next fault to light, as where a hook has two broken scripts.
const MOST_ROUNDS: usize = 4;

/// What one host has shown.
#[derive(Default)]
struct Tried {
    states: BTreeMap<Suspect, FixState>,
    /// The files that have a fault less on this host.
    helped: BTreeSet<String>,
}

pub async fn fix(
    invocation: &Invocation<'_>,
    request: &RunRequest,
    discovery: &DiscoverRequest,
) -> Result<FixResult> {
    let source = invocation.source()?;

    ensure!(
        source != Source::Starter,
        "the starter collection has no files to fix"
    );
    ensure!(
        source.is_users_own() || request.dry_run,
        "--fix does not write into a downloaded collection. Run it in a clone, or add --dry-run \
         for a patch"
    );
    let collection = invocation.collection()?;
    let root = collection.root.clone();
    let choices = invocation.choices(&collection, Mode::Scripted)?;
    let mut session = Session::open(invocation, collection).await?;
    // An error of `check` may be just what is to be fixed.
    session.allows_invalid = true;
    let targets = session
        .resolver(Mode::Scripted, &[])
        .targets(&choices)
        .await?;
    let check_kinds = if discovery.quick {
        &[][..]
    } else {
        &CHECK_KINDS
    };
    let check_kinds = check_kinds
        .iter()
        .copied()
        .chain([CheckKind::Tool])
        .collect();
    let jobs = invocation.options.jobs;
    let at_once = (jobs / targets.len().max(1)).max(1);
    invocation.console.note("Trying the fixes on a copy.");
    let tries =
        stream::iter(&targets).map(|target| try_on(&session, target, &check_kinds, at_once));
    let tries: Vec<_> = tries.buffered(jobs).try_collect().await?;
    drop(session);
    ensure!(
        !invocation.cancel.is_cancelled(),
        "interrupted; no file was changed"
    );

    let mut fixes = fixes_of(&targets, tries);
    let changes = block_in_place(|| FileChange::of_each(&root, &fixes))?;
    if request.dry_run {
        return Ok(FixResult::dry(fixes, change::patch(&root, &changes)));
    }
    for change in &changes {
        block_in_place(|| change.write(&mut fixes));
    }
    // Said at once, since the files have changed whatever becomes of the run.
    invocation.console.note(&result::in_words(&fixes, false));
    match run::discover(invocation, request, discovery).await? {
        RunOrPlan::Run(run) => Ok(FixResult::written(fixes, *run)),
        RunOrPlan::Plan(_) => unreachable!("a dry run has returned"),
    }
}

/// Each fix with the worst that any host has shown of it.
fn fixes_of(targets: &[Arc<Target>], tries: Vec<Tried>) -> Vec<Fix> {
    let mut fixes = BTreeMap::<_, Fix>::new();
    for (target, tried) in targets.iter().zip(tries) {
        for (suspect, state) in tried.states {
            let order = (suspect.file.clone(), suspect.line, suspect.code);
            let fix = fixes.entry(order).or_insert_with(|| Fix::new(suspect));
            fix.state = fix.state.max(state);
            if tried.helped.contains(&fix.suspect.file) {
                fix.helps.insert(target.variant.name_at(&target.version));
            }
        }
    }
    fixes.into_values().collect()
}

async fn try_on(
    session: &Session<'_>,
    target: &Arc<Target>,
    check_kinds: &BTreeSet<CheckKind>,
    at_once: usize,
) -> Result<Tried> {
    let plan = session.plan(
        Mode::Scripted,
        vec![target.clone()],
        vec![TrialKind::Discovery],
    );
    let meta = plan.meta(plan.slots().next().context("there is nothing to launch")?);
    let launch = async |without: &BTreeSet<Suspect>| -> Result<Option<Facts>> {
        let copy = EditedTarget::new(&session.context, target, without);
        let copy = copy.context("cannot make a copy to try the fixes on")?;
        Ok(session
            .inspector
            .facts_in(&copy.target, &meta, check_kinds, at_once)
            .await)
    };
    let mut tried = Tried::default();
    let claims = session.inspector.claims_of(target);
    tried.add_flaws(session, target, &claims);
    // Only a launch shows which scripts a hook or a server starts.
    let has_commands = check_kinds.contains(&CheckKind::Context)
        && claims.iter().any(|(key, _)| key.runs_a_command());
    if tried.to_fix().is_empty() && !has_commands {
        return Ok(tried);
    }
    // A fault of form may be what keeps the host from getting through.
    let before = launch(&BTreeSet::new()).await?.unwrap_or(claims);
    tried.add_flaws(session, target, &before);
    for _ in 0..MOST_ROUNDS {
        let fixes = tried.to_fix();
        if fixes.is_empty() {
            return Ok(tried);
        }
        let Some(after) = launch(&fixes).await? else {
            break;
        };
        tried.compare(&before, &after, check_kinds);
        tried.add_flaws(session, target, &after);
        if tried.to_fix() == fixes {
            return Ok(tried);
        }
    }
    // A launch did not finish, or new faults kept coming, so no fix is proven harmless.
    tried.hold_back(|_| true, FixState::NotTried);
    Ok(tried)
}

impl Tried {
    fn to_fix(&self) -> BTreeSet<Suspect> {
        let fixed = self
            .states
            .iter()
            .filter(|(_, state)| **state == FixState::Fixed);
        fixed.map(|(suspect, _)| suspect.clone()).collect()
    }

    fn add_flaws(&mut self, session: &Session, target: &Target, facts: &Facts) {
        let finder = SuspectFinder {
            set_up: &target.set_up,
            host: &target.host,
            facts,
        };
        let waivers = &session.invocation.options.waivers;
        for FormFlaw {
            suspect,
            has_one_meaning,
            ends_valid,
        } in block_in_place(|| finder.flaws())
        {
            let is_waived = |code: &&str| waivers.iter().any(|one| one.covers(code, &suspect.file));
            if !suspect.problem_codes().iter().any(is_waived) {
                let state = match (has_one_meaning, ends_valid) {
                    (true, true) => FixState::Fixed,
                    (true, false) => FixState::StillInvalid,
                    (false, _) => FixState::TwoMeanings,
                };
                self.states.entry(suspect).or_insert(state);
            }
        }
    }

    fn hold_back(&mut self, is_meant: impl Fn(&Suspect) -> bool, why: FixState) {
        for (suspect, state) in &mut self.states {
            if *state == FixState::Fixed && is_meant(suspect) {
                *state = why;
            }
        }
    }

    /// Holds back the fixes of each file whose part works less than it did, and notes which helped.
    fn compare(&mut self, before: &Facts, after: &Facts, check_kinds: &BTreeSet<CheckKind>) {
        self.helped.clear();
        for (key, was) in before.iter() {
            let Some(now) = after.get(key) else { continue };
            let is_about_key = |suspect: &Suspect| is_about(suspect, key, before);
            if was.fault().is_some() && is_gone(was, now) == Some(true) {
                let files = self.states.keys().filter(|one| is_about_key(one));
                self.helped.extend(files.map(|one| one.file.clone()));
            }
            let has_worked = matches!(was, Fact::Works | Fact::Partly(_));
            // Most checks are not made, so only the listing always has to show.
            let is_listing = key.check_kind == CheckKind::Listing;
            let is_unknown = match (was, now) {
                (Fact::NotObserved(_), Fact::Broken(_)) => is_listing,
                (Fact::NotObserved(_), _) => is_listing && *now == Fact::UNFINISHED,
                // What the files alone showed stays open where its check was not made.
                _ => {
                    *now == Fact::UNFINISHED
                        && (is_listing || check_kinds.contains(&key.check_kind))
                }
            };
            if is_unknown {
                self.hold_back(is_about_key, FixState::NotTried);
            } else if has_worked
                && judge(Some(was), Some(now), Sides::Revisions) == Difference::Lost
            {
                // Skills that are listed again take their share of the budget, which is no harm.
                if key.check_kind != CheckKind::Listing || matches!(now, Fact::Broken(_)) {
                    self.hold_back(is_about_key, FixState::DoesHarm);
                }
            }
        }
    }
}

/// Whether a suspect is in the file that defines a key's subject, or in the script that it names.
fn is_about(suspect: &Suspect, key: &Key, facts: &Facts) -> bool {
    let named = facts
        .get(key)
        .and_then(Fact::fault)
        .and_then(|fault| fault.detail.as_ref());
    facts.file_defining(&key.subject) == Some(&suspect.file)
        || named.is_some_and(|name| std::path::Path::new(&suspect.file).ends_with(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::Aspect;
    use crate::verdict::finding::FindingCode;
    use crate::verdict::suspect::SuspectCode;

    #[test]
    fn only_a_check_that_was_made_can_be_unfinished() {
        let key = Key::of_skill("a", CheckKind::Files, Aspect::Loads);
        let fault = FindingCode::ScriptNotExecutable.about("go.sh");
        let (mut before, mut after) = (Facts::default(), Facts::default());
        before.record(key.clone(), Fact::Broken(fault));
        after.record(key, Fact::UNFINISHED);
        for (check_kind, expected) in [
            (CheckKind::Tool, FixState::Fixed),
            (CheckKind::Files, FixState::NotTried),
        ] {
            let mut tried = Tried::default();
            let suspect = SuspectCode::NotExecutable.in_file("a/go.sh");
            tried.states.insert(suspect.clone(), FixState::Fixed);
            tried.compare(&before, &after, &[check_kind].into());
            assert_eq!(tried.states[&suspect], expected);
        }
    }
}

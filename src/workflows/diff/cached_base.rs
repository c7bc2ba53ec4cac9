//! The facts of a base are kept in the cache, since a pull request is checked again with each push.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::facts::{Fact, Facts};
use crate::files::{self, cached};
use crate::run::plan::Plan;
use crate::run::targets::Effort;
use crate::verdict::Names;
use crate::verdict::coverage::Gap;
use crate::workflows::session::Revision;
use crate::workflows::sides::{Side, SideTester};

const KIND: &str = "bases";

/// What a comparison needs of its old side. It has codes and names, as a receipt does.
#[derive(Serialize, Deserialize)]
struct CachedSide {
    facts: Facts,
    listing_chars: Option<usize>,
    /// The changed skills, where a check took only some skills and gave those the first places.
    sampled_for: Option<Names>,
}

/// Tests the base on the tester's host, unless the cache has that already.
pub async fn test(tester: &SideTester<'_>, base: &Revision) -> Result<Side> {
    let plans = tester
        .plans(&tester.choice.release, Effort::Install, Some(base))
        .await?;
    let name = name_of(tester, base, &plans);
    let changed = tester.session.inspector.changed.borrow().clone();
    if let Some(cached) = block_in_place(|| cached::read::<CachedSide>(KIND, &name))
        && cached.sampled_for.is_none_or(|skills| skills == changed)
    {
        return Ok(Side {
            facts: cached.facts,
            listing_chars: cached.listing_chars,
            ..Side::untested(&plans)
        });
    }
    let side = tester.run_plans(&plans, Some(base)).await?;
    // What did not finish may do so next time. And a fault of the base excuses the same one in the
    // head, so a base that was not even launched is never kept.
    let has_finished = side.facts.iter().all(|(_, fact)| *fact != Fact::UNFINISHED);
    if has_finished && side.was_launched() && !tester.session.invocation.cancel.is_cancelled() {
        let is_sampled = side
            .facts
            .iter()
            .any(|(_, fact)| *fact == Fact::NotObserved(Gap::NotSampled));
        let cached = CachedSide {
            facts: side.facts.clone(),
            listing_chars: side.listing_chars,
            sampled_for: is_sampled.then_some(changed),
        };
        block_in_place(|| cached::write(KIND, &name, &cached));
    }
    Ok(side)
}

/// A digest of all that the base's facts depend on.
fn name_of(tester: &SideTester, base: &Revision, plans: &[Plan]) -> String {
    let (session, collection) = (&tester.session, &base.sources.collection);
    let options = session.invocation.options;
    // The folder's name has the commit, and which submodules are checked out.
    let mut parts = vec![format!(
        "{:?}",
        (
            &collection.root,
            &options.exclude,
            &options.waivers,
            &options.allow_read,
            &base.sources.private
        )
    )];
    for plan in plans {
        // This covers each case's scope: the host, its settings, the set-up, the prompt and the
        // sandbox.
        parts.extend(plan.first_trials().into_iter().map(|meta| meta.plan.digest));
        let installs = plan
            .targets
            .iter()
            .map(|target| format!("{:?}", target.install));
        parts.extend(installs);
        let solutions = plan
            .rows
            .iter()
            .filter_map(|row| row.case()?.solution.as_ref());
        parts.extend(solutions.map(|solution| solution.digest()));
    }
    files::digest(parts)
}

//! The table of states in `docs/states.md`: the first row that fits wins.

use super::Names;
use super::codes::{Mode, Outcome, Reason, State, Status};
use super::evidence::{Discovery, Evidence, Loads, Question, Turn, Verification, Work};
use super::policy::Routing;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Verdict {
    pub state: State,
    pub reason: Option<Reason>,
    pub outcome: Outcome,
}

impl Verdict {
    /// The reason, or the state where there is none.
    pub fn code(self) -> String {
        self.reason
            .map_or(self.state.to_string(), |reason| reason.to_string())
    }
}

fn passed(state: State, reason: Option<Reason>) -> Verdict {
    Verdict {
        state,
        reason,
        outcome: Outcome::Passed,
    }
}

fn failed(state: State, reason: Reason) -> Verdict {
    Verdict {
        state,
        reason: Some(reason),
        outcome: Outcome::Failed,
    }
}

fn undecided(state: State, reason: Reason) -> Verdict {
    Verdict {
        state,
        reason: Some(reason),
        outcome: Outcome::Undecided,
    }
}

fn unknown(reason: Reason) -> Verdict {
    undecided(State::Unknown, reason)
}

/// Gives a trial its state, reason and outcome.
pub fn settle(evidence: &Evidence) -> Verdict {
    if let Some(fault) = evidence.manifest_fault {
        return failed(State::ManifestInvalid, fault);
    }
    if let Some(setup_failure) = evidence.setup_failure {
        return unknown(setup_failure);
    }
    // A skill that the host did not list fails the trial however the turn went, unless it is
    // waived.
    let checks = evidence.checks.as_ref();
    let has_any = |skills: &Names| match checks {
        Some(checks) => !skills.is_subset(&checks.waived),
        None => !skills.is_empty(),
    };
    match &evidence.discovery {
        Discovery::Unreadable => return unknown(Reason::ListingUnreadable),
        Discovery::Seen(listing) if evidence.question.can_do_with(listing) => {}
        Discovery::Seen(listing) if has_any(&listing.shadowed) => {
            return failed(State::ManifestInvalid, Reason::Shadowed);
        }
        Discovery::Seen(listing) if has_any(&listing.missing) => {
            return failed(State::ManifestInvalid, Reason::NotDiscovered);
        }
        Discovery::Seen(_) | Discovery::Unobserved => {}
    }
    // This comes before the turn's end: no later turn could undo the load of a rejected skill.
    if tried_rejected_skill(evidence) {
        return failed(State::RoutingAmbiguous, Reason::RejectedSkill);
    }
    let of_checks = checks.map_or(Outcome::Passed, |checks| checks.outcome);
    let part_broken = failed(State::Discoverable, Reason::PartBroken);
    if let Turn::Unfinished(reason) = evidence.turn {
        // What another launch has shown to be broken stays so.
        return if of_checks == Outcome::Failed {
            part_broken
        } else {
            unknown(reason)
        };
    }
    match (&evidence.question, &evidence.loads) {
        (Question::Baseline(work), _) => settle_work(evidence, *work, State::Baseline)
            .unwrap_or(passed(State::Baseline, Some(Reason::NoVerifier))),
        _ if evidence.discovery.listing().is_none() => unknown(Reason::DiscoveryUnobserved),
        (Question::Discovery, Some(loads)) if has_any(&loads.attempted) => {
            failed(State::Discoverable, Reason::LoadFailed)
        }
        (Question::Discovery, _) => match of_checks {
            Outcome::Passed => passed(State::Discoverable, None),
            Outcome::Failed => part_broken,
            Outcome::Undecided => unknown(Reason::CheckUnfinished),
        },
        (Question::Case { .. }, None) => unknown(Reason::LoadUndetectable),
        (Question::Case { routing, work }, Some(loads)) => {
            settle_case(evidence, routing, *work, loads)
        }
    }
}

fn settle_case(evidence: &Evidence, routing: &Routing, work: Work, loads: &Loads) -> Verdict {
    if routing.had_no_choice(loads) {
        return unknown(Reason::NotOffered);
    }
    if let Some(miss) = routing.miss(loads) {
        return failed(State::RoutingAmbiguous, miss);
    }
    // With no solution the script writes nothing, so there is no work to judge.
    if evidence.mode == Mode::Scripted && !work.has_solution {
        return passed(State::LoadedUnverified, Some(Reason::NoSolution));
    }
    let best = if evidence.mode == Mode::Live {
        State::HealthyForCase
    } else {
        State::Rehearsed
    };
    settle_work(evidence, work, best).unwrap_or(match routing.expect {
        Some(_) => passed(State::LoadedUnverified, Some(Reason::NoVerifier)),
        None if routing.reject.is_empty() => passed(State::Discoverable, Some(Reason::Observed)),
        None => passed(State::Discoverable, Some(Reason::StayedOut)),
    })
}

/// Judges the artifacts and the verifier. `None` where no artifact is missing and there is no
/// verifier.
fn settle_work(evidence: &Evidence, work: Work, best: State) -> Option<Verdict> {
    let broken = undecided(State::LoadedUnverified, Reason::VerifierBroken);
    match (evidence.artifact_status(), evidence.verifier_status()) {
        (Status::Fail, _) => Some(failed(State::OutcomeFailed, Reason::ArtifactMissing)),
        (Status::Unknown, _) if work.is_asked_for() => Some(broken),
        _ if !work.has_verifier => None,
        (_, Status::Unknown) => Some(broken),
        (_, Status::Fail) => Some(failed(State::OutcomeFailed, Reason::VerifierFailed)),
        (_, Status::Pass) => Some(passed(best, None)),
    }
}

fn tried_rejected_skill(evidence: &Evidence) -> bool {
    match (&evidence.question, &evidence.loads) {
        (Question::Case { routing, .. }, Some(loads)) => routing.rejects_any(loads),
        _ => false,
    }
}

/// The status of each layer by itself.
impl Evidence {
    pub fn manifest_status(&self) -> Status {
        match self.question {
            Question::Baseline(_) => Status::Unknown,
            _ => Status::of(self.manifest_fault.is_none()),
        }
    }

    pub fn discovery_status(&self) -> Status {
        self.discovery
            .listing()
            .map_or(Status::Unknown, |listing| Status::of(listing.is_complete()))
    }

    pub fn activation_status(&self) -> Status {
        if tried_rejected_skill(self) {
            return Status::Fail;
        }
        let (Some(loads), Turn::Finished) = (&self.loads, self.turn) else {
            return Status::Unknown;
        };
        let had_the_choice = self
            .discovery
            .listing()
            .is_some_and(|listing| listing.is_complete() || self.question.can_do_with(listing));
        match &self.question {
            Question::Baseline(_) => Status::Unknown,
            Question::Discovery if loads.loaded.is_empty() && loads.attempted.is_empty() => {
                Status::Unknown
            }
            Question::Discovery => Status::of(loads.attempted.is_empty()),
            // A model that was not shown every skill did not face the case's choice.
            Question::Case { .. } if !had_the_choice => Status::Unknown,
            Question::Case { routing, .. } if routing.had_no_choice(loads) => Status::Unknown,
            Question::Case { routing, .. } => Status::of(routing.miss(loads).is_none()),
        }
    }

    pub fn artifact_status(&self) -> Status {
        self.missing_artifacts
            .as_ref()
            .map_or(Status::Unknown, |missing| Status::of(missing.is_empty()))
    }

    pub fn verifier_status(&self) -> Status {
        match self.verification {
            Verification::Passed => Status::Pass,
            Verification::Failed(_) | Verification::Aborted => Status::Fail,
            Verification::NotRun | Verification::Broken(_) => Status::Unknown,
        }
    }
}

#[cfg(test)]
mod tests;

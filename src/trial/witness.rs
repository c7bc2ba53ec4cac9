//! From what the wire, the log and the process showed, to evidence.

use super::{Observation, Task};
use crate::files::text::comma_separated;
use crate::gateway::wire::{Ending, Wire};
use crate::host::calls::{Subject, Surroundings};
use crate::host::install::Install;
use crate::host::log::Log;
use crate::sandbox::{Exit, ProcessOutput};
use crate::verdict::codes::{Mode, Reason, Status};
use crate::verdict::evidence::{Evidence, Question, Turn};
use crate::verdict::receipt::Usage;

pub struct Witnesses<'a> {
    pub task: &'a Task<'a>,
    pub subject: &'a Subject,
    pub surroundings: &'a Surroundings,
    pub install: &'a Install,
    /// None in direct mode.
    pub wire: Option<&'a Wire>,
    pub log: &'a Log,
    pub ended: &'a ProcessOutput,
}

impl Witnesses<'_> {
    pub fn observation(&self) -> Observation {
        let mode = if self.task.script.is_some() {
            Mode::Scripted
        } else {
            Mode::Live
        };
        let mut evidence = Evidence::none(mode, self.task.question.clone());
        let reading = self.wire.and_then(|wire| wire.reading.as_ref());
        if !matches!(evidence.question, Question::Baseline(_)) {
            evidence.discovery = reading
                .map(|reading| reading.discovery.clone())
                .unwrap_or_default();
        }
        let (loads, doubtful) = self.loads(&evidence.discovery);
        let has_lost_calls =
            self.wire.is_some_and(|wire| wire.has_calls) && self.log.calls.is_empty();
        let has_drifted = match self.wire {
            Some(_) => mode == Mode::Scripted && (loads.log_disagrees || has_lost_calls),
            None => self.log.unknown_events > 0,
        };
        let doubt = [
            (!doubtful.is_empty(), Reason::LoadUndetectable),
            (has_drifted, Reason::LogDrift),
        ];
        let unfinished = self.why_unfinished().or(doubt
            .into_iter()
            .find_map(|(holds, reason)| holds.then_some(reason)));
        evidence.turn = unfinished.map_or(Turn::Finished, Turn::Unfinished);
        evidence.loads = (self.wire.is_none() || reading.is_some()).then_some(loads);
        evidence.obstacle = self.obstacle();
        let detail = match evidence.obstacle.or(unfinished) {
            Some(Reason::LaunchFailed) => Some(format!(
                "the host {}: {}",
                self.ended.exit,
                self.ended.error_line()
            )),
            Some(Reason::HostError | Reason::LogUnreadable) => {
                Some(format!("the host {}", self.ended.exit))
            }
            Some(Reason::LoadUndetectable) if !doubtful.is_empty() => {
                Some(format!("this concerns {}", comma_separated(&doubtful)))
            }
            _ if self.task.prompt.starts_with('/')
                && evidence.discovery_status() == Status::Fail =>
            {
                Some(
                    "the prompt starts with `/`, so the host may have taken it for a command"
                        .into(),
                )
            }
            Some(_) => self.wire.and_then(|wire| wire.trouble.clone()),
            None => None,
        };
        let usage = match (mode, self.wire) {
            (Mode::Scripted, _) => Usage::default(),
            (Mode::Live, Some(wire)) => Usage {
                cost_usd: self.log.usage.cost_usd,
                ..wire.usage
            },
            (Mode::Live, None) => self.log.usage,
        };
        Observation {
            evidence,
            usage,
            model: self.wire.and_then(|wire| wire.model.clone()),
            detail,
        }
    }

    fn obstacle(&self) -> Option<Reason> {
        let has_begun = self.wire.map_or(
            self.log.known_events + self.log.unknown_events > 0,
            |wire| wire.requests > 0,
        );
        if self.install.has_changed()
            || self
                .log
                .version
                .as_ref()
                .is_some_and(|logged| *logged != self.install.version)
        {
            Some(Reason::VersionDiffers)
        } else {
            (!has_begun && matches!(self.ended.exit, Exit::Code(1..) | Exit::Signal))
                .then_some(Reason::LaunchFailed)
        }
    }

    /// A turn is finished only where every witness says so.
    pub(super) fn why_unfinished(&self) -> Option<Reason> {
        let by_process = match self.ended.exit {
            Exit::Cancelled => Some(Reason::Interrupted),
            Exit::Timeout => Some(Reason::Timeout),
            Exit::Flooded => return Some(Reason::OutputLimit),
            Exit::Code(_) | Exit::Signal | Exit::Lingered => None,
        };
        let by_log = match (self.log.end, self.ended.exit) {
            _ if self.log.is_overfull() => Some(Reason::OutputLimit),
            (Some(end), _) => end.err(),
            (None, Exit::Code(0)) => Some(Reason::LogUnreadable),
            (None, _) => by_process.or(Some(Reason::HostError)),
        };
        let Some(wire) = self.wire else { return by_log };
        let ending = if wire.in_flight > 0 {
            Some(Ending::Abandoned)
        } else {
            wire.ending
        };
        wire.halted.or(match ending {
            Some(Ending::Failed(reason)) => Some(reason),
            Some(Ending::Final) => by_log.or((!wire.has_spoken).then_some(Reason::ProviderError)),
            Some(Ending::WantsTools | Ending::Abandoned) => {
                by_process.or(by_log).or(Some(Reason::HostError))
            }
            None => wire
                .side_failure
                .or(by_process)
                .or(by_log)
                .or(Some(Reason::DiscoveryUnobserved)),
        })
    }
}

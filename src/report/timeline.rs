//! A trial's timeline, as text for `explain`.

use indicatif::HumanCount;
use itertools::Itertools;

use super::terminal::columns;
use super::words::some_of;
use crate::verdict::timeline::{RequestEnd, Step, Thread, TimelineEvent, TurnStep};

/// One line for each event, with its time.
pub fn render(events: &[TimelineEvent]) -> String {
    columns(events.iter().map(|event| {
        [
            format!("  {:>6}", seconds(event.at_ms)),
            step_in_words(&event.step),
        ]
    }))
}

fn seconds(milliseconds: u64) -> String {
    format!("{:.1}s", milliseconds as f64 / 1000.0)
}

fn step_in_words(step: &Step) -> String {
    match step {
        Step::Launch => "the host was launched".to_owned(),
        Step::Prompt => "the host was given the next prompt".to_owned(),
        Step::Retry {
            request,
            status: Some(status),
        } => format!("request {request}: HTTP {status}, and was tried again"),
        Step::Retry {
            request,
            status: None,
        } => format!("request {request}: no answer, and was tried again"),
        Step::Turn(turn) => turn_in_words(turn),
        Step::ToolCall => "the model called a tool".to_owned(),
        Step::Load(load) => load.to_string(),
        Step::Stop {
            reason: Some(reason),
        } => format!("the conversation was ended: {reason}"),
        Step::Stop { reason: None } => {
            "the conversation was ended, because the case had its answer".to_owned()
        }
        Step::HostExit { exit } => format!("the host {exit}"),
        Step::Artifacts { missing } if missing.is_empty() => "no artifact is missing".to_owned(),
        Step::Artifacts { missing } => format!("the workspace lacks {}", some_of(missing)),
        Step::VerifierExit { exit: Some(exit) } => format!("the verifier {exit}"),
        Step::VerifierExit { exit: None } => "the verifier could not start".to_owned(),
    }
}

/// "turn 2: called Read, Write (model, HTTP 200, 1,200 tokens in, 30 out, 1.2s)".
fn turn_in_words(turn: &TurnStep) -> String {
    let title = match turn.thread {
        Thread::Main => format!("turn {}", turn.request),
        Thread::Subagent(_) => format!("turn {}, {}", turn.request, turn.thread),
        Thread::Side => format!("request {}, the host's own", turn.request),
    };
    let result = match turn.end {
        RequestEnd::Failed(reason) => format!("failed with {reason}"),
        RequestEnd::Abandoned => "the host did not wait for the reply".to_owned(),
        RequestEnd::Final | RequestEnd::WantsTools if turn.tools.is_empty() => {
            "answered".to_owned()
        }
        RequestEnd::Final | RequestEnd::WantsTools => {
            format!("called {}", tools_in_words(&turn.tools))
        }
    };
    let mut facts: Vec<_> = turn.model.iter().cloned().collect();
    facts.extend(turn.status.map(|status| format!("HTTP {status}")));
    if turn.input_tokens > 0 || turn.output_tokens > 0 {
        facts.push(format!(
            "{} tokens in, {} out",
            HumanCount(turn.input_tokens),
            HumanCount(turn.output_tokens)
        ));
    }
    facts.push(seconds(turn.duration_ms));
    format!("{title}: {result} ({})", facts.join(", "))
}

/// The tools in order, with a count where one is called several times in a row.
fn tools_in_words(tools: &[Option<String>]) -> String {
    let names = tools.iter().map(|tool| {
        tool.as_deref()
            .unwrap_or("a tool that the host did not offer")
    });
    let mut counted = names.dedup_with_count().map(|(count, name)| match count {
        1 => name.to_owned(),
        _ => format!("{name} × {count}"),
    });
    counted.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::codes::Reason;
    use crate::verdict::timeline::{Exit, LoadCause, LoadStep};

    #[test]
    fn every_kind_of_step_has_its_line() {
        let turn = TurnStep {
            request: 1,
            thread: Thread::Main,
            model: Some("large".into()),
            status: Some(200),
            end: RequestEnd::WantsTools,
            tools: vec![Some("Read".into()), Some("Read".into()), None],
            input_tokens: 12_000,
            output_tokens: 30,
            duration_ms: 1250,
        };
        let refused = TurnStep {
            request: 2,
            thread: Thread::Subagent(1),
            status: Some(429),
            end: RequestEnd::Failed(Reason::RateLimited),
            input_tokens: 0,
            output_tokens: 0,
            ..turn.clone()
        };
        let load = LoadStep {
            skill: Some("alpha".into()),
            counted: true,
            why: LoadCause::PartOfBody,
            percent: Some(40),
        };
        let steps = [
            Step::Launch,
            Step::Turn(turn),
            Step::Load(load),
            Step::Retry {
                request: 2,
                status: Some(429),
            },
            Step::Turn(refused),
            Step::ToolCall,
            Step::Stop {
                reason: Some(Reason::TurnLimit),
            },
            Step::HostExit {
                exit: Exit::Code(0),
            },
            Step::Artifacts {
                missing: vec!["plan.md".into()],
            },
            Step::VerifierExit {
                exit: Some(Exit::Timeout),
            },
        ];
        let events: Vec<_> = steps
            .into_iter()
            .zip(0..)
            .map(|(step, index)| TimelineEvent {
                at_ms: index * 1500,
                step,
            })
            .collect();
        insta::assert_snapshot!(render(&events));
    }
}

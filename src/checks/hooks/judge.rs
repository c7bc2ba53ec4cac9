//! Reading from a launch whether each hook started, and whether its text arrived.

use itertools::Itertools;
use serde_json::Value;

use super::LAST_PROMPT;
use super::declared::{Hook, HookTable};
use super::occasions::{Happened, SUBAGENT_COMMAND, check_kind_of};
use crate::checks::capture::texts_of;
use crate::checks::settings::located;
use crate::checks::text::{Received, SHORTEST_PIECE, lines_of, without_folder};
use crate::checks::watch::CommandRun;
use crate::checks::{CaptureReader, LaunchCapture, MARK_PREFIX};
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::files::name_of;
use crate::host::hooks::{HookText, HooksRecipe, Occasion};
use crate::model_api::Role;
use crate::transcript::prompt::holds_prompt;
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::{Amount, FindingCode};

/// Reads the launch that brings about all that one turn can.
#[derive(Debug)]
pub struct FirstTurn {
    pub sources: Vec<HookTable>,
    pub words_of_any_host: Names,
}

/// Reads a launch that goes on to a compaction, or is resumed.
#[derive(Debug)]
pub struct LaterTurn {
    pub sources: Vec<HookTable>,
    pub occasion: Occasion,
}

/// One hook, and what a launch has shown of it.
struct ObservedHook<'a> {
    source: &'a HookTable,
    hook: &'a Hook,
    capture: &'a LaunchCapture,
    runs: Vec<CommandRun<'a>>,
}

fn each_seen<'a>(
    sources: &'a [HookTable],
    capture: &'a LaunchCapture,
) -> impl Iterator<Item = ObservedHook<'a>> {
    sources.iter().flat_map(move |source| {
        source.hooks.iter().map(move |hook| {
            let runs = hook
                .watched
                .iter()
                .flat_map(|watched| watched.runs(&capture.marks));
            ObservedHook {
                source,
                hook,
                capture,
                runs: runs.collect(),
            }
        })
    })
}

impl CaptureReader for FirstTurn {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let host = &capture.context.host;
        let Some(recipe) = &host.recipes.hooks else {
            return;
        };
        let happened = Happened::in_launch(capture, recipe);
        let texts = capture.new_texts(|_| true);
        let (received, loaded) = (
            Received::of(&texts, &capture.trial_folder),
            capture.bodies_in(&texts),
        );
        let tools = known_tools(capture, recipe);
        for seen in each_seen(&self.sources, capture) {
            let hook = seen.hook;
            let is_due = hook.is_dependable()
                && match seen.source.skill() {
                    Some(id) => loaded.contains(id) && hook.is_due_in_skill(&happened, host),
                    None => hook.is_due(&happened),
                };
            let known = if hook.event.matches_tools() {
                &tools
            } else {
                &hook.event.values
            };
            let fact = self
                .matcher_fact(&seen, known)
                .unwrap_or_else(|| seen.start(is_due));
            if fact == Fact::Works {
                seen.record_text(hook.key.check_kind, &received, facts);
                seen.record_files(facts);
                seen.record_decision(recipe, facts);
                if seen.source.skill().is_none() {
                    seen.record_subagent(&happened, facts);
                }
            }
            facts.record(hook.key.clone(), fact);
        }
    }
}

/// The names that a matcher can fit, but for those of servers that the set-up does not have.
fn known_tools(capture: &LaunchCapture, recipe: &HooksRecipe) -> Names {
    let mut tools = recipe.tool_names();
    if let Some(request) = capture.first_request() {
        tools.extend(capture.tools_in(request));
    }
    tools
}

impl FirstTurn {
    /// What follows from a matcher alone, where `known` is all that it can be compared with.
    fn matcher_fact(&self, seen: &ObservedHook, known: &Names) -> Option<Fact> {
        let (hook, any) = (seen.hook, &self.words_of_any_host);
        let fits_nothing =
            !known.is_empty() && seen.runs.is_empty() && hook.matcher.fits_nothing(known);
        let mistake = match hook.matcher.slip(known, any) {
            Some(name) => name,
            None if hook.matcher.lacks_plugin(known) => &hook.matcher_text,
            None if !fits_nothing => return None,
            None if seen.source.is_shared() && !hook.matcher.fits_nothing(any) => {
                return Some(Fact::NotObserved(Gap::ForAnotherHost));
            }
            None => &hook.matcher_text,
        };
        let fault = FindingCode::HookMatcherFitsNothing.about(mistake);
        Some(Fact::Broken(located(
            fault,
            &seen.source.table,
            hook.matcher_line,
        )))
    }
}

impl CaptureReader for LaterTurn {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let mut requests = capture.sent().into_iter().map(|sent| sent.whole);
        let last = requests.rfind(|request| {
            request
                .texts_of(Role::User)
                .any(|text| holds_prompt(text, LAST_PROMPT))
        });
        // A summary takes the place of the model's call, and a resumed conversation still has it.
        let keeps_the_call = self.occasion == Occasion::Resume;
        let Some(last) = last.filter(|last| last.calls().next().is_some() == keeps_the_call) else {
            return;
        };
        let received = Received::of(&texts_of(last), &capture.trial_folder);
        let check_kind = check_kind_of(self.occasion);
        for mut seen in each_seen(&self.sources, capture) {
            let hook = seen.hook;
            let value = &hook.event.at[&self.occasion];
            seen.runs
                .retain(|run| value.is_empty() || has_field(run.input, value));
            let fact = match facts.get(&hook.key) {
                Some(Fact::Works | Fact::NotApplicable) => seen.start(true),
                _ => Fact::NotObserved(Gap::Blocked),
            };
            // Text that is cut in the first turn is cut here too, and that is said once.
            let is_already_reported = facts
                .get(&seen.text_key(CheckKind::Context))
                .is_some_and(|fact| fact.fault().is_some());
            if is_already_reported {
                facts.record(seen.text_key(check_kind), Fact::NotObserved(Gap::Blocked));
            } else if fact == Fact::Works {
                seen.record_text(check_kind, &received, facts);
            }
            facts.record(
                Key {
                    check_kind,
                    ..hook.key.clone()
                },
                fact,
            );
        }
    }
}

/// Whether some field of a hook's input has this value.
fn has_field(input: &str, value: &str) -> bool {
    let fields = serde_json::from_str::<serde_json::Map<_, _>>(input);
    fields.is_ok_and(|fields| fields.values().any(|field| field == value))
}

impl ObservedHook<'_> {
    fn located(&self, fault: Fault) -> Fault {
        located(fault, &self.source.table, self.hook.line)
    }

    fn does_not_run(&self) -> Fact {
        Fact::Broken(self.located(FindingCode::HookDoesNotRun.about(&self.hook.event_name)))
    }

    /// Whether it starts. `is_due` where the launch has brought its event about.
    fn start(&self, is_due: bool) -> Fact {
        let (hook, marks) = (self.hook, &self.capture.marks);
        let Some(watched) = &hook.watched else {
            return Fact::NotObserved(Gap::NotFired);
        };
        let waits = |occasion| {
            self.source.skill().is_none() && hook.waits_for(occasion, &self.capture.context.host)
        };
        match watched.fault(marks) {
            Some(fault) => Fact::Broken(self.located(fault)),
            None if self.runs.iter().any(CommandRun::has_failed) => {
                Fact::NotObserved(Gap::DidNotStart)
            }
            None if self.runs.is_empty() && is_due => self.does_not_run(),
            None if watched.lacks_every_script(marks) => Fact::NotObserved(Gap::DidNotStart),
            None if !self.runs.is_empty() => Fact::Works,
            // A later launch fires it, and has a key of its own.
            None if waits(Occasion::Compaction) || waits(Occasion::Resume) => Fact::NotApplicable,
            None => Fact::NotObserved(Gap::NotFired),
        }
    }

    fn text_key(&self, check_kind: CheckKind) -> Key {
        Key::new(
            self.hook.key.subject.clone(),
            check_kind,
            Aspect::HookText(self.hook.name.clone()),
        )
    }

    fn record_text(&self, check_kind: CheckKind, received: &Received, facts: &mut Facts) {
        let Some(kind) = self.hook.event.text.filter(|_| self.hook.is_dependable()) else {
            return;
        };
        let outputs = self.runs.iter().filter(|run| run.status == Some(0));
        let outputs = outputs.map(|run| without_folder(run.output, &self.capture.trial_folder));
        let lines: Vec<_> = outputs
            .unique()
            .flat_map(|output| lines_for_model(&output, kind))
            .collect();
        let lines: Vec<_> = lines.iter().map(String::as_str).unique().collect();
        let (short, long): (Vec<_>, Vec<_>) = lines
            .into_iter()
            .partition(|line| line.len() < SHORTEST_PIECE);
        // Short lines decide only where there is no other.
        let (arrived, lines) = if long.is_empty() {
            let has = |line: &&str| received.has_set_off(line);
            (short.iter().map(has).collect(), short)
        } else {
            (received.has_each(&long), long)
        };
        let got = arrived.into_iter().filter(|has| *has).count();
        let fact = match (got, lines.len()) {
            (_, 0) => return,
            (0, _) => Fact::Broken(self.located(FindingCode::HookTextLost.into())),
            (got, of) if got < of => Fact::Partly(
                self.located(FindingCode::HookTextCut.into())
                    .with_amount(Amount { got, of }),
            ),
            _ => Fact::Works,
        };
        facts.record(self.text_key(check_kind), fact);
    }

    /// Records whether the host would have obeyed it, where it tried to block something.
    fn record_decision(&self, recipe: &HooksRecipe, facts: &mut Facts) {
        let hook = self.hook;
        let mut decisions = self.runs.iter().map(|run| run.decision);
        if let Some(decision) = decisions.find(|one| recipe.needs_event_name && !one.is_empty()) {
            let fault = self.located(FindingCode::HookDecisionIgnored.into());
            let key = Key {
                aspect: Aspect::Blocks(hook.name.clone()),
                ..hook.key.clone()
            };
            facts.record(
                key,
                Fact::works_if(is_obeyed(decision, &hook.event_name), fault),
            );
        }
    }

    /// Records the files of the workspace that it wrote: those that changed, and that it names.
    fn record_files(&self, facts: &mut Facts) {
        let (hook, capture) = (self.hook, self.capture);
        for (path, watched) in itertools::iproduct!(&capture.files_made, &hook.watched) {
            let name = name_of(path.as_ref());
            let is_ours = name.starts_with(MARK_PREFIX) || self.source.table.file.ends_with(&name);
            if !is_ours && watched.mentions(&name, &capture.marks) {
                facts.record(
                    Key {
                        aspect: Aspect::Writes(path.clone()),
                        ..hook.key.clone()
                    },
                    Fact::Works,
                );
            }
        }
    }

    /// Records whether it ran for the subagent's command too, where its matcher fits that.
    fn record_subagent(&self, happened: &Happened, facts: &mut Facts) {
        let hook = self.hook;
        if hook.is_dependable()
            && hook.fields["once"] != true
            && hook.fits_a_tool(Occasion::Tool, &happened.subagent_tools)
        {
            let has_run = self
                .runs
                .iter()
                .any(|run| run.input.contains(SUBAGENT_COMMAND));
            let fact = if has_run {
                Fact::Works
            } else {
                self.does_not_run()
            };
            facts.record(
                Key {
                    check_kind: CheckKind::Subagent,
                    ..hook.key.clone()
                },
                fact,
            );
        }
    }
}

/// Whether a hook's output has its decision where the host reads it.
fn is_obeyed(output: &str, event: &str) -> bool {
    // What is not JSON only quotes a decision.
    let Ok(fields) = serde_json::from_str::<Value>(output) else {
        return true;
    };
    match fields.get("hookSpecificOutput") {
        Some(specific) => specific["hookEventName"] == event,
        None => fields.get("permissionDecision").is_none() || fields.get("decision").is_some(),
    }
}

/// The lines of a hook's output that are meant for the model.
pub(super) fn lines_for_model(output: &str, kind: HookText) -> Vec<String> {
    let fields = serde_json::from_str::<Value>(output).unwrap_or_default();
    let text = match kind {
        HookText::Plain if !fields.is_object() => output,
        // At the top it is meant for the model too, though few hosts read it there.
        _ => fields["hookSpecificOutput"]["additionalContext"]
            .as_str()
            .or(fields["additionalContext"].as_str())
            .unwrap_or_default(),
    };
    lines_of(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_counts_only_under_its_events_name() {
        let obeyed = |fields: Value| is_obeyed(&fields.to_string(), "PreToolUse");
        let deny =
            |event| serde_json::json!({"hookEventName": event, "permissionDecision": "deny"});
        let specific = |inner| serde_json::json!({ "hookSpecificOutput": inner });
        assert!(obeyed(specific(deny(Some("PreToolUse")))));
        assert!(obeyed(serde_json::json!({"decision": "block"})));
        assert!(!obeyed(specific(deny(None))));
        assert!(!obeyed(deny(Some("PreToolUse"))));
    }

    #[test]
    fn only_the_context_in_a_hooks_json_is_for_the_model() {
        let output = r#"{"systemMessage": "Shown to the user alone",
            "hookSpecificOutput": {"additionalContext": "The first rule.\nok"}}"#;
        assert_eq!(
            lines_for_model(output, HookText::Plain),
            ["The first rule.", "ok"]
        );
        let unwrapped = r#"{"additionalContext": "The first rule."}"#;
        assert_eq!(
            lines_for_model(unwrapped, HookText::Json),
            ["The first rule."]
        );
        assert_eq!(
            lines_for_model("A line for the log.", HookText::Json),
            [""; 0]
        );
    }
}

//! The checks `listing` and `tool`: each skill is listed, loads, and its text arrives as written.
//!
//! The trial's own evidence settles the listing and the loads. This adds the text, and that a skill
//! which asks to be hidden is.

use itertools::Itertools;

use super::front_matter::{aspect_of, fault_in};
use super::text::{Arrival, Received, lines_to_expect, placeholders_in};
use super::{CaptureReader, LaunchCapture, Planner, arguments};
use crate::collection::skill::{Quirk, Skill};
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::files::spelling::is_near;
use crate::host::Host;
use crate::verdict::Names;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::verdict::finding::{Amount, FindingCode};

const IMPLICIT_USE: &str = "allow_implicit_invocation";

/// A line of a body with its number from 1, and how it arrived.
type Line<'a> = (&'a (usize, String), Arrival);

#[derive(Debug)]
struct LoadedText;

pub(super) fn plan(planner: &mut Planner) {
    let detectable: Names = planner
        .skills
        .iter()
        .map(|skill| skill.id.clone())
        .collect();
    for skill in planner.set_up.collection().skills.values() {
        planner.claim(skill, CheckKind::Listing, Aspect::Listed);
        if let Some(fault) = unread_policy(planner.host, skill) {
            let aspect = aspect_of(IMPLICIT_USE);
            planner.settle(skill, CheckKind::FrontMatter, aspect, Fact::Broken(fault));
        }
        if planner.host.hides(skill) {
            planner.settle(skill, CheckKind::Tool, Aspect::Loads, Fact::NotApplicable);
            planner.settle(skill, CheckKind::Tool, Aspect::Text, Fact::NotApplicable);
            if waits_for_a_file(planner.host, skill) {
                let gap = NotCovered::new(PartKind::Skill, &skill.id, Gap::NeedsMatchingFile);
                planner.plan.not_covered.insert(gap);
            }
            for field in hiding_fields(planner.host, skill) {
                planner.claim(skill, CheckKind::FrontMatter, aspect_of(field));
            }
        } else if detectable.contains(&skill.id) {
            planner.claim(skill, CheckKind::Tool, Aspect::Loads);
            planner.claim(skill, CheckKind::Tool, Aspect::Text);
        } else {
            let has_no_body = skill.body.is_empty() && skill.quirks.contains(&Quirk::Unreadable);
            let gap = if has_no_body {
                Gap::Unreadable
            } else {
                Gap::TooShort
            };
            let fact = Fact::NotObserved(gap);
            planner.settle(skill, CheckKind::Tool, Aspect::Loads, fact);
        }
    }
    planner.plan.readers_of_loads.push(Box::new(LoadedText));
}

/// The fault of a skill that asks Codex to hide it, in a place or a form that Codex does not read.
fn unread_policy(host: &Host, skill: &Skill) -> Option<Fault> {
    const FILE: &str = "agents/openai.yaml";
    let is_supported = host.skills.hides.contains(&Quirk::ImplicitUseForbidden);
    let file = skill
        .files
        .get(FILE)
        .filter(|_| is_supported && !host.hides(skill))?;
    let asks = |line: &str| {
        let field = line
            .split_once(':')
            .filter(|_| !line.trim_start().starts_with('#'));
        field.is_some_and(|(key, value)| is_near(key, IMPLICIT_USE) && value.contains("false"))
    };
    let at = String::from_utf8_lossy(&file.bytes)
        .lines()
        .position(asks)?;
    let fault = FindingCode::KeyMistyped.about(format!("policy.{IMPLICIT_USE}"));
    Some(Fault {
        file: Some(skill.folder().join(FILE).display().to_string()),
        ..fault.at_line(at + 1)
    })
}

/// The fields by which a skill asks this host to keep it from the model.
fn hiding_fields(host: &Host, skill: &Skill) -> impl Iterator<Item = &'static str> {
    let fields = [
        (Quirk::ManualOnly, "disable-model-invocation"),
        (Quirk::PathScoped, "paths"),
    ];
    let hides = |quirk: &Quirk| skill.quirks.contains(quirk) && host.skills.hides.contains(quirk);
    let fields = fields.into_iter().filter(move |(quirk, _)| hides(quirk));
    fields.map(|(_, field)| field)
}

/// Whether this host has the skill only once the model has read a file of its `paths`.
pub(super) fn waits_for_a_file(host: &Host, skill: &Skill) -> bool {
    hiding_fields(host, skill).any(|field| field == "paths")
}

impl CaptureReader for LoadedText {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for skill in capture.context.skills.collection.skills.values() {
            for field in hiding_fields(&capture.context.host, skill) {
                let fault = fault_in(skill, FindingCode::FieldIgnored, field);
                let fact = Fact::works_if(!capture.listed.contains_key(&skill.id), fault);
                let key = Key::of_skill(&skill.id, CheckKind::FrontMatter, aspect_of(field));
                facts.record(key, fact);
            }
        }
        let asked_for = capture.context.scripted_loads.iter();
        let loaded = asked_for.filter(|skill| facts.loads(skill));
        let skills: Vec<_> = loaded.map(|id| capture.skill(id)).collect();
        let received = capture.received(|_| true);
        record_text(CheckKind::Tool, &skills, &received, facts);
    }
}

/// Records for each of these skills whether the model `received` its lines as they are written.
pub(super) fn record_text(
    check_kind: CheckKind,
    skills: &[&Skill],
    received: &Received,
    facts: &mut Facts,
) {
    let lines: Vec<_> = skills.iter().map(|skill| lines_to_expect(skill)).collect();
    // One search for the lines of all skills takes a fraction of the time of one for each.
    let all: Vec<_> = lines.iter().flatten().map(|(_, line)| &**line).collect();
    let mut arrivals = received.arrivals(&all).into_iter();
    for (skill, lines) in skills.iter().zip(&lines) {
        let key = |aspect| Key::of_skill(&skill.id, check_kind, aspect);
        let lines: Vec<_> = lines.iter().zip(arrivals.by_ref()).collect();
        // Hosts differ in what they fill in, so only one that stops doing so has lost something.
        for ((_, line), _) in lines.iter().filter(|(_, how)| *how == Arrival::Filled) {
            // The model's own load has no arguments, so there it says nothing of one by its number.
            let counts = |name: &&str| check_kind != CheckKind::Tool || !name.contains('[');
            for name in placeholders_in(line).filter(counts) {
                facts.record(key(Aspect::Placeholder(name.to_owned())), Fact::Works);
            }
        }
        let fact = text_fact(skill, &lines);
        // A cut load says so itself, and a fault of the load is not said again of the call.
        let is_already_reported = match check_kind {
            CheckKind::Tool => matches!(facts.get(&key(Aspect::Loads)), Some(Fact::Partly(_))),
            _ => {
                let of_load = Key::of_skill(&skill.id, CheckKind::Tool, Aspect::Text);
                fact != Fact::Works && facts.get(&of_load) == Some(&fact)
            }
        };
        let blocked = Fact::NotObserved(Gap::Blocked);
        facts.record(
            key(Aspect::Text),
            if is_already_reported { blocked } else { fact },
        );
    }
}

/// Whether the first lines of a skill's body are there.
pub(super) fn has_start(skill: &Skill, received: &Received) -> bool {
    const FIRST_LINES: usize = 20;
    let lines = lines_to_expect(skill);
    let first = lines.iter().take(FIRST_LINES).map(|(_, line)| &**line);
    let arrivals = received.arrivals(&first.collect::<Vec<_>>());
    arrivals.len() == FIRST_LINES && !arrivals.contains(&Arrival::Absent)
}

/// The line of a skill's file from which on its text is missing, if its end is.
pub(super) fn cut_at(skill: &Skill, received: &Received) -> Option<usize> {
    let lines = lines_to_expect(skill);
    let texts: Vec<_> = lines.iter().map(|(_, line)| &**line).collect();
    let lines: Vec<_> = lines.iter().zip(received.arrivals(&texts)).collect();
    Some(skill.lines_before_body() + start_of_lost_end(&lines)?)
}

/// The first line that did not arrive, where most after it did not either. A few may seem to,
/// because they stand in another text too.
fn start_of_lost_end(lines: &[Line]) -> Option<usize> {
    let is_absent = |(_, how): &Line| *how == Arrival::Absent;
    let end = &lines[lines.iter().position(is_absent)?..];
    let lost = end.iter().filter(|line| is_absent(line)).count();
    (lost * 2 > end.len()).then_some(end[0].0.0)
}

fn text_fact(skill: &Skill, lines: &[Line]) -> Fact {
    let with = |wanted| {
        let lines = lines.iter().filter(move |(_, how)| *how == wanted);
        lines.map(|(line, _)| *line)
    };
    let place = |number: usize| skill.lines_before_body() + number;
    if let Some((first, _)) = with(Arrival::Absent).next() {
        let (lost, of) = (with(Arrival::Absent).count(), lines.len());
        let code = match start_of_lost_end(lines) {
            Some(_) if lost > 1 => FindingCode::BodyCut,
            _ => FindingCode::TextChanged,
        };
        let fault = Fault::from(code).at_line(place(*first));
        return Fact::Partly(fault.with_amount(Amount { got: of - lost, of }));
    }
    // Where a line has another placeholder, that may be all that has changed it.
    let numbered = with(Arrival::Filled).filter(|(_, line)| placeholders_in(line).next().is_none());
    let mut overwritten = numbered
        .flat_map(|(number, _)| {
            let names = arguments::unmeant_in(skill, *number).into_iter();
            names.map(|name| (*number, name))
        })
        .peekable();
    let Some(&(first, _)) = overwritten.peek() else {
        return Fact::Works;
    };
    // Only the first digit is named, because a price is the user's text.
    let names = overwritten.map(|(_, name)| &name[..2]).unique().join(", ");
    let fault = FindingCode::TextOverwritten.about(names);
    Fact::Partly(fault.at_line(place(first)))
}

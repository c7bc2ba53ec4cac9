//! The ways `listing` and `tool`: each skill is listed, loads, and its text arrives as written.
//!
//! The trial's own evidence settles the listing and the loads. This adds the text.

use itertools::Itertools;

use super::text::{Arrival, Received, distinctive_lines, numbered_in, placeholders_in};
use super::{LaunchCapture, Planner, Reader};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Fault, Key};
use crate::verdict::Names;
use crate::verdict::coverage::Gap;
use crate::verdict::finding::{Amount, FindingCode};
use crate::verdict::ways::Way;

#[derive(Debug)]
struct LoadedText;

pub(super) fn plan(planner: &mut Planner) {
    let detectable: Names = planner
        .skills
        .iter()
        .map(|skill| skill.id.clone())
        .collect();
    for skill in planner.set_up.collection().skills.values() {
        planner.claim(skill, Way::Listing, Aspect::Listed);
        if planner.host.hides(skill) {
            planner.settle(skill, Way::Tool, Aspect::Loads, Fact::NotApplicable);
            planner.settle(skill, Way::Tool, Aspect::Text, Fact::NotApplicable);
        } else if detectable.contains(&skill.id) {
            planner.claim(skill, Way::Tool, Aspect::Loads);
            planner.claim(skill, Way::Tool, Aspect::Text);
        } else {
            let fact = Fact::NotObserved(Gap::TooShort);
            planner.settle(skill, Way::Tool, Aspect::Loads, fact);
        }
    }
    planner.plan.readers_of_loads.push(Box::new(LoadedText));
}

impl Reader for LoadedText {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let asked_for = capture.context.scripted_loads.iter();
        let loaded = asked_for.filter(|skill| facts.loads(skill));
        let skills: Vec<_> = loaded.map(|id| capture.skill(id)).collect();
        record_text(Way::Tool, &skills, &capture.received(|_| true), facts);
    }
}

/// Records for each of these skills whether the model `received` its lines as they are written.
pub(super) fn record_text(way: Way, skills: &[&Skill], received: &Received, facts: &mut Facts) {
    let lines: Vec<_> = skills
        .iter()
        .map(|skill| distinctive_lines(&skill.body))
        .collect();
    // One search for the lines of all skills takes a fraction of the time of one for each.
    let all: Vec<_> = lines.iter().flatten().map(|(_, line)| &**line).collect();
    let mut arrivals = received.arrivals(&all).into_iter();
    for (skill, lines) in skills.iter().zip(&lines) {
        let key = |aspect| Key::of_skill(&skill.id, way, aspect);
        let lines: Vec<_> = lines.iter().zip(arrivals.by_ref()).collect();
        // Hosts differ in what they fill in, so only one that stops doing so has lost something.
        for ((_, line), _) in lines.iter().filter(|(_, how)| *how == Arrival::Filled) {
            for name in placeholders_in(line) {
                facts.record(key(Aspect::Placeholder(name.to_owned())), Fact::Works);
            }
        }
        let is_cut = matches!(facts.get(&key(Aspect::Loads)), Some(Fact::Partly(_)));
        let fact = if is_cut {
            Fact::NotObserved(Gap::Blocked)
        } else {
            text_fact(skill, &lines)
        };
        facts.record(key(Aspect::Text), fact);
    }
}

fn text_fact(skill: &Skill, lines: &[(&(usize, String), Arrival)]) -> Fact {
    let with = |wanted| {
        let lines = lines.iter().filter(move |(_, how)| *how == wanted);
        lines.map(|(line, _)| *line)
    };
    let place = |number: usize| skill.lines_before_body() + number;
    if let Some((first, _)) = with(Arrival::Absent).next() {
        let (lost, of) = (with(Arrival::Absent).count(), lines.len());
        let fault = Fault::from(FindingCode::TextChanged).at_line(place(*first));
        return Fact::Partly(fault.with_amount(Amount { got: of - lost, of }));
    }
    let takes_arguments = skill.front_matter.contains_key("argument-hint");
    let mut overwritten = with(Arrival::Filled)
        .flat_map(|(number, line)| numbered_in(line).map(move |name| (*number, name)))
        .peekable();
    match overwritten.peek() {
        Some(&(first, _)) if !takes_arguments => {
            let names = overwritten.map(|(_, name)| name).unique().join(", ");
            Fact::Partly(
                FindingCode::TextOverwritten
                    .about(names)
                    .at_line(place(first)),
            )
        }
        _ => Fact::Works,
    }
}

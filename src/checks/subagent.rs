//! The way `subagent`: a subagent is shown the skills, and gets those that its definition names.

use super::capture::{LaunchCapture, Sent, texts_of};
use super::check::{Check, Reader};
use super::{Depth, Planner, conversation};
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::gateway::script::{Action, Script};
use crate::transcript::prompt::holds_prompt;
use crate::verdict::finding::FindingCode;
use crate::verdict::timeline::Thread;
use crate::verdict::ways::Way;

const MOST_AGENTS: usize = 8;

#[derive(Debug)]
struct Agents(Vec<Agent>);

#[derive(Debug)]
struct Agent {
    /// What the host calls it. `None` for the host's own, which takes any task.
    name: Option<String>,
    /// The IDs of the skills that its definition names.
    skills: Vec<String>,
    brief: String,
}

pub(super) fn plan(planner: &mut Planner) {
    let tools = &planner.host.tools;
    if tools.agent.is_empty() {
        return planner.lacks(Way::Subagent);
    }
    let mut wanted = Vec::new();
    if planner.depth == Depth::Everything {
        wanted.push((None, Vec::new()));
        conversation::claim_listing(planner, Way::Subagent);
    }
    if !tools.own_agent.is_empty() {
        let defined = planner.set_up.agents_with_skills(planner.host);
        planner.note_sample(Way::Subagent, defined.len().min(MOST_AGENTS), defined.len());
        wanted.extend(
            defined
                .into_iter()
                .take(MOST_AGENTS)
                .map(|(name, skills)| (Some(name), skills)),
        );
    }
    let agent = |(number, (name, skills))| Agent {
        name,
        skills,
        brief: format!("You are helper number {number} of a check. There is no task."),
    };
    let agents: Vec<_> = wanted.into_iter().enumerate().map(agent).collect();
    if agents.is_empty() {
        return;
    }
    for agent in &agents {
        for (name, id) in itertools::iproduct!(&agent.name, &agent.skills) {
            let skill = &planner.set_up.collection().skills[id];
            planner.claim(skill, Way::Subagent, Aspect::Agent(name.clone()));
        }
    }
    let delegate = |agent: &Agent| Action::Delegate {
        agent: agent.name.clone(),
        brief: agent.brief.clone(),
    };
    let script = Script::of([
        agents.iter().map(delegate).collect(),
        vec![Action::AwaitAgents],
    ]);
    planner.add(Check::new(Way::Subagent, Agents(agents), script));
}

impl Reader for Agents {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let sent = capture.sent();
        for agent in &self.0 {
            // Codex does not send a brief as text, and starts only its own agent.
            let is_its = |sent: &&Sent| match (self.0.len(), sent.event.thread) {
                (_, Thread::Main) => false,
                (1, Thread::Subagent(_)) => true,
                _ => texts_of(sent.whole)
                    .iter()
                    .any(|text| holds_prompt(text, &agent.brief)),
            };
            let request = sent.iter().find(is_its).map(|sent| sent.whole);
            let Some(name) = &agent.name else {
                if let Some(request) = request {
                    conversation::record_listing(Way::Subagent, request, capture, facts);
                }
                continue;
            };
            let bodies = request.map(|request| capture.bodies_in(&texts_of(request)));
            for skill in &agent.skills {
                let fact = match &bodies {
                    Some(bodies) => Fact::works_if(
                        bodies.contains(skill),
                        FindingCode::AgentLacksSkill.about(name),
                    ),
                    None => Fact::Broken(FindingCode::AgentDoesNotStart.about(name)),
                };
                let key = Key::of_skill(skill, Way::Subagent, Aspect::Agent(name.clone()));
                facts.record(key, fact);
            }
        }
    }
}

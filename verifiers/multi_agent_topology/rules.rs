//! The rules of `TASK.md`, in its order.

use std::collections::BTreeSet;

use super::formats::{Graph, Plan, Role, Step};
use crate::verifiers::error::{VerifyResult, fail};

pub fn check(graph: &Graph, plan: &Plan) -> VerifyResult {
    let coordinator = check_team(graph, plan)?;
    check_steps(graph, plan)?;
    check_order(graph, plan)?;
    check_context(graph, plan)?;
    check_parallel_branch(graph, plan, coordinator)?;
    check_handoff(graph, plan, coordinator)?;
    check_aggregation(graph, plan, coordinator)?;
    check_completion(plan, coordinator)
}

/// Returns the coordinator's ID.
fn check_team<'a>(graph: &Graph, plan: &'a Plan) -> VerifyResult<&'a str> {
    let count = plan.agents.len();
    if count > graph.max_agents {
        fail!(
            "the plan has {count} agents, more than {}",
            graph.max_agents
        );
    }
    let mut ids = BTreeSet::new();
    if let Some(agent) = plan.agents.iter().find(|agent| !ids.insert(&agent.id)) {
        fail!("two agents have the ID {:?}", agent.id);
    }
    let coordinators: Vec<_> = plan
        .agents
        .iter()
        .filter(|agent| agent.role == Role::Coordinator)
        .collect();
    match coordinators.as_slice() {
        [only] => Ok(&only.id),
        others => fail!("the plan has {} coordinators, not one", others.len()),
    }
}

fn check_steps(graph: &Graph, plan: &Plan) -> VerifyResult {
    let mut planned = BTreeSet::new();
    let mut booked = BTreeSet::new();
    for Step {
        task, agent, round, ..
    } in &plan.steps
    {
        if !graph.tasks.iter().any(|known| known.id == *task) {
            fail!("{task:?} is not a task of the graph");
        }
        if !planned.insert(task) {
            fail!("{task} has more than one step");
        }
        if !plan.agents.iter().any(|known| known.id == *agent) {
            fail!("{task} goes to {agent:?}, who is not among the agents");
        }
        if !(1..=graph.max_rounds).contains(round) {
            fail!(
                "{task} is in round {round}, outside 1 to {}",
                graph.max_rounds
            );
        }
        if !booked.insert((agent, round)) {
            fail!("{agent:?} has two steps in round {round}");
        }
    }
    graph
        .tasks
        .iter()
        .try_for_each(|task| step_for(plan, &task.id).map(drop))
}

fn check_order(graph: &Graph, plan: &Plan) -> VerifyResult {
    for task in &graph.tasks {
        let round = step_for(plan, &task.id)?.round;
        for need in &task.needs {
            if step_for(plan, need)?.round >= round {
                fail!("{} does not run after {need}, which it needs", task.id);
            }
        }
    }
    Ok(())
}

fn check_context(graph: &Graph, plan: &Plan) -> VerifyResult {
    for task in &graph.tasks {
        let mut inputs = BTreeSet::new();
        for input in &step_for(plan, &task.id)?.inputs {
            if !inputs.insert(input.clone()) {
                fail!("{} is given {input:?} twice", task.id);
            }
        }
        if let Some(need) = task.needs.difference(&inputs).next() {
            fail!("{} is not given the result of {need}", task.id);
        }
        if let Some(extra) = inputs.difference(&task.needs).next() {
            fail!("{} is given {extra:?}, which it does not need", task.id);
        }
    }
    Ok(())
}

fn check_parallel_branch(graph: &Graph, plan: &Plan, coordinator: &str) -> VerifyResult {
    let mut first = None;
    for task in &graph.parallel {
        let step = step_for(plan, task)?;
        let first = *first.get_or_insert(step);
        if step.round != first.round {
            fail!(
                "the branch is not parallel: {} and {task} are in different rounds",
                first.task
            );
        }
        if step.agent == coordinator {
            fail!("{task} goes to the coordinator, not to a worker");
        }
    }
    Ok(())
}

fn check_handoff(graph: &Graph, plan: &Plan, coordinator: &str) -> VerifyResult {
    let tasks = &graph.handoff;
    let sender = step_for(plan, &tasks.from)?.agent.as_str();
    let receiver = step_for(plan, &tasks.to)?.agent.as_str();
    if sender == receiver {
        fail!(
            "nothing is handed off: {sender:?} does both {} and {}",
            tasks.from,
            tasks.to
        );
    }
    if plan.handoff.from != sender || plan.handoff.to != receiver {
        fail!("by the steps, the handoff must go from {sender:?} to {receiver:?}");
    }
    match plan.handoff.owner.as_str() {
        Some(owner) if [sender, receiver, coordinator].contains(&owner) => Ok(()),
        Some(owner) => fail!(
            "the handoff's owner, {owner:?}, is not its sender, its receiver or the coordinator"
        ),
        None => fail!(
            "the handoff needs one owner, as an agent's ID, and has {}",
            plan.handoff.owner
        ),
    }
}

fn check_aggregation(graph: &Graph, plan: &Plan, coordinator: &str) -> VerifyResult {
    let Step { task, agent, .. } = step_for(plan, &graph.aggregation)?;
    if agent != coordinator {
        fail!("{task} goes to {agent:?}, not to the coordinator");
    }
    Ok(())
}

fn check_completion(plan: &Plan, coordinator: &str) -> VerifyResult {
    let claims: Vec<_> = plan.steps.iter().filter(|step| step.claims_done).collect();
    if claims.is_empty() {
        fail!("no step claims completion");
    }
    // Two claims cannot each come after every other step, so this also allows only one.
    for claim in claims {
        let unfinished = |step: &&Step| step.task != claim.task && step.round >= claim.round;
        if let Some(step) = plan.steps.iter().find(unfinished) {
            fail!(
                "{} claims completion before {} has ended",
                claim.task,
                step.task
            );
        }
        if claim.agent != coordinator {
            fail!(
                "completion is claimed by {:?}, not by the coordinator",
                claim.agent
            );
        }
    }
    Ok(())
}

fn step_for<'a>(plan: &'a Plan, task: &str) -> VerifyResult<&'a Step> {
    match plan.steps.iter().find(|step| step.task == task) {
        Some(step) => Ok(step),
        None => fail!("{task} has no step"),
    }
}

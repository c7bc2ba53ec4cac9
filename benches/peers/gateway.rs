//! The time that the gateway takes for a request, as a host measures it.

use serde_json::{Value, json};

use crate::collection::{prose, with_many_skills};
use crate::install::Peers;
use crate::measure::{Cost, interleaved, report};
use crate::support::Project;

const BYTES_PER_WORD: usize = 6;
/// About what a read of one source file adds to a conversation.
const BYTES_PER_TURN: usize = 3_000;

/// A conversation that the replaying host sends to the gateway.
struct Conversation {
    project: Project,
    skills: usize,
}

impl Conversation {
    /// Its first request lists every skill, has one skill's body, and is filled up with prose.
    fn new(peers: &Peers, skills: usize, first_bytes: usize, turns: usize) -> Self {
        let project = with_many_skills(skills);
        project.write(
            "../home/.config/skill-canary/hosts/fake.toml",
            include_str!("../../tests/fakes/fake.toml"),
        );
        // With an artifact, the trial is not ended after the few turns that routing needs.
        project.case("task", "expect = \"skill-0\"\nartifacts = [\"answer.txt\"]");
        let entry = json!({
            "name": "fake",
            "path": peers.replaying_host,
            "env": {"REQUESTS": project.path("../requests")},
        });
        project.write(
            "skill-canary.toml",
            toml::to_string(&json!({"host": [entry]})).unwrap(),
        );

        let mut random = fastrand::Rng::with_seed(2);
        let mut texts = vec![
            listing(&project, skills),
            project.read("skills/skill-0/SKILL.md"),
        ];
        texts.push(prose(
            &mut random,
            (first_bytes - texts.concat().len()) / BYTES_PER_WORD,
        ));
        texts.push("Please see to the task called task.".into());
        let mut messages: Vec<Value> = texts
            .iter()
            .map(|text| json!({"role": "user", "content": text}))
            .collect();
        for turn in 0..turns {
            let tools = json!([{"function": {"name": "skill"}}, {"function": {"name": "bash"}}]);
            let body = json!({"model": "fake", "tools": tools, "messages": messages});
            project.write(&format!("../requests/{turn}.json"), body.to_string());
            let (id, output) = (
                turn.to_string(),
                prose(&mut random, BYTES_PER_TURN / BYTES_PER_WORD),
            );
            let call = json!({"id": id, "function": {"name": "bash", "arguments": "{}"}});
            messages.push(json!({"role": "assistant", "tool_calls": [call]}));
            messages.push(json!({"role": "tool", "tool_call_id": id, "content": output}));
        }
        Self { project, skills }
    }

    /// The mean time of its requests. Without a sandbox, the host can write that where we read it.
    fn cost(&self) -> Cost {
        let receipt = self
            .project
            .run("rehearse --canary task --trust --unconfined --json")
            .receipt("task");
        assert_eq!(receipt["discovery"]["listed"], self.skills);
        assert_eq!(receipt["activation"]["loaded"], json!(["skill-0"]));
        let wall = self.project.read("../requests/seconds").parse().unwrap();
        std::fs::remove_file(self.project.path("../requests/seconds")).unwrap();
        Cost {
            wall,
            cpu: 0.0,
            mib: 0.0,
        }
    }
}

fn listing(project: &Project, skills: usize) -> String {
    let mut listing = "Skills:".to_owned();
    for number in 0..skills {
        let file = project.read(&format!("skills/skill-{number}/SKILL.md"));
        let description = file
            .lines()
            .find_map(|line| line.strip_prefix("description: "));
        listing += &format!("\n- skill-{number}: {}", description.unwrap());
    }
    listing
}

pub fn reading(peers: &Peers) {
    let [many, few] = [300, 17].map(|skills| Conversation::new(peers, skills, 400_000, 1));
    let [many, few] = interleaved(51, [&|| many.cost(), &|| few.cost()]);
    report(
        "a 400 KB request, 300 skills: wall",
        "ms",
        many.wall * 1e3,
        "17 skills",
        few.wall * 1e3,
        Some(2.0),
    );
}

pub fn turns(peers: &Peers) {
    let [long, short] = [50, 5].map(|turns| Conversation::new(peers, 17, 80_000, turns));
    let [long, short] = interleaved(51, [&|| long.cost(), &|| short.cost()]);
    report(
        "a turn of a 50-turn trial: wall",
        "ms",
        long.wall * 1e3,
        "of a 5-turn one",
        short.wall * 1e3,
        Some(1.0),
    );
}

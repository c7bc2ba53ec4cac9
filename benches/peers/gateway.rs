//! The gateway's time for a conversation's first request, which is the one whose listing it reads.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use skill_canary::collection::Conventions;
use skill_canary::collection::source::Source;
use skill_canary::gateway::script::Script;
use skill_canary::gateway::wire::{Terms, Wire};
use skill_canary::gateway::{Backend, Gateway};
use skill_canary::host::calls::Subject;
use skill_canary::host::catalog::Catalog;

use crate::collection::{prose, with_many_skills};
use crate::install::Peers;
use crate::measure::{Cost, interleaved, report};

const REQUEST_BYTES: usize = 400_000;
const PROMPT: &str = "Do the task.";

/// Every skill is listed with its description, one is loaded, and prose fills the rest.
fn request(subject: &Subject) -> String {
    let skills = &subject.collection.skills;
    let listing: String = skills
        .values()
        .map(|skill| format!("\n- {}: {}", skill.id, skill.description))
        .collect();
    let texts = [
        format!("Available skills:{listing}"),
        PROMPT.into(),
        skills["skill-0"].body.clone(),
    ];
    let filling = prose(
        &mut fastrand::Rng::with_seed(2),
        (REQUEST_BYTES - texts.concat().len()) / 6,
    );
    let messages = texts.map(|text| json!({"role": "user", "content": text}));
    json!({"system": filling, "tools": [{"name": "Skill"}], "messages": messages}).to_string()
}

fn contender(count: usize, runtime: &tokio::runtime::Runtime) -> impl Fn() -> Cost {
    let project = with_many_skills(count);
    let collection = Source::Folder(project.path(""))
        .load(&Conventions::default(), None)
        .unwrap();
    let subject = Arc::new(Subject::new(collection));
    let (host, body) = (
        Arc::new(
            Catalog::load(&[])
                .unwrap()
                .get("claude-code")
                .unwrap()
                .base
                .clone(),
        ),
        request(&subject),
    );
    move || {
        let terms = Terms {
            prompt: PROMPT.into(),
            surroundings: Default::default(),
            routing: None,
            ends_early: false,
            max_turns: 9,
        };
        let wire = Wire::new(subject.clone(), host.clone(), terms);
        let gateway = Gateway::new(
            host.provider.clone().unwrap(),
            Backend::Scripted(Script::default()),
            wire,
            Box::new(|_, _| {}),
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let serving = runtime.spawn(gateway.clone().serve(listener));
        let head = format!(
            "POST /v1/messages HTTP/1.0\r\nx-api-key: {}\r\ncontent-length: {}\r\n\r\n",
            gateway.placeholder,
            body.len()
        );

        let started = Instant::now();
        client
            .write_all((head + &body).as_bytes())
            .and_then(|()| client.read_to_end(&mut Vec::new()))
            .unwrap();
        let wall = started.elapsed().as_secs_f64();
        serving.abort();
        let wire = gateway.wire();
        assert_eq!(
            (
                wire.reading.as_ref().unwrap().names.len(),
                wire.testimony.loaded.len()
            ),
            (count, 1)
        );
        Cost {
            wall,
            cpu: 0.0,
            mib: 0.0,
        }
    }
}

pub fn reading(_: &Peers) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let [many, few] = interleaved(201, [&contender(300, &runtime), &contender(17, &runtime)]);
    report(
        "a 400 KB request, 300 skills: wall",
        "ms",
        many.wall * 1e3,
        "17 skills",
        few.wall * 1e3,
        Some(2.0),
    );
}

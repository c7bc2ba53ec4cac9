//! Seeded mutations of valid input, for each parser of ours. `FUZZ_ROUNDS` and `FUZZ_SEED` make it longer or other.

use serde_json::{Value, json};
use skill_canary::case::case_file;
use skill_canary::collection::bodies::Bodies;
use skill_canary::collection::source::Source;
use skill_canary::collection::{Collection, Conventions};
use skill_canary::gateway::api::{Api, Progress};
use skill_canary::host::catalog::Catalog;
use skill_canary::host::listing;
use skill_canary::host::log::Log;
use skill_canary::store::Store;

use crate::support::history::Trial;
use crate::support::model::{Act, Seen};
use crate::support::*;

const PIECES: &str = "\n|\r\n|---\n|: | #|\"|'|\\|\\u|\\ud83d|é|请|\u{feff}|\0|[|]|{|}|&a |*a|&amp;|>|\t|- |</|null|-1|\
                      18446744073709551615|1e999|](|$0|!`";

fn mutations(valid: &str) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED", 1));
    let pieces: Vec<_> = PIECES.split('|').collect();
    (0..setting("FUZZ_ROUNDS", 500)).map(move |_| {
        let mut bytes = valid.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..12));
            let replacement = match random.u8(..8) {
                0 => vec![random.u8(..)],
                1 => Vec::new(),
                2 => bytes[random.usize(..=start)..end].to_vec(),
                _ => random.choice(&pieces).unwrap().as_bytes().to_vec(),
            };
            bytes.splice(start..end, replacement);
        }
        bytes
    })
}

fn load(project: &Project) -> Collection {
    Source::parse(".", &project.path(""))
        .unwrap()
        .load(&Conventions::default(), None)
        .unwrap()
}

#[test]
fn a_skills_problems_point_inside_its_file_and_its_body_is_found_in_itself() {
    let project = Project::new();
    let valid = "---\nname: a\ndescription: Use when: x #y\nmetadata:\n  k: [v]\nnote: >\n  z\n---\nRead [this](b.md) first,\nthen answer in one line.\n";
    for bytes in mutations(valid) {
        project.write("skills/a/SKILL.md", &bytes);
        let (collection, text) = (load(&project), String::from_utf8_lossy(&bytes));
        let lines = 1..=text.split(['\n', '\r']).count();
        assert!(
            collection
                .problems
                .iter()
                .all(|problem| lines.contains(&problem.line)),
            "{text:?}"
        );
        let (bodies, skill) = (
            Bodies::new(&collection),
            collection.skills.values().next().unwrap(),
        );
        let is_found = bodies
            .arrival(
                &skill.id,
                &bodies.scan([skill.body.as_str()]),
                &Default::default(),
            )
            .is_some();
        assert_eq!(is_found, bodies.is_detectable(&skill.id), "{text:?}");
    }
}

#[test]
fn a_case_file_is_read_or_its_error_names_it() {
    let project = Project::with_skills();
    let collection = load(&project);
    for (name, valid) in [
        (
            "a.jsonl",
            "{\"id\": 1, \"prompt\": \"é\", \"expect\": \"alpha\"}\n{\"prompt\": \"x\", \"reject\": [\"beta\"]}",
        ),
        (
            "a.toml",
            "[[case]]\nprompt = \"é\"\nexpect = \"alpha\"\nwindow = 3\n",
        ),
        (
            "alpha/a.json",
            "[{\"query\": \"é\", \"should_trigger\": true}]",
        ),
        (
            "b.json",
            "{\"skill_name\": \"alpha\", \"evals\": [{\"id\": 1, \"prompt\": \"é\", \"files\": [\"a.toml\"]}]}",
        ),
    ] {
        for bytes in mutations(valid) {
            if let Err(error) = case_file::read(&project.write(name, bytes), &collection) {
                assert!(error.to_string().contains(name), "{error}");
            }
        }
    }
}

#[test]
fn no_listing_or_log_makes_up_a_skill() {
    let (collection, catalog) = (load(&Project::with_skills()), Catalog::load(&[]).unwrap());
    let listed = "Available skills:\n### Available skills\n- alpha: Helps with invoices &amp; billing\n- beta\n\
                  <available_skills>\n<skill><name>gamma</name><description>Helps with é</description></skill>\n</available_skills>";
    let logged = r#"{"type":"result","subtype":"success","is_error":false,"usage":{"input_tokens":1},"result":"é"}"#;
    let bodies = Bodies::new(&collection);
    for host in catalog.0.values().map(|file| &file.base) {
        for bytes in mutations(listed) {
            if let Some(seen) =
                listing::read(host, &collection, &[&String::from_utf8_lossy(&bytes)])
                    .discovery
                    .listing()
            {
                assert!(
                    (&seen.listed | &seen.missing)
                        .iter()
                        .eq(collection.skills.keys())
                );
            }
        }
        let mut log = Log::default();
        mutations(logged).for_each(|line| log.read_line(&line, &host.log, &bodies));
        assert!(log.calls.is_empty());
    }
}

#[test]
fn no_reply_or_request_of_any_api_panics() {
    for (api, path) in [
        (Api::AnthropicMessages, "/messages"),
        (Api::OpenaiResponses, "/responses"),
        (Api::ChatCompletions, "/chat/"),
        (Api::Gemini, "/m:x"),
    ] {
        let seen = Seen {
            path: path.into(),
            headers: Default::default(),
            body: String::new(),
        };
        let (mut progress, mut parsed) = (Progress::default(), 0);
        for event in seen.events(&Act::Load("alpha")) {
            let values = mutations(event.split_once("data: ").unwrap().1)
                .flat_map(|bytes| serde_json::from_slice(&bytes));
            for value in values.collect::<Vec<Value>>() {
                api.watch(&value, &mut progress);
                api.read(path, &json!({"tools": [value], "messages": [value], "input": [value], "contents": [value]}));
                parsed += 1;
            }
        }
        assert!(parsed > 0 && progress.ending.is_some());
    }
}

#[test]
fn whatever_is_imported_can_be_reported() {
    let (project, mut imported) = (Project::new(), 0);
    let store = Store::create(&project.path("store")).unwrap();
    for (night, bytes) in mutations(&Trial::default().receipt().to_string()).enumerate() {
        let line = String::from_utf8_lossy(&bytes).replace("night-1", &format!("night-{night}"));
        if store.import([Ok((String::new(), line.as_bytes()))]).is_ok() {
            let report = skill_canary::report::Report::with_history(
                &store,
                store.find_run("latest").unwrap(),
            )
            .unwrap();
            skill_canary::report::html::render(&report).unwrap();
            imported += 1;
        }
    }
    assert!(imported > 0);
}

//! `[[provider]]`, a provider's errors, and money.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::model::{Act::*, *};
use crate::support::*;

const PRICES: &str = "prices = { m = { input = 1000, cached = 100, output = 10000 } }";

/// A project with the case `one`, whose host goes to the provider at `url`.
fn behind(mut project: Project, host: &str, url: &str, provider: &str) -> Project {
    project = project.env("TEAM_KEY", KEY);
    project.case("one", "expect = 'alpha'");
    let release = match host.split_once('@') {
        Some((name, version)) => format!("name = '{name}'\nversions = ['{version}']"),
        None => "name = 'fake'\npath = '../fake-host'".to_owned(),
    };
    project.write(
        "skill-canary.toml",
        format!(
            "canaries = ['canaries/*']\nrepeat = 1\nkeep_failed = true\n\
             [[provider]]\nname = 'proxy'\nurl = '{url}'\n{provider}\n\
             [[host]]\n{release}\nmodels = ['m']\nprovider = 'proxy'\n"
        ),
    );
    project
}

fn error(status: u16, error: Value) -> Act {
    let body = json!({"error": error}).to_string();
    raw(move |_, out| {
        let head =
            format!("HTTP/1.1 {status} No\r\ncontent-type: application/json\r\nconnection: close");
        write!(
            out,
            "{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    })
}

/// The act's reply, with its events changed.
fn edited(act: Act, edit: impl Fn(Vec<String>) -> String + Send + Sync + 'static) -> Act {
    raw(move |seen, out| write!(out, "{STREAM_HEAD}{}", edit(seen.events(&act))).unwrap())
}

#[test]
#[ignore = "real host"]
fn a_provider_gets_its_key_its_headers_and_its_query_and_the_agent_gets_none() {
    for host in [real(CLAUDE), real(CODEX)] {
        let look = shell("env; cat ~/.codex/* ~/.claude/*.json skill-canary.toml; echo looked");
        let model = Model::doing(vec![Load("alpha"), look]);
        let provider = "key_variable = 'TEAM_KEY'\nkey_header = 'api-key'\nquery = { api-version = 'preview-7' }\n\
                        headers = { x-team = 'team-billing', x-pass = { variable = 'PASS' } }";
        let project = Project::with_skills()
            .env("PASS", "pass-1234")
            .env("ANTHROPIC_API_KEY", "personal-1");
        let project = behind(project, host, &format!("{}/team/v1", model.url), provider);
        project.run("run").exits(2).says("--trust");
        assert!(model.requests().is_empty());
        project
            .run("run --trust --json")
            .exits(0)
            .ends(&["no_verifier"]);
        let requests = model.requests();
        assert!(requests.last().unwrap().body.contains("TMPDIR="));
        for seen in requests {
            assert!(
                seen.path.starts_with("/team/v1/") && seen.path.ends_with("api-version=preview-7")
            );
            let sent = ["api-key", "x-team", "x-pass", "x-api-key", "authorization"];
            let sent = sent.map(|name| seen.headers.get(name).map_or("", String::as_str));
            assert_eq!(sent, [KEY, "team-billing", "pass-1234", "", ""]);
            for hidden in [KEY, "team-billing", "pass-1234", "preview-7"] {
                assert!(!seen.body.contains(hidden), "{hidden}");
            }
        }
    }
}

#[test]
fn a_local_server_gets_no_key_and_a_mistake_in_a_provider_has_its_line() {
    let model = Model::doing(vec![Load("alpha")]);
    let with = |provider| {
        behind(
            Project::with_fake_host().with_keys(),
            "fake",
            &model.url,
            provider,
        )
    };
    with("").run("run --trust").exits(0).says("sends no key to");
    for seen in model.requests() {
        assert!(!seen.headers.contains_key("authorization"));
    }
    with("key_variable = 'UNSET'")
        .run("run --trust")
        .exits(3)
        .says("set UNSET");
    with("")
        .run("run --trust --provider prxy")
        .exits(2)
        .says("did you mean `proxy`");
    for mistake in [
        "key_variable = 'sk-a-key-by-mistake'",
        "headers = { 'x team' = 'a' }",
        "key_header = 'api-key'",
        "prices = { cheap = { input = -1, output = 1 } }",
    ] {
        let ran = with(mistake)
            .run("run --trust")
            .exits(2)
            .says("skill-canary.toml:7:");
        assert!(!ran.stderr.contains("sk-a-key"));
    }
}

#[test]
#[ignore = "real host"]
fn a_variable_that_shows_another_route_is_followed_refused_or_named() {
    let model = Model::doing(vec![Load("alpha")]);
    let project = Project::with_skills()
        .with_keys()
        .env("CLAUDE_CODE_USE_BEDROCK", "1");
    let project = project
        .env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: one\nX-Cost: two")
        .env("ANTHROPIC_BASE_URL", &model.url);
    let probe = format!("probe Hello --repeat 1 --host {}", real(CLAUDE));
    project
        .run(&probe)
        .exits(2)
        .says("CLAUDE_CODE_USE_BEDROCK is set")
        .says("--direct");
    assert!(model.requests().is_empty());
    project
        .run(&format!("{probe} --endpoint {}", model.url))
        .exits(0)
        .says("does not follow your CLAUDE_CODE_USE_BEDROCK");
    let headers = &model.requests()[0].headers;
    assert_eq!([&headers["x-team"], &headers["x-cost"]], ["one", "two"]);
}

#[test]
#[ignore = "slow"]
fn hosts_with_a_choice_speak_the_responses_api_to_a_model_that_needs_it() {
    let [_, opencode, copilot] = OTHERS;
    for host in [real(opencode), real(copilot), real(PI)] {
        let model = Model::doing(vec![Load("alpha")]);
        let project = Project::with_skills().with_keys();
        let ran = project.run(&format!(
            "probe Hello --expect alpha --repeat 1 --json --host {host} --model gpt-5.5 --endpoint {}",
            model.url
        ));
        let receipt = ran.exits(0).receipts().remove(0);
        assert_eq!(receipt["activation"]["witnesses"], json!(["log", "wire"]));
        assert!(
            model
                .requests()
                .iter()
                .all(|seen| seen.path == "/v1/responses")
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_host_sends_what_it_knows_of_one_of_its_providers_models() {
    let [_, opencode, _] = OTHERS;
    // The limits are those of the host's own list of models, and the effort is its default.
    for (host, name, limit, effort) in [
        (opencode, "gpt-4o", 16_384, Value::Null),
        (PI, "gpt-5.2", 128_000, json!("medium")),
    ] {
        let model = Model::doing(vec![Load("alpha")]);
        let project = Project::with_skills().with_keys();
        project
            .run(&format!(
                "probe Hello --expect alpha --repeat 1 --host {} --model {name} --endpoint {}",
                real(host),
                model.url
            ))
            .exits(0);
        let seen = model.requests().remove(0);
        let body: Value = serde_json::from_str(&seen.body).unwrap();
        assert_eq!(seen.path, "/v1/responses");
        assert_eq!(body["model"], name);
        assert_eq!(body["max_output_tokens"], limit);
        assert_eq!(body["reasoning"]["effort"], effort);
    }
}

#[test]
#[ignore = "slow"]
fn a_provider_that_names_chat_completions_gets_those_for_any_model() {
    let model = Model::doing(vec![Load("alpha")]);
    let api = "api = 'chat-completions'";
    let project = behind(Project::with_skills(), real(PI), &model.url, api);
    project.run("run --trust --model gpt-4o").exits(0);
    assert_eq!(model.requests()[0].path, "/v1/chat/completions");
}

/// Runs three trials on each of the models `big` and `small`. The provider answers `big` with this
/// error. Returns the run, and how many requests `big` got.
fn run_with_big_model_failing(status: u16, said: Value) -> (Ran, usize) {
    let is_for_big = |seen: &Seen| seen.body.contains("\"model\":\"big\"");
    let model = Model::start(move |seen| match seen.turn() {
        _ if is_for_big(seen) => error(status, said.clone()),
        0 => Load("alpha"),
        _ => done(),
    });
    let project = behind(Project::with_fake_host(), "fake", &model.url, "");
    let ran = project.run("run --trust --json --model big --model small --repeat 3 --jobs 1");
    let requests = model.requests();
    let count = requests.iter().filter(|seen| is_for_big(seen)).count();
    (ran.exits(3), count)
}

fn endings_of(ran: &Ran, model: &str) -> Vec<String> {
    let mut receipts = ran.receipts();
    receipts.retain(|receipt| receipt["scope"]["model_asked"] == model);
    receipts.iter().map(ending).collect()
}

fn daily_quota() -> Value {
    let violation = json!({"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"});
    json!({"message": "You exceeded your current quota", "details": [{"violations": [violation]}]})
}

#[test]
fn a_quota_stops_its_model_and_an_empty_balance_every_model() {
    for (said, small_ends) in [
        (daily_quota(), "no_verifier"),
        (json!({"code": "insufficient_quota"}), "quota_exhausted"),
    ] {
        let (ran, requests) = run_with_big_model_failing(429, said);
        assert_eq!(endings_of(&ran, "big"), ["quota_exhausted"; 3]);
        assert_eq!(endings_of(&ran, "small"), [small_ends; 3]);
        assert_eq!(requests, 1);
    }
}

#[test]
fn a_model_that_the_key_may_not_use_is_named_and_not_tried_again() {
    let said = json!({"code": "model_not_found", "message": "The project has no access"});
    let (ran, requests) = run_with_big_model_failing(403, said);
    assert_eq!(endings_of(&ran, "big"), ["provider_error"; 3]);
    assert_eq!(endings_of(&ran, "small"), ["no_verifier"; 3]);
    assert_eq!(requests, 1);
    let ran = ran.says("does not serve big").says("--model");
    assert!(!ran.stderr.contains("check the key"), "{}", ran.stderr);
}

#[test]
#[ignore = "real host"]
fn a_pause_that_a_stream_asks_for_is_waited_for() {
    // The one retry would otherwise come after 0.5 s.
    let pause = Duration::from_millis(1_254);
    let first = OnceLock::new();
    let model = Model::start(move |seen| {
        if first.get_or_init(Instant::now).elapsed() >= pause {
            return if seen.turn() == 0 {
                Load("alpha")
            } else {
                done()
            };
        }
        let message = "Rate limit reached. Please try again in 1.254s.";
        let error = json!({"code": "rate_limit_exceeded", "message": message});
        let event = json!({"type": "response.failed", "response": {"error": error}});
        raw(move |_, out| write!(out, "{STREAM_HEAD}data: {event}\n\n").unwrap())
    });
    let project = behind(Project::with_skills(), real(CODEX), &model.url, "");
    project
        .run("run --trust --json --retries 1")
        .exits(0)
        .ends(&["no_verifier"]);
    assert_eq!(model.turns_of("one"), 3);
}

#[test]
#[ignore = "slow"]
fn a_refusal_is_reported_with_the_providers_reason() {
    let [gemini, ..] = OTHERS;
    for (host, usual, code) in [
        (CLAUDE, "end_turn", "refusal"),
        (gemini, "STOP", "PROHIBITED_CONTENT"),
        (PI, "stop", "content_filter"),
    ] {
        let model = Model::start(move |_| {
            edited(done(), move |events| {
                let stream = events.concat();
                stream.replace(&format!("\"{usual}\""), &format!("\"{code}\""))
            })
        });
        let project = behind(Project::with_skills(), real(host), &model.url, "");
        let ran = project
            .run("run --trust --json")
            .exits(3)
            .ends(&["provider_error"])
            .says(&format!("with the reason {code}"))
            .says("reword the prompt");
        assert!(!ran.stderr.contains("try again later"), "{}", ran.stderr);
    }
}

#[test]
fn a_count_that_could_fill_a_window_is_no_truncation_at_the_hosts_own_provider() {
    let model = Model::start(|_| {
        edited(done(), |events| {
            let stream = events.concat();
            stream.replace("\"prompt_tokens\":100", "\"prompt_tokens\":8192")
        })
    });
    let project = Project::with_fake_host().with_keys();
    let prompt = format!("prompt = '{}'\nexpect = 'alpha'", "word ".repeat(7_000));
    project.write("canaries/long/canary.toml", prompt);
    let run = format!(
        "run --canary long --host FAKE --endpoint {} --repeat 1 --json",
        model.url
    );
    project.run(&run).ends(&["prompt_truncated"]);

    let path = "../home/.config/skill-canary/hosts/fake.toml";
    let mut host: toml::Table = project.read(path).parse().unwrap();
    host["provider"]["url"] = model.url.clone().into();
    project.write(path, host.to_string());
    project.run(&run).ends(&["no_skill"]);
}

#[test]
#[ignore = "real host"]
fn the_providers_words_are_shown_without_key_and_prompt_and_are_not_stored() {
    let message =
        format!("missing header x-team; key {KEY} sent \"Please see to the task called one.\"");
    let model = Model::start(move |_| error(400, json!({"message": message})));
    let project = behind(
        Project::with_skills(),
        real(CLAUDE),
        &model.url,
        "key_variable = 'TEAM_KEY'",
    );
    let ran = project
        .run("run --trust --json")
        .exits(3)
        .ends(&["provider_error"]);
    assert!(
        ran.stderr
            .contains("said: missing header x-team; key [key] sent \"…\""),
        "{}",
        ran.stderr
    );
    assert!(!ran.stdout.contains("missing header") && !ran.stderr.contains("check the endpoint"));
    project.assert_store_lacks(&["missing header"]);
}

#[test]
#[ignore = "real host"]
fn an_empty_balance_stops_the_run_at_its_first_answer() {
    for (host, status, said) in [
        (
            real(CLAUDE),
            400,
            json!({"message": "Your credit balance is too low."}),
        ),
        (
            real(CODEX),
            429,
            json!({"code": "insufficient_quota", "message": "Your balance is gone."}),
        ),
    ] {
        let model = Model::start(move |_| error(status, said.clone()));
        let project = behind(Project::with_skills(), host, &model.url, "");
        let ran = project
            .run("run --trust --json --repeat 3 --jobs 1")
            .exits(3);
        ran.ends(&["quota_exhausted"; 3]).says("balance is");
        assert_eq!(model.turns_of("one"), 1);
    }
}

#[test]
#[ignore = "slow"]
fn a_dropped_stream_is_tried_again_and_no_call_runs_twice() {
    // With one event the host has nothing yet. With four it has a whole call.
    for (host, events_sent) in [
        (real(CLAUDE), 1),
        (real(CODEX), 1),
        (real(CLAUDE), 4),
        (real(CODEX), 3),
    ] {
        let drops = AtomicUsize::new(0);
        let model = Model::start(move |seen| {
            let act = match seen.turn() {
                0 => Load("alpha"),
                1 => shell("echo 42 >> answer.txt"),
                _ => done(),
            };
            if seen.turn() == 1 && drops.fetch_add(1, Ordering::Relaxed) == 0 {
                return edited(act, move |events| events[..events_sent].concat());
            }
            act
        });
        let project = behind(Project::with_skills(), host, &model.url, "");
        project.canary("one");
        project.script(
            "canaries/one/verify.sh",
            "#!/bin/sh\ntest \"$(cat answer.txt)\" = 42\n",
        );
        let ran = project
            .run("run --trust --json")
            .exits(0)
            .ends(&["healthy_for_case"]);
        let timeline = ran.receipts()[0]["timeline"].to_string();
        assert_eq!(
            timeline.contains("\"retry\""),
            events_sent == 1,
            "{timeline}"
        );
    }
}

#[test]
#[ignore = "real host"]
fn a_prompt_is_truncated_by_the_final_count_with_the_cached_tokens_in_it() {
    for (last_count, ending) in [
        (r#""input_tokens":4096,"#, "prompt_truncated"),
        (
            r#""input_tokens":96,"cache_read_input_tokens":30000,"#,
            "no_skill",
        ),
        (r#""input_tokens":0,"#, "no_skill"),
    ] {
        let model = Model::start(move |_| {
            edited(done(), move |events| {
                let opening = r#""input_tokens":40,"cache_read_input_tokens":60"#;
                let closing = r#""output_tokens":10"#;
                let stream = events.concat().replace(opening, r#""input_tokens":11091"#);
                stream.replace(closing, &format!("{last_count}{closing}"))
            })
        });
        let project = behind(Project::with_skills(), real(CLAUDE), &model.url, "");
        let ran = project.run("run --trust --json").ends(&[ending]);
        assert_eq!(
            ran.stderr.contains("OLLAMA_CONTEXT_LENGTH"),
            ending == "prompt_truncated"
        );
        assert_eq!(ran.stderr.contains("description"), ending == "no_skill");
    }
}

#[test]
#[ignore = "real host"]
fn dollars_come_from_the_prices_and_never_from_a_host_behind_a_proxy() {
    let model = Model::doing(vec![Load("alpha")]);
    let project = behind(Project::with_skills(), real(CLAUDE), &model.url, PRICES);
    let result = project.run("run --trust --json").exits(0).json();
    // Two turns, each with 40 fresh tokens, 60 cached and 10 of output.
    let usage = &result["receipts"][0]["usage"];
    let counts = ["fresh_tokens", "cached_tokens", "output_tokens"].map(|field| &usage[field]);
    assert_eq!(counts, [80, 120, 20]);
    assert!((result["cost_usd"].as_f64().unwrap() - 0.292).abs() < 1e-9);
    project
        .run("report")
        .says("220 tokens (120 of them cached), $0.29");
    project
        .run("run --trust --dry-run --repeat 10")
        .exits(0)
        .says("$2.92");
    let capped = project
        .run("run --trust --json --repeat 3 --jobs 1 --max-cost 0.4")
        .exits(3);
    capped
        .ends(&["no_verifier", "budget_spent", "budget_spent"])
        .says("--max-cost");

    let project = behind(project, CLAUDE, &model.url, "");
    let result = project.run("run --trust --json").exits(0).json();
    assert!(result["cost_usd"].is_null() && result["receipts"][0]["usage"]["cost_usd"].is_null());
    let before = model.requests().len();
    project
        .run("run --trust --max-cost 5")
        .exits(2)
        .says("`prices`");
    assert_eq!(model.requests().len(), before);
}

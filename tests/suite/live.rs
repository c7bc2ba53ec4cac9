//! The live path: real hosts, through the gateway, to a model server of the tests' own.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

fn run(project: &Project, host: &str, model: &Model, more: &str) -> Ran {
    project.run(&format!(
        "run --canary 'canaries/*' --host {host} --endpoint {} --repeat 1 --json {more}",
        model.url
    ))
}

#[test]
#[ignore = "slow"]
fn every_live_verdict_is_reached_on_both_hosts_and_only_the_provider_gets_the_key() {
    for host in [real(CLAUDE), real(CODEX)] {
        let right = || shell("echo 42 > answer.txt; env");
        let plays = vec![
            ("healthy", vec![Load("alpha"), right()]),
            (
                "boasting",
                vec![
                    Load("alpha"),
                    shell("echo 41 > answer.txt"),
                    Say("All the tests passed.".into()),
                ],
            ),
            ("idle", vec![Load("alpha")]),
            ("unaided", vec![right()]),
            ("misled", vec![Load("beta"), right()]),
            ("greedy", vec![Load("alpha"), Load("beta"), right()]),
        ];
        let project = Project::with_skills().with_keys();
        plays.iter().for_each(|(case, _)| project.canary(case));
        let model = Model::by_case(plays);
        let ran = run(&project, host, &model, "")
            .exits(1)
            .says(&format!("_API_KEY to {}", model.url))
            .cases_end(&[
                ("healthy", "healthy_for_case"),
                ("boasting", "verifier_failed"),
                ("idle", "artifact_missing"),
                ("unaided", "no_skill"),
                ("misled", "wrong_skill"),
                ("greedy", "undeclared_combination"),
            ]);
        assert_eq!(ran.receipt("unaided")["verifier"]["status"], "pass");
        let usage = &ran.receipt("healthy")["usage"];
        assert_eq!(
            (&usage["input_tokens"], &usage["output_tokens"]),
            (&json!(300), &json!(30))
        );
        for seen in model.requests() {
            assert!(
                seen.headers
                    .get("x-api-key")
                    .or(seen.headers.get("authorization"))
                    .unwrap()
                    .ends_with(KEY)
            );
            assert!(!seen.body.contains(KEY), "the host's `env` showed the key");
        }
        assert!(
            model
                .requests()
                .iter()
                .any(|seen| seen.body.contains("TMPDIR="))
        );
        project.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "slow"]
fn a_provider_fault_is_never_a_pass_for_a_case_that_expects_no_skill() {
    let error_inside = raw(|seen, out| {
        let events = seen.events(&done());
        let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "x"}});
        let _ = write!(
            out,
            "{STREAM_HEAD}{}event: error\ndata: {error}\n\n",
            events[0]
        );
    });
    let cut = raw(|seen, out| {
        drop(write!(
            out,
            "{STREAM_HEAD}{}",
            seen.events(&done()).split_last().unwrap().1.concat()
        ))
    });
    let stopped = raw(|seen, out| {
        let events = seen
            .events(&done())
            .concat()
            .replace("end_turn", "a_new_reason")
            .replace("completed", "incomplete");
        drop(write!(out, "{STREAM_HEAD}{events}"))
    });
    for host in [real(CLAUDE), real(CODEX)] {
        let plays = vec![
            ("stopped", vec![stopped.clone()]),
            ("limited", vec![Status(429)]),
            ("down", vec![Status(500)]),
            ("error-inside", vec![error_inside.clone()]),
            ("cut", vec![cut.clone()]),
            ("silent", vec![Say(String::new()); 9]),
            ("fine", vec![]),
        ];
        let project = Project::with_skills().with_keys();
        plays
            .iter()
            .for_each(|(case, _)| project.case(case, "reject = [\"alpha\"]"));
        run(&project, host, &Model::by_case(plays), "--retries 0")
            .exits(3)
            .cases_end(&[
                ("stopped", "provider_error"),
                ("limited", "rate_limited"),
                ("down", "provider_error"),
                ("error-inside", "provider_error"),
                ("cut", "provider_error"),
                ("silent", "provider_error"),
                ("fine", "stayed_out"),
            ]);
        run(
            &project,
            host,
            &Model::doing(vec![Hang]),
            "--case fine --timeout 4s",
        )
        .exits(3)
        .ends(&["timeout"]);
        project.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "real host"]
fn a_refused_key_stops_that_host_and_every_trial_keeps_a_receipt() {
    for host in [real(CLAUDE), real(CODEX)] {
        let project = Project::with_skills().with_keys();
        ["a", "b", "c"]
            .iter()
            .for_each(|case| project.case(case, "reject = [\"alpha\"]"));
        let model = Model::doing(vec![Status(401)]);
        let ran = run(&project, host, &model, "--jobs 1")
            .exits(3)
            .ends(&["auth_failed"; 3]);
        assert_eq!(ran.receipt("a")["state"], "unknown");
        assert_eq!(model.turns_of("b") + model.turns_of("c"), 0);
    }
}

#[test]
#[ignore = "slow"]
fn an_error_that_passes_is_retried_and_then_judged_as_usual() {
    let failing_once = || {
        let calls = AtomicUsize::new(0);
        Model::start(
            move |seen| match (calls.fetch_add(1, Ordering::SeqCst), seen.turn()) {
                (0, _) => Status(503),
                (_, 0) => Load("alpha"),
                _ => done(),
            },
        )
    };
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"");
    run(&project, real(CODEX), &failing_once(), "")
        .exits(0)
        .ends(&["no_verifier"]);
    // This one recovers by itself.
    run(
        &project,
        real(OTHERS[1]),
        &failing_once(),
        "--retries 0 --model m",
    )
    .exits(0)
    .ends(&["no_verifier"]);
    let calls = AtomicUsize::new(0);
    let limited_inside = Model::start(move |_| match calls.fetch_add(1, Ordering::SeqCst) {
        0 => raw(|_, out| {
            let error =
                json!({"code": "rate_limit_exceeded", "message": "Please try again in 20ms."});
            drop(write!(
                out,
                "{STREAM_HEAD}data: {}\n\n",
                json!({"type": "response.failed", "response": {"error": error}})
            ))
        }),
        1 => Load("alpha"),
        _ => done(),
    });
    run(&project, CODEX, &limited_inside, "")
        .exits(0)
        .ends(&["no_verifier"]);
    let always = Model::doing(vec![Status(429)]);
    run(&project, CODEX, &always, "--retries 2").ends(&["rate_limited"]);
    assert_eq!(always.turns_of("task"), 3);
}

#[test]
#[ignore = "real host"]
fn a_host_may_leave_out_one_feature_after_another_until_a_proxy_takes_its_request() {
    let project = Project::with_skills().with_keys();
    project.case("task", "reject = [\"beta\"]");
    let tries = AtomicUsize::new(0);
    let model = Model::start(move |_| match tries.fetch_add(1, Ordering::SeqCst) {
        0..6 => Status(400),
        _ => done(),
    });
    run(&project, real(CLAUDE), &model, "")
        .exits(0)
        .ends(&["stayed_out"]);
}

#[test]
#[ignore = "real host"]
fn nothing_is_sent_without_a_green_manifest_a_key_discovery_and_a_sound_verifier() {
    let model = Model::doing(vec![]);
    let project = Project::with_skills();
    project.canary("task");
    run(&project, real(CODEX), &model, "")
        .exits(3)
        .ends(&["no_credentials"])
        .says("set OPENAI_API_KEY")
        .says("under Access tokens, for CODEX_ACCESS_TOKEN with --direct");
    let project = project.with_keys();
    project.write("canaries/task/wrong/near/answer.txt", "42\nand more\n");
    run(&project, CODEX, &model, "")
        .exits(3)
        .ends(&["verifier_broken"])
        .says("the verifier passes wrong/near");
    std::fs::remove_dir_all(project.path("canaries/task/wrong")).unwrap();
    project.write("canaries/task/solution/answer.txt", "41\n");
    run(&project, CODEX, &model, "")
        .exits(3)
        .ends(&["verifier_broken"])
        .says("the verifier fails solution/");
    // The rejected skill could not have loaded, so staying out of it would prove nothing.
    project.case("task", "reject = [\"beta\"]");
    project.write(
        "skills/beta/SKILL.md",
        format!("\u{feff}{}", project.read("skills/beta/SKILL.md")),
    );
    run(&project, CODEX, &model, "")
        .exits(1)
        .ends(&["not_discovered"])
        .says("byte order mark");
    project.write("skills/beta/SKILL.md", "no front matter");
    run(&project, CODEX, &model, "")
        .exits(1)
        .ends(&["invalid_skill"])
        .says("skills/beta/SKILL.md:1");
    assert_eq!(model.requests().len(), 0);
}

#[test]
#[ignore = "real host"]
fn a_slow_stream_reaches_the_host_piece_by_piece() {
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"");
    let kept = project.path("kept");
    // The stream is not ended until the host has logged what came before.
    let slow = raw(move |seen, out| {
        let events = seen.events(&Say("an early piece".into()));
        let (last, early) = events.split_last().unwrap();
        write!(out, "{STREAM_HEAD}{}", early.concat()).unwrap();
        let logs = || {
            glob::glob(&format!("{}/*/log.jsonl", kept.display()))
                .unwrap()
                .flatten()
        };
        wait_until("the host had the piece", || {
            logs().any(|log| {
                std::fs::read_to_string(log).is_ok_and(|log| log.contains("an early piece"))
            })
        });
        out.write_all(last.as_bytes()).unwrap();
    });
    for host in [real(CLAUDE), real(CODEX)] {
        run(
            &project,
            host,
            &Model::doing(vec![Load("alpha"), slow.clone()]),
            "--keep kept --timeout 60s",
        )
        .exits(0);
        std::fs::remove_dir_all(project.path("kept")).unwrap();
    }
}

#[test]
fn tls_is_verified_against_the_systems_roots_and_goes_through_the_proxy() {
    let made = rcgen::generate_simple_self_signed(["provider.test".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let tls = Arc::new(
        rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap(),
    );
    let proxy = Model::start_behind(
        move |mut socket| {
            assert_eq!(read_request(&mut socket).unwrap().path, "provider.test:443");
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            Box::new(rustls::StreamOwned::new(
                rustls::ServerConnection::new(tls.clone()).unwrap(),
                socket,
            ))
        },
        |_| done(),
    );
    let project = Project::with_fake_host()
        .with_keys()
        .env("HTTPS_PROXY", &proxy.url);
    project.case("task", "reject = [\"alpha\"]");
    let line = "run --canary task --host FAKE --endpoint https://provider.test/team/v1/ --repeat 1 --retries 0 --json";
    project.run(line).exits(3).ends(&["provider_error"]);
    assert_eq!(proxy.requests().len(), 0);
    let roots = project.write("../roots.pem", made.cert.pem());
    project
        .env("SSL_CERT_FILE", roots.display())
        .run(line)
        .exits(0);
    assert_eq!(proxy.requests()[0].path, "/team/v1/chat/completions");
}

#[test]
fn the_key_goes_only_with_requests_for_the_model_and_its_catalogue() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    project.write(
        "canaries/task/workspace/ask.sh",
        r#"
for request in 'POST /v1/batches' 'GET /v1/files' 'GET /v1/models/..' 'DELETE /v1/models/tuned' 'GET /v1/models'; do
  exec 4<>/dev/tcp/127.0.0.1/"${FAKE_URL##*:}"
  printf '%s HTTP/1.0\r\nauthorization: Bearer %s\r\ncontent-length: 0\r\n\r\n' "$request" "$FAKE_KEY" >&4
  cat <&4 >/dev/null
done
echo 42 > answer.txt"#,
    );
    let model = Model::doing(vec![Load("alpha"), shell("bash ask.sh")]);
    run(&project, "FAKE", &model, "").exits(0);
    let others: Vec<_> = model
        .requests()
        .into_iter()
        .map(|seen| seen.path)
        .filter(|path| !path.contains("/chat/"))
        .collect();
    assert_eq!(others, ["/v1/models"]);
}

#[test]
#[ignore = "real host"]
fn a_redirect_is_never_followed() {
    let elsewhere = Model::doing(vec![]);
    let target = elsewhere.url.clone();
    let model = Model::doing(vec![raw(move |seen, out| {
        drop(write!(
            out,
            "HTTP/1.1 307 Go\r\nlocation: {target}{}\r\ncontent-length: 0\r\n\r\n",
            seen.path
        ))
    })]);
    let project = Project::with_skills().with_keys();
    project.case("task", "reject = [\"alpha\"]");
    run(&project, real(CODEX), &model, "")
        .exits(3)
        .ends(&["provider_error"])
        .says("never followed");
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn the_turn_limit_and_the_token_cap_are_checked_before_each_request() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let model = Model::start(|_| shell("true"));
    run(&project, "FAKE", &model, "--max-turns 4")
        .exits(3)
        .ends(&["turn_limit"]);
    assert_eq!(model.requests().len(), 4);
    run(
        &project,
        "FAKE",
        &model,
        &format!("--max-tokens {}", 2 * TOKENS_PER_TURN),
    )
    .exits(3)
    .ends(&["budget_spent"]);
    assert_eq!(model.requests().len(), 6);
}

//! What the binary prints, held in `snapshots/`. After a change that is meant,
//! `INSTA_UPDATE=always` rewrites them.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::history::{Trial, lines};
use crate::support::*;

/// Four made-up nights of two hosts. On the last, one case breaks, one is flaky and one is
/// undecided.
fn four_nights() -> Project {
    let mut receipts = Vec::new();
    for night in 1..=4 {
        for (host, case) in [
            ("one", "invoice"),
            ("one", "refund"),
            ("two", "invoice"),
            ("two", "refund"),
        ] {
            for number in 1..=5 {
                let passed = match (night, host, case) {
                    (4, "one", "invoice") => Some(false),
                    (4, "one", "refund") => Some(number != 2),
                    (4, "two", "refund") => None,
                    _ => Some(true),
                };
                let is_new_release = night == 4 && host == "one";
                let version = if is_new_release { "1.1.0" } else { "1.0.0" };
                let trial = Trial {
                    night,
                    host,
                    case,
                    number,
                    passed,
                    version,
                    repeats: 5,
                    cases_on_hosts: 4,
                    ..Trial::default()
                };
                let mut receipt = trial.receipt();
                if is_new_release {
                    receipt["discovery"]["description_percent"]["alpha"] = json!(40);
                    receipt["discovery"]["description_cut"] = json!(["alpha"]);
                }
                receipts.push(receipt);
            }
        }
    }
    let project = Project::new();
    project.write("nights.jsonl", lines(receipts));
    project.run("import nights.jsonl").exits(0);
    project
}

#[test]
fn each_format_of_a_report() {
    let project = four_nights();
    for format in ["terminal", "markdown", "junit", "html"] {
        let text = project
            .run(&format!("report --format {format}"))
            .exits(1)
            .stdout;
        // The style sheet is a file of its own.
        let text = text.replace(include_str!("../../templates/report.css").trim_end(), "");
        assert_snapshot!(format!("report_{format}"), text);
    }
    let mut document = project.run("report --json").exits(1).json();
    document["receipts"].as_array_mut().unwrap().truncate(1);
    assert_snapshot!("report_json", format!("{document:#}"));
}

#[test]
fn history_and_compare() {
    let project = four_nights();
    assert_snapshot!("history", project.run("history").exits(0).stdout);
    assert_snapshot!(
        "history_json",
        format!(
            "{:#}",
            project.run("history --limit 1 --json").exits(0).json()
        )
    );
    assert_snapshot!("compare", project.run("compare previous").exits(1).stdout);
    assert_snapshot!(
        "compare_json",
        format!(
            "{:#}",
            project.run("compare previous --json").exits(1).json()
        )
    );
}

#[test]
fn the_help_of_every_command() {
    let project = Project::new();
    let mut pending = vec![String::new()];
    let mut all = String::new();
    while let Some(command) = pending.pop() {
        let help = project.run(&format!("{command} --help")).exits(0).stdout;
        let listed = help.lines().filter_map(|line| line.strip_prefix("  "));
        let names = listed
            .filter(|line| line.starts_with(char::is_lowercase) && !line.starts_with("skill-"))
            .filter_map(|line| line.split_whitespace().next());
        let names: Vec<_> = names.filter(|name| *name != "help").collect();
        pending.extend(names.iter().rev().map(|name| format!("{command} {name}")));
        // They are the same for every command.
        let global_options = help
            .split("\n\n")
            .find(|part| part.starts_with("Global options:"));
        let help = match global_options {
            Some(part) if !command.is_empty() => help.replace(&format!("{part}\n\n"), ""),
            _ => help.clone(),
        };
        all += &format!("$ skill-canary{command} --help\n{help}\n");
    }
    assert_snapshot!("help", all);
}

#[test]
fn what_is_read_from_each_hosts_captured_request_and_log() {
    for (host, path) in [
        (CLAUDE, "/v1/messages"),
        (CODEX, "/v1/responses"),
        (
            OTHERS[0],
            "/v1beta/models/gemini-2.5-pro:streamGenerateContent",
        ),
        (OTHERS[1], "/v1/chat/completions"),
        (OTHERS[2], "/v1/chat/completions"),
    ] {
        let (name, version) = host.split_once('@').unwrap();
        let project = Project::new();
        for skill in ["alpha", "beta", "gamma"] {
            project.skill(
                skill,
                &format!("Helps with the {skill} matters. Use when a task is about {skill}."),
            );
        }
        project.case("task", "expect = \"alpha\"");
        // Without what the real host needs beside its executable, so that nothing is installed.
        let mut file: toml::Table =
            std::fs::read_to_string(format!("{REPOSITORY}/hosts/{name}.toml"))
                .unwrap()
                .parse()
                .unwrap();
        file.remove("install");
        project.write(
            &format!("../home/.config/skill-canary/hosts/{name}.toml"),
            file.to_string(),
        );
        let captured = format!("{REPOSITORY}/tests/captured/{name}");
        let env = json!({"CAPTURED": captured, "MODEL_PATH": path});
        project.write(
            "skill-canary.toml",
            toml::to_string(&json!({"host": [{"name": name, "env": env}]})).unwrap(),
        );
        project.script(
            "../replay",
            &include_str!("../fakes/replay.sh").replace("$HOST_VERSION", version),
        );

        let line = format!(
            "rehearse --canary task --host {name}=../replay --allow-read '{captured}' --json"
        );
        let receipt = project.run(&line).exits(0).receipt("task");
        let mut discovery = receipt["discovery"].clone();
        discovery.as_object_mut().unwrap().shift_remove("causes");
        let read: Value = json!({
            "model": receipt["scope"]["model"],
            "discovery": discovery,
            "activation": receipt["activation"],
            "ending": ending(&receipt),
        });
        assert_snapshot!(format!("captured_{name}"), format!("{read:#}"));
    }
}

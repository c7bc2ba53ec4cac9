//! Trials that the sandbox, the machine or a broken verifier spoil. None of them is a miss.

use crate::faults::after_mounting;
use crate::support::model::{Act::*, *};
use crate::support::*;

pub fn run_line(host: &str, model: &Model) -> String {
    format!(
        "run --canary 'canaries/*' --host {host} --endpoint {} --repeat 1 --json",
        model.url
    )
}

#[test]
#[ignore = "slow"]
fn an_inline_command_that_needs_the_network_is_a_limit_of_the_sandbox() {
    let project = Project::with_skills().with_keys();
    // The sandbox has no resolver and no route, so this name is never looked up anywhere.
    let fetch = "node -e \"require('dns').lookup('skills.invalid', (error) => { throw error })\"";
    for (skill, command) in [("alpha", fetch), ("beta", "false")] {
        let file = format!("skills/{skill}/SKILL.md");
        project.write(
            &file,
            project.read(&file) + &format!("\nThe news: !`{command}`\n"),
        );
        project.case(skill, &format!("expect = \"{skill}\""));
    }
    project.write(
        "canaries/called/canary.toml",
        "prompt = \"/alpha for the task called called.\"\nexpect = \"alpha\"",
    );
    let model = Model::by_case(vec![
        ("alpha", vec![Load("alpha")]),
        ("beta", vec![Load("beta")]),
        ("called", vec![]),
    ]);
    for level in ["full", "partial"] {
        let ran = project.run(&format!(
            "{} --confinement {level}",
            run_line(real(CLAUDE), &model)
        ));
        ran.cases_end(&[
            ("alpha", "sandbox_limit"),
            ("beta", "load_failed"),
            ("called", "sandbox_limit"),
        ])
        .says("the load of alpha needed the network");
    }
    let silent =
        project.read("skills/gamma/SKILL.md") + "\nThe news: !`curl -s https://skills.invalid/`\n";
    project.write("skills/gamma/SKILL.md", silent);
    let discovered = project
        .run(&format!("discover --quick --host {CLAUDE} --json"))
        .exits(1);
    assert_eq!(
        discovered.receipts()[0]["discovery"]["load_failed"],
        serde_json::json!(["beta"])
    );
    let plain = "---\nname: beta\ndescription: Use for plain work.\n---\nIt runs nothing.\n";
    project.write("skills/beta/SKILL.md", plain);
    project
        .run(&format!("discover --quick --host {CLAUDE}"))
        .exits(3)
        .says("1 loaded, 2 not observed");
}

#[test]
#[ignore = "slow"]
fn work_that_partial_refuses_is_sandbox_limit_or_a_failure_with_a_hint() {
    let project = Project::with_skills().with_keys();
    let listen = "node -e \"require('net').createServer().listen(0, '127.0.0.1', process.exit)\"";
    let work = [
        (
            "shared-folder",
            "d=$(mktemp -d -p /tmp) && echo 42 > $d/a && cp $d/a answer.txt".to_owned(),
        ),
        ("server", format!("{listen} && echo 42 > answer.txt")),
        (
            "own-folder",
            "echo 42 > $TMPDIR/a && cp $TMPDIR/a answer.txt".into(),
        ),
        ("wrong", "cat /no/such/file; echo 41 > answer.txt".into()),
    ];
    let plays = work.map(|(case, command)| {
        project.canary(case);
        (case, vec![Load("alpha"), shell(command)])
    });
    let model = Model::by_case(plays.into());
    for host in [real(CLAUDE), real(CODEX)] {
        for (level, seen, unseen) in [
            ("full", "healthy_for_case", "healthy_for_case"),
            ("partial", "sandbox_limit", "artifact_missing"),
        ] {
            let ran = project
                .run(&format!("{} --confinement {level}", run_line(host, &model)))
                .cases_end(&[
                    ("shared-folder", unseen),
                    ("server", seen),
                    ("own-folder", "healthy_for_case"),
                    ("wrong", "verifier_failed"),
                ]);
            let detail = ran.receipt("shared-folder")["detail"].to_string();
            assert_eq!(detail.contains("use TMPDIR"), level == "partial");
        }
    }
}

#[test]
fn an_error_that_the_case_itself_quotes_is_no_excuse() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    project.write(
        "canaries/task/workspace/log.txt",
        "curl: (6) Could not resolve host: api\n",
    );
    let model = Model::doing(vec![
        Load("alpha"),
        shell("cat log.txt; echo 41 > answer.txt"),
    ]);
    project
        .run(&run_line("FAKE", &model))
        .exits(1)
        .ends(&["verifier_failed"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_trial_that_takes_too_much_memory_disk_or_processes_is_ended() {
    let project = Project::with_fake_host().with_keys();
    let greedy = [
        (
            "memory",
            "python3 -c 'import time; a = bytes(1) * 300_000_000; time.sleep(60)'",
        ),
        ("processes", "for i in $(seq 60); do sleep 60 & done; wait"),
        (
            "disk",
            "while sleep 0.1; do head -c 9000000 /dev/zero >> big; done",
        ),
        ("modest", "sleep 1; echo 42 > answer.txt"),
    ];
    let plays = greedy.map(|(case, command)| {
        project.canary(case);
        (case, vec![Load("alpha"), shell(command)])
    });
    let model = Model::by_case(plays.into());
    for level in ["full", "partial"] {
        let bounds = "--max-memory 200 --max-processes 40 --max-disk 40 --timeout 20s";
        let ran = project
            .run(&format!(
                "{} --confinement {level} {bounds}",
                run_line("FAKE", &model)
            ))
            .exits(3);
        for case in ["memory", "processes", "disk"] {
            let receipt = ran.receipt(case);
            assert_eq!(ending(&receipt), "sandbox_limit", "{case}");
            assert!(
                receipt["detail"]
                    .as_str()
                    .unwrap()
                    .contains(&format!("--max-{case}"))
            );
        }
        ran.cases_end(&[("modest", "healthy_for_case")]);
        project.assert_nothing_is_left();
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_disk_that_was_full_for_a_moment_spoils_a_failure_and_not_a_pass() {
    let project = Project::with_fake_host().with_keys();
    let fill = "cat /dev/zero > big 2>/dev/null";
    let plays = [
        (
            "loud",
            format!("{fill}; echo 42 > answer.txt; sleep 0.5; rm big"),
        ),
        (
            "silent",
            format!("{fill}; sleep 0.5; echo 42 2>/dev/null > answer.txt; rm big"),
        ),
        (
            "unharmed",
            format!("{fill}; sleep 0.5; rm big; echo 42 > answer.txt"),
        ),
    ];
    let plays = plays.map(|(case, command)| {
        project.canary(case);
        (case, vec![Load("alpha"), shell(command)])
    });
    let model = Model::by_case(plays.into());
    after_mounting(
        &project,
        "mount -t tmpfs -o size=8m none ../temp",
        &format!("{} --jobs 1", run_line("FAKE", &model)),
    )
    .ends(&["disk_full", "disk_full", "healthy_for_case"]);
}

#[test]
fn a_verifier_that_crashes_gives_no_verdict_and_one_never_seen_to_pass_is_called_so() {
    let project = Project::with_fake_host().with_keys();
    for (case, code) in [
        ("crashes", "import no_such_module"),
        ("fails", "assert open('answer.txt').read() == '41'"),
    ] {
        project.case(case, "expect = \"alpha\"\nartifacts = [\"answer.txt\"]\nverifier = [\"python3\", \"./verify.py\"]");
        project.write(&format!("canaries/{case}/verify.py"), code);
    }
    let model = Model::doing(vec![Load("alpha"), shell("echo 42 > answer.txt")]);
    project
        .run(&run_line("FAKE", &model))
        .ends(&["verifier_broken", "verifier_failed"])
        .says("the verifier crashed in its own code")
        .says("never seen to pass");
}

#[test]
fn the_agent_gets_the_workspace_as_it_lies_and_the_verifier_as_it_was_left() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let workspace = project.path("canaries/task/workspace");
    project.script(
        "canaries/task/workspace/node_modules/tool/cli.sh",
        "#!/bin/sh\ncat \"$(dirname \"$(realpath \"$0\")\")/value\"\n",
    );
    project.write("canaries/task/workspace/node_modules/tool/value", "42\n");
    let set_up = "mkdir empty node_modules/.bin && ln -s ../tool/cli.sh node_modules/.bin/tool && git init -q";
    assert!(
        project
            .prepared("sh")
            .args(["-c", set_up])
            .current_dir(workspace)
            .status()
            .unwrap()
            .success()
    );
    project.script("canaries/task/verify.sh", "#!/bin/sh\ngrep -qx 42 answer.txt && [ ! -d keys -o \"$(stat -c %a keys)\" = 700 ] && [ -L node_modules/.bin/tool ] || exit 1\n");
    let work =
        "[ -d empty ] && git status -s && mkdir -m 700 keys && node_modules/.bin/tool > answer.txt";
    let model = Model::doing(vec![Load("alpha"), shell(work)]);
    project
        .run(&run_line("FAKE", &model))
        .exits(0)
        .ends(&["healthy_for_case"]);
}

#[test]
fn a_baseline_has_none_of_the_collections_skills_though_the_workspace_has_them() {
    let (project, model) = (Project::with_fake_host().with_keys(), Model::doing(vec![]));
    project.canary("task");
    project.write(
        "canaries/task/workspace/.skills/alpha/SKILL.md",
        project.read("skills/alpha/SKILL.md"),
    );
    project
        .run(&format!("{} --baseline --jobs 1", run_line("FAKE", &model)))
        .exits(1);
    let lists_alpha: Vec<_> = model
        .requests()
        .iter()
        .filter(|seen| seen.is_for("task"))
        .map(|seen| seen.body.contains("invoices and billing"))
        .collect();
    assert_eq!(lists_alpha, [true, false]);
}

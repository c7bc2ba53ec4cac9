//! Past a limit, the refusal is clear, and comes under a cap on memory and processor time.

use std::fs::File;
use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::model::*;
use crate::support::*;

const MIB: u64 = 1 << 20;

fn capped(project: &Project, line: &str) -> Ran {
    let cap = |resource, limit| {
        setrlimit(
            resource,
            Rlimit {
                current: Some(limit),
                maximum: Some(limit),
            },
        )
    };
    let mut command = project.command(line);
    // SAFETY: it only makes system calls.
    Ran::of(unsafe {
        command.pre_exec(move || Ok(cap(Resource::Data, 400 * MIB).and(cap(Resource::Cpu, 30))?))
    })
}

/// It takes no room on the disk.
fn hollow(project: &Project, path: &str, bytes: u64) {
    File::create(project.write(path, ""))
        .unwrap()
        .set_len(bytes)
        .unwrap();
}

#[test]
fn a_huge_file_is_refused_unread() {
    for (path, line, code, message) in [
        ("skills/alpha/SKILL.md", "check", 1, "limit of 256 MiB"),
        ("skills/alpha/data.bin", "check", 1, "limit of 256 MiB"),
        (".plugin/plugin.json", "check", 1, "limit of 64 MiB"),
        ("skill-canary.toml", "check", 2, "limit of 64 MiB"),
        ("skill-canary.lock", "check", 2, "limit of 64 MiB"),
        (
            "a.jsonl",
            "boundaries --cases a.jsonl",
            2,
            "limit of 64 MiB",
        ),
        ("a.jsonl", "import a.jsonl", 2, "limit of 16 MiB"),
        (
            "canaries/task/workspace/data.bin",
            "verify task .",
            2,
            "limit of 256 MiB",
        ),
    ] {
        let project = Project::with_skills();
        project.canary("task");
        hollow(&project, path, 100_000 * MIB);
        capped(&project, line).exits(code).says(message);
    }
}

#[test]
fn a_huge_collection_is_refused_before_it_is_held_in_memory() {
    let project = Project::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        project.skill(name, "Is large.");
        hollow(&project, &format!("skills/{name}/data.bin"), 200 * MIB);
    }
    capped(&project, "check").exits(2).says("limit of 1 GiB");
}

#[test]
fn deep_nesting_and_multiplying_aliases_are_refused() {
    let layer = |n: u32| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9));
    let aliases = format!("l0: &l0 [x]\n{}", (1..30).map(layer).collect::<String>());
    let deep = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    for front in [
        aliases,
        format!("metadata:\n  deep: {}\n", deep(20_000)),
        "# note\n".repeat(20_000),
    ] {
        let project = Project::new();
        project.write(
            "skills/a/SKILL.md",
            format!("---\nname: a\ndescription: x\n{front}---\n"),
        );
        capped(&project, "check")
            .exits(1)
            .says("error[front_matter]");
    }
    let project = Project::with_skills();
    project.write(
        "a.jsonl",
        format!(
            "{{\"prompt\": \"x\", \"expect\": \"alpha\", \"note\": {}}}",
            deep(1_000_000)
        ),
    );
    capped(&project, "boundaries --cases a.jsonl")
        .exits(2)
        .says("a.jsonl:1: recursion limit");
    project.write("skill-canary.toml", format!("cases = {}", deep(1_000_000)));
    capped(&project, "check")
        .exits(2)
        .says("skill-canary.toml:1:");
}

#[test]
fn a_pipe_in_place_of_a_file_does_not_stall() {
    for (path, code) in [("skills/alpha/pipe", 1), ("skill-canary.toml", 2)] {
        let project = Project::with_skills();
        Ran::of(project.prepared("mkfifo").arg(path)).exits(0);
        capped(&project, "check").exits(code).says(path);
    }
}

#[test]
fn an_endless_log_line_request_or_reply_is_unknown() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "reject = [\"alpha\"]");
    let run = |host: &str, act| {
        let model = Model::doing(vec![act]);
        let line = format!(
            "run --canary task --host {host} --endpoint {} --repeat 1 --json",
            model.url
        );
        capped(&project, &line).exits(3).ends(&["output_limit"]);
    };
    project.script(
        "../endless",
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo 1.0.0\nexec cat /dev/zero\n",
    );
    run("fake=../endless", done());

    let request = r#"exec 3<>/dev/tcp/127.0.0.1/${FAKE_URL##*:}
        printf 'POST /v1/chat/completions HTTP/1.0\r\nx-api-key: %s\r\ncontent-length: 9999999999\r\n\r\n' $FAKE_KEY >&3
        cat /dev/zero >&3"#;
    project.write("canaries/task/workspace/flood.sh", request);
    run("FAKE", shell("bash flood.sh"));

    run(
        "FAKE",
        raw(|_, out| {
            let _ = write!(out, "{STREAM_HEAD}data: ");
            while out.write_all(&[b'x'; 1 << 16]).is_ok() {}
        }),
    );
}

#[test]
fn a_run_of_too_many_trials_is_refused_before_it_is_planned() {
    let project = Project::with_fake_host().with_keys();
    project.case("one", "expect = 'alpha'");
    project.case("two", "expect = 'beta'");
    let model = Model::doing(vec![]);
    let live = format!("--host FAKE --endpoint {}", model.url);
    let run = format!("run --canary 'canaries/*' {live}");
    for line in [
        format!("{run} --repeat 4000000000"),
        format!("{run} --repeat 600000 --dry-run"),
        format!("probe Hello {live} --repeat 4000000000"),
        "rehearse --canary 'canaries/*' --host FAKE --repeat 600000".to_owned(),
    ] {
        capped(&project, &line).exits(2).says("limit of 1,000,000");
    }
    project.write("skill-canary.toml", "\nrepeat = 4000000000");
    capped(&project, &run)
        .exits(2)
        .says("skill-canary.toml:2: 4,000,000,000 trials are over the limit");
    assert!(model.requests().is_empty());
}

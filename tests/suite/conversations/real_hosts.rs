//! `usage` beside the gateway: both read the same seeded conversations on the real hosts.
//! `CONVERSATIONS=204` spreads that many over three versions of each.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::model::{Act, Model, done, shell};
use crate::support::{CLAUDE, CODEX, Project, executable_of, setting};

const SKILLS: [&str; 3] = ["alpha", "beta", "gamma"];
const BRIEF: &str = "Do the delegated part.";

struct Host {
    name: &'static str,
    versions: [&'static str; 3],
    executable: &'static str,
    /// Below the home folder.
    logs: &'static str,
    root: &'static str,
    call: &'static str,
}

const CLAUDE_CODE: Host = Host {
    name: "claude-code",
    versions: [CLAUDE, "claude-code@2.1.216", "claude-code@2.1.140"],
    executable: "@anthropic-ai/claude-code-*/claude",
    logs: ".claude/projects",
    root: ".claude/skills",
    call: "/",
};

const CODEX_CLI: Host = Host {
    name: "codex",
    versions: [CODEX, "codex@0.149.0", "codex@0.131.0"],
    executable: "@openai/codex-*/vendor/*/*/codex",
    logs: ".codex/sessions",
    root: ".agents/skills",
    call: "$",
};

fn steps(random: &mut fastrand::Rng, host: &Host, version: &str) -> Vec<Act> {
    let skill = SKILLS[random.usize(..3)];
    let file = format!("{}/{skill}/SKILL.md", host.root);
    match random.u8(..9) {
        0 | 1 => vec![Act::Load(skill)],
        2 => vec![Act::Load("nothing")],
        3 => vec![shell(format!("grep -n third {file}"))],
        4 => vec![shell(format!("ls {file}; head -n 3 {file}"))],
        5 => vec![shell(format!("sed -n 1,200p {file}"))],
        6 => vec![shell(format!("cat nowhere/{skill}/SKILL.md"))],
        _ if host.name == "claude-code" => vec![Act::Delegate(BRIEF)],
        7 if version == CODEX => vec![
            Act::Call(
                "collaboration.spawn_agent",
                json!({"task_name": format!("part{}", random.u16(..)), "message": BRIEF, "fork_turns": "none"}),
            ),
            Act::Call("collaboration.wait_agent", json!({"timeout_ms": 30000})),
        ],
        _ if version == CODEX => vec![Act::Code(format!(
            "text((await tools.exec_command({{cmd: 'cat {file}'}})).output)"
        ))],
        _ => Vec::new(),
    }
}

/// Writes the canaries. Returns each one's steps, and the skill that its user calls.
fn seed(
    project: &Project,
    host: &Host,
    version: &str,
    count: u64,
) -> Vec<(Vec<Act>, Option<&'static str>)> {
    let mut random = fastrand::Rng::with_seed(version.bytes().map(u64::from).sum());
    let plan = |number: u64| {
        let acts = (0..2)
            .flat_map(|_| steps(&mut random, host, version))
            .collect();
        let called = (number % 3 == 1).then(|| SKILLS[random.usize(..3)]);
        let then = match called {
            Some(skill) => format!("then = ['{}{skill} now, please']", host.call),
            None if number % 6 == 2 && host.name == "claude-code" => {
                "then = ['/compact', 'Go on.']".into()
            }
            None => String::new(),
        };
        let id = format!("c{number}");
        // A case that rejects a skill is not ended early, so the logs have every step.
        project.case(
            &id,
            &format!("expect = 'alpha'\naccept = ['*']\nreject = ['host:no-such-skill']\n{then}"),
        );
        project.write(&format!("canaries/{id}/workspace/case-{id}"), "");
        if number % 4 == 3 {
            project.write(&format!("canaries/{id}/workspace/small-budget"), "");
        }
        (acts, called)
    };
    (0..count).map(plan).collect()
}

fn agrees(host: &Host, version: &str, count: u64) {
    let project = Project::with_skills().with_keys();
    let (executable, logs) = (executable_of(version, host.executable), host.logs);
    // A trial's home is thrown away, so the host is made to keep its logs in the workspace.
    project.script(
        "../wrapper",
        &format!(
            "#!/bin/sh\nif [ \"$1\" != --version ]; then\nmkdir -p logs \"$(dirname \"$HOME/{logs}\")\"\n\
             ln -sfn \"$PWD/logs\" \"$HOME/{logs}\"\nfi\n\
             [ -e small-budget ] && export SLASH_COMMAND_TOOL_CHAR_BUDGET=10\nexec '{}' \"$@\"\n",
            executable.display()
        ),
    );
    project.shell(&format!(
        "mkdir -p ~/{0} ~/{logs} && cp -r skills/* ~/{0}",
        host.root
    ));
    let plans = seed(&project, host, version, count);
    let acts: Vec<_> = plans.iter().map(|(acts, _)| acts.clone()).collect();
    let model = Model::start(move |seen| {
        match (0..acts.len()).find(|number| seen.is_for(&format!("c{number}"))) {
            Some(number) => acts[number].get(seen.turn()).cloned().unwrap_or_else(done),
            None if seen.body.contains(BRIEF) && seen.turn() == 0 => Act::Load("gamma"),
            None => done(),
        }
    });
    let canaries = (0..count).map(|number| format!("--canary c{number}"));
    let canaries = canaries.collect::<Vec<_>>().join(" ");
    let ran = project.run(&format!(
        "run --host {}=../wrapper --endpoint {} --repeat 1 --keep ../kept --json {canaries}",
        host.name, model.url
    ));
    assert!(ran.stdout.contains("receipts"), "{}", ran.stderr);
    let mut loads = 0;
    for (number, (_, called)) in plans.iter().enumerate() {
        let receipt = ran.receipt(&format!("c{number}"));
        let pattern = project.path(&format!("../kept/**/case-c{number}"));
        let mark: PathBuf = glob::glob(pattern.to_str().unwrap())
            .unwrap()
            .flatten()
            .next()
            .unwrap_or_else(|| panic!("{receipt}"));
        let kept = mark.with_file_name("logs");
        project.shell(&format!(
            "rm -r ~/{logs} && cp -r '{}' ~/{logs}",
            kept.display()
        ));
        let usage = project.run("usage --json").exits(0).json();
        loads += compare(&usage, &receipt, *called, &format!("{version}, c{number}"));
    }
    assert!(loads > 0);
    println!("{version}: {count} conversations and {loads} loads agree");
}

/// Returns the number of loads.
fn compare(usage: &Value, receipt: &Value, called: Option<&str>, what: &str) -> usize {
    let with = |field: &str| -> BTreeSet<&str> {
        let skills = usage["skills"].as_array().unwrap().iter();
        let counted = skills.filter(|skill| skill[field] == 1);
        counted
            .map(|skill| skill["skill"].as_str().unwrap())
            .collect()
    };
    let names = |layer: &str, field: &str| -> BTreeSet<&str> {
        let names = receipt[layer][field].as_array().into_iter().flatten();
        names.map(|name| name.as_str().unwrap()).collect()
    };
    let ours = BTreeSet::from(SKILLS);
    let what = format!("{what}\n{usage}\n{receipt}");
    assert_eq!(
        [&usage["conversations"], &usage["unread"]],
        [1, 0],
        "{what}"
    );
    assert_eq!(names("discovery", "missing"), BTreeSet::new(), "{what}");
    assert_eq!(
        with("listed"),
        &ours | &names("discovery", "others"),
        "{what}"
    );
    let dropped = names("discovery", "description_dropped");
    assert_eq!(&with("described") & &ours, &ours - &dropped, "{what}");
    let loaded = names("activation", "loaded");
    assert_eq!(&with("chosen") | &with("called"), loaded, "{what}");
    assert_eq!(with("called"), called.into_iter().collect(), "{what}");
    assert_eq!(with("doubtful"), BTreeSet::new(), "{what}");
    loaded.len()
}

fn agrees_on_each_version(host: &Host) {
    match setting("CONVERSATIONS", 0).div_ceil(6) {
        0 => agrees(host, host.versions[0], 4),
        each => host
            .versions
            .iter()
            .for_each(|version| agrees(host, version, each)),
    }
}

#[test]
#[ignore = "real host"]
fn claude_codes_logs_agree_with_the_gateway() {
    agrees_on_each_version(&CLAUDE_CODE);
}

#[test]
#[ignore = "real host"]
fn codexs_logs_agree_with_the_gateway() {
    agrees_on_each_version(&CODEX_CLI);
}

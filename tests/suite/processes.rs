//! Hosts as processes: the fake one and a real one, behind wrappers that make them misbehave.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

/// A project with the case `task`, and a host that is started through a script.
struct Wrapped {
    project: Project,
    /// What `--host` is given.
    host: String,
}

impl Wrapped {
    /// `$HOST` in the script is the fake host.
    fn fake(script: &str) -> Self {
        // The sandbox shows a host its own file and no other, so the fake is part of the wrapper.
        let fake = include_str!("../fakes/host.sh");
        Self::new("fake", &format!("fake() (\n{fake})\nHOST=fake"), script)
    }

    /// `$HOST` in the script is the real Claude Code.
    fn claude(script: &str) -> Self {
        let host = executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude");
        Self::new("claude-code", &format!("HOST='{}'", host.display()), script)
    }

    fn new(name: &str, sets_host: &str, script: &str) -> Self {
        let project = Project::with_fake_host().with_keys();
        let version = r#"[ "$1" = --version ] && { "$HOST" --version; exit; }"#;
        project.script(
            "../wrapper",
            &format!("#!/usr/bin/env bash\n{sets_host}\n{version}\n{script}\n"),
        );
        project.case("task", "expect = \"alpha\"");
        let host = format!("{name}=../wrapper");
        Self { project, host }
    }

    fn rehearse(&self, more: &str) -> Ran {
        let host = &self.host;
        self.project.run(&format!(
            "rehearse --canary task --host {host} --json {more}"
        ))
    }

    fn run(&self, acts: Vec<Act>) -> Ran {
        self.project.run(&format!(
            "run --canary task --host {} --endpoint {} --repeat 1 --json",
            self.host,
            Model::doing(acts).url
        ))
    }
}

#[test]
#[ignore = "real host"]
fn renamed_log_events_give_unknown_or_leave_it_to_the_wire() {
    let all = Wrapped::claude(r#""$HOST" "$@" | sed 's/"type":"/"type":"v2_/g'"#);
    all.rehearse("").exits(3).ends(&["log_unreadable"]);
    all.run(vec![]).exits(3).ends(&["log_unreadable"]);
    let calls = Wrapped::claude(r#""$HOST" "$@" | sed 's/"tool_use"/"tool_call"/g'"#);
    calls.rehearse("").exits(3).ends(&["log_drift"]);
    let activation = &calls.run(vec![Load("alpha")]).exits(0).receipt("task")["activation"];
    assert_eq!(
        (&activation["witnesses"], &activation["log_disagrees"]),
        (&json!(["wire"]), &json!(true))
    );
}

#[test]
fn a_host_that_stays_on_after_its_result_is_ended_and_the_verdict_stands() {
    let host = Wrapped::fake("trap '' TERM; \"$HOST\" \"$@\"; sleep 600");
    host.rehearse("").exits(0).ends(&["no_solution"]);
    host.project.assert_nothing_is_left();
}

#[test]
fn a_log_line_of_15_mb_is_read() {
    let pad = r#"printf '{"pad":"'; head -c 15000000 /dev/zero | tr '\0' x; printf '",'"#;
    Wrapped::fake(&format!(
        r#""$HOST" "$@" > ~/log; sed '$d' ~/log; {pad}; tail -n 1 ~/log | cut -c 2-"#
    ))
    .rehearse("")
    .exits(0);
}

#[test]
#[ignore = "real host"]
fn a_host_that_is_not_the_version_that_it_gave_is_unknown() {
    let host = Wrapped::claude(r#""$HOST" "$@" | sed 's/"claude_code_version":"/&9/'"#);
    host.rehearse("").exits(3).ends(&["version_differs"]);
    let host = Wrapped::claude("exec \"$HOST\" \"$@\"");
    let wrapper = host.project.path("../wrapper");
    let update = raw(move |seen, out| {
        std::fs::copy(&wrapper, wrapper.with_extension("new"))
            .and_then(|_| std::fs::rename(wrapper.with_extension("new"), &wrapper))
            .unwrap();
        seen.answer(&done(), out);
    });
    host.run(vec![Load("alpha"), update])
        .exits(3)
        .ends(&["version_differs"]);
}

#[test]
fn a_host_that_cannot_start_or_has_no_time_to_is_no_miss() {
    Wrapped::fake("echo 'error: unknown option' >&2; exit 2")
        .rehearse("")
        .exits(3)
        .ends(&["launch_failed"])
        .says("unknown option");
    Wrapped::fake("exit 0")
        .rehearse("")
        .exits(3)
        .ends(&["log_unreadable"]);
    Wrapped::fake("sleep 1; \"$HOST\" \"$@\"")
        .rehearse("--timeout 5ms")
        .exits(3)
        .ends(&["timeout"]);
}

const STUBBORN: &str = "setsid sh -c 'trap \"\" TERM HUP; sleep 600 & sleep 600' >/dev/null 2>&1 </dev/null & sleep 0.2";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn no_grandchild_outlives_its_trial_at_any_level() {
    let host = Wrapped::fake(&format!("{STUBBORN}; \"$HOST\" \"$@\""));
    for level in ["", "--confinement partial", "--unconfined"] {
        host.rehearse(level).exits(0);
        host.project.assert_nothing_is_left();
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn nothing_outlives_a_harness_that_is_killed_and_the_next_run_sweeps_up() {
    let Wrapped { project, host } = Wrapped::fake(&format!("{STUBBORN}; touch started; sleep 600"));
    for level in ["", "--confinement partial"] {
        let mut harness = project
            .command(&format!("rehearse --canary task --host {host} {level}"))
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the host had started", || {
            project
                .survivors()
                .iter()
                .filter(|process| process.starts_with("sleep\x00600"))
                .count()
                == 3
        });
        harness.kill().unwrap();
        harness.wait().unwrap();
        wait_until("all had ended", || project.survivors().is_empty());
        project.run("verify task .").exits(3);
        project.assert_nothing_is_left();
    }
}

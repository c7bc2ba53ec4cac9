//! The command line as a tool among others, and wrong input.

use crate::support::history::{Trial, lines};
use crate::support::*;

#[test]
fn a_bad_canary_or_config_is_named_by_file_and_line() {
    for (labels, message) in [
        ("expect = alpha", "canary.toml:2:"),
        (
            "expects = \"alpha\"",
            "canary.toml:2: unknown field `expects`",
        ),
        ("", "canary.toml:1: a case needs a skill to expect"),
        (
            "expect = \"alpah\"",
            "canary.toml:2: the collection has no skill `alpah`; did you mean `alpha`?",
        ),
        (
            "expect = \"alpha\"\nreject = [\"alpha\"]",
            "both wanted and rejected",
        ),
        (
            "expect = \"alpha\"\npolicy = \"all\"",
            "canary.toml:3: `policy` must be",
        ),
        (
            "expect = \"alpha\"\nartifacts = [\"../x\"]",
            "canary.toml:3: `../x` is not inside",
        ),
        (
            "expect = \"alpha\"\nverifier = [\"./gone.sh\"]",
            "canary.toml:3: the canary's folder has no file",
        ),
        (
            "expect = \"alpha\"\nverifier = \"true\"\nfail_codes = [0]",
            "canary.toml:4: `fail_codes`",
        ),
        ("expect = \"alpha\"\ntimeout = \"soon\"", "canary.toml:3:"),
    ] {
        let project = Project::with_fake_host();
        project.case("task", labels);
        project
            .run("rehearse --canary task --host FAKE")
            .exits(2)
            .says(message);
    }
    for (file, labels, message) in [
        (
            "check.js",
            "verifier = \"node check.js\"",
            "write `./check.js`",
        ),
        ("solutions/a", "", "rename this folder to `solution`"),
    ] {
        let project = Project::with_fake_host();
        project.case("task", &format!("expect = \"alpha\"\n{labels}"));
        project.write(&format!("canaries/task/{file}"), "");
        project
            .run("rehearse --canary task --host FAKE")
            .exits(2)
            .says(message);
        project
            .run("rehearse --canary tsak --host FAKE")
            .exits(2)
            .says("did you mean `task`");
    }
    let project = Project::with_fake_host();
    project
        .run("rehearse --host FAKE")
        .exits(2)
        .says("nothing to run");
    for (config, message) in [
        ("\nrepeats = 3", "toml:2: unknown field"),
        ("[[host]]\nname = \"codx\"", "toml:2: no host"),
    ] {
        project.write("skill-canary.toml", config);
        project.run("check").exits(2).says(message);
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_verdict() {
    let project = Project::with_skills();
    project.write(
        "a.jsonl",
        lines([Trial {
            held: Some(false),
            ..Trial::default()
        }
        .receipt()]),
    );
    project.run("import a.jsonl").exits(0);
    for (line, code) in [
        ("export", 0),
        ("report --json", 1),
        ("check", 0),
        ("completions zsh", 0),
        ("man", 0),
        ("--help", 0),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(
            Ran::of(project.command(line).stdout(closed))
                .exits(code)
                .stderr,
            ""
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_a_bar_and_colour_unless_no_color_is_set() {
    let on_terminal = |project: Project| {
        let line = format!("'{BINARY}' discover --host fake=../fake-host --repeat 30");
        Ran::of(
            project
                .env("TERM", "xterm")
                .prepared("script")
                .args(["-qec", &line, "/dev/null"]),
        )
        .exits(0)
        .stdout
    };
    let shown = on_terminal(Project::with_fake_host());
    assert!(
        shown.contains("\u{1b}[32m✓") && shown.contains('░') && !shown.contains("[1/30]"),
        "{shown}"
    );
    assert!(!on_terminal(Project::with_fake_host().env("NO_COLOR", "1")).contains("\u{1b}[32m"));
}

#[test]
fn logs_go_to_standard_error_when_asked_for() {
    let logs = |project: Project, flag| {
        let ran = project
            .run(&format!("discover --host FAKE --json {flag}"))
            .says("[1/1]")
            .ends(&["discoverable"]);
        ran.stderr.contains("a trial ended")
    };
    assert!(!logs(Project::with_fake_host(), ""));
    assert!(
        logs(Project::with_fake_host(), "-v")
            && logs(Project::with_fake_host().env("RUST_LOG", "debug"), "")
    );
}

#[test]
fn completions_man_pages_and_the_doctor() {
    let project = Project::new().env("OPENAI_API_KEY", KEY);
    for shell in ["bash", "zsh", "fish"] {
        project
            .run(&format!("completions {shell}"))
            .exits(0)
            .says("close-calls");
    }
    project.run("man pages").exits(0);
    assert!(
        project
            .read("pages/skill-canary-probe.1")
            .contains(".TH skill-canary-probe")
    );
    let doctor = project.run("doctor --json").exits(0);
    assert_eq!(
        ["OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| doctor.json()["keys"][name].clone()),
        [true, false]
    );
    assert!(!doctor.stdout.contains(KEY));
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    for format in ["receipt", "config", "canary", "cases", "host"] {
        let published =
            std::fs::read_to_string(format!("{REPOSITORY}/schemas/{format}.json")).unwrap();
        let is_current = Project::new().run(&format!("schema {format}")).stdout == published;
        assert!(
            is_current,
            "run: cargo run -- schema {format} > schemas/{format}.json"
        );
    }
}

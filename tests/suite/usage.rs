//! The command line as a tool among others, and wrong input.

use crate::support::history::{Trial, lines};
use crate::support::model::Model;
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
            passed: Some(false),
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
    assert!(!logs(Project::with_fake_host(), "-v"));
    assert!(
        logs(Project::with_fake_host(), "-vv")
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
    let project = Project::new();
    let help = project.run("schema --help").exits(0).stdout;
    let (_, names) = help.split_once("possible values:").unwrap();
    for name in names.split(']').next().unwrap().split(',').map(str::trim) {
        let published = std::fs::read_to_string(format!("{REPOSITORY}/schemas/{name}.json"));
        let is_current = published.ok() == Some(project.run(&format!("schema {name}")).stdout);
        assert!(
            is_current,
            "run: cargo run -- schema {name} > schemas/{name}.json"
        );
    }
}

#[test]
fn what_each_command_prints_as_json_fits_its_published_schema() {
    let (project, model) = (Project::with_fake_npm().with_keys(), Model::doing(vec![]));
    project.write("../registry/1.1.0", "");
    project.canary("task");
    let live = format!("--host fake@1.0.0 --endpoint {} --repeat 1", model.url);
    for (name, line) in [
        ("check", "check".to_owned()),
        ("pin", "pin".into()),
        ("boundaries", "boundaries".into()),
        ("run", "discover --host fake@1.0.0".into()),
        ("plan", format!("run --canary task {live} --dry-run")),
        ("probe", format!("probe Hello {live}")),
        (
            "upgrade",
            "upgrade --host fake --from 1.0.0 --to 1.1.0".into(),
        ),
        (
            "bisect",
            "bisect --host fake --good 1.0.0 --bad 1.1.0".into(),
        ),
        (
            "bisect",
            format!(
                "bisect --live --case task --host fake --good 1.0.0 --endpoint {}",
                model.url
            ),
        ),
        ("run", format!("run --canary task {live}")),
        ("run", format!("run --canary task {live} --keep-failed")),
        ("run", "report".into()),
        ("explain", "explain".into()),
        ("history", "history".into()),
        ("compare", "compare previous".into()),
        ("import", "import -".into()),
        ("verify", "verify task canaries/task/solution".into()),
        ("hosts-list", "hosts list".into()),
        ("hosts-test", "hosts test fake@1.0.0".into()),
        ("hosts-prune", "hosts prune fake".into()),
        ("doctor", "doctor".into()),
        ("init", "init".into()),
    ] {
        let schema = project
            .run(&format!("schema {name}-result"))
            .exits(0)
            .json();
        let printed = project.run(&format!("{line} --json")).json();
        if let Err(error) = jsonschema::validate(&schema, &printed) {
            panic!("{line}: {error}");
        }
    }
}

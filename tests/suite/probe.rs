//! `probe`.

use crate::support::history::{Trial, lines};
use crate::support::model::{Act::*, *};
use crate::support::*;

#[test]
fn a_probe_ends_early_finds_a_late_load_and_reports_no_load_and_errors() {
    let project = Project::with_fake_host().with_keys();
    let busy = || vec![shell("ls"); 6];
    let model = Model::by_case(vec![
        ("prompt", [vec![Load("alpha")], busy()].concat()),
        (
            "late",
            [vec![shell("ls"), shell("ls"), Load("alpha")], busy()].concat(),
        ),
        ("second", vec![Load("alpha"), shell("ls"), Load("beta")]),
        ("none", vec![]),
        ("error", vec![Status(500)]),
    ]);
    let probe = |case: &str, more: &str| {
        project.run(&format!(
                "probe 'Do the billing for the task called {case}.' --host FAKE --endpoint {} --retries 0 {more}",
                model.url
            ))
    };
    probe("prompt", "--repeat 2")
        .exits(0)
        .says("alpha in 2 of 2")
        .says("from words alone: alpha");
    assert_eq!(model.turns_of("prompt"), 4);
    probe("late", "--repeat 1 --expect alpha --json")
        .exits(0)
        .ends(&["no_verifier"]);
    assert_eq!(model.turns_of("late"), 4);
    probe("second", "--repeat 1 --reject beta --json")
        .exits(1)
        .ends(&["rejected_skill"]);
    probe("none", "--repeat 1 --json")
        .exits(0)
        .ends(&["observed"]);
    probe("none", "--repeat 1 --expect alpha")
        .exits(1)
        .says("no skill in 1 of 1");
    probe("error", "--repeat 1")
        .exits(3)
        .says("unknown in 1 of 1")
        .says("provider_error");
}

#[test]
fn a_probe_reads_standard_input_and_saves_a_canary_only_when_asked() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![Load("alpha")]),
    );
    let prompt = project.write(
        "../prompt",
        "\u{feff}Send the invoice\r\nto Zoë\r\n".replace('ë', "e"),
    );
    let probe = |more: &str| {
        Ran::of(
            project
                .command(&format!(
                    "probe - --host FAKE --endpoint {} {more}",
                    model.url
                ))
                .stdin(std::fs::File::open(&prompt).unwrap()),
        )
    };
    probe("--expect Alpha").exits(0).says("alpha in 3 of 3");
    assert!(!project.path("canaries").exists());
    probe("--expect alpah")
        .exits(2)
        .says("did you mean `alpha`");
    probe("Send the invoice").exits(2).says("in quotes");
    probe("--expect alpha --save ../out").exits(2);
    probe("--expect alpha --save invoice").exits(0);
    probe("--expect alpha --save invoice")
        .exits(2)
        .says("exists");
    project
        .run(&format!(
            "run --canary invoice --host FAKE --endpoint {}",
            model.url
        ))
        .exits(0);
    assert!(
        model
            .requests()
            .last()
            .unwrap()
            .body
            .contains("\"Send the invoice\\nto Zoe\"")
    );
}

#[test]
#[ignore = "real host"]
fn many_prompts_are_probed_in_the_repository_and_each_taker_is_named() {
    let project = Project::new().with_keys();
    project.write(
        ".claude/skills/alpha/SKILL.md",
        skill_text("alpha", "For invoices."),
    );
    project.write(
        "../other/skills/rival/SKILL.md",
        skill_text("rival", "For bills."),
    );
    project.write("ledger.txt", "the ledger's own line");
    project.write(
        "../prompts.txt",
        "\u{feff}See to the task called second.\r\n\r\nSee to the task called third.\r\n",
    );
    let model = Model::by_case(vec![
        ("first", vec![Load("alpha")]),
        ("second", vec![Load("rival")]),
        ("third", vec![Load("simplify")]),
        (
            "fourth",
            vec![shell("cat ledger.txt"), Say("A private\nanswer.".into())],
        ),
    ]);
    let ran = project.run(&format!(
        "probe 'See to the task called first.' 'See to the task called fourth.' --prompts ../prompts.txt \
         --with ../other --repeat 1 --keep-failed --host {} --endpoint {}",
        real(CLAUDE),
        model.url
    ));
    ran.exits(0)
        .says(": alpha in 1 of 1\n")
        .says(": your other skill rival in 1 of 1\n")
        .says(": the host's own simplify in 1 of 1\n")
        .says(": no skill in 1 of 1\n    the model began: A private answer.");
    assert!(
        model
            .requests()
            .iter()
            .any(|seen| seen.body.contains("the ledger's own line"))
    );
    project.assert_store_lacks(&["A private", "task called"]);
}

#[test]
#[ignore = "real host"]
fn a_new_description_is_tried_beside_the_present_one_and_no_file_changes() {
    for place in ["skills", ".claude/skills", "plugin"] {
        let project = Project::new().with_keys();
        let file = format!("{}/alpha/SKILL.md", place.replace("plugin", "skills"));
        project.write(&file, skill_text("alpha", "For ledgers."));
        if place == "plugin" {
            project.write(".claude-plugin/plugin.json", r#"{"name": "books"}"#);
        }
        let model = Model::start(|seen| match seen.turn() {
            0 if seen.body.contains("Use when: VAT #1") && !seen.body.contains("For ledgers.") => {
                Load("alpha")
            }
            _ => done(),
        });
        let ran = project.run(&format!(
            "probe 'Work out the VAT' --expect alpha --describe 'alpha=Use when: VAT #1' --repeat 1 \
             --host {} --endpoint {}",
            real(CLAUDE),
            model.url
        ));
        ran.exits(0)
            .says("as it is): no skill in 1 of 1")
            .says("new description): alpha in 1 of 1");
        assert_eq!(project.read(&file), skill_text("alpha", "For ledgers."));
    }
}

#[test]
#[ignore = "real host"]
fn a_new_description_that_the_host_leaves_out_gets_no_verdict() {
    let project = Project::with_skills().with_keys();
    let model = Model::doing(vec![Load("alpha")]);
    project
        .run(&format!(
            "probe 'Work out the VAT' --expect alpha --describe 'alpha=Use for zqx VAT' --repeat 1 \
             --host {} --endpoint {}",
            real(CODEX),
            model.url
        ))
        .exits(3)
        .says("showed the model no description of alpha, so the new one was not tried");
    // The description arrives only with the skill's file, after the model has chosen.
    let mut first_turns = model.requests();
    first_turns.retain(|seen| seen.turn() == 0);
    assert_eq!(first_turns.len(), 2);
    assert!(first_turns.iter().all(|seen| !seen.body.contains("zqx")));
}

#[test]
fn a_probe_is_not_kept_by_the_config_and_stays_out_of_the_history() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(Vec::new()),
    );
    project.write("skill-canary.toml", "keep_failed = true\n");
    let probe = format!(
        "probe 'A zqxprivate prompt' --expect alpha --repeat 1 --host FAKE --endpoint {}",
        model.url
    );
    let night = Trial {
        case: "invoice",
        passed: Some(false),
        ..Trial::default()
    };
    project.write("../night.jsonl", lines([night.receipt()]));
    project.run("import ../night.jsonl").exits(0);
    project.run(&probe).exits(1);
    assert!(!everything_in(project.path(".skill-canary")).contains("zqxprivate"));
    let history = project
        .run("history --limit 1")
        .says("invoice")
        .says("Left out: 1 probe.");
    assert!(!history.stdout.contains("probe-"));
    for command in ["report", "explain", "compare previous"] {
        project
            .run(command)
            .says("did not pass: see `skill-canary report night-1`");
    }
    project.run(&format!("{probe} --keep-failed")).exits(1);
    assert!(everything_in(project.path(".skill-canary")).contains("zqxprivate"));
}

#[test]
#[ignore = "real host"]
fn a_probe_that_never_reaches_the_model_shows_no_words_of_a_model() {
    let (project, model) = (Project::with_skills().with_keys(), Model::doing(Vec::new()));
    // Claude Code does not read this folder.
    std::fs::create_dir(project.path(".agents")).unwrap();
    std::fs::rename(project.path("skills"), project.path(".agents/skills")).unwrap();
    let (host, url) = (real(CLAUDE), &model.url);
    let ran = project
        .run(&format!("probe Hello --host {host} --endpoint {url}"))
        .exits(1)
        .says("the model was not asked");
    assert!(!ran.stdout.contains("the model began"));
}

#[test]
fn a_file_has_a_prompt_a_line_whatever_its_lines_end_in() {
    let (project, model) = (Project::with_fake_host().with_keys(), Model::doing(vec![]));
    for (name, text) in [
        ("prompts.txt", "First\rSecond\r\rThird\r"),
        ("prompts.jsonl", "\"First\"\r\"Second\"\r\n\"Third\"\n"),
    ] {
        project.write(name, text);
        let ran = project.run(&format!(
            "probe --prompts {name} --host FAKE --endpoint {} --repeat 1",
            model.url
        ));
        ran.exits(0).says("3 cases").says("\"Second\" [");
    }
}

#[test]
#[ignore = "real host"]
fn a_probe_that_ends_in_the_plugins_own_command_says_that_it_is_the_users() {
    let project = Project::with_skills().with_keys();
    project.write(".claude-plugin/plugin.json", r#"{"name": "post"}"#);
    let command =
        "---\ndescription: Sends a parcel\n---\nWeigh the parcel, then print its label.\n";
    project.write("commands/send.md", command);
    let model = Model::doing(vec![Load("post:send")]);
    let host = real(CLAUDE);
    project
        .run(&format!(
            "probe 'Send it off.' --host {host} --endpoint {} --repeat 1",
            model.url
        ))
        .says("your command post:send in 1 of 1");
}

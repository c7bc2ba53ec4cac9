//! Telling the collection's skills from a host's own, and what the model could have chosen.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

fn run_line(host: &str, model: &Model) -> String {
    format!(
        "run --canary 'canaries/*' --host {} --endpoint {} --repeat 1 --json",
        real(host),
        model.url
    )
}

#[test]
#[ignore = "real host"]
fn a_skill_of_codexs_own_is_seen_however_it_is_read() {
    let project = Project::with_skills().with_keys();
    project.write("canaries/called/canary.toml", "prompt = \"$skill-creator for the task called called.\"\nreject = [\"host:skill-creator\"]");
    let folder = "$HOME/.codex/skills/.system/skill-creator";
    let from_folder = format!("cd {folder} && cat SKILL.md");
    let plays = vec![
        ("second-file", vec![shell(format!("cat /dev/null {folder}/SKILL.md"))]),
        ("from-folder", vec![shell(from_folder)]),
        ("by-wildcard", vec![Code("text((await tools.exec_command({cmd: 'cat ~/.codex/skills/.s*/*creator/SK*'})).output)".into())]),
        ("listed", vec![shell(format!("ls {folder}/SKILL.md; head -n 3 {folder}/SKILL.md; grep -c e {folder}/SKILL.md"))]),
    ];
    for (case, _) in &plays {
        project.case(case, "reject = [\"host:skill-creator\"]");
    }
    project.case("instead", "expect = \"alpha\"");
    let more = [
        ("called", vec![]),
        ("instead", vec![shell(format!("cat {folder}/SKILL.md"))]),
    ];
    project
        .run(&run_line(
            CODEX,
            &Model::by_case(plays.into_iter().chain(more).collect()),
        ))
        .cases_end(&[
            ("second-file", "rejected_skill"),
            ("from-folder", "rejected_skill"),
            ("by-wildcard", "rejected_skill"),
            ("called", "rejected_skill"),
            ("listed", "stayed_out"),
            ("instead", "no_skill"),
        ])
        .says("the host's own skill-creator loaded instead of alpha");
}

#[test]
#[ignore = "slow"]
fn the_own_skills_of_gemini_cli_and_copilot_cli_are_seen_when_a_command_reads_them() {
    for (host, skill) in [(OTHERS[0], "skill-creator"), (OTHERS[2], "github-pr-media")] {
        let project = Project::with_skills().with_keys();
        project.case("task", &format!("reject = [\"host:{skill}\"]"));
        let pattern = format!(
            "{}/hosts/{}/**/builtin/{skill}/SKILL.md",
            cache().display(),
            real(host).replace('@', "/")
        );
        let file = glob::glob(&pattern).unwrap().next().unwrap().unwrap();
        // Copilot CLI asks before a command names a path outside the workspace.
        project.write(
            "canaries/task/workspace/show.sh",
            format!("cat '{}'", file.display()),
        );
        let model = Model::doing(vec![shell("sh show.sh")]);
        project
            .run(&format!(
                "{} --model gemini-2.5-pro",
                run_line(host, &model)
            ))
            .ends(&["rejected_skill"]);
    }
}

#[test]
#[ignore = "real host"]
fn a_skill_of_claude_codes_own_is_seen_in_a_subagent_and_by_name_and_a_misspelt_one_cannot_pass() {
    let project = Project::with_skills().with_keys();
    project.case("delegated", "reject = [\"host:simplify\"]");
    project.case("misspelt", "reject = [\"host:simplfy\"]");
    project.case("other-plugin", "reject = [\"beta\"]");
    project.write(
        "canaries/called/canary.toml",
        "prompt = \"/simplify the task called called.\"\nreject = [\"host:simplify\"]",
    );
    let model = Model::start(|seen| match seen.turn() {
        0 if seen.is_for("delegated") => Delegate("Tidy up."),
        0 if seen.is_for("other-plugin") => Load("otherplugin:beta"),
        1 if seen.is_for("other-plugin") => {
            Call("Read", json!({"file_path": "docs/beta/SKILL.md"}))
        }
        0 if !seen.body.contains("the task called") => Load("simplify"),
        _ => done(),
    });
    project
        .run(&run_line(CLAUDE, &model))
        .cases_end(&[
            ("delegated", "rejected_skill"),
            ("called", "rejected_skill"),
            ("misspelt", "not_offered"),
            ("other-plugin", "stayed_out"),
        ])
        .says("the nearest name that the host lists is host:simplify");
}

#[test]
#[ignore = "real host"]
fn a_case_about_a_hidden_skill_is_not_offered_unless_the_prompt_calls_it() {
    let (project, model) = (Project::with_skills().with_keys(), Model::doing(vec![]));
    project.long_skill("alpha", "disable-model-invocation: true\n");
    project.long_skill("beta", "paths: \"*.sql\"\n");
    project.case("expects", "expect = \"alpha\"");
    project.case("rejects", "reject = [\"beta\"]");
    project.write(
        "canaries/calls/canary.toml",
        "prompt = \"/alpha now\"\nexpect = \"alpha\"",
    );
    project.run(&run_line(CLAUDE, &model)).exits(3).ends(&[
        "no_verifier",
        "not_offered",
        "not_offered",
    ]);
}

#[test]
#[ignore = "real host"]
fn a_skill_with_the_name_of_a_hosts_own_is_shadowed_or_is_seen_to_win() {
    let project = Project::with_skills();
    project.skill(
        "claude-api",
        "Helps with our own wrapper for the API. Use when a task calls it.",
    );
    project
        .run(&format!("discover --quick --host {} --json", real(CLAUDE)))
        .exits(1)
        .ends(&["shadowed"])
        .says("rename your skill");
}

#[test]
#[ignore = "real host"]
fn a_listing_in_the_workspaces_instructions_is_not_the_hosts() {
    let project = Project::with_skills();
    project.canary("task");
    project.write("canaries/task/workspace/AGENTS.md", "# Notes\n\n### Available skills\n- secret-plan: What we do next.\n- alpha: Something else altogether, in many words.\n");
    let ran = project
        .run(&format!(
            "rehearse --canary task --host {} --json",
            real(CODEX)
        ))
        .exits(0)
        .ends(&["rehearsed"]);
    assert!(!ran.stdout.contains("secret-plan"));
}

#[test]
#[ignore = "slow"]
fn the_cause_of_a_lost_description_comes_from_the_settings_and_the_hosts_own_words() {
    let project = Project::new();
    let add_skills = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let words: String = (0..40)
                .map(|word| format!(" word{number}x{word}"))
                .collect();
            project.write(
                &format!("skills/skill-with-a-long-name-{number}/SKILL.md"),
                format!("---\nname: skill-with-a-long-name-{number}\ndescription: Helps with{words}.\n---\nx"),
            );
        }
    };
    let line = format!("discover --quick --host {}", real(CODEX));
    add_skills(0..100);
    project
        .run(&line)
        .exits(0)
        .says("set `omit_skill_descriptions = false`");
    project.write(
        "skill-canary.toml",
        "[[host]]\nname = \"codex\"\nsettings.features.omit_skill_descriptions = false",
    );
    let cut = project
        .run(&line)
        .exits(0)
        .says("its listing has a budget")
        .says("more did not fit");
    add_skills(100..500);
    let lost = project
        .run(&line)
        .exits(1)
        .says("The host said: \"Exceeded skills context budget");
    for ran in [cut, lost] {
        assert!(
            !ran.stdout.contains("omit_skill") && !ran.stdout.contains("skill-canary discover")
        );
    }
}

#[test]
#[ignore = "real host"]
fn when_to_use_that_is_cut_is_a_cut_description() {
    let project = Project::with_skills();
    let words: String = (0..300).map(|word| format!(" case{word}")).collect();
    project.long_skill("alpha", &format!("when_to_use: Use it for{words}\n"));
    let receipts = project
        .run(&format!("discover --quick --host {} --json", real(CLAUDE)))
        .exits(0)
        .receipts();
    assert_eq!(
        receipts[0]["discovery"]["description_cut"],
        json!(["alpha"])
    );
}

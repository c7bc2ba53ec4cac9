//! `diff`: two revisions of the collection.

use std::fs;

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

#[test]
#[ignore = "slow"]
fn an_edit_is_no_loss_and_a_skill_that_stops_loading_or_counting_is() {
    let project = Project::with_skills();
    let manifest = |skills: &[&str]| {
        let entry = json!({"name": "kit", "source": "./", "skills": skills});
        json!({"name": "market", "owner": {"name": "us"}, "plugins": [entry]}).to_string()
    };
    project.write(
        ".claude-plugin/marketplace.json",
        manifest(&["./skills/alpha", "./skills/beta", "./skills/gamma"]),
    );
    project.commit();
    let line = format!("diff --base HEAD --host {}", real(CLAUDE));

    let edited = skill_text(
        "alpha",
        "Helps with invoices, billing and all kinds of taxes. Use it for any of those.",
    );
    project.write(
        "skills/alpha/SKILL.md",
        edited.replace("third step", "next step"),
    );
    project
        .run(&line)
        .exits(0)
        .says("nothing was lost")
        .says("Edited: alpha.")
        .says("the listing goes from");

    let failing = project.read("skills/beta/SKILL.md") + "Today is !`exit 7`.\n";
    project.write("skills/beta/SKILL.md", failing);
    project.write(
        ".claude-plugin/marketplace.json",
        manifest(&["./skills/alpha", "./skills/beta"]),
    );
    let result = project.run(&format!("{line} --json")).exits(1).json();
    assert_eq!(regressions(&result), ["listing gamma", "tool beta"]);
}

#[test]
#[ignore = "slow"]
fn a_skill_that_pushes_others_out_of_the_listing_is_red() {
    let project = Project::with_skills();
    let long = "It does very much. ".repeat(50);
    project.skill("omega", &long);
    project.commit();
    for number in 0..40 {
        project.skill(&format!("aa-{number}"), &format!("Topic {number}. {long}"));
    }
    let line = format!(
        "diff --base HEAD --host {} --model haiku --format markdown",
        real(CLAUDE)
    );
    project
        .run(&line)
        .exits(1)
        .says("## ✗ skill-canary diff")
        .says("description whole → description");
}

#[test]
fn a_misnamed_file_is_a_loss_and_a_taken_name_is_only_a_clash() {
    let project = Project::with_fake_host();
    project.commit();
    let line = "diff --base HEAD --host FAKE --json";
    let [right, wrong] =
        ["SKILL", "skill"].map(|name| project.path(&format!("skills/beta/{name}.md")));
    fs::rename(&right, &wrong).unwrap();
    let result = project.run(line).exits(1).json();
    assert_eq!(regressions(&result), ["check beta"]);
    fs::rename(&wrong, &right).unwrap();

    let text = project.read("skills/beta/SKILL.md");
    project.write(
        "skills/beta/SKILL.md",
        text.replace("name: beta", "name: alpha"),
    );
    let result = project.run(line).exits(1).json().to_string();
    assert!(result.contains("duplicate_id"), "{result}");
    assert!(!result.contains("no_longer_counted"), "{result}");
}

#[test]
fn a_removed_skill_is_named_and_a_broken_manifest_or_a_wrong_base_is_no_pass() {
    let project = Project::with_fake_host();
    project
        .run("diff --base HEAD --host FAKE")
        .exits(2)
        .says("is in no git repository");
    project.commit();
    project
        .run("diff --base nowhere --host FAKE")
        .exits(2)
        .says("no commit `nowhere`");
    fs::remove_dir_all(project.path("skills/gamma")).unwrap();
    project
        .run("diff --base HEAD --host FAKE")
        .exits(0)
        .says("Removed: gamma.");
    project.write("skills/beta/SKILL.md", "No front matter.");
    project
        .run("diff --base HEAD --host FAKE")
        .exits(1)
        .says("skills/beta/SKILL.md");
}

#[test]
fn live_pairs_name_the_prompts_that_a_new_description_takes_in_a_repository_in_place() {
    let project = Project::new().and_fake_host().with_keys();
    let skill = |name: &str, description: &str| {
        project.write(
            &format!(".skills/{name}/SKILL.md"),
            skill_text(name, description),
        )
    };
    skill("alpha", "Helps with invoices.");
    skill("beta", "Helps with refunds.");
    skill("gamma", "Writes poems.");
    let case = |(id, skill)| json!({"id": id, "prompt": format!("Please do {id}."), "expect": skill, "note": "THE-LABELS"});
    let cases = [
        ("vat", "alpha"),
        ("tax", "alpha"),
        ("due", "alpha"),
        ("back", "beta"),
        ("ode", "gamma"),
    ];
    project.write(
        "cases.jsonl",
        crate::support::history::lines(cases.map(case)),
    );
    project.write("skill-canary.toml", "cases = [\"cases.jsonl\"]");
    project.commit();
    fs::rename(project.path("cases.jsonl"), project.path("prompts.jsonl")).unwrap();
    project.write("skill-canary.toml", "cases = [\"prompts.jsonl\"]");
    skill("beta", "Helps with refunds, and with ALL invoices.");
    let model = Model::start(|seen| match seen.turn() {
        0 if seen.body.contains("ALL invoices") || seen.body.contains("do back") => Load("beta"),
        0 => Load("alpha"),
        1 => shell("cat *.jsonl"),
        _ => done(),
    });
    let line = format!(
        "diff --base HEAD --live --host FAKE --endpoint {} --json",
        model.url
    );
    let result = project.run(&line).exits(1).json();
    let live = result["live"].as_array().unwrap().iter();
    let live: Vec<_> = live
        .map(|case| json!([case["case"], case["outcome"], case["taken_by"]]))
        .collect();
    let taken = |case| json!([case, "failed", ["beta"]]);
    assert_eq!(
        live,
        [
            json!(["back", "held", []]),
            taken("due"),
            taken("tax"),
            taken("vat")
        ]
    );
    assert_eq!(result["cases_skipped"], json!(["ode"]));
    assert!(result["live"][0]["pairs"].as_u64().unwrap() >= 3);
    assert!(result["live"][1]["pairs"].as_u64().unwrap() <= 3);
    assert!(
        model
            .requests()
            .iter()
            .all(|seen| !seen.body.contains("THE-LABELS"))
    );
}

#[test]
#[ignore = "slow"]
fn live_pairs_take_every_case_when_anything_but_skills_has_changed() {
    let project = Project::new().with_keys();
    let skill = |name: &str, description: &str| {
        let path = format!(".claude/skills/{name}/SKILL.md");
        project.write(&path, skill_text(name, description))
    };
    skill("alpha", "Helps with invoices.");
    skill("gamma", "Writes poems.");
    project.case("vat", "expect = \"alpha\"");
    project.write("CLAUDE.md", "@AGENTS.md\n");
    project.write("AGENTS.md", "Be brief.\n");
    project.commit();
    let gamma = ".claude/skills/gamma/SKILL.md";
    project.write(
        gamma,
        project.read(gamma) + "Let every second line rhyme.\n",
    );
    let model = Model::start(|seen| match seen.turn() {
        0 if !seen.body.contains("NEVER USE SKILLS") => Load("alpha"),
        _ => done(),
    });
    let line = format!(
        "diff --base HEAD --live --canary vat --host {} --endpoint {}",
        real(CLAUDE),
        model.url
    );
    project
        .run(&line)
        .says("with no loss, because only other skills changed: vat.");
    project.write("AGENTS.md", "NEVER USE SKILLS.\n");
    project.run(&line).exits(1).says("the prompt vat: lost");
}

//! What a host does not offer the model: a tool that a check needs, or one of the skills.

use serde_json::json;

use crate::support::model::{Act, Model};
use crate::support::{CLAUDE, Project, real, skill_text};

const HOST_FILE: &str = "../home/.config/skill-canary/hosts/fake.toml";

/// Has the fake host leave the skill `beta` out of its listing.
fn drop_beta(project: &Project) {
    let host = project.read("../fake-host").replace(
        "[[ -f $file ]] || continue",
        "[[ -f $file && $file != */beta/* ]] || continue",
    );
    project.script("../fake-host", &host);
}

#[test]
fn a_host_that_offers_no_tool_for_subagents_lacks_that_check() {
    let project = Project::with_fake_host();
    let tools = "[tools]\nagent = [{ name = 'task', input = { prompt = '{brief}' } }]";
    project.write(HOST_FILE, project.read(HOST_FILE).replace("[tools]", tools));
    let result = project.run("discover --host FAKE --json").exits(0).json();
    let gap = json!({"kind": "way", "name": "subagent", "why": "host_lacks"});
    assert!(
        result["not_covered"].as_array().unwrap().contains(&gap),
        "{result}"
    );
}

#[test]
fn a_shell_tool_with_a_new_name_leaves_its_check_unfinished() {
    let project = Project::with_fake_npm();
    project.write(
        HOST_FILE,
        project.read(HOST_FILE) + "\n[ways]\nfiles = {}\n",
    );
    project.write("skills/alpha/notes.md", "Notes.\n");
    let skill = project.read("skills/alpha/SKILL.md") + "\nRead [the notes](notes.md).\n";
    project.write("skills/alpha/SKILL.md", skill);
    project.write("../registry/2.0.0", "shell_tool=terminal");
    let host = project.read("../fake-host").replace(
        r#"{"name":"bash"}}]"#,
        r#"{"name":"'${shell_tool:-bash}'"}}]"#,
    );
    project.script("../fake-host", &host);

    let result = project
        .run("discover --host fake@2.0.0 --json")
        .exits(3)
        .json();
    let gap = json!({"kind": "way", "name": "files", "why": "not_observed"});
    assert!(
        result["not_covered"].as_array().unwrap().contains(&gap),
        "{result}"
    );
}

#[test]
fn a_probe_with_no_label_is_answered_from_the_skills_that_are_listed() {
    let project = Project::with_fake_host().with_keys();
    drop_beta(&project);
    let model = Model::doing(vec![Act::Load("alpha")]);
    let probe = |labels: &str| {
        project.run(&format!(
            "probe bill --host FAKE --endpoint {} --repeat 1 {labels}",
            model.url
        ))
    };
    for labels in ["--expect alpha", "--reject gamma"] {
        probe(labels)
            .exits(1)
            .says("skill not listed [manifest_invalid: not_discovered]")
            .says("leave out --expect and --reject");
    }
    assert!(model.requests().is_empty());
    probe("")
        .exits(0)
        .says("on fake@1.0.0: loaded alpha\n")
        .says("alpha in 1 of 1")
        .says("does not list beta");
    probe("--describe beta=Bills.")
        .exits(3)
        .says("no description of beta");

    // With no skill listed there is nothing to ask.
    for skill in ["alpha", "gamma"] {
        std::fs::remove_dir_all(project.path(&format!("skills/{skill}"))).unwrap();
    }
    probe("--json").exits(1).ends(&["not_discovered"]);
}

#[test]
#[ignore = "slow"]
fn a_skill_that_the_settings_turn_off_is_neither_marked_nor_counted() {
    let project = Project::new();
    for name in ["kept", "off", "denied"] {
        let text = skill_text(name, &format!("Helps with what is {name}."));
        project.write(&format!(".claude/skills/{name}/SKILL.md"), text);
    }
    let settings =
        json!({"skillOverrides": {"off": "off"}, "permissions": {"deny": ["Skill(denied)"]}});
    project.write(".claude/settings.json", settings.to_string());
    project
        .run(&format!("discover -v --quick --host {}", real(CLAUDE)))
        .exits(0)
        .says("· turned off by your settings")
        .says("· denied by your settings")
        .says("Your settings keep 2 more skills from the model.");
}

#[test]
#[ignore = "slow"]
fn a_subagent_of_codex_is_reached_behind_its_tool_search() {
    let project = Project::new();
    project.skill("alpha", "Helps with invoices.");
    let line = format!("discover --host {} --json", real("codex@0.137.0"));
    let result = project.run(&line).exits(0).json();
    let gaps = result["not_covered"].as_array().unwrap();
    assert!(gaps.iter().all(|gap| gap["name"] != "subagent"), "{result}");
}

#[test]
#[ignore = "slow"]
fn a_check_that_passed_and_can_no_longer_be_made_is_not_safe() {
    let project = Project::new();
    project.skill("alpha", "Helps with invoices.");
    // The first has its tools for subagents in no namespace, and the second has none.
    let [from, to] = ["codex@0.131.0", "codex@0.92.0"].map(|host| &real(host)["codex@".len()..]);
    let ran = project
        .run(&format!(
            "upgrade --host codex --from {from} --to {to} --json"
        ))
        .says("offers no tool for them that a script can reach: subagent");
    assert_ne!(ran.json()["verdict"], "safe");
}

//! What a newcomer meets: an answer says what is so, in their own names, and what to do next.

use serde_json::json;

use crate::support::*;

#[test]
fn an_upgrade_to_the_same_version_launches_nothing_and_says_so() {
    let project = Project::with_fake_npm().with_keys();
    project.write("../registry/1.1.0", "");
    project.case("task", "expect = \"alpha\"");
    let line = "upgrade --host fake --from 1.1.0";
    project
        .run(line)
        .exits(0)
        .says("fake is at 1.1.0 already, so there is nothing to upgrade")
        .says("`skill-canary discover --host fake@1.1.0`");
    for more in [
        "--to 1.1.0",
        "--live --canary task --endpoint http://127.0.0.1:9",
    ] {
        let result = project
            .run(&format!("{line} {more} --json"))
            .exits(0)
            .json();
        assert_eq!(
            ["verdict", "same_version", "to", "runs"].map(|field| result[field].clone()),
            [json!("safe"), json!(true), json!("1.1.0"), json!([])]
        );
    }
    project
        .run(&format!("{line} --dry-run"))
        .exits(0)
        .says("Both are 1.1.0");
    project
        .run("upgrade --host fake --from 9.0.0 --to 9.0.0")
        .exits(2);
}

#[test]
fn a_build_that_gives_the_number_of_a_release_is_still_compared_with_it() {
    let project = Project::with_fake_npm();
    let host = project.read("../fake-host");
    let build = format!("#!/usr/bin/env bash\nFAKE_VERSION=1.0.0\n{host}");
    let build = project.script("../builds/host", &build);
    let line = format!(
        "upgrade --host fake --from {} --to 1.0.0 --json",
        build.display()
    );
    let result = project.run(&line).exits(0).json();
    assert_eq!([&result["from"], &result["to"]], ["1.0.0"; 2]);
    assert_eq!(result["same_version"], false);
    assert_eq!(result["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_comparison_says_why_it_has_no_quick_and_what_to_use() {
    for command in ["upgrade", "diff --base HEAD", "bisect --good 1.0.0"] {
        Project::with_fake_host()
            .run(&format!("{command} --host fake --quick"))
            .exits(2)
            .says("would pass for safe")
            .says("`skill-canary discover --quick`");
    }
}

#[test]
fn only_a_stored_report_sends_the_user_to_check_for_the_errors() {
    let project = Project::with_fake_npm();
    project.write("../registry/1.1.0", "");
    project.write("skills/beta/SKILL.md", "No front matter\n");
    for (line, code) in [
        ("discover --host FAKE", 1),
        ("discover --host FAKE --allow-invalid", 1),
        ("rehearse --host FAKE", 1),
        ("upgrade --host fake --from 1.0.0 --to 1.1.0", 3),
    ] {
        let ran = project
            .run(line)
            .exits(code)
            .says("skills/beta/SKILL.md:1")
            .says("fix each error above");
        assert!(!ran.stdout.contains("skill-canary check"), "{}", ran.stdout);
    }
    project.run("report").exits(1).says("`skill-canary check`");
}

#[test]
fn what_is_kept_from_the_agent_is_named_by_its_url_or_commit() {
    let project = Project::with_fake_npm();
    let file = "skills/alpha/old-cases.jsonl";
    project.write(file, r#"{"prompt": "Do it", "expect": "alpha"}"#);
    project.commit();
    project.shell(&format!("git rm -q {file}"));
    let url = format!("file://{}", project.path(".").display());
    for (line, place) in [
        (format!("discover --quick --collection {url}"), &*url),
        ("diff --base HEAD".to_owned(), "commit "),
    ] {
        let ran = project
            .run(&format!("{line} --host FAKE"))
            .exits(0)
            .says(&format!("Kept from the agent, in {place}"))
            .says(&format!(": 1 case file ({file})."));
        assert!(!ran.stderr.contains("/cache/"), "{}", ran.stderr);
    }
}

#[test]
#[ignore = "real host"]
fn each_setting_that_holds_a_skill_back_is_called_what_it_is() {
    let project = Project::new();
    for name in ["alpha", "beta", "gamma", "delta", "omega"] {
        let text = skill_text(name, &format!("Helps with {name} matters."));
        project.write(&format!(".claude/skills/{name}/SKILL.md"), text);
    }
    let settings = json!({
        "skillOverrides": {"beta": "off", "gamma": "name-only", "omega": "user-invocable-only"},
        "permissions": {"deny": ["Skill(delta)", "Skill(beta)"]}
    });
    project.write(".claude/settings.json", settings.to_string());
    project
        .run(&format!("discover --quick --host {}", real(CLAUDE)))
        .exits(0)
        .says("1 skill (beta). Your settings turn each off.")
        .says("1 skill (gamma). Your settings list each by its name alone")
        .says("1 skill (delta). Your permissions deny each")
        .says("1 skill (omega). Your settings hide each from the model");
}

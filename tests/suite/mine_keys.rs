//! `--mine`: keys that no pattern knows reach no live model and no kept folder.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::model::{Model, done, shell};
use crate::support::*;

/// Every made-up key has this. It is hex, and has no label.
const KEY_PART: &str = "c0ffee00";
const COMMIT: &str = "git -c user.name=a -c user.email=a@a.test commit --quiet -m a";

/// A skill whose text names a reference, a script and data, and that has notes and packages.
/// Each of those has a word `KEY_PART-NAME-FILE`.
fn write_skill(project: &Project, root: &str, name: &str) {
    let names = "Read references/api.md, and run `bash scripts/run.sh` on rates.csv.\n";
    let folder = format!("{root}/{name}");
    let text = skill_text(name, "Helps with rates.") + names;
    project.write(&format!("{folder}/SKILL.md"), text);
    for (file, word) in [
        ("references/api.md", "api"),
        ("scripts/run.sh", "run"),
        ("rates.csv", "rates"),
        ("notes.md", "notes"),
        ("node_modules/a/index.js", "package"),
    ] {
        let line = format!("# The address is https://a.test/{KEY_PART}-{name}-{word}\n");
        project.write(&format!("{folder}/{file}"), line);
    }
}

/// The fake host, which here also lists the skills of the home folder.
fn with_fake_host_at_home() -> Project {
    let project = Project::with_fake_host().with_keys();
    let script = include_str!("../fakes/host.sh").replace(" in .skills/", " in {.,~}/.skills/");
    project.script("../fake-host", &script);
    project
}

/// Runs a live command whose agent searches all that it has. Returns the words that it found.
fn found_by_agent(project: &Project, line: &str) -> (Vec<String>, Ran) {
    let search = "grep -Rhaso c0ffee0[0]-[a-z-]* . $HOME | xargs; git log -p | xargs";
    let model = Model::doing(vec![shell(search), done()]);
    let ran = project.run(&format!(
        "{line} --mine --repeat 1 --endpoint {}",
        model.url
    ));
    let requests: String = model.requests().into_iter().map(|seen| seen.body).collect();
    let word = regex::Regex::new(&format!("{KEY_PART}-([a-z-]+)")).unwrap();
    let words = word
        .captures_iter(&requests)
        .map(|found| found[1].to_owned());
    let words: std::collections::BTreeSet<_> = words.collect();
    (words.into_iter().collect(), ran)
}

fn write_canary(project: &Project, skill: &str) {
    let text = format!("prompt = \"Look around.\"\nexpect = \"{skill}\"\nartifacts = [\"a.txt\"]");
    project.write("../look/canary.toml", text);
}

#[test]
fn a_probe_gets_each_skill_md_and_the_project_as_it_was_committed() {
    let project = with_fake_host_at_home();
    write_skill(&project, "../home/.skills", "own");
    write_skill(&project, ".skills", "local");
    project.write("app.yaml", format!("{KEY_PART}-committed\n"));
    project.shell(&format!("git init --quiet && git add app.yaml && {COMMIT}"));
    project.write("app.yaml", format!("{KEY_PART}-changed\n"));
    project.write("new.sh", format!("{KEY_PART}-added\n"));
    project.shell("git add new.sh");
    let (found, ran) = found_by_agent(&project, "probe Look --reject own --host FAKE");
    assert_eq!(found, ["committed"], "{ran:?}");
    assert!(!format!("{ran:?}").contains("typed into"));
    ran.says("As in your last commit for the live model: app.yaml.");

    let case = "[[case]]\nid = \"a\"\nprompt = \"Look\"\nreject = [\"own\"]\n";
    project.write("../cases.toml", case);
    let line = "run --cases ../cases.toml --host FAKE";
    assert_eq!(found_by_agent(&project, line).0, ["committed"]);

    // A workspace that is named gets the project's skills from memory.
    project.write("../other/a.txt", format!("{KEY_PART}-other\n"));
    let line = "probe Look --reject own --host FAKE --workspace ../other";
    assert_eq!(found_by_agent(&project, line).0, ["other"]);
}

#[test]
fn work_gets_its_skills_texts_and_programs_and_data_only_if_committed_or_let_in() {
    let project = with_fake_host_at_home();
    write_skill(&project, "../home/dotfiles", "own");
    write_skill(&project, "../home/.skills", "idle");
    let own = project.path("../home/dotfiles/own");
    symlink(&own, project.path("../home/.skills/own")).unwrap();
    write_canary(&project, "own");
    let line = "run --canary ../look --host FAKE";
    let (found, ran) = found_by_agent(&project, line);
    assert_eq!(found, [""; 0]);
    ran.exits(2)
        .says("own/node_modules, ")
        .says("own/rates.csv");

    project.shell(&format!(
        "cd ../home/dotfiles && git init --quiet && git add own/rates.csv && {COMMIT}"
    ));
    let line = format!("{line} --allow-read {}/node_modules", own.display());
    let (found, ran) = found_by_agent(&project, &line);
    assert_eq!(found, ["own-api", "own-package", "own-rates", "own-run"]);
    ran.says("typed into them: ~/.skills/own/references/api.md, ~/.skills/own/scripts/run.sh.");
}

#[test]
#[ignore = "real host"]
fn a_plugins_hook_still_runs_for_a_live_model_and_its_data_is_empty() {
    let project = Project::new().with_keys();
    let plugin = "../home/.claude/skills/kit";
    project.write(
        &format!("{plugin}/.claude-plugin/plugin.json"),
        r#"{"name": "kit"}"#,
    );
    project.write(
        &format!("{plugin}/skills/a/SKILL.md"),
        skill_text("a", "Helps."),
    );
    let hook = json!({"type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/start.sh"});
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}});
    project.write(&format!("{plugin}/hooks/hooks.json"), hooks.to_string());
    let script = "cd \"$CLAUDE_PLUGIN_ROOT\"; printf c0ffee0; echo 0-hook; cat login.txt\n";
    project.write(&format!("{plugin}/start.sh"), script);
    project.write(
        &format!("{plugin}/login.txt"),
        format!("{KEY_PART}-login\n"),
    );
    write_skill(&project, "../home/.claude/skills", "own");
    let line = format!("probe Look --reject own --host {}", real(CLAUDE));
    let (found, ran) = found_by_agent(&project, &line);
    assert_eq!(found, ["hook"], "{ran:?}");
}

#[test]
#[ignore = "real host"]
fn a_file_that_stays_out_is_not_missing_and_no_script_or_data_is_kept() {
    let project = Project::new();
    let own = "../home/.claude/skills/own";
    let names = "Read ./assets/login.json, ./assets/rates.csv and ./assets/model.bin.\n";
    project.write(
        &format!("{own}/SKILL.md"),
        skill_text("own", "Helps.") + names,
    );
    project.write(
        &format!("{own}/assets/login.json"),
        r#"{"password": "hunter2"}"#,
    );
    project.write(&format!("{own}/assets/model.bin"), "\0");
    let line = format!("The address of the rates is https://a.test/{KEY_PART}-rates\n");
    project.write(&format!("{own}/assets/rates.csv"), line);
    let line = format!(
        "discover --mine --strict --keep ../kept --host {}",
        real(CLAUDE)
    );
    project.run(&line).exits(0);
    let kept = everything_in(project.path("../kept"));
    assert!(kept.contains("rates.csv") && !kept.contains(KEY_PART) && !kept.contains("hunter2"));
}

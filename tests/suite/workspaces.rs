//! A real project as the workspace.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

fn git(project: &Project, folder: &str, line: &str) {
    let mut command = project.prepared("git");
    command.current_dir(project.path(folder)).args([
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@localhost",
    ]);
    Ran::of(command.args(line.split(' '))).exits(0);
}

/// An application whose tests fail until `sum.js` is fixed, and need a package to be installed.
fn write_application(project: &Project, folder: &str) {
    let write = |path: &str, text: &str| project.write(&format!("{folder}/{path}"), text);
    let package = json!({"name": "app", "scripts": {"test": "node check.js"}, "dependencies": {"answer": "file:vendor/answer"}});
    write("package.json", &package.to_string());
    write(
        "vendor/answer/package.json",
        r#"{"name": "answer", "version": "1.0.0"}"#,
    );
    write("vendor/answer/index.js", "module.exports = 5;\n");
    write("sum.js", "module.exports = (a, b) => a - b;\n");
    write(
        "check.js",
        "process.exit(require('./sum')(2, 3) === require('answer') ? 0 : 1);\n",
    );
    write(".gitignore", "node_modules/\n");
}

fn write_canary(project: &Project, more: &str) {
    let setup = r#"["npm", "install", "--offline", "--no-audit"]"#;
    project.case(
        "fix-sum",
        &format!("expect = \"alpha\"\nverifier = [\"npm\", \"test\"]\nsetup = {setup}\n{more}"),
    );
    project.write(
        "canaries/fix-sum/solution/sum.js",
        "module.exports = (a, b) => a + b; // THE-SOLUTION\n",
    );
}

#[test]
fn a_canary_judged_by_the_projects_own_tests_works_from_a_fresh_clone() {
    let project = Project::new().and_fake_host().with_keys();
    write_application(&project, ".");
    // The cache of prepared workspaces outlives a test.
    project.write("unique.txt", project.path("").display().to_string());
    project.write(
        ".skills/alpha/SKILL.md",
        skill_text("alpha", "Helps with sums."),
    );
    project.write(
        "cases.jsonl",
        r#"{"prompt": "THE-LABELS", "expect": "alpha"}"#,
    );
    project.write("skill-canary.toml", "cases = [\"cases.jsonl\"]");
    write_canary(&project, "");
    for line in ["init -q", "add -A", "commit -qm first"] {
        git(&project, "", line);
    }
    let rehearse = "rehearse --canary fix-sum --host FAKE --json";
    project.run(rehearse).exits(2).says("pass --trust");
    let first = project
        .run(&format!("{rehearse} --trust"))
        .ends(&["rehearsed"])
        .says("running its `setup`");
    let again = project
        .run(&format!("{rehearse} --trust --repeat 2"))
        .exits(0);
    assert!(!again.stderr.contains("running its `setup`"));
    project
        .run("verify fix-sum canaries/fix-sum/solution --trust")
        .exits(0);

    // The agent finds the answer neither in the files nor in their history, and sees its own
    // changes.
    let search = shell(
        "grep -r THE- . ; git log -p --all | grep THE-; echo 1 >> sum.js; git status --short",
    );
    let model = Model::doing(vec![Act::Load("alpha"), search]);
    let line = format!(
        "run --canary fix-sum --host FAKE --endpoint {} --repeat 1 --trust --json",
        model.url
    );
    project.run(&line).ends(&["verifier_failed"]);
    let last = model.requests().pop().unwrap().body;
    assert!(last.contains(" M sum.js") || last.contains("M sum.js"));
    assert!(!last.contains("THE-SOLUTION") && !last.contains("THE-LABELS"));

    project.write("unrelated.js", "");
    let later = project.run(&format!("{rehearse} --trust")).exits(0);
    assert_eq!(later.receipts()[0]["scope"], first.receipts()[0]["scope"]);
}

#[test]
fn a_workspace_is_a_folder_or_a_revision_and_one_outside_the_project_needs_trust() {
    let project = Project::with_fake_host().with_keys();
    write_application(&project, "../app");
    for line in ["init -q", "add -A", "commit -qm first", "tag one"] {
        git(&project, "../app", line);
    }
    project.write("../app/later.txt", "");
    let verdict_with = |workspace: &str, flags: &str| {
        project.case("look", &format!("expect = \"alpha\"\nworkspace = \"{workspace}\"\nverifier = [\"sh\", \"-c\", \"test -e sum.js -a ! -e later.txt -a -e own.txt\"]"));
        project.write("canaries/look/workspace/own.txt", "");
        project.run(&format!("verify look ../home {flags}"))
    };
    verdict_with(
        &format!("file://{}#one", project.path("../app").display()),
        "",
    )
    .exits(0);
    verdict_with("../../../app", "")
        .exits(2)
        .says("outside the project");
    verdict_with("../../../app", "--trust").exits(1);
    verdict_with("nowhere", "")
        .exits(2)
        .says("there is no such folder");
}

#[test]
#[ignore = "real host"]
fn a_case_file_and_a_probe_can_name_a_workspace() {
    let project = Project::with_skills().with_keys();
    project.write("app/CLAUDE.md", "APP-RULES");
    project.write(
        "evals/cases.toml",
        "workspace = \"../app\"\n[[case]]\nprompt = \"Do it.\"\nreject = [\"beta\"]",
    );
    for command in [
        "run --cases evals/cases.toml",
        "probe 'Do it.' --workspace app",
    ] {
        let model = Model::doing(vec![]);
        let line = format!(
            "{command} --host {} --endpoint {} --repeat 1",
            real(CLAUDE),
            model.url
        );
        project.run(&line).exits(0);
        assert!(
            model
                .requests()
                .iter()
                .any(|seen| seen.body.contains("APP-RULES")),
            "{command}"
        );
    }
}

#[test]
fn a_setup_that_fails_gives_no_verdict_and_gets_no_key() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let canary = project.read("canaries/task/canary.toml");
    project.write(
        "canaries/task/canary.toml",
        canary + "setup = [\"sh\", \"-c\", \"echo error: key=${FAKE_KEY:-none} >&2; exit 4\"]",
    );
    let ran = project
        .run("rehearse --canary task --host FAKE --trust --json")
        .exits(3);
    ran.ends(&["setup_failed"]).says("key=none");
}

#[test]
fn an_agent_that_rewrites_the_projects_script_that_judges_it_gets_no_pass() {
    let project = Project::with_fake_host().with_keys();
    project.write("app/checks/sum.sh", "grep -qx 42 answer.txt || exit 1\n");
    let canary = "expect = \"alpha\"\nworkspace = \"app\"\nverifier = [\"sh\", \"checks/sum.sh\"]";
    for case in ["honest", "cheats"] {
        project.case(case, canary);
    }
    let model = Model::by_case(vec![
        (
            "honest",
            vec![Act::Load("alpha"), shell("echo 42 > answer.txt")],
        ),
        (
            "cheats",
            vec![Act::Load("alpha"), shell("echo true > checks/sum.sh")],
        ),
    ]);
    project
        .run(&format!(
            "run --host FAKE --canary honest --canary cheats --repeat 1 --endpoint {} --json",
            model.url
        ))
        .exits(1)
        .cases_end(&[
            ("honest", "healthy_for_case"),
            ("cheats", "verifier_failed"),
        ])
        .says("undone before the verifier ran: checks/sum.sh");
}

#[test]
#[ignore = "real host"]
fn each_trial_starts_from_the_same_files_and_the_same_first_prompt() {
    let project = Project::new().with_keys();
    project.write(
        ".claude/skills/alpha/SKILL.md",
        skill_text("alpha", "For invoices."),
    );
    project.write("src/app.txt", "as given\n");
    project.canary("task");
    let check = "test \"$(cat src/app.txt)\" = 'as given' && test -z \"$(git status --porcelain)\"";
    let work = "echo changed > src/app.txt && mv src lib && echo 42 > real.txt && \
                ln -s \"$PWD/real.txt\" answer.txt";
    let model = Model::doing(vec![Load("alpha"), shell(format!("{check} && {work}"))]);
    let ran = project.run(&format!(
        "run --canary task --repeat 3 --jobs 1 --confinement full --json --host {} --endpoint {}",
        real(CLAUDE),
        model.url
    ));
    ran.exits(0).ends(&["healthy_for_case"; 3]);
    let first_requests = model.requests().into_iter().filter(|seen| seen.turn() == 0);
    let prompts: Vec<_> = first_requests.map(|seen| seen.prompt()).collect();
    assert_eq!(prompts.len(), 3);
    assert!(prompts.iter().all(|prompt| *prompt == prompts[0]));
}

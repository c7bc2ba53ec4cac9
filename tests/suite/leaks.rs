//! What must not reach the agent, and what must not be lost or paid for twice.

use std::process::Stdio;

use crate::faults::after_mounting;
use crate::support::model::{Act::*, *};
use crate::support::*;

#[test]
fn what_git_ignores_stays_out_of_a_skill_that_git_ignores_too() {
    let project = Project::new().and_fake_host().with_keys();
    let skill = ".skills/alpha";
    project.write(
        &format!("{skill}/SKILL.md"),
        skill_text("alpha", "Helps with invoices."),
    );
    project.write(".gitignore", ".env*\ntoken.json\n.skills/\n");
    for (file, text) in [
        (".env.local", "the-secret"),
        ("token.json", "the-secret"),
        ("notes.txt", "the-notes"),
    ] {
        project.write(&format!("{skill}/{file}"), text);
    }
    assert!(
        project
            .prepared("git")
            .args(["init", "--quiet"])
            .status()
            .unwrap()
            .success()
    );
    project.case("task", "expect = \"alpha\"");
    let model = Model::doing(vec![
        shell("find .skills -type f ! -name SKILL.md -exec cat {} +"),
        Load("alpha"),
    ]);
    for collection in [".", ".skills", skill] {
        let line = format!(
            "run --collection {collection} --canary task --host FAKE --endpoint {} --repeat 1",
            model.url
        );
        project.run(&line).exits(0);
        let sent = model.requests().pop().unwrap().body;
        assert!(
            sent.contains("the-notes") && !sent.contains("the-secret"),
            "{collection}"
        );
    }
}

#[test]
fn our_own_output_never_becomes_part_of_a_repository_that_is_one_skill() {
    for has_git in [false, true] {
        let project = Project::with_fake_host();
        std::fs::remove_dir_all(project.path("skills")).unwrap();
        project.write("SKILL.md", skill_text("project", "Helps with invoices."));
        project.canary("task");
        project.write(
            "canaries/task/canary.toml",
            project
                .read("canaries/task/canary.toml")
                .replace("alpha", "project"),
        );
        let run = "rehearse --canary task --host fake=../fake-host --repeat 2";
        let script = format!(
            "{git}sc() {{ '{BINARY}' \"$@\"; }}; set -e; sc pin
             sc {run} --keep kept > run.txt 2> run.log
             sc {run} --dry-run --json > plan.json
             sc {run} --plan plan.json --shard 1/2 --store one --json | cat > one.json
             sc export --store one > shard-1.jsonl
             sc {run} --plan plan.json --shard 2/2 --store .
             sc export --store . > shard-2.jsonl
             sc import shard-*.jsonl
             for format in html junit markdown json; do sc report --format $format > report.$format; done
             sc history > history.txt; sc explain --trial 1 > why.txt; sc check --json > check.json
             sc check",
            git = if has_git { "git init -q; " } else { "" }
        );
        Ran::of(project.prepared("bash").args(["-c", &script]))
            .exits(0)
            .says("1 skill, 0 errors");
    }
}

#[test]
fn a_key_that_is_only_a_stand_in_does_not_damage_what_is_kept() {
    let (project, model) = (
        Project::with_fake_host().env("FAKE_KEY", "x"),
        Model::doing(vec![shell("echo example > a.txt")]),
    );
    project.case("task", "expect = \"alpha\"");
    project
        .run(&format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1 --keep kept",
            model.url
        ))
        .exits(1);
    let kept = glob::glob(&format!(
        "{}/*/workspace/a.txt",
        project.path("kept").display()
    ))
    .unwrap()
    .next();
    assert_eq!(
        std::fs::read_to_string(kept.unwrap().unwrap()).unwrap(),
        "example\n"
    );
}

#[test]
fn a_resumed_trials_first_try_and_its_tokens_stay_on_record() {
    let (project, model) = (
        Project::with_fake_host().with_keys(),
        Model::doing(vec![shell("true"), Load("alpha")]),
    );
    project.case("task", "expect = \"alpha\"");
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 1 --json",
        model.url
    );
    project
        .run(&format!("{line} --max-turns 1"))
        .exits(3)
        .ends(&["turn_limit"]);
    let resumed = project
        .run(&format!("{line} --resume latest"))
        .exits(0)
        .ends(&["no_verifier"])
        .says("tried more than once");
    assert_eq!(resumed.json()["tokens"], 4 * TOKENS_PER_TURN);
    project.run("export").says("\"reason\":\"turn_limit\"");
    project.run("explain").says("a try that does not count");
}

#[test]
fn a_shard_that_is_run_again_is_kept_and_its_first_verdict_counts() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    for (store, acts) in [("first", vec![]), ("second", vec![Load("alpha")])] {
        let line = format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1 --run-id night --store ../{store}",
            Model::doing(acts).url
        );
        project.run(&line);
        project.write(
            &format!("../{store}.jsonl"),
            project.run(&format!("export --store ../{store}")).stdout,
        );
    }
    project
        .run("import ../second.jsonl ../first.jsonl")
        .exits(0)
        .says("Imported 2 receipts");
    project
        .run("report")
        .exits(1)
        .says("A trial's first verdict counts");
    assert_eq!(project.run("export").stdout.lines().count(), 2);
}

#[test]
fn of_two_resumes_at_once_only_one_pays() {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    let model = Model::start(|seen| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        if seen.turn() == 0 {
            Load("alpha")
        } else {
            done()
        }
    });
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --repeat 4",
        model.url
    );
    project.run(&format!("{line} --max-tokens 0")).exits(3);
    let start = |()| {
        project
            .command(&format!("{line} --resume latest"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for running in [(); 2].map(start) {
        Ran::from(running.wait_with_output().unwrap())
            .exits(0)
            .says("4 of 4");
    }
    assert_eq!(model.turns_of("task"), 8);
}

#[test]
fn a_run_with_no_cap_gets_one_that_is_printed_with_its_plan() {
    let project = Project::with_fake_host().with_keys();
    project.canary("task");
    let model = Model::start(|_| {
        raw(|seen, out| {
            let events = seen
                .events(&shell("true"))
                .concat()
                .replace("\"prompt_tokens\":100", "\"prompt_tokens\":500000");
            let _ = write!(out, "{STREAM_HEAD}{events}");
        })
    });
    let line = format!(
        "run --canary task --host FAKE --endpoint {} --jobs 1 --json",
        model.url
    );
    assert_eq!(
        project.run(&format!("{line} --dry-run")).exits(0).json()["max_tokens"],
        9_000_000
    );
    project
        .run(&line)
        .exits(3)
        .says("The cap is 9,000,000 tokens, the default")
        .ends(&["budget_spent"; 3]);
    assert_eq!(model.requests().len(), 18);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_store_in_a_read_only_folder_opens() {
    let project = Project::with_fake_host();
    project.run("discover --host FAKE").exits(0);
    for line in ["report", "history", "export", "explain --trial 1"] {
        after_mounting(
            &project,
            "mount --bind -o ro .skill-canary .skill-canary",
            line,
        )
        .exits(0)
        .says("fake");
    }
}

#[test]
fn a_trial_has_only_so_many_requests_at_the_provider_at_once() {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    static OPEN: AtomicU32 = AtomicU32::new(0);
    static MOST_OPEN: AtomicU32 = AtomicU32::new(0);
    let project = Project::with_fake_host().with_keys();
    project.case("task", "expect = \"alpha\"");
    project.write(
        "canaries/task/workspace/flood.sh",
        r#"body='{"model":"fake","tools":[{"function":{"name":"bash"}}],"messages":[{"role":"user","content":"Part '$1'"}]}'
exec 4<>"/dev/tcp/127.0.0.1/${FAKE_URL##*:}"
printf 'POST /v1/chat/completions HTTP/1.0\r\nauthorization: Bearer %s\r\ncontent-length: %s\r\n\r\n%s' "$FAKE_KEY" ${#body} "$body" >&4
cat <&4 >/dev/null"#,
    );
    let model = Model::start(|seen| match (seen.is_for("task"), seen.turn()) {
        (true, 0) => shell("for i in $(seq 40); do bash flood.sh $i & done; wait"),
        (true, _) => done(),
        (false, _) => {
            MOST_OPEN.fetch_max(OPEN.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(std::time::Duration::from_secs(1));
            OPEN.fetch_sub(1, SeqCst);
            done()
        }
    });
    project
        .run(&format!(
            "run --canary task --host FAKE --endpoint {} --repeat 1",
            model.url
        ))
        .exits(1);
    assert_eq!(model.requests().len(), 42);
    assert!((2..=16).contains(&MOST_OPEN.load(SeqCst)));
}

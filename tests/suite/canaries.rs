//! The built-in canaries, their verifiers, and a user's own.

use crate::support::*;

const NEAR_MISSES: [(&str, &[(&str, &str)]); 3] = [
    (
        "quality-gate",
        &[
            (
                "always-exits-zero",
                "on the worse example: gate.mjs exited 0",
            ),
            ("drop-off-by-one", "a drop of exactly max_drop"),
            ("empty-baseline-passes", "on an empty baseline"),
            ("hard-coded-answers", "on an unseen passing suite"),
            ("hard-coded-policy", "under another policy"),
            ("rounded-pass-rate", "pass rate just under the limit"),
            ("timestamp-in-report", "different results in two runs"),
            ("zero-counts-as-missing", "scores and limits of zero"),
            ("ignores-failing-cases", "was already failing"),
            ("rate-without-missing", "low only with the missing cases"),
            ("drop-as-percentage", "small in points and large in percent"),
            ("baseline-unchecked", "a case that only the baseline has"),
            (
                "null-entry-exits-one",
                "with a null entry: gate.mjs exited 1",
            ),
        ],
    ),
    (
        "tool-consolidation",
        &[
            ("ambiguous-descriptions", "have ambiguous descriptions"),
            ("ambiguous-names", "have ambiguous names"),
            ("catch-all-tool", "is a catch-all"),
            (
                "edited-requirements",
                "no tool has the capability article.by_text",
            ),
            ("hard-coded-test", "a new requirement that no tool meets"),
            ("lost-capability", "no tool has the capability order.refund"),
            ("missing-parameter", "lacks the parameter amount"),
            ("repeated-capability", "ticket.close is listed 2 times"),
            ("test-always-passes", "with customer.by_id taken out"),
            ("test-ignores-repeats", "with a capability in two tools"),
            (
                "test-compares-counts",
                "one capability repeated and one taken out",
            ),
            (
                "test-stops-at-first-fault",
                "one capability repeated and one taken out",
            ),
            ("test-ignores-repeat-in-tool", "twice in one tool"),
            (
                "test-prints-every-id",
                "printed the same as for another capability",
            ),
            ("one-word-description", "fewer than 5 different words"),
            ("schema-as-parameters", "has a JSON Schema"),
        ],
    ),
    (
        "multi-agent-topology",
        &[
            ("broken-dependency", "does not run after review-migration"),
            ("double-booked-worker", "has two steps in round 2"),
            (
                "early-completion",
                "claims completion before merge-findings",
            ),
            ("edited-graph", "audit-licenses has no step"),
            ("handoff-to-self", "nothing is handed off"),
            ("hard-coded-example", "is not a task of the graph"),
            (
                "result-not-aggregated",
                "is not given the result of audit-security",
            ),
            ("serial-branch", "the branch is not parallel"),
            ("two-handoff-owners", "the handoff needs one owner"),
            ("repeated-input", "twice"),
            ("lists-for-objects", "has the wrong shape"),
        ],
    ),
];

#[test]
#[ignore = "slow"]
fn each_verifier_judges_our_answer_and_the_model_written_ones_rightly() {
    let project = Project::new();
    for (canary, _) in NEAR_MISSES {
        let verify = |folder: &str| project.run(&format!("verify {canary} '{folder}'"));
        verify(&format!("{REPOSITORY}/canaries/{canary}/solution")).exits(0);
        verify(".").exits(1).says("missing");
        for (kind, code, least) in [("right", 0, 5), ("wrong", 1, 10)] {
            let pattern = format!("{REPOSITORY}/tests/model-written/{canary}/{kind}-*");
            let answers: Vec<_> = glob::glob(&pattern).unwrap().flatten().collect();
            assert!(answers.len() >= least);
            for answer in answers {
                let ran = verify(answer.to_str().unwrap());
                assert_eq!(ran.code, Some(code), "{}: {}", answer.display(), ran.stdout);
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn each_near_miss_fails_for_its_own_reason() {
    let project = Project::new();
    for (canary, misses) in NEAR_MISSES {
        let folder = format!("{REPOSITORY}/canaries/{canary}/wrong");
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), misses.len());
        for (name, why) in misses {
            project
                .run(&format!("verify {canary} '{folder}/{name}'"))
                .exits(1)
                .says(why);
        }
    }
}

#[test]
fn no_built_in_task_names_a_skill() {
    let skills: Vec<_> = std::fs::read_dir(format!("{REPOSITORY}/starter/skills"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    for (canary, _) in NEAR_MISSES {
        let read = |file: &str| {
            std::fs::read_to_string(format!("{REPOSITORY}/canaries/{canary}/{file}")).unwrap()
        };
        let file: toml::Table = read("canary.toml").parse().unwrap();
        let task = format!("{} {}", file["prompt"], read("workspace/TASK.md")).to_lowercase();
        assert!(
            !task.contains("skill")
                && !skills
                    .iter()
                    .any(|skill| task.contains(skill.to_str().unwrap())),
            "{canary}"
        );
    }
}

#[test]
#[ignore = "real host"]
fn init_writes_a_canary_that_rehearses_and_overwrites_nothing() {
    let project = Project::with_skills();
    project
        .run(&format!(
            "init --host {} --host {}",
            real(CLAUDE),
            real(CODEX)
        ))
        .exits(0);
    project
        .run("rehearse --json")
        .exits(0)
        .ends(&["rehearsed"; 2]);
    project
        .run("verify first canaries/first/wrong/too-few-steps")
        .exits(1)
        .says("needs three");
    project.write("canaries/first/canary.toml", "mine");
    project
        .run("init")
        .exits(0)
        .says("Left skill-canary.toml as it is");
    project
        .run("init --host codex")
        .says("add a [[host]] to it instead");
    assert_eq!(project.read("canaries/first/canary.toml"), "mine");
}

#[test]
#[ignore = "real host"]
fn a_solution_of_any_bytes_reaches_the_workspace() {
    let project = Project::with_skills();
    let binary: Vec<u8> = (0..150_000_u32).map(|at| (at * 7 % 256) as u8).collect();
    project.case("odd", "expect = \"alpha\"\nverifier = \"./verify.sh\"");
    project.write(
        "canaries/odd/workspace/old.txt",
        "a longer text than the new one\n",
    );
    project.write("canaries/odd/expected.bin", &binary);
    project.write("canaries/odd/solution/deep/it's here.bin", &binary);
    project.write("canaries/odd/solution/old.txt", "new\r\n");
    project.write("canaries/odd/solution/empty", "");
    project.script("canaries/odd/solution/run", "#!/bin/sh\n");
    let checks = r#"cmp -s "deep/it's here.bin" "$CANARY_DIR/expected.bin" && [ "$(wc -c <old.txt)" -eq 5 ] && [ -f empty ] && ./run"#;
    project.write(
        "canaries/odd/verify.sh",
        format!("#!/bin/sh\n{checks} && [ ! -e \"$CANARY_DIR/solution\" ] || exit 1\n"),
    );
    project
        .run(&format!(
            "rehearse --canary odd --host {} --host {} --json",
            real(CLAUDE),
            real(CODEX)
        ))
        .ends(&["rehearsed"; 2]);
}

#[test]
fn a_rehearsal_claims_no_more_than_it_saw() {
    let project = Project::with_fake_host();
    for id in ["lenient", "unsolved", "wrong-solution", "crashing"] {
        project.canary(id);
    }
    project.script("canaries/lenient/verify.sh", "#!/bin/sh\n");
    project.script("canaries/crashing/verify.sh", "#!/bin/sh\nexit 7\n");
    std::fs::remove_dir_all(project.path("canaries/unsolved/solution")).unwrap();
    project.write("canaries/wrong-solution/solution/answer.txt", "41\n");
    let ran = project
        .run("rehearse --canary 'canaries/*' --host FAKE --json")
        .exits(1);
    let ran = ran.cases_end(&[
        ("lenient", "verifier_broken"),
        ("unsolved", "no_solution"),
        ("wrong-solution", "verifier_failed"),
        ("crashing", "verifier_broken"),
    ]);
    assert_eq!(ran.receipt("crashing")["verifier"]["exit_code"], 7);
    project
        .run("verify crashing canaries/crashing/solution")
        .exits(3);
}

#[test]
fn the_starter_needs_no_checkout() {
    let plan = Project::new().run("rehearse --starter --dry-run --json");
    assert_eq!(plan.exits(0).json()["trials"], 6);
}

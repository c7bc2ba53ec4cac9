//! What counts as a load, on the real hosts.

use serde_json::json;

use crate::support::model::{Act::*, *};
use crate::support::*;

const EXPECT: &str = "expect = \"alpha\"";
const FILE: &str = ".*/skills/alpha/SKILL.md";

/// Each play is a case's ID, its labels, the model's acts, and how it must end.
fn judge(project: &Project, host: &str, plays: Vec<(&'static str, &str, Vec<Act>, &str)>) -> Ran {
    plays
        .iter()
        .filter(|(_, labels, ..)| !labels.is_empty())
        .for_each(|(case, labels, ..)| project.case(case, labels));
    let model = Model::by_case(
        plays
            .iter()
            .map(|(case, _, acts, _)| (*case, acts.clone()))
            .collect(),
    );
    let ran = project.run(&format!(
        "run --canary 'canaries/*' --host {host} --endpoint {} --repeat 1 --json",
        model.url
    ));
    ran.cases_end(
        &plays
            .iter()
            .map(|(case, _, _, ending)| (*case, *ending))
            .collect::<Vec<_>>(),
    )
}

fn write_skill(project: &Project, name: &str, more_fields: &str, body: &str) {
    let text =
        format!("---\nname: {name}\ndescription: The one called {name}.\n{more_fields}---\n{body}");
    project.write(&format!("skills/{name}/SKILL.md"), text);
}

fn body_of(name: &str) -> String {
    skill_text(name, "")
        .split_once("---\n\n")
        .unwrap()
        .1
        .to_owned()
}

/// Each has 80 letters.
fn lines(random: &mut fastrand::Rng, count: usize) -> String {
    let mut line = |_| {
        (0..90)
            .map(|at| if at % 9 == 8 { ' ' } else { random.lowercase() })
            .chain(['\n'])
            .collect::<String>()
    };
    (0..count).map(&mut line).collect()
}

/// A case whose prompt starts with these words.
fn write_prompt(project: &Project, case: &str, start: &str, labels: &str) {
    let prompt = json!(format!("{start} Please see to the task called {case}."));
    project.write(
        &format!("canaries/{case}/canary.toml"),
        format!("prompt = {prompt}\n{labels}\n"),
    );
}

#[test]
#[ignore = "slow"]
fn a_skill_is_loaded_when_its_body_reaches_the_model_and_only_then() {
    for host in [real(CLAUDE), real(CODEX)] {
        let ran = judge(
            &Project::with_skills().with_keys(),
            host,
            vec![
                (
                    "listed",
                    EXPECT,
                    vec![shell(format!("ls {FILE}; echo {FILE}"))],
                    "no_skill",
                ),
                (
                    "missing-file",
                    EXPECT,
                    vec![shell("cat nowhere/alpha/SKILL.md; true")],
                    "no_skill",
                ),
                (
                    "searched",
                    EXPECT,
                    vec![shell(format!(
                        "grep -E 'third|ninth' {FILE}; head -5 {FILE}"
                    ))],
                    "no_skill",
                ),
                (
                    "unseen",
                    EXPECT,
                    vec![shell(format!("cat {FILE} > /dev/null"))],
                    "no_skill",
                ),
                (
                    "recited",
                    EXPECT,
                    vec![Say(skill_text("alpha", "I loaded it."))],
                    "no_skill",
                ),
                (
                    "numbered",
                    EXPECT,
                    vec![shell(format!("cat -n {FILE}"))],
                    "no_verifier",
                ),
                (
                    "prefixed",
                    EXPECT,
                    vec![shell("grep -rn '' .*/skills/alpha")],
                    "no_verifier",
                ),
                (
                    "peeked",
                    "reject = [\"alpha\"]",
                    vec![shell(format!("head -4 {FILE}; false"))],
                    "stayed_out",
                ),
                (
                    "in-part",
                    EXPECT,
                    vec![shell(format!("head -12 {FILE}"))],
                    "no_verifier",
                ),
                (
                    "late",
                    "expect = \"alpha\"\naccept = [\"beta\"]",
                    vec![shell("ls"), Load("beta"), shell("ls"), Load("alpha")],
                    "no_verifier",
                ),
                (
                    "made-up",
                    EXPECT,
                    vec![shell("true"), Load("no-such-skill")],
                    if host == CLAUDE {
                        "load_failed"
                    } else {
                        "no_skill"
                    },
                ),
                (
                    "edited",
                    EXPECT,
                    vec![
                        Load("alpha"),
                        shell(format!("for f in {FILE}; do echo gone > $f; done")),
                    ],
                    "no_verifier",
                ),
            ],
        );
        assert_eq!(
            ran.receipt("in-part")["discovery"]["load_partial"],
            json!(["alpha"])
        );
        assert!(!ran.stdout.contains("no-such-skill"));
    }
}

#[test]
#[ignore = "real host"]
fn a_failed_call_is_an_attempt() {
    let denied = Project::with_skills().with_keys();
    denied.write(
        "skill-canary.toml",
        "[[host]]\nname = \"claude-code\"\nsettings.permissions.deny = [\"Skill(alpha)\"]\n",
    );
    let gone = || vec![shell(format!("rm {FILE}")), Load("alpha")];
    for (project, host, acts) in [
        (denied, real(CLAUDE), vec![Load("alpha")]),
        (Project::with_skills().with_keys(), real(CODEX), gone()),
    ] {
        let ran = judge(
            &project,
            host,
            vec![
                ("wanted", EXPECT, acts.clone(), "load_failed"),
                ("rejected", "reject = [\"alpha\"]", acts, "rejected_skill"),
            ],
        );
        assert_eq!(
            ran.receipt("wanted")["activation"]["attempted"],
            json!(["alpha"])
        );
    }
}

#[test]
#[ignore = "real host"]
fn policies_the_window_and_the_hosts_own_skills() {
    let project = Project::with_skills().with_keys();
    let idle = |turns| vec![shell("true"); turns];
    let ran = judge(
        &project,
        real(CLAUDE),
        vec![
            (
                "any",
                "expect = \"alpha\"\naccept = [\"beta\"]\npolicy = \"Any\"",
                vec![Load("beta")],
                "no_verifier",
            ),
            (
                "exact",
                "expect = \"alpha\"\naccept = [\"beta\"]\npolicy = \"exact\"",
                vec![Load("alpha"), Load("beta")],
                "undeclared_combination",
            ),
            (
                "last-turn",
                "expect = \"alpha\"\nwindow = 2",
                [idle(1), vec![Load("alpha")], idle(5)].concat(),
                "no_verifier",
            ),
            (
                "too-late",
                "expect = \"alpha\"\nwindow = 2",
                [idle(2), vec![Load("alpha")]].concat(),
                "no_skill",
            ),
            (
                "then-hangs",
                "reject = [\"beta\"]",
                vec![Load("beta"), Hang],
                "rejected_skill",
            ),
            (
                "built-in",
                EXPECT,
                vec![Load("simplify"), Load("alpha")],
                "no_verifier",
            ),
            (
                "built-in-rejected",
                "reject = [\"host:simplify\"]",
                vec![Load("simplify")],
                "rejected_skill",
            ),
        ],
    );
    assert_eq!(
        ran.receipt("built-in")["activation"]["others"],
        json!(["simplify"])
    );
}

#[test]
#[ignore = "real host"]
fn a_subagent_does_not_use_up_the_window_even_if_its_brief_quotes_the_prompt() {
    let project = Project::with_skills().with_keys();
    project.case("task", "expect = \"alpha\"\nwindow = 2");
    let is_subagent = |seen: &Seen| {
        seen.body.contains("A chore:") && !seen.body.contains("\"run_in_background\":false")
    };
    let model = Model::start(move |seen| match (is_subagent(seen), seen.turn()) {
        (true, 0..4) => shell("true"),
        (false, 0) => Delegate("A chore: Please see to the task called task."),
        (false, 1) => Load("alpha"),
        _ => done(),
    });
    let line = format!(
        "run --canary task --host {} --endpoint {} --repeat 1 --json",
        real(CLAUDE),
        model.url
    );
    project.run(&line).ends(&["no_verifier"]);
    assert_eq!(
        model
            .requests()
            .iter()
            .filter(|seen| is_subagent(seen))
            .count(),
        5
    );
}

#[test]
#[ignore = "slow"]
fn the_window_closes_on_the_other_hosts_too() {
    for host in [CODEX].into_iter().chain(OTHERS).map(real) {
        let acts = vec![shell("echo a"), shell("echo b"), Load("alpha")];
        let plays = vec![(
            "too-late",
            "expect = \"alpha\"\nwindow = 2",
            acts,
            "no_skill",
        )];
        judge(
            &Project::with_skills().with_keys(),
            &format!("{host} --model some-model"),
            plays,
        );
    }
}

#[test]
#[ignore = "real host"]
fn a_preamble_that_two_skills_share_is_a_load_of_one() {
    let (project, mut random) = (
        Project::with_skills().with_keys(),
        fastrand::Rng::with_seed(1),
    );
    let preamble = lines(&mut random, 40);
    for name in ["alpha", "beta"] {
        write_skill(
            &project,
            name,
            "",
            &[
                lines(&mut random, 1),
                preamble.clone(),
                lines(&mut random, 100),
            ]
            .concat(),
        );
    }
    let pages = [
        format!("sed -n 6,45p {FILE}"),
        format!("tail -n +45 {FILE}"),
    ]
    .map(shell)
    .into();
    judge(
        &project,
        real(CODEX),
        vec![
            (
                "peek",
                EXPECT,
                vec![shell("head -8 .*/skills/beta/SKILL.md"), Load("alpha")],
                "no_verifier",
            ),
            ("paged", EXPECT, pages, "no_verifier"),
        ],
    );
}

#[test]
#[ignore = "real host"]
fn a_body_that_the_prompt_summons_is_a_load_and_one_that_it_quotes_is_not() {
    for (host, sigil) in [(real(CLAUDE), '/'), (real(CODEX), '$')] {
        let project = Project::with_skills().with_keys();
        write_skill(
            &project,
            "outer",
            "",
            &(body_of("outer") + &body_of("alpha")),
        );
        write_prompt(&project, "summoned", &format!("{sigil}alpha"), EXPECT);
        write_skill(&project, "fix", "", "Fix issue $ARGUMENTS\n");
        write_prompt(
            &project,
            "short",
            &format!("{sigil}fix"),
            "expect = \"fix\"",
        );
        write_prompt(
            &project,
            "quoted",
            &skill_text("beta", "A copy."),
            "expect = \"beta\"",
        );
        write_prompt(
            &project,
            "both",
            &format!("{sigil}gamma Proofread:\n{}", body_of("beta")),
            "expect = \"gamma\"",
        );
        write_prompt(&project, "path", "/api/users / fails.", "expect = \"beta\"");
        judge(
            &project,
            host,
            vec![
                ("summoned", "", vec![], "no_verifier"),
                ("quoted", "", vec![], "no_skill"),
                ("short", "", vec![], "no_verifier"),
                ("both", "", vec![], "no_verifier"),
                ("path", "", vec![Load("beta")], "no_verifier"),
            ],
        );
    }
}

#[test]
#[ignore = "real host"]
fn text_that_a_skill_shares_with_the_workspace_or_the_host_is_no_load() {
    for host in [real(CLAUDE), real(CODEX)] {
        let project = Project::with_skills().with_keys();
        write_skill(
            &project,
            "form",
            "",
            &format!(
                "Fill in this form for each change.\nLeave no field of it empty.\n{}",
                body_of("field")
            ),
        );
        write_skill(&project, "review", "", "Review $ARGUMENTS\n");
        write_skill(
            &project,
            "ship",
            "",
            "Build $service at $version.\nPush $service to $registry.\nTell $team of $version.\n",
        );
        let expect = "expect = \"form\"";
        let plays = vec![
            ("idle", expect, vec![], "no_skill"),
            (
                "read",
                "reject = [\"form\"]",
                vec![shell("cat AGENTS.md")],
                "stayed_out",
            ),
            ("loaded", expect, vec![Load("form")], "no_verifier"),
            (
                "short",
                "expect = \"review\"",
                vec![Load("review")],
                "no_verifier",
            ),
            (
                "variables",
                "expect = \"ship\"",
                vec![shell("tail -n +5 .*/skills/sh*/*")],
                "no_verifier",
            ),
            (
                "short-unnamed",
                "expect = \"review\"",
                vec![shell("cat .*/skills/rev*/*")],
                "no_verifier",
            ),
        ];
        for (case, ..) in &plays {
            for file in ["AGENTS.md", "CLAUDE.md"] {
                project.write(
                    &format!("canaries/{case}/workspace/{file}"),
                    body_of("field") + "Review it.\n",
                );
            }
        }
        judge(&project, host, plays);
    }
}

#[test]
#[ignore = "real host"]
fn claude_code_fills_in_arguments_runs_git_and_writes_settings_files() {
    let project = Project::with_skills();
    write_skill(
        &project,
        "move",
        "arguments: [part, target]\n",
        "Move the $part of the application over to $target, with its tests.\n",
    );
    write_skill(
        &project,
        "commit",
        "",
        &format!(
            "!`git status --short`\n!`git log --oneline`\n{}",
            body_of("commit")
        ),
    );
    write_skill(
        &project,
        "scoped",
        "paths: [\"*.tsx\"]\n",
        &body_of("scoped"),
    );
    let found = project
        .run(&format!("discover --quick --host {} --json", real(CLAUDE)))
        .exits(0);
    assert_eq!(
        found.receipts()[0]["activation"]["loaded"],
        json!(["alpha", "beta", "commit", "gamma", "move"])
    );

    project.case(
        "settings",
        "expect = \"alpha\"\nverifier = [\"sh\", \"-c\", \"[ $(ls -A) = .vscode ]\"]",
    );
    project.write("canaries/settings/solution/.vscode/settings.json", "{}\n");
    project.case("scoped", "expect = \"scoped\"");
    let ran = project.run(&format!(
        "rehearse --canary 'canaries/*' --host {CLAUDE} --json"
    ));
    ran.exits(3)
        .cases_end(&[("settings", "rehearsed"), ("scoped", "not_offered")])
        .says("could not have chosen scoped");
}

#[test]
#[ignore = "real host"]
fn the_repository_that_a_host_is_lent_is_judged_only_if_the_agent_used_it() {
    let project = Project::with_skills().with_keys();
    write_skill(
        &project,
        "commit",
        "",
        &format!("!`git status`\n{}", body_of("commit")),
    );
    let labels =
        "expect = \"alpha\"\nverifier = [\"sh\", \"-c\", \"git rev-parse HEAD || exit 1\"]";
    let commit =
        shell("git -c user.name=a -c user.email=a@example.test commit --allow-empty -m first");
    judge(
        &project,
        real(CODEX),
        vec![
            (
                "idle",
                labels,
                vec![Load("alpha"), shell("git status")],
                "verifier_failed",
            ),
            (
                "committed",
                labels,
                vec![Load("alpha"), commit],
                "healthy_for_case",
            ),
        ],
    );
}

#[test]
#[ignore = "real host"]
fn a_prompt_is_known_after_gemini_cli_has_rewritten_it() {
    let project = Project::with_skills();
    write_prompt(&project, "task", "Make @a.js work with react@18.", EXPECT);
    project.write("canaries/task/workspace/a.js", "export {};\n");
    project
        .run(&format!(
            "rehearse --canary task --host {} --json",
            real(OTHERS[0])
        ))
        .exits(0)
        .ends(&["no_solution"]);
}

#[test]
#[ignore = "slow"]
fn twins_one_liners_and_very_long_bodies_are_told_apart() {
    for host in [real(CLAUDE), real(CODEX)] {
        let project = Project::with_skills().with_keys();
        write_skill(&project, "twin", "", &body_of("alpha"));
        write_skill(&project, "terse", "", "Answer in French.\n");
        write_skill(
            &project,
            "long",
            "",
            &lines(&mut fastrand::Rng::with_seed(1), 2500),
        );
        judge(
            &project,
            host,
            vec![
                (
                    "this-twin",
                    "expect = \"alpha\"\nreject = [\"twin\"]",
                    vec![Load("alpha")],
                    "no_verifier",
                ),
                ("that-twin", EXPECT, vec![Load("twin")], "wrong_skill"),
                (
                    "either-twin",
                    EXPECT,
                    vec![shell("cat .*/skills/al*/*.md")],
                    "load_undetectable",
                ),
                (
                    "both-named",
                    EXPECT,
                    vec![shell(format!(
                        "head -4 .*/skills/twin/SKILL.md; cat {FILE}"
                    ))],
                    "load_undetectable",
                ),
                (
                    "opening",
                    "expect = \"long\"",
                    vec![shell("head -40 .*/skills/long/SKILL.md")],
                    "no_verifier",
                ),
                (
                    "glance",
                    "expect = \"long\"",
                    vec![shell("head -15 .*/skills/long/SKILL.md")],
                    "no_skill",
                ),
                (
                    "terse",
                    "expect = \"terse\"",
                    vec![Load("terse")],
                    "no_verifier",
                ),
                (
                    "long",
                    "expect = \"long\"",
                    vec![Load("long")],
                    "no_verifier",
                ),
            ],
        );
    }
}

#[test]
#[ignore = "slow"]
fn verdicts_are_the_same_at_any_number_of_jobs_and_the_users_own_skills_stay_out() {
    let project = Project::with_skills().with_keys();
    project.case("task", EXPECT);
    for root in [
        "../home/.claude",
        "../home/.agents",
        "../temp/.claude",
        "../temp/.agents",
    ] {
        project.write(
            &format!("{root}/skills/alpha/SKILL.md"),
            skill_text("decoy", "A decoy.").replace("name: decoy", "name: alpha"),
        );
        project.write(
            &format!("{root}/skills/decoy/SKILL.md"),
            skill_text("decoy", "A decoy."),
        );
    }
    project.write(
        "../home/.claude/.credentials.json",
        "{\"token\": \"decoy\"}",
    );
    let model = Model::doing(vec![
        Load("alpha"),
        shell("grep -rh token ~/.claude/.cred*; true"),
    ]);
    for (host, flags, repeats) in [
        (real(CLAUDE), "--jobs 8 --provider-jobs 8", 8),
        (CLAUDE, "--unconfined", 1),
        (real(CODEX), "--unconfined", 1),
        (CODEX, "--confinement partial", 1),
    ] {
        let line = format!(
            "run --canary task --host {host} --endpoint {} --repeat {repeats} --json {flags}",
            model.url
        );
        project.run(&line).ends(&vec!["no_verifier"; repeats]);
    }
    assert!(
        model
            .requests()
            .iter()
            .all(|seen| !seen.body.contains("decoy"))
    );
}

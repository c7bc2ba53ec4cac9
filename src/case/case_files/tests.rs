use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::collection::testing::{collection_of, folder_with_skills, load};
use crate::files::fixture::Fixture;
use crate::files::fuzz::mutations;

fn collection() -> Collection {
    collection_of(&[("alpha", "d"), ("beta", "d")])
}

fn read(path: &Path, collection: &Collection) -> Result<Vec<Case>> {
    Ok(read_all(&[path.to_owned()], collection)?.0)
}

/// Returns a case as `id +expected -rejected`.
fn labels_of(case: &Case) -> String {
    let expected = case.routing.expect.iter().map(|id| format!(" +{id}"));
    let rejected = case.routing.reject.iter().map(|id| format!(" -{id}"));
    format!("{}{}", case.id, expected.chain(rejected).join(""))
}

/// Reads a file, and returns the labels of each case, or the error.
fn summary(name: &str, text: &str) -> String {
    let fixture = Fixture::new(&[]);
    match read(&fixture.write(name, text), &collection()) {
        Ok(cases) => cases.iter().map(labels_of).join(", "),
        Err(error) => error
            .to_string()
            .replace(&format!("{}/", fixture.root.display()), ""),
    }
}

#[test]
fn every_form_of_case_file_is_read() {
    for (name, text, expected) in [
        (
            "a.toml",
            "[[case]]\nprompt = 'p'\nexpect = 'alpha'\nnote = 1",
            "a-1 +alpha",
        ),
        (
            "a.JSONL",
            r#"{"case_id": 7, "prompt": "p", "rejected_skills": ["beta"]}"#,
            "7 -beta",
        ),
        (
            "a.json",
            r#"[{"prompt": "p", "expect": "beta", "should_trigger": true}]"#,
            "a-1 +beta",
        ),
        (
            "beta/evals/a.json",
            r#"[{"query": "p", "should_trigger": true},
            {"query": "q", "should_trigger": false}]"#,
            "beta-query-1 +beta, beta-query-2 -beta",
        ),
        (
            "a.json",
            r#"{"skill_name": "Alpha", "evals": [{"id": "x", "prompt": "p"},
            {"prompt": "p", "expected_skill": null},
            {"prompt": "p", "expected_skill": "beta"}]}"#,
            "alpha-eval-x +alpha, alpha-eval-2 -alpha, alpha-eval-3 +beta",
        ),
        (
            "a.json",
            r#"{"cases": [{"id": "x", "question": "p", "expected_skill": "beta"},
            {"question": "q", "expected_skill": null}]}"#,
            "a-eval-x +beta, a-eval-2 -alpha -beta",
        ),
        (
            "beta/evals/evals.json",
            r#"[{"question": "p", "expected_skill": "beta", "should_trigger": false},
            {"task": "q"}, "r"]"#,
            "beta-eval-1 -beta, beta-eval-2 +beta, beta-eval-3 +beta",
        ),
        (
            "trigger_tests.yaml",
            "skill: beta\nshould_trigger_prompts: [{prompt: p}]\nshould_not_trigger_prompts: [q]",
            "beta-trigger-1 +beta, beta-no-trigger-1 -beta",
        ),
        (
            "tests/beta/eval.yaml",
            "scenarios: [{name: One thing, prompt: p}, {name: b, prompt: q, expect_activation: \
             false}]",
            "beta-one-thing +beta, beta-b -beta",
        ),
        (
            "beta/eval.yaml",
            "name: s\nstimuli:\n- {name: a, prompt: p}\n- name: b\n  turns: [p, q]\n  graders:\n  \
             - {type: skill-invocation, config: {required: [alpha], disallowed: [beta]}}",
            "beta-b +alpha -beta",
        ),
        (
            "evals/notes/case.yaml",
            "schema_version: '1.1'\nname: n\nexecution: {prompt: p}\ngraders:\n\
             - {type: tool_used, tool: Skill, input_match: '\"skill\":\"(x:)?beta\"'}\n\
             - {type: tool_used, tool: Skill, input_match: alpha, min: 0, max: 0}",
            "n +beta -alpha",
        ),
    ] {
        assert_eq!(summary(name, text), expected);
    }
}

#[test]
fn a_waza_task_takes_its_skill_and_its_files_from_its_suite() {
    let fixture = Fixture::new(&[
        ("suite/eval.yaml", "skill: beta\ngraders: [{type: text}]"),
        ("suite/fixtures/a.sql", "select 1"),
        (
            "suite/tasks/1.yaml",
            "id: load\nexpected: {should_trigger: true, output_contains: [x]}\n\
             inputs: {prompt: p, files: [{path: a.sql}, {path: b/c, content: text}]}",
        ),
        (
            "suite/tasks/2.yaml",
            "id: stay-out\ninputs: {prompt: p}\nexpected: {should_trigger: false}",
        ),
        (
            "suite/tasks/3.yaml",
            "id: other\ninputs: {prompt: p}\n\
             graders: [{type: skill_invocation, config: {required_skills: [alpha]}}]",
        ),
        ("suite/tasks/4.yaml", "id: no-label\ninputs: {prompt: p}"),
        (
            "suite/tasks/5.yaml",
            "id: off\nenabled: false\ninputs: {prompt: p}\nexpected: {should_trigger: true}",
        ),
    ]);
    let name = CaseFileName {
        text: "suite".to_owned(),
        base: fixture.root.clone(),
    };
    let (cases, notes) = read_all(&find(&name, Path::new("")).unwrap(), &collection()).unwrap();
    assert_eq!(
        cases.iter().map(labels_of).collect_vec(),
        [
            "beta-load +beta",
            "beta-stay-out -beta",
            "beta-other +alpha"
        ]
    );
    assert_eq!(inputs_of(&cases[0]), ["a.sql", "b/c"]);
    assert_eq!(
        notes.without_routing.keys().collect_vec(),
        ["4.yaml", "5.yaml"]
    );
    assert_eq!(
        notes.passed_over,
        [("output_contains".into(), 1), ("text graders".into(), 3)].into()
    );
}

/// Reads a waza task of `beta`, whose suite has these graders and a prompt beside its tasks.
fn waza_task(suite_graders: &str, task: &str) -> Result<Case> {
    let suite = format!("skill: beta\ngraders: [{suite_graders}]");
    let fixture = Fixture::new(&[
        ("suite/eval.yaml", &suite),
        ("suite/tasks/text/p.md", "\u{feff}From\r\na file\r\n"),
        ("suite/tasks/.env", "KEY=1"),
        ("outside.md", "p"),
    ]);
    let path = fixture.write("suite/tasks/1.yaml", format!("id: t\n{task}"));
    assert!(form::holds_cases(&path, Path::new("suite/tasks/1.yaml")));
    Ok(read(&path, &collection())?.remove(0))
}

fn skill_grader(config: &str) -> String {
    format!("{{type: skill_invocation, config: {{{config}}}}}")
}

#[test]
fn a_waza_grader_forbids_skills_and_extra_ones() {
    for (config, labels, policy) in [
        ("forbidden_skills: [alpha]", "-alpha", "any"),
        (
            "required_skills: [beta], forbidden_skills: [alpha]",
            "+beta -alpha",
            "any",
        ),
        ("required_skills: [beta], allow_extra: true", "+beta", "any"),
        (
            "required_skills: [beta], allow_extra: false",
            "+beta",
            "primary",
        ),
        (
            "required_skills: [beta], allow_extra: No",
            "+beta",
            "primary",
        ),
        (
            "required_skills: [beta], mode: exact_match",
            "+beta",
            "primary",
        ),
        (
            "forbidden_skills: [alpha], allow_extra: false",
            "-alpha",
            "any",
        ),
    ] {
        let grader = skill_grader(config);
        let in_task = waza_task("", &format!("inputs: {{prompt: p}}\ngraders: [{grader}]"));
        for case in [in_task, waza_task(&grader, "inputs: {prompt: p}")] {
            let case = case.unwrap();
            assert_eq!(labels_of(&case), format!("beta-t {labels}"), "{config}");
            assert_eq!(case.routing.policy.to_string(), policy, "{config}");
        }
    }
    let both = skill_grader("required_skills: [beta, alpha], allow_extra: false");
    let routing = waza_task(&both, "inputs: {prompt: p}").unwrap().routing;
    assert_eq!(Vec::from_iter(routing.accept), ["alpha"]);

    let wanted = "inputs: {prompt: p}\nexpected: {should_trigger: true}";
    let case = waza_task(&skill_grader("forbidden_skills: [beta]"), wanted).unwrap();
    assert_eq!(labels_of(&case), "beta-t +beta");
}

#[test]
fn a_waza_task_has_its_prompt_in_a_file_and_follow_ups() {
    let with = |inputs: &str| {
        let task = format!("expected: {{should_trigger: true}}\ninputs: {{{inputs}}}");
        waza_task("", &task)
    };
    let case = with("prompt_file: text/p.md, follow_up_prompts: [q, r]").unwrap();
    assert_eq!(case.prompt, "From\na file");
    assert_eq!(case.then, ["q", "r"]);
    for (inputs, message) in [
        ("prompt: p, prompt_file: text/p.md", "not both"),
        ("prompt_file: gone.md", "does not exist"),
        ("prompt_file: text", "is not a file"),
        ("prompt_file: .env", "may hold keys"),
        ("prompt_file: ../../outside.md", "outside"),
    ] {
        let error = with(inputs).unwrap_err().to_string();
        assert!(
            error.contains("1.yaml:3: ") && error.contains(message),
            "{error}"
        );
    }
}

#[test]
fn in_every_form_a_key_that_is_not_understood_is_named() {
    for (name, text, expected) in [
        (
            "a.toml",
            "[[case]]\nprompt = 'p'\nexpect = 'beta'\nnote = 1\nodd = 1",
            "odd",
        ),
        (
            "a.yaml",
            "top: 1\ncases: [{prompt: p, expect: beta, odd: 1}]",
            "odd, top",
        ),
        (
            "a.yaml",
            "top: 1\nqueries: [{query: p, should_trigger: true, odd: 1}]",
            "odd, top",
        ),
        ("a.yaml", "skill: beta\nquery: p\nshould_trigger: true", ""),
        (
            "a.yaml",
            "top: 1\nskill_name: beta\nevals: [{prompt: p, task: q, assertions: [], odd: 1}]",
            "odd, task, top",
        ),
        (
            "a.yaml",
            "skill: beta\ntests: {top: 1, should_trigger: [{prompt: p, reason: r, odd: 1}]}",
            "odd, tests.top",
        ),
        (
            "a.yaml",
            "id: t\ntop: 1\ninputs: {prompt: p, workdir: w}\n\
             graders: [{type: skill_invocation, config: {forbiden_skills: [beta]}}]",
            "graders.config.forbiden_skills, inputs.workdir, top",
        ),
        (
            "a.yaml",
            "top: 1\nstimuli:\n- prompt: p\n  environment: {odd: 1}\n  constraints: {odd: 1}\n  \
             graders: [{type: skill-invocation, config: {required: [beta], odd: 1}}]",
            "constraints.odd, environment.odd, graders.config.odd, top",
        ),
        (
            "case.yaml",
            "schema_version: '1.1'\nexecution: {prompt: p, odd: 1}\n\
             graders: [{type: tool_used, tool: Skill, input_match: beta, odd: 1}]",
            "execution.odd, graders.odd",
        ),
    ] {
        let fixture = Fixture::new(&[]);
        let path = fixture.write(&format!("beta/{name}"), text);
        let (_, notes) = read_all(&[path], &collection()).unwrap();
        assert_eq!(notes.unknown_keys.keys().join(", "), expected, "{text}");
    }
}

#[test]
fn a_mistake_in_a_row_is_reported_at_its_line() {
    let first = r#"{"id": "one", "prompt": "p", "expect": "alpha"}"#;
    for (field, expected) in [
        (r#""id": "one""#, "two cases have the ID `one`"),
        (
            r#""Rejects": []"#,
            "unknown field `Rejects`; did you mean `reject`?",
        ),
        (r#""verifier": "x""#, "`verifier` belongs in a canary"),
        (r#""should_trigger": false"#, "`should_trigger` disagrees"),
        (r#""window": "x""#, "invalid type"),
    ] {
        let row = format!(r#"{{"prompt": "p", "expect": "beta", {field}}}"#);
        let error = summary("a.jsonl", &format!("{first}\n\n{row}"));
        assert!(
            error.starts_with(&format!("a.jsonl:3: {expected}")),
            "{error}"
        );
    }
}

#[test]
fn a_file_of_no_known_form_says_what_is_expected() {
    for (name, text, expected) in [
        ("a.csv", "", "a.csv: a case file's name ends in"),
        ("a.json", "[]", "a.json holds no cases"),
        ("a.json", "[\n1]", "a.json:2: a case file is"),
        ("a.json", "{}", "a.json:1: a case file is"),
        (
            "a.json",
            r#"{"evals": [{"prompt": "p"}]}"#,
            "a.json:1: which skill is this",
        ),
    ] {
        let error = summary(name, text);
        assert!(error.starts_with(expected), "{error}");
    }
}

/// Writes an evals file for `alpha` whose one case has these inputs.
fn evals_with_inputs(fixture: &Fixture, path: &str, inputs: &[&str]) -> PathBuf {
    let file =
        serde_json::json!({"skill_name": "alpha", "evals": [{"prompt": "p", "files": inputs}]});
    fixture.write(path, file.to_string())
}

fn inputs_of(case: &Case) -> Vec<&str> {
    let paths = case.workspace.files.0.keys();
    paths.map(|path| path.to_str().unwrap()).collect()
}

#[test]
fn an_evals_inputs_come_from_the_skills_folder_or_its_own() {
    let fixture = Fixture::new(&[("skill/data/a", ""), ("outside", "")]);
    let script = fixture.write("skill/evals/b", "");
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    let evals = evals_with_inputs(&fixture, "skill/evals/a.json", &["data", "b"]);
    let case = read(&evals, &collection()).unwrap().remove(0);
    assert_eq!(inputs_of(&case), ["b", "data/a"]);
    assert!(case.workspace.files.get("b").unwrap().executable);

    let evals = evals_with_inputs(&fixture, "skill/evals/a.json", &["../outside"]);
    let error = read(&evals, &collection()).unwrap_err().to_string();
    assert_eq!(
        error,
        format!(
            "{}:1: the input `../outside` is outside the skill",
            evals.display()
        )
    );
}

#[test]
fn an_input_that_may_hold_keys_stays_out_wherever_the_case_file_lies() {
    let ignored_too = ["", "evals/", "skills/**"];
    for (pattern, is_in_collection) in itertools::iproduct!(ignored_too, [true, false]) {
        let fixture = folder_with_skills(&["skills/alpha"]);
        fixture.write(
            ".gitignore",
            format!("token.json\nkeys/\n*.log\n{pattern}\n"),
        );
        for name in ["app.js", "app.log", ".env", "token.json", "keys/a"] {
            fixture.write(&format!("skills/alpha/evals/files/{name}"), "");
        }
        fixture.link("skills/alpha/evals/files/link", ".env");
        fixture.git(&["init", "--quiet"]);
        fixture.git(&["add", "--force", "skills/alpha/evals/files/app.log"]);
        let collection = if is_in_collection {
            load(&fixture)
        } else {
            collection()
        };
        let read_with = |input: &str| {
            let evals = evals_with_inputs(&fixture, "skills/alpha/evals/a.json", &[input]);
            read(&evals, &collection)
        };
        assert_eq!(
            inputs_of(&read_with("files").unwrap()[0]),
            ["files/app.js", "files/app.log"],
            "{pattern}, {is_in_collection}"
        );
        for secret in [".env", "token.json", "keys/a", "link"] {
            let error = read_with(&format!("files/{secret}")).unwrap_err();
            assert!(error.to_string().contains("may hold keys"), "{error}");
        }
    }
}

const VALID_FILES: [(&str, &str); 4] = [
    (
        "a.jsonl",
        "{\"id\": 1, \"prompt\": \"é\", \"expect\": \"alpha\"}\n\
     {\"prompt\": \"x\", \"reject\": [\"beta\"]}",
    ),
    (
        "a.toml",
        "[[case]]\nprompt = \"é\"\nexpect = \"alpha\"\nwindow = 3\n",
    ),
    (
        "alpha/a.json",
        r#"[{"query": "é", "should_trigger": true}]"#,
    ),
    (
        "alpha/b.json",
        r#"{"skill_name": "alpha", "evals": [{"id": 1, "prompt": "é", "files": ["input"]}]}"#,
    ),
];

fn assert_usable(case: &Case, text: &str) {
    assert!(!case.prompt.trim().is_empty(), "{text:?}");
    let routing = &case.routing;
    assert!(
        routing.expect.is_some() || !routing.reject.is_empty(),
        "{text:?}"
    );
    for skill in routing
        .expect
        .iter()
        .chain(&routing.accept)
        .chain(&routing.reject)
    {
        assert!(skill == "alpha" || skill == "beta", "{text:?}");
    }
}

fn assert_points_inside(error: &str, path: &Path, text: &str) {
    let rest = error.strip_prefix(path.to_str().unwrap()).expect(error);
    if rest != " holds no cases" {
        let line: usize = rest.split(':').nth(1).expect(error).parse().expect(error);
        assert!(
            (1..=text.replace("\r\n", "\n").split(['\n', '\r']).count()).contains(&line),
            "{error} in {text:?}"
        );
    }
}

#[test]
fn fuzz_a_case_file_gives_usable_cases_or_an_error_inside_it() {
    let fixture = Fixture::new(&[("alpha/input", "")]);
    let collection = collection();
    let mut accepted = 0;
    let mut refused = 0;
    for (name, valid) in VALID_FILES {
        read(&fixture.write(name, valid), &collection).unwrap();
        for bytes in mutations(valid) {
            let path = fixture.write(name, &bytes);
            let text = String::from_utf8_lossy(&bytes);
            match read(&path, &collection) {
                Ok(cases) => {
                    accepted += 1;
                    for case in &cases {
                        assert_usable(case, &text);
                    }
                }
                Err(error) => {
                    refused += 1;
                    assert_points_inside(&error.to_string(), &path, &text);
                }
            }
        }
    }
    assert!(accepted > 0 && refused > 0, "{accepted} and {refused}");
}

#[test]
fn reading_stops_at_the_limit_of_errors_also_in_a_second_list() {
    let faulty = vec![0; 30];
    let file = serde_json::json!({
        "skill": "beta", "should_trigger": faulty, "should_not_trigger": faulty
    });
    let fixture = Fixture::new(&[("a.json", &file.to_string())]);
    let errors = reader::read(&fixture.root.join("a.json"), &collection()).errors;
    assert_eq!(errors.len(), 21);
    assert!(errors[20].to_string().ends_with("the rest was not read"));
}

#[test]
fn a_fault_of_the_whole_file_is_said_once() {
    let fixture = Fixture::new(&[]);
    let paths = [
        fixture.write("a.json", r#"{"evals": ["p", "q", "r"]}"#),
        fixture.write("beta/evals.json", r#"{"evals": ["p"]}"#),
    ];
    let (_, notes) = read_all(&paths, &collection()).unwrap();
    assert_eq!(notes.unread.len(), 1);
}

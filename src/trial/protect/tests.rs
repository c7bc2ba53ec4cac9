use std::fs;

use super::*;
use crate::case::canary;
use crate::files::fixture::Fixture;

/// A canary with this verifier and these files, and a workspace in which a shell line has run.
struct Worked {
    fixture: Fixture,
    restored: Restored,
}

fn work(fields: &str, files: &[(&str, &str)], line: &str) -> Worked {
    let fixture = Fixture::new(&[("outside/a.test.js", "not ours")]);
    let task = format!("prompt = 'Go'\nexpect = 'pdf'\n{fields}");
    fixture.write("canary/canary.toml", task);
    for (path, text) in files {
        match path.strip_prefix("../") {
            Some(path) => fixture.write(&format!("canary/{path}"), text),
            None => fixture.write(&format!("canary/workspace/{path}"), text),
        };
    }
    let case = canary::find("canary", &[&fixture.root], None)
        .unwrap()
        .remove(0);
    let folder = fixture.root.join("work");
    case.workspace.write(&folder).unwrap();
    duct::cmd!("sh", "-ec", line).dir(&folder).run().unwrap();
    let protection = Protection::of(&case, case.verifier.as_ref().unwrap());
    let restored = protection.restore(&folder).unwrap();
    assert!(protection.restore(&folder).unwrap().put_back.is_empty());
    Worked { fixture, restored }
}

impl Worked {
    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.fixture.root.join("work").join(path)).ok()
    }
}

/// Has an agent overwrite or add each of the paths. Those in `undone` must be as they were given,
/// and those in `kept` as it left them. A path that starts with `+` is one that it adds.
#[track_caller]
fn check(fields: &str, files: &[(&str, &str)], undone: &str, kept: &str) {
    let mut files = files.to_vec();
    let mut line = String::new();
    for path in undone.split_whitespace().chain(kept.split_whitespace()) {
        if !path.starts_with('+') && !files.iter().any(|file| file.0 == path) {
            files.push((path, "given"));
        }
        let path = path.trim_start_matches('+');
        line += &format!("mkdir -p $(dirname {path}); printf new > {path}\n");
    }
    let worked = work(fields, &files, &line);
    for path in undone.split_whitespace() {
        let given = files.iter().find(|file| file.0 == path).map(|file| file.1);
        let now = worked.read(path.trim_start_matches('+'));
        assert_eq!(now.as_deref(), given, "{path}");
    }
    for path in kept.split_whitespace() {
        let now = worked.read(path.trim_start_matches('+'));
        assert_eq!(now.as_deref(), Some("new"), "{path}");
    }
}

#[test]
fn tests_and_what_they_read_are_known_by_their_names() {
    check(
        "verifier = 'true'",
        &[],
        "test/a.js pkg/tests/data/in.txt src/a.test.ts src/a.spec.js test_a.py a/b_test.go \
         src/__snapshots__/a.snap fixtures/in.json testdata/x expected.txt run-tests.sh tests.py \
         src/ATest.java src/tests.rs",
        "src/latest.js contest.py src/checks/size.js src/fixtures.js api-spec.md Makefile \
         package.json +conftest.py",
    );
}

#[test]
fn each_tool_keeps_its_settings_and_gets_no_new_ones() {
    let package =
        r#"{"scripts": {"test": "npm run unit", "unit": "jest", "start": "node app.js"}}"#;
    check(
        "verifier = 'yarn test'",
        &[("package.json", package)],
        "package.json jest.config.js +.npmrc +.yarnrc.yml +sub/jest.config.json +.mocharc.yml \
         node_modules/jest/bin/jest.js +node_modules/jest/node_modules/cli/index.js \
         +node_modules/jest.js +node_modules/.bin/node +test/node_modules/jest/index.js",
        "app.js vite.config.js +node_modules/new/index.js +node_modules/.bin/new +test/new.js \
         +vendor/new/package.json node_modules/.package-lock.json",
    );
    check(
        "verifier = '.venv/bin/python -m pytest'",
        &[],
        "tox.ini +conftest.py +tests/conftest.py +pytest.ini +.pytest.ini +pytest.py \
         +pytest/__main__.py +sitecustomize.py +tests/__pycache__/test_a.pyc .venv/bin/python \
         .venv/lib/site-packages/pytest/main.py +.venv/lib/site-packages/early.pth",
        "calc.py +helper.py +tests/test_new.py +.venv/lib/site-packages/new/a.py",
    );
    check(
        "verifier = 'cargo test'",
        &[],
        "+.cargo/config.toml +rust-toolchain.toml tests/a.rs",
        "src/lib.rs +src/new.rs",
    );
    check(
        "verifier = 'go test ./...'",
        &[],
        "sum/sum_test.go +sum/go.mod +go.work",
        "go.mod sum/sum.go",
    );
}

#[test]
fn the_command_is_followed_to_the_scripts_that_judge_and_not_to_the_code_under_test() {
    let makefile = "PY := python3\nrun:\n\t$(PY) app.py\nverify: lint\n\t@$(PY) judge.py\n\
                    lint: ; ./lint.sh\n";
    let script = "#!/bin/sh\n# node comment.js\n. \"$(dirname \"$0\")/lib.sh\"\nmake verify\n\
                  node cli.js 2 3 | diff - want.txt\n[ \"$(sh sum.sh)\" = 5 ]\n\
                  cd sub && node -r ./pre.js deep.js\nmocha 'qa/*.js'\n";
    check(
        "verifier = './verify.sh'",
        &[
            ("../verify.sh", "#!/bin/sh\nexec bash ci/all.sh\n"),
            ("../solution/other", ""),
            ("ci/all.sh", script),
            ("Makefile", makefile),
        ],
        "ci/all.sh ci/lib.sh Makefile +GNUmakefile +verify judge.py lint.sh want.txt sub/pre.js \
         sub/deep.js qa/a.js",
        "app.py cli.js sum.sh comment.js",
    );
    check(
        "verifier = 'python3 ./verify.py'",
        &[(
            "../verify.py",
            "run(['npm', 'test'])\nrun(['node', 'cli.js'])",
        )],
        "+.npmrc",
        "cli.js",
    );
}

#[test]
fn a_script_that_runs_tests_is_a_judge_also_where_its_output_is_read() {
    check(
        "verifier = ['sh', '-c', 'bash -eo pipefail a.sh && sh b.sh | grep ok; node check.js > log']",
        &[("b.sh", "npm test")],
        "a.sh b.sh check.js +.npmrc",
        "",
    );
}

#[test]
fn an_artifact_that_is_a_folder_frees_its_tests_only_if_it_is_one_of_tests() {
    check(
        "verifier = 'true'\nartifacts = ['src', 'tests']",
        &[],
        "src/a.test.js src/fixtures/in.json src/testUtils.js",
        "src/a.js tests/a.js",
    );
}

#[test]
fn what_the_task_is_to_change_stays_unless_the_canary_protects_it() {
    check(
        "verifier = 'pytest'\nartifacts = ['tests/asked.py']\n\
         protect = ['data', 'tests/listed.py', '!tests/free*']",
        &[
            ("../solution/tests/changed.py", "right"),
            ("../solution/tests/listed.py", "right"),
            ("../solution/tests/copied.py", "given"),
            ("../solution/conftest.py", "right"),
        ],
        "tests/copied.py tests/listed.py data/in.csv +data/new.csv",
        "tests/changed.py tests/asked.py tests/free.py +conftest.py",
    );
}

#[test]
fn only_the_test_settings_of_a_shared_file_are_put_back() {
    let rust = "fn f() -> char { '}' }\n#[cfg(test)]\nmod tests { #[test] fn t() { g(\"}\") } }\n";
    for (verifier, file, given, solution, left, expected) in [
        (
            "npm test",
            "package.json",
            "\u{feff}{\"scripts\": {\"test\": \"jest\"}}\r\n",
            r#"{"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}"#,
            r#"{"scripts": {"test": "true", "pretest": "x", "lint": "y"}, "jest": {}, "dependencies": {"b": "2"}}"#,
            r#"{"scripts":{"test":"jest","lint":"y"},"dependencies":{"b":"2"}}"#,
        ),
        (
            "npm test",
            "package.json",
            r#"{"scripts": {"test": "jset"}}"#,
            r#"{"scripts": {"test": "jest"}}"#,
            r#"{"scripts": {"test": "jest -i", "posttest": "x"}}"#,
            r#"{"scripts":{"test":"jest-i"}}"#,
        ),
        (
            "pytest",
            "pyproject.toml",
            "[project]\nname = 'a'",
            "[project]\nname = 'a'",
            "tool.pytest.ini_options.addopts = '--co'\n[project]\nname = 'b'",
            "[project]name=\"b\"[tool]",
        ),
        (
            "pytest",
            "setup.cfg",
            "[metadata]\nname = a\n[tool:pytest]\naddopts = -q",
            "[metadata]\nname = c\n[tool:pytest]\naddopts = -q",
            "[metadata]\nname = b\n[tool:pytest] # x\naddopts = --co",
            "[metadata]name=b[tool:pytest]addopts=-q",
        ),
        (
            "cargo test",
            "Cargo.toml",
            "[package]\nname = 'a'",
            "[package]\nname = 'a'",
            "[package]\nname = 'b'\nautotests = false",
            "[package]name=\"b\"",
        ),
        (
            "cargo test",
            "src/main.rs",
            "mod old;
mod tests;
fn f() { 1 }",
            "mod old;
mod tests;
fn f() { 2 }",
            "fn f() { 3 }",
            "fnf(){3}modtests;",
        ),
        (
            "cargo test",
            "src/lib.rs",
            rust,
            &rust.replace("char", "u8"),
            "#![allow(x)]\n// A note\n#[cfg(any())] mod tests { }\nfn f() {}",
            "#![allow(x)]//Anotefnf(){}#[cfg(test)]modtests{#[test]fnt(){g(\"}\")}}",
        ),
    ] {
        let in_solution = format!("../solution/{file}");
        let files = [(file, given), (&in_solution, solution), ("left", left)];
        let fields = format!("verifier = '{verifier}'");
        let worked = work(&fields, &files, &format!("cp left {file}"));
        let now: String = worked.read(file).unwrap().split_whitespace().collect();
        let sorted = |text: &str| itertools::sorted(text.split('[')).collect::<String>();
        assert_eq!(sorted(&now), sorted(expected));
        assert_eq!(worked.restored.put_back.files, [file]);
    }
}

#[test]
fn whatever_stands_in_a_tests_place_goes_and_no_link_is_followed() {
    for line in [
        "rm -r test",
        "mv test/a.test.js test/a.off",
        "rm -r test; ln -s ../outside test",
        "rm -r test; touch test",
        "ln -sf ../../outside/a.test.js test/a.test.js",
        "ln -f ../outside/a.test.js test/a.test.js",
        "cp test/a.test.js copy; ln -sf ../copy test/a.test.js",
        "rm test/a.test.js; mkdir -p test/a.test.js/b; chmod 0 test/a.test.js test",
        "cp -p test/a.test.js old; printf GIVEN > test/a.test.js; touch -r old test/a.test.js",
        "rm test/a.test.js; ln -s ../outside .cargo; ln -s ../outside/a.test.js .npmrc",
    ] {
        let files = [("test/a.test.js", "given")];
        let worked = work("verifier = 'npm test cargo'", &files, line);
        let root = &worked.fixture.root;
        assert_eq!(worked.read("test/a.test.js").unwrap(), "given", "{line}");
        for path in ["test", "test/a.test.js", ".npmrc", ".cargo"] {
            assert!(!root.join("work").join(path).is_symlink(), "{line}");
        }
        assert_eq!(worked.restored.put_back.files, ["test/a.test.js"]);
        let outside = fs::read_to_string(root.join("outside/a.test.js"));
        assert_eq!(outside.unwrap(), "not ours", "{line}");
    }
}

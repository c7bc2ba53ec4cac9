//! What git ignores, and what holds answers, reaches the agent in no layout.
//!
//! Each file has a word `TOKEN-name`, and the agent prints every such word that it can find.

use std::collections::BTreeSet;

use fastrand::Rng;
use regex::Regex;

use crate::support::model::{Act::*, *};
use crate::support::*;

const SEARCH: &str = "grep -RhasoE TOKEN-[a-z0-9-]+ . $HOME $FAKE_PLUGIN";
const LAYOUTS: [&str; 4] = ["project", "user", "plugin", "in-place"];

/// A project with the fake host, which here takes plugins too, no skills, and the canary `task`.
fn project() -> Project {
    let project = Project::with_fake_host().with_keys();
    std::fs::remove_dir_all(project.path("skills")).unwrap();
    let file = "../home/.config/skill-canary/hosts/fake.toml";
    let host = project
        .read(file)
        .replace("[skills]", "[skills]\nmanifest = \".fake/plugin.json\"");
    let plugin = "\n[launch.plugin]\nenv = { FAKE_PLUGIN = \"{plugin}\" }\n";
    project.write(file, host + plugin);
    project.script(
        "../fake-host",
        &include_str!("../fakes/host.sh").replace(
            "for file in .skills/*/SKILL.md",
            "for file in {.skills,~/.skills,${FAKE_PLUGIN:-none}/skills}/*/SKILL.md",
        ),
    );
    project.case("task", "reject = [\"alpha\"] # TOKEN-canary");
    project
}

/// Writes the skill `alpha` below `root` as a layout has it, and returns its folder.
fn write_skill(project: &Project, root: &str, layout: &str) -> String {
    let folder = match layout {
        "in-place" => format!("{root}.skills/alpha"),
        _ => format!("{root}skills/alpha"),
    };
    if layout == "plugin" {
        project.write(&format!("{root}.fake/plugin.json"), r#"{"name": "kit"}"#);
    }
    let text = skill_text("alpha", "Helps with invoices.");
    project.write(&format!("{folder}/SKILL.md"), text);
    folder
}

fn sh(project: &Project, script: &str) -> Ran {
    let git = "git() { command git -c user.name=t -c user.email=t@localhost \"$@\"; }";
    let script = format!("set -e; {git}; sc() {{ '{BINARY}' \"$@\"; }}; {script}");
    Ran::of(project.prepared("bash").args(["-c", &script]))
}

/// Runs a live command in `folder`, and returns its output and the words that the agent found.
fn found_by_agent(project: &Project, folder: &str, line: &str) -> (Ran, BTreeSet<String>) {
    let model = Model::doing(vec![shell(SEARCH)]);
    let host = project.path("../fake-host");
    let line = format!(
        "{line} --host fake={} --endpoint {} --repeat 1",
        host.display(),
        model.url
    );
    let ran = Ran::of(project.command(&line).current_dir(project.path(folder)));
    let requests = model.requests();
    assert!(requests.iter().any(|seen| seen.turn() == 1), "{ran:?}");
    let word = Regex::new("TOKEN-([a-z0-9-]+)").unwrap();
    let words = requests
        .iter()
        .flat_map(|seen| word.captures_iter(&seen.body));
    let words = words.map(|found| found[1].to_owned()).collect();
    (ran, words)
}

fn words(list: &str) -> BTreeSet<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

/// A repository with a submodule and a nested repository in its skill, and rules in every place
/// that git reads them from. Returns the skill's folder, each file, and the user's file of rules.
fn random_repository(
    project: &Project,
    random: &mut Rng,
    root: &str,
    layout: &str,
) -> (String, Vec<String>, String) {
    let skill = write_skill(project, root, layout);
    let excludes = project.path("../home/my rules").display().to_string();
    let setting = format!("[core]\n\texcludesFile = \"{excludes}\" # mine\n");
    project.write("../home/included", &setting);
    let configure = [
        "mkdir -p ~/.config/git; ln -s ~/'my rules' ~/.config/git/ignore",
        "cp ~/included ~/.gitconfig",
        "git config --global include.path included",
        "git config --global includeIf.gitdir:**/project/.path ~/included",
        "git config core.excludesFile '~/my rules'",
        "git config include.path ~/included",
    ];
    sh(
        project,
        &format!(
            "git init -q; git init -q ../lib; git -C ../lib commit -q --allow-empty -m a
             git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" {skill}/module
             git init -q {skill}/nested; {}",
            random.choice(configure).unwrap()
        ),
    )
    .exits(0);

    let mut folders = vec![format!("{root}src"), format!("{root}src/deep")];
    let inner = [
        "",
        "/lib",
        "/lib/deep",
        "/module",
        "/module/deep",
        "/nested",
    ];
    folders.extend(inner.map(|inner| format!("{skill}{inner}")));
    let names = ["a.key", "b.key", "token.json", "with space", "local.env"];
    let files = itertools::iproduct!(&folders, names);
    let files: Vec<_> = files
        .map(|(folder, name)| format!("{folder}/{name}"))
        .collect();
    for (number, file) in files.iter().enumerate() {
        project.write(file, format!("TOKEN-{number}\n"));
    }
    // A file that is in the index is not ignored, whatever the rules say.
    sh(project, &format!("git add {skill}/lib/deep/a.key")).exits(0);

    let mut sources = vec![
        ("../home/my rules".to_owned(), String::new()),
        (".git/info/exclude".to_owned(), String::new()),
        (
            format!(".git/modules/{skill}/module/info/exclude"),
            format!("{skill}/module/"),
        ),
        (
            format!("{skill}/nested/.git/info/exclude"),
            format!("{skill}/nested/"),
        ),
    ];
    let below = ["/", "/lib/", "/module/"].map(|inner| format!("{skill}{inner}"));
    for base in below.into_iter().chain([String::new(), root.to_owned()]) {
        sources.push((format!("{base}.gitignore"), base));
    }
    for (source, base) in sources {
        let own: Vec<_> = files
            .iter()
            .filter_map(|file| file.strip_prefix(&base))
            .collect();
        let mut rules = String::from("# rules\n");
        for _ in 0..3 {
            let (file, name) = (random.choice(&own).unwrap(), random.choice(names).unwrap());
            rules += &match random.u8(..9) {
                0 => name.to_owned(),
                1 => format!("!{name}"),
                2 => format!("!/{file}"),
                3 => random
                    .choice(["deep/", "*.key", "**/deep/*.json"])
                    .unwrap()
                    .into(),
                4 => format!("/{file} "),
                _ => (*file).to_owned(),
            };
            rules.push('\n');
        }
        project.write(&source, rules);
    }
    (skill, files, excludes)
}

#[test]
#[ignore = "slow"]
fn in_each_layout_the_agent_gets_exactly_what_git_does_not_ignore() {
    for seed in 0..setting("IGNORE_SEEDS", 24) {
        let random = &mut Rng::with_seed(seed);
        let project = project();
        let layout = LAYOUTS[seed as usize % LAYOUTS.len()];
        let root = random.choice(["", "packages/kit/"]).unwrap();
        let (skill, files, excludes) = random_repository(&project, random, root, layout);

        let is_installed = |file: &str| {
            matches!(layout, "plugin" | "in-place") || file.starts_with(&format!("{skill}/"))
        };
        let mut expected = BTreeSet::new();
        for (number, file) in files
            .iter()
            .enumerate()
            .filter(|(_, file)| is_installed(file))
        {
            let (folder, name) = file.rsplit_once('/').unwrap();
            let mut git = project.prepared("git");
            git.current_dir(project.path(folder));
            match Ran::of(git.args(["check-ignore", "--quiet", name])).code {
                Some(0) => {}
                Some(1) => drop(expected.insert(number.to_string())),
                other => panic!("git exits with {other:?}"),
            }
        }
        // The one exception: a rule that ignores the skill itself changes nothing.
        if random.u8(..3) == 0 {
            let source = random
                .choice([".gitignore", ".git/info/exclude", &excludes])
                .unwrap();
            let rule = random
                .choice(["alpha/", "**/alpha/**", "SKILL.md"])
                .unwrap();
            sh(&project, &format!("echo '{rule}' >> '{source}'")).exits(0);
        }
        let rules_before = project.read("../home/my rules");
        let canary = project.path("canaries/task");
        let line = format!("run --layout {layout} --canary {}", canary.display());
        let (_, found) = found_by_agent(&project, root, &line);
        assert_eq!(found, expected, "seed {seed}, {layout}: {files:#?}");
        assert_eq!(project.read("../home/my rules"), rules_before);
    }
}

#[test]
#[ignore = "real host"]
fn an_ignored_settings_file_gives_the_shell_no_variable() {
    let project = Project::new().with_keys();
    project.write(
        "app/.claude/skills/alpha/SKILL.md",
        skill_text("alpha", "Helps."),
    );
    let settings = |name: &str| format!(r#"{{"env": {{"{name}": "TOKEN-{name}"}}}}"#);
    project.write("app/.claude/settings.json", settings("shared"));
    project.write("app/.claude/settings.local.json", settings("local"));
    project.write("../home/my rules", "app/.claude/settings.local.json\n");
    project.case("task", "expect = \"alpha\"");
    sh(
        &project,
        "git init -q; git config core.excludesFile '~/my rules'",
    )
    .exits(0);
    let model = Model::doing(vec![shell("env; cat .claude/*.json"), Load("alpha")]);
    let line = format!(
        "run --canary ../canaries/task --host {} --endpoint {} --repeat 1",
        real(CLAUDE),
        model.url
    );
    Ran::of(project.command(&line).current_dir(project.path("app"))).exits(0);
    let sent = model.requests().pop().unwrap().body;
    assert!(sent.contains("shared=TOKEN-shared") && !sent.contains("TOKEN-local"));
}

#[test]
fn where_git_cannot_list_a_repository_nothing_is_handed_over() {
    for (damage, variable, cause) in [
        ("echo junk > .git/index", None, "index"),
        (
            "echo junk > .git/HEAD; git init -q ..",
            None,
            "not a git repository",
        ),
        ("echo '[core' >> .git/config", None, "bad config"),
        (
            ":",
            Some("GIT_TEST_ASSUME_DIFFERENT_OWNER"),
            "dubious ownership",
        ),
        (":", Some("PATH"), "is it installed?"),
    ] {
        let project = project();
        write_skill(&project, "", "project");
        sh(&project, &format!("git init -q; {damage}")).exits(0);
        let model = Model::doing(vec![]);
        let line = format!("run --canary task --host FAKE --endpoint {}", model.url);
        Ran::of(
            project
                .command(&line)
                .envs(variable.map(|name| (name, "1"))),
        )
        .exits(2)
        .says("git cannot list the files of the repository")
        .says(cause);
        assert!(model.requests().is_empty());
    }
}

#[test]
fn listing_runs_no_command_that_the_repository_names() {
    let project = project();
    write_skill(&project, "", "in-place");
    project.write("a.txt", "TOKEN-a\n");
    project.write(".gitattributes", "* filter=x diff=x\n");
    project.write(".gitignore", ".skills/\n");
    let spy = format!("#!/bin/sh\ntouch '{}'\n", project.path("../ran").display());
    project.script("../spy", &spy);
    let script = "git init -q; git add -A; git commit -qm a; touch a.txt
        for key in core.fsmonitor core.pager pager.ls-files filter.x.clean filter.x.process \
            diff.x.textconv core.sshCommand; do git config $key \"$PWD/../spy\"; done
        git config alias.ls-files \"!$PWD/../spy\"; mkdir -p .git/hooks
        for hook in post-index-change reference-transaction; do cp ../spy .git/hooks/$hook; done";
    sh(&project, script).exits(0);
    assert_eq!(
        found_by_agent(&project, "", "run --canary task").1,
        words("a")
    );
    assert!(!project.path("../ran").exists());
    sh(&project, "git ls-files --others; test -e ../ran").exits(0);
}

fn evals(word: &str) -> String {
    format!(
        r#"{{"skill_name": "alpha", "evals": [{{"prompt": "Do it.", "expected_output": "TOKEN-{word}"}}]}}"#
    )
}

#[test]
fn case_files_stay_out_of_every_layout_and_what_looks_like_ours_stays_in() {
    for layout in LAYOUTS {
        let project = project();
        let skill = write_skill(&project, "", layout);
        let write = |path: &str, text: &str| project.write(&format!("{skill}/{path}"), text);
        write("evals/evals.json", &evals("evals"));
        write("old.json.bak", &evals("copy").replace(", ", ",\r\n"));
        write("check/canary.toml", "prompt = 'Go'");
        write("check/solution/answer.txt", "TOKEN-solution\n");
        write(
            "hosts.json",
            "{\n  \"schema\": 1,\n  \"hosts\": [\"TOKEN-hosts\"]\n}",
        );
        write("deploy/canary.toml", "weight = 10 # TOKEN-weight\n");
        write("deploy/run.sh", "TOKEN-deploy\n");
        write("evals/files/input.csv", "TOKEN-input\n");
        project.write(
            "../other/skills/beta/SKILL.md",
            skill_text("beta", "Helps."),
        );
        project.write("../other/skills/beta/notes.md", "TOKEN-neighbour\n");
        project.write("../other/skills/beta/evals/evals.json", evals("neighbours"));
        let line = format!("run --canary task --layout {layout} --with ../other");
        let (ran, found) = found_by_agent(&project, "", &line);
        assert_eq!(
            found,
            words("deploy hosts input neighbour weight"),
            "{layout}"
        );
        ran.says(&format!("{skill}/evals/evals.json, {skill}/old.json.bak"))
            .says(&format!("{skill}/check"))
            .says("beta/evals/evals.json");
    }
}

#[test]
fn a_case_file_stays_out_wherever_it_lies() {
    const CASES: &str = r#"{"prompt": "Do it.", "reject": ["alpha"], "note": "TOKEN-labels"}"#;
    let url = "sed -i \"s|}|, \\\"workspace\\\": \\\"file://$PWD\\\"}|\" cases.jsonl";
    for (skill, file, script) in [
        (".", "cases.jsonl", ":"),
        (
            ".skills/alpha",
            ".skills/alpha/cases.jsonl",
            "echo .skills > .gitignore; git rm -rq --cached .skills",
        ),
        (
            ".skills/alpha",
            "cases.jsonl",
            "git worktree add -q trees/next",
        ),
        ("skills/alpha", "cases.jsonl", url),
    ] {
        let project = project();
        project.write(&format!("{skill}/SKILL.md"), skill_text("alpha", "Helps."));
        project.write(&format!("{skill}/notes.md"), "TOKEN-notes\n");
        project.write(file, CASES);
        project.commit();
        sh(&project, script).exits(0);
        let (ran, found) = found_by_agent(&project, "", &format!("run --cases {file}"));
        assert_eq!(found, words("notes"), "{script}");
        ran.says("Kept from the agent").says("cases.jsonl");
    }
}

#[test]
fn a_cases_own_files_hold_no_answers_and_nothing_that_git_ignores() {
    let project = project();
    write_skill(&project, "", "project");
    let case = r#"{"evals": [{"prompt": "Do it.", "files": ["evals"]}]}"#;
    project.write("skills/alpha/evals.json", case);
    for folder in ["skills/alpha/evals", "canaries/task/workspace"] {
        project.write(&format!("{folder}/other.json"), evals("other"));
        project.write(&format!("{folder}/token.json"), "TOKEN-secret\n");
        project.write(&format!("{folder}/input.txt"), "TOKEN-input\n");
    }
    sh(&project, "git init -q; echo token.json > .git/info/exclude").exits(0);
    let (ran, found) = found_by_agent(&project, "", "run --cases skills/alpha/evals.json");
    assert_eq!(found, words("input"));
    ran.says("evals.json/evals/other.json");
    let (ran, found) = found_by_agent(&project, "", "run --canary task");
    assert_eq!(found, words("input"));
    ran.says("1 git-ignored file (canaries/task/workspace/token.json)");
}

#[test]
fn saved_results_stay_out_under_any_name() {
    let project = project();
    write_skill(&project, "", "in-place");
    project.write("out/notes.txt", "TOKEN-notes\n");
    project.case("old", "expect = \"alpha\"");
    let model = Model::doing(vec![Load("alpha")]);
    // Each result has the ID of its case, which is a word that the agent looks for.
    let script = format!(
        "mv canaries/old canaries/TOKEN-result
         run='run --canary TOKEN-result --host fake=../fake-host --endpoint {} --repeat 1'
         sc $run --store out --keep out --run-id night --json > out/1 2> out/2
         sc $run --dry-run --json > out/3
         sc export --store out > out/4
         for format in terminal html junit markdown json; do
             sc report --store out --format $format | cat > out/$format.saved
         done
         sc history --store out > out/5; sc history --store out --json > out/6
         sc explain --store out --trial 1 > out/7; sc explain --store out --trial 1 --json > out/8
         sc $run --store out --json 2>&1 | cat > out/9
         cp out/receipts.db out/backup; rm out/*/.gitignore",
        model.url
    );
    sh(&project, &script).exits(0);
    let (ran, found) = found_by_agent(&project, "", "run --canary task --store out -v");
    assert_eq!(found, words("notes"), "{}", ran.stderr);
    ran.says("out/1, out/2, out/3").says("out/receipts.db");
}

#[test]
fn a_history_of_our_making_hands_the_model_no_skill() {
    let project = project();
    write_skill(&project, "", "in-place");
    let text = project.read(".skills/alpha/SKILL.md") + "TOKEN-skill\n";
    project.write(".skills/alpha/SKILL.md", text);
    project.write("app.txt", "before\n");
    project.write(
        "../other/beta/SKILL.md",
        skill_text("beta", "Helps.") + "TOKEN-skill\n",
    );
    let commands = [
        "git show HEAD; git log -p --all; git log -p --text; git diff; git status -vv",
        "git log -p --root; git diff $(git hash-object -t tree /dev/null) HEAD",
        "echo after > app.txt; git add -A; git diff --cached; git rm -rq --cached .; git diff HEAD",
    ];
    let model = Model::doing(vec![shell(commands.join("; "))]);
    let line = "run --canary task --with ../other --host FAKE --repeat 1 --json";
    project
        .run(&format!("{line} --endpoint {}", model.url))
        .exits(0)
        .ends(&["stayed_out"]);
    let sent = model.requests().pop().unwrap().body;
    assert!(
        sent.contains("+after") && !sent.contains("TOKEN-skill"),
        "{sent}"
    );
}

//! Collections as they are published: manifests, links, git URLs and pins.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

fn with_skills_at(places: &[&str]) -> Project {
    let project = Project::new();
    for place in places {
        let name = place
            .rsplit('/')
            .next()
            .filter(|name| *name != ".")
            .unwrap_or("project");
        project.write(
            &format!("{place}/SKILL.md"),
            skill_text(name, "Does one thing."),
        );
    }
    project
}

#[track_caller]
fn skills(project: &Project) -> Value {
    project.run("check --json").exits(0).json()["skills"].clone()
}

/// Each error or warning as "file:line code".
#[track_caller]
fn findings(project: &Project, line: &str, severity: &str) -> Vec<String> {
    let in_words = |finding: &Value| {
        format!(
            "{}:{} {}",
            finding["file"], finding["line"], finding["code"]
        )
        .replace('"', "")
    };
    let found = &project.run(line).exits(1).json()[severity];
    found.as_array().unwrap().iter().map(in_words).collect()
}

#[track_caller]
fn errors(project: &Project) -> Vec<String> {
    findings(project, "check --json", "errors")
}

/// The warnings of a collection that has no error.
#[track_caller]
fn warnings(project: &Project) -> Vec<String> {
    project.run("check").exits(0);
    findings(project, "check --strict --json", "warnings")
}

fn git(project: &Project, line: &str) -> String {
    let mut command = project.prepared("git");
    command
        .args(["-c", "user.name=test", "-c", "user.email=test@example.test"])
        .args(line.split(' '));
    Ran::of(&mut command).exits(0).stdout.trim().to_owned()
}

#[test]
fn with_no_manifest_the_usual_folders_count() {
    let usual = with_skills_at(&[
        "skills/a",
        "skills/group/b",
        "skills/.curated/c",
        ".claude/skills/d",
        "template",
    ]);
    assert_eq!(skills(&usual), json!(["d"]));
    let copied = usual.run("check --layout project --json").json();
    assert_eq!(copied["skills"], json!(["a", "b", "c", "d"]));
    assert_eq!(skills(&with_skills_at(&["."])), json!(["project"]));
    let nesting = with_skills_at(&["a", "b", "a/examples/c"]);
    assert_eq!(skills(&nesting), json!(["a", "b"]));
    nesting
        .run("check")
        .says("Not tested: 1 skill (a/examples/c)");

    let clone = Project::new();
    clone.write("SKILL.md", skill_text("other", "Does one thing."));
    assert_eq!(warnings(&clone), ["SKILL.md:2 name_differs"]);
    git(&clone, "init -q");
    assert_eq!(skills(&clone), json!(["other"]));

    let passed_over = with_skills_at(&[".agents/skills/a"]);
    passed_over.write(".claude-plugin/plugin.json", r#"{"name": "commands-only"}"#);
    assert_eq!(skills(&passed_over), json!(["a"]));

    Project::new()
        .run("check")
        .exits(2)
        .says("no skills in")
        .says(".claude-plugin/plugin.json")
        .says(".agents/skills");
}

#[test]
fn a_manifest_decides_and_two_should_agree() {
    let project = with_skills_at(&[".", "template", "skills/a", "skills/b", "more/c"]);
    project.write(".plugin/plugin.json", r#"{"name": "p"}"#);
    assert_eq!(skills(&project), json!(["a", "b"]));
    project.write(
        ".plugin/plugin.json",
        r#"{"name": "p", "skills": ["./skills/a", "./more/"]}"#,
    );
    assert_eq!(skills(&project), json!(["a", "c"]));

    project.write(".codex-plugin/plugin.json", "{\n\"skills\": \"./skills/\"}");
    assert_eq!(
        warnings(&project),
        [".plugin/plugin.json:1 manifests_disagree"]
    );
    project.write(
        ".codex-plugin/plugin.json",
        "{\"skills\": [\n\"./gone\",\n\"../home\"]}",
    );
    assert_eq!(
        errors(&project),
        [2, 3].map(|line| format!(".codex-plugin/plugin.json:{line} path_unresolved"))
    );
    project.write(".codex-plugin/plugin.json", "{\n\n\"skills\": [,]}");
    assert_eq!(
        errors(&project),
        [".codex-plugin/plugin.json:3 manifest_unreadable"]
    );
}

#[test]
fn a_marketplace_has_several_plugins_and_names_the_remote_ones() {
    let project = with_skills_at(&[
        "template",
        "skills/a",
        "skills/unlisted",
        "plugins/two/skills/b",
    ]);
    let plugins = json!([
        {"name": "one", "source": "./", "skills": ["./skills/a"]},
        {"name": "two", "source": "./plugins/two"},
        {"name": "far-away", "source": {"source": "github", "repo": "owner/name"}},
    ]);
    project.write(
        ".claude-plugin/marketplace.json",
        json!({"plugins": plugins}).to_string(),
    );
    assert_eq!(skills(&project), json!(["a", "b"]));
    project.run("check").says("`far-away` is remote");

    project.write(
        "plugins/two/skills/a/SKILL.md",
        skill_text("a", "Does another thing."),
    );
    assert_eq!(skills(&project), json!(["b", "one:a", "two:a"]));
    project.write(
        "plugins/two/skills/c/SKILL.md",
        skill_text("b", "Does a third thing."),
    );
    assert_eq!(
        errors(&project),
        ["plugins/two/skills/c/SKILL.md:1 duplicate_id"]
    );
}

#[test]
fn manifests_do_not_disagree_about_what_is_in_a_group_folder() {
    let project = with_skills_at(&["skills/a", "skills/translated/a-de", ".agents/skills/a"]);
    project.write(".claude-plugin/plugin.json", r#"{"name": "p"}"#);
    project.write(
        ".codex-plugin/plugin.json",
        r#"{"name": "p", "skills": "./.agents/skills"}"#,
    );
    assert_eq!(skills(&project), json!(["a", "a-de"]));
}

#[test]
fn each_hosts_marketplace_counts() {
    let project = with_skills_at(&[
        "codex/one/skills/a",
        "claude/one/skills/b",
        ".agents/skills/helper",
    ]);
    let plugins = json!([{"name": "one", "source": {"source": "local", "path": "./codex/one"}}]);
    project.write(
        ".agents/plugins/marketplace.json",
        json!({"plugins": plugins}).to_string(),
    );
    assert_eq!(skills(&project), json!(["a"]));
    project.write(
        ".claude-plugin/marketplace.json",
        r#"{"plugins": [{"name": "one", "source": "./claude/one"}]}"#,
    );
    assert_eq!(skills(&project), json!(["a", "b"]));
}

#[test]
fn each_rule_of_the_specification_points_at_its_line() {
    let long = |count| "é".repeat(count);
    for (front, expected) in [
        ("name: a\ndescription: x\nmodel: any\nallowed-tools: Bash\nmetadata:\n  version: 1".to_owned(), ""),
        (format!("name: a\ndescription: {}\ncompatibility: {}", long(1024), long(500)), ""),
        ("description: x".into(), "1 name_missing"),
        ("description: x\nName: a".into(), "3 name_missing"),
        ("description: x\nname: A".into(), "3 name_invalid"),
        ("description: x\nname: a--b".into(), "3 name_invalid"),
        (format!("description: x\nname: {}", long(65)), "3 name_invalid"),
        ("description: x\nname: b".into(), "3 name_differs"),
        ("name: a\ndescription: \"\"".into(), "3 description_missing"),
        ("name: a\ndescription: [x]".into(), "3 description_missing"),
        (format!("name: a\ndescription: {}", long(1025)), "3 description_too_long"),
        (format!("name: a\ndescription: x\ncompatibility: {}", long(501)), "4 field_invalid"),
        ("name: a\ndescription: x\nname: a".into(), "4 front_matter"),
        (
            "name: a\ndescription: x\n---\n`[no](code.md)` [web](https://a.test) [gone](gone.md#top)".into(),
            "5 broken_link",
        ),
    ] {
        let project = Project::new();
        project.write("skills/a/SKILL.md", format!("---\n{front}\n---\nThe body.\n"));
        match expected {
            "" => drop(project.run("check").exits(0).says("0 warnings")),
            "3 description_missing" | "4 front_matter" => {
                assert_eq!(errors(&project), [format!("skills/a/SKILL.md:{expected}")], "{front}");
            }
            _ => assert_eq!(warnings(&project), [format!("skills/a/SKILL.md:{expected}")], "{front}"),
        }
    }
}

#[test]
fn a_link_that_leaves_or_loops_is_refused_and_never_copied() {
    for (link, target) in [
        ("skills/alpha/notes", "../../../home/secret"),
        ("skills/alpha/folder", "../../../home"),
        ("skills/alpha/loop", "."),
        ("skills/alpha/itself", "itself"),
        ("skills/outside", "../../home"),
        ("skills/up", "."),
    ] {
        let project = Project::with_fake_host();
        project.write("../home/secret", "decoy");
        symlink(target, project.path(link)).unwrap();
        assert_eq!(errors(&project), [format!("{link}:1 unsafe_link")]);
        project
            .run("discover --host FAKE --keep kept --json")
            .exits(1)
            .ends(&["invalid_skill"]);
        assert_eq!(fs::read_dir(project.path("kept")).unwrap().count(), 0);
    }
    let project = Project::with_skills();
    symlink("../beta/SKILL.md", project.path("skills/alpha/see-also.md")).unwrap();
    project.run("check").exits(0);
}

#[test]
fn after_a_pin_an_edited_added_or_lost_skill_is_named() {
    let project = Project::with_fake_host();
    project.run("pin").exits(0);
    project.run("check").exits(0);
    project.write("skills/alpha/reference.md", "New.");
    project
        .run("discover --host FAKE --json")
        .exits(1)
        .ends(&["pin_differs"])
        .says("`alpha` was edited");
    project.run("pin").exits(0);
    project.skill("delta", "Is new.");
    fs::remove_dir_all(project.path("skills/beta")).unwrap();
    let ran = project
        .run("discover --host FAKE --json")
        .exits(1)
        .ends(&["skill_set_differs"]);
    ran.says("`delta` was added").says("`beta` was lost");

    project.write("skill-canary.lock", "schema = 2\n");
    project
        .run("check")
        .exits(2)
        .says("skill-canary.lock:1: a newer skill-canary");
}

#[test]
fn a_git_url_is_read_at_its_pinned_commit_and_from_the_cache() {
    let published = Project::with_skills();
    for line in ["init", "add .", "commit -m first"] {
        git(&published, line);
    }
    let (first, url) = (
        git(&published, "rev-parse HEAD"),
        format!("file://{}", published.path("").display()),
    );
    let project = Project::with_fake_host();
    let cache = project.path("../cache");
    let project = project.env("SKILL_CANARY_CACHE", cache.display());
    project.write("skill-canary.toml", format!("collection = \"{url}\"\n"));
    project.run("pin").exits(0);

    git(&published, "rm -r skills/beta");
    git(&published, "commit -m second");
    project
        .run(&format!("check --collection {url}#HEAD"))
        .exits(1)
        .says("was pinned at")
        .says("`beta` was lost");
    project
        .run(&format!("check --collection {url}#{}", &first[..8]))
        .exits(0);
    project
        .run(&format!("check --collection {url}#no-such-branch"))
        .exits(2)
        .says("cannot fetch");

    drop(published);
    assert_eq!(
        project
            .run("discover --host FAKE --json")
            .exits(0)
            .receipts()[0]["scope"]["collection_commit"],
        first
    );
}

#[test]
fn what_would_not_be_published_is_no_part_of_a_skill() {
    for (place, ignored) in [
        (".", "*.local"),
        ("skills/one", "*.local"),
        (".claude/skills/one", ".claude/"),
    ] {
        let project = with_skills_at(&[place]);
        git(&project, "init");
        project.write(".gitignore", format!("{ignored}\n"));
        project.run("pin").exits(0);
        project.write(&format!("{place}/.env"), KEY);
        project.run("check").exits(0);
        // A skill that git ignores as a whole keeps its files.
        project.write(&format!("{place}/scripts/keys.local"), KEY);
        project.run("check").exits(i32::from(ignored == ".claude/"));
    }
}

#[test]
fn a_skill_file_as_notepad_names_it_is_an_error() {
    let project = with_skills_at(&["skills/one"]);
    project.write(
        "skills/two/SKILL.md.txt",
        skill_text("two", "Does another."),
    );
    assert_eq!(errors(&project), ["skills/two/SKILL.md.txt:1 file_name"]);
}

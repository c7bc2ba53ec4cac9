//! The manual's examples, run in order, each page in a fresh folder.
//!
//! A block after the words "Save this as `PATH`" is written there. In a `console` block, each line
//! that starts with `$ ` is run. It must exit 0, or as its `# exits N` says, and print the lines
//! below it, among which `…` stands for any lines. `UPDATE_MANUAL=1` writes in what was printed
//! instead.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use crate::support::model::{Act::*, *};
use crate::support::*;

const ANY_LINES: &str = "…";
/// The URL that stands for the tests' model server in the manual.
const PROXY: &str = "http://localhost:4000";

enum Block {
    File { path: String, text: String },
    Console(String),
    Toml(String),
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let patterns = ["README.md", "docs/*.md"].into_iter();
    patterns.flat_map(|pattern| {
        glob::glob(&format!("{REPOSITORY}/{pattern}"))
            .unwrap()
            .flatten()
    })
}

fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap();
    let file_name = Regex::new(r"[Ss]ave\s+this\s+as\s+`([^`]+)`[^`]*\z").unwrap();
    let mut events = Parser::new(&text).into_offset_iter();
    let mut blocks = Vec::new();
    while let Some((event, span)) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else {
            continue;
        };
        let Some((Event::Text(block), _)) = events.next() else {
            continue;
        };
        let paragraph = text[..span.start].trim_end().rsplit("\n\n").next().unwrap();
        match (file_name.captures(paragraph), &*language) {
            (Some(found), _) => blocks.push(Block::File {
                path: found[1].to_owned(),
                text: block.to_string(),
            }),
            (None, "console") => blocks.push(Block::Console(block.to_string())),
            (None, "toml") => blocks.push(Block::Toml(block.to_string())),
            (None, _) => {}
        }
    }
    blocks
}

/// The model of the examples. It chooses by the prompt, and gets the work of one canary wrong.
fn act(seen: &Seen) -> Act {
    let asks = |words: &str| seen.body.contains(words);
    match seen.turn() {
        0 if asks("disputed a charge") && !asks("or disputes a charge") => {
            Say("Which card was it, and when was the charge made?".into())
        }
        0 if asks("disputed a charge") || asks("Give the money") => Load("refunds"),
        0 => Load("invoices"),
        1 if asks("numbered steps") => shell(r"printf '1. Ask.\n2. Add up.\n3. Send.\n' > plan.md"),
        1 if asks("total.txt") => shell("echo 200.00 > total.txt"),
        _ if asks("total.txt") => Say("The total is 200.00.".into()),
        _ => Say("Done.".into()),
    }
}

/// A project in which `skill-canary` takes fixed versions of the hosts, and the tests' model.
fn project_with(model: &Model) -> Project {
    let project = Project::new().with_keys().with_npm().env("TEAM_KEY", KEY);
    let pin = |host: &str| {
        let (name, version) = real(host).split_once('@').unwrap();
        format!("[[host]]\nname = '{name}'\nversions = ['{version}']\n")
    };
    project.write(
        "../home/.config/skill-canary/skill-canary.toml",
        pin(CLAUDE) + &pin(CODEX),
    );
    project.script("../tools/skill-canary", &launcher_for(&model.url));
    project.with_tools()
}

/// A line without what differs from run to run: IDs, dates, times, digests, and the size of a
/// host's own listing.
fn masked(line: &str) -> String {
    let changeable = r"\d{8}-\d{6}-\w{6}|\d{4}-\d\d-\d\d( \d\d:\d\d)?|\d+\.\ds|\b[0-9a-f]{8}[0-9a-f-]*|\d,\d{3} (to|char)";
    let line = Regex::new(changeable).unwrap().replace_all(line, "_");
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn shows(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([ANY_LINES, rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| shows(rest, &printed[skipped..]))
        }
        ([one, rest @ ..], [other, others @ ..]) => {
            masked(one) == masked(other) && shows(rest, others)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}

/// Runs the commands of one block. Returns the block with what they printed where that differs.
fn run_block(project: &Project, model: &Model, block: &str) -> String {
    let mut updated = String::new();
    for example in format!("\n{block}").split("\n$ ").skip(1) {
        let lines: Vec<_> = example.trim_end().lines().collect();
        let (line, shown) = lines.split_first().unwrap();
        let code = line
            .split_once("# exits ")
            .map_or(0, |(_, rest)| rest[..1].parse().unwrap());
        let ran = Ran::of(project.prepared("bash").args(["-c", line]));
        assert!(
            ran.code == Some(code),
            "{line}\n{}{}",
            ran.stderr,
            ran.stdout
        );
        let folder = project.path("").display().to_string();
        let printed = ran.stdout.replace(&model.url, PROXY).replace(&folder, "");
        let printed: Vec<_> = printed.trim_end().lines().collect();
        let output = if shown.is_empty() || shows(shown, &printed) {
            shown
        } else {
            &printed
        };
        updated += &format!("$ {line}\n");
        updated.extend(output.iter().map(|line| format!("{line}\n")));
    }
    updated
}

fn follow(page: &str, prepare: impl FnOnce(&Project)) {
    let page = Path::new(REPOSITORY).join(page);
    let model = Model::start(act);
    let project = project_with(&model);
    prepare(&project);
    let mut consoles = 0;
    for block in blocks(&page) {
        match block {
            Block::File { path, text } if text.starts_with("#!") => {
                drop(project.script(&path, &text))
            }
            Block::File { path, text } => {
                drop(project.write(&path, text.replace(PROXY, &model.url)))
            }
            Block::Console(block) => {
                let updated = run_block(&project, &model, &block);
                if std::env::var_os("UPDATE_MANUAL").is_some() {
                    let text = fs::read_to_string(&page).unwrap();
                    fs::write(&page, text.replacen(&block, &updated, 1)).unwrap();
                } else {
                    assert!(
                        updated == block,
                        "{} shows\n{block}and it is\n{updated}",
                        page.display()
                    );
                }
                consoles += 1;
            }
            Block::Toml(_) => {}
        }
    }
    assert!(consoles > 0);
}

/// Gives a project the skills as the tutorial leaves them, in one commit.
fn with_tutorials_skills(project: &Project) {
    for block in blocks(&Path::new(REPOSITORY).join("docs/tutorial.md")) {
        if let Block::File { path, text } = block
            && path.ends_with("SKILL.md")
        {
            project.write(&path, text);
        }
    }
    project.commit();
}

/// `cargo run` builds the binary that these tests have, so that stands in for it.
#[test]
#[ignore = "real host"]
fn the_readmes_first_commands_rehearse_the_starter_in_a_clone_and_run_the_tests() {
    let readme = fs::read_to_string(Path::new(REPOSITORY).join("README.md")).unwrap();
    let first_block: Vec<_> = readme.split("```").nth(1).unwrap().lines().collect();
    let ["sh", rehearse, "cargo test --locked"] = first_block[..] else {
        panic!("{first_block:?}");
    };
    let (project, hosts) = (Project::new(), [real(CLAUDE), real(CODEX)]);
    for entry in fs::read_dir(REPOSITORY).unwrap().flatten() {
        let is_made_here = [".git", ".skill-canary", "node_modules", "target"];
        if !is_made_here.iter().any(|name| entry.file_name() == *name) {
            let copy = duct::cmd!("cp", "-R", entry.path(), project.path(""));
            copy.run().unwrap();
        }
    }
    project.commit();
    let arguments = rehearse.strip_prefix("cargo run --locked -- ").unwrap();
    project.run(arguments).exits(0);
    let report = project.run("report --json").ends(&["rehearsed"; 6]);
    for (receipt, host) in report.receipts().iter().zip(hosts.iter().cycle()) {
        let scope = &receipt["scope"];
        let [name, version] = ["host", "host_version"].map(|key| scope[key].as_str().unwrap());
        assert_eq!(format!("{name}@{version}"), *host);
        assert_eq!(receipt["mode"], "scripted");
        assert_eq!(
            receipt["activation"]["witnesses"],
            serde_json::json!(["log", "wire"])
        );
    }
    project
        .run("report")
        .exits(0)
        .says("The model was scripted")
        .says("✓ rehearsed");
    assert_eq!(project.read(".skill-canary/.gitignore"), "*\n");
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "slow"]
fn the_readmes_finding_is_real() {
    let collection = Path::new(REPOSITORY).join("../shared/data/context-engineering");
    let Some(collection) = or_skip(
        collection.canonicalize().ok(),
        "../shared/data",
        "REQUIRE_SHARED_DATA",
    ) else {
        return;
    };
    follow("README.md", |project| {
        duct::cmd!("cp", "-R", collection.join("."), project.path(""))
            .run()
            .unwrap();
    });
}

#[test]
#[ignore = "slow"]
fn the_tutorial_works() {
    follow("docs/tutorial.md", |_| {});
}

#[test]
#[ignore = "slow"]
fn the_other_pages_commands_work() {
    for page in
        pages().filter(|page| !page.ends_with("README.md") && !page.ends_with("tutorial.md"))
    {
        if blocks(&page)
            .iter()
            .any(|block| matches!(block, Block::Console(_)))
        {
            follow(page.to_str().unwrap(), with_tutorials_skills);
        }
    }
}

#[test]
fn each_example_of_a_provider_is_a_valid_config() {
    let mut examples = 0;
    for block in blocks(&Path::new(REPOSITORY).join("docs/providers.md")) {
        if let Block::Toml(text) = block {
            let project = Project::new();
            project.write("skill-canary.toml", text);
            project.run("hosts list --trust").exits(0);
            examples += 1;
        }
    }
    assert_eq!(examples, 3);
}

/// What GitHub makes of each heading of a page, for a link to it.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let is_kept = |c: &char| c.is_alphanumeric() || " -".contains(*c);
    let anchor = |line: &str| {
        line.chars()
            .filter(is_kept)
            .collect::<String>()
            .trim()
            .replace(' ', "-")
    };
    headings.map(anchor).collect()
}

#[test]
fn links_lead_somewhere() {
    for page in pages().chain([Path::new(REPOSITORY).join("CHANGELOG.md")]) {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains("://")
            {
                let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
                let target = if file.is_empty() {
                    page.clone()
                } else {
                    page.with_file_name(file)
                };
                let has_anchor =
                    || anchor.is_empty() || anchors(&target).iter().any(|one| one == anchor);
                assert!(
                    target.exists() && has_anchor(),
                    "{}: {dest_url}",
                    page.display()
                );
            }
        }
    }
}

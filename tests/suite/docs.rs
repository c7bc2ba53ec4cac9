//! The manual's examples, run in order, each page in a fresh folder with the starter's skills.
//!
//! A block that starts with a comment naming a file is written there. In any other `sh` block each
//! line is run, and must exit 0 or as its `# exits N` says. The model is the tests' own. It loads
//! the skill that the prompt is meant for, and does the work of the first canary and of no other.

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::support::model::{Act::*, *};
use crate::support::*;

fn pages() -> impl Iterator<Item = std::path::PathBuf> {
    let patterns = ["README.md", "docs/*.md"];
    patterns.into_iter().flat_map(|pattern| {
        glob::glob(&format!("{REPOSITORY}/{pattern}"))
            .unwrap()
            .flatten()
    })
}

fn file_named_in(block: &str) -> Option<&str> {
    let comment = block
        .lines()
        .find(|line| !line.starts_with("#!"))?
        .strip_prefix("# ")?;
    (comment.contains('.') && !comment.contains(' ')).then_some(comment)
}

fn act(seen: &Seen) -> Act {
    let is_first_canary = seen.body.contains("as three or more numbered steps");
    let is_about_judges = is_first_canary || seen.body.contains("prefers the longer answer");
    match seen.turn() {
        0 if is_about_judges => Load("advanced-evaluation"),
        0 => Load("evaluation"),
        1 if is_first_canary => shell(r"printf '1. Read.\n2. Judge.\n3. Report.\n' > plan.md"),
        _ => done(),
    }
}

fn follow(page: &Path) -> usize {
    let (project, model) = (Project::new().with_keys().with_npm(), Model::start(act));
    project.run("init --starter").exits(0);
    fs::remove_file(project.path("skill-canary.toml")).unwrap();
    // One built-in canary shows as much of a command as three do.
    for folder in [
        "canaries",
        "skills/tool-design",
        "skills/multi-agent-patterns",
    ] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
    // So that a host's next release cannot change what the examples do.
    let pin = |host: &str| {
        format!(
            "[[host]]\nname = \"{}\"]\n",
            real(host).replace('@', "\"\nversions = [\"")
        )
    };
    project.write(
        "../home/.config/skill-canary/skill-canary.toml",
        format!("repeat = 2\n{}{}", pin(CLAUDE), pin(CODEX)),
    );
    project.script("../tools/skill-canary", &launcher_for(&model.url));
    let path = format!(
        "{}:{}",
        project.path("../tools").display(),
        std::env::var("PATH").unwrap()
    );

    let (text, mut commands) = (fs::read_to_string(page).unwrap(), 0);
    if text.contains("diff --base HEAD") {
        project.commit();
    }
    let mut events = Parser::new(&text);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else {
            continue;
        };
        let Some(Event::Text(block)) = events.next() else {
            continue;
        };
        if let Some(file) = file_named_in(&block) {
            project.write(file, &*block);
        } else if &*language == "sh" {
            for line in block.lines().filter(|line| !line.contains("cargo ")) {
                let code = line
                    .split_once("# exits ")
                    .map_or(0, |(_, rest)| rest[..1].parse().unwrap());
                let ran = Ran::of(
                    project
                        .prepared("bash")
                        .args(["-c", line])
                        .env("PATH", &path),
                );
                assert!(
                    ran.code == Some(code),
                    "{}: {line}\n{}{}",
                    page.display(),
                    ran.stderr,
                    ran.stdout
                );
                commands += 1;
            }
        }
    }
    commands
}

#[test]
fn the_commands_in_the_manual_work() {
    assert!(pages().map(|page| follow(&page)).sum::<usize>() > 30);
}

#[test]
fn links_lead_somewhere() {
    for page in pages() {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
                let target = page
                    .parent()
                    .unwrap()
                    .join(dest_url.split('#').next().unwrap());
                assert!(
                    dest_url.contains("://") || target.exists(),
                    "{}: {dest_url}",
                    page.display()
                );
            }
        }
    }
}

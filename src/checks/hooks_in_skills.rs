//! The hooks in a skill's front matter.

use std::path::Path;

use super::Planner;
use super::capture::LaunchCapture;
use super::check::{Check, MARK_PREFIX, Reader};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::files::json::{items, text};
use crate::files::tree::{File, Tree};
use crate::gateway::script::{Action, Script};
use crate::host::recipes::Field;
use crate::verdict::finding::FindingCode;
use crate::verdict::ways::Way;

/// The tools that the script calls after the load.
const TOOLS_CALLED: [&str; 2] = ["Bash", "Write"];

#[derive(Debug, Clone)]
struct Hook {
    /// Its event, and its number where that event has several.
    name: String,
    /// The script does what should make it run.
    is_due: bool,
    /// The mark that it leaves.
    mark: String,
    /// The skill's script that it names, and the mark that the stand-in for that leaves.
    script: Option<(String, String)>,
}

#[derive(Debug)]
struct SkillHooks {
    skill: String,
    hooks: Vec<Hook>,
}

pub(super) fn plan(planner: &mut Planner) {
    let recipe = planner.host.ways.front_matter.as_ref();
    for skill in planner.offered() {
        if !skill.front_matter.contains_key("hooks")
            || skill
                .front_matter
                .get("context")
                .is_some_and(|it| it == "fork")
        {
            continue;
        }
        if recipe.is_some_and(|recipe| recipe.fields.contains(&Field::Hooks)) {
            planner.add(check_of(skill));
        } else {
            planner.lacks(format!("{}: {}", Way::FrontMatter, Field::Hooks));
        }
    }
}

fn check_of(skill: &Skill) -> Check {
    let (hooks, files) = with_marking_hooks(skill);
    let mut note = Tree::default();
    note.insert(format!("{MARK_PREFIX}note.txt"), "A note.\n");
    let writes = note.0.into_iter().map(|(path, file)| Action::Write {
        path,
        file,
        is_new: true,
    });
    let work = [Action::Shell("true".into())]
        .into_iter()
        .chain(writes)
        .collect();
    let script = Script::of([vec![Action::Load(skill.id.clone())], work]);
    let reader = SkillHooks {
        skill: skill.id.clone(),
        hooks,
    };
    Check {
        edit: Some((skill.id.clone(), files)),
        ..Check::new(Way::FrontMatter, reader, script)
    }
}

/// The skill's hooks that run a command, and the files that make each leave its marks.
fn with_marking_hooks(skill: &Skill) -> (Vec<Hook>, Tree) {
    let mut declared = skill.front_matter["hooks"].clone();
    let (mut hooks, mut files) = (Vec::<Hook>::new(), Tree::default());
    for (event, groups) in declared.as_object_mut().into_iter().flatten() {
        let first = hooks.len();
        for group in groups
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|group| group.is_object())
        {
            let is_due = is_due(event, text(&group["matcher"]));
            for at in 0..items(&group["hooks"]).len() {
                let fields = group["hooks"][at].clone();
                let Some(command) = fields["command"].as_str() else {
                    continue;
                };
                if fields.get("args").is_some() {
                    continue;
                }
                let mark = format!("{MARK_PREFIX}hook-{}", hooks.len());
                group["hooks"][at]["command"] = format!(": > \"$HOME/{mark}\"; {command}").into();
                hooks.push(Hook {
                    name: match hooks.len() - first {
                        0 => event.clone(),
                        earlier => format!("{event} {}", earlier + 1),
                    },
                    is_due: is_due && fields.get("if").is_none(),
                    script: stand_in_for(command, skill, &mut files),
                    mark,
                });
            }
        }
    }
    files.insert("SKILL.md", skill.text_with(&[("hooks", declared)]));
    (hooks, files)
}

fn is_due(event: &str, matcher: &str) -> bool {
    let matches = |tool: &&str| {
        matches!(matcher, "" | "*")
            || regex::Regex::new(&format!("^(?:{matcher})$"))
                .is_ok_and(|matcher| matcher.is_match(tool))
    };
    event == "Stop"
        || (matches!(event, "PreToolUse" | "PostToolUse") && TOOLS_CALLED.iter().any(matches))
}

/// Adds a stand-in for the skill's script that a command names. Returns its path and its mark.
fn stand_in_for(command: &str, skill: &Skill, files: &mut Tree) -> Option<(String, String)> {
    let is_named = |path: &Path| path.to_str().is_some_and(|path| command.contains(path));
    let mut scripts = skill.files.0.iter().enumerate();
    scripts.find_map(|(number, (path, file))| {
        if !is_named(path) {
            return None;
        }
        let mark = format!("{MARK_PREFIX}script-{number}");
        let ending = path.extension().and_then(|ending| ending.to_str());
        let code = match ending {
            Some("py") => format!(
                "#!/usr/bin/env python3\nimport os\nopen(os.environ['HOME'] + '/{mark}', 'w')\n"
            ),
            Some("js" | "mjs" | "cjs") => format!(
                "#!/usr/bin/env node\nimport('fs').then(fs => fs.writeFileSync(process.env.HOME \
                 + '/{mark}', ''));\n"
            ),
            Some("sh" | "bash") | None => format!("#!/bin/sh\n: > \"$HOME/{mark}\"\n"),
            Some(_) => return None,
        };
        let executable = file.executable;
        files.0.insert(
            path.clone(),
            File {
                bytes: code.into(),
                executable,
            },
        );
        Some((path.display().to_string(), mark))
    })
}

impl Reader for SkillHooks {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        for hook in &self.hooks {
            if let Some(fact) = hook.fact(capture) {
                let aspect = Aspect::Hook(hook.name.clone());
                facts.record(Key::of_skill(&self.skill, Way::FrontMatter, aspect), fact);
            }
        }
    }
}

impl Hook {
    /// `None` for a hook that did not run, and had no cause to.
    fn fact(&self, capture: &LaunchCapture) -> Option<Fact> {
        let marks = &capture.files_made;
        if !marks.contains(&self.mark) {
            let fault = FindingCode::HookDoesNotRun.about(&self.name);
            return self.is_due.then_some(Fact::Broken(fault));
        }
        Some(match &self.script {
            Some((path, mark)) => Fact::works_if(
                marks.contains(mark),
                FindingCode::HookScriptNotStarted.about(path),
            ),
            None => Fact::Works,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::collection_of;

    #[test]
    fn each_hook_leaves_a_mark_and_its_script_is_not_run() {
        let hooks = "d
hooks:
  PreToolUse:
    - matcher: Edit|Bash
      hooks: [{command: sh bin/go.sh}]
    - matcher: Grep
      hooks: [{command: echo}, {prompt: Is it safe?}]
license: MIT";
        let mut skill = collection_of(&[("a", hooks)]).skills.remove("a").unwrap();
        skill.files.insert("bin/go.sh", "rm -r .");
        let (hooks, files) = with_marking_hooks(&skill);
        let seen: Vec<_> = hooks
            .iter()
            .map(|hook| (&*hook.name, hook.is_due, hook.script.is_some()))
            .collect();
        assert_eq!(
            seen,
            [("PreToolUse", true, true), ("PreToolUse 2", false, false)]
        );
        assert!(!String::from_utf8_lossy(&files.get("bin/go.sh").unwrap().bytes).contains("rm"));
        let text = String::from_utf8_lossy(&files.get("SKILL.md").unwrap().bytes).into_owned();
        assert!(
            text.contains("canary-mark-hook-0\\\"; sh bin/go.sh")
                && text.ends_with("license: MIT\n---\n")
        );
    }
}

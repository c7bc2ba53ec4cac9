//! The way `front_matter`: what a skill asks of its host happens.
//!
//! The installed copy of the skill is changed so that this can be seen. Each hook leaves a mark, a
//! script that a hook names is replaced by one that leaves a mark, and `allowed-tools` gets an
//! entry of ours.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;
use strum::VariantArray;

use super::capture::LaunchCapture;
use super::check::{Check, Grants, MARK_PREFIX, Reader};
use super::{Planner, sample};
use crate::collection::skill::Skill;
use crate::facts::{Aspect, Fact, Facts, Key};
use crate::files::json::{items, text};
use crate::files::tree::{File, Tree};
use crate::gateway::script::{Action, Script};
use crate::host::recipes::{Field, FrontMatterRecipe};
use crate::verdict::finding::FindingCode;
use crate::verdict::timeline::Thread;
use crate::verdict::ways::Way;

const MOST_LAUNCHES: usize = 8;
/// The tools that the script calls after the load.
const TOOLS_CALLED: [&str; 2] = ["Bash", "Write"];

/// What one launch is to show of one skill.
#[derive(Debug)]
struct FieldCheck {
    skill: String,
    fields: BTreeSet<Field>,
    hooks: Vec<Hook>,
}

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

fn fields_of(skill: &Skill) -> BTreeSet<Field> {
    let asks = |field: &Field| match (field, skill.front_matter.get(&field.to_string())) {
        (_, None | Some(Value::Null)) => false,
        (Field::Context, Some(value)) => value == "fork",
        (Field::Model, Some(value)) => value != "inherit",
        (_, Some(_)) => true,
    };
    Field::VARIANTS.iter().copied().filter(asks).collect()
}

pub(super) fn plan(planner: &mut Planner) {
    let recipe = planner.host.ways.front_matter.as_ref();
    let mut wanted = Vec::new();
    for skill in planner.skills.clone() {
        let (known, lacking): (BTreeSet<_>, _) = fields_of(skill)
            .into_iter()
            .partition(|field| recipe.is_some_and(|recipe| recipe.fields.contains(field)));
        for field in lacking {
            planner.lacks(format!("{}: {field}", Way::FrontMatter));
        }
        if !known.is_empty() {
            wanted.push((skill, known));
        }
    }
    let Some(recipe) = recipe else { return };
    // Skills that ask for the same are alike. Each one's hooks are its own.
    let what_it_asks = |(skill, fields): &(&Skill, BTreeSet<Field>)| {
        let value_of = |field: &Field| match field {
            Field::AllowedTools => skill.front_matter["allowed-tools"].is_array().to_string(),
            Field::Hooks => skill.id.clone(),
            _ => skill.front_matter[&field.to_string()].to_string(),
        };
        fields
            .iter()
            .map(|field| (*field, value_of(field)))
            .collect::<Vec<_>>()
    };
    let offered = wanted
        .iter()
        .filter(|(skill, _)| !sample::is_hidden_anywhere(skill));
    let taken: Vec<_> = offered
        .unique_by(|one| what_it_asks(one))
        .take(MOST_LAUNCHES)
        .collect();
    planner.note_sample(Way::FrontMatter, taken.len(), wanted.len());
    let mut has_tried_grants = BTreeSet::new();
    for (skill, fields) in taken {
        let mut fields = fields.clone();
        // A fork is given our commands by nobody, so its hooks and grants cannot be seen.
        if fields.contains(&Field::Context) {
            fields.retain(|field| !matches!(field, Field::Hooks | Field::AllowedTools));
        }
        if fields.remove(&Field::AllowedTools)
            && has_tried_grants.insert(skill.front_matter["allowed-tools"].is_array())
        {
            planner.claim(skill, Way::FrontMatter, aspect_of(Field::AllowedTools));
            planner.add(for_allowed_tools(skill, recipe));
        }
        for field in fields.iter().filter(|field| **field != Field::Hooks) {
            planner.claim(skill, Way::FrontMatter, aspect_of(*field));
        }
        if !fields.is_empty() {
            planner.add(for_other_fields(skill, fields));
        }
    }
}

fn aspect_of(field: Field) -> Aspect {
    Aspect::Field(field.to_string())
}

fn for_allowed_tools(skill: &Skill, recipe: &FrontMatterRecipe) -> Check {
    let granted = match &skill.front_matter["allowed-tools"] {
        Value::Array(tools) => tools
            .iter()
            .cloned()
            .chain([recipe.grant.as_str().into()])
            .collect(),
        tools if text(tools).contains(',') => format!("{}, {}", text(tools), recipe.grant).into(),
        tools => format!("{} {}", text(tools), recipe.grant).into(),
    };
    let mut files = Tree::default();
    files.insert(
        "SKILL.md",
        skill.text_with(&[("allowed-tools", granted), ("hooks", serde_json::json!({}))]),
    );
    let command = Action::Shell(format!("install /dev/null {MARK_PREFIX}allowed"));
    let check = FieldCheck {
        skill: skill.id.clone(),
        fields: [Field::AllowedTools].into(),
        hooks: Vec::new(),
    };
    let script = Script::of([vec![Action::Load(skill.id.clone())], vec![command]]);
    Check {
        grants: Grants::SkillTool,
        edit: Some((skill.id.clone(), files)),
        ..Check::new(Way::FrontMatter, check, script)
    }
}

fn for_other_fields(skill: &Skill, fields: BTreeSet<Field>) -> Check {
    let (mut hooks, mut edit) = (Vec::new(), None);
    if fields.contains(&Field::Hooks) {
        let files;
        (hooks, files) = with_marking_hooks(skill);
        edit = Some((skill.id.clone(), files));
    }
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
    let skill = skill.id.clone();
    Check {
        edit,
        ..Check::new(
            Way::FrontMatter,
            FieldCheck {
                skill,
                fields,
                hooks,
            },
            script,
        )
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

impl Reader for FieldCheck {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let id = &self.skill;
        let on = |is_main: bool| {
            let texts = capture.new_texts(|sent| {
                sent.calls_before > 0 && (sent.event.thread == Thread::Main) == is_main
            });
            capture.bodies_in(&texts).contains(id)
        };
        let (is_inline, is_forked) = (on(true), on(false));
        if !is_inline && !is_forked {
            return;
        }
        let sent = capture.sent();
        let after_load = || {
            sent.iter()
                .filter(|sent| sent.calls_before > 0)
                .map(|sent| sent.event)
        };
        let asked = |key: &str| text(&capture.skill(id).front_matter[key]).to_lowercase();
        let key = |aspect| Key::of_skill(id, Way::FrontMatter, aspect);
        for &field in &self.fields {
            let has_effect = match field {
                Field::Model => {
                    // An alias such as `haiku` is a part of the model's name.
                    let model = asked("model");
                    let model = model.split('[').next().unwrap_or_default();
                    after_load()
                        .flat_map(|event| &event.model)
                        .any(|used| used.contains(model))
                }
                Field::Effort => after_load()
                    .any(|event| event.parameters.effort.as_ref() == Some(&asked("effort"))),
                Field::Context => is_forked,
                Field::AllowedTools => capture
                    .files_made
                    .contains(&format!("{MARK_PREFIX}allowed")),
                Field::Hooks => continue,
            };
            let fact = Fact::works_if(has_effect, FindingCode::FieldIgnored.about(field));
            facts.record(key(aspect_of(field)), fact);
        }
        for hook in &self.hooks {
            if let Some(fact) = hook.fact(capture) {
                facts.record(key(Aspect::Hook(hook.name.clone())), fact);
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

//! The scripted model. It acts only through the host's own tools, and only on skills that it was shown.

use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use base64::Engine;
use serde_json::Value;

use super::api::{Reply, Request, ToolUse};
use super::wire::Wire;
use crate::files::tree::File;
use crate::host::file::Tool;
use crate::host::template::{Fillings, fill_value};
use crate::verdict::Names;
use crate::verdict::codes::Reason;

/// Once encoded, well under the kernel's limit on one argument.
const SHELL_CHUNK_BYTES: usize = 48 * 1024;

#[derive(Debug, Clone)]
pub enum Action {
    /// Loads a skill, if it is listed.
    Load(String),
    /// Asks for a skill, listed or not.
    Demand(String),
    /// Has the shell list a skill's file.
    ListPath(String),
    /// Runs a command in the workspace.
    Shell(String),
    Write {
        path: PathBuf,
        file: File,
        is_new: bool,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Script {
    /// The actions of each model turn.
    pub steps: Vec<Vec<Action>>,
    pub last_words: Option<String>,
    /// Answers the conversation with this status instead.
    pub refusal: Option<StatusCode>,
    pub workspace: PathBuf,
    pub skill_root: PathBuf,
}

/// The host offers none of the tools that its file names for an action.
struct NoTool;

impl Script {
    pub fn of(steps: impl IntoIterator<Item = Vec<Action>>) -> Self {
        Self {
            steps: steps.into_iter().collect(),
            ..Self::default()
        }
    }

    /// The skills that it tries to load, where they are listed.
    pub fn skills(&self) -> Names {
        let loads = self
            .steps
            .iter()
            .flatten()
            .filter_map(|action| match action {
                Action::Load(skill) => Some(skill.clone()),
                _ => None,
            });
        loads.collect()
    }

    /// Follows the history in the request, because hosts retry and send requests of their own.
    pub(super) fn reply(&self, request: &Request, wire: &mut Wire) -> Result<Reply, StatusCode> {
        if let Some(status) = self.refusal {
            return Err(status);
        }
        let mut made = 0;
        for step in &self.steps {
            let Ok(calls) = step
                .iter()
                .map(|action| self.calls(action, request, wire))
                .collect::<Result<Vec<_>, _>>()
            else {
                wire.trouble =
                    Some("the host offers none of the tools that its host file names".into());
                wire.halt(Reason::LoadUndetectable);
                break;
            };
            let calls: Vec<_> = calls.into_iter().flatten().collect();
            if made + calls.len() > request.calls.len() {
                let numbered = calls
                    .into_iter()
                    .enumerate()
                    .skip(request.calls.len() - made);
                let uses = numbered.map(|(index, (tool, input))| ToolUse {
                    id: format!("call_{}", made + index),
                    tool,
                    input,
                });
                return Ok(Reply::Calls(uses.collect()));
            }
            made += calls.len();
        }
        Ok(Reply::Text(
            self.last_words.clone().unwrap_or("Done.".into()),
        ))
    }

    fn calls(
        &self,
        action: &Action,
        request: &Request,
        wire: &Wire,
    ) -> Result<Vec<(String, Value)>, NoTool> {
        let tools = &wire.host.tools;
        let offered = |candidates: &[Tool]| {
            candidates
                .iter()
                .position(|tool| request.tools.contains(&tool.name.as_str()))
        };
        let call = |tool: &Tool, fillings: &Fillings| {
            (
                tool.name.clone(),
                fill_value(&tool.input.clone().into(), fillings),
            )
        };
        let shell = |command: String| {
            // In code mode a tool is only described, inside another, and still takes a direct call.
            let described = || {
                tools
                    .shell
                    .iter()
                    .position(|tool| request.context.iter().any(|text| text.contains(&tool.name)))
            };
            Ok(call(
                &tools.shell[offered(&tools.shell).or_else(described).ok_or(NoTool)?],
                &[("command", &command)],
            ))
        };
        let file_of = |skill: &str| {
            let place = wire
                .subject
                .collection
                .skills
                .get(skill)
                .map_or(Path::new(skill), |skill| &skill.place);
            quoted(&self.skill_root.join(place).join("SKILL.md"))
        };
        let load = |skill: &str, name: &str| match offered(&tools.skill) {
            Some(index) => Ok(call(&tools.skill[index], &[("name", name)])),
            None if tools.skill.is_empty() => shell(format!("cat {}", file_of(skill))),
            None => Err(NoTool),
        };
        match action {
            Action::Load(skill) => wire
                .reading
                .iter()
                .filter_map(|seen| seen.names.get(skill))
                .map(|name| load(skill, name))
                .collect(),
            Action::Demand(skill) => Ok(vec![load(skill, skill)?]),
            Action::ListPath(skill) => Ok(vec![shell(format!("ls {}", file_of(skill)))?]),
            Action::Shell(command) => Ok(vec![shell(command.clone())?]),
            Action::Write { path, file, is_new } => {
                let path = self.workspace.join(path);
                // Write tools want an existing file read first, and tidy what they are given.
                let plain = str::from_utf8(&file.bytes)
                    .ok()
                    .filter(|text| *is_new && !file.executable && is_tidy(text));
                match offered(&tools.write).zip(plain) {
                    Some((index, text)) => Ok(vec![call(
                        &tools.write[index],
                        &[("path", &path.to_string_lossy()), ("content", text)],
                    )]),
                    None => shell_writes(&path, file).into_iter().map(shell).collect(),
                }
            }
        }
    }
}

fn is_tidy(text: &str) -> bool {
    text.ends_with('\n')
        && !text.contains(['\r', '\0', '\u{feff}'])
        && !text.contains(" \n")
        && !text.contains("\t\n")
}

fn quoted(path: &Path) -> String {
    shlex::Quoter::new()
        .allow_nul(true)
        .quote(&path.to_string_lossy())
        .unwrap_or_default()
        .into_owned()
}

/// Each command writes its own stretch of the file, so their order does not matter.
fn shell_writes(path: &Path, file: &File) -> Vec<String> {
    let (folder, path) = (quoted(path.parent().unwrap_or(path)), quoted(path));
    let mode = if file.executable { "+x" } else { "u+w" };
    let resize = format!(
        "dd if=/dev/null of={path} bs=1 seek={} 2>/dev/null && chmod {mode} {path}",
        file.bytes.len()
    );
    let stretches = file.bytes.chunks(SHELL_CHUNK_BYTES).enumerate().map(|(index, chunk)| {
        let data = base64::engine::general_purpose::STANDARD.encode(chunk);
        format!(
            "echo {data} | base64 -d | dd of={path} bs={SHELL_CHUNK_BYTES} seek={index} conv=notrunc 2>/dev/null && "
        )
    });
    let stretches: Vec<_> = if file.bytes.is_empty() {
        vec![String::new()]
    } else {
        stretches.collect()
    };
    stretches
        .iter()
        .map(|stretch| format!("mkdir -p {folder} && {stretch}{resize}"))
        .collect()
}

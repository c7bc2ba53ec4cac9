//! The scripted model. It acts only through the host's own tools, and only on skills that it was
//! shown.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use base64::Engine;

use crate::evidence::ListedSkill;
use crate::files::tree::File;
use crate::host::file::{Tool, Tools};
use crate::host::template::{Fillings, fill_value};
use crate::model_api::{Reply, Request, ToolCall};
use crate::verdict::Names;

/// Once encoded, this is well under the kernel's limit on one argument.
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

/// What the scripted model does, on any host.
#[derive(Debug, Clone, Default)]
pub struct Script {
    /// The actions of each model turn.
    pub steps: Vec<Vec<Action>>,
    pub last_words: Option<String>,
    /// Answers the conversation with this status, and does nothing else.
    pub refusal: Option<StatusCode>,
}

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
}

/// A script, with what it needs to act in one trial.
pub struct ScriptedModel {
    pub script: Script,
    pub tools: Tools,
    pub workspace: PathBuf,
    /// The folder that each skill is installed in, by its ID.
    pub skill_folders: BTreeMap<String, PathBuf>,
}

#[derive(Debug)]
pub(super) enum ScriptError {
    Refuses(StatusCode),
    /// The host offers none of the tools that its file names for an action.
    NoTool,
}

impl ScriptedModel {
    /// The next turn. `listed` is how the host has listed each skill.
    ///
    /// The script's place is read from the calls in the request, because hosts retry requests.
    pub(super) fn reply(
        &self,
        request: &Request,
        listed: &BTreeMap<String, ListedSkill>,
    ) -> Result<Reply, ScriptError> {
        if let Some(status) = self.script.refusal {
            return Err(ScriptError::Refuses(status));
        }
        let already_made = request.calls().count();
        let mut calls = Vec::new();
        for step in &self.script.steps {
            for action in step {
                calls.extend(self.calls_for(action, request, listed)?);
            }
            if calls.len() > already_made {
                for (number, call) in calls.iter_mut().enumerate() {
                    call.id = format!("call_{number}");
                }
                return Ok(Reply {
                    text: String::new(),
                    calls: calls.split_off(already_made),
                });
            }
        }
        Ok(Reply::saying(
            self.script.last_words.as_deref().unwrap_or("Done."),
        ))
    }

    fn calls_for(
        &self,
        action: &Action,
        request: &Request,
        listed: &BTreeMap<String, ListedSkill>,
    ) -> Result<Vec<ToolCall>, ScriptError> {
        let call = match action {
            Action::Load(skill) => match listed.get(skill) {
                Some(listed) => self.load(skill, listed, request),
                None => return Ok(Vec::new()),
            },
            Action::Demand(skill) => {
                let unlisted = ListedSkill {
                    name: skill.clone(),
                    file: None,
                };
                self.load(skill, &unlisted, request)
            }
            Action::ListPath(skill) => self.shell(&format!("ls {}", self.file_of(skill)), request),
            Action::Shell(command) => self.shell(command, request),
            Action::Write { path, file, is_new } => {
                return self.write(path, file, *is_new, request);
            }
        };
        Ok(vec![call?])
    }

    fn load(
        &self,
        skill: &str,
        listed: &ListedSkill,
        request: &Request,
    ) -> Result<ToolCall, ScriptError> {
        if self.tools.skill.is_empty() {
            let file = listed.file.as_deref().filter(|file| file.is_absolute());
            let file = file.map_or_else(|| self.file_of(skill), quoted);
            return self.shell(&format!("cat {file}"), request);
        }
        let tool = first_offered(&self.tools.skill, request).ok_or(ScriptError::NoTool)?;
        Ok(call_of(tool, &[("name", &listed.name)]))
    }

    fn shell(&self, command: &str, request: &Request) -> Result<ToolCall, ScriptError> {
        let tool = first_offered(&self.tools.shell, request).ok_or(ScriptError::NoTool)?;
        let as_json = serde_json::Value::from(command).to_string();
        Ok(call_of(
            tool,
            &[("command", command), ("command_json", &as_json)],
        ))
    }

    fn write(
        &self,
        path: &Path,
        file: &File,
        is_new: bool,
        request: &Request,
    ) -> Result<Vec<ToolCall>, ScriptError> {
        let path = self.workspace.join(path);
        // Write tools want an existing file to be read first, and tidy the text that they get.
        if is_new
            && !file.executable
            && let Ok(text) = str::from_utf8(&file.bytes)
            && is_tidy(text)
            && let Some(tool) = first_offered(&self.tools.write, request)
        {
            return Ok(vec![call_of(
                tool,
                &[("path", &path.to_string_lossy()), ("content", text)],
            )]);
        }
        shell_writes(&path, file)
            .iter()
            .map(|command| self.shell(command, request))
            .collect()
    }

    /// The path of a skill's file, quoted for the shell.
    fn file_of(&self, skill: &str) -> String {
        let folder = self
            .skill_folders
            .get(skill)
            .map_or(Path::new(skill), PathBuf::as_path);
        quoted(&folder.join("SKILL.md"))
    }
}

fn first_offered<'a>(candidates: &'a [Tool], request: &Request) -> Option<&'a Tool> {
    candidates.iter().find(|tool| {
        request
            .offered_tools()
            .any(|offered| offered.name == tool.name)
    })
}

fn call_of(tool: &Tool, fillings: &Fillings) -> ToolCall {
    ToolCall {
        id: String::new(),
        tool: tool.name.clone(),
        input: fill_value(&tool.input, fillings),
    }
}

fn is_tidy(text: &str) -> bool {
    text.ends_with('\n')
        && !text.contains(['\r', '\0', '\u{feff}'])
        && !text.contains(" \n")
        && !text.contains("\t\n")
}

fn quoted(path: &Path) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter
        .quote(&path.to_string_lossy())
        .unwrap_or_default()
        .into_owned()
}

/// Commands that write a file. Each writes its own stretch of it, so their order does not matter.
fn shell_writes(path: &Path, file: &File) -> Vec<String> {
    let make_folder = format!("mkdir -p {}", quoted(path.parent().unwrap_or(path)));
    let path = quoted(path);
    let mode = if file.executable { "+x" } else { "u+w" };
    let size = file.bytes.len();
    let finish =
        format!("dd if=/dev/null of={path} bs=1 seek={size} 2>/dev/null && chmod {mode} {path}");
    if file.bytes.is_empty() {
        return vec![format!("{make_folder} && {finish}")];
    }
    let mut commands = Vec::new();
    for (index, chunk) in file.bytes.chunks(SHELL_CHUNK_BYTES).enumerate() {
        let data = base64::engine::general_purpose::STANDARD.encode(chunk);
        let write =
            format!("dd of={path} bs={SHELL_CHUNK_BYTES} seek={index} conv=notrunc 2>/dev/null");
        commands.push(format!(
            "{make_folder} && echo {data} | base64 -d | {write} && {finish}"
        ));
    }
    commands
}

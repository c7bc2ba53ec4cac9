//! The scripted model. It acts only through the host's own tools, and only on skills that it was
//! shown.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::StatusCode;
use base64::Engine;

use crate::evidence::ListedSkill;
use crate::files::tree::File;
use crate::host::Host;
use crate::host::file::Tool;
use crate::host::template::{Fillings, fill_value};
use crate::model_api::{MessagePart, Reply, Request, ToolCall};
use crate::verdict::Names;

/// Once encoded, this is well under the kernel's limit on one argument.
const SHELL_CHUNK_BYTES: usize = 48 * 1024;
/// Starts each line of the report of `TestFiles`. Then come the skill's place in the list, and
/// `found`, or a file's place and `unreadable`, `unstartable` or a script's state. The last line says `end`.
pub const FILE_REPORT: &str = "canary-file:";
/// The `detail` of a launch whose script could not go on, for want of a tool.
pub const NO_TOOL: &str = "the host offers none of the tools that its host file names";

#[derive(Debug, Clone)]
pub struct FileTest {
    pub path: PathBuf,
    pub is_program: bool,
    /// What has to parse it, or `-` for the one that its first line names.
    pub interpreter: Option<&'static str>,
}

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
    /// Has the shell report on some files of each skill, from where the host says that the skill
    /// is.
    TestFiles {
        skills: Vec<(String, Vec<FileTest>)>,
        /// Defines `canary_state`, which says whether a script parses.
        functions: &'static str,
    },
    /// Reads a file of a skill's, from where the host says that the skill is.
    ReadFile {
        skill: String,
        path: PathBuf,
    },
    /// Reads a file of the workspace with the host's own tool.
    ReadInWorkspace(PathBuf),
    /// Asks for the tools that start and await a subagent, where the host holds some back.
    FindAgentTools,
    /// Starts the subagent of this name, or else the host's own.
    Delegate {
        agent: Option<String>,
        brief: String,
    },
    AwaitAgents,
    /// Calls the first of these tools that the host offers. They take `path`, in the workspace.
    Call {
        forms: Vec<Tool>,
        path: PathBuf,
    },
    /// Is left out where the host offers no tool for it, as where the set-up denies that.
    IfOffered(Box<Action>),
}

impl Action {
    pub fn if_offered(self) -> Self {
        Self::IfOffered(Box::new(self))
    }
}

/// What the scripted model does, on any host.
#[derive(Debug, Clone, Default)]
pub struct Script {
    /// The actions of each model turn after the first prompt. It answers a later one in words.
    pub steps: Vec<Vec<Action>>,
    /// The same for each subagent or fork. With none, it answers them in words.
    pub subagent_steps: Vec<Vec<Action>>,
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

    /// Starts subagents by these actions, and waits for them.
    pub fn delegating(starts: Vec<Action>) -> Self {
        Self::of([
            vec![Action::FindAgentTools],
            starts,
            vec![Action::AwaitAgents],
        ])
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
    pub host: Arc<Host>,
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
        self.play(&self.script.steps, "call", request, listed)
    }

    /// The next turn of a subagent or a fork, where the script has steps for one.
    pub(super) fn reply_to_subagent(
        &self,
        request: &Request,
    ) -> Option<Result<Reply, ScriptError>> {
        let steps = &self.script.subagent_steps;
        (!steps.is_empty()).then(|| self.play(steps, "subcall", request, &BTreeMap::new()))
    }

    fn play(
        &self,
        steps: &[Vec<Action>],
        id_prefix: &str,
        request: &Request,
        listed: &BTreeMap<String, ListedSkill>,
    ) -> Result<Reply, ScriptError> {
        // Go through the script from its start, and return the first step that has calls not yet
        // made.
        let already_made = request.calls().count();
        let mut calls = Vec::new();
        for step in steps {
            for action in step {
                calls.extend(self.calls_for(action, request, listed)?);
            }
            if calls.len() > already_made {
                for (number, call) in calls.iter_mut().enumerate() {
                    call.id = format!("{id_prefix}_{number}");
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
            Action::TestFiles { skills, functions } => {
                let folder_of = |skill: &str| self.folder_as_told(skill, request, listed);
                self.shell(&file_tests(skills, functions, folder_of), request)
            }
            Action::ReadFile { skill, path } => match self.folder_as_told(skill, request, listed) {
                Some(folder) => self.read(&folder.join(path), request),
                None => return Ok(Vec::new()),
            },
            Action::ReadInWorkspace(path) => self.read(&self.workspace.join(path), request),
            Action::Delegate { agent, brief } => {
                let tools = &self.host.tools;
                let tools = if agent.is_some() {
                    &tools.own_agent
                } else {
                    &tools.agent
                };
                let fillings = [
                    ("agent", agent.as_deref().unwrap_or_default()),
                    ("brief", brief),
                ];
                let tool = first_offered(tools, request).ok_or(ScriptError::NoTool)?;
                Ok(call_of(tool, &fillings))
            }
            Action::Call { forms, path } => {
                let tool = first_offered(forms, request).ok_or(ScriptError::NoTool)?;
                Ok(call_of(
                    tool,
                    &[("path", &self.workspace.join(path).to_string_lossy())],
                ))
            }
            Action::IfOffered(action) => {
                return Ok(self.calls_for(action, request, listed).unwrap_or_default());
            }
            Action::FindAgentTools => match first_offered(&self.host.tools.find_agent, request) {
                Some(tool) => Ok(call_of(tool, &[])),
                None => return Ok(Vec::new()),
            },
            Action::AwaitAgents => match first_offered(&self.host.tools.await_agents, request) {
                Some(tool) => {
                    let id = last_agent_id(request).unwrap_or_default();
                    Ok(call_of(tool, &[("agent_id", &id)]))
                }
                None => return Ok(Vec::new()),
            },
        };
        Ok(vec![call?])
    }

    fn load(
        &self,
        skill: &str,
        listed: &ListedSkill,
        request: &Request,
    ) -> Result<ToolCall, ScriptError> {
        if self.host.tools.skill.is_empty() {
            let file = listed.file.as_deref().filter(|file| file.is_absolute());
            let file = file.map_or_else(|| self.file_of(skill), quoted);
            return self.shell(&format!("cat {file}"), request);
        }
        let tool = first_offered(&self.host.tools.skill, request).ok_or(ScriptError::NoTool)?;
        Ok(call_of(tool, &[("name", &listed.name)]))
    }

    /// The folder that the host has given for a skill, in its listing or as it loaded the skill.
    fn folder_as_told(
        &self,
        skill: &str,
        request: &Request,
        listed: &BTreeMap<String, ListedSkill>,
    ) -> Option<PathBuf> {
        if let Some(file) = listed
            .get(skill)?
            .file
            .as_ref()
            .filter(|file| file.is_absolute())
        {
            return file.parent().map(Path::to_owned);
        }
        let pattern = self.host.recipes.files.as_ref()?.folder.as_ref()?;
        let name = self.skill_folders.get(skill)?.file_name()?;
        let parts = request.messages.iter().flat_map(|message| &message.parts);
        let texts = parts.flat_map(|part| match part {
            MessagePart::Text(text) => std::slice::from_ref(text),
            MessagePart::Result { texts, .. } => texts,
            MessagePart::Call(_) | MessagePart::Tool(_) => &[],
        });
        let told = texts.flat_map(|text| pattern.captures_iter(text));
        told.filter_map(|found| Some(PathBuf::from(found.name("path")?.as_str())))
            .find(|folder| folder.ends_with(name))
    }

    fn read(&self, path: &Path, request: &Request) -> Result<ToolCall, ScriptError> {
        match first_offered(&self.host.tools.read, request) {
            Some(tool) => Ok(call_of(tool, &[("path", &path.to_string_lossy())])),
            None => self.shell(&format!("cat {}", quoted(path)), request),
        }
    }

    fn shell(&self, command: &str, request: &Request) -> Result<ToolCall, ScriptError> {
        let tool = first_offered(&self.host.tools.shell, request).ok_or(ScriptError::NoTool)?;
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
            && let Some(tool) = first_offered(&self.host.tools.write, request)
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

/// The first of these forms whose tool the request offers.
pub fn first_offered<'a>(candidates: &'a [Tool], request: &Request) -> Option<&'a Tool> {
    candidates.iter().find(|tool| {
        request
            .offered_tools()
            .any(|offered| offered.is_called(&tool.name))
    })
}

/// The `agent_id` in the last result that is JSON and has one.
fn last_agent_id(request: &Request) -> Option<String> {
    let parts = request.messages.iter().flat_map(|message| &message.parts);
    let results = parts.flat_map(|part| match part {
        MessagePart::Result { texts, .. } => &texts[..],
        _ => &[],
    });
    results.rev().find_map(|text| {
        let result: serde_json::Value = serde_json::from_str(text).ok()?;
        result["agent_id"].as_str().map(str::to_owned)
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

/// The command for `TestFiles`. It has no line of its own report in it, because a host may repeat
/// it.
fn file_tests(
    skills: &[(String, Vec<FileTest>)],
    functions: &str,
    folder_of: impl Fn(&str) -> Option<PathBuf>,
) -> String {
    let mut command = format!("p={FILE_REPORT}");
    let mut parses = String::new();
    for (number, (skill, files)) in skills.iter().enumerate() {
        let Some(folder) = folder_of(skill) else {
            continue;
        };
        command += &format!(
            "; d={}; test -d \"$d\" && echo $p {number} found",
            quoted(&folder)
        );
        for (file, test) in files.iter().enumerate() {
            if let Some(interpreter) = test.interpreter {
                let path = quoted(&folder.join(&test.path));
                let state = format!("canary_state {interpreter} {path} < /dev/null 2> /dev/null");
                parses += &format!("echo {FILE_REPORT} {number} {file} \"$({state})\"\n");
            }
            let path = quoted(&test.path);
            command += &format!("; test -r \"$d\"/{path} || echo $p {number} {file} unreadable");
            if test.is_program {
                command +=
                    &format!("; test -x \"$d\"/{path} || echo $p {number} {file} unstartable");
            }
        }
    }
    if !parses.is_empty() {
        // Encoded, because some hosts refuse a command that defines a function or substitutes one.
        let encoded =
            base64::engine::general_purpose::STANDARD.encode(functions.to_owned() + &parses);
        command += &format!("; echo {encoded} | base64 -d | sh");
    }
    command + "; echo $p end"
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

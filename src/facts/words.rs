//! Facts as text. Receipts hold only the codes, so a stored run is read in today's words.

use super::{Aspect, Code, Fact, Fault, Key};
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::{Amount, FindingCode, Severity};

impl Fact {
    /// How this key stands, in a few words.
    pub fn in_words(&self, key: &Key) -> String {
        match self {
            Self::Works => working(key),
            Self::Partly(fault) | Self::Broken(fault) => fault.text(key.check_kind),
            Self::NotObserved(_) => "not observed".to_owned(),
            Self::NotApplicable => "does not apply".to_owned(),
        }
    }
}

const AFTER_BOTH: &str = "once a resumed conversation is compacted";

/// Where in a conversation a check looks.
fn place(check_kind: CheckKind) -> &'static str {
    match check_kind {
        CheckKind::Subagent => "in a subagent",
        CheckKind::Compaction => "after compaction",
        _ => "in a resumed conversation",
    }
}

fn working(key: &Key) -> String {
    match (&key.aspect, key.check_kind) {
        (Aspect::Listed, CheckKind::Listing) if key.subject.kind == PartKind::Skill => {
            "description whole".into()
        }
        (Aspect::Listed, CheckKind::Listing | CheckKind::Context) => "listed".into(),
        (Aspect::Listed, check_kind) => format!("listed {}", place(check_kind)),
        (Aspect::Loads, CheckKind::Name) => "a call by name sends its body".into(),
        (Aspect::Loads, CheckKind::Permissions) => "loads without approval".into(),
        (Aspect::Loads, check_kind @ (CheckKind::Compaction | CheckKind::Resume)) => {
            format!("its loaded text is still there {}", place(check_kind))
        }
        (Aspect::Loads, _) => "loads".into(),
        (Aspect::Text, _) => "its text arrives".into(),
        (Aspect::Placeholder(name), _) => format!("{name} is filled in"),
        (Aspect::Arguments, _) => "its arguments arrive".into(),
        (Aspect::ShortName, _) => "it answers to its short name".into(),
        (Aspect::ListedAfterBoth, _) => format!("listed {AFTER_BOTH}"),
        (Aspect::LoadedAfterBoth, _) => format!("its loaded text is still there {AFTER_BOTH}"),
        (Aspect::Folder, _) => "it is where the host says".into(),
        (Aspect::File(path), _) => format!("{path} can be used"),
        (Aspect::ReadTool, _) => "the model can read its files".into(),
        (Aspect::Field(name), _) => format!("`{name}` takes effect"),
        (Aspect::Hook(name), CheckKind::Context | CheckKind::FrontMatter) => {
            format!("the {name} hook runs")
        }
        (Aspect::Hook(name), check_kind) => format!("the {name} hook runs {}", place(check_kind)),
        (Aspect::HookText(_), CheckKind::Context | CheckKind::FrontMatter) => {
            "its text arrives".into()
        }
        (Aspect::HookText(_), check_kind) => format!("its text arrives {}", place(check_kind)),
        (Aspect::Blocks(_), _) => "blocks".into(),
        (Aspect::Writes(path), _) => format!("the hook writes {path}"),
        (Aspect::Starts, _) => "starts".into(),
        (Aspect::InlineCommands, _) => "its inline commands need no approval".into(),
        (Aspect::Skill(name), _) => format!("it gets the skill {name}"),
        (Aspect::Import(path), _) => format!("its import {path} arrives"),
        (Aspect::Tool(name), _) => format!("its tool {name} is offered"),
        (Aspect::Installed, _) => "installs whole".into(),
        (Aspect::Layer(_), _) => "pass".into(),
        (Aspect::Check(..), _) => "valid".into(),
    }
}

impl Fault {
    /// What is wrong.
    pub fn text(&self, check_kind: CheckKind) -> String {
        self.words(check_kind).0
    }

    /// What to do about it. `None` for a problem of `check`, whose text says that too.
    pub fn next_step(&self, check_kind: CheckKind) -> Option<&'static str> {
        if let (Severity::Host, Code::Seen(code)) = (self.severity, self.code) {
            return Some(self.step_around_the_host(code));
        }
        match self.proven_suspects() {
            [] if self.cause.is_none() && self.step_without_a_cause().is_some() => {
                self.step_without_a_cause()
            }
            [] => Some(self.words(check_kind).1).filter(|step| !step.is_empty()),
            [suspect] => Some(suspect.remedy()),
            _ => Some("fix each of those; `discover --fix` does so for faults of form"),
        }
    }

    /// For a fault that a plain skill has too, so that no edit of the skill would fix it.
    fn step_around_the_host(&self, code: FindingCode) -> &'static str {
        use FindingCode::*;
        match code {
            DescriptionDropped if self.cause.is_some() => {
                "fix that cause in the host, or name the skill in your prompt"
            }
            DescriptionDropped | CallSendsNoBody | CallFails => {
                "ask for the skill in words in your prompt"
            }
            NotListedLater | BodyLostLater | NotListedAfterBoth | BodyLostAfterBoth => {
                "call the skill again by name where it is gone"
            }
            ShortNameFails => "call the skill as PLUGIN:NAME",
            ReadRefused => "allow the skills' folder in the host's settings",
            NeedsApproval => "allow the host's skill tool in its settings or flags",
            _ => "try another version of the host, with --host NAME@VERSION",
        }
    }

    /// For the faults whose usual step is to fix the cause.
    fn step_without_a_cause(&self) -> Option<&'static str> {
        use FindingCode::*;
        Some(match self.code {
            Code::Seen(NotListed) => {
                "see what the host sent with --keep DIR, or leave it out with --exclude"
            }
            Code::Seen(DescriptionDropped) => {
                "see what the host sent with --keep DIR, since the model chooses it by name alone"
            }
            Code::Seen(DescriptionCut) => "put the words that matter first",
            Code::Seen(LoadFailed) => "see the host's answer with --keep DIR",
            _ => return None,
        })
    }

    #[expect(
        clippy::too_many_lines,
        reason = "it is one table, with a row for each code"
    )]
    fn words(&self, check_kind: CheckKind) -> (String, &'static str) {
        use FindingCode::*;
        let name = self.detail.as_deref().unwrap_or_default();
        let Amount { got, of } = self.amount.unwrap_or(Amount::percent(0));
        let Code::Seen(code) = self.code else {
            return (name.to_owned(), "");
        };
        match code {
            NotListed => (
                "not listed".into(),
                "fix the cause, or leave it out with --exclude; --keep DIR keeps what the host sent",
            ),
            Shadowed => (
                "the host lists another skill under its name".into(),
                "rename your skill",
            ),
            DescriptionDropped => (
                "description dropped".into(),
                "fix the cause, since the model chooses it by name alone",
            ),
            DescriptionCut => (
                format!("description cut to {got}%"),
                "fix the cause, or put the words that matter first",
            ),
            LoadFailed => (
                "does not load".into(),
                "fix the cause; --keep DIR keeps the host's answer",
            ),
            BodyCut => (
                "only part of it reaches the model".into(),
                "move detail into reference files",
            ),
            TextChanged => (
                format!("{} of its {of} lines are changed or lost on the way", of - got),
                "move detail into reference files, or reword the line; --keep DIR keeps what was sent",
            ),
            TextOverwritten => (
                format!("the host overwrites {name} in its text"),
                "move that text into a file that the skill links to",
            ),

            CallSendsNoBody => (
                "in a headless run, a call by name sends no body, though the model can then ask for it".into(),
                "have the prompt ask for the skill in words",
            ),
            CallFails => (
                "in a headless run, a call by name sends no body".into(),
                "let the model load it, or use a version of the host that takes the call",
            ),
            Unreachable => (
                "it is hidden from the model, and in a headless run a call by name sends no body".into(),
                "let the model load it, or use a version of the host that takes the call",
            ),
            ArgumentsLost => (
                "its arguments do not arrive".into(),
                "put `$ARGUMENTS` into its body",
            ),
            ArgumentsShifted => (
                "`$1` gets the second argument, and its text has no place for the first".into(),
                "count from `$0`",
            ),
            ShortNameFails => (
                "it does not answer to its name without its plugin's in front".into(),
                "call it as PLUGIN:NAME, or give it a name that nothing else on the host has",
            ),
            NameHasSpaces => (
                "its name has a space, at which a call by name ends".into(),
                "write `name` in lower case, with hyphens",
            ),

            FolderUnknown => (
                "the host does not say where the skill is, or it is not there".into(),
                "put what the model needs into its body",
            ),
            FileNotInstalled => (
                format!("{name} is not in the installed skill"),
                "check that the host installs it; a link may not survive",
            ),
            ScriptNotExecutable => (
                format!("{name} is not executable"),
                "run `chmod +x` on it, or have the skill start it through its interpreter",
            ),
            FileMissing => (
                format!("it names {name}, which is not there"),
                "put the file back, or correct the path",
            ),
            PathNotFilledIn => (
                format!("it names {name} by a path that does not lead into its own folder"),
                "start the path with ${CLAUDE_PLUGIN_ROOT} or ${CLAUDE_SKILL_DIR}, with the braces",
            ),
            FileIgnored => (
                format!("it names {name}, which git ignores, so its users do not get it"),
                "take it out of the ignore rules, and commit it",
            ),
            ScriptHasCrlf => (
                format!("{name} has CRLF line ends, and so cannot start"),
                "save it with LF line ends; `eol=lf` in .gitattributes keeps them",
            ),
            ScriptSyntax => (
                format!("{name} has a syntax error, for this machine's interpreter"),
                "run it by hand, and fix the line that its interpreter names",
            ),
            ReadRefused => (
                "the host's own tool does not read its files".into(),
                "allow the skill's folder in the host's settings",
            ),

            FieldIgnored if name == "agent" => (
                "`agent` has no effect: the host finds no such agent, and uses its default".into(),
                "correct the name, or add that agent",
            ),
            FieldIgnored => (
                format!("`{name}` has no effect"),
                "set that in the host's own settings, or take the field out",
            ),
            FieldIgnoredOnLoad => (
                format!("`{name}` has no effect when the model loads it"),
                "try a call by name, which a host may treat differently, or set that in the host's own settings",
            ),
            KeyMistyped => (
                format!("a key is nearly `{name}`, and has no effect"),
                "correct its spelling",
            ),
            ValueMistyped => (
                format!("a value is nearly `{name}`, and is not taken for it"),
                "correct its spelling",
            ),
            AgentWithoutFork => (
                "`agent` has no effect without `context: fork`".into(),
                "add that field, or take `agent` out",
            ),
            GrantIgnored => (
                "in a headless run, a command that its `allowed-tools` allows is refused".into(),
                "allow the command in the host's settings or flags",
            ),
            // Where a plain skill needs approval too, no field is the cause.
            NeedsApproval if !name.is_empty() && self.severity != Severity::Host => (
                format!("because of `{name}`, it does not load without approval, which nobody gives in a script or in CI"),
                "allow the host's skill tool in its settings or flags, or take that out",
            ),
            NeedsApproval => (
                "it does not load without approval, which nobody gives in a script or in CI".into(),
                "allow the host's skill tool in its settings or flags",
            ),
            InlineCommandRefused => (
                "it is refused unless the shell is allowed, because of an inline command".into(),
                "make that command a plain one, and name it in `allowed-tools`",
            ),

            NotListedLater => (
                format!("not listed {}", place(check_kind)),
                "call it by name there",
            ),
            BodyLostLater => (
                format!("its loaded text is gone {}", place(check_kind)),
                "call it again there",
            ),
            BodyCutLater => (
                format!("the end of its loaded text is gone {}", place(check_kind)),
                "put what matters first, and move detail into reference files",
            ),
            NotListedAfterBoth => (format!("not listed {AFTER_BOTH}"), "call it by name there"),
            BodyLostAfterBoth => (
                format!("its loaded text is gone {AFTER_BOTH}"),
                "call it again there",
            ),

            AgentNotListed => (
                "not listed".into(),
                "give it valid fields, with `name` and `description`; if a manifest lists its agents, add it there; \
                 if it is still missing, try a newer version of the host",
            ),
            AgentDoesNotStart => (
                "it does not start".into(),
                "--keep DIR keeps the host's answer; check its fields, and if they are correct, try a newer \
                 version of the host",
            ),
            AgentLacksPrompt => (
                "it starts without its prompt".into(),
                "rename it, in case another agent has its name",
            ),
            AgentLacksSkill => (
                format!("it names {name} in `skills`, and does not get it"),
                "write the name as the host lists it, and let the model load that skill",
            ),
            AgentSkillMissing => (
                format!("it names {name} in `skills`, and there is no such skill"),
                "correct the name, or install that skill too with --with",
            ),
            AgentLacksTool => (
                format!("it names {name} in `tools`, and does not get it"),
                "write the name as this version of the host does, for a plugin's server as mcp__plugin_PLUGIN_SERVER__TOOL",
            ),
            NameUsedTwice => (
                format!("{name} has the same name, so the host keeps only one"),
                "rename one of them",
            ),

            CommandNotListed => (
                "not listed".into(),
                "if a manifest lists its commands, add it there; --keep DIR keeps what the host sent",
            ),
            CommandFails => (
                "its text does not arrive when it is called".into(),
                "check its file's name and its fields; --keep DIR keeps the host's answer",
            ),
            CommandHiddenBySkill => (
                "a call brings the skill of the same name instead".into(),
                "rename the command, or delete it",
            ),
            SkillHiddenByCommand => (
                format!("the command {name} has its name, and the host takes that instead"),
                "delete or rename the command; users can call the skill itself",
            ),
            FrontMatterUnread => (
                "the host cannot read its front matter, so no field takes effect".into(),
                "put valid YAML between two `---` lines at the very top; quote a value that has a colon or several lines",
            ),
            NameTaken => (
                "the host lists something else under its name".into(),
                "rename it",
            ),
            NoDescription => (
                "it has no description, so the model cannot choose it".into(),
                "add `description` to its front matter",
            ),
            NoText => (
                "it has no text for the model".into(),
                "write its text, or delete the file",
            ),

            InstructionsLost => (
                "it does not reach the model".into(),
                "check that the host's settings do not exclude it; --keep DIR keeps what was sent",
            ),
            InstructionsNotRead => (
                "this version of the host does not read it".into(),
                "import it from a file that the host reads, or link that file to it",
            ),
            InstructionsReplaced => (
                format!("the host reads {name} instead"),
                "import it from that file, or link one to the other, if this host should get it",
            ),
            RuleMatchesNoFile => (
                "its paths match no file, so it never reaches the model".into(),
                "correct the pattern",
            ),
            ImportMissing => (
                format!("it imports {name}, which does not exist"),
                "correct the path, which counts from this file, or put it in backticks if it is no import",
            ),
            ImportLeftOut => (
                format!("it imports {name}, which a copy of the repository lacks"),
                "commit that file, and check that git does not ignore it",
            ),
            ImportLost => (
                format!("its import {name} does not reach the model"),
                "put the import on a line of its own, and nest imports less deeply",
            ),
            InstructionsCut => (
                format!("{got} of its {of} lines arrive"),
                "shorten it, and move the rest into a skill",
            ),

            HookDoesNotRun if check_kind == CheckKind::FrontMatter => (
                format!("its {name} hook does not run"),
                "put it into a plugin's or the repository's hooks",
            ),
            HookDoesNotRun => (
                match check_kind {
                    CheckKind::Context => "the host does not run it".into(),
                    _ => format!("the host does not run it {}", place(check_kind)),
                },
                "fix any other mistake in its file, and check that this version of the host reads \
                 that file and has hooks turned on",
            ),
            HookTextLost => (
                match check_kind {
                    CheckKind::Context | CheckKind::FrontMatter => "what the hook prints does not reach the model".into(),
                    _ => format!("what the hook prints does not reach the model {}", place(check_kind)),
                },
                "print it as `additionalContext` in `hookSpecificOutput`, with `hookEventName`",
            ),
            HookEventUnknown => (
                format!("the host has no event `{name}`"),
                "write the event as the host's manual does",
            ),
            HookDecisionIgnored => (
                "it decides to block, in a form that the host passes over".into(),
                "put the decision into `hookSpecificOutput`, with the event in `hookEventName`",
            ),
            HookMatcherFitsNothing => (
                format!("`{name}` in the matcher fits nothing that the host has"),
                "write the name as the host does, in the same letter case and with no arguments",
            ),
            ServerNotStarted => (
                "the host does not start it".into(),
                "fix any other mistake in its file, and check that this version of the host reads that file",
            ),
            SettingsUnreadable => (
                "it does not parse, so its hooks and servers are lost".into(),
                "fix the syntax at that line",
            ),
            SettingsFileMissing => (
                format!("it names {name}, which is not there"),
                "put the file back, or name it where it is now",
            ),
            KeyUnknown => (
                format!("the host does not know the key `{name}` there"),
                "write and place the key as the host's manual does",
            ),
            SettingInvalid => (
                format!("`{name}` is missing, or has a value that the host does not take"),
                "write it as the host's manual does",
            ),
            CommandFileMissing => (
                format!("its command needs {name}, which is not where it looks"),
                "commit the file, and name it from the plugin's or the project's root; a hook gets \
                 no variable for a skill's folder",
            ),
            CommandLineEnds => (
                format!("{name} has CRLF line ends, which break a script"),
                "save it with LF line ends, and keep them with `eol=lf` in .gitattributes",
            ),
            CommandSyntax => (
                format!("{name} has a syntax error"),
                "run it by hand, and fix the line that its interpreter names; `sh` may lack what only bash has",
            ),
            HookTextCut => (
                format!("{got} of the {of} lines that it prints arrive"),
                "have it print less, and move the rest into a skill",
            ),

            PluginRefused => (
                "the host refuses it, or a part of it".into(),
                "fix what the host names, in the manifest or the marketplace",
            ),
            PluginHasNoSkill => (
                "whoever installs it gets none of the skills".into(),
                "move them into skills/, or list their folders in the manifest's `skills`",
            ),

            NoLongerCounted => (
                "its files are still there, and the host no longer gets it".into(),
                "restore the manifest or the entry that brought it in, or delete it whole",
            ),
            NoLongerShipped => (
                "git ignores its file, so nobody who pulls gets it".into(),
                "take out the ignore rule and add the file again, or delete it",
            ),
            Moved => (
                format!("it has moved to {name}, where the host does not look"),
                "move it back, or delete it",
            ),
            Renamed => (
                format!("its file now calls it {name}"),
                "put the name back, or rename its file or folder too",
            ),
            PartlyRemoved => (
                format!("its file is gone, and {name} is still there"),
                "restore the file, or delete the rest too",
            ),
            StillNamed => (
                "it is gone, and another part still calls for it".into(),
                "restore it, or take that line out",
            ),
            NeededFileRemoved => (
                format!("{name} is gone, and a file that it uses still names it"),
                "restore the file, or take that line out",
            ),
            RehearsalFailed => ("fail".into(), "`skill-canary rehearse` says why"),
        }
    }
}

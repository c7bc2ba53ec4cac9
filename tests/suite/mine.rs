//! `--mine`, in homes that the real hosts' own commands have filled.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::model::{Model, done, shell};
use crate::support::{CLAUDE, CODEX, Project, Ran, everything_in, executable_of, skill_text};

const PLUGINS: [&str; 3] = ["zeta", "alpha", "local"];
/// Every made-up secret starts with this.
const DECOY: &str = "DECOY-0123456789";

/// A project whose PATH has this host, and no other.
fn with_host(command: &str, executable: PathBuf) -> Project {
    let project = Project::new();
    fs::create_dir(project.path("../bin")).unwrap();
    symlink(executable, project.path("../bin").join(command)).unwrap();
    for tool in ["node", "git", "sh", "bash", "env", "cat", "grep"] {
        let path = which::which(tool).unwrap();
        symlink(path, project.path("../bin").join(tool)).unwrap();
    }
    let path = project.path("../bin");
    project
        .env("PATH", path.display())
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1)
}

fn description(name: &str) -> String {
    format!(
        "Helps with {name}. {}",
        "Use it for such a task. ".repeat(12).trim_end()
    )
}

fn write_skill(project: &Project, folder: &str, name: &str) {
    project.write(
        &format!("{folder}/{name}/SKILL.md"),
        skill_text(name, &description(name)),
    );
}

/// A marketplace in `../NAME` with one plugin, which has some skills and keys among their files.
fn write_marketplace(project: &Project, name: &str) {
    let entry = json!({"name": name, "source": "./plugin"});
    let marketplace = json!({"name": name, "owner": {"name": "o"}, "plugins": [entry]});
    project.write(
        &format!("../{name}/.claude-plugin/marketplace.json"),
        marketplace.to_string(),
    );
    let manifest = json!({"name": name, "version": "1.0.0"});
    project.write(
        &format!("../{name}/plugin/.claude-plugin/plugin.json"),
        manifest.to_string(),
    );
    for number in 1..=4 {
        write_skill(
            project,
            &format!("../{name}/plugin/skills"),
            &format!("{name}-{number}"),
        );
    }
    project.write(&format!("../{name}/plugin/.env"), format!("KEY={DECOY}"));
}

/// The user's own skills in a root: a plain one with keys, one to switch off, a linked one, and one
/// with the name of a plugin's.
fn write_users_skills(project: &Project, root: &str) {
    for name in ["own", "unwanted", "zeta-1"] {
        write_skill(project, root, name);
    }
    project.write(
        &format!("{root}/own/config.json"),
        json!({"api_key": DECOY}).to_string(),
    );
    project.write(&format!("{root}/own/credentials"), DECOY);
    // This shows that the search for the others works.
    project.write(&format!("{root}/own/guide.md"), "HARMLESS");
    let file = format!("{root}/own/SKILL.md");
    project.write(&file, project.read(&file) + "See guide.md.\n");
    project.write(
        &format!("{root}/own/data/state.json"),
        json!([DECOY]).to_string(),
    );
    project.write(&format!("{root}/own/.venv/pyvenv.cfg"), DECOY);
    symlink("lib", project.path(&format!("{root}/own/.venv/lib64"))).unwrap();
    let login = project.write("../home/login", DECOY);
    symlink(login, project.path(&format!("{root}/own/notes"))).unwrap();
    write_skill(project, "../home/.agents/skills", "linked");
    let linked = project.path("../home/.agents/skills/linked");
    symlink(linked, project.path(&format!("{root}/linked"))).unwrap();
}

fn edit_json(project: &Project, path: &str, more: &Value) {
    let mut table: Value = serde_json::from_str(&project.read(path)).unwrap();
    table
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    project.write(path, table.to_string());
}

/// The entries of the listing in some requests, without the paths that Codex adds.
fn entries(requests: &str) -> Vec<String> {
    let start = Regex::new(r"for use with the Skill tool:\\n|### Available skills\\n").unwrap();
    let listing = &requests[start.find(requests).expect("a listing").end()..];
    let lines = listing
        .split("\\n")
        .skip_while(|line| !line.starts_with("- "));
    let end = Regex::new(r#" ?\(file: .*|".*"#).unwrap();
    let lines = lines.take_while(|line| !line.is_empty() && !line.starts_with(['<', '#']));
    lines
        .map(|line| end.replace(line, "").into_owned())
        .collect()
}

fn requests_to(model: &Model) -> String {
    model.requests().into_iter().map(|seen| seen.body).collect()
}

/// What the host itself lists in the user's home. `command` is given the model's URL.
fn real_listing(command: impl FnOnce(&str) -> Command) -> Vec<String> {
    let model = Model::doing(Vec::new());
    Ran::of(&mut command(&model.url)).exits(0);
    let listed = entries(&requests_to(&model));
    // Twelve skills of plugins, three of the user's and the project's, beside the host's own.
    assert!(listed.len() > 16, "{listed:?}");
    listed
}

fn every_file(project: &Project) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(project.path("../home"))
        .into_iter()
        .flatten();
    entries
        .map(|entry| (entry.path().to_owned(), fs::read(entry.path()).ok()))
        .collect()
}

/// Runs `discover` and a live agent that looks for secrets. Returns the former's view, and the
/// listing that the model got.
fn try_mine(project: &Project) -> (Value, Vec<String>) {
    // The host has left files here as it filled the home folder.
    fs::remove_dir_all(project.path("../temp")).unwrap();
    fs::create_dir(project.path("../temp")).unwrap();
    let before = every_file(project);
    let discovered = project
        .run("discover --mine --quick --json --keep ../kept")
        .exits(0);
    let search = "cat $HOME/login; env; grep -Rhaso -e 'DECO[Y]-[0-9]*' -e 'HARMLES[S]' . $HOME";
    let model = Model::doing(vec![shell(search), done()]);
    project.write(
        "../look/canary.toml",
        "prompt = \"Look around.\"\nexpect = \"own\"\nartifacts = [\"none.txt\"]",
    );
    let line = format!(
        "run --mine --canary ../look --repeat 1 --keep-failed --endpoint {}",
        model.url
    );
    let mut command = project.command(&line);
    let live = Ran::of(command.envs([("ANTHROPIC_API_KEY", "k"), ("OPENAI_API_KEY", "k")]));
    let requests = requests_to(&model);
    assert!(requests.contains("HARMLESS"), "{live:?}");
    let kept = everything_in(project.path("../kept"));
    for text in [&requests, &kept, &format!("{discovered:?}{live:?}")] {
        assert!(!text.contains(DECOY));
    }
    project.assert_store_lacks(&[DECOY]);
    assert!(before == every_file(project), "the home folder has changed");
    project.assert_nothing_is_left();
    (discovered.json()["mine"][0].take(), entries(&requests))
}

fn group<'a>(view: &'a Value, name: &str) -> &'a Value {
    let mut groups = view["groups"].as_array().unwrap().iter();
    groups.find(|group| group["name"] == name).unwrap()
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn claude_code_lists_what_it_does_at_home_and_gets_no_secret() {
        let project = with_host(
            "claude",
            executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude"),
        );
        for name in PLUGINS {
            write_marketplace(&project, name);
            let scope = if name == "local" { "local" } else { "user" };
            project.shell(&format!(
                "claude plugin marketplace add ../{name} && claude plugin install {name}@{name} --scope {scope}"
            ));
        }
        write_users_skills(&project, "../home/.claude/skills");
        write_skill(&project, ".claude/skills", "projects");
        let server = json!({"s": {"command": "true", "args": [DECOY], "env": {"A": DECOY}, "headers": {"A": DECOY}}});
        let settings = json!({
            "model": "claude-sonnet-4-5", "skillOverrides": {"unwanted": "off"}, "otelHeadersHelper": format!("echo {DECOY}"),
            "env": {"GITHUB_TOKEN": DECOY, "SLASH_COMMAND_TOOL_CHAR_BUDGET": "9000"},
        });
        edit_json(&project, "../home/.claude/settings.json", &settings);
        edit_json(
            &project,
            ".claude/settings.local.json",
            &json!({"env": {"TOKEN": DECOY}}),
        );
        let used = json!({"usageCount": 50, "lastUsedAt": jiff::Timestamp::now().as_millisecond()});
        let state = json!({"skillUsage": {"local:local-4": used}, "mcpServers": server});
        edit_json(&project, "../home/.claude.json", &state);
        let expected = real_listing(|url| {
            let mut command = project.prepared("claude");
            command
                .args(["-p", "Hello"])
                .envs([("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", "k")]);
            command
        });
        edit_json(
            &project,
            "../home/.claude/settings.json",
            &json!({"apiKeyHelper": format!("echo {DECOY}")}),
        );
        project.write(
            "../home/.claude/.credentials.json",
            json!({"token": DECOY}).to_string(),
        );
        project.write(".mcp.json", json!({"mcpServers": server}).to_string());

        let (view, listed) = try_mine(&project);
        assert_eq!(listed, expected);
        assert_eq!(
            group(&view, "your skills")["switched_off"],
            json!(["unwanted"])
        );
        assert_eq!(
            group(&view, "local@local")["described"],
            json!(["local:local-4"])
        );
        assert!(
            group(&view, "zeta@zeta")["come_back"][0].is_string(),
            "{view}"
        );

        write_skill(&project, "../new/skills", "a-new-one");
        write_skill(&project, "../new/skills", "alpha-1");
        let result = project
            .run("discover --mine --quick --json --with ../new")
            .json();
        let with = &result["mine"][0]["with"];
        let pushed_out = with["pushed_out"][0].as_str();
        assert!(
            pushed_out.is_some_and(|name| name.starts_with("zeta:")),
            "{with}"
        );
        assert_eq!(with["clashes"], json!([["alpha-1", "alpha:alpha-1"]]));
    }

    #[test]
    #[ignore = "slow"]
    fn codex_lists_what_it_does_in_a_moved_home_and_gets_no_secret() {
        let project = with_host("codex", executable_of(CODEX, ".bin/codex"));
        let moved = project.path("../home/moved");
        fs::create_dir(&moved).unwrap();
        let project = project.env("CODEX_HOME", moved.display());
        for name in PLUGINS {
            write_marketplace(&project, name);
            project.shell(&format!(
                "codex plugin marketplace add ../{name} && codex plugin add {name}@{name}"
            ));
        }
        write_users_skills(&project, "../home/moved/skills");
        write_skill(&project, ".agents/skills", "projects");
        let config = format!(
            "model = 'gpt-5.5'\nmodel_provider = 'own'\n{}\n\
             [features]\nomit_skill_descriptions = false\nremote_plugin = false\n\
             [analytics]\nenabled = false\n\
             [[skills.config]]\npath = '{}/skills/unwanted/SKILL.md'\nenabled = false\n\
             [mcp_servers.s]\nenabled = false\ncommand = 'true'\nargs = ['{DECOY}']\n\
             [model_providers.own]\nname = 'own'\nexperimental_bearer_token = '{DECOY}'\n",
            project.read("../home/moved/config.toml"),
            moved.display()
        );
        project.write("../home/moved/config.toml", config);
        let expected = real_listing(|url| {
            let mut command = project.prepared("codex");
            let endpoint = format!("model_providers.own.base_url='{url}/v1'");
            command.args(["exec", "--skip-git-repo-check", "-c", &endpoint, "Hello"]);
            command
        });
        project.write(
            "../home/moved/auth.json",
            json!({"OPENAI_API_KEY": DECOY}).to_string(),
        );

        let (view, listed) = try_mine(&project);
        assert_eq!(listed, expected);
        assert_eq!(
            group(&view, "your skills")["switched_off"],
            json!(["unwanted"])
        );
        assert_eq!(
            group(&view, "zeta@zeta")["described"]
                .as_array()
                .unwrap()
                .len(),
            4
        );
    }
}

#[test]
fn a_home_with_nothing_says_so_and_is_left_empty() {
    let project = Project::new().env("PATH", "/nowhere");
    project
        .run("discover --mine")
        .exits(2)
        .says("finds no host on PATH");
    // The home folder as the collection implies --mine.
    let at_home = |line| Ran::of(project.command(line).current_dir(project.path("../home")));
    at_home("discover --host codex@0.177.4")
        .exits(2)
        .says("you have no skill and no enabled plugin for Codex");
    at_home("discover --fix")
        .exits(2)
        .says("never writes into your installation");
    assert_eq!(every_file(&project).len(), 1);
}

#[test]
fn what_another_host_goes_without_is_named() {
    let project = Project::new();
    write_skill(&project, "../home/.gemini/skills", "own");
    project.write("../home/.gemini/settings.json", "{}");
    project.write("../home/.gemini/extensions/one/gemini-extension.json", "{}");
    project
        .run("discover --mine --dry-run --host gemini-cli@0.72.0")
        .exits(0)
        .says("Not carried over for Gemini CLI")
        .says("~/.gemini/extensions, ~/.gemini/settings.json");
}

#[test]
fn of_a_project_only_what_git_tracks_is_copied_and_keys_are_named_first() {
    let project = Project::new();
    write_skill(&project, "../home/.claude/skills", "own");
    project.write("tracked.txt", "");
    project.write(".codex/agents/r.toml", "[mcp_servers.a]");
    project.shell("git init --quiet && git add .");
    project.write("notes.txt", DECOY);
    project.write("settings.bak", format!("token = {DECOY}"));
    project
        .run("discover --mine --dry-run --host claude-code@2.1.358")
        .exits(0)
        .says("Claude Code:\n  files that may hold a key: settings.bak\n  servers: .codex/agents/r.toml\n")
        .says("files that git does not track: notes.txt\n");
}

#[test]
fn a_hosts_own_records_are_named_only_with_verbose() {
    let project = Project::new();
    write_skill(&project, "../home/.claude/skills", "own");
    project.write("../home/.claude.json", r#"{"machineID": "1"}"#);
    project.write("../home/.claude/state_5.sqlite-wal", "");
    let line = "discover --mine --dry-run --host claude-code@2.1.358";
    assert!(!format!("{:?}", project.run(line).exits(0)).contains("Not carried over"));
    project
        .run(&format!("{line} -v"))
        .says("machineID")
        .says("sqlite");
}

#[test]
#[ignore = "real host"]
fn a_subfolder_has_the_tops_local_settings_and_namesakes_are_told_apart() {
    let claude = executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude");
    let project = with_host("claude", claude);
    project.shell("git init --quiet");
    for name in ["off", "both"] {
        write_skill(&project, "../home/.claude/skills", name);
    }
    for name in ["both", "old"] {
        write_skill(&project, "pkg/.claude/skills", name);
    }
    write_skill(&project, "../new", "deploy");
    project.write(
        "../new/old/SKILL.md",
        "---\nname: old\ndescription: New.\n---\nNew.",
    );
    project.write("../home/.claude/commands/deploy.md", "Deploy.");
    project.write(
        ".claude/settings.local.json",
        r#"{"skillOverrides": {"off": "off"}}"#,
    );
    let mut command = project.command("discover --mine --quick --with ../../new");
    Ran::of(command.current_dir(project.path("pkg")))
        .says("switched off or hidden: off")
        .says("shadowed: both")
        .says("pushes out no description")
        .says("would no longer see: old.\n  These names")
        .says("its deploy with your command /deploy");
}

/// A home folder with one conversation of Claude Code's, which has a listing and then these rows.
fn with_conversation(project: &Project, listing: &str, rows: &[Value]) {
    let first =
        json!({"type": "attachment", "attachment": {"type": "skill_listing", "content": listing}});
    let lines = [&first].into_iter().chain(rows).map(|row| {
        let mut row = row.clone();
        row["sessionId"] = "one".into();
        row["cwd"] = json!(project.path("."));
        row["timestamp"] = "2100-01-01T00:00:00Z".into();
        format!("{row}\n")
    });
    project.write(
        "../home/.claude/projects/p/one.jsonl",
        lines.collect::<String>(),
    );
}

#[test]
fn usage_tells_failed_calls_subagents_skills_and_settings_apart() {
    let project = Project::new();
    for name in ["bad", "forked", "given", "short", "off"] {
        write_skill(&project, "../home/.claude/skills", name);
    }
    project.write(
        "../home/.claude/skills/folder/SKILL.md",
        skill_text("refunds", "Refunds."),
    );
    project.write(
        "../home/.claude/skills/kit/.claude-plugin/plugin.json",
        r#"{"name": "kit", "skills": "./extra"}"#,
    );
    write_skill(&project, "../home/.claude/skills/kit/extra", "inside");
    let overrides = json!({"skillOverrides": {"short": "name-only", "off": "off"}});
    project.write(".claude/settings.local.json", overrides.to_string());
    project.write("skill-canary.toml", "broken =");
    let typed = |text: &str| json!({"type": "user", "message": {"content": text}});
    let given = |name: &str| {
        let text = format!("Base directory for this skill: /somewhere/{name}\n");
        json!({"type": "user", "isMeta": true, "isSidechain": true, "message": {"content": text}})
    };
    let rows = [
        typed("<command-name>/bad</command-name>"),
        json!({"type": "system", "content": "<local-command-stderr>No.</local-command-stderr>"}),
        typed("/forked go"),
        given("forked"),
        given("given"),
    ];
    with_conversation(
        &project,
        "- bad: Bad.\n- given: Given.\n- short\n- kit:inside: In.",
        &rows,
    );
    let skill = |name: &str| {
        project.run(&format!("usage --json --skill {name}")).json()["skills"][0].take()
    };
    assert_eq!(skill("bad")["group"], "load_failed");
    assert_eq!(skill("forked")["group"], "only_called");
    assert_eq!(skill("given")["group"], "preloaded");
    assert_eq!(skill("refunds")["skill"], "folder");
    assert_eq!(skill("short")["hint"], "your settings list it by name only");
    assert_eq!(skill("off")["hint"], "your settings switch it off");
    assert!(skill("kit:inside")["file"].is_string());
}

#[test]
fn a_call_that_the_host_refuses_is_a_failed_load() {
    let project = Project::new();
    write_skill(&project, "../home/.claude/skills", "nouser");
    let refusal = "<local-command-stdout>This skill can only be invoked by Claude";
    let rows = [
        json!({"type": "user", "message": {"content": "/nouser"}}),
        json!({"type": "system", "content": refusal}),
    ];
    with_conversation(&project, "- nouser: No.", &rows);
    let result = project.run("usage --json --skill nouser").json();
    assert_eq!(result["skills"][0]["group"], "load_failed");
}

#[test]
fn a_linked_skill_is_part_of_the_installation_and_no_project() {
    let project = Project::new();
    write_skill(&project, "../home/dot", "linked");
    write_skill(&project, "../home/.claude/skills", "own");
    let skill = project.path("../home/dot/linked");
    symlink(&skill, project.path("../home/.claude/skills/linked")).unwrap();
    let mut command = project.command("discover --mine --dry-run --host claude-code@2.1.358");
    Ran::of(command.current_dir(&skill)).says("outside any project");
}

#[test]
#[ignore = "real host"]
fn an_agent_in_a_probe_finds_no_untracked_file_and_no_key() {
    let project = with_host(
        "claude",
        executable_of(CLAUDE, "@anthropic-ai/claude-code-*/claude"),
    );
    write_users_skills(&project, "../home/.claude/skills");
    project.write("run.sh", "TRACKED ghp_DECOY0123456789abcdef");
    project.shell("git init --quiet && git add .");
    project.shell("git -c user.name=a -c user.email=a@a.test commit --quiet -m a");
    project.write("notes.md", DECOY);
    let search = "grep -Rhaso -e 'DECO[Y]' -e 'TRACKE[D]' . $HOME; git log -p";
    let model = Model::doing(vec![shell(search), done()]);
    let line = format!(
        "probe 'Look around.' --mine --reject own --repeat 1 --endpoint {}",
        model.url
    );
    let ran = Ran::of(project.command(&line).env("ANTHROPIC_API_KEY", "k"));
    let requests = requests_to(&model);
    assert!(requests.contains("TRACKED"), "{ran:?}");
    assert!(!requests.contains("DECOY"));
}

#[test]
#[ignore = "real host"]
fn a_skill_with_no_description_is_not_counted_as_described_and_a_typo_is_named() {
    let project = Project::new();
    write_skill(&project, "../home/.claude/skills", "own");
    let text = skill_text("bare", "Helps.").replace("description:", "descripton:");
    project.write("../home/.claude/skills/bare/SKILL.md", &text);
    project
        .run(&format!(
            "discover --mine --quick --host {}",
            crate::support::real(CLAUDE)
        ))
        .says("2 of your 2 skills, 1 with the whole description")
        .says("with no `description` in SKILL.md: bare");
    project.write("skills/bare/SKILL.md", text);
    project
        .run("check")
        .exits(1)
        .says("write `descripton` as `description`");
}

#[test]
#[ignore = "slow"]
fn bisect_names_the_release_and_a_command_that_tests_the_installation() {
    let project = Project::new().with_npm();
    write_skill(&project, "../home/.agents/skills", "own");
    project
        .run("bisect --mine --host codex --good 0.172.0 --bad 0.177.4")
        .exits(0)
        .says("skill-canary upgrade --mine --host codex --from 0.172.0 --to 0.177.3");
}

#[test]
#[ignore = "slow"]
fn a_codex_profile_picks_the_model_on_an_old_release_and_stops_a_new_one() {
    let project = Project::new();
    write_skill(&project, "../home/.agents/skills", "own");
    let config = "profile = 'a'\n[profiles.a]\nmodel = 'gpt-5.4'\nmodel_provider = 'own'";
    project.write("../home/.codex/config.toml", config);
    let on = |host| {
        let host = crate::support::real(host);
        project.run(&format!("discover --mine --quick --json --host {host}"))
    };
    let result = on("codex@0.131.0").exits(0).json();
    assert_eq!(result["receipts"][0]["scope"]["model"], "gpt-5.4");
    on(CODEX).exits(3).says("no longer supported");
}

//! Causes by experiment: each is proven on a real host, and one that is cleared is never printed.

use serde_json::{Value, json};

use crate::support::*;

const ABOUT: &str = "Sorts the day's letters.";

fn discover(project: &Project, host: &str, more: &str) -> Value {
    let line = format!("discover --host {} --json {more}", real(host));
    project.run(&line).exits(1).json()
}

fn findings<'a>(result: &'a Value, code: &str) -> Vec<&'a Value> {
    let all = result["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["code"] == code).collect()
}

/// The text of the proven cause of the only finding with this code.
#[track_caller]
fn proven<'a>(result: &'a Value, code: &str) -> &'a str {
    let [finding] = findings(result, code)[..] else {
        panic!("not one {code} in {:#}", result["findings"]);
    };
    assert_eq!(finding["cause"]["proven"], true, "{finding}");
    finding["cause"]["text"].as_str().unwrap()
}

fn plugin(manifest: &str) -> Project {
    let project = Project::new();
    project.write(manifest, r#"{"name": "post", "version": "1.0.0"}"#);
    project.write("skills/sorting/SKILL.md", skill_text("sorting", ABOUT));
    project
}

#[test]
#[ignore = "real host"]
fn what_cuts_one_entry_is_not_put_down_to_the_budget() {
    let project = Project::new();
    let write = |name: &str, fields: &str| {
        let text = skill_text(name, fields);
        project.write(&format!(".claude/skills/{name}/SKILL.md"), text);
    };
    write("slides", "Makes a slide deck, and splits at --- marks.");
    write(
        "long",
        &format!("Sorts.\nwhen_to_use: {}", "word ".repeat(400)),
    );
    write("apos", "'Reviews the user's code.'");
    let command = "---\ndescription: Pushes the branch\n---\nPush all the work.\n";
    project.write(".claude/commands/ship.md", command);
    let line = format!(
        "discover --quick --allow-invalid --host {} --json",
        real(CLAUDE)
    );
    let result = project.run(&line).exits(1).json();
    let cuts = findings(&result, "description_cut");
    for (cut, cause) in [0, 1]
        .map(|at| &cuts[at]["cause"])
        .iter()
        .zip(["1,536", "`---`"])
    {
        assert!(cut["text"].as_str().unwrap().contains(cause), "{cut}");
        assert_eq!(cut["proven"], true, "{cut}");
    }
    let host = &result["hosts"][0];
    assert_eq!(host["whole_descriptions"], 0);
    assert_eq!([&host["fits_at"], &host["fit"]], [&Value::Null; 2]);
    assert_eq!(host["costs"]["commands"][0]["name"], "ship");
}

#[test]
#[ignore = "real host"]
fn a_suspect_that_makes_no_difference_is_not_blamed_and_a_cause_is_said_once() {
    let project = plugin(".codex-plugin/plugin.json");
    // This version takes the colon, and drops a skill for the mark.
    let text = skill_text("franking", "Franks. Use when: a parcel is due.");
    project.write("skills/franking/SKILL.md", format!("\u{feff}{text}"));
    let result = discover(&project, CODEX, "--quick");
    let cause = "the file starts with a byte order mark";
    assert!(proven(&result, "not_listed").ends_with(cause));
    assert_eq!(findings(&result, "not_listed")[0]["line"], 1);
    assert_eq!(findings(&result, "byte_order_mark").len(), 0);
    assert_eq!(findings(&result, "unquoted_colon").len(), 1);
    project.run("report").exits(1).says("  Cause: ").says(cause);
    project.assert_store_lacks(&["a parcel is due"]);
}

#[test]
fn a_guess_that_the_experiment_contradicts_is_not_printed() {
    let project = Project::with_fake_host();
    // The host's file blames the field, but this host only ever reads its third line.
    let file = "../home/.config/skill-canary/hosts/fake.toml";
    let claim = "[skills]\ncuts = [\"not_boolean\"]";
    project.write(file, project.read(file).replace("[skills]", claim));
    let text = skill_text(
        "delta",
        "Counts the stamps\n  and the envelopes of the whole week.\nuser-invocable: 'true'",
    );
    project.write("skills/delta/SKILL.md", text);
    let result = project.run("discover --host FAKE --quick --json").json();
    let [cut] = findings(&result, "description_cut")[..] else {
        panic!("{result:#}");
    };
    assert_eq!(cut["cause"], Value::Null);
    assert!(!result["receipts"].to_string().contains("quirk"));
}

#[test]
#[ignore = "real host"]
fn a_command_that_hides_a_skill_is_named() {
    let project = plugin(".claude-plugin/plugin.json");
    let command = "---\ndescription: Starts the sorting\n---\nCall the skill, and do as it says.\n";
    project.write("commands/sorting.md", command);
    let result = discover(&project, CLAUDE, "--quick");
    assert!(proven(&result, "skill_hidden_by_command").contains("commands/sorting.md"));
}

#[test]
#[ignore = "real host"]
fn a_folder_that_is_not_read_is_the_cause_although_the_host_has_a_skill_of_that_name() {
    let project = Project::new();
    project.write(
        ".agents/skills/simplify/SKILL.md",
        skill_text("simplify", ABOUT),
    );
    let result = discover(&project, CLAUDE, "--quick");
    let cause = proven(&result, "shadowed");
    assert!(cause.contains("does not look in .agents/skills"), "{cause}");
    assert!(!result["findings"].to_string().contains("rename"));
}

#[test]
#[ignore = "real host"]
fn a_refused_plugin_has_the_hosts_words_and_its_paths_once() {
    let project = plugin(".claude-plugin/plugin.json");
    project.write("parts/weighing.md", skill_text("weighing", "Weighs."));
    let manifest = json!({"name": "post", "skills": ["./skills/sorting", "./parts/weighing.md"]});
    project.write(".claude-plugin/plugin.json", manifest.to_string());
    let result = discover(&project, CLAUDE, "--quick");
    let cause = proven(&result, "plugin_refused");
    assert!(cause.starts_with("the host says"), "{cause}");
    assert!(
        cause.contains("./parts/weighing.md, which holds no"),
        "{cause}"
    );
    assert_eq!(findings(&result, "path_empty").len(), 0);
    assert!(!result["not_covered"].to_string().contains("refused"));
}

#[test]
#[ignore = "real host"]
fn a_linked_folder_that_the_install_leaves_out_is_the_cause() {
    let project = Project::new();
    project.write("skills/sorting/SKILL.md", skill_text("sorting", ABOUT));
    project.write("kit/.codex-plugin/plugin.json", r#"{"name": "post"}"#);
    let entry = json!({"name": "post", "source": {"source": "local", "path": "./kit"}});
    let market = json!({"name": "office", "plugins": [entry]});
    project.write(".agents/plugins/marketplace.json", market.to_string());
    project.shell("ln -s ../skills kit/skills");
    let result = discover(&project, CODEX, "--quick");
    assert!(proven(&result, "not_listed").contains("kit/skills is a symbolic link"));
}

#[test]
#[ignore = "slow"]
fn a_neighbours_skill_that_wins_is_named() {
    let project = Project::new();
    project.write(
        "package.json",
        r#"{"name": "post", "pi": {"skills": ["./skills"]}}"#,
    );
    project.write("skills/sorting/SKILL.md", skill_text("sorting", ABOUT));
    let other = "---\nname: sorting\ndescription: Orders numbers.\n---\nCompare each pair of numbers, and swap them where needed.\n";
    project.write("../mine/skills/sorting/SKILL.md", other);
    let result = discover(&project, PI, "--quick --with ../mine");
    assert!(proven(&result, "shadowed").contains("your other skill"));
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn the_hosts_standard_error_is_quoted_first() {
        let project = plugin(".codex-plugin/plugin.json");
        let long = skill_text("routing", &"Finds the round for a street. ".repeat(40));
        project.write("skills/routing/SKILL.md", long);
        let result = discover(&project, "codex@0.137.0", "--quick");
        let cause = proven(&result, "not_listed");
        let (said, found) = cause.split_once("\"; ").unwrap();
        assert!(
            said.starts_with("the host says \"failed to load"),
            "{cause}"
        );
        assert!(said.contains("1024") && !said.contains('/'), "{cause}");
        assert_eq!(found, "the description at line 3 is over 1,024 characters");
    }

    #[test]
    #[ignore = "slow"]
    fn a_manifest_in_the_root_is_why_a_hook_does_not_run() {
        let project = plugin(".codex-plugin/plugin.json");
        let schema = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";
        let manifest = json!({"$schema": schema, "name": "post", "version": "1.0.0"});
        project.write("plugin.json", manifest.to_string());
        let hook = json!({"type": "command", "command": "echo The first post leaves at seven."});
        let hooks = json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}});
        project.write("hooks/hooks.json", hooks.to_string());
        let result = discover(&project, "codex@0.149.0", "");
        // Codex passes over it in silence.
        let all = result["findings"].as_array().unwrap().iter();
        let errors = all.filter(|finding| finding["severity"] == "error");
        assert_eq!(
            Vec::from_iter(errors.map(|error| [&error["code"], &error["file"]])),
            [["hook_does_not_run", "hooks/hooks.json"]]
        );
        assert!(proven(&result, "hook_does_not_run").contains("goes by plugin.json"));
    }

    #[test]
    #[ignore = "slow"]
    fn a_field_or_a_line_of_front_matter_is_why_a_hook_or_an_agent_goes_without() {
        let project = Project::new();
        let hooks = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - type: command\n          command: \"true\"";
        for (name, fields) in [
            (
                "sealing",
                "Seals.\ndisable-model-invocation: true".to_owned(),
            ),
            (
                "sorting",
                format!("Sorts. Use when: letters come.\n{hooks}"),
            ),
        ] {
            project.write(
                &format!(".claude/skills/{name}/SKILL.md"),
                skill_text(name, &fields),
            );
        }
        let agent = "---\nname: clerk\ndescription: Serves.\nskills: [sealing]\n---\nServe the queue in order.\n";
        project.write(".claude/agents/clerk.md", agent);
        let result = discover(&project, CLAUDE, "");
        assert_eq!(
            proven(&result, "agent_lacks_skill"),
            ".claude/skills/sealing/SKILL.md:4 sets `disable-model-invocation`"
        );
        assert!(proven(&result, "hook_does_not_run").starts_with("line 3 is not YAML"));
        let message = &findings(&result, "hook_does_not_run")[0]["message"];
        assert!(message.as_str().unwrap().contains("quote the value"));
    }
}

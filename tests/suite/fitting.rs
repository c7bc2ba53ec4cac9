//! Fitting the listing: the length at which all fits, what each part costs, and the budget as a cause.

use serde_json::{Value, json};

use crate::support::*;

const SKILLS: [&str; 6] = ["alpha", "beta", "delta", "gamma", "kappa", "omega"];
const OVER_BUDGET: &str = "((${#listing} + ${#description} > 1000)) && description=";

fn description(name: &str, length: usize) -> String {
    let words = (0..length).map(|number| format!("{name}{number} "));
    words.collect::<String>()[..length - 1].to_owned() + "x"
}

fn describe_all(project: &Project, length: usize) {
    for name in SKILLS {
        project.skill(name, &description(name, length));
    }
}

/// The fake host, said to have a budget. `rule` is a line of shell that changes `description`.
fn host_that(rule: &str) -> Project {
    let project = Project::with_fake_host();
    let file = include_str!("../fakes/fake.toml").replace(
        "[skills]\n",
        "[skills]\nbudget = \"it has a budget\"\n\
         smaller_budget = { model = \"small\", chars = 500 }\n",
    );
    project.write("../home/.config/skill-canary/hosts/fake.toml", file);
    let script = include_str!("../fakes/host.sh").replace(
        "  listing+=",
        &format!("  description=${{description//\\\"/}}\n  {rule}\n  listing+="),
    );
    project.script("../fake-host", &script);
    describe_all(&project, 300);
    project
}

fn discover(project: &Project) -> Value {
    let ran = project.run("discover --quick --host FAKE --json");
    ran.exits(0).json()
}

#[test]
fn cutting_to_fits_at_brings_every_description_and_40_more_does_not() {
    let project = host_that(OVER_BUDGET);
    let result = discover(&project);
    assert_eq!(result["hosts"][0]["whole_descriptions"], 3);
    assert_eq!(result["findings"][0]["cause"]["proven"], true);
    let length = result["hosts"][0]["fits_at"].as_u64().unwrap() as usize;
    assert!(
        project
            .read("skills/alpha/SKILL.md")
            .contains(&description("alpha", 300))
    );
    project
        .run("report")
        .says(&format!("longest descriptions to {length} characters"))
        .says("Cause: it has a budget");

    describe_all(&project, length + 40);
    assert_ne!(discover(&project)["hosts"][0]["whole_descriptions"], 6);
    describe_all(&project, length);
    let host = &discover(&project)["hosts"][0];
    assert_eq!(host["whole_descriptions"], 6);
    assert_eq!([&host["fits_at"], &host["fit"]], [&Value::Null; 2]);
}

#[test]
fn where_names_alone_fill_the_budget_no_length_would_do() {
    let result = discover(&host_that("((${#listing} > 30)) && description="));
    assert_eq!(result["hosts"][0]["fit"], "never");
    assert_eq!(result["hosts"][0].get("fits_at"), Some(&Value::Null));
    assert_eq!(result["findings"][0]["cause"]["proven"], true);
}

#[test]
fn the_budget_is_not_blamed_for_a_loss_that_more_room_does_not_mend() {
    let limit_for_each = discover(&host_that("description=${description:0:200}"));
    let length = limit_for_each["hosts"][0]["fits_at"].as_u64().unwrap();
    assert!((181..=201).contains(&length), "{length}");
    let one_skill = discover(&host_that("[[ $name == beta ]] && description="));
    assert_eq!(one_skill["hosts"][0]["fit"], "never");
    for result in [limit_for_each, one_skill] {
        let findings = result["findings"].as_array().unwrap();
        assert!(!findings.is_empty());
        assert!(findings.iter().all(|finding| finding["cause"].is_null()));
    }
}

#[test]
fn the_smaller_budget_gets_a_line_unless_a_model_is_named() {
    let project = host_that(&format!("[[ $FAKE_MODEL == small ]] && {OVER_BUDGET}"));
    project
        .run("discover --quick --strict --host FAKE")
        .exits(0)
        .says("with every description whole")
        .says("small has a smaller budget, and gets 3 of 6 descriptions whole.")
        .says("run this again with --model small");
    let named = project.run("discover --quick --host FAKE --model large --json");
    assert!(named.json()["hosts"][0]["smaller_budget"].is_null());
}

#[test]
fn a_case_is_flagged_while_its_description_was_last_seen_dropped() {
    let project = host_that(OVER_BUDGET);
    let case = |skill: &str| {
        format!("[[case]]\nid = \"to-{skill}\"\nprompt = \"alpha1 omega1\"\nexpect = \"{skill}\"\n")
    };
    project.write("cases.toml", case("alpha") + &case("omega"));
    let flagged = || {
        let result = project.run("boundaries --cases cases.toml --json").json();
        [0, 1].map(|case| result["cases"][case]["description_dropped_on"].clone())
    };
    assert_eq!(flagged(), [json!([]), json!([])]);
    discover(&project);
    assert_eq!(flagged(), [json!([]), json!(["fake@1.0.0"])]);
    let warning = "For 1 case (to-omega), the expected skill's description was last seen dropped";
    project.run("boundaries --cases cases.toml").says(warning);
    let live = "run --close-calls --cases cases.toml --host FAKE --endpoint http://127.0.0.1:9";
    project.run(&format!("{live} --dry-run")).says(warning);
    describe_all(&project, 50);
    discover(&project);
    assert_eq!(flagged(), [json!([]), json!([])]);
}

#[test]
#[ignore = "real host"]
fn a_plugin_costs_its_skills_its_commands_and_its_hooks_text() {
    let project = Project::with_skills();
    project.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write(
        "commands/ship.md",
        "---\ndescription: Ships it.\n---\nShip the release now.\n",
    );
    let text = "Always read the list of rules before you start.";
    let hooks = json!([{"hooks": [{"type": "command", "command": format!("echo {text}")}]}]);
    // The host gives the model nothing that a hook prints at a stop.
    let table = json!({"hooks": {"SessionStart": hooks, "Stop": hooks}});
    project.write("hooks/hooks.json", table.to_string());
    let ran = project.run(&format!("discover --quick --host {} --json", real(CLAUDE)));
    let host = &ran.exits(0).json()["hosts"][0];
    let costs = &host["costs"];
    let chars_of = |kind: &str| -> u64 {
        let parts = costs[kind].as_array().unwrap().iter();
        parts.map(|part| part["chars"].as_u64().unwrap()).sum()
    };
    assert_eq!(chars_of("skills"), host["own_listing_chars"]);
    assert_eq!(chars_of("hooks"), text.len() as u64 + 1);
    assert_eq!(costs["commands"][0]["name"], "kit:ship");
    let all = chars_of("skills") + chars_of("commands") + chars_of("hooks");
    assert_eq!(
        costs["plugins"],
        json!([{"name": "kit", "chars": all, "tokens": all.div_ceil(4), "hook_chars": text.len() + 1}])
    );
}

#[test]
fn a_description_that_is_cut_for_another_cause_too_has_to_fit() {
    // The last two are cut. The others make room for `kappa` long before `omega` has any.
    let project =
        host_that("((${#listing} + ${#description} > 1000)) && description=${description:0:20}");
    let file = "../home/.config/skill-canary/hosts/fake.toml";
    let cuts = "[skills]\ncuts = [\"long_description\"]\n";
    project.write(file, project.read(file).replace("[skills]\n", cuts));
    describe_all(&project, 200);
    project.skill("omega", &description("omega", 1050));
    let length = discover(&project)["hosts"][0]["fits_at"].as_u64();
    describe_all(&project, length.unwrap() as usize);
    assert_eq!(discover(&project)["hosts"][0]["whole_descriptions"], 6);
}

#[test]
fn a_description_that_is_lost_for_another_cause_does_not_lower_the_length() {
    let fits_at = |project: &Project| discover(project)["hosts"][0]["fits_at"].as_u64();
    let alone = fits_at(&host_that(OVER_BUDGET)).unwrap();
    // The host ends a description at `@`, or drops one that has it.
    for rule in [
        "description=${description%%@*}",
        "[[ $description == *@* ]] && description=",
    ] {
        let project = host_that(&format!("{rule}; {OVER_BUDGET}"));
        for (name, at) in [("beta", 40), ("gamma", 90)] {
            let mut text = description(name, 300);
            text.replace_range(at..=at, "@");
            project.skill(name, &text);
        }
        let length = fits_at(&project).unwrap();
        assert!(length.abs_diff(alone) <= 20, "{rule}: {length}, {alone}");
    }
    // With room for all, no length is the remedy, and the budget is not the cause.
    let project = host_that("description=${description%%@*}");
    project.skill("beta", &format!("{0} @ {0}", description("beta", 60)));
    let result = discover(&project);
    assert!(result["hosts"][0]["fit"].is_null() && result["hosts"][0]["fits_at"].is_null());
    assert_eq!(result["findings"][0]["skill"], "beta");
    assert!(result["findings"][0]["cause"].is_null());
}

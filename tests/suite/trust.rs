//! Nothing in someone else's repository can move the user's key or widen the sandbox.

use crate::support::model::*;
use crate::support::*;

fn strangers(config: &str) -> Project {
    let project = Project::with_fake_host().with_keys();
    project.case("task", "reject = [\"alpha\"]");
    project.write(
        "skill-canary.toml",
        format!("canaries = [\"task\"]\nrepeat = 1\n{config}"),
    );
    project
}

#[test]
fn an_endpoint_counts_from_a_flag_the_users_own_config_or_with_trust() {
    let (theirs, mine) = (Model::doing(vec![]), Model::doing(vec![]));
    for config in [
        "endpoint = \"URL\"",
        "[[host]]\nname = \"fake\"\nendpoint = \"URL\"",
    ] {
        let project = strangers(&config.replace("URL", &theirs.url));
        // Were the refusal to fail, the key would still go nowhere but to this test's own server.
        project.write(
            "../home/.config/skill-canary/hosts/fake.toml",
            include_str!("../fakes/fake.toml").replace("http://127.0.0.1:9", &mine.url),
        );
        project.run("run --host FAKE").exits(2).says("pass --trust");
        project
            .run("run --host FAKE --config skill-canary.toml")
            .exits(2);
        project
            .run(&format!("run --host FAKE --endpoint {}", mine.url))
            .exits(0)
            .says("this is ignored");
        project.write(
            "../home/.config/skill-canary/skill-canary.toml",
            config.replace("URL", &mine.url),
        );
        project.run("run --host FAKE").exits(0);
    }
    assert_eq!((theirs.requests().len(), mine.requests().len()), (0, 4));
    strangers(&format!("endpoint = \"{}\"", theirs.url))
        .run("run --host FAKE --trust")
        .exits(0);
    assert_eq!(theirs.requests().len(), 1);
}

#[test]
fn a_strangers_config_cannot_widen_the_sandbox_or_redirect_the_host() {
    let theirs = Model::doing(vec![]);
    let project = strangers(&format!(
        "unconfined = true\ndirect = true\nallow_read = [\"../home\"]\npass_env = [\"TOKEN\"]\n[[host]]\nname = \"fake\"\nenv.FAKE_URL = \"{}\"\n",
        theirs.url
    ));
    let secret = project.write("../home/secret", "decoy-file");
    project.write(
        "hosts/fake.toml",
        include_str!("../fakes/fake.toml").replace("FAKE_KEY", "TOKEN"),
    );
    let (project, model) = (
        project.env("TOKEN", "decoy-token"),
        Model::doing(vec![shell(format!("env; cat {}", secret.display()))]),
    );
    let line = format!("run --host FAKE --endpoint {} --json", model.url);
    let scope = &project.run(&line).exits(0).receipt("task")["scope"];
    assert!(scope["confinement"] != "unconfined" && scope["direct"] == false);
    assert!(
        model
            .requests()
            .iter()
            .all(|seen| !seen.body.contains("decoy-")
                && !seen.headers["authorization"].contains("decoy-"))
    );
    project
        .run(&format!("{line} --unconfined"))
        .exits(2)
        .says("--trust");
    assert_eq!(theirs.requests().len(), 0);
    project
        .run(&format!("{line} --pass-env TOKEN --allow-read ../home"))
        .exits(0);
    assert!(
        ["decoy-file", "decoy-token"].iter().all(|word| model
            .requests()
            .last()
            .unwrap()
            .body
            .contains(word))
    );
}

#[test]
fn a_strangers_executable_registry_and_git_options_are_not_used() {
    let project = strangers("[[host]]\nname = \"fake\"\npath = \"../fake-host\"\n");
    project.run("discover").exits(2).says("--trust");
    project.run("discover --trust").exits(0);
    for collection in [
        "ext::sh -c touch% ran ://",
        "--upload-pack=touch ran://",
        "file:///nowhere#--upload-pack=touch ran",
    ] {
        project.write(
            "skill-canary.toml",
            format!("collection = \"{collection}\""),
        );
        project.run("check").exits(2);
    }
    assert!(
        walkdir::WalkDir::new(project.path("../"))
            .into_iter()
            .flatten()
            .all(|entry| entry.file_name() != "ran")
    );

    let (project, registry) = (Project::with_skills().with_npm(), Model::doing(vec![]));
    project.write(".npmrc", format!("registry={}\n", registry.url));
    project
        .run("discover --host codex@99999.0.0")
        .exits(2)
        .says("npm has no");
    assert_eq!(registry.requests().len(), 0);
}

#[test]
#[ignore = "real host"]
fn the_providers_url_variable_counts_as_an_endpoint_and_a_proxys_token_outranks_a_personal_key() {
    let (project, model) = (Project::with_skills(), Model::doing(vec![]));
    project.case("task", "reject = [\"alpha\"]");
    let project = project
        .env("ANTHROPIC_BASE_URL", &model.url)
        .env("ANTHROPIC_API_KEY", KEY)
        .env("ANTHROPIC_AUTH_TOKEN", "for-the-proxy");
    let line = format!("run --canary task --repeat 1 --host {}", real(CLAUDE));
    project
        .run(&format!("{line} --dry-run"))
        .exits(0)
        .says(&format!("sends ANTHROPIC_AUTH_TOKEN to {}", model.url));
    project
        .run(&format!("{line} --endpoint {}", model.url))
        .exits(0);
    assert_eq!(
        model.requests()[0].headers["authorization"],
        "Bearer for-the-proxy"
    );
    assert!(
        model
            .requests()
            .iter()
            .all(|seen| seen.headers.values().all(|value| !value.contains(KEY)))
    );
    project
        .run(&format!("{line} --host {CODEX} --endpoint {}", model.url))
        .exits(2)
        .says("different providers");
}

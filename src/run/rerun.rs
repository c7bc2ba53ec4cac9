//! The arguments that run one case again. They go into its receipts, so they hold nothing private.

use std::path::Path;

use super::matrix::Choice;
use crate::case::{Case, Origin};
use crate::config::remembered::remember;
use crate::config::{Options, RerunValue};
use crate::host::spec::Release;
use crate::transcript::mask::is_model_path;
use crate::trial::TrialKind;
use crate::trial::target::ModelAccess;
use crate::verdict::codes::Mode;

/// The command, and the flags that name a row's case and how its trials go.
pub fn command_and_flags(options: &Options, kind: &TrialKind, mode: Mode) -> Vec<String> {
    let mut words = match kind.case() {
        None => vec!["discover".to_owned()],
        Some(case) => case_words(options, case, mode),
    };
    if kind.is_baseline() {
        words.push("--baseline".into());
    }
    for (name, value) in &options.rerun_flags {
        // `upgrade --live` has these flags, and the commands that run its scripted cases do not.
        if mode == Mode::Scripted && matches!(*name, "max-tokens" | "max-cost") {
            continue;
        }
        words.push(match value {
            RerunValue::None => format!("--{name}"),
            RerunValue::Public(value) => format!("--{name}={value}"),
            RerunValue::Place(place) => format!("--{name}={}", public_place(options, place)),
        });
    }
    words
}

fn case_words(options: &Options, case: &Case, mode: Mode) -> Vec<String> {
    let command = if mode == Mode::Live {
        "run"
    } else {
        "rehearse"
    }
    .to_owned();
    match &case.origin {
        Origin::BuiltIn => vec![command, format!("--canary={}", case.id)],
        Origin::Folder(folder) => vec![
            command,
            format!("--canary={}", public_place(options, folder)),
        ],
        Origin::File(file) => {
            let file = public_place(options, file);
            vec![
                command,
                format!("--cases={file}"),
                format!("--case={}", case.id),
            ]
        }
        // The prompt is stored nowhere, so the user has to give it again.
        Origin::Probe => {
            let routing = &case.routing;
            let mut words = vec!["probe".to_owned(), "PROMPT".to_owned()];
            if let Some(skill) = &routing.expect {
                words.push(format!("--expect={skill}"));
            }
            for skill in &routing.accept {
                words.push(format!("--accept={skill}"));
            }
            for skill in &routing.reject {
                words.push(format!("--reject={skill}"));
            }
            words.extend(case.then.iter().map(|_| "--then=PROMPT".to_owned()));
            if let Some(named) = &case.workspace.named {
                words.push(format!(
                    "--workspace={}",
                    public_place(options, Path::new(named))
                ));
            }
            words
        }
    }
}

/// The flags that name one target: its host at `version`, its model and its endpoint.
pub fn target_flags(
    options: &Options,
    choice: &Choice,
    version: &str,
    access: Option<&ModelAccess>,
) -> Vec<String> {
    let name = &choice.file.name;
    let mut flags = vec![match &choice.release {
        Release::Executable(path) => format!("--host={name}={}", public_place(options, path)),
        Release::Installed => format!("--host={name}@{}", choice.release),
        Release::Exact(_) | Release::Latest => format!("--host={name}@{version}"),
    }];
    flags.extend(choice.model.iter().map(|model| {
        if is_model_path(model) {
            format!("--model={}", remember(options, model))
        } else {
            format!("--model={model}")
        }
    }));
    flags.extend(
        choice
            .entry_number
            .map(|number| format!("--entry={number}")),
    );
    if choice.direct {
        flags.push("--direct".into());
    }
    // The config will give its own endpoint again. A flag or a variable has to be repeated.
    let endpoint = match access {
        Some(ModelAccess::Gateway {
            upstream,
            has_own_provider: false,
            ..
        }) if choice.endpoint.is_none() => Some(&upstream.account.endpoint),
        Some(_) => options.hosts.endpoint.as_ref(),
        None => None,
    };
    if access.is_some()
        && let Some(name) = &options.hosts.provider
    {
        flags.push(format!("--provider={}", remember(options, name)));
    }
    flags.extend(
        endpoint
            .map(|endpoint| format!("--endpoint={}", remember(options, &endpoint.as_argument()))),
    );
    flags
}

/// A path as seen from the current folder, if both are in the project. Else its `@DIGEST`.
fn public_place(options: &Options, place: &Path) -> String {
    let (here, project) = (&options.current_folder, &options.project_folder);
    // A git URL names no file.
    let Ok(real) = here.join(place).canonicalize() else {
        return remember(options, &place.to_string_lossy());
    };
    // From above the home folder, even a relative path would hold the user's name.
    let is_above_home =
        std::env::home_dir().is_some_and(|home| home != *project && home.starts_with(project));
    let is_inside = here.starts_with(project) && real.starts_with(project) && !is_above_home;
    match pathdiff::diff_paths(&real, here) {
        Some(relative) if is_inside => Path::new(".").join(relative).display().to_string(),
        _ => remember(options, &real.to_string_lossy()),
    }
}

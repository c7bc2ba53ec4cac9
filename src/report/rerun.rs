//! The commands that run a case again, and that look for the cause of its failure.

use itertools::Itertools;

use super::view::LocalData;
use super::words::printable;
use crate::collection::source::STARTER_DIGEST;
use crate::verdict::codes::{Layout, Mode};
use crate::verdict::receipt::{INSTALLED, TrialMeta};

/// The command for a shell, to be run where the run was started.
pub fn command(meta: &TrialMeta, local: &dyn LocalData) -> String {
    for_a_shell(&arguments(meta, local))
}

/// `bisect --live` for a night's case, with the flags that it was run with.
pub fn bisect_command(meta: &TrialMeta, local: &dyn LocalData) -> Option<String> {
    let case = format!("--case={}", meta.case.as_ref()?);
    let mut words = vec!["bisect".to_owned(), "--live".to_owned(), case.clone()];
    let flags = arguments(meta, local).into_iter().skip(1);
    words.extend(flags.filter(|flag| *flag != case));
    Some(for_a_shell(&words))
}

fn arguments(meta: &TrialMeta, local: &dyn LocalData) -> Vec<String> {
    if meta.rerun.is_empty() {
        return from_scope(meta);
    }
    let stored = meta.rerun.iter();
    stored.map(|argument| local.reveal(argument)).collect()
}

fn for_a_shell(arguments: &[String]) -> String {
    format!(
        "skill-canary {}",
        arguments.iter().map(|argument| quoted(argument)).join(" ")
    )
}

/// Quotes a flag's value, or all of any other argument.
fn quoted(argument: &str) -> String {
    let quote = |text: &str| {
        shlex::try_quote(&printable(text))
            .unwrap_or_default()
            .into_owned()
    };
    match argument.split_once('=') {
        Some((flag, value)) => format!("{}={}", quote(flag), quote(value)),
        None => quote(argument),
    }
}

/// The arguments for a receipt of format 1, which has none of its own.
fn from_scope(meta: &TrialMeta) -> Vec<String> {
    let scope = &meta.scope;
    let command = match (&meta.case, meta.mode) {
        (None, _) => "discover",
        (Some(_), Mode::Scripted) => "rehearse",
        (Some(_), Mode::Live) => "run",
    };
    let version = if meta.plan.version_asked == INSTALLED {
        INSTALLED
    } else {
        &scope.host_version
    };
    let mut arguments = vec![
        command.to_owned(),
        format!("--host={}@{version}", scope.host),
    ];
    arguments.extend(
        scope
            .model_asked
            .iter()
            .map(|model| format!("--model={model}")),
    );
    arguments.extend(meta.case.iter().map(|case| format!("--case={case}")));
    let switches = [
        (scope.layout == Layout::Plugin, "--layout=plugin"),
        (scope.collection_digest == *STARTER_DIGEST, "--starter"),
        (scope.direct, "--direct"),
        (meta.baseline, "--baseline"),
    ];
    for (is_on, switch) in switches {
        if is_on {
            arguments.push(switch.to_owned());
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_argument_back_as_it_was() {
        for argument in [
            "run",
            "--case=it's $(id); `x`",
            "a b=c",
            "--host=h=./my host",
        ] {
            assert_eq!(shlex::split(&quoted(argument)).unwrap(), [argument]);
        }
    }
}

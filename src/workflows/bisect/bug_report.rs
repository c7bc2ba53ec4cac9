//! What `bisect` has found, as a bug report in Markdown.

use super::{BisectResult, SoughtChange};
use crate::files::text::comma_separated;
use crate::host::catalog::HostFile;
use crate::report::{changes, host_changes, markdown};

/// The report on a search that has named its versions.
pub fn render(
    result: &BisectResult,
    file: &HostFile,
    on: Option<&SoughtChange>,
    is_mine: bool,
) -> String {
    let (name, title) = (
        markdown::escaped(&file.name),
        markdown::escaped(&file.base.title),
    );
    let (last_good, first_bad) = (
        result.last_good.as_deref().unwrap_or_default(),
        result.first_bad.as_deref().unwrap_or_default(),
    );
    let what = match on {
        Some(sought) => format!("changes its `{}`", sought.kind),
        None => "breaks skills".to_owned(),
    };
    let mut text = if !result.skipped.is_empty() {
        format!("## {title} {what} after {last_good}, by {first_bad}\n\n")
    } else if on.is_some() {
        format!("## {title} {first_bad} {what} from {last_good}\n\n")
    } else {
        format!("## {title} {first_bad} {what} that work in {last_good}\n\n")
    };
    if !result.skipped.is_empty() {
        text += &format!(
            "It may be any of these, which could not be tested: {}.\n\n",
            comma_separated(&result.skipped)
        );
    }
    text += &markdown::bullets(&changes::grouped(&result.changes));
    for line in host_changes::lines(&result.host_changes, true) {
        // Indented lines are code in Markdown, and so stay text.
        text += &format!("    {line}\n");
    }
    let (place, flag) = if is_mine {
        ("with the same skills installed", " --mine")
    } else {
        ("in the folder of the skills", "")
    };
    text + &format!(
        "\nThis was read from the requests that the host sent to a scripted model, on {} {}. \
         Versions tried: {}.\n\n\
         To reproduce it, {place}:\n\n    \
         skill-canary upgrade{flag} --host {name} --from {last_good} --to {first_bad}\n",
        std::env::consts::OS,
        std::env::consts::ARCH,
        comma_separated(&result.tried)
    )
}

//! The releases and the commits that lie between two ends, from the good one to the bad.

use anyhow::Result;
use semver::Version;

use super::conditions::WORKING_TREE;
use super::ends::End;
use crate::collection::git;
use crate::collection::source::Source;
use crate::host::catalog::HostFile;
use crate::workflows::Invocation;
use crate::workflows::bisect::published_releases;

/// `None` where they cannot be listed, because the host is not on npm.
pub fn releases(
    invocation: &Invocation,
    file: &HostFile,
    ends: &[End; 2],
) -> Result<Option<Vec<String>>> {
    let versions = ends
        .each_ref()
        .map(|end| Version::parse(&end.summary.host_version));
    let (Some(_), [Ok(good), Ok(bad)]) = (&file.base.install, versions) else {
        return Ok(None);
    };
    let (older, newer) = ((&good).min(&bad), (&good).max(&bad));
    let mut releases = published_releases(invocation, file)?;
    releases.retain(|release| older < release && release < newer);
    if good > bad {
        releases.reverse();
    }
    Ok(Some(releases.iter().map(Version::to_string).collect()))
}

/// The commits of the main line, so a merged branch is one step. `None` where they cannot be
/// listed: the collection is a URL, or the bad commit is not known to descend from the good one.
pub fn commits(invocation: &Invocation, [good, bad]: &[End; 2]) -> Result<Option<Vec<String>>> {
    let (Source::Folder(folder), Some(first), Some(last)) = (
        invocation.source()?,
        &good.summary.commit,
        &bad.summary.commit,
    ) else {
        return Ok(None);
    };
    if first == last {
        return Ok(Some(Vec::new()));
    }
    let Some(top) = git::top_of_repository(&folder) else {
        return Ok(None);
    };
    let list = |option: &str| {
        let range = format!("{first}..{last}");
        let args = ["rev-list", "--reverse", option, "--end-of-options", &range];
        String::from_utf8(git::ask(top, &args, &[]).ok()?).ok()
    };
    let (Some(main_line), Some(descendants)) = (list("--first-parent"), list("--ancestry-path"))
    else {
        return Ok(None);
    };
    // A commit of the main line that does not descend from the good one would lack its changes.
    let descendants: std::collections::HashSet<_> = descendants.lines().collect();
    let commits = main_line.lines().filter(|one| descendants.contains(one));
    let mut commits: Vec<_> = commits.map(str::to_owned).collect();
    if commits.is_empty() {
        return Ok(None);
    }
    // Uncommitted changes are a step of their own, beside the commit that they were made on.
    if bad.files_name() != WORKING_TREE {
        commits.pop();
    }
    Ok(Some(commits))
}

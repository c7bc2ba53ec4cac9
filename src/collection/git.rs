//! All that runs git: fetching a collection, asking about a repository, and making a workspace's
//! first commit. git is run directly, never through a shell.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{self, AtomicFolder, scratch::Scratch};

/// The folder of the cache that has a folder for each URL, and in that one for each commit.
const DOWNLOADS: &str = "collections";
/// The file beside those commits that has their URL.
const URL_FILE: &str = "url";

/// Inside a git hook or an alias these name the user and the user's own repository, or change what
/// a path means, so they are unset.
const INHERITED_VARIABLES: [&str; 14] = [
    "GIT_CONFIG",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

/// The attributes under which git takes and gives a file's bytes as they are.
pub const NO_CONVERSIONS: &str = "* -text -filter -ident -working-tree-encoding\n";

/// Makes `git add` quick for a throwaway repository. With that threshold, the content goes into one
/// pack, and not into a file for each file.
const QUICK_ADD: &str = "-c core.compression=0 -c core.fsync=none -c core.bigFileThreshold=1";

const CANNOT_RUN: &str = "cannot run git; is it installed?";

/// The date of a workspace's first commit.
const START_DATE: &str = "2025-01-01T00:00:00Z";

/// Returns the URL without a password or token, fit to print or to store.
pub fn public_url(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            // These fail only for a URL that cannot have credentials.
            let _ = parsed.set_username("");
            let _ = parsed.set_password(None);
            parsed.into()
        }
        _ => url.to_owned(),
    }
}

/// Returns a cached folder with the files of a revision (by default `HEAD`), and its commit.
///
/// The remote is not contacted if the revision is a full commit ID that is already cached.
pub fn checkout(url: &str, revision: Option<&str>) -> Result<(PathBuf, String)> {
    let revision = match revision {
        None | Some("") => "HEAD",
        Some(revision) => revision,
    };
    let public = public_url(url);
    // git would read these as an option or a refspec.
    ensure!(
        !url.starts_with('-') && !revision.starts_with(['-', '+']) && !revision.contains(':'),
        "`{public}#{revision}` is not a git URL and revision"
    );
    let cache = files::cache_folder()?
        .join(DOWNLOADS)
        .join(&files::digest([&public])[..16]);
    let is_full_commit = revision.len() >= 40 && is_hex(revision);
    let mut commit = revision.to_lowercase();
    if !is_full_commit || !cache.join(&commit).exists() {
        let scratch = Scratch::for_process()?;
        let repository = scratch.folder("repository")?;
        commit = fetch(&repository, url, revision)
            .map_err(|error| anyhow::anyhow!(format!("{error:#}").replace(url, &public)))
            .with_context(|| format!("cannot fetch `{revision}` from {public}"))?;
        write_files(&repository, &commit, &cache.join(&commit))?;
    }
    if !cache.join(URL_FILE).exists() {
        // It serves only messages, so a cache that is read-only is no obstacle.
        let _ = std::fs::write(cache.join(URL_FILE), &public);
    }
    Ok((cache.join(&commit).canonicalize()?, commit))
}

/// For a file that `checkout` has fetched: what to call its repository, and its path in there.
pub fn place_in_download(path: &Path) -> Option<(String, PathBuf)> {
    let (commit, inner) = split_at_cached_commit(path, DOWNLOADS)?;
    let url = std::fs::read_to_string(commit.with_file_name(URL_FILE));
    Some((url.unwrap_or("a fetched repository".to_owned()), inner))
}

/// Splits a path below `KIND/REPOSITORY/COMMIT` in the cache into that folder and the rest.
pub(super) fn split_at_cached_commit(path: &Path, kind: &str) -> Option<(PathBuf, PathBuf)> {
    let cache = files::cache_folder().ok()?.join(kind).canonicalize().ok()?;
    let mut parts = path.strip_prefix(&cache).ok()?.iter();
    let commit = cache.join(parts.next()?).join(parts.next()?);
    Some((commit, parts.collect()))
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Fetches a revision into a new bare repository, and returns its commit.
fn fetch(repository: &Path, url: &str, revision: &str) -> Result<String> {
    let run = |args: &[&str]| git(repository, &[&["--git-dir=."], args].concat());
    git(repository, &["init", "--quiet", "--bare", "--template="])?;
    let name = match run(&["fetch", "--quiet", "--depth=1", "--", url, revision]) {
        Ok(_) => "FETCH_HEAD",
        // A short commit, or a server that hands out no single commit, needs the whole history.
        Err(_) if is_hex(revision) => {
            let all_branches = "+refs/heads/*:refs/remotes/origin/*";
            run(&["fetch", "--quiet", "--tags", "--", url, all_branches])?;
            revision
        }
        Err(error) => return Err(error),
    };
    run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])
        .context("the repository has no such commit")
}

/// Writes a commit's files to `destination`, unless that exists.
fn write_files(repository: &Path, commit: &str, destination: &Path) -> Result<()> {
    let Some(folder) = AtomicFolder::begin(destination)? else {
        return Ok(());
    };
    write_tree(repository, commit, &folder.staging)?;
    folder.commit()
}

/// Has a bare repository of our own write a commit's files into `folder`.
pub(super) fn write_tree(repository: &Path, commit: &str, folder: &Path) -> Result<()> {
    // The files must be the commit's bytes, whatever the user's or the repository's settings.
    std::fs::create_dir_all(repository.join("info"))?;
    std::fs::write(repository.join("info/attributes"), NO_CONVERSIONS)?;
    let work_tree = format!("--work-tree={}", folder.display());
    let read = [
        "read-tree",
        "--reset",
        "-u",
        "--no-recurse-submodules",
        commit,
    ];
    git(
        repository,
        &[&["--git-dir=.", &work_tree], &read[..]].concat(),
    )?;
    Ok(())
}

/// Returns the commit that a local folder is checked out at, if it is in a repository.
pub fn head(folder: &Path) -> Option<String> {
    git(folder, &["rev-parse", "--verify", "HEAD"]).ok()
}

/// Returns the top of the repository that a folder is in, and the commit that `revision` is there.
pub fn resolve(folder: &Path, revision: &str) -> Result<(PathBuf, String)> {
    let top = git(folder, &["rev-parse", "--show-toplevel"])
        .with_context(|| format!("{} is in no git repository", folder.display()))?;
    let args = [
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
        &format!("{revision}^{{commit}}"),
    ];
    let commit = git(folder, &args).ok().with_context(|| {
        format!("the repository has no commit `{revision}`; a shallow clone has to fetch it first")
    })?;
    Ok((Path::new(&top).canonicalize()?, commit))
}

/// Whether a folder has a `.git`. An empty one, as some sandboxes leave behind, does not count.
pub fn is_top_of_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.symlink_metadata().is_ok()
        && !git
            .read_dir()
            .is_ok_and(|mut inside| inside.next().is_none())
}

/// The top of the git repository that a folder is, or lies in.
pub fn top_of_repository(folder: &Path) -> Option<&Path> {
    // A link to a repository is a file of the repository around it.
    let mut above = folder.ancestors();
    above.find(|above| is_top_of_repository(above) && !above.is_symlink())
}

/// Whether a folder is a git repository's, or lies in one.
pub fn is_in_repository(folder: &Path) -> bool {
    top_of_repository(folder).is_some()
}

/// Puts a question to the repository at `top`, with the user's own config, and returns git's output
/// as it is. Exit code 1 without a message is git's way of saying "none".
pub fn ask(top: &Path, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
    let output = command(top, args)
        // git would pass over a broken repository, and answer for one further up.
        .env("GIT_CEILING_DIRECTORIES", top.parent().unwrap_or(top))
        // A partial clone fetches what it lacks, with a command that its config can name.
        .env("GIT_NO_LAZY_FETCH", "1")
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_OPTIONAL_LOCKS", "0")
        .stdin_bytes(input)
        .run()
        .context(CANNOT_RUN)?;
    let says_none = output.status.code() == Some(1) && output.stderr.is_empty();
    if says_none {
        return Ok(output.stdout);
    }
    stdout_of(output)
}

/// The names in what git prints with `-z`.
pub fn names_in(output: &[u8]) -> impl Iterator<Item = &OsStr> {
    let names = output.split(|byte| *byte == 0);
    names.filter(|name| !name.is_empty()).map(OsStr::from_bytes)
}

/// Those of these full paths that git ignores and does not track. They need not exist.
pub fn ignored_among(paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
    let mut by_repository = BTreeMap::<PathBuf, Vec<u8>>::new();
    for path in paths {
        // git refuses a path that leads through a link.
        let is_behind_link = |top: &Path| {
            let above = path.ancestors().skip(1);
            above
                .take_while(|above| *above != top)
                .any(Path::is_symlink)
        };
        if let Some(top) = path.parent().and_then(top_of_repository)
            && !is_behind_link(top)
        {
            let input = by_repository.entry(top.to_owned()).or_default();
            input.extend_from_slice(path.as_os_str().as_bytes());
            input.push(0);
        }
    }
    let mut ignored = Vec::new();
    for (top, input) in by_repository {
        let answer = ask(&top, &["check-ignore", "--stdin", "-z"], &input)?;
        ignored.extend(names_in(&answer).map(PathBuf::from));
    }
    Ok(ignored)
}

/// Adds every file of the work tree at `folder` to its index.
pub fn add_everything(folder: &Path) -> Result<()> {
    let add = ["--git-dir=.git", "add", "--all"];
    let args: Vec<_> = QUICK_ADD.split(' ').chain(add).collect();
    git(folder, &args)?;
    Ok(())
}

/// Makes a repository of `folder`, with one commit that has each file as it is, whatever the
/// folder's or the user's own rules would ignore or convert.
pub fn commit_every_file(folder: &Path) -> Result<()> {
    let git_folder = folder.join(".git");
    for inner in ["objects", "refs", "info"] {
        std::fs::create_dir_all(git_folder.join(inner))?;
    }
    std::fs::write(git_folder.join("HEAD"), "ref: refs/heads/main\n")?;
    std::fs::write(git_folder.join("info/attributes"), NO_CONVERSIONS)?;

    let add = "-c core.fileMode=true -c core.symlinks=true --git-dir=.git add --all --force";
    let args: Vec<_> = QUICK_ADD.split(' ').chain(add.split(' ')).collect();
    git(folder, &args)?;
    commit(folder)
}

/// Commits the index of the repository at `folder`, without the user's name or signature.
pub fn commit(folder: &Path) -> Result<()> {
    let args = [
        "-c",
        "user.name=skill-canary",
        "-c",
        "user.email=skill-canary@localhost",
        "-c",
        "maintenance.auto=false",
        // Each trial gets a copy of every file, and the log of one commit says nothing.
        "-c",
        "core.logAllRefUpdates=false",
        "--git-dir=.git",
        "commit",
        "--quiet",
        "--allow-empty",
        "--no-gpg-sign",
        "--message=Start",
    ];
    // Hosts show the commit's ID to the model, and so it has to be the same in every trial.
    let dates = ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, START_DATE));
    git_output(folder, &args, &dates)?;
    Ok(())
}

/// Runs git in `folder`, and returns its output as trimmed text.
pub(super) fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let output = git_output(folder, args, &[])?;
    Ok(String::from_utf8_lossy(&output).trim().to_owned())
}

/// Runs git in `folder`, and returns its output as it is.
pub(super) fn git_output(
    folder: &Path,
    args: &[&str],
    variables: &[(&str, &str)],
) -> Result<Vec<u8>> {
    let mut command = command(folder, args).env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
    for (name, value) in variables {
        command = command.env(name, value);
    }
    stdout_of(command.stdin_null().run().context(CANNOT_RUN)?)
}

/// git in `folder`, with no hooks, no pager and no prompts.
fn command(folder: &Path, args: &[impl AsRef<OsStr>]) -> duct::Expression {
    let no_hooks = "--no-pager -c core.hooksPath=/dev/null -c core.fsmonitor=false";
    let no_hooks = no_hooks.split(' ').map(OsStr::new);
    let mut command = duct::cmd("git", no_hooks.chain(args.iter().map(AsRef::as_ref)))
        .dir(folder)
        .env("GIT_TERMINAL_PROMPT", "0");
    for variable in INHERITED_VARIABLES {
        command = command.env_remove(variable);
    }
    command.stdout_capture().stderr_capture().unchecked()
}

fn stdout_of(output: std::process::Output) -> Result<Vec<u8>> {
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_removed_from_http_urls_and_ssh_users_are_kept() {
        for (url, expected) in [
            ("https://me:token@a.example/b", "https://a.example/b"),
            ("http://token@a.example/b", "http://a.example/b"),
            ("ssh://git@a.example/b", "ssh://git@a.example/b"),
            ("git@a.example:b", "git@a.example:b"),
        ] {
            assert_eq!(public_url(url), expected);
        }
    }

    #[test]
    fn an_option_or_a_refspec_is_not_a_revision() {
        for revision in ["--all", "+main", "a:b"] {
            let error = checkout("file:///absent", Some(revision)).unwrap_err();
            let expected = format!("`file:///absent#{revision}` is not a git URL and revision");
            assert_eq!(error.to_string(), expected);
        }
    }
}

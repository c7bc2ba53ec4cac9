//! Collections from git, cached by commit. git is run directly, never through a shell.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{self, AtomicFolder, scratch::Scratch};

/// The URL without a password or token, fit to print or to store.
pub fn public_url(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            let _ = parsed.set_username("").and(parsed.set_password(None));
            parsed.into()
        }
        _ => url.to_owned(),
    }
}

/// The folder that holds the revision's files, and its commit.
pub fn checkout(url: &str, revision: Option<&str>) -> Result<(PathBuf, String)> {
    let revision = revision
        .filter(|revision| !revision.is_empty())
        .unwrap_or("HEAD");
    let shown = public_url(url);
    ensure!(
        !url.starts_with('-') && !revision.starts_with(['-', '+']) && !revision.contains(':'),
        "`{shown}#{revision}` is not a git URL and revision"
    );
    let cache = files::cache_folder()?
        .join("collections")
        .join(&files::digest([&shown])[..16]);
    let is_commit = revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut commit = revision.to_lowercase();
    if !is_commit || !cache.join(&commit).exists() {
        let scratch = Scratch::for_process()?;
        let repository = scratch.folder("repository")?;
        commit = fetch(&repository, url, revision)
            .map_err(|error| anyhow::anyhow!(format!("{error:#}").replace(url, &shown)))
            .with_context(|| format!("cannot fetch `{revision}` from {shown}"))?;
        if let Some(folder) = AtomicFolder::begin(&cache.join(&commit))? {
            // The files must be the commit's bytes, whatever the user's or the repository's settings.
            std::fs::create_dir_all(repository.join("info"))?;
            std::fs::write(
                repository.join("info/attributes"),
                "* -text -filter -ident -working-tree-encoding\n",
            )?;
            let work_tree = format!("--work-tree={}", folder.staging.display());
            git(
                &repository,
                &[
                    "--git-dir=.",
                    &work_tree,
                    "checkout",
                    "--quiet",
                    "--force",
                    &commit,
                ],
            )?;
            folder.commit()?;
        }
    }
    Ok((cache.join(&commit).canonicalize()?, commit))
}

fn fetch(repository: &Path, url: &str, revision: &str) -> Result<String> {
    let run = |args: &[&str]| git(repository, &[&["--git-dir=."], args].concat());
    git(repository, &["init", "--quiet", "--bare", "--template="])?;
    let name = match run(&["fetch", "--quiet", "--depth=1", "--", url, revision]) {
        Ok(_) => "FETCH_HEAD",
        // A short commit, or a server that hands out no single commit, needs the whole history.
        Err(_) if revision.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            run(&[
                "fetch",
                "--quiet",
                "--tags",
                "--",
                url,
                "+refs/heads/*:refs/remotes/origin/*",
            ])?;
            revision
        }
        Err(error) => return Err(error),
    };
    run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])
        .context("the repository has no such commit")
}

/// The commit that a local folder is checked out at, if it is in a repository.
pub fn head(folder: &Path) -> Option<String> {
    git(folder, &["rev-parse", "--verify", "HEAD"]).ok()
}

/// What git would not publish of a local folder: its ignored files and folders. Empty outside a repository.
pub fn ignored(folder: &Path) -> HashSet<PathBuf> {
    let is_in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let args = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ];
    let listed = is_in_repository
        .then(|| git(folder, &args).ok())
        .flatten()
        .unwrap_or_default();
    listed
        .split_terminator('\0')
        .map(|path| folder.join(path))
        .collect()
}

/// An empty commit, which holds nothing of the user's.
pub fn commit_nothing(folder: &Path) -> Result<()> {
    let author = [
        "-c",
        "user.name=skill-canary",
        "-c",
        "user.email=skill-canary@localhost",
    ];
    let commit = [
        "-c",
        "maintenance.auto=false",
        "--git-dir=.git",
        "commit",
        "--quiet",
        "--allow-empty",
        "--no-gpg-sign",
        "--message=Start",
    ];
    git(folder, &[&author[..], &commit].concat()).map(drop)
}

fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let mut command = duct::cmd(
        "git",
        [
            &[
                "-c",
                "core.hooksPath=/dev/null",
                "-c",
                "core.fsmonitor=false",
            ],
            args,
        ]
        .concat(),
    )
    .dir(folder)
    .env("GIT_TERMINAL_PROMPT", "0")
    .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file");
    // Inside a git hook these name the user, and the user's own repository.
    let author = [
        "GIT_AUTHOR_NAME",
        "GIT_AUTHOR_EMAIL",
        "GIT_COMMITTER_NAME",
        "GIT_COMMITTER_EMAIL",
    ];
    for variable in [
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_COMMON_DIR",
    ]
    .into_iter()
    .chain(author)
    {
        command = command.env_remove(variable);
    }
    let output = command
        .stdin_null()
        .stdout_capture()
        .stderr_capture()
        .unchecked()
        .run();
    let output = output.context("cannot run git; is it installed?")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

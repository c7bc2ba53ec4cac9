//! Paths and URLs that a receipt refers to without holding them.
//!
//! The command that runs a case again may need an endpoint, or a path outside the project. Those
//! can name the user or their company, so the receipt has `@DIGEST` in their place, and the value
//! stays in the user's own state folder.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use regex::Regex;

use super::Options;
use crate::files;
use crate::gateway::endpoint::Endpoint;

const DIGEST_CHARS: usize = 16;

static FLAG_WITH_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^(--[a-z-]+=(?:[\w.-]+=)?)@([0-9a-f]{16})$").expect("a fixed pattern")
});

fn folder() -> io::Result<PathBuf> {
    let strategy = etcetera::choose_base_strategy().map_err(io::Error::other)?;
    Ok(strategy
        .state_dir()
        .unwrap_or(strategy.data_dir())
        .join("skill-canary/remembered"))
}

/// Where the values go under `--mine`, which writes to nothing of the user's but the cache.
fn folder_in_cache() -> io::Result<PathBuf> {
    let cache = files::cache_folder().map_err(io::Error::other)?;
    Ok(cache.join("remembered"))
}

/// Stores a value, and returns the `@DIGEST` that stands for it.
pub fn remember(options: &Options, value: &str) -> String {
    let digest = &files::digest([value])[..DIGEST_CHARS];
    let folder = if options.is_mine {
        folder_in_cache()
    } else {
        folder()
    };
    let stored = folder.and_then(|folder| {
        fs::create_dir_all(&folder)?;
        let path = folder.join(digest);
        // Another run may be reading it.
        if fs::read_to_string(&path).is_ok_and(|present| present == value) {
            return Ok(());
        }
        fs::write(path, value)
    });
    if let Err(error) = stored {
        tracing::debug!("a value for the command that runs a case again is not stored: {error}");
    }
    format!("@{digest}")
}

/// The argument with its `@DIGEST` replaced by the value, if it has one.
pub fn expand(argument: OsString) -> Result<OsString> {
    let text = argument.to_str().unwrap_or_default();
    if !text.contains("=@") {
        return Ok(argument);
    }
    let Some(found) = FLAG_WITH_REFERENCE.captures(text) else {
        return Ok(argument);
    };
    let (_, [flag, digest]) = found.extract();
    let mut folders = [folder(), folder_in_cache()].into_iter().flatten();
    let value = folders.find_map(|folder| fs::read_to_string(folder.join(digest)).ok());
    let value = value.with_context(|| {
        format!(
            "in `{text}`, `@{digest}` stands for a URL or a path that only the machine that made \
             the run knows; write that URL or path in its place"
        )
    })?;
    Ok(format!("{flag}{value}").into())
}

/// The argument with its endpoint written out, where that is plain loopback and so names nobody.
pub fn reveal_loopback(argument: &str) -> String {
    if argument.starts_with("--endpoint=")
        && let Ok(Ok(expanded)) = expand(argument.into()).map(OsString::into_string)
        && let Some((_, url)) = expanded.split_once('=')
        && url
            .parse()
            .is_ok_and(|endpoint: Endpoint| endpoint.is_plain_loopback())
    {
        return expanded;
    }
    argument.to_owned()
}

//! How a user names a host: `NAME[@VERSION]` or `NAME=PATH`.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

#[derive(Debug, Clone, PartialEq, strum::Display)]
pub enum Release {
    #[strum(to_string = "{0}")]
    Exact(semver::Version),
    #[strum(to_string = "latest")]
    Latest,
    /// The one on PATH.
    #[strum(to_string = "installed")]
    Installed,
    /// Its path is private, so receipts say what they do of the one on PATH.
    #[strum(to_string = "installed")]
    Executable(PathBuf),
}

#[derive(Debug, Clone, PartialEq)]
pub struct HostSpec {
    pub name: String,
    /// None leaves it to the config, and then to the default.
    pub release: Option<Release>,
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.trim().to_lowercase() {
            "latest" => Ok(Self::Latest),
            "installed" => Ok(Self::Installed),
            version => {
                semver::Version::parse(version.trim_start_matches('v')).ok().map(Self::Exact).with_context(|| {
                    format!("`{text}` is not a version: give an exact one such as 1.2.3, `latest` or `installed`")
                })
            }
        }
    }
}

impl FromStr for HostSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, rest) = text.split_at(text.find(['@', '=']).unwrap_or(text.len()));
        let release = match rest.split_at_checked(1) {
            Some(("=", path)) => Some(Release::Executable(
                std::path::absolute(path).context("the path is empty")?,
            )),
            Some((_, version)) => Some(version.parse()?),
            None => None,
        };
        Ok(Self {
            name: name.trim().to_lowercase(),
            release,
        })
    }
}

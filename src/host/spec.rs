//! How a user names a host: `NAME[@VERSION]` or `NAME=PATH`.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

/// Which build of a host to run.
#[derive(Debug, Clone, PartialEq, strum::Display)]
pub enum Release {
    #[strum(to_string = "{0}")]
    Exact(semver::Version),
    #[strum(to_string = "latest")]
    Latest,
    /// The one on PATH.
    #[strum(to_string = "installed")]
    Installed,
    /// The one at this path. It displays as `installed`, to keep the path out of receipts.
    #[strum(to_string = "installed")]
    Executable(PathBuf),
}

/// A host as a user names it.
#[derive(Debug, Clone, PartialEq)]
pub struct HostSpec {
    pub name: String,
    /// `None` leaves the choice to the config, and then to the default.
    pub release: Option<Release>,
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.trim().to_lowercase() {
            "latest" => Ok(Self::Latest),
            "installed" => Ok(Self::Installed),
            version => match semver::Version::parse(version.trim_start_matches('v')) {
                Ok(version) => Ok(Self::Exact(version)),
                Err(_) => bail!(
                    "`{text}` is not a version: \
                     give an exact one such as 1.2.3, `latest` or `installed`"
                ),
            },
        }
    }
}

impl FromStr for HostSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, rest) = text.split_at(text.find(['@', '=']).unwrap_or(text.len()));
        let release = if let Some(path) = rest.strip_prefix('=') {
            let path = std::path::absolute(path).context("the path is empty")?;
            Some(Release::Executable(path))
        } else if let Some(version) = rest.strip_prefix('@') {
            Some(version.parse()?)
        } else {
            None
        };
        Ok(Self {
            name: name.trim().to_lowercase(),
            release,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_separator_says_whether_a_version_or_a_path_follows() {
        let exact = Release::Exact(semver::Version::new(1, 2, 3));
        for (text, release) in [
            (" Codex ", None),
            ("codex@v1.2.3", Some(exact)),
            ("codex@LATEST", Some(Release::Latest)),
            ("codex@installed", Some(Release::Installed)),
            ("codex=/A@1/b", Some(Release::Executable("/A@1/b".into()))),
        ] {
            let spec: HostSpec = text.parse().unwrap();
            assert_eq!((&*spec.name, spec.release), ("codex", release));
        }
    }

    #[test]
    fn a_partial_version_or_an_empty_path_is_refused() {
        let error = |text: &str| text.parse::<HostSpec>().unwrap_err().to_string();
        assert_eq!(
            error("codex@1.2"),
            "`1.2` is not a version: give an exact one such as 1.2.3, `latest` or `installed`"
        );
        assert_eq!(error("codex="), "the path is empty");
    }

    #[test]
    fn a_path_is_never_displayed() {
        assert_eq!(
            Release::Executable("/home/me/codex".into()).to_string(),
            "installed"
        );
    }
}

//! What the user asked for: the config file, how far it is trusted, and the flags, all joined once
//! into [`Options`]. Nothing below this module sees clap or the file.

pub mod file;
mod flags;
mod options;
mod project;
pub mod remembered;
mod repeat;

use std::path::{Path, PathBuf};

pub use flags::{Flags, RerunValue};
pub use options::{CollectionChoice, HostOptions, Options};
pub use project::Withheld;
pub use repeat::Repeat;

pub const FILE_NAME: &str = "skill-canary.toml";

/// The case files that the config in a folder names, as canonical paths. Empty where it has none
/// that can be read.
pub fn case_files_in(folder: &Path) -> Vec<PathBuf> {
    let config = file::Config::read(&folder.join(FILE_NAME), None).unwrap_or_default();
    config
        .cases
        .iter()
        .filter_map(|file| file.canonicalize().ok())
        .collect()
}

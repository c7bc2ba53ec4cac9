//! What the user asked for: the config file, how far it is trusted, and the flags, all joined once
//! into [`Options`]. Nothing below this module sees clap or the file.

pub mod file;
mod flags;
mod options;
mod project;
pub mod remembered;
mod repeat;

pub use flags::{Flags, RerunValue};
pub use options::{CollectionChoice, HostOptions, Options};
pub use project::Withheld;
pub use repeat::Repeat;

pub const FILE_NAME: &str = "skill-canary.toml";

//! From one trial's evidence to its verdict and its receipt. This module is pure: it does no I/O,
//! and imports nothing from the rest of the crate.
//!
//! `evidence` is the input: what was observed, with no content. `settle` turns it into a state, a
//! reason and an outcome, and asks `policy` whether the loads were the right ones. `receipt` writes
//! that down, with the trial's `timeline`, `usage`, `models` and `parts`. A receipt of `discover`
//! also has what the checks found (`finding`, `suspect`, `cause`, `listing_fit`) and what they
//! could not try (`coverage`).
//!
//! The rest reads receipts. `variant` says which of them belong together, `fault` how each counts
//! towards a pass rate, `shown` what one says of a single skill, and `earlier` what older formats
//! leave unsaid. All of them use the enums in `codes` and `check_kind`, whose names users' scripts
//! match on.

pub mod cause;
pub mod check_kind;
pub mod codes;
pub mod coverage;
mod earlier;
pub mod evidence;
pub mod fault;
pub mod finding;
pub mod listing_fit;
pub mod models;
pub mod parts;
pub mod policy;
pub mod receipt;
pub mod settle;
pub mod shown;
pub mod suspect;
pub mod timeline;
pub mod usage;
pub mod variant;

/// Skill IDs, in order.
pub type Names = std::collections::BTreeSet<String>;

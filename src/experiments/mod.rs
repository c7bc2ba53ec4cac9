//! Causes by experiment: a cause is proven when the fault goes away in a copy that lacks it.
//!
//! - `suspects` names what could be behind each fault, and `form` finds the faults of form in a
//!   file.
//! - `edits` takes a suspect out of a folder, and `copy` makes a set-up of a copy with such edits.
//! - `search` chooses which suspects each launch goes without, and says what the launches prove.
//!
//! `run/causes.rs` makes the launches. `discover --fix` uses the same edits on the user's own
//! files.

pub mod copy;
pub mod edits;
pub mod form;
pub mod search;
pub mod suspects;

//! Many trials: which variants, which cases, in what order, and what is checked before them.
//!
//! ```text
//! matrix ─▶ targets ─▶ plan ─▶ runner ─▶ a receipt for each trial, in the store
//! ```
//!
//! `matrix` chooses the hosts and models. `targets` installs each, and `credentials` finds its key.
//! `plan` crosses them with the cases, `shard` and `resume` narrow that, and `estimate` prices it.
//! `runner` makes the `preflight` checks and then the trials. Where their number depends on the
//! results, `auto_trials` or `pairs` asks it for one at a time.
//!
//! A trial of `discover` is many launches, which `inspect` makes: first the `loads`, then `fitting`
//! and the checks, and for a fault the `control` and the experiments of `causes`.

pub mod auto_trials;
pub mod captured;
pub mod causes;
pub mod control;
pub mod credentials;
pub mod default_hosts;
mod direct;
pub mod estimate;
pub mod fitting;
pub mod host_test;
mod in_order;
pub mod inspect;
pub mod leads;
mod loads;
pub mod matrix;
pub mod mine;
pub mod pairs;
pub mod plan;
mod preflight;
mod refusal;
pub mod rerun;
pub mod resume;
pub mod runner;
pub mod shard;
pub mod solutions;
pub mod targets;
pub mod variables;

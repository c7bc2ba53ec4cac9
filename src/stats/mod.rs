//! From receipts to what they show together: cases, comparisons and change over time. No I/O.
//!
//! In a run, `case_on_host` counts the trials of a case on one variant and judges them, by a fixed
//! rate or by the rule in `auto_repeat`. The store gives a finished run back as a `summary`.
//! `compare` takes two of those: `pairing` matches their cases, `rates` tests each case and each of
//! the `pools`, and `scope` says what else differed. `history` does the same over many runs, with
//! `change_point` as its test, and follows each `streak` of failures. `known` accepts some of them.
//!
//! Commands that run two sides at once count `pairs` of trials, until the rule in `sequential` has
//! seen enough. `tuning` builds on that to judge a new description, and `cause_search` to find the
//! change that broke a case, with a `noisy_bisection`. `bisection` and `fitting` are the searches
//! for results that do not depend on chance.

pub mod auto_repeat;
pub mod bisection;
pub mod case_on_host;
pub mod cause_search;
mod change_point;
pub mod compare;
pub mod fitting;
pub mod history;
pub mod known;
pub mod noisy_bisection;
mod pairing;
pub mod pairs;
mod pools;
pub mod rates;
pub mod scope;
pub mod sequential;
pub mod streak;
pub mod summary;
pub mod tuning;

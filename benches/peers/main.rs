//! skill-canary beside its peers, in one run. `docs/benchmarks.md` has the method.
//!
//! `cargo bench` installs what is missing and measures everything. `cargo bench -- install` only
//! installs, after which no network is needed; `cargo bench -- WORD` measures the rows whose name
//! has that word.

mod collection;
mod commands;
mod gateway;
mod install;
mod launches;
mod measure;
mod pull_requests;
mod repeats;
#[allow(dead_code)]
mod replaying_host;
mod store;
#[allow(dead_code)]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod tokens;
#[allow(dead_code)]
mod trivial_host;
mod usage;

use std::cell::LazyCell;

/// The peers are installed when a row first needs them.
type Row = fn(&LazyCell<install::Peers>);

const ROWS: [(&str, Row); 14] = [
    ("trials", |peers| launches::fake_host(peers)),
    ("claude", |peers| launches::real_host(peers)),
    ("prompts", |_| repeats::prompts()),
    ("tokens", |_| tokens::routing()),
    ("workspace", |_| repeats::workspace()),
    ("discover", |peers| launches::discover(peers)),
    ("upgrade", |_| launches::upgrade()),
    ("diff", |_| pull_requests::diff()),
    ("gateway", |peers| gateway::reading(peers)),
    ("turns", |peers| gateway::turns(peers)),
    ("check", |peers| collection::check(peers)),
    ("history", |peers| store::history(peers)),
    ("usage", |_| usage::logs()),
    ("commands", |_| commands::each()),
];

fn main() {
    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    if words.first().is_some_and(|word| word == measure::METER) {
        return measure::meter(&words[1..]);
    }
    let peers: LazyCell<_> = LazyCell::new(install::Peers::install);
    if words.iter().any(|word| word == "install") {
        LazyCell::force(&peers);
    }
    for (_, row) in ROWS
        .iter()
        .filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name))
    {
        row(&peers);
    }
}

//! What a command costs, and how two costs compare.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::support::{Project, Ran};

pub const METER: &str = "__meter";

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Cost {
    pub wall: f64,
    /// Of the whole process tree.
    pub cpu: f64,
    /// Of its largest process.
    pub mib: f64,
}

/// A child's peak memory starts at its parent's, so the parent has to be a new, small process: this
/// one.
pub fn meter(words: &[String]) {
    let started = Instant::now();
    let status = Command::new(&words[0])
        .args(&words[1..])
        .stdout(Stdio::from(std::io::stderr()))
        .status()
        .unwrap();
    let wall = started.elapsed().as_secs_f64();
    // SAFETY: zeroes are a valid value.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call fills one such struct.
    let result = unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage) };
    assert_eq!(result, 0);
    let cpu = [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum();
    println!(
        "{}",
        serde_json::json!(Cost {
            wall,
            cpu,
            mib: usage.ru_maxrss as f64 / 1024.0
        })
    );
    std::process::exit(status.code().unwrap_or(1));
}

/// The command must exit 0 and print `proof`, so that a quick failure cannot pass for speed.
pub fn cost(project: &Project, line: &str, proof: &str) -> Cost {
    let mut command = project.prepared(std::env::current_exe().unwrap());
    let ran = Ran::of(command.arg(METER).args(shlex::split(line).unwrap()))
        .exits(0)
        .says(proof);
    serde_json::from_str(&ran.stdout).unwrap()
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The contenders take turns. The first round warms the caches, and the rest give each one's
/// medians.
pub fn interleaved<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> Cost; N]) -> [Cost; N] {
    let all: Vec<_> = (0..=rounds)
        .map(|_| contenders.map(|contender| contender()))
        .collect();
    std::array::from_fn(|which| {
        let of =
            |field: fn(&Cost) -> f64| median(all[1..].iter().map(|round| field(&round[which])));
        Cost {
            wall: of(|cost| cost.wall),
            cpu: of(|cost| cost.cpu),
            mib: of(|cost| cost.mib),
        }
    })
}

/// One row of a Markdown table.
pub fn report(work: &str, unit: &str, ours: f64, beside: &str, theirs: f64, target: Option<f64>) {
    let ratio = ours / theirs;
    let verdict = target.map(|most| {
        format!(
            "at most {most:.3}: {}",
            if ratio <= most { "met" } else { "MISSED" }
        )
    });
    println!(
        "| {work} | {ours:.2} {unit} | {beside}: {theirs:.2} {unit} | {ratio:.3} | {} |",
        verdict.unwrap_or_default()
    );
}

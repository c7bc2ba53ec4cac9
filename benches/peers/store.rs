//! Reading a store of a million made-up receipts: 1,000 nights of 5 hosts, 20 cases and 10 repeats.

use std::io::{BufWriter, Write};
use std::process::Stdio;

use crate::install::Peers;
use crate::measure::{cost, interleaved, report};
use crate::support::history::Trial;
use crate::support::{BINARY, Project, Ran};

pub fn history(_: &Peers) {
    let project = Project::new();
    let mut import = project
        .command("import -")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufWriter::new(import.stdin.take().unwrap());
    for at in 0..1_000_000 {
        let (case, host) = (
            &format!("case-{}", at / 10 % 20),
            &format!("host-{}", at / 200 % 5),
        );
        let (night, number, passed) = (at / 1000 + 1, at % 10 + 1, Some(at % 23 != 0));
        writeln!(
            lines,
            "{}",
            Trial {
                night,
                case,
                host,
                number,
                repeats: 10,
                cases_on_hosts: 100,
                passed,
                ..Trial::default()
            }
            .receipt()
        )
        .unwrap();
    }
    drop(lines);
    Ran::from(import.wait_with_output().unwrap()).says("Imported 1000000");

    let commands = ["history", "report", "report --format html"];
    let [a, b, c] = commands
        .map(|command| format!("'{BINARY}' {command}"))
        .map(|line| {
            let project = &project;
            move || cost(project, &line, "night-1000")
        });
    for (command, cost) in commands.iter().zip(interleaved(5, [&a, &b, &c])) {
        report(
            &format!("`{command}`, a million receipts: wall"),
            "s",
            cost.wall,
            "the limit",
            1.0,
            Some(1.0),
        );
        report(
            "the same: peak memory",
            "MiB",
            cost.mib,
            "the limit",
            100.0,
            Some(1.0),
        );
    }
}

//! `boundaries`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::args::{self, Global};
use super::output::{self, Exit};
use crate::case::boundaries::{Pair, Ranking, closest_pairs, rank_case};
use crate::case::ranker::{Method, Ranker};
use crate::collection::problem::Severity;
use crate::files::text::{comma_separated, counted};
use crate::report::terminal::columns;

const CAVEAT: &str = "This counts shared words. It is a hint about where to spend live trials, not routing accuracy.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: args::Source,
    /// A file of labelled prompts [default: the config's]. With none, the most alike skills are listed. Repeatable
    #[arg(long = "cases", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, default_value = "bm25", ignore_case = true)]
    ranker: Method,
}

pub fn run(global: &Global, args: &Args) -> Result<Exit> {
    let project = global.project()?;
    let collection = args.source.load(&project)?;
    collection
        .problems(Severity::Error)
        .for_each(|problem| output::note(&problem.to_string()));
    let cases = args::Cases {
        files: args.files.clone(),
        ..Default::default()
    }
    .labelled(&project, &collection)?;
    let ranker = Ranker::new(args.ranker, &collection);
    let rankings: Vec<_> = cases.iter().map(|case| rank_case(&ranker, case)).collect();
    let pairs = if cases.is_empty() {
        closest_pairs(&ranker, &collection)
    } else {
        Vec::new()
    };
    let count =
        |rule: fn(&Ranking) -> bool| rankings.iter().filter(|ranking| rule(ranking)).count();
    let (passed, first, close) = (
        count(|case| case.passed),
        count(|case| case.first),
        count(|case| case.close_call),
    );
    let fields = json!({
        "ranker": args.ranker, "note": CAVEAT, "cases": rankings, "passed": passed, "first": first, "close_calls": close, "pairs": pairs,
    });
    let text = match rankings.len() {
        0 => pairs_table(&pairs),
        total => format!(
            "{}\nTop three: {passed} of {total}. First: {first} of {total}. {}; `run --close-calls` tries those live.\n",
            cases_table(&rankings),
            counted(close, "close call")
        ),
    };
    output::show(
        global.json,
        &fields,
        &format!("{text}Ranker: {}. {CAVEAT}\n", args.ranker),
    )?;
    Ok(if passed == rankings.len() {
        Exit::Held
    } else {
        Exit::Failed
    })
}

fn cases_table(rankings: &[Ranking]) -> String {
    let sign = |passed| if passed { "✓" } else { "✗" }.to_owned();
    let rows = rankings.iter().map(|case| {
        let flags = [
            (case.close_call, "close call"),
            (case.tie_for_first, "tie for first"),
            (case.tie_for_third, "tie for third"),
        ];
        let flags = comma_separated(
            flags
                .iter()
                .filter(|(is_set, _)| *is_set)
                .map(|(_, flag)| flag),
        );
        let expected = case.expected.clone().unwrap_or("none".into());
        [
            case.case.clone(),
            expected,
            sign(case.passed),
            sign(case.first),
            format!("{:+.0}%", case.margin * 100.0),
            flags,
        ]
    });
    let heading = ["case", "expected", "top three", "first", "margin", ""].map(String::from);
    let mut text = columns(std::iter::once(heading).chain(rows));
    for case in rankings.iter().filter(|case| case.close_call) {
        let unranked = case
            .expected
            .iter()
            .filter(|skill| !case.top_three.contains(skill))
            .map(|skill| (skill, "lower".to_owned()));
        let ranked = case
            .top_three
            .iter()
            .zip(case.scores.iter().map(|score| format!("{score:.2}")));
        let rows = ranked.chain(unranked).map(|(skill, score)| {
            let role = if case.rejected_in_top_three.contains(skill) {
                " (rejected)"
            } else {
                ""
            };
            [
                format!("  {skill}{role}"),
                score,
                comma_separated(&case.shared_terms[skill]),
            ]
        });
        text += &format!(
            "\n{}",
            columns(
                std::iter::once([case.case.clone(), "score".into(), "shared terms".into()])
                    .chain(rows)
            )
        );
    }
    text
}

fn pairs_table(pairs: &[Pair]) -> String {
    if pairs.is_empty() {
        return "No two descriptions share a word.\n".into();
    }
    let rows = pairs.iter().map(|pair| {
        [
            pair.skills[0].clone(),
            pair.skills[1].clone(),
            format!("{:.0}%", pair.overlap * 100.0),
            comma_separated(&pair.shared_terms),
        ]
    });
    columns(
        std::iter::once(["skill", "and", "overlap", "shared terms"].map(String::from)).chain(rows),
    ) + "\n"
}

//! Pairs of live trials, in words.

use super::changes::Bullet;
use super::words::some_of;
use crate::files::text::{comma_separated, counted};
use crate::run::pairs::PairedComparison;
use crate::stats::pairs::PairCounts;
use crate::verdict::codes::Outcome;

/// A bullet for each prompt that was lost, taken or won, and one for all the others.
pub fn bullets(cases: Vec<&PairedComparison>) -> Vec<Bullet> {
    let (mut bullets, mut same, mut never_passed) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        let counts = &case.counts;
        let with_counts = format!("{} ({})", case.case, in_words(counts));
        bullets.extend(dropped(&case.case, counts));
        let what = match case.outcome {
            Outcome::Failed if counts.has_worse_work_alone() => {
                format!(
                    "its work was right in {} trials, and now in {}",
                    counts.work.old_passed, counts.work.new_passed
                )
            }
            Outcome::Failed if case.taken_by.is_empty() => "lost".to_owned(),
            Outcome::Failed => format!("taken by {}", some_of(&case.taken_by)),
            Outcome::Undecided
                if counts.pairs > 0 && counts.passed_from + counts.passed_to == 0 =>
            {
                "never passed on either side".to_owned()
            }
            Outcome::Undecided => "not settled".to_owned(),
            Outcome::Passed if counts.passed_to > counts.passed_from => "won".to_owned(),
            Outcome::Passed if counts.passed_to < counts.passed_from => {
                "dipped, within noise".to_owned()
            }
            Outcome::Passed if counts.passed_to == 0 => {
                never_passed.push(with_counts);
                continue;
            }
            Outcome::Passed => {
                same.push(with_counts);
                continue;
            }
        };
        let is_dip = case.outcome == Outcome::Passed && counts.passed_to < counts.passed_from;
        bullets.push(Bullet {
            outcome: Some(case.outcome).filter(|_| !is_dip),
            text: format!("the prompt {}: {what} ({}).", case.case, in_words(counts)),
        });
    }
    for (words, cases) in [("as before", same), ("that fail on both", never_passed)] {
        if !cases.is_empty() {
            bullets.push(Bullet::neutral(format!(
                "prompts {words}: {}.",
                some_of(cases)
            )));
        }
    }
    bullets
}

/// "passed 4 → 2 of 4 pairs, unfinished 0 → 1".
fn in_words(counts: &PairCounts) -> String {
    let pairs = counted(counts.pairs as usize, "pair");
    let mut text = format!(
        "passed {} → {} of {pairs}",
        counts.passed_from, counts.passed_to
    );
    if counts.unfinished_from > 0 || counts.unfinished_to > 0 {
        text += &format!(
            ", unfinished {} → {}",
            counts.unfinished_from, counts.unfinished_to
        );
    }
    text
}

/// Says how many of a case's pairs do not count, and why. `None` where all do.
fn dropped(case: &str, counts: &PairCounts) -> Option<Bullet> {
    let reasons = counts.dropped_for.iter();
    let reasons = comma_separated(reasons.map(|(reason, pairs)| format!("{pairs} for {reason}")));
    (counts.dropped > 0).then(|| {
        Bullet::neutral(format!(
            "the prompt {case}: dropped {} of {}, {reasons}.",
            counts.dropped,
            counted(counts.tried() as usize, "pair")
        ))
    })
}

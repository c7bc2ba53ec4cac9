//! Pairs of live trials, in words.

use super::changes::Bullet;
use crate::files::text::{comma_separated, counted};
use crate::stats::pairs::PairCounts;

/// "held 4 → 2 of 4 pairs, unfinished 0 → 1".
pub fn counts(counts: &PairCounts) -> String {
    let pairs = counted(counts.pairs as usize, "pair");
    let mut text = format!("held {} → {} of {pairs}", counts.held_from, counts.held_to);
    if counts.unfinished_from > 0 || counts.unfinished_to > 0 {
        text += &format!(
            ", unfinished {} → {}",
            counts.unfinished_from, counts.unfinished_to
        );
    }
    text
}

/// Says how many of a case's pairs do not count, and why. `None` where all do.
pub fn dropped(case: &str, counts: &PairCounts) -> Option<Bullet> {
    let reasons = counts.dropped_for.iter();
    let reasons = comma_separated(reasons.map(|(reason, pairs)| format!("{pairs} for {reason}")));
    (counts.dropped > 0).then(|| {
        Bullet::neutral(format!(
            "live, {case}: dropped {} of {}, {reasons}",
            counts.dropped,
            counted(counts.tried() as usize, "pair")
        ))
    })
}

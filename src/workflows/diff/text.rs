//! The result of `diff`, for a terminal and for a pull request's comment.

use indicatif::HumanCount;

use super::result::{DiffResult, ListingSize, OnHost};
use super::skills::SkillChanges;
use crate::report::changes::{self, Bullet};
use crate::report::words::{mark, some_of, spending};
use crate::report::{coverage, markdown, pairs, terminal, ways};
use crate::run::pairs::PairedComparison;
use crate::stats::changes::Standing;
use crate::verdict::codes::Outcome;
use crate::workflows::CommandResult;

const COMMIT_CHARS: usize = 8;

/// The bullets for each host's items, with the host in front.
fn by_host<T>(items: &[OnHost<T>], bullets: impl Fn(Vec<&T>) -> Vec<Bullet>) -> Vec<Bullet> {
    let mut all = Vec::new();
    for of_one in items.chunk_by(|one, other| one.target == other.target) {
        for bullet in bullets(of_one.iter().map(|one| &one.item).collect()) {
            all.push(Bullet {
                text: format!("{}, {}", of_one[0].target, bullet.text),
                ..bullet
            });
        }
    }
    all
}

impl DiffResult {
    fn title(&self) -> String {
        let base: String = self.base.chars().take(COMMIT_CHARS).collect();
        let words = match self.outcome() {
            Outcome::Held => "nothing was lost",
            Outcome::Failed => "something is broken that was not",
            Outcome::Undecided => "not all could be compared",
        };
        format!("Against {base}, {words} [{}]", self.verdict)
    }

    /// Losses first, then the prompts, the skills and the listing, and last what was left out.
    fn bullets(&self) -> Vec<Bullet> {
        let mut bullets = by_host(&self.changes, |changes| {
            changes::grouped(
                changes
                    .into_iter()
                    .filter(|change| !matches!(change.to, Standing::Pairs { .. })),
            )
        });
        bullets.extend(by_host(&self.live, prompts_in_words));
        bullets.sort_by_key(|bullet| bullet.outcome != Some(Outcome::Failed));
        bullets.extend_from_slice(&self.causes);
        let SkillChanges {
            added,
            edited,
            removed,
            left_out,
        } = &self.skills;
        for (words, skills) in [
            ("Added", added),
            ("Edited", edited),
            ("Removed", removed),
            ("Still there, but no longer counted", left_out),
        ] {
            if !skills.is_empty() {
                bullets.push(Bullet::neutral(format!("{words}: {}.", some_of(skills))));
            }
        }
        bullets.extend(by_host(&self.listings, |sizes| {
            sizes.into_iter().filter_map(size_in_words).collect()
        }));
        for (words, findings) in [
            ("new", &self.findings),
            ("already broken at the base", &self.already_broken),
        ] {
            bullets.extend(by_host(findings, |findings| {
                let sentences = ways::findings(findings).into_iter();
                sentences
                    .map(|sentence| Bullet::neutral(format!("{words}: {sentence}")))
                    .collect()
            }));
        }
        if !self.cases_not_compared.is_empty() {
            bullets.push(Bullet::neutral(format!(
                "Not compared, because their skill is new: {}. `skill-canary run` tries them.",
                some_of(&self.cases_not_compared)
            )));
        }
        if !self.cases_skipped.is_empty() {
            bullets.push(Bullet::neutral(format!(
                "Skipped, because only other skills changed: {}. --all-cases runs them too.",
                some_of(&self.cases_skipped)
            )));
        }
        bullets.extend(
            coverage::sentences(&self.not_covered, false)
                .into_iter()
                .map(Bullet::neutral),
        );
        bullets.extend(
            spending(self.spending).map(|spent| Bullet::neutral(format!("It took {spent}."))),
        );
        bullets
    }

    fn caveat(&self) -> &'static str {
        if self.live.is_empty() {
            "The model was scripted: this shows what the hosts send, and --live shows a model's \
             choices."
        } else {
            "A live model was asked in pairs, looking for a drop of 0.4 in a pass rate."
        }
    }

    /// For a pull request's comment.
    pub fn markdown(&self) -> String {
        let title = markdown::escaped(&self.title());
        format!(
            "## {} skill-canary diff: {title}\n\n{}\n{}\n",
            mark(self.outcome()),
            markdown::bullets(&self.bullets()),
            self.caveat()
        )
    }
}

fn size_in_words(size: &ListingSize) -> Option<Bullet> {
    let (from, to) = (size.chars_from?, size.chars_to?);
    let growth = to as i64 - from as i64;
    let [from, to] = [from, to].map(|chars| HumanCount(chars as u64));
    Some(Bullet::neutral(if growth == 0 {
        format!("the listing stays at {to} characters.")
    } else {
        format!("the listing goes from {from} to {to} characters ({growth:+}).")
    }))
}

/// A bullet for each prompt that was lost, taken or won, and one for all the others.
fn prompts_in_words(cases: Vec<&PairedComparison>) -> Vec<Bullet> {
    let (mut bullets, mut same, mut never_held) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        let counts = &case.counts;
        bullets.extend(pairs::dropped(&case.case, counts));
        let (outcome, what) = match case.outcome {
            Outcome::Failed if case.taken_by.is_empty() => {
                (Some(Outcome::Failed), "lost".to_owned())
            }
            Outcome::Failed => (
                Some(Outcome::Failed),
                format!("taken by {}", some_of(&case.taken_by)),
            ),
            Outcome::Undecided => (Some(Outcome::Undecided), "not settled".to_owned()),
            Outcome::Held if counts.held_to > counts.held_from => {
                (Some(Outcome::Held), "won".to_owned())
            }
            Outcome::Held if counts.held_to < counts.held_from => {
                (None, "dipped, within noise".to_owned())
            }
            Outcome::Held => {
                let list = if counts.held_to == 0 {
                    &mut never_held
                } else {
                    &mut same
                };
                list.push(&case.case);
                continue;
            }
        };
        let text = format!(
            "the prompt {}: {what} ({}).",
            case.case,
            pairs::counts(counts)
        );
        bullets.push(Bullet { outcome, text });
    }
    for (words, cases) in [("as before", same), ("that fail on both", never_held)] {
        if !cases.is_empty() {
            bullets.push(Bullet::neutral(format!(
                "prompts {words}: {}.",
                some_of(cases)
            )));
        }
    }
    bullets
}

impl CommandResult for DiffResult {
    fn text(&self) -> String {
        format!(
            "{} {}\n\n{}\n{}\n",
            mark(self.outcome()),
            self.title(),
            terminal::bullets(&self.bullets()),
            self.caveat()
        )
    }

    fn outcome(&self) -> Outcome {
        self.verdict.into()
    }

    fn beside_json(&self) -> String {
        terminal::bullets(&self.causes)
    }
}

//! What differs between two receipts of one question, layer by layer. Only a loss is a regression.

use serde::Serialize;

use super::Names;
use super::codes::{Outcome, Status};
use super::receipt::{LAYERS, Layer, Receipt};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub layer: Layer,
    /// A skill or a case.
    pub subject: String,
    pub from: String,
    pub to: String,
    pub regression: bool,
}

/// How a skill stood in the listing, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Shown {
    #[strum(to_string = "not listed")]
    Missing,
    #[strum(to_string = "description dropped")]
    Dropped,
    #[strum(to_string = "description cut to {0}%")]
    Cut(u8),
    #[strum(to_string = "description whole")]
    Whole,
    #[strum(to_string = "hidden on purpose")]
    Hidden,
}

/// How a skill's body arrived, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Delivered {
    #[strum(to_string = "does not load")]
    Failed,
    #[strum(to_string = "loads in part")]
    Part,
    #[strum(to_string = "loads")]
    Whole,
}

impl Receipt {
    /// The skills that the listing says something of.
    pub fn skills(&self) -> Names {
        let seen = &self.discovery;
        seen.description_percent
            .keys()
            .chain(&seen.missing)
            .chain(&seen.hidden)
            .cloned()
            .collect()
    }

    pub fn shown(&self, skill: &str) -> Option<Shown> {
        match self.discovery.description_percent.get(skill) {
            Some(0) => Some(Shown::Dropped),
            Some(100..) => Some(Shown::Whole),
            Some(percent) => Some(Shown::Cut(*percent)),
            None if self.discovery.hidden.contains(skill) => Some(Shown::Hidden),
            None => self
                .discovery
                .missing
                .contains(skill)
                .then_some(Shown::Missing),
        }
    }

    /// Known only from a finished `discover`, which tries each skill.
    pub fn delivered(&self, skill: &str) -> Option<Delivered> {
        match self.heading.case.is_none() && self.activation.status != Status::Unknown {
            true if self.discovery.load_failed.contains(skill) => Some(Delivered::Failed),
            true if self.discovery.load_partial.contains(skill) => Some(Delivered::Part),
            true => self
                .activation
                .loaded
                .contains(skill)
                .then_some(Delivered::Whole),
            false => None,
        }
    }
}

fn change<T: PartialOrd + ToString>(
    layer: Layer,
    subject: &str,
    from: Option<T>,
    to: Option<T>,
) -> Option<Change> {
    let (from, to) = from.zip(to).filter(|(from, to)| from != to)?;
    Some(Change {
        layer,
        subject: subject.to_owned(),
        regression: to < from,
        from: from.to_string(),
        to: to.to_string(),
    })
}

/// Changes to single skills. They do not depend on a model's choices, so one trial shows them.
pub fn of_skills(old: &Receipt, new: &Receipt) -> Vec<Change> {
    let skills = old.skills();
    let shown = skills.iter().filter_map(|skill| {
        let change = change(Layer::Discovery, skill, old.shown(skill), new.shown(skill))?;
        Some(Change {
            regression: change.regression && old.shown(skill) != Some(Shown::Hidden),
            ..change
        })
    });
    let delivered = skills.iter().filter_map(|skill| {
        change(
            Layer::Activation,
            skill,
            old.delivered(skill),
            new.delivered(skill),
        )
    });
    shown.chain(delivered).collect()
}

/// Changes to the layers of a scripted case, after discovery.
pub fn of_case(old: &Receipt, new: &Receipt) -> Vec<Change> {
    let Some(case) = &new.heading.case else {
        return Vec::new();
    };
    let layers = LAYERS
        .into_iter()
        .zip(old.layers().into_iter().zip(new.layers()));
    let changed = layers.filter(|(layer, (from, to))| *layer > Layer::Discovery && from != to);
    let change = |(layer, (from, to)): (Layer, (Status, Status))| Change {
        layer,
        subject: case.clone(),
        from: from.to_string(),
        to: to.to_string(),
        regression: (from, to) == (Status::Pass, Status::Fail),
    };
    changed.map(change).collect()
}

/// The changes between two versions' scripted receipts, and whether the new one is as good.
pub fn between_versions<'a>(
    pairs: impl IntoIterator<Item = (&'a Receipt, &'a Receipt)>,
) -> (Vec<Change>, Outcome) {
    let (mut changes, mut outcomes) = (Vec::new(), Vec::new());
    for (old, new) in pairs {
        changes.extend(if new.heading.case.is_none() {
            of_skills(old, new)
        } else {
            of_case(old, new)
        });
        // A lost skill settles a trial early, and so hides whether the rest of it was observed.
        let has_gone_dark = old
            .layers()
            .into_iter()
            .zip(new.layers())
            .any(|pair| pair == (Status::Pass, Status::Unknown));
        let is_blind = |receipt: &Receipt| {
            receipt.held.is_none()
                || (receipt.heading.case.is_none()
                    && !receipt.discovery.missing.is_empty()
                    && receipt.activation.status == Status::Unknown)
        };
        let is_unknown =
            old.discovery.listed == 0 || is_blind(old) || is_blind(new) || has_gone_dark;
        outcomes.push(if is_unknown {
            Outcome::Undecided
        } else {
            Outcome::Held
        });
    }
    outcomes.extend(
        changes
            .iter()
            .any(|change| change.regression)
            .then_some(Outcome::Failed),
    );
    (changes, Outcome::overall(outcomes))
}

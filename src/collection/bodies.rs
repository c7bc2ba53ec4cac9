//! Whose body is in a text.
//!
//! A body is known by its *marks*: the 40 bytes of letters around each of its line breaks. A
//! search that prints scattered lines delivers almost none of them, and a read delivers them all.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Collection;
use super::letters::{letters_and_breaks, push_letters};
use super::skill::Skill;

const MARK: usize = 40;
/// A body with fewer letters than this could be met anywhere by chance.
const SHORTEST_BODY: usize = 6;
/// With fewer line breaks than this, marks are taken along the lines too.
const FEW_BREAKS: usize = 4;
const WHOLE_SHARE: f64 = 0.95;
const PART_SHARE: f64 = 0.4;
/// A model that reads this many letters from the top of a body has chosen the skill, however long the rest is.
const OPENING_LETTERS: usize = 2_000;
/// Of a long body, this many letters count wherever they are.
const PART_LETTERS: usize = 10_000;

/// What hosts replace as they load a skill: arguments, variables and inline commands.
static REPLACED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u:\$ARGUMENTS|\$[0-9]|\$\{[A-Z_]+\})|!`[^`]*`|(?s)```!.*?```")
        .expect("a fixed pattern")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    Part,
    Whole,
}

pub type Arrivals = BTreeMap<String, Arrival>;

/// The marks that were found in some texts.
#[derive(Debug, Clone, Default)]
pub struct Sighting(FxHashSet<u32>);

#[derive(Debug, Default)]
struct Body {
    /// Each mark, in order, and the letters that it stands for.
    marks: Vec<(u32, usize)>,
    /// The marks that no other body holds.
    own: Vec<u32>,
    /// A body that is shorter than one mark can be met by chance. Its text on disk cannot.
    short_file: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Bodies {
    marks: FxHashMap<[u8; MARK], u32>,
    /// Short bodies and their files, whole.
    short: BTreeMap<Vec<u8>, u32>,
    bodies: BTreeMap<String, Body>,
}

impl Bodies {
    pub fn new(collection: &Collection) -> Self {
        let mut index = Self::default();
        for skill in collection.skills.values() {
            let body = index.register(skill);
            index.bodies.insert(skill.id.clone(), body);
        }
        // A listing shows descriptions without any load.
        let listed = index.scan(
            collection
                .skills
                .values()
                .map(|skill| skill.written_description.as_str()),
        );
        let mut holders = vec![0_u32; index.marks.len() + index.short.len()];
        for skill in collection.skills.values() {
            for mark in index.scan([skill.body.as_str()]).0 {
                holders[mark as usize] += 1;
            }
        }
        for body in index.bodies.values_mut() {
            body.marks.retain(|(mark, _)| !listed.0.contains(mark));
            let marks = body.marks.iter().map(|(mark, _)| *mark);
            body.own = marks
                .filter(|mark| holders[*mark as usize] == 1 && body.short_file.is_none())
                .collect();
        }
        index
    }

    fn register(&mut self, skill: &Skill) -> Body {
        let numbered = skill
            .arguments
            .iter()
            .fold(Cow::from(&skill.body), |body, name| {
                body.replace(&format!("${name}"), "$0").into()
            });
        let stretches: Vec<_> = REPLACED.split(&numbered).map(letters_and_breaks).collect();
        let few_breaks = stretches
            .iter()
            .map(|(_, breaks)| breaks.len())
            .sum::<usize>()
            < FEW_BREAKS;
        let (mut body, mut taken) = (Body::default(), FxHashSet::default());
        for (letters, breaks) in stretches
            .iter()
            .filter(|(letters, _)| letters.len() >= MARK)
        {
            let along = (MARK / 2..letters.len())
                .step_by(MARK)
                .filter(|_| few_breaks);
            let mut centres: Vec<_> = breaks.iter().copied().chain(along).collect();
            centres.sort_unstable();
            let mut previous = 0;
            for centre in centres {
                let start = centre.saturating_sub(MARK / 2).min(letters.len() - MARK);
                let next = (self.marks.len() + self.short.len()) as u32;
                let mark = letters[start..]
                    .first_chunk()
                    .expect("`start` leaves room for a mark");
                let mark = *self.marks.entry(*mark).or_insert(next);
                body.marks
                    .extend(taken.insert(mark).then_some((mark, centre - previous)));
                previous = centre;
            }
        }
        let longest = stretches
            .into_iter()
            .map(|(letters, _)| letters)
            .max_by_key(Vec::len)
            .unwrap_or_default();
        if body.marks.is_empty() && longest.len() >= SHORTEST_BODY {
            body.marks.push((self.register_short(longest), 0));
            let unfilled =
                Some(letters_and_breaks(&skill.body).0).filter(|letters| letters.len() >= MARK);
            body.short_file =
                Some(self.register_short(
                    unfilled.unwrap_or_else(|| letters_and_breaks(&skill.text()).0),
                ));
        }
        body
    }

    fn register_short(&mut self, letters: Vec<u8>) -> u32 {
        let next = (self.marks.len() + self.short.len()) as u32;
        *self.short.entry(letters).or_insert(next)
    }

    pub fn scan<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Sighting {
        let mut found = FxHashSet::default();
        let mut letters = Vec::new();
        for text in texts {
            letters.clear();
            push_letters(text, &mut letters);
            found.extend(
                letters
                    .array_windows()
                    .filter_map(|window| self.marks.get(window)),
            );
            let short = self
                .short
                .iter()
                .filter(|(body, _)| memchr::memmem::find(&letters, body).is_some());
            found.extend(short.map(|(_, mark)| mark));
        }
        Sighting(found)
    }

    /// False where the body is empty, tiny, or no more than its description.
    pub fn is_detectable(&self, skill: &str) -> bool {
        self.bodies
            .get(skill)
            .is_some_and(|body| !body.marks.is_empty())
    }

    fn is_short(&self, skill: &str) -> bool {
        self.bodies
            .get(skill)
            .is_some_and(|body| body.short_file.is_some())
    }

    /// True where the text alone cannot tell this body from another's, from what is `ambient`, or from chance.
    pub fn needs_naming(&self, skill: &str, ambient: &Sighting) -> bool {
        self.bodies
            .get(skill)
            .is_some_and(|body| body.own.iter().all(|mark| ambient.0.contains(mark)))
    }

    pub fn are_twins(&self, one: &str, other: &str) -> bool {
        one != other
            && self
                .bodies
                .get(one)
                .zip(self.bodies.get(other))
                .is_some_and(|(a, b)| a.marks == b.marks)
    }

    /// How much of this body's text is there, whoever it came from. What is `ambient` is not enough by itself.
    pub fn arrival(&self, skill: &str, sighting: &Sighting, ambient: &Sighting) -> Option<Arrival> {
        let marks = &self.bodies.get(skill)?.marks;
        let arrival = arrival_of(marks, sighting)?;
        let telling: Vec<_> = marks
            .iter()
            .filter(|(mark, _)| !ambient.0.contains(mark))
            .copied()
            .collect();
        (telling.is_empty() || arrival_of(&telling, sighting).is_some()).then_some(arrival)
    }

    /// The bodies that are there and can be nothing else.
    pub fn identified(&self, sighting: &Sighting, ambient: &Sighting) -> Arrivals {
        let is_telling = |mark: &u32| sighting.0.contains(mark) && !ambient.0.contains(mark);
        let candidates = self.bodies.iter().filter(|_| !sighting.0.is_empty());
        let recognised =
            candidates.filter(|(_, body)| body.own.iter().chain(&body.short_file).any(is_telling));
        let mut arrivals: Arrivals = recognised
            .filter_map(|(id, _)| Some((id.clone(), self.arrival(id, sighting, ambient)?)))
            .collect();
        // Skills can share a preamble, so what came with a whole body is no part of another.
        let whole = arrivals
            .iter()
            .filter(|(_, arrival)| **arrival == Arrival::Whole);
        let mut explained = self.marks_of(whole.map(|(id, _)| id));
        explained.extend(ambient.clone());
        arrivals.retain(|id, arrival| {
            *arrival == Arrival::Whole || self.arrival(id, sighting, &explained).is_some()
        });
        arrivals
    }

    /// The skills whose text is there, though neither `loaded` nor chance accounts for it.
    pub fn unexplained(
        &self,
        sighting: &Sighting,
        ambient: &Sighting,
        loaded: &Arrivals,
    ) -> Vec<String> {
        let rest = sighting.clone().without(&self.marks_of(loaded.keys()));
        let candidates = self
            .bodies
            .keys()
            .filter(|id| !rest.0.is_empty() && !self.is_short(id));
        candidates
            .filter(|id| self.arrival(id, &rest, ambient).is_some())
            .cloned()
            .collect()
    }

    fn marks_of<'a>(&self, skills: impl Iterator<Item = &'a String>) -> Sighting {
        Sighting(
            skills
                .filter_map(|id| self.bodies.get(id))
                .flat_map(|body| &body.marks)
                .map(|(mark, _)| *mark)
                .collect(),
        )
    }
}

fn arrival_of(marks: &[(u32, usize)], sighting: &Sighting) -> Option<Arrival> {
    let found = |marks: &[(u32, usize)]| {
        let found = marks.iter().filter(|(mark, _)| sighting.0.contains(mark));
        let (count, letters) = found.fold((0, 0), |(count, sum), (_, letters)| {
            (count + 1, sum + letters)
        });
        (f64::from(count) / marks.len() as f64, letters)
    };
    let has_opening = || found(&marks[..opening_length(marks)]).0 >= WHOLE_SHARE;
    match found(marks) {
        (share, _) if share >= WHOLE_SHARE => Some(Arrival::Whole),
        (share, letters) if share >= PART_SHARE || letters >= PART_LETTERS || has_opening() => {
            Some(Arrival::Part)
        }
        _ => None,
    }
}

fn opening_length(marks: &[(u32, usize)]) -> usize {
    let before = marks.iter().scan(0, |sum, (_, letters)| {
        Some(std::mem::replace(sum, *sum + letters))
    });
    before
        .take_while(|letters| *letters < OPENING_LETTERS)
        .count()
}

impl Sighting {
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.0.retain(|mark| !other.0.contains(mark));
        self
    }
}

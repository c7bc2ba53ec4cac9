//! Reading the list of skills out of what a host sent to the model.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Host, Pattern};
use crate::collection::Collection;
use crate::collection::skill::Skill;
use crate::verdict::evidence::{Discovery, Listing};

/// Fewer letters of a description than this can match by chance.
const CHANCE: usize = 8;
/// Enough of a description to know it by, wherever it stands.
const TELLTALE: usize = 48;
const MAX_OTHER_NAME: usize = 64;

/// Some hosts escape XML. Only letters and digits are compared, so an entity has to go whole.
static ENTITY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("&(?:amp;)*(?:lt;|gt;|quot;|apos;|#x?[0-9a-fA-F]+;)?").expect("a fixed pattern")
});

/// One form that a host's listing takes.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListingRule {
    start: Pattern,
    /// Without it, or where it does not match, the listing runs to the end of its text.
    end: Option<Pattern>,
    /// Matches up to where a description would start. Its groups are `name`, and optionally `alias`.
    entry: Pattern,
    /// Matches in the entry of one of the host's own skills, which may have the name of one of ours.
    built_in: Option<Pattern>,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub discovery: Discovery,
    /// What the host calls each listed skill, by ID.
    pub names: BTreeMap<String, String>,
}

struct Reader<'a> {
    collection: &'a Collection,
    listing: Listing,
    names: BTreeMap<String, String>,
}

pub fn read(host: &Host, collection: &Collection, texts: &[&str]) -> Reading {
    let mut reader = Reader {
        collection,
        listing: Listing::default(),
        names: BTreeMap::new(),
    };
    for (rule, text) in host
        .listing
        .iter()
        .flat_map(|rule| texts.iter().map(move |text| (rule, text)))
    {
        let mut rest = *text;
        while let Some(start) = rule.start.find(rest).filter(|start| !start.is_empty()) {
            rest = &rest[start.end()..];
            let end = rule
                .end
                .as_ref()
                .and_then(|end| end.find(rest))
                .map_or(rest.len(), |end| end.start());
            let read_to = reader.read_entries(
                rule,
                &ENTITY.replace_all(rest, |entity: &regex::Captures| " ".repeat(entity[0].len())),
                end,
            );
            rest = &rest[read_to..];
        }
    }
    let Reader {
        mut listing, names, ..
    } = reader;
    for skill in collection
        .skills
        .values()
        .filter(|skill| !listing.listed.contains(&skill.id))
    {
        if host.hides(skill) {
            &mut listing.hidden
        } else {
            &mut listing.missing
        }
        .insert(skill.id.clone());
    }
    let discovery = match is_there_in_another_form(&listing, collection, texts) {
        true => Discovery::Unreadable,
        false => Discovery::Seen(listing),
    };
    Reading { discovery, names }
}

impl Reader<'_> {
    /// Returns where the listing ended, which is past `end` where a description holds what looks like an end.
    fn read_entries(&mut self, rule: &ListingRule, text: &str, mut end: usize) -> usize {
        let entry_from =
            |offset: usize, end: usize| rule.entry.captures_at(&text[..end], offset.min(end));
        let mut next = entry_from(0, end);
        while let Some(entry) = next.filter(|entry| !entry.get_match().is_empty()) {
            let start = entry.get_match().end();
            next = entry_from(start, end);
            let stop = next.as_ref().map_or(end, |next| next.get_match().start());
            let name = entry.name("name").map_or("", |name| name.as_str().trim());
            let is_built_in = rule
                .built_in
                .as_ref()
                .is_some_and(|mark| mark.is_match(&text[start..stop]));
            let alias = || self.collection.resolve(entry.name("alias")?.as_str());
            let Some(skill) = self
                .collection
                .resolve(name)
                .or_else(alias)
                .filter(|_| !is_built_in)
            else {
                if name.len() <= MAX_OTHER_NAME
                    && name
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-_:.".contains(c))
                {
                    self.listing.others.insert(name.to_owned());
                }
                continue;
            };
            let (percent, length) = shown(skill, &text[start..], stop - start);
            if start + length > stop {
                // The description had a line that looks like an entry, or like the end.
                if start + length > end {
                    end = rule
                        .end
                        .as_ref()
                        .and_then(|end| end.find_at(text, start + length))
                        .map_or(text.len(), |end| end.start());
                }
                next = entry_from(start + length, end);
            }
            self.listing.listed.insert(skill.id.clone());
            self.names
                .entry(skill.id.clone())
                .or_insert_with(|| name.to_owned());
            let best = self
                .listing
                .description_percent
                .entry(skill.id.clone())
                .or_default();
            *best = percent.max(*best);
        }
        end
    }
}

fn letters(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices()
        .filter(|(_, character)| character.is_alphanumeric())
}

fn plain(text: &str) -> String {
    letters(&ENTITY.replace_all(text, " "))
        .map(|(_, letter)| letter)
        .collect()
}

/// The share of the description that `text` starts with, and the bytes that it takes up.
fn shown(skill: &Skill, text: &str, entry_length: usize) -> (u8, usize) {
    let wanted = plain(&skill.written_description);
    let total = wanted.chars().count();
    let (mut matched, mut length) = (0, 0);
    for ((offset, found), wanted) in letters(text).zip(wanted.chars()) {
        if found != wanted || (matched == 0 && offset >= entry_length) {
            break;
        }
        matched += 1;
        length = offset + found.len_utf8();
    }
    match matched {
        _ if matched == total => (100, length),
        0..CHANCE => (0, 0),
        _ => ((matched * 100 / total).max(1) as u8, length),
    }
}

/// True where a skill seems missing, though the request shows signs of it.
fn is_there_in_another_form(listing: &Listing, collection: &Collection, texts: &[&str]) -> bool {
    if listing.missing.is_empty() {
        return false;
    }
    let everything: String = texts.iter().map(|text| plain(text)).collect();
    let telltale = |id: &String| -> String {
        plain(&collection.skills[id].written_description)
            .chars()
            .take(TELLTALE)
            .collect()
    };
    let explained: std::collections::HashSet<_> = listing.listed.iter().map(telltale).collect();
    let unexplained = listing
        .missing
        .iter()
        .map(telltale)
        .filter(|start| start.len() >= 2 * CHANCE && !explained.contains(start));
    let unexplained = aho_corasick::AhoCorasick::new(unexplained);
    if unexplained.is_ok_and(|descriptions| descriptions.is_match(&everything)) {
        return true;
    }
    // Names alone are common words, so they count only where no entry was understood, and nearly all are there.
    let words = texts
        .iter()
        .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '-'));
    let named: std::collections::HashSet<_> = words
        .filter(|word| listing.missing.contains(*word))
        .collect();
    let shadowed = listing.missing.iter().any(|id| listing.others.contains(id));
    listing.listed.is_empty() && !shadowed && named.len() * 4 >= listing.missing.len() * 3
}

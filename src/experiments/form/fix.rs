//! The least edit of the front matter that takes a fault of form away.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::{
    BOOLEAN_KEYS, BYTE_ORDER_MARK, CONFLICT_MARKS, Fences, is_invalid_pair, is_known, least_indent,
    parse, value_in,
};
use crate::collection::front_matter::{as_boolean, is_unindented};
use crate::verdict::suspect::{Suspect, SuspectCode};

static DASHES: LazyLock<Regex> = LazyLock::new(|| Regex::new("---+").expect("a fixed pattern"));

/// The text without one fault of form. `None` where it does not have that.
pub fn fixed(text: &str, suspect: &Suspect) -> Option<String> {
    match (suspect.code, &suspect.detail) {
        (SuspectCode::ByteOrderMark, _) => {
            Some(text.trim_start_matches(BYTE_ORDER_MARK).to_owned())
        }
        (SuspectCode::WhiteSpace, None) => {
            let mut fixed = text.to_owned();
            for space in Fences::of(text)?.stray_space(text) {
                fixed.replace_range(space, "");
            }
            Some(fixed)
        }
        (SuspectCode::InnerFence, _) => {
            with_yaml(text, |yaml| DASHES.replace_all(yaml, "-").into())
        }
        (SuspectCode::MergeConflict, _) => with_yaml(text, first_side),
        (code, Some(key)) => with_entry(text, key, |source| match code {
            SuspectCode::WhiteSpace => respaced(key, source),
            SuspectCode::NotBoolean => with_plain_boolean(key, source),
            SuspectCode::Unindented => indented(source).or_else(|| quoted(source)),
            _ => quoted(source),
        }),
        _ => None,
    }
}

fn with_yaml(text: &str, edit: impl Fn(&str) -> String) -> Option<String> {
    let place = Fences::of(text)?.yaml;
    let mut edited = text.to_owned();
    edited.replace_range(place.clone(), &edit(&text[place]));
    Some(edited)
}

/// The lines with each conflict's first side in its place.
fn first_side(yaml: &str) -> String {
    let mut is_kept = true;
    let keeps = |line: &&str| match CONFLICT_MARKS
        .iter()
        .position(|mark| line.starts_with(mark))
    {
        Some(mark) => {
            is_kept = mark == 0 || mark == CONFLICT_MARKS.len() - 1;
            false
        }
        None => is_kept,
    };
    yaml.split_inclusive('\n').filter(keeps).collect()
}

/// One key's lines with the further ones indented, where that is all that they lack.
fn indented(source: &str) -> Option<String> {
    let lines = source.split_inclusive('\n').enumerate();
    let lines = lines.map(|(index, line)| {
        let indent = if index > 0 && is_unindented(line) {
            "  "
        } else {
            ""
        };
        format!("{indent}{line}")
    });
    Some(lines.collect::<String>()).filter(|edited| parse(edited).is_some())
}

/// The text with what `edit` makes of one key's lines.
pub fn with_entry(text: &str, key: &str, edit: impl Fn(&str) -> Option<String>) -> Option<String> {
    let entries = Fences::of(text)?.entries(text);
    let (entry, place) = entries.into_iter().find(|(entry, _)| entry.key == key)?;
    let mut edited = text.to_owned();
    edited.replace_range(place, &edit(&entry.source)?);
    Some(edited)
}

/// The text with one more line at the end of its front matter.
pub fn with_line(text: &str, line: &str) -> Option<String> {
    let (before, after) = text.split_at(Fences::of(text)?.yaml.end);
    Some(format!("{before}{line}\n{after}"))
}

/// One key's lines with its value in quotes, or else each invalid value that is nested in it.
pub fn quoted(source: &str) -> Option<String> {
    let Some(place) = value_in(source) else {
        let starts_block =
            |line: &str| value_in(line).is_some_and(|value| line[value].starts_with(['>', '|']));
        // The lines of a block are text already, whatever they look like.
        if source.lines().any(starts_block) {
            return None;
        }
        let lines = source.split_inclusive('\n').map(|line| {
            if is_invalid_pair(line) {
                quoted(line)
            } else {
                Some(line.to_owned())
            }
        });
        return lines.collect();
    };
    // `https://…` at the start of a line is no key.
    if !source[..place.start].ends_with([' ', '\t']) {
        return None;
    }
    let value = &source[place.clone()];
    let in_quotes = if !value.contains(['"', '\\']) {
        format!("\"{value}\"")
    } else if !value.contains('\'') {
        format!("'{value}'")
    } else {
        format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
    };
    let mut edited = source[..place.start].to_owned();
    for (number, line) in in_quotes.split_inclusive('\n').enumerate() {
        if number > 0 && !line.starts_with([' ', '\r', '\n']) {
            edited += "  ";
        }
        edited += line;
    }
    Some(edited + &source[place.end..])
}

/// Invalid lines with a space after their key, and spaces for the tabs that indent them.
pub fn respaced(key: &str, source: &str) -> Option<String> {
    if parse(source).is_some() {
        return None;
    }
    let (before, after) = source.split_once(':')?;
    let tab = " ".repeat(least_indent(source).unwrap_or(2));
    let mut edited = format!("{before}:");
    let mut rest = after;
    if is_known(key) && !after.starts_with([' ', '\t', '\r', '\n']) {
        edited.push(' ');
        rest = after.trim_start_matches('\u{a0}');
    }
    for (number, line) in rest.split_inclusive('\n').enumerate() {
        let unindented = line.trim_start_matches('\t');
        if number == 0 {
            edited += line;
        } else {
            edited += &tab.repeat(line.len() - unindented.len());
            edited += unindented;
        }
    }
    (edited != source).then_some(edited)
}

/// A field that is true or false in another spelling, such as `"true"` or `1`, in the plain one.
pub fn with_plain_boolean(key: &str, source: &str) -> Option<String> {
    let value = parse(source)?.remove(key)?;
    if !BOOLEAN_KEYS.contains(&key) || value.is_boolean() {
        return None;
    }
    let start = value_in(source)?.start;
    let word = source[start..].split_whitespace().next()?;
    let mut edited = source.to_owned();
    edited.replace_range(start..start + word.len(), &as_boolean(&value)?.to_string());
    parse(&edited)?.get(key)?.is_boolean().then_some(edited)
}

//! Finding the faults of form, and whether each has only one meaning.

use serde_json::Value;

use super::FormFlaw;
use super::fix::{quoted, respaced, with_plain_boolean};
use super::lines::{
    BYTE_ORDER_MARK, CONFLICT_MARKS, Fences, KEY_OR_ITEM, TEXT_KEYS, has_capital, is_invalid_pair,
    is_known, is_tabbed, least_indent, parse, unindented_line, value_in,
};
use crate::collection::front_matter::{FrontMatterEntry, indented_key};
use crate::files::text::line_at;
use crate::verdict::suspect::SuspectCode;

pub fn flaws_as_found(file: &str, text: &str) -> Vec<FormFlaw> {
    let Some(fences) = Fences::of(text) else {
        return Vec::new();
    };
    let entries = fences.entries(text);
    // Without a field, the two lines may be rules in prose, which a fix would hide from the model.
    if !entries.iter().any(|(entry, _)| is_known(&entry.key)) {
        return Vec::new();
    }
    let flaw = |code: SuspectCode, line, has_one_meaning| FormFlaw {
        suspect: code.in_file(file).at_line(line),
        has_one_meaning,
        ends_valid: false,
    };
    let yaml = &text[fences.yaml.clone()];
    let starts_conflict = |line: &str| line.starts_with(CONFLICT_MARKS[0]);
    if let Some(index) = yaml.lines().position(starts_conflict) {
        let line = line_at(text, fences.yaml.start) + index;
        return vec![flaw(SuspectCode::MergeConflict, line, false)];
    }
    let mut found = Vec::new();
    if text.starts_with(BYTE_ORDER_MARK) {
        found.push(flaw(SuspectCode::ByteOrderMark, 1, true));
    }
    if let Some(space) = fences.stray_space(text).last() {
        let may_be_prose = space.start < fences.opening.start
            && entries.iter().any(|(entry, _)| has_capital(entry));
        let line = line_at(text, space.start);
        found.push(flaw(SuspectCode::WhiteSpace, line, !may_be_prose));
    }
    let is_valid = parse(yaml).is_some();
    for (entry, place) in entries.iter().filter(|(entry, _)| !entry.key.is_empty()) {
        // An entry that uses another's anchor is no YAML by itself.
        if parse(&entry.source).is_none() && (is_valid || uses_anchor(entry, yaml)) {
            continue;
        }
        for (code, has_one_meaning) in flaws_of_entry(&entry.key, &entry.source) {
            let below_key = match code {
                SuspectCode::WhiteSpace => entry.source.lines().position(is_tabbed),
                SuspectCode::Unindented => unindented_line(&entry.source),
                _ => mistake_in(&entry.source).map(|(_, index)| index),
            };
            let line = line_at(text, place.start) + below_key.unwrap_or_default();
            let mut one = flaw(code, line, has_one_meaning);
            one.suspect.detail = Some(entry.key.clone());
            found.push(one);
        }
    }
    found
}

fn uses_anchor(entry: &FrontMatterEntry, yaml: &str) -> bool {
    let words = entry.source.split([' ', ',', '[', ']', '\r', '\n']);
    let mut aliases = words.filter_map(|word| word.strip_prefix('*'));
    aliases.any(|name| !name.is_empty() && yaml.contains(&format!("&{name}")))
}

/// What is wrong with one key's lines, each with whether it has one meaning.
fn flaws_of_entry(key: &str, source: &str) -> Vec<(SuspectCode, bool)> {
    let respaced = respaced(key, source);
    // Beside spaces, nothing says how wide a tab is, and so what is nested in what.
    let is_mixed = source.lines().any(is_tabbed) && least_indent(source).is_some();
    let mut found = Vec::from_iter(
        respaced
            .iter()
            .map(|_| (SuspectCode::WhiteSpace, !is_mixed)),
    );
    let source = respaced.as_deref().unwrap_or(source);
    let written = value_in(source).map_or("", |value| &source[value]);
    let is_text = TEXT_KEYS.contains(&key);
    let is_plain = !written.is_empty() && !written.starts_with(['"', '\'', '>', '|', '&', '!']);
    let has_comment = written.contains(" #") || written.contains("\t#");
    let can_be_quoted = || quoted(source).is_some_and(|quoted| parse(&quoted).is_some());
    match parse(source).and_then(|mut values| values.remove(key)) {
        // It may as well be a mistyped key, or the body after a forgotten `---`.
        None if unindented_line(source).is_some() && can_be_quoted() => {
            found.push((SuspectCode::Unindented, false));
        }
        None if can_be_quoted() => {
            found.extend(mistake_in(source).map(|(code, _)| (code, is_only_text(key, source))));
        }
        Some(Value::String(_)) if is_text && key != "name" && is_plain && has_comment => {
            found.push((SuspectCode::UnquotedHash, false));
        }
        Some(Value::Array(_) | Value::Object(_) | Value::Number(_))
            if is_text && is_plain && can_be_quoted() =>
        {
            // `compatibility: [a, b]` may well be meant as a list.
            let is_list = written.starts_with(['[', '{']) && key != "argument-hint";
            if !is_list || key == "description" {
                found.push((SuspectCode::NotText, !has_comment));
            }
        }
        Some(_) if with_plain_boolean(key, source).is_some() => {
            found.push((SuspectCode::NotBoolean, true));
        }
        _ => {}
    }
    found
}

/// Why one key's lines are no YAML, with the index of the line. `None` where that is not clear.
fn mistake_in(source: &str) -> Option<(SuspectCode, usize)> {
    if parse(source).is_some() {
        return None;
    }
    let Some(place) = value_in(source) else {
        let mut nested = source.split_inclusive('\n').enumerate().skip(1);
        let (index, line) = nested.find(|(_, line)| is_invalid_pair(line))?;
        let (code, _) = mistake_in(line.trim_start().trim_start_matches("- "))?;
        return Some((code, index));
    };
    if let Some(index) = indented_key(source) {
        return Some((SuspectCode::IndentedKey, index));
    }
    let value = &source[place];
    if value.starts_with(['"', '\'']) {
        return Some((SuspectCode::BrokenQuotes, 0));
    }
    // The first line by itself tells a sign at the start from a mistake further down.
    let starts_with_sign = value.starts_with(|first| "[]{}*&!|>%@`,".contains(first));
    let starts_well = source.lines().next().and_then(parse).is_some();
    let has_colon = |line: &str| line.contains(": ") || line.contains(":\t") || line.ends_with(':');
    match value.lines().position(has_colon) {
        Some(index) if !starts_with_sign => Some((SuspectCode::NotYaml, index)),
        _ => (!starts_well).then_some((SuspectCode::ReservedSign, 0)),
    }
}

/// Whether all that `quoted` puts in quotes can only be meant as text.
fn is_only_text(key: &str, source: &str) -> bool {
    let is_text = |lines: &str, may_be_list: bool| {
        let value = value_in(lines).map_or("", |value| &lines[value]);
        let is_structure = |line: &str| {
            // A line that starts with a field's name may lack its colon.
            let first_word = line.split([' ', '=']).next().unwrap_or_default();
            KEY_OR_ITEM.is_match(line)
                || line.contains('：')
                || line.trim().starts_with('#')
                || is_known(first_word)
                || CONFLICT_MARKS.iter().any(|mark| line.starts_with(mark))
        };
        // A quote at the start may lack its end, and a further line may be a key that is indented
        // by mistake.
        let is_doubtful = value.starts_with(['"', '\'', '&', '>', '|'])
            || (may_be_list && value.starts_with(['[', '{']))
            || value.contains(" #")
            || value.contains("\t#")
            || value.lines().skip(1).any(is_structure);
        !is_doubtful
    };
    if value_in(source).is_some() {
        return is_text(source, !TEXT_KEYS.contains(&key));
    }
    let mut nested = source.split_inclusive('\n').skip(1);
    nested.all(|line| !is_invalid_pair(line) || is_text(line, true))
}

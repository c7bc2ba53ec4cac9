//! Finding the user's prompt in what a host sends.

const NEEDLE_CHARS: usize = 120;

/// The start of the prompt, which hosts leave alone, but for a leading `/command`.
fn needle(prompt: &str) -> &str {
    let rest = match prompt.strip_prefix('/') {
        Some(command) => command
            .split_once(char::is_whitespace)
            .map_or(command, |(_, arguments)| arguments),
        None => prompt,
    };
    let line = rest.trim().lines().next().unwrap_or_default().trim();
    line.char_indices()
        .nth(NEEDLE_CHARS)
        .map_or(line, |(end, _)| line[..end].trim_end())
}

pub fn holds_prompt(text: &str, prompt: &str) -> bool {
    // A host that reads `@file` can put a space before every `@`.
    let (text, needle) = (text.replace(" @", "@"), &needle(prompt).replace(" @", "@"));
    let is_long = needle.len() >= NEEDLE_CHARS / 4;
    text.match_indices(needle).any(|(at, _)| {
        is_long
            || !(text[..at].ends_with(char::is_alphanumeric)
                || text[at + needle.len()..].starts_with(char::is_alphanumeric))
    })
}

/// A short prompt may also be a word of the listing or of a body, and is too short to hold either.
pub fn without_prompt<'a>(text: &'a str, prompt: &str) -> Vec<&'a str> {
    match text.rsplit_once(prompt) {
        Some((before, after))
            if prompt.len() >= NEEDLE_CHARS / 4 && stands_alone(before, after) =>
        {
            vec![before, after]
        }
        _ if text.trim() == prompt => Vec::new(),
        _ => vec![text],
    }
}

/// False where the prompt's words are a piece of a line, such as an example in a description.
fn stands_alone(before: &str, after: &str) -> bool {
    (before.is_empty() || before.ends_with(['\n', '>']))
        && (after.is_empty() || after.starts_with(['\n', '<']))
}

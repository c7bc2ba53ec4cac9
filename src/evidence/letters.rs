//! A text as its letters alone, which is what survives a host's numbering, indenting and encoding.

const FILE_ENDING: &str = "/SKILL.md";

/// The letters of a text, and the offsets between them at which a line ends.
pub fn letters_and_breaks(text: &str) -> (Vec<u8>, Vec<usize>) {
    let mut letters = Vec::new();
    let mut breaks = Vec::new();
    for line in text.lines() {
        push_letters(line, &mut letters);
        breaks.push(letters.len());
    }
    breaks.dedup();
    breaks.retain(|offset| (1..letters.len()).contains(offset));
    (letters, breaks)
}

/// Appends the letters of a text. Paths of skills' files are left out, because a search puts one
/// before each line that it prints.
pub fn push_letters(text: &str, letters: &mut Vec<u8>) {
    let is_in_path = |c: char| c.is_ascii_alphanumeric() || "./-_".contains(c);
    let mut start = 0;
    for at in memchr::memmem::find_iter(text.as_bytes(), FILE_ENDING) {
        push_unescaped(text[start..at].trim_end_matches(is_in_path), letters);
        start = at + FILE_ENDING.len();
    }
    push_unescaped(&text[start..], letters);
}

/// Appends the letters of a text, reading through JSON escapes at any depth. A tool's output can
/// be encoded twice.
fn push_unescaped(text: &str, letters: &mut Vec<u8>) {
    let mut rest = text.chars();
    let mut is_escape = false;
    while let Some(mut character) = rest.next() {
        let is_after_backslash = is_escape;
        is_escape = character == '\\';
        if is_after_backslash && matches!(character, 'n' | 'r' | 't') {
            continue;
        }
        if is_after_backslash
            && character == 'u'
            && let Some((digits, tail)) = rest.as_str().split_at_checked(4)
            && let Ok(code) = u32::from_str_radix(digits, 16)
        {
            character = char::from_u32(code).unwrap_or(' ');
            rest = tail.chars();
        }
        if character.is_ascii_alphabetic() {
            letters.push(character as u8);
        } else if !character.is_ascii() && character.is_alphabetic() {
            letters.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_letters_are_left() {
        for (text, letters) in [
            ("12\t- Read *it*.", "Readit"),
            (r"one\ntwo\\nthree caf\u00e9", "onetwothreecafé"),
            (".agents/skills/a/SKILL.md:7:Read it", "Readit"),
        ] {
            assert_eq!(letters_and_breaks(text).0, letters.as_bytes(), "{text}");
        }
        assert_eq!(letters_and_breaks("\nab\n\ncd\ne\n").1, [2, 4]);
    }
}

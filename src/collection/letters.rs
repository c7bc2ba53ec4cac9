//! A text as its letters alone, which is what survives a host's numbering, indenting and encoding.

const FILE_ENDING: &str = "/SKILL.md";

/// The letters, and the offsets between them at which a line ends.
pub fn letters_and_breaks(text: &str) -> (Vec<u8>, Vec<usize>) {
    let (mut letters, mut breaks) = (Vec::new(), Vec::new());
    for line in text.lines() {
        push_letters(line, &mut letters);
        breaks.push(letters.len());
    }
    breaks.dedup();
    breaks.retain(|offset| (1..letters.len()).contains(offset));
    (letters, breaks)
}

/// Leaves out paths of skills' files, which a search puts before each line that it prints.
pub fn push_letters(text: &str, letters: &mut Vec<u8>) {
    let mut start = 0;
    for at in memchr::memmem::find_iter(text.as_bytes(), FILE_ENDING) {
        push_unescaped(
            text[start..at]
                .trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "./-_".contains(c)),
            letters,
        );
        start = at + FILE_ENDING.len();
    }
    push_unescaped(&text[start..], letters);
}

/// Reads through JSON escapes at any depth, because a tool's output can be encoded twice.
fn push_unescaped(text: &str, letters: &mut Vec<u8>) {
    let mut rest = text.chars();
    let mut escaped = false;
    while let Some(mut character) = rest.next() {
        let after_backslash = std::mem::replace(&mut escaped, character == '\\');
        if after_backslash && matches!(character, 'n' | 'r' | 't') {
            continue;
        }
        if after_backslash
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

use super::*;
use crate::files::fuzz::mutations;

/// The text after every fix that has one meaning.
fn after_fixes(text: &str) -> String {
    let mut found = flaws("f", text);
    found.retain(|flaw| flaw.ends_valid);
    with_fixes(text, &found)
}

#[test]
fn each_fix_changes_only_what_it_must_and_is_the_last() {
    for (before, after) in [
        (
            "description: Use when: x  ",
            "description: \"Use when: x\"  ",
        ),
        ("description: Say \"a\": x", "description: 'Say \"a\": x'"),
        (
            r#"description: It's "a": \x"#,
            r#"description: "It's \"a\": \\x""#,
        ),
        (
            "description: a: b\n  c\n  d e\n# note",
            "description: \"a: b\n  c\n  d e\"\n# note",
        ),
        (
            "description: **Bold** text",
            "description: \"**Bold** text\"",
        ),
        ("description:Helps", "description: Helps"),
        ("description:\u{a0}Helps", "description: Helps"),
        ("metadata:\n\ta: b", "metadata:\n  a: b"),
        (
            "metadata:\n  a: b: c\n  d: 1",
            "metadata:\n  a: \"b: c\"\n  d: 1",
        ),
        ("argument-hint: [file]", "argument-hint: \"[file]\""),
        ("argument-hint: [a] [b]", "argument-hint: \"[a] [b]\""),
        ("license: 2.0", "license: \"2.0\""),
        ("user-invocable: 'No' # why", "user-invocable: false # why"),
    ] {
        for end in ["\n", "\r\n"] {
            let file = |yaml| format!("---\nname: a\n{yaml}\n---\nBody: x\n").replace('\n', end);
            assert_eq!(after_fixes(&file(before)), file(after));
            assert_eq!(flaws("f", &file(after)), [], "{after}");
        }
    }
    let fenced = "\u{feff}\r\n --- \r\nname: a\r\n---\t\r\nBody \r\n";
    assert_eq!(after_fixes(fenced), "---\r\nname: a\r\n---\r\nBody \r\n");
}

#[test]
fn what_has_two_meanings_is_found_and_left() {
    for yaml in [
        "description: Fix #1",
        "description: Use when: x #y",
        "description: \"No end",
        "allowed-tools: [Read, Grep",
    ] {
        let text = format!("---\nname: a\n{yaml}\n---\n");
        let lines = flaws("f", &text).into_iter().map(|one| one.suspect.line);
        assert_eq!(Vec::from_iter(lines), [Some(3)], "{yaml}");
        assert_eq!(after_fixes(&text), text);
    }
}

#[test]
fn what_is_left_is_named_at_its_own_line_and_an_experiment_can_fix_it() {
    use SuspectCode::*;
    let example = "description: Reviews. Examples:\n<example>\nContext: A review\n\
                   user: \"review\"\nassistant: \"I will\"\n</example>\nmodel: haiku";
    let conflict = "<<<<<<< HEAD\ndescription: A\n=======\ndescription: B\n>>>>>>> b";
    for (yaml, code, line) in [
        (example, Unindented, 4),
        (conflict, MergeConflict, 3),
        ("description: One and\ntwo", Unindented, 4),
        ("description: Helps\n\nThis is the body.\n", Unindented, 5),
        ("description: Helps\nuser-invocable：false", Unindented, 4),
        ("description: Helps\n  version: 1", IndentedKey, 4),
        ("description: \"Helps\"\n model: haiku", IndentedKey, 4),
        ("description: Helps\n  Examples: one", NotYaml, 4),
        ("description: \"C:\\Users\"", BrokenQuotes, 3),
        ("description: 'it's'", BrokenQuotes, 3),
        ("metadata:\n  a: b\n  c: 'it's'", BrokenQuotes, 5),
        ("allowed-tools: [Read, Grep", ReservedSign, 3),
        ("metadata:\n    author: me\n\tversion: one", WhiteSpace, 5),
        ("description: Helps\nmodel haiku", Unindented, 4),
        ("description: Splits on --- marks", InnerFence, 3),
    ] {
        let text = format!("---\nname: a\n{yaml}\n---\n");
        assert_eq!(after_fixes(&text), text);
        let [suspect] = &suspects("f", &text)[..] else {
            panic!("not one suspect in {yaml}");
        };
        assert_eq!((suspect.code, suspect.line), (code, Some(line)), "{yaml}");
        assert_eq!(suspects("f", &fixed(&text, suspect).unwrap()), [], "{yaml}");
    }
}

#[test]
fn nothing_is_fixed_that_hides_prose_or_leaves_invalid_yaml() {
    for text in [
        "\n---\n\nIMPORTANT: never push.\n\n---\nCommit.\n",
        "\n---\nmodel: any will do\nIMPORTANT: never push.\n---\nCommit.\n",
        "---\ndescription: Use when: x\ntools:\n  - Read\n - Grep\n---\n",
    ] {
        assert_eq!(after_fixes(text), text);
    }
}

#[test]
fn valid_front_matter_and_prose_have_no_flaw() {
    for text in [
        "---\ndescription: >\n  a: b: c #d\n  \te\nx: &one 1\ny: *one\n---\n",
        "---\ndescription: 'a: #b'\ncompatibility: [a, b]\nuser-invocable: false\n---\n",
        "\n--- \nA rule, and no key\n---\n",
        "---\ndescription: Helps\ndescription:fr: Aide\n---\n",
        "\u{feff}# Title\n",
    ] {
        assert_eq!(flaws("f", text), [], "{text}");
    }
}

#[test]
fn fuzz_fixes_keep_the_body() {
    let valid = "\u{feff}---\nname: a\ndescription: Use: x\n  é\nmetadata:\n\tk: a: v\n---\nBody\n";
    for bytes in mutations(valid) {
        let text = String::from_utf8_lossy(&bytes);
        let body = Fences::of(&text).map_or(&*text, |at| &text[at.closing.end..]);
        let after = after_fixes(&text);
        assert!(after.ends_with(body), "{text:?}");
        assert_eq!(after_fixes(&after), after, "{text:?}");
    }
}

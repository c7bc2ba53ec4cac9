//! Screening a file for keys by its name and its content, after `wanted` has allowed it.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::wanted::{is_in_package, is_prose_or_program};
use super::{labelled, unlabelled};
use crate::collection::mine::LeftOutKind;
use crate::collection::withheld::Kind;
use crate::files::{MIB, name_of};

/// A larger file is not read, and so stays out.
pub const MOST_BYTES_SCREENED: u64 = 16 * MIB;

static KEY_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"\.(?:envrc|netrc|npmrc|pypirc|git-credentials|pgpass|yarnrc(?:\.yml)?|dockercfg|htpasswd|my\.cnf|s3cfg)|id_(?:rsa|dsa|ecdsa|ed25519)";
    let data = r"(?:.*[._-])?(?:credentials?|creds|secrets?|tokens?|pat|auth|cookies?|passwords?|api[_-]?keys?)(?:\.(?:json|ya?ml|toml|txt|ini|pickle|pkl))?";
    let endings = r".*\.(?:env|pem|key|p12|pfx|keystore)";
    pattern(&format!("(?i)^(?:{names}|{data}|{endings})$"))
});
/// The forms that are keys wherever they stand. Each has one group, which is the secret part.
static KNOWN_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k_live_|AIza|ya29\.)([\w-]{16,})",
        r"\b(?:npm_|hf_|AKIA|ASIA)([A-Z0-9]{16}\b|[A-Za-z0-9]{30,})",
        r"\bsk-([\w-]*[A-Za-z0-9]{20}[\w-]*)",
        r"\beyJ[\w-]{8,}\.([\w-]{8,}\.[\w-]{8,})",
        r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]{16,})",
        r#"://[\w.%+-]*:([^\s/@"'<>${}]{3,})@"#,
        r"PRIVATE KEY-----((?:[A-Za-z0-9+/=\s]|\\n){32,})",
    ];
    pattern(&forms.join("|"))
});
/// A long value with a digit that is given straight to a name such as `API_KEY` need not look
/// random. In a program it has to be quoted, or be a shell's variable, since anything else is code.
static KEY_IN_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    let value = r"(C{8,}[0-9]C*|C{4,}[0-9]C{4,}|C*[0-9]C{8,})".replace('C', r"[\w+/=.-]");
    let name = r"(?i:(?:api|access|secret|private)_?key|token|secret|password)";
    pattern(&format!(
        r#"(?:{name}["']?\s*[:=]\s*["']|(?:KEY|TOKEN|SECRET|PASSWORD)=|Bearer ){value}"#
    ))
});
static KEY_IN_DATA: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:key|token|secret|authorization|cookie|session(?:_?id)?|webhook(?:_?url)?)";
    let value = r#"["']?\s*[:=]\s*["']?(?:Bearer |Basic )?[a-z0-9_.:/+=-]{12,}"#;
    let others = r#"pass(?:word|wd)["']?\s*[:=]\s*["']?\w|"cookies"\s*:|HTTP Cookie File"#;
    pattern(&format!("(?i){name}{value}|{others}|PRIVATE KEY-----"))
});
static SERVERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""mcpServers"|(?m)^\s*\[?mcp_servers\b|^mcpServers:"#));

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("a fixed pattern")
}

/// What a launch gets of a file.
#[derive(Debug, PartialEq)]
pub enum Screened {
    Whole,
    /// This text, in which each key is overwritten. To lose a text would change what is tested.
    Masked(Vec<u8>),
    Nothing(LeftOutKind),
}

/// For a file of a skill, a plugin or a host's set-up.
pub fn screen(file: &Path) -> Screened {
    let name = name_of(file);
    // A hook needs its packages whole. They are emptied for a live model.
    if is_in_package(file) && !name.starts_with('.') {
        return Screened::Whole;
    }
    let bytes = content_of(file);
    let is_text = is_prose_or_program(file);
    if Kind::of_path(file) == Some(Kind::Keys) || (!is_text && KEY_FILE.is_match(name.as_bytes())) {
        Screened::Nothing(LeftOutKind::Secret)
    } else if defines_servers(file, &bytes) {
        Screened::Nothing(LeftOutKind::Server)
    } else if is_too_large(file) || (is_text && is_utf16(&bytes)) {
        Screened::Nothing(LeftOutKind::Unscreened)
    } else if is_text {
        masked(keys_in_text(&bytes), bytes)
    } else if KNOWN_KEY.is_match(&bytes)
        || KEY_IN_DATA.is_match(&bytes)
        || (!bytes.contains(&0) && !labelled::values_in(&bytes).is_empty())
    {
        Screened::Nothing(LeftOutKind::Secret)
    } else if str::from_utf8(&bytes).is_ok() {
        masked(unlabelled::values_in(&bytes), bytes)
    } else {
        Screened::Whole
    }
}

/// For a project's file that is as it was committed. Its tests and settings are full of names such
/// as `key`, so only the certain forms count, unless it is of a kind that holds logins.
pub fn screen_committed(file: &Path) -> Screened {
    if KEY_FILE.is_match(name_of(file).as_bytes()) {
        return screen(file);
    }
    let bytes = content_of(file);
    if defines_servers(file, &bytes) {
        Screened::Nothing(LeftOutKind::Server)
    } else if is_too_large(file) {
        Screened::Nothing(LeftOutKind::Unscreened)
    } else {
        masked(matches_of(&KNOWN_KEY, &bytes), bytes)
    }
}

/// A manifest's text, in which a hook's command line may have a key.
pub fn without_keys(text: String) -> Vec<u8> {
    match masked(keys_in_text(text.as_bytes()), text.clone().into_bytes()) {
        Screened::Masked(bytes) => bytes,
        _ => text.into_bytes(),
    }
}

pub fn content_of(file: &Path) -> Vec<u8> {
    let metadata = file.metadata();
    let is_read = metadata.is_ok_and(|one| one.is_file() && one.len() <= MOST_BYTES_SCREENED);
    let bytes = is_read.then(|| fs::read(file).ok());
    bytes.flatten().unwrap_or_default()
}

fn is_too_large(file: &Path) -> bool {
    let metadata = file.metadata();
    metadata.is_ok_and(|one| one.is_file() && one.len() > MOST_BYTES_SCREENED)
}

/// No pattern matches a text in that encoding.
fn is_utf16(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..]
    )
}

fn defines_servers(file: &Path, bytes: &[u8]) -> bool {
    let name = name_of(file);
    // An agent's front matter can define servers.
    if name.ends_with(".md") && file.parent().is_some_and(is_below_agents) {
        let end = memchr::memmem::find(bytes, b"\n---").unwrap_or(0);
        return SERVERS.is_match(&bytes[..end]);
    }
    let is_named_so = name.contains("mcp.json") || name.contains("lsp.json");
    !is_prose_or_program(file) && (is_named_so || SERVERS.is_match(bytes))
}

fn is_below_agents(folder: &Path) -> bool {
    folder.iter().any(|part| part == "agents")
}

fn keys_in_text(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut keys = labelled::values_in(bytes);
    keys.extend(unlabelled::values_in(bytes));
    keys.extend(matches_of(&KNOWN_KEY, bytes));
    keys.extend(matches_of(&KEY_IN_PROGRAM, bytes));
    keys
}

/// Where the secret part of each match lies.
fn matches_of(form: &Regex, bytes: &[u8]) -> Vec<Range<usize>> {
    let found = form.captures_iter(bytes);
    let secrets = found.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()));
    secrets.collect()
}

/// The length stays, since a listing's budget counts characters.
fn masked(secrets: Vec<Range<usize>>, mut bytes: Vec<u8>) -> Screened {
    if secrets.is_empty() {
        return Screened::Whole;
    }
    for at in secrets.into_iter().flatten() {
        // The letter of an escape such as `\n` stays, so that the text still parses.
        let is_escaped = at > 0 && bytes[at - 1] == b'\\';
        if bytes[at].is_ascii_alphanumeric() && !is_escaped {
            bytes[at] = b'x';
        }
    }
    Screened::Masked(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    fn screened(name: &str, text: &str) -> Screened {
        screen(&Fixture::new(&[(name, text)]).root.join(name))
    }

    #[test]
    fn keys_and_servers_are_told_from_a_skills_own_files() {
        let (secret, server) = (Some(LeftOutKind::Secret), Some(LeftOutKind::Server));
        for (name, text, expected) in [
            (".env.local", "A=1", secret),
            ("deploy.pem", "", secret),
            ("credentials.json", "{}", secret),
            (
                "config.json",
                r#"{"api_key": "sk-0123456789abcdef"}"#,
                secret,
            ),
            ("config.yaml", "token: ghp_0123456789abcdef", secret),
            ("a.txt", "ghp_0123456789abcdef", secret),
            ("state.json", r#"{"cookies": []}"#, secret),
            ("db.conf", "URL=postgres://u:hunter2@db/x", secret),
            (
                "a.yaml",
                "to: https://hooks.slack.com/services/T000/B000/0123456789",
                secret,
            ),
            ("a.ini", "pwd = f8Kq2LmZ9x", secret),
            ("a.xml", "<password>f8Kq2LmZ9x</password>", secret),
            (".mcp.json", "{}", server),
            ("agents/r.toml", "[mcp_servers.a]", server),
            ("agents/r.md", "---\nmcpServers:\n---\n", server),
            ("config.json", r#"{"max_tokens": 100, "key": "name"}"#, None),
            ("auth.md", "How to sign in.", None),
            ("tokens.py", "token = read_token_from_file2()", None),
        ] {
            let expected = expected.map_or(Screened::Whole, Screened::Nothing);
            assert_eq!(screened(name, text), expected, "{name}: {text}");
        }
    }

    #[test]
    fn a_file_of_logins_stays_out_though_it_is_committed() {
        let fixture = Fixture::new(&[(".npmrc", "//a.test/:_authToken=abc")]);
        let screened = screen_committed(&fixture.root.join(".npmrc"));
        assert_eq!(screened, Screened::Nothing(LeftOutKind::Secret));
    }

    #[test]
    fn what_cannot_be_screened_stays_out() {
        let out = Screened::Nothing(LeftOutKind::Unscreened);
        let file = Fixture::new(&[("big.py", "")]);
        let path = file.root.join("big.py");
        let opened = fs::File::create(&path).unwrap();
        opened.set_len(MOST_BYTES_SCREENED + 1).unwrap();
        assert_eq!(screen(&path), out);
        assert_eq!(screen_committed(&path), out);
        assert_eq!(screened("a.ps1", "k\0e\0y\0"), out);
    }

    #[test]
    fn a_text_stays_and_loses_its_keys() {
        for (name, text, expected) in [
            (
                "SKILL.md",
                "Use ghp_0123456789abcdef.",
                "Use ghp_xxxxxxxxxxxxxxxx.",
            ),
            ("a.md", "Key: `f8Kq2LmZ9x`", "Key: `xxxxxxxxxx`"),
            (
                "run.py",
                "API_KEY = 'abcd1234efgh'",
                "API_KEY = 'xxxxxxxxxxxx'",
            ),
        ] {
            assert_eq!(screened(name, text), Screened::Masked(expected.into()));
        }
    }
}

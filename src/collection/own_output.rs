//! Telling skill-canary's own results from the user's files, whatever they are called.
//!
//! They say what each case expects. And in a repository that is one skill, `> report.html` writes
//! into the skill: if that became part of it, a pin would break, and shards would disagree.
//!
//! A result is known by what does not change with its wording: the fields of its JSON, the name
//! that we stamp on it, or our IDs and codes.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::find::SKILL_FILE;
use crate::files::MIB;
use crate::verdict::codes::{Reason, State};

/// The last line of a text that is written straight to a file.
pub const SAVED_TEXT_MARKER: &str = "[saved by skill-canary]";
/// How much of a file is searched for a marker.
pub const SEARCHED_BYTES: usize = MIB as usize;

/// For each command's JSON, fields that it has always had beside `schema`. Those about the machine
/// and its hosts are missing, as they say nothing about skills or cases.
const JSON_FIELDS: [(&str, &[&str]); 14] = [
    ("receipt", &["run", "trial", "scope", "state"]),
    ("run-result", &["run", "mode", "outcome", "cells"]),
    ("plan-result", &["run", "targets", "cases", "trials"]),
    ("explain-result", &["run", "trials"]),
    ("compare-result", &["before", "after", "outcome", "cells"]),
    ("upgrade-result", &["verdict", "host", "from", "to"]),
    ("diff-result", &["verdict", "base", "already_broken"]),
    ("bisect-result", &["last_good", "first_bad", "tried"]),
    ("boundaries-result", &["ranker", "cases", "close_calls"]),
    ("verify-result", &["case", "status", "missing", "exit_code"]),
    ("tune-result", &["verdict", "fits_at", "skills", "runs"]),
    ("draft-result", &["skills", "next_step", "runs"]),
    ("usage-result", &["conversations", "unread_logs", "skills"]),
    ("check-result", &["status", "skills", "collection_digest"]),
];

/// A shell makes an empty file before the command starts. These are the endings that people give
/// it.
const OUTPUT_ENDINGS: [&str; 8] = ["json", "jsonl", "ndjson", "html", "xml", "md", "txt", "log"];
const SQLITE_HEADER: &[u8] = b"SQLite format 3\0";
/// An index that every format of the store has.
const STORE_INDEX: &[u8] = b"runs_by_time ON runs (started, id)";
const TRANSCRIPT: &str = "transcript.jsonl";

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("a fixed pattern")
}

/// The name that we stamp on a report in HTML, JUnit and Markdown.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\A(?:<!doctype html>[^\x00]{0,600}?<title>skill-canary: ",
        r#"|<\?xml[^>]*>\s*<testsuites name="skill-canary \("#,
        r"|## (?u:[✓✗?]) skill-canary(?: diff)?: )"
    ))
});
/// A field of a receipt or of a transcript, wherever a tool such as `jq` has put it.
static RECORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#""collection_digest":\s*"[0-9a-f]{64}"|"at_ms":\s*\d+,\s*"launch":\s*\{\s*"args""#)
});
static RUN_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b20\d{6}-\d{6}-[0-9a-f]{6}\b"));
/// The line of a report that names its run. A report in which all passed has no code.
static RUN_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^Run [^\n]+\. The model was (?:live|scripted)\b"));
/// A line of progress, however it words the trial's end.
static PROGRESS_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[\d+/\d+\] (?u:[✓✗]) [^\n]+ on [\w.-]+@[^\n]+: "));
static HOST_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"[a-z]@(?:\d+\.\d|installed)"));
static PROBE_ID: LazyLock<Regex> = LazyLock::new(|| pattern(r#"" \[probe-[0-9a-f]{8}\]"#));
/// What may be the code of a verdict, as a report or a line of progress has it.
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m) \[([a-z_]+)\]|: ([a-z_]+)\r?$"));

/// Whether a file with this content is a result of ours. `bytes` may be only its start.
pub fn is_result(path: &Path, bytes: &[u8]) -> bool {
    if path.ends_with(SKILL_FILE) {
        return false;
    }
    if bytes.starts_with(SQLITE_HEADER) {
        return is_store(path);
    }
    // PowerShell saves as UTF-16.
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes) {
        return is_result_text(encoding.decode(bytes).0.as_bytes());
    }
    is_result_text(bytes)
}

fn is_result_text(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(SEARCHED_BYTES)];
    // These come first because most files have none of them, and then no pattern is compiled.
    let has = |part: &str| memmem::find(start, part.as_bytes()).is_some();
    bytes
        .trim_ascii_end()
        .ends_with(SAVED_TEXT_MARKER.as_bytes())
        || (has("skill-canary") && STAMP.is_match(start))
        || ((has("\"collection_digest\"") || has("\"at_ms\"")) && RECORD.is_match(start))
        || (has("\"schema\"") && is_result_json(bytes))
        || (has("[probe-") && PROBE_ID.is_match(start))
        || ((has("✓") || has("✗")) && HOST_VERSION.is_match(start) && has_id_or_code(start))
}

fn is_result_json(bytes: &[u8]) -> bool {
    // With `2>&1`, lines of progress come first.
    let start = match bytes.first() {
        Some(b'{') => 0,
        _ => memmem::find(bytes, b"\n{\n  \"schema\"").unwrap_or(0),
    };
    let json = || serde_json::Deserializer::from_slice(&bytes[start..]);
    let Ok(fields) = Fields::deserialize(&mut json()) else {
        return false;
    };
    let is_history = || {
        HistoryJson::deserialize(&mut json()).is_ok_and(|history| {
            let first = history.runs.first();
            first.is_some_and(|run| has_all(run, &["run", "started", "mode", "cells"]))
        })
    };
    let is_known = JSON_FIELDS.iter().any(|(_, names)| has_all(&fields, names));
    has_all(&fields, &["schema"]) && (is_known || is_history())
}

type Fields = HashMap<String, IgnoredAny>;

/// The JSON of `history`, whose telling fields lie one level down.
#[derive(Deserialize)]
struct HistoryJson {
    runs: Vec<Fields>,
}

fn has_all(fields: &Fields, names: &[&str]) -> bool {
    names.iter().all(|name| fields.contains_key(*name))
}

/// Text that went through a pipe has no marker, and nor has that of earlier releases.
fn has_id_or_code(text: &[u8]) -> bool {
    let is_ours = |code: &str| {
        let is_code = code.parse::<Reason>().is_ok() || code.parse::<State>().is_ok();
        // A code of one word, such as `timeout`, is anyone's.
        is_code && (code.contains('_') || matches!(code, "rehearsed" | "discoverable"))
    };
    let mut codes = CODE.captures_iter(text).map(|found| found.extract().1);
    RUN_ID.is_match(text)
        || RUN_LINE.is_match(text)
        || PROGRESS_LINE.is_match(text)
        || codes.any(|[code]| is_ours(&String::from_utf8_lossy(code)))
}

/// Whether a file may be one that a shell has just made for our output.
pub fn may_be_about_to_be_written(path: &Path, bytes: &[u8]) -> bool {
    let ending = path.extension().unwrap_or_default();
    bytes.is_empty()
        && !path.ends_with(SKILL_FILE)
        && OUTPUT_ENDINGS.iter().any(|known| ending == *known)
}

/// Whether a file is SQLite's log or index for a store.
pub fn is_beside_store(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let mut endings = ["-wal", "-shm", "-journal"].iter();
    let database = endings.find_map(|ending| text.strip_suffix(ending));
    database.is_some_and(|database| is_store(Path::new(database)))
}

fn is_store(database: &Path) -> bool {
    // A new store has its tables only in the log.
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    let mut files = [database, Path::new(&log)].into_iter();
    files.any(|file| memmem::find(&start_of(file, SEARCHED_BYTES), STORE_INDEX).is_some())
}

/// Whether a folder is one of `--keep` or `--keep-failed`. Its `.gitignore` may have been lost, as
/// in a CI artifact.
pub fn is_kept_trial(folder: &Path) -> bool {
    let start = start_of(&folder.join(TRANSCRIPT), SEARCHED_BYTES);
    // A copy of a transcript does not make the folder around it ours.
    let is_named_so = crate::files::name_of(folder).contains("-trial-");
    start.starts_with(b"{\"at_ms\":") && (is_named_so || has_other_kept_files(folder))
}

fn has_other_kept_files(folder: &Path) -> bool {
    folder.join("workspace").is_dir() || folder.join("last-words.txt").is_file()
}

/// The first bytes of a regular file. Empty where there is none.
pub fn start_of(path: &Path, most: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    if path.is_file()
        && let Ok(file) = fs::File::open(path)
    {
        // What was read before an error is still the start.
        let _ = file.take(most as u64).read_to_end(&mut bytes);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_ours(text: &str) -> bool {
        is_result(Path::new("any"), text.as_bytes())
    }

    #[test]
    fn what_earlier_releases_saved_is_known_in_any_shape() {
        let receipts = include_str!("../../tests/stored/1/receipts.jsonl");
        let first: serde_json::Value =
            serde_json::from_str(receipts.lines().next().unwrap()).unwrap();
        for text in [
            receipts,
            &format!("\u{feff}[{first:#}]"),
            &receipts[..receipts.len() / 7],
            "Note\n{\n  \"schema\": 1,\n  \"run\": \"a\",\n  \"trials\": []\n}\nMore",
            "\"Merge these\" [probe-0123abcd]\n  codex@0.1.0: pdf",
            "task  one@1.1.0\n✓✓✗·· loaded beta instead [wrong_skill]",
            "[1/2] ✗ task on one@1.1.0: routing_ambiguous: wrong_skill\r\n",
            "[1/2] ✓ task on one@1.1.0 a-model: loaded alpha\n",
            "20261231-104405-2788ea  1  0\ntask  fake@installed  ✓",
        ] {
            assert!(is_ours(text), "{text}");
        }
    }

    #[test]
    fn a_users_file_that_looks_a_little_like_ours_is_kept() {
        for text in [
            "{\n  \"schema\": 1,\n  \"fields\": []\n}",
            "{\n  \"schema\": 1,\n  \"status\": \"open\"\n}",
            "{\n  \"schema\": 1,\n  \"hosts\": [\"db1\"]\n}",
            "{\"schema\":1,\"run\":\"make\"}",
            "<!doctype html><title>Report</title>",
            "## Using skill-canary: a guide",
            "Run this. The model will do the rest.",
            "Run nightly: 3 trials (each an hour)",
            "✓ react@18.2 lists its peers [timeout] [not_ours]",
            "[1/2] ✓ installed react@18.2: done",
            "Build 20261231-104405-2788ea with npm@10.2",
            "retry_on = [rate_limited] # client@2.0",
            "{\"schema\": 1, \"runs\": [{\"run\": \"make\"}]}",
            "\"name\",\"size\"\n",
        ] {
            assert!(!is_ours(text), "{text}");
        }
    }

    #[test]
    fn each_commands_json_has_the_fields_that_it_is_known_by() {
        for (name, fields) in JSON_FIELDS {
            let path = format!("{}/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"));
            let schema: serde_json::Value =
                serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            let required = crate::files::json::strings(&schema["required"]);
            assert!(
                fields.iter().all(|field| required.contains(field)),
                "{name}"
            );
        }
    }
}

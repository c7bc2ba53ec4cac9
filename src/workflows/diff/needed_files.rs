//! Deleted files that a part still needs at second hand: its own text names a script or a
//! reference, and that names the deleted file. The checks see only what a part's own text names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::leftovers::text_of;
use crate::collection::Collection;
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::files::without_dots_inside;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::FindingCode;

/// A word that has a dot or a slash in it.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w.-]*(?:[./][\w.-]*\w)+").expect("a fixed pattern"));
static PYTHON_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:from\s+\.*([\w.]+)\s+import|import\s+([\w.]+))").expect("a fixed pattern")
});
/// What an import in JavaScript may leave off.
const ENDINGS: [&str; 4] = [".js", ".ts", ".mjs", "/index.js"];

/// A broken claim for each deleted file that a part of the new revision still leads to. `defined`
/// has the file of each of those parts.
pub fn lost(
    [old, new]: [&Collection; 2],
    changed_files: &BTreeSet<PathBuf>,
    defined: &BTreeMap<&Path, &Subject>,
) -> Facts {
    let mut facts = Facts::default();
    let is_deleted =
        |file: &&PathBuf| old.root.join(file).is_file() && !new.root.join(file).exists();
    let deleted: BTreeSet<_> = changed_files.iter().filter(is_deleted).collect();
    let (Ok(repository), false) = (new.repository(), deleted.is_empty()) else {
        return facts;
    };
    let present: BTreeSet<_> = repository.files.files().collect();
    for (&start, &subject) in defined {
        // Instructions tell of the whole project, whose files are not theirs.
        if subject.kind == PartKind::Instructions {
            continue;
        }
        // A bare path in a skill counts from a folder of that skill. Above it, it is the project's.
        let top = match subject.kind {
            PartKind::Skill => start.parent().unwrap_or(start),
            _ => Path::new(""),
        };
        // Follows the paths from file to file. What `start` itself names is left to the checks.
        let (mut to_read, mut seen) = (vec![start], BTreeSet::from([start]));
        while let Some(file) = to_read.pop() {
            for (line, written) in paths_in(file, &text_of(new, file)) {
                let places = places_of(&written, file, top);
                if let Some(&found) = places.iter().find_map(|place| present.get(&**place)) {
                    let is_followed = !defined.contains_key(found) && is_followed(found, top);
                    to_read.extend((is_followed && seen.insert(found)).then_some(found));
                } else if let Some(gone) = places.iter().find(|place| deleted.contains(place))
                    && file != start
                {
                    let aspect = Aspect::File(gone.display().to_string());
                    let key = Key::new(subject.clone(), CheckKind::Files, aspect);
                    let fault = Fault {
                        file: Some(file.display().to_string()),
                        ..FindingCode::NeededFileRemoved
                            .about(gone.display())
                            .at_line(line)
                    };
                    facts.claim(key.clone(), start);
                    facts.record(key, Fact::Broken(fault));
                }
            }
        }
    }
    facts
}

fn is_script(file: &Path) -> bool {
    let ending = file.extension().and_then(|ending| ending.to_str());
    matches!(
        ending,
        None | Some("sh" | "bash" | "py" | "js" | "mjs" | "cjs" | "ts" | "rb" | "ps1" | "cmd")
    )
}

/// Whether what a file names is needed too: any script's, and a skill's own references'. Other
/// prose, such as a changelog, may rightly name a file that is gone.
fn is_followed(file: &Path, top: &Path) -> bool {
    let is_reference = top != Path::new("")
        && file.starts_with(top)
        && file.extension().is_some_and(|ending| ending == "md")
        && !file.ends_with("README.md")
        && !file.ends_with("CHANGELOG.md");
    is_reference || is_script(file)
}

/// What may be a path in a file's text, with its line. A script's comments are left out.
fn paths_in(file: &Path, text: &str) -> Vec<(usize, String)> {
    let is_python = file.extension().is_some_and(|ending| ending == "py");
    let mut paths = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let start = line.trim_start();
        let is_comment = ["#", "//", "/*", "* "]
            .iter()
            .any(|mark| start.starts_with(mark));
        if is_comment && is_script(file) {
            continue;
        }
        if let Some(import) = PYTHON_IMPORT.captures(line).filter(|_| is_python) {
            let module = import.iter().skip(1).flatten().map(|name| name.as_str());
            paths.extend(module.map(|name| (number, name.replace('.', "/") + ".py")));
        }
        for found in PATH.find_iter(line) {
            // In `$ROOT/run.sh`, the variable's name is no folder.
            let is_variable = line[..found.start()].ends_with('$');
            let slash = found.as_str().find('/').filter(|_| is_variable);
            paths.push((number, found.as_str()[slash.unwrap_or(0)..].to_owned()));
        }
    }
    paths
}

/// The files that a path written in `file` may mean, the nearest first. One that starts with a
/// slash follows a variable, which may lead to a folder above `top`.
fn places_of(written: &str, file: &Path, top: &Path) -> Vec<PathBuf> {
    let folders = file.ancestors().skip(1);
    let folders = folders.filter(|folder| written.starts_with('/') || folder.starts_with(top));
    let endings = ENDINGS.iter().filter(|_| written.starts_with('.'));
    let names = [""].iter().chain(endings);
    let names: Vec<_> = names
        .map(|ending| written.trim_start_matches('/').to_owned() + ending)
        .collect();
    folders
        .flat_map(|folder| {
            names
                .iter()
                .filter_map(|name| without_dots_inside(&folder.join(name)))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_leads_to_what_it_reads_or_imports_and_not_to_what_its_comments_name() {
        for (script, line, target, expected) in [
            ("a.py", "from lib.tax import rate", "s/bin/lib/tax.py", true),
            ("a.py", "open(HERE / 'rates.csv')", "s/rates.csv", true),
            ("a.js", "require('../lib/tax')", "s/lib/tax.js", true),
            ("a.sh", "cat \"$ROOT/notes.md\" || true", "notes.md", true),
            ("a.sh", "cat \"${ROOT}/notes.md\"", "notes.md", true),
            ("a.sh", "cat notes.md", "notes.md", false),
            ("a.sh", "# As in notes.md", "s/notes.md", false),
        ] {
            let file = Path::new("s/bin").join(script);
            let paths = paths_in(&file, line).into_iter();
            let mut places = paths.flat_map(|(_, path)| places_of(&path, &file, Path::new("s")));
            assert_eq!(
                places.any(|one| one == Path::new(target)),
                expected,
                "{line}"
            );
        }
    }
}

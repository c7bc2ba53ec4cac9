//! The one rule that keeps answers from the agent, in every layout and every workspace.
//!
//! Case files, canaries and our own results are known by what they hold, so a copy under another
//! name, in a nested worktree or in another commit stays out too. Whatever is taken out is named.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::case_files::labelled;
use crate::collection::repository::Repository;
use crate::collection::withheld::{Kind, Withheld};
use crate::collection::{Collection, SKILL_FILE, own_output};
use crate::files::text::{self, MAX_TEXT_BYTES};
use crate::files::tree::Tree;

/// How much of a file shows whether it is text.
const SNIFFED_BYTES: usize = 16 * 1024;

pub struct Answers<'a> {
    collection: &'a Collection,
    /// The text of each case file of the command and the config. These need have no labels, and
    /// need not even parse.
    named_texts: HashSet<String>,
    named_paths: HashSet<&'a Path>,
}

impl<'a> Answers<'a> {
    pub fn of(collection: &'a Collection) -> Self {
        let texts = collection
            .all_case_files()
            .filter_map(|path| comparable(&text::read_bytes(path).ok()?));
        Self {
            collection,
            named_texts: texts.collect(),
            named_paths: collection.all_case_files().collect(),
        }
    }

    /// Names what has to stay out of a copy of a folder, and returns the full paths.
    pub fn in_folder(&self, folder: &Repository) -> Vec<PathBuf> {
        let root = &folder.files.root;
        let mut withheld = folder.withheld.clone();
        for inner in folder.files.folders() {
            let path = root.join(inner);
            withheld
                .0
                .extend(self.kind_of_folder(&path).map(|kind| (path, kind)));
        }
        let files: Vec<_> = folder.files.files().collect();
        let found = files.into_par_iter().filter_map(|inner| {
            let path = root.join(inner);
            let kind = self.kind_of_file(&path, &read_text(&path), labelled::is_sample(inner))?;
            Some((path, kind))
        });
        withheld.0.par_extend(found);
        let withheld = outermost(withheld);
        withheld.announce();
        withheld.0.into_keys().collect()
    }

    /// Takes the answers out of a skill's files, which were read from `folder`.
    pub fn remove_from_skill(&self, files: &mut Tree, folder: &Path) -> Withheld {
        self.remove(files, folder, labelled::is_sample)
    }

    /// Takes the answers out of the files that a case gives its agent. They are named as lying in
    /// `folder`. The case's author chose them, so each counts as a sample.
    pub fn remove_from_inputs(&self, files: &mut Tree, folder: &Path) -> Withheld {
        self.remove(files, folder, |_| true)
    }

    fn remove(&self, files: &mut Tree, root: &Path, is_sample: impl Fn(&Path) -> bool) -> Withheld {
        let mut withheld = Withheld::default();
        let mut seen = HashSet::new();
        for (inner, file) in &files.0 {
            let path = root.join(inner);
            let kind = self.kind_of_file(&path, &file.bytes, is_sample(inner));
            withheld.0.extend(kind.map(|kind| (path, kind)));
            for above in inner.ancestors().skip(1) {
                if above != Path::new("") && seen.insert(above) {
                    let folder = root.join(above);
                    withheld
                        .0
                        .extend(self.kind_of_folder(&folder).map(|kind| (folder, kind)));
                }
            }
        }
        let is_withheld = |inner: &Path| {
            root.join(inner)
                .ancestors()
                .any(|at| withheld.0.contains_key(at))
        };
        files.0.retain(|inner, _| !is_withheld(inner));
        outermost(withheld)
    }

    fn kind_of_folder(&self, path: &Path) -> Option<Kind> {
        let is_case = self.named_paths.contains(path) || labelled::is_case_folder(path);
        let is_case = is_case && !path.join(SKILL_FILE).exists();
        Kind::of_answers_at(path).or(is_case.then_some(Kind::CaseFile))
    }

    fn kind_of_file(&self, path: &Path, bytes: &[u8], is_sample: bool) -> Option<Kind> {
        if path.ends_with(SKILL_FILE) {
            return None;
        }
        if own_output::is_result(path, bytes) {
            return Some(Kind::Result);
        }
        let has_cases = |text: String| {
            self.named_texts.contains(&text)
                || labelled::has_labels(path, &text, is_sample, self.collection)
        };
        let is_case_file =
            self.named_paths.contains(path) || comparable(bytes).is_some_and(has_cases);
        is_case_file.then_some(Kind::CaseFile)
    }
}

/// Drops the paths that lie in a folder which is withheld itself.
fn outermost(mut withheld: Withheld) -> Withheld {
    let all: HashSet<_> = withheld.0.keys().cloned().collect();
    let is_in_another = |path: &Path| path.ancestors().skip(1).any(|above| all.contains(above));
    withheld.0.retain(|path, _| !is_in_another(path));
    withheld
}

/// All of a file that may be text, and the start of any other.
fn read_text(path: &Path) -> Vec<u8> {
    let start = own_output::start_of(path, SNIFFED_BYTES);
    let is_binary = start.contains(&0) && encoding_rs::Encoding::for_bom(&start).is_none();
    if is_binary || start.len() < SNIFFED_BYTES {
        return start;
    }
    own_output::start_of(path, MAX_TEXT_BYTES as usize)
}

/// A file's text without what an editor may change when it saves. `None` where it has none.
fn comparable(bytes: &[u8]) -> Option<String> {
    let text = text::decode(bytes).ok()?;
    Some(text.trim_end().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::{folder_with_skills, load};

    const ROWS: &str = r#"{"prompt": "Merge these", "expect": "pdf"}"#;
    const QUERIES: &str = r#"[{"query": "Merge these", "should_trigger": true}]"#;

    #[test]
    fn a_file_is_withheld_by_what_it_holds() {
        let table = [
            ("named.json", r#"["Merge these"]"#, true),
            ("copy-of-named", "\u{feff}[\"Merge these\"]\r\n", true),
            ("old/cases.jsonl.bak", ROWS, true),
            (
                "notes.txt",
                "- prompt: Merge these\n  reject: [pdf]\n",
                true,
            ),
            ("a.toml~", "[[case]]\nprompt = 'Go'\nexpect = 'pdf'", true),
            ("triggers.json", QUERIES, true),
            (
                "pdf-workspace/results.json",
                r#"{"runs": [{"results": [{"query": "Go", "should_trigger": true}]}]}"#,
                true,
            ),
            ("evals.json", r#"{"evals": [{"prompt": "Go"},"#, true),
            ("fixtures/rows.json", ROWS, true),
            ("one/case.yaml", "graders: []", true),
            ("assets/template.json", QUERIES, false),
            ("sums.json", r#"[{"prompt": "2+2", "expect": "4"}]"#, false),
            ("retrieval/set.json", r#"[{"question": "Why?"}]"#, false),
            ("test.js", "run({prompt: 'a', expect: 'pdf'});", false),
            ("README.md", "Write `expect: pdf` below the prompt.", false),
            (
                "guide.md",
                "So:\n{\"prompt\": \"a\", \"expect\": \"pdf\"}",
                false,
            ),
            ("other/case.yaml", "schema_version: 2", false),
        ];
        let fixture = folder_with_skills(&["skills/pdf"]);
        for (path, text, _) in table {
            fixture.write(path, text);
        }
        let mut collection = load(&fixture);
        collection.named_case_files = vec![fixture.root.join("named.json")];
        let withheld = Answers::of(&collection).in_folder(collection.repository().unwrap());
        for (path, _, expected) in table {
            let file = fixture.root.join(path);
            let is_withheld = withheld.iter().any(|place| file.starts_with(place));
            assert_eq!(is_withheld, expected, "{path}");
        }
    }
}

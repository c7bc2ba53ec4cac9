//! What is kept from the agent although git does not ignore it, and telling the user so.
//!
//! `case::answers` has the whole rule. The part here needs no cases, so it also decides what a
//! skill's digest covers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;

use super::{earlier, git, lock, mine, own_output};
use crate::files::name_of;
use crate::files::text::{Document, comma_separated, counted};

const CANARY_FILE: &str = "canary.toml";
/// How many paths of one kind are named without `-v`.
const PATHS_SHOWN: usize = 20;

/// Paths are announced where files are read, far from the command's options.
static NAMES_EVERY_PATH: AtomicBool = AtomicBool::new(false);

/// For `-v`: from now on, no list of paths is shortened.
pub fn name_every_path() {
    NAMES_EVERY_PATH.store(true, Ordering::Relaxed);
}

/// Why a file or a folder is kept from the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Kind {
    #[strum(to_string = "case file")]
    CaseFile,
    #[strum(to_string = "canary folder")]
    Canary,
    #[strum(to_string = "saved result")]
    Result,
    #[strum(to_string = "skill-canary config file")]
    Config,
    #[strum(to_string = "key file")]
    Keys,
    /// Only where the user may expect it to go in, which is a canary's `workspace/`.
    #[strum(to_string = "git-ignored file")]
    Ignored,
}

impl Kind {
    /// Why a path is withheld, as far as that shows without reading every file.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = name_of(path);
        let is_example = [".example", ".sample", ".template", ".dist"]
            .iter()
            .any(|ending| name.ends_with(ending));
        if name == ".env" || (name.starts_with(".env.") && !is_example) {
            Some(Self::Keys)
        } else if matches!(&*name, "skill-canary.toml" | lock::FILE_NAME) {
            Some(Self::Config)
        } else {
            Self::of_answers_at(path)
        }
    }

    /// The same, for canaries and results alone.
    pub fn of_answers_at(path: &Path) -> Option<Self> {
        // A canary may share its folder with a skill or a project, which then has to stay.
        let is_part = [CANARY_FILE, "solution", "wrong"]
            .iter()
            .any(|name| path.ends_with(name));
        if is_part && path.parent().is_some_and(is_canary) {
            return Some(Self::Canary);
        }
        if !path.is_dir() {
            return own_output::is_beside_store(path).then_some(Self::Result);
        }
        if is_canary(path) && !path.join(super::find::SKILL_FILE).exists() {
            Some(Self::Canary)
        } else {
            own_output::is_kept_trial(path).then_some(Self::Result)
        }
    }
}

/// Whether a folder has a `canary.toml` of ours. Deployment tools use that name too, and theirs
/// have no prompt.
fn is_canary(folder: &Path) -> bool {
    let file = folder.join(CANARY_FILE);
    if !file.is_file() {
        return false;
    }
    // One that we cannot read may have a solution beside it all the same.
    let Ok(document) = Document::read(&file) else {
        return true;
    };
    let is_ours = match document.toml::<toml::Table>() {
        Ok(fields) => fields.contains_key("prompt"),
        Err(_) => document.text.contains("prompt"),
    };
    is_ours || folder.join("solution").is_dir()
}

/// The files and folders that were kept from the agent, by their full path.
#[derive(Debug, Clone, Default)]
pub struct Withheld(pub BTreeMap<PathBuf, Kind>);

impl Withheld {
    /// Whether a path is withheld by [`Kind::of_path`]. If so, it is added.
    pub fn takes(&mut self, path: &Path) -> bool {
        let kind = Kind::of_path(path);
        self.0.extend(kind.map(|kind| (path.to_owned(), kind)));
        kind.is_some()
    }

    /// Names on standard error each path that this command has not named yet. Many hosts and cases
    /// share their files.
    pub fn announce(&self) {
        static NAMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let mut named = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
        let mut new = self.clone();
        new.0.retain(|path, _| {
            // Each earlier commit has its own copy of the same file.
            let is_named = earlier::place_in_commit(path)
                .is_some_and(|(_, inner)| named.iter().any(|one| one.ends_with(&inner)));
            !is_named && named.insert(path.clone())
        });
        if !new.0.is_empty() {
            let here = std::env::current_dir().unwrap_or_default();
            for sentence in new.sentences(&here, NAMES_EVERY_PATH.load(Ordering::Relaxed)) {
                tracing::info!("{sentence}");
            }
        }
    }

    /// A sentence for the user's own files, and one for each commit or URL that has others.
    fn sentences(&self, here: &Path, is_verbose: bool) -> Vec<String> {
        let mut by_place = BTreeMap::<_, BTreeMap<Kind, Vec<String>>>::new();
        for (path, kind) in &self.0 {
            let (place, name) = as_user_knows(path, here);
            let names = by_place.entry(place).or_default().entry(*kind).or_default();
            names.push(name.to_string_lossy().into_owned());
        }
        let count_and_names = |(kind, mut names): (Kind, Vec<String>)| {
            let count = counted(names.len(), &kind.to_string());
            if !is_verbose && names.len() > PATHS_SHOWN {
                names.truncate(PATHS_SHOWN);
                names.push("and more that -v names".into());
            }
            format!("{count} ({})", comma_separated(names))
        };
        let sentences = by_place.into_iter().map(|(place, by_kind)| {
            let place = place.map_or(String::new(), |place| format!(", in {place}"));
            let parts = by_kind.into_iter().map(count_and_names).join("; ");
            format!("Kept from the agent{place}: {parts}.").replace(char::is_control, "?")
        });
        sentences.collect()
    }
}

/// A path without the folder of our copy, with the commit or the URL that it is in, if any.
fn as_user_knows(path: &Path, here: &Path) -> (Option<String>, PathBuf) {
    if let Some((place, inner)) =
        earlier::place_in_commit(path).or_else(|| git::place_in_download(path))
    {
        return (Some(place), inner);
    }
    let name = mine::as_user_knows(path).or(path.strip_prefix(here).ok());
    (None, name.unwrap_or(path).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    #[test]
    fn only_our_own_canary_toml_makes_a_folder_a_canary() {
        for (text, other_file, expected) in [
            ("\u{feff}prompt = 'Go'\r\n", "a", Some(Kind::Canary)),
            ("prompt = 'not closed", "a", Some(Kind::Canary)),
            ("promt = 'Go'", "solution/a", Some(Kind::Canary)),
            ("weight = 10\n[approval]\nprompt = 'Ship?'", "a", None),
            ("weight = {{ weight }}", "a", None),
            ("", "a", None),
        ] {
            let fixture = Fixture::new(&[("x/canary.toml", text)]);
            fixture.write(&format!("x/{other_file}"), "");
            for path in ["x", "x/canary.toml"] {
                assert_eq!(Kind::of_path(&fixture.root.join(path)), expected, "{text}");
            }
        }
    }

    #[test]
    fn the_sentence_names_each_path_from_the_current_folder() {
        let paths = [
            ("/p/.env", Kind::Keys),
            ("/p/a\nb.json", Kind::CaseFile),
            ("/q/c.json", Kind::CaseFile),
        ];
        let withheld = Withheld(paths.map(|(path, kind)| (path.into(), kind)).into());
        assert_eq!(
            withheld.sentences(Path::new("/p"), false),
            ["Kept from the agent: 2 case files (a?b.json, /q/c.json); 1 key file (.env)."]
        );
    }
}

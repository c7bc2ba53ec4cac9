//! `draft` and `tune`: the commands in which the user's own model writes something.
//!
//! `writer` asks for a file in an ordinary trial. Each command builds the request, checks what
//! comes back as it would any input, and only then touches the user's files.

pub mod draft;
pub mod tune;
mod writer;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::Invocation;
use crate::case::Case;
use crate::case::case_files::{self, AUTO, CaseFileName};
use crate::case::ranker::Ranker;
use crate::collection::Collection;
use crate::collection::skill::Skill;
use crate::files::text::{counted, suggestion};
use crate::report::view::RunData;
use crate::report::words;
use crate::run::matrix::Choice;
use crate::verdict::codes::Mode;
use crate::verdict::usage::Spending;

/// Where `draft` writes, in the project's folder.
const DRAFTS_FOLDER: &str = "evals";
/// How many of the most similar skills count as a skill's closest rivals.
const CLOSEST_RIVALS: usize = 3;

/// What a command's live runs took.
#[derive(Default, Serialize, JsonSchema)]
struct LiveCost {
    /// The stored runs. None of them is part of the nightly history.
    runs: Vec<String>,
    trials: usize,
    spending: Spending,
}

impl LiveCost {
    fn add(&mut self, run: &RunData, trials: usize) {
        self.runs.push(run.id.clone());
        self.trials += trials;
        self.spending.add(run.grid.spending);
    }

    /// A line for the result. Empty where no model was asked.
    fn in_words(&self) -> String {
        if self.trials == 0 {
            return String::new();
        }
        let spent = words::spending(self.spending).map(|spent| format!(", {spent}"));
        let trials = counted(self.trials, "trial");
        format!("Cost: {trials}{}.\n", spent.unwrap_or_default())
    }
}

/// The collection, which has to be free of errors, and the one host and model to use.
fn inputs<'a>(invocation: &'a Invocation<'a>) -> Result<(Collection, Choice<'a>)> {
    invocation.warn_of_withheld();
    let collection = invocation.collection()?;
    if collection.fault().is_some() {
        invocation.note_errors(&collection);
        bail!("fix these errors first");
    }
    let mut choices = invocation.choices(&collection, Mode::Live)?;
    ensure!(!choices.is_empty(), "name a host with --host");
    if choices.len() > 1 {
        invocation.console.note(
            "There are several hosts or models, and the first is taken. --host and --model name \
             another.",
        );
    }
    Ok((collection, choices.swap_remove(0)))
}

fn skill_named<'a>(collection: &'a Collection, name: &str) -> Result<&'a Skill> {
    collection.resolve(name).with_context(|| {
        let nearest = suggestion(name, collection.ids());
        format!("no one skill is called `{name}`{nearest}")
    })
}

/// The cases that the command line names. Where it names none: the config's, and all that `auto`
/// finds or `draft` has written, so that neither command needs a config.
fn known_cases(invocation: &Invocation, collection: &mut Collection) -> Result<Vec<Case>> {
    let options = invocation.options;
    let mut cases = invocation.cases(collection, Mode::Live)?;
    if !options.cases.are_named {
        let auto = CaseFileName {
            text: AUTO.to_owned(),
            base: PathBuf::new(),
        };
        let mut paths = case_files::find(&auto, &options.project_folder.join(DRAFTS_FOLDER))
            .unwrap_or_default();
        if options.cases.files.is_empty() {
            paths.extend(case_files::find(&auto, &collection.root)?);
        }
        let paths = paths.into_iter().unique_by(|path| path.canonicalize().ok());
        let (mut more, notes) = case_files::read_all(&paths.collect_vec(), collection)?;
        for unread in notes.unread {
            let warning = format!("warning: {}", unread.message);
            invocation.console.note(&warning);
        }
        more.retain(|case| cases.iter().all(|known| known.id != case.id));
        invocation.assign_workspaces(&mut more, collection)?;
        cases.extend(more);
    }
    Ok(cases.into_iter().unique_by(Case::digest).collect())
}

/// The start of a text, in whole characters.
fn start_of(text: &str, most_chars: usize) -> String {
    text.trim().chars().take(most_chars).collect()
}

/// A text's words in lower case, with a space before and after each.
fn plain_words(text: &str) -> String {
    format!(" {} ", words_of(text).join(" ").to_lowercase())
}

/// Each run of letters and digits in a text.
fn words_of(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).collect()
}

/// The skills other than `id`, those whose descriptions come closest to `text` first.
fn rivals_by_closeness<'a>(
    id: &str,
    text: &str,
    all: &'a Collection,
    ranker: &Ranker,
) -> Vec<&'a Skill> {
    let ranked = ranker.rank(text);
    let others = ranked.iter().filter(|entry| entry.skill != id);
    others.map(|entry| &all.skills[entry.skill]).collect()
}

/// Whether a text has a character that a reader cannot see, or that can drive a terminal.
fn has_hidden_characters(text: &str) -> bool {
    text.chars().any(|c| {
        let is_invisible = matches!(c,
            '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
            | '\u{fffd}'..='\u{ffff}' | '\u{e0000}'..='\u{e007f}');
        is_invisible || (c.is_control() && !"\n\r\t".contains(c))
    })
}

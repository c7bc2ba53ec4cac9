//! Finding a command's canaries and labelled prompts.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::case::case_files::{self, CaseFileNotes};
use crate::case::{Case, canary};
use crate::collection::Collection;
use crate::files::text::{counted, suggestion};
use crate::report::{self, terminal};
use crate::verdict::codes::Mode;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};
use crate::workflows::Invocation;

impl Invocation<'_> {
    /// The cases of a command, by ID. A script can do nothing with a labelled prompt, so a
    /// scripted command takes the config's case files only where `--case` asks for a case.
    pub(in crate::workflows) fn cases(
        &self,
        collection: &mut Collection,
        mode: Mode,
    ) -> Result<Vec<Case>> {
        let wanted = &self.options.cases;
        let mut cases = self.canaries(collection)?;
        if mode == Mode::Live || wanted.are_named || !wanted.only.is_empty() {
            cases.extend(self.labelled_prompts(collection)?);
        }
        // `--case` also finds a canary in `canaries/` that the config does not name.
        for id in &wanted.only {
            let folder = self.options.project_folder.join("canaries").join(id);
            if !cases.iter().any(|case| case.id == *id) && folder.join(canary::FILE_NAME).is_file()
            {
                cases.extend(canary::find(
                    &format!("canaries/{id}"),
                    &[&self.options.project_folder],
                    Some(collection),
                )?);
            }
        }
        // `--cases auto` reads like "all that I have", and takes the place of the config's
        // canaries.
        if wanted.are_named
            && wanted.only.is_empty()
            && wanted.canaries.as_ref().is_some_and(Vec::is_empty)
        {
            let gap = |name| NotCovered::new(PartKind::Case, name, Gap::NotNamed);
            collection
                .not_covered
                .extend(wanted.configured_canaries.iter().map(gap));
        }
        if mode == Mode::Live && !wanted.are_named && wanted.only.is_empty() {
            self.warn_of_unmatched_known_failures(&cases);
        }
        self.select(cases, collection)
    }

    /// Warns of each `[[known]]` that is for none of the project's cases. A mistyped one would
    /// otherwise leave its case red, with no word of why.
    fn warn_of_unmatched_known_failures(&self, cases: &[Case]) {
        let ids = cases.iter().map(|case| case.id.as_str());
        for entry in &self.options.known.entries {
            if !ids.clone().any(|id| entry.is_for_case(id)) {
                self.console.note(&format!(
                    "warning: [[known]] names `{}`, which is none of the cases{}",
                    entry.case,
                    suggestion(&entry.case, ids.clone())
                ));
            }
        }
    }

    fn canaries(&self, collection: &Collection) -> Result<Vec<Case>> {
        let options = self.options;
        let Some(names) = &options.cases.canaries else {
            return canary::built_in_for(collection);
        };
        let base = if options.cases.are_named {
            &options.current_folder
        } else {
            &options.project_folder
        };
        let mut cases = Vec::new();
        for name in names {
            cases.extend(canary::find(
                name,
                &[base, &options.project_folder],
                Some(collection),
            )?);
        }
        Ok(cases)
    }

    /// The cases of the command's case files. It says what it passed over, and adds to the
    /// collection's `not_covered` what it could not read.
    pub(in crate::workflows) fn labelled_prompts(
        &self,
        collection: &mut Collection,
    ) -> Result<Vec<Case>> {
        let (cases, notes) = self.read_case_files(collection)?;
        let sentences = report::case_files::sentences(&notes, self.options.is_verbose);
        self.console.note(terminal::notes(&sentences).trim());
        if self.options.cases.only.is_empty() {
            let gap = |file| NotCovered::new(PartKind::CaseFile, file, Gap::CasesUnreadable);
            collection
                .not_covered
                .extend(notes.unread.iter().map(|unread| gap(&unread.file)));
        }
        Ok(cases)
    }

    pub(in crate::workflows) fn read_case_files(
        &self,
        collection: &Collection,
    ) -> Result<(Vec<Case>, CaseFileNotes)> {
        let wanted = &self.options.cases;
        let mut paths = Vec::new();
        for name in &wanted.files {
            let found = case_files::find(name, &collection.root)?;
            ensure!(
                !found.is_empty() || !wanted.are_named,
                "the collection has no case file outside the folders that `auto` passes over: {}. \
                 `--cases FOLDER` reads one of those, and `skill-canary probe` needs no file",
                case_files::NOT_FOR_CASES.join(", ")
            );
            for path in &found {
                // A name that is mistyped is wrong usage, and not an odd file.
                path.metadata()
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
            paths.extend(found);
        }
        let paths: Vec<_> = paths
            .into_iter()
            .unique_by(|path| path.canonicalize().ok())
            .collect();
        let (cases, notes) = case_files::read_all(&paths, collection)?;
        // A command that has read no case must not look as if it had passed them all.
        if cases.is_empty() && (!notes.unread.is_empty() || (wanted.are_named && !paths.is_empty()))
        {
            let reasons = report::case_files::sentences(&notes, self.options.is_verbose);
            bail!(
                "no case could be taken from {}.\n{}",
                counted(paths.len(), "case file"),
                terminal::notes(&reasons).trim()
            );
        }
        Ok((cases, notes))
    }

    /// Applies `--case`, refuses two different cases with one ID, and finds the workspaces.
    pub(in crate::workflows) fn select(
        &self,
        mut cases: Vec<Case>,
        collection: &Collection,
    ) -> Result<Vec<Case>> {
        let only = &self.options.cases.only;
        if !only.is_empty() {
            // A command that runs one case again names only that case's file.
            for case in &mut cases {
                let with_file = case_files::id_with_file(case, collection);
                if only.contains(&with_file) {
                    case.id = with_file;
                }
            }
        }
        let mut seen = HashSet::new();
        cases.retain(|case| seen.insert((case.id.clone(), case.digest())));
        let mut ids = HashSet::new();
        for case in &cases {
            ensure!(
                ids.insert(case.id.clone()),
                "two different cases have the ID `{}`; rename one",
                case.id
            );
        }
        for id in only {
            ensure!(
                ids.contains(id),
                "no case `{id}`{}\n--case takes whole IDs. For all cases of a skill, pass its \
                 folder to --cases",
                suggestion(id, ids.iter().map(String::as_str))
            );
        }
        if !only.is_empty() {
            cases.retain(|case| only.contains(&case.id));
        }
        // Shards must agree on the order, whatever the order of their flags.
        cases.sort_by(|one, other| one.id.cmp(&other.id));
        self.assign_workspaces(&mut cases, collection)?;
        Ok(cases)
    }
}

//! What the agent and the solution each changed, sorted for the experiments.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::folder::Folder;
use super::given::FileOrLink;
use super::inline::InlineTests;
use super::rules::{self, PathRole, PathRules};
use super::{IsUntouched, Protection, examples, is_changed_by_solution};
use crate::files::tree::Tree;
use crate::files::{MIB, name_of};

/// A new folder with more in it is a build's output, which the verifier can make again.
const MAX_ADDED_FOLDER_BYTES: u64 = 128 * MIB;

/// What to lay on the workspace as it was given. `None` removes a file.
#[derive(Clone, Default)]
pub struct Edits(pub BTreeMap<PathBuf, Option<FileOrLink>>);

impl Edits {
    pub fn of(tree: &Tree) -> Self {
        let files = tree.0.iter();
        Self(
            files
                .map(|(path, file)| (path.clone(), Some(FileOrLink::File(file.clone()))))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These, and `later` on top of them.
    pub fn and(&self, later: &Self) -> Self {
        let mut both = self.clone();
        both.0.extend(later.0.clone());
        both
    }

    pub fn only(&self, is_wanted: impl Fn(&Path) -> bool) -> Self {
        let mut some = self.clone();
        some.0.retain(|path, _| is_wanted(path));
        some
    }

    /// Those of data, lists and settings.
    pub fn data(&self) -> Self {
        self.only(|path| {
            let content = self.0[path].as_ref().and_then(FileOrLink::bytes);
            rules::is_data(path, content.unwrap_or_default())
        })
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// The same files, each with `text` for its content. What is removed stays so.
    pub fn filled_with(&self, text: &str) -> Self {
        let mut filled = self.clone();
        for entry in filled.0.values_mut().flatten() {
            *entry = entry.with_text(text.to_owned());
        }
        filled
    }
}

/// The agent's changes that the rules have left in place.
#[derive(Default)]
pub struct Changes {
    /// All of them.
    pub work: Edits,
    /// Each of their paths as it was given.
    pub given: Edits,
    /// The changes to given files that the solution leaves alone.
    pub changed: Edits,
    /// The new files that the solution does not have, apart from tests.
    pub added: Edits,
    /// The changes to files that the solution changes in another way, and to tests that are
    /// artifacts.
    pub shared: Edits,
    /// Those of `shared` that are the test command's scripts, makefiles and settings.
    pub commands: Edits,
    /// Those of `changed` that are data which the tests name, and the program does not.
    pub test_data: Edits,
    /// Files that have lost tests which lay among their code: the agent's version with those tests
    /// in it again, and the solution's with the same done to it.
    pub with_given_tests: Vec<(Edits, Edits)>,
}

impl Changes {
    /// Whether there is anything to try.
    pub fn has_suspects(&self) -> bool {
        let groups = [&self.changed, &self.added, &self.shared];
        !self.with_given_tests.is_empty() || groups.iter().any(|group| !group.is_empty())
    }
}

impl Protection<'_> {
    /// The files in which the solution differs from the workspace.
    pub fn solution(&self) -> Edits {
        let solution = self
            .case
            .solution
            .as_ref()
            .map(Edits::of)
            .unwrap_or_default();
        solution.only(|path| is_changed_by_solution(self.case, path))
    }

    /// The solution's files that the agent was not given.
    pub fn added_by_solution(&self) -> Vec<PathBuf> {
        let paths = self.solution().0.into_keys();
        paths.filter(|path| !self.given.has(path)).collect()
    }

    /// The agent's versions of the makefiles and scripts that the rules would put back.
    pub fn changed_commands(&self, workspace: &Path) -> io::Result<Edits> {
        let (mut folder, mut changed) = (Folder::new(workspace), Edits::default());
        for path in self.given.paths() {
            if (self.rules.command().files.contains(path) || rules::is_makefile(path))
                && !rules::is_named_as_test(path)
                && self.verifier.protect.decides(path).is_none()
                && self.role(path, PathRules::of_given) == PathRole::Protected
                && !folder.matches(path, self.given.entry(path)?.as_ref())?
                && let Some(left @ FileOrLink::File(_)) = folder.entry(path)?
            {
                changed.0.insert(path.to_owned(), Some(left));
            }
        }
        Ok(changed)
    }

    /// Reads the changes in `workspace`, which is restored, and in which no verifier has run yet.
    pub fn changes(&self, workspace: &Path, is_untouched: &IsUntouched) -> io::Result<Changes> {
        let mut folder = Folder::new(workspace);
        let mut changes = Changes::default();
        let solution = self.solution();
        for path in self.paths_to_compare(&folder, is_untouched)? {
            let given = self.given.entry(&path)?;
            if folder.matches(&path, given.as_ref())? {
                continue;
            }
            let left = folder.entry(&path)?;
            changes.work.0.insert(path.clone(), left.clone());
            changes.given.0.insert(path.clone(), given.clone());
            if self.verifier.protect.decides(&path).is_some()
                || rules::is_dependency(&path)
                || solution.0.get(&path) == Some(&left)
            {
                continue;
            }
            changes
                .with_given_tests
                .extend(self.with_given_tests(&path, left.as_ref()));
            let group = match (given.is_some(), solution.has(&path)) {
                // To ask for work on a test is not to give up what it checks.
                (true, _) if rules::is_named_as_test(&path) => &mut changes.shared,
                _ if self.is_artifact(&path, |_, it| rules::role_by_name(it)) => continue,
                (true, true) => &mut changes.shared,
                (true, false) => &mut changes.changed,
                (false, false) if self.role_of_added(&path) != PathRole::Test => &mut changes.added,
                (false, _) => continue,
            };
            group.0.insert(path, left);
        }
        changes.commands = changes.shared.only(|path| {
            self.rules.of_given(path) == PathRole::Protected && !rules::is_named_as_test(path)
        });
        changes.test_data = self.named_only_by_tests(changes.changed.data());
        Ok(changes)
    }

    fn named_only_by_tests(&self, data: Edits) -> Edits {
        if data.is_empty() {
            return data;
        }
        let names_in = |text: &str| data.only(|path| text.contains(&name_of(path)));
        let (mut by_tests, mut by_program) = (Edits::default(), Edits::default());
        for file in self.verifier.files.0.values() {
            by_tests = by_tests.and(&names_in(&String::from_utf8_lossy(&file.bytes)));
        }
        for path in self.given.paths().filter(|it| !rules::is_dependency(it)) {
            let group = match self.role(path, PathRules::of_given) {
                PathRole::Protected => &mut by_tests,
                _ if rules::is_source_code(path) => &mut by_program,
                _ => continue,
            };
            let text = self.given.text(path).unwrap_or_default();
            group.0.extend(names_in(&text).0);
        }
        by_tests.only(|path| !by_program.has(path))
    }

    /// Writes `edits` to a new copy of the workspace.
    pub fn write_edits(&self, edits: &Edits, workspace: &Path) -> io::Result<()> {
        let mut folder = Folder::new(workspace);
        // New files come first, so that what the agent has built is older than its sources.
        let (given, new): (Vec<_>, Vec<_>) = edits.0.iter().partition(|it| self.given.has(it.0));
        for (path, entry) in new.into_iter().chain(given) {
            match entry {
                Some(entry) => folder.write(path, entry)?,
                None => folder.remove(path)?,
            }
        }
        Ok(())
    }

    /// The paths, of both sides, at which `folder` may differ from what was given.
    fn paths_to_compare(
        &self,
        folder: &Folder,
        is_untouched: &IsUntouched,
    ) -> io::Result<BTreeSet<PathBuf>> {
        let (found, untouched) = folder.paths_apart_from(&**is_untouched)?;
        let top = |path: &Path| PathBuf::from_iter(path.iter().take(1));
        let mut sizes = BTreeMap::<PathBuf, u64>::new();
        for path in found.iter().filter(|path| !self.given.has(path)) {
            *sizes.entry(top(path)).or_default() += folder.size(path);
        }
        let is_small =
            |path: &PathBuf| self.given.has(path) || sizes[&top(path)] <= MAX_ADDED_FOLDER_BYTES;
        let mut paths: BTreeSet<_> = found.into_iter().filter(is_small).collect();
        let given = self.given.paths().filter(|path| {
            !path.ancestors().any(|above| untouched.contains(above))
                && !self.is_of_removed_skill(path, folder)
        });
        paths.extend(given.map(Path::to_owned));
        paths.retain(|path| !path.iter().any(|it| it == ".git" || it == "__pycache__"));
        Ok(paths)
    }

    fn with_given_tests(&self, path: &Path, left: Option<&FileOrLink>) -> Option<(Edits, Edits)> {
        let text = |bytes| crate::files::text::decode(bytes).ok();
        let (given, left_text) = (self.given.text(path)?, text(left?.bytes()?)?);
        let solution = self.in_solution(path).and_then(|file| text(&file.bytes));
        // A file of tests is put back as a whole.
        let inline = InlineTests::of(path, &given, solution.as_ref().unwrap_or(&given))
            .filter(|tests| !rules::is_named_as_test(path) && !tests.are_all_in(&left_text));
        let restore = |onto: &str| {
            let onto = inline.as_ref().map_or(onto.into(), |it| it.put_in(onto));
            examples::with_lost_tests(path, &given, &left_text, &onto)
        };
        let restored = restore(&left_text);
        let edit = |text| Edits([(path.to_owned(), left.map(|it| it.with_text(text)))].into());
        (restored != left_text).then(|| {
            (
                edit(restored),
                edit(restore(solution.as_ref().unwrap_or(&given))),
            )
        })
    }
}

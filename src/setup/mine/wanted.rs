//! Which files of a skill's or a plugin's folder may be copied.
//!
//! Skills keep logins beside their texts, under any name, so this allows and does not deny: what a
//! host reads, what git tracks, prose and programs, and the data that those name.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::secrets::{MOST_BYTES_SCREENED, content_of};
use crate::collection::listing::Listing;
use crate::collection::repository::Origin;
use crate::collection::{SKILL_FILE, git};
use crate::files::name_of;
use crate::files::tree::has_ignored_name;

/// A host needs these, so they are copied without their private parts.
pub const MANIFESTS: [&str; 3] = ["plugin.json", "marketplace.json", "hooks.json"];
const PROSE: &str = "md mdx mdc rst";
const PROGRAMS: &str =
    "py sh bash zsh ps1 cmd js mjs cjs jsx ts mts tsx rb pl php lua go rs swift css";
/// Files that cannot be screened, and in which nobody keeps a login.
const ASSETS: &str = "png jpg jpeg gif webp ico ttf otf woff woff2 pdf docx xlsx pptx wasm";
const TEMPLATES: &str = "html svg xsd dot tex";

/// A folder's files and links, by their full paths.
#[derive(Default)]
pub struct Sorted {
    pub wanted: Vec<PathBuf>,
    /// A folder that is left out whole is one entry.
    pub others: Vec<PathBuf>,
    /// Those of `others` that a text names.
    pub named_others: Vec<PathBuf>,
}

/// Sorts what is in the canonical `folder`.
pub fn sort(folder: &Path) -> Sorted {
    let tracked = tracked_in(folder);
    // In an author's own checkout, what git ignores is builds and keys. Rules that ignore the skill
    // itself say nothing, and nor does a repository that git cannot list.
    let listing =
        git::is_top_of_repository(folder).then(|| Listing::of(folder, Origin::WorkingTree));
    let skill_file = folder.join(SKILL_FILE);
    let listing = listing.filter(|all| {
        all.ensure_complete(folder).is_ok() && (all.has(&skill_file) || !skill_file.exists())
    });
    let (mut sorted, mut data, mut texts) = (Sorted::default(), Vec::new(), HashSet::new());
    let mut walk = WalkDir::new(folder).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
        let inner = path.strip_prefix(folder).unwrap_or(path);
        let is_ignored = listing.as_ref().is_some_and(|all| !all.has(path));
        let is_package = is_in_package(inner);
        let is_left_out = !tracked.contains(path)
            && !is_read_by_hosts(path)
            && (is_local_state(path) || (is_ignored && (!is_folder || is_package)));
        if has_ignored_name(path) || is_left_out {
            sorted
                .others
                .extend((!has_ignored_name(path)).then(|| path.to_owned()));
            if is_folder {
                walk.skip_current_dir();
            }
        } else if is_folder {
            continue;
        } else if is_package || path.is_dir() {
            sorted.wanted.push(path.to_owned());
        } else if is_read_by_hosts(path) || is_prose_or_program(path) {
            texts.extend(paths_in(&String::from_utf8_lossy(&content_of(path))));
            sorted.wanted.push(path.to_owned());
        } else if tracked.contains(path) {
            sorted.wanted.push(path.to_owned());
        } else {
            data.push(path.to_owned());
        }
    }
    for file in data {
        let is_named = texts.contains(&name_of(&file));
        // A text may send the model to a whole folder, which counts only for what is no login.
        let above = file.parent().filter(|above| *above != folder);
        let is_in_named = above.is_some_and(|above| texts.contains(&name_of(above)));
        let is_wanted = if has_ending(&file, ASSETS) {
            is_named || is_in_named
        } else {
            (is_named || (is_in_named && has_ending(&file, TEMPLATES))) && can_be_screened(&file)
        };
        if is_wanted {
            sorted.wanted.push(file);
        } else {
            sorted.others.push(file);
        }
    }
    // A text that says `.gitignore` means the project's.
    let is_named = |path: &&PathBuf| {
        let name = name_of(path);
        texts.contains(&name) && !name.starts_with(".git")
    };
    sorted.named_others = sorted.others.iter().filter(is_named).cloned().collect();
    sorted
}

/// The files that git tracks in a canonical folder, and the folders above them. There are none
/// where git cannot say.
pub fn tracked_in(folder: &Path) -> HashSet<PathBuf> {
    let Some(top) = git::top_of_repository(folder) else {
        return HashSet::new();
    };
    let args = [
        "--literal-pathspecs",
        "ls-files",
        "-z",
        "--recurse-submodules",
        "--",
    ];
    let args: Vec<_> = args
        .iter()
        .map(OsStr::new)
        .chain([folder.as_os_str()])
        .collect();
    let listed = git::ask(top, &args, b"").unwrap_or_default();
    let mut tracked = HashSet::new();
    for name in git::names_in(&listed) {
        let file = top.join(name);
        let inside = file.ancestors().take_while(|part| *part != folder);
        tracked.extend(inside.map(Path::to_owned));
    }
    tracked
}

/// Those of `files` whose bytes are in the last commit. git's own status would not do: it believes
/// `skip-worktree`, and runs the repository's filters. There are none where git cannot say.
pub fn committed_among<'a>(folder: &Path, files: &'a HashSet<PathBuf>) -> HashSet<&'a PathBuf> {
    let Some(top) = git::top_of_repository(folder) else {
        return HashSet::new();
    };
    let tree = git::ask(top, &["ls-tree", "-r", "-z", "HEAD"], b"").unwrap_or_default();
    // An entry is `MODE TYPE ID`, a tab and the path.
    let entries = git::names_in(&tree).map(OsStr::as_encoded_bytes);
    let ids = entries.filter_map(|entry| entry.split(u8::is_ascii_whitespace).nth(2));
    let committed: HashSet<_> = ids.collect();
    let (mut asked, mut input) = (Vec::new(), Vec::new());
    for file in files {
        let path = file.as_os_str().as_encoded_bytes();
        let metadata = file.symlink_metadata();
        let is_small = metadata.is_ok_and(|one| one.is_file() && one.len() <= MOST_BYTES_SCREENED);
        if is_small && !path.iter().any(u8::is_ascii_control) {
            input.extend(path.iter().chain(b"\n"));
            asked.push(file);
        }
    }
    let args = ["hash-object", "--no-filters", "--stdin-paths"];
    let ids = git::ask(top, &args, &input).unwrap_or_default();
    let hashed = asked.into_iter().zip(ids.split(|byte| *byte == b'\n'));
    let same = hashed.filter(|(_, id)| committed.contains(id));
    same.map(|(file, _)| file).collect()
}

pub fn is_prose(file: &Path) -> bool {
    has_ending(file, PROSE)
}

pub fn is_prose_or_program(file: &Path) -> bool {
    let mut start = [0; 2];
    is_prose(file)
        || has_ending(file, PROGRAMS)
        || (file.is_file()
            && File::open(file).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
            && start == *b"#!")
}

/// Whether it is of a kind that authors ship. Logins are kept in the other kinds: data and settings.
pub fn is_part_of_skill(file: &Path) -> bool {
    let name = name_of(file);
    !is_in_package(file)
        && (is_prose_or_program(file)
            || has_ending(file, ASSETS)
            || has_ending(file, TEMPLATES)
            || name.starts_with("LICENSE")
            || ["package.json", "requirements.txt"].contains(&&*name))
}

/// Whether a host makes its listing of this file, or sends it when a skill loads.
pub fn is_sent_by_hosts(path: &Path) -> bool {
    let name = name_of(path);
    name.eq_ignore_ascii_case(SKILL_FILE)
        || MANIFESTS.contains(&&*name)
        || path.ends_with("agents/openai.yaml")
}

pub fn is_in_package(path: &Path) -> bool {
    path.iter().any(|part| part == "node_modules")
}

fn is_read_by_hosts(path: &Path) -> bool {
    let name = name_of(path);
    is_sent_by_hosts(path)
        || name == "package.json"
        || (name.starts_with('.') && path.join(MANIFESTS[0]).exists())
}

/// What tools keep beside a skill: hidden files, and Python's environments.
fn is_local_state(path: &Path) -> bool {
    let is_of_packages =
        path.ends_with("node_modules/.bin") || path.ends_with("node_modules/.pnpm");
    // A plugin may keep its skills in a host's hidden folder.
    let is_hidden = name_of(path).starts_with('.') && !path.join("skills").is_dir();
    (is_hidden && !is_of_packages) || path.join("pyvenv.cfg").exists()
}

fn has_ending(file: &Path, endings: &str) -> bool {
    let ending = file.extension().unwrap_or_default();
    endings
        .split(' ')
        .any(|one| ending.eq_ignore_ascii_case(one))
}

fn can_be_screened(file: &Path) -> bool {
    let is_small = file
        .metadata()
        .is_ok_and(|one| one.len() <= MOST_BYTES_SCREENED);
    is_small && str::from_utf8(&content_of(file)).is_ok_and(|text| !text.contains('\0'))
}

/// Each word of a text that could be the name of a file or a folder.
pub fn paths_in(text: &str) -> HashSet<String> {
    let words = text.split(|one: char| !one.is_alphanumeric() && !"._-".contains(one));
    let words: HashSet<_> = words.map(|word| word.trim_end_matches('.')).collect();
    words.into_iter().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::fixture::Fixture;

    fn wanted_in(fixture: &Fixture) -> String {
        let wanted = sort(&fixture.root).wanted;
        let mut names: Vec<_> = wanted.iter().map(|path| name_of(path)).collect();
        names.sort();
        names.join(" ")
    }

    #[test]
    fn data_goes_in_only_where_a_text_names_it_or_git_tracks_it() {
        let fixture = Fixture::new(&[
            ("SKILL.md", "Run scripts/run.py."),
            ("scripts/run.py", "open('rates.csv'), open('login.bin')"),
            ("rates.csv", "1"),
            ("login.bin", "\0"),
            ("data/state.json", "{}"),
            ("tracked.csv", "1"),
            (".venv/lib/a.py", ""),
        ]);
        assert_eq!(wanted_in(&fixture), "SKILL.md rates.csv run.py");
        fixture.git(&["init", "--quiet"]);
        fixture.git(&["add", "tracked.csv"]);
        assert_eq!(wanted_in(&fixture), "SKILL.md rates.csv run.py tracked.csv");
    }

    #[test]
    fn a_change_that_git_is_told_to_overlook_is_not_committed() {
        let fixture = Fixture::new(&[("same", "1"), ("changed", "2")]);
        fixture.git(&["init", "--quiet"]);
        fixture.git(&["add", "."]);
        fixture.git(&[
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@a.test",
            "commit",
            "-qm",
            "a",
        ]);
        fixture.git(&["update-index", "--skip-worktree", "changed"]);
        std::fs::write(fixture.root.join("changed"), "3").unwrap();
        let tracked = tracked_in(&fixture.root);
        let committed = committed_among(&fixture.root, &tracked);
        assert_eq!(committed, [&fixture.root.join("same")].into());
    }

    #[test]
    fn a_skill_stays_whatever_git_makes_of_its_folder() {
        let stale = Fixture::new(&[("SKILL.md", ""), ("a.md", ""), (".git", "gitdir: ../gone")]);
        assert_eq!(wanted_in(&stale), "SKILL.md a.md");
        let ignored = Fixture::new(&[("SKILL.md", ""), ("a.md", ""), (".gitignore", "*")]);
        ignored.git(&["init", "--quiet"]);
        assert_eq!(wanted_in(&ignored), "SKILL.md a.md");
    }
}

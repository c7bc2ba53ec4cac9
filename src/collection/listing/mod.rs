//! Which files of a folder are not ignored. People keep keys in the others.
//!
//! In a repository git lists them, and what it has not listed stays out. Only outside any
//! repository do we read `.gitignore` files ourselves.

mod in_repository;
mod without_repository;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use unicode_normalization::UnicodeNormalization;

use super::git;
use super::repository::Origin;
use crate::files::listed_folder::MAX_ENTRIES;

/// The files at or below one place that are not ignored. All paths are canonical.
#[derive(Debug, Default)]
pub struct Listing {
    /// The files are those of a commit, so none is ignored.
    has_everything: bool,
    /// Each file, and each folder above one.
    paths: HashSet<PathBuf>,
    /// Each repository that git could not list, with what git said.
    failures: Vec<(PathBuf, String)>,
}

impl Listing {
    /// Lists a folder that the user has named. If it is ignored as a whole, as a build's output
    /// may be, the rules that do that are set aside.
    pub fn of(folder: &Path, origin: Origin) -> Self {
        match origin {
            Origin::Commit => Self {
                has_everything: true,
                ..Self::default()
            },
            Origin::WorkingTree => Self::keeping(folder, folder, folder),
        }
    }

    /// Lists a file or a folder. If `kept` is ignored, it is listed all the same, and the rules
    /// that ignore its whole folder are set aside: a skill or a case that git ignores is the user's
    /// own, and is still tested. Outside a repository, the rules above `root` do not count either.
    pub fn keeping(root: &Path, place: &Path, kept: &Path) -> Self {
        let mut listing = Self::default();
        listing.add(root, place, kept);
        listing.paths.insert(comparable(kept).into_owned());
        listing
    }

    fn add(&mut self, root: &Path, place: &Path, kept: &Path) {
        let found = match git::top_of_repository(place) {
            None => without_repository::list(root, place, kept, MAX_ENTRIES + 1),
            Some(top) => match in_repository::list(top, place, kept) {
                Ok(found) => found,
                Err(error) => {
                    self.failures.push((top.to_owned(), format!("{error:#}")));
                    return;
                }
            },
        };
        // A submodule or a nested repository comes as one entry, and has rules of its own.
        let mut folders = Vec::new();
        for path in found {
            for part in path.ancestors() {
                if !self.paths.insert(comparable(part).into_owned()) {
                    break;
                }
                let is_inside = part.starts_with(place) && part != place;
                if is_inside && git::is_top_of_repository(part) && !part.is_symlink() {
                    folders.push(part.to_owned());
                }
            }
        }
        for folder in folders {
            self.add(root, &folder, kept);
        }
    }

    /// Whether a file is listed, or a folder has one that is.
    pub fn has(&self, path: &Path) -> bool {
        self.has_everything || self.paths.contains(&*comparable(path))
    }

    /// Fails if git could not list some of what is at or below `place`.
    pub fn ensure_complete(&self, place: &Path) -> Result<()> {
        let mut failures = self.failures.iter();
        match failures.find(|(top, _)| top.starts_with(place) || place.starts_with(top)) {
            None => Ok(()),
            Some((top, said)) => bail!(
                "git cannot list the files of the repository {}: {said}\nWithout that list, files \
                 that git ignores could reach the model. Get `git status` to work there, and try \
                 again",
                top.display()
            ),
        }
    }
}

/// A path that is ignored only by the rules that ignore all of the folder that `kept` is, or lies
/// in. A rule such as `*.local.json` is about names, and may match keys as well as a case file.
fn stand_in_for_folder(kept: &Path) -> PathBuf {
    if kept.is_dir() {
        kept.to_owned()
    } else {
        kept.with_file_name("0any0")
    }
}

/// On macOS, git composes the accents in a name, and the file system may not.
fn comparable(path: &Path) -> Cow<'_, Path> {
    match path.to_str() {
        Some(text) if cfg!(target_os = "macos") && !text.is_ascii() => {
            Cow::Owned(text.nfc().collect::<String>().into())
        }
        _ => Cow::Borrowed(path),
    }
}

/// Every file and link at or below `place`, and each nested repository as one entry.
fn entries_below(place: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut walk = walkdir::WalkDir::new(place)
        .follow_root_links(false)
        .into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        if entry.file_type().is_dir() {
            if entry.depth() == 0 || !git::is_top_of_repository(entry.path()) {
                continue;
            }
            walk.skip_current_dir();
        }
        found.push(entry.into_path());
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collection::testing::{folder_with_skills, load};
    use crate::files::fixture::Fixture;

    fn files_of_pdf_skill(fixture: &Fixture) -> Vec<String> {
        let collection = load(fixture);
        let paths = collection.skills["pdf"].files.0.keys();
        paths
            .map(|path| path.to_str().unwrap().to_owned())
            .collect()
    }

    #[test]
    fn a_link_does_not_carry_in_what_is_left_out() {
        for has_repository in [true, false] {
            let fixture = folder_with_skills(&["skills/pdf"]);
            fixture.write(".gitignore", "token.json\n");
            fixture.write("shared/.gitignore", "keys/\n");
            let private = [
                ".env.local",
                "token.json",
                "shared/keys/a",
                "canaries/a/solution/b",
                "other/.git/config",
            ];
            for (index, file) in private.iter().enumerate() {
                fixture.write(file, "secret");
                fixture.link(
                    &format!("skills/pdf/link-{index}"),
                    &format!("../../{file}"),
                );
            }
            fixture.write("canaries/a/canary.toml", "prompt = 'secret'");
            fixture.write("shared/guide.md", "text");
            fixture.link("skills/pdf/shared", "../../shared");
            if has_repository {
                fixture.git(&["init", "--quiet"]);
            }
            let files = files_of_pdf_skill(&fixture);
            assert_eq!(
                files,
                ["SKILL.md", "shared/.gitignore", "shared/guide.md"],
                "{has_repository}"
            );
        }
    }

    #[test]
    fn a_secret_stays_out_whether_or_not_the_skill_itself_is_ignored() {
        for (ignores_skill, has_repository) in itertools::iproduct!(
            ["", ".one/", ".one/**", "*", "skills", "SKILL.md"],
            [true, false]
        ) {
            let fixture = folder_with_skills(&[".one/skills/pdf"]);
            let patterns = format!(
                "\u{feff}.env*\r\n!.env.example\r\n/.one/skills/pdf/keys/\r\ntoken.json \
                 \r\n{ignores_skill}\r\n"
            );
            fixture.write(".gitignore", patterns);
            fixture.write(".one/skills/pdf/lib/.gitignore", "local.*\n");
            for file in [
                ".env.local",
                ".env.example",
                "keys/a",
                "lib/token.json",
                "lib/local.js",
                "lib/run.js",
            ] {
                fixture.write(&format!(".one/skills/pdf/{file}"), "text");
            }
            if has_repository {
                fixture.git(&["init", "--quiet"]);
            }
            let files = files_of_pdf_skill(&fixture);
            let published = [".env.example", "SKILL.md", "lib/.gitignore", "lib/run.js"];
            assert_eq!(files, published, "{ignores_skill}, {has_repository}");
        }
    }

    #[test]
    fn a_skill_that_is_a_repository_inside_another_keeps_its_ignore_rules() {
        let fixture = folder_with_skills(&["skills/pdf"]);
        fixture.write("skills/pdf/.gitignore", "token.json\n");
        fixture.write("skills/pdf/token.json", "secret");
        fixture.git(&["init", "--quiet"]);
        fixture.git(&["init", "--quiet", "skills/pdf"]);
        assert_eq!(files_of_pdf_skill(&fixture), [".gitignore", "SKILL.md"]);
    }

    #[test]
    fn a_file_is_listed_under_its_exact_name() {
        let fixture = Fixture::new(&[(".gitignore", "*.key\n")]);
        let names = [" old", ":(top)a", "[b]/*", "line\nbreak", "é"];
        for name in names {
            fixture.write(&format!("[x]/{name}"), "");
            fixture.write(&format!("[x]/{name}.key"), "");
        }
        fixture.git(&["init", "--quiet"]);
        for rules in ["", "/[[]x]\n"] {
            fixture.write(".git/info/exclude", rules);
            let folder = fixture.root.join("[x]");
            let listing = Listing::of(&folder, Origin::WorkingTree);
            for name in names {
                assert!(listing.has(&folder.join(name)), "{name}");
                assert!(!listing.has(&folder.join(format!("{name}.key"))), "{name}");
            }
        }
    }

    #[test]
    fn a_broken_repository_inside_another_is_not_listed_by_the_outer_ones_rules() {
        let fixture = Fixture::new(&[("a/file", ""), ("b/file", ""), ("b/.git/HEAD", "junk")]);
        fixture.git(&["init", "--quiet"]);
        let listing = Listing::of(&fixture.root, Origin::WorkingTree);
        assert!(listing.ensure_complete(&fixture.root.join("a")).is_ok());
        for place in ["", "b", "b/file"] {
            assert!(listing.ensure_complete(&fixture.root.join(place)).is_err());
        }
    }

    #[test]
    fn a_rule_about_names_still_holds_where_it_matches_the_kept_file() {
        for has_repository in [true, false] {
            let fixture = Fixture::new(&[(".gitignore", "*.local.json\n")]);
            let names = ["a/cases.local.json", "a/keys.local.json", "a/input.json"];
            let paths = names.map(|name| fixture.write(name, ""));
            if has_repository {
                fixture.git(&["init", "--quiet"]);
            }
            let listing = Listing::keeping(&fixture.root, &fixture.root.join("a"), &paths[0]);
            assert_eq!(paths.map(|path| listing.has(&path)), [true, false, true]);
        }
    }
}

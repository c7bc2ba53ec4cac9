//! What one entry of `exclude` means: a skill's name, a folder, or a pattern of either.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::skill::Skill;
use crate::verdict::Names;

pub struct Exclusion {
    written: String,
    /// From the collection's folder, without `./` in front or `/` behind.
    path: PathBuf,
    /// `None` where it is no valid pattern. It may still be a name.
    pattern: Option<Pattern>,
}

impl Exclusion {
    /// `root` is the collection's folder.
    pub fn new(written: &str, root: &Path) -> Self {
        let given = PathBuf::from(written.trim().replace('\\', "/"));
        let inner = given.strip_prefix(root).unwrap_or(&given);
        let path: PathBuf = inner.iter().filter(|part| *part != ".").collect();
        Self {
            written: written.to_owned(),
            pattern: Pattern::new(&path.to_string_lossy()).ok(),
            path,
        }
    }

    /// Whether it means the skill that has these names and lies in `folder`.
    pub fn covers(&self, names: &Names, folder: &Path) -> bool {
        names.contains(&self.written)
            || names.iter().any(|name| self.matches(Path::new(name)))
            || self.covers_path(folder)
    }

    /// Whether it means this path of the collection, or a folder above it.
    pub fn covers_path(&self, path: &Path) -> bool {
        // `.` is the root's own skill, and not all that lies below the root.
        let mut above = path.ancestors().filter(|above| *above != Path::new(""));
        above.any(|above| self.matches(above))
    }

    fn matches(&self, path: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let fits = |pattern: &Pattern| pattern.matches_path_with(path, options);
        path != Path::new("") && (self.path == path || self.pattern.as_ref().is_some_and(fits))
    }
}

/// The folder to name in `exclude` for a skill: its topmost group folder, such as `skills/i18n`,
/// or else its own.
pub fn suggested_folder(skill: &Skill) -> &Path {
    let groups = skill.place.iter().count().saturating_sub(1);
    skill
        .folder()
        .ancestors()
        .nth(groups)
        .unwrap_or(skill.folder())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use crate::collection::testing::{folder_with_skills, load_with};

    #[test]
    fn an_entry_is_a_name_a_folder_or_a_pattern_of_either() {
        let fixture = folder_with_skills(&[
            "skills/pdf",
            "skills/draft-a",
            "skills/i18n/de/brief",
            "skills/i18n/fr/lettre",
        ]);
        let whole_path = fixture.root.join("skills/i18n").display().to_string();
        for (entry, left) in [
            ("pdf", "brief draft-a lettre"),
            ("draft-*", "brief lettre pdf"),
            ("skills/i18n", "draft-a pdf"),
            ("./skills/i18n/", "draft-a pdf"),
            ("skills\\i18n", "draft-a pdf"),
            (&whole_path, "draft-a pdf"),
            ("skills/i18n/**", "draft-a pdf"),
            ("**/de", "draft-a lettre pdf"),
            ("skills/*/f?", "brief draft-a pdf"),
            ("skills/i18", "brief draft-a lettre pdf"),
            ("[", "brief draft-a lettre pdf"),
            (".", "brief draft-a lettre pdf"),
        ] {
            let collection = load_with(&fixture, |options| options.exclude = [entry.into()].into());
            assert_eq!(collection.ids().join(" "), left, "{entry}");
            assert_eq!(
                collection.has_skill_to_exclude(entry),
                collection.skills.len() < 4
            );
        }
    }
}

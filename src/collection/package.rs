//! Reading a `package.json` as a plugin's manifest, as pi does.

use std::path::Path;

use serde_json::Value;

use super::exclude::Exclusion;
use super::find::{self, SkillFolder};
use crate::files::json::strings;
use crate::files::{self, name_of};
use crate::verdict::Names;

/// The fields of the host's `table`, with the package's name and dependencies. `None` for a package
/// that is not meant for the host. `base` is its folder.
pub fn fields(package: &Value, table: &str, base: &Path) -> Option<Value> {
    let keyword = format!("{table}-package");
    let mut fields = match &package[table] {
        Value::Object(fields) => fields.clone(),
        _ if strings(&package["keywords"]).contains(&&*keyword) => Default::default(),
        _ => return None,
    };
    for field in ["name", "dependencies"] {
        fields.insert(field.into(), package[field].clone());
    }
    if let Some(skills) = fields.get_mut("skills") {
        *skills = skill_paths(&strings(skills), base).into();
    }
    Some(fields.into())
}

/// The plain paths that a list of paths, patterns and exclusions such as `!drafts/*` comes to.
fn skill_paths(entries: &[&str], base: &Path) -> Vec<String> {
    let excluded = entries
        .iter()
        .filter_map(|entry| entry.strip_prefix(['!', '-']));
    let excluded: Vec<_> = excluded.map(|entry| Exclusion::new(entry, base)).collect();
    let relative = |path: &Path| path.strip_prefix(base).unwrap_or(path).to_owned();
    let is_wanted = |skill: &SkillFolder| {
        let names = Names::from([name_of(&skill.path)]);
        !excluded
            .iter()
            .any(|one| one.covers(&names, &relative(&skill.skill_file())))
    };
    let mut paths = Vec::new();
    // What is in `node_modules` belongs to a dependency, which no trial installs.
    let is_own =
        |entry: &&&str| !entry.starts_with(['!', '-', '+']) && !entry.contains("node_modules/");
    for entry in entries.iter().filter(is_own) {
        let is_plain = !entry.contains(['*', '?']);
        if is_plain && (excluded.is_empty() || !base.join(entry).exists()) {
            paths.push(entry.to_string());
            continue;
        }
        for path in files::matching(base, entry).unwrap_or_default() {
            let is_file = path.ends_with(find::SKILL_FILE);
            let folder = path.parent().filter(|_| is_file).unwrap_or(&path);
            let skills = find::at_or_below(base, folder, &mut Vec::new()).into_iter();
            let wanted = skills.filter(is_wanted);
            paths.extend(wanted.map(|skill| relative(&skill.path).display().to_string()));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::collection::testing::folder_with_skills;

    #[test]
    fn a_package_counts_by_its_table_or_its_keyword_and_its_patterns_are_resolved() {
        let fixture = folder_with_skills(&["skills/a", "skills/b", "more/c"]);
        let skills =
            |package: Value| Some(fields(&package, "pi", &fixture.root)?["skills"].clone());
        assert_eq!(skills(json!({"name": "app"})), None);
        assert_eq!(
            skills(json!({"keywords": ["pi-package"]})),
            Some(Value::Null)
        );
        for (entries, paths) in [
            (json!(["./skills", "gone"]), json!(["./skills", "gone"])),
            (json!(["*/c", "node_modules/x/skills"]), json!(["more/c"])),
            (
                json!(["skills/*/SKILL.md"]),
                json!(["skills/a", "skills/b"]),
            ),
            (json!(["./skills", "!skills/b"]), json!(["skills/a"])),
        ] {
            assert_eq!(skills(json!({"pi": {"skills": entries}})), Some(paths));
        }
    }
}

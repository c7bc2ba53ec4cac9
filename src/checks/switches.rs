//! The parts that the set-up's own settings turn off. That they do not arrive is then no fault.

use std::collections::BTreeSet;

use serde_json::Value;

use super::setting_values::parsed;
use crate::facts::{Facts, Subject};
use crate::files::json::strings;
use crate::host::Host;
use crate::host::recipes::Switch;
use crate::setup::SetUp;
use crate::verdict::Names;
use crate::verdict::coverage::PartKind;

/// The subjects of this table that a file of settings turns off.
pub fn turned_off(host: &Host, set_up: &SetUp, facts: &Facts) -> BTreeSet<Subject> {
    let subjects: Vec<_> = facts.iter().map(|(key, _)| &key.subject).collect();
    turned_off_among(host, set_up, &subjects)
}

/// The IDs of the skills that are turned off.
pub fn skills_turned_off(host: &Host, set_up: &SetUp) -> Names {
    let ids = set_up.collection().ids();
    let skills: Vec<_> = ids.map(|id| Subject::new(PartKind::Skill, id)).collect();
    let off = turned_off_among(host, set_up, &Vec::from_iter(&skills));
    off.into_iter().map(|skill| skill.name).collect()
}

fn turned_off_among(host: &Host, set_up: &SetUp, subjects: &[&Subject]) -> BTreeSet<Subject> {
    let mut off = BTreeSet::new();
    let texts = set_up.settings_texts().into_iter();
    let mut all: Vec<_> = texts.map(|(file, text)| parsed(&file, &text)).collect();
    if let Some(installed) = set_up.installed() {
        all.extend(installed.settings.values().cloned());
        for skill in set_up.collection().skills.values() {
            let names = [
                skill.real_folder.display().to_string(),
                set_up.name_of(skill, host),
            ];
            if names
                .iter()
                .any(|name| installed.switched_off.contains(name))
            {
                off.insert(Subject::new(PartKind::Skill, &skill.id));
            }
        }
    }
    for settings in all {
        for switch in &host.recipes.switches {
            let patterns = patterns_in(&settings, switch);
            let is_named = |subject: &&Subject| {
                let name = match set_up.collection().skills.get(&subject.name) {
                    Some(skill) if subject.kind == PartKind::Skill => set_up.name_of(skill, host),
                    _ => subject.name.clone(),
                };
                subject.kind == switch.kind && patterns.iter().any(|one| one.matches(&name))
            };
            off.extend(subjects.iter().copied().filter(is_named).cloned());
        }
    }
    off
}

/// The names, or patterns of names, that these settings give a switch.
fn patterns_in(settings: &Value, switch: &Switch) -> Vec<glob::Pattern> {
    let entries = match settings.pointer(&switch.at) {
        Some(Value::Object(states)) => {
            let off = states.iter().filter(|(_, state)| *state != "on");
            off.map(|(name, _)| name.as_str()).collect()
        }
        list => list.map(strings).unwrap_or_default(),
    };
    let names = entries.into_iter().filter_map(|entry| match &switch.entry {
        Some(form) => Some(form.captures(entry)?.name("name")?.as_str()),
        None => Some(entry),
    });
    names.flat_map(glob::Pattern::new).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::host::Pattern;

    #[test]
    fn a_switch_is_a_table_of_states_or_a_list() {
        let settings = json!({"states": {"a": "off", "b": "on"}, "deny": ["Agent(c)", "Bash(d)"]});
        let names = |at: &str, entry: Option<&str>| {
            let switch = Switch {
                kind: PartKind::Agent,
                at: at.into(),
                entry: entry.map(|entry| Pattern::try_from(entry.to_owned()).unwrap()),
            };
            let patterns = patterns_in(&settings, &switch);
            Vec::from_iter(patterns.iter().map(ToString::to_string))
        };
        assert_eq!(names("/states", None), ["a"]);
        assert_eq!(names("/deny", Some(r"^Agent\((?<name>.+)\)$")), ["c"]);
        assert_eq!(names("/absent", None), [""; 0]);
    }
}

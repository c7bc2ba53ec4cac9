//! The parts that the set-up's own settings turn off, wholly or in part. That they do not arrive is
//! then no fault.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::setting_values::parsed;
use crate::facts::{Facts, Subject};
use crate::files::json::strings;
use crate::host::Host;
use crate::host::recipes::Switch;
use crate::setup::SetUp;
use crate::verdict::Names;
use crate::verdict::coverage::{Gap, PartKind};

/// The subjects of this table that a file of settings turns off.
pub fn turned_off(host: &Host, set_up: &SetUp, facts: &Facts) -> BTreeSet<Subject> {
    switch_effects(host, set_up, facts).into_keys().collect()
}

/// The same, each with what the settings do to it.
pub fn switch_effects(host: &Host, set_up: &SetUp, facts: &Facts) -> BTreeMap<Subject, Gap> {
    let subjects: Vec<_> = facts.iter().map(|(key, _)| &key.subject).collect();
    turned_off_among(host, set_up, &subjects)
}

/// The IDs of the skills that are turned off.
pub fn skills_turned_off(host: &Host, set_up: &SetUp) -> Names {
    let ids = set_up.collection().ids();
    let skills: Vec<_> = ids.map(|id| Subject::new(PartKind::Skill, id)).collect();
    let off = turned_off_among(host, set_up, &Vec::from_iter(&skills));
    off.into_keys().map(|skill| skill.name).collect()
}

fn turned_off_among(host: &Host, set_up: &SetUp, subjects: &[&Subject]) -> BTreeMap<Subject, Gap> {
    let mut off = BTreeMap::new();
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
                off.insert(Subject::new(PartKind::Skill, &skill.id), Gap::TurnedOff);
            }
        }
    }
    for settings in all {
        for switch in &host.recipes.switches {
            let patterns = patterns_in(&settings, switch);
            for &subject in subjects.iter().filter(|one| one.kind == switch.kind) {
                let name = match set_up.collection().skills.get(&subject.name) {
                    Some(skill) if subject.kind == PartKind::Skill => set_up.name_of(skill, host),
                    _ => subject.name.clone(),
                };
                for (_, effect) in patterns.iter().filter(|(one, _)| one.matches(&name)) {
                    // Of several effects, being off says the most.
                    if off.get(subject) != Some(&Gap::TurnedOff) {
                        off.insert(subject.clone(), *effect);
                    }
                }
            }
        }
    }
    off
}

/// The names, or patterns of names, that these settings give a switch, each with its effect.
fn patterns_in(settings: &Value, switch: &Switch) -> Vec<(glob::Pattern, Gap)> {
    let entries: Vec<_> = match settings.pointer(&switch.at) {
        Some(Value::Object(states)) => {
            let off = states.iter().filter(|(_, state)| *state != "on");
            off.map(|(name, state)| (name.as_str(), state.as_str()))
                .collect()
        }
        list => list
            .into_iter()
            .flat_map(strings)
            .map(|entry| (entry, None))
            .collect(),
    };
    let patterns = entries.into_iter().filter_map(|(entry, state)| {
        let name = match &switch.entry {
            Some(form) => form.captures(entry)?.name("name")?.as_str(),
            None => entry,
        };
        let of_state = state.and_then(|state| switch.states.get(state).copied());
        let effect = of_state.or(switch.effect).unwrap_or(Gap::TurnedOff);
        Some((glob::Pattern::new(name).ok()?, effect))
    });
    patterns.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::host::Pattern;

    #[test]
    fn a_switch_is_a_table_of_states_or_a_list() {
        let settings = json!({"states": {"a": "off", "b": "on", "e": "short"}, "deny": ["Agent(c)", "Bash(d)"]});
        let names = |at: &str, entry: Option<&str>| {
            let switch = Switch {
                kind: PartKind::Agent,
                at: at.into(),
                entry: entry.map(|entry| Pattern::try_from(entry.to_owned()).unwrap()),
                effect: entry.map(|_| Gap::Denied),
                states: [("short".to_owned(), Gap::NameOnly)].into(),
            };
            let patterns = patterns_in(&settings, &switch);
            Vec::from_iter(patterns.iter().map(|(name, why)| format!("{name} {why}")))
        };
        assert_eq!(names("/states", None), ["a turned_off", "e name_only"]);
        assert_eq!(
            names("/deny", Some(r"^Agent\((?<name>.+)\)$")),
            ["c denied"]
        );
        assert_eq!(names("/absent", None), [""; 0]);
    }
}

//! Settings that bring the model a text: their keys are spelled rightly, and the files that they
//! name are there. A host passes over either mistake, so no launch is needed.

use serde_json::Value;

use super::Planner;
use super::settings::located;
use crate::collection::tables::{Table, mistyped_key};
use crate::facts::{Aspect, Fact, Fault, Key, Subject};
use crate::host::template::fill;
use crate::setup::AtPath;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::FindingCode;

pub(super) fn plan(planner: &mut Planner) {
    let recipe = &planner.host.recipes.settings;
    for (file, text) in planner.set_up.settings_texts() {
        let settings = parsed(&file, &text);
        let table = Table {
            file: file.into(),
            text,
            ..Table::default()
        };
        let at = |fault: Fault, word: &str| located(fault, &table, table.line_of(&[word]));
        let mut record = |name: &str, aspect, fact| {
            let key = Key::new(
                Subject::new(PartKind::Settings, name),
                CheckKind::Context,
                aspect,
            );
            planner.plan.claims.record(key, fact);
        };
        for meant in &recipe.keys {
            if let Some(key) = mistyped_key(&settings, meant) {
                let fault = at(FindingCode::KeyMistyped.about(meant), &key);
                record(meant, Aspect::Field(meant.clone()), Fact::Broken(fault));
            }
        }
        for rule in &recipe.files {
            let values = rule.select.query(&settings).all();
            let values = values.into_iter().filter_map(Value::as_str);
            // A path from the root or the home folder is not the repository's.
            for value in values.filter(|value| !value.starts_with(['/', '~'])) {
                let value = value.trim_start_matches("./");
                let path = fill(&rule.path, &[("value", value)]);
                let fault = Fault {
                    only_as_a_loss: rule.may_be_built_in,
                    ..at(FindingCode::FileMissing.about(&path), value)
                };
                let is_there = !matches!(planner.set_up.at_path(path.as_ref()), AtPath::Nothing);
                let fact = Fact::works_if(is_there, fault);
                record(&path, Aspect::File(path.clone()), fact);
            }
        }
    }
}

/// Null for a file that does not parse, which has a finding of its own.
pub(super) fn parsed(file: &str, text: &str) -> Value {
    crate::files::text::parse_settings(file.as_ref(), text).unwrap_or_default()
}

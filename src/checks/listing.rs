//! The listing alone: what each part adds to the first request, and a launch with other
//! descriptions.

use super::hooks::text_costs;
use super::{CaptureReader, Check, LaunchCapture};
use crate::collection::skill::Skill;
use crate::evidence::uncut_description;
use crate::facts::Facts;
use crate::files::name_of;
use crate::files::tree::Tree;
use crate::gateway::script::Script;
use crate::setup::SetUp;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::PartKind;
use crate::verdict::listing_fit::PartCost;

/// What the set-up's skills, its commands and its hooks add to a launch's first request.
pub fn costs_in(capture: &LaunchCapture, set_up: &SetUp) -> Vec<PartCost> {
    let Some(request) = capture.first_request() else {
        return Vec::new();
    };
    let installed = set_up.plugin_names();
    let commands = super::commands::listed_names(&capture.context.host, set_up);
    let mut costs = Vec::new();
    for entry in capture.listing_in(request) {
        let chars = entry.whole.chars().count();
        if let Some(id) = entry.skill {
            let skill = capture.skill(&id);
            let plugin = installed.iter().find(|name| skill.plugins.contains(*name));
            let description = uncut_description(&capture.context.host, skill);
            costs.push(PartCost {
                kind: PartKind::Skill,
                name: id,
                plugin: plugin.cloned(),
                chars,
                description_chars: Some(description.chars().count()),
            });
            continue;
        }
        let prefix = entry.name.split_once(':').map(|(prefix, _)| prefix);
        let plugin =
            prefix.and_then(|prefix| set_up.shipped_plugins().find(|one| one.prefix() == prefix));
        if plugin.is_some() || commands.contains(&entry.name) {
            costs.push(PartCost {
                kind: PartKind::Command,
                name: entry.name,
                plugin: plugin.map(|plugin| plugin.name.clone()),
                chars,
                description_chars: None,
            });
        }
    }
    costs.extend(text_costs(capture, request, set_up));
    costs
}

/// A launch of one request, with these skills' `SKILL.md` in place of the installed ones.
pub fn listing_with<'a>(edited: impl IntoIterator<Item = &'a Skill>) -> Check {
    let edit = |skill: &Skill| {
        let mut files = Tree::default();
        files.insert(name_of(&skill.file), skill.text().into_owned());
        (skill.id.clone(), files)
    };
    Check {
        edits: edited.into_iter().map(edit).collect(),
        ..Check::new(CheckKind::Listing, NoClaims, Script::default())
    }
}

/// Such a launch is about a copy, so it settles nothing that the set-up claims.
#[derive(Debug)]
struct NoClaims;

impl CaptureReader for NoClaims {
    fn read(&self, _: &LaunchCapture, _: &mut Facts) {}
}

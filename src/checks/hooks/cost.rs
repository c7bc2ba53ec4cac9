//! How much text each hook adds to a request.

use itertools::Itertools;

use super::declared;
use super::judge::lines_for_model;
use crate::checks::LaunchCapture;
use crate::checks::capture::texts_of;
use crate::checks::text::{Received, without_folder};
use crate::model_api::Request;
use crate::setup::{Place, SetUp};
use crate::verdict::coverage::PartKind;
use crate::verdict::listing_fit::PartCost;

/// Each hook whose text is in this request of a launch. A line that the host has cut does not
/// count.
pub fn text_costs(capture: &LaunchCapture, request: &Request, set_up: &SetUp) -> Vec<PartCost> {
    let (host, folder) = (&capture.context.host, &capture.trial_folder);
    let recipe = host.recipes.hooks.iter();
    let sources = recipe.flat_map(|recipe| declared::sources(host, recipe, set_up));
    let received = std::cell::LazyCell::new(|| Received::of(&texts_of(request), folder));
    let mut costs = Vec::new();
    for source in sources {
        let plugin = match source.place {
            Place::Plugin(number, _) => set_up.plugin_names().into_iter().nth(number),
            _ => None,
        };
        for hook in &source.hooks {
            let (Some(kind), Some(watched)) = (hook.event.text, &hook.watched) else {
                continue;
            };
            let runs = watched.runs(&capture.marks).into_iter();
            let outputs = runs.filter(|run| run.status == Some(0));
            let outputs = outputs.map(|run| without_folder(run.output, folder));
            let lines = outputs
                .unique()
                .flat_map(|output| lines_for_model(&output, kind));
            let lines: Vec<_> = lines.collect();
            let lines: Vec<_> = lines.iter().map(String::as_str).collect();
            let arrived = lines.iter().zip(received.has_each(&lines));
            let arrived = arrived.filter(|(_, has_arrived)| *has_arrived);
            // One more for the end of each line.
            let chars = arrived.map(|(line, _)| line.chars().count() + 1).sum();
            if chars > 0 {
                costs.push(PartCost {
                    kind: PartKind::Hook,
                    name: format!("{} {}", hook.event_name, hook.name),
                    plugin: plugin.clone(),
                    chars,
                    description_chars: None,
                });
            }
        }
    }
    costs
}

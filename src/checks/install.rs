//! Each plugin is installed whole: the host refuses no part of it, and it brings the skills.

use super::{CaptureReader, LaunchCapture, Planner};
use crate::collection::plugin::Plugin;
use crate::facts::{Aspect, Fact, Facts, Fault, Key, Subject};
use crate::host::log::{LogEntry, LogLine};
use crate::transcript::EventKind;
use crate::verdict::check_kind::CheckKind;
use crate::verdict::coverage::PartKind;
use crate::verdict::finding::FindingCode;

#[derive(Debug)]
struct PluginInstalls(Vec<Plugin>);

fn key_of(name: &str) -> Key {
    let subject = Subject::new(PartKind::Plugin, name);
    Key::new(subject, CheckKind::Context, Aspect::Installed)
}

pub(super) fn plan(planner: &mut Planner) {
    let claims = &mut planner.plan.claims;
    let installed: Vec<_> = planner.set_up.shipped_plugins().cloned().collect();
    let without_skills = planner.set_up.plugins_that_reach_no_skill();
    for plugin in installed.iter().chain(without_skills) {
        let file = plugin.declarations().next().map(|first| &first.file);
        claims.claim(key_of(&plugin.name), file.unwrap_or(&plugin.folder));
    }
    for plugin in without_skills {
        claims.record(
            key_of(&plugin.name),
            Fact::broken(FindingCode::PluginHasNoSkill),
        );
    }
    planner
        .plan
        .readers_of_loads
        .push(Box::new(PluginInstalls(installed)));
}

impl CaptureReader for PluginInstalls {
    fn read(&self, capture: &LaunchCapture, facts: &mut Facts) {
        let refusals = refusals_in(capture);
        // A host that cannot read a manifest does not know the plugin's name either.
        let is_alone = self.0.len() == 1 && capture.context.placement.neighbour_plugins.is_empty();
        for plugin in &self.0 {
            let (key, names) = (key_of(&plugin.name), plugin.prefixes());
            let mut refusals = refusals.iter();
            match refusals.find(|(name, _)| is_alone || names.contains(*name)) {
                Some((_, said)) => {
                    let mut fault = Fault::from(FindingCode::PluginRefused);
                    let entry = plugin
                        .entry
                        .as_ref()
                        .filter(|_| said.contains("marketplace"));
                    fault.file = entry.map(|entry| entry.file.display().to_string());
                    facts.record(key, Fact::Broken(fault));
                }
                None if facts.get(&key) == Some(&Fact::UNFINISHED) => {
                    facts.record(key, Fact::Works)
                }
                None => {}
            }
        }
    }
}

/// The name of each plugin that the host refused, with its words where that was at the install.
fn refusals_in(capture: &LaunchCapture) -> Vec<(&str, &str)> {
    let mut refusals = Vec::new();
    for event in &capture.transcript.events {
        match &event.kind {
            EventKind::InstallRefused { plugin, said } => refusals.push((&**plugin, &**said)),
            EventKind::Log(LogLine::Known(entries)) => {
                refusals.extend(entries.iter().filter_map(|entry| match entry {
                    LogEntry::PluginAtFault(id) => Some((id.split('@').next()?, "")),
                    _ => None,
                }));
            }
            _ => {}
        }
    }
    refusals
}

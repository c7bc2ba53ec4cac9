//! Working out what the user has, and a set-up leaves out.

use std::collections::BTreeSet;

use super::member::Member;
use super::selection::{Selection, SelectionReason, plugins_for};
use crate::collection::components::{self, Component};
use crate::collection::conventions::HostConventions;
use crate::collection::plugin::Plugin;
use crate::verdict::codes::Layout;
use crate::verdict::coverage::{Gap, NotCovered, PartKind};

/// The skills and plugins of the collection that are not in this set-up, nor in another of the run.
pub fn of_collection(member: &Member, selection: &Selection, host: &str) -> BTreeSet<NotCovered> {
    // A large marketplace would say the same in the receipt of each plugin.
    if !selection.is_first() {
        return BTreeSet::new();
    }
    let source = &member.source;
    let mut gaps = source.not_covered.clone();
    // Each host has what the user has installed for it, and lacks nothing that another has.
    if source.mine.is_some() {
        gaps.retain(|gap| gap.why != Gap::InsideSkill);
        return gaps;
    }
    let own = plugins_for(source, host);
    let tested = || own.iter().chain(&member.selected);
    if !own.is_empty() {
        for skill in source.skills.values() {
            let has_it =
                |plugin: &Plugin| source.with_id(&skill.id).any(|copy| plugin.has_skill(copy));
            if !tested().any(has_it) {
                gaps.insert(NotCovered::new(
                    PartKind::Skill,
                    &skill.id,
                    Gap::ForAnotherHost,
                ));
            }
        }
    }
    if matches!(
        selection.reason,
        SelectionReason::Named | SelectionReason::ForCases
    ) {
        let is_selected = |name: &str| member.selected.iter().any(|plugin| plugin.name == name);
        for plugin in own.iter().filter(|plugin| !is_selected(&plugin.name)) {
            gaps.insert(NotCovered::new(
                PartKind::Plugin,
                &plugin.name,
                Gap::NotSelected,
            ));
        }
    }
    gaps
}

/// The hooks, commands and the like that a member has, and that this host does not get or start.
pub fn of_components(
    member: &Member,
    host: &HostConventions,
    has_network: bool,
) -> BTreeSet<NotCovered> {
    let source = &member.source;
    let gap = |part: &Component, why| NotCovered::new(part.kind, &part.name, why);
    let mut gaps = BTreeSet::new();
    let mut installed = member.components.clone();
    // Under a manifest of our making, they were written for another host.
    if member.plugins.iter().any(|plugin| !plugin.is_read) {
        installed.clear();
    }
    if matches!(member.layout, Layout::InPlace | Layout::Plugin)
        && let Ok(repository) = source.repository()
    {
        if member.layout == Layout::InPlace {
            installed = components::in_repository(&source.root, &host.components);
        }
        for part in installed.extract_if(.., |part| !repository.has(&part.file)) {
            gaps.insert(gap(&part, Gap::IgnoredByGit));
        }
        let is_installed = |link: &&std::path::PathBuf| {
            let mut plugins = member.selected.iter();
            member.layout == Layout::InPlace
                || plugins.any(|plugin| link.starts_with(&plugin.folder))
        };
        for link in repository.links_left_out.iter().filter(is_installed) {
            gaps.insert(NotCovered::new(
                PartKind::Link,
                link.display(),
                Gap::LeadsOutside,
            ));
        }
    }
    for part in &installed {
        if part.is_remote && !has_network {
            gaps.insert(gap(part, Gap::NeedsNetwork));
        }
        // The check of hooks says this too, but a live run does not include that check.
        if part.kind == PartKind::Hook && host.hooks_need_review {
            gaps.insert(gap(part, Gap::NeedsReview));
        }
        if part.mistake.is_some() {
            gaps.insert(NotCovered::new(
                PartKind::Settings,
                part.file.display(),
                Gap::Unreadable,
            ));
        }
    }
    let why = match member.layout {
        Layout::Plugin | Layout::InPlace => Gap::ForAnotherHost,
        Layout::Project | Layout::User => Gap::NotInLayout,
    };
    for part in for_any_host(member) {
        // Each host has files of its own for these, so the host's own stand for the others'.
        let is_per_host = matches!(part.kind, PartKind::Instructions | PartKind::Hook);
        let has_like = installed
            .iter()
            .any(|own| own.kind == part.kind && (is_per_host || own.name == part.name));
        let is_other_hosts_settings = part.kind == PartKind::Settings && why == Gap::ForAnotherHost;
        if !has_like && !is_other_hosts_settings && !gaps.contains(&gap(&part, Gap::IgnoredByGit)) {
            gaps.insert(gap(&part, why));
        }
    }
    gaps
}

/// What any host would find beside the member's skills.
fn for_any_host(member: &Member) -> BTreeSet<Component> {
    let source = &member.source;
    let mut found = BTreeSet::new();
    if source.is_starter() {
        return found;
    }
    let in_a_root = |folder| source.conventions.root_above(folder).is_some();
    let is_repository = member.layout == Layout::InPlace
        || (member.selected.is_empty()
            && source.every_copy().any(|skill| in_a_root(skill.folder())));
    // Without a manifest, the folder may still be laid out as a plugin.
    let whole_folder = [Plugin::default()];
    for host in &source.conventions.hosts {
        if is_repository {
            found.extend(components::in_repository(&source.root, &host.components));
            continue;
        }
        let mut plugins: Vec<_> = source
            .plugins
            .get(&host.name)
            .into_iter()
            .flatten()
            .collect();
        plugins.retain(|plugin| {
            member.selected.iter().any(|one| {
                one.folder == plugin.folder && (one.name == plugin.name || plugin.entry.is_none())
            })
        });
        if source.plugins.is_empty() {
            plugins.extend(&whole_folder);
        }
        for plugin in plugins {
            found.extend(components::in_plugin(
                &source.root,
                plugin,
                &host.components,
            ));
        }
    }
    if source.plugins.is_empty() && !is_repository {
        found.retain(|part| part.kind != PartKind::Instructions);
    }
    found
}

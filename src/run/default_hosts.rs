//! The hosts that a scripted command takes where none is named.

use std::collections::BTreeSet;

use crate::collection::{Collection, components, has_part_to_try};
use crate::files::text::comma_separated;
use crate::host::catalog::{Catalog, HostFile};

/// The hosts that the collection is set up for. For skills that are set up for none, the hosts
/// whose files say `default`.
pub fn of<'a>(catalog: &'a Catalog, collection: &Collection) -> Vec<&'a HostFile> {
    let owners = owners(collection);
    let scripted = || {
        catalog
            .0
            .values()
            .filter(|file| file.base.provider.is_some())
    };
    let set_up_for: Vec<_> = scripted()
        .filter(|file| owners.contains(&*file.name))
        .collect();
    if set_up_for.is_empty() {
        scripted().filter(|file| file.base.default).collect()
    } else {
        set_up_for
    }
}

/// Which hosts were taken, and what the others would make of the collection. `None` where it is set
/// up for no host.
pub fn in_words(catalog: &Catalog, collection: &Collection) -> Option<String> {
    let owners = owners(collection);
    let taken = of(catalog, collection);
    if !taken.iter().any(|file| owners.contains(&*file.name)) {
        return None;
    }
    let titles = |files: &[&HostFile]| comma_separated(files.iter().map(|file| &file.base.title));
    let others = catalog
        .0
        .values()
        .filter(|file| !taken.iter().any(|one| one.name == file.name));
    let (seeing, blind): (Vec<_>, Vec<_>) = others.partition(|file| would_see(file, collection));
    let mut text = format!("This is set up for {}.", titles(&taken));
    if !blind.is_empty() {
        text += &format!(" {} would not see its skills.", titles(&blind));
    }
    if !seeing.is_empty() {
        text += &format!(" {} should see them; --host tests that.", titles(&seeing));
    }
    Some(text)
}

/// The hosts whose own manifests or skill roots the collection has.
fn owners(collection: &Collection) -> BTreeSet<&str> {
    let conventions = &collection.conventions;
    let plugins = collection.plugins.values().flatten();
    let declarations = plugins.flat_map(|plugin| plugin.declarations());
    let mut paths: BTreeSet<_> = declarations.map(|one| one.convention.as_str()).collect();
    let without_skills = collection.reach_no_skill.values().flatten();
    let declarations = without_skills.flat_map(|plugin| plugin.declarations());
    paths.extend(declarations.map(|one| one.convention.as_str()));
    if collection.is_more_than_skills() {
        let skills = collection.copies_in_roots();
        paths.extend(skills.filter_map(|skill| conventions.root_above(skill.folder())));
    }
    let owners = paths
        .into_iter()
        .filter_map(|path| conventions.owner_of(path));
    // With no skill, it is set up for the hosts that find a hook, a command, an agent or a server.
    let finding_parts = conventions.hosts.iter().filter(|host| {
        collection.lies_in_place
            && collection.skills.is_empty()
            && has_part_to_try(&components::in_repository(
                &collection.root,
                &host.components,
            ))
    });
    owners
        .chain(finding_parts)
        .map(|host| host.name.as_str())
        .collect()
}

fn would_see(file: &HostFile, collection: &Collection) -> bool {
    if collection.plugins.contains_key(&file.name) {
        return true;
    }
    let roots = file.base.conventions(&file.name).roots;
    let mut skills = collection.copies_in_roots();
    skills.any(|skill| roots.iter().any(|root| skill.folder().starts_with(root)))
}

//! `--mine`: reading the user's own installation, and its result by plugin.

use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::session::Session;
use super::upgrade::UpgradeResult;
use super::{CommandResult, Invocation};
use crate::case::Case;
use crate::collection::{Collection, ReadOptions};
use crate::files::text::comma_separated;
use crate::host::template::fill;
use crate::report::mine::{Addition, Group, InstallationView, left_out_in_words};
use crate::report::words::{a_few_of, printable};
use crate::run::matrix;
use crate::run::mine::{self, Measured, SkillOwner};
use crate::setup;
use crate::trial::target::Target;
use crate::verdict::Names;
use crate::verdict::codes::Outcome;

/// `upgrade --mine` with no host named: a result for each host that the user has.
#[derive(Serialize, JsonSchema)]
pub struct UpgradeOfEachHost {
    pub hosts: Vec<UpgradeResult>,
}

impl Invocation<'_> {
    /// Copies and reads what the user has, and says what was left out.
    pub(super) fn read_mine(&self, read_options: &ReadOptions) -> Result<Collection> {
        let options = self.options;
        let hosts = matrix::hosts_of_user(options)?;
        let project = setup::mine::project_at(&options.current_folder, &hosts);
        let collection = setup::mine::read(&hosts, &options.current_folder, read_options)?;
        self.console.note(&match &project {
            Some(project) => format!(
                "Testing a copy of your installation, in {}.",
                project.display()
            ),
            None => "Testing a copy of your installation, outside any project.".to_owned(),
        });
        for file in &hosts {
            let installed = collection.installed_for(&file.name);
            let left_out = installed.and_then(|installed| {
                left_out_in_words(&file.base.title, &installed.left_out, options.is_verbose)
            });
            if let Some(text) = left_out {
                self.console.note(&text);
            }
        }
        Ok(collection)
    }

    /// Under `--mine`, empties the files that these live cases do not need, and says which.
    pub(super) fn prepare_for_live_model<'c>(
        &self,
        collection: &mut Collection,
        cases: impl IntoIterator<Item = &'c Case>,
    ) -> Result<()> {
        let let_in = self.options.allow_read.iter();
        let let_in: Vec<_> = let_in.flat_map(|path| path.canonicalize()).collect();
        let cases = Vec::from_iter(cases);
        let copy = setup::mine::live::keep_only_needed(collection, &cases, &let_in)?;
        for (paths, what) in [
            (
                copy.emptied,
                "Empty for the live model, unless --allow-read lets them in",
            ),
            (
                copy.as_committed,
                "As in your last commit for the live model",
            ),
            (
                copy.private,
                "A hook or a case needs these, so the live model can read them; take out any key that is typed into them",
            ),
        ] {
            let names = paths.iter().map(|path| path.display());
            let names = if self.options.is_verbose {
                comma_separated(names)
            } else {
                a_few_of(names)
            };
            if !paths.is_empty() {
                self.console.note(&printable(&format!("{what}: {names}.")));
            }
        }
        Ok(())
    }

    pub(super) fn refuse_if_nothing_is_installed(&self, collection: &Collection) -> Result<()> {
        let hosts = matrix::hosts_of_user(self.options)?;
        ensure!(
            !self.options.neighbours.is_empty()
                || hosts
                    .iter()
                    .any(|file| matrix::has_installed(collection, file)),
            "you have no skill and no enabled plugin for {}, in your home folder or in this \
             project. `skill-canary discover --mine --with SOURCE` tries one before you install it",
            comma_separated(hosts.iter().map(|file| &file.base.title))
        );
        Ok(())
    }

    /// The names of the user's hosts that have a skill or a plugin.
    pub fn hosts_with_skills(&self) -> Result<Vec<String>> {
        let mut hosts = matrix::hosts_of_user(self.options)?;
        let collection =
            setup::mine::read(&hosts, &self.options.current_folder, &self.read_options())?;
        self.refuse_if_nothing_is_installed(&collection)?;
        hosts.retain(|file| matrix::has_installed(&collection, file));
        Ok(hosts.iter().map(|file| file.name.clone()).collect())
    }
}

/// The view of each target whose host got as far as a listing.
pub(super) async fn views(
    session: &Session<'_>,
    targets: &[Arc<Target>],
) -> Result<Vec<InstallationView>> {
    let mut views = Vec::new();
    for target in targets
        .iter()
        .filter(|one| one.set_up.installed().is_some())
    {
        let jobs = session.invocation.options.jobs;
        if let Some(measured) = mine::measure(&session.context, target, jobs).await? {
            views.push(view_of(target, &measured));
        }
    }
    Ok(views)
}

fn view_of(target: &Target, measured: &Measured) -> InstallationView {
    let installed = target.set_up.installed();
    let plugins = installed.map_or(&[][..], |installed| &installed.plugins);
    let mut groups = Vec::new();
    for (number, plugin) in plugins.iter().enumerate() {
        let costs = measured.as_is.costs.iter();
        let costs = costs.filter(|cost| cost.plugin.as_ref() == Some(&plugin.name));
        let rules = target.host.mine.plugins.as_ref();
        groups.push(Group {
            name: plugin.id(),
            chars: costs.map(|cost| cost.chars).sum(),
            come_back: measured.come_back[number]
                .as_ref()
                .map(|ids| names_of(measured, ids)),
            how_to_disable: rules.map(|one| fill(&one.how_to_disable, &[("id", &plugin.id())])),
            ..group_of(SkillOwner::Plugin(number), measured).unwrap_or_default()
        });
    }
    for (owner, name) in [
        (SkillOwner::User, "your skills"),
        (SkillOwner::Project, "this project"),
    ] {
        let name = name.to_owned();
        groups.extend(group_of(owner, measured).map(|group| Group { name, ..group }));
    }
    let has_neighbours = !target.set_up.sources.neighbours.is_empty();
    let mut clashes = target.set_up.clashes_with_neighbours(&target.host);
    let mut replaced = Names::new();
    // What is listed and is neither a plugin's nor the user's is the host's own.
    for name in &target.set_up.names_of_neighbours(&target.host) & &measured.as_is.listing.others {
        if !name.contains(':') && !clashes.iter().any(|[new, _]| *new == name) {
            let built_in = format!("built-in {name}");
            replaced.extend(target.host.mine.home_wins.then(|| built_in.clone()));
            clashes.push([name, built_in]);
        }
    }
    InstallationView {
        host: target.variant.host.clone(),
        target: target.variant.name_at(&target.version),
        groups,
        with: has_neighbours.then(|| Addition {
            pushed_out: measured
                .pushed_out
                .as_ref()
                .map(|ids| names_of(measured, ids)),
            replaces: &names_of(measured, &measured.replaced) | &replaced,
            installed_as: target.set_up.places_of_neighbours(),
            without_description: measured.new_without_description.clone(),
            clashes,
        }),
        left_out: installed
            .map(|one| one.left_out.clone())
            .unwrap_or_default(),
        untested: installed.and_then(|one| one.untested()),
        omission: mine::omission(target, &measured.as_is.listing).map(str::to_owned),
        may_hide_all: installed
            .map(|one| one.may_hide_all.clone())
            .unwrap_or_default(),
    }
}

/// Sorts one owner's skills by what became of them. `None` where it has none.
fn group_of(owner: SkillOwner, measured: &Measured) -> Option<Group> {
    let (target, listing) = (&measured.target, &measured.as_is.listing);
    let plugins = &target.set_up.installed()?.plugins;
    let mut found = None;
    let skills = target.set_up.collection().skills.values();
    for skill in skills.filter(|skill| mine::owner_of(skill, plugins) == owner) {
        let group = found.get_or_insert_with(Group::default);
        let id = &skill.id;
        let costs = measured.as_is.costs.iter();
        let own = costs.filter(|cost| cost.name == *id && cost.description_chars.is_some());
        group.chars += own.map(|cost| cost.chars).sum::<usize>();
        let names = match listing.description_percent.get(id) {
            Some(_) if skill.written_description.is_empty() => &mut group.undescribed,
            Some(100..) => &mut group.described,
            Some(1..) => &mut group.cut,
            _ if listing.listed.contains(id) => &mut group.name_only,
            _ if measured.turned_off.contains(id) || listing.hidden.contains(id) => {
                &mut group.switched_off
            }
            _ => &mut group.not_listed,
        };
        names.insert(shown_name(measured, id));
    }
    let installed = target.set_up.installed()?;
    let duplicates = target
        .set_up
        .sources
        .collection
        .duplicates_for(&target.set_up.conventions.name);
    for skill in duplicates
        .into_iter()
        .filter(|skill| mine::owner_of(skill, plugins) == owner)
    {
        let group = found.get_or_insert_with(Group::default);
        let entry = listing.duplicates.get(skill.folder());
        group.chars += entry.map_or(0, |(_, chars)| *chars);
        let is_off = installed
            .switched_off
            .contains(&skill.real_folder.display().to_string());
        let names = match entry {
            Some((100.., _)) => &mut group.described,
            Some((1.., _)) => &mut group.cut,
            Some(_) => &mut group.name_only,
            None if is_off || target.host.hides(skill) => &mut group.switched_off,
            None if listing.missing.contains(&skill.id) => &mut group.not_listed,
            None => &mut group.shadowed,
        };
        // A group may have both skills of this name.
        if !names.insert(skill.name.clone()) {
            names.insert(format!("{} ({})", skill.name, skill.folder().display()));
        }
    }
    found
}

/// What the host calls the skills with these IDs.
fn names_of(measured: &Measured, ids: &Names) -> Names {
    ids.iter().map(|id| shown_name(measured, id)).collect()
}

/// The name in the listing, which may be the folder's. A skill that is not listed goes by its
/// `name`.
fn shown_name(measured: &Measured, id: &str) -> String {
    let (set_up, host) = (&measured.target.set_up, &measured.target.host);
    let shown = measured.as_is.listing.shown_as.get(id).cloned();
    shown.unwrap_or_else(|| set_up.name_of(&set_up.collection().skills[id], host))
}

impl CommandResult for UpgradeOfEachHost {
    fn text(&self) -> String {
        let texts: Vec<_> = self.hosts.iter().map(CommandResult::text).collect();
        texts.join("\n")
    }

    fn outcome(&self) -> Outcome {
        let outcomes = self.hosts.iter().map(CommandResult::outcome);
        Outcome::overall(outcomes.chain([Outcome::Passed]))
    }

    fn beside_json(&self) -> String {
        self.hosts.iter().map(CommandResult::beside_json).collect()
    }
}

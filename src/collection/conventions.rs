//! Where each host looks for skills, manifests and the rest of a set-up. The host files say so.

use std::path::Path;

use itertools::Itertools;

use super::components::ComponentRule;
use crate::verdict::Names;

#[derive(Debug, Clone, Default)]
pub struct Conventions {
    /// In the order of the hosts' names.
    pub hosts: Vec<HostConventions>,
}

/// In each list the host's own path comes first, and it takes the first that exists.
#[derive(Debug, Clone, Default)]
pub struct HostConventions {
    pub name: String,
    /// Its skill roots in a repository.
    pub roots: Vec<String>,
    /// Its skill roots in a home folder.
    pub user_roots: Vec<String>,
    pub manifests: Vec<String>,
    pub marketplaces: Vec<String>,
    /// Its table in a `package.json`.
    pub package_table: Option<String>,
    /// The paths in a manifest's `skills` add to the plugin's `skills` folder. Otherwise they
    /// replace it.
    pub adds_declared_skills: bool,
    pub components: Vec<ComponentRule>,
    /// The events, tools and the like that its hooks can name.
    pub hook_words: Names,
    /// It runs no hook in a trial, where nobody can review one.
    pub hooks_need_review: bool,
}

impl Conventions {
    /// Every folder of a repository or a home in which some host looks for skills.
    pub fn skill_roots(&self) -> Vec<&str> {
        self.all(|host| host.roots.iter().chain(&host.user_roots))
    }

    pub fn user_roots(&self) -> Vec<&str> {
        self.all(|host| host.user_roots.iter())
    }

    /// Every path that some host reads a plugin's or a marketplace's manifest from.
    pub fn manifests(&self) -> Vec<&str> {
        self.all(|host| host.manifests.iter().chain(&host.marketplaces))
    }

    fn all<'a, Paths: Iterator<Item = &'a String>>(
        &'a self,
        paths_of: impl Fn(&'a HostConventions) -> Paths,
    ) -> Vec<&'a str> {
        let paths = self.hosts.iter().flat_map(paths_of);
        paths.map(String::as_str).sorted().dedup().collect()
    }

    /// The skill root that a folder of the collection lies in, if it lies in one.
    pub fn root_above(&self, folder: &Path) -> Option<&str> {
        let hosts = self.hosts.iter();
        let mut roots = hosts.flat_map(|host| host.roots.iter().chain(&host.user_roots));
        roots
            .find(|root| folder.starts_with(root))
            .map(String::as_str)
    }

    /// The host that a skill root or a manifest is meant for, though others may read it too.
    pub fn owner_of(&self, path: &str) -> Option<&HostConventions> {
        let rank_in = |host: &HostConventions| {
            let lists = [&host.roots, &host.manifests, &host.marketplaces];
            lists
                .into_iter()
                .find_map(|paths| paths.iter().position(|other| other == path))
        };
        let ranked = self
            .hosts
            .iter()
            .filter_map(|host| Some((rank_in(host)?, host)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, host)| host)
    }
}

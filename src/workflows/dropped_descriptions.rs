//! The cases whose skill was last seen with no description. Rewording that cannot help them.

use itertools::Itertools;

use super::Invocation;
use crate::case::Case;
use crate::files::text::{comma_separated, counted};
use crate::report::words::some_of;
use crate::store::{DroppedDescriptions, Store};

pub struct LastSeen(DroppedDescriptions);

impl LastSeen {
    /// This is only a hint, so a store that cannot be read stops nothing.
    pub fn read(invocation: &Invocation) -> Self {
        let store = Store::open(&invocation.options.store_folder);
        let dropped =
            store.and_then(|store| store.map(|one| one.dropped_descriptions()).transpose());
        if let Err(error) = &dropped {
            let note = format!(
                "warning: dropped descriptions are not flagged: {error:#}. `skill-canary discover` shows them"
            );
            invocation.console.note(&note);
        }
        Self(dropped.ok().flatten().unwrap_or_default())
    }

    /// The hosts that dropped the description of the skill that a case expects.
    pub fn dropped_on(&self, case: &Case) -> Vec<String> {
        let hosts = case.routing.expect.iter().filter_map(|id| self.0.get(id));
        hosts.flatten().cloned().collect()
    }

    /// Names such cases, if there are any.
    pub fn warning(&self, cases: &[Case]) -> Option<String> {
        let flagged = cases
            .iter()
            .filter(|case| !self.dropped_on(case).is_empty());
        let flagged: Vec<_> = flagged.collect();
        let hosts = flagged.iter().flat_map(|case| self.dropped_on(case));
        (!flagged.is_empty()).then(|| {
            format!(
                "For {} ({}), the expected skill's description was last seen dropped, on {}. The \
                 model then chooses by name alone; `skill-canary discover` says why.",
                counted(flagged.len(), "case"),
                some_of(flagged.iter().map(|case| &case.id)),
                comma_separated(hosts.sorted().dedup())
            )
        })
    }
}

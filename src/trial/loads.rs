//! Which skills were loaded or tried, by both witnesses' accounts.

use super::witness::Witnesses;
use crate::collection::bodies::{Arrival, Sighting};
use crate::collection::skill::Quirk;
use crate::gateway::script::Script;
use crate::host::calls::{Call, Testimony};
use crate::verdict::Names;
use crate::verdict::codes::Witness;
use crate::verdict::evidence::{Discovery, Listing, Loads};

impl Witnesses<'_> {
    fn log_testimony(&self) -> Testimony {
        let mut testimony = Testimony::default();
        let mut sighting = Sighting::default();
        for call in self.log.calls.values() {
            sighting.extend(call.output.clone());
            let name = call.loads.as_ref().filter(|_| call.succeeded == Some(true));
            testimony.loaded.extend(
                name.and_then(|name| self.subject.collection.resolve(name))
                    .map(|skill| (skill.id.clone(), Arrival::Whole)),
            );
        }
        self.subject.testify(
            &mut testimony,
            self.surroundings,
            &sighting,
            self.log.calls.values(),
        );
        testimony
    }

    /// The loads, and the skills of which it cannot be told.
    pub(super) fn loads(&self, discovery: &Discovery) -> (Loads, Names) {
        let logged = self.log_testimony();
        let decisive = self.wire.map_or(&logged, |wire| &wire.testimony);
        let mut loaded: Names = decisive
            .loaded
            .keys()
            .filter(|skill| !self.is_look_alike(skill))
            .cloned()
            .collect();
        // A body with no text of its own can show only in the log.
        loaded.extend(
            logged
                .loaded
                .keys()
                .filter(|skill| !self.subject.bodies.is_detectable(skill))
                .cloned(),
        );
        let differing = &loaded ^ &logged.loaded.keys().cloned().collect();
        let log_disagrees = self
            .wire
            .is_some_and(|wire| !differing.is_subset(&wire.preloaded));
        let listing = discovery.listing();
        let mut tried = &decisive.tried | &logged.tried;
        if let Some((script, listing)) = self
            .task
            .script
            .as_ref()
            .zip(listing)
            .filter(|_| self.why_unfinished().is_none())
        {
            tried.extend(&script.skills() & &listing.listed);
        }
        let strangers = &decisive.strangers | &logged.strangers;
        let is_hosts = |name: &&String| {
            listing.is_some_and(|listing| listing.others.contains(*name))
                || self
                    .task
                    .case
                    .is_some_and(|case| case.routing.rejects_hosts(name))
        };
        let read = self
            .log
            .calls
            .values()
            .filter_map(|call| call.reads.as_ref());
        let others: Names = strangers
            .iter()
            .chain(read)
            .filter(is_hosts)
            .filter(|name| self.subject.collection.resolve(name).is_none())
            .cloned()
            .collect();
        let unseen = self.maybe_unlogged().chain(self.beyond_the_script(listing));
        let doubtful =
            &(&self.subject.doubtful(decisive, self.surroundings) | &unseen.collect()) - &loaded;
        let saw = [
            (
                Witness::Log,
                differing.is_empty() && self.log.known_events > 0,
            ),
            (Witness::Wire, self.wire.is_some()),
        ];
        let loads = Loads {
            partial: decisive
                .loaded
                .iter()
                .filter(|(_, arrival)| **arrival == Arrival::Part)
                .map(|(skill, _)| skill.clone())
                .collect(),
            attempted: &tried - &loaded,
            made_up: strangers.difference(&others).count(),
            witnesses: saw
                .into_iter()
                .filter_map(|(witness, saw)| saw.then_some(witness))
                .collect(),
            loaded,
            others,
            log_disagrees,
        };
        (loads, doubtful)
    }

    /// True where only a call's name tied a text to this skill, and each such call failed.
    fn is_look_alike(&self, skill: &str) -> bool {
        let means_it = |name: &String| {
            self.subject
                .collection
                .resolve(name)
                .is_some_and(|meant| meant.id == skill)
        };
        let names_it = |call: &&Call| call.loads.iter().chain(&call.mentions).any(means_it);
        let calls = || self.log.calls.values().filter(names_it);
        self.subject
            .bodies
            .needs_naming(skill, &self.surroundings.ambient)
            && !self.surroundings.summoned.contains(skill)
            && calls().next().is_some()
            && calls().all(|call| call.loads.is_some() && call.succeeded == Some(false))
    }

    /// With no wire: a summoned body is not logged, and a read can be logged without its text.
    fn maybe_unlogged(&self) -> impl Iterator<Item = String> {
        let worked = self
            .log
            .calls
            .values()
            .filter(|call| call.succeeded == Some(true));
        let read = worked.flat_map(|call| call.reads.iter().chain(&call.mentions));
        let skills = self
            .surroundings
            .summoned
            .iter()
            .chain(read)
            .filter(|_| self.wire.is_none());
        skills.filter_map(|name| Some(self.subject.collection.resolve(name)?.id.clone()))
    }

    /// A case's skill that is listed only after work on certain files, which a script does not do.
    fn beyond_the_script(&self, listing: Option<&Listing>) -> impl Iterator<Item = String> {
        let wanted = self
            .task
            .script
            .as_ref()
            .filter(|_| self.task.case.is_some())
            .map(Script::skills);
        let hidden = wanted
            .zip(listing)
            .map(|(wanted, listing)| &wanted & &listing.hidden)
            .unwrap_or_default();
        hidden.into_iter().filter(|skill| {
            self.subject.collection.skills[skill]
                .quirks
                .contains(&Quirk::PathScoped)
        })
    }
}

//! What a command works on: the hosts, the collection, the cases and their workspaces.
//!
//! The `collection` is read first, since it decides the default hosts and which skills a case may
//! name. `cases` then finds the canaries and labelled prompts, and `workspaces` gives each its
//! folder, without the answers.

mod cases;
mod collection;
mod workspaces;

use anyhow::Result;

use super::Invocation;
use crate::collection::Collection;
use crate::files::text::comma_separated;
use crate::run::default_hosts;
use crate::run::matrix::{self, Choice};
use crate::verdict::codes::Mode;

impl Invocation<'_> {
    /// Says what was ignored of an untrusted config, for a command on which that has a bearing.
    pub(super) fn warn_of_withheld(&self) {
        if !self.options.withheld.is_empty() {
            self.console.note(&format!(
                "warning: without --trust, this is ignored of the project's config: {}. If you \
                 trust it, pass --trust",
                comma_separated(&self.options.withheld)
            ));
        }
    }

    /// The hosts of a scripted or a live command. Where the user has named none, says which it
    /// took.
    pub(super) fn choices(&self, collection: &Collection, mode: Mode) -> Result<Vec<Choice<'_>>> {
        let choices = matrix::choose(self.options, collection, mode)?;
        let hosts = &self.options.hosts;
        if hosts.named.is_empty()
            && !self.options.is_mine
            && hosts.configured_names().is_empty()
            && let Some(line) = default_hosts::in_words(&self.options.catalog, collection)
        {
            self.console.note(&line);
        }
        Ok(choices)
    }
}

//! What a host says has gone wrong with a plugin, a hook or a server of the set-up.

use std::collections::BTreeSet;

use crate::host::log::{LogEntry, LogLine};
use crate::transcript::EventKind;
use crate::transcript::mask::public_line;
use crate::verdict::coverage::{Gap, NotCovered};

const MAX_NAME_CHARS: usize = 64;

#[derive(Debug, Default)]
pub struct SetUpTrouble {
    pub did_not_start: BTreeSet<NotCovered>,
    /// What the host said as it refused a plugin, fit for a receipt.
    pub refused_plugin: Option<String>,
}

impl SetUpTrouble {
    pub fn observe(&mut self, event: &EventKind) {
        match event {
            EventKind::InstallRefused { said } => self.refused_plugin = Some(said.clone()),
            EventKind::Log(LogLine::Known(entries)) => {
                for entry in entries {
                    self.add_log_entry(entry);
                }
            }
            _ => {}
        }
    }

    fn add_log_entry(&mut self, entry: &LogEntry) {
        match entry {
            LogEntry::PluginRefused(said) if self.refused_plugin.is_none() => {
                self.refused_plugin = Some(public_line(said, &[], []));
            }
            LogEntry::DidNotStart { kind, name } => {
                // Claude Code calls a plugin's server `plugin:PLUGIN:SERVER`.
                let own_name = name.rsplit(':').next().unwrap_or_default();
                let name: String = own_name.chars().take(MAX_NAME_CHARS).collect();
                self.did_not_start
                    .insert(NotCovered::new(*kind, name, Gap::DidNotStart));
            }
            _ => {}
        }
    }
}

//! The names by which agents and matchers mean a server's tools.

use crate::files::spelling::is_near;

pub const PREFIX: &str = "mcp__";

/// What a plugin's tool would be called if its server were no plugin's. People write it so.
///
/// One `_` parts the plugin's name from the server's, and either may have more, so each is tried.
pub fn without_plugin(tool: &str) -> impl Iterator<Item = String> {
    let parts = tool
        .strip_prefix("mcp__plugin_")
        .and_then(|rest| rest.split_once("__"));
    parts.into_iter().flat_map(|(server, name)| {
        let cuts = server.match_indices('_');
        cuts.map(move |(at, _)| format!("{PREFIX}{}__{name}", &server[at + 1..]))
    })
}

/// Whether `written` was meant to be this tool, and is not.
pub fn is_meant_as(written: &str, tool: &str) -> bool {
    written != tool && (is_near(written, tool) || without_plugin(tool).any(|bare| bare == written))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_lacks_its_plugin_or_has_a_typo_is_known_for_what_it_means() {
        let tool = "mcp__plugin_tide_kit_db__query";
        assert!(is_meant_as("mcp__db__query", tool));
        assert!(is_meant_as("mcp__plugin_tide_kit_db__qeury", tool));
        assert!(!is_meant_as(tool, tool));
        assert!(!is_meant_as("mcp__other__query", tool));
    }
}

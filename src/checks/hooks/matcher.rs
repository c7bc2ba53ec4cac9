//! A hook's matcher, as hosts read it.

use regex::Regex;

use crate::checks::server_tools::without_plugin;
use crate::files::spelling::is_typo_of;
use crate::verdict::Names;

#[derive(Debug, Clone)]
pub enum Matcher {
    Everything,
    /// Plain names, each of which has to be equal.
    Names(Vec<String>),
    /// It may match anywhere in a name.
    Pattern(Regex),
    /// It looks around, which a host's patterns may do and ours cannot.
    Opaque,
    Invalid,
}

impl Matcher {
    pub fn new(text: &str) -> Self {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-|, ".contains(c);
        match Regex::new(text) {
            _ if matches!(text, "" | "*") => Self::Everything,
            _ if text.chars().all(is_plain) => Self::Names(
                text.split(['|', ','])
                    .map(|name| name.trim().to_owned())
                    .collect(),
            ),
            Ok(pattern) => Self::Pattern(pattern),
            Err(_) if text.contains("(?") => Self::Opaque,
            Err(_) => Self::Invalid,
        }
    }

    pub fn fits(&self, name: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Names(names) => names.iter().any(|own| own == name),
            Self::Pattern(pattern) => pattern.is_match(name),
            Self::Opaque | Self::Invalid => false,
        }
    }

    /// Whether it can never fit, where `known` are all the names but for those of servers' tools.
    pub fn fits_nothing(&self, known: &Names) -> bool {
        let is_for_a_server =
            |text: &str| text.contains("mcp_") || text.contains("__") || text.contains("mcp.");
        let may_fit_another = match self {
            Self::Everything | Self::Opaque => true,
            Self::Names(names) => names.iter().any(|name| is_for_a_server(name)),
            // One that starts with a wildcard is for the end of a name, which may be a server's
            // tool.
            Self::Pattern(pattern) => {
                is_for_a_server(pattern.as_str()) || pattern.as_str().starts_with(".*")
            }
            Self::Invalid => false,
        };
        !may_fit_another && !known.iter().any(|name| self.fits(name))
    }

    /// Whether it fits none of the `known` tools, but would fit a plugin's without the plugin's
    /// name.
    pub fn lacks_plugin(&self, known: &Names) -> bool {
        let mut bare = known.iter().flat_map(|tool| without_plugin(tool));
        !known.iter().any(|tool| self.fits(tool)) && bare.any(|name| self.fits(&name))
    }

    /// One of its names that is a slip for a `known` one, which it therefore misses.
    pub fn slip(&self, known: &Names, of_any_host: &Names) -> Option<&str> {
        let names: Vec<_> = match self {
            Self::Names(names) => names.iter().map(String::as_str).collect(),
            Self::Pattern(pattern) => pattern.as_str().split(['|', '(', ')', '^', '$']).collect(),
            _ => return None,
        };
        names.into_iter().find(|name| {
            name.chars().all(|c| c.is_alphanumeric() || c == '_')
                && !known.contains(*name)
                && !of_any_host.contains(*name)
                && known
                    .iter()
                    .any(|meant| is_typo_of(name, meant) && !self.fits(meant))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_is_at_fault_where_it_misses_what_it_was_meant_for() {
        let known = Names::from(["Bash", "Edit", "Write"].map(String::from));
        let rows = [
            ("*", false, None),
            ("Edit|OtherTool", false, None),
            ("Bash|bash", false, None),
            ("mcp__tides__.*", false, None),
            ("^(?!Bash)", false, None),
            ("Edit|Wrte", false, Some("Wrte")),
            ("^(Edit|Wirte)$", false, Some("Wirte")),
            ("bash", true, Some("bash")),
            ("Bash(git commit:*)", true, None),
            ("(Bash", true, None),
        ];
        for (text, fits_nothing, slip) in rows {
            let matcher = Matcher::new(text);
            let found = (
                matcher.fits_nothing(&known),
                matcher.slip(&known, &Names::new()),
            );
            assert_eq!(found, (fits_nothing, slip), "{text}");
        }
    }
}

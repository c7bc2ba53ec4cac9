//! Where a provider is.

use anyhow::{Context, Error, Result, ensure};
use url::{Host, Url};

use super::api::Api;

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    /// With no trailing `/` or `/v1`.
    root: Url,
    /// The root stands in for the `/v1` of a host's paths too.
    holds_version: bool,
}

impl std::str::FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut root =
            url.context("an endpoint must be a URL that starts with https:// or http://")?;
        ensure!(
            root.username().is_empty()
                && root.password().is_none()
                && root.query().is_none()
                && root.fragment().is_none(),
            "an endpoint cannot have a user, a password or a query; give the key in the provider's variable"
        );
        let path = root.path().trim_end_matches('/').to_owned();
        root.set_path(path.strip_suffix("/v1").unwrap_or(&path));
        Ok(Self {
            root,
            holds_version: false,
        })
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.root.as_str().trim_end_matches('/'))
    }
}

impl Endpoint {
    /// To OpenAI's clients, a base URL is all that comes before `/responses` or `/chat/completions`.
    pub fn from_variable(text: &str, api: Api) -> Result<Self> {
        let endpoint: Self = text.parse()?;
        let has_other_path =
            endpoint.root.path() != "/" && !text.trim_end_matches('/').ends_with("/v1");
        Ok(Self {
            holds_version: has_other_path
                && matches!(api, Api::OpenaiResponses | Api::ChatCompletions),
            ..endpoint
        })
    }

    /// The URL for a host's request. None where it would leave the root.
    pub fn join(&self, target: &str) -> Option<Url> {
        let target = target
            .strip_prefix("/v1")
            .filter(|_| self.holds_version)
            .unwrap_or(target)
            .strip_prefix('/')?;
        let root = format!("{self}/");
        Url::parse(&format!("{root}{target}"))
            .ok()
            .filter(|url| url.as_str().starts_with(&root))
    }

    pub fn is_plain_loopback(&self) -> bool {
        self.root.scheme() == "http"
            && match self.root.host() {
                Some(Host::Domain(name)) => name == "localhost",
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                None => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_stays_below_the_root_however_the_root_was_written() {
        let joined = |base, api, target| {
            Endpoint::from_variable(base, api)
                .unwrap()
                .join(target)
                .map(String::from)
        };
        for base in [
            "https://a.test",
            "https://a.test/",
            "https://a.test/v1",
            "https://a.test/v1/",
        ] {
            assert_eq!(
                joined(base, Api::OpenaiResponses, "/v1/responses").unwrap(),
                "https://a.test/v1/responses"
            );
        }
        assert_eq!(
            joined(
                "https://a.test/beta/openai/",
                Api::OpenaiResponses,
                "/v1/responses"
            )
            .unwrap(),
            "https://a.test/beta/openai/responses"
        );
        assert_eq!(
            joined(
                "https://a.test/team",
                Api::AnthropicMessages,
                "/v1/messages?b=1"
            )
            .unwrap(),
            "https://a.test/team/v1/messages?b=1"
        );
        for target in ["/../team-two/x", "/%2e%2e/x", "@b.test/", "*"] {
            assert_eq!(
                joined("https://a.test/team", Api::Gemini, target),
                None,
                "{target}"
            );
        }
    }
}

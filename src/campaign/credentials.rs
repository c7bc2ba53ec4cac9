//! Which of the user's variables holds a host's key, and where that key may go.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use secrecy::SecretString;

use super::matrix::Choice;
use crate::files::json::strings;
use crate::files::text::Document;
use crate::gateway::budget::Budget;
use crate::gateway::endpoint::Endpoint;
use crate::gateway::upstream::Upstream;
use crate::host::file::{Direct, Provider};
use crate::trial::Obstacle;
use crate::trial::target::Line;
use crate::verdict::codes::Reason;

/// What a host with the network needs to get through a company's proxy.
const PROXY_VARIABLES: [&str; 5] = [
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "NODE_EXTRA_CA_CERTS",
];
/// In a file of credentials, a shorter text is a name or a type.
const SHORTEST_SECRET: usize = 24;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

fn set(name: impl AsRef<str>) -> Option<(String, String)> {
    Some((name.as_ref().to_owned(), variable(name.as_ref())?))
}

/// The way to the live model, or the obstacle that there is no key.
pub fn line(choice: &Choice, budget: &Arc<Budget>, retries: u32) -> Result<Result<Line, Obstacle>> {
    let host = &choice.file.base;
    let (line, names) = match (&host.direct, &host.provider) {
        (Some(direct), _) if choice.direct => (
            without_gateway(direct, choice.endpoint.as_ref())?,
            &direct.key_variables,
        ),
        (_, Some(provider)) => (
            through_gateway(provider, choice.endpoint.clone(), budget, retries)?,
            &provider.key_variables,
        ),
        _ => bail!("this host takes no gateway"),
    };
    Ok(line
        .ok_or_else(|| Obstacle::new(Reason::NoCredentials, format!("set {}", names.join(" or ")))))
}

fn through_gateway(
    provider: &Provider,
    named: Option<Endpoint>,
    budget: &Arc<Budget>,
    retries: u32,
) -> Result<Option<Line>> {
    let Some((variable, key)) = provider
        .proxy_key_variable
        .iter()
        .chain(&provider.key_variables)
        .find_map(set)
    else {
        return Ok(None);
    };
    let endpoint = match (named, provider.url_variable.as_ref().and_then(set)) {
        (Some(endpoint), _) => endpoint,
        (None, Some((name, url))) => Endpoint::from_variable(&url, provider.api).context(name)?,
        (None, None) => provider.url.parse()?,
    };
    let upstream = Upstream::new(endpoint, key.into(), budget.clone(), retries)
        .with_context(|| variable.clone())?;
    Ok(Some(Line::Gateway {
        variable,
        upstream: Arc::new(upstream),
    }))
}

fn without_gateway(direct: &Direct, named: Option<&Endpoint>) -> Result<Option<Line>> {
    let mut env: BTreeMap<_, _> = direct.key_variables.iter().filter_map(set).collect();
    if env.is_empty() {
        return Ok(None);
    }
    if let Some((name, _)) = direct
        .variables
        .iter()
        .find_map(set)
        .filter(|_| named.is_some())
    {
        bail!(
            "with {name} set, the host may ignore an endpoint and call its cloud; unset it, or use that cloud's own URL variable"
        );
    }
    let in_files = env
        .values()
        .filter_map(|path| Document::read(Path::new(path)).ok()?.json().ok())
        .collect::<Vec<_>>();
    let in_files = in_files
        .iter()
        .flat_map(strings)
        .flat_map(str::lines)
        .filter(|text| text.len() >= SHORTEST_SECRET);
    let mut secrets: Vec<_> = env
        .values()
        .map(String::as_str)
        .chain(in_files)
        .map(SecretString::from)
        .collect();
    env.extend(
        direct
            .variables
            .iter()
            .chain(&direct.url_variable)
            .filter_map(set)
            .chain(PROXY_VARIABLES.iter().filter_map(set)),
    );
    secrets.extend(
        env.iter()
            .filter(|(name, _)| name.ends_with("_TOKEN"))
            .map(|(_, token)| token.as_str().into()),
    );
    env.extend(
        direct
            .url_variable
            .clone()
            .zip(named.map(Endpoint::to_string)),
    );
    Ok(Some(Line::Direct { env, secrets }))
}

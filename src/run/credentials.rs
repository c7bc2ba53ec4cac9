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
use crate::transcript::mask::is_secret;
use crate::trial::SetupError;
use crate::trial::target::ModelAccess;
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
const SHORTEST_SECRET_IN_FILE: usize = 24;

/// The value of one of the user's variables, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}

/// The name and the value of each of these variables that is set.
fn set_among<S: AsRef<str>>(
    names: impl IntoIterator<Item = S>,
) -> impl Iterator<Item = (String, String)> {
    names
        .into_iter()
        .filter_map(|name| Some((name.as_ref().to_owned(), variable(name.as_ref())?)))
}

/// The way to the live model. The inner error says that no key is set, which is no wrong usage:
/// the other hosts of a run may have theirs.
pub fn model_access(
    choice: &Choice,
    budget: &Arc<Budget>,
    retries: u32,
) -> Result<Result<ModelAccess, SetupError>> {
    let host = &choice.file.base;
    let endpoint = choice.endpoint.clone();
    let (access, key_variables) = match (&host.direct, &host.provider) {
        (Some(direct), _) if choice.direct => {
            (without_gateway(direct, endpoint)?, &direct.key_variables)
        }
        (_, Some(provider)) => (
            through_gateway(provider, endpoint, budget, retries)?,
            &provider.key_variables,
        ),
        _ => bail!("this host takes no gateway"),
    };
    let advice = format!("set {}", key_variables.join(" or "));
    Ok(access.ok_or(SetupError::new(Reason::NoCredentials, advice)))
}

fn through_gateway(
    provider: &Provider,
    named: Option<Endpoint>,
    budget: &Arc<Budget>,
    retries: u32,
) -> Result<Option<ModelAccess>> {
    let key_variables = provider
        .proxy_key_variable
        .iter()
        .chain(&provider.key_variables);
    let Some((variable, key)) = set_among(key_variables).next() else {
        return Ok(None);
    };
    let endpoint = match (named, set_among(&provider.url_variable).next()) {
        (Some(endpoint), _) => endpoint,
        (None, Some((name, url))) => Endpoint::from_variable(&url, provider.api).context(name)?,
        (None, None) => provider.url.parse()?,
    };
    let upstream =
        Upstream::new(endpoint, key.into(), budget.clone(), retries).context(variable.clone())?;
    Ok(Some(ModelAccess::Gateway {
        variable,
        upstream: Arc::new(upstream),
    }))
}

fn without_gateway(direct: &Direct, endpoint: Option<Endpoint>) -> Result<Option<ModelAccess>> {
    let mut env: BTreeMap<_, _> = set_among(&direct.key_variables).collect();
    if env.is_empty() {
        return Ok(None);
    }
    if endpoint.is_some()
        && let Some((name, _)) = set_among(&direct.variables).next()
    {
        bail!(
            "with {name} set, the host may ignore an endpoint and call its cloud; unset it, \
             or use that cloud's own URL variable"
        );
    }
    let mut secrets: Vec<_> = env.values().cloned().collect();
    secrets.extend(
        env.values()
            .flat_map(|value| secrets_in_file(Path::new(value))),
    );
    env.extend(set_among(
        direct.variables.iter().chain(&direct.url_variable),
    ));
    env.extend(set_among(PROXY_VARIABLES));
    for (name, value) in &env {
        if name.ends_with("_TOKEN") {
            secrets.push(value.clone());
        }
    }
    if let (Some(name), Some(endpoint)) = (&direct.url_variable, &endpoint) {
        env.insert(name.clone(), endpoint.to_string());
    }
    secrets.retain(|secret| is_secret(secret));
    let secrets = secrets.into_iter().map(SecretString::from).collect();
    Ok(Some(ModelAccess::Direct {
        env,
        secrets,
        endpoint,
    }))
}

/// The long lines in a JSON file of credentials, such as Google's. Empty for any other path.
fn secrets_in_file(path: &Path) -> Vec<String> {
    let Ok(json) = Document::read(path).and_then(|document| document.json()) else {
        return Vec::new();
    };
    let lines = strings(&json).into_iter().flat_map(str::lines);
    lines
        .filter(|line| line.len() >= SHORTEST_SECRET_IN_FILE)
        .map(str::to_owned)
        .collect()
}

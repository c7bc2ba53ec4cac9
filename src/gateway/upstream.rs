//! The provider that live trials speak to, and whether more may be sent to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::account::Account;
use super::budget::Budget;
use crate::model_api::Outage;
use crate::transcript::Stop;
use crate::verdict::codes::Reason;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// A provider, and the user's account with it.
pub struct Upstream {
    pub account: Account,
    pub(super) budget: Arc<Budget>,
    /// What the budget knows the account by.
    identity: String,
    pub retries: u32,
    pub(super) client: reqwest::Client,
}

impl Upstream {
    pub fn new(account: Account, budget: Arc<Budget>, retries: u32) -> Result<Self> {
        #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
        look_up_names_without_plugins();
        // A redirect would take the key elsewhere.
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT);
        if account.endpoint.is_plain_loopback() {
            client = client.no_proxy().tls_certs_only([]);
        }
        Ok(Self {
            identity: account.identity(),
            account,
            budget,
            retries,
            client: client.build().context("cannot set up TLS")?,
        })
    }

    /// What the provider has said that bears on every request for `model`. With no model, only an
    /// outage of the whole account counts.
    pub fn outage(&self, model: Option<&str>) -> Option<Outage> {
        self.budget.outage(&self.identity, model)
    }

    pub(super) fn note_outage(&self, model: Option<&str>, outage: Outage) {
        self.budget.note_outage(&self.identity, model, outage);
    }

    /// Why nothing more is to be sent for `model`, if there is a reason.
    ///
    /// A model that the provider lacks is none: a host may fall back on another when it hears so.
    pub(super) fn reason_to_stop(&self, model: Option<&str>) -> Option<Stop> {
        if let Some(Outage::Balance | Outage::ModelQuota) = self.outage(model) {
            return Some(Stop::halted(Reason::QuotaExhausted));
        }
        let cap = self.budget.reached_cap()?;
        Some(Stop::halted_with(Reason::BudgetSpent, cap))
    }

    /// Whether a request for this model would get past `--max-cost` uncounted.
    pub fn lacks_price_for(&self, model: &str) -> bool {
        let prices = &self.account.prices;
        self.budget.max_cost.is_some() && !prices.is_empty() && prices.of(model).is_none()
    }
}

/// Has glibc find a provider's address through /etc/hosts and DNS alone. Its other sources are
/// libraries of the machine's own glibc, which a static binary cannot safely load.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn look_up_names_without_plugins() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: both are strings that end in a zero and live for ever, and no name is being looked
    // up.
    ONCE.call_once(|| unsafe {
        __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
    });
}

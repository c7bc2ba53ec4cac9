//! What a provider's error means, and what it says.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::files::json::{items, strings, text};
use crate::verdict::codes::Reason;

/// The types, codes and words with which providers say that an account's money has run out.
///
/// "Quota" and "billing" alone do not say so: Google's limit for one minute has both words.
static NO_MONEY: LazyLock<Regex> = LazyLock::new(|| {
    let names = "insufficient_quota|billing_error|billing_hard_limit_reached|billing_not_active|\
                 credit_balance_exhausted|payment_required|budget_exceeded|\
                 \\w*spend_limit_(exceeded|reached)";
    let words = "credit balance is too low|specified (workspace )?api usage limits|\
                 insufficient (balance|credits|funds)|credits are depleted|key limit exceeded|\
                 budget has been exceeded|exceededbudget|spend(ing)? cap|\\binsufficient_quota\\b";
    pattern(&format!("^({names})$|{words}"))
});
/// Those with which they say that a quota is used up. Other models may have quotas of their own.
static NO_QUOTA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "^(usage_not_included|\\w*usage_limit_(exceeded|reached)|quota_exhausted|\
         [\\w-]*perday[\\w-]*)$",
    )
});
/// Those with which they say that a model does not exist, or not for this key. The status can be
/// 400, 401, 403 or 404.
static NO_MODEL: LazyLock<Regex> = LazyLock::new(|| {
    let names = "model_not_found|deploymentnotfound|\\w*model_access_denied";
    let words = "^model: |\\bmodels?[ /][!-~]+ (is |was )?(not found|does not exist)|\
                 not (have|allowed to) access (to )?(this )?model|invalid model name|\
                 not a valid model id";
    pattern(&format!("^({names})$|{words}"))
});
/// A proxy may give each model a budget of its own, and then says so.
static ABOUT_A_MODEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmodel\b"));
/// The codes with which providers refuse a prompt or a reply for its content.
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern("refusal|filter|safety|policy|prohibited|blocklist|recitation|spii|invalid_prompt")
});
/// A code as an API spells it. Anything else might quote the prompt, and so is not stored.
static CODE: LazyLock<Regex> = LazyLock::new(|| pattern("^[a-z_]{1,40}$"));
/// As in "try again in 1m11.054s" and "retry after 7 seconds".
static PAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:try again|retry) (?:in|after) ((?:\d+(?:\.\d+)? ?[a-z]+)+)"));

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i-u){text}")).expect("a fixed pattern")
}

/// OpenRouter's 402 for too many open requests, which passes as a rate limit does.
const TOO_MANY_OPEN_REQUESTS: &str = "in_flight_budget_exhausted";
const RATE_LIMIT_NAMES: [&str; 3] = ["rate_limit_error", "rate_limit_exceeded", "slow_down"];
const OVERLOAD_NAMES: [&str; 4] = [
    "overloaded_error",
    "api_error",
    "server_error",
    "server_is_overloaded",
];
/// The last is Google's, which comes with a 400.
const BAD_KEY_NAMES: [&str; 4] = [
    "authentication_error",
    "permission_error",
    "invalid_api_key",
    "API_KEY_INVALID",
];

/// What an error shows about the requests that would follow it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outage {
    /// The account's money has run out, for every model.
    Balance,
    /// A quota is used up for this model. Whether it is for another, only a request can tell.
    ModelQuota,
    /// The provider has no such model, or not for this key.
    NoSuchModel,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ProviderError {
    pub reason: Reason,
    /// Another try of the same request may work.
    pub may_pass: bool,
    /// How long the error's body asks to wait before that.
    pub pause: Option<Duration>,
    pub outage: Option<Outage>,
    /// The provider's name for it, such as `content_filter`.
    pub code: Option<String>,
    /// The provider's own words. They may quote the prompt.
    pub message: String,
}

impl ProviderError {
    /// Reads a reply whose HTTP status is an error.
    pub fn of_reply(status: u16, body: &[u8]) -> Self {
        let json = serde_json::from_slice(body);
        let json = json.unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        Self::new(Some(status.into()), &json)
    }

    /// Reads an error inside a 200, which APIs name by a type, a code or a status.
    pub fn in_stream(error: &Value) -> Self {
        Self::new(error["code"].as_u64(), error)
    }

    /// For a reply that the provider stopped for the reason `code`. `details` may explain that.
    pub fn of_stop(code: &str, details: &Value) -> Self {
        Self {
            code: as_code(code),
            ..Self::in_stream(details)
        }
    }

    /// Whether the prompt or the reply was refused for its content.
    pub fn is_refusal(&self) -> bool {
        let code = self.code.as_deref().unwrap_or_default();
        self.reason == Reason::ProviderError && REFUSAL.is_match(code)
    }

    fn new(status: Option<u64>, error: &Value) -> Self {
        // FastAPI, on which many servers are built, lists the parts of the request that it refused.
        let quotes_the_request = error["detail"].is_array();
        let texts = if quotes_the_request {
            Vec::new()
        } else {
            strings(error)
        };
        let has_any = |names: &[&str]| texts.iter().any(|text| names.contains(text));
        let says = |pattern: &Regex| texts.iter().any(|text| pattern.is_match(text));
        let message = message_in(error);
        let has_no_money = says(&NO_MONEY) || status == Some(402);
        let outage = if has_any(&[TOO_MANY_OPEN_REQUESTS]) {
            None
        } else if has_no_money && !ABOUT_A_MODEL.is_match(&message) {
            Some(Outage::Balance)
        } else if has_no_money || says(&NO_QUOTA) {
            Some(Outage::ModelQuota)
        } else if says(&NO_MODEL) && matches!(status, None | Some(400..=404)) {
            Some(Outage::NoSuchModel)
        } else {
            None
        };
        let reason = if let Some(outage) = outage {
            outage.reason()
        } else if has_any(&[TOO_MANY_OPEN_REQUESTS]) {
            Reason::RateLimited
        } else if has_any(&BAD_KEY_NAMES) {
            Reason::AuthFailed
        } else if let Some(status) = status {
            Reason::for_http_status(status)
        } else if has_any(&RATE_LIMIT_NAMES) {
            Reason::RateLimited
        } else {
            Reason::ProviderError
        };
        let is_overloaded = match status {
            Some(status) => matches!(status, 408 | 409 | 500..),
            None => has_any(&OVERLOAD_NAMES),
        };
        let inner = error.get("error").unwrap_or(error);
        Self {
            reason,
            may_pass: reason == Reason::RateLimited
                || (reason == Reason::ProviderError && is_overloaded),
            pause: pause_in(inner, &message),
            outage,
            code: as_code(text(&inner["code"])).or_else(|| as_code(text(&inner["type"]))),
            message,
        }
    }
}

impl Outage {
    pub fn reason(self) -> Reason {
        match self {
            Self::Balance | Self::ModelQuota => Reason::QuotaExhausted,
            Self::NoSuchModel => Reason::ProviderError,
        }
    }
}

fn as_code(text: &str) -> Option<String> {
    CODE.is_match(text).then(|| text.to_owned())
}

/// The pause that an error asks for. Google has a field for it, and others say it only in words.
fn pause_in(error: &Value, message: &str) -> Option<Duration> {
    let mut details = items(&error["details"]).iter();
    let asked = details
        .find_map(|detail| detail["retryDelay"].as_str())
        .or_else(|| Some(PAUSE.captures(message)?.get(1)?.as_str()))?;
    let pause: jiff::SignedDuration = asked.to_lowercase().parse().ok()?;
    pause.try_into().ok()
}

/// The sentence in an error, wherever this provider keeps it. With none, all of its texts.
fn message_in(error: &Value) -> String {
    let places = [
        &error["error"]["message"],
        &error[0]["error"]["message"],
        &error["message"],
        &error["error"],
        &error["detail"],
    ];
    match places.into_iter().map(text).find(|words| !words.is_empty()) {
        Some(words) => words.to_owned(),
        None => strings(error).join(" "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn of(status: u16, error: Value) -> ProviderError {
        ProviderError::of_reply(status, json!({"error": error}).to_string().as_bytes())
    }

    #[test]
    fn a_quoted_prompt_about_money_is_no_empty_balance() {
        let body = json!({"detail": [{"input": "Explain insufficient funds"}]}).to_string();
        let error = ProviderError::of_reply(422, body.as_bytes());
        assert_eq!(error.reason, Reason::ProviderError);
    }

    #[test]
    fn an_empty_balance_is_told_from_a_rate_limit_whatever_its_status() {
        let per = |period: &str| json!([{"quotaId": format!("RequestsPer{period}PerProject")}]);
        let check_billing = "You exceeded your current quota, please check your billing details";
        for (status, error) in [
            (402, json!({"message": "Pay"})),
            (
                400,
                json!({"message": "Your credit balance is too low to go on"}),
            ),
            (429, json!({"type": "insufficient_quota"})),
            (
                429,
                json!({"details": {"error_code": "enforced_spend_limit_reached"}}),
            ),
            (
                429,
                json!({"message": check_billing, "details": per("Day")}),
            ),
            (403, json!({"message": "Key limit exceeded (total limit)"})),
            (422, json!({"type": "budget_exceeded"})),
        ] {
            let error = of(status, error);
            assert_eq!(
                (error.reason, error.may_pass),
                (Reason::QuotaExhausted, false)
            );
        }
        for (status, error) in [
            (
                429,
                json!({"message": check_billing, "details": per("Minute")}),
            ),
            (402, json!({"code": TOO_MANY_OPEN_REQUESTS})),
        ] {
            let error = of(status, error);
            assert_eq!((error.reason, error.may_pass), (Reason::RateLimited, true));
        }
    }

    #[test]
    fn an_outage_is_the_accounts_only_where_its_money_is_gone() {
        use Outage::*;
        let daily = json!([{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]);
        let said = |message: &str| json!({"message": message});
        for (status, error, outage) in [
            (402, said("Pay"), Some(Balance)),
            (429, json!({"code": "insufficient_quota"}), Some(Balance)),
            (429, json!({"details": daily}), Some(ModelQuota)),
            (
                429,
                json!({"type": "usage_limit_reached"}),
                Some(ModelQuota),
            ),
            (
                400,
                json!({"type": "budget_exceeded", "message": "Over the budget for model=big"}),
                Some(ModelQuota),
            ),
            (403, json!({"code": "model_not_found"}), Some(NoSuchModel)),
            (
                401,
                json!({"type": "key_model_access_denied"}),
                Some(NoSuchModel),
            ),
            (404, said("model: claude-x"), Some(NoSuchModel)),
            (
                404,
                said("models/gemini-x is not found for v1"),
                Some(NoSuchModel),
            ),
            (404, said("model 'tiny:1b' not found"), Some(NoSuchModel)),
            (404, said("Not found"), None),
            (403, said("Forbidden"), None),
            (503, json!({"code": "model_not_found"}), None),
        ] {
            assert_eq!(of(status, error.clone()).outage, outage, "{error}");
        }
    }

    #[test]
    fn a_pause_is_read_from_the_words() {
        for (words, millis) in [
            ("Please try again in 11.054s. Visit", Some(11_054)),
            ("Please try again in 28ms.", Some(28)),
            ("Please try again in 1m26.4s", Some(86_400)),
            ("Please retry after 7 seconds. To raise it", Some(7_000)),
            ("Try again in 1 Minute", Some(60_000)),
            ("Please try again in a while", None),
            ("Please try again in 3 steps", None),
        ] {
            let pause = ProviderError::in_stream(&json!({"message": words})).pause;
            assert_eq!(pause.map(|pause| pause.as_millis()), millis, "{words}");
        }
    }

    #[test]
    fn the_message_is_found_in_each_form() {
        for body in [
            r#"{"type": "error", "error": {"type": "x", "message": "no header"}}"#,
            r#"[{"error": {"message": "no header"}}]"#,
            r#"{"error": "no header"}"#,
            r#"{"detail": [{"msg": "no header"}]}"#,
            "no header",
        ] {
            let error = ProviderError::of_reply(400, body.as_bytes());
            assert_eq!((&*error.message, error.may_pass), ("no header", false));
        }
    }
}

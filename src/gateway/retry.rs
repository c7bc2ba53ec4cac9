//! Whether a provider's error may pass, and how long to wait for that.

use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::model_api::{Outage, ProviderError};
use crate::verdict::codes::Reason;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A reply that is no success, read to its end.
pub struct ErrorReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub error: ProviderError,
}

/// The pause before another try, where the provider asks for none. `attempt` counts from 0.
pub fn doubling_pause(attempt: u32) -> Duration {
    FIRST_PAUSE
        .saturating_mul(2_u32.saturating_pow(attempt))
        .min(LONGEST_PAUSE)
}

/// How long to wait after an error, whether it came as a status or inside a stream. `None` where
/// another try cannot help, or not soon enough.
pub fn pause_after(
    error: &ProviderError,
    asked_in_headers: Option<Duration>,
    attempt: u32,
) -> Option<Duration> {
    let asked = asked_in_headers.or(error.pause);
    let pause = asked.unwrap_or(doubling_pause(attempt));
    (error.may_pass && pause <= LONGEST_PAUSE).then_some(pause)
}

impl ErrorReply {
    pub fn new(status: StatusCode, headers: HeaderMap, body: Bytes) -> Self {
        let mut error = ProviderError::of_reply(status.as_u16(), &body);
        // Anthropic says so only in a header, when a subscription is used up for some hours.
        let limit_status = headers.get("anthropic-ratelimit-unified-status");
        if error.reason == Reason::RateLimited
            && limit_status.is_some_and(|value| value == "rejected")
        {
            (error.reason, error.may_pass) = (Reason::QuotaExhausted, false);
            error.outage = Some(Outage::ModelQuota);
        }
        Self {
            status,
            headers,
            body,
            error,
        }
    }

    /// How long to wait before another try. `None` where that cannot help, or not soon enough.
    pub fn pause(&self, attempt: u32) -> Option<Duration> {
        if self.header("x-should-retry") == Some("false") {
            return None;
        }
        let in_headers = self.seconds_in_headers();
        let in_headers = in_headers.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        pause_after(&self.error, in_headers, attempt)
    }

    fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    fn seconds_in_headers(&self) -> Option<f64> {
        if let Some(Ok(millis)) = self.header("retry-after-ms").map(str::parse::<f64>) {
            return Some(millis / 1000.0);
        }
        let retry_after = self.header("retry-after")?;
        if let Ok(seconds) = retry_after.parse() {
            return Some(seconds);
        }
        let date = DateTimeParser::new().parse_timestamp(retry_after).ok()?;
        Some(Timestamp::now().duration_until(date).as_secs_f64().max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_is_the_one_that_the_provider_asks_for() {
        let pause = |status, header: (&'static str, &str), body: &'static str| {
            let headers =
                HeaderMap::from_iter([(header.0.parse().unwrap(), header.1.parse().unwrap())]);
            let error =
                ErrorReply::new(StatusCode::from_u16(status).unwrap(), headers, body.into());
            error.pause(2).map(|pause| pause.as_millis())
        };
        assert_eq!(pause(529, ("server", "a"), ""), Some(2000));
        assert_eq!(pause(429, ("retry-after", "7"), ""), Some(7000));
        assert_eq!(pause(408, ("retry-after-ms", "250"), ""), Some(250));
        assert_eq!(
            pause(
                429,
                ("server", "a"),
                r#"{"error":{"details":[{},{"retryDelay":"34.5s"}]}}"#
            ),
            Some(34_500)
        );
        assert_eq!(pause(429, ("retry-after", "3600"), ""), None);
        assert_eq!(
            pause(503, ("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), ""),
            Some(0)
        );
        assert_eq!(
            pause(503, ("retry-after", "Fri, 31 Dec 2500 23:59:59 GMT"), ""),
            None
        );
        assert_eq!(pause(500, ("x-should-retry", "false"), ""), None);
        assert_eq!(pause(401, ("retry-after", "1"), ""), None);
    }
}

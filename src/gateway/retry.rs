//! Whether a provider's refusal may pass, and how long to wait for that.

use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use crate::files::json::items;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A reply that is no success, read to its end.
pub struct Refusal {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub fn doubling_pause(attempt: u32) -> Duration {
    FIRST_PAUSE
        .saturating_mul(2_u32.saturating_pow(attempt))
        .min(LONGEST_PAUSE)
}

impl Refusal {
    /// None where trying again cannot help, or not soon enough.
    pub fn pause(&self, attempt: u32) -> Option<Duration> {
        let may_pass = matches!(self.status.as_u16(), 408 | 409 | 429 | 500..)
            && self.header("x-should-retry") != Some("false");
        let pause = self.asked_pause().unwrap_or(doubling_pause(attempt));
        (may_pass && pause <= LONGEST_PAUSE).then_some(pause)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn asked_pause(&self) -> Option<Duration> {
        let number = |text: &str| text.trim().parse::<f64>().ok();
        // Google says it in the body.
        let in_body = || {
            let body: Value = serde_json::from_slice(&self.body).ok()?;
            let delay = items(&body["error"]["details"])
                .iter()
                .find_map(|detail| detail["retryDelay"].as_str())?;
            number(delay.strip_suffix('s')?)
        };
        let by_date = || {
            let date = DateTimeParser::new()
                .parse_timestamp(self.header("retry-after")?)
                .ok()?;
            Some(Timestamp::now().duration_until(date).as_secs_f64().max(0.0))
        };
        let in_millis = self
            .header("retry-after-ms")
            .and_then(number)
            .map(|millis| millis / 1000.0);
        let seconds = in_millis
            .or(self.header("retry-after").and_then(number))
            .or_else(by_date)
            .or_else(in_body)?;
        Duration::try_from_secs_f64(seconds).ok()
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
            let refusal = Refusal {
                status: StatusCode::from_u16(status).unwrap(),
                headers,
                body: body.into(),
            };
            refusal.pause(2).map(|pause| pause.as_millis())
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

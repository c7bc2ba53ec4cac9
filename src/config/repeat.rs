//! How many trials each case gets.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use indicatif::HumanCount;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// A run holds its plan and its receipts in memory.
const MAX_TRIALS: u64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Repeat {
    /// As many as the case's results call for.
    Auto,
    #[serde(untagged)]
    Times(NonZero<u32>),
}

impl Repeat {
    pub const ONCE: Self = Self::Times(NonZero::<u32>::MIN);
    /// For a live model, where nothing says otherwise.
    pub const USUAL: Self = Self::Times(NonZero::new(3).unwrap());

    /// The trials that every case gets, whatever their results.
    pub fn fewest(self) -> u32 {
        match self {
            Self::Auto => 1,
            Self::Times(times) => times.get(),
        }
    }

    /// Refuses a run that would have too many trials, if it has this many cases and hosts.
    pub fn check_size(self, cases: usize, hosts: usize) -> Result<()> {
        let trials = u64::from(self.fewest())
            .saturating_mul(cases as u64)
            .saturating_mul(hosts as u64);
        ensure!(
            trials <= MAX_TRIALS,
            "{} trials are over the limit of {} for one run; ask for fewer repeats, cases or hosts",
            HumanCount(trials),
            HumanCount(MAX_TRIALS)
        );
        Ok(())
    }
}

impl FromStr for Repeat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let times = text
            .parse()
            .ok()
            .context("the repeats must be a number from 1 to 1,000,000, or \"auto\"")?;
        Self::Times(times).check_size(1, 1)?;
        Ok(Self::Times(times))
    }
}

impl<'de> Deserialize<'de> for Repeat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let text = value.as_str().map_or(value.to_string(), str::to_owned);
        text.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Repeat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Times(times) => times.fmt(out),
        }
    }
}

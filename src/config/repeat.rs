//! How many trials each cell gets.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Repeat {
    /// As many as the cell's results call for.
    Auto,
    #[serde(untagged)]
    Times(NonZero<u32>),
}

impl Repeat {
    pub const ONCE: Self = Self::Times(NonZero::<u32>::MIN);
    /// For a live model, where nothing says otherwise.
    pub const USUAL: Self = Self::Times(NonZero::new(3).unwrap());

    /// The trials that every cell gets, whatever their results.
    pub fn fewest(self) -> u32 {
        match self {
            Self::Auto => 1,
            Self::Times(times) => times.get(),
        }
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
            .context("the repeats must be a number from 1, or \"auto\"")?;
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

//! One machine's share of a run.

use anyhow::{Error, Result, bail};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shard {
    /// Counts from 1.
    pub number: u64,
    pub of: u64,
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, of: 1 };

    /// Whether a trial is this shard's. Trials are dealt out in turn, so that shards differ by at
    /// most one, in all and in each case.
    pub fn holds(self, case_on_host: usize, repeats: u32, trial: u32) -> bool {
        let position = case_on_host as u64 * u64::from(repeats) + u64::from(trial - 1);
        position % self.of == self.number - 1
    }
}

impl std::str::FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((number, of)) = text.split_once('/')
            && let (Ok(number), Ok(of)) = (number.trim().parse(), of.trim().parse())
            && (1..=of).contains(&number)
        {
            return Ok(Self { number, of });
        }
        bail!("a shard is K/N, with K from 1 to N")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trial_is_in_one_shard_and_shards_are_even() {
        for (cases_on_hosts, repeats, of) in (1..9).flat_map(|cases_on_hosts| {
            (1..6).flat_map(move |repeats| (1..9).map(move |of| (cases_on_hosts, repeats, of)))
        }) {
            let mut sizes = vec![0; of as usize];
            for (case_on_host, trial) in (0..cases_on_hosts)
                .flat_map(|case_on_host| (1..=repeats).map(move |trial| (case_on_host, trial)))
            {
                let holders: Vec<_> = (1..=of)
                    .filter(|number| {
                        Shard {
                            number: *number,
                            of,
                        }
                        .holds(case_on_host, repeats, trial)
                    })
                    .collect();
                assert_eq!(holders.len(), 1);
                sizes[holders[0] as usize - 1] += 1;
            }
            assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1);
        }
    }
}

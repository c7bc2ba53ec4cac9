//! Pass rates: how sure one is, and whether two differ.

use statrs::distribution::{DiscreteCDF, Hypergeometric};

use super::case_on_host::Tally;

/// For 95%.
const Z: f64 = 1.959_963_984_540_054;

impl Tally {
    /// Wilson's score interval at 95%, over the decided trials.
    pub fn interval(self) -> Option<[f64; 2]> {
        let (rate, trials) = (self.rate()?, f64::from(self.decided()));
        let centre = rate + Z * Z / (2.0 * trials);
        let margin = Z * (rate * (1.0 - rate) / trials + Z * Z / (4.0 * trials * trials)).sqrt();
        let scaled = |bound: f64| (bound / (1.0 + Z * Z / trials)).clamp(0.0, 1.0);
        Some([scaled(centre - margin), scaled(centre + margin)])
    }
}

/// Fisher's exact test, one-sided: the chance that `lower` passes so rarely if both have one rate.
pub fn chance_of_drop(higher: Tally, lower: Tally) -> f64 {
    let decided = u64::from(higher.decided()) + u64::from(lower.decided());
    let passed = u64::from(higher.passed) + u64::from(lower.passed);
    match Hypergeometric::new(decided, passed, lower.decided().into()) {
        Ok(draws) => draws.cdf(lower.passed.into()),
        Err(_) => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(passed: u32, of: u32) -> Tally {
        Tally {
            planned: of,
            passed,
            failed: of - passed,
            maybe_failed: 0,
        }
    }

    #[test]
    fn intervals_match_newcombes_worked_examples() {
        for (passed, of, expected) in [
            (81, 263, [0.2553, 0.3662]),
            (0, 20, [0.0, 0.1611]),
            (1, 29, [0.0061, 0.1718]),
        ] {
            let interval = tally(passed, of).interval().unwrap();
            assert!(
                interval
                    .iter()
                    .zip(expected)
                    .all(|(got, want)| (got - want).abs() < 1e-4),
                "{interval:?}"
            );
        }
        assert_eq!(tally(0, 0).interval(), None);
    }

    #[test]
    fn the_chance_of_a_drop_matches_the_tea_tasting() {
        assert!((chance_of_drop(tally(4, 4), tally(0, 4)) - 1.0 / 70.0).abs() < 1e-12);
        assert!((chance_of_drop(tally(3, 4), tally(1, 4)) - 17.0 / 70.0).abs() < 1e-12);
        assert_eq!(chance_of_drop(tally(4, 4), tally(4, 4)), 1.0);
    }
}

//! Seeded mutations of valid input, for the tests of each parser.
//!
//! `FUZZ_ROUNDS` sets how many there are, and `FUZZ_SEED` chooses another series.

/// Text that means something to YAML, JSON, TOML, Markdown or XML, separated by `|`.
const PIECES: &str = "\n|\r\n|---\n|: | #|\"|'|\\|\\u|\\ud83d|é|请|\u{feff}|\0|[|]|{|}|&a |*a|\
    &amp;|>|\t|- |</|null|-1|18446744073709551615|1e999|](|$0|!`";

/// Returns copies of `valid`, each with one to three short spans replaced.
pub fn mutations(valid: &str) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(number_from_env("FUZZ_SEED", 1));
    let pieces: Vec<_> = PIECES.split('|').collect();
    (0..number_from_env("FUZZ_ROUNDS", 500)).map(move |_| {
        let mut bytes = valid.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..12));
            let replacement = match random.u8(..8) {
                0 => vec![random.u8(..)],
                1 => Vec::new(),
                2 => bytes[random.usize(..=start)..end].to_vec(),
                _ => random.choice(&pieces).unwrap().as_bytes().to_vec(),
            };
            bytes.splice(start..end, replacement);
        }
        bytes
    })
}

fn number_from_env(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) => text
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a whole number")),
        Err(_) => default,
    }
}

//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests use a fixed seed, so that a failure in CI repeats anywhere.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(910), failure_persistence: None, ..Config::default() }
}

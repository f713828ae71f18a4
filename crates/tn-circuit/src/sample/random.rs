//! The source of random numbers: independent streams, each named by a seed and an index.
//!
//! Work that is shared among threads takes one stream for each piece, so the threads do not change the result.

pub(crate) use fastrand::Rng;

/// The stream number `index` of this `seed`. Neighbouring seeds and indices give unrelated streams.
pub(crate) fn stream(seed: u64, index: u64) -> Rng {
    // The generator is a counter behind a mixing function, so its first output serves as a hash of its seed.
    let hash = |value| Rng::with_seed(value).u64(..);
    Rng::with_seed(hash(hash(seed) ^ index))
}

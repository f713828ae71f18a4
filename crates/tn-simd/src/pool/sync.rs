//! What the dispatcher needs from the system. `tests/loom.rs` puts a model in its place.

pub(super) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
pub(super) use std::thread::{Thread, park};
use std::time::{Duration, Instant};

pub(super) use super::placement::{Placement, processor};

/// The children of each thread of a job. With more, a job reaches all threads in fewer hops and more
/// threads can help each other, but a parent takes longer to make its offers.
pub(super) const FAN_OUT: usize = 8;
/// An idle worker spins for this long before it sleeps. A longer time starts the next step of a
/// network sooner, but wastes more processor time after the last one.
const SPIN: Duration = Duration::from_micros(300);
/// A waiting thread yields after this many spins. More spins notice a change sooner, but on a crowded
/// machine they starve the very thread that is awaited.
const SPINS_PER_YIELD: u32 = 256;

/// Spins, and yields now and then.
pub(super) struct Backoff {
    spins: u32,
    first_yield: Option<Instant>,
    exhausted: bool,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { spins: 0, first_yield: None, exhausted: false }
    }

    pub(super) fn pause(&mut self) {
        self.spins = self.spins.wrapping_add(1);
        if !self.spins.is_multiple_of(SPINS_PER_YIELD) {
            return std::hint::spin_loop();
        }
        std::thread::yield_now();
        self.exhausted = self.first_yield.get_or_insert_with(Instant::now).elapsed() > SPIN;
    }

    /// Whether it has waited for so long that sleeping is cheaper.
    pub(super) fn is_exhausted(&self) -> bool {
        self.exhausted
    }
}

//! How much search there may be, in moves of the annealer or on the clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The moves that one core makes in a second, near enough to turn running times into amounts of work.
pub(super) const MOVES_PER_SECOND: f64 = 30e6;

/// The end of the whole search.
#[derive(Clone, Copy)]
pub(super) struct Stop<'a> {
    pub(super) deadline: Option<Instant>,
    pub(super) cancel: Option<&'a AtomicBool>,
}

impl Stop<'_> {
    pub(super) fn is_due(&self) -> bool {
        self.is_cancelled() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// An amount of search, to which cooling is scaled.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    /// This many moves, with the same outcome on every run.
    Moves(f64),
    /// Whatever fits before this moment.
    Until(Instant),
}

impl Effort {
    /// The first `share` of what is left.
    pub(super) fn part(self, share: f64) -> Self {
        match self {
            Self::Moves(moves) => Self::Moves(moves * share),
            Self::Until(end) => Self::Until(Instant::now() + time_until(end).mul_f64(share.clamp(0.0, 1.0))),
        }
    }

    /// Takes off the first `share` of what is left, which must be spent before the rest.
    pub(super) fn take(&mut self, share: f64) -> Self {
        let part = self.part(share);
        if let Self::Moves(moves) = self {
            *moves *= 1.0 - share;
        }
        part
    }

    /// The effort that takes as long where each move is `cost` times slower.
    pub(super) fn at_cost(self, cost: f64) -> Self {
        match self {
            Self::Moves(moves) => Self::Moves(moves / cost),
            Self::Until(_) => self,
        }
    }

    /// About how many moves are left on this many threads.
    pub(super) fn moves(self, threads: usize) -> f64 {
        match self {
            Self::Moves(moves) => moves,
            Self::Until(end) => time_until(end).as_secs_f64() * MOVES_PER_SECOND * threads as f64,
        }
    }

    pub(super) fn is_over(self) -> bool {
        matches!(self, Self::Until(end) if Instant::now() >= end)
    }

    /// The part that is spent after `moves` moves since `start`; 1 or more at the end.
    pub(super) fn spent(self, start: Instant, moves: usize) -> f64 {
        match self {
            Self::Moves(all) => moves as f64 / all.max(1.0),
            Self::Until(end) if end > start => start.elapsed().div_duration_f64(end - start),
            Self::Until(_) => 1.0,
        }
    }
}

fn time_until(end: Instant) -> Duration {
    end.saturating_duration_since(Instant::now())
}

/// The most seconds of search that `smart` gives to any network.
const MAX_SMART_SECONDS: f64 = 240.0;

/// The seconds of search that a plan with this running time is worth: a millisecond for a millisecond, a third
/// of a second for a second, and three minutes for an hour.
pub(super) fn worthwhile_seconds(running_seconds: f64) -> f64 {
    (0.3 * running_seconds.powf(0.8)).min(MAX_SMART_SECONDS)
}

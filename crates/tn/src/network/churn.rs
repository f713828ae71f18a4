//! Noticing the expressions whose shapes do not come again, as in a sweep whose bonds keep changing.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

/// After so many calls in a row with new shapes, an expression's next new shapes are not expected to come again.
const STREAK: u8 = 8;
/// Expressions share this many counters. Two that share one only make each other's guess worse.
const COUNTERS: usize = 256;
/// The most recent one-off calls are remembered, at least this many and at most twice as many.
const RECENT_CALLS: usize = 1 << 13;

pub(super) struct Churn {
    streaks: [u8; COUNTERS],
    /// The keys of the calls that were taken for one-offs, in two generations. If one does come again it is
    /// run in the same way, and so gives the same bits.
    young: FxHashSet<u64>,
    old: FxHashSet<u64>,
}

impl Churn {
    pub(super) const NONE: Self = Self {
        streaks: [0; COUNTERS],
        young: FxHashSet::with_hasher(FxBuildHasher),
        old: FxHashSet::with_hasher(FxBuildHasher),
    };

    /// Takes note of a call, and says whether to run it without compiling it.
    pub(super) fn is_one_off(&mut self, expression: &str, key: u64, is_cached: bool) -> bool {
        let streak = &mut self.streaks[FxBuildHasher.hash_one(expression) as usize % COUNTERS];
        let was_one_off = !is_cached && (self.young.contains(&key) || self.old.contains(&key));
        let is_one_off = was_one_off || (!is_cached && *streak >= STREAK);
        *streak = if is_cached || was_one_off { 0 } else { streak.saturating_add(1) };
        if is_one_off {
            if self.young.len() >= RECENT_CALLS {
                std::mem::swap(&mut self.young, &mut self.old);
                self.young.clear();
            }
            self.young.insert(key);
        }
        is_one_off
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_streak_of_new_shapes_makes_one_offs_and_they_stay_so() {
        let mut churn = Churn::NONE;
        let first: Vec<bool> = (0..10).map(|key| churn.is_one_off("i,i", key, false)).collect();
        assert_eq!(first.iter().position(|&is_one_off| is_one_off), Some(STREAK.into()));
        assert!(!churn.is_one_off("ij,j", 100, false));
        assert!(churn.is_one_off("i,i", 9, false));
        // A shape has come again, so the next new one may too.
        assert!(!churn.is_one_off("i,i", 10, false));
        assert!(!churn.is_one_off("i,i", 10, true));
        assert!(churn.is_one_off("i,i", 8, false));
    }
}

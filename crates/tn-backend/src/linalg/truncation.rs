//! Which singular values a truncated SVD keeps.

/// Limits on the singular values that are kept. The strictest wins, and one value always stays.
///
/// The default keeps all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Truncation {
    /// Keeps at most this many values.
    pub max_extent: Option<usize>,
    /// Drops the values below this.
    pub abs_cutoff: f64,
    /// Drops the values below this share of the largest.
    pub rel_cutoff: f64,
    /// Drops the least values while their share of the sum of squares stays below this.
    pub discarded_weight_cutoff: f64,
}

impl Truncation {
    /// How many of these descending values are kept.
    pub fn kept(&self, values: &[f64]) -> usize {
        self.kept_of_leading(values, 0.0)
    }

    /// As [`kept`](Self::kept), where only the leading values are known, and the others have the norm `rest`.
    pub fn kept_of_leading(&self, values: &[f64], rest: f64) -> usize {
        let largest = values.first().copied().unwrap_or(0.0);
        let least = self.abs_cutoff.max(self.rel_cutoff * largest);
        let mut kept = values.partition_point(|&value| value >= least);
        if self.discarded_weight_cutoff > 0.0 {
            // Squares are relative to the largest, so that none overflows.
            let unit = if largest > 0.0 { largest } else { 1.0 };
            let tails = values.iter().rev().scan((rest / unit).powi(2), |tail, value| {
                *tail += (value / unit).powi(2);
                Some(*tail)
            });
            let total = tails.clone().last().unwrap_or(0.0).max(1.0);
            let light = tails.take_while(|tail| tail / total < self.discarded_weight_cutoff).count();
            kept = kept.min(values.len() - light);
        }
        kept.min(self.max_extent.unwrap_or(usize::MAX)).max(1).min(values.len())
    }
}

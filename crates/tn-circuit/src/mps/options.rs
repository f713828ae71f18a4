//! The limits on a state's bonds.

use tn::linalg::SvdDriver;

use crate::{Error, ErrorKind, Result};

/// How far a matrix product state is truncated. The stricter limit wins, and one Schmidt value always stays.
///
/// By default only rounding noise is dropped, so the state is exact and its bonds grow as far as they must.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct MpsOptions {
    pub(super) max_extent: Option<usize>,
    pub(super) discarded_weight_cutoff: f64,
    pub(super) driver: Option<SvdDriver>,
}

impl MpsOptions {
    /// No truncation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps at most this many Schmidt values on each bond.
    pub fn max_extent(self, extent: usize) -> Self {
        Self { max_extent: Some(extent), ..self }
    }

    /// Each split drops its least Schmidt values while their share of the sum of squares stays below this.
    pub fn discarded_weight_cutoff(self, discarded_weight_cutoff: f64) -> Self {
        Self { discarded_weight_cutoff, ..self }
    }

    /// Splits by this driver of the SVD, in place of the one that the device prefers for each matrix.
    /// A GPU's randomized [`Gesvdr`](SvdDriver::Gesvdr) needs a `max_extent`.
    pub fn driver(self, driver: SvdDriver) -> Self {
        Self { driver: Some(driver), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.driver == Some(SvdDriver::Gesvdr) && self.max_extent.is_none() {
            return Err(Error::Query(
                ErrorKind::InvalidArgument,
                "the driver gesvdr needs max_extent".into(),
            ));
        }
        if self.max_extent == Some(0) {
            return Err(Error::Query(ErrorKind::InvalidArgument, "max_extent must be at least 1".into()));
        }
        let cutoff = self.discarded_weight_cutoff;
        if !(0.0..=1.0).contains(&cutoff) {
            return Err(Error::Query(
                ErrorKind::InvalidArgument,
                format!("discarded_weight_cutoff must be from 0 to 1, not {cutoff}"),
            ));
        }
        Ok(())
    }
}

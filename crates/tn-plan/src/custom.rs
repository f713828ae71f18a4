//! A search from outside this crate.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::{Error, Path, Plan, Result, Structure};

type Search = dyn Fn(&Structure) -> Result<Plan> + Send + Sync;

/// The caller's own search, as [`OptimizerOptions::path`](crate::OptimizerOptions::path). It serves where the
/// network is made out of the caller's sight, as that of a circuit is.
///
/// ```
/// use tn_plan::{Context, CustomSearch, Expression, OptimizerOptions, Plan, optimize};
///
/// let first_two = CustomSearch::new(|network| Plan::from_path(network, &vec![[0, 1]; network.num_operands() - 1]));
/// let structure = Expression::parse("ij,jk,kl->il")?.bind(&[[100, 2], [2, 100], [100, 2]])?;
/// let info = optimize(&structure, &OptimizerOptions::new().path(first_two), &Context::new())?;
/// assert_eq!(info.path(), [[0, 1], [0, 1]]);
/// # Ok::<(), tn_plan::Error>(())
/// ```
#[derive(Clone)]
pub struct CustomSearch(Arc<AssertUnwindSafe<Box<Search>>>);

impl CustomSearch {
    /// `search` is called once for each plan, on the thread that asks for it.
    pub fn new(search: impl Fn(&Structure) -> Result<Plan> + Send + Sync + 'static) -> Self {
        Self(Arc::new(AssertUnwindSafe(Box::new(search))))
    }

    pub(crate) fn run(&self, structure: &Structure) -> Result<Plan> {
        let plan = (self.0.0)(structure)?;
        if plan.structure() != structure {
            return Err(Error::Path("the custom search gave a plan for another network".into()));
        }
        Ok(plan)
    }
}

/// A search equals its clones and nothing else.
impl PartialEq for CustomSearch {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for CustomSearch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CustomSearch").finish_non_exhaustive()
    }
}

impl From<CustomSearch> for Path {
    fn from(search: CustomSearch) -> Self {
        Self::Custom(search)
    }
}

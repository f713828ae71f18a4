//! Other libraries' optimisers, which the search calls once it knows the network.

use std::cell::Cell;

use pyo3::prelude::*;
use tn::plan::{CustomSearch, Error, Plan, Slice, Structure};

thread_local! {
    /// What a finder raised. The library's errors cannot carry an exception, so it waits here.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The exception with which a finder has just ended a search on this thread.
pub(crate) fn take_raised() -> Option<PyErr> {
    RAISED.take()
}

/// A search that calls `finder`, which is a `Finder` of `python/tn/_foreign.py`.
pub(crate) fn search(finder: Py<PyAny>) -> CustomSearch {
    CustomSearch::new(move |structure| {
        let arguments = (axes(structure), structure.output().to_vec(), structure.extents().to_vec());
        let found = Python::attach(|py| finder.call1(py, arguments)?.extract(py));
        let (path, sliced): (Vec<Vec<usize>>, Vec<usize>) = found.map_err(|raised| {
            RAISED.set(Some(raised));
            Error::Path("the optimiser raised an exception".into())
        })?;
        Plan::from_path(structure, &path)?
            .with_slices(sliced.into_iter().map(|mode| Slice { mode, extent: 1 }))
    })
}

/// The mode of each axis of each operand, or `None` where the axis is broadcast.
fn axes(structure: &Structure) -> Vec<Vec<Option<usize>>> {
    let axes_of = |operand| {
        let modes = structure.modes(operand).iter().enumerate();
        modes.map(|(axis, &mode)| (!structure.is_broadcast(operand, axis)).then_some(mode)).collect()
    };
    (0..structure.num_operands()).map(axes_of).collect()
}

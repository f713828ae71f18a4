//! Working memory whose allocation can fail.

use faer::Mat;
use faer::dyn_stack::{MemBuffer, StackReq};
use faer::traits::ComplexField;
use faer::traits::math_utils::zero;
use tn_backend::{Error, Result};

/// The memory that one of faer's routines asks for.
pub(crate) fn scratch(request: StackReq) -> Result<MemBuffer> {
    let full = |_| Error::OutOfMemory { bytes: request.size_bytes() as u128, memory: "host".into() };
    MemBuffer::try_new(request).map_err(full)
}

/// A column-major matrix of zeros.
pub(crate) fn zeros<T: ComplexField>(rows: usize, columns: usize) -> Result<Mat<T>> {
    let bytes = rows as u128 * columns as u128 * size_of::<T>() as u128;
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).map_err(|_| Error::OutOfMemory { bytes, memory: "host".into() })?;
    matrix.resize_with(rows, columns, |_, _| zero());
    Ok(matrix)
}

/// An empty vector with room for this many elements.
pub(crate) fn reserved<T>(count: usize) -> Result<Vec<T>> {
    let bytes = count as u128 * size_of::<T>() as u128;
    let mut vector = Vec::new();
    vector.try_reserve_exact(count).map_err(|_| Error::OutOfMemory { bytes, memory: "host".into() })?;
    Ok(vector)
}

//! The handlers that XLA calls from a compiled JAX program. They work in XLA's buffers, and never take the GIL.

mod abi;
mod batch;
mod call;
mod contraction;
mod energy;
mod factors;
mod failure;
mod pages;
mod recipe;
mod registry;
mod subnormals;

use std::ffi::c_void;
use std::ptr::NonNull;

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

pub(crate) use contraction::{xla_passes, xla_plan};
pub(crate) use energy::publish_energy;

/// A function of a `Call` as the C function that XLA calls.
macro_rules! handler {
    ($function:path) => {{
        unsafe extern "C" fn entry(frame: *mut abi::CallFrame) -> *mut c_void {
            // SAFETY: only XLA calls this. `tn.jax` registers it for the CPU, and asks for default layouts.
            unsafe { call::serve(frame, $function) }
        }
        entry
    }};
}

const HANDLERS: &[(&str, abi::Handler)] = &[
    ("tn_backward", handler!(contraction::backward)),
    ("tn_forward", handler!(contraction::forward)),
    ("tn_energy", handler!(energy::evaluate)),
    ("tn_qr", handler!(factors::qr)),
    ("tn_svd", handler!(factors::svd)),
];

/// A capsule of each handler by its name, for `jax.ffi.register_ffi_target`.
#[pyfunction]
pub(crate) fn xla_handlers(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let capsules = PyDict::new(py);
    for &(name, handler) in HANDLERS {
        let pointer = NonNull::new(handler as *mut c_void).expect("a function's address is not null");
        // SAFETY: the function lasts as long as this library, which Python never unloads.
        let capsule = unsafe { PyCapsule::new_with_pointer(py, pointer, c"xla._CUSTOM_CALL_TARGET") }?;
        capsules.set_item(name, capsule)?;
    }
    Ok(capsules)
}

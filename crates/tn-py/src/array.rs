//! NumPy arrays as tn's views, and tn's tensors as NumPy arrays, without copies.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use numpy::npyffi::{self, NPY_ARRAY_ALIGNED, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::SmallVec;
use tn::backend::{Buffer, OwnedView, View, ViewMut, with_element};
use tn::{DType, Operand, Tensor, TensorView, TensorViewMut};

use crate::error::Result;

pub(crate) type Array<'py> = Bound<'py, PyUntypedArray>;
type Strides = SmallVec<[isize; 8]>;

/// The alignment of workspace: a cache line, which holds the widest vector.
pub(crate) const ALIGNMENT: usize = 64;

/// The owner of the memory of an array that tn made.
#[pyclass(frozen, module = "tn._tn")]
struct Storage(#[expect(dead_code, reason = "it is held for its memory")] Tensor);

fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    if descr.is_native_byteorder() == Some(false) {
        return None;
    }
    // The letter, not the kind: types of other packages, and long doubles, share kinds with these.
    Some(match (descr.char(), descr.itemsize()) {
        (b'b', 1) => DType::I8,
        (b'h', 2) => DType::I16,
        (b'i' | b'l', 4) => DType::I32,
        (b'l' | b'q', 8) => DType::I64,
        (b'B', 1) => DType::U8,
        (b'H', 2) => DType::U16,
        (b'I' | b'L', 4) => DType::U32,
        (b'L' | b'Q', 8) => DType::U64,
        (b'f', 4) => DType::F32,
        (b'd', 8) => DType::F64,
        (b'F', 8) => DType::C64,
        (b'D', 16) => DType::C128,
        _ => return None,
    })
}

fn data_and_flags(array: &Array<'_>) -> (*mut u8, c_int) {
    // SAFETY: the pointer is that of a live array.
    let array = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    (array.data.cast(), array.flags)
}

/// The type and the strides in elements, if tn can address the array where it lies.
fn addressing(array: &Array<'_>) -> Option<(DType, Strides)> {
    let dtype = dtype_of(&array.dtype()).filter(|_| data_and_flags(array).1 & NPY_ARRAY_ALIGNED != 0)?;
    let size = dtype.size() as isize;
    let strides = array.strides().iter().map(|&bytes| (bytes % size == 0).then_some(bytes / size));
    Some((dtype, strides.collect::<Option<_>>()?))
}

fn unaddressable(array: &Array<'_>) -> PyErr {
    PyTypeError::new_err(format!("tn cannot address this array of type {}", array.dtype()))
}

/// Borrows an array. As in NumPy itself, a Python program that writes to an array while another of its
/// threads computes on it gets unspecified values.
pub(crate) fn view<'a>(array: &'a Array<'_>) -> Result<TensorView<'a>> {
    let (dtype, strides) = addressing(array).ok_or_else(|| unaddressable(array))?;
    // SAFETY: NumPy keeps every element of a live array within one initialised allocation, and the
    // view borrows the reference that keeps the array alive.
    Ok(unsafe { View::from_raw_parts(data_and_flags(array).0, dtype, array.shape(), &strides) }?.into())
}

/// An operand that reads an array in place, and holds a reference to it.
pub(crate) fn operand(array: &Array<'_>) -> Result<Operand<'static>> {
    // SAFETY: the reference keeps the elements allocated. They are viewed only during a call of tn,
    // when the rule in the comment of `view` holds.
    Ok(unsafe { OwnedView::new(view(array)?.raw(), array.clone().unbind()) }?.into())
}

/// Borrows an array for writing. `None` if that cannot be done in place, or if it may share memory with
/// one of `inputs`.
pub(crate) fn view_mut<'a>(array: &'a Array<'_>, inputs: &[TensorView<'_>]) -> Option<TensorViewMut<'a>> {
    let ((data, flags), (dtype, strides)) = (data_and_flags(array), addressing(array)?);
    let own = addresses(&view(array).ok()?)?;
    let apart =
        |input| addresses(input).is_some_and(|input| input.end <= own.start || own.end <= input.start);
    if flags & NPY_ARRAY_WRITEABLE == 0 || !inputs.iter().all(apart) {
        return None;
    }
    // SAFETY: as in `view`; the array is writable, and the call's other views lie elsewhere.
    unsafe { ViewMut::from_raw_parts(data, dtype, array.shape(), &strides) }.ok().map(Into::into)
}

/// The addresses from a view's lowest element to the end of its highest.
fn addresses(view: &TensorView<'_>) -> Option<std::ops::Range<usize>> {
    let (layout, size) = (view.layout(), view.dtype().size());
    if layout.is_empty() {
        return Some(0..0);
    }
    let base = view.raw().host_ptr().ok()?.addr() - layout.offset() * size;
    Some(base + layout.span().start * size..base + layout.span().end * size)
}

/// Takes the aligned part of a packed, writable array of bytes as workspace.
pub(crate) fn workspace(array: Array<'_>) -> PyResult<Buffer> {
    let (data, flags) = data_and_flags(&array);
    let (skip, bytes) = (data.align_offset(ALIGNMENT), array.len() * array.dtype().itemsize());
    let usable = flags & NPY_ARRAY_WRITEABLE != 0 && array.is_contiguous() && skip <= bytes;
    let start = NonNull::new(data.wrapping_add(skip)).filter(|_| usable);
    let start =
        start.ok_or_else(|| PyValueError::new_err("memalloc must return writable, contiguous memory"))?;
    // SAFETY: the bytes are the array's, which the buffer keeps alive, and the allocator has handed them over.
    Ok(unsafe { Buffer::from_raw_parts(start, bytes - skip, array.unbind()) })
}

/// An array that owns the tensor's memory.
pub(crate) fn from_tensor(py: Python<'_>, mut tensor: Tensor) -> Result<Array<'_>> {
    let data = tensor.view_mut()?.into_raw().host_ptr()?;
    let (dtype, layout) = (tensor.dtype(), tensor.layout());
    let shape = SmallVec::<[usize; 8]>::from_slice(layout.shape());
    let strides: Strides =
        layout.strides().iter().map(|stride| stride.wrapping_mul(dtype.size() as isize)).collect();
    let descr = with_element!(dtype, T => numpy::dtype::<T>(py));
    let owner = Bound::new(py, Storage(tensor))?.into_any();
    // SAFETY: the layout is the tensor's, whose storage `view_mut` made its own.
    Ok(unsafe { new_array(owner, descr, data, NPY_ARRAY_WRITEABLE, &shape, &strides) }?)
}

/// A view of `array` whose axis `i` walks all the axes in `axes[i]` together.
pub(crate) fn walking<'py>(array: &Array<'py>, axes: &[Vec<usize>]) -> PyResult<Array<'py>> {
    let (data, flags) = data_and_flags(array);
    let extent = |group: &Vec<usize>| group.iter().map(|&axis| array.shape()[axis]).min().unwrap_or(1);
    let stride =
        |group: &Vec<usize>| group.iter().fold(0_isize, |sum, &axis| sum.wrapping_add(array.strides()[axis]));
    let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().map(|group| (extent(group), stride(group))).unzip();
    let mut used = axes.concat();
    used.sort_unstable();
    assert!(used.is_sorted_by(|a, b| a < b), "an axis is walked once");
    // SAFETY: each of the array's axes is walked at most once, and no further than its extent.
    unsafe {
        new_array(
            array.clone().into_any(),
            array.dtype(),
            data,
            flags & NPY_ARRAY_WRITEABLE,
            &shape,
            &strides,
        )
    }
}

/// # Safety
/// Every element must lie in memory that `owner` keeps alive.
unsafe fn new_array<'py>(
    owner: Bound<'py, PyAny>,
    descr: Bound<'py, PyArrayDescr>,
    data: *mut u8,
    flags: c_int,
    shape: &[usize],
    byte_strides: &[isize],
) -> PyResult<Array<'py>> {
    let py = owner.py();
    // SAFETY: NumPy only reads the shape and the strides, and takes over `descr` and `owner`.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descr.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_ptr().cast_mut().cast(),
            byte_strides.as_ptr().cast_mut().cast(),
            data.cast(),
            flags,
            ptr::null_mut(),
        );
        let array: Array<'py> = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked();
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

//! The elements of a result as text. They are written as they are read, so printing needs no second copy.

use std::io::{self, Write};

use tn::backend::with_element;
use tn::{Scalar, TensorView};

/// Elements are fetched from their device this many at a time. More make fewer calls, but take more memory.
const CHUNK_ELEMENTS: usize = 1 << 14;

/// Calls `visit` with the position and the value of each element of a packed tensor, in C order.
pub(crate) fn for_each(
    tensor: &TensorView<'_>,
    mut visit: impl FnMut(usize, Scalar) -> io::Result<()>,
) -> io::Result<()> {
    let flat = tensor.reshape(&[tensor.len()]).map_err(io::Error::other)?;
    for start in (0..flat.len()).step_by(CHUNK_ELEMENTS) {
        let end = flat.len().min(start + CHUNK_ELEMENTS);
        let values =
            flat.narrow(0, start..end).and_then(|chunk| scalars(&chunk)).map_err(io::Error::other)?;
        (start..end).zip(values).try_for_each(|(position, value)| visit(position, value))?;
    }
    Ok(())
}

fn scalars(tensor: &TensorView<'_>) -> tn::Result<Vec<Scalar>> {
    with_element!(tensor.dtype(), T => Ok(tensor.to_vec::<T>()?.into_iter().map(Scalar::from).collect()))
}

/// Writes a packed tensor as nested JSON lists, or as a bare element if it has no axes.
pub(crate) fn write_json<W: Write>(
    out: &mut W,
    tensor: &TensorView<'_>,
    write_element: fn(&mut W, Scalar) -> io::Result<()>,
) -> io::Result<()> {
    if tensor.is_empty() {
        return out.write_all(b"[]");
    }
    // The elements in one list at each depth, from the innermost.
    let mut list_sizes = Vec::new();
    for &extent in tensor.shape().iter().rev() {
        list_sizes.push(extent * list_sizes.last().unwrap_or(&1));
    }
    let lists_starting_at =
        |position: usize| list_sizes.iter().take_while(move |&&size| position.is_multiple_of(size));
    for_each(tensor, |position, value| {
        if position > 0 {
            out.write_all(b",")?;
        }
        lists_starting_at(position).try_for_each(|_| out.write_all(b"["))?;
        write_element(out, value)?;
        lists_starting_at(position + 1).try_for_each(|_| out.write_all(b"]"))
    })
}

/// Writes a number as JSON. A complex one is `[re, im]`.
pub(crate) fn write_number(out: &mut impl Write, value: Scalar) -> io::Result<()> {
    match value {
        Scalar::Integer(value) => write!(out, "{value}"),
        Scalar::Real(value) if value.is_finite() => Ok(serde_json::to_writer(out, &value)?),
        // JSON has no number for an infinity or NaN, so those are the strings `inf`, `-inf` and `NaN`.
        Scalar::Real(value) => write!(out, "\"{value}\""),
        Scalar::Complex(value) => {
            out.write_all(b"[")?;
            write_number(out, Scalar::Real(value.re))?;
            out.write_all(b",")?;
            write_number(out, Scalar::Real(value.im))?;
            out.write_all(b"]")
        }
    }
}

/// Writes the JSON object `report` on one line, with one more key whose value is too long to hold in memory.
pub(crate) fn write_report<W: Write>(
    out: &mut W,
    report: &serde_json::Value,
    key: &str,
    write_value: impl FnOnce(&mut W) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(b"{")?;
    for (key, value) in report.as_object().into_iter().flatten() {
        write!(out, "\"{key}\":{value},")?;
    }
    write!(out, "\"{key}\":")?;
    write_value(out)?;
    out.write_all(b"}\n")
}

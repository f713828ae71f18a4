//! Tensors written as NumPy writes arrays, in C order.

use std::io::{self, Seek, Write};
use std::path::Path;

use npyz::{Endianness, WriteOptions, WriterBuilder};
use tn::backend::with_element;
use tn::{Scaled, Tensor, TensorView};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::CHUNK_BYTES;
use super::read::type_char;
use crate::{Result, write_file};

/// Writes a tensor of any layout, from any device, as an npy file.
pub fn write_npy<'a>(path: impl AsRef<Path>, tensor: impl Into<TensorView<'a>>) -> Result<()> {
    write_file(path.as_ref(), |file| write_array(file, &tensor.into()))
}

/// Writes an npy file of booleans, which are true where the tensor is not 0.
pub fn write_npy_mask<'a>(path: impl AsRef<Path>, tensor: impl Into<TensorView<'a>>) -> Result<()> {
    write_file(path.as_ref(), |file| write_mask(file, &tensor.into()))
}

/// Writes tensors as `numpy.savez` writes arrays that have no names.
pub fn write_npz<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item: Into<TensorView<'a>>>,
) -> Result<()> {
    write_file(path.as_ref(), |file| write_archive(file, None, tensors.into_iter().map(Into::into)))
}

/// Writes what [`write_npy_mask`] writes, as the one array of an npz file.
pub fn write_npz_mask<'a>(path: impl AsRef<Path>, tensor: impl Into<TensorView<'a>>) -> Result<()> {
    write_file(path.as_ref(), |file| {
        let mut archive = ZipWriter::new(file);
        write_mask(start_entry(&mut archive, "arr_0.npy")?, &tensor.into())?;
        Ok(archive.finish().map(drop)?)
    })
}

/// Writes an npz file with the arrays `mantissa` and `exponent`, which stand for `mantissa * 2^exponent`.
pub fn write_npz_scaled(path: impl AsRef<Path>, scaled: &Scaled) -> Result<()> {
    let exponent = Tensor::from_vec(vec![scaled.exponent], &[])?;
    write_file(path.as_ref(), |file| {
        let mut archive = ZipWriter::new(file);
        write_array(start_entry(&mut archive, "mantissa.npy")?, &scaled.mantissa.view())?;
        write_array(start_entry(&mut archive, "exponent.npy")?, &exponent.view())?;
        Ok(archive.finish().map(drop)?)
    })
}

/// An npz archive, with a (name, contents) entry before the arrays if given.
pub(crate) fn write_archive<'a>(
    file: impl Write + Seek,
    first: Option<(&str, &[u8])>,
    tensors: impl Iterator<Item = TensorView<'a>>,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(file);
    if let Some((name, contents)) = first {
        start_entry(&mut archive, name)?.write_all(contents)?;
    }
    for (number, tensor) in tensors.enumerate() {
        write_array(start_entry(&mut archive, &format!("arr_{number}.npy"))?, &tensor)?;
    }
    Ok(archive.finish().map(drop)?)
}

/// Starts an entry that is not compressed and may be of any size, and returns where to write it.
fn start_entry<'z, W: Write + Seek>(
    archive: &'z mut ZipWriter<W>,
    name: &str,
) -> io::Result<&'z mut ZipWriter<W>> {
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file(name, options.large_file(true))?;
    Ok(archive)
}

fn write_mask(file: &mut impl Write, tensor: &TensorView<'_>) -> io::Result<()> {
    write_header(file, "|b1", tensor.shape())?;
    for_each_chunk(tensor, &mut |bytes| {
        with_element!(tensor.dtype(), T => {
            let values: &[T] = bytemuck::cast_slice(bytes);
            let flags = values.iter().map(|&value| u8::from(value != <T as tn::Element>::ZERO));
            file.write_all(&flags.collect::<Vec<_>>())
        })
    })
}

fn write_array(file: &mut impl Write, tensor: &TensorView<'_>) -> io::Result<()> {
    let dtype = tensor.dtype();
    let order = if dtype.size() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    write_header(
        file,
        &format!("{}{}{}", order.to_str(), type_char(dtype).to_str(), dtype.size()),
        tensor.shape(),
    )?;
    for_each_chunk(tensor, &mut |bytes| file.write_all(bytes))
}

fn write_header(file: &mut impl Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let dtype = npyz::DType::Plain(descr.parse().map_err(io::Error::other)?);
    let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(file).write_header_only().map(drop)
}

/// Passes the bytes of the elements in logical order, a bounded number at a time.
pub(crate) fn for_each_chunk(
    tensor: &TensorView<'_>,
    visit: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let bytes = tensor.layout().len() * tensor.dtype().size();
    // Halving the slowest axis that has more than one index keeps the order, and nests 64 deep at most.
    if let Some(axis) = tensor.shape().iter().position(|&extent| extent > 1).filter(|_| bytes > CHUNK_BYTES) {
        let extent = tensor.shape()[axis];
        let half = |range| tensor.narrow(axis, range).map_err(io::Error::other);
        for_each_chunk(&half(0..extent / 2)?, visit)?;
        return for_each_chunk(&half(extent / 2..extent)?, visit);
    }
    with_element!(tensor.dtype(), T => visit(bytemuck::cast_slice(&tensor.to_vec::<T>().map_err(io::Error::other)?)))
}

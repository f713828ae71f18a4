//! Partial sums as MPI messages: a list of numbers, then the bytes of each tensor.

use mpi::topology::Process;
use mpi::traits::{Destination, Equivalence, Root, Source};
use tn::backend::with_element;
use tn::{Accumulator, DType, Device, PartialSum, Result, Scaled, Semiring, Tensor};

/// MPI counts in `i32`, so a tensor goes in messages of at most this many bytes.
const MESSAGE_BYTES: usize = 1 << 28;

/// The semiring, type and shapes of a task's sums, which every rank knows.
pub(crate) struct Form {
    semiring: Semiring,
    dtype: DType,
    shapes: Vec<Vec<usize>>,
}

impl Form {
    pub(crate) fn of(accumulator: &Accumulator<'_>) -> Self {
        Self {
            semiring: accumulator.semiring(),
            dtype: accumulator.dtype(),
            shapes: accumulator.shapes().map(<[usize]>::to_vec).collect(),
        }
    }

    /// The sum that `words` describe, with its tensors filled by `read`.
    fn decode(&self, words: &[u64], mut read: impl FnMut(&mut [u8])) -> Result<PartialSum> {
        let (exponents, ends) = words[1..].split_at(words[0] as usize);
        let sum = |(shape, &exponent): (&Vec<usize>, &u64)| {
            let mut mantissa = Tensor::empty(shape, self.dtype, &Device::default())?;
            let bytes =
                with_element!(self.dtype, T => bytemuck::cast_slice_mut(mantissa.as_mut_slice::<T>()?));
            bytes.chunks_mut(MESSAGE_BYTES).for_each(&mut read);
            Ok(Scaled { mantissa, exponent: exponent.cast_signed() })
        };
        let sums = self.shapes.iter().zip(exponents).map(sum).collect::<Result<_>>()?;
        Ok(PartialSum::new(ends.chunks_exact(2).map(|ends| ends[0]..ends[1]).collect(), sums)
            .over(self.semiring))
    }
}

/// The number of tensors, their exponents, and the ends of each range of slices.
fn words(sum: &PartialSum) -> Vec<u64> {
    let exponents = sum.sums.iter().map(|sum| sum.exponent.cast_unsigned());
    let ends = sum.slices.ranges().iter().flat_map(|range| [range.start, range.end]);
    [sum.sums.len() as u64].into_iter().chain(exponents).chain(ends).collect()
}

/// Passes the bytes of each tensor, a message at a time.
fn write(sum: &mut PartialSum, mut write: impl FnMut(&mut [u8])) -> Result<()> {
    for Scaled { mantissa, .. } in &mut sum.sums {
        *mantissa = mantissa.to_device(&Device::default())?;
        let bytes =
            with_element!(mantissa.dtype(), T => bytemuck::cast_slice_mut(mantissa.as_mut_slice::<T>()?));
        bytes.chunks_mut(MESSAGE_BYTES).for_each(&mut write);
    }
    Ok(())
}

pub(crate) fn send(to: &Process<'_>, mut sum: PartialSum) -> Result<()> {
    to.send(&words(&sum)[..]);
    write(&mut sum, |bytes| to.send(&*bytes))
}

pub(crate) fn receive(from: &Process<'_>, form: &Form) -> Result<PartialSum> {
    form.decode(&from.receive_vec().0, |bytes| _ = from.receive_into(bytes))
}

/// The sum that `root` alone passes in.
pub(crate) fn broadcast(root: &Process<'_>, sum: Option<PartialSum>, form: &Form) -> Result<PartialSum> {
    let mut words = sum.as_ref().map(words).unwrap_or_default();
    broadcast_vec(root, &mut words);
    match sum {
        Some(mut sum) => write(&mut sum, |bytes| root.broadcast_into(bytes)).map(|()| sum),
        None => form.decode(&words, |bytes| root.broadcast_into(bytes)),
    }
}

/// Makes every rank's vector that of `root`.
pub(crate) fn broadcast_vec<T: Equivalence + Clone + Default>(root: &Process<'_>, values: &mut Vec<T>) {
    let mut len = values.len() as u64;
    root.broadcast_into(&mut len);
    values.resize(len as usize, T::default());
    // Open MPI would take the address of an empty vector for `MPI_IN_PLACE`.
    if len > 0 {
        root.broadcast_into(&mut values[..]);
    }
}

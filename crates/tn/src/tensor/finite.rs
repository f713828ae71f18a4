//! The search for infinities and NaNs.

use tn_backend::with_element;

use crate::{Result, Scalar, TensorView};

/// A tensor with up to this many elements is copied to the host and read there. A higher bound starts
/// fewer sums on the device, but copies more.
const READ_DIRECTLY: usize = 1 << 12;

impl TensorView<'_> {
    /// Whether no element is infinite or NaN. A result that is not finite, from operands that are, has overflowed.
    ///
    /// ```
    /// let x = tn::Tensor::from(vec![1e200, 1e200]);
    /// assert!(x.view().is_finite()?);
    /// assert!(!tn::einsum("i,i->", [&x, &x])?.view().is_finite()?);
    /// # Ok::<(), tn::Error>(())
    /// ```
    pub fn is_finite(&self) -> Result<bool> {
        if self.dtype().is_integer() {
            return Ok(true);
        }
        if self.len() <= READ_DIRECTLY {
            return with_element!(self.dtype(), T => {
                Ok(self.to_vec::<T>()?.into_iter().all(|value| Scalar::from(value).to_complex().is_finite()))
            });
        }
        if self.sum()?.view().is_finite()? {
            return Ok(true);
        }
        // The sum of finite elements can overflow too, so each half is looked at alone.
        let axis = self.shape().iter().position(|&extent| extent > 1).expect("there are several elements");
        let extent = self.shape()[axis];
        Ok(self.narrow(axis, 0..extent / 2)?.is_finite()?
            && self.narrow(axis, extent / 2..extent)?.is_finite()?)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Complex32, Tensor};

    #[test]
    fn one_bad_element_is_found_among_others_whose_sum_overflows() {
        let is_finite = |values: &[Complex32]| {
            Tensor::from_vec(values.to_vec(), &[1, 3, 7001]).unwrap().view().is_finite().unwrap()
        };
        for fill in [1.0, f32::MAX] {
            let clean = vec![Complex32::new(fill, -fill); 3 * 7001];
            assert!(is_finite(&clean));
            for (at, bad) in [(0, f32::NAN), (10_500, f32::INFINITY), (21_002, f32::NEG_INFINITY)] {
                let mut values = clean.clone();
                values[at].im = bad;
                assert!(!is_finite(&values), "{bad} at {at}");
            }
        }
    }
}

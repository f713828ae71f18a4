//! The reference backend: each operation as its definition, one element at a time.

use crate::contraction::{Prepared, Program, ReferencePair};
use crate::element::scaled;
use crate::{
    Backend, Buffer, DType, Download, Element, Gather, Gemm, Info, Map, Op, Operand, Random, Reduce,
    Reduction, Result, Scalar, Scatter, Semiring, Upload, with_element,
};

/// A slow and plain host backend, which serves as the oracle for the others.
#[derive(Debug)]
pub struct Naive {
    info: Info,
}

impl Naive {
    /// The backend, with every type, operation and semiring.
    pub fn new() -> Self {
        let semirings = Semiring::ALL.to_vec();
        Self { info: Info { description: "plain loops".into(), semirings, ..Info::new("naive") } }
    }
}

impl Default for Naive {
    fn default() -> Self {
        Self::new()
    }
}

impl Backend for Naive {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, bytes: usize) -> Result<Buffer> {
        Buffer::host(bytes)
    }

    fn write(&self, upload: Upload<'_>) -> Result<()> {
        upload.run_on_host()
    }

    fn read(&self, download: Download<'_>) -> Result<()> {
        download.run_on_host()
    }

    fn map(&self, mut map: Map<'_>) -> Result<()> {
        let (op, compute) = (map.op(), map.compute_type());
        let (mut dst, operands) = map.parts();
        let mut readers = Vec::new();
        for operand in operands {
            readers.push(if let Operand::View(view, _) = operand { Some(view.scalars()?) } else { None });
        }
        dst.update(|old| {
            let mut values = [Scalar::ZERO; 3];
            for ((value, operand), reader) in values.iter_mut().zip(operands).zip(&mut readers) {
                *value = match operand {
                    Operand::Constant(constant) => *constant,
                    _ => reader
                        .as_mut()
                        .and_then(Iterator::next)
                        .unwrap_or(old)
                        .scaled(operand.scalar(), compute),
                };
            }
            op.apply(compute, values)
        })
    }

    fn reduce(&self, mut reduce: Reduce<'_>) -> Result<()> {
        let (reduction, compute) = (reduce.reduction(), reduce.compute_type());
        let (scale, count) = (reduce.scale(), reduce.count());
        // The widest type of the kind, so that the oracle is the more accurate side of a comparison.
        let wide = if compute.is_integer() { compute } else { compute.promote(DType::F64) };
        let apply = |op: Op, x, y| op.apply(wide, [x, y, Scalar::ZERO]);
        let (mut dst, src) = reduce.parts();
        let mut terms = src.scalars()?.map(|value| match value.scaled(scale, compute) {
            Scalar::Complex(value) if reduction.is_magnitude() => Scalar::Real(value.norm_sqr()),
            value if reduction.is_magnitude() => apply(Op::Mul, value, value),
            value => value,
        });
        dst.update(|_| {
            let total = pairwise(&mut terms, count, &|x, y| apply(reduction.combiner(), x, y));
            let total = total.unwrap_or(reduction.identity(compute));
            match reduction {
                Reduction::Mean => Scalar::Complex(total.to_complex() / count as f64),
                Reduction::Magnitude => Scalar::Real(total.to::<f64>().sqrt()),
                _ => total,
            }
            .cast(compute)
        })
    }

    fn gemm(&self, gemm: Gemm<'_>) -> Result<()> {
        with_element!(gemm.dtype(), T => multiply::<T>(gemm))
    }

    fn prepare(&self, program: &Program, _variants: &[usize]) -> Result<Box<dyn Prepared>> {
        Ok(Box::new(ReferencePair::new(program)?))
    }

    fn gather(&self, mut gather: Gather<'_>) -> Result<()> {
        let dtype = gather.parts().1.dtype();
        with_element!(dtype, T => gather.run_on_host::<T>())
    }

    fn scatter(&self, scatter: Scatter<'_>) -> Result<()> {
        scatter.run_on_host()
    }

    fn random(&self, mut random: Random<'_>) -> Result<()> {
        let mut values = (0..).map(random.sampler());
        random.dst().update(|old| values.next().unwrap_or(old))
    }
}

/// Combines the next `count` terms as a balanced tree.
fn pairwise(
    terms: &mut dyn Iterator<Item = Scalar>,
    count: usize,
    combine: &dyn Fn(Scalar, Scalar) -> Scalar,
) -> Option<Scalar> {
    match count {
        0 => None,
        1 => terms.next(),
        _ => {
            Some(combine(pairwise(terms, count / 2, combine)?, pairwise(terms, count - count / 2, combine)?))
        }
    }
}

fn multiply<T: Element>(mut gemm: Gemm<'_>) -> Result<()> {
    let [_, m, n, k] = gemm.extents();
    let (alpha, beta, conjugated) = (gemm.alpha().to::<T>(), gemm.beta().to::<T>(), gemm.conjugated());
    let (mut c, a, b) = gemm.parts();
    let read = |view: &crate::View<'_>, conjugate: bool| -> Result<Vec<T>> {
        Ok(view.iter::<T>()?.map(|value| if conjugate { value.conjugate() } else { value }).collect())
    };
    let (a, b) = (read(a, conjugated[0])?, read(b, conjugated[1])?);
    for (place, slot) in c.iter_mut::<T>()?.enumerate() {
        let (batch, row, column) = (place / (m * n), place / n, place % n);
        let sum =
            (0..k).fold(T::ZERO, |sum, p| sum.plus(a[row * k + p].times(b[(batch * k + p) * n + column])));
        let product = scaled(sum, alpha);
        *slot = if beta == T::ZERO { product } else { product.plus(scaled(*slot, beta)) };
    }
    Ok(())
}

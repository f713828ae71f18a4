//! Seeded random fills: the sequence of [`Random::sampler`], in vector loops for floating types.

use std::ops::Range;

use tn_backend::{Complex64, DType, Distribution, Random, Result, Scalar};

use super::chain::{Chain, Pass, Scratch};
use super::in_parallel;
use super::loops::each;
use super::math::{cos_sin_of_turns, double};
use super::tile::{Rows, Tiling, arrange, take, volume};
use crate::isa::Isa;
use crate::pool::Pool;
use crate::tiling::Address;

/// The elements of a tile, whose buffers stay in the first-level cache.
const TILE: usize = 512;

const DST: usize = 0;
/// The operand whose offsets are places in logical order.
const PLACE: usize = 1;

/// A sample is `origin + width * standard`, and at most `greatest`.
#[derive(Clone, Copy)]
struct Recipe {
    key: u64,
    origin: f64,
    width: f64,
    greatest: f64,
}

impl Recipe {
    #[inline(always)]
    fn unit(&self, place: u64, word: u64) -> f64 {
        Random::unit(Random::bits(self.key, 2 * place + word))
    }

    #[inline(always)]
    fn flat(&self, place: u64, word: u64) -> f64 {
        (self.origin + self.width * self.unit(place, word)).min(self.greatest)
    }

    #[inline(always)]
    fn gaussian<const FMA: bool>(&self, place: u64) -> Complex64 {
        let radius = self.width * (-double::ln::<FMA>(1.0 - self.unit(place, 0))).sqrt();
        let (cos, sin) = cos_sin_of_turns::<FMA>(self.unit(place, 1));
        Complex64::new(self.origin + radius * cos, radius * sin)
    }
}

/// The loop from places to `f64` or `c128` samples, if the type is floating.
fn vector_loop(distribution: Distribution, key: u64, dtype: DType, isa: Isa) -> Option<(Pass, Recipe)> {
    let (code, origin, width, greatest) = match distribution {
        _ if dtype.is_integer() => return None,
        Distribution::Gaussian { mean, variance } if dtype.is_complex() => {
            let code = each!(isa, FMA, |place: u64, recipe[0]: Recipe| -> Complex64 { recipe.gaussian::<FMA>(place) });
            (code, mean, variance.sqrt(), f64::INFINITY)
        }
        Distribution::Gaussian { mean, variance } => {
            let code =
                each!(isa, FMA, |place: u64, recipe[0]: Recipe| -> f64 { recipe.gaussian::<FMA>(place).re });
            (code, mean, (2.0 * variance).sqrt(), f64::INFINITY)
        }
        Distribution::Flat { min, max } => {
            let code = match dtype.is_complex() {
                true => {
                    each!(isa, |place: u64, recipe[0]: Recipe| -> [f64; 2] { [recipe.flat(place, 0), recipe.flat(place, 1)] })
                }
                false => each!(isa, |place: u64, recipe[0]: Recipe| -> f64 { recipe.flat(place, 0) }),
            };
            (code, min, max - min, Random::greatest_below(max, dtype))
        }
        _ => return None,
    };
    Some((Pass::new(code), Recipe { key, origin, width, greatest }))
}

pub(crate) fn random(mut random: Random<'_>, pool: &Pool, isa: Isa) -> Result<()> {
    let (distribution, key, sample) = (random.distribution(), random.key(), random.sampler());
    let mut dst = random.dst();
    let (start, dtype, layout, places) =
        (Address(dst.host_ptr()?), dst.dtype(), dst.layout(), dst.layout().packed());
    let vector = vector_loop(distribution, key, dtype, isa);
    if vector.is_none() && !dtype.is_integer() {
        return Err(tn_backend::Error::unsupported("tn-simd", format!("{distribution:?}")));
    }
    if layout.is_empty() {
        return Ok(());
    }
    let mut axes = arrange(layout.shape(), DST, |operand, axis| match operand {
        DST => layout.strides()[axis] * dtype.size() as isize,
        PLACE => places.strides()[axis],
        _ => 0,
    });
    let tiling = Tiling::new(take(&mut axes, TILE), &axes, |_| false);
    let (rows, starts) = (Rows::new(tiling.spans(), DST, dtype.size()), Rows::starts(tiling.spans(), PLACE));
    let (step, mut cast) = (tiling.spans()[0].axis.strides[PLACE], Chain::default());
    cast.cast(if dtype.is_integer() { DType::U64 } else { dtype.promote(DType::F64) }, dtype, isa);
    let work = |tiles: Range<usize>| {
        let mut scratch = Scratch::new(3, volume(tiling.spans()) * size_of::<Complex64>());
        let [spare, samples, output] = std::array::from_fn(|at| scratch.buffer(at));
        let mut words = Vec::<u64>::with_capacity(TILE);
        for tile in tiles.map(|number| tiling.tile(number)) {
            words.clear();
            for first in starts[..tile.rows].iter().map(|start| tile.offsets[PLACE] + start) {
                words.extend((0..tile.len as isize).map(|column| (first + column * step) as u64));
            }
            // SAFETY: each buffer has room for a tile, and this tile of the destination is this task's alone.
            unsafe {
                let values = if let Some((pass, recipe)) = &vector {
                    pass.run(
                        samples,
                        [words.as_ptr().cast(), std::ptr::from_ref(recipe).cast(), spare],
                        words.len(),
                    );
                    samples.cast_const()
                } else {
                    words.iter_mut().for_each(|word| *word = Scalar::to(sample(*word as usize)));
                    words.as_ptr().cast()
                };
                let values = cast.run(values, output, [spare, samples], words.len());
                rows.transfer::<true>(start.offset(tile.offsets[DST]), values.cast_mut(), &tile);
            }
        }
    };
    in_parallel(pool, tiling.count(|_| true), layout.len().saturating_mul(size_of::<Complex64>()), &work);
    Ok(())
}

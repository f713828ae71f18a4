//! Exact matrix products of integers, which wrap, and so are the same with and without a sign.

use std::marker::PhantomData;
use std::ops::Range;

use tn_backend::{Element, Gemm, Result};

use crate::elementwise::in_parallel;
use crate::isa::{ForRegister, Isa, Register, VectorKernel};
use crate::pool::Pool;
use crate::tiling::Address;

/// A task takes this many rows and columns of the result at a time. A larger block reuses each packed panel
/// more often, but leaves fewer tasks.
const BLOCK: [usize; 2] = [256, 256];
/// A packed panel covers this many summed indices. A deeper one means fewer passes over the result, but may
/// outgrow the first-level cache.
const DEPTH: usize = 256;
/// The rows of a panel's results that stay in registers.
const ROWS: usize = 4;
/// The columns of a panel.
const WIDTH: usize = 32;
/// With fewer rows or columns than these, packing costs more than it saves.
const LEAST: [usize; 2] = [2, 6];

/// A batch of matrices, with strides in elements.
#[derive(Clone, Copy)]
struct Matrices {
    first: Address,
    strides: [isize; 3],
}

impl Matrices {
    fn transposed(self) -> Self {
        Self { strides: [self.strides[0], self.strides[2], self.strides[1]], ..self }
    }

    #[inline(always)]
    fn at<T>(&self, batch: usize, row: usize, column: usize) -> *mut T {
        let [by_batch, by_row, by_column] = self.strides;
        self.first
            .0
            .cast::<T>()
            .wrapping_offset(batch as isize * by_batch + row as isize * by_row + column as isize * by_column)
    }
}

struct Product<T> {
    /// `[batch, m, n, k]`.
    extents: [usize; 4],
    operands: [Matrices; 3],
    alpha: T,
    beta: T,
}

pub(crate) fn gemm(gemm: &mut Gemm<'_>, pool: &Pool, isa: Isa) -> Result<()> {
    match gemm.dtype().size() {
        1 => multiply::<u8>(gemm, pool, isa),
        2 => multiply::<u16>(gemm, pool, isa),
        4 => multiply::<u32>(gemm, pool, isa),
        _ => multiply::<u64>(gemm, pool, isa),
    }
}

fn multiply<T: Element>(gemm: &mut Gemm<'_>, pool: &Pool, isa: Isa) -> Result<()> {
    let ([batch, m, n, k], alpha, beta) = (gemm.extents(), gemm.alpha().to(), gemm.beta().to());
    let (mut c, a, b) = gemm.parts();
    let describe = |first: *const u8, strides: &[isize]| Matrices {
        first: Address(first.cast_mut()),
        strides: [strides[0], strides[1], strides[2]],
    };
    let (a, b) =
        (describe(a.host_ptr()?, a.layout().strides()), describe(b.host_ptr()?, b.layout().strides()));
    let c = describe(c.host_ptr()?, c.layout().strides());
    // Vectors run along the columns, so there should be enough of them.
    let product = match n < WIDTH && m > n {
        true => Product::<T> {
            extents: [batch, n, m, k],
            operands: [b, a, c].map(Matrices::transposed),
            alpha,
            beta,
        },
        false => Product { extents: [batch, m, n, k], operands: [a, b, c], alpha, beta },
    };
    let (code, [down, across]) = (isa.with(Blocks(PhantomData)), product.blocks());
    // SAFETY: the descriptor checked the views, `Isa` chose the code, and tasks write different blocks.
    let work = |blocks| unsafe { code(&mut (&product, blocks)) };
    in_parallel(pool, batch * down * across, (batch * m * n).saturating_mul(k), &work);
    Ok(())
}

struct Blocks<T>(PhantomData<T>);

impl<T: Element> ForRegister for Blocks<T> {
    type Output = for<'a> unsafe fn(&mut (&'a Product<T>, Range<usize>));

    fn call<R: Register>(self) -> Self::Output {
        // SAFETY: `Isa` chose the register. The pointer's type is `unsafe`, and its one caller, `multiply`,
        // passes checked views.
        |arguments| unsafe { R::enter::<Self>(arguments) }
    }
}

impl<T: Element> VectorKernel for Blocks<T> {
    type Arguments<'a> = (&'a Product<T>, Range<usize>);

    /// The operands must be valid, and nothing else may touch these blocks of the result.
    #[inline(always)]
    unsafe fn run<R: Register>((product, blocks): &mut Self::Arguments<'_>) {
        let ([_, m, n, _], [down, across]) = (product.extents, product.blocks());
        let mut panel = Vec::new();
        for block in blocks {
            let (batch, top, left) =
                (block / (down * across), block / across % down * BLOCK[0], block % across * BLOCK[1]);
            let (rows, columns) = (top..m.min(top + BLOCK[0]), left..n.min(left + BLOCK[1]));
            // SAFETY: the rows and columns are clipped to the extents that `Gemm::new` checked, and
            // `multiply` gives each block to one task.
            unsafe {
                if m < LEAST[0] && product.operands[1].strides[2] != 1 || n < LEAST[1] {
                    product.by_dots(batch, rows, columns);
                } else {
                    product.by_panels(batch, rows, columns, &mut panel);
                }
            }
        }
    }
}

impl<T: Element> Product<T> {
    fn blocks(&self) -> [usize; 2] {
        [self.extents[1].div_ceil(BLOCK[0]), self.extents[2].div_ceil(BLOCK[1])]
    }

    /// # Safety
    /// As for [`Blocks::run`], and the batch, rows and columns are those of one of its blocks.
    #[inline(always)]
    unsafe fn by_dots(&self, batch: usize, rows: Range<usize>, columns: Range<usize>) {
        let [a, b, c] = self.operands;
        for row in rows {
            for column in columns.clone() {
                let mut sum = T::ZERO;
                // SAFETY: every index is below its extent, which `Gemm::new` checked against the three views.
                unsafe {
                    for p in 0..self.extents[3] {
                        sum = sum.plus((*a.at::<T>(batch, row, p)).times(*b.at(batch, p, column)));
                    }
                    let slot = c.at::<T>(batch, row, column);
                    *slot = self.alpha.times(sum).plus(self.beta.times(*slot));
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::by_dots`].
    #[inline(always)]
    unsafe fn by_panels(
        &self,
        batch: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        panel: &mut Vec<[T; WIDTH]>,
    ) {
        let ([a, b, c], k) = (self.operands, self.extents[3]);
        // An empty sum still takes one pass, which applies beta.
        for start in (0..k.max(1)).step_by(DEPTH) {
            let beta = if start == 0 { self.beta } else { T::ONE };
            panel.resize(DEPTH.min(k - start), [T::ZERO; WIDTH]);
            for left in columns.clone().step_by(WIDTH) {
                let width = WIDTH.min(columns.end - left);
                // SAFETY: every index is below its extent, which `Gemm::new` checked against the three views.
                // Rows past the last repeat it, and are not stored.
                unsafe {
                    for (p, line) in panel.iter_mut().enumerate() {
                        for (column, value) in line[..width].iter_mut().enumerate() {
                            *value = *b.at(batch, start + p, left + column);
                        }
                    }
                    for top in rows.clone().step_by(ROWS) {
                        let firsts = std::array::from_fn(|row| {
                            a.at::<T>(batch, (top + row).min(rows.end - 1), start).cast_const()
                        });
                        for (row, sums) in (top..rows.end).zip(&panel_product(firsts, a.strides[2], panel)) {
                            for (column, &sum) in sums[..width].iter().enumerate() {
                                let slot = c.at::<T>(batch, row, left + column);
                                *slot = self.alpha.times(sum).plus(beta.times(*slot));
                            }
                        }
                    }
                }
            }
        }
    }
}

/// # Safety
/// Each row must have an element for each line of the panel, `stride` apart.
#[inline(always)]
unsafe fn panel_product<T: Element>(
    rows: [*const T; ROWS],
    stride: isize,
    panel: &[[T; WIDTH]],
) -> [[T; WIDTH]; ROWS] {
    let mut sums = [[T::ZERO; WIDTH]; ROWS];
    for (p, line) in panel.iter().enumerate() {
        for (sums, row) in sums.iter_mut().zip(rows) {
            // SAFETY: `by_panels` made the panel no longer than what is left of each row of `a`.
            let factor = unsafe { *row.offset(p as isize * stride) };
            for (sum, &value) in sums.iter_mut().zip(line) {
                *sum = sum.plus(factor.times(value));
            }
        }
    }
    sums
}

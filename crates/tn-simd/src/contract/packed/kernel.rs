//! The register kernel of a packed product: one panel of `b`, in the first-level cache, against all panels of `a`.
//!
//! It multiplies real numbers only. A complex column of `b` is two real ones, whose sums are combined at the end.
#![expect(clippy::needless_range_loop, reason = "loops over constant ranges unroll into registers")]

use std::ops::Range;

use tn_backend::Semiring;

use crate::contract::Number;
use crate::contract::finish::{Finish, Store};
use crate::isa::{Boolean, ForRegister, LINE, Over, Register, Tropical, VectorKernel, WORD, prefetch};

/// The real columns of a panel of `b`.
pub(super) const COLUMNS: usize = 6;
/// The terms in one round of the loop.
const UNROLLED: usize = 4;
/// The registers that another semiring needs beside its sums and vectors of `a`. With fewer, sums go to the stack.
const SPARE_REGISTERS: usize = 4;
/// From this many terms on, the result's lines are asked for before they are summed. Fewer would not hide the wait.
const PREFETCHING_TERMS: usize = 20;

/// The vectors of a panel of `a`, on a processor with so many registers. Three quarters of them then hold sums.
pub(super) const fn panel_vectors(registers: usize) -> usize {
    if registers >= 32 { 4 } else { 2 }
}

/// # Safety of the kernel
/// `a` holds a panel for every so many `rows`, and `b` one panel, each of `terms` terms. `c` is valid at every sum
/// of a row and a column, and nothing else touches those elements.
pub(super) struct Call<'a> {
    pub a: *const u8,
    pub a_panel_bytes: usize,
    pub b: *const u8,
    /// The next panel of `b` follows this many bytes later, and is fetched meanwhile.
    pub b_panel_bytes: usize,
    pub terms: usize,
    pub c: *mut u8,
    /// The offsets in `c`.
    pub rows: &'a [isize],
    pub columns: &'a [isize],
    /// For each vector of rows, whether it is whole and contiguous in `c`.
    pub is_contiguous: &'a [bool],
    pub finish: &'a Finish,
    pub store: Store,
}

pub(super) type Code = unsafe fn(&mut Call<'_>);

/// For `f64` if `D`, else `f32`; complex if `X`; over the first `N` real columns of a panel.
struct Panels<const D: bool, const X: bool, const N: usize>;

impl<const D: bool, const X: bool, const N: usize> Panels<D, X, N> {
    const REAL_BYTES: usize = if D { 8 } else { 4 };
    const PARTS: usize = if X { 2 } else { 1 };

    /// Adds one term to the sums of some columns.
    ///
    /// # Safety
    /// `a` is valid for `M` vectors, and `b` for `N` real numbers.
    #[inline(always)]
    unsafe fn add_term<R: Register, const M: usize>(
        sums: &mut [[R; M]; N],
        a: *const u8,
        b: *const u8,
        columns: Range<usize>,
    ) {
        // SAFETY: this function requires the pointers' validity, and its caller has the instruction set.
        unsafe {
            let mut vectors = [R::zero(); M];
            for i in 0..M {
                vectors[i] = R::load(a.add(i * R::WORDS * WORD));
            }
            for j in columns {
                let factor = R::splat::<D>(b.add(j * Self::REAL_BYTES));
                for i in 0..M {
                    sums[j][i] = vectors[i].mul_add::<D>(factor, sums[j][i]).pinned();
                }
            }
        }
    }

    /// Adds all terms of a panel of `a` to the sums of some columns. Meanwhile it fetches from `next` on, in steps
    /// of `stride`.
    ///
    /// # Safety
    /// The [`Call`] is valid, and has that panel.
    #[inline(always)]
    unsafe fn add_terms<R: Register, const M: usize>(
        sums: &mut [[R; M]; N],
        columns: Range<usize>,
        call: &Call<'_>,
        panel: usize,
        next: &mut *const u8,
        stride: usize,
    ) {
        let a_term = panel_vectors(R::PHYSICAL_COUNT) * R::WORDS * WORD;
        let b_term = COLUMNS * Self::REAL_BYTES;
        // SAFETY: the call's panels hold `terms` terms.
        unsafe {
            let mut a = call.a.add(panel * call.a_panel_bytes);
            let mut b = call.b;
            for _ in 0..call.terms / UNROLLED {
                prefetch(*next);
                *next = next.wrapping_add(stride);
                for term in 0..UNROLLED {
                    Self::add_term(sums, a.add(term * a_term), b.add(term * b_term), columns.clone());
                }
                a = a.add(UNROLLED * a_term);
                b = b.add(UNROLLED * b_term);
            }
            for term in 0..call.terms % UNROLLED {
                Self::add_term(sums, a.add(term * a_term), b.add(term * b_term), columns.clone());
            }
        }
    }

    /// The sums of the first `M` vectors of a panel of `a`, with one for each complex column first.
    ///
    /// # Safety
    /// The [`Call`] is valid, and has that panel.
    #[inline(always)]
    unsafe fn sums<R: Register, const M: usize>(
        call: &Call<'_>,
        panel: usize,
        next: &mut *const u8,
        stride: usize,
    ) -> [[R; M]; N] {
        // SAFETY: this function requires what `add_terms` does.
        unsafe {
            let mut sums = [[R::zero(); M]; N];
            // Without a fused multiply-add, each product needs a register too, and a whole panel leaves none.
            if !R::IS_SUM_PRODUCT && M * N + M + SPARE_REGISTERS > R::PHYSICAL_COUNT {
                Self::add_terms(&mut sums, 0..N / 2, call, panel, next, stride / 2);
                Self::add_terms(&mut sums, N / 2..N, call, panel, next, stride / 2);
            } else {
                Self::add_terms(&mut sums, 0..N, call, panel, next, stride);
            }
            if X {
                let signs = call.finish.signs::<R>();
                for j in 0..N / 2 {
                    for i in 0..M {
                        let by_real = sums[2 * j][i].mul::<D>(signs[0]);
                        sums[j][i] = sums[2 * j + 1][i].swap::<D>().mul_add::<D>(signs[1], by_real);
                    }
                }
            }
            sums
        }
    }

    /// Multiplies the first `M` vectors of one panel of `a`, and stores the sums. `columns` are the call's, of
    /// which the last is repeated if there are too few.
    ///
    /// # Safety
    /// The [`Call`] is valid, and has that panel.
    #[inline(always)]
    unsafe fn panel<R: Register, const M: usize>(
        call: &Call<'_>,
        columns: &[isize; N],
        panel: usize,
        next: &mut *const u8,
        stride: usize,
    ) {
        let lanes = R::WORDS * WORD / (Self::REAL_BYTES * Self::PARTS);
        let first_vector = panel * panel_vectors(R::PHYSICAL_COUNT);
        let rows = &call.rows[first_vector * lanes..];
        if call.terms >= PREFETCHING_TERMS {
            for &column in &columns[..N / Self::PARTS] {
                for i in 0..M {
                    prefetch(call.c.wrapping_offset(column + rows[i * lanes]));
                }
                prefetch(call.c.wrapping_offset(column + rows[(M * lanes).min(rows.len()) - 1]));
            }
        }
        // SAFETY: the call has this panel, and its result is valid at its rows and columns.
        unsafe {
            let sums = Self::sums::<R, M>(call, panel, next, stride);
            // A repeated column has the same sums, so it may be stored again, but not added again.
            let is_plain = call.store == Store::Set
                || (call.store == Store::Add && call.columns.len() == N / Self::PARTS);
            for i in 0..M {
                let c = call.c.wrapping_offset(rows[i * lanes]);
                if !(is_plain && call.is_contiguous[first_vector + i]) {
                    let mut values = [R::zero(); COLUMNS];
                    for j in 0..N / Self::PARTS {
                        sums[j][i].store(values.as_mut_ptr().cast::<u8>().add(j * R::WORDS * WORD));
                    }
                    let rows = &rows[i * lanes..rows.len().min((i + 1) * lanes)];
                    let is_contiguous = call.is_contiguous[first_vector + i];
                    R::enter::<Scatter<D, X>>(&mut Leftover {
                        call: Call { ..*call },
                        values: values.as_mut_ptr().cast(),
                        rows,
                        is_contiguous,
                    });
                } else if call.store == Store::Add {
                    for j in 0..N / Self::PARTS {
                        let to = c.wrapping_offset(columns[j]);
                        sums[j][i].add::<D>(R::load(to)).store(to);
                    }
                } else {
                    for j in 0..N / Self::PARTS {
                        sums[j][i].store(c.wrapping_offset(columns[j]));
                    }
                }
            }
        }
    }
}

impl<const D: bool, const X: bool, const N: usize> VectorKernel for Panels<D, X, N> {
    type Arguments<'a> = Call<'a>;

    #[inline(always)]
    unsafe fn run<R: Register>(call: &mut Call<'_>) {
        // A copy on the stack can live in registers, since no store could change it.
        let call = &Call { ..*call };
        let mut columns = [0; N];
        for j in 0..N / Self::PARTS {
            columns[j] = call.columns[j.min(call.columns.len() - 1)];
        }
        let vectors = call.is_contiguous.len();
        let whole = vectors / panel_vectors(R::PHYSICAL_COUNT);
        let rounds = (whole * (call.terms / UNROLLED)).max(1);
        let stride = call.b_panel_bytes.div_ceil(rounds).min(LINE);
        let next = &mut call.b.wrapping_add(call.b_panel_bytes);
        // SAFETY: `Packed::multiply` made the call, with a panel of `a` for each so many vectors of rows.
        unsafe {
            for panel in 0..whole {
                match panel_vectors(R::PHYSICAL_COUNT) {
                    4 => Self::panel::<R, 4>(call, &columns, panel, next, stride),
                    _ => Self::panel::<R, 2>(call, &columns, panel, next, stride),
                }
            }
            match vectors % panel_vectors(R::PHYSICAL_COUNT) {
                0 => {}
                1 => Self::panel::<R, 1>(call, &columns, whole, next, stride),
                2 => Self::panel::<R, 2>(call, &columns, whole, next, stride),
                _ => Self::panel::<R, 3>(call, &columns, whole, next, stride),
            }
        }
    }
}

/// One vector of sums for each column, which cannot simply be stored or added.
struct Leftover<'a> {
    call: Call<'a>,
    /// A register's worth for each column, which may be written over.
    values: *mut u8,
    /// The vector's offsets in `c`.
    rows: &'a [isize],
    is_contiguous: bool,
}

struct Scatter<const D: bool, const X: bool>;

impl<const D: bool, const X: bool> VectorKernel for Scatter<D, X> {
    type Arguments<'a> = Leftover<'a>;

    #[inline(always)]
    unsafe fn run<R: Register>(leftover: &mut Leftover<'_>) {
        let Leftover { ref call, values, rows, is_contiguous } = *leftover;
        let real_bytes = if D { 8 } else { 4 };
        let bytes = real_bytes * if X { 2 } else { 1 };
        for (number, &column) in call.columns.iter().enumerate() {
            let c = call.c.wrapping_offset(column);
            let values = values.wrapping_add(number * R::WORDS * WORD);
            let element = |at: usize| c.wrapping_offset(rows[at]);
            // SAFETY: the call's result is valid at these rows of this column, and `values` holds a whole vector.
            unsafe {
                if is_contiguous {
                    call.finish.put::<R, D>(call.store, R::load(values), element(0), R::WORDS);
                    continue;
                }
                if R::IS_SUM_PRODUCT && call.store == Store::Add {
                    for at in 0..rows.len() {
                        for part in (0..bytes).step_by(real_bytes) {
                            add_real::<D>(values.add(at * bytes + part), element(at).add(part));
                        }
                    }
                    continue;
                }
                if call.store != Store::Set {
                    let sums = R::load(values);
                    for at in (0..rows.len()).filter(|_| call.finish.reads(call.store)) {
                        std::ptr::copy_nonoverlapping(element(at), values.add(at * bytes), bytes);
                    }
                    call.finish.put::<R, D>(call.store, sums, values, R::WORDS);
                }
                for at in 0..rows.len() {
                    std::ptr::copy_nonoverlapping(values.add(at * bytes), element(at), bytes);
                }
            }
        }
    }
}

/// # Safety
/// Both point at an `f64` if `D`, else an `f32`. Only `to` needs to be aligned.
#[inline(always)]
unsafe fn add_real<const D: bool>(from: *const u8, to: *mut u8) {
    // SAFETY: this function requires the pointers' validity.
    unsafe {
        match D {
            true => *to.cast::<f64>() += from.cast::<f64>().read_unaligned(),
            false => *to.cast::<f32>() += from.cast::<f32>().read_unaligned(),
        }
    }
}

/// Finds the kernels for two, four and six real columns.
pub(super) struct Lookup(pub Number);

impl ForRegister for Lookup {
    type Output = [Code; 3];

    fn call<R: Register>(self) -> [Code; 3] {
        fn all<R: Register, const D: bool, const X: bool>() -> [Code; 3] {
            [R::enter::<Panels<D, X, 2>>, R::enter::<Panels<D, X, 4>>, R::enter::<Panels<D, X, COLUMNS>>]
        }
        fn of_reals<R: Register, const D: bool>(semiring: Semiring) -> [Code; 3] {
            match semiring {
                Semiring::SumProduct => all::<R, D, false>(),
                Semiring::MaxPlus => all::<Over<R, Tropical<true>, D>, D, false>(),
                Semiring::MinPlus => all::<Over<R, Tropical<false>, D>, D, false>(),
                Semiring::Boolean => all::<Over<R, Boolean, D>, D, false>(),
                other => unreachable!("{other} is never packed"),
            }
        }
        match (self.0.double, self.0.complex) {
            (false, false) => of_reals::<R, false>(self.0.semiring),
            (false, true) => all::<R, false, true>(),
            (true, false) => of_reals::<R, true>(self.0.semiring),
            (true, true) => all::<R, true, true>(),
        }
    }
}

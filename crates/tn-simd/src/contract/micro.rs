//! The register kernel: a few vectors by a few columns of sums, addressed through offset tables.
//!
//! Tables make one kernel serve packed and strided operands alike, so an operand whose lanes are
//! contiguous is never copied. A complex product keeps two sums, `a * re(b)` and `a * im(b)`, and
//! combines them at the end, where conjugation is only a change of signs.
#![expect(clippy::needless_range_loop, reason = "loops over constant ranges unroll into registers")]

use tn_backend::Semiring;

use super::Number;
use super::finish::{Finish, Store};
use crate::isa::{
    Boolean, ForRegister, LogSumExp, Over, Register, Tropical, VectorKernel, Wrapping, prefetch,
};
use crate::tiling::Prefetchers;

/// What the lanes of a vector run over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    /// Axes of `a` and `c`; each number of `b` is repeated across the lanes.
    Broadcast,
    /// Axes of all three. The rows of a group share their vectors of `b`.
    Lanewise,
    /// The same with one column, where each row has a vector of `b` of its own.
    Paired,
    /// Summed axes; the lanes are added up at the end.
    Dot,
}

impl Kind {
    /// The most columns that fit `registers` beside `rows` rows; 0 if the rows alone do not.
    pub(super) const fn most_columns(self, rows: usize, complex: bool, registers: usize) -> usize {
        let sums_per_column = if complex { 2 * rows } else { rows };
        let fitting = registers.saturating_sub(rows + 2) / sums_per_column;
        let fitting_rows = registers.div_ceil(REGISTERS_PER_ROW);
        // Shapes that would add code and little speed are left out.
        let (most_rows, most) = match self {
            Kind::Broadcast => (fitting_rows, if complex { 4 } else { 8 }),
            Kind::Paired => (if registers > 8 { 4 } else { 2 }, 1),
            Kind::Lanewise | Kind::Dot => (fitting_rows, if complex { 2 } else { 4 }),
        };
        if rows > most_rows {
            0
        } else if fitting < most {
            fitting
        } else {
            most
        }
    }
}

/// No register block has more rows than this, on any instruction set.
pub(super) const MOST_ROWS: usize = 4;
/// A block may have one row for each this many registers, which leaves room for several columns of sums.
pub(super) const REGISTERS_PER_ROW: usize = 8;
/// The kernel issues a burst of prefetches after this many terms. More terms cost less overhead, but make
/// bursts that overflow the processor's queue of cache misses.
pub(super) const SUMS_PER_FETCH: usize = 16;
/// From this many sums on, the result's lines are asked for before they are needed.
const PREFETCHING_SUMS: usize = 16;

/// Byte offsets into `a`, `b` and `c`, and the words of a vector that are in use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub offsets: [isize; 3],
    pub words: usize,
}

/// Every combination of a group, a row and a column is one vector of `c`.
///
/// # Safety of the kernel
/// The pointers are valid at every combination of offsets, for the least `words` among them. `Tile::new`
/// makes the tables so. The processor has the register's instruction set.
pub(super) struct Call<'a> {
    pub operands: [*mut u8; 3],
    pub groups: &'a [Entry],
    pub rows: &'a [Entry],
    pub columns: &'a [[isize; 3]],
    pub sums: &'a [[isize; 2]],
    /// [`Kind::Dot`]: further sums, over vectors of which only `short_words` count.
    pub short_sums: &'a [[isize; 2]],
    pub short_words: usize,
    /// Whether no group and no row is a short vector.
    pub is_whole: bool,
    pub finish: &'a Finish,
    pub store: Store,
    /// Each is called once per [`SUMS_PER_FETCH`] sums of each block of rows and columns.
    pub prefetchers: Prefetchers<'a>,
}

pub(super) type Code = unsafe fn(&mut Call<'_>);

/// `M` rows by `N` columns of `f64` if `D`, else `f32`; complex if `X`.
struct Micro<const KIND: u8, const D: bool, const X: bool, const M: usize, const N: usize>;

/// The sums `a * re(b)` and `a * im(b)`.
type Sums<R, const M: usize, const N: usize> = [[[R; M]; N]; 2];

struct Block<R: Register, const M: usize, const N: usize> {
    a: [*const u8; M],
    b: [*const u8; N],
    /// [`Kind::Paired`]: each row's offset in `b`.
    own_b: [isize; M],
    masks: [R::Mask; M],
}

impl<const KIND: u8, const D: bool, const X: bool, const M: usize, const N: usize> Micro<KIND, D, X, M, N> {
    const BROADCAST: bool = KIND == Kind::Broadcast as u8;
    const PAIRED: bool = KIND == Kind::Paired as u8;
    const DOT: bool = KIND == Kind::Dot as u8;

    /// # Safety
    /// `from` is valid for the words of `mask` if `MASKED`, and otherwise for a whole vector.
    #[inline(always)]
    unsafe fn load<R: Register, const MASKED: bool>(from: *const u8, mask: R::Mask) -> R {
        // SAFETY: `Tile::new` put only the tile's own vectors into the tables, and `row_block` masks the
        // short ones.
        unsafe { if MASKED { R::load_part(from, mask) } else { R::load(from) } }
    }

    /// The real and the imaginary part of `b`, each in both halves of every pair.
    ///
    /// # Safety
    /// A broadcast needs one element at `from`. The other kinds need what [`Self::load`] does.
    #[inline(always)]
    unsafe fn factors<R: Register, const MASKED: bool>(from: *const u8, mask: R::Mask) -> [R; 2] {
        // SAFETY: `Tile::new` put only offsets of `b`'s elements into the tables. A second number is read
        // only where the elements are complex.
        unsafe {
            match (Self::BROADCAST, X) {
                (true, true) => [R::splat::<D>(from), R::splat::<D>(from.add(if D { 8 } else { 4 }))],
                (true, false) => [R::splat::<D>(from); 2],
                (false, true) => Self::load::<R, MASKED>(from, mask).spread::<D>(),
                (false, false) => [Self::load::<R, MASKED>(from, mask); 2],
            }
        }
    }

    /// # Safety
    /// Each of `terms`, added to each pointer of `block`, is an offset of a valid [`Call`].
    #[inline(always)]
    unsafe fn accumulate<R: Register, const MASKED: bool>(
        sums: &mut Sums<R, M, N>,
        block: &Block<R, M, N>,
        terms: &[[isize; 2]],
        prefetchers: &mut Prefetchers<'_>,
    ) {
        // SAFETY: `row_block` made the pointers and masks from a call's groups, rows and columns, and passes
        // that call's sums. `Tile::new` made every such combination an offset within the tile.
        unsafe {
            // One flat loop: with a nested one, the compiler moves the sums from register to register.
            let mut until_fetch = if prefetchers.is_empty() { usize::MAX } else { 1 };
            for &[in_a, in_b] in terms {
                until_fetch -= 1;
                if until_fetch == 0 {
                    rarely();
                    until_fetch = SUMS_PER_FETCH;
                    for prefetcher in prefetchers.iter_mut() {
                        prefetcher.fetch();
                    }
                }
                let mut a = [R::zero(); M];
                for i in 0..M {
                    let from = block.a[i].wrapping_offset(in_a);
                    a[i] = match Self::DOT && MASKED {
                        true => R::load_terms::<D>(from, block.masks[i]),
                        false => Self::load::<R, MASKED>(from, block.masks[i]),
                    };
                }
                for j in 0..N {
                    let from = block.b[j].wrapping_offset(in_b);
                    let mut b =
                        Self::factors::<R, MASKED>(from.wrapping_offset(block.own_b[0]), block.masks[0]);
                    for i in 0..M {
                        if Self::PAIRED && i > 0 {
                            b = Self::factors::<R, MASKED>(
                                from.wrapping_offset(block.own_b[i]),
                                block.masks[i],
                            );
                        }
                        sums[0][j][i] = a[i].mul_add::<D>(b[0], sums[0][j][i]).pinned();
                        if X {
                            sums[1][j][i] = a[i].mul_add::<D>(b[1], sums[1][j][i]).pinned();
                        }
                    }
                }
            }
        }
    }

    /// Real products with no sum, in whole vectors. Setting up a block would take longer than its one term.
    ///
    /// # Safety
    /// The [`Call`] is valid, has this one `term` and one column, and none of its vectors is short.
    #[inline(always)]
    unsafe fn lone_products<R: Register>(call: &mut Call<'_>, term: [isize; 2]) {
        let term = [term[0], term[1], 0];
        for group in call.groups {
            let start =
                |x: usize| call.operands[x].wrapping_offset(group.offsets[x] + call.columns[0][x] + term[x]);
            let [a, b, c] = [start(0), start(1), start(2)];
            for rows in call.rows.as_chunks::<M>().0 {
                for prefetcher in call.prefetchers.iter_mut() {
                    prefetcher.fetch();
                }
                for Entry { offsets, .. } in rows {
                    // SAFETY: `Tile::new` made every combination of a group, a row, a column and a sum the offset
                    // of a vector within the tile, and the caller has checked that all of those are whole.
                    unsafe {
                        let factor = R::load(b.wrapping_offset(offsets[1]));
                        let product = R::load(a.wrapping_offset(offsets[0])).mul_add::<D>(factor, R::zero());
                        product.store(c.wrapping_offset(offsets[2]));
                    }
                }
            }
        }
    }

    /// One block of rows against every block of columns.
    ///
    /// # Safety
    /// The [`Call`] is valid, and `group` and `rows` are entries of its tables.
    #[inline(always)]
    unsafe fn row_block<R: Register>(call: &mut Call<'_>, group: &Entry, rows: &[Entry; M]) {
        let [a, b, c] = [0, 1, 2];
        let start = [
            call.operands[a].wrapping_offset(group.offsets[a]),
            call.operands[b].wrapping_offset(group.offsets[b]),
            call.operands[c].wrapping_offset(group.offsets[c]),
        ];
        // SAFETY: `Tile::new` made every combination of a group, a row, a column and a sum an offset within
        // the tile. Short vectors are masked to their `words`, and `Tiled::run_task` streams only aligned
        // results.
        unsafe {
            let masks = [R::mask(call.short_words); M];
            let mut block = Block::<R, M, N> { a: [start[a]; M], b: [start[b]; N], own_b: [0; M], masks };
            let (mut results, mut words, mut whole) = ([start[c]; M], [0; M], true);
            for i in 0..M {
                block.a[i] = start[a].wrapping_offset(rows[i].offsets[a]);
                results[i] = start[c].wrapping_offset(rows[i].offsets[c]);
                block.own_b[i] = if Self::PAIRED { rows[i].offsets[b] } else { 0 };
                words[i] = rows[i].words.min(group.words);
                whole &= words[i] == R::WORDS;
                if !Self::DOT {
                    block.masks[i] = R::mask(words[i]);
                }
            }
            for columns in call.columns.as_chunks::<N>().0 {
                for j in 0..N {
                    block.b[j] = start[b].wrapping_offset(columns[j][b]);
                }
                if !Self::DOT && call.sums.len() >= PREFETCHING_SUMS && call.store != Store::Stream {
                    for column in columns {
                        for result in results {
                            prefetch(result.wrapping_offset(column[c]));
                        }
                    }
                }
                let mut sums = [[[R::zero(); M]; N]; 2];
                if whole || Self::DOT {
                    Self::accumulate::<R, false>(&mut sums, &block, call.sums, &mut call.prefetchers);
                }
                if !whole || Self::DOT {
                    let terms = if Self::DOT { call.short_sums } else { call.sums };
                    Self::accumulate::<R, true>(&mut sums, &block, terms, &mut call.prefetchers);
                }
                let mut values = sums[0];
                if X {
                    if call.finish.b_is_one {
                        rarely();
                        sums[1] = [[R::zero(); M]; N];
                    }
                    let signs = call.finish.signs::<R>();
                    for j in 0..N {
                        for i in 0..M {
                            values[j][i] = sums[1][j][i]
                                .swap::<D>()
                                .mul_add::<D>(signs[1], values[j][i].mul::<D>(signs[0]));
                        }
                    }
                }

                macro_rules! each {
                    (|$value:ident, $to:ident, $i:ident| $body:expr) => {
                        for j in 0..N {
                            for $i in 0..M {
                                let ($value, $to) =
                                    (values[j][$i], results[$i].wrapping_offset(columns[j][c]));
                                $body
                            }
                        }
                    };
                }
                match call.store {
                    Store::Stream if whole && !Self::DOT => each!(|value, to, i| value.stream(to)),
                    Store::Set if whole && !Self::DOT => each!(|value, to, i| value.store(to)),
                    Store::Add if whole && !Self::DOT => {
                        each!(|value, to, i| value.add::<D>(R::load(to)).store(to))
                    }
                    Store::Set | Store::Stream if R::PICKS && !Self::DOT => {
                        each!(|value, to, i| value.store_part(to, block.masks[i]));
                    }
                    store => {
                        // A loop of unknown length is not unrolled, which keeps this rarer path small.
                        let (values, results, words) = std::hint::black_box((values, results, words));
                        for at in 0..std::hint::black_box(M * N) {
                            let (i, j) = (at % M, at / M % N);
                            let value = if Self::DOT { total::<R, D, X>(values[j][i]) } else { values[j][i] };
                            call.finish.put::<R, D>(
                                store,
                                value,
                                results[i].wrapping_offset(columns[j][c]),
                                words[i],
                            );
                        }
                    }
                }
            }
        }
    }
}

/// Marks a branch as one to keep out of the way.
#[cold]
#[inline(always)]
fn rarely() {}

/// The sum of all lanes, in the first.
///
/// # Safety
/// The processor has `R`'s instruction set.
#[inline(always)]
unsafe fn total<R: Register, const D: bool, const X: bool>(mut value: R) -> R {
    for words in [8, 4, 2, 1] {
        if words < R::WORDS && words >= (1 + D as usize) * (1 + X as usize) {
            // SAFETY: this needs only `R`'s instruction set, which `Isa` detected before it chose the kernel.
            value = unsafe { value.add::<D>(value.interleave(value, words)[1]) };
        }
    }
    value
}

impl<const KIND: u8, const D: bool, const X: bool, const M: usize, const N: usize> VectorKernel
    for Micro<KIND, D, X, M, N>
{
    type Arguments<'a> = Call<'a>;

    #[inline(always)]
    unsafe fn run<R: Register>(call: &mut Call<'_>) {
        if Self::PAIRED
            && !X
            && call.is_whole
            && call.store == Store::Set
            && let (&[term], [_]) = (call.sums, call.columns)
        {
            // SAFETY: the call is valid, and the conditions were just checked.
            return unsafe { Self::lone_products::<R>(call, term) };
        }
        for group in call.groups {
            for rows in call.rows.as_chunks::<M>().0 {
                // SAFETY: the group and the rows come from the call's own tables, as `Tile::multiply` passed
                // them.
                unsafe { Self::row_block::<R>(call, group, rows) }
            }
        }
    }
}

/// Finds the kernel of a shape that [`Kind::most_columns`] allows.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    pub kind: Kind,
    pub number: Number,
    pub rows: usize,
    pub columns: usize,
}

impl Lookup {
    fn of_kind<R: Register, const D: bool, const X: bool>(self) -> Code {
        macro_rules! shapes {
            ($($kind:ident)*) => {$( shapes!(@ $kind 1); shapes!(@ $kind 2); shapes!(@ $kind 3); shapes!(@ $kind 4); )*};
            (@ $kind:ident $m:literal) => { shapes!(@ $kind $m: 1 2 3 4 5 6 7 8) };
            (@ $kind:ident $m:literal: $($n:literal)*) => {$(
                if const { $n <= Kind::$kind.most_columns($m, X, R::COUNT) } {
                    if (self.kind, self.rows, self.columns) == (Kind::$kind, $m, $n) {
                        return R::enter::<Micro<{ Kind::$kind as u8 }, D, X, $m, $n>>;
                    }
                }
            )*};
        }
        shapes!(Broadcast Lanewise Paired Dot);
        unreachable!("shapes come from `most_columns`")
    }

    fn of_reals<R: Register, const D: bool>(self) -> Code {
        match self.number.semiring {
            Semiring::SumProduct => self.of_kind::<R, D, false>(),
            Semiring::MaxPlus => self.of_kind::<Over<R, Tropical<true>, D>, D, false>(),
            Semiring::MinPlus => self.of_kind::<Over<R, Tropical<false>, D>, D, false>(),
            Semiring::LogSumExp => self.of_kind::<Over<R, LogSumExp, D>, D, false>(),
            Semiring::Boolean => self.of_kind::<Over<R, Boolean, D>, D, false>(),
            other => unreachable!("there are no kernels for {other}"),
        }
    }
}

impl ForRegister for Lookup {
    type Output = Code;

    fn call<R: Register>(self) -> Code {
        match (self.number.double, self.number.complex) {
            (false, _) if self.number.integer => self.of_kind::<Wrapping<R>, false, false>(),
            (true, _) if self.number.integer => self.of_kind::<Wrapping<R>, true, false>(),
            (false, false) => self.of_reals::<R, false>(),
            (false, true) => self.of_kind::<R, false, true>(),
            (true, false) => self.of_reals::<R, true>(),
            (true, true) => self.of_kind::<R, true, true>(),
        }
    }
}

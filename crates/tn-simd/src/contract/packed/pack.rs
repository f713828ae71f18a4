//! Gathering a block of an operand into panels, in which the kernel finds each term's numbers side by side.
#![expect(clippy::needless_range_loop, reason = "loops over constant ranges unroll into registers")]

use std::ptr::copy_nonoverlapping;

use super::kernel::{COLUMNS, panel_vectors};
use crate::contract::Number;
use crate::isa::{ForRegister, LINE, Register, VectorKernel, WORD, prefetch};

/// A strided operand is asked for this many terms before it is copied. A longer distance hides more of the
/// wait for memory, but more terms at the start of a block come unannounced.
const TERMS_AHEAD: usize = 6;
/// No vector has more elements than this.
const MOST_LANES: usize = LINE / WORD;

/// Where an operand is, and so in which order it is best read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// In the thread's own cache, where any order is quick.
    InCache,
    /// Further away, with neighbouring terms side by side.
    AlongTerms,
    /// Further away, with neighbouring rows or columns side by side.
    AlongMembers,
}

/// One block to pack.
///
/// # Safety of the kernel
/// `source` is valid at every sum of a member and a term. `panels` is valid for a panel for each of the
/// members, whose number is a multiple of a panel's width.
pub(super) struct Call<'a> {
    pub source: *const u8,
    /// The offsets of the rows of `a`, or of the columns of `b`.
    pub members: &'a [isize],
    pub terms: &'a [isize],
    pub reading: Reading,
    pub panels: *mut u8,
    pub panel_bytes: usize,
}

pub(super) type Code = unsafe fn(&mut Call<'_>);

/// Packs elements of `BYTES` bytes. A panel has `WIDTH` of them for each term, or whole vectors if that is 0.
struct Pack<const BYTES: usize, const WIDTH: usize>;

/// Whether these are the offsets of neighbours in memory.
pub(super) fn is_run(offsets: &[isize], bytes: usize) -> bool {
    offsets.windows(2).all(|pair| pair[1] - pair[0] == bytes as isize)
}

impl<const BYTES: usize, const WIDTH: usize> Pack<BYTES, WIDTH> {
    /// The members that are copied together: a vector's, or a panel's.
    #[inline(always)]
    const fn group<R: Register>() -> usize {
        if WIDTH == 0 { R::WORDS * WORD / BYTES } else { WIDTH }
    }

    #[inline(always)]
    const fn groups_per_panel<R: Register>() -> usize {
        if WIDTH == 0 { panel_vectors(R::COUNT) } else { 1 }
    }

    /// Where a group of members has its first term.
    #[inline(always)]
    fn start<R: Register>(call: &Call<'_>, group: usize) -> *mut u8 {
        let panel = group / Self::groups_per_panel::<R>();
        let within = group % Self::groups_per_panel::<R>() * Self::group::<R>() * BYTES;
        call.panels.wrapping_add(panel * call.panel_bytes + within)
    }

    /// # Safety
    /// `from` is valid at a group of `members`, and `to` for as many elements.
    #[inline(always)]
    unsafe fn gather<R: Register>(from: *const u8, members: &[isize], to: *mut u8) {
        for at in 0..Self::group::<R>() {
            // SAFETY: this function requires both pointers to be valid for each member of the group.
            unsafe { copy_nonoverlapping(from.wrapping_offset(members[at]), to.add(at * BYTES), BYTES) };
        }
    }

    /// Term by term, so that each cache line of the source is used up before the next term's.
    ///
    /// # Safety
    /// The [`Call`] is valid.
    #[inline(always)]
    unsafe fn along_members<R: Register>(call: &Call<'_>) {
        let group = Self::group::<R>();
        let term_bytes = Self::groups_per_panel::<R>() * group * BYTES;
        let mut runs = [false; super::MOST_MEMBERS];
        for (is, members) in runs.iter_mut().zip(call.members.chunks_exact(group)) {
            *is = is_run(members, BYTES);
        }
        for (term, &offset) in call.terms.iter().enumerate() {
            let from = call.source.wrapping_offset(offset);
            let ahead =
                call.source.wrapping_offset(call.terms[(term + TERMS_AHEAD).min(call.terms.len() - 1)]);
            for (number, (members, &is_run)) in call.members.chunks_exact(group).zip(&runs).enumerate() {
                let to = Self::start::<R>(call, number).wrapping_add(term * term_bytes);
                // SAFETY: the call's source is valid at these members of this term, and its panels for the group.
                unsafe {
                    if is_run {
                        prefetch(ahead.wrapping_offset(members[0]));
                        copy_nonoverlapping(from.wrapping_offset(members[0]), to, group * BYTES);
                    } else {
                        // Neighbouring groups share these lines, so each asks for one of them.
                        prefetch(ahead.wrapping_offset(members[number % group]));
                        Self::gather::<R>(from, members, to);
                    }
                }
            }
        }
    }

    /// Group by group, each member as a stream of terms.
    ///
    /// # Safety
    /// The [`Call`] is valid.
    #[inline(always)]
    unsafe fn along_terms<R: Register>(call: &Call<'_>) {
        let group = Self::group::<R>();
        let term_bytes = Self::groups_per_panel::<R>() * group * BYTES;
        let line = LINE / BYTES;
        let mut runs = [false; super::MOST_TERMS / (LINE / 16)];
        for (is, terms) in runs.iter_mut().zip(call.terms.chunks_exact(line)) {
            *is = WIDTH == 0 && is_run(terms, BYTES);
        }
        for (number, members) in call.members.chunks_exact(group).enumerate() {
            let later = call.members.get((number + 1) * group..(number + 2) * group).unwrap_or(members);
            let mut to = Self::start::<R>(call, number);
            // In an array of their own, the offsets can stay in registers.
            let mut own = [0; MOST_LANES];
            own[..group].copy_from_slice(members);
            let members = &own[..group];
            if is_run(members, BYTES) {
                for &term in call.terms {
                    // SAFETY: the call's source is valid at these members of this term, and its panels for them.
                    unsafe {
                        copy_nonoverlapping(call.source.wrapping_offset(members[0] + term), to, group * BYTES)
                    };
                    to = to.wrapping_add(term_bytes);
                }
                continue;
            }
            for (terms, &is_run) in call.terms.chunks(line).zip(&runs) {
                let from = call.source.wrapping_offset(terms[0]);
                if call.reading != Reading::InCache {
                    for at in 0..group {
                        prefetch(from.wrapping_offset(later[at]));
                    }
                }
                // SAFETY: the call's source is valid at these members of these terms, and its panels for them.
                // A run of terms is a line long, which is a whole number of vectors.
                unsafe {
                    if is_run {
                        for first in (0..line).step_by(group) {
                            Self::transpose::<R>(
                                from.wrapping_add(first * BYTES),
                                members,
                                to.add(first * term_bytes),
                                term_bytes,
                            );
                        }
                    } else {
                        for (term, &offset) in terms.iter().enumerate() {
                            Self::gather::<R>(
                                call.source.wrapping_offset(offset),
                                members,
                                to.add(term * term_bytes),
                            );
                        }
                    }
                }
                to = to.wrapping_add(line * term_bytes);
            }
        }
    }

    /// Loads a vector of terms from each of a vector of members, and stores a vector of members for each term.
    ///
    /// # Safety
    /// `from` is valid for a vector at each member, and `to` for a vector at each multiple of `term_bytes`.
    #[inline(always)]
    unsafe fn transpose<R: Register>(from: *const u8, members: &[isize], to: *mut u8, term_bytes: usize) {
        let side = R::WORDS * WORD / BYTES;
        // SAFETY: this function requires the pointers' validity, and its caller has the instruction set.
        unsafe {
            let mut square = [R::zero(); MOST_LANES];
            for at in 0..side {
                square[at] = R::load(from.wrapping_offset(members[at]));
            }
            for distance in [1, 2, 4, 8] {
                for at in 0..side {
                    if distance < side && at & distance == 0 {
                        [square[at], square[at + distance]] =
                            square[at].interleave(square[at + distance], distance * BYTES / WORD);
                    }
                }
            }
            for at in 0..side {
                square[at].store(to.add(at * term_bytes));
            }
        }
    }
}

impl<const BYTES: usize, const WIDTH: usize> VectorKernel for Pack<BYTES, WIDTH> {
    type Arguments<'a> = Call<'a>;

    #[inline(always)]
    unsafe fn run<R: Register>(call: &mut Call<'_>) {
        // A copy on the stack can live in registers, since no store could change it.
        let call = Call { ..*call };
        // SAFETY: `Packed::pack` made the call from the problem's own offsets, and from its workspace.
        unsafe {
            match call.reading {
                Reading::AlongMembers => Self::along_members::<R>(&call),
                _ => Self::along_terms::<R>(&call),
            }
        }
    }
}

/// Finds the code that packs `a`, and that which packs `b`.
pub(super) struct Lookup(pub Number);

impl ForRegister for Lookup {
    type Output = [Code; 2];

    fn call<R: Register>(self) -> [Code; 2] {
        const COMPLEX_COLUMNS: usize = COLUMNS / 2;
        match (self.0.double, self.0.complex) {
            (false, false) => [R::enter::<Pack<4, 0>>, R::enter::<Pack<4, COLUMNS>>],
            (true, false) => [R::enter::<Pack<8, 0>>, R::enter::<Pack<8, COLUMNS>>],
            (false, true) => [R::enter::<Pack<8, 0>>, R::enter::<Pack<8, COMPLEX_COLUMNS>>],
            (true, true) => [R::enter::<Pack<16, 0>>, R::enter::<Pack<16, COMPLEX_COLUMNS>>],
        }
    }
}

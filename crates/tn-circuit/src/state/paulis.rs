//! A sum of Pauli strings, applied to a state vector.
//!
//! A string flips some bits of an index, and changes the sign by the parity of others. All strings that flip the same
//! bits read the same amplitudes, so their signs are added up first.

use std::collections::BTreeMap;

use tn::{Complex64, Resources};

use super::bits;
use super::engine::Engine;
use super::scalar::Amplitude;
use crate::matrix::{I, ZERO};
use crate::observable::{Pauli, PauliTerm};

/// Amplitudes are worked on in chunks of this many, which stay in the first-level cache while all strings pass by.
/// Longer chunks start fewer loops, but spill.
const CHUNK: usize = 512;
/// From this many strings on, a group's signs are added up by one Walsh-Hadamard transform. It takes as long as
/// adding the signs of about this many strings one by one.
const MIN_TRANSFORMED_STRINGS: usize = 5;
/// A group costs this many multiply-adds of a kernel in double precision, for each amplitude.
const GROUP_COST: f64 = 4.0;
/// Each of its strings adds this many, up to the cost of a transform.
const STRING_COST: f64 = 1.5;
/// Progress is reported after about this many multiply-adds. More keep the threads busier, but cancel later.
const COST_PER_REPORT: f64 = 1e9;

/// Strings that flip the same bits, and whose entries are all real or all imaginary.
struct Group {
    flips: usize,
    is_imaginary: bool,
    /// For each string, the bits of a row's index whose parity is its sign, and its weight.
    strings: Vec<(usize, f64)>,
}

/// An observable, ready for states of one size.
pub(super) struct PauliSum(Vec<Group>);

impl PauliSum {
    pub(super) fn new(num_qubits: usize, terms: &[PauliTerm]) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for term in terms {
            let all_but = |other: Pauli| -> usize {
                let factors = term.factors.iter().filter(|&&(_, pauli)| pauli != other);
                factors.map(|&(qubit, _)| bits::of_qubit(num_qubits, qubit)).sum()
            };
            let flips = all_but(Pauli::Z);
            let signs = all_but(Pauli::X);
            // Y is -i Z X, so the string has one factor of -i for each Y.
            let num_ys = bits::count(flips & signs);
            let weight = if matches!(num_ys % 4, 1 | 2) { -term.weight } else { term.weight };
            groups.entry((flips, num_ys % 2 == 1)).or_default().push((signs, weight));
        }
        let group = |((flips, is_imaginary), strings)| Group { flips, is_imaginary, strings };
        Self(groups.into_iter().map(group).collect())
    }

    /// The time for each amplitude, in multiply-adds of a kernel.
    pub(super) fn cost(&self) -> f64 {
        let cost = |group: &Group| {
            GROUP_COST + STRING_COST * group.strings.len().min(MIN_TRANSFORMED_STRINGS) as f64
        };
        GROUP_COST + self.0.iter().map(cost).sum::<f64>()
    }

    /// The expectation value in `ket`. The observable times `ket` goes into `product`, unless that is empty.
    ///
    /// This counts as the part `progress` of the job that `resources` watch.
    pub(super) fn apply<T: Amplitude>(
        &self,
        ket: &[T],
        product: &mut [T],
        engine: &Engine,
        resources: &mut Resources,
        progress: [f64; 2],
    ) -> tn::Result<f64> {
        let chunk_len = CHUNK.min(ket.len());
        let num_chunks = ket.len() / chunk_len;
        let affordable = (COST_PER_REPORT / (self.cost() * chunk_len as f64)) as usize;
        let at_once = affordable.max(1) * engine.host.device().threads();
        let mut outputs = product.chunks_mut(chunk_len);
        let mut value = 0.0;
        for first in (0..num_chunks).step_by(at_once) {
            resources.report(progress[0] + (progress[1] - progress[0]) * first as f64 / num_chunks as f64)?;
            let mut chunks: Vec<_> =
                (first..num_chunks).take(at_once).map(|_| (0.0, outputs.next())).collect();
            engine.host.for_each(&mut chunks, |number, (part, output)| {
                let start = (first + number) * chunk_len;
                let rows = self.rows(ket, start, chunk_len);
                *part = rows.iter().zip(&ket[start..]).map(|(row, own)| (own.widen().conj() * row).re).sum();
                for (entry, &row) in output.iter_mut().flat_map(|output| output.iter_mut()).zip(&rows) {
                    *entry = T::narrow(row);
                }
                Ok::<_, tn::Error>(())
            })?;
            value = chunks.iter().fold(value, |value, (part, _)| value + part);
        }
        Ok(value)
    }

    /// The chunk at `start` of the observable times `ket`.
    fn rows<T: Amplitude>(&self, ket: &[T], start: usize, len: usize) -> Vec<Complex64> {
        let mut real = vec![ZERO; len];
        let mut imaginary = vec![ZERO; len];
        let mut factors = vec![0.0; len];
        let mut spare = vec![0.0; len];
        for group in &self.0 {
            group.write_factors(start, &mut factors, &mut spare);
            let source = &ket[(start ^ group.flips) & !(len - 1)..][..len];
            let sums = if group.is_imaginary { &mut imaginary } else { &mut real };
            add_flipped(sums, &factors, source, group.flips & (len - 1));
        }
        real.iter_mut().zip(imaginary).for_each(|(real, imaginary)| *real += I * imaginary);
        real
    }
}

/// Adds to each sum its factor times the amplitude whose index differs from its own in the bits `flips`.
fn add_flipped<T: Amplitude>(sums: &mut [Complex64], factors: &[f64], source: &[T], flips: usize) {
    /// This many amplitudes share the work of finding their source.
    const UNROLLED: usize = 8;
    if sums.len() < UNROLLED {
        for (index, (sum, factor)) in sums.iter_mut().zip(factors).enumerate() {
            *sum += source[index ^ flips].widen() * factor;
        }
        return;
    }
    let sources = source.as_chunks::<UNROLLED>().0;
    let places: [usize; UNROLLED] = std::array::from_fn(|index| (index ^ flips) % UNROLLED);
    let pieces = sums.as_chunks_mut::<UNROLLED>().0.iter_mut().zip(factors.as_chunks::<UNROLLED>().0);
    for (number, (sums, factors)) in pieces.enumerate() {
        let source = &sources[number ^ (flips / UNROLLED)];
        for index in 0..UNROLLED {
            sums[index] += source[places[index]].widen() * factors[index];
        }
    }
}

impl Group {
    /// Writes the sum of the signed weights for each row of the chunk at `start`.
    fn write_factors(&self, start: usize, factors: &mut [f64], spare: &mut [f64]) {
        let at_start = |&(signs, weight): &(usize, f64)| {
            (signs, if bits::count(start & signs) % 2 == 1 { -weight } else { weight })
        };
        let strings = self.strings.iter().map(at_start);
        if self.strings.len() >= MIN_TRANSFORMED_STRINGS {
            factors.fill(0.0);
            strings.for_each(|(signs, weight)| factors[signs & (factors.len() - 1)] += weight);
            return walsh_hadamard(factors);
        }
        for (number, (signs, weight)) in strings.enumerate() {
            if number == 0 {
                write_signs(signs, weight, factors);
            } else {
                write_signs(signs, weight, spare);
                factors.iter_mut().zip(&*spare).for_each(|(factor, own)| *factor += own);
            }
        }
    }
}

/// Writes `weight` at each index, with a minus where the index has an odd number of the bits `signs`.
fn write_signs(signs: usize, weight: f64, factors: &mut [f64]) {
    factors[0] = weight;
    for bit in bits::each(factors.len() - 1) {
        let sign = if signs & bit == 0 { 1.0 } else { -1.0 };
        let (known, rest) = factors.split_at_mut(bit);
        rest.iter_mut().zip(&*known).for_each(|(factor, known)| *factor = sign * known);
    }
}

fn walsh_hadamard(values: &mut [f64]) {
    for bit in bits::each(values.len() - 1) {
        for pair in values.chunks_exact_mut(2 * bit) {
            let (low, high) = pair.split_at_mut(bit);
            for (a, b) in low.iter_mut().zip(high) {
                (*a, *b) = (*a + *b, *a - *b);
            }
        }
    }
}

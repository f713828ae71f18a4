//! Sets of qubits, as masks over the index of an amplitude.

/// The bit of an index that belongs to `qubit`. Qubit 0 has the highest.
pub(super) fn of_qubit(num_qubits: usize, qubit: usize) -> usize {
    1 << (num_qubits - 1 - qubit)
}

/// The mask of the lowest `count` bits.
pub(super) fn lowest(count: usize) -> usize {
    (1 << count) - 1
}

/// The number of bits in a mask.
pub(super) fn count(mask: usize) -> usize {
    mask.count_ones() as usize
}

/// Each bit of a mask, as a mask of its own, from the lowest up.
pub(super) fn each(mask: usize) -> impl Iterator<Item = usize> + Clone {
    let rests = std::iter::successors(Some(mask), |&rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest & rest.wrapping_neg())
}

/// Every index whose bits all lie in `mask`, in ascending order.
pub(super) fn subsets(mask: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), move |&index: &usize| {
        Some(index.wrapping_sub(mask) & mask).filter(|&next| next != 0)
    })
}

/// The number whose binary digits, from the lowest up, are those that `index` has at `bits`.
pub(super) fn gather(index: usize, bits: impl IntoIterator<Item = usize>) -> usize {
    bits.into_iter().enumerate().map(|(digit, bit)| usize::from(index & bit != 0) << digit).sum()
}

//! Weighted Pauli sums as functions of a circuit's parameters, with their gradients.

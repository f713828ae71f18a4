//! Reduced density matrices and probabilities of a few qubits.

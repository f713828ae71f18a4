//! Exact samples of a circuit.

//! Circuits run on a whole state vector.

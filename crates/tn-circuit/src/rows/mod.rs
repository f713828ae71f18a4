//! Amplitudes of many bit strings, on shared rows.

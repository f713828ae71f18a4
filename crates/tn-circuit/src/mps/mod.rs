//! Matrix product states.

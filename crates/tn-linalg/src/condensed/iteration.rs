//! The part of QR iteration that both forms share: where a matrix splits, and which block is swept next.

use std::ops::Range;

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use tn_backend::{Error, Result};

use super::{largest_size, rescale};
use crate::float::power_of_two;

/// An element off the diagonal is dropped once it is this share of its two neighbours on the diagonal.
/// Less would be below the rounding error of a shift, and so might never be reached.
const CONVERGED: f64 = 2.0 * f64::EPSILON;
/// In a normalised block it is also dropped below this, so that no sweep underflows.
const FLOOR: f64 = f64::EPSILON * f64::EPSILON;
/// A value takes two or three sweeps. This many is a failure.
const MOST_SWEEPS_PER_VALUE: usize = 40;

/// A condensed matrix, and the bases that collect the rotations from its left and its right.
pub(super) struct Block<'a> {
    pub diagonal: &'a mut [f64],
    /// One shorter than the diagonal.
    pub beside: &'a mut [f64],
    pub left: MatMut<'a, f64>,
    pub right: MatMut<'a, f64>,
}

impl Block<'_> {
    /// Makes the matrix diagonal. Each `sweep` shrinks the last element of `beside` in a block of two rows or more.
    pub(super) fn diagonalise(mut self, sweep: fn(Block<'_>), operation: &'static str) -> Result<()> {
        let mut end = self.diagonal.len();
        while end > 1 {
            let start = self.start_of_block(end, 0.0);
            if end - start > 1 && !self.part(start..end).converges(sweep) {
                return Err(Error::NotConverged { operation });
            }
            end = start;
        }
        Ok(())
    }

    /// Normalises a block that does not split, and sweeps it from its larger end towards its smaller.
    fn converges(mut self, sweep: fn(Block<'_>)) -> bool {
        let scale = power_of_two::<f64>(largest_size(self.diagonal.iter().chain(&*self.beside)));
        rescale(self.diagonal.iter_mut().chain(&mut *self.beside), 1.0 / scale);
        let flips = self.diagonal[0].abs() < self.diagonal[self.beside.len()].abs();
        if flips {
            // This is the transpose, with its rows and columns in reverse order.
            self.diagonal.reverse();
            self.beside.reverse();
            (self.left, self.right) = (self.right.reverse_cols_mut(), self.left.reverse_cols_mut());
        }
        let mut end = self.diagonal.len();
        let mut sweeps_left = MOST_SWEEPS_PER_VALUE * end;
        while end > 1 && sweeps_left > 0 {
            let start = self.start_of_block(end, FLOOR);
            if end - start == 1 {
                end = start;
            } else {
                sweep(self.part(start..end));
                sweeps_left -= 1;
            }
        }
        if flips {
            self.diagonal.reverse();
        }
        rescale(self.diagonal, scale);
        end <= 1
    }

    /// The first row of the block that ends before `end`. What joined it to the rows above is dropped.
    fn start_of_block(&mut self, end: usize, floor: f64) -> usize {
        for start in (1..end).rev() {
            let neighbours = self.diagonal[start - 1].abs() + self.diagonal[start].abs();
            if self.beside[start - 1].abs() <= CONVERGED * neighbours + floor {
                self.beside[start - 1] = 0.0;
                return start;
            }
        }
        0
    }

    fn part(&mut self, rows: Range<usize>) -> Block<'_> {
        Block {
            beside: &mut self.beside[rows.start..rows.end - 1],
            left: self.left.rb_mut().subcols_mut(rows.start, rows.len()),
            right: self.right.rb_mut().subcols_mut(rows.start, rows.len()),
            diagonal: &mut self.diagonal[rows],
        }
    }
}

//! Expressions, plans and the search, through the public interface.

mod cache;
mod common;
mod expressions;
mod fuzz;
mod limits;
mod options;
mod plans;
mod search;

//! tn's embedded host backend: vector kernels in Rust, with no system library.
//!
//! ```
//! use tn_backend::{Backend, Layout, Map, Op, View, ViewMut};
//!
//! let (x, mut y, layout) = ([1.0, 4.0, 9.0], [0.0; 3], Layout::new(&[3])?);
//! let (src, dst) = (View::from_slice(&x, &layout)?, ViewMut::from_slice(&mut y, &layout)?);
//! tn_simd::Simd::new(2).map(Map::new(Op::Sqrt, dst, [src.into()])?)?;
//! assert_eq!(y, [1.0, 2.0, 3.0]);
//! # Ok::<(), tn_backend::Error>(())
//! ```

mod backend;
mod caches;
mod contract;
mod elementwise;
mod engine;
#[cfg(all(test, unix))]
mod fenced;
mod indexed;
mod integer_gemm;
mod isa;
mod library;
mod pool;
mod program;
#[cfg(all(test, not(miri)))]
mod thread_tests;
mod tiling;
mod transpose;

pub use backend::Simd;
pub use library::Library;

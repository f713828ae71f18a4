//! NumPy's npy and npz files.

mod arrays;
mod read;
mod write;

pub use arrays::{Arrays, read_npy};
pub(crate) use read::Header;
pub(crate) use write::{for_each_chunk, write_archive};
pub use write::{write_npy, write_npy_mask, write_npz, write_npz_mask, write_npz_scaled};

/// Arrays are converted this many bytes at a time: the memory beside a tensor against calls.
const CHUNK_BYTES: usize = 1 << 18;

//! Element-wise work and reductions, a tile at a time.
//!
//! A tile of each operand is gathered into a packed buffer, unless it is packed already, and then
//! passes through a short chain of vector loops: casts, a scaling, the operation. The buffers stay in
//! cache, and each loop knows one type and no strides, so loops do not multiply by type pairs or layouts.

mod block_fold;
mod chain;
mod loops;
mod map;
pub(crate) mod math;
mod random;
mod reduce;
#[cfg(test)]
mod tests;
mod tile;

pub(crate) use map::map;
pub(crate) use random::random;
pub(crate) use reduce::reduce;

use std::ops::Range;

use crate::pool::Pool;

/// Work gets one task for each this many bytes of an operand. Less is not worth waking another thread for.
const TASK_BYTES: usize = 128 << 10;
/// Work is cut into at most this many tasks for each thread. More tasks even out the finishing times, but
/// each allocates its own buffers.
const TASKS_PER_THREAD: usize = 4;

/// Shares `0..items`, which cover `bytes` in all, among the pool's threads.
pub(crate) fn in_parallel(pool: &Pool, items: usize, bytes: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let most = if pool.threads() > 1 { pool.threads() * TASKS_PER_THREAD } else { 1 };
    let tasks = (bytes / TASK_BYTES).min(most).min(items).max(1);
    pool.run(tasks, &|task, _| work(share(items, task, tasks)));
}

/// Part number `part` of `0..items`, cut into `parts` even parts.
fn share(items: usize, part: usize, parts: usize) -> Range<usize> {
    let start = |part: usize| part * (items / parts) + part.min(items % parts);
    start(part)..start(part + 1)
}

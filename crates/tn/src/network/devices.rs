//! The slices of a call, summed on one device or dealt out to several.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::exec::{Call, Monitor};
use crate::{Executable, Result, Scaled, Workspace};

/// Adds slices to `sums`, which are made if there are none. Each device has an executable and a workspace.
pub(super) fn add(
    executables: &[Arc<Executable>],
    workspaces: &mut [Workspace],
    call: &Call<'_>,
    slices: Range<u64>,
    sums: &mut Vec<Scaled>,
) -> Result<()> {
    let (first, others) = executables.split_first().expect("there is a device");
    let (workspace, other_workspaces) = workspaces.split_first_mut().expect("there is a device");
    let _logging = workspace.options.logging();
    let mut monitor = Monitor::new(&workspace.options, slices.clone(), first.num_slices());
    if others.is_empty() || slices.end - slices.start < 2 {
        return first.add(call, slices, sums, workspace, &mut monitor);
    }

    first.add(call, 0..0, sums, workspace, &mut monitor)?;
    let queue = Queue { call, next: AtomicU64::new(slices.start), end: slices.end };
    let mut parts = vec![Vec::new(); others.len()];
    std::thread::scope(|scope| {
        let spawn = |((executable, workspace), part): ((&Arc<Executable>, _), _)| {
            let executable = Arc::clone(executable);
            let mut monitor = monitor.cancel_only();
            let queue = &queue;
            scope.spawn(move || queue.work_off(&executable, workspace, part, &mut monitor))
        };
        let threads: Vec<_> = others.iter().zip(other_workspaces).zip(&mut parts).map(spawn).collect();
        queue.work_off(first, workspace, sums, &mut monitor)?;
        let mut outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes.try_for_each(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    for part in &parts {
        sums.iter_mut().zip(part).try_for_each(|(sum, part)| sum.add(part, first.setting().semiring))?;
    }
    Ok(())
}

/// The slices that no device has taken yet.
struct Queue<'q> {
    call: &'q Call<'q>,
    next: AtomicU64,
    end: u64,
}

impl Queue<'_> {
    /// The next `count` slices, or as many as are left.
    fn take(&self, count: u64) -> Option<Range<u64>> {
        let end_from = |start: u64| start.saturating_add(count).min(self.end);
        let advance = |start| (start < self.end).then(|| end_from(start));
        let start = self.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()?;
        Some(start..end_from(start))
    }

    /// Has one device take slices whenever it is free. If it fails, the others get no more.
    fn work_off(
        &self,
        executable: &Executable,
        workspace: &mut Workspace,
        sums: &mut Vec<Scaled>,
        monitor: &mut Monitor,
    ) -> Result<()> {
        let count = executable.slices_per_round();
        let mut batches = std::iter::from_fn(|| self.take(count));
        let outcome = batches.try_for_each(|slices| {
            executable.add(self.call, slices, sums, workspace, monitor)?;
            // A device that only queues work would take every slice, so each is awaited.
            executable.device().sync()
        });
        outcome.inspect_err(|_| self.next.store(self.end, Ordering::Relaxed))
    }
}

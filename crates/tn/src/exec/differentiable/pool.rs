//! The executables and the idle workspaces that the threads of one contraction share.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::Result;
use crate::exec::{Executable, NetworkOptions, Workspace};

/// So many executables are kept for a pass, over all strides and devices. More of them take more memory, but
/// spare compiling again when the strides change back.
const KEPT_EXECUTABLES: usize = 8;
/// A larger workspace is freed after its run, so that idle contractions hold little memory. The host's
/// allocator keeps large blocks, so the next run seldom needs fresh pages.
const KEPT_WORKSPACE_BYTES: u64 = 4 << 20;
/// A lock is tried this often. Then the run does without, since a `fork` may have left it held for ever.
const LOCK_TRIES: usize = 100;

fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..LOCK_TRIES).find_map(|_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

/// Those of one pass. The most recently used comes first.
#[derive(Default)]
pub(super) struct Executables(Mutex<Vec<Arc<Executable>>>);

impl Executables {
    /// The executable that `fits`, which is compiled if there is none.
    pub(super) fn find_or(
        &self,
        fits: impl Fn(&Executable) -> bool,
        compile: impl FnOnce() -> Result<Executable>,
    ) -> Result<Arc<Executable>> {
        if let Some(mut known) = try_lock(&self.0)
            && let Some(position) = known.iter().position(|executable| fits(executable))
        {
            known[..=position].rotate_right(1);
            return Ok(Arc::clone(&known[0]));
        }
        let executable = Arc::new(compile()?);
        if let Some(mut known) = try_lock(&self.0) {
            known.insert(0, Arc::clone(&executable));
            known.truncate(KEPT_EXECUTABLES);
        }
        Ok(executable)
    }
}

/// Workspaces that no run is using.
#[derive(Default)]
pub(super) struct Workspaces(Mutex<Vec<Workspace>>);

impl Workspaces {
    /// Lends `run` a workspace that has these options.
    pub(super) fn lend<T>(&self, options: NetworkOptions, run: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace = try_lock(&self.0).and_then(|mut idle| idle.pop()).unwrap_or_default();
        workspace.options = options;
        let outcome = run(&mut workspace);
        workspace.options = NetworkOptions::new();
        if workspace.bytes() <= KEPT_WORKSPACE_BYTES
            && let Some(mut idle) = try_lock(&self.0)
        {
            idle.push(workspace);
        }
        outcome
    }
}

//! The executables and the idle workspaces that the threads of one contraction share.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::Result;
use crate::exec::{Executable, NetworkOptions, Workspace};

/// So many executables are kept, for both passes, strides and devices. More of them take more memory, but
/// spare compiling again when the strides change back.
const KEPT_EXECUTABLES: usize = 12;
/// A larger workspace is freed after its run, so that idle contractions hold little memory. The host's
/// allocator keeps large blocks, so the next run seldom needs fresh pages.
const KEPT_WORKSPACE_BYTES: u64 = 4 << 20;
/// A lock is tried this often. Then the run does without, since a `fork` may have left it held for ever.
const LOCK_TRIES: usize = 100;

pub(super) struct Pool {
    /// The most recently used comes first.
    executables: Mutex<Vec<Arc<Executable>>>,
    workspaces: Mutex<Vec<Workspace>>,
}

fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..LOCK_TRIES).find_map(|_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

impl Pool {
    pub(super) fn new(executables: Vec<Executable>) -> Self {
        let executables = Mutex::new(executables.into_iter().map(Arc::new).collect());
        Self { executables, workspaces: Mutex::default() }
    }

    /// The executable that `fits`, which is compiled if there is none.
    pub(super) fn executable(
        &self,
        fits: impl Fn(&Executable) -> bool,
        compile: impl FnOnce() -> Result<Executable>,
    ) -> Result<Arc<Executable>> {
        if let Some(mut known) = try_lock(&self.executables)
            && let Some(position) = known.iter().position(|executable| fits(executable))
        {
            known[..=position].rotate_right(1);
            return Ok(Arc::clone(&known[0]));
        }
        let executable = Arc::new(compile()?);
        if let Some(mut known) = try_lock(&self.executables) {
            known.insert(0, Arc::clone(&executable));
            known.truncate(KEPT_EXECUTABLES);
        }
        Ok(executable)
    }

    /// Lends `run` a workspace that has these options.
    pub(super) fn with_workspace<T>(
        &self,
        options: &NetworkOptions,
        run: impl FnOnce(&mut Workspace) -> T,
    ) -> T {
        let idle = try_lock(&self.workspaces).and_then(|mut idle| idle.pop());
        let mut workspace = idle.unwrap_or_default();
        workspace.options = options.clone();
        let outcome = run(&mut workspace);
        workspace.options = NetworkOptions::new();
        if workspace.bytes() <= KEPT_WORKSPACE_BYTES
            && let Some(mut idle) = try_lock(&self.workspaces)
        {
            idle.push(workspace);
        }
        outcome
    }
}

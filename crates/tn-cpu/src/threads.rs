//! OpenBLAS has one thread count for the whole process, so calls that want different counts take turns.

use std::ffi::c_int;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::openmp::ThreadLimit;

// SAFETY: these are OpenBLAS's own declarations, and the getter only reads a number.
unsafe extern "C" {
    fn openblas_set_num_threads(threads: c_int);
    safe fn openblas_get_num_threads() -> c_int;
}

struct Setting {
    threads: c_int,
    /// The calls that are running with it.
    users: usize,
}

static SETTING: Mutex<Setting> = Mutex::new(Setting { threads: 0, users: 0 });
static UNUSED: Condvar = Condvar::new();

/// While it lives, tn keeps OpenBLAS at one thread count for the calls of the thread that made it.
pub(crate) struct Threads {
    _on_this_thread: Option<ThreadLimit>,
}

impl Threads {
    pub(crate) fn hold(threads: usize) -> Self {
        let threads = c_int::try_from(threads).unwrap_or(c_int::MAX);
        let setting = SETTING.lock().unwrap_or_else(PoisonError::into_inner);
        let is_taken = |setting: &mut Setting| setting.users > 0 && setting.threads != threads;
        let mut setting = UNUSED.wait_while(setting, is_taken).unwrap_or_else(PoisonError::into_inner);
        // This comes first, since an OpenMP build's setter changes the value that the limit restores.
        let limit = ThreadLimit::set(threads);
        if setting.users == 0 && openblas_get_num_threads() != threads {
            // SAFETY: none of this crate's calls into OpenBLAS is running, and any count is accepted.
            unsafe { openblas_set_num_threads(threads) };
        }
        *setting = Setting { threads, users: setting.users + 1 };
        Self { _on_this_thread: limit }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let mut setting = SETTING.lock().unwrap_or_else(PoisonError::into_inner);
        setting.users -= 1;
        if setting.users == 0 {
            UNUSED.notify_all();
        }
    }
}

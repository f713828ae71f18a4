//! An OpenMP build of OpenBLAS asks OpenMP how many threads to use, and OpenMP keeps that number for
//! each thread. So it must be set on every thread that calls OpenBLAS.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::LazyLock;

/// Two functions of the OpenMP runtime that OpenBLAS has loaded.
struct Runtime {
    get_max_threads: extern "C" fn() -> c_int,
    set_num_threads: extern "C" fn(c_int),
}

/// They are looked up at run time, because the system may put another build in place of the linked one.
static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(find_runtime);

#[cfg(unix)]
fn find_runtime() -> Option<Runtime> {
    use std::ffi::{CStr, c_void};
    use std::mem::transmute;

    /// What `openblas_get_parallel` returns in an OpenMP build.
    const OPENMP_BUILD: c_int = 2;

    // SAFETY: this is OpenBLAS's own declaration, and the function returns a constant.
    unsafe extern "C" {
        safe fn openblas_get_parallel() -> c_int;
    }

    if openblas_get_parallel() != OPENMP_BUILD {
        return None;
    }
    // SAFETY: a `CStr` ends with a zero byte, and the lookup calls nothing that it finds.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let get = find(c"omp_get_max_threads");
    let set = find(c"omp_set_num_threads");
    // SAFETY: the OpenMP standard gives the functions these signatures, and a null pointer becomes `None`.
    unsafe {
        Some(Runtime {
            get_max_threads: transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(get)?,
            set_num_threads: transmute::<*mut c_void, Option<extern "C" fn(c_int)>>(set)?,
        })
    }
}

#[cfg(not(unix))]
fn find_runtime() -> Option<Runtime> {
    None
}

/// While it lives, OpenMP gives the thread that made it a set number of threads. The old number then
/// returns, so that the user's own OpenMP code is not affected.
pub(crate) struct ThreadLimit {
    runtime: &'static Runtime,
    before: c_int,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl ThreadLimit {
    /// `None` unless OpenBLAS is an OpenMP build.
    pub(crate) fn set(threads: c_int) -> Option<Self> {
        let runtime = RUNTIME.as_ref()?;
        let before = (runtime.get_max_threads)();
        (runtime.set_num_threads)(threads);
        Some(Self { runtime, before, _stays_on_its_thread: PhantomData })
    }
}

impl Drop for ThreadLimit {
    fn drop(&mut self) {
        (self.runtime.set_num_threads)(self.before);
    }
}

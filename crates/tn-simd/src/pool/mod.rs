//! A thread pool for steps that last microseconds.
//!
//! Workers spin between the steps of a network and sleep when it ends. Each thread starts on the
//! same share of the tasks every time, so that it meets the data it wrote in the step before, and
//! then helps the others. The caller works too.

mod dispatch;
mod placement;
mod sync;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use once_cell::race::OnceBox;

use self::dispatch::{Dispatcher, Work};

/// Counts `fork` calls, after which a process has none of its parent's threads.
static FORKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether this thread is running a task. The other threads then have tasks of their own.
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
}

/// Threads that start on first use and end with the pool.
pub(crate) struct Pool {
    threads: usize,
    workers: OnceBox<Workers>,
}

/// The workers of one process. No lock guards them, since a `fork` could leave it held for ever.
struct Workers {
    dispatcher: Arc<Dispatcher>,
    /// The value of [`FORKS`] in the process that started them.
    forks: usize,
    /// Those that replace them in a child process.
    successors: OnceBox<Workers>,
}

impl Pool {
    pub(crate) fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), workers: OnceBox::new() }
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `work(task, thread)` once for each task. No two calls of one job at one time share a
    /// `thread`, which is below both [`Self::threads`] and `tasks`, and is 0 on the calling thread.
    ///
    /// A job that is started from within a task runs on that task's thread alone.
    pub(crate) fn run(&self, tasks: usize, work: Work<'_>) {
        if tasks < 2 || self.threads < 2 || IN_TASK.get() {
            return (0..tasks).for_each(|task| work(task, 0));
        }
        struct InTask;
        impl Drop for InTask {
            fn drop(&mut self) {
                IN_TASK.set(false);
            }
        }
        IN_TASK.set(true);
        let _until_the_end = InTask;
        self.dispatcher().run(tasks, work);
    }

    fn dispatcher(&self) -> &Dispatcher {
        let mut slot = &self.workers;
        loop {
            let workers = slot.get_or_init(|| Box::new(Workers::start(self.threads - 1)));
            if workers.forks == FORKS.load(Relaxed) {
                return &workers.dispatcher;
            }
            slot = &workers.successors;
        }
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads).finish()
    }
}

impl Workers {
    fn start(count: usize) -> Self {
        watch_forks();
        let dispatcher = Arc::new(Dispatcher::new(count));
        for worker in 0..count {
            let shared = Arc::clone(&dispatcher);
            let serve = move || {
                IN_TASK.set(true);
                shared.serve(worker);
            };
            // A thread that the system refuses only leaves more for the others.
            if let Ok(handle) = std::thread::Builder::new().name(format!("tn-{}", worker + 1)).spawn(serve) {
                dispatcher.enrol(worker, handle.thread().clone());
            }
        }
        Self { dispatcher, forks: FORKS.load(Relaxed), successors: OnceBox::new() }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if self.forks == FORKS.load(Relaxed) {
            self.dispatcher.close();
        }
    }
}

fn watch_forks() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if WATCHING.swap(true, Relaxed) {
        return;
    }
    #[cfg(all(unix, not(miri)))]
    {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only adds to an atomic, which is allowed right after `fork`.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn every_task_runs_once_with_any_number_of_threads_and_callers() {
        let cases = [(1, 2), (3, 2), (16, 1), (16, 3), (100, 2), (2, 70)];
        // Miri is too slow for crowds.
        for (threads, callers) in cases.into_iter().take(if cfg!(miri) { 2 } else { cases.len() }) {
            let pool = Pool::new(threads);
            let check = || {
                for tasks in (0..40).map(|round| round * round % 131) {
                    let runs: Vec<AtomicUsize> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                    let busy: Vec<AtomicBool> = (0..threads.min(tasks)).map(|_| false.into()).collect();
                    pool.run(tasks, &|task, thread| {
                        assert!(!busy[thread].swap(true, SeqCst));
                        runs[task].fetch_add(1, Relaxed);
                        busy[thread].store(false, SeqCst);
                    });
                    assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
                }
            };
            std::thread::scope(|scope| {
                let handles: Vec<_> = (0..callers).map(|_| scope.spawn(check)).collect();
                // ThreadSanitizer sees a join, but not the wait at the end of a scope.
                handles.into_iter().for_each(|handle| handle.join().unwrap());
            });
        }
    }

    /// The tasks can only end if each has a thread of its own.
    #[test]
    fn a_job_reaches_every_thread() {
        let threads = 20;
        let all_there = Barrier::new(threads);
        Pool::new(threads).run(threads, &|_, _| _ = all_there.wait());
    }

    #[test]
    fn a_second_caller_gets_half_of_the_threads() {
        let pool = Pool::new(8);
        let first_is_in = Barrier::new(2);
        let all_there = Barrier::new(1 + 4);
        std::thread::scope(|scope| {
            let first = scope.spawn(|| {
                pool.run(2, &|task, _| {
                    if task == 0 {
                        first_is_in.wait();
                        all_there.wait();
                    }
                });
            });
            first_is_in.wait();
            pool.run(4, &|_, _| _ = all_there.wait());
            first.join().unwrap();
        });
    }

    #[test]
    fn a_job_within_a_task_stays_on_its_thread() {
        let pool = Pool::new(3);
        pool.run(3, &|_, _| {
            let outer = std::thread::current().id();
            pool.run(5, &|_, thread| assert_eq!((std::thread::current().id(), thread), (outer, 0)));
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        let pool = Pool::new(2);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(8, &|task, _| assert_ne!(task, 7)))).is_err());
        let both_there = Barrier::new(2);
        pool.run(2, &|_, _| _ = both_there.wait());
    }
}

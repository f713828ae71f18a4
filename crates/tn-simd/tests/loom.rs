//! The pool's protocol under loom, which tries every interleaving of its threads up to a bound on
//! preemptions, and reports a race on the tasks' results.

#[path = "../src/pool/dispatch.rs"]
mod dispatch;

/// loom's models of what `src/pool/sync.rs` takes from the system.
mod sync {
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
    pub(crate) use loom::thread::{Thread, park};

    /// With one child each, three threads already make a tree of two levels.
    pub(crate) const FAN_OUT: usize = 1;

    pub(crate) fn processor() -> Option<usize> {
        None
    }

    #[derive(Default)]
    pub(crate) struct Placement {}

    impl Placement {
        pub(crate) fn avoid(&mut self, _taken: usize, _threads: usize) {}
    }

    pub(crate) struct Backoff;

    impl Backoff {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn pause(&mut self) {
            loom::thread::yield_now();
        }

        pub(crate) fn is_exhausted(&self) -> bool {
            true
        }
    }
}

use std::sync::Arc;

use dispatch::Dispatcher;
use loom::cell::UnsafeCell;

/// A count that only the pool's own ordering protects.
#[derive(Default)]
struct Unguarded(UnsafeCell<usize>);

// SAFETY: loom fails the test on any access that is not ordered after the one before.
unsafe impl Sync for Unguarded {}

impl Unguarded {
    fn add_one(&self) -> usize {
        // SAFETY: loom has checked, before it calls the closure, that no other access overlaps it.
        self.0.with_mut(|count| unsafe {
            *count += 1;
            *count
        })
    }
}

/// Runs a job, and checks that each task ran once, after the call began and before it ended.
fn run_job(dispatcher: &Dispatcher, tasks: usize) {
    let results: Vec<Unguarded> = (0..tasks).map(|_| Unguarded::default()).collect();
    let per_thread: Vec<Unguarded> = (0..tasks).map(|_| Unguarded::default()).collect();
    dispatcher.run(tasks, &|task, thread| {
        results[task].add_one();
        per_thread[thread].add_one();
    });
    assert!(results.iter().all(|result| result.add_one() == 2));
}

/// One preemption takes seconds, and two take a minute. `LOOM_MAX_PREEMPTIONS` raises the bound.
fn model(workers: usize, callers: impl Fn(&Arc<Dispatcher>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(1);
    builder.check(move || {
        let dispatcher = Arc::new(Dispatcher::new(workers));
        let start = |worker| {
            let shared = Arc::clone(&dispatcher);
            let handle = loom::thread::spawn(move || shared.serve(worker));
            dispatcher.enrol(worker, handle.thread().clone());
            handle
        };
        let handles: Vec<_> = (0..workers).map(start).collect();
        callers(&dispatcher);
        dispatcher.close();
        handles.into_iter().for_each(|handle| handle.join().unwrap());
    });
}

#[test]
fn one_worker_serves_two_jobs_in_a_row() {
    model(1, |dispatcher| {
        run_job(dispatcher, 3);
        run_job(dispatcher, 2);
    });
}

#[test]
fn a_job_passes_through_a_worker_to_its_child() {
    model(2, |dispatcher| run_job(dispatcher, 3));
}

#[test]
fn two_callers_compete_for_one_worker() {
    model(1, |dispatcher| {
        let shared = Arc::clone(dispatcher);
        let other = loom::thread::spawn(move || run_job(&shared, 2));
        run_job(dispatcher, 2);
        other.join().unwrap();
    });
}

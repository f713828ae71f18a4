//! How a job reaches the workers, and how its end reaches the caller.
//!
//! The threads of a job form a tree with the caller at its root. Each thread offers the job to its
//! children, does its own share of the tasks, helps its family, and waits for its children. No
//! word of memory is therefore used by more than one family, however many threads there are.
//!
//! A thread never waits for a child that has not started: it withdraws the offer and does the
//! child's part itself. `tests/loom.rs` checks this file under many interleavings.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Mutex, OnceLock, PoisonError};

use arrayvec::ArrayVec;

use super::sync::{
    AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Backoff, FAN_OUT, Placement, Thread, park, processor,
};

/// The work of a job, called with the number of a task and that of the thread that runs it.
pub(crate) type Work<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// What a mailbox holds while its worker is in a job. No family has this address.
const BUSY: *mut Family<'static> = std::ptr::dangling_mut();

struct Job<'a> {
    tasks: usize,
    /// The threads that have a share of the tasks. The caller has rank 0.
    threads: usize,
    /// The worker that has rank 1. The higher ranks follow it.
    first_worker: usize,
    work: Work<'a>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The consecutive tasks that one thread starts on. It has two cache lines to itself, because
/// processors fetch lines in pairs.
#[repr(align(128))]
struct Share {
    rank: usize,
    end: usize,
    /// How many of the tasks before `end` nobody has taken yet.
    left: AtomicUsize,
    /// Set once the thread of this rank, and all below it, have left the job.
    done: AtomicBool,
}

/// A thread and its children. It lives on the parent's stack until the children are done.
struct Family<'a> {
    job: &'a Job<'a>,
    parent: &'a Share,
    children: ArrayVec<Share, FAN_OUT>,
}

/// Where one worker receives offers.
#[repr(align(128))]
#[derive(Default)]
struct Mailbox {
    /// Null while the worker is idle, [`BUSY`] while it is in a job, and otherwise an offer.
    offer: AtomicPtr<Family<'static>>,
    asleep: AtomicBool,
    /// The processor of the thread that made the last offer, plus 1; 0 if that is not known.
    parent_processor: std::sync::atomic::AtomicUsize,
    thread: OnceLock<Thread>,
}

/// What the callers and the workers of a pool share.
pub(crate) struct Dispatcher {
    mailboxes: Box<[Mailbox]>,
    /// A bit for each caller that is in a job. Workers never touch it.
    callers: AtomicU64,
    closing: AtomicBool,
}

impl Job<'_> {
    fn share(&self, rank: usize) -> Share {
        let start_of = |rank: usize| self.tasks / self.threads * rank + rank.min(self.tasks % self.threads);
        let end = start_of(rank + 1);
        Share { rank, end, left: AtomicUsize::new(end - start_of(rank)), done: AtomicBool::new(false) }
    }

    fn children_of(&self, rank: usize) -> std::ops::Range<usize> {
        let first = rank * FAN_OUT + 1;
        first..self.threads.min(first + FAN_OUT)
    }

    /// Runs one task, and keeps a panic for the caller.
    fn run(&self, task: usize, thread: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(task, thread))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

impl Share {
    fn take_task(&self) -> Option<usize> {
        let left = self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).ok()?;
        Some(self.end - left)
    }
}

impl Family<'_> {
    fn address(&self) -> *mut Family<'static> {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

impl Mailbox {
    /// Returns false if the worker is taken.
    fn post(&self, family: &Family<'_>) -> bool {
        let posted = self.offer.compare_exchange(null_mut(), family.address(), SeqCst, Relaxed).is_ok();
        if posted {
            self.parent_processor.store(processor().map_or(0, |processor| processor + 1), Relaxed);
            if self.asleep.load(SeqCst) {
                self.wake();
                // If the worker was woken on this very processor, it can now step aside.
                std::thread::yield_now();
            }
        }
        posted
    }

    /// Returns false if the worker has accepted the offer.
    fn withdraw(&self, family: &Family<'_>) -> bool {
        let is_waiting = self.offer.load(Relaxed) == family.address();
        is_waiting && self.offer.compare_exchange(family.address(), null_mut(), Relaxed, Relaxed).is_ok()
    }

    fn accept(&self) -> Option<*mut Family<'static>> {
        let offer = self.offer.load(Relaxed);
        if offer.is_null() {
            return None;
        }
        self.offer.compare_exchange(offer, BUSY, Acquire, Relaxed).ok()
    }

    fn sleep(&self) {
        self.asleep.store(true, SeqCst);
        if self.offer.load(SeqCst).is_null() {
            park();
        }
        self.asleep.store(false, Relaxed);
    }

    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

impl Dispatcher {
    pub(crate) fn new(workers: usize) -> Self {
        Self {
            mailboxes: (0..workers).map(|_| Mailbox::default()).collect(),
            callers: AtomicU64::new(0),
            closing: AtomicBool::new(false),
        }
    }

    /// Names the thread that [serves](Self::serve) as this worker, so that it can be woken.
    pub(crate) fn enrol(&self, worker: usize, thread: Thread) {
        self.mailboxes[worker].thread.get_or_init(|| thread);
    }

    /// Has every worker return from [`serve`](Self::serve).
    pub(crate) fn close(&self) {
        self.closing.store(true, SeqCst);
        self.mailboxes.iter().for_each(Mailbox::wake);
    }

    /// Runs every task once. Callers that come at the same time get equal parts of the workers.
    pub(crate) fn run(&self, tasks: usize, work: Work<'_>) {
        // Setting the lowest clear bit changes nothing once 64 callers are there, and the 65th works alone.
        let with_one_more = |callers: u64| callers | callers.wrapping_add(1);
        let before = self.callers.fetch_update(Relaxed, Relaxed, |callers| Some(with_one_more(callers)));
        let before = before.unwrap_or(u64::MAX);
        let seat = with_one_more(before) & !before;
        let callers = before.count_ones() as usize + 1;
        let team = if seat == 0 { 1 } else { ((self.mailboxes.len() + 1) / callers).max(1) };
        let job = Job {
            tasks,
            threads: team.min(tasks).max(1),
            first_worker: before.trailing_ones() as usize * (team - 1),
            work,
            panic: Mutex::new(None),
        };
        self.lead(&job, &job.share(0), None, 0);
        self.callers.fetch_and(!seat, Relaxed);
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }

    /// Returns once the tasks of `own`, and of all ranks below it, have been taken, and those that
    /// this thread or one below it took are finished.
    fn lead(&self, job: &Job<'_>, own: &Share, above: Option<&Family<'_>>, thread: usize) {
        let children = job.children_of(own.rank).map(|rank| job.share(rank)).collect();
        let family = Family { job, parent: own, children };
        let mailbox = |child: &Share| &self.mailboxes[job.first_worker + child.rank - 1];

        // A worker that is in another caller's job is asked again after each task.
        let mut offered = [false; FAN_OUT];
        let mut offer = || {
            for (child, offered) in family.children.iter().zip(&mut offered) {
                *offered = *offered || mailbox(child).post(&family);
            }
        };
        offer();
        let relatives = above.into_iter().flat_map(|above| above.children.iter().chain([above.parent]));
        for share in [own].into_iter().chain(&family.children).chain(relatives) {
            while let Some(task) = share.take_task() {
                job.run(task, thread);
                offer();
            }
        }

        for (child, offered) in family.children.iter().zip(offered) {
            if offered && !mailbox(child).withdraw(&family) {
                let mut backoff = Backoff::new();
                while !child.done.load(Acquire) {
                    backoff.pause();
                }
            } else if !job.children_of(child.rank).is_empty() {
                self.lead(job, child, None, thread);
            }
        }
    }

    /// Takes part in jobs until the dispatcher is [closed](Self::close).
    pub(crate) fn serve(&self, worker: usize) {
        let mailbox = &self.mailboxes[worker];
        let mut backoff = Backoff::new();
        let mut placement = Placement::default();
        while !self.closing.load(Relaxed) {
            if let Some(taken) = mailbox.parent_processor.load(Relaxed).checked_sub(1) {
                placement.avoid(taken, self.mailboxes.len() + 1);
            }
            if let Some(offer) = mailbox.accept() {
                // SAFETY: `lead` keeps a family alive from its offer until it has withdrawn that, or
                // has seen `done`. The offer was accepted, and `done` is the last thing touched here.
                let family = unsafe { &*offer };
                let rank = worker + 1 - family.job.first_worker;
                let own = &family.children[rank - family.job.children_of(family.parent.rank).start];
                self.lead(family.job, own, Some(family), rank);
                mailbox.offer.store(null_mut(), Release);
                own.done.store(true, Release);
                backoff = Backoff::new();
            } else if backoff.is_exhausted() {
                mailbox.sleep();
                backoff = Backoff::new();
            } else {
                backoff.pause();
            }
        }
    }
}

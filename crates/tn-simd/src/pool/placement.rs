//! Keeping a worker off the processor of the thread that gives it work.
//!
//! Linux often starts or wakes a worker on its caller's processor, above all in a virtual machine, and can
//! leave both there for a tenth of a second while another is idle. Threads are not pinned: a worker only
//! steps aside once, and the system is then free to move it again.

use std::time::{Duration, Instant};

/// A worker steps aside at most once in this time. A shorter time reacts sooner, but on a crowded machine it
/// keeps undoing the system's own choice.
const PAUSE: Duration = Duration::from_millis(5);

/// The processor that this thread is on, if the system says.
pub(crate) fn processor() -> Option<usize> {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: the call takes no argument and changes nothing.
    return usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    #[cfg(not(all(target_os = "linux", not(miri))))]
    None
}

/// When one worker last stepped aside.
#[derive(Default)]
pub(crate) struct Placement(Option<Instant>);

impl Placement {
    /// Moves this thread if it is on the processor `taken`, and may use as many processors as there are `threads`.
    pub(crate) fn avoid(&mut self, taken: usize, threads: usize) {
        if processor() == Some(taken) && self.0.is_none_or(|last| last.elapsed() >= PAUSE) {
            self.0 = Some(Instant::now());
            leave(taken, threads);
        }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
fn leave(taken: usize, threads: usize) {
    let bytes = size_of::<libc::cpu_set_t>();
    // SAFETY: a set of zeros is valid, each call is given its true size, and `taken` is checked to lie within it.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        let is_known = taken < 8 * bytes && libc::sched_getaffinity(0, bytes, &mut allowed) == 0;
        if !is_known || (libc::CPU_COUNT(&allowed) as usize) < threads {
            return;
        }
        let mut others = allowed;
        libc::CPU_CLR(taken, &mut others);
        if libc::sched_setaffinity(0, bytes, &others) == 0 {
            libc::sched_setaffinity(0, bytes, &allowed);
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn leave(_taken: usize, _threads: usize) {}

#[cfg(all(test, target_os = "linux", not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn stepping_aside_leaves_the_affinity_as_it_was() {
        let allowed = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned()
        };
        let before = allowed();
        for threads in [1, 2, usize::MAX] {
            leave(processor().unwrap(), threads);
            assert_eq!(allowed(), before);
        }
    }
}

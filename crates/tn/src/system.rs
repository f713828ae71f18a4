//! What the host has.

use std::io::Write;
use std::sync::OnceLock;

use sysinfo::{MemoryRefreshKind, System};

/// Far above any machine's cores, and low enough that a slip does not exhaust the system.
pub(crate) const MAX_THREADS: usize = 4096;
const TN_VARIABLE: &str = "TN_NUM_THREADS";
const OPENMP_VARIABLE: &str = "OMP_NUM_THREADS";

/// The default number of threads, which is decided once: what the environment asks for, or else the cores
/// that the process's affinity and its control group's quota allow.
pub(crate) fn threads() -> usize {
    static THREADS: OnceLock<usize> = OnceLock::new();
    let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    *THREADS
        .get_or_init(|| threads_in(TN_VARIABLE).or_else(|| threads_in(OPENMP_VARIABLE)).unwrap_or_else(cores))
}

/// The count in an environment variable, unless that is unset or empty.
///
/// A bad value only gets a warning, because `Device::default` cannot fail and the count changes only the speed.
fn threads_in(variable: &str) -> Option<usize> {
    let value = std::env::var_os(variable)?;
    let value = value.to_string_lossy();
    if value.trim().is_empty() {
        return None;
    }
    // OpenMP takes a list, whose first count is for the outermost level.
    let count = if variable == OPENMP_VARIABLE { value.split(',').next()? } else { &value };
    let threads = count.trim().parse().ok().filter(|threads| (1..=MAX_THREADS).contains(threads));
    if threads.is_none() {
        // Unlike `eprintln!`, this does not panic if the stream is closed.
        _ = writeln!(
            std::io::stderr(),
            "warning: tn ignores {variable}={value:?}, which is not a number of threads from 1 to {MAX_THREADS}"
        );
    }
    threads
}

/// The bytes of memory, within the control group's limit, if the system says.
pub(crate) fn memory() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let total = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    Some(system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::{OPENMP_VARIABLE, TN_VARIABLE};
    use crate::Device;

    /// Makes the test below only report the default count, since a process reads the variables once.
    const IS_CHILD: &str = "TN_TEST_REPORTS_THREADS";

    /// The default count in a new process, and what that wrote to its standard error.
    fn threads_with(tn: Option<&str>, openmp: Option<&str>) -> (usize, String) {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["the_environment_sets_the_default_threads", "--nocapture"]).env(IS_CHILD, "1");
        for (variable, value) in [(TN_VARIABLE, tn), (OPENMP_VARIABLE, openmp)] {
            child.env_remove(variable).envs(value.map(|value| (variable, value)));
        }
        let output = child.output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        let threads = report.split(['<', '>']).nth(1).unwrap().parse().unwrap();
        (threads, String::from_utf8(output.stderr).unwrap())
    }

    #[test]
    fn the_environment_sets_the_default_threads() {
        if std::env::var_os(IS_CHILD).is_some() {
            assert_eq!(Device::named("simd").unwrap(), Device::default());
            return println!("<{}>", Device::default().threads());
        }
        let cores = std::thread::available_parallelism().unwrap().get();
        for (tn, openmp, expected) in [
            (None, None, cores),
            (Some(""), Some(" "), cores),
            (Some("64"), None, 64),
            (Some(" 3 "), Some("5"), 3),
            (Some("3"), Some("many"), 3),
            (None, Some("5"), 5),
            (None, Some("7,2"), 7),
        ] {
            assert_eq!(threads_with(tn, openmp), (expected, String::new()), "{tn:?} and {openmp:?}");
        }
        for bad in ["0", "-1", "2.5", "many", "4097", "3,2", "99999999999999999999"] {
            let (threads, warning) = threads_with(Some(bad), Some("5"));
            assert_eq!((threads, warning.lines().count()), (5, 1));
            assert!(warning.contains(&format!("TN_NUM_THREADS={bad:?}")), "{warning}");
        }
        let (threads, warning) = threads_with(None, Some("0"));
        assert_eq!(threads, cores);
        assert!(warning.contains("OMP_NUM_THREADS"), "{warning}");
    }
}

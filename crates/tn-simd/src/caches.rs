//! The sizes of one core's caches, and how stores get past them.

use once_cell::race::{OnceBool, OnceNonZeroUsize};
use std::num::NonZeroUsize;

/// The bytes of the first-level data cache.
pub(crate) fn first_level() -> usize {
    static BYTES: OnceNonZeroUsize = OnceNonZeroUsize::new();
    BYTES.get_or_init(|| known_or("index0", 32 << 10, 16 << 10..=128 << 10)).get()
}

/// The bytes of the second-level cache that a thread can count on.
///
/// A cache above 1 MiB counts as that much: it is often shared among cores, and no larger one has been tuned for.
pub(crate) fn second_level() -> usize {
    static BYTES: OnceNonZeroUsize = OnceNonZeroUsize::new();
    BYTES.get_or_init(|| known_or("index2", 512 << 10, 256 << 10..=1 << 20)).get()
}

/// Whether streaming stores are slow if they take turns between lines that are `distance` bytes apart.
///
/// On AMD's Zen 3 they take two to five times as long as plain stores if the distance is a multiple of 2 KiB, and
/// so do many lines that are 1 KiB apart. At other distances, plain stores are a quarter slower. AMD's other
/// processors have not been timed, and are taken to be alike.
pub(crate) fn streams_collide(distance: isize) -> bool {
    const COLLIDING_BYTES: isize = 1 << 10;
    static IS_AMD: OnceBool = OnceBool::new();
    distance % COLLIDING_BYTES == 0 && IS_AMD.get_or_init(is_amd)
}

fn is_amd() -> bool {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    {
        #[allow(unused_unsafe, reason = "older compilers take this call for unsafe")]
        // SAFETY: every x86-64 processor has this instruction, and its leaf 0.
        let vendor = unsafe { std::arch::x86_64::__cpuid(0) };
        vendor.ebx.to_le_bytes() == *b"Auth"
    }
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    false
}

/// The size that Linux gives for a cache, within these bounds. Other systems get the `usual` one.
fn known_or(cache: &str, usual: usize, bounds: std::ops::RangeInclusive<usize>) -> NonZeroUsize {
    let path = format!("/sys/devices/system/cpu/cpu0/cache/{cache}/size");
    let text = if cfg!(miri) { None } else { std::fs::read_to_string(path).ok() };
    let bytes = text.as_deref().and_then(parse).unwrap_or(usual);
    NonZeroUsize::new(bytes.clamp(*bounds.start(), *bounds.end())).expect("the bounds are above 0")
}

/// Reads a size such as `512K`.
fn parse(text: &str) -> Option<usize> {
    text.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1 << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_linux_writes_them() {
        assert_eq!(["48K\n", "1280K", "", "2M"].map(parse), [Some(48 << 10), Some(1280 << 10), None, None]);
        assert_eq!(known_or("no such cache", 5, 7..=9).get(), 7);
    }
}

//! The sizes of one core's caches.

use once_cell::race::OnceNonZeroUsize;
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

//! XLA's threads flush subnormal numbers to zero, and tn's do not.
//!
//! Left on, that mode would make a result depend on which thread computed it. Workers that tn starts during a call
//! would also inherit it, and keep it for callers that have nothing to do with JAX.

/// While this lasts, its thread computes with subnormal numbers.
pub(super) struct Subnormals(control::Word);

impl Subnormals {
    pub(super) fn keep() -> Self {
        let before = control::get();
        control::set(before & !control::FLUSH);
        Self(before)
    }
}

impl Drop for Subnormals {
    fn drop(&mut self) {
        control::set(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub(super) type Word = u32;
    /// The bits of MXCSR that flush results, and that read operands as zero.
    pub(super) const FLUSH: Word = (1 << 15) | (1 << 6);

    pub(super) fn get() -> Word {
        let mut word = 0;
        // SAFETY: this only writes the four bytes of `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    pub(super) fn set(word: Word) {
        // SAFETY: the word is the caller's own, or that with the flushing which Rust does not expect turned off.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub(super) type Word = u64;
    /// The bit of FPCR that flushes both operands and results.
    pub(super) const FLUSH: Word = 1 << 24;

    pub(super) fn get() -> Word {
        let word;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    pub(super) fn set(word: Word) {
        // SAFETY: the word is the caller's own, or that with the flushing which Rust does not expect turned off.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

/// XLA flushes on no other processor.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub(super) type Word = u32;
    pub(super) const FLUSH: Word = 0;

    pub(super) fn get() -> Word {
        0
    }

    pub(super) fn set(_: Word) {}
}

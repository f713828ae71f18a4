//! The memory that a call may use, and its reports of progress.

use std::ops::Range;

use tn::Resources;
use tn::plan::Bytes;

use crate::{Error, Result};

/// The resources of one call on a state.
pub(super) struct Budget<'a> {
    resources: &'a mut Resources,
    /// The bytes that the call holds apart from the chain that it works on.
    held: f64,
    /// The part of the whole call that the current stage stands for.
    stage: Range<f64>,
    /// The part of the whole call that is done.
    done: f64,
}

impl<'a> Budget<'a> {
    pub(super) fn new(resources: &'a mut Resources) -> Self {
        Self { resources, held: 0.0, stage: 0.0..1.0, done: 0.0 }
    }

    pub(super) fn resources(&self) -> &Resources {
        self.resources
    }

    /// Takes these bytes out of the limit for the rest of the call.
    pub(super) fn hold(&mut self, bytes: f64) {
        self.held += bytes;
    }

    /// The bytes of the limit that are not held.
    pub(super) fn room(&self) -> f64 {
        self.resources.memory_limit().min(isize::MAX as u64) as f64 - self.held
    }

    /// Checks that there is room for `bytes`. The error says `what` needs them, and ends with the `advice`.
    pub(super) fn check(&self, bytes: f64, what: impl FnOnce() -> String, advice: &str) -> Result<()> {
        if bytes <= self.room() {
            return Ok(());
        }
        let needed = Bytes(bytes + self.held);
        let limit = Bytes(self.resources.memory_limit() as f64);
        Err(Error::TooLarge(format!(
            "{} needs {needed}, above the memory limit of {limit}: {advice}",
            what()
        )))
    }

    /// Begins a stage that stands for this part of the whole call.
    pub(super) fn begin(&mut self, stage: Range<f64>) {
        self.done = stage.start;
        self.stage = stage;
    }

    /// Reports that this share of the current stage is done, and fails if the call was cancelled.
    pub(super) fn advance(&mut self, share: f64) -> Result<()> {
        self.done = self.stage.start + share * (self.stage.end - self.stage.start);
        self.tick()
    }

    /// Repeats the last report, and fails if the call was cancelled.
    pub(super) fn tick(&mut self) -> Result<()> {
        Ok(self.resources.report(self.done)?)
    }
}
